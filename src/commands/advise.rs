use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use turnscope_app::today;
use turnscope_render::AdviceView;

use crate::output::Output;
use crate::progress::with_progress;
use crate::selecting::Many;

const USUAL_ENTRIES: usize = 5;

/// Say what to change, from what many runs have in common
#[derive(Args)]
#[command(after_help = "Example:\n  turnscope advise --since 30d")]
pub struct Advise {
    /// Exports, logs, folders of them, or - for standard input [default: the coding agents' own
    /// folders]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    many: Many,
    #[command(flatten)]
    output: Output,
}

impl Advise {
    pub fn run(self) -> Result<()> {
        let (workspace, scope) = self.many.open(&self.inputs, &self.output)?;
        let mut advice = with_progress(workspace.logs(), || workspace.advise(&scope))?;
        advice.keep_top(self.many.selecting.most(&self.output, USUAL_ENTRIES));
        let arguments = self.many.arguments_with_filters(&self.inputs, &scope);
        self.output
            .emit(&AdviceView { advice: &advice, today: today(&scope.zone), arguments }, |_| {})
    }
}
