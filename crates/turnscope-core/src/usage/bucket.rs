//! One group's running sums.

use std::collections::BTreeMap;

use compact_str::CompactString;
use foldhash::HashMap;

use super::{Figures, GapSum};
use crate::pricing::{Cause, Interval, Price};
use crate::profile::{Kind, Leaf, Spend};
use crate::rates::Rates;
use crate::run::{Call, Name};
use crate::tally::{Cost, Explained, Sum, Tally, UsageSums};

#[derive(Default)]
pub struct Bucket {
    pub tally: Tally,
    has_uncounted_calls: bool,
    failed_calls: u64,
    pub refused_requests: u64,
    /// Cache reads and input, of the calls that know both.
    cache: (u64, u64),
    subagent_tokens: u64,
    gaps: BTreeMap<(Cause, Option<Name>, Option<Name>), u64>,
    pub last_day: Option<jiff::civil::Date>,
    pub incomplete: bool,
    /// The same spend, divided by kind and tool.
    pub shares: HashMap<(Kind, Option<CompactString>), Share>,
}

#[derive(Default)]
pub struct Share {
    pub spend: Spend,
    pub subagent_tokens: u64,
    pub uses: u64,
}

fn ratio(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Bucket {
    pub fn add(&mut self, call: &Call, is_subagent: bool, price: &Price, causes: &[Cause], priced_as: &Name) {
        let tokens = &call.tokens;
        self.tally.add(call.count(), tokens, price);
        self.has_uncounted_calls |= call.count() == 0;
        self.failed_calls += if call.failed { call.count() } else { 0 };
        self.subagent_tokens += if is_subagent { tokens.known() } else { 0 };
        if let Some((read, input)) = tokens.cache_read.zip(tokens.input) {
            self.cache = (self.cache.0 + read, self.cache.1 + input);
        }
        for &cause in causes {
            *self.gaps.entry((cause, call.setting.provider.clone(), Some(priced_as.clone()))).or_default() +=
                call.count();
        }
    }

    pub fn share(&mut self, leaf: &Leaf) -> &mut Share {
        self.shares.entry((leaf.kind, leaf.tool.map(Into::into))).or_default()
    }

    pub fn merge(&mut self, other: &Self) {
        self.tally.merge(&other.tally);
        self.has_uncounted_calls |= other.has_uncounted_calls;
        self.failed_calls += other.failed_calls;
        self.refused_requests += other.refused_requests;
        self.cache = (self.cache.0 + other.cache.0, self.cache.1 + other.cache.1);
        self.subagent_tokens += other.subagent_tokens;
        other.gaps.iter().for_each(|(gap, calls)| *self.gaps.entry(gap.clone()).or_default() += calls);
        self.last_day = self.last_day.max(other.last_day);
        self.incomplete |= other.incomplete;
        other.shares.iter().for_each(|(key, share)| self.shares.entry(key.clone()).or_default().merge(share));
    }

    /// Notes that `calls` calls may be missing.
    pub fn spoil(&mut self, cause: Cause, calls: u64) {
        self.incomplete = true;
        *self.gaps.entry((cause, None, None)).or_default() += calls;
    }

    /// Takes on the calls that `other` may be missing, which are its gaps that name no model.
    pub fn spoil_like(&mut self, other: &Self) {
        for ((cause, ..), &calls) in other.gaps.iter().filter(|((.., model), _)| model.is_none()) {
            self.spoil(*cause, calls);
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
        let gaps = self.gaps.iter().map(|((cause, provider, model), &calls)| GapSum {
            cause: *cause,
            provider: text(provider),
            model: text(model),
            calls,
        });
        Figures {
            model_calls: self.tally.calls,
            has_uncounted_calls: self.has_uncounted_calls,
            failed_calls: self.failed_calls,
            refused_requests: self.refused_requests,
            tool_uses: None,
            last_day: self.last_day.map(|day| day.to_string()),
            cost: Explained {
                amount: self.tally.cost(rates.currency(), !self.incomplete),
                gaps: no_rates.into_iter().chain(gaps).collect(),
            },
            cache_hit_rate: ratio(self.cache.0, self.cache.1),
            subagent_share: ratio(self.subagent_tokens, usage.known_tokens()),
            usage,
        }
    }
}

impl Share {
    pub fn merge(&mut self, other: &Self) {
        self.spend.add(&other.spend);
        self.subagent_tokens += other.subagent_tokens;
        self.uses += other.uses;
    }

    /// Whatever is unknown about the whole could belong to any of its shares.
    pub fn figures(&self, whole: &Figures, holds_the_calls: bool) -> Figures {
        let Spend { input, output, cache_read, cache_write, reasoning, cost, .. } = &self.spend;
        let part = |known: &u64, of: Sum| Sum {
            known: *known,
            unknown_calls: of.unknown_calls,
            total: of.total.map(|_| *known),
        };
        // No input item holds any of the output, however little is known about that.
        let own = |known: &u64, of: Sum| {
            if *known > 0 || holds_the_calls {
                part(known, of)
            } else {
                Sum { known: 0, unknown_calls: 0, total: Some(0) }
            }
        };
        let calls = |count: u64| if holds_the_calls { count } else { 0 };
        let (usage, amount) = (&whole.usage, &whole.cost.amount);
        let total = amount.total.as_ref().map(|_| cost.clone());
        let known_subtotal = amount.known_subtotal.as_ref().map(|_| self.spend.known_cost());
        Figures {
            model_calls: calls(whole.model_calls),
            has_uncounted_calls: whole.has_uncounted_calls && holds_the_calls,
            failed_calls: calls(whole.failed_calls),
            refused_requests: calls(whole.refused_requests),
            tool_uses: Some(self.uses),
            last_day: None,
            usage: UsageSums {
                input_tokens: part(input, usage.input_tokens),
                output_tokens: own(output, usage.output_tokens),
                cache_read_tokens: part(cache_read, usage.cache_read_tokens),
                cache_write_tokens: part(cache_write, usage.cache_write_tokens),
                reasoning_tokens: own(reasoning, usage.reasoning_tokens),
            },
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
            cache_hit_rate: ratio(*cache_read, *input)
                .filter(|_| usage.cache_read_tokens.unknown_calls <= usage.input_tokens.unknown_calls),
            subagent_share: ratio(self.subagent_tokens, self.spend.tokens()),
        }
    }
}
