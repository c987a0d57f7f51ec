//! Reads only the files that can hold a period's calls, and those that are needed to judge them.
//!
//! A file that has not changed since before the period holds none of its calls. No later file can
//! be ruled out, since a fork may be all that is left of an earlier session.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use turnscope_core::reconcile::Observation;
use turnscope_core::run::Name;

use crate::observe::observe;
use crate::{Job, Producer, Source};

/// A file's time may come from another clock than its records'.
const CLOCK_SLACK_MS: i64 = 3_600_000;

struct OldFile {
    source: Source,
    changed_ms: i64,
}

pub fn observe_since(producer: &Producer, sources: Vec<Source>, job: &Job) -> Vec<Observation> {
    let (Some(since_ms), true) = (job.options.since_ms, producer.files_stand_alone) else {
        return observe(producer, &sources, job);
    };
    let (mut due, mut old): (Vec<_>, Vec<_>) =
        sources.into_par_iter().partition_map(|source| match source.changed_ms() {
            Some(changed_ms) if changed_ms + CLOCK_SLACK_MS < since_ms && !source.is_named => {
                rayon::iter::Either::Right(OldFile { source, changed_ms })
            }
            _ => rayon::iter::Either::Left(source),
        });
    let mut observations = Vec::new();
    let mut read = Vec::new();
    while !due.is_empty() {
        observations.extend(observe(producer, &due, job));
        read.append(&mut due);
        let mut needs = Needs::of(&observations, &read, &old);
        needs.is_any_file |= job.options.needs_all_clones
            && observations.iter().any(|one| one.run.repository.is_some());

        due.extend(old.extract_if(.., |file| needs.takes(file)).map(|file| file.source));
    }
    observations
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
