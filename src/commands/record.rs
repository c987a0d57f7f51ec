use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use tempfile::{NamedTempFile, TempPath};
use turnscope_app::files;
use turnscope_core::rates::Rates;
use turnscope_core::run::{Damage, Run};
use turnscope_core::selection::Scope;
use turnscope_core::usage::{Key, summarize_by};
use turnscope_import::{Import, Options, Producer, Source};
use turnscope_render::Render;
use turnscope_server::Receiver;
use turnscope_study::telemetry::CommandLine;
use turnscope_study::{process, telemetry};

use crate::input::Assuming;
use crate::output::{self, quoted, tell};
use crate::pricing::Pricing;

const EXPORTED_NOTHING: &str = "The command exported nothing, so what it used is unknown. It \
    needs OpenTelemetry instrumentation and an OTLP exporter.";

/// Run a command, capture its OpenTelemetry export, and print its bill
#[derive(Args)]
#[command(
    after_help = "Example:\n  turnscope record --output run.jsonl -- python agent.py\n\nIt exits \
        as the command did. The bill goes to standard error."
)]
pub struct RecordCommand {
    /// Where to save the export, as OTLP/JSON Lines [default: run-<time>.otlp.jsonl]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    pricing: Pricing,
    #[command(flatten)]
    assuming: Assuming,
    /// The command and its arguments
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

/// Takes its name with the first batch. So it survives a kill, and a command that exports nothing
/// replaces no file.
struct Export {
    file: File,
    path: PathBuf,
    unnamed: Option<TempPath>,
    is_begun: Arc<AtomicBool>,
}

impl Export {
    fn new(path: &Path) -> io::Result<Self> {
        let (file, unnamed) = if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            (File::create(path)?, None)
        } else {
            // An export can hold prompts, and only its owner can read a temporary file.
            let (file, unnamed) =
                NamedTempFile::with_prefix_in(".turnscope-", files::folder_of(path))?.into_parts();
            (file, Some(unnamed))
        };
        Ok(Self { file, path: path.into(), unnamed, is_begun: Arc::default() })
    }
}

impl Write for Export {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Some(unnamed) = self.unnamed.take() {
            unnamed.persist(&self.path)?;
        }
        self.is_begun.store(true, Ordering::Relaxed);
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl RecordCommand {
    pub fn run(self) -> Result<ExitCode> {
        files::protect(self.output.as_deref(), &self.pricing.rates)?;
        let rates = self.pricing.choice().load_or_list()?;
        let now = TimeZone::system().to_datetime(Timestamp::now());
        let path = self.output.clone().unwrap_or_else(|| {
            format!("run-{}.otlp.jsonl", now.strftime("%Y%m%d-%H%M%S%3f")).into()
        });
        let export =
            Export::new(&path).with_context(|| format!("cannot write {}", path.display()))?;
        let has_exported = export.is_begun.clone();
        let receiver = Receiver::start(export)?;
        let line = CommandLine::new(&self.command);
        let started = Timestamp::now();
        let mut command = line.command(receiver.address);
        let _wrappers = telemetry::export_to(&mut command, receiver.address)?;
        let code = process::run_attached(&mut command)
            .with_context(|| format!("cannot run {}", self.command[0].display()))?;
        let lost = receiver.finish().err();
        let billed = if let Some(agent) = line.agent().filter(|agent| agent.export.is_none()) {
            self.bill_from_log(agent, started, &rates)
        } else if has_exported.load(Ordering::Relaxed) {
            self.bill(&path, &rates, lost.is_some())
        } else {
            tell(EXPORTED_NOTHING);
            Ok(())
        };
        // The command's own exit code matters more than the bill.
        billed.unwrap_or_else(|error| tell(&format!("There is no bill: {error:#}")));
        lost.into_iter().for_each(|error| tell(&format!("warning: {error}")));
        Ok(ExitCode::from(code))
    }

    fn bill(&self, export: &Path, rates: &Rates, is_damaged: bool) -> Result<()> {
        ensure!(export.is_file(), "{} cannot be read back", export.display());
        let mut import = self.import(&[export.into()], None)?;
        ensure!(
            !import.runs.is_empty(),
            "{} holds no model call, so what the command used is unknown",
            export.display()
        );
        if is_damaged && import.runs[0].damage.is_empty() {
            import.runs[0].damage.push(Damage::default());
        }
        let next = format!(
            "turnscope report {}{}",
            quoted(export),
            if import.runs.len() > 1 { " --all" } else { "" }
        );
        self.show(import, rates, next)
    }

    /// OpenCode 2 exports no counts, and version 1 can exit before it has exported its last calls.
    /// Their log has them.
    fn bill_from_log(&self, agent: &Producer, started: Timestamp, rates: &Rates) -> Result<()> {
        let name = agent.name;
        let mut import = self.import(&agent.usual_places(), Some(name))?;
        let here = std::env::current_dir()?;
        let started_ms = Some(started.as_millisecond());
        for run in &mut import.runs {
            run.threads
                .iter_mut()
                .for_each(|thread| thread.calls.retain(|call| call.at_ms >= started_ms));
            run.refusals.retain(|refusal| refusal.at_ms >= started_ms);
        }
        let is_here = |run: &Run| {
            run.project.as_deref().is_some_and(|project| Path::new(project).starts_with(&here))
        };
        import.runs.retain(|run| is_here(run) && run.calls().next().is_some());
        let run = import.runs.first().with_context(|| {
            format!("{name} logged no call in this folder, so what it used is unknown")
        })?;
        let next = format!("turnscope report --run {}", quoted(&*run.id));
        tell(&format!(
            "This bill is from {name}'s own log: the calls that it made in this folder while the \
             command ran."
        ));
        self.show(import, rates, next)
    }

    fn import(&self, paths: &[PathBuf], format: Option<&'static str>) -> Result<Import> {
        let sources: Vec<_> = paths.iter().cloned().map(Source::file).collect();
        let assumptions = self.assuming.assumptions();
        let files_are_closed = true;
        let options = Options { format, assumptions, files_are_closed, ..Options::default() };
        Ok(turnscope_import::import(&sources, &options)?)
    }

    fn show(&self, import: Import, rates: &Rates, next: String) -> Result<()> {
        let assumptions = self.assuming.assumptions();
        let scope = Scope { assumptions, ..Scope::everything() };
        let mut document =
            summarize_by(&[Key::Model], &import.runs, &scope, rates, &import.diagnostics)
                .document();
        document.command("To see where it went:", next);
        output::show_aside(&document)
    }
}
