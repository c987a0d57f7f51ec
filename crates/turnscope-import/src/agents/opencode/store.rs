//! OpenCode's sessions, messages and parts, whichever version and form they were stored in.

use std::collections::BTreeMap;

use foldhash::HashMap;
use turnscope_core::run::{Damage, Name, Tokens, ToolUse, Total};

use crate::inclusion;
use crate::read::version::Version;

/// Up to this version `input` was the provider's own count, which for most providers holds the
/// cache reads.
const LAST_WITH_CACHE_INSIDE: Version = Version::new(1, 0, 61);
/// Up to this version `output` was the provider's own count, which for most providers holds the
/// reasoning.
const LAST_WITH_REASONING_INSIDE: Version = Version::new(1, 3, 15);

#[derive(Default)]
pub struct Store {
    pub sessions: HashMap<Name, Session>,
    pub messages: BTreeMap<Name, Message>,
    /// By their message's id and their own.
    pub parts: BTreeMap<(Name, Name), Part>,
    /// The sessions that have an unreadable message.
    pub damaged: Vec<(Name, Damage)>,
}

#[derive(Default)]
pub struct Session {
    pub parent: Option<Name>,
    pub directory: Option<Name>,
    pub title: Option<Name>,
    pub created_ms: Option<i64>,
    /// Of the OpenCode that began it.
    pub version: Option<Version>,
    /// Its running totals, which old versions don't keep.
    pub stated: Option<Total>,
    /// From version 2, a fork's totals leave out the messages that it copied.
    pub totals_omit_copies: bool,
}

pub struct Message {
    pub session: Name,
    pub is_reply: bool,
    pub provider: Option<Name>,
    pub model: Option<Name>,
    pub agent: Option<Name>,
    pub created_ms: Option<i64>,
    pub completed_ms: Option<i64>,
    pub counts: Counts,
    /// OpenCode 2 wrote it, even if an earlier version began its session.
    pub is_of_version_2: bool,
    pub claimed_usd: Option<f64>,
    pub is_summary: bool,
    /// With the HTTP status, if there was one.
    pub error: Option<Option<u64>>,
}

/// As they are stored.
#[derive(Clone, Copy)]
pub struct Counts {
    pub tokens: Tokens,
    pub total: Option<u64>,
}

pub enum Part {
    Text { bytes: u64, opening: Option<Name> },
    Tool(ToolUse),
}

impl Store {
    /// Backups, and the files that an upgrade leaves, repeat messages as they once were. The
    /// fullest has the last word.
    pub fn join(mut copies: Vec<Self>) -> Self {
        copies.sort_by_cached_key(|copy| {
            copy.messages.values().map(|message| message.counts.size()).sum::<u64>()
        });
        let mut store = Self::default();
        for copy in copies {
            store.parts.extend(copy.parts);
            store.sessions.extend(copy.sessions);
            store.damaged.extend(copy.damaged);
            copy.messages.into_iter().for_each(|(id, message)| store.add_message(id, message));
        }
        store
    }

    /// Of two equal copies the one that version 1 wrote is kept, since an upgrade drops its total.
    pub fn add_message(&mut self, id: Name, message: Message) {
        let rank = |message: &Message| (message.counts.size(), !message.is_of_version_2);
        if self.messages.get(&id).is_none_or(|known| rank(known) <= rank(&message)) {
            self.messages.insert(id, message);
        }
    }
}

impl Counts {
    /// As today's versions mean them, in which none of the five holds another.
    pub fn as_disjoint(self) -> Tokens {
        inclusion::with_reasoning(inclusion::with_cache(self.tokens))
    }

    fn size(self) -> u64 {
        self.as_disjoint().known()
    }
}

impl Message {
    pub fn is_pending(&self) -> bool {
        self.is_reply
            && self.completed_ms.is_none()
            && self.error.is_none()
            && self.counts.size() == 0
    }

    /// With the cache inside the input and the reasoning inside the output, as the total or else
    /// the version shows.
    pub fn tokens(&self, session: &Session) -> Tokens {
        let (Counts { tokens, total }, model) =
            (self.counts, self.model.as_deref().unwrap_or_default());
        if total == Some(self.counts.size()) {
            return self.counts.as_disjoint();
        }
        if total.is_some() {
            return inclusion::by_total(inclusion::with_cache(tokens), total, model);
        }
        let is_up_to =
            |last| !self.is_of_version_2 && session.version.is_some_and(|version| version <= last);
        let always_had_cache_apart = matches!(self.provider.as_deref(), Some("anthropic" | "aws"))
            || model.contains("claude");
        let has_cache = is_up_to(LAST_WITH_CACHE_INSIDE) && !always_had_cache_apart;
        let has_reasoning = is_up_to(LAST_WITH_REASONING_INSIDE) && !model.contains("gemini");
        let tokens = if has_cache { tokens } else { inclusion::with_cache(tokens) };
        if has_reasoning { tokens } else { inclusion::with_reasoning(tokens) }
    }
}
