//! Cache misses: their cause, what they cost, and what another cache lifetime would have cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Decimal;
use crate::measurement::Basis;
use crate::pricing::{self, Card, Layer, Tokens};
use crate::profile::aside;
use crate::rates::Rates;
use crate::run::{Call, Run, Thread};

/// Providers cache nothing shorter.
const SMALLEST_MISS: u64 = 1024;
const FIVE_MINUTES_MS: i64 = 300_000;
const HOUR_MS: i64 = 3_600_000;

/// A call that read at least a tenth less than its thread had cached on the call before.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CacheMiss {
    pub call_id: String,
    /// The provider's own word if it gave one. Else `compaction`, `model_changed`, `expired`, `prefix_changed` or `unexplained`.
    pub cause: String,
    pub cause_is_providers: bool,
    pub missed_tokens: u64,
    /// What those tokens cost above the cache-read rate. Null where a rate is not known.
    pub extra_cost: Option<Decimal>,
    /// Since the thread's previous call.
    pub idle_ms: Option<u64>,
    /// The first part of the prompt that changed, where fingerprints show it.
    pub changed_region: Option<String>,
}

/// The same calls at the same times, with every cache write given one lifetime. It is a model, and no measurement.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Lifetimes {
    pub basis: Basis,
    /// Those whose card prices both lifetimes.
    pub calls: u64,
    pub as_recorded: Decimal,
    pub five_minutes: Decimal,
    pub one_hour: Decimal,
    /// `5m` or `1h`. Null if they cost the same.
    pub cheaper: Option<String>,
}

/// A call that continues its thread's context, with what happened since the one before.
struct Step<'a> {
    call: &'a Call,
    previous: Option<&'a Call>,
    was_compacted: bool,
    /// How long the thread's cache lives, by its latest write.
    lifetime_ms: i64,
}

fn steps(thread: &Thread) -> impl Iterator<Item = Step<'_>> {
    let (mut previous, mut was_compacted, mut writes_last_an_hour) = (None, false, false);
    thread.calls.iter().filter_map(move |call| {
        was_compacted |= call.follows_compaction();
        if aside(call).is_some() {
            return None;
        }
        // Only Anthropic promises a lifetime. Elsewhere a cache lasts from minutes to an hour, unless it is extended.
        let is_anthropic = call.setting.provider.as_deref() == Some("anthropic")
            || call.setting.model.as_deref().is_some_and(|model| model.contains("claude"));
        let lifetime_ms = if is_anthropic && !writes_last_an_hour { FIVE_MINUTES_MS } else { HOUR_MS };
        if call.tokens.cache_write > Some(0) {
            writes_last_an_hour = call.hour_write == call.tokens.cache_write;
        }
        Some(Step {
            call,
            previous: previous.replace(call),
            was_compacted: std::mem::take(&mut was_compacted),
            lifetime_ms,
        })
    })
}

impl Step<'_> {
    fn idle_ms(&self) -> Option<i64> {
        Some((self.call.at_ms? - self.previous?.at_ms?).max(0))
    }

    fn missed_tokens(&self) -> Option<u64> {
        let (cached, read) = (self.previous?.tokens.cached(), self.call.tokens.cache_read?);
        cached
            .min(self.call.tokens.input?)
            .checked_sub(read)
            .filter(|&missed| missed >= SMALLEST_MISS && read * 10 <= cached * 9)
    }

    fn changed_region(&self) -> Option<&str> {
        self.call.context.as_ref()?.changed_region.as_deref()
    }

    fn provider_reason(&self) -> Option<&str> {
        self.call.context.as_ref()?.miss_reason.as_deref()
    }

    fn cause(&self) -> &str {
        let models =
            self.previous.and_then(|previous| previous.setting.model.as_ref()).zip(self.call.setting.model.as_ref());
        let causes = [
            ("compaction", self.was_compacted),
            ("model_changed", models.is_some_and(|(before, now)| before != now)),
            ("expired", self.idle_ms() > Some(self.lifetime_ms)),
            ("prefix_changed", self.changed_region().is_some()),
        ];
        self.provider_reason()
            .or(causes.into_iter().find(|&(_, holds)| holds).map(|(cause, _)| cause))
            .unwrap_or("unexplained")
    }
}

