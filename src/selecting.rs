//! The flags that every reading command shares: which calls, from where, and for whom.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use itertools::{Itertools, chain};
use turnscope_app::{Audience, Origin, PeriodWords, Workspace, ledger};
use turnscope_core::selection::{Filter, Scope};
use turnscope_import::usual_places;

use crate::input::{Assuming, Reading};
use crate::output::{Output, quoted};
use crate::pricing::Pricing;

#[derive(Args, Default)]
#[command(next_help_heading = "Selection")]
pub struct Selecting {
    /// From this day on: 2026-11-03, 2026-11, today, yesterday, or 7d for the last seven days
    #[arg(long, value_name = "DAY")]
    since: Option<String>,
    /// Up to and including this day or month
    #[arg(long, value_name = "DAY")]
    until: Option<String>,
    /// Only this project, by its folder's name or its path
    #[arg(long, value_name = "NAME")]
    project: Vec<String>,
    /// Only this agent or service, by the start of its name
    #[arg(long, value_name = "NAME")]
    agent: Vec<String>,
    /// Only the models that have this in their name
    #[arg(long, value_name = "NAME")]
    model: Vec<String>,
    /// Only this git branch
    #[arg(long, value_name = "NAME")]
    branch: Vec<String>,
    /// Only this user of a ledger
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,
    /// Only this run, by its id or the start of it
    #[arg(long, value_name = "ID", alias = "session")]
    pub run: Vec<String>,
    /// Where days begin and end: a name such as Europe/Paris, or an offset such as +02:00 [default:
    /// local time]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// Show only so many of the largest
    #[arg(long, value_name = "N")]
    pub top: Option<usize>,
    /// Replace paths, commands, ids and titles with labels, so that the result is safe to share
    #[arg(long)]
    redact: bool,
}

/// For a command that reads many runs.
#[derive(Args, Default)]
pub struct Many {
    /// Read a ledger in place of the logs: a file, a ClickHouse URL, or without a value the one
    /// that `sync` uses
    #[arg(
        long,
        value_name = "LEDGER",
        num_args = 0..=1,
        conflicts_with_all = ["format", "trace_id", "service", "scope"],
    )]
    ledger: Option<Option<String>>,
    #[command(flatten)]
    pub selecting: Selecting,
    #[command(flatten)]
    pub pricing: Pricing,
    #[command(flatten)]
    pub reading: Reading,
}

impl Selecting {
    pub fn scope(&self, assuming: &Assuming) -> Result<Scope> {
        // A path such as `.` means nothing to a log until it is whole.
        let project = |word: &String| match Path::new(word).canonicalize() {
            Ok(whole) if word.starts_with('.') => whole.to_string_lossy().into(),
            _ => word.clone(),
        };
        let filter = Filter {
            projects: self.project.iter().map(project).collect(),
            agents: self.agent.clone(),
            runs: self.run.clone(),
            models: self.model.clone(),
            branches: self.branch.clone(),
            users: self.user.clone(),
        };
        let period = PeriodWords {
            since: self.since.clone(),
            until: self.until.clone(),
            zone: self.timezone.clone(),
        };
        period.scope(filter, assuming.assumptions())
    }

    pub fn audience(&self) -> Audience {
        if self.redact { Audience::Public } else { Audience::Owner }
    }

    /// A screen has room for `usual` entries. JSON and a sheet have them all, unless `--top` says
    /// otherwise.
    pub fn most(&self, output: &Output, usual: usize) -> usize {
        self.top.unwrap_or(if output.is_data() { usize::MAX } else { usual })
    }
}

impl Many {
    pub fn open(&self, inputs: &[PathBuf], output: &Output) -> Result<(Workspace, Scope)> {
        let scope = self.selecting.scope(&self.reading.assuming)?;
        let rates = self.pricing.choice().load_or_list()?;
        let origin = match &self.ledger {
            Some(_) if !inputs.is_empty() => bail!("give logs or --ledger, and not both"),
            Some(given) => Origin::Ledger(ledger::locate(given.as_deref())?),
            None => Origin::Logs(self.reading.logs(inputs)?),
        };
        let ledger = if let Origin::Ledger(location) = &origin {
            Some(PathBuf::from(location))
        } else {
            None
        };
        let places = usual_places();
        output.protect(chain!(inputs, &self.pricing.rates, &ledger, &places))?;
        Ok((Workspace { origin, rates, audience: self.selecting.audience() }, scope))
    }

    /// The words by which a next command reads the same calls at the same rates, each with a space
    /// before it.
    pub fn arguments(&self, inputs: &[PathBuf]) -> String {
        if self.selecting.redact {
            return String::new();
        }
        let rates = self.pricing.rates.iter().map(|rates| format!("--rates {}", quoted(rates)));
        let ledger = self
            .ledger
            .iter()
            .map(|given| chain!(["--ledger".into()], given.iter().map(quoted)).join(" "));
        let zone =
            self.selecting.timezone.iter().map(|zone| format!("--timezone {}", quoted(zone)));
        let flags = chain!(rates, zone, self.reading.flags(), ledger);
        chain!(inputs.iter().map(quoted), flags).map(|word| format!(" {word}")).collect()
    }

    /// The same, with the filters that a later period can have too.
    pub fn arguments_with_filters(&self, inputs: &[PathBuf], scope: &Scope) -> String {
        if self.selecting.redact {
            return String::new();
        }
        self.arguments(inputs) + &lasting_filters(scope)
    }

    /// Only logs have what a run's report needs, and a label names no run.
    pub fn leads_to_reports(&self) -> bool {
        self.ledger.is_none() && !self.selecting.redact
    }
}

/// The flags of a scope's filters, apart from its runs, each with a space before it.
pub fn lasting_filters(scope: &Scope) -> String {
    let lasting = scope.filter.by_flag().into_iter().filter(|&(flag, _)| flag != "run");
    let flags = lasting.flat_map(|(flag, words)| words.iter().map(move |word| (flag, word)));
    flags.map(|(flag, word)| format!(" --{flag} {}", quoted(word))).collect()
}
