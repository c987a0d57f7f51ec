//! History that outlives the logs, with no content and no price.
//!
//! A ledger keeps two things. Its *evidence* is what each file said of a session or a trace. Its
//! *facts* are what the core's reconciler makes of that, and are worked out again whenever the
//! evidence that bears on them changes. So no conclusion is for ever, and a ledger equals a direct
//! read of all that it was given. `docs/architecture.md` says why that needs no lock.

#[macro_use]
mod row;
mod clickhouse;
mod derive;
mod error;
mod facts;
mod gaps;
mod groups;
mod migrate;
mod pieces;
mod read;
mod sqlite;
mod store;
mod sync;
mod tables;

use std::path::Path;

use foldhash::HashMap;
use turnscope_core::rates::Rates;
use turnscope_core::run::Run;
use turnscope_core::selection::{Directory, RunEntry, Scope};
use turnscope_core::usage::{Query, UsageReport};
use turnscope_import::{Changes, Stamp};

pub use clickhouse::Server;
pub use error::Error;
use error::Result;
pub use gaps::Gap;
pub use pieces::Author;
pub use store::Access;
use store::Store;

pub struct Ledger(Box<dyn Store>);

impl Ledger {
    pub fn file(path: &Path, access: Access) -> Result<Self> {
        Self::ready(Box::new(sqlite::open(path, access)?), access)
    }

    pub fn server(server: Server, access: Access) -> Result<Self> {
        Self::ready(Box::new(clickhouse::open(server, access)?), access)
    }

    /// Only a writer migrates a ledger of format 1. A reader gets a migrated copy in memory.
    fn ready(store: Box<dyn Store>, access: Access) -> Result<Self> {
        if access == Access::Create || !store.needs_migration()? {
            return Ok(Self(store));
        }
        if access == Access::Read {
            let copy = sqlite::in_memory()?;
            migrate::copy(&*store, &copy)?;
            return Ok(Self(Box::new(copy)));
        }
        store.exclusively(&mut || {
            // Another sync may have done it while this one waited.
            if store.needs_migration()? {
                store.begin_migration()?;
                migrate::copy(&*store, &*store)?;
                store.end_migration()?;
            }
            Ok(())
        })?;
        Ok(Self(store))
    }

    /// What the author's files were like when they were last synced, by path.
    pub fn stamps(&self, author: &Author) -> Result<HashMap<u64, Stamp>> {
        sync::stamps(&*self.0, author)
    }

    /// It also finishes whatever an earlier sync left undone.
    pub fn sync(&self, author: &Author, changes: Changes) -> Result<()> {
        let mut changes = Some(changes);
        self.0.exclusively(&mut || {
            changes.take().map_or(Ok(()), |changes| sync::sync(&*self.0, author, changes))
        })
    }

    /// A report for each of the query's groupings.
    pub fn usage(
        &self,
        query: &Query,
        directory: &Directory,
        rates: &Rates,
    ) -> Result<Vec<UsageReport>> {
        self.read(|store| read::usage(store, query, directory, rates))
    }

    /// The runs that may have a call in the scope's period, as a direct read gives them but without
    /// any target or title.
    pub fn runs(&self, scope: &Scope) -> Result<Vec<Run>> {
        self.read(|store| read::runs(store, scope))
    }

    /// What is known of those runs without reading their calls.
    pub fn entries(&self, scope: &Scope) -> Result<Vec<RunEntry>> {
        self.read(|store| read::entries(store, scope))
    }

    fn read<T>(&self, read: impl Fn(&dyn Store) -> Result<Vec<T>>) -> Result<Vec<T>> {
        let mut found = Vec::new();
        self.0.consistently(&mut || read(&*self.0).map(|rows| found = rows))?;
        Ok(found)
    }

    /// Those of the author's machine, by file.
    pub fn gaps(&self, author: &Author) -> Result<Vec<Gap>> {
        gaps::list(&*self.0, author)
    }

    /// Takes the unreadable records of one of the author's files to have held no call.
    pub fn dismiss(&self, author: &Author, file: u64) -> Result<()> {
        self.0.exclusively(&mut || gaps::dismiss(&*self.0, author, file))
    }
}