pub(super) fn cache_misses(run: &Run, rates: &Rates) -> Vec<CacheMiss> {
    let mut pricer = rates.pricer();
    let misses = run.threads.iter().flat_map(steps).filter_map(|step| {
        let missed_tokens = step.missed_tokens()?;
        Some(CacheMiss {
            call_id: step.call.id.to_string(),
            cause: step.cause().into(),
            cause_is_providers: step.provider_reason().is_some(),
            missed_tokens,
            extra_cost: pricer
                .quote(step.call)
                .card
                .as_deref()
                .and_then(|card| extra_cost(step.call, missed_tokens, card)),
            idle_ms: step.idle_ms().map(|idle| idle as u64),
            changed_region: step.changed_region().map(String::from),
        })
    });
    misses.collect()
}

/// The missed tokens are the first ones after those that were read.
fn extra_cost(call: &Call, mut missed: u64, card: &Card) -> Option<Decimal> {
    let read_rate = card.cache_read_per_million.as_deref()?;
    let mut extra = Some(Decimal::ZERO);
    call.with_write_classes(|classes| {
        pricing::parts(&call.tokens, classes, Some(card), |part| {
            if matches!(part.layer, Layer::CacheWrite | Layer::Rest) && missed > 0 {
                let tokens = part.tokens.min(missed);
                missed -= tokens;
                extra = extra
                    .as_ref()
                    .zip(part.rate())
                    .map(|(extra, rate)| extra + &(rate - read_rate).per_million(tokens));
            }
        });
    });
    extra
}

pub(super) fn replay_lifetimes(run: &Run, rates: &Rates) -> Option<Lifetimes> {
    let mut pricer = rates.pricer();
    let (calls, as_recorded, five_minutes, one_hour, cheaper) = Default::default();
    let mut replay = Lifetimes { basis: Basis::Modeled, calls, as_recorded, five_minutes, one_hour, cheaper };
    for step in run.threads.iter().flat_map(steps) {
        let (call, quote) = (step.call, pricer.quote(step.call));
        let Some(card) = quote
            .card
            .as_deref()
            .filter(|card| card.class_rate("5m").zip(card.class_rate("1h")).is_some_and(|(short, long)| short != long))
        else {
            continue;
        };
        let (read, cached) = (call.tokens.cache_read?, call.tokens.cache_read? + call.tokens.cache_write?);
        let idle_ms = if step.previous.is_some() { step.idle_ms()? } else { 0 };
        let expired = step.missed_tokens().filter(|_| step.cause() == "expired");
        for (class, lifetime_ms, total) in
            [("5m", FIVE_MINUTES_MS, &mut replay.five_minutes), ("1h", HOUR_MS, &mut replay.one_hour)]
        {
            // What was read in spite of an expiry was kept warm by someone else, and would be under any lifetime.
            let read = match expired {
                Some(missed) if idle_ms <= lifetime_ms => cached.min(read + missed),
                None if idle_ms > lifetime_ms && idle_ms <= step.lifetime_ms => 0,
                _ => read,
            };
            let tokens = Tokens { cache_read: Some(read), cache_write: Some(cached - read), ..call.tokens };
            *total += &pricing::price(&tokens, &[(class, cached - read)], Some(card)).0.known;
        }
        let (recorded, _) = call.with_write_classes(|classes| pricing::price(&call.tokens, classes, Some(card)));
        if !recorded.open.1.is_zero() {
            return None;
        }
        replay.as_recorded += &recorded.known;
        replay.calls += 1;
    }
    replay.cheaper = (replay.five_minutes != replay.one_hour)
        .then(|| if replay.five_minutes < replay.one_hour { "5m" } else { "1h" }.into());
    (replay.calls > 0).then_some(replay)
}
