use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use itertools::Itertools;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use turnscope_core::rates::Rates;
use turnscope_core::run::Assumptions;
use turnscope_core::usage::{Key, Overview, Query, UsageReport, summarize};
use turnscope_import::{Detail, Source};
use turnscope_ledger::Access;
use turnscope_render::{Render, pages};

use super::sync::{self, FromLedger};
use super::word;
use crate::input::{Pricing, Reading, open_all};
use crate::output::{Output, quoted};

/// Add up many runs, by day, model, project, tool and more
#[derive(Args)]
#[command(after_help = "Example:\n  turnscope usage --by month,model --since 2026-09-01 --rates list")]
pub struct Usage {
    /// Exports, logs, folders of them, or - for standard input [default: the coding agents' own folders]
    inputs: Vec<PathBuf>,
    /// What to group by; give several with commas
    #[arg(long, value_name = "KEY", value_delimiter = ',', value_parser = word::<Key>(), default_value = "day")]
    by: Vec<Key>,
    #[command(flatten)]
    ledger: FromLedger,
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

/// Where calls are read from. Each answer reads them afresh.
pub enum Calls {
    Logs(Vec<Source>, Reading),
    Ledger(String),
}

type AddUp<'a> = &'a mut dyn FnMut(&Query) -> Result<UsageReport>;

impl Calls {
    pub fn open(inputs: &[PathBuf], from: &FromLedger, reading: Reading) -> Result<Self> {
        Ok(match &from.ledger {
            Some(given) => Self::Ledger(sync::locate(given.as_deref())?),
            None => Self::Logs(open_all(inputs)?, reading),
        })
    }

    pub fn usage(&self, query: &Query, rates: &Rates) -> Result<UsageReport> {
        self.read(query.needs_tools(), rates, |add_up| add_up(query))
    }

    /// What a page shows, and the answer to `query` itself.
    pub fn overview(&self, query: &Query, rates: &Rates) -> Result<(Overview, UsageReport)> {
        let has_logs = matches!(self, Self::Logs(..));
        let keys = [Key::Model, Key::Agent, Key::Project, Key::User];
        self.read(true, rates, |add_up| {
            Ok((
                Overview::new(query, &keys[..keys.len() - usize::from(has_logs)], has_logs, &mut *add_up)?,
                add_up(query)?,
            ))
        })
    }

    fn read<T>(&self, wants_tools: bool, rates: &Rates, answer: impl FnOnce(AddUp) -> Result<T>) -> Result<T> {
        match self {
            Self::Logs(sources, reading) => {
                let import = reading.import(sources, if wants_tools { Detail::Full } else { Detail::Totals })?;
                let answered = answer(&mut |query| {
                    ensure!(
                        !query.keys.contains(&Key::User),
                        "only a ledger knows users; see `turnscope sync --user` and `usage --ledger`"
                    );
                    Ok(summarize(&import.runs, query, rates, import.diagnostics.clone()))
                });
                // Freeing every call takes a while, and the answer need not wait for it.
                std::thread::spawn(|| drop(import));
                answered
            }
            Self::Ledger(location) => {
                let (ledger, name) = sync::open(location, Access::Read)?;
                answer(&mut |query| {
                    ensure!(
                        !query.needs_tools(),
                        "a ledger holds no tools; --by tool and --by server need the logs themselves"
                    );
                    ledger.usage(query, rates).context(name.clone())
                })
            }
        }
    }
}

impl Usage {
    pub fn run(self) -> Result<()> {
        let query = self.period.query(&self.by, self.reading.assuming.assumptions())?;
        let (rates, calls) = (self.pricing.load()?, Calls::open(&self.inputs, &self.ledger, self.reading)?);
        let ledger = if let Calls::Ledger(location) = &calls { Some(PathBuf::from(location)) } else { None };
        self.output.protect(self.inputs.iter().chain(&self.pricing.rates).chain(&ledger))?;
        let (overview, report) = match self.output.wants_page() {
            true => calls.overview(&query, &rates).map(|(overview, report)| (Some(overview), report))?,
            false => (None, calls.usage(&query, &rates)?),
        };
        let asked = Some(&report).filter(|_| self.by != [Key::Day]);
        let page = || overview.map_or_else(|| report.page(), |overview| pages::usage(&overview, asked, None));
        self.output.emit_with(
            &report,
            || report.document(),
            page,
            |document| match report.groups.first().and_then(|group| group.key.get(&Key::Run)) {
                _ if ledger.is_some() => {}
                Some(Some(first)) => {
                    let inputs = self.inputs.iter().map(|input| quoted(input) + " ").join("");
                    document.command(
                        "To see where a run's spend went:",
                        format!("turnscope report {inputs}--run {}", quoted(first)),
                    );
                }
                _ if query.needs_tools() => {}
                _ => document.note("--by run lists the runs, and --by tool shows which tools cost most."),
            },
        )
    }
}
