use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use turnscope_core::usage::Key;
use turnscope_render::{Render, ToPage, pages};

use crate::output::{Output, quoted};
use crate::progress::with_progress;
use crate::selecting::Many;

/// A screen has no room for every prompt or target of a month.
const USUAL_DETAILS: usize = 30;

fn keys() -> impl TypedValueParser<Value = Key> {
    let word = |&key: &Key| {
        PossibleValue::new(key.as_str()).aliases((key == Key::Run).then_some("session"))
    };
    PossibleValuesParser::new(Key::ALL.iter().map(word))
        .map(|word| word.parse().unwrap_or(Key::Run))
}

/// Add up many runs, by day, model, project, tool and more
#[derive(Args)]
#[command(after_help = "Example:\n  turnscope usage --by month,model --since 2026-09")]
pub struct Usage {
    /// Exports, logs, folders of them, or - for standard input [default: the coding agents' own
    /// folders]
    inputs: Vec<PathBuf>,
    /// What to group by; give several with commas
    #[arg(
        long,
        value_name = "KEY",
        value_delimiter = ',',
        value_parser = keys(),
        default_value = "day",
    )]
    by: Vec<Key>,
    #[command(flatten)]
    many: Many,
    #[command(flatten)]
    output: Output,
}

impl Usage {
    pub fn run(self) -> Result<()> {
        let (workspace, scope) = self.many.open(&self.inputs, &self.output)?;
        let wants_page = self.output.wants_page();
        let (overview, mut report) = with_progress(workspace.logs(), || match wants_page {
            true => workspace
                .overview(&scope, &self.by)
                .map(|(overview, report)| (Some(overview), report)),
            false => workspace.usage(&scope, &self.by).map(|report| (None, report)),
        })?;
        let is_detailed = self.by.iter().any(|key| matches!(key, Key::Prompt | Key::Target));
        report.keep_top(
            self.many
                .selecting
                .most(&self.output, if is_detailed { USUAL_DETAILS } else { usize::MAX }),
        );
        let asked = (self.by != [Key::Day]).then_some(&report);
        let page = || {
            overview.map_or_else(|| report.page(), |overview| pages::usage(&overview, asked, None))
        };
        self.output.emit_with(
            &report,
            || report.document(),
            page,
            |document| match report.groups.first().and_then(|group| group.key.get(&Key::Run)) {
                _ if !self.many.leads_to_reports() => {}
                Some(Some(first)) => document.command(
                    "To see where a run's spend went:",
                    format!(
                        "turnscope report{} --run {}",
                        self.many.arguments(&self.inputs),
                        quoted(first.to_string())
                    ),
                ),
                _ if self.by.iter().any(|key| key.needs_items()) => {}
                _ => document.note(
                    "`turnscope runs` lists the runs, and --by tool shows which tools cost most.",
                ),
            },
        )
    }
}
