//! Any bytes as a file, through every importer and on to the reports.
#![no_main]

use turnscope_import::table::{self, Layout};
use turnscope_import::{Source, evaluations};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let source = Source::new(file.path()).unwrap();
    let _ = (table::read(&source, &Layout::default()), evaluations(&source));
    turnscope_fuzz::profile(source);
});
