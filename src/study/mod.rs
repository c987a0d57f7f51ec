//! `turnscope study`: declared experiments.

mod compare;
mod folder;
mod init;
mod record;

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;

#[derive(Subcommand)]
pub enum Command {
    Init(init::Init),
    Record(record::RecordTrial),
    Compare(compare::Compare),
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        let done = |()| ExitCode::SUCCESS;
        match self {
            Self::Init(command) => command.run().map(done),
            Self::Record(command) => command.run().map(done),
            Self::Compare(command) => command.run(),
        }
    }
}
