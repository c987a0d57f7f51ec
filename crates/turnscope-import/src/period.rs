//! Reads only the files that can hold a period's calls, and those that are needed to judge them.
//!
//! A file that has not changed since before the period holds none of its calls. No later file can
//! be ruled out, since a fork may be all that is left of an earlier session.

use std::path::Path;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use rayon::iter::Either;
use rayon::prelude::*;
use turnscope_core::reconcile::Observation;
use turnscope_core::run::Name;

use crate::discover::discover;
use crate::file_state::state;
use crate::observe::observe;
use crate::producer::Log;
use crate::{Error, Job, Options, Producer, Source, producers};

/// A file's time may come from another clock than its records'.
const CLOCK_SLACK_MS: i64 = 3_600_000;

pub struct OldFile {
    source: Source,
    pub changed_ms: i64,
}

/// One producer's files.
#[derive(Default)]
pub struct Files {
    pub due: Vec<Source>,
    /// They may not have been opened, and so may be no logs.
    pub old: Vec<OldFile>,
    pub read: Vec<Source>,
}

/// Gives the source back unless it is too old to hold a call that is wanted.
fn by_age(source: Source, options: &Options) -> Either<Source, OldFile> {
    let is_wanted =
        || source.is_named || options.always_read.iter().any(|path| source.path.starts_with(path));
    match options.since_ms.and_then(|since_ms| Some((since_ms, source.changed_ms()?))) {
        Some((since_ms, changed_ms)) if changed_ms + CLOCK_SLACK_MS < since_ms && !is_wanted() => {
            Either::Right(OldFile { source, changed_ms })
        }
        _ => Either::Left(source),
    }
}

pub struct Sorted {
    /// The files that were opened, and the logs among those.
    pub opened: Vec<Arc<Path>>,
    pub logs: Vec<Log>,
    /// In the order of the producers.
    pub by_producer: Vec<Files>,
}

/// An old file in an agent's own folder is taken to be that agent's without opening it.
pub fn sort_out(files: Vec<Source>, job: &Job) -> Result<Sorted, Error> {
    let (mut due, mut old): (Vec<_>, Vec<_>) =
        files.into_par_iter().partition_map(|source| by_age(source, job.options));
    let mut sorted = Vec::new();
    for producer in producers() {
        let is_read = job.options.format.is_none_or(|format| format == producer.name);
        let places = if old.is_empty() || !is_read { Vec::new() } else { producer.usual_places() };
        let is_own =
            |file: &mut OldFile| places.iter().any(|place| file.source.path.starts_with(place));
        sorted.push(Files { old: old.extract_if(.., is_own).collect(), ..Files::default() });
    }
    due.extend(old.into_iter().map(|file| file.source));
    let opened = due.iter().map(|file| file.path.clone()).collect();
    let logs = discover(due, job)?;
    for (producer, files) in producers().zip(&mut sorted) {
        let sources = Log::sources_of(&logs, producer).into_par_iter();
        let (due, old): (_, Vec<_>) = sources.partition_map(|source| by_age(source, job.options));
        files.due = due;
        files.old.extend(old);
    }
    Ok(Sorted { opened, logs, by_producer: sorted })
}

impl Files {
    pub fn observe(&mut self, producer: &Producer, job: &Job) -> Result<Vec<Observation>, Error> {
        if !producer.files_stand_alone && !self.due.is_empty() {
            let others = self.old.drain(..).map(|file| file.source).collect();
            self.read = logs_among(others, producer, job)?;
            self.read.append(&mut self.due);
            self.read.sort_by(|a, b| a.path.as_os_str().cmp(b.path.as_os_str()));
            return Ok(observe_together(producer, &self.read, job));
        }
        let mut observations = Vec::new();
        while !self.due.is_empty() {
            observations.extend(observe(producer, &self.due, job));
            self.read.append(&mut self.due);
            if !self.old.is_empty() {
                let mut needs = Needs::of(&observations, &self.read, &self.old);
                needs.is_any_file |= job.options.needs_all_clones
                    && observations.iter().any(|one| one.run.repository.is_some());
                let needed = self.old.extract_if(.., |file| needs.takes(file));
                self.due = logs_among(needed.map(|file| file.source).collect(), producer, job)?;
            }
        }
        Ok(observations)
    }
}

