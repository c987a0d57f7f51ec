//! The command line. It reads files and flags, calls the libraries, and writes what they return.

mod commands;
mod documents;
mod help;
mod input;
mod output;
mod pricing;
mod progress;
mod remote;
mod selecting;
mod words;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use commands::{
    advise, compare, diff, first_screen, limits, mcp, measure, normalize, operate, rates, record,
    report, runs, serve, statusline, study, sync, usage, view,
};

/// The profiler and regression gate for AI agents: what a run cost, where that went, and whether a
/// change made it cheaper without making it worse.
#[derive(Parser)]
#[command(name = "turnscope", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

const EXAMPLES: &str = "Examples:
  turnscope                     the last 30 days
  turnscope runs --since 7d
  turnscope diff 2026-10 2026-11

Exit status: 0 on success and 2 on an error. With --check: 0 within budget, 1 regression, 2 neither.";

#[derive(Subcommand)]
enum Command {
    #[command(alias = "sessions")]
    Runs(runs::Runs),
    Report(report::Report),
    Advise(advise::Advise),
    Diff(diff::Diff),
    Usage(usage::Usage),
    View(view::View),
    Sync(sync::Sync),
    Rates(rates::Rates),
    Statusline(statusline::Statusline),
    Limits(limits::Limits),
    Normalize(normalize::Normalize),
    Analyze(operate::Analyze),
    Account(operate::Account),
    Measure(measure::Measure),
    Compare(compare::Compare),
    /// Declare an experiment, record its trials, and judge it
    #[command(subcommand, after_help = "Example:\n  turnscope study compare my-study --check")]
    Study(study::Command),
    Record(record::RecordCommand),
    Serve(serve::Serve),
    Mcp(mcp::Mcp),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(turnscope completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let matches = help::grouped(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let outcome = cli.command.map_or_else(|| first_screen::run().map(|()| ExitCode::SUCCESS), run);
    outcome.unwrap_or_else(|error| {
        output::tell(&format!("error: {error:#}"));
        ExitCode::from(2)
    })
}

fn run(command: Command) -> anyhow::Result<ExitCode> {
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Runs(command) => command.run().map(done),
        Command::Advise(command) => command.run().map(done),
        Command::Diff(command) => command.run().map(done),
        Command::Report(command) => command.run().map(done),
        Command::Usage(command) => command.run(),
        Command::Statusline(command) => command.run().map(done),
        Command::Limits(command) => command.run().map(done),
        Command::View(command) => command.run().map(done),
        Command::Sync(command) => command.run().map(done),
        Command::Rates(command) => command.run().map(done),
        Command::Normalize(command) => command.run().map(done),
        Command::Analyze(command) => command.run().map(done),
        Command::Account(command) => command.run().map(done),
        Command::Measure(command) => command.run().map(done),
        Command::Compare(command) => command.run(),
        Command::Study(command) => command.run(),
        Command::Record(command) => command.run(),
        Command::Serve(command) => command.run().map(done),
        Command::Mcp(command) => command.run().map(done),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "turnscope", &mut script);
            output::print(&script).map(done)
        }
    }
}
