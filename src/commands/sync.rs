use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::PossibleValuesParser;
use turnscope_core::counted;
use turnscope_core::request::Id;
use turnscope_import::{Format, Options};
use turnscope_ledger::Access;

use crate::input::{no_logs, open_all};
use crate::ledger::{locate, open};
use crate::output::{print, quoted, tell_notes};
use crate::progress::with_progress;

/// Keep each call in a ledger, so that history outlives the logs
#[derive(Args)]
#[command(
    after_help = "Examples:\n  turnscope sync\n  turnscope sync --ledger https://team@clickhouse.example:8443/turnscope --user laptop-7"
)]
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
    #[arg(long, value_parser = PossibleValuesParser::new(Format::names()))]
    format: Option<String>,
    /// Only create the ledger's tables
    #[arg(long, conflicts_with = "inputs")]
    init: bool,
}

impl Sync {
    pub fn run(self) -> Result<()> {
        let sources = open_all(&self.inputs)?;
        let (ledger, name) = open(&locate(self.ledger.as_deref())?, Access::Write)?;
        if self.init {
            return print(format!("The tables of {name} are ready.\n").as_bytes());
        }
        let machine = gethostname::gethostname().to_string_lossy().into_owned();
        let options = Options { format: self.format.as_deref().and_then(Format::named), ..Options::default() };
        let seen = ledger.stamps(&machine).context(name.clone())?;
        // Taken first: of two syncs at once, the one that began later saw the later files.
        let now_ms = jiff::Timestamp::now().as_millisecond();
        let (import, stamps) =
            with_progress(&options.progress, || turnscope_import::import_changes(&sources, &options, &seen))?;
        if seen.is_empty() && import.files() == 0 && import.runs.is_empty() {
            return Err(no_logs(&sources));
        }
        if stamps.is_empty() && import.runs.is_empty() {
            return print(format!("Nothing is new for {name}.\n").as_bytes());
        }
        ledger
            .sync(&turnscope_ledger::Sync {
                runs: &import.runs,
                stamps: &stamps,
                machine: &machine,
                user: self.user.as_deref(),
                now_ms,
            })
            .context(name.clone())?;
        tell_notes(&import.diagnostics);
        let (calls, files) = (
            counted(import.runs.iter().flat_map(|run| run.calls()).map(|call| call.count()).sum::<u64>(), "call"),
            counted(import.files(), "new or changed file"),
        );
        let given = self.ledger.map(|ledger| format!(" {}", quoted(ledger))).unwrap_or_default();
        print(
            format!("Synced {calls} from {files} to {name}. To read it: turnscope usage --ledger{given}\n").as_bytes(),
        )
    }
}
