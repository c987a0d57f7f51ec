//! Prices each sum of calls once, and adds it to every grouping that was asked for.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use rayon::prelude::*;

use super::bucket::{Bucket, Priced, Unlogged};
use super::grouping::{Grouping, Place};
use super::query::{Key, Query};
use super::report::{Basics, Claim, UsageReport};
use crate::Decimal;
use crate::aggregate::{Aggregate, Amount, Class, Grade, STORED_PERIOD_MS, Tier, aggregate};
use crate::pricing::{self, Cause, Price};
use crate::rates::{Pricer, Rates};
use crate::request::Version;
use crate::run::{Damage, Diagnostic, Name, Run, Setting, Sizes, Tokens, Total};
use crate::selection::Scope;

const ONLY_A_SUM: &str =
    "Some spend is recorded only as a sum, so there were more calls than are counted.";

/// What grouping needs to know of the run that a sum is from. A label that no grouping has may be
/// left out.
#[derive(Clone, Copy, Default)]
pub struct RunLabels<'a> {
    pub id: Option<&'a Name>,
    pub agent: Option<&'a Name>,
    pub project: Option<&'a Name>,
    pub damage: &'a [Damage],
}

/// Takes runs, or a ledger's sums, one at a time, so that memory follows the groups.
pub struct Summary<'a> {
    query: &'a Query,
    is_hourly: bool,
    pricer: Pricer<'a>,
    totals: Bucket,
    groupings: Vec<Grouping<'a>>,
    damage: HashSet<Damage>,
    claimed_nano_usd: Option<u64>,
    claimed_calls: u64,
    limitations: BTreeSet<Name>,
}

/// Adds up runs that are all at hand, on every core. Sums are exact, so their order cannot show.
pub fn summarize<'a>(runs: &[Run], query: &'a Query, rates: &'a Rates) -> Summary<'a> {
    let empty = || Summary::new(query, rates);
    let parts = runs.par_iter().fold(empty, |mut summary, run| {
        summary.add_run(run);
        summary
    });
    parts.reduce_with(Summary::merge).unwrap_or_else(empty)
}

/// The one report of one grouping.
pub fn summarize_by(
    keys: &[Key],
    runs: &[Run],
    scope: &Scope,
    rates: &Rates,
    diagnostics: &[Diagnostic],
) -> UsageReport {
    let query = Query { scope: scope.clone(), groupings: vec![keys.to_vec()] };
    summarize(runs, &query, rates).finish(diagnostics).swap_remove(0)
}

impl<'a> Summary<'a> {
    pub fn new(query: &'a Query, rates: &'a Rates) -> Self {
        Self {
            query,
            is_hourly: query.has(Key::Hour),
            pricer: rates.pricer(),
            totals: Bucket::default(),
            groupings: query.groupings.iter().map(|keys| Grouping::new(keys)).collect(),
            damage: HashSet::default(),
            claimed_nano_usd: None,
            claimed_calls: 0,
            limitations: BTreeSet::new(),
        }
    }

    pub fn add_run(&mut self, run: &Run) {
        let mut grader = |at_ms, prompt, setting: &Arc<Setting>| Grade {
            period: self
                .query
                .period(at_ms, self.is_hourly)
                .map(|start| start.duration_since(Default::default()).as_secs()),
            tier: Tier::Quoted(self.pricer.quote(setting, at_ms, prompt).name.clone()),
        };
        let sums = aggregate(run, self.query.division(), &mut grader);
        let labels = RunLabels {
            id: Some(&run.id),
            agent: Some(&run.agent),
            project: run.project.as_ref(),
            damage: &run.damage,
        };
        let calls_before = self.totals.tally.calls;
        self.add_damage(&run.damage);
        sums.into_iter().for_each(|sum| self.add(labels, sum));
        if self.totals.tally.calls > calls_before {
            self.limitations.extend(run.leaves_out.clone());
        }
    }

    pub fn add_damage(&mut self, damage: &[Damage]) {
        let within = damage.iter().filter(|damage| self.query.scope.may_hold(damage));
        self.damage.extend(within.map(|damage| Damage {
            after_ms: None,
            before_ms: None,
            digest: 0,
            ..*damage
        }));
    }

    pub fn has_damage(&self) -> bool {
        !self.damage.is_empty()
    }

    pub fn add_limitation(&mut self, sentence: &str) {
        self.limitations.insert(sentence.into());
    }

    /// Whether all the calls of a stored sum fall in one period, and take one price.
    pub fn can_take(&mut self, class: &Class) -> bool {
        let first_ms = class.times.map(|times| times.start_ms);
        let last_ms = class.times.map(|times| times.end_ms);
        // An off-peak price could begin and end between its first call and its last.
        let is_long = class.times.is_some_and(|times| times.length_ms() >= STORED_PERIOD_MS as u64);
        if is_long && self.pricer.has_daily_prices(&class.setting) {
            return false;
        }
        let mut quote = |at_ms, size| {
            let prompt =
                if class.has_known_prompts { Sizes::of_prompt(Some(size)) } else { class.prompts };
            self.pricer.quote(&class.setting, at_ms, prompt).name.clone()
        };
        quote(first_ms, class.prompts.least) == quote(last_ms, class.prompts.most)
            && self.query.period(first_ms, self.is_hourly)
                == self.query.period(last_ms, self.is_hourly)
    }

