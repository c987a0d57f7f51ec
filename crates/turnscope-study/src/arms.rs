//! The calls that each arm's trials made, for a diff of the arms.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, chain};
use turnscope_app::{Operand, RateChoice};
use turnscope_core::diff::{Diff, Side};
use turnscope_core::measurement::Objective;
use turnscope_core::rates::Rates;
use turnscope_core::request::Id;
use turnscope_core::run::{Assumptions, Run};
use turnscope_core::selection::Scope;
use turnscope_import::{Detail, Options, Source};

use crate::attempt::{Attempt, Attempts};
use crate::folder::Folder;
use crate::overlap::are_other_calls;

const ITEMS_IN_A_VERDICT: usize = 3;

pub fn is_study(path: &Path) -> bool {
    path.is_dir() && Folder::holds_a_study(path)
}

/// The baseline and the only candidate.
pub fn both(path: &Path) -> Result<[Operand; 2]> {
    let studies = Folder::open_all(path)?;
    let names =
        studies.iter().map(|study| &study.declaration.manifest.candidate.config_id).collect_vec();
    ensure!(
        names.len() == 1,
        "this study has several candidates; compare {0}:baseline with {0}:NAME, where \
         NAME is one of {1}",
        path.display(),
        names.iter().format(", ")
    );
    let [baseline, candidate] = studies[0].declaration.manifest.arms();
    Ok([operand(&studies[0], &baseline.config_id)?, operand(&studies[0], &candidate.config_id)?])
}

pub fn named(path: &Path, name: &str) -> Result<Operand> {
    let studies = Folder::open_all(path)?;
    let arms = || {
        studies
            .iter()
            .flat_map(|study| study.declaration.manifest.arms().map(|arm| (study, &arm.config_id)))
    };
    let (study, arm) = arms().find(|(_, arm)| arm.as_str() == name).with_context(|| {
        format!(
            "this study has no arm `{name}`, but {}",
            arms().map(|(_, arm)| arm).unique().format(" and ")
        )
    })?;
    operand(study, arm)
}

fn operand(study: &Folder, arm: &Id) -> Result<Operand> {
    let runs = runs_of(study, arm).with_context(|| {
        format!(
            "not every trial of {arm} left its calls; a diff needs a finished `study run` \
            whose agent exports telemetry or writes its log"
        )
    })?;
    Ok(Operand::Runs { name: arm.to_string(), runs })
}

/// A run for each trial. `None` if a trial has no calls to show.
fn runs_of(study: &Folder, arm: &Id) -> Option<Vec<Run>> {
    let facts = study.run.as_ref()?;
    let folder = study.path.join(&facts.trials);
    let tasks = study.declaration.manifest.tasks.iter();
    let trials = tasks.flat_map(|task| task.trial_ids.iter().map(|trial| (&task.task_id, trial)));
    let run = |(task, trial)| {
        let attempt = Attempts::of(&folder, arm, task, trial).made.pop()?;
        let mut run = fullest(&attempt, facts.assumptions)?;
        run.id = format!("{task}/{trial}").into();
        Some(run)
    };
    trials.map(run).collect()
}

/// The usage file's calls, the telemetry's, or both where they are different ones.
fn fullest(attempt: &Attempt, assumptions: Assumptions) -> Option<Run> {
    let options =
        Options { detail: Detail::Full, assumptions, files_are_closed: true, ..Options::default() };
    let read = |sources: &[Source]| {
        turnscope_import::import(sources, &options).map(|import| import.runs).unwrap_or_default()
    };
    let sources =
        chain(attempt.usage_file(), attempt.export_file()).map(Source::file).collect_vec();
    let mut each = sources.chunks(1).map(read).collect_vec();
    if let [logged, exported] = &each[..]
        && are_other_calls(exported, logged)
    {
        each.push(read(&sources));
    }
    each.into_iter()
        .filter_map(Run::join)
        .max_by_key(|run| run.calls().map(|call| call.tokens.known()).sum::<u64>())
}

/// The top of the diff of a study's arms. A verdict may be posted anywhere, so it names tools, and
/// no file or command.
pub(crate) fn why(study: &Folder) -> Option<Diff> {
    let facts = study.run.as_ref()?;
    let named = match study.declaration.objective {
        Objective::Cost => RateChoice { rates: facts.rate_sources.clone() }.load().ok(),
        Objective::DurationMs => return None,
        _ => None,
    };
    // Without the very rates that priced the records, it is in tokens.
    let rates = named.filter(|rates| rates.assumptions_id().to_string() == facts.rates);
    let rates = rates.or_else(|| Rates::new(Vec::new()).ok())?;
    let [baseline, candidate] = study.declaration.manifest.arms().map(|arm| {
        let mut runs = runs_of(study, &arm.config_id)?;
        runs.iter_mut().for_each(Run::forget_targets);
        Some((&arm.config_id, runs))
    });
    let scope = Scope::everything();
    let ((before, earlier), (after, later)) = baseline.zip(candidate)?;
    let side = |name, runs| Side { name, runs, scope: &scope, diagnostics: &[] };
    let mut diff = Diff::new(side(before, &earlier), side(after, &later), &rates);
    diff.keep_top(ITEMS_IN_A_VERDICT);
    Some(diff)
}
