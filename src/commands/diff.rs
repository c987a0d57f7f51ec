use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::Args;
use turnscope_app::Operand;
use turnscope_core::selection::Scope;
use turnscope_render::DiffView;
use turnscope_study::arms;

use crate::output::Output;
use crate::progress::with_progress;
use crate::selecting::Many;

const USUAL_ITEMS: usize = 8;

/// Explain what changed between two periods, runs, files or arms of a study
#[derive(Args)]
#[command(after_help = "Examples:
  turnscope diff 2026-10 2026-11
  turnscope diff --at 2026-11-17 --project shop
  turnscope diff a7da6a22 3f09c1be
  turnscope diff before.jsonl after.jsonl
  turnscope diff study-results")]
pub struct Diff {
    /// Two sides, each a period (2026-10, 2026-10-01..2026-10-15), a run, a path or STUDY:ARM, and
    /// then any logs to find periods and runs in. A study's folder alone stands for its two arms
    #[arg(value_name = "BEFORE AFTER [INPUT]", required_unless_present = "at")]
    words: Vec<PathBuf>,
    /// Compare the days from this one on with as many days before it. Every argument is then an
    /// input
    #[arg(long, value_name = "DAY")]
    at: Option<String>,

    #[command(flatten)]
    many: Many,
    #[command(flatten)]
    output: Output,
}

impl Diff {
    pub fn run(mut self) -> Result<()> {
        let sides = if self.at.is_some() { 0 } else { self.words.len().min(2) };
        let inputs = self.words.split_off(sides);
        self.output.protect(&self.words)?;
        let (workspace, scope) = self.many.open(&inputs, &self.output)?;
        let operands = match (&self.at, &self.words[..]) {
            (Some(day), _) => Operand::around(day, &scope)?,
            (None, [before, after]) => {
                [self.operand(before, &scope)?, self.operand(after, &scope)?]
            }
            (None, [study]) if arms::is_study(study) => arms::both(study)?,
            _ => bail!(
                "give two things to compare, such as `turnscope diff 2026-10 2026-11`, or --at DAY"
            ),
        };
        let is_experiment = operands.iter().all(|operand| matches!(operand, Operand::Runs { .. }));
        let mut diff = with_progress(workspace.logs(), || workspace.diff(operands, &scope))?;
        diff.keep_top(self.many.selecting.most(&self.output, USUAL_ITEMS));
        self.output.emit(&DiffView { diff: &diff, is_experiment }, |_| {})
    }

    fn operand(&self, word: &Path, scope: &Scope) -> Result<Operand> {
        let text = word.to_string_lossy();
        match text.rsplit_once(':') {
            Some((study, arm)) if arms::is_study(study.as_ref()) => {
                arms::named(study.as_ref(), arm)
            }
            _ if crate::input::is_path(word) => {
                Ok(Operand::Logs(self.many.reading.logs(&[word.into()])?))
            }
            _ => Operand::of_word(&text, scope),
        }
    }
}
