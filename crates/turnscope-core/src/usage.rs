//! Many runs, added up and grouped.

use std::collections::BTreeMap;

use compact_str::{CompactString, ToCompactString};
use foldhash::HashMap;
use itertools::Itertools;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Decimal;
use crate::accounting::RateSource;
use crate::pricing::{self, Cause, Price};
use crate::rates::{Pricer, Rates};
use crate::request::Version;
use crate::run::{Assumptions, Call, Damage, Diagnostic, Name, Run, Setting};
use crate::tally::{Explained, Tally, UsageSums};

words! {
    /// What to group by. A week is named by its Monday.
    pub enum Key { Day, Week, Month, Model, Project, Branch, Agent, Run }
}

#[derive(Clone)]
pub struct Query {
    pub keys: Vec<Key>,
    /// The first and last day to count, in `zone`.
    pub since: Option<Date>,
    pub until: Option<Date>,
    pub zone: TimeZone,
    /// Those that were applied to the runs.
    pub assumptions: Assumptions,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct UsageReport {
    pub version: Version,
    pub scope_id: String,
    pub by: Vec<Key>,
    pub timezone: Option<String>,
    pub rates: Option<RateSource>,
    pub totals: Figures,
    pub groups: Vec<Group>,
    pub diagnostics: Vec<Diagnostic>,
    pub limitations: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    /// Null where the calls don't say.
    pub key: BTreeMap<Key, Option<String>>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    pub model_calls: u64,
    /// Among `model_calls`.
    pub failed_calls: u64,
    pub refused_requests: u64,
    pub usage: UsageSums,
    pub cost: Explained<GapSum>,
    /// Cache reads over input, among the calls that record both.
    pub cache_hit_rate: Option<f64>,
    /// The subagents' part of the known input and output tokens.
    pub subagent_share: Option<f64>,
    /// What producers recorded as their own cost. It is never part of `cost`.
    pub claimed_cost: Option<Claim>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    pub usd: Decimal,
    /// How many calls carry a claim.
    pub calls: u64,
}

/// One reason why a cost has no total, and how many calls it concerns.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GapSum {
    pub cause: Cause,
    pub provider: Option<String>,
    pub model: Option<String>,
    pub calls: u64,
}

#[derive(Default)]
struct Bucket {
    tally: Tally,
    failed_calls: u64,
    refused_requests: u64,
    /// Cache reads and input, of the calls that know both.
    cache: (u64, u64),
    subagent_tokens: u64,
    claim: Option<Claim>,
    gaps: BTreeMap<(Cause, Option<Name>, Option<Name>), u64>,
    incomplete: bool,
}

type Labels = Vec<Option<CompactString>>;

/// Takes runs one at a time, so that memory follows the groups.
pub struct Summary<'a> {
    query: &'a Query,
    rates: &'a Rates,
    pricer: Pricer<'a>,
    totals: Bucket,
    groups: HashMap<Labels, Bucket>,
    limitations: Vec<String>,
}

impl<'a> Summary<'a> {
    pub fn new(query: &'a Query, rates: &'a Rates) -> Self {
        Self {
            query,
            rates,
            pricer: rates.pricer(),
            totals: Bucket::default(),
            groups: HashMap::default(),
            limitations: Vec::new(),
        }
    }

    pub fn add(&mut self, run: &Run) {
        let damaged = run.damage.iter().filter(|damage| self.query.may_cover(damage)).count() as u64;
        if damaged > 0 {
            self.totals.spoil(Cause::UnreadableLines, damaged);
        }
        let calls_before = self.totals.tally.calls;
        for thread in &run.threads {
            for call in &thread.calls {
                let Some(labels) = self.place(run, &call.setting, call.at_ms) else {
                    if call.at_ms.is_none() {
                        self.totals.spoil(Cause::UndatedCalls, call.count());
                    }
                    continue;
                };
                let quote = self.pricer.quote(call);
                let (price, causes) = quote.price(call);
                let causes: Vec<_> = pricing::explain(causes, self.rates.currency().is_some(), call.failed).collect();
                let group = self.groups.entry(labels).or_default();
                if damaged > 0 && !group.incomplete {
                    group.spoil(Cause::UnreadableLines, damaged);
                }
                for bucket in [&mut self.totals, group] {
                    bucket.add(call, thread.subagent.is_some(), &price);
                    for &cause in &causes {
                        *bucket
                            .gaps
                            .entry((cause, call.setting.provider.clone(), Some(quote.name.clone())))
                            .or_default() += call.count();
                    }
                }
            }
        }
        for refusal in &run.refusals {
            if let Some(labels) = self.place(run, &refusal.setting, refusal.at_ms) {
                self.totals.refused_requests += 1;
                self.groups.entry(labels).or_default().refused_requests += 1;
            }
        }
        if self.totals.tally.calls > calls_before {
            self.limitations.extend(
                run.leaves_out.filter(|note| !self.limitations.iter().any(|known| known == note)).map(String::from),
            );
        }
    }

