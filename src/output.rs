//! Where a result goes, and in what form.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use clap::builder::TypedValueParser;
use itertools::Itertools;
use serde::Serialize;
use terminal_size::{Height, Width, terminal_size_of};
use turnscope_core::counted;
use turnscope_core::measurement::Verdict;
use turnscope_core::run::Diagnostic;
use turnscope_render::pages::Page;
pub use turnscope_render::quoted;
use turnscope_render::{Document, Render, ToPage, printable};

use turnscope_app::files;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

#[derive(Args, Default)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Also write a file, in the form that its extension names: .json, .md, .csv, .html or .txt
    #[arg(
        long,
        short,
        value_name = "FILE",
        value_parser = clap::builder::PathBufValueParser::new().try_map(writable),
    )]
    pub output: Option<PathBuf>,
}

/// For a command whose result is JSON for another command.
#[derive(Args)]
pub struct JsonOutput {
    /// Write the JSON here instead of printing it
    #[arg(long = "output", short = 'o', value_name = "FILE")]
    pub path: Option<PathBuf>,
    /// Accepted as it is by the commands that have other forms
    #[arg(long, hide = true)]
    json: bool,
}

impl JsonOutput {
    pub fn protect(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        files::protect(self.path.as_deref(), inputs)
    }

    /// Returns the file, if it went to one that a next command can read.
    pub fn deliver(&self, value: &impl Serialize) -> Result<Option<&Path>> {
        deliver_bytes(self.path.as_deref(), &files::pretty(value))?;
        Ok(self.path.as_deref().filter(|path| path.is_file() && !is_standard_output(path)))
    }
}

/// A name without an extension, such as a pipe's, gets JSON.
fn writable(path: PathBuf) -> Result<PathBuf, &'static str> {
    let known = ["json", "md", "markdown", "csv", "html", "htm", "txt", "folded"];
    let is_known = path
        .extension()
        .is_none_or(|given| known.iter().any(|known| given.eq_ignore_ascii_case(known)));
    is_known.then_some(path).ok_or("the name must end in .json, .md, .csv, .html or .txt")
}

impl Output {
    pub fn protect(&self, inputs: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<()> {
        files::protect(self.output.as_deref(), inputs)
    }

    pub fn extension(&self) -> Option<String> {
        self.output
            .as_ref()?
            .extension()
            .map(|extension| extension.to_string_lossy().to_lowercase())
    }

    /// `advise` adds what only this command knows to the readable form on standard output, such as
    /// the next step.
    pub fn emit<R: Render + ToPage + Serialize>(
        &self,
        report: &R,
        advise: impl FnOnce(&mut Document),
    ) -> Result<()> {
        self.emit_with(report, || report.document(), || report.page(), advise)
    }

    /// Whether the result goes to a program or a spreadsheet, and not only to a reader.
    pub fn is_data(&self) -> bool {
        let is_for_reading =
            matches!(self.extension().as_deref(), Some("md" | "markdown" | "txt" | "html" | "htm"));
        self.json || (self.output.is_some() && !is_for_reading)
    }

    pub fn wants_page(&self) -> bool {
        matches!(self.extension().as_deref(), Some("html" | "htm"))
    }

    pub fn emit_with<R: Render + Serialize>(
        &self,
        report: &R,
        document: impl Fn() -> Document,
        page: impl FnOnce() -> Page,
        advise: impl FnOnce(&mut Document),
    ) -> Result<()> {
        if let Some(path) = &self.output {
            let bytes = match self.extension().as_deref() {
                Some("md" | "markdown") => document().markdown().into_bytes(),
                _ if self.wants_page() => page().html(&[]).into_bytes(),
                Some("csv") => report.sheet().csv(),
                Some("txt") => anstream::adapter::strip_str(&document().terminal(None))
                    .to_string()
                    .into_bytes(),
                _ => files::pretty(report),
            };
            if is_standard_output(path) {
                return print(&bytes);
            }
            files::write(path, &bytes)?;
        }
        if self.json {
            return print(&files::pretty(report));
        }
        let mut document = document();
        advise(&mut document);
        show(&document)
    }
}

fn is_standard_output(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

/// `anstream` drops the styles for a pipe, a dumb terminal or NO_COLOR.
pub fn show(document: &Document) -> Result<()> {
    send(
        anstream::stdout().lock(),
        document.terminal(width(terminal_size_of(io::stdout()))).as_bytes(),
    )
}

/// On standard error, where standard output belongs to another program.
pub fn show_aside(document: &Document) -> Result<()> {
    send(
        anstream::stderr().lock(),
        document.terminal(width(terminal_size_of(io::stderr()))).as_bytes(),
    )
}

/// How many columns a line may take, where anything says so.
pub fn columns() -> Option<usize> {
    width(terminal_size::terminal_size())
}

/// Takes the place of what a terminal shows, as far as it has room. A pipe gets it whole. False
/// once the reader has gone.
pub fn redraw(document: &Document) -> Result<bool> {
    let size = terminal_size_of(io::stdout());
    let text = document.terminal(width(size));
    let rows = size.map_or(usize::MAX, |(_, Height(rows))| usize::from(rows).saturating_sub(1));
    if size.is_some() {
        print(CLEAR_SCREEN.as_bytes())?;
    }
    Ok(writeln!(anstream::stdout(), "{}", text.lines().take(rows).join("\n")).is_ok())
}

fn width(size: Option<(Width, Height)>) -> Option<usize> {
    let stated = std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok());
    stated.or(size.map(|(width, _)| usize::from(width.0))).map(|width| width.max(20))
}

/// To a file, or else to standard output.
pub fn deliver_bytes(path: Option<&Path>, bytes: &[u8]) -> Result<()> {
    path.filter(|path| !is_standard_output(path))
        .map_or_else(|| print(bytes), |path| files::write(path, bytes))
}

pub fn print(bytes: &[u8]) -> Result<()> {
    send(io::stdout().lock(), bytes)
}

fn send(mut out: impl Write, bytes: &[u8]) -> Result<()> {
    match out.write_all(bytes).and_then(|()| out.flush()) {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

/// The first few of the things that an import noticed.
pub fn tell_notes(diagnostics: &[Diagnostic]) {
    diagnostics.iter().take(10).for_each(|diagnostic| tell(&format!("note: {diagnostic}")));
    if let Some(more @ 1..) = diagnostics.len().checked_sub(10) {
        tell(&format!(
            "and {}; `turnscope usage --json` lists them all",
            counted(more, "other note")
        ));
    }
}

/// A message on standard error, which may quote a log.
pub fn tell(message: &str) {
    for line in message.lines() {
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}

#[derive(Args)]
pub struct Check {
    /// Exit 0 within budget, 1 on a regression, and 2 when the evidence shows neither
    #[arg(long)]
    pub check: bool,
}

impl Check {
    pub fn exit_code(&self, verdict: Verdict) -> ExitCode {
        ExitCode::from(match verdict {
            _ if !self.check => 0,
            Verdict::WithinBudget => 0,
            Verdict::Regression => 1,
            Verdict::InsufficientEvidence => 2,
        })
    }
}
