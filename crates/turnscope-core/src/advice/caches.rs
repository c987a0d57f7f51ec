//! Caches that expired, that were broken, or that never worked.

use itertools::Itertools;

use super::cause::{Breach, Cause, Obstacle};
use super::examined::Examined;
use super::findings::{Circumstances, InRun, Outcome, Replay, Spend};
use crate::caching::{Continuation, Lifetime, SMALLEST_CACHED, is_anthropic};
use crate::meter::{Meter, UnitRates};
use crate::run::{MissCause, Name, Region};

/// Some of Anthropic's and Google's models cache nothing shorter.
const SURELY_CACHED: u64 = 4096;

pub fn examine<'r>(thread: &Examined<'r>, meter: &Meter, found: &mut InRun<'r>) {
    let never_worked = has_never_worked(thread);
    for (step, rates) in thread.selected(meter) {
        match unread_prefix(step) {
            Some(unread) if never_worked => note_unused(step, rates, unread, found),
            _ => note_miss(step, rates, found),
        }
    }
    replay_lifetimes(thread, meter, found);
}

/// The tokens that the call repeated of the one before, while a cache should still have held them.
fn repeated_prefix(step: &Continuation) -> Option<u64> {
    let repeated = step.previous?.tokens.input?;
    step.call.tokens.cache_read?;
    let is_openai = step.call.setting.provider.as_deref() == Some("openai");
    let continues = repeated <= step.input()
        && !step.was_compacted
        && step.changed_region().is_none_or(|region| Obstacle::of(region).is_some());
    let could_be_cached = repeated >= if is_openai { SMALLEST_CACHED } else { SURELY_CACHED }
        && step.earlier_model().is_none()
        && !step.has_expired();
    (continues && could_be_cached).then_some(repeated)
}

fn unread_prefix(step: &Continuation) -> Option<u64> {
    let unread = repeated_prefix(step)?.checked_sub(step.call.tokens.cache_read?)?;
    (unread >= SMALLEST_CACHED).then_some(unread)
}

/// Nearly every call read under half of what it repeated. A single miss shows that only if its
/// cause is plain.
fn has_never_worked(thread: &Examined) -> bool {
    let mut chances = 0;
    let mut failures = 0;
    let mut is_explained = true;
    for step in &thread.steps {
        if let Some(repeated) = repeated_prefix(step) {
            chances += 1;
            if step.call.tokens.cache_read.unwrap_or(0) * 2 < repeated {
                failures += 1;
                is_explained &= obstacle(step) != Obstacle::Unknown;
            }
        }
    }
    failures * 4 >= chances * 3 && (failures > 1 || is_explained)
}

fn obstacle(step: &Continuation) -> Obstacle {
    let wrote_nothing = step.previous.is_some_and(|previous| previous.tokens.cached() == 0);
    match step.changed_region().and_then(Obstacle::of) {
        _ if wrote_nothing && is_anthropic(step.call) => Obstacle::NotAsked,
        Some(region) => region,
        None => Obstacle::Unknown,
    }
}

/// What so many unread tokens cost above the read rate.
fn excess(step: &Continuation, rates: &UnitRates, tokens: u64) -> Spend {
    let above = (rates.unread_rate(&step.call.total()) - rates.read).max(0.0);
    Spend { tokens, cost: tokens as f64 * above }
}

fn circumstances(step: &Continuation, size: u64) -> Circumstances {
    Circumstances {
        size: Some(size),
        earlier_model: step.earlier_model().map(Name::from),
        differs_in_bytes: match step.changed_region() {
            Some(Region::System(bytes)) => bytes,
            _ => None,
        },
        ..Circumstances::default()
    }
}

fn note_unused<'r>(step: &Continuation<'r>, rates: &UnitRates, unread: u64, found: &mut InRun<'r>) {
    let cause = Cause::Unused(obstacle(step));
    let spend = excess(step, rates, unread);
    // A cache that works must first be written to.
    let premium = (rates.write - rates.unread_rate(&step.call.total())).max(0.0);
    let previous = step.previous.and_then(|previous| previous.tokens.input).unwrap_or(0);
    let is_second = step.position == 1;
    let written = if is_second { step.input() } else { step.input() - previous };
    let saved = spend.cost - written as f64 * premium;
    found.replay(cause.clone(), Replay::Cached, Outcome::saving(saved));
    found.note(cause, step.call, spend, circumstances(step, unread));
}

fn note_miss<'r>(step: &Continuation<'r>, rates: &UnitRates, found: &mut InRun<'r>) {
    let Some(missed) = step.missed_tokens() else { return };
    let spend = excess(step, rates, missed);
    let mut circumstances = circumstances(step, missed);
    let breach = match (step.cause(), step.changed_region()) {
        (MissCause::Compaction, _) | (_, Some(Region::OtherSystem)) => return,
        // Whatever else changed, the cache was gone by then.
        _ if step.has_expired() && !step.was_compacted => {
            circumstances.idle_ms = step.idle_ms().map(|idle| idle as u64);
            return found.note(Cause::Expired, step.call, spend, circumstances);
        }
        _ if step.was_compacted => return,
        (MissCause::ModelChanged, _) => Breach::Model,
        (MissCause::ToolsLoaded | MissCause::ToolsChanged, _) if step.has_loaded_tools() => {
            Breach::ToolsLoaded
        }
        (MissCause::ToolsLoaded | MissCause::ToolsChanged, _)
        | (MissCause::PrefixChanged, Some(Region::Tools)) => Breach::Tools,
        (MissCause::SystemChanged, _) | (MissCause::PrefixChanged, Some(Region::System(_))) => {
            Breach::System
        }
        (MissCause::MessagesChanged | MissCause::PrefixChanged, _) => Breach::Messages,
        (MissCause::Expired | MissCause::Unexplained | MissCause::Other(_), _) => return,
    };
    if breach != Breach::Model {
        found.replay(Cause::Broken(breach), Replay::Cached, Outcome::saving(spend.cost));
    }
    found.note(Cause::Broken(breach), step.call, spend, circumstances);
}

fn replay_lifetimes<'r>(thread: &Examined<'r>, meter: &Meter, found: &mut InRun<'r>) {
    let choosing = thread
        .selected(meter)
        .filter(|(step, rates)| rates.hour_write > rates.write && is_anthropic(step.call));
    let choosing = choosing.collect_vec();
    if choosing.is_empty() {
        return;
    }
    for (step, rates) in &choosing {
        if let Some(tokens @ 1..) = step.call.hour_write {
            let premium = Spend { tokens, cost: tokens as f64 * (rates.hour_write - rates.write) };
            let circumstances = Circumstances { size: Some(tokens), ..Circumstances::default() };
            found.note(Cause::HourUnneeded, step.call, premium, circumstances);
        }
    }
    let remedies = [(Cause::HourUnneeded, Lifetime::FiveMinutes), (Cause::Expired, Lifetime::Hour)];
    for (cause, lifetime) in remedies {
        let saved = choosing.iter().filter_map(|(step, rates)| {
            Some(rates.input_cost(&step.call.total()) - rates.input_cost(&step.replayed(lifetime)?))
        });
        let replay = Replay::Lifetime { lifetime, of_subagents: thread.thread.subagent.is_some() };
        found.replay(cause, replay, Outcome::saving(saved.sum()));
    }
}
