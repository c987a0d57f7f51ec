//! The flags that say what to read, and what may be assumed about it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use clap::builder::PossibleValuesParser;

use turnscope_app::{FailedCalls, Logs, MissingCache, Pick};
use turnscope_core::run::Assumptions;

use turnscope_import::{Convention, Options, Selection, format_names, producer_named};

use crate::output::quoted;
use crate::words::word;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Reading")]
pub struct Reading {
    /// Read the input as this format. genai and openinference also choose among an OTLP export's
    /// spans
    #[arg(
        long,
        value_parser = PossibleValuesParser::new(
            ["genai", "openinference"].into_iter().chain(format_names())
        ),
    )]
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
    #[arg(long, value_name = "AS", value_parser = word::<MissingCache>())]
    pub missing_cache: Option<MissingCache>,
    /// Assume that a failed call without usage was not billed
    #[arg(long, value_name = "AS", value_parser = word::<FailedCalls>())]
    pub failed_calls: Option<FailedCalls>,
}

/// Flags that pick one run out of an input, without guessing.
#[derive(Args)]
pub struct OneRun {
    /// Include the tools that were chosen, with their targets replaced by labels
    #[arg(long, help_heading = "Reading")]
    pub tools: bool,
    /// The run to take, by its id or the start of it
    #[arg(long, value_name = "ID", help_heading = "Reading")]
    run: Option<String>,
    /// Take every trace and session in the input together, as one run
    #[arg(long, conflicts_with = "run", help_heading = "Reading")]
    all: bool,
    #[command(flatten)]
    pub reading: Reading,
}

impl Assuming {
    pub fn assumptions(&self) -> Assumptions {
        turnscope_app::assumptions(self.missing_cache, self.failed_calls)
    }
}

impl Reading {
    /// These flags as they were given.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let Assumptions { missing_cache_is_zero, failed_calls_are_unbilled } =
            self.assuming.assumptions();
        let given = [
            ("format", self.format.as_deref()),
            ("trace-id", self.trace_id.as_deref()),
            ("service", self.service.as_deref()),
            ("scope", self.scope.as_deref()),
            ("missing-cache", missing_cache_is_zero.then_some("zero")),
            ("failed-calls", failed_calls_are_unbilled.then_some("unbilled")),
        ];
        given.into_iter().filter_map(|(flag, value)| Some(format!("--{flag} {}", quoted(value?))))
    }

    pub fn logs(&self, inputs: &[PathBuf]) -> Result<Logs> {
        let (format, convention) = match self.format.as_deref() {
            Some("genai") => (Some("otlp"), Some(Convention::GenAi)),
            Some("openinference") => (Some("otlp"), Some(Convention::OpenInference)),
            other => (other, None),
        };
        let options = Options {
            format: format.and_then(producer_named).map(|producer| producer.name),
            selection: Selection {
                trace_id: self.trace_id.clone(),
                service: self.service.clone(),
                scope: self.scope.clone(),
                convention,
            },
            assumptions: self.assuming.assumptions(),
            ..Options::default()
        };
        Logs::open(inputs, options)
    }
}

impl OneRun {
    pub fn pick(&self) -> Pick {
        match &self.run {
            Some(id) => Pick::Id(id.clone()),
            None if self.all => Pick::All,
            None => Pick::Only,
        }
    }
}

/// Whether an argument is a file or a folder, where it could also name a run or a period. One that
/// only looks like a path counts too, so that its error says that it is missing.
pub fn is_path(word: &Path) -> bool {
    let text = word.to_string_lossy();
    let has_extension = word.extension().is_some() && !text.contains("..");
    word.exists() || text == "-" || text.contains(['/', '\\']) || has_extension
}
