//! How each call of a thread stands to the cache that the call before it left.

use crate::profile::aside;
use crate::run::{Action, Call, MissCause, Region, Tokens, Total};

/// Providers cache nothing shorter.
pub const SMALLEST_CACHED: u64 = 1024;

/// How long a cache write lasts, where that can be chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, strum::IntoStaticStr)]
pub enum Lifetime {
    #[serde(rename = "5m")]
    #[strum(serialize = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    #[strum(serialize = "1h")]
    Hour,
}

impl Lifetime {
    pub fn length_ms(self) -> i64 {
        match self {
            Self::FiveMinutes => 300_000,
            Self::Hour => 3_600_000,
        }
    }

    /// The name of its class of cache write.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// A call that continues its thread's context, with what happened since the one before.
pub struct Continuation<'a> {
    /// In its thread.
    pub position: usize,
    pub call: &'a Call,
    pub previous: Option<&'a Call>,
    pub was_compacted: bool,
    /// Of the thread's cache, by its latest write.
    pub lifetime: Lifetime,
}

pub fn continuations(calls: &[Call]) -> impl Iterator<Item = Continuation<'_>> {
    let mut previous = None;
    let mut was_compacted = false;
    let mut writes_last_an_hour = false;
    calls.iter().enumerate().filter_map(move |(position, call)| {
        was_compacted |= call.follows_compaction();
        if aside(call).is_some() {
            return None;
        }
        // Only Anthropic promises a lifetime. Elsewhere a cache lasts from minutes to an hour,
        // unless it is extended.
        let is_short = !writes_last_an_hour && is_anthropic(call);
        if call.tokens.cache_write > Some(0) {
            writes_last_an_hour = call.hour_write == call.tokens.cache_write;
        }
        Some(Continuation {
            position,
            call,
            previous: previous.replace(call),
            was_compacted: std::mem::take(&mut was_compacted),
            lifetime: if is_short { Lifetime::FiveMinutes } else { Lifetime::Hour },
        })
    })
}

pub fn is_anthropic(call: &Call) -> bool {
    call.setting.provider.as_deref() == Some("anthropic")
        || call.setting.model.as_deref().is_some_and(|model| model.contains("claude"))
}

impl Continuation<'_> {
    /// How long the cache lasts that this call left.
    pub fn lifetime_after(&self) -> Lifetime {
        match self.call.tokens.cache_write {
            Some(1..) if self.call.hour_write == self.call.tokens.cache_write => Lifetime::Hour,
            Some(1..) if is_anthropic(self.call) => Lifetime::FiveMinutes,
            _ => self.lifetime,
        }
    }

    pub fn input(&self) -> u64 {
        self.call.tokens.input.unwrap_or(0)
    }

    pub fn idle_ms(&self) -> Option<i64> {
        Some((self.call.at_ms? - self.previous?.at_ms?).max(0))
    }

    /// `None` unless it read at least a tenth less than the call before had cached.
    pub fn missed_tokens(&self) -> Option<u64> {
        let cached = self.previous?.tokens.cached();
        let read = self.call.tokens.cache_read?;
        cached
            .min(self.call.tokens.input?)
            .checked_sub(read)
            .filter(|&missed| missed >= SMALLEST_CACHED && read * 10 <= cached * 9)
    }

    pub fn changed_region(&self) -> Option<Region> {
        self.call.context.as_ref()?.changed_region
    }

    pub fn provider_reason(&self) -> Option<&MissCause> {
        self.call.context.as_ref()?.miss_reason.as_ref()
    }

    /// The model of the call before, if that was another.
    pub fn earlier_model(&self) -> Option<&str> {
        let earlier = self.previous?.setting.model.as_deref()?;
        (earlier != self.call.setting.model.as_deref()?).then_some(earlier)
    }

    pub fn has_expired(&self) -> bool {
        self.idle_ms() > Some(self.lifetime.length_ms())
    }

    pub fn has_loaded_tools(&self) -> bool {
        self.previous.into_iter().flat_map(Call::tools).any(|tool| tool.action == Action::LoadTools)
    }

    /// Of a miss, if it is one.
    pub fn cause(&self) -> MissCause {
        if let Some(reason) = self.provider_reason() {
            reason.clone()
        } else if self.was_compacted {
            MissCause::Compaction
        } else if self.earlier_model().is_some() {
            MissCause::ModelChanged
        } else if self.has_expired() {
            MissCause::Expired
        } else if self.changed_region().is_some() {
            MissCause::PrefixChanged
        } else if self.has_loaded_tools() {
            MissCause::ToolsLoaded
        } else {
            MissCause::Unexplained
        }
    }

    /// What the call would have been billed for, had every write had this lifetime. `None` if it
    /// lacks its cache counts or its time.
    pub fn replayed(&self, lifetime: Lifetime) -> Option<Total> {
        let recorded = &self.call.tokens;
        let read = recorded.cache_read?;
        let cached = read + recorded.cache_write?;
        let idle_ms = if self.previous.is_some() { self.idle_ms()? } else { 0 };
        let expired = self.missed_tokens().filter(|_| self.cause() == MissCause::Expired);
        // What was read in spite of an expiry was kept warm by someone else, and would be under any
        // lifetime.
        let read = match expired {
            Some(missed) if idle_ms <= lifetime.length_ms() => cached.min(read + missed),
            None if idle_ms > lifetime.length_ms() && !self.has_expired() => 0,
            _ => read,
        };
        let written = cached - read;
        Some(Total {
            tokens: Tokens { cache_read: Some(read), cache_write: Some(written), ..*recorded },
            hour_write: Some(if lifetime == Lifetime::Hour { written } else { 0 }),
            ..Total::default()
        })
    }
}
