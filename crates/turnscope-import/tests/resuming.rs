//! A reader that goes on from its bookmark gives what a full read gives.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use turnscope_import::{Bookmarks, Detail, Options, Source, import, producer_of};

fn logs_of_lines() -> Vec<PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures");
    let files = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().flatten();
    let is_such_a_log = |path: &PathBuf| {
        let agents = ["claude-code", "codex", "codex-exec", "gemini-cli"];
        path.extension().is_some_and(|extension| extension == "jsonl")
            && producer_of(&Source::file(path.clone()))
                .is_some_and(|one| agents.contains(&one.name))
    };
    files.map(|entry| entry.into_path()).filter(is_such_a_log).collect()
}

struct Growing {
    folder: tempfile::TempDir,
    file: PathBuf,
    detail: Detail,
}

impl Growing {
    fn new(original: &Path, detail: Detail) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { file: folder.path().join(original.file_name().unwrap()), folder, detail }
    }

    /// All that a ledger would keep of the file, and all that was said about it.
    fn read(&self, bookmarks: Option<Bookmarks>) -> String {
        let bookmarks = bookmarks.map(Into::into);
        let options =
            Options { detail: self.detail, bookmarks, wants_limits: true, ..Options::default() };
        let found = import(&[Source::file(self.file.clone())], &options).unwrap();
        serde_json::to_string(&(found.runs, found.diagnostics, found.limits)).unwrap()
    }

    #[track_caller]
    fn check(&self, bytes: &[u8]) {
        fs::write(&self.file, bytes).unwrap();
        let mut bookmarks = Bookmarks::new(self.folder.path().join("bookmarks"));
        bookmarks.least_bytes = 0;
        let resumed = self.read(Some(bookmarks));
        assert!(resumed == self.read(None), "{} at {}", self.file.display(), bytes.len());
    }
}

#[test]
fn at_the_middle_and_the_end_of_every_line() {
    let logs = logs_of_lines();
    assert!(logs.len() > 20);
    for (path, detail) in logs.iter().flat_map(|log| [(log, Detail::Totals), (log, Detail::Full)]) {
        let (bytes, growing) = (fs::read(path).unwrap(), Growing::new(path, detail));
        let mut start = 0;
        for line in bytes.split_inclusive(|&byte| byte == b'\n').take(60) {
            for length in [line.len() / 2, line.len()] {
                growing.check(&bytes[..start + length]);
            }
            start += line.len();
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 96, max_shrink_iters: 0, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn however_it_is_cut_or_rewritten(
        path in prop::sample::select(logs_of_lines()),
        steps in prop::collection::vec(any::<(prop::sample::Index, Option<prop::sample::Index>)>(), 8),
    ) {
        let (mut bytes, growing) = (fs::read(&path).unwrap(), Growing::new(&path, Detail::Full));
        for (length, rewritten) in steps {
            if let Some(place) = rewritten.map(|place| place.index(bytes.len())) {
                bytes[place] = b'7';
            }
            growing.check(&bytes[..=length.index(bytes.len())]);
        }
    }
}
