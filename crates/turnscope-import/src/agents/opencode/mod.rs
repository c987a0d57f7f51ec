//! OpenCode: its SQLite database, an exported session, or the JSON files of versions before 1.2.

mod database;
mod record;
mod store;

use itertools::Itertools;
use turnscope_core::advice::Controls;
use turnscope_core::reconcile::Observation;
use turnscope_core::run::{
    Action, Call, IdSource, Name, Purpose, Refusal, ReplyBytes, Span, Total,
};

use super::thread_log::Labels;
use super::{ThreadLog, observations, places};
use crate::incoming::Incoming;
use crate::read::database::SQLITE;
use crate::read::glimpse::Glimpse;
use crate::{Clue, Detail, Fault, Job, Producer, Source};
use store::{Message, Part, Session, Store};

const LEAVES_OUT: &str =
    "OpenCode logs no message for failed attempts, or for the call that names a session.";

pub const PRODUCER: Producer = Producer {
    name: "opencode",
    recognises: |clue| match clue {
        Clue::Bytes(head, source) => {
            is_export(head) || (head.starts_with(SQLITE) && database::recognises(source))
        }
        Clue::Record(record) => {
            record.has_all(&["id", "sessionID"]) || record.has_all(&["id", "projectID", "time"])
        }
    },
    read: read_all,
    places: places::opencode,
    place_variable: Some("OPENCODE_DB"),
    programs: &["opencode", "opencode-ai", "opencode2"],
    services: &["opencode"],
    tool_actions: &[
        ("webfetch", Action::Read),
        ("websearch", Action::Search),
        ("multiedit", Action::Edit),
    ],
    controls: CONTROLS,
    ..Producer::PLAIN
};

