//! Reads a log of JSON Lines, and judges the lines that it cannot read.
//!
//! Only the lines that bear a format's marks are parsed. The marks lie inside JSON strings, so
//! neither key order nor spacing can hide one.

use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::packed::Searcher;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use turnscope_core::run::{Damage, DiagnosticKind};
use xxhash_rust::xxh3::xxh3_64;

use super::resume::{self, Resumable};
use super::thread_log::ThreadLog;
use crate::read::glimpse::Glimpse;
use crate::read::lines::{self, Line};
use crate::read::stream::{JsonStream, prefix};
use crate::{Detail, Fault, Job, Options, Source};

/// Strings to look for in every line, all in one pass.
pub struct Marks {
    strings: &'static [&'static str],
    /// `None` on a processor without vector instructions.
    searcher: OnceLock<Option<Searcher>>,
}

impl Marks {
    pub const fn new(strings: &'static [&'static str]) -> Self {
        Self { strings, searcher: OnceLock::new() }
    }

    fn are_in(&self, line: &[u8]) -> bool {
        // The library's general searcher would stop at every quote, which doubles a whole read.
        match self.searcher.get_or_init(|| Searcher::new(self.strings)) {
            Some(searcher) => searcher.find(line).is_some(),
            None => self
                .strings
                .iter()
                .any(|mark| memchr::memmem::find(line, mark.as_bytes()).is_some()),
        }
    }
}

/// A bookmark holds it as it serializes, so every field that could hold content must be skipped.
pub trait LineLog: Serialize + DeserializeOwned {
    type Parsed: Send;
    /// The values of `type` whose records hold usage.
    const USAGE_TYPES: &[&str];

    /// The first marks find the lines that totals need. The second find the further lines that full
    /// detail needs.
    fn marks() -> &'static [Marks; 2];
    fn new(source: &Source, options: &Options) -> Self;
    /// Runs on any thread, so it sees one line and nothing else.
    fn parse(line: &str, detail: Detail) -> serde_json::Result<Self::Parsed>;
    fn take(&mut self, record: Self::Parsed);
    /// The thread that the latest record belonged to.
    fn current(&mut self) -> &mut ThreadLog;
    fn finish(self, source: &Source) -> Vec<ThreadLog>;
}

enum Unreadable {
    /// A last line that its writer has not ended. That is normal, and spoils no total.
    Unfinished,
    Damaged {
        cause: String,
        may_hold_usage: bool,
        digest: u64,
    },
}

pub fn read_all<L: LineLog>(sources: &[Source], job: &Job) -> Vec<ThreadLog> {
    let files = job.read_each(sources, |source| Ok(read::<L>(source, job)));
    files.into_iter().flatten().collect()
}

/// A log as far as it has been read.
#[derive(Serialize, Deserialize)]
struct Reader<L> {
    log: L,
    lines: u64,
    remarks: Vec<Remark>,
}

#[derive(Serialize, Deserialize)]
struct Remark {
    line: u64,
    message: String,
    may_hold_usage: bool,
}

impl<L: LineLog> Reader<L> {
    fn take(&mut self, source: &Source, line: u64, parsed: Result<L::Parsed, Unreadable>) {
        let (message, may_hold_usage) = match parsed {
            Ok(record) => return self.log.take(record),
            Err(Unreadable::Unfinished) => {
                ("the last line is half written; it counts once it is whole".into(), false)
            }
            Err(Unreadable::Damaged { cause, may_hold_usage: true, digest }) => {
                self.log.current().record_damage(Damage { digest, ..source.damage(line) });
                (cause, true)
            }
            Err(Unreadable::Damaged { cause, .. }) => (format!("{cause}; it held no usage"), false),
        };
        self.remarks.push(Remark { line, message, may_hold_usage });
    }

    fn read(&mut self, source: &Source, options: &Options) -> Result<(), Fault> {
        let detail = options.detail;
        if let Some(bookmarks) = resume::bookmarks_for(source, options) {
            return Ok(resume::read(self, source, options, bookmarks)?);
        }
        let mut take = |number, parsed| self.take(source, number, parsed);
        if source.is_indented {
            return read_documents(source, |number, bytes| {
                let line = Line { bytes, is_early: true, is_unfinished: false };
                parse::<L>(line, detail).into_iter().for_each(|parsed| take(number, parsed));
            });
        }
        Ok(lines::read(source, options, |line| parse::<L>(line, detail), take)?)
    }
}

impl<L: LineLog> Resumable for Reader<L> {
    fn advance(&mut self, source: &Source, options: &Options, range: Range<u64>) -> io::Result<()> {
        let lines_before = self.lines;
        let parse = |line: Line| parse::<L>(line, options.detail);
        let take = |number, parsed| self.take(source, number, parsed);
        self.lines = lines::read_range(source, options, range, lines_before, parse, take)?;
        Ok(())
    }
}

