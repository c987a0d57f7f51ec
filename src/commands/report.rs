use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use turnscope_app::{Logs, Pick, Reported, Watch};
use turnscope_core::counted;
use turnscope_core::rates::Rates;
use turnscope_core::selection::Scope;
use turnscope_import::usual_places;
use turnscope_render::{Rows, RunView, ToPage, run_document};

use crate::input::{Reading, is_path};
use crate::output::{self, Output};
use crate::pricing::Pricing;
use crate::progress::with_progress;
use crate::selecting::Selecting;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

/// One run in full: the bill, where it went, cache misses and what to try
#[derive(Args)]
#[command(after_help = "Examples:
  turnscope report
  turnscope report a7da6a22
  turnscope report traces.json --rates rates.json --output report.html")]
pub struct Report {
    /// A run's id or the start of it, an export, a log, a folder of them, or - for standard input
    /// [default: the latest run in the coding agents' own folders]
    #[arg(value_name = "RUN|INPUT")]
    inputs: Vec<PathBuf>,
    /// Take every trace and session in the input together, as one run
    #[arg(long)]
    all: bool,
    /// Show every item, miss, finding and experiment
    #[arg(long, alias = "verbose")]
    full: bool,
    /// Keep the report on screen, and bring it up to date as the logs grow
    #[arg(long, conflicts_with_all = ["all", "folded", "json", "output"])]
    watch: bool,
    /// Print folded stacks for a flame-graph tool, in tokens or in millionths of the currency. A
    /// .folded --output has them too
    #[arg(
        long,
        value_enum,
        value_name = "UNIT",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "tokens",
        conflicts_with = "json",
    )]
    folded: Option<Unit>,
    #[command(flatten)]
    selecting: Selecting,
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

impl Report {
    fn rows(&self) -> Rows {
        if self.full { Rows::All } else { self.selecting.top.map_or(Rows::Usual, Rows::Top) }
    }

    fn watch(&self, logs: Logs, scope: &Scope, rates: &Rates) -> Result<()> {
        let mut watch = Watch::new(logs);
        loop {
            match watch.poll(&Pick::Latest, scope) {
                Ok(Some(picked)) => {
                    let report = picked.report(self.selecting.audience(), rates)?.report;
                    if !output::redraw(&run_document(&report, self.rows()))? {
                        return Ok(());
                    }
                }
                Ok(None) => {}
                // The run may not have begun yet.
                Err(error) => output::tell(&format!("waiting: {error:#}")),
            }
            std::thread::sleep(WATCH_INTERVAL);
        }
    }

    pub fn run(mut self) -> Result<()> {
        let ids = self.inputs.extract_if(.., |word| !is_path(word));
        self.selecting.run.extend(ids.map(|id| id.to_string_lossy().into()));
        let scope = self.selecting.scope(&self.reading.assuming)?;
        self.output
            .protect(self.inputs.iter().chain(&self.pricing.rates).chain(&usual_places()))?;
        let logs = self.reading.logs(&self.inputs)?;
        let mut rates = self.pricing.choice().load_or_list()?;
        let pick = if self.all { Pick::All } else { Pick::Latest };
        if self.watch {
            return self.watch(logs, &scope, &rates);
        }
        let mut picked = with_progress(Some(&logs), || logs.pick(&pick, &scope))?;
        if self.pricing.rates.is_empty()
            && let Some(own) = picked.own_rates.take()
        {
            rates = own;
        }
        let Reported { report, runs } = picked.report(self.selecting.audience(), &rates)?;
        if self.folded.is_some() || self.output.extension().as_deref() == Some("folded") {
            anyhow::ensure!(
                self.folded != Some(Unit::Cost) || rates.currency().is_some(),
                "--folded=cost needs rates, and these are none"
            );
            return output::deliver_bytes(
                self.output.output.as_deref(),
                turnscope_render::folded(&report, self.folded == Some(Unit::Cost)).as_bytes(),
            );
        }
        let document = || run_document(&report, self.rows());
        let view = RunView::new(&report);
        self.output.emit_with(
            &view,
            document,
            || view.page(),
            |document| {
                if runs > 1 {
                    document.note(format!(
                        "This is the latest of {}. `turnscope runs` lists them, and `turnscope \
                         advise` says what they have in common.",
                        counted(runs, "run")
                    ));
                }
            },
        )
    }
}
