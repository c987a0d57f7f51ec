use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use turnscope_app::files;
use turnscope_core::api::study::{History, Judgement, Judgements, StudyRequest};
use turnscope_study::folder::Folder;
use turnscope_study::history;

use super::terms::TermFlags;
use crate::commands::compare::Budget;
use crate::output::{Check, Output};
use crate::remote::Server;

/// Judge a study against every trial that it declared
#[derive(Args)]
#[command(
    after_help = "Example:\n  turnscope study compare my-study --max-pass-drop-pct 5 --gate \
        statistical --check --output verdict.md"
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
    #[command(flatten)]
    pub terms: TermFlags,
    #[command(flatten)]
    check: Check,
    #[command(flatten)]
    pub output: Output,
}

impl Judging {
    /// Shows one judgement for each candidate.
    pub fn conclude(&self, judgements: Vec<Judgement>) -> Result<ExitCode> {
        let all = Judgements::new(judgements).context("the study has no candidate")?;
        match &all.candidates[..] {
            [only] => self.output.emit(only, |_| {})?,
            _ => self.output.emit(&all, |_| {})?,
        }
        Ok(if all.decision.blocks {
            self.check.exit_code(all.decision.verdict)
        } else {
            ExitCode::SUCCESS
        })
    }
}

impl Compare {
    pub fn run(self) -> Result<ExitCode> {
        if !self.study.is_dir() {
            self.judging.output.protect([&self.study])?;
            let judgement = self.judge(files::parse(&files::open(&self.study)?)?, None)?;
            return self.judging.conclude(vec![judgement]);
        }
        let mut judgements = Vec::new();
        for study in Folder::open_all(&self.study)? {
            self.judging.output.protect(study.files())?;
            judgements.push(self.judge(study.request()?, Some(&study))?);
        }
        self.judging.conclude(judgements)
    }

    fn judge(&self, mut request: StudyRequest, study: Option<&Folder>) -> Result<Judgement> {
        let kept = study
            .and_then(|study| study.run.as_ref())
            .map(|run| run.terms.clone())
            .unwrap_or_default();
        let terms = self.judging.terms.terms().or(&kept);
        let policy = terms.policy()?;
        self.budget.apply(&mut request.objective, &mut request.max_regression_pct);
        let report = self
            .server
            .service()
            .run_with(&request, &terms.parameters())
            .with_context(|| self.study.display().to_string())?;
        let history = study.map_or_else(History::default, |study| history::of(study, &report));
        Ok(Judgement::new(report, policy, history))
    }
}
