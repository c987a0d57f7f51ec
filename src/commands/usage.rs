use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use itertools::Itertools;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use turnscope_core::run::Assumptions;
use turnscope_core::usage::{Key, Query, Summary};
use turnscope_import::Detail;

use super::word;
use crate::input::{Pricing, Reading, open_all};
use crate::output::Output;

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
        let import = self.reading.import(&open_all(&self.inputs)?, Detail::Totals)?;
        let mut summary = Summary::new(&query, &rates);
        import.runs.iter().for_each(|run| summary.add(run));
        self.output.emit(&summary.finish(import.diagnostics), |_| {})
    }
}
