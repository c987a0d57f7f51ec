//! `studies/compare`: judges records against the trials that were declared, so that a missing one
//! shows.

mod judgement;
mod report;
mod request;
mod statistics;

use std::collections::BTreeMap;

use crate::api::compare::{CompareReport, CompareRequest, Reason, Transition};
use crate::counted;
use crate::measurement::{Budget, Delta, Objective, Outcome, Verdict, one_attribution};
use crate::pricing::Interval;
use crate::request::{Amount, Invalid, List, Operation, Version};
pub use judgement::{Decision, Gate, History, Judgement, Judgements, Period, Policy, TrialFolder};
pub use report::*;
use report::{BASELINE, CANDIDATE};
use request::Slot;
pub use request::{Configuration, Manifest, Provenance, Record, Status, StudyRequest, Task};
pub use statistics::{
    BothArms, Movement, ObjectiveRatio, Parameters, PassK, PassRate, Statistics, Unit, planning,
};

/// The id of a manifest that was made from results, and not before them.
pub const DERIVED_MANIFEST: &str = "derived-afterwards";
const MOST_EXPECTED_PAIRS: usize = 1000;

const LIMITATIONS: [&str; 4] = [
    "The manifest, statuses, outcomes and metrics are the caller's declarations. Nothing attests \
     to them.",
    "Replacing the manifest changes the denominator, and cannot be seen from here.",
    "The strict verdict describes these trials. It shows no cause, no statistical significance \
     and no future saving.",
    "completed_comparison is secondary: it leaves out missing, untrusted and unfinished trials.",
];

impl Operation for StudyRequest {
    type Report = StudyReport;
    type Parameters = Parameters;
    const ROUTE: &str = "studies/compare";
    const ID: &str = "turnscope_compare_recorded_study";
    const SUMMARY: &str = "Compare two configurations against a declared manifest of tasks and \
        trials. Missing, failed and untrusted trials stay in view, and execution status is kept \
        apart from outcome. It runs nothing.";

    fn check_size(&self) -> Result<(), Invalid> {
        if self.manifest.expected_pairs() > MOST_EXPECTED_PAIRS {
            let message = format!(
                "the service takes {MOST_EXPECTED_PAIRS} expected pairs; compare this study locally"
            );
            return Err(Invalid::at("too_many_items", "/manifest/tasks", message));
        }
        Ok(())
    }

    fn run_with(&self, parameters: &Parameters) -> Result<StudyReport, Invalid> {
        let slots = self.slots()?;
        let trials: Vec<_> = slots.iter().map(|slot| self.trial(slot)).collect();
        let summable = self.objective != Objective::Cost
            || one_attribution(self.records.iter().map(|record| &record.metrics));
        let objective = self.objective(&trials, summable);
        let reasons = reasons(&trials, &objective, summable);
        let task = |trials: &[Trial]| TaskRow {
            task_id: trials[0].task_id.clone(),
            expected_trials: trials.len(),
            baseline: task_arm(trials, BASELINE, summable),
            candidate: task_arm(trials, CANDIDATE, summable),
        };
        Ok(StudyReport {
            version: Version,
            manifest_id: self.manifest.manifest_id.clone(),
            verdict: match reasons[0].code {
                StudyCode::QualityRegression | StudyCode::BudgetRegression => Verdict::Regression,
                StudyCode::WithinBudget => Verdict::WithinBudget,
                _ => Verdict::InsufficientEvidence,
            },
            reasons,
            coverage: coverage(&trials),
            arms: Arms {
                baseline: self.arm(&trials, BASELINE),
                candidate: self.arm(&trials, CANDIDATE),
            },
            saving: parameters
                .min_saving_pct
                .as_ref()
                .map(|demanded| saving(&trials, &objective, demanded)),
            objective,
            transitions: Transition::count(
                trials.iter().filter(|trial| trial.state != TrialState::Untrusted).filter_map(
                    |trial| {
                        Some(Transition::between(
                            trial.baseline.as_ref()?.outcome,
                            trial.candidate.as_ref()?.outcome,
                        ))
                    },
                ),
            ),
            tasks: trials.chunk_by(|a, b| a.task_id == b.task_id).map(task).collect(),
            completed_comparison: self.completed_comparison(&slots, &trials)?,
            completed_comparison_role: Role::Secondary,
            statistics: statistics::statistics(self, &trials, summable, parameters),
            trials,
            limitations: LIMITATIONS.map(String::from).into(),
        })
    }
}

