//! Finds the files to read, and tells each one's format by its content.

use std::io;

use rayon::prelude::*;
use turnscope_core::counted;
use turnscope_core::run::DiagnosticKind;
use walkdir::WalkDir;

use crate::read::RECORD_LIMIT;
use crate::read::glimpse::Glimpse;
use crate::requests::{EVENTS, TRACE};
use crate::{Clue, Error, FORMATS, Fault, Format, Job, Source};

/// Folders that hold no logs and can be enormous.
const SKIPPED_FOLDERS: [&str; 2] = [".git", "node_modules"];
/// A file with such a name is worth a longer look, and is missed if it cannot be read.
const LOG_NAMES: [&str; 5] = [".json", ".ndjson", ".db", ".pb", ".eval"];

/// The format of one file.
pub fn recognise(source: &Source) -> io::Result<Option<&'static Format>> {
    look(source, RECORD_LIMIT)
}

/// Reads more and more of the file, up to `patience` bytes, until a format claims it.
fn look(source: &Source, patience: usize) -> io::Result<Option<&'static Format>> {
    let claim = |clue: Clue| FORMATS.iter().find(|format| (format.recognises)(&clue));
    let mut length = 4 << 10;
    loop {
        let head = source.head(length)?;
        let format = claim(Clue::Bytes(&head))
            .or_else(|| Glimpse::records(&head).find_map(|record| claim(Clue::Record(&record))));
        if format.is_some() || head.len() < length || length >= patience {
            return Ok(format);
        }
        length *= 16;
    }
}

/// Every log among `inputs`, in a fixed order. A file that was named must be a log; one found in a folder need not.
pub fn discover(inputs: &[Source], job: &Job) -> Result<Vec<(&'static Format, Source)>, Error> {
    let forced = job.options.format;
    let mut found = Vec::new();
    let mut candidates = Vec::new();
    for input in inputs {
        if input.path.is_dir() {
            candidates.extend(walk(input, job));
            continue;
        }
        let format = recognise(input).map_err(|error| Error::unreadable(input, error.into()))?;
        found.push((forced.or(format).ok_or_else(|| Error::unrecognised(input))?, input.clone()));
    }
    let recognised = candidates.into_par_iter().filter_map(|path| {
        let mut source = Source::file(path);
        let is_likely = source.name_contains(&LOG_NAMES);
        let patience = if source.name_contains(&[".jsonl", ".ndjson"]) {
            RECORD_LIMIT
        } else if is_likely {
            16 << 20
        } else {
            64 << 10
        };
        match look(&source, patience) {
            Ok(format) => {
                source.measure();
                Some((format.filter(|format| forced.is_none_or(|forced| forced.name == format.name))?, source))
            }
            Err(error) => {
                if is_likely {
                    job.lose(&source, error.into());
                }
                None
            }
        }
    });
    let (requests, logs): (Vec<_>, Vec<_>) =
        recognised.partition(|(format, _)| [TRACE.name, EVENTS.name].contains(&format.name));
    // A request that lies beside logs was most likely made from them, and would count their calls again.
    if !requests.is_empty() && !logs.is_empty() {
        job.report(
            DiagnosticKind::Note,
            format!(
                "{} beside the logs went uncounted; name one to count it",
                counted(requests.len(), "TurnScope request")
            ),
        );
    }
    found.extend(if logs.is_empty() { requests } else { logs });
    found.sort_by(|a, b| a.1.path.as_os_str().cmp(b.1.path.as_os_str()));
    found.dedup_by(|a, b| a.1.path.as_os_str() == b.1.path.as_os_str());
    Ok(found)
}

fn walk(folder: &Source, job: &Job) -> Vec<std::path::PathBuf> {
    let is_wanted = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || !SKIPPED_FOLDERS.iter().any(|name| entry.file_name() == *name)
    };
    let entries = WalkDir::new(&folder.path).follow_links(true).into_iter().filter_entry(is_wanted);
    let files = entries.filter_map(|entry| match entry {
        Ok(entry) => entry.file_type().is_file().then(|| entry.into_path()),
        Err(error) => {
            // A loop of links hides nothing, and neither does a link that leads nowhere.
            if let Some((path, cause)) =
                error.path().zip(error.io_error()).filter(|(_, cause)| cause.kind() != io::ErrorKind::NotFound)
            {
                job.lose(&Source::file(path.into()), Fault::new(cause));
            }
            None
        }
    });
    files.collect()
}