    /// The run's damage makes the sum's groups incomplete. It counts in the totals through
    /// [`Self::add_damage`].
    pub fn add(&mut self, run: RunLabels, Aggregate { class, amount }: Aggregate) {
        let scope = &self.query.scope;
        let at_ms = class.times.map(|times| times.start_ms);
        if !scope.filter.admits(&class.setting) {
            return;
        }
        let period = self.query.period(at_ms, self.is_hourly);
        let day = period.map(|start| start.date());
        if !scope.holds(day) {
            if let (None, Amount::Calls { calls, .. }) = (day, amount) {
                self.totals.note_missing(Cause::UndatedCalls, calls.counted);
            }
            return;
        }
        let place = Place {
            period,
            prompt: class.user_prompt.as_ref(),
            setting: &class.setting,
            run: run.id,
            agent: run.agent,
            project: run.project,
        };
        let has_rates = self.pricer.rates().currency().is_some();
        let prompt = if class.has_known_prompts {
            Sizes::of_prompt(Some(class.prompts.least))
        } else {
            class.prompts
        };
        let quote = self.pricer.quote(&class.setting, at_ms, prompt);
        match amount {
            Amount::Refusals(requests) => {
                let groups = self.groupings.iter_mut().map(|grouping| grouping.bucket(&place));
                groups
                    .chain([&mut self.totals])
                    .for_each(|bucket| bucket.refused_requests += requests);
            }
            Amount::Item { item, mut total, uses } => {
                scope.assumptions.apply(&mut total.tokens, false);
                let (price, _) = quote.price(&total, &class.setting);
                for grouping in self.groupings.iter_mut().filter(|grouping| grouping.needs_items())
                {
                    let share = grouping.bucket(&place).shares.entry(item.clone()).or_default();
                    share.add(&total, &price, uses, class.is_subagent);
                }
            }
            Amount::Calls { calls, mut total, claimed_nano_usd, unlogged_output } => {
                scope.assumptions.apply(&mut total.tokens, class.failed);
                let (mut price, mut causes) = quote.price(&total, &class.setting);
                if class.setting.has_other_fees {
                    price.add(&Price::fee(None));
                    causes.push(Cause::ChargesIncomplete);
                }
                let causes =
                    pricing::explain(causes, has_rates, class.failed, &total.tokens).collect();
                let mut unlogged = Unlogged { tokens: unlogged_output, ..Unlogged::default() };
                if unlogged_output > 0 {
                    let tokens = Tokens { output: Some(unlogged_output), ..Tokens::ZERO };
                    unlogged.cost =
                        quote.price(&Total::of_tokens(tokens), &class.setting).0.at_least();
                }
                let priced = Priced {
                    unlogged,
                    class: &class,
                    day,
                    calls,
                    tokens: total.tokens,
                    price,
                    causes,
                    card: &quote.name,
                };
                let is_damaged = run.damage.iter().any(|damage| scope.may_hold(damage));
                for bucket in self.groupings.iter_mut().map(|grouping| grouping.bucket(&place)) {
                    bucket.add(&priced);
                    bucket.incomplete |= is_damaged;
                }
                self.totals.add(&priced);
                if let Some(claim) = claimed_nano_usd {
                    self.add_claim(claim, calls.counted);
                }
            }
        }
    }

    fn add_claim(&mut self, nano_usd: u64, calls: u64) {
        self.claimed_nano_usd = Some(nano_usd.saturating_add(self.claimed_nano_usd.unwrap_or(0)));
        self.claimed_calls += calls;
    }

    fn merge(mut self, other: Self) -> Self {
        self.totals.merge(&other.totals);
        for (own, others) in self.groupings.iter_mut().zip(other.groupings) {
            own.merge(others);
        }
        self.damage.extend(other.damage);
        if let Some(claim) = other.claimed_nano_usd {
            self.add_claim(claim, other.claimed_calls);
        }
        self.limitations.extend(other.limitations);
        self
    }

    /// A report for each of the query's groupings.
    pub fn finish(mut self, diagnostics: &[Diagnostic]) -> Vec<UsageReport> {
        if !self.damage.is_empty() {
            self.totals.note_missing(Cause::UnreadableLines, self.damage.len() as u64);
        }
        if self.totals.tally.has_uncounted_calls {
            self.add_limitation(ONLY_A_SUM);
        }
        let rates = self.pricer.rates();
        let claim = self.claimed_nano_usd.map(|nano_usd| Claim {
            usd: Decimal::ONE.per_million(1000).per_million(nano_usd),
            calls: self.claimed_calls,
        });
        let report = |grouping: Grouping| {
            let by = grouping.keys.to_vec();
            let needs_items = grouping.needs_items();
            let groups = grouping.finish(&self.totals, rates);
            let mut totals = self.totals.figures(rates);
            totals.tool_uses = needs_items
                .then(|| groups.iter().filter_map(|group| group.figures.tool_uses).sum());
            let basics = Basics {
                version: Version,
                scope_id: self.query.scope.assumptions.mark("recorded-calls"),
                selection: self.query.scope.selection(),
                zone: self.query.scope.zone.clone(),
                rates: rates.describe(),
                totals,
                claimed_cost: claim.clone(),
                diagnostics: diagnostics.to_vec(),
                limitations: self.limitations.iter().map(Name::to_string).collect(),
            };
            UsageReport { basics, by, groups, groups_left_out: 0, budget: None }
        };
        self.groupings.into_iter().map(report).collect()
    }
}