impl StudyRequest {
    fn trial(&self, slot: &Slot) -> Trial {
        let [baseline, candidate] = [BASELINE, CANDIDATE].map(|arm| {
            slot.records[arm].map(|record| Attempt {
                status: record.status,
                outcome: record.outcome.unwrap_or(Outcome::Unknown),
                objective: record.metrics.value(self.objective),
                input_tokens: record.metrics.input_tokens.map(|tokens| tokens.get()),
                turns: record.metrics.turns.map(|turns| turns.get()),
                mismatched_fields: self.manifest.mismatches(
                    self.manifest.arms()[arm],
                    slot.task,
                    record,
                ),
            })
        });
        let state = match (&baseline, &candidate) {
            (None, None) => TrialState::MissingBoth,
            (None, _) => TrialState::MissingBaseline,
            (_, None) => TrialState::MissingCandidate,
            (Some(a), Some(b)) if !(a.is_trusted() && b.is_trusted()) => TrialState::Untrusted,
            (Some(a), Some(b)) if [a.status, b.status] != [Status::Completed; 2] => {
                TrialState::NotCompleted
            }
            _ => TrialState::Completed,
        };
        Trial {
            task_id: slot.task.task_id.clone(),
            trial_id: slot.trial_id.clone(),
            state,
            baseline,
            candidate,
        }
    }

    fn objective(&self, trials: &[Trial], summable: bool) -> StudyObjective {
        let [baseline, candidate] =
            [BASELINE, CANDIDATE].map(|arm| if summable { total(trials, arm) } else { None });
        let budget = judge(
            &Budget::new(&self.max_regression_pct),
            trials,
            baseline.as_ref(),
            candidate.is_some(),
        );
        let delta = baseline
            .as_ref()
            .zip(candidate.as_ref())
            .map(|(before, after)| Delta::between(before, after));
        let priced = self.records.iter().find_map(|record| record.metrics.cost.as_ref());
        StudyObjective {
            name: self.objective,
            max_regression_pct: self.max_regression_pct.clone(),
            complete: delta.is_some(),
            baseline,
            candidate,
            percentage_delta: delta.as_ref().and_then(|delta| delta.percentage),
            absolute_delta: delta.map(|delta| delta.absolute),
            budget,
            cost_metadata: match priced {
                Some(cost) if summable && self.objective == Objective::Cost => {
                    Some(cost.attribution())
                }
                _ => None,
            },
        }
    }

    fn arm(&self, trials: &[Trial], arm: usize) -> Arm {
        let mut statuses: BTreeMap<_, _> = Status::ALL.iter().map(|&status| (status, 0)).collect();
        attempts(trials, arm).for_each(|attempt| *statuses.entry(attempt.status).or_default() += 1);
        let Configuration { config_id, revision, intervention, .. } =
            self.manifest.arms()[arm].clone();
        Arm {
            config_id,
            revision,
            intervention,
            recorded: attempts(trials, arm).count(),
            statuses,
            outcomes: attempts(trials, arm).map(|attempt| attempt.outcome).collect(),
            objective_known: attempts(trials, arm)
                .filter(|attempt| attempt.objective.is_some())
                .count(),
        }
    }

    fn completed_comparison(
        &self,
        slots: &[Slot],
        trials: &[Trial],
    ) -> Result<Option<CompareReport>, Invalid> {
        let completed =
            || slots.iter().zip(trials).filter(|(_, trial)| trial.state == TrialState::Completed);
        let side = |arm: usize| {
            List::from_iter(
                completed().filter_map(|(slot, _)| slot.records[arm]).map(Record::measurement),
            )
        };
        let request = CompareRequest {
            version: Version,
            objective: self.objective,
            max_regression_pct: self.max_regression_pct.clone(),
            baseline: side(BASELINE),
            candidate: side(CANDIDATE),
        };
        (!request.baseline.is_empty()).then(|| request.run()).transpose()
    }
}

fn judge(
    budget: &Budget,
    trials: &[Trial],
    baseline: Option<&Interval>,
    is_candidate_whole: bool,
) -> Verdict {
    let spent: Interval = trusted_values(trials, CANDIDATE).flatten().sum();
    match baseline.map(|baseline| budget.judge(baseline, &spent)) {
        // Trials that are still missing can only add to the candidate's spend.
        Some(verdict) if is_candidate_whole || verdict == Verdict::Regression => verdict,
        _ => Verdict::InsufficientEvidence,
    }
}

fn saving(trials: &[Trial], objective: &StudyObjective, demanded: &Amount<100>) -> Saving {
    // Nothing can be saved on a baseline that used nothing.
    let baseline = objective.baseline.as_ref().filter(|total| !total.upper.is_zero());
    let verdict =
        judge(&Budget::of_saving(demanded), trials, baseline, objective.candidate.is_some());
    Saving { min_saving_pct: demanded.clone(), verdict }
}

