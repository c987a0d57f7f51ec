//! A declared study, from readying its arms to its verdict.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use turnscope_app::RateChoice;
use turnscope_core::api::study::Judgement;
use turnscope_core::request::Operation;
use turnscope_render::quoted;

use crate::code::{self, Code, REMEDY};
use crate::folder::Folder;
use crate::git;
use crate::history::{self, first_few};
use crate::meter::Meter;
use crate::plan::{Arm, Plan, possible_names};
use crate::process::{self, Ending, Limits};
use crate::results::Results;
use crate::terms::Terms;
use crate::trials::Trials;

pub const RESTART: &str = "--restart sets it aside and runs every trial again";

/// The variables that say where programs and their modules are found.
const SEARCH_PATHS: [&str; 6] =
    ["PATH", "PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB", "CLASSPATH"];

/// The search paths that an arm gets from the user's shell, a line each.
fn inherited_paths(arm: &Arm) -> String {
    let inherited = SEARCH_PATHS.iter().filter(|&&name| !arm.env.contains_key(name));
    inherited.filter_map(|name| Some(std::env::var(name).ok()? + "\n")).collect()
}

/// A plan whose study has been declared.
pub struct Study {
    pub plan: Plan,
    pub tasks: Vec<(String, Vec<u8>)>,
    pub results: Results,
    /// One for each candidate.
    pub folders: Vec<Folder>,
    pub meter: Meter,
    pub terms: Terms,
}

