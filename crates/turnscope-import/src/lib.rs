//! Turns producers' files into runs. One module knows each producer, and none knows a price or an output format.
//!
//! Damage is ordinary here: an import gives what it could read, together with what it could not.

mod discover;
mod job;
mod otlp;
mod provider;
mod read;
mod requests;
mod tools;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use itertools::Itertools;
use turnscope_core::run::{Assumptions, Damage, Diagnostic, Run};

pub use discover::recognise;
pub use job::Progress;
use job::{Fault, Job};
pub use otlp::{ATTRIBUTE_TABLE, Choice, Convention, Selection};
use read::glimpse::Glimpse;
pub use read::source::Source;

/// Every importer. The first to recognise a file reads it.
pub static FORMATS: &[Format] = &[otlp::FORMAT, requests::TRACE, requests::EVENTS];

pub struct Format {
    pub name: &'static str,
    recognises: fn(&Clue) -> bool,
    /// Takes all of the format's files at once, since they may repeat each other's calls.
    import: fn(&[Source], &Job) -> Vec<Run>,
}

/// What a format is recognised by.
enum Clue<'a> {
    /// The start of the file, after decompression.
    Bytes(&'a [u8]),
    /// One of the file's first JSON records.
    Record(&'a Glimpse),
}

/// Both give the same calls.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Detail {
    /// Only what totals need, which is far less to parse.
    #[default]
    Totals,
    /// Also each call's context: tools, results, messages and times.
    Full,
}

#[derive(Clone)]
pub struct Options {
    pub detail: Detail,
    /// Read named files as this, and pass over other formats in folders.
    pub format: Option<&'static Format>,
    pub selection: Selection,
    pub assumptions: Assumptions,
    /// A file of lines that is larger than this is read by several threads.
    pub part_bytes: u64,
    pub progress: Arc<Progress>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            detail: Detail::Totals,
            format: None,
            selection: Selection::default(),
            assumptions: Assumptions::default(),
            part_bytes: 4 << 20,
            progress: Arc::default(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Import {
    pub runs: Vec<Run>,
    pub diagnostics: Vec<Diagnostic>,
    /// The traces and services that a [`Selection`] can choose among.
    pub choices: Vec<Choice>,
    /// How many files were recognised as logs.
    pub files: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("{file}{}: {message}", line.map_or(String::new(), |line| format!(", line {line}")))]
pub struct Error {
    file: String,
    line: Option<u64>,
    message: String,
}

impl Error {
    fn unreadable(source: &Source, Fault { line, message }: Fault) -> Self {
        Self { file: source.name(), line, message }
    }

    fn unrecognised(source: &Source) -> Self {
        let content = source.head(1 << 20).unwrap_or_default();
        let is_json = matches!(content.trim_ascii_start().first(), Some(b'{' | b'['));
        let broken =
            serde_json::Deserializer::from_slice(&content).into_iter::<serde::de::IgnoredAny>().find_map(Result::err);
        let message = match broken.filter(|error| is_json && !(error.is_eof() && content.len() == 1 << 20)) {
            _ if content.trim_ascii().is_empty() => "it is empty".into(),
            _ if content.get(1) == Some(&0) && content.get(3) == Some(&0) => {
                "it looks like UTF-16 with no byte order mark; save it as UTF-8".into()
            }
            Some(error) => format!("not valid JSON: {error}"),
            None => format!(
                "its content is in none of the formats that TurnScope reads ({}); `--format` names one",
                FORMATS.iter().map(|format| format.name).join(", ")
            ),
        };
        Self::unreadable(source, Fault::new(message))
    }
}

/// Reads files and folders. A named file that gives nothing is an error; any other damage is a diagnostic.
pub fn import(inputs: &[Source], options: &Options) -> Result<Import, Error> {
    let job = Job::new(options);
    let logs = discover::discover(inputs, &job)?;
    options.progress.total.fetch_add(logs.iter().map(|(_, source)| source.size).sum(), Ordering::Relaxed);
    let files = logs.len();
    let mut by_format = logs.into_iter().map(|(format, source)| (format.name, source)).into_group_map();
    let mut runs = Vec::new();
    for format in FORMATS {
        if let Some(sources) = by_format.remove(format.name) {
            runs.extend((format.import)(&sources, &job));
        }
    }
    let mut notes = job.take_notes();
    for (source, fault) in notes.lost.drain(..).sorted_by(|a, b| a.0.path.cmp(&b.0.path)) {
        if inputs.iter().any(|input| input.path == source.path) {
            return Err(Error::unreadable(&source, fault));
        }
        runs.push(Run {
            id: source.stem().into(),
            agent: "unknown".into(),
            damage: vec![Damage::default()],
            ..Run::default()
        });
        job.unreadable(&source, fault);
    }
    for call in runs.iter_mut().flat_map(|run| &mut run.threads).flat_map(|thread| &mut thread.calls) {
        options.assumptions.apply(call);
    }
    let diagnostics = notes.diagnostics.into_iter().chain(job.take_notes().diagnostics).sorted().dedup().collect();
    Ok(Import { runs, diagnostics, choices: notes.choices, files })
}
