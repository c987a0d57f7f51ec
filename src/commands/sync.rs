use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::PossibleValuesParser;
use itertools::Itertools;
use turnscope_app::ledger::{self, Access, FileGap, Opened, Synced};
use turnscope_app::{Config, Logs};
use turnscope_core::counted;
use turnscope_core::request::Id;
use turnscope_import::{Options, format_names, producer_named};
use turnscope_render::printable;

use crate::output::{print, quoted, tell_notes};
use crate::progress::with_progress;

/// Keep each call in a ledger, so that history outlives the logs
#[derive(Args)]
#[command(after_help = "Examples:\n  turnscope sync\n  turnscope sync --ledger \
        https://team@clickhouse.example:8443/turnscope --user laptop-7")]
pub struct Sync {
    /// Exports, logs or folders of them [default: the coding agents' own folders]
    inputs: Vec<PathBuf>,
    /// A SQLite file or a ClickHouse URL, whose password goes in TURNSCOPE_LEDGER_PASSWORD
    /// [default: TURNSCOPE_LEDGER, or else a file in your data folder]
    #[arg(long, value_name = "LEDGER")]
    ledger: Option<String>,
    /// A label for these calls, for `usage --ledger --by user`
    #[arg(long, value_name = "NAME")]
    user: Option<Id>,
    /// Read the input as this format
    #[arg(long, value_parser = PossibleValuesParser::new(format_names()))]
    format: Option<String>,
    /// Only create the ledger's tables
    #[arg(long, conflicts_with = "inputs")]
    init: bool,
    /// List this machine's files whose unreadable records keep the totals from being exact
    #[arg(long, conflicts_with_all = ["init", "user"])]
    gaps: bool,
    /// Take a file's unreadable records to have held no call. Give its path, or the id that --gaps
    /// shows
    #[arg(long, value_name = "FILE|ID", conflicts_with_all = ["inputs", "init", "gaps", "user"])]
    dismiss: Option<String>,
}

impl Sync {
    pub fn run(self) -> Result<()> {
        let format = self.format.as_deref().and_then(producer_named).map(|producer| producer.name);
        let logs = Logs::open(&self.inputs, Options { format, ..Options::default() })?;
        let access = match (self.init, self.gaps) {
            (true, _) => Access::Create,
            (_, true) => Access::Read,
            _ => Access::Write,
        };
        let ledger = ledger::open(&ledger::locate(self.ledger.as_deref())?, access)?;
        let name = &ledger.name;
        let message = if self.init {
            format!("The tables of {name} are ready.")
        } else if self.gaps {
            self.list_gaps(&ledger.gaps(&logs)?, name)
        } else if let Some(wanted) = &self.dismiss {
            ledger.dismiss(wanted)?;
            format!("Dismissed. Those records no longer make the totals of {name} unknown.")
        } else {
            self.sync(&ledger, &logs)?
        };
        print((message.lines().map(printable).join("\n") + "\n").as_bytes())
    }

    /// The value of --ledger, as the next command needs it.
    fn given_ledger(&self) -> String {
        self.ledger.as_ref().map(|ledger| format!(" {}", quoted(ledger))).unwrap_or_default()
    }

    fn sync(&self, ledger: &Opened, logs: &Logs) -> Result<String> {
        let name = &ledger.name;
        let user = self.user.clone().or(Config::load()?.user);
        Ok(match with_progress(Some(logs), || ledger.sync(logs, user.as_deref()))? {
            Synced::NoLogs => format!("Nothing was added to {name}: {}", logs.none_found()),
            Synced::NothingNew => format!("Nothing is new for {name}."),
            Synced::Read { calls, files, diagnostics } => {
                tell_notes(&diagnostics);
                format!(
                    "Synced {} from {} to {name}. To read it: turnscope usage --ledger{}",
                    counted(calls, "call"),
                    counted(files, "new or changed file"),
                    self.given_ledger()
                )
            }
        })
    }

    fn list_gaps(&self, gaps: &[FileGap], name: &str) -> String {
        if gaps.is_empty() {
            return format!("This machine has no gaps in {name}.");
        }
        let line = |found: &FileGap| {
            let FileGap { gap, source } = found;
            let place = match source {
                Some(source) => source.name(),
                None => format!(
                    "a file that is not among these logs, of {}",
                    gap.subjects.iter().take(3).join(", ")
                ),
            };
            format!(
                "  {}  {} in {place}",
                found.id(),
                counted(gap.records.len(), "unreadable record")
            )
        };
        let flag = if self.ledger.is_some() { " --ledger" } else { "" };
        format!(
            "This machine has gaps in {}:\n{}\nMend a file and sync it again. If its records \
             held no call: turnscope sync{flag}{} --dismiss ID",
            counted(gaps.len(), "file"),
            gaps.iter().map(line).sorted().join("\n"),
            self.given_ledger()
        )
    }
}
