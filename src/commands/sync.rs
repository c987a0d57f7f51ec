use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use turnscope_core::counted;
use turnscope_core::request::Id;
use turnscope_import::Options;
use turnscope_ledger::{Access, Ledger, Server};

use crate::input::{open_all, with_progress};
use crate::output::{print, quoted, tell};
use crate::remote;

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
    /// Only create the ledger's tables
    #[arg(long, conflicts_with = "inputs")]
    init: bool,
}

#[derive(Args)]
pub struct FromLedger {
    /// Read a ledger in place of the logs: a file, a ClickHouse URL, or without a value the one that `sync` uses
    #[arg(long, value_name = "LEDGER", num_args = 0..=1, conflicts_with_all = ["inputs", "format", "trace_id", "service", "scope"])]
    pub ledger: Option<Option<String>>,
}

/// A file's path or a server's URL.
pub fn locate(given: Option<&str>) -> Result<String> {
    let usual = || Some(dirs::data_local_dir()?.join("turnscope").join("ledger.db").to_str()?.to_owned());
    let named = given.map(String::from).or(std::env::var("TURNSCOPE_LEDGER").ok().filter(|named| !named.is_empty()));
    named.or_else(usual).context("there is no data folder for a ledger; name a file with --ledger")
}

/// The ledger, and a name for it that is safe to print.
pub fn open(location: &str, access: Access) -> Result<(Ledger, String)> {
    let (opened, name) = if location.contains("://") {
        let server = Server::new(location, std::env::var("TURNSCOPE_LEDGER_PASSWORD").ok(), remote::agent(location))
            .context("--ledger")?;
        let name = format!("the ledger at {}", server.name());
        (Ledger::server(server, access), name)
    } else {
        (Ledger::file(Path::new(location), access), format!("the ledger {location}"))
    };
    Ok((opened.context(name.clone())?, name))
}

impl Sync {
    pub fn run(self) -> Result<()> {
        let sources = open_all(&self.inputs)?;
        let (mut ledger, name) = open(&locate(self.ledger.as_deref())?, Access::Write)?;
        if self.init {
            return print(format!("Created {name}.\n").as_bytes());
        }
        let (machine, options) = (gethostname::gethostname().to_string_lossy().into_owned(), Options::default());
        let seen = ledger.stamps(&machine).context(name.clone())?;
        // Taken first: of two syncs at once, the one that began later saw the later files.
        let now_ms = jiff::Timestamp::now().as_millisecond();
        let (mut import, stamps) =
            with_progress(&options.progress, || turnscope_import::import_changes(&sources, &options, &seen))?;
        if seen.is_empty() && import.files() == 0 && import.runs.is_empty() {
            return Err(crate::input::no_logs(&sources));
        }
        if stamps.is_empty() && import.runs.is_empty() {
            return print(format!("Nothing is new for {name}.\n").as_bytes());
        }
        for id in ledger.take_doubles(&mut import.runs).context(name.clone())? {
            tell(&format!(
                "note: {id} is left out, since it is in both a log and an export, and the ledger has the other"
            ));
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
        import.diagnostics.iter().take(10).for_each(|diagnostic| tell(&format!("note: {diagnostic}")));
        let (calls, files) = (
            counted(import.runs.iter().flat_map(|run| run.calls()).count(), "call"),
            counted(import.files(), "new or changed file"),
        );
        let given = self.ledger.map(|ledger| format!(" {}", quoted(ledger))).unwrap_or_default();
        print(
            format!("Synced {calls} from {files} to {name}. To read it: turnscope usage --ledger{given}\n").as_bytes(),
        )
    }
}
