//! What the file system says of a file, by which a change shows without opening it.

use std::fs::Metadata;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::read::database::log_beside;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct FileState {
    pub length: u64,
    node: Option<u64>,
    last_change: u64,
}

impl FileState {
    pub fn of(file: &Metadata) -> Self {
        Self { length: file.len(), node: node(file), last_change: last_change(file) }
    }

    pub fn may_have_grown_from(&self, earlier: &Self) -> bool {
        self.node == earlier.node && self.length > earlier.length
    }
}

fn hash(facts: impl std::fmt::Debug) -> u64 {
    xxh3_64(format!("{facts:?}").as_bytes())
}

/// It changes whenever the file does.
pub fn state(path: &Path, metadata: &Metadata) -> u64 {
    let log = log_beside(path);
    hash((last_change(metadata), log.as_ref().map(last_change)))
}

/// A program can set a file's modification time back, but on Unix not its change time.
#[cfg(unix)]
fn last_change(file: &Metadata) -> u64 {
    use std::os::unix::fs::MetadataExt;
    hash((file.len(), file.ino(), file.ctime(), file.ctime_nsec()))
}

#[cfg(not(unix))]
fn last_change(file: &Metadata) -> u64 {
    hash((file.len(), file.modified().ok()))
}

/// An inode is used again once its file is deleted, so it counts only with the time of creation.
#[cfg(unix)]
pub fn node(file: &Metadata) -> Option<u64> {
    Some(hash((std::os::unix::fs::MetadataExt::ino(file), file.created().ok()?)))
}

#[cfg(not(unix))]
pub fn node(_: &Metadata) -> Option<u64> {
    None
}
