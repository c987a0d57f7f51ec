//! `mcp`. Beside the four operations it offers the local reports, cut down to what an agent can
//! take in.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::Args;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, to_value};
use turnscope_app::{Audience, Operand, Origin, PeriodWords, Pick, Reported, Workspace, today};
use turnscope_core::request::Invalid;
use turnscope_core::selection::{Filter, Scope};
use turnscope_core::usage::Key;
use turnscope_import::usual_places;
use turnscope_render::{AdviceDigest, AdviceView, DiffDigest, RunDigest, RunsDigest, UsageDigest};
use turnscope_server::mcp::{self, Tool};

use crate::input::Reading;
use crate::output::quoted;
use crate::pricing::Pricing;
use crate::selecting::lasting_filters;

/// Offer TurnScope's tools to an agent over MCP, on standard input and output
#[derive(Args)]
#[command(after_help = "Example:\n  claude mcp add turnscope -- turnscope mcp")]
pub struct Mcp {
    /// The only files and folders that the tools may read [default: the coding agents' own folders]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    pricing: Pricing,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReportArguments {
    /// An id or its start. Default: the latest run, usually your own.
    run: Option<String>,
    #[serde(default)]
    redact: bool,
    limit: Option<usize>,
}

/// Declares a tool's arguments: its own, and then those of a selection.
macro_rules! selecting {
    (struct $name:ident { $($(#[$meta:meta])* $field:ident: $type:ty),* }) => {
        #[derive(Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        struct $name {
            $($(#[$meta])* $field: $type,)*
            /// 2026-11-03, 2026-11, today or 7d.
            since: Option<String>,
            until: Option<String>,
            timezone: Option<String>,
            project: Option<String>,
            agent: Option<String>,
            model: Option<String>,
            branch: Option<String>,
            run: Option<String>,
            limit: Option<usize>,
        }

        impl $name {
            fn scope(&self, workspace: &Workspace) -> Result<Scope> {
                let words = |word: &Option<String>| Vec::from_iter(word.clone());
                let filter = Filter {
                    projects: words(&self.project),
                    agents: words(&self.agent),
                    models: words(&self.model),
                    branches: words(&self.branch),
                    runs: words(&self.run),
                    users: Vec::new(),
                };
                let period = PeriodWords {
                    since: self.since.clone(),
                    until: self.until.clone(),
                    zone: self.timezone.clone(),
                };
                let assumptions = workspace.logs().map(|logs| logs.options.assumptions);
                period.scope(filter, assumptions.unwrap_or_default())
            }
        }
    };
}

selecting! { struct Selection {} }
selecting! { struct UsageArguments { by: Option<Vec<Key>> } }
selecting! {
    struct DiffArguments {
        /// A run, a month, or 2026-10-01..2026-10-15.
        before: Option<String>,
        after: Option<String>,
        /// In place of those: equal spans around this day.
        at: Option<String>
    }
}

fn tool<A: DeserializeOwned + JsonSchema + 'static>(
    workspace: &Arc<Workspace>,
    name: &'static str,
    summary: &'static str,
    answer: fn(&Workspace, A) -> Result<Value>,
) -> Tool {
    let workspace = workspace.clone();
    Tool::new(name, summary, move |arguments| {
        answer(&workspace, arguments)
            .map_err(|error| Invalid::new("cannot_report", format!("{error:#}")))
    })
}

impl Mcp {
    pub fn run(self) -> Result<()> {
        // No argument names a path: what may be read is settled here.
        let origin = Origin::Logs(self.reading.logs(&self.inputs)?);
        let rates = self.pricing.choice().load_or_list()?;
        let workspace = &Arc::new(Workspace { origin, rates, audience: Audience::Agent });
        Ok(mcp::serve(vec![
            tool(workspace, "turnscope_runs", "List the local runs, the dearest first.", runs),
            tool(
                workspace,
                "turnscope_report_run",
                "One local run: its bill, dearest items and cache misses.",
                report_run,
            ),
            tool(
                workspace,
                "turnscope_report_usage",
                "Add up the local runs, by day unless told.",
                report_usage,
            ),
            tool(workspace, "turnscope_advise", "What to change, over many local runs.", advise),
            tool(
                workspace,
                "turnscope_diff",
                "Why cost changed between two periods or runs.",
                diff,
            ),
        ])?)
    }
}

fn report_run(
    workspace: &Workspace,
    ReportArguments { run, redact, limit }: ReportArguments,
) -> Result<Value> {
    let logs = workspace.logs().context("a run's report needs its logs")?;
    let audience = if redact { Audience::Public } else { workspace.audience };
    let picked = logs.pick(&run.map_or(Pick::Latest, Pick::Id), &Scope::everything())?;
    let Reported { report, runs } = picked.report(audience, &workspace.rates)?;
    Ok(to_value(RunDigest::new(&report, runs, limit.unwrap_or(8)))?)
}

fn report_usage(workspace: &Workspace, arguments: UsageArguments) -> Result<Value> {
    let report = workspace
        .usage(&arguments.scope(workspace)?, arguments.by.as_deref().unwrap_or(&[Key::Day]))?;
    Ok(to_value(UsageDigest::new(&report, arguments.limit.unwrap_or(20)))?)
}

fn runs(workspace: &Workspace, selection: Selection) -> Result<Value> {
    let list = workspace.runs(&selection.scope(workspace)?)?;
    Ok(to_value(RunsDigest::new(&list, selection.limit.unwrap_or(10)))?)
}

fn advise(workspace: &Workspace, selection: Selection) -> Result<Value> {
    let scope = selection.scope(workspace)?;
    let sources = workspace.logs().into_iter().flat_map(|logs| &logs.sources);
    let places = usual_places();
    let inputs = sources.filter(|source| places.iter().all(|place| **place != *source.path));
    let inputs: String = inputs.map(|source| format!(" {}", quoted(&*source.path))).collect();
    let view = AdviceView {
        advice: &workspace.advise(&scope)?,
        today: today(&scope.zone),
        arguments: inputs + &lasting_filters(&scope),
    };
    Ok(to_value(AdviceDigest::new(&view, selection.limit.unwrap_or(5)))?)
}

fn diff(workspace: &Workspace, arguments: DiffArguments) -> Result<Value> {
    let scope = arguments.scope(workspace)?;
    let operands = match (&arguments.at, &arguments.before, &arguments.after) {
        (Some(day), None, None) => Operand::around(day, &scope)?,
        (None, Some(before), Some(after)) => {
            [Operand::of_word(before, &scope)?, Operand::of_word(after, &scope)?]
        }
        _ => bail!("give `before` and `after`, or else `at`"),
    };
    Ok(to_value(DiffDigest::new(&workspace.diff(operands, &scope)?, arguments.limit.unwrap_or(8)))?)
}