fn attempts(trials: &[Trial], arm: usize) -> impl Iterator<Item = &Attempt> {
    trials.iter().filter_map(move |trial| trial.attempts()[arm])
}

fn trusted_values(trials: &[Trial], arm: usize) -> impl Iterator<Item = Option<&Interval>> {
    trials.iter().map(move |trial| {
        trial.attempts()[arm].filter(|attempt| attempt.is_trusted())?.objective.as_ref()
    })
}

fn total(trials: &[Trial], arm: usize) -> Option<Interval> {
    trusted_values(trials, arm).sum()
}

fn task_arm(trials: &[Trial], arm: usize, summable: bool) -> TaskArm {
    TaskArm {
        recorded: attempts(trials, arm).count(),
        completed: attempts(trials, arm)
            .filter(|attempt| attempt.status == Status::Completed)
            .count(),
        outcomes: attempts(trials, arm).map(|attempt| attempt.outcome).collect(),
        objective: if summable { total(trials, arm) } else { None },
    }
}

fn records_where(trials: &[Trial], holds: fn(&Attempt) -> bool) -> usize {
    trials.iter().flat_map(Trial::attempts).flatten().filter(|attempt| holds(attempt)).count()
}

fn coverage(trials: &[Trial]) -> StudyCoverage {
    let count = |state| trials.iter().filter(|trial| trial.state == state).count();
    StudyCoverage {
        expected_pairs: trials.len(),
        recorded_pairs: trials
            .iter()
            .filter(|trial| trial.baseline.is_some() && trial.candidate.is_some())
            .count(),
        missing_baseline_only: count(TrialState::MissingBaseline),
        missing_candidate_only: count(TrialState::MissingCandidate),
        missing_both: count(TrialState::MissingBoth),
        provenance_mismatches: records_where(trials, |attempt| !attempt.is_trusted()),
    }
}

/// Every reason that applies, gravest first, or `within_budget` alone.
fn reasons(trials: &[Trial], objective: &StudyObjective, summable: bool) -> Vec<Reason<StudyCode>> {
    let records = |holds, what: &str| {
        let count = records_where(trials, holds);
        (count > 0).then(|| format!("{} {what}", counted(count, "record")))
    };
    let pairs = |holds: fn(&Trial) -> bool, what: &str| {
        let count = trials.iter().filter(|trial| holds(trial)).count();
        (count > 0).then(|| format!("{} {what}", counted(count, "pair")))
    };
    let when = |holds: bool, message: &str| holds.then(|| message.into());
    let message = |code| match code {
        StudyCode::QualityRegression => {
            pairs(Trial::is_quality_regression, "went from passed to failed.")
        }
        StudyCode::BudgetRegression => when(
            objective.budget == Verdict::Regression,
            "What the candidate is known to have used is over the budget.",
        ),
        StudyCode::MissingTrials => {
            pairs(|trial| trial.attempts().iter().any(Option::is_none), "lacked a record.")
        }
        StudyCode::ProvenanceMismatch => {
            records(|attempt| !attempt.is_trusted(), "did not match the manifest.")
        }
        StudyCode::IncompleteExecution => {
            records(|attempt| attempt.status != Status::Completed, "did not complete.")
        }
        StudyCode::UnknownOutcome => {
            records(|attempt| attempt.outcome == Outcome::Unknown, "had no known outcome.")
        }
        StudyCode::CandidateFailed => pairs(
            |trial| {
                trial.candidate.as_ref().is_some_and(|run| run.outcome == Outcome::Failed)
                    && !trial.is_quality_regression()
            },
            "had a failed candidate without a comparable baseline pass.",
        ),
        StudyCode::MissingObjectiveMetric => {
            records(|attempt| attempt.objective.is_none(), "lacked the objective's value.")
        }
        StudyCode::IncompatibleCost => {
            when(!summable, "The costs differ in currency, basis or assumptions.")
        }
        StudyCode::BudgetUncertain => when(
            objective.complete && objective.budget == Verdict::InsufficientEvidence,
            "The cost bounds lie on both sides of the budget.",
        ),
        StudyCode::WithinBudget => None,
    };
    let mut reasons: Vec<_> = StudyCode::ALL
        .iter()
        .filter_map(|&code| Some(Reason { code, message: message(code)? }))
        .collect();
    if reasons.is_empty() {
        let message =
            "Every trial completed, every candidate passed, and the total is within the budget."
                .into();
        reasons.push(Reason { code: StudyCode::WithinBudget, message });
    }
    reasons
}
