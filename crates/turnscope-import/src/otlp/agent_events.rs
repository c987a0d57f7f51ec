//! The log events that a coding agent exports for each request. Each agent's own module says what
//! its events mean, and this one reads what they all share.

use std::borrow::Cow;
use std::collections::BTreeMap;

use compact_str::{CompactString, format_compact};
use foldhash::HashMap;
use itertools::Itertools;
use turnscope_core::reconcile::{Observation, Witness};
use turnscope_core::run::{
    Call, Damage, IdSource, Name, Refusal, Run, Setting, Span, Thread, ToolResult, ToolUse,
};

use super::attributes::find;
use super::raw::RawLog;
use super::span::to_ms;
use crate::producer::{Event, EventFields, Events, RequestEvent};
use crate::read::loose::Loose;
use crate::tools::{self, hash};
use crate::{Detail, agents, provider};

const LEAVES_OUT: &str =
    "Log events hold no messages, and they don't tell one subagent from another of its kind.";

pub struct AgentEvent {
    agent: &'static str,
    session: Name,
    /// The key of the file that it is in.
    pub file: u64,
    at_ms: Option<i64>,
    entry: Entry,
}

enum Entry {
    Call(SessionCall),
    Refusal(Refusal),
    /// With the id of the request that chose it, where that is given.
    Tool(ToolUse, Option<CompactString>),
}

struct SessionCall {
    call: Call,
    /// The kind of subagent that made it.
    subagent: Option<Name>,
}

impl EventFields for RawLog<'_> {
    fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        find(&self.attributes, name)?.text()
    }

    fn count(&self, name: &str) -> Option<u64> {
        find(&self.attributes, name)?.count()
    }

    fn number(&self, name: &str) -> Option<f64> {
        find(&self.attributes, name)?.content()?.parse().ok()
    }
}

pub fn read(log: &RawLog) -> Option<AgentEvent> {
    let full_name = log.text("event.name").or(log.event.clone())?;
    let (agent, events, name) = agents::ALL.iter().find_map(|agent| {
        let events = agent.events.as_ref()?;
        let name = match full_name.split_once('.') {
            Some((prefix, name)) if prefix == events.prefix => name,
            None if events.prefix_is_optional && log.text("session.id").is_some() => &full_name,
            _ => return None,
        };
        Some((agent.name, events, name))
    })?;
    let event = (events.read)(name, log)?;
    let session: Name = log.text("session.id").or(log.text("conversation.id"))?.into();
    let written = log.text("event.timestamp").and_then(|time| time.parse::<jiff::Timestamp>().ok());
    let at_ms = written.map(|time| time.as_millisecond()).or(log.at_ns.map(to_ms));
    let start_ms = at_ms.zip(log.count("duration_ms")).map(|(end, duration)| end - duration as i64);
    let span = Span::new(start_ms, at_ms);
    let entry = match event {
        Event::ToolRun { name, arguments, result_bytes } => {
            let failed = find(&log.attributes, "success")
                .is_some_and(|flag| flag.encoded().contains("false"));
            let result =
                Some(ToolResult { was_declined: false, bytes: result_bytes, hash: None, failed });
            let tool = ToolUse { result, span, ..tools::tool_use(&name, Loose(&arguments)) };
            Entry::Tool(tool, log.text("request_id").map(Into::into))
        }
        Event::Request(request) => {
            // Without an id of its own, an event is known by its place in its session.
            let place = hash(&format!(
                "{session} {name} {at_ms:?} {:?} {:?}",
                log.at_ns,
                log.count("event.sequence")
            ));
            let call = Call {
                span,
                ..call(&request, log, events, format_compact!("{agent}-{place:016x}"), at_ms)
            };
            if call.failed && request.http_status >= Some(400) {
                Entry::Refusal(Refusal {
                    id: call.id,
                    id_source: call.id_source,
                    setting: call.setting,
                    at_ms,
                })
            } else {
                Entry::Call(SessionCall { call, subagent: request.subagent })
            }
        }
    };
    Some(AgentEvent { agent, session, file: 0, at_ms, entry })
}

