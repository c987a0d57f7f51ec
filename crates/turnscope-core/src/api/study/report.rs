use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::request::{Provenance, Status};
use crate::api::compare::{CompareReport, Reason, Transition};
use crate::measurement::{Attribution, Objective, Outcome, OutcomeCounts, Range, Verdict};
use crate::pricing::Interval;
use crate::request::{Amount, Id, Percentage, Version};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StudyReport {
    pub version: Version,
    pub manifest_id: Id,
    /// The strict verdict, over every expected trial.
    pub verdict: Verdict,
    pub reasons: Vec<Reason<StudyCode>>,
    pub coverage: StudyCoverage,
    pub arms: Arms,
    pub objective: StudyObjective,
    /// Null unless a saving was demanded. It never changes the strict verdict.
    pub saving: Option<Saving>,
    /// Of the pairs whose records are both there and trusted.
    pub transitions: BTreeMap<Transition, usize>,
    pub tasks: Vec<TaskRow>,
    pub trials: Vec<Trial>,
    /// Secondary: only the pairs in which both records are trusted and completed. Gate on `verdict`
    /// instead.
    pub completed_comparison: Option<CompareReport>,
    pub completed_comparison_role: Role,
    pub statistics: super::Statistics,
    pub limitations: Vec<String>,
}

words! {
    pub enum Role { Secondary }
}

words! {
    pub enum StudyCode {
        QualityRegression, BudgetRegression, MissingTrials, ProvenanceMismatch, IncompleteExecution,
        UnknownOutcome,
        CandidateFailed, MissingObjectiveMetric, IncompatibleCost, BudgetUncertain, WithinBudget,
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StudyCoverage {
    pub expected_pairs: usize,
    pub recorded_pairs: usize,
    pub missing_baseline_only: usize,
    pub missing_candidate_only: usize,
    pub missing_both: usize,
    /// Records, not pairs.
    pub provenance_mismatches: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Arms {
    pub baseline: Arm,
    pub candidate: Arm,
}

/// One configuration's records, trusted or not.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Arm {
    pub config_id: Id,
    pub revision: Id,
    pub intervention: Id<1024>,
    pub recorded: usize,
    pub statuses: BTreeMap<Status, usize>,
    pub outcomes: OutcomeCounts,
    pub objective_known: usize,
}

/// Totals over all expected trials. Each is null unless all of its values are known and trusted.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StudyObjective {
    pub name: Objective,
    pub max_regression_pct: Percentage,
    pub complete: bool,
    pub baseline: Option<Interval>,
    pub candidate: Option<Interval>,
    pub absolute_delta: Option<Interval>,
    pub percentage_delta: Option<Range>,
    pub budget: Verdict,
    pub cost_metadata: Option<Attribution>,
}

/// Whether the totals show the saving that was demanded.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Saving {
    pub min_saving_pct: Amount<100>,
    pub verdict: Verdict,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskRow {
    pub task_id: Id,
    pub expected_trials: usize,
    pub baseline: TaskArm,
    pub candidate: TaskArm,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TaskArm {
    pub recorded: usize,
    pub completed: usize,
    pub outcomes: OutcomeCounts,
    /// Null unless every trial's value is known and trusted.
    pub objective: Option<Interval>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    pub task_id: Id,
    pub trial_id: Id,
    pub state: TrialState,
    pub baseline: Option<Attempt>,
    pub candidate: Option<Attempt>,
}

words! {
    pub enum TrialState {
        Completed, NotCompleted, Untrusted, MissingBaseline, MissingCandidate, MissingBoth
    }
}

/// What one arm recorded for a trial.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Attempt {
    pub status: Status,
    pub outcome: Outcome,
    pub objective: Option<Interval>,
    /// It shows how large a trial was whose objective was cut short.
    #[serde(default)]
    pub input_tokens: Option<u64>,
    #[serde(default)]
    pub turns: Option<u64>,

    pub mismatched_fields: Vec<Provenance>,
}

impl Attempt {
    pub fn is_trusted(&self) -> bool {
        self.mismatched_fields.is_empty()
    }

    pub fn is_cut_short(&self) -> bool {
        self.status.is_cut_short()
    }

    /// As the statistics count it. A crash or a timeout is no pass, whatever the evaluator found
    /// afterwards. A cancellation is no result of the agent's.
    pub fn has_passed(&self) -> Option<bool> {
        match (self.status, self.outcome) {
            (Status::Failed | Status::Timeout, _) | (Status::Completed, Outcome::Failed) => {
                Some(false)
            }
            (Status::Completed, Outcome::Passed) => Some(true),
            (Status::Completed, Outcome::Unknown)
            | (Status::Cancelled | Status::EvaluatorError, _) => None,
        }
    }
}

impl Trial {
    pub fn attempts(&self) -> [Option<&Attempt>; 2] {
        [self.baseline.as_ref(), self.candidate.as_ref()]
    }

    pub fn needs_a_look(&self) -> bool {
        let is_unmeasured =
            |attempt: &Attempt| attempt.outcome == Outcome::Unknown || attempt.objective.is_none();
        self.state != TrialState::Completed
            || self.candidate.as_ref().is_some_and(|attempt| attempt.outcome == Outcome::Failed)
            || self.attempts().into_iter().flatten().any(is_unmeasured)
    }

    /// A trusted baseline completed and passed, and a trusted candidate failed by a working
    /// evaluator.
    pub fn is_quality_regression(&self) -> bool {
        self.baseline.as_ref().zip(self.candidate.as_ref()).is_some_and(|(before, after)| {
            let passed = before.is_trusted()
                && before.status == Status::Completed
                && before.outcome == Outcome::Passed;
            passed
                && after.is_trusted()
                && after.status != Status::EvaluatorError
                && after.outcome == Outcome::Failed
        })
    }
}

/// The positions of the arms, wherever there is one of each.
pub(super) const BASELINE: usize = 0;
pub(super) const CANDIDATE: usize = 1;
