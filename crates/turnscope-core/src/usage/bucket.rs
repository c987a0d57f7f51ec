//! One group's running sums.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;
use jiff::civil::Date;

use super::report::{Estimate, Figures};
use crate::Decimal;
use crate::aggregate::{Class, Item};
use crate::pricing::{Cause, Interval, Price};
use crate::rates::Rates;
use crate::run::{Name, Tokens, Total};
use crate::tally::{Calls, Cost, Explained, GapSum, Sum, Tally, UsageSums};

/// A sum of calls with its price.
pub struct Priced<'a> {
    pub class: &'a Class,
    pub day: Option<Date>,
    pub calls: Calls,
    pub tokens: Tokens,
    pub price: Price,
    pub causes: Vec<Cause>,
    pub unlogged: Unlogged,
    /// The name of the card that prices them, or would.
    pub card: &'a Name,
}

/// What replies without a final count are estimated to have had beyond it.
#[derive(Default)]
pub struct Unlogged {
    pub tokens: u64,
    pub cost: Decimal,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct GapKey {
    cause: Cause,
    provider: Option<Name>,
    model: Option<Name>,
}

#[derive(Default)]
pub struct Bucket {
    pub tally: Tally,
    failed_calls: u64,
    pub refused_requests: u64,
    subagent_tokens: u64,
    gaps: BTreeMap<GapKey, u64>,
    unlogged: Unlogged,
    first_ms: Option<i64>,
    last_day: Option<Date>,
    pub incomplete: bool,
    /// The same spend, divided by kind and tool.
    pub shares: HashMap<Item, Share>,
}

#[derive(Default)]
pub struct Share {
    total: Total,
    price: Price,
    subagent_tokens: u64,
    uses: u64,
}

/// `None` unless both are known in full, since a ratio of known parts can be far from the true one.
fn ratio(part: Option<u64>, whole: Option<u64>) -> Option<f64> {
    Some(part? as f64 / whole.filter(|&whole| whole > 0)? as f64)
}

fn cache_hit_rate(usage: &UsageSums) -> Option<f64> {
    ratio(usage.cache_read_tokens.total, usage.input_tokens.total)
}

fn subagent_share(subagent_tokens: u64, usage: &UsageSums) -> Option<f64> {
    let all = usage
        .input_tokens
        .total
        .zip(usage.output_tokens.total)
        .map(|(input, output)| input + output);
    ratio(Some(subagent_tokens), all)
}

impl Unlogged {
    fn add(&mut self, other: &Self) {
        self.tokens += other.tokens;
        self.cost += &other.cost;
    }
}

fn earlier(a: Option<i64>, b: Option<i64>) -> Option<i64> {
    a.into_iter().chain(b).min()
}

impl Bucket {
    pub fn add(&mut self, priced: &Priced) {
        let Priced { class, calls, tokens, .. } = priced;
        self.tally.add(*calls, tokens, &priced.price);
        self.failed_calls += if class.failed { calls.counted } else { 0 };
        self.subagent_tokens += if class.is_subagent { tokens.known() } else { 0 };
        self.unlogged.add(&priced.unlogged);
        self.first_ms = earlier(self.first_ms, class.times.map(|times| times.start_ms));
        self.last_day = self.last_day.max(priced.day);
        for &cause in &priced.causes {
            let model = class.setting.model.as_ref().map(|_| priced.card.clone());
            let key = GapKey { cause, provider: class.setting.provider.clone(), model };
            *self.gaps.entry(key).or_default() += calls.at_least();
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.tally.merge(&other.tally);
        self.failed_calls += other.failed_calls;
        self.refused_requests += other.refused_requests;
        self.subagent_tokens += other.subagent_tokens;
        other
            .gaps
            .iter()
            .for_each(|(gap, calls)| *self.gaps.entry(gap.clone()).or_default() += calls);
        self.unlogged.add(&other.unlogged);
        self.first_ms = earlier(self.first_ms, other.first_ms);
        self.last_day = self.last_day.max(other.last_day);
        self.incomplete |= other.incomplete;
        other
            .shares
            .iter()
            .for_each(|(key, share)| self.shares.entry(key.clone()).or_default().merge(share));
    }

    /// Notes that `calls` calls may be missing.
    pub fn note_missing(&mut self, cause: Cause, calls: u64) {
        self.incomplete = true;
        *self.gaps.entry(GapKey { cause, provider: None, model: None }).or_default() += calls;
    }

    /// Takes on the calls that `other` may be missing.
    pub fn note_missing_like(&mut self, other: &Self) {
        for (&GapKey { cause, .. }, &calls) in &other.gaps {
            if matches!(cause, Cause::UnreadableLines | Cause::UndatedCalls) {
                self.note_missing(cause, calls);
            }
        }
    }

    pub fn figures(&self, rates: &Rates) -> Figures {
        let usage = self.tally.usage(!self.incomplete);
        let text = |name: &Option<Name>| name.as_deref().map(String::from);
        let no_rates = rates.currency().is_none().then_some(GapSum {
            cause: Cause::NoRates,
            provider: None,
            model: None,
            calls: self.tally.calls,
        });
        let gaps = self.gaps.iter().map(|(GapKey { cause, provider, model }, &calls)| GapSum {
            cause: *cause,
            provider: text(provider),
            model: text(model),
            calls,
        });
        Figures {
            model_calls: self.tally.calls,
            has_uncounted_calls: self.tally.has_uncounted_calls,
            failed_calls: self.failed_calls,
            refused_requests: self.refused_requests,
            tool_uses: None,
            started_at: self.first_ms.and_then(|at_ms| Timestamp::from_millisecond(at_ms).ok()),
            last_day: self.last_day,
            estimate: (self.unlogged.tokens > 0).then(|| Estimate {
                output_tokens: usage.output_tokens.known + self.unlogged.tokens,
                cost: rates.currency().map(|_| &self.tally.price.at_least() + &self.unlogged.cost),
            }),
            cost: Explained {
                amount: self.tally.cost(rates.currency(), !self.incomplete),
                gaps: no_rates.into_iter().chain(gaps).collect(),
            },
            cache_hit_rate: cache_hit_rate(&usage),
            subagent_share: subagent_share(self.subagent_tokens, &usage),
            usage,
        }
    }
}

impl Share {
    pub fn add(&mut self, total: &Total, price: &Price, uses: u64, is_subagent: bool) {
        let subagent_tokens = if is_subagent { total.tokens.known() } else { 0 };
        self.merge(&Self { total: *total, price: price.clone(), subagent_tokens, uses });
    }

