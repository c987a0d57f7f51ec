//! Turns producers' files into runs. One module knows each producer, and none knows a price or an output format.
//!
//! Damage is ordinary here: an import gives what it could read, together with what it could not.

#[macro_use]
mod read;

mod agents;
mod changes;
mod discover;
mod evals;
mod job;
mod otlp;
mod provider;
mod requests;
mod tools;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use turnscope_core::run::{Assumptions, Diagnostic, DiagnosticKind, Name, Run};

pub use changes::import_changes;
pub use discover::recognise;
pub use evals::{Evaluation, Score, Trial, table};
pub use job::Progress;
use job::{Fault, Job};
pub use otlp::{ATTRIBUTE_TABLE, Choice, Convention, Selection};
use read::glimpse::Glimpse;
pub use read::source::Source;

/// Every importer. The first to recognise a file reads it.
pub static FORMATS: &[Format] = &[
    otlp::FORMAT,
    agents::claude::FORMAT,
    agents::codex::FORMAT,
    agents::gemini::FORMAT,
    agents::opencode::FORMAT,
    evals::inspect::FORMAT,
    evals::harbor::FORMAT,
    evals::mini_swe_agent::FORMAT,
    evals::promptfoo::FORMAT,
    requests::TRACE,
    requests::EVENTS,
];

pub struct Format {
    pub name: &'static str,
    recognises: fn(&Clue) -> bool,
    /// Takes all of the format's files at once, since they may repeat each other's calls.
    import: Reader<Run>,
    /// Where the producer keeps its logs, given the home folder.
    places: fn(&Path) -> Vec<PathBuf>,
    /// A file gives the same calls whether or not the format's other files are read with it.
    files_stand_alone: bool,
    /// For a harness: its results as trials.
    evaluate: Option<Reader<Evaluation>>,
}

type Reader<T> = fn(&[Source], &Job) -> Vec<T>;

impl Format {
    /// The fields that most formats leave as they are.
    const PLAIN: Self = Self {
        name: "",
        recognises: |_| false,
        import: |_, _| Vec::new(),
        places: |_| Vec::new(),
        files_stand_alone: false,
        evaluate: None,
    };

    fn sources(&self, logs: &[discover::Log]) -> Vec<Source> {
        logs.iter().filter(|(format, _)| format.name == self.name).map(|(_, source)| source.clone()).collect()
    }
}

/// Where the coding agents keep their logs, whether or not they are installed.
pub fn usual_places() -> Vec<PathBuf> {
    let home = std::env::home_dir().unwrap_or_default();
    FORMATS.iter().flat_map(|format| (format.places)(&home)).collect()
}

/// What a format is recognised by.
enum Clue<'a> {
    /// The start of the file, after decompression.
    Bytes(&'a [u8], &'a Source),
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

#[derive(Default)]
pub struct Import {
    pub runs: Vec<Run>,
    pub diagnostics: Vec<Diagnostic>,
    /// The traces and services that a [`Selection`] can choose among.
    pub choices: Vec<Choice>,
    logs: Vec<discover::Log>,
    origins: Vec<(Name, Source)>,
    /// The keys of the files that gave nothing at all.
    lost: Vec<u64>,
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
        let is_json = source.starts_like_json();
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
    read(discover::discover(discover::files(inputs, &job), &job)?, &job)
}

/// Reads a harness's results as trials. A file that is lost would be a trial that is lost, so that is an error here.
pub fn evaluations(input: &Source) -> Result<(Vec<Evaluation>, Vec<Diagnostic>), Error> {
    let options = Options::default();
    let job = Job::new(&options);
    let logs = discover::discover(discover::files(std::slice::from_ref(input), &job), &job)?;
    let harnesses = FORMATS.iter().filter_map(|format| Some((format.evaluate?, format.sources(&logs))));
    let evaluations = harnesses
        .filter(|(_, sources)| !sources.is_empty())
        .flat_map(|(evaluate, sources)| evaluate(&sources, &job))
        .collect();
    let mut notes = job.take_notes();
    notes
        .lost
        .pop()
        .map_or(Ok((evaluations, notes.diagnostics)), |(source, fault)| Err(Error::unreadable(&source, fault)))
}

