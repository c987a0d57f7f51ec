//! Long contexts, and what the same calls would have cost with shorter ones.

use super::cause::Cause;
use super::examined::Examined;
use super::findings::{Circumstances, InRun, Outcome, Replay, Spend};
use super::restart::{Restart, start_of};
use crate::caching::{Continuation, Lifetime};
use crate::meter::Meter;

/// Claude Code takes no threshold below the first.
const THRESHOLDS: [u64; 6] = [100_000, 150_000, 200_000, 300_000, 400_000, 600_000];

/// When a replay begins its context anew.
#[derive(Clone, Copy)]
enum Policy {
    /// A call writes a summary of it first.
    CompactAbove(u64),
    /// Nothing is summed up, and the user says what they need.
    AfreshAfterPauses,
}

pub fn examine<'r>(
    thread: &Examined<'r>,
    restart: &Restart,
    meter: &mut Meter,
    found: &mut InRun<'r>,
) {
    let Some(largest) =
        thread.steps.iter().filter(|step| thread.holds(step)).max_by_key(|step| step.input())
    else {
        return;
    };
    for threshold in THRESHOLDS.into_iter().filter(|&threshold| threshold < largest.input()) {
        let cause = Cause::LongContext(threshold);
        let circumstances =
            Circumstances { size: Some(largest.input()), ..Circumstances::default() };
        found.note(cause.clone(), largest.call, above(thread, threshold, meter), circumstances);
        found.replay(
            cause,
            Replay::Compaction,
            replay(thread, Policy::CompactAbove(threshold), restart, meter),
        );
    }
    if thread.thread.subagent.is_none() && thread.steps.iter().any(follows_long_pause) {
        let outcome = replay(thread, Policy::AfreshAfterPauses, restart, meter);
        found.replay(Cause::Expired, Replay::AfreshAfterPauses, outcome);
    }
}

fn follows_long_pause(step: &Continuation) -> bool {
    step.idle_ms() > Some(Lifetime::Hour.length_ms()) && step.missed_tokens().is_some()
}

/// What the input beyond a threshold cost. The cache's reads lie before the rest.
fn above(thread: &Examined, threshold: u64, meter: &Meter) -> Spend {
    let mut spend = Spend::default();
    for (step, rates) in thread.selected(meter).filter(|(step, _)| step.input() > threshold) {
        let tokens = step.input() - threshold;
        let read = step.call.tokens.cache_read.unwrap_or(0).saturating_sub(threshold);
        let unread_cost = (tokens - read) as f64 * rates.unread_rate(&step.call.total());
        spend += Spend { tokens, cost: read as f64 * rates.read + unread_cost };
    }
    spend
}

/// Each call adds what it did add, and misses its cache where it did miss it.
fn replay(thread: &Examined, policy: Policy, restart: &Restart, meter: &mut Meter) -> Outcome {
    let start = start_of(&thread.steps);
    let anew = start + restart.kept_tokens + restart.reread_tokens;
    let mut outcome = Outcome::default();
    // How much of the recorded context the replayed one lacks.
    let mut dropped = 0;
    for step in &thread.steps {
        let input = step.input();
        dropped =
            if step.was_compacted { 0 } else { u64::min(dropped, input.saturating_sub(anew)) };
        let mut size = input - dropped;
        let is_due = match policy {
            Policy::CompactAbove(threshold) => size > threshold,
            Policy::AfreshAfterPauses => follows_long_pause(step),
        };
        let restarts = is_due && step.previous.is_some() && size > anew + anew / 2;
        if dropped == 0 && !restarts {
            continue;
        }
        let total = step.call.total();
        let recorded_read = total.tokens.cache_read.unwrap_or(0);
        let mut read = recorded_read.saturating_sub(dropped).max(recorded_read.min(start));
        let mut cost = 0.0;
        if restarts {
            if let Policy::CompactAbove(_) = policy {
                let rates = meter.rates_at(step.call, size);
                cost += read as f64 * rates.read + (size - read) as f64 * rates.unread_rate(&total);
                cost += restart.summary_tokens as f64 * rates.output;
            }
            size = anew;
            read = read.min(start);
            dropped = input - anew;
        }
        if !thread.holds(step) {
            continue;
        }
        let rates = meter.rates_at(step.call, size);
        cost += read as f64 * rates.read + (size - read) as f64 * rates.unread_rate(&total);
        if restarts {
            // On average the calls that read files again carry half of those.
            let carried = anew - restart.reread_tokens / 2;
            cost += (restart.reread_calls() * carried) as f64 * rates.read;
            outcome.restarts += 1;
        }
        let recorded = meter.rates(thread.classes[step.position]);
        // A smaller context can take a cheaper tier for its output too.
        let output_saved = total.output() as f64 * (recorded.output - rates.output);
        outcome.saved += recorded.input_cost(&total) + output_saved - cost;
    }
    outcome
}
