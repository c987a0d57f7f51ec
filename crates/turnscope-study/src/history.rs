//! What a study's folder adds to its verdict: when and on what the trials ran, and where to look.

use std::path::Path;

use itertools::Itertools;
use turnscope_core::api::study::{Attempt, BothArms, History, StudyReport, TrialFolder};
use turnscope_core::counted;

use crate::arms;
use crate::attempt::Attempts;
use crate::folder::{Folder, RunFacts};

/// A verdict's text shows only the first few, and each costs a read.
const MOST_FOLDERS: usize = 200;

pub fn of(study: &Folder, report: &StudyReport) -> History {
    let period = study.period();
    let Some(run) = &study.run else { return History { period, ..History::default() } };
    History {
        period,
        code: Some(BothArms {
            baseline: run.baseline_code.clone(),
            candidate: run.candidate_code.clone(),
        }),
        faults: Vec::new(),
        notes: notes(run),
        diff: arms::why(study),
        folders: folders(&study.path.join(&run.trials), report),
    }
}

pub fn first_few(names: &[String]) -> String {
    let more =
        names.len().checked_sub(3).filter(|&more| more > 0).map(|more| counted(more, "other file"));
    names.iter().take(3).map(|name| format!("`{name}`")).chain(more).join(", ")
}

fn notes(run: &RunFacts) -> Vec<String> {
    let mut notes = Vec::new();
    if !run.changed_files.is_empty() {
        notes.push(format!(
            "These files changed or appeared while the trials ran: {}.",
            first_few(&run.changed_files)
        ));
    }
    if run.interrupted_attempts > 0 {
        let attempts = counted(run.interrupted_attempts, "interrupted attempt");
        notes.push(format!("The figures leave out {attempts}, which only the spend cap counts."));
    }
    if run.earlier_runs > 0 {
        notes.push(format!(
            "This folder also holds {} of this study.",
            counted(run.earlier_runs, "earlier run")
        ));
    }
    notes
}

fn folders(trials: &Path, report: &StudyReport) -> Vec<TrialFolder> {
    let here = std::env::current_dir().unwrap_or_default();
    let trials = trials.canonicalize().unwrap_or(trials.into());
    let is_troubled =
        |attempt: &Attempt| attempt.has_passed() != Some(true) || attempt.objective.is_none();
    let troubled = report.trials.iter().filter(|trial| trial.needs_a_look());
    let troubled = troubled.sorted_by_key(|trial| !trial.is_quality_regression());
    let attempts = troubled.flat_map(|trial| {
        let arms =
            [&report.arms.baseline, &report.arms.candidate].into_iter().zip(trial.attempts());
        arms.filter(move |(_, attempt)| attempt.is_some_and(is_troubled))
            .map(move |(arm, _)| (arm, trial))
    });
    let folders = attempts.take(MOST_FOLDERS).filter_map(|(arm, trial)| {
        let last =
            Attempts::of(&trials, &arm.config_id, &trial.task_id, &trial.trial_id).made.pop()?;
        Some(TrialFolder {
            config_id: arm.config_id.clone(),
            task_id: trial.task_id.clone(),
            trial_id: trial.trial_id.clone(),
            path: last.folder.strip_prefix(&here).unwrap_or(&last.folder).display().to_string(),
            evaluator_said: last.evaluators_last_words(),
        })
    });
    folders.collect()
}
