//! Finds the user's ledger, and keeps it up to date.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use turnscope_core::run::Diagnostic;
use turnscope_import::{Bookmarks, Options, Source, list_files, read_changes};
pub use turnscope_ledger::Access;
use turnscope_ledger::{Author, Gap, Ledger, Server};

use crate::config::{Config, cache_folder};
use crate::http;
use crate::logs::Logs;

/// A log that changed within this time may well grow before the next sync.
const LIVE_MS: i64 = 2 * 86_400_000;
/// A smaller log is read again in under a millisecond.
const LEAST_BOOKMARKED_BYTES: u64 = 1 << 20;

/// A file's path or a server's URL.
pub fn locate(given: Option<&str>) -> Result<String> {
    let usual =
        || Some(dirs::data_local_dir()?.join("turnscope").join("ledger.db").to_str()?.to_owned());
    let named = given
        .map(String::from)
        .or(std::env::var("TURNSCOPE_LEDGER").ok().filter(|named| !named.is_empty()));
    let chosen = if named.is_some() { named } else { Config::load()?.ledger };
    chosen.or_else(usual).context("there is no data folder for a ledger; name a file with --ledger")
}

pub struct Opened {
    pub(crate) ledger: Ledger,
    /// Safe to print.
    pub name: String,
}

pub enum Synced {
    /// This machine's earlier logs are all gone, and no other has come.
    NoLogs,
    NothingNew,
    Read {
        calls: u64,
        files: usize,
        diagnostics: Vec<Diagnostic>,
    },
}

/// The unreadable records of one file, and that file if it is among the logs.
pub struct FileGap {
    pub gap: Gap,
    pub source: Option<Source>,
}

impl FileGap {
    /// What `dismiss` takes, also once the file is gone.
    pub fn id(&self) -> String {
        format!("{:016x}", self.gap.file)
    }
}

pub fn open(location: &str, access: Access) -> Result<Opened> {
    let (ledger, name) = if location.contains("://") {
        let password = std::env::var("TURNSCOPE_LEDGER_PASSWORD").ok();
        let server = Server::new(location, password, http::agent(location)).context("--ledger")?;
        let name = format!("the ledger at {}", server.name());
        (Ledger::server(server, access), name)
    } else {
        (Ledger::file(Path::new(location), access), format!("the ledger {location}"))
    };
    Ok(Opened { ledger: ledger.context(name.clone())?, name })
}

fn this_machine(user: Option<&str>) -> Author {
    Author::new(
        &gethostname::gethostname().to_string_lossy(),
        user,
        jiff::Timestamp::now().as_millisecond(),
    )
}

impl Opened {
    /// `user` is a label for the calls.
    pub fn sync(&self, logs: &Logs, user: Option<&str>) -> Result<Synced> {
        let author = this_machine(user);
        let seen = self.ledger.stamps(&author).context(self.name.clone())?;
        let bookmarks = cache_folder().map(|folder| {
            let mut bookmarks = Bookmarks::new(folder);
            bookmarks.changed_since_ms = Some(jiff::Timestamp::now().as_millisecond() - LIVE_MS);
            bookmarks.least_bytes = LEAST_BOOKMARKED_BYTES;
            bookmarks.into()
        });
        let options = Options { bookmarks, ..logs.options.clone() };
        let mut changes = read_changes(&logs.sources, &options, &seen)?;
        let synced = if changes.logs_read > 0 || !changes.found.is_empty() {
            Synced::Read {
                calls: changes.found.iter().map(|found| found.evidence.calls()).sum(),
                files: changes.logs_read,
                diagnostics: std::mem::take(&mut changes.diagnostics),
            }
        } else if changes.logs_unchanged > 0 {
            Synced::NothingNew
        } else if seen.is_empty() {
            bail!(logs.none_found());
        } else {
            Synced::NoLogs
        };
        self.ledger.sync(&author, changes).context(self.name.clone())?;
        Ok(synced)
    }

    /// Those of this machine. A ledger holds no path, so each file is looked for among `logs`.
    pub fn gaps(&self, logs: &Logs) -> Result<Vec<FileGap>> {
        let gaps = self.ledger.gaps(&this_machine(None)).context(self.name.clone())?;
        let mut files: HashMap<_, _> = list_files(&logs.sources).into_iter().collect();
        Ok(gaps.into_iter().map(|gap| FileGap { source: files.remove(&gap.file), gap }).collect())
    }

    /// `wanted` is a gap's id, or the path of its file.
    pub fn dismiss(&self, wanted: &str) -> Result<()> {
        let author = this_machine(None);
        let path = Source::file(wanted.into()).key();
        let files =
            self.ledger.gaps(&author).context(self.name.clone())?.into_iter().map(|gap| gap.file);
        let files: Vec<_> = files
            .filter(|&file| file == path || u64::from_str_radix(wanted, 16) == Ok(file))
            .collect();
        ensure!(
            !files.is_empty(),
            "this machine has no gap `{wanted}`; `turnscope sync --gaps` lists them"
        );
        files
            .into_iter()
            .try_for_each(|file| self.ledger.dismiss(&author, file))
            .context(self.name.clone())
    }
}
