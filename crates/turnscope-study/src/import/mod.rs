//! A study request from results that already exist.

mod harness;
mod results;
mod table;

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use turnscope_app::open_all;
use turnscope_core::api::study::{Manifest, Record, StudyRequest, Task};
use turnscope_core::counted;
use turnscope_core::measurement::Objective;
use turnscope_core::request::{Fingerprint, Id, Version};

use crate::manifest::configuration;
pub use results::Import;
use results::Results;

const DERIVED: &str =
    "This manifest was derived from the results afterwards; it was not declared before they ran.";

impl Import {
    /// `inputs` are the baseline's results and the candidate's, or one file that holds both.
    pub fn read(&self, inputs: &[PathBuf]) -> Result<StudyRequest> {
        let sources = open_all(inputs)?;
        let results = if sources.iter().all(table::is_table) {
            table::read(self, &sources)?
        } else {
            harness::read(self, &sources)?
        };
        let [baseline, candidate] = results
            .arms
            .each_ref()
            .map(|arm| arm.trials.iter().map(|trial| (&trial.task, trial.outcome, &trial.metrics)));
        if baseline.eq(candidate) {
            (self.tell)(
                "warning: both arms are the same results, so this study can show no change",
            );
        }
        let request = self.request(results)?;
        let unmeasured = request
            .records
            .iter()
            .filter(|record| record.metrics.value(self.objective).is_none())
            .count();
        if unmeasured > 0 {
            let remedy = if self.objective == Objective::Cost && self.pricing.rates.is_empty() {
                "; --rates can price a harness's tokens, though not a table's"
            } else {
                ""
            };
            (self.tell)(&format!(
                "note: the {} is unknown for {}{remedy}",
                self.objective,
                counted(unmeasured, "trial")
            ));
        }
        Ok(request)
    }

    /// Every trial that either arm planned or ran is expected of both.
    fn request(&self, Results { arms, evaluator, scope }: Results) -> Result<StudyRequest> {
        let mut tasks: Vec<(&Id, Option<Fingerprint>, Vec<Id>)> = Vec::new();
        let mut positions = HashMap::new();
        let ran = arms
            .iter()
            .flat_map(|arm| &arm.trials)
            .map(|trial| (&trial.task, &trial.trial, trial.fingerprint));
        for (task, trial, fingerprint) in ran.chain(
            arms.iter().flat_map(|arm| &arm.planned).map(|(task, trial)| (task, trial, None)),
        ) {
            let position = *positions.entry(task).or_insert(tasks.len());
            tasks.extend((position == tasks.len()).then(|| (task, fingerprint, Vec::new())));
            tasks[position].2.push(trial.clone());
        }
        ensure!(!tasks.is_empty(), "the input holds no trial");
        let task = |(id, fingerprint, trials): (&Id, Option<Fingerprint>, Vec<Id>)| Task {
            task_id: id.clone(),
            task_fingerprint: fingerprint.unwrap_or_else(|| Fingerprint::of(id.as_str())),
            trial_ids: trials.into_iter().collect(),
        };
        let [baseline, candidate] =
            [("baseline", &arms[0]), ("candidate", &arms[1])].map(|(id, arm)| {
                configuration(
                    id,
                    Id::fit(&arm.name),
                    arm.models.iter().take(32).cloned().collect(),
                    Some(Id::fit(DERIVED)),
                )
            });
        let manifest = Manifest {
            manifest_id: Id::fit(turnscope_core::api::study::DERIVED_MANIFEST),
            evaluator_id: Id::fit(&evaluator),
            scope_id: Id::fit(&scope),
            environment_id: Id::fit("not-recorded"),
            baseline,
            candidate,
            tasks: tasks.into_iter().map(task).collect(),
        };
        let mut records = Vec::with_capacity(arms[0].trials.len() + arms[1].trials.len());
        for (arm, configuration) in arms.iter().zip(manifest.arms()) {
            for trial in &arm.trials {
                let task = positions
                    .get(&trial.task)
                    .map(|&position| &manifest.tasks[position])
                    .context("every task was declared")?;
                let task_fingerprint = trial.fingerprint.unwrap_or(task.task_fingerprint);
                let outcome = Some(trial.outcome);
                let metrics = trial.metrics.clone();
                records.push(Record {
                    task_fingerprint,
                    outcome,
                    metrics,
                    ..manifest.record(configuration, task, &trial.trial, trial.status)
                });
            }
        }
        let objective = self.objective;
        let max_regression_pct = self.max_regression_pct.clone();
        Ok(StudyRequest {
            version: Version,
            objective,
            max_regression_pct,
            manifest,
            records: records.into_iter().collect(),
        })
    }
}
