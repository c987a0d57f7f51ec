use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use itertools::Itertools;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use turnscope_core::rates::Rates;
use turnscope_core::run::Assumptions;
use turnscope_core::usage::{Key, Query, UsageReport, summarize};
use turnscope_import::{Detail, Source};

use super::word;
use crate::input::{Pricing, Reading, open_all};
use crate::output::{Output, quoted};

/// Add up many runs, by day, model, project and more
#[derive(Args)]
#[command(after_help = "Example:\n  turnscope usage --by month,model --since 2026-09-01 --rates list")]
pub struct Usage {
    /// Exports, logs, folders of them, or - for standard input [default: the coding agents' own folders]
    inputs: Vec<PathBuf>,
    /// What to group by; give several with commas
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = word::<Key>(), default_value = "day")]
    by: Vec<Key>,
    #[command(flatten)]
    period: Period,
    #[command(flatten)]
    pricing: Pricing,
    #[command(flatten)]
    reading: Reading,
    #[command(flatten)]
    output: Output,
}

#[derive(Args, Clone, Default)]
pub struct Period {
    /// Count the calls from this day on
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub since: Option<Date>,
    /// Count the calls up to and including this day
    #[arg(long, value_name = "YYYY-MM-DD")]
    pub until: Option<Date>,
    /// Where days begin and end: a name such as Europe/Paris, or an offset such as +02:00 [default: local time]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub timezone: Option<String>,
}

impl Period {
    pub fn query(&self, keys: &[Key], assumptions: Assumptions) -> Result<Query> {
        ensure!(self.since.zip(self.until).is_none_or(|(since, until)| since <= until), "--since is after --until");
        let zone = match self.timezone.as_deref() {
            None | Some("local") => TimeZone::system(),
            Some(name) => jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name).ok().with_context(|| {
                format!("`{name}` is no time zone; give a name such as Europe/Paris, or an offset such as +02:00")
            })?,
        };
        Ok(Query {
            keys: keys.iter().copied().unique().collect(),
            since: self.since,
            until: self.until,
            zone,
            assumptions,
        })
    }
}

impl Usage {
    pub fn run(self) -> Result<()> {
        self.output.protect(self.inputs.iter().chain(&self.pricing.rates))?;
        let query = self.period.query(&self.by, self.reading.assuming.assumptions())?;
        let rates = self.pricing.load()?;
        let report = add_up(&open_all(&self.inputs)?, &self.reading, &query, &rates)?;
        self.output.emit(&report, |document| {
            if !self.by.contains(&Key::Run) {
                return document.note("--by run lists the runs, and --by tool shows which tools cost most.");
            }
            if let Some(Some(largest)) = report.groups.first().map(|group| &group.key[&Key::Run]) {
                let inputs = self.inputs.iter().map(|input| quoted(input) + " ").join("");
                document.command(
                    "To see where a run's spend went:",
                    format!("turnscope report {inputs}--run {}", quoted(largest)),
                );
            }
        })
    }
}

pub fn add_up(sources: &[Source], reading: &Reading, query: &Query, rates: &Rates) -> Result<UsageReport> {
    ensure!(
        !query.keys.contains(&Key::User),
        "only a ledger knows users; see `turnscope sync --user` and `usage --ledger`"
    );
    let import = reading.import(sources, if query.needs_tools() { Detail::Full } else { Detail::Totals })?;
    Ok(summarize(&import.runs, query, rates, import.diagnostics))
}
