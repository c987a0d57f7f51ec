//! The opt-in statistical verdict. Real agents are noisy, so it asks whether a change is larger than the noise.

mod gate;
mod intervals;
mod report;

use itertools::Itertools;

use super::{Attempt, Status, StudyRequest, Trial, TrialState, total};
use crate::Decimal;
use crate::measurement::{Budget, Objective, Outcome, Range, Verdict, one_attribution};
use crate::pricing::Interval;
use gate::{Gate, Test};
pub use report::*;

const FEWEST_FOR_RARE_TASKS: usize = 100;
const FEWEST_TRIALS_FOR_PAIRS: usize = 3;

/// One task, or one pair, with trusted records on both arms.
struct Sample<'a> {
    trials: &'a [Trial],
    totals: Option<[Interval; 2]>,
    passes: Option<[usize; 2]>,
}

fn has_passed(attempt: Option<&Attempt>) -> Option<bool> {
    attempt
        .filter(|attempt| attempt.outcome != Outcome::Unknown && attempt.status != Status::EvaluatorError)
        .map(|attempt| attempt.outcome == Outcome::Passed)
}

impl<'a> Sample<'a> {
    fn new(trials: &'a [Trial], summable: bool) -> Option<Self> {
        let passes = |arm: usize| {
            trials.iter().map(|trial| has_passed(trial.attempts()[arm]).map(usize::from)).sum::<Option<usize>>()
        };
        trials.iter().all(|trial| matches!(trial.state, TrialState::Completed | TrialState::NotCompleted)).then(|| {
            Self {
                trials,
                totals: total(trials, 0).zip(total(trials, 1)).filter(|_| summable).map(Into::into),
                passes: passes(0).zip(passes(1)).map(Into::into),
            }
        })
    }

    fn pass_fractions(&self) -> Option<[f64; 2]> {
        Some(self.passes?.map(|passes| passes as f64 / self.trials.len() as f64))
    }

    fn pass_difference(&self) -> Option<f64> {
        self.passes.map(|[before, after]| (after as f64 - before as f64) / self.trials.len() as f64)
    }
}

pub(super) fn statistics(
    request: &StudyRequest,
    trials: &[Trial],
    summable: bool,
    parameters: &Parameters,
) -> Statistics {
    let unit = parameters.unit.unwrap_or(Unit::Task);
    let by_task = || trials.chunk_by(|a, b| a.task_id == b.task_id);
    let tasks = by_task().filter_map(|trials| Sample::new(trials, summable)).collect_vec();
    let pairs =
        trials.chunks(1).filter(|_| unit == Unit::Pair).filter_map(|trial| Sample::new(trial, summable)).collect_vec();
    let (samples, expected) = if unit == Unit::Task { (&tasks, by_task().count()) } else { (&pairs, trials.len()) };
    let limit = Budget::new(&request.max_regression_pct).0.to_f64();
    let margin = parameters.max_pass_drop_pct.as_ref().map(|points| points.to_f64() / 100.0);
    let (objective, cost_test) = objective(samples, limit).unzip();
    let (pass_rate, pass_test) = pass_rate(samples, margin.unwrap_or(0.0)).unzip();

    let trial_counts = by_task().map(<[Trial]>::len).minmax().into_option().unwrap_or_default();
    let plan_fault = match (unit, trial_counts) {
        (_, (fewest, most)) if fewest != most => {
            Some("The tasks have different numbers of trials; the intervals need them equal.".into())
        }
        (Unit::Pair, (..FEWEST_TRIALS_FOR_PAIRS, _)) => {
            Some(format!("Pairs as units need {FEWEST_TRIALS_FOR_PAIRS} trials of each task."))
        }
        _ => None,
    };
    let gate = Gate { unit, expected, plan_fault, cost: cost_test.flatten(), passes: pass_test };
    let (verdict, reasons) = margin.map(|_| gate.judge()).unzip();
    let warnings = [
        (
            unit == Unit::Task && samples.len() < FEWEST_FOR_RARE_TASKS,
            "With under 100 tasks, a rare runaway task may not have been seen.",
        ),
        (unit == Unit::Pair, "With pairs as units, the claim is about these tasks only."),
        (true, "The intervals hold for one look at a fixed plan. Running again until it passes voids them."),
    ];
    Statistics {
        unit,
        units: samples.len(),
        max_pass_drop_pct: parameters.max_pass_drop_pct.clone(),
        more_units_needed: margin
            .filter(|_| verdict == Some(Verdict::InsufficientEvidence))
            .and_then(|margin| gate.more_units(margin)),
        verdict,
        reasons: reasons.unwrap_or_default(),
        objective,
        pass_rate,
        cost_per_pass: cost_per_pass(request, trials),
        pass_k: pass_k(&tasks),
        moved_most: moved_most(&tasks),
        warnings: warnings.into_iter().filter(|&(applies, _)| applies).map(|(_, warning)| warning.into()).collect(),
    }
}

