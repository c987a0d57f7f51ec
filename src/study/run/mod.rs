//! `study run`: declares a study, runs what it still lacks, and judges it.

mod attempt;
mod plan;
mod runner;

use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use turnscope_core::counted;
use turnscope_core::request::{Operation, Quantity};

use super::compare::Judging;
use super::folder::Folder;
use crate::output::tell;
use crate::pricing::Pricing;
use plan::Plan;
use runner::Runner;

/// Run a study from a TOML plan, or resume it, and judge it
#[derive(Args)]
#[command(
    after_help = "Example:\n  turnscope study run study.toml --jobs 4 --check\n\ndocs/experiments.md describes the plan."
)]
pub struct Run {
    /// The plan: tasks, trials, a command for each arm, an evaluator and a timeout
    plan: PathBuf,
    /// Where to keep the study [default: beside the plan, as <its name>-results]
    #[arg(long, value_name = "FOLDER")]
    folder: Option<PathBuf>,
    /// How many trials run at once
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    jobs: u16,
    /// Start no trial once this much has been spent, in the rates' currency [default: the plan's]
    #[arg(long, value_name = "AMOUNT")]
    spend_cap: Option<Quantity>,
    #[command(flatten)]
    pricing: Pricing,
    #[command(flatten)]
    judging: Judging,
}

impl Run {
    pub fn run(mut self) -> Result<ExitCode> {
        self.judging.output.protect([&self.plan])?;
        let plan = Plan::read(&self.plan)?;
        self.judging.max_pass_drop_pct = self.judging.max_pass_drop_pct.or(plan.max_pass_drop_pct.clone());
        self.judging.unit = self.judging.unit.or(plan.unit);
        let parameters = self.judging.parameters()?;
        let rates = if self.pricing.rates.is_empty() { plan.pricing() } else { self.pricing }.load()?;
        let (declaration, contents) = plan.declare().with_context(|| self.plan.display().to_string())?;
        let usual = || plan.folder.join(format!("{}-results", self.plan.file_stem().unwrap_or_default().display()));
        let study = Folder::declare(&std::path::absolute(self.folder.unwrap_or_else(usual))?, declaration)?;
        let lock = File::create(study.path.join(".lock"))?;
        ensure!(lock.try_lock().is_ok(), "another `study run` is at work in {}", study.path.display());

        let runner = Runner::new(&plan, &study, &contents, rates, self.spend_cap.or(plan.spend_cap.clone()))?;
        let left = runner.run_all(self.jobs.into())?;
        let resume = format!(
            "{} left. The same command resumes; the study is in {}",
            counted(left, "trial"),
            study.path.display()
        );
        if runner.was_interrupted() {
            tell(&format!("Interrupted with {resume}"));
            return Ok(ExitCode::from(130));
        }
        let mut report = study.request()?.run_with(&parameters)?;
        let repeated = runner.repeated_trials();
        let caveat = repeated.first().map(|first| {
            let trials = counted(repeated.len(), "trial");
            format!(
                "The figures include interrupted attempts at {trials}, such as {}. A new --folder starts afresh.",
                first.display()
            )
        });
        report.limitations.extend(caveat.clone());
        let code = self.judging.conclude(&report, caveat)?;
        ensure!(left == 0, "{}, with {resume}", runner.reason_to_stop().unwrap_or_default());
        Ok(code)
    }
}