    pub fn is_empty(&self) -> bool {
        self.uses + self.total.tokens.known() + self.total.tokens.cached() == 0
            && self.price.at_least().is_zero()
    }

    pub fn merge(&mut self, other: &Self) {
        self.total = self.total + other.total;
        self.price.add(&other.price);
        self.subagent_tokens += other.subagent_tokens;
        self.uses += other.uses;
    }

    /// Whatever is unknown about the whole could belong to any of its shares.
    pub fn figures(&self, whole: &Figures, holds_the_calls: bool) -> Figures {
        let Tokens { input, output, cache_read, cache_write, reasoning, .. } = self.total.tokens;
        let cost = self.price.at_least();
        let part = |known: Option<u64>, of: Sum| {
            let known = known.unwrap_or(0);
            Sum { known, unknown_calls: of.unknown_calls, total: of.total.map(|_| known) }
        };
        // No input item holds any of the output, however little is known about that.
        let own = |known: Option<u64>, of: Sum| {
            if known > Some(0) || holds_the_calls {
                part(known, of)
            } else {
                Sum { known: 0, unknown_calls: 0, total: Some(0) }
            }
        };
        let calls = |count: u64| if holds_the_calls { count } else { 0 };
        let usage = &whole.usage;
        let amount = &whole.cost.amount;
        let total = amount.total.as_ref().map(|_| cost.clone());
        let known_subtotal = amount.known_subtotal.as_ref().map(|_| self.price.known.clone());
        let own_usage = UsageSums {
            input_tokens: part(input, usage.input_tokens),
            output_tokens: own(output, usage.output_tokens),
            cache_read_tokens: part(cache_read, usage.cache_read_tokens),
            cache_write_tokens: part(cache_write, usage.cache_write_tokens),
            reasoning_tokens: own(reasoning, usage.reasoning_tokens),
        };
        Figures {
            model_calls: calls(whole.model_calls),
            has_uncounted_calls: whole.has_uncounted_calls && holds_the_calls,
            failed_calls: calls(whole.failed_calls),
            refused_requests: calls(whole.refused_requests),
            tool_uses: Some(self.uses),
            started_at: None,
            last_day: None,
            estimate: None,
            cost: Explained {
                amount: Cost {
                    currency: amount.currency.clone(),
                    known_subtotal,
                    at_least: amount.at_least.as_ref().map(|_| cost.clone()),
                    bounds: total.clone().map(Interval::exactly),
                    total,
                },
                gaps: whole.cost.gaps.clone(),
            },
            cache_hit_rate: cache_hit_rate(&own_usage),
            subagent_share: subagent_share(self.subagent_tokens, &own_usage),
            usage: own_usage,
        }
    }
}
