//! Adding up calls, from the logs or from a ledger.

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

use crate::input::{Reading, open_all};
use crate::ledger::{self, FromLedger};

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
            Some(given) => Self::Ledger(ledger::locate(given.as_deref())?),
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
                let (ledger, name) = ledger::open(location, Access::Read)?;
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
