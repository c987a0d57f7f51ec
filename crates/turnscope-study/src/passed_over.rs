//! Finds the usage that an import of a trial's files would silently leave out.

use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;
use turnscope_app::files;
use turnscope_import::{EVENTS, TRACE, has_foreign_records, producer_of};
use walkdir::{DirEntry, WalkDir};

/// What the providers' replies, and a study's metrics, call their input.
const COUNTS: [&str; 3] = ["\"input_tokens\"", "\"prompt_tokens\"", "\"promptTokenCount\""];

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
        } else if is_named_as_json(&path) || source.starts_like_json() {
            let bytes = files::read(&source)?;
            let text = String::from_utf8_lossy(&bytes);
            let mut values = serde_json::Deserializer::from_str(&text).into_iter();
            let is_whole = matches!(values.next(), Some(Ok(serde::de::IgnoredAny)));
            ensure!(
                (is_whole || !is_named_as_json(&path))
                    && !COUNTS.iter().any(|count| text.contains(count)),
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
