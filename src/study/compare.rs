use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use turnscope_core::measurement::Verdict;
use turnscope_core::request::Amount;
use turnscope_core::study::{Parameters, StudyReport, StudyRequest, Unit};
use turnscope_render::Gate;

use super::folder::Folder;
use crate::commands::compare::Budget;
use crate::commands::word;
use crate::files;
use crate::output::{Check, Output};
use crate::remote::Server;

/// Judge a study against every trial that it declared
#[derive(Args)]
#[command(
    after_help = "Example:\n  turnscope study compare my-study --max-pass-drop-pct 5 --gate statistical --check --output verdict.md"
)]
pub struct Compare {
    /// A study's folder, a study request, or - for standard input
    study: PathBuf,
    #[command(flatten)]
    budget: Budget,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    judging: Judging,
}

#[derive(Args)]
pub struct Judging {
    /// The drop in pass rate that you tolerate. With it there is a statistical verdict too
    #[arg(long, value_name = "POINTS")]
    pub max_pass_drop_pct: Option<Amount<100>>,
    /// What the statistics count: tasks, for a claim about new tasks, or pairs of trials, for one about these [default: task]
    #[arg(long, value_parser = word::<Unit>())]
    pub unit: Option<Unit>,
    /// The verdict that comes first, and that --check follows
    #[arg(long, value_enum, default_value_t = GateFlag::Strict)]
    gate: GateFlag,
    #[command(flatten)]
    check: Check,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum GateFlag {
    Strict,
    Statistical,
}

impl Judging {
    pub fn parameters(&self) -> Result<Parameters> {
        ensure!(
            self.gate == GateFlag::Strict || self.max_pass_drop_pct.is_some(),
            "--gate statistical needs a margin, such as --max-pass-drop-pct 5"
        );
        Ok(Parameters { max_pass_drop_pct: self.max_pass_drop_pct.clone(), unit: self.unit })
    }

    /// `caveat` is what only the command knows about the records.
    pub fn conclude(&self, report: &StudyReport, caveat: Option<String>) -> Result<ExitCode> {
        let (gate, verdict) = match self.gate {
            GateFlag::Strict => (Gate::Strict, report.verdict),
            GateFlag::Statistical => {
                (Gate::Statistical, report.statistics.verdict.unwrap_or(Verdict::InsufficientEvidence))
            }
        };
        self.output.emit_with(
            report,
            || {
                let mut document = turnscope_render::study_document(report, gate);
                caveat.iter().for_each(|caveat| document.note(caveat));
                document
            },
            || turnscope_render::pages::study(report, gate),
            |_| {},
        )?;
        Ok(self.check.exit_code(verdict))
    }
}

impl Compare {
    pub fn run(self) -> Result<ExitCode> {
        self.judging.output.protect(Folder::files(&self.study).iter().chain([&self.study]))?;
        let parameters = self.judging.parameters()?;
        let mut request: StudyRequest = if self.study.is_dir() {
            Folder::open(&self.study)?.request()?
        } else {
            files::parse(&files::open(&self.study)?)?
        };
        self.budget.apply(&mut request.objective, &mut request.max_regression_pct);
        let report = self.server.run_with(&request, &parameters).with_context(|| self.study.display().to_string())?;
        self.judging.conclude(&report, None)
    }
}
