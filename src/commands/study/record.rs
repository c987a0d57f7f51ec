use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use itertools::Itertools;
use turnscope_app::{files, listing, with_known_tokens};
use turnscope_core::api::study::Status;
use turnscope_core::measurement::{Measurement, Outcome};
use turnscope_core::request::Id;
use turnscope_study::folder::Folder;

use crate::output::{quoted, tell};
use crate::words::word;

/// Add one trial to a study, however it ended
#[derive(Args)]
#[command(after_help = "Examples:
  turnscope study record my-study --config candidate --status completed --measurement measurement.json
  turnscope study record my-study --config candidate --status timeout --task-id fix-cart --trial-id 2")]
pub struct RecordTrial {
    /// The study's folder
    folder: PathBuf,
    /// baseline or candidate
    #[arg(long, alias = "config-id", value_name = "ID")]
    config: Id,
    /// How the execution ended. It is no outcome
    #[arg(long, value_parser = word::<Status>())]
    status: Status,
    /// What `turnscope measure` wrote. Without it, what the trial used is unknown
    #[arg(long, value_name = "FILE")]
    measurement: Option<PathBuf>,
    /// For a trial that did not complete: what `turnscope account` wrote. The tokens that it knows
    /// become the trial's lower bounds
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// [default: the measurement's]
    #[arg(long, value_name = "ID", required_unless_present = "measurement")]
    task_id: Option<Id>,
    /// [default: the measurement's]
    #[arg(long, value_name = "ID", required_unless_present = "measurement")]
    trial_id: Option<Id>,
    /// What the evaluator said [default: the measurement's]
    #[arg(long, value_parser = word::<Outcome>())]
    outcome: Option<Outcome>,
    /// The revision that really ran [default: the declared one]
    #[arg(long, value_name = "ID")]
    revision: Option<Id>,
    /// Where it really ran [default: the declared environment]
    #[arg(long, value_name = "ID")]
    environment_id: Option<Id>,
    /// Take the place of this trial's earlier record, which is kept in replaced/
    #[arg(long)]
    replace: bool,
}

impl RecordTrial {
    pub fn run(self) -> Result<()> {
        let folder = Folder::open(&self.folder)?;
        let manifest = &folder.declaration.manifest;
        let measurement: Option<Measurement> =
            self.measurement.map(|path| files::parse(&files::open(&path)?)).transpose()?;
        let agreed = |flag: &str, given: Option<Id>, measured: Option<&Id>| {
            ensure!(
                given.iter().chain(measured).all_equal(),
                "{flag} differs from the measurement's"
            );
            given.or(measured.cloned()).with_context(|| format!("give {flag}"))
        };
        let task_id =
            agreed("--task-id", self.task_id, measurement.as_ref().map(|found| &found.task_id))?;
        let trial_id =
            agreed("--trial-id", self.trial_id, measurement.as_ref().map(|found| &found.trial_id))?;
        let undeclared = |what: &str, id: &Id, declared: Vec<&Id>| {
            format!(
                "the study has no {what} `{id}`. It declares:\n{}",
                listing(declared.into_iter().map(Id::to_string))
            )
        };
        let arm = manifest.arms().into_iter().find(|arm| arm.config_id == self.config);
        let arm = arm.with_context(|| {
            undeclared(
                "configuration",
                &self.config,
                manifest.arms().map(|arm| &arm.config_id).into(),
            )
        })?;
        let task = manifest.tasks.iter().find(|task| task.task_id == task_id);
        let task = task.with_context(|| {
            undeclared("task", &task_id, manifest.tasks.iter().map(|task| &task.task_id).collect())
        })?;
        ensure!(
            task.trial_ids.contains(&trial_id),
            undeclared("trial", &trial_id, task.trial_ids.iter().collect())
        );

        let mut record = manifest.record(arm, task, &trial_id, self.status);
        if let Some(found) = measurement {
            found.metrics.validate()?;
            let known = self
                .outcome
                .into_iter()
                .chain([found.outcome])
                .filter(|&outcome| outcome != Outcome::Unknown);
            ensure!(known.into_iter().all_equal(), "--outcome contradicts the measurement's");
            record.evaluator_id = found.evaluator_id;
            record.scope_id = found.scope_id;
            record.outcome = Some(found.outcome);
            record.metrics = found.metrics.without_false_zeros();
        }
        if let Some(report) = self.report {
            ensure!(self.status.is_cut_short(), "--report is for a trial that did not complete");
            record.metrics = with_known_tokens(record.metrics, &files::open(&report)?)?;
        } else if self.status.is_cut_short()
            && record.metrics.turns.is_some()
            && record.metrics.input_tokens.is_none()
        {
            tell(
                "note: its usage is unknown, which blocks a pass; give --report for a lower bound",
            );
        }
        record.outcome = self.outcome.or(record.outcome);
        record.config_revision = self.revision.unwrap_or(record.config_revision);
        record.environment_id = self.environment_id.unwrap_or(record.environment_id);
        folder.add(&record, self.replace)?;
        folder.note_time_of_trial()?;
        for field in manifest.mismatches(arm, task, &record) {
            tell(&format!(
                "note: its {field} is not the manifest's, so this record is kept but not trusted"
            ));
        }
        tell(&format!(
            "Recorded. For the verdict: turnscope study compare {}",
            quoted(&self.folder)
        ));
        Ok(())
    }
}
