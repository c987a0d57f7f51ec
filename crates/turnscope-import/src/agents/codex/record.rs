//! One line of a Codex log.

use std::sync::LazyLock;

use compact_str::CompactString;
use serde::Deserialize;

use turnscope_core::run::{Name, ReplyBytes, Tokens, ToolResult, ToolUse};

use super::items::{self, Completed, Effect, ResponseItem};
use super::limits::show_a_plan;
use super::session::{Meta, Session};
use crate::incoming::{Incoming, opening};
use crate::read::excerpt::{self, Aside, Layout};
use crate::read::glimpse::Glimpse;
use crate::read::loose::Loose;
use crate::read::number::Number;
use crate::tools::hash;
use crate::{Detail, provider};

loose_struct! { struct Line<P> { timestamp, ordinal; payload: Option<P> } }
loose_struct! { struct TurnContext { turn_id, model, service_tier } }
loose_struct! { struct ThreadSettings { service_tier } }

loose_struct! {
    struct UsageRecord {
        response_id, model;
        usage: Option<Counts<'a>>, thread_token_usage: Option<Counts<'a>>
    }
}

loose_struct! {
    struct Event {
        kind = "type", turn_id, thread_settings, thread_name, item, rate_limits;
        info: Option<Info<'a>>
    }
}

loose_struct! {
    struct Info { ; total_token_usage: Counts<'a>, last_token_usage: Option<Counts<'a>> }
}

loose_struct! {
    pub struct Counts {
        ;
        input_tokens: Number, output_tokens: Number, cached_input_tokens: Number,
        cache_write_input_tokens: Number,
        reasoning_output_tokens: Number
    }
}

impl Counts<'_> {
    fn read(&self, count: fn(Number) -> Option<u64>) -> Tokens {
        Tokens {
            input: count(self.input_tokens),
            output: count(self.output_tokens),
            cache_read: count(self.cached_input_tokens),
            cache_write: count(self.cache_write_input_tokens),
            reasoning: count(self.reasoning_output_tokens),
            provisional: false,
        }
    }

    fn tokens(&self) -> Tokens {
        self.read(Number::count)
    }

    /// A long session's running totals pass the limit for one call.
    pub fn running(&self) -> Tokens {
        self.read(Number::sum)
    }
}

pub const NAME: &str = "codex";
pub const LEAVES_OUT: &str =
    "Codex does not log failed attempts, or the call that names a session.";
pub const PROVIDER: &str = "openai";

pub struct CodexLine {
    pub at_ms: Option<i64>,
    pub ordinal: Option<u64>,
    pub entry: Entry,
    /// Its `rate_limits` as they are written, if those show a plan.
    pub limits: Option<Box<str>>,
}

pub enum Entry {
    Session(Box<Session>),
    Turn {
        id: Option<CompactString>,
        model: Option<CompactString>,
        /// `Some` if the record names a tier, even the standard one.
        service_tier: Option<Option<Name>>,
    },
    ServiceTier(Option<Name>),
    Response(Box<Response>),
    Count(Box<Count>),
    /// A hosted search.
    WebSearch,
    Compacted,
    Title(Name),
    Message(Box<Incoming>),
    /// Part of a reply.
    Said(ReplyBytes),
    Chose(u64, Box<ToolUse>),
    Output(u64, ToolResult),
    /// What the latest tool call really did.
    Effect(Effect),
    Other,
}

/// A `token_usage_record`.
pub struct Response {
    pub id: Option<CompactString>,
    pub model: Option<CompactString>,
    pub tokens: Tokens,
    pub running: Tokens,
}

/// A `token_count` event.
pub struct Count {
    pub running: Tokens,
    pub last: Option<Tokens>,
}

