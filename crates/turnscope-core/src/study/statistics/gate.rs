//! From two intervals and their limits to a verdict, and to how much more evidence one would take.

use itertools::Itertools;

use super::Unit;
use super::intervals::Z;
use crate::counted;
use crate::measurement::Verdict;

const FEWEST_FOR_A_VERDICT: usize = 10;
const FEWEST_FOR_A_PASS: usize = 30;
/// The square of the two normal quantiles' sum, for a two-sided 5% test with 80% power.
const POWER: f64 = 7.85;

/// An interval against its limit, both turned so that larger is worse.
pub struct Test {
    pub estimate: f64,
    pub lower: f64,
    pub upper: f64,
    pub limit: f64,
    /// One unit's variance, on the scale of these figures.
    pub variance: f64,
    pub units: usize,
}

impl Test {
    fn units_needed(&self) -> f64 {
        if self.upper <= self.limit { 0.0 } else { POWER * self.variance / (self.limit - self.estimate).powi(2) }
    }
}

pub struct Gate {
    pub unit: Unit,
    pub expected: usize,
    pub plan_fault: Option<String>,
    pub cost: Option<Test>,
    pub passes: Option<Test>,
}

impl Gate {
    pub fn judge(&self) -> (Verdict, Vec<String>) {
        let fewest = if self.unit == Unit::Task { FEWEST_FOR_A_VERDICT } else { FEWEST_FOR_A_PASS };
        if let Some(fault) = &self.plan_fault {
            return (Verdict::InsufficientEvidence, vec![fault.clone()]);
        }
        let tests = [("The objective", &self.cost), ("The drop in pass rate", &self.passes)];
        let is_over =
            |test: &Option<Test>| test.as_ref().is_some_and(|test| test.units >= fewest && test.lower > test.limit);
        let over = tests
            .iter()
            .filter(|(_, test)| is_over(test))
            .map(|(name, _)| format!("{name} is over its limit across its whole interval."))
            .collect_vec();
        if !over.is_empty() {
            return (Verdict::Regression, over);
        }
        let unit = self.unit.as_str();
        let doubts = tests.iter().filter_map(|(name, test)| match test {
            None => Some(format!("{name} has no interval: values are missing, or one {unit} holds a whole total.")),
            Some(test) if test.units < self.expected => {
                Some(format!("{name} is unknown or untrusted for {}.", counted(self.expected - test.units, unit)))
            }
            Some(test) => (test.upper > test.limit).then(|| format!("{name} may be over its limit.")),
        });
        let too_few = (self.expected < FEWEST_FOR_A_PASS)
            .then(|| format!("A pass needs {FEWEST_FOR_A_PASS} {unit}s, and any verdict {fewest}."));
        match doubts.chain(too_few).collect_vec() {
            doubts if doubts.is_empty() => {
                (Verdict::WithinBudget, vec!["Both intervals lie within their limits.".into()])
            }
            doubts => (Verdict::InsufficientEvidence, doubts),
        }
    }

    pub fn more_units(&self, margin: f64) -> Option<u64> {
        let (cost, passes) = self.cost.as_ref().zip(self.passes.as_ref()).filter(|_| self.plan_fault.is_none())?;
        // Even identical outcomes need this many before their interval fits the margin.
        let for_margin = Z * Z * (1.0 - margin) / margin;
        // Proving that one limit is broken decides it. Otherwise both must be shown to hold.
        let to_fail = [cost, passes]
            .into_iter()
            .filter(|test| test.estimate > test.limit)
            .map(Test::units_needed)
            .reduce(f64::min);
        let needs = to_fail
            .map_or([cost.units_needed(), passes.units_needed(), for_margin, FEWEST_FOR_A_PASS as f64], |needed| {
                [needed, FEWEST_FOR_A_VERDICT as f64, 0.0, 0.0]
            });
        let needed = needs.into_iter().try_fold(0.0, |most: f64, need| (need < 1e9).then(|| most.max(need)))?;
        let is_open = [cost, passes].iter().any(|test| test.upper > test.limit);
        Some((needed.ceil() as u64).saturating_sub(cost.units.min(passes.units) as u64).max(is_open.into()))
            .filter(|&more| more > 0)
    }
}
