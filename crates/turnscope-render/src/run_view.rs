//! The words for a run's parts, which its screen and its page share.

use std::collections::HashMap;

use turnscope_core::report::{CacheMiss, Finding, Lifetimes, Proposal, RunReport};
use turnscope_core::run::MissCause;
use turnscope_core::{Decimal, counted};

use crate::figures::{UNKNOWN, at_least, duration, money, spaced};
use crate::wording;

/// A report, with the number of each of its calls.
pub struct RunView<'a> {
    pub(crate) report: &'a RunReport,
    numbers: HashMap<&'a str, usize>,
}

impl<'a> RunView<'a> {
    pub fn new(report: &'a RunReport) -> Self {
        Self {
            report,
            numbers: report.calls.iter().map(|call| (&call.id[..], call.number)).collect(),
        }
    }

    pub(crate) fn number(&self, call_id: &str) -> usize {
        self.numbers.get(call_id).copied().unwrap_or(0)
    }

    /// To the minute.
    pub(crate) fn started(&self) -> Option<String> {
        Some(self.report.run.started_at?.strftime("%Y-%m-%d %H:%M UTC").to_string())
    }

    pub(crate) fn money(&self, amount: &Decimal) -> String {
        money(amount, self.report.accounting.cost.amount.currency.as_ref())
    }

    /// Whether items are weighed in money. They are not if there are no rates, or none that fit.
    pub(crate) fn is_priced(&self) -> bool {
        self.report.accounting.cost.amount.at_least.as_ref().is_some_and(|known| !known.is_zero())
    }

    /// The run's cost or tokens, if they are known in full. Only then can a part be given as a
    /// share of them.
    pub(crate) fn whole(&self, in_money: bool) -> Option<f64> {
        let usage = &self.report.accounting.usage;
        let cost = &self.report.accounting.cost.amount;
        if in_money {
            return cost.total.as_ref().map(Decimal::to_f64);
        }
        Some((usage.input_tokens.total? + usage.output_tokens.total?) as f64)
    }

    /// The known cost of some part of the run. If the whole is not known, neither is a part.
    pub(crate) fn part_cost(&self, known: Option<&Decimal>) -> String {
        match known {
            Some(known) if self.report.accounting.cost.amount.total.is_some() => self.money(known),
            Some(known) if !known.is_zero() => at_least(self.money(known), true),
            _ => UNKNOWN.into(),
        }
    }

    /// "$1.20", or "12,000 tokens" where there is no price.
    pub(crate) fn spend(&self, tokens: Option<u64>, cost: Option<&Decimal>) -> Option<String> {
        cost.filter(|cost| !cost.is_zero())
            .map(|cost| self.part_cost(Some(cost)))
            .or(tokens.map(|tokens| counted(tokens, "token")))
    }

    pub(crate) fn cause(&self, miss: &CacheMiss) -> String {
        let detail = match (&miss.cause, miss.idle_ms, &miss.changed_region, &miss.earlier_model) {
            (MissCause::Expired, Some(idle), ..) => format!(" after {} idle", duration(idle)),
            (MissCause::PrefixChanged, _, Some(region), _) => format!(" at {region}"),
            (MissCause::ModelChanged, _, _, Some(earlier)) => {
                format!(" from {earlier} to {}", miss.model.as_deref().unwrap_or(UNKNOWN))
            }
            _ if miss.cause_is_providers => ", says the provider".into(),
            _ => String::new(),
        };
        spaced(&miss.cause.to_string()) + &detail
    }

    pub(crate) fn lifetimes(&self, replay: &Lifetimes) -> String {
        let [short, long, recorded] = [&replay.five_minutes, &replay.one_hour, &replay.as_recorded]
            .map(|amount| self.money(amount));
        format!(
            "Modeled on this run's timings: {short} with a 5-minute cache, {long} with a 1-hour \
             cache, against {recorded} as recorded."
        )
    }

    pub(crate) fn proposal(&self, proposal: &Proposal) -> String {
        let touches = self
            .spend(proposal.touches_tokens, proposal.touches_cost.as_ref())
            .map(|spend| format!(" (touches {spend})"));
        let change = wording::trial(proposal, self.report, |target| self.relative(target)).change;
        format!("{}{}.", change.trim_end_matches('.'), touches.unwrap_or_default())
    }

    pub(crate) fn finding(&self, finding: &Finding) -> String {
        wording::summary(&finding.pattern, |target| self.relative(target))
    }

    /// A path inside the project reads better without the project's own.
    pub(crate) fn relative<'t>(&self, target: &'t str) -> &'t str {
        let inside = self
            .report
            .run
            .project
            .as_ref()
            .and_then(|project| target.strip_prefix(project)?.strip_prefix(['/', '\\']));
        inside.unwrap_or(target)
    }
}
