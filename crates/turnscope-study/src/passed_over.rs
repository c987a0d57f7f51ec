//! Finds the usage that an import of a trial's files would silently leave out.

use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;
use turnscope_app::files;
use turnscope_import::{EVENTS, TRACE, has_foreign_records, mentions_counts, producer_of};
use walkdir::{DirEntry, WalkDir};

/// `place` is a file or a folder. A folder may hold other things beside its logs, but JSON that was
/// cut short, or that holds counts, would be a lost part.
pub fn ensure_nothing_is_passed_over(place: &Path) -> Result<()> {
    let paths = WalkDir::new(place).into_iter().flatten().map(DirEntry::into_path);
    let mut are_requests = Vec::new();
    for path in paths.filter(|path| path.is_file()) {
        let source = files::open(&path)?;
        if let Some(producer) = producer_of(&source) {
            ensure!(
                !has_foreign_records(&files::read(&source)?, producer),
                "{} mixes formats, so the usage is unknown; make it a folder, with a file for each",
                path.display()
            );
            are_requests.push([&TRACE, &EVENTS].contains(&producer));
        } else {
            let bytes = files::read(&source)?;
            let mut values = serde_json::Deserializer::from_slice(&bytes).into_iter();
            let is_whole = matches!(values.next(), Some(Ok(serde::de::IgnoredAny)));
            let is_json = is_named_as_json(&path) || bytes.starts_with(b"{\"");
            ensure!(
                (is_whole || !is_json) && !mentions_counts(&bytes),
                "{} is no log that can be read, so the usage is unknown",
                path.display()
            );
        }
    }
    ensure!(
        are_requests.iter().all_equal(),
        "{} holds requests beside logs, which may or may not be the same calls, so the usage is \
         unknown",
        place.display()
    );
    Ok(())
}

fn is_named_as_json(path: &Path) -> bool {
    path.extension()
        .is_some_and(|kind| ["json", "jsonl", "ndjson"].iter().any(|name| kind == *name))
}
