use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::Args;
use itertools::Itertools;
use serde_json::value::RawValue;
use turnscope_app::files;
use turnscope_core::api::compare::CompareRequest;
use turnscope_core::measurement::{Measurement, Objective};
use turnscope_core::request::{self, Limits, List, Percentage, Version};

use crate::output::{Check, Output};
use crate::remote::Server;
use crate::words::word;

/// Judge a candidate's measurements against a baseline's
#[derive(Args)]
#[command(after_help = "Example:\n  turnscope compare baseline.json candidate.json --objective \
        input_tokens --max-regression-pct 0 --check")]
pub struct Compare {
    /// A measurement, a list of them, JSON Lines or a folder. Alone, a whole compare request
    baseline: PathBuf,
    /// In the same forms
    #[arg(requires = "objective")]
    candidate: Option<PathBuf>,
    #[command(flatten)]
    budget: Budget,
    #[command(flatten)]
    check: Check,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
pub struct Budget {
    /// The resource to hold to a budget
    #[arg(long, value_parser = word::<Objective>())]
    pub objective: Option<Objective>,
    /// How far the candidate's total may exceed the baseline's [default: 0]
    #[arg(long, value_name = "PERCENT")]
    pub max_regression_pct: Option<Percentage>,
}

impl Budget {
    /// Flags win over what a request says.
    pub fn apply(&self, objective: &mut Objective, max_regression_pct: &mut Percentage) {
        *objective = self.objective.unwrap_or(*objective);
        *max_regression_pct =
            self.max_regression_pct.as_ref().unwrap_or(max_regression_pct).clone();
    }
}

impl Compare {
    pub fn run(self) -> Result<ExitCode> {
        for side in self.candidate.iter().chain([&self.baseline]) {
            self.output.protect(files_of(side)?)?;
        }
        let mut request = match self.candidate.as_ref().zip(self.budget.objective) {
            Some((candidate, objective)) => CompareRequest {
                version: Version,
                objective,
                max_regression_pct: Percentage::default(),
                baseline: side(&self.baseline)?,
                candidate: side(candidate)?,
            },
            None => files::parse(&files::open(&self.baseline)?).context(
                "one input must be a whole compare request; else give the candidate too",
            )?,
        };
        self.budget.apply(&mut request.objective, &mut request.max_regression_pct);
        let report = self.server.service().run(&request)?;
        self.output.emit(&report, |_| {})?;
        Ok(self.check.exit_code(report.verdict))
    }
}

fn files_of(path: &Path) -> Result<Vec<PathBuf>> {
    if path.is_dir() { files::json_in(path) } else { Ok(vec![path.into()]) }
}

fn side(path: &Path) -> Result<List<Measurement, 1, 1000>> {
    let records: Vec<_> =
        files_of(path)?.iter().map(|path| records(path)).flatten_ok().try_collect()?;
    ensure!(
        !records.is_empty(),
        "{} holds no measurement; `turnscope measure` makes one",
        path.display()
    );
    Ok(List(records))
}

/// Any number of records, or lists of them, one after another.
fn records(path: &Path) -> Result<Vec<Measurement>> {
    let source = files::open(path)?;
    let bytes = files::read(&source)?;
    let mut records = Vec::new();
    for document in serde_json::Deserializer::from_slice(&bytes).into_iter::<&RawValue>() {
        let json = document
            .with_context(|| format!("{} is not valid JSON", source.name()))?
            .get()
            .as_bytes();
        let parsed = if json.starts_with(b"[") {
            request::parse(json, Limits::Local)
        } else {
            request::parse(json, Limits::Local).map(|one| vec![one])
        };
        records.extend(parsed.with_context(|| {
            let line = 1 + bytes[..json.as_ptr().addr() - bytes.as_ptr().addr()]
                .iter()
                .filter(|&&byte| byte == b'\n')
                .count();
            format!(
                "{}, from line {line}, is no measurement (`turnscope measure` makes one from a \
                 report)",
                source.name()
            )
        })?);
    }
    Ok(records)
}
