//! Claude Code tells its limits only to a status line, so the latest are kept for `limits`. Unlike
//! a bookmark, they outlast an upgrade.

use std::fs;
use std::path::PathBuf;

use itertools::chain;
use turnscope_core::limits::{self, Reading};

use crate::config::cache_folder;

fn path() -> Option<PathBuf> {
    Some(cache_folder()?.with_file_name("limits.json"))
}

/// A damaged file holds none.
pub fn load() -> Vec<Reading> {
    let json = path().and_then(|path| fs::read(path).ok()).unwrap_or_default();
    serde_json::from_slice(&json).unwrap_or_default()
}

/// Returns them all. If two programs add at once, the loser adds its own again the next time.
pub fn add(new: Vec<Reading>) -> Vec<Reading> {
    let saved = load();
    let all = limits::latest(chain(saved.clone(), new));
    if all != saved {
        save(&all);
    }
    all
}

fn save(readings: &[Reading]) -> Option<fs::File> {
    let path = path()?;
    fs::create_dir_all(path.parent()?).ok()?;
    let staged = tempfile::NamedTempFile::new_in(path.parent()?).ok()?;
    fs::write(&staged, serde_json::to_vec(readings).ok()?).ok()?;
    staged.persist(path).ok()
}
