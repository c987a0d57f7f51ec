//! Any bytes as a file, through every importer and on to the reports. Seed it with examples/ and tests/fixtures/logs.
#![no_main]

use std::sync::LazyLock;

use turnscope_core::rates::{self, Rates};
use turnscope_core::report::report;
use turnscope_import::table::{self, Layout};
use turnscope_import::{Detail, Options, Source, evaluations, import};
use turnscope_render::Render;

static RATES: LazyLock<Rates> = LazyLock::new(|| Rates::new(vec![rates::Source::built_in()]).unwrap());

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let source = Source::new(file.path()).unwrap();
    let layout = Layout { columns: Default::default(), threshold: None, decimal_mark: None, arms: Vec::new() };
    let _ = (table::read(&source, &layout), evaluations(&source));

    let options = Options { detail: Detail::Full, ..Options::default() };
    for run in import(&[source], &options).iter().flat_map(|import| &import.runs) {
        if let Ok(report) = report(run, &RATES, options.assumptions, Vec::new()) {
            let _ = (report.document(), report.page(), report.sheet());
        }
    }
});
