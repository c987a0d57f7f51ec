//! The flags that say what to read, and how to price it.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use clap::builder::PossibleValuesParser;
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use turnscope_core::counted;
use turnscope_core::rates::{self, Rates};
use turnscope_core::run::Assumptions;
use turnscope_import::{Convention, Detail, FORMATS, Import, Options, Progress, Selection, Source};

use crate::files;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// Read the input as this format. genai and openinference also choose among an OTLP export's spans
    #[arg(long, value_parser = PossibleValuesParser::new(["genai", "openinference", "atif"].into_iter().chain(FORMATS.iter().map(|format| format.name))))]
    pub format: Option<String>,
    /// Only this trace of an OTLP export
    #[arg(long, value_name = "ID")]
    trace_id: Option<String>,
    /// Only this service of an OTLP export
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Only the model spans of this instrumentation scope
    #[arg(long, value_name = "NAME")]
    scope: Option<String>,
    #[command(flatten)]
    pub assuming: Assuming,
}

#[derive(Args, Clone, Default)]
pub struct Assuming {
    /// Assume that a missing cache count is zero, as it is for producers that leave zeros out
    #[arg(long, value_parser = ["unknown", "zero"], value_name = "AS")]
    missing_cache: Option<String>,
    /// Assume that a failed call without usage was not billed
    #[arg(long, value_parser = ["unknown", "unbilled"], value_name = "AS")]
    failed_calls: Option<String>,
}

impl Assuming {
    pub fn from_words(missing_cache: Option<&str>, failed_calls: Option<&str>) -> Result<Self> {
        ensure!(matches!(missing_cache, None | Some("unknown" | "zero")), "missing_cache is unknown or zero");
        ensure!(matches!(failed_calls, None | Some("unknown" | "unbilled")), "failed_calls is unknown or unbilled");
        Ok(Self { missing_cache: missing_cache.map(String::from), failed_calls: failed_calls.map(String::from) })
    }

    pub fn assumptions(&self) -> Assumptions {
        Assumptions {
            missing_cache_is_zero: self.missing_cache.as_deref() == Some("zero"),
            failed_calls_are_unbilled: self.failed_calls.as_deref() == Some("unbilled"),
        }
    }
}

impl Reading {
    pub fn options(&self, detail: Detail) -> Options {
        let (format, convention) = match self.format.as_deref() {
            Some("genai") => (Some("otlp"), Some(Convention::GenAi)),
            Some("openinference") => (Some("otlp"), Some(Convention::OpenInference)),
            Some("atif") => (Some("harbor"), None),
            other => (other, None),
        };
        Options {
            detail,
            format: FORMATS.iter().find(|known| Some(known.name) == format),
            selection: Selection {
                trace_id: self.trace_id.clone(),
                service: self.service.clone(),
                scope: self.scope.clone(),
                convention,
            },
            assumptions: self.assuming.assumptions(),
            ..Options::default()
        }
    }

    /// Reads the inputs, and explains itself when they hold nothing.
    pub fn import(&self, sources: &[Source], detail: Detail) -> Result<Import> {
        let options = self.options(detail);
        let import = with_progress(&options.progress, || turnscope_import::import(sources, &options))?;
        let names = || sources.iter().map(Source::name).join(", ");
        if import.files() == 0 && import.runs.is_empty() {
            return Err(no_logs(sources));
        }
        if import.runs.is_empty() && !import.choices.is_empty() {
            bail!(
                "no model call in {} fits --format, --trace-id, --service and --scope. It holds:\n{}",
                names(),
                choices(&import)
            );
        }
        Ok(import)
    }
}

pub fn no_logs(sources: &[Source]) -> anyhow::Error {
    anyhow::anyhow!(
        "no logs were found. TurnScope looked in:\n{}\nName a file or folder of agent logs, OpenTelemetry exports or evaluation \
         results. If an agent keeps its logs elsewhere, set CLAUDE_CONFIG_DIR, CODEX_HOME, GEMINI_CLI_HOME or OPENCODE_DB.",
        listing(sources.iter().map(Source::name))
    )
}

/// The inputs, or without any, the places where the coding agents keep their logs.
pub fn open_all(paths: &[PathBuf]) -> Result<Vec<Source>> {
    if paths.is_empty() {
        return Ok(turnscope_import::usual_places().into_iter().map(Source::file).collect());
    }
    paths.iter().map(|path| files::open(path)).collect()
}

/// The first few of a long list, a line each.
pub fn listing(lines: impl ExactSizeIterator<Item = String>) -> String {
    let more =
        lines.len().checked_sub(20).filter(|&more| more > 0).map(|more| format!("and {}", counted(more, "other")));
    lines.take(20).chain(more).map(|line| format!("  {line}")).join("\n")
}

pub fn choices(import: &Import) -> String {
    listing(import.choices.iter().map(|choice| {
        let scopes = if choice.scopes.is_empty() {
            String::new()
        } else {
            format!("  (--scope {})", choice.scopes.iter().join(" or "))
        };
        format!("--trace-id {} --service {}{scopes}", choice.trace_id, crate::output::quoted(&*choice.service))
    }))
}

/// Shows a bar on a terminal once the work has taken a second.
pub fn with_progress<T>(progress: &Progress, work: impl FnOnce() -> T) -> T {
    if !std::io::stderr().is_terminal() {
        return work();
    }
    let (working, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let is_working =
                |wait| finished.recv_timeout(Duration::from_millis(wait)) == Err(mpsc::RecvTimeoutError::Timeout);
            if is_working(1000) {
                let style = ProgressStyle::with_template("Reading {wide_bar} {bytes} of {total_bytes}")
                    .expect("the template is valid");
                let bar = ProgressBar::no_length().with_style(style);
                while is_working(100) {
                    bar.set_length(progress.total.load(Ordering::Relaxed));
                    bar.set_position(progress.done.load(Ordering::Relaxed));
                }
                bar.finish_and_clear();
            }
        });
        let outcome = work();
        drop(working);
        outcome
    })
}

#[derive(Args, Clone, Default)]
pub struct Pricing {
    /// A rate catalog, a genai-prices data file, or `list` for public list prices. Repeat it to layer them: later ones
    /// win [env: TURNSCOPE_RATES, separated like PATH]
    #[arg(long, value_name = "FILE|list", help_heading = "Pricing")]
    pub rates: Vec<PathBuf>,
}

impl Pricing {
    pub fn load(&self) -> Result<Rates> {
        let variable = std::env::var_os("TURNSCOPE_RATES").unwrap_or_default();
        let from_environment: Vec<_> =
            std::env::split_paths(&variable).filter(|path| !path.as_os_str().is_empty()).collect();
        let (paths, origin) =
            if self.rates.is_empty() { (&from_environment, "TURNSCOPE_RATES") } else { (&self.rates, "--rates") };
        let source = |path: &PathBuf| {
            if path == Path::new("list") {
                return Ok(rates::Source::built_in());
            }
            let file = files::open(path)?;
            rates::Source::parse(&files::read(&file)?).with_context(|| file.name())
        };
        paths.iter().map(source).collect::<Result<_>>().and_then(|sources| Ok(Rates::new(sources)?)).context(origin)
    }

    /// Whether these rates take the place of those that a request has itself. The environment's never do.
    pub fn replaces(&self, has_own: bool, loaded: &Rates) -> bool {
        !self.rates.is_empty() || (!has_own && loaded.currency().is_some())
    }
}
