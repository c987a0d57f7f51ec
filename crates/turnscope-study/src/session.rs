//! Declares a study from its plan, runs what it still lacks, and judges it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, chain};
use turnscope_app::{RateChoice, files};
use turnscope_core::api::study::Judgement;
use turnscope_core::counted;
use turnscope_core::request::Quantity;

use crate::code::{Code, Scope};
use crate::folder::{Declaration, Folder};
use crate::meter::Meter;
use crate::plan::{Budget, Plan};
use crate::results::Results;
use crate::runner::Runner;
use crate::study::{RESTART, Study};
use crate::terms::Terms;
use crate::{Tell, git};

/// Whatever is set here takes the place of what the plan says.
pub struct Session {
    pub plan: PathBuf,
    /// A git revision for the baseline to run.
    pub against: Option<String>,
    pub folder: Option<PathBuf>,
    /// Sets aside the trials that the folder has.
    pub restart: bool,
    /// How many trials run at once.
    pub jobs: usize,
    pub spend_cap: Option<Quantity>,
    pub budget: Budget,
    pub terms: Terms,
    pub pricing: RateChoice,
    /// The file that the caller will write the verdict to.
    pub output: Option<PathBuf>,
    pub tell: Tell,
}

impl Session {
    /// `conclude` shows the judgement of each candidate. The result is `None` after an
    /// interruption.
    pub fn run<T>(self, conclude: impl FnOnce(Vec<Judgement>) -> Result<T>) -> Result<Option<T>> {
        let mut study = self.declare()?;
        study.apply_rates(&self.pricing(&study.plan))?;
        let pending = study.trials().pending();
        let total = study.trials().slots().len();
        study.save_terms(pending.is_empty())?;
        if pending.is_empty() {
            let place = study.place();
            let fault = format!(
                "No trial ran now: this study had finished before, and shows nothing of the \
                 agent as it is today. `turnscope study compare {place}` gives its verdict, and \
                 {RESTART}."
            );
            return conclude(study.judge(Some(&fault))?).map(Some);
        }
        let workplaces = study.prepare_arms()?;
        let scope = self.scope(&study, &workplaces);
        let mut code = Code::find(&scope);
        let known_at_start = code.names();
        study.hold_to(&mut code)?;
        if pending.len() < total {
            let done = total - pending.len();
            (self.tell)(&format!(
                "{done} of {} are already recorded in {}, and do not run again.",
                counted(total, "trial"),
                study.place()
            ));
        }

        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in signal_hook::consts::TERM_SIGNALS {
            signal_hook::flag::register(*signal, interrupted.clone())?;
        }
        let trials = study.trials();
        let spend =
            trials.spend(self.spend_cap.as_deref().or(study.plan.spend_cap.as_deref()).cloned());

        let runner = Runner {
            plan: &study.plan,
            trials: &trials,
            tasks: &study.tasks,
            workplaces: &workplaces,
            code: &code,
            interrupted: &interrupted,
            tell: self.tell,
        };
        let stopped = runner.run(pending, spend, self.jobs);
        let left = trials.pending().len();
        let afterwards = Code::find(&scope);
        study.note_how_it_went(
            [code.other_changed_files(), afterwards.code_added_to(&known_at_start)].concat(),
        )?;

        let rest = format!("{} left; the study is in {}", counted(left, "trial"), study.place());
        let outcome = stopped.and_then(|reason| {
            if left > 0 && interrupted.load(Ordering::Relaxed) {
                (self.tell)(&format!("Interrupted with {rest}. The same command resumes."));
                return Ok(None);
            }
            let concluded = conclude(study.judge(None)?)?;
            ensure!(left == 0, "{}, with {rest}", reason.unwrap_or_default());
            Ok(Some(concluded))
        });
        if left == 0 {
            study.close_worktrees()?;
        } else {
            study.prepare_to_resume(&Code::find(&scope))?;
        }
        outcome
    }

    fn pricing(&self, plan: &Plan) -> RateChoice {
        if self.pricing.rates.is_empty() { plan.pricing() } else { self.pricing.clone() }
    }

    /// The plan is in the manifest, and other rates only price the trials again.
    fn scope(&self, Study { plan, results, .. }: &Study, workplaces: &[PathBuf]) -> Scope {
        let output = self.output.clone();
        Scope {
            folders: chain([&plan.folder], workplaces).unique().cloned().collect(),
            words: plan.words(),
            writes: plan.writes.clone(),
            not_code: chain!([self.plan.clone()], output, self.pricing(plan).rates).collect(),
            own: results.own_paths(),
        }
    }

    fn declare(&self) -> Result<Study> {
        let plan = Plan::read(&self.plan, self.against.as_deref(), &self.budget);
        let inputs = plan.as_ref().map(Plan::inputs).unwrap_or_default();
        files::protect(self.output.as_deref(), chain!([&self.plan], &self.pricing.rates, &inputs))?;
        // If this run ends without a verdict, an earlier one must not stand in its place.
        // A file that git tracks is left for now, since the agent may read it.
        if let Some(earlier) = &self.output
            && earlier.is_file()
            && !earlier.starts_with("/dev")
            && !git::tracks(Path::new("."), &earlier.to_string_lossy())
        {
            files::write(earlier, b"")?;
        }
        let plan = plan?;
        let terms = self.terms.or(&plan.terms());
        terms.policy()?;
        let meter = Meter {
            rates: self.pricing(&plan).load()?,
            assumptions: plan.assumptions(),
            tell: self.tell,
        };
        let tasks = plan.read_tasks().with_context(|| self.plan.display().to_string())?;
        let declarations =
            plan.declarations(&tasks).with_context(|| self.plan.display().to_string())?;
        let usual = plan
            .folder
            .join(format!("{}-results", self.plan.file_stem().unwrap_or_default().display()));
        let results = Results::open(self.folder.as_ref().unwrap_or(&usual), self.folder.is_some())?;
        self.make_room(&results, &declarations)?;
        Ok(Study { folders: results.declare(declarations)?, plan, tasks, results, meter, terms })
    }

    fn make_room(&self, results: &Results, declarations: &[Declaration]) -> Result<()> {
        if !Folder::holds_a_study(&results.path) {
            return results.ensure_empty();
        }
        if self.restart {
            (self.tell)(&format!(
                "The earlier study is now in {}.",
                results.set_aside()?.display()
            ));
            return Ok(());
        }
        let earlier = Folder::open_all(&results.path)?;
        if earlier.iter().map(|study| &study.declaration).eq(declarations) {
            return Ok(());
        }
        // A plan whose commands never started, as with a typing error, leaves nothing to keep.
        let is_unused = !results.has_attempts()
            && earlier.iter().all(|study| study.run.is_some() && !study.has_records());
        ensure!(
            is_unused,
            "{} holds a study of another plan or commit; {RESTART}",
            results.path.display()
        );
        results.discard_studies()
    }
}
