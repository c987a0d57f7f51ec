//! What it takes to begin a context anew, measured from the user's own compactions.

use foldhash::HashSet;
use serde::Serialize;

use crate::caching::{Continuation, continuations};
use crate::density::Density;
use crate::run::{Action, Call, Name, Purpose, Run};

/// What a start is taken to have where a thread shows none of its own.
const USUAL_START: u64 = 20_000;
/// For so many calls after a compaction, reading a known file again is put down to that.
const CALLS_TO_RECOVER: usize = 30;

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Restart {
    /// How many compactions these figures are the means of. Without any, they are typical ones.
    pub measured_from: u64,
    /// What stands in the context beyond its start.
    pub kept_tokens: u64,
    /// The output of the call that writes the summary.
    pub summary_tokens: u64,
    pub reread_tokens: u64,
    pub reread_calls: u64,
}

/// The size of a thread's own start.
pub fn start_of(calls: &[Call]) -> u64 {
    let first = continuations(calls)
        .next()
        .filter(|first| !first.call.inherits_history() && !first.was_compacted);
    first.map_or(USUAL_START, |first| first.input())
}

impl Restart {
    const TYPICAL: Self = Self {
        measured_from: 0,
        kept_tokens: 15_000,
        summary_tokens: 5_000,
        reread_tokens: 12_000,
        reread_calls: 3,
    };

    /// From the compactions in all of these runs, whatever their dates.
    pub fn measure<'r>(runs: impl Iterator<Item = &'r Run>) -> Self {
        let threads = runs.flat_map(|run| &run.threads);
        let compacted = threads.filter(|thread| thread.calls.iter().any(Call::follows_compaction));
        let each: Vec<Self> = compacted
            .flat_map(|thread| {
                let restarts = continuations(&thread.calls)
                    .filter(|step| step.was_compacted && step.previous.is_some());
                restarts.map(|step| Self::at(&step, &thread.calls))
            })
            .collect();
        if each.is_empty() {
            return Self::TYPICAL;
        }
        let measured_from = each.len() as u64;
        let mean =
            |figure: fn(&Self) -> u64| each.iter().map(figure).sum::<u64>().div_ceil(measured_from);
        Self {
            measured_from,
            kept_tokens: mean(|one| one.kept_tokens),
            summary_tokens: mean(|one| one.summary_tokens),
            reread_tokens: mean(|one| one.reread_tokens),
            reread_calls: mean(|one| one.reread_calls),
        }
    }

    fn at(step: &Continuation, calls: &[Call]) -> Self {
        let (before, after) = calls.split_at(step.position);
        let kept_tokens = step.input().saturating_sub(start_of(calls));
        let writer = before.last().filter(|call| call.purpose == Purpose::Compaction);
        let message = step
            .call
            .context
            .as_ref()
            .map(|context| context.message_bytes)
            .filter(|&bytes| bytes > 0);
        let summary = writer
            .and_then(|call| call.tokens.output)
            .or(message.map(|bytes| Density::USUAL.tokens(bytes)));
        let since_last = before.iter().rposition(Call::follows_compaction).unwrap_or(0);
        let mut known: HashSet<&Name> = before[since_last..]
            .iter()
            .flat_map(Call::tools)
            .filter_map(|tool| tool.target.as_ref())
            .collect();
        let mut restart = Self {
            measured_from: 1,
            kept_tokens,
            summary_tokens: summary.unwrap_or(kept_tokens),
            reread_tokens: 0,
            reread_calls: 0,
        };
        for call in after.iter().take(CALLS_TO_RECOVER) {
            let reads = call.tools().iter().filter(|tool| tool.action == Action::Read);
            let again = reads
                .filter(|tool| tool.target.as_ref().is_some_and(|target| known.remove(target)));
            let bytes: u64 = again.filter_map(|tool| tool.result?.bytes).sum();
            restart.reread_tokens += Density::USUAL.tokens(bytes);
            restart.reread_calls += u64::from(bytes > 0);
        }
        // A ledger keeps no targets, so it cannot show what was read again.
        if known.is_empty() && restart.reread_calls == 0 {
            restart.reread_tokens = Self::TYPICAL.reread_tokens;
            restart.reread_calls = Self::TYPICAL.reread_calls;
        }
        restart
    }
}
