//! The tables of format 2. Both stores have the same. Null is unknown, and machines, files and
//! topics are hashes. A topic stands for one session or trace.

use turnscope_core::run::Name;

use crate::row::{Row, Table};

pub const FORMAT: i64 = 2;

pub const TABLES: [&Table; 11] = [
    Piece::TABLE,
    Link::TABLE,
    Tie::TABLE,
    Progress::TABLE,
    FileStamp::TABLE,
    Dismissal::TABLE,
    Migration::TABLE,
    CallFact::TABLE,
    SumFact::TABLE,
    GapFact::TABLE,
    Generation::TABLE,
];

/// What users query: each view's name, its table, and the condition on its rows.
pub const VIEWS: [View; 2] = [
    View {
        name: "model_calls",
        table: CallFact::TABLE,
        condition: "1",
        hidden: &["topic", "position", "version"],
    },
    View {
        name: "profile_items",
        table: SumFact::TABLE,
        condition: "kind = 'item'",
        hidden: &[
            "topic",
            "position",
            "version",
            "kind",
            "class",
            "damaged_run",
            "failed",
            "provisional",
            "has_other_fees",
            "has_own_write_classes",
            "has_known_prompts",
            "model_calls",
            "uncounted_sums",
            "refused_requests",
            "claimed_nano_usd",
        ],
    },
];

pub struct View {
    pub name: &'static str,
    table: &'static Table,
    condition: &'static str,
    hidden: &'static [&'static str],
}

impl View {
    /// `current` gives a table's current facts, as `NAME WHERE CONDITION`.
    pub fn query(&self, current: impl Fn(&Table) -> String) -> String {
        let columns = self.table.columns.iter().map(|column| column.name);
        let shown: Vec<_> = columns.filter(|name| !self.hidden.contains(name)).collect();
        format!("SELECT {} FROM {} AND {}", shown.join(", "), current(self.table), self.condition)
    }
}

table! {
    /// What one reading of one file said of one topic.
    pub struct Piece in evidence by topic, id {
        pub topic: u64,
        pub id: u64,
        /// [`Piece::LIVE`], or [`Piece::RETIRED`] once a later reading has all that it had.
        pub version: i64,
        pub machine: u64,
        /// Both are 0 if it comes from several files.
        pub path: u64,
        pub node: u64,
        pub user_label: Option<Name>,
        pub readers_version: i64,
        pub synced_ms: i64,
        pub has_damage: bool,
        /// A hash of what `body` holds.
        pub digest: u64,
        /// JSON, in Zstandard, in Base64. It is empty once retired.
        pub body: Name,
    }
}

impl Piece {
    pub const LIVE: i64 = 1;
    pub const RETIRED: i64 = 2;
}

table! {
    /// A key by which other evidence can find a topic.
    pub struct Link in links by link, topic {
        pub link: u64,
        pub topic: u64,
    }
}

table! {
    /// Two topics that are reconciled together from now on. Each tie is stored in both directions.
    pub struct Tie in ties by topic, other {
        pub topic: u64,
        pub other: u64,
    }
}

table! {
    /// Whether the facts take in one version of one piece.
    pub struct Progress in progress by topic, piece, piece_version {
        pub topic: u64,
        pub piece: u64,
        pub piece_version: i64,
        /// [`Progress::PENDING`] or [`Progress::DONE`].
        pub version: i64,
    }
}

impl Progress {
    pub const PENDING: i64 = 0;
    pub const DONE: i64 = 1;
}

table! {
    /// What a file was like when it was last read.
    pub struct FileStamp in stamps by machine, path {
        pub machine: u64,
        pub path: u64,
        /// The time of the sync.
        pub version: i64,
        /// It also changes with the version of the readers.
        pub state: u64,
        pub producer: Option<Name>,
        pub user_label: Option<Name>,
    }
}