impl Study {
    pub fn trials(&self) -> Trials<'_> {
        Trials { studies: &self.folders, folder: self.results.trials(), meter: &self.meter }
    }

    pub fn place(&self) -> String {
        quoted(&self.results.path)
    }

    pub fn apply_rates(&mut self, choice: &RateChoice) -> Result<()> {
        let rates = self.meter.rates.assumptions_id().to_string();
        if self
            .folders
            .iter()
            .all(|folder| folder.run.as_ref().is_some_and(|run| run.rates == rates))
        {
            return Ok(());
        }
        self.trials().measure_again()?;
        self.folders.iter_mut().try_for_each(|folder| {
            folder.change_run_facts(|facts| {
                facts.rates = rates.clone();
                facts.rate_sources = choice.whole_paths();
                facts.assumptions = self.meter.assumptions;
            })
        })
    }

    /// Checks out and sets up each arm, and returns where its command runs.
    pub fn prepare_arms(&self) -> Result<Vec<PathBuf>> {
        if !self.results.has_attempts() {
            self.close_worktrees()?;
        }
        let mut workplaces = Vec::new();
        for (name, arm) in self.plan.arms() {
            let workplace = match &arm.checkout {
                Some(commit) => {
                    git::open_worktree(&self.plan.folder, commit, &self.results.worktree(name)?)?
                }
                None => self.plan.folder.clone(),
            };
            if arm.checkout.is_some() {
                self.ensure_it_stays_inside(name, arm, &workplace)?;
            }
            if let Some(setup) = &arm.setup {
                let mut command = setup.command(&workplace)?;
                command.envs(&arm.env).stdin(Stdio::null()).stdout(std::io::stderr());
                let limits = Limits {
                    timeout: Duration::MAX,
                    interrupted: &AtomicBool::new(false),
                    has_overflowed: &|| false,
                };
                let ending = process::run_contained(&mut command, &limits);
                let ending = ending.with_context(|| format!("cannot run the setup of {name}"))?;
                ensure!(
                    matches!(ending, Ending::Exited(status) if status.success()),
                    "the setup of {name} failed"
                );
            }
            workplaces.push(workplace);
        }
        // What the setups have built can be told only now.
        for ((name, arm), workplace) in self.plan.arms().into_iter().zip(&workplaces) {
            if arm.checkout.is_some() {
                self.ensure_it_stays_inside(name, arm, workplace)?;
            }
        }
        Ok(workplaces)
    }

    /// A whole path or a link to a file that its worktree has too would run the working tree's
    /// copy.
    fn ensure_it_stays_inside(&self, name: &str, arm: &Arm, workplace: &Path) -> Result<()> {
        let settings = self.share_settings(workplace)? + &inherited_paths(arm);
        let folder = self.plan.folder.canonicalize()?;
        let workplace = workplace.canonicalize()?;
        let root = code::root_of(&workplace);
        let links = git::tracked_paths(root).into_iter().filter(|path| path.is_symlink());
        let links =
            links.filter_map(|link| Some(link.strip_prefix(root).ok()?.display().to_string()));
        let values = settings.split(['=', ':', '\r', '\n']).flat_map(possible_names);
        let in_settings = values.filter(|word| word.starts_with('/'));
        let named = arm.words().chain(in_settings).map(|word| (workplace.join(&word), word));
        for (path, word) in named.chain(links.map(|link| (root.join(&link), link))) {
            let is_plain = |path: &&Path| !path.to_string_lossy().contains(['*', '?', '[']);
            let real = path.ancestors().find(is_plain).and_then(|path| path.canonicalize().ok());
            let real = real.unwrap_or_default();
            let within = real.strip_prefix(code::root_of(&folder));
            ensure!(
                !within.is_ok_and(|within| code::root_of(&workplace).join(within).exists()),
                "{name} runs a commit of its own, but {word} is in the working tree; write that \
                 path from the plan's folder"
            );
        }
        Ok(())
    }

    /// An arm without the `.env` that no commit holds would run on other settings than the rest.
    /// Returns the text of all that it now has.
    fn share_settings(&self, workplace: &Path) -> Result<String> {
        let mut text = String::new();
        let folder = self.plan.folder.canonicalize()?;
        let workplace = workplace.canonicalize()?;
        let (root, worktree) = (code::root_of(&folder), code::root_of(&workplace));
        let is_settings = |path: &PathBuf| {
            path.is_file() && [".env", ".env.local"].iter().any(|name| path.ends_with(name))
        };
        for settings in git::untracked_paths(root).into_iter().filter(is_settings) {
            let copy = worktree.join(settings.strip_prefix(root)?);
            if !copy.exists() && copy.parent().is_some_and(Path::exists) {
                std::fs::copy(&settings, &copy)
                    .with_context(|| format!("cannot copy {}", settings.display()))?;
            }
        }
        let all = git::tracked_paths(worktree).into_iter().chain(git::untracked_paths(worktree));
        for settings in all.filter(is_settings) {
            text += &(String::from_utf8_lossy(&std::fs::read(settings)?) + "\n");
        }
        Ok(text)
    }

    /// A finished study's terms stay as they are in its folder. One that goes on keeps only the
    /// saving that was demanded of it, since an old margin could be the wider.
    pub fn save_terms(&mut self, is_finished: bool) -> Result<()> {
        let earlier = self.folders[0].run.as_ref().map(|run| run.terms.clone()).unwrap_or_default();
        if is_finished {
            self.terms = self.terms.or(&earlier);
            return Ok(());
        }
        let kept = Terms { min_saving_pct: earlier.min_saving_pct, ..Terms::default() };
        if let Some(saving) = &kept.min_saving_pct
            && self.terms.min_saving_pct.is_none()
        {
            (self.meter.tell)(&format!(
                "note: this study began with a demand to save {}%, which still holds",
                saving.to_f64()
            ));
        }
        self.terms = self.terms.or(&kept);
        self.folders.iter_mut().try_for_each(|folder| {
            folder.change_run_facts(|facts| facts.terms = self.terms.clone())
        })
    }

    pub fn close_worktrees(&self) -> Result<()> {
        for (name, _) in self.plan.arms().into_iter().filter(|(_, arm)| arm.checkout.is_some()) {
            git::close_worktree(&self.plan.folder, &self.results.worktree(name)?);
        }
        Ok(())
    }

    /// Notes the code of a new study, or refuses to go on with one that began on other code.
    pub fn hold_to(&mut self, code: &mut Code) -> Result<()> {
        if self.results.has_attempts() || self.folders.iter().any(Folder::has_records) {
            let Some(before) = self.results.snapshot() else {
                bail!(
                    "{} does not say what code its trials ran, so it cannot be resumed; {RESTART}",
                    self.place()
                );
            };
            let changed = code.changed_since(&before);
            ensure!(
                changed.is_empty(),
                "the study in {} began before a change to {} ({REMEDY})",
                self.place(),
                first_few(&changed)
            );
            let added = code.data_added_to(&before.known_names);
            code.keep_to(&before);
            return self.note_how_it_went(added);
        }
        let now = code.snapshot();
        self.results.save_snapshot(&now)?;
        let here = git::describe_working_tree(&self.plan.folder)
            .unwrap_or(format!("files {}", now.short_hash()));
        let arms = self.plan.arms();
        let describe = |arm: usize| {
            arms[arm]
                .1
                .checkout
                .as_ref()
                .map_or(here.clone(), |commit| format!("commit {commit:.12}"))
        };
        for (candidate, folder) in (1..).zip(&mut self.folders) {
            folder.change_run_facts(|facts| {
                facts.baseline_code = describe(0);
                facts.candidate_code = describe(candidate);
            })?;
        }
        Ok(())
    }

    /// Notes the files that trials have made, so that a later run does not take them for new code.
    pub fn prepare_to_resume(&self, code: &Code) -> Result<()> {
        let Some(mut snapshot) = self.results.snapshot() else { return Ok(()) };
        snapshot.known_names.extend(code.names());
        self.results.save_snapshot(&snapshot)
    }

    pub fn note_how_it_went(&mut self, changed: Vec<String>) -> Result<()> {
        let interrupted = self.trials().interrupted_attempts();
        self.folders.iter_mut().try_for_each(|folder| {
            folder.change_run_facts(|facts| {
                facts.changed_files.extend(changed.iter().cloned());
                facts.changed_files.sort();
                facts.changed_files.dedup();
                facts.interrupted_attempts = interrupted;
            })
        })
    }

    pub fn judge(&self, fault: Option<&str>) -> Result<Vec<Judgement>> {
        let judge = |folder: &Folder| {
            let report = folder.request()?.run_with(&self.terms.parameters())?;
            let mut history = history::of(folder, &report);
            history.faults.extend(fault.map(String::from));
            Ok(Judgement::new(report, self.terms.policy()?, history))
        };
        self.folders.iter().map(judge).collect()
    }
}
