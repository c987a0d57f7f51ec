//! How every answer about many runs opens and closes.

use itertools::{Itertools, chain};
use jiff::Timestamp;
use turnscope_core::counted;
use turnscope_core::selection::{Filter, Selection};
use turnscope_core::usage::Basics;

use crate::bill::Bill;
use crate::document::Document;

/// A time where the report's days begin and end.
pub(crate) fn local_time(basics: &Basics, time: Timestamp, form: &str) -> String {
    basics.zone.to_datetime(time).strftime(form).to_string()
}

/// The days that were asked for or, on a side that was left open, those that have calls.
fn period(basics: &Basics) -> Option<String> {
    let Selection { since, until, .. } = basics.selection;
    let first = since.or(basics.totals.started_at.map(|time| basics.zone.to_datetime(time).date()));
    let days = match (first, until.or(basics.totals.last_day)) {
        (Some(first), Some(last)) if first == last => first.to_string(),
        (Some(first), Some(last)) => format!("{first} to {last}"),
        (Some(first), None) => format!("From {first}"),
        (None, last) => format!("Up to {}", last?),
    };
    Some(basics.zone.iana_name().map_or(days.clone(), |zone| format!("{days} ({zone})")))
}

pub(crate) fn filters(filter: &Filter) -> impl Iterator<Item = String> {
    filter
        .by_flag()
        .into_iter()
        .filter(|(_, words)| !words.is_empty())
        .map(|(flag, words)| format!("{flag} {}", words.join(" or ")))
}

/// The headline, and what it covers.
pub(crate) fn open(basics: &Basics) -> Document {
    let mut document = Bill::of_many(basics).open();
    let covered = chain(period(basics), filters(&basics.selection.filter)).join("; ");
    if !covered.is_empty() {
        document.note(format!("{}.", crate::figures::capitalized(&covered)));
    }
    document
}

pub(crate) fn note_left_out(document: &mut Document, count: usize, noun: &str) {
    if count > 0 {
        document.note(format!("and {}; a larger --top shows more", counted(count, noun)));
    }
}

pub(crate) fn close(basics: &Basics, document: &mut Document) {
    Bill::of_many(basics).explain(document);
}