impl Import {
    /// Reads one of the runs again in full detail, from its own files alone.
    pub fn in_full(&self, run: &Run, options: &Options) -> Result<Run, Error> {
        let logs = self.logs_of(run).cloned().collect();
        let again = read(logs, &Job::new(&Options { detail: Detail::Full, ..options.clone() }))?;
        let mut full = again
            .runs
            .into_iter()
            .find(|found| (&found.id, &found.agent) == (&run.id, &run.agent))
            .unwrap_or_else(|| run.clone());
        // Without the other files, a fork would keep the calls that it copied, and miss their fuller counts.
        let made: HashMap<_, _> = run.calls().map(|call| (&call.id, call)).collect();
        for thread in &mut full.threads {
            thread.calls.retain_mut(|call| made.get(&call.id).map(|counted| call.absorb(counted)).is_some());
        }
        full.threads.retain(|thread| !thread.calls.is_empty());
        Ok(Run { refusals: run.refusals.clone(), damage: run.damage.clone(), ..full })
    }

    /// Without those about other runs' files.
    pub fn diagnostics_of(&self, run: &Run) -> Vec<Diagnostic> {
        let own: HashSet<_> = self.logs_of(run).map(|(_, source)| source.name()).collect();
        let is_own =
            |found: &&Diagnostic| !run.damage.is_empty() || found.file.as_ref().is_none_or(|file| own.contains(file));
        self.diagnostics.iter().filter(is_own).cloned().collect()
    }

    fn logs_of(&self, run: &Run) -> impl Iterator<Item = &discover::Log> {
        let own: HashSet<_> =
            self.origins.iter().filter(|(id, _)| *id == run.id).map(|(_, source)| &source.path).collect();
        let traced: HashSet<_> =
            self.origins.iter().filter(|_| own.is_empty()).map(|(_, source)| &source.path).collect();
        // Where an importer does not say which file holds which run, any of its files may.
        self.logs.iter().filter(move |(_, source)| {
            if own.is_empty() { !traced.contains(&source.path) } else { own.contains(&source.path) }
        })
    }

    /// How many files were recognised as logs.
    pub fn files(&self) -> usize {
        self.logs.len()
    }
}

fn read(logs: Vec<discover::Log>, job: &Job) -> Result<Import, Error> {
    job.options.progress.total.fetch_add(logs.iter().map(|(_, source)| source.size).sum(), Ordering::Relaxed);
    let mut runs = Vec::new();
    for format in FORMATS {
        let sources = format.sources(&logs);
        if !sources.is_empty() {
            runs = join_sources(runs, (format.import)(&sources, job), job);
        }
    }
    let mut notes = job.take_notes();
    let lost = notes.lost.iter().map(|(source, _)| source.key()).collect();
    for (source, fault) in notes.lost.drain(..).sorted_by(|a, b| a.0.path.cmp(&b.0.path)) {
        if source.is_named {
            return Err(Error::unreadable(&source, fault));
        }
        runs.push(Run {
            id: source.stem().into(),
            agent: "unknown".into(),
            damage: vec![source.damage()],
            ..Run::default()
        });
        job.unreadable(&source, fault);
    }
    for call in runs.iter_mut().flat_map(|run| &mut run.threads).flat_map(|thread| &mut thread.calls) {
        job.options.assumptions.apply(call);
    }
    let diagnostics = notes.diagnostics.into_iter().chain(job.take_notes().diagnostics).sorted().dedup().collect();
    Ok(Import { runs, diagnostics, choices: notes.choices, logs, origins: notes.origins, lost })
}

/// An agent's session log and its telemetry record the same calls under other ids. Of the two, the one with more counts.
fn join_sources(mut earlier: Vec<Run>, later: Vec<Run>, job: &Job) -> Vec<Run> {
    let sessions =
        earlier.iter().enumerate().filter(|(_, run)| run.agent.starts_with(later.first().map_or("", |run| &run.agent)));
    let sessions: HashMap<_, _> = sessions.map(|(position, run)| (run.id.clone(), position)).collect();
    let mut replaced = HashSet::default();
    for run in later {
        let ids = run.threads.iter().map(|thread| &thread.id).chain([&run.id]);
        let twins: HashSet<_> = ids.filter_map(|id| sessions.get(id).copied()).collect();
        if !twins.is_empty() {
            let message =
                "a session is in both a log and an OpenTelemetry export; only the one with more calls is counted";
            job.report(DiagnosticKind::Note, message.into());
        }
        if twins.iter().map(|&twin| earlier[twin].calls().count()).sum::<usize>() <= run.calls().count() {
            replaced.extend(twins);
            earlier.push(run);
        }
    }
    earlier.into_iter().enumerate().filter(|(position, _)| !replaced.contains(position)).map(|(_, run)| run).collect()
}