/// Each bound comes from the ends of the costs that are least favourable to the verdict that rests on it.
fn objective(samples: &[Sample], limit: f64) -> Option<(ObjectiveRatio, Option<Test>)> {
    let totals = samples.iter().filter_map(|sample| sample.totals.as_ref()).collect_vec();
    let best = intervals::ratio(&totals.iter().map(|[before, after]| (&before.upper, &after.lower)).collect_vec())?;
    let worst = intervals::ratio(&totals.iter().map(|[before, after]| (&before.lower, &after.upper)).collect_vec());
    let whole: Decimal = totals.iter().map(|[before, _]| &before.upper).sum();
    let (lower, spread) = (best.spread.map(|(_, lower, _)| lower), worst.as_ref().and_then(|worst| worst.spread));
    let test = lower.map(|lower| Test {
        estimate: worst.as_ref().map_or(f64::INFINITY, |worst| worst.estimate.ln()),
        lower: lower.ln(),
        upper: spread.map_or(f64::INFINITY, |(.., upper)| upper.ln()),
        limit: limit.ln(),
        variance: spread.map_or(f64::NAN, |(error, ..)| error * error * totals.len() as f64),
        units: totals.len(),
    });
    let ratio = ObjectiveRatio {
        units: totals.len(),
        ratio: worst.map(|worst| worst.estimate).filter(|&estimate| estimate == best.estimate),
        lower,
        upper: spread.map(|(.., upper)| upper),
        standard_error: spread.map(|(error, ..)| error),
        largest_share: totals.iter().map(|[before, _]| &before.upper).max().and_then(|largest| largest.ratio(&whole)),
    };
    Some((ratio, test))
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let sorted = values.sorted_unstable_by(f64::total_cmp);
    let count = sorted.len() as f64;
    sorted.sum::<f64>() / count
}

fn pass_rate(samples: &[Sample], margin: f64) -> Option<(PassRate, Test)> {
    let known = samples.iter().filter(|sample| sample.passes.is_some()).collect_vec();
    let change = intervals::difference(known.iter().filter_map(|sample| sample.pass_difference()).collect())?;
    let [baseline, candidate] =
        [0, 1].map(|arm| mean(known.iter().filter_map(|sample| Some(sample.pass_fractions()?[arm]))));
    let flips = |wanted| {
        known.iter().flat_map(|sample| sample.trials).filter(|trial| trial.attempts().map(has_passed) == wanted).count()
    };
    let (fixed, broken, units) = (flips([Some(false), Some(true)]), flips([Some(true), Some(false)]), known.len());
    let test = Test {
        estimate: -change.estimate,
        lower: -change.upper,
        upper: -change.lower,
        limit: margin,
        variance: change.variance,
        units,
    };
    Some((
        PassRate {
            units,
            baseline,
            candidate,
            difference: change.estimate,
            lower: change.lower,
            upper: change.upper,
            fixed,
            broken,
        },
        test,
    ))
}

fn cost_per_pass(request: &StudyRequest, trials: &[Trial]) -> BothArms<Option<Range>> {
    let [baseline, candidate] = [0, 1].map(|arm| {
        let records =
            request.records.iter().filter(|record| record.config_id == request.manifest.arms()[arm].config_id);
        let passes = trials
            .iter()
            .map(|trial| has_passed(trial.attempts()[arm].filter(|attempt| attempt.is_trusted())).map(u64::from))
            .sum::<Option<u64>>()?;
        let cost = records.clone().map(|record| record.metrics.value(Objective::Cost)).sum::<Option<Interval>>()?;
        let range = Range { lower: cost.lower.ratio(&passes.into())?, upper: cost.upper.ratio(&passes.into())? };
        one_attribution(records.map(|record| &record.metrics)).then_some(range)
    });
    BothArms { baseline, candidate }
}

fn pass_k(tasks: &[Sample]) -> Vec<PassK> {
    let known = tasks.iter().filter_map(|task| Some((task.passes?, task.trials.len()))).collect_vec();
    let all_pass = |passes: usize, trials: usize, k: usize| {
        (0..k).map(|drawn| passes.saturating_sub(drawn) as f64 / (trials - drawn) as f64).product::<f64>()
    };
    let row = |k| {
        let [baseline, candidate] =
            [0, 1].map(|arm| mean(known.iter().map(|&(passes, trials)| all_pass(passes[arm], trials, k))));
        PassK { k, baseline, candidate }
    };
    (1..=known.iter().map(|&(_, trials)| trials).min().unwrap_or(0).min(10)).map(row).collect()
}

fn moved_most(tasks: &[Sample]) -> Vec<Movement> {
    let movements = tasks.iter().map(|task| Movement {
        task_id: task.trials[0].task_id.clone(),
        pass_difference: task.pass_difference(),
        objective_difference: task.totals.as_ref().map(|[before, after]| Range {
            lower: (&after.lower - &before.upper).to_f64(),
            upper: (&after.upper - &before.lower).to_f64(),
        }),
    });
    let size = |moved: &Movement| {
        [
            moved.pass_difference.unwrap_or(0.0).abs(),
            moved.objective_difference.map_or(0.0, |range| range.lower.midpoint(range.upper).abs()),
        ]
    };
    let largest_first = |a: &Movement, b: &Movement| {
        size(b).partial_cmp(&size(a)).unwrap_or(std::cmp::Ordering::Equal).then_with(|| a.task_id.cmp(&b.task_id))
    };
    movements.filter(|moved| size(moved) != [0.0; 2]).k_smallest_by(8, largest_first).collect()
}