/// As version 1.19 names them.
const CONTROLS: Controls = Controls {
    settings_file: Some("opencode.json"),
    instructions_file: "AGENTS.md",
    // It compacts 20,000 tokens below the limit.
    compact_at: Some(|tokens| {
        format!("provider.PROVIDER.models.MODEL.limit.input = {}", tokens + 20_000)
    }),
    compact: Some("/compact"),
    start_afresh: Some("/new"),
    disable_server: Some(r#""mcp": {"{}": {"enabled": false}}"#),
    deny_reading: Some(r#""permission": {"read": {"*": "allow", "{}": "deny"}}"#),
    limit_command_output: Some(r#""tool_output": {"max_bytes": 8000}"#),
    limit_mcp_output: Some(r#""tool_output": {"max_bytes": 8000}"#),
    subagents_model: Some(r#"agent.NAME.model = "PROVIDER/{}""#),
    cheaper_models: &["claude-sonnet-5", "claude-haiku-4-5", "gpt-5.6-terra", "gpt-5.6-luna"],
    ..Controls::OWN_CODE
};

fn is_export(head: &[u8]) -> bool {
    let names_a_session = [&b"\"sessionID\""[..], b"\"projectID\""]
        .iter()
        .any(|key| memchr::memmem::find(head, key).is_some());
    names_a_session && Glimpse::of(head).has_all(&["info", "messages"])
}

fn read(source: &Source, job: &Job) -> Result<Store, Fault> {
    if source.head(SQLITE.len())? == SQLITE {
        return database::read(source, job).map_err(Fault::new);
    }
    Ok(record::read_file(&String::from_utf8_lossy(&source.read()?))?)
}

fn read_all(sources: &[Source], job: &Job) -> Vec<Observation> {
    let mut store = Store::join(job.read_each(sources, |source| read(source, job)));
    let mut parts =
        store.parts.into_iter().map(|((message, _), part)| (message, part)).into_group_map();
    let mut by_session =
        store.messages.into_iter().into_group_map_by(|(_, message)| message.session.clone());
    for (session, _) in &store.damaged {
        by_session.entry(session.clone()).or_default();
    }
    let logs = by_session.into_iter().map(|(id, mut messages)| {
        let session = store.sessions.remove(&id).unwrap_or_default();
        messages.sort_by_key(|(_, message)| message.created_ms);
        let mut log = open_thread(&id, &session, &messages, job.options.detail);
        log.damage.extend(
            store.damaged.iter().filter(|(session, _)| *session == id).map(|&(_, damage)| damage),
        );
        let unlogged = unlogged(&id, &session, &messages);
        // The newest reply may be still to come, like a half-written line.
        messages.pop_if(|(_, last)| last.is_pending());
        for (id, message) in messages {
            add_turn(&mut log, &session, &id, message, parts.remove(&id).unwrap_or_default());
        }
        log.thread.calls.splice(..0, unlogged);
        log
    });
    observations(logs.collect(), PRODUCER.name, LEAVES_OUT, job)
}

fn open_thread(
    id: &str,
    session: &Session,
    messages: &[(Name, Message)],
    detail: Detail,
) -> ThreadLog {
    let mut log = ThreadLog::new(id, detail);
    let kind = messages.iter().find_map(|(_, message)| message.agent.clone());
    log.thread.subagent =
        session.parent.as_ref().map(|_| kind.unwrap_or_else(|| "subagent".into()));
    log.parent = session.parent.clone();
    log.project = session.directory.clone();
    log.thread.title = session.title.clone();
    log.began_ms = session.created_ms;
    log
}

/// What a session's own totals have beyond its messages: the call that named it, on a model that is
/// not recorded, and any messages that were undone.
fn unlogged(id: &str, session: &Session, messages: &[(Name, Message)]) -> Option<Call> {
    let stated = session.stated?;
    let messages = messages.iter().map(|(_, message)| message);
    let counted = messages
        .filter(|message| !(session.totals_omit_copies && message.created_ms < session.created_ms));
    let seen = counted.fold(Total::default(), |seen, message| {
        seen + Total {
            claimed_usd: message.claimed_usd,
            ..Total::of_tokens(message.counts.as_disjoint())
        }
    });
    Call::remainder(
        stated.beyond(&seen),
        format!("{id}/unattributed"),
        Default::default(),
        session.created_ms,
    )
}

fn add_turn(log: &mut ThreadLog, session: &Session, id: &str, message: Message, parts: Vec<Part>) {
    let created_ms = message.created_ms;
    let texts = || {
        parts.iter().filter_map(|part| match part {
            Part::Text { bytes, opening } => Some((*bytes, opening)),
            Part::Tool(_) => None,
        })
    };
    let text_bytes: u64 = texts().map(|(bytes, _)| bytes).sum();
    if !message.is_reply {
        let incoming = match texts().find_map(|(_, opening)| opening.as_ref()) {
            Some(opening) => Incoming::typed(opening, text_bytes),
            None => Incoming::message(text_bytes),
        };
        return log.add_incoming(incoming, created_ms);
    }
    let setting = log.setting(Labels::new(
        message.provider.as_deref().unwrap_or("unknown"),
        message.model.as_deref(),
    ));
    let id_source = IdSource::ProducerOfEachCopy;
    // Counts start as zeros, and stay so when no usage arrives.
    let tokens =
        Some(message.tokens(session)).filter(|tokens| tokens.known() > 0).unwrap_or_default();
    if tokens.known() == 0 && message.error.flatten() >= Some(400) {
        return log.refusals.push(Refusal { id: id.into(), id_source, setting, at_ms: created_ms });
    }
    let tools: Vec<_> = parts
        .into_iter()
        .filter_map(|part| if let Part::Tool(tool) = part { Some(tool) } else { None })
        .collect();
    // A message's own end includes its tools.
    let first_tool_ms = tools.iter().filter_map(|tool| Some(tool.span?.start_ms)).min();
    let call = Call {
        purpose: if message.is_summary { Purpose::Compaction } else { Purpose::Task },
        id_source,
        is_copy: created_ms < log.began_ms,
        // A reply that was cut off, as when OpenCode is killed, has neither usage nor an error.
        failed: message.error.is_some() || tokens.known() == 0,
        span: Span::new(created_ms, first_tool_ms.or(message.completed_ms)),
        claimed_usd: message.claimed_usd,
        ..Call::new(id, setting, created_ms, tokens)
    };
    let position = log.add(call);
    if let Some(context) = log.context(position) {
        context.tools = tools;
        context.reply = Some(ReplyBytes { text: text_bytes as u32, reasoning: 0 });
    }
    if message.is_summary {
        log.compact();
    }
}
