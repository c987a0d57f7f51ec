//! Cache misses: their cause, what they cost, and what another cache lifetime would have cost.

use std::cmp::Ordering;

use jiff::Timestamp;
use serde::Serialize;

use crate::Decimal;
use crate::caching::{Continuation, Lifetime, continuations};
use crate::measurement::Basis;
use crate::priced::{PricedCall, PricedRun};
use crate::pricing::{self, Card, Layer};
use crate::run::{Call, MissCause, Name};

/// A call that read at least a tenth less than its thread had cached on the call before.
#[derive(Clone, Debug, Serialize)]
pub struct CacheMiss {
    pub call_id: String,
    pub at: Option<Timestamp>,
    /// The provider's own, if it gave one.
    pub cause: MissCause,
    pub cause_is_providers: bool,
    pub missed_tokens: u64,
    /// What those tokens cost above the cache-read rate. Null where a rate is not known.
    pub extra_cost: Option<Decimal>,
    /// The same at the cheapest rates that they could have had. Null without a price.
    pub extra_cost_at_least: Option<Decimal>,
    pub model: Option<Name>,
    /// That of the call before, if it was another.
    pub earlier_model: Option<String>,
    /// Since the thread's previous call.
    pub idle_ms: Option<u64>,
    /// The first part of the prompt that changed, where fingerprints show it.
    pub changed_region: Option<String>,
}

/// The same calls at the same times, with every cache write given one lifetime. It is a model, and
/// no measurement.
#[derive(Clone, Debug, Serialize)]
pub struct Lifetimes {
    pub basis: Basis,
    /// Those whose card prices both lifetimes.
    pub calls: u64,
    pub as_recorded: Decimal,
    pub five_minutes: Decimal,
    pub one_hour: Decimal,
    /// `5m` or `1h`. Null if they cost the same.
    pub cheaper: Option<Lifetime>,
}

fn steps<'a>(
    priced: &'a PricedRun,
) -> impl Iterator<Item = (Continuation<'a>, &'a PricedCall<'a>)> {
    priced.run.threads.iter().zip(&priced.threads).flat_map(|(thread, calls)| {
        continuations(&thread.calls).map(|step| {
            let priced = &calls[step.position];
            (step, priced)
        })
    })
}

pub(super) fn cache_misses(priced: &PricedRun) -> Vec<CacheMiss> {
    let misses = steps(priced).filter_map(|(step, priced)| {
        let missed_tokens = step.missed_tokens()?;
        let card = priced.quote.card.as_deref();
        let extra = |rate| extra_cost(step.call, missed_tokens, card?, rate);
        Some(CacheMiss {
            call_id: step.call.id.to_string(),
            at: step.call.at_ms.and_then(|at_ms| Timestamp::from_millisecond(at_ms).ok()),
            cause: step.cause(),
            cause_is_providers: step.provider_reason().is_some(),
            missed_tokens,
            extra_cost: extra(pricing::Part::rate),
            extra_cost_at_least: extra(pricing::Part::least_rate),
            model: step.call.setting.model.clone(),
            earlier_model: step.earlier_model().map(String::from),
            idle_ms: step.idle_ms().map(|idle| idle as u64),
            changed_region: step.changed_region().map(|region| region.to_string()),
        })
    });
    misses.collect()
}

/// The missed tokens are the first ones after those that were read.
fn extra_cost<'c>(
    call: &Call,
    mut missed: u64,
    card: &'c Card,
    rate_of: fn(&pricing::Part<'c>) -> Option<&'c Decimal>,
) -> Option<Decimal> {
    let read_rate = card.cache_read_per_million.as_deref()?;
    let mut extra = Some(Decimal::ZERO);
    call.with_write_classes(|classes| {
        pricing::parts(&call.tokens, classes, Some(card), |part| {
            if matches!(part.layer, Layer::CacheWrite | Layer::Rest) && missed > 0 {
                let tokens = part.tokens.min(missed);
                missed -= tokens;
                extra = extra
                    .as_ref()
                    .zip(rate_of(&part))
                    .map(|(extra, rate)| extra + &(rate - read_rate).per_million(tokens));
            }
        });
    });
    extra
}

pub(super) fn replay_lifetimes(priced: &PricedRun) -> Option<Lifetimes> {
    let mut replay = Lifetimes {
        basis: Basis::Modeled,
        calls: 0,
        as_recorded: Decimal::ZERO,
        five_minutes: Decimal::ZERO,
        one_hour: Decimal::ZERO,
        cheaper: None,
    };
    let prices_both = |card: &Card| {
        card.class_rate("5m").zip(card.class_rate("1h")).is_some_and(|(short, long)| short != long)
    };
    for (step, priced) in steps(priced) {
        if !priced.quote.card.as_deref().is_some_and(prices_both) {
            continue;
        }
        if priced.token_price.has_range() {
            return None;
        }
        let under = |lifetime| {
            Some(priced.quote.price(&step.replayed(lifetime)?, &step.call.setting).0.known)
        };
        replay.five_minutes += &under(Lifetime::FiveMinutes)?;
        replay.one_hour += &under(Lifetime::Hour)?;
        replay.as_recorded += &priced.token_price.known;
        replay.calls += 1;
    }
    replay.cheaper = match replay.five_minutes.cmp(&replay.one_hour) {
        Ordering::Less => Some(Lifetime::FiveMinutes),
        Ordering::Equal => None,
        Ordering::Greater => Some(Lifetime::Hour),
    };
    (replay.calls > 0).then_some(replay)
}
