//! Reads only what has changed since an earlier import, without opening the other files.

use std::fs::Metadata;
use std::path::Path;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use turnscope_core::run::Run;
use xxhash_rust::xxh3::xxh3_64;

use crate::discover::{discover, files};
use crate::{Error, Import, Job, Options, Source, read};

/// `seen` has each file's stamp by its key. Returns the runs in the files that differ, and those files' new stamps.
pub fn import_changes(
    inputs: &[Source],
    options: &Options,
    seen: &HashMap<u64, u64>,
) -> Result<(Import, HashMap<u64, u64>), Error> {
    let job = Job::new(options);
    let all = files(inputs, &job);
    // A stamp is taken before its file is read, so that what is written meanwhile shows next time.
    let stamps: Vec<_> = all.par_iter().map(|source| (source.key(), stamp(&source.path))).collect();
    let (mut changed, mut fresh) = (Vec::new(), HashMap::default());
    for (source, &(key, stamp)) in
        all.iter().zip(&stamps).filter(|(_, (key, stamp))| stamp.is_none_or(|stamp| seen.get(key) != Some(&stamp)))
    {
        changed.push(source.clone());
        fresh.extend(stamp.map(|stamp| (key, stamp)));
    }
    let mut logs = discover(changed, &job)?;
    let whole: HashSet<_> =
        logs.iter().filter(|(format, _)| !format.files_stand_alone).map(|(format, _)| format.name).collect();
    if !whole.is_empty() {
        logs.retain(|(format, _)| format.files_stand_alone);
        logs.extend(discover(all.clone(), &job)?.into_iter().filter(|(format, _)| whole.contains(format.name)));
    }
    let mut import = read(logs, &job)?;
    // A subagent's file names only its parent, which may be a subagent too. The parent's file bears its id.
    loop {
        let is_orphan = |run: &&Run| run.threads.first().is_some_and(|thread| thread.subagent.is_some());
        let orphans: Vec<_> = import.runs.iter().filter(is_orphan).map(|run| &*run.id).collect();
        let known: HashSet<_> = import.logs.iter().map(|(_, source)| &source.path).collect();
        let is_parent = |source: &&Source| {
            !orphans.is_empty() && !known.contains(&source.path) && orphans.iter().any(|id| source.stem().ends_with(id))
        };
        let parents = discover(all.iter().filter(is_parent).cloned().collect(), &job)?;
        if parents.is_empty() {
            break;
        }
        import = read(import.logs.into_iter().chain(parents).collect(), &job)?;
    }
    for key in &import.lost {
        fresh.remove(key);
    }
    Ok((import, fresh))
}

/// SQLite keeps its newest rows in a log beside the database.
fn stamp(path: &Path) -> Option<u64> {
    let log = path
        .extension()
        .filter(|extension| *extension == "db")
        .and_then(|_| path.with_extension("db-wal").metadata().ok());
    Some(xxh3_64(format!("{:?} {:?}", facts(&path.metadata().ok()?), log.as_ref().map(facts)).as_bytes()))
}

/// A program can set a file's modification time back, but on Unix not its change time.
fn facts(file: &Metadata) -> impl std::fmt::Debug + use<> {
    #[cfg(unix)]
    use std::os::unix::fs::MetadataExt;
    #[cfg(unix)]
    return (file.len(), file.ino(), file.ctime(), file.ctime_nsec());
    #[cfg(not(unix))]
    return (file.len(), file.modified().ok());
}
