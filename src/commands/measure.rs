use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use turnscope_app::{Measured, files};
use turnscope_core::measurement::{Measurement, Outcome};
use turnscope_core::request::Id;

use crate::output::{JsonOutput, quoted, tell};
use crate::words::word;

/// Make one measurement record from a report and your evaluator's outcome
#[derive(Args)]
#[command(after_help = "Example:
  turnscope measure report.json --task-id task-1 --trial-id trial-1 --evaluator-id tests-v1 \\
    --scope-id full-agent-run --outcome passed --output measurement.json")]
pub struct Measure {
    /// The JSON that `analyze`, `account` or `report` wrote, or - for standard input
    report: PathBuf,
    /// Records pair by task and trial
    #[arg(long, value_name = "ID")]
    task_id: Id,
    #[arg(long, value_name = "ID")]
    trial_id: Id,
    /// What judged the outcome, with its version
    #[arg(long, value_name = "ID")]
    evaluator_id: Id,
    /// What the figures cover [default: an accounting report's own scope]
    #[arg(long, value_name = "ID")]
    scope_id: Option<Id>,
    /// What the evaluator said
    #[arg(long, value_parser = word::<Outcome>(), default_value = "unknown")]
    outcome: Outcome,
    /// Vouch that this cost compares with others of the same id, although their rate catalogs
    /// differ
    #[arg(long, value_name = "ID")]
    assumptions_id: Option<Id>,
    #[command(flatten)]
    output: JsonOutput,
}

impl Measure {
    pub fn run(self) -> Result<()> {
        self.output.protect([&self.report])?;
        let source = files::open(&self.report)?;
        let Measured { mut metrics, scope_id } = Measured::read(&source, self.scope_id.as_deref())?;
        if let Some((cost, vouched)) = metrics.cost.as_mut().zip(self.assumptions_id) {
            cost.assumptions_id = vouched;
        }
        let Self { task_id, trial_id, evaluator_id, outcome, .. } = self;
        let measurement =
            Measurement { task_id, trial_id, evaluator_id, outcome, scope_id, metrics };
        if let Some(path) = self.output.deliver(&measurement)? {
            let (lack, objective) = match measurement.metrics.cost {
                Some(_) => ("", "cost"),
                None => (" without a cost, since the report has no exact one", "input_tokens"),
            };
            tell(&format!(
                "Wrote {}{lack}. With both arms measured: turnscope compare BASELINE CANDIDATE \
                 --objective {objective} --check",
                quoted(path)
            ));
        }
        Ok(())
    }
}