static LAYOUTS: LazyLock<[Layout; 1]> =
    LazyLock::new(|| [Layout::new(r#""type":"response_item""#).with_result(r#"","output":""#)]);

pub fn parse(json: &str, detail: Detail) -> serde_json::Result<CodexLine> {
    excerpt::parse(json, &*LAYOUTS, |json, aside| match Glimpse::kind_of(json).as_str() {
        "response_item" => with_payload(json, |item| response_item(&item, aside, detail)),
        "event_msg" => {
            let mut limits = None;
            let line = with_payload(json, |payload: Event| {
                limits = show_a_plan(payload.rate_limits).then(|| payload.rate_limits.0.into());
                event(&payload, detail)
            })?;
            Ok(CodexLine { limits, ..line })
        }
        "token_usage_record" => with_payload(json, |record: UsageRecord| {
            Entry::Response(Box::new(Response {
                id: record.response_id.owned(),
                model: record.model.owned(),
                tokens: record.usage.as_ref().map(Counts::tokens).unwrap_or_default(),
                running: record
                    .thread_token_usage
                    .as_ref()
                    .map(Counts::running)
                    .unwrap_or_default(),
            }))
        }),
        "turn_context" => with_payload(json, |turn: TurnContext| Entry::Turn {
            id: turn.turn_id.owned(),
            model: turn.model.owned(),
            service_tier: turn.service_tier.text().map(|tier| provider::service_tier(&tier)),
        }),
        "session_meta" => with_payload(json, |meta: Meta| Entry::Session(meta.session().into())),
        "compacted" => with_payload(json, |_: Loose| Entry::Compacted),
        _ => with_payload(json, |_: Loose| Entry::Other),
    })
}

fn with_payload<'a, P: Deserialize<'a> + Default>(
    json: &'a str,
    entry: impl FnOnce(P) -> Entry,
) -> serde_json::Result<CodexLine> {
    let line: Line<P> = serde_json::from_str(json)?;
    Ok(CodexLine {
        at_ms: line.timestamp.time_ms(),
        ordinal: line.ordinal.count(),
        entry: line.payload.map_or(Entry::Other, entry),
        limits: None,
    })
}

fn event(event: &Event, detail: Detail) -> Entry {
    match event.kind.word() {
        "token_count" => event.info.as_ref().map_or(Entry::Other, |info| {
            let last = info.last_token_usage.as_ref().map(Counts::tokens);
            Entry::Count(Box::new(Count { running: info.total_token_usage.running(), last }))
        }),
        "task_started" => {
            Entry::Turn { id: event.turn_id.owned(), model: None, service_tier: None }
        }
        "thread_settings_applied" => {
            let tier = ThreadSettings::of(event.thread_settings).service_tier.text();
            Entry::ServiceTier(tier.and_then(|tier| provider::service_tier(&tier)))
        }
        _ if detail == Detail::Totals => Entry::Other,
        "item_completed" => Completed::of(event.item).effect().map_or(Entry::Other, Entry::Effect),
        "thread_name_updated" => event
            .thread_name
            .text()
            .and_then(|name| opening(&name))
            .map_or(Entry::Other, Entry::Title),
        _ => Entry::Other,
    }
}

fn response_item(item: &ResponseItem, aside: Aside, detail: Detail) -> Entry {
    match item.kind.word() {
        _ if item.is_search() => Entry::WebSearch,
        _ if detail == Detail::Totals => Entry::Other,
        "message" if item.role.word() == "assistant" => {
            Entry::Said(ReplyBytes { text: item.content.text_bytes(), reasoning: 0 })
        }
        "message" | "agent_message" => Entry::Message(item.incoming().into()),
        // Its usage counts the reasoning.
        "reasoning" => Entry::Said(ReplyBytes::default()),
        "function_call" | "custom_tool_call" => {
            Entry::Chose(hash(item.call_id.0), item.tool().into())
        }
        "function_call_output" | "custom_tool_call_output" => {
            Entry::Output(hash(item.call_id.0), items::result(aside.restore(item.output)))
        }
        _ => Entry::Other,
    }
}
