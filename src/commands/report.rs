use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, ValueEnum};
use turnscope_app::{Pick, Reported};
use turnscope_core::counted;
use turnscope_import::usual_places;
use turnscope_render::{Rows, RunView, ToPage};

use crate::input::{Reading, is_path};
use crate::output::{self, Output};
use crate::pricing::Pricing;
use crate::progress::with_progress;
use crate::selecting::Selecting;

/// One run in full: the bill, where it went, cache misses and what to try
#[derive(Args)]
#[command(
    after_help = "Examples:\n  turnscope report\n  turnscope report a7da6a22\n  turnscope report traces.json --rates \
        rates.json --output report.html"
)]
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
    pub fn run(mut self) -> Result<()> {
        let ids = self.inputs.extract_if(.., |word| !is_path(word));
        self.selecting.run.extend(ids.map(|id| id.to_string_lossy().into()));
        let scope = self.selecting.scope(&self.reading.assuming)?;
        self.output
            .protect(self.inputs.iter().chain(&self.pricing.rates).chain(&usual_places()))?;
        let logs = self.reading.logs(&self.inputs)?;
        let mut rates = self.pricing.choice().load_or_list()?;
        let pick = if self.all { Pick::All } else { Pick::Latest };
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
        let rows =
            if self.full { Rows::All } else { self.selecting.top.map_or(Rows::Usual, Rows::Top) };
        let document = || turnscope_render::run_document(&report, rows);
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
