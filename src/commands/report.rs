use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use turnscope_core::accounting::AccountingRequest;
use turnscope_core::analyze::AnalyzeRequest;
use turnscope_core::counted;
use turnscope_core::rates::{self, Rates};
use turnscope_core::report::{self, RunReport};
use turnscope_core::run::Run;
use turnscope_import::{Detail, Source};
use turnscope_render::Render;

use super::normalize::find_run;
use crate::files;
use crate::input::{Pricing, Reading, open_all};
use crate::output::{self, Output};

/// One run in full: the bill, where it went, cache misses and what to try
#[derive(Args)]
#[command(
    after_help = "Examples:\n  turnscope report --rates list\n  turnscope report traces.json --rates rates.json --output report.html"
)]
pub struct Report {
    /// An export, a log, a folder of them, or - for standard input [default: the coding agents' own folders]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    choice: Choice,
    /// Show every item, miss, finding and experiment
    #[arg(long, alias = "verbose")]
    full: bool,
    /// Print folded stacks for a flame-graph tool, in tokens or in millionths of the currency. A .folded --output has them too
    #[arg(long, value_enum, value_name = "UNIT", num_args = 0..=1, require_equals = true, default_missing_value = "tokens", conflicts_with = "json")]
    folded: Option<Unit>,
    #[command(flatten)]
    pricing: Pricing,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Unit {
    Tokens,
    Cost,
}

#[derive(Args, Default)]
pub struct Choice {
    /// The run, by its id or the start of it [default: the latest]
    #[arg(long, value_name = "ID")]
    pub run: Option<String>,
    /// Take every trace and session in the input together, as one run
    #[arg(long, conflicts_with = "run")]
    pub all: bool,
    /// Replace paths, commands and ids with labels, so that the report is safe to share
    #[arg(long)]
    pub redact: bool,
}

impl Choice {
    /// The chosen run's report, and how many runs there were to choose from.
    pub fn report(&self, sources: &[Source], reading: &Reading, rates: &Rates) -> Result<(RunReport, usize)> {
        // Among many files, totals are enough to find the run, and only its own files are then read in full.
        let is_one_file = matches!(sources, [only] if only.path.is_file());
        let detail = if self.all || is_one_file { Detail::Full } else { Detail::Totals };
        let mut import = reading.import(sources, detail)?;
        let (runs, choices) = (import.runs.len(), std::mem::take(&mut import.runs));
        let chosen = match &self.run {
            Some(id) => Some(find_run(choices, id)?),
            None if self.all => Run::join(choices),
            None => choices.into_iter().max_by_key(|run| (run.last_ms(), !run.threads.is_empty())),
        };
        let mut run = chosen.context("the input holds no model call")?;
        let mut diagnostics = import.diagnostics_of(&run);
        if detail == Detail::Totals {
            run = import.in_full(&run, &reading.options(detail))?;
        }
        if self.redact {
            report::redact(&mut run, &mut diagnostics);
        }
        Ok((report::report(&run, rates, reading.assuming.assumptions(), diagnostics)?, if self.all { 1 } else { runs }))
    }
}

/// The rates inside a trace or an accounting request.
fn own_rates(source: &Source) -> Result<Option<rates::Source>> {
    Ok(match turnscope_import::recognise(source).ok().flatten().map(|format| format.name) {
        Some("trace") => files::parse::<AnalyzeRequest>(source)?.pricing.map(rates::Source::Trace),
        Some("events") => files::parse::<AccountingRequest>(source)?.rate_catalog.map(rates::Source::Catalog),
        _ => None,
    })
}

impl Report {
    pub fn run(self) -> Result<()> {
        self.output.protect(self.inputs.iter().chain(&self.pricing.rates))?;
        let sources = open_all(&self.inputs)?;
        let own = if let ([only], []) = (&sources[..], &self.pricing.rates[..]) { own_rates(only)? } else { None };
        let rates = own.map_or_else(|| self.pricing.load(), |own| Ok(Rates::new(vec![own])?))?;
        let (report, runs) = self.choice.report(&sources, &self.reading, &rates)?;
        if self.folded.is_some() || self.output.extension().as_deref() == Some("folded") {
            anyhow::ensure!(
                self.folded != Some(Unit::Cost) || rates.currency().is_some(),
                "--folded=cost needs --rates"
            );
            return output::deliver_bytes(
                self.output.output.as_deref(),
                turnscope_render::folded(&report, self.folded == Some(Unit::Cost)).as_bytes(),
            );
        }
        let document = || turnscope_render::run_document(&report, self.full);
        self.output.emit_with(
            &report,
            document,
            || report.page(),
            |document| {
                if runs > 1 && self.choice.run.is_none() {
                    document.note(format!(
                        "This is the latest of {}. `turnscope usage --by run` lists them, and --run ID picks one.",
                        counted(runs, "run")
                    ));
                }
            },
        )
    }
}
