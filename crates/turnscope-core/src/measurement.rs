//! What one trial used and how it ended: the link between the reports and the two comparisons.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Decimal;
use crate::pricing::Interval;
use crate::request::{Amount, Currency, Id, Invalid, Metric, Percentage, Quantity};

/// One trial of one task. Records pair by `task_id` and `trial_id`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Measurement {
    pub task_id: Id,
    pub trial_id: Id,
    pub evaluator_id: Id,
    pub outcome: Outcome,
    pub scope_id: Id,
    pub metrics: Metrics,
}

/// A run's totals. Missing and null are unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metrics {
    pub input_tokens: Option<Metric>,
    pub output_tokens: Option<Metric>,
    pub turns: Option<Metric>,
    pub duration_ms: Option<Quantity>,
    pub cost: Option<MeasuredCost>,
}

/// Bounds on a cost. Two costs compare only if currency, basis and assumptions are the same.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MeasuredCost {
    pub lower: Quantity,
    pub upper: Quantity,
    pub currency: Currency,
    pub basis: Basis,
    pub assumptions_id: Id,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attribution {
    pub currency: Currency,
    pub basis: Basis,
    pub assumptions_id: Id,
}

words! {
    /// Both are the caller's claim: `reported` does not mean that an invoice was checked.
    pub enum Basis { Modeled, Reported }
}

words! {
    /// What the evaluator said.
    pub enum Outcome { Passed, Failed, Unknown }
}

words! {
    /// The resource that a comparison holds to a budget.
    pub enum Objective { InputTokens, OutputTokens, Turns, DurationMs, Cost }
}

words! {
    pub enum Verdict { WithinBudget, Regression, InsufficientEvidence }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OutcomeCounts {
    pub passed: usize,
    pub failed: usize,
    pub unknown: usize,
}

impl FromIterator<Outcome> for OutcomeCounts {
    fn from_iter<I: IntoIterator<Item = Outcome>>(outcomes: I) -> Self {
        let mut counts = Self::default();
        for outcome in outcomes {
            match outcome {
                Outcome::Passed => counts.passed += 1,
                Outcome::Failed => counts.failed += 1,
                Outcome::Unknown => counts.unknown += 1,
            }
        }
        counts
    }
}

impl Metrics {
    pub fn value(&self, objective: Objective) -> Option<Interval> {
        let count =
            |count: Option<Metric>| count.map(|count| Interval::exactly(count.get().into()));
        match objective {
            Objective::InputTokens => count(self.input_tokens),
            Objective::OutputTokens => count(self.output_tokens),
            Objective::Turns => count(self.turns),
            Objective::DurationMs => self.duration_ms.as_deref().cloned().map(Interval::exactly),
            Objective::Cost => self.cost.as_ref().map(MeasuredCost::bounds),
        }
    }

    /// A call has input and output, and is never free. Such a zero stands for a figure
    /// that was not known.
    pub fn without_false_zeros(self) -> Self {
        let is_some = |count: Option<Metric>| count.is_some_and(|count| count.get() > 0);
        let has_tokens =
            [self.input_tokens, self.output_tokens, self.turns].into_iter().any(is_some);
        let unless_false =
            |count: Option<Metric>| count.filter(|count| count.get() > 0 || !has_tokens);
        Self {
            input_tokens: unless_false(self.input_tokens),
            output_tokens: unless_false(self.output_tokens),
            cost: self.cost.filter(|cost| !(cost.upper.is_zero() && has_tokens)),
            ..self
        }
    }

    pub fn validate(&self) -> Result<(), Invalid> {
        match &self.cost {
            Some(cost) if cost.lower > cost.upper => Err(Invalid::at(
                "inverted_bounds",
                "/metrics/cost/lower",
                "the lower bound must not exceed the upper",
            )),
            _ => Ok(()),
        }
    }
}

impl Attribution {
    pub(crate) fn modeled(currency: &Currency, assumptions_id: Id) -> Self {
        Self { currency: currency.clone(), basis: Basis::Modeled, assumptions_id }
    }
}

impl MeasuredCost {
    /// A figure that someone else worked out.
    pub fn reported(amount: Decimal, currency: Currency, assumptions: &str) -> Option<Self> {
        Self::new(
            Interval::exactly(amount),
            Attribution { currency, basis: Basis::Reported, assumptions_id: Id::fit(assumptions) },
        )
    }

    /// `None` if the bounds are too large for a measurement.
    pub fn new(bounds: Interval, attribution: Attribution) -> Option<Self> {
        let Attribution { currency, basis, assumptions_id } = attribution;
        let lower = Quantity::new(bounds.lower)?;
        let upper = Quantity::new(bounds.upper)?;
        Some(Self { lower, upper, currency, basis, assumptions_id })
    }

    pub fn bounds(&self) -> Interval {
        Interval { lower: (*self.lower).clone(), upper: (*self.upper).clone() }
    }

    pub fn attribution(&self) -> Attribution {
        Attribution {
            currency: self.currency.clone(),
            basis: self.basis,
            assumptions_id: self.assumptions_id.clone(),
        }
    }

    pub(crate) fn compares_with(&self, other: &Self) -> bool {
        (&self.currency, self.basis, &self.assumptions_id)
            == (&other.currency, other.basis, &other.assumptions_id)
    }
}

/// Whether every cost among `metrics` can be added to every other.
pub(crate) fn one_attribution<'a>(metrics: impl Iterator<Item = &'a Metrics>) -> bool {
    let mut costs = metrics.filter_map(|metrics| metrics.cost.as_ref());
    costs.next().is_none_or(|first| costs.all(|cost| cost.compares_with(first)))
}

/// The largest ratio of a candidate to its baseline that passes.
pub(crate) struct Budget(pub Decimal);

impl Budget {
    pub fn new(max_regression: &Percentage) -> Self {
        Self(&Decimal::ONE + &(&**max_regression * &Decimal::new(1, 2)))
    }

    pub fn of_saving(min_saving: &Amount<100>) -> Self {
        Self(&Decimal::ONE - &(&**min_saving * &Decimal::new(1, 2)))
    }

    /// A verdict must hold at the bounds least favourable to it.
    pub fn judge(&self, baseline: &Interval, candidate: &Interval) -> Verdict {
        if candidate.upper <= &baseline.lower * &self.0 {
            Verdict::WithinBudget
        } else if candidate.lower > &baseline.upper * &self.0 {
            Verdict::Regression
        } else {
            Verdict::InsufficientEvidence
        }
    }
}

/// Candidate minus baseline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delta {
    pub absolute: Interval,
    /// Null if the baseline may be zero, or the ratio is too large to write.
    pub percentage: Option<Range>,
}

/// Bounds that come from a division, and so are rounded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Range {
    pub lower: f64,
    pub upper: f64,
}

impl Delta {
    pub(crate) fn between(baseline: &Interval, candidate: &Interval) -> Self {
        let absolute = Interval {
            lower: &candidate.lower - &baseline.upper,
            upper: &candidate.upper - &baseline.lower,
        };
        let percent = |change: &Decimal, base| (change * &100.into()).ratio(base);
        let bounds = percent(&absolute.lower, &baseline.upper)
            .zip(percent(&absolute.upper, &baseline.lower));
        Self { absolute, percentage: bounds.map(|(lower, upper)| Range { lower, upper }) }
    }
}