fn call(
    request: &RequestEvent,
    log: &RawLog,
    events: &Events,
    place: CompactString,
    at_ms: Option<i64>,
) -> Call {
    let tier = log.text("speed").or(log.text("service_tier"));
    let setting = Setting {
        provider: Some(events.provider.into()),
        model: log.text("model").map(|model| provider::without_context_mark(&model).into()),
        service_tier: tier.and_then(|tier| provider::service_tier(&tier)),
        ..Setting::default()
    };
    // A failed attempt may have the id of the retry that succeeds.
    let own_id = request.usage.and(log.text("request_id"));
    let usage = request.usage.unwrap_or_default();
    Call {
        id_source: if own_id.is_some() { IdSource::Producer } else { IdSource::Reader },
        purpose: request.purpose,
        failed: request.usage.is_none(),
        hour_write: usage.hour_write,
        web_searches: request.web_searches,
        claimed_usd: request.claimed_usd,
        ..Call::new(own_id.map_or(place, Into::into), setting.into(), at_ms, usage.tokens)
    }
}

/// Each session gets the damage of the files that its events are in.
pub fn observe(events: Vec<AgentEvent>, damage: &[Damage], detail: Detail) -> Vec<Observation> {
    let mut sessions: BTreeMap<_, Vec<_>> = BTreeMap::new();
    events.into_iter().for_each(|event| {
        sessions.entry((event.session.clone(), event.agent)).or_default().push(event)
    });
    let damage = damage.iter().into_group_map_by(|damage| damage.file);
    let runs = sessions.into_values().filter_map(|events| {
        let files = events.iter().map(|event| event.file).unique();
        let damage =
            files.filter_map(|file| damage.get(&file)).flatten().map(|&&damage| damage).collect();
        Some(Run { damage, ..session(events, detail)? })
    });
    runs.map(|run| Observation { witness: Witness::Events, ..run.into() }).collect()
}

/// `None` if it made no request.
fn session(mut events: Vec<AgentEvent>, detail: Detail) -> Option<Run> {
    events.sort_by_key(|event| event.at_ms);
    let first = events.first()?;
    let mut run = Run {
        id: first.session.clone(),
        agent: first.agent.into(),
        leaves_out: Some(LEAVES_OUT.into()),
        ..Run::default()
    };
    let mut calls = Vec::new();
    let mut tools = Vec::new();
    for event in events {
        match event.entry {
            Entry::Call(call) => calls.push(call),
            Entry::Refusal(refusal) => run.refusals.push(refusal),
            Entry::Tool(tool, request) if detail == Detail::Full => {
                tools.push((event.at_ms, tool, request))
            }
            Entry::Tool(..) => {}
        }
    }
    // A batch that got no answer is sent again.
    let mut calls = calls
        .into_iter()
        .unique_by(|SessionCall { call, .. }| (call.id.clone(), call.at_ms, call.tokens))
        .collect_vec();
    run.refusals = run.refusals.into_iter().unique_by(|refusal| refusal.id.clone()).collect();

    let positions: HashMap<_, _> = calls.iter().map(|one| one.call.id.clone()).zip(0..).collect();
    for (at_ms, tool, request) in tools.into_iter().dedup() {
        let latest = || calls.partition_point(|one| one.call.at_ms <= at_ms).checked_sub(1);
        if let Some(position) = request.and_then(|id| positions.get(&id).copied()).or_else(latest) {
            calls[position].call.context.get_or_insert_default().tools.push(tool);
        }
    }
    let by_subagent = calls.into_iter().map(|one| (one.subagent, one.call)).into_group_map();
    for (subagent, calls) in by_subagent.into_iter().sorted_by(|(a, _), (b, _)| a.cmp(b)) {
        let id = if subagent.is_some() { "all".into() } else { run.id.clone() };
        run.threads.push(Thread { id, subagent, calls, ..Thread::default() });
    }
    Some(run).filter(|run| !run.is_empty())
}