fn logs_among(files: Vec<Source>, producer: &Producer, job: &Job) -> Result<Vec<Source>, Error> {
    Ok(Log::sources_of(&discover(files, job)?, producer))
}

/// No reader of such files can go on from where it stopped. So a bookmark holds the period's
/// sessions for as long as none of the files changes.
fn observe_together(producer: &Producer, sources: &[Source], job: &Job) -> Vec<Observation> {
    let Options { bookmarks: Some(bookmarks), since_ms, detail, .. } = job.options else {
        return observe(producer, sources, job);
    };
    let key = (producer.name, since_ms, detail);
    let state_of = |source: &Source| Some(state(&source.path, &source.path.metadata().ok()?));
    let states: Vec<_> = sources.iter().map(state_of).collect();
    let saved = bookmarks.load::<(Vec<Option<u64>>, _)>(key);
    saved.filter(|(earlier, _)| *earlier == states).map(|(_, kept)| kept).unwrap_or_else(|| {
        let mut observations = observe(producer, sources, job);
        let root = |one: &Observation| one.parent.clone().unwrap_or_else(|| one.run.id.clone());
        let is_recent =
            |one: &&Observation| one.run.last_ms() >= *since_ms || !one.run.damage.is_empty();
        let mut recent: HashSet<_> = observations.iter().filter(is_recent).map(root).collect();
        recent.extend(observations.iter().max_by_key(|one| one.run.last_ms()).map(root));
        observations.retain(|one| recent.contains(&root(one)) || recent.contains(&one.run.id));
        bookmarks.save(key, &(states, &observations));
        observations
    })
}

/// What the sessions that have been read need of the old files.
struct Needs<'a> {
    /// The parents and origins that have not been read. A fork repeats its origin's calls under new
    /// times.
    sessions: HashSet<&'a str>,
    /// One of those is in no file's name, so it could be in any.
    is_any_file: bool,
    /// A session's own totals cover its subagents and its origin, which lie in its folder. This is
    /// since when each folder's files are needed.
    folders: HashMap<&'a Path, i64>,
}

/// The ids that a file's name may end in.
fn endings(stem: &str) -> impl Iterator<Item = &str> {
    std::iter::once(stem).chain(stem.match_indices('-').map(|(at, _)| &stem[at + 1..]))
}

impl<'a> Needs<'a> {
    fn of(observations: &'a [Observation], read: &'a [Source], old: &[OldFile]) -> Self {
        let known: HashSet<&Name> = observations.iter().map(|one| &one.run.id).collect();
        let named = observations.iter().flat_map(|one| one.parent.iter().chain(&one.forked_from));
        let sessions: HashSet<&str> =
            named.filter(|id| !known.contains(id)).map(|id| &**id).collect();
        let origins = observations.iter().filter_map(|one| one.forked_from.as_deref());
        let mut unfound: HashSet<&str> = origins.filter(|id| sessions.contains(id)).collect();
        if !unfound.is_empty() {
            for stem in old.iter().map(|file| file.source.stem()) {
                for id in endings(&stem) {
                    unfound.remove(id);
                }
            }
        }

        let mut folders = HashMap::default();
        let stating = observations.iter().filter(|one| !one.statements.is_empty());
        let began: HashMap<u64, i64> =
            stating.filter_map(|one| Some((one.file?, one.began_ms.unwrap_or(i64::MIN)))).collect();
        for source in read {
            if let Some((folder, &began_ms)) = source.path.parent().zip(began.get(&source.key())) {
                let earliest = folders.entry(folder).or_insert(began_ms);
                *earliest = began_ms.min(*earliest);
            }
        }
        Self { sessions, is_any_file: !unfound.is_empty(), folders }
    }

    fn takes(&self, OldFile { source, changed_ms }: &OldFile) -> bool {
        let is_named = || endings(&source.stem()).any(|id| self.sessions.contains(id));
        let since = |folder| {
            self.folders
                .get(folder)
                .is_some_and(|&began_ms| changed_ms + CLOCK_SLACK_MS >= began_ms)
        };
        self.is_any_file
            || (!self.sessions.is_empty() && is_named())
            || (!self.folders.is_empty() && source.path.ancestors().any(since))
    }
}
