use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use turnscope_core::study::StudyRequest;

use super::folder::Folder;
use crate::commands::compare::Budget;
use crate::files;
use crate::output::{Check, Output};
use crate::remote::Server;

/// Judge a study against every trial that it declared
#[derive(Args)]
#[command(after_help = "Example:\n  turnscope study compare my-study --check --output verdict.md")]
pub struct Compare {
    /// A study's folder, a study request, or - for standard input
    study: PathBuf,
    #[command(flatten)]
    budget: Budget,
    #[command(flatten)]
    check: Check,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    output: Output,
}

impl Compare {
    pub fn run(self) -> Result<ExitCode> {
        self.output.protect([&self.study, &self.study.join("manifest.json")])?;
        let mut request: StudyRequest = if self.study.is_dir() {
            Folder::open(&self.study)?.request()?
        } else {
            files::parse(&files::open(&self.study)?)?
        };
        self.budget.apply(&mut request.objective, &mut request.max_regression_pct);
        let report = self.server.run(&request).with_context(|| self.study.display().to_string())?;
        self.output.emit(&report, |_| {})?;
        Ok(self.check.exit_code(report.verdict))
    }
}