table! {
    /// An unreadable record that its owner says held no call.
    pub struct Dismissal in dismissals by machine, path, record, digest {
        pub machine: u64,
        pub path: u64,
        pub record: u64,
        pub digest: u64,
    }
}

table! {
    /// An earlier format whose rows have all been taken over.
    pub struct Migration in migrations by from_format {
        pub from_format: i64,
    }
}

table! {
    /// The generation of a topic's current facts. A group's facts all lie under its least topic.
    pub struct Generation in generations by topic {
        pub topic: u64,
        pub version: i64,
    }
}

table! {
    /// One call or refused request, for users' own queries.
    pub struct CallFact in call_facts by topic, position {
        pub topic: u64,
        pub position: u64,
        pub version: i64,
        pub id: Name,
        pub at_ms: Option<i64>,
        pub run: Name,
        pub agent: Name,
        pub project: Option<Name>,
        pub branch: Option<Name>,
        pub user_label: Option<Name>,
        pub provider: Option<Name>,
        pub model: Option<Name>,
        pub service_tier: Option<Name>,
        pub is_us_only: bool,
        pub is_subagent: bool,
        pub failed: bool,
        pub refused: bool,
        pub provisional: bool,
        /// Null for a sum of an unrecorded number.
        pub model_calls: Option<u64>,
        pub input_tokens: Option<u64>,
        pub output_tokens: Option<u64>,
        pub cache_read_tokens: Option<u64>,
        pub cache_write_tokens: Option<u64>,
        pub hour_write_tokens: Option<u64>,
        pub reasoning_tokens: Option<u64>,
        pub web_searches: u64,
    }
}

table! {
    /// One of the core's aggregates of a run, which is all that a report reads.
    pub struct SumFact in sum_facts by topic, position {
        pub topic: u64,
        pub position: u64,
        pub version: i64,
        /// `calls`, `refusals` or `item`.
        pub kind: Name,
        /// Rows of one kind, class and item can be added up, within a day and a price.
        pub class: u64,
        /// The key of its run if that has gaps, or else 0.
        pub damaged_run: u64,
        pub first_ms: Option<i64>,
        pub last_ms: Option<i64>,
        pub run: Name,
        pub agent: Name,
        pub project: Option<Name>,
        pub branch: Option<Name>,
        pub user_label: Option<Name>,
        pub provider: Option<Name>,
        pub model: Option<Name>,
        pub service_tier: Option<Name>,
        pub is_us_only: bool,
        pub has_other_fees: bool,
        pub has_own_write_classes: bool,
        pub is_subagent: bool,
        pub failed: bool,
        pub provisional: bool,
        pub has_known_prompts: bool,
        pub least_prompt: u64,
        pub most_prompt: Option<u64>,
        pub item: Option<Name>,
        pub tool: Option<Name>,
        pub server: Option<Name>,
        pub tool_uses: u64,
        pub model_calls: u64,
        pub uncounted_sums: u64,
        pub refused_requests: u64,
        pub input_tokens: Option<u64>,
        pub output_tokens: Option<u64>,
        pub cache_read_tokens: Option<u64>,
        pub cache_write_tokens: Option<u64>,
        pub hour_write_tokens: Option<u64>,
        pub reasoning_tokens: Option<u64>,
        pub web_searches: u64,
        pub claimed_nano_usd: Option<u64>,
        /// What replies without a final count are estimated to have had beyond `output_tokens`.
        pub unlogged_output_tokens: u64,
        /// A hash of the address of the project's repository.
        pub repository: Option<u64>,
        pub billing: Option<Name>,
    }
}

table! {
    /// An unreadable record that concerns one run.
    pub struct GapFact in gap_facts by topic, position {
        pub topic: u64,
        pub position: u64,
        pub version: i64,
        pub damaged_run: u64,
        pub path: u64,
        pub record: u64,
        pub after_ms: Option<i64>,
        pub before_ms: Option<i64>,
    }
}
