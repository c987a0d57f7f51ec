//! Reads only the files that have changed since they were stamped, without opening the others.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;
use turnscope_core::reconcile::Observation;
use turnscope_core::run::Diagnostic;

use crate::discover::{discover, files};
use crate::file_state::{node, state};
use crate::observe::{complete, observe};
use crate::pipeline::{announce, lost_files, refuse_overflow};
use crate::producer::Log;
use crate::{
    Detail, Error, Evidence, Job, Options, Producer, Source, otlp, producer_named, producers,
    readers_version,
};

/// A file stays the same one if either of these does. Both are hashes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileId {
    pub path: u64,
    /// Its place on the disk, which a move keeps.
    pub node: u64,
}

/// What a file was like when it was read, and by which readers.
#[derive(Clone, PartialEq)]
pub struct Stamp {
    pub state: u64,
    /// `None` if it is no log.
    pub producer: Option<String>,
}

pub struct Found {
    pub evidence: Evidence,
    /// `None` if it comes from several files, which are always read together.
    pub file: Option<FileId>,
}

#[derive(Default)]
pub struct Changes {
    pub found: Vec<Found>,
    /// The files that were looked at. What they gave before, they give no longer.
    pub read: Vec<FileId>,
    /// The paths of the other files, which still give what they gave.
    pub unchanged: HashSet<u64>,
    /// By path. A file that gave nothing for a fault gets none, so that it is tried again.
    pub stamps: HashMap<u64, Stamp>,
    /// How many logs were read, and how many more there are.
    pub logs_read: usize,
    pub logs_unchanged: usize,
    pub diagnostics: Vec<Diagnostic>,
}

struct Listed {
    source: Source,
    id: FileId,
    state: Option<u64>,
}

/// The files among `inputs`, with the hash of each one's path.
pub fn list_files(inputs: &[Source]) -> Vec<(u64, Source)> {
    let options = Options::default();
    files(inputs, &Job::new(&options)).into_iter().map(|source| (source.key(), source)).collect()
}

/// It differs whenever one of the files among `inputs` does.
pub fn state_of_all(inputs: &[Source]) -> u64 {
    let listed = list_files(inputs).into_par_iter().map(|(_, source)| Listed::new(source));
    listed.map(|file| file.id.path ^ file.state.unwrap_or(0)).reduce(|| 0, u64::wrapping_add)
}

/// `seen` has the stamps by path.
pub fn read_changes(
    inputs: &[Source],
    options: &Options,
    seen: &HashMap<u64, Stamp>,
) -> Result<Changes, Error> {
    let options = &Options { detail: Detail::Full, ..options.clone() };
    let job = Job::new(options);
    // A state is taken before its file is read, so that what is written meanwhile shows next time.
    let listed: Vec<_> = files(inputs, &job).into_par_iter().map(Listed::new).collect();
    let stamp_of =
        |file: &Listed| seen.get(&file.id.path).filter(|stamp| Some(stamp.state) == file.state);
    let changed = listed.iter().filter(|file| stamp_of(file).is_none()).collect_vec();
    let logs = logs_to_read(&changed, &listed, seen, &job)?;
    announce(&logs, &job);

    let mut evidence: Vec<_> =
        producers().flat_map(|producer| keep(producer, &logs, &job)).collect();
    let gaps = lost_files(&job)?;
    let lost: HashSet<_> = gaps.iter().filter_map(|gap| gap.file).collect();
    evidence.extend(gaps.into_iter().map(session));
    refuse_overflow(evidence.iter().filter_map(|(evidence, _)| evidence.observation()), &logs)?;

    let readers: HashMap<_, _> =
        logs.iter().map(|log| (log.source.key(), log.producer.name)).collect();
    let mut changes = Changes { logs_read: logs.len(), ..Changes::default() };
    for file in &listed {
        let producer = readers.get(&file.id.path).map(|&name| name.to_owned());
        // With one format named, the files of the others were passed over and are still to be read.
        if producer.is_none() && (stamp_of(file).is_some() || options.format.is_some()) {
            changes.unchanged.insert(file.id.path);
            changes.logs_unchanged +=
                usize::from(stamp_of(file).is_some_and(|stamp| stamp.producer.is_some()));
            continue;
        }
        changes.read.push(file.id);
        if !lost.contains(&file.id.path) {
            changes
                .stamps
                .extend(file.state.map(|state| (file.id.path, Stamp { state, producer })));
        }
    }
    let ids: HashMap<_, _> = listed.iter().map(|file| (file.id.path, file.id)).collect();
    let id_of = |path| ids.get(&path).copied().unwrap_or(FileId { path, node: path });
    changes.found = evidence
        .into_iter()
        .map(|(evidence, path)| Found { evidence, file: path.map(id_of) })
        .collect();
    changes.diagnostics = job.take_notes().diagnostics.into_iter().sorted().dedup().collect();
    Ok(changes)
}

/// The changed logs and, for a producer whose files are read together, all its others.
fn logs_to_read(
    changed: &[&Listed],
    listed: &[Listed],
    seen: &HashMap<u64, Stamp>,
    job: &Job,
) -> Result<Vec<Log>, Error> {
    let mut logs = discover(changed.iter().map(|file| file.source.clone()).collect(), job)?;
    let earlier = changed
        .iter()
        .filter_map(|file| producer_named(seen.get(&file.id.path)?.producer.as_ref()?));
    let touched = logs.iter().map(|log| log.producer).chain(earlier);
    let whole: HashSet<_> = touched
        .filter(|producer| !producer.files_stand_alone)
        .map(|producer| producer.name)
        .collect();
    if whole.is_empty() {
        return Ok(logs);
    }
    let own: HashSet<_> = logs.iter().map(|log| log.source.key()).collect();

    logs = discover(listed.iter().map(|file| file.source.clone()).collect(), job)?;
    logs.retain(|log| whole.contains(log.producer.name) || own.contains(&log.source.key()));
    Ok(logs)
}

/// A producer's evidence, each piece with the path of its file.
fn keep(producer: &Producer, logs: &[Log], job: &Job) -> Vec<(Evidence, Option<u64>)> {
    let sources = Log::sources_of(logs, producer);
    if *producer != otlp::PRODUCER {
        return observe(producer, &sources, job).into_iter().map(session).collect();
    }
    let (traces, mut sessions) = otlp::read_for_keeping(&sources, job);
    sessions.iter_mut().for_each(|observation| complete(&mut observation.run));
    let traces = traces.into_iter().map(|(trace, file)| (Evidence::Trace(trace), Some(file)));
    traces.chain(sessions.into_iter().map(session)).collect()
}

fn session(observation: Observation) -> (Evidence, Option<u64>) {
    let file = observation.file;
    (Evidence::Session(observation.into()), file)
}

impl Listed {
    fn new(source: Source) -> Self {
        let path = source.key();
        let metadata = source.path.metadata().ok();
        let node = metadata.as_ref().and_then(node).unwrap_or(path);
        Self {
            id: FileId { path, node },
            state: metadata
                .map(|metadata| state(&source.path, &metadata) ^ u64::from(readers_version())),
            source,
        }
    }
}