    /// The group of something that happened, or `None` if it is outside the dates asked for.
    fn place(&self, run: &Run, setting: &Setting, at_ms: Option<i64>) -> Option<Labels> {
        let Query { keys, since, until, .. } = self.query;
        let day = at_ms.and_then(|at_ms| self.query.day(at_ms));
        if since.is_some_and(|since| day.is_none_or(|day| day < since))
            || until.is_some_and(|until| day.is_none_or(|day| day > until))
        {
            return None;
        }
        let name = |name: Option<&Name>| name.map(|name| CompactString::new(name));
        let label = |key: &Key| match key {
            Key::Day => day.map(|day| day.to_compact_string()),
            Key::Week => {
                day.map(|day| day.saturating_sub(day.weekday().to_monday_zero_offset().days()).to_compact_string())
            }
            Key::Month => day.map(|day| day.strftime("%Y-%m").to_compact_string()),
            Key::Model => name(setting.model.as_ref()),
            Key::Project => name(run.project.as_ref()),
            Key::Branch => name(setting.branch.as_ref()),
            Key::Agent => name(Some(&run.agent)),
            Key::Run => name(Some(&run.id)),
        };
        Some(keys.iter().map(label).collect())
    }

    pub fn finish(self, diagnostics: Vec<Diagnostic>) -> UsageReport {
        let keys = &self.query.keys;
        let group = |(labels, bucket): (Labels, Bucket)| Group {
            key: keys.iter().copied().zip(labels.into_iter().map(|label| label.map(String::from))).collect(),
            figures: bucket.figures(self.rates),
        };
        let mut groups: Vec<_> = self.groups.into_iter().sorted_unstable_by(|a, b| a.0.cmp(&b.0)).map(group).collect();
        // Periods read in order. Anything else reads best with the largest first.
        if !matches!(keys.first(), Some(Key::Day | Key::Week | Key::Month)) {
            groups.sort_by(|a, b| b.figures.size().cmp(&a.figures.size()));
        }
        UsageReport {
            version: Version,
            scope_id: self.query.assumptions.mark("recorded-calls"),
            by: keys.clone(),
            timezone: self.query.zone.iana_name().map(String::from),
            rates: self.rates.describe(),
            totals: self.totals.figures(self.rates),
            groups,
            diagnostics,
            limitations: self.limitations.into_iter().sorted().collect(),
        }
    }
}

impl Query {
    fn day(&self, at_ms: i64) -> Option<Date> {
        Some(self.zone.to_datetime(Timestamp::from_millisecond(at_ms).ok()?).date())
    }

    fn may_cover(&self, damage: &Damage) -> bool {
        let day = |at_ms: Option<i64>| self.day(at_ms?);
        let ended_before = day(damage.before_ms).zip(self.since).is_some_and(|(day, since)| day < since);
        let began_after = day(damage.after_ms).zip(self.until).is_some_and(|(day, until)| day > until);
        !ended_before && !began_after
    }
}

impl Bucket {
    fn add(&mut self, call: &Call, is_subagent: bool, price: &Price) {
        let tokens = &call.tokens;
        self.tally.add(call.count(), tokens, price);
        self.failed_calls += if call.failed { call.count() } else { 0 };
        if let Some((read, input)) = tokens.cache_read.zip(tokens.input) {
            self.cache = (self.cache.0 + read, self.cache.1 + input);
        }
        if is_subagent {
            self.subagent_tokens += tokens.known();
        }
        if let Some(usd) = call.claimed_usd.and_then(Decimal::from_f64) {
            let claim = self.claim.get_or_insert_default();
            claim.usd += &usd;
            claim.calls += call.count();
        }
    }

    /// Notes that `calls` calls may be missing.
    fn spoil(&mut self, cause: Cause, calls: u64) {
        self.incomplete = true;
        *self.gaps.entry((cause, None, None)).or_default() += calls;
    }

    fn figures(mut self, rates: &Rates) -> Figures {
        if rates.currency().is_none() {
            self.gaps.insert((Cause::NoRates, None, None), self.tally.calls);
        }
        let usage = self.tally.usage(!self.incomplete);
        let share = |part: u64, whole: u64| (whole > 0).then(|| part as f64 / whole as f64);
        let text = |name: Option<Name>| name.as_deref().map(String::from);
        let gaps = self.gaps.into_iter().map(|((cause, provider, model), calls)| GapSum {
            cause,
            provider: text(provider),
            model: text(model),
            calls,
        });
        Figures {
            model_calls: self.tally.calls,
            failed_calls: self.failed_calls,
            refused_requests: self.refused_requests,
            cost: Explained { amount: self.tally.cost(rates.currency(), !self.incomplete), gaps: gaps.collect() },
            cache_hit_rate: share(self.cache.0, self.cache.1),
            subagent_share: share(self.subagent_tokens, usage.known_tokens()),
            usage,
            claimed_cost: self.claim,
        }
    }
}

impl Figures {
    /// Known cost, then known tokens.
    pub fn size(&self) -> (Option<&Decimal>, u64) {
        (self.cost.amount.known_subtotal.as_ref(), self.usage.known_tokens())
    }
}
