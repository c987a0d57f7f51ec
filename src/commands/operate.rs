//! `analyze` and `account`. Each takes its own request, or any run that can be imported.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use turnscope_app::{Input, Operating};
use turnscope_core::request::Operation;
use turnscope_import::{EVENTS, Producer, TRACE};
use turnscope_render::Document;

use crate::input::OneRun;
use crate::output::{Output, quoted, tell, tell_notes};
use crate::pricing::Pricing;
use crate::progress::with_progress;
use crate::remote::Server;

const HOW_TO_PRICE: &str =
    "For money, add --rates list (public list prices) or --rates FILE (your own).";

/// Totals, cache coverage and repeated context of one run
#[derive(Args)]
#[command(
    after_help = "Example:\n  turnscope analyze traces.json --rates rates.json --output report.json"
)]
pub struct Analyze {
    #[command(flatten)]
    flags: Flags,
}

/// Usage, cost and timing of one run, with cache writes, tiers and fees
#[derive(Args)]
#[command(
    after_help = "Example:\n  turnscope account traces.json --rates list --output report.json"
)]
pub struct Account {
    #[command(flatten)]
    flags: Flags,
}

#[derive(Args)]
struct Flags {
    /// A request, an export, a log, a folder of them, or - for standard input
    input: PathBuf,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    pricing: Pricing,
    #[command(flatten)]
    one: OneRun,
    #[command(flatten)]
    output: Output,
}

impl Flags {
    /// `own` is the producer of the operation's own request.
    fn operate<O: Operation>(
        &self,
        own: &Producer,
        operate: impl FnOnce(&Operating, Input<O>) -> Result<O::Report>,
    ) -> Result<O::Report> {
        self.output.protect(self.pricing.rates.iter().chain([&self.input]))?;
        let logs = self.one.reading.logs(std::slice::from_ref(&self.input))?;
        let operating = Operating {
            service: self.server.service(),
            pricing: self.pricing.choice(),
            with_tools: self.one.tools,
        };
        let (input, diagnostics) =
            with_progress(Some(&logs), || operating.read(&logs, own, &self.one.pick()))?;
        tell_notes(&diagnostics);
        operate(&operating, input).context(logs.name())
    }

    fn advise(&self, document: &mut Document, has_rates: bool) {
        if !has_rates && !self.pricing.choice().is_named() {
            document.note(HOW_TO_PRICE);
        }
        let saved = if self.output.extension().as_deref() == Some("json") {
            self.output.output.as_deref()
        } else {
            None
        };
        let purpose = if saved.is_some() {
            "Next, make it a measurement to compare:"
        } else {
            "To compare runs, add --output report.json, and then:"
        };
        let report = quoted(saved.unwrap_or(Path::new("report.json")));
        document.command(
            purpose,
            format!(
                "turnscope measure {report} --task-id TASK --trial-id \
            1 --evaluator-id TESTS --scope-id SCOPE --outcome OUTCOME"
            ),
        );
    }
}

/// Says why no three rates are exact for a trace.
pub fn tell_unpriced(reason: &str) {
    tell(&format!(
        "note: a trace has only three rates, and {reason}. Its cost is left unknown; \
         `turnscope account` prices it."
    ));
}

impl Analyze {
    pub fn run(self) -> Result<()> {
        let Self { flags } = self;
        let report =
            flags.operate(&TRACE, |operating, input| operating.analyze(input, tell_unpriced))?;
        flags.output.emit(&report, |document| flags.advise(document, report.cost.is_some()))
    }
}

impl Account {
    pub fn run(self) -> Result<()> {
        let Self { flags } = self;
        let report = flags.operate(&EVENTS, |operating, input| operating.account(input))?;
        flags.output.emit(&report, |document| flags.advise(document, report.rates.is_some()))
    }
}
