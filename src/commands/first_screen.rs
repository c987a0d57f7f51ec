//! A bare `turnscope`.

use anyhow::{Context, Result};

use crate::output::{self, Output};
use crate::progress::with_progress;
use crate::selecting::Many;

pub fn run() -> Result<()> {
    let (workspace, scope) = Many::default().open(&[], &Output::default())?;
    let screen = with_progress(workspace.logs(), || workspace.first_screen(&scope));
    output::show(
        &screen.context("nothing to show (`turnscope --help` lists the commands)")?.document(),
    )
}
