//! What it takes to begin a context anew, measured from the user's own compactions.

use itertools::Itertools;

use crate::caching::{Continuation, continuations};
use crate::density::Density;
use crate::run::{Call, Purpose, Run};

/// What a start is taken to have where a thread shows none of its own.
const USUAL_START: u64 = 20_000;
/// What so many calls after a compaction add beyond the usual is taken to be read again.
const CALLS_TO_RECOVER: usize = 15;
/// About how much one call reads again.
const TOKENS_A_REREAD: u64 = 4000;

#[derive(Clone, Copy, Debug)]
pub struct Restart {
    /// How many compactions these figures are the means of. Without any, they are typical ones.
    pub measured_from: u64,
    /// What stands in the context beyond its start.
    pub kept_tokens: u64,
    /// The output of the call that writes the summary.
    pub summary_tokens: u64,
    pub reread_tokens: u64,
}

/// The size of a thread's start.
pub fn start_of(steps: &[Continuation]) -> u64 {
    let first =
        steps.first().filter(|first| !first.call.inherits_history() && !first.was_compacted);
    first.map_or(USUAL_START, Continuation::input)
}

fn growth(step: &Continuation) -> f64 {
    let previous = step.previous.and_then(|previous| previous.tokens.input);
    previous.map_or(0.0, |previous| step.input().saturating_sub(previous) as f64)
}

/// What one compaction showed.
struct Sample {
    kept: f64,
    summary: f64,
    /// Below zero if the calls after it added less than usual.
    reread: f64,
}

fn samples(calls: &[Call]) -> Vec<Sample> {
    let steps = continuations(calls).collect_vec();
    let stretches = steps.chunk_by(|_, next| !next.was_compacted).collect_vec();
    // The first calls of a thread read their way in, just as those after a compaction do.
    let settled = stretches.iter().flat_map(|stretch| stretch.iter().skip(1 + CALLS_TO_RECOVER));
    let usual_growth = settled.clone().map(growth).sum::<f64>() / settled.count().max(1) as f64;
    let sample = |stretch: &&[Continuation]| {
        let (first, rest) = stretch.split_first()?;
        let writer =
            calls[..first.position].last().filter(|call| call.purpose == Purpose::Compaction);
        let message = first
            .call
            .context
            .as_ref()
            .map(|context| context.message_bytes)
            .filter(|&bytes| bytes > 0);
        let summary = writer
            .and_then(|call| call.tokens.output)
            .or(message.map(|bytes| Density::USUAL.tokens(bytes)));
        let kept = first.input().saturating_sub(start_of(&steps));
        Some(Sample {
            kept: kept.max(summary.unwrap_or(0)) as f64,
            summary: summary.unwrap_or(kept) as f64,
            reread: rest
                .iter()
                .take(CALLS_TO_RECOVER)
                .map(|step| growth(step) - usual_growth)
                .sum(),
        })
    };
    stretches.iter().skip(1).filter_map(sample).collect()
}

impl Restart {
    const TYPICAL: Self = Self {
        measured_from: 0,
        kept_tokens: 15_000,
        summary_tokens: 5_000,
        reread_tokens: 12_000,
    };

    /// From the compactions in all of these runs.
    pub fn measure<'r>(runs: impl Iterator<Item = &'r Run>) -> Self {
        let threads = runs.flat_map(|run| &run.threads);
        let compacted = threads.filter(|thread| thread.calls.iter().any(Call::follows_compaction));
        let all = compacted.flat_map(|thread| samples(&thread.calls)).collect_vec();
        if all.is_empty() {
            return Self::TYPICAL;
        }
        let mean = |figure: fn(&Sample) -> f64| {
            (all.iter().map(figure).sum::<f64>() / all.len() as f64) as u64
        };
        let count = all.len() as u64;
        Self {
            measured_from: count,
            kept_tokens: mean(|sample| sample.kept),
            summary_tokens: mean(|sample| sample.summary),
            // One compaction says little about this, so the typical figure counts as one more.
            reread_tokens: (mean(|sample| sample.reread) * count + Self::TYPICAL.reread_tokens)
                / (count + 1),
        }
    }

    pub fn reread_calls(&self) -> u64 {
        self.reread_tokens.div_ceil(TOKENS_A_REREAD)
    }
}
