//! Finds and opens the user's ledger.

use std::path::Path;

use anyhow::{Context, Result};
use clap::Args;
use turnscope_ledger::{Access, Ledger, Server};

use crate::remote;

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
