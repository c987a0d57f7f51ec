//! The tables, and what a call's `shape` says.

use turnscope_core::run::Call;
use turnscope_core::twins::Witness;

#[derive(Clone, Copy, serde::Serialize)]
#[serde(untagged)]
pub enum Value<'a> {
    Number(i64),
    Text(&'a str),
}

impl<'a> Value<'a> {
    /// ClickHouse may put a 64-bit number in quotes.
    pub fn number(self) -> i64 {
        match self {
            Self::Number(number) => number,
            Self::Text(text) => text.parse().unwrap_or_default(),
        }
    }

    /// An unknown label is stored as empty text.
    pub fn label(self) -> Option<&'a str> {
        if let Self::Text(text) = self { Some(text).filter(|text| !text.is_empty()) } else { None }
    }
}

/// A row holds its numbers, then its texts. The last number is the version.
pub struct Table {
    pub name: &'static str,
    /// How many of the first numbers are the key.
    pub key_length: usize,
    pub numbers: &'static [&'static str],
    pub texts: &'static [&'static str],
}

impl Table {
    pub fn columns(&self) -> impl Iterator<Item = &'static str> {
        self.numbers.iter().chain(self.texts).copied()
    }

    pub fn key(&self) -> String {
        self.numbers[..self.key_length].join(", ")
    }

    pub fn definitions(&self, number: &str, text: &str) -> String {
        let numbers = self.numbers.iter().map(|name| format!("{name} {number}"));
        numbers.chain(self.texts.iter().map(|name| format!("{name} {text}"))).collect::<Vec<_>>().join(", ")
    }
}

/// Calls and refused requests, by a 128-bit hash of their id. An unknown count is 0 here, and `shape` says that it is
/// unknown.
pub static CALLS: Table = Table {
    name: "calls",
    key_length: 2,
    numbers: &[
        "id",
        "id_rest",
        "run_key",
        "thread_key",
        "at_ms",
        "shape",
        "model_calls",
        "input_tokens",
        "output_tokens",
        "cache_read_tokens",
        "cache_write_tokens",
        "reasoning_tokens",
        "hour_write_tokens",
        "web_searches",
        "version",
    ],
    texts: &["provider", "model", "service_tier", "branch", "run", "agent", "project", "user_label"],
};

/// How many records of one run could not be read in one file. A mended file's row goes back to 0.
pub static GAPS: Table = Table {
    name: "gaps",
    key_length: 3,
    numbers: &["file", "machine", "run_key", "after_ms", "before_ms", "records", "version"],
    texts: &[],
};

/// What each file was like when it was last read. Files and machines are hashes.
pub static FILES: Table =
    Table { name: "files", key_length: 2, numbers: &["file", "machine", "stamp", "version"], texts: &[] };

pub static TABLES: [&Table; 3] = [&CALLS, &GAPS, &FILES];

/// The columns of `calls` that a report adds up.
pub fn summed_columns() -> &'static [&'static str] {
    &CALLS.numbers[6..14]
}

/// Stands for a time that is not known.
pub const NO_TIME: i64 = -1;

/// Calls of one shape are priced alike, so their sum can be priced in their place. Its first six bits say which counts
/// are unknown, in the order of the columns.
#[derive(Clone, Copy)]
pub struct Shape(pub i64);

impl Shape {
    pub const PROVISIONAL: i64 = 1 << 6;
    pub const FAILED: i64 = 1 << 7;
    pub const REFUSED: i64 = 1 << 8;
    pub const SUBAGENT: i64 = 1 << 9;
    pub const LUMP: i64 = 1 << 10;
    /// From here on, which parts are empty: a part of no tokens needs no rate.
    const EMPTY_PARTS: usize = 11;
    /// The witnesses that recorded the call. A call that is only in a log has none of these.
    pub const EVENTS: i64 = 1 << 17;
    const SPANS: i64 = 1 << 18;
    const LOG_TOO: i64 = 1 << 19;
    /// The row only says that another one holds this call.
    pub const ALIAS: i64 = 1 << 20;

    pub fn counts(call: &Call) -> [Option<u64>; 6] {
        let [input, output, read, write, reasoning] = call.tokens.counts();
        [input, output, read, write, reasoning, call.hour_write]
    }

    pub fn of(call: &Call, is_subagent: bool) -> Self {
        let (tokens, hour) = (&call.tokens, call.hour_write);
        let empty = [
            tokens.input == Some(tokens.cached()),
            tokens.output == Some(0),
            tokens.cache_read == Some(0),
            hour == Some(0),
            tokens.cache_write == hour.or(Some(0)),
            call.web_searches == 0,
        ];
        let bits = |flags: [bool; 6]| flags.into_iter().rev().fold(0, |bits, flag| bits << 1 | i64::from(flag));
        let flags = [
            (Self::PROVISIONAL, tokens.provisional),
            (Self::FAILED, call.failed),
            (Self::SUBAGENT, is_subagent),
            (Self::LUMP, call.lump.is_some()),
        ];
        let flags: i64 = flags.into_iter().filter(|&(_, is_set)| is_set).map(|(flag, _)| flag).sum();
        Self(bits(Self::counts(call).map(|count| count.is_none())) | flags | bits(empty) << Self::EMPTY_PARTS)
    }

    pub fn has(self, flag: i64) -> bool {
        self.0 & flag != 0
    }

    pub fn witnesses(self) -> impl Iterator<Item = Witness> + Clone {
        let is_in_a_log = self.has(Self::LOG_TOO) || !self.has(Self::EVENTS | Self::SPANS);
        let all = [
            (Witness::Log, is_in_a_log),
            (Witness::Events, self.has(Self::EVENTS)),
            (Witness::Spans, self.has(Self::SPANS)),
        ];
        all.into_iter().filter_map(|(witness, saw_it)| saw_it.then_some(witness))
    }

    pub fn seen_by(self, witnesses: impl IntoIterator<Item = Witness>) -> Self {
        let bit = |witness| [Self::LOG_TOO, Self::EVENTS, Self::SPANS][witness as usize];
        let bits = witnesses.into_iter().map(bit).fold(0, |bits, bit| bits | bit);
        Self(self.0 % Self::EVENTS + if bits == Self::LOG_TOO { 0 } else { bits })
    }
}
