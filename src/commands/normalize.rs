use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use itertools::Itertools;
use turnscope_core::counted;
use turnscope_core::normalize::{self, Meta};
use turnscope_core::run::{Diagnostic, DiagnosticKind, Run};
use turnscope_import::{Detail, Source};

use crate::files;
use crate::input::{Pricing, Reading, choices, listing};
use crate::output::{self, quoted, tell};

/// Turn one run into a request that holds usage and identity, and no prompts
#[derive(Args)]
#[command(
    after_help = "Example:\n  turnscope normalize baseline.otlp.json --format genai --output baseline-trace.json"
)]
pub struct Normalize {
    /// An export, a log, a folder of them, or - for standard input
    input: PathBuf,
    /// The request to write
    #[arg(long, value_enum, default_value_t = Target::Trace)]
    to: Target,
    /// Write the request here, and what it cannot hold to FILE.meta.json
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// JSON is the only form; accepted so that every command takes it
    #[arg(long, hide = true)]
    json: bool,
    #[command(flatten)]
    pricing: Pricing,
    #[command(flatten)]
    one: OneRun,
}

#[derive(Clone, Copy, ValueEnum)]
enum Target {
    /// For `analyze`
    Trace,
    /// For `account`
    Events,
}

/// Flags that pick one run out of an input, without guessing.
#[derive(Args)]
pub struct OneRun {
    /// Include the tools that were chosen, with their targets replaced by labels
    #[arg(long, help_heading = "Reading")]
    tools: bool,
    /// The run to take, by its id or the start of it
    #[arg(long, value_name = "ID", help_heading = "Reading")]
    run: Option<String>,
    /// Take every trace and session in the input together, as one run
    #[arg(long, conflicts_with = "run", help_heading = "Reading")]
    all: bool,
    #[command(flatten)]
    pub reading: Reading,
}

impl OneRun {
    pub fn options(&self) -> normalize::Options {
        normalize::Options { tools: self.tools, assumptions: self.reading.assuming.assumptions() }
    }

    pub fn import(&self, source: &Source) -> Result<(Run, Vec<Diagnostic>)> {
        let import = self.reading.import(std::slice::from_ref(source), Detail::Full)?;
        let (name, traces) = (source.name(), import.choices.iter().filter(|choice| choice.is_selected).count());
        if traces > 1 && self.run.is_none() && !self.all {
            bail!(
                "{name} holds several traces or services. Choose one, or pass --all to take them as one run:\n{}",
                choices(&import)
            );
        }
        let run = match &self.run {
            Some(id) => find_run(import.runs, id)?,
            None if import.runs.len() > 1 && !self.all => {
                let runs = import.runs.iter().sorted_by_key(|run| std::cmp::Reverse(run.last_ms()));
                let lines = runs.map(|run| {
                    format!("--run {}  ({}, {})", quoted(&*run.id), run.agent, counted(run.calls().count(), "call"))
                });
                bail!("{name} holds several runs. Choose one, or pass --all to take them as one:\n{}", listing(lines));
            }
            None => Run::join(import.runs).with_context(|| format!("{name} holds no model call"))?,
        };
        Ok((run, import.diagnostics))
    }
}

/// The run with this id, or else the only one whose id starts so.
pub fn find_run(mut runs: Vec<Run>, id: &str) -> Result<Run> {
    let has_exact = runs.iter().any(|run| &*run.id == id);
    runs.retain(|run| if has_exact { &*run.id == id } else { run.id.starts_with(id) });
    match runs.len() {
        0 => bail!("there is no run `{id}`; `turnscope usage --by run` lists them"),
        1 => Ok(runs.remove(0)),
        _ => bail!(
            "several runs start with `{id}`:\n{}",
            listing(runs.iter().map(|run| format!("{} ({})", run.id, run.agent)))
        ),
    }
}

/// A request would pass such a sum off as one call.
pub fn require_single_calls(run: &Run) -> Result<()> {
    ensure!(
        run.calls().all(|call| call.lump.is_none()),
        "this run records totals and not each call, which no request can say; `account` and `report` take it locally"
    );
    Ok(())
}

impl Normalize {
    pub fn run(self) -> Result<()> {
        files::protect(self.output.as_deref(), [&self.input])?;
        let source = files::open(&self.input)?;
        let (run, diagnostics) = self.one.import(&source)?;
        let (conflicts, others): (Vec<_>, Vec<_>) =
            diagnostics.iter().partition(|found| found.kind == DiagnosticKind::Conflict);
        if !conflicts.is_empty() {
            let lines = listing(conflicts.iter().map(|conflict| conflict.message.clone()));
            bail!(
                "{} has conflicting records of one call. Choose one instrumentation with --scope, or see `usage`, which goes on:\n{lines}",
                source.name()
            );
        }
        others.iter().for_each(|diagnostic| tell(&format!("note: {diagnostic}")));

        require_single_calls(&run)?;
        let (options, rates, path) = (self.one.options(), self.pricing.load()?, self.output.as_deref());
        let next = match self.to {
            Target::Trace => {
                let mut trace = normalize::to_trace(&run, options).with_context(|| source.name())?;
                if rates.currency().is_some() {
                    trace.pricing = super::operate::three_rates(&trace, Some(&run), &rates);
                }
                output::deliver(path, &trace).map(|()| "analyze")?
            }
            Target::Events => {
                output::deliver(path, &normalize::to_events(&run, options, &rates)?).map(|()| "account")?
            }
        };
        if let Some(path) = path.filter(|path| path.is_file()) {
            let selection = self.one.reading.options(Detail::Full).selection;
            files::write(
                &path.with_added_extension("meta.json"),
                &files::pretty(&Meta::new(&run, options, selection)),
            )?;
            tell(&format!("Wrote {}. Next: turnscope {next} {}", counted(run.calls().count(), "call"), quoted(path)));
        }
        Ok(())
    }
}
