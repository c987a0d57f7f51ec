//! Imports the latest calls again and again, without listing a long history each time.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use itertools::{Itertools, chain};
use serde::{Deserialize, Serialize};

use crate::discover::files;
use crate::pipeline::import_files;
use crate::{Error, Import, Job, Options, Source, import};

/// Fewer files are listed every time.
const MANY_FILES: usize = 500;
const LONGEST_TRUSTED: Duration = Duration::from_secs(60);
const WATCHED_FOLDERS: usize = 200;

/// What a look at every file found. Until it is made again, a call goes unseen if it is added to an
/// old log, or is in a new one in a folder that has long been idle.
#[derive(Serialize, Deserialize)]
struct Listing {
    made: SystemTime,
    read: Vec<PathBuf>,
    latest_unread_ms: Option<i64>,
    /// The folders that last gained a file, and when.
    folders: Vec<(PathBuf, Option<SystemTime>)>,
}

fn last_change(folder: &Path) -> Option<SystemTime> {
    folder.metadata().and_then(|folder| folder.modified()).ok()
}

impl Listing {
    fn holds(&self) -> bool {
        self.made.elapsed().is_ok_and(|age| age < LONGEST_TRUSTED)
            && self.folders.iter().all(|(folder, changed)| last_change(folder) == *changed)
    }
}

fn watched_folders(inputs: &[Source], files: &[Source]) -> Vec<(PathBuf, Option<SystemTime>)> {
    let is_inside = |folder: &&Path| inputs.iter().any(|input| folder.starts_with(&input.path));
    let parents = files.iter().filter_map(|file| file.path.parent()).dedup();
    let folders = parents.flat_map(|parent| parent.ancestors().take_while(is_inside)).unique();
    let stamped = |folder: &Path| (folder.to_owned(), last_change(folder));
    let latest = folders.map(stamped).sorted_by_key(|&(_, changed)| Reverse(changed));
    let places = inputs.iter().filter(|input| !input.path.is_file());
    chain(places.map(|input| stamped(&input.path)), latest.take(WATCHED_FOLDERS)).collect()
}

/// As [`import`], which also reads all of `always_read`.
pub fn import_recent(inputs: &[Source], options: &Options) -> Result<Import, Error> {
    let always = || options.always_read.iter().cloned().map(Source::file);
    let key = ("listing", inputs.iter().map(Source::key).collect_vec(), options.since_ms);
    let saved = options.bookmarks.as_ref().and_then(|bookmarks| bookmarks.load(&key));
    if let Some(Listing { read, latest_unread_ms, .. }) = saved.filter(Listing::holds) {
        let sources = always().chain(read.iter().cloned().map(Source::file)).collect_vec();
        let always_read = [read, options.always_read.clone()].concat();
        let found = import(&sources, &Options { always_read, ..options.clone() })?;
        return Ok(Import { latest_unread_ms, ..found });
    }
    let job = Job::new(options);
    let made = SystemTime::now();
    let all = files(&always().chain(inputs.iter().cloned()).collect_vec(), &job);
    let (Some(bookmarks), MANY_FILES..) = (&options.bookmarks, all.len()) else {
        return import_files(all, &job);
    };
    let folders = watched_folders(inputs, &all);
    let found = import_files(all, &job)?;
    let read = found.opened.iter().unique().map(|path| path.to_path_buf()).collect();
    bookmarks
        .save(&key, &Listing { made, read, latest_unread_ms: found.latest_unread_ms, folders });
    Ok(found)
}
