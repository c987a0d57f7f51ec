//! What the targets share. `seed.py` makes their first inputs.

use std::sync::LazyLock;

use turnscope_core::priced::PricedRun;
use turnscope_core::rates::{self, Rates};
use turnscope_core::report::RunReport;
use turnscope_core::selection::Scope;
use turnscope_core::usage::{Key, Query, summarize};
use turnscope_import::{Detail, Options, Source, import};
use turnscope_render::{Render, RunView, ToPage};

static RATES: LazyLock<Rates> =
    LazyLock::new(|| Rates::new(vec![rates::Source::List(rates::PriceList::built_in())]).unwrap());

pub fn query(key: Key) -> Query {
    Query { scope: Scope::everything(), groupings: vec![vec![key]] }
}

/// Reports on whatever can be read, and holds each profile to its bill.
pub fn profile(source: Source) {
    let options = Options { detail: Detail::Full, ..Options::default() };
    let Ok(import) = import(&[source], &options) else { return };
    summarize(&import.runs, &query(Key::Tool), &RATES).finish(&[])[0].document().terminal(Some(80));
    for report in import.runs.iter().filter_map(|run| {
        RunReport::new(&PricedRun::new(run, &mut RATES.pricer()), Vec::new()).ok()
    }) {
        let tokens: u64 = report.profile.items.iter().map(|item| item.tokens).sum();
        assert_eq!(tokens, report.accounting.usage.known_tokens());
        let view = RunView::new(&report);
        let _ = (view.document().terminal(Some(80)), view.page(), view.sheet());
    }
}
