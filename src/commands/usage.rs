use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use turnscope_core::usage::{Key, Standing};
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
#[command(after_help = "Examples:
  turnscope usage --by month,model --since 2026-09
  turnscope usage --budget 200 --check")]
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
    /// Hold the cost to this amount, for this month unless you give a period [default: the config
    /// file's]
    #[arg(long, value_name = "AMOUNT", num_args = 0..=1)]
    budget: Option<Option<f64>>,
    /// Exit 0 if the cost is known to be within the budget, 1 if it is over, and 2 otherwise
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    many: Many,
    #[command(flatten)]
    output: Output,
}

impl Usage {
    pub fn run(self) -> Result<ExitCode> {
        let (workspace, scope) = self.many.open(&self.inputs, &self.output)?;
        let budget = self.budget.or(self.check.then_some(None));
        let (overview, mut report) = with_progress(workspace.logs(), || match budget {
            Some(amount) => anyhow::Ok((None, workspace.usage_against(amount, &scope, &self.by)?)),
            None if self.output.wants_page() => {
                let (overview, report) = workspace.overview(&scope, &self.by)?;
                Ok((Some(overview), report))
            }
            None => Ok((None, workspace.usage(&scope, &self.by)?)),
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
        )?;
        Ok(ExitCode::from(match report.budget.map(|budget| budget.standing) {
            Some(Standing::Over) if self.check => 1,
            Some(Standing::Unknown) if self.check => 2,
            _ => 0,
        }))
    }
}
