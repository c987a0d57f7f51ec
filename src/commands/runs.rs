use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::output::{Output, quoted};
use crate::progress::with_progress;
use crate::selecting::Many;

const USUAL_RUNS: usize = 20;

/// List the runs with their titles, the dearest first
#[derive(Args)]
#[command(after_help = "Example:\n  turnscope runs --since 7d --project shop --top 5")]
pub struct Runs {
    /// Exports, logs, folders of them, or - for standard input [default: the coding agents' own
    /// folders]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    many: Many,
    #[command(flatten)]
    output: Output,
}

impl Runs {
    pub fn run(self) -> Result<()> {
        let (workspace, scope) = self.many.open(&self.inputs, &self.output)?;
        let mut list = with_progress(workspace.logs(), || workspace.runs(&scope))?;
        list.keep_top(self.many.selecting.most(&self.output, USUAL_RUNS));
        self.output.emit(&list, |document| {
            if let Some(dearest) = list.runs.first().filter(|_| self.many.leads_to_reports()) {
                // A run that the filters left out may start the same.
                let id = if scope.filter.picks_runs() { &*dearest.id } else { &dearest.short_id };
                let command =
                    format!("turnscope report {}{}", quoted(id), self.many.arguments(&self.inputs));
                document.command("To see where the dearest one's cost went:", command);
            }
        })
    }
}
