use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::measurement::{Measurement, Metrics, Objective, Outcome};
use crate::request::{
    Fingerprint, Id, Invalid, List, Percentage, Set, Version, repeated, require_unique,
};

/// A declared experiment and its records. The service also checks that ids are unique, that every
/// record was declared, that cost bounds are in order, and that there are at most 1,000 expected
/// pairs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StudyRequest {
    pub version: Version,
    pub objective: Objective,
    /// How far the candidate's total may exceed the baseline's.
    #[serde(default)]
    pub max_regression_pct: Percentage,
    pub manifest: Manifest,
    pub records: List<Record, 0, 2000>,
}

/// What was planned before anything ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub manifest_id: Id,
    pub evaluator_id: Id,
    pub scope_id: Id,
    pub environment_id: Id,
    pub baseline: Configuration,
    pub candidate: Configuration,
    pub tasks: List<Task, 1, 1000>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Configuration {
    pub config_id: Id,
    pub revision: Id,
    pub models: Set<0, 32>,
    /// What sets this configuration apart.
    pub intervention: Id<1024>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub task_id: Id,
    pub task_fingerprint: Fingerprint,
    /// The trials expected of each configuration.
    pub trial_ids: Set<1, 1000>,
}

/// One trial of one configuration. If its provenance departs from the manifest it is kept, but not
/// trusted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Record {
    pub manifest_id: Id,
    pub config_id: Id,
    pub config_revision: Id,
    pub task_id: Id,
    pub trial_id: Id,
    pub task_fingerprint: Fingerprint,
    pub evaluator_id: Id,
    pub scope_id: Id,
    pub environment_id: Id,
    pub status: Status,
    pub outcome: Option<Outcome>,
    pub metrics: Metrics,
}

words! {
    /// How the trial's execution ended. It is never turned into an outcome.
    pub enum Status { Completed, Failed, Cancelled, Timeout, EvaluatorError }
}

words! {
    /// The fields of a record that must match the manifest.
    pub enum Provenance {
        ManifestId, ConfigRevision, TaskFingerprint, EvaluatorId, ScopeId, EnvironmentId
    }
}

impl Manifest {
    pub fn arms(&self) -> [&Configuration; 2] {
        [&self.baseline, &self.candidate]
    }

    pub fn expected_pairs(&self) -> usize {
        self.tasks.iter().map(|task| task.trial_ids.len()).sum()
    }

    /// Pointers are relative to the manifest.
    pub fn validate(&self) -> Result<(), Invalid> {
        if self.baseline.config_id == self.candidate.config_id {
            return Err(repeated("/candidate/config_id".into(), "configuration id"));
        }
        require_unique(self.tasks.iter().map(|task| &task.task_id), "task id", |index| {
            format!("/tasks/{index}/task_id")
        })
    }

    /// A record that agrees with this manifest.
    pub fn record(
        &self,
        arm: &Configuration,
        task: &Task,
        trial_id: &Id,
        status: Status,
    ) -> Record {
        Record {
            manifest_id: self.manifest_id.clone(),
            config_id: arm.config_id.clone(),
            config_revision: arm.revision.clone(),
            task_id: task.task_id.clone(),
            trial_id: trial_id.clone(),
            task_fingerprint: task.task_fingerprint,
            evaluator_id: self.evaluator_id.clone(),
            scope_id: self.scope_id.clone(),
            environment_id: self.environment_id.clone(),
            status,
            outcome: None,
            metrics: Metrics::default(),
        }
    }

    pub fn mismatches(&self, arm: &Configuration, task: &Task, record: &Record) -> Vec<Provenance> {
        let differs = |field: &Provenance| match field {
            Provenance::ManifestId => record.manifest_id != self.manifest_id,
            Provenance::ConfigRevision => record.config_revision != arm.revision,
            Provenance::TaskFingerprint => record.task_fingerprint != task.task_fingerprint,
            Provenance::EvaluatorId => record.evaluator_id != self.evaluator_id,
            Provenance::ScopeId => record.scope_id != self.scope_id,
            Provenance::EnvironmentId => record.environment_id != self.environment_id,
        };
        Provenance::ALL.iter().copied().filter(differs).collect()
    }
}

impl Record {
    pub(super) fn measurement(&self) -> Measurement {
        Measurement {
            task_id: self.task_id.clone(),
            trial_id: self.trial_id.clone(),
            evaluator_id: self.evaluator_id.clone(),
            outcome: self.outcome.unwrap_or(Outcome::Unknown),
            scope_id: self.scope_id.clone(),
            metrics: self.metrics.clone(),
        }
    }
}

/// An expected trial, with the baseline's and the candidate's record.
pub(super) struct Slot<'a> {
    pub task: &'a Task,
    pub trial_id: &'a Id,
    pub records: [Option<&'a Record>; 2],
}

impl StudyRequest {
    /// Puts each record in its declared place, in the order of the manifest.
    pub(super) fn slots(&self) -> Result<Vec<Slot<'_>>, Invalid> {
        self.manifest.validate().map_err(|fault| fault.under("/manifest"))?;
        let trials = self
            .manifest
            .tasks
            .iter()
            .flat_map(|task| task.trial_ids.iter().map(move |trial| (task, trial)));
        let mut slots: Vec<_> =
            trials.map(|(task, trial_id)| Slot { task, trial_id, records: [None; 2] }).collect();
        let places: HashMap<_, _> = slots
            .iter()
            .enumerate()
            .map(|(place, slot)| ((&slot.task.task_id, slot.trial_id), place))
            .collect();
        for (index, record) in self.records.iter().enumerate() {
            let undeclared = |field: &str, id: &Id| {
                let message = format!(
                    "the manifest does not declare `{id}` here; a study takes declared trials only"
                );
                Invalid::at("undeclared_record", format!("/records/{index}/{field}"), message)
            };
            record.metrics.validate().map_err(|fault| fault.under(&format!("/records/{index}")))?;
            let arm = self.manifest.arms().iter().position(|arm| arm.config_id == record.config_id);
            let arm = arm.ok_or_else(|| undeclared("config_id", &record.config_id))?;
            let place = places.get(&(&record.task_id, &record.trial_id)).ok_or_else(|| {
                let known_task =
                    self.manifest.tasks.iter().any(|task| task.task_id == record.task_id);
                if known_task {
                    undeclared("trial_id", &record.trial_id)
                } else {
                    undeclared("task_id", &record.task_id)
                }
            })?;
            if slots[*place].records[arm].replace(record).is_some() {
                return Err(repeated(format!("/records/{index}"), "configuration, task and trial"));
            }
        }
        Ok(slots)
    }
}

impl Status {
    /// The agent did not reach its end, so it may have used more than was recorded.
    pub fn is_cut_short(self) -> bool {
        matches!(self, Self::Failed | Self::Timeout | Self::Cancelled)
    }
}