fn read<L: LineLog>(source: &Source, job: &Job) -> Vec<ThreadLog> {
    let log = L::new(source, job.options);
    let mut reader = Reader { log, lines: 0, remarks: Vec::new() };
    let outcome = reader.read(source, job.options);
    let Reader { mut log, remarks, .. } = reader;
    for Remark { line, message, may_hold_usage } in remarks {
        let kind = if may_hold_usage { DiagnosticKind::Unreadable } else { DiagnosticKind::Note };
        job.remark(kind, source, Fault::at(line, message));
    }
    // What came before the fault still counts.
    if let Err(fault) = outcome
        && !source.has_vanished()
    {
        log.current().record_damage(source.damage(0));
        job.unreadable_part(source, fault);
    }
    log.finish(source).into_iter().map(|thread| thread.close(source)).collect()
}

/// Records that are spread over lines, or gathered in an array, as `jq` leaves them.
fn read_documents(source: &Source, mut take: impl FnMut(u64, &[u8])) -> Result<(), Fault> {
    let mut reader = source.open()?.reader;
    let mut stream = JsonStream::over(&mut reader);
    let mut record = |stream: &mut JsonStream| {
        let number = stream.line();
        stream.parse(|json| {
            prefix::<&RawValue>(json)
                .map(|(record, taken)| (take(number, record.get().as_bytes()), taken))
        })
    };
    while let Some(first) = stream.peek()? {
        if first == b'[' { stream.array(&mut record) } else { record(&mut stream) }
            .map_err(|error| Fault::at(stream.line(), error))?;
    }
    Ok(())
}

fn parse<L: LineLog>(line: Line, detail: Detail) -> Option<Result<L::Parsed, Unreadable>> {
    let bytes = line.bytes;
    let looks_whole = bytes.starts_with(b"{") && bytes.ends_with(b"}");
    let [usage_marks, detail_marks] = L::marks();
    let is_marked = || usage_marks.are_in(bytes);
    let has_detail = detail == Detail::Full && detail_marks.are_in(bytes);
    if looks_whole && !line.is_early && !has_detail && !is_marked() {
        return None;
    }
    // Any other JSON would pass for a record that has no fields.
    let parse = |text: &str, detail| match text.starts_with('{') {
        true => L::parse(text, detail),
        false => serde_json::from_str::<IgnoredAny>(text)
            .and(Err(serde::de::Error::custom("it is no object"))),
    };
    if let Some(record) =
        simdutf8::basic::from_utf8(bytes).ok().and_then(|text| parse(text, detail).ok())
    {
        return Some(Ok(record));
    }
    // The fault may lie in text that no count depends on.
    let mended = mend(bytes);
    let error = match parse(&mended, detail).or_else(|_| parse(&mended, Detail::Totals)) {
        Ok(record) => return Some(Ok(record)),
        Err(error) => error,
    };
    let is_json = serde_json::from_str::<IgnoredAny>(&mended).is_ok();
    let could_be_usage = Glimpse::of(mended.as_bytes())
        .kind
        .is_none_or(|kind| L::USAGE_TYPES.contains(&kind.as_str()));
    let may_hold_usage = match (is_json, looks_whole) {
        (false, _) if line.is_unfinished && (error.is_eof() || !looks_whole) => {
            return could_be_usage.then_some(Err(Unreadable::Unfinished));
        }
        (true, _) => could_be_usage && is_marked(),
        (false, true) => is_marked(),
        (false, false) => {
            is_marked()
                || (bytes.starts_with(b"{") && could_be_usage)
                || bytes[0] == 0
                || mended.contains("_tokens\"")
        }
    };
    let cause = match is_json {
        true => "a record has an unexpected shape".into(),
        false if error.is_eof() => "the line is cut short".into(),
        false => format!("the line is not valid JSON from column {}", error.column()),
    };
    (may_hold_usage || !(is_json || looks_whole))
        .then(|| Err(Unreadable::Damaged { cause, may_hold_usage, digest: xxh3_64(line.bytes) }))
}

/// Replaces invalid UTF-8, raw control characters, halves of surrogate pairs and unknown escapes.
/// Zeros at the start stay: they are what a crash leaves in place of lost records.
fn mend(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let mut mended = String::with_capacity(text.len());
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        if letter != '\\' {
            mended.push(if letter < ' ' && !mended.is_empty() { ' ' } else { letter });
            continue;
        }
        let code =
            letters.as_str().get(1..5).and_then(|digits| u32::from_str_radix(digits, 16).ok());
        match letters.next() {
            Some(escaped @ ('"' | '\\' | '/' | 'b' | 'f' | 'n' | 'r' | 't')) => {
                mended.extend(['\\', escaped])
            }
            Some('u') if code.and_then(char::from_u32).is_some() => mended.push_str("\\u"),
            _ => mended.push('?'),
        }
    }
    mended
}
