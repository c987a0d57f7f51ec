use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::{ArgGroup, Args};
use turnscope_core::counted;
use turnscope_core::measurement::Objective;
use turnscope_core::request::{Fingerprint, Id, Percentage};
use turnscope_core::study::{Configuration, Manifest, Task};

use super::folder::{Declaration, Folder};
use crate::commands::word;
use crate::output::{quoted, tell};

/// Declare a study's tasks, trials and two configurations, before anything runs
#[derive(Args)]
#[command(group = ArgGroup::new("tasks").required(true).multiple(true), after_help = "Example:
  turnscope study init my-study --task tasks/*.md --trials 3 --baseline-revision v1 --candidate-revision v2 \\
    --intervention 'Shorter system prompt' --evaluator-id tests-v1 --environment-id ci --scope-id full-agent-run")]
pub struct Init {
    /// A new folder for the study
    folder: PathBuf,
    /// Tasks, each fingerprinted from a file. Without ID= the file's name is the id
    #[arg(long, value_name = "[ID=]FILE", num_args = 1.., group = "tasks")]
    task: Vec<String>,
    /// A task, fingerprinted from its text
    #[arg(long, value_name = "ID=TEXT", group = "tasks")]
    task_text: Vec<String>,
    /// Trials of each task in each configuration, named 1, 2, …
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    trials: u32,
    /// What the baseline runs, such as a commit
    #[arg(long, value_name = "ID", default_value = "baseline")]
    baseline_revision: Id,
    /// What the candidate runs
    #[arg(long, value_name = "ID", default_value = "candidate")]
    candidate_revision: Id,
    /// A model that the baseline uses
    #[arg(long, value_name = "NAME")]
    baseline_model: Vec<Id>,
    /// A model that the candidate uses
    #[arg(long, value_name = "NAME")]
    candidate_model: Vec<Id>,
    /// What the candidate changes
    #[arg(long, value_name = "TEXT")]
    intervention: Id<1024>,
    /// What judges outcomes, with its version
    #[arg(long, value_name = "ID", default_value = "tests")]
    evaluator_id: Id,
    /// Where the trials run
    #[arg(long, value_name = "ID", default_value = "local")]
    environment_id: Id,
    /// What each trial's figures cover
    #[arg(long, value_name = "ID", default_value = "full-agent-run")]
    scope_id: Id,
    /// The resource to hold to a budget
    #[arg(long, value_parser = word::<Objective>(), default_value = "cost")]
    objective: Objective,
    /// How far the candidate's total may exceed the baseline's
    #[arg(long, value_name = "PERCENT", default_value = "0")]
    max_regression_pct: Percentage,
}

pub fn task(id: &str, content: &[u8], trials: u32) -> Result<Task> {
    Ok(Task {
        task_id: id.parse().map_err(|rule| anyhow!("task id `{id}`: {rule}"))?,
        task_fingerprint: Fingerprint::of(content),
        trial_ids: (1..=trials).map(|trial| Id::fit(&trial.to_string())).collect(),
    })
}

pub fn configuration(id: &str, revision: Id, models: Vec<Id>, intervention: Option<Id<1024>>) -> Configuration {
    let intervention = intervention.unwrap_or_else(|| Id::fit("none"));
    Configuration { config_id: Id::fit(id), revision, models: models.into_iter().collect(), intervention }
}

impl Init {
    pub fn run(self) -> Result<()> {
        let from_files = self.task.iter().map(|given| {
            let stem = Path::new(given).file_stem().unwrap_or_default().to_string_lossy();
            let (id, path) = given.split_once('=').filter(|_| !Path::new(given).is_file()).unwrap_or((&stem, given));
            task(id, &std::fs::read(path).with_context(|| format!("cannot read the task {path}"))?, self.trials)
        });
        let from_texts = self.task_text.iter().map(|given| {
            let (id, text) = given.split_once('=').context("--task-text takes ID=TEXT")?;
            task(id, text.as_bytes(), self.trials)
        });
        let manifest = Manifest {
            manifest_id: Id::fit("study"),
            evaluator_id: self.evaluator_id,
            scope_id: self.scope_id,
            environment_id: self.environment_id,
            baseline: configuration("baseline", self.baseline_revision, self.baseline_model, None),
            candidate: configuration(
                "candidate",
                self.candidate_revision,
                self.candidate_model,
                Some(self.intervention),
            ),
            tasks: from_files.chain(from_texts).collect::<Result<_>>()?,
        };
        let pairs = counted(manifest.expected_pairs(), "pair");
        Folder::declare(&self.folder, Declaration::new(manifest, self.objective, self.max_regression_pct)?)?;
        let folder = quoted(&self.folder);
        tell(&format!(
            "Declared {pairs} of trials. After each: turnscope study record {folder} --config baseline --status completed --measurement FILE"
        ));
        Ok(())
    }
}
