//! OpenCode: its SQLite database, an exported session, or the JSON files of versions before 1.2.
//!
//! The database also holds credentials. Only `session`, `message` and `part` are ever queried.

use std::collections::BTreeMap;
use std::path::Path;

use compact_str::format_compact;
use foldhash::HashMap;
use itertools::Itertools;
use rusqlite::{Connection, OpenFlags};
use turnscope_core::pricing::Tokens;
use turnscope_core::run::{Call, Damage, Name, Purpose, Refusal, Run, Span, ToolUse};

use super::{ThreadLog, assemble, folder_variable};
use crate::read::glimpse::Glimpse;
use crate::read::loose::Loose;
use crate::tools::{self, Measured, hash};
use crate::{Clue, Detail, Fault, Format, Job, Source, provider};

const LEAVES_OUT: &str = "OpenCode does not log the call that names a session, or failed attempts.";
const SQLITE: &[u8] = b"SQLite format 3\0";

pub const FORMAT: Format = Format {
    name: "opencode",
    recognises: |clue| match clue {
        Clue::Bytes(head, source) => {
            is_export(head)
                || (head.starts_with(SQLITE)
                    && open(&source.path).is_ok_and(|database| database.prepare(MESSAGES).is_ok()))
        }
        Clue::Record(record) => record.has_all(&["id", "sessionID"]) || record.has_all(&["id", "projectID", "time"]),
    },
    import,
    places: |home| {
        let data =
            folder_variable("XDG_DATA_HOME").unwrap_or_else(|| home.join(".local").join("share")).join("opencode");
        vec![data.join(folder_variable("OPENCODE_DB").unwrap_or_else(|| "opencode.db".into())), data.join("storage")]
    },
    ..Format::PLAIN
};

fn is_export(head: &[u8]) -> bool {
    memchr::memmem::find(head, b"\"sessionID\"").is_some() && Glimpse::of(head).has_all(&["info", "messages"])
}

loose_struct! {
    /// A session, message or part, or an object inside one.
    struct Row {
        id, #[serde(rename = "sessionID")] session_id, #[serde(rename = "messageID")] message_id,
        #[serde(rename = "parentID")] parent_id, directory, agent, role, #[serde(rename = "providerID")] provider_id,
        #[serde(rename = "modelID")] model_id, cost, summary, error, data, #[serde(rename = "statusCode")] status_code,
        time, created, completed, start, end, tokens, input, output, reasoning, cache, read, write,
        #[serde(rename = "type")] kind, text, tool, state, status, metadata, #[serde(rename = "sessionId")] child;
        info: Option<Box<Row<'a>>>, messages: Vec<Row<'a>>, parts: Vec<Row<'a>>
    }
}

#[derive(Default)]
struct Store {
    sessions: HashMap<Name, Session>,
    messages: BTreeMap<Name, Message>,
    /// By their message's id and their own.
    parts: BTreeMap<(Name, Name), Part>,
    /// The sessions that have an unreadable message.
    damaged: Vec<(Name, Damage)>,
}

#[derive(Default)]
struct Session {
    parent: Option<Name>,
    directory: Option<Name>,
    created_ms: Option<i64>,
}

struct Message {
    session: Name,
    is_reply: bool,
    provider: Option<Name>,
    model: Option<Name>,
    agent: Option<Name>,
    created_ms: Option<i64>,
    completed_ms: Option<i64>,
    tokens: Tokens,
    claimed_usd: Option<f64>,
    is_summary: bool,
    /// With the HTTP status, if there was one.
    error: Option<Option<u64>>,
}

enum Part {
    Text(u64),
    Tool(ToolUse),
}

impl Store {
    fn add_message(&mut self, id: Name, session: Name, row: &Row) {
        let (counts, time) = (Row::of(row.tokens), Row::of(row.time));
        let [read, write] = [Row::of(counts.cache).read, Row::of(counts.cache).write].map(Loose::count);
        // The five counts are disjoint.
        let input = counts.input.count().map(|fresh| fresh + read.unwrap_or(0) + write.unwrap_or(0));
        let output = counts.output.count().map(|text| text + counts.reasoning.count().unwrap_or(0));
        let provider = row.provider_id.text().and_then(|name| provider::provider(&name));
        // Anthropic's thinking stays inside `output`, and `reasoning` is then a 0 that measures nothing.
        let reasoning = counts.reasoning.count().filter(|&count| count > 0 || !row.model_id.0.contains("claude"));
        let message = Message {
            session,
            is_reply: row.role.word() == "assistant",
            provider,
            model: row.model_id.owned(),
            agent: row.agent.owned(),
            created_ms: time.created.time_ms(),
            completed_ms: time.completed.time_ms(),
            tokens: Tokens::from_counts([input, output, read, write, reasoning]),
            claimed_usd: row.cost.number(),
            is_summary: row.summary.is_true(),
            error: row.error.is_present().then(|| Row::of(Row::of(row.error).data).status_code.count()),
        };
        self.messages.insert(id, message);
    }

    fn add_part(&mut self, message: Name, id: Name, row: &Row) {
        let state = Row::of(row.state);
        let part = match row.kind.word() {
            "text" => Part::Text(tools::size(row.text)),
            "tool" => Part::Tool(ToolUse {
                result: [state.output, state.error]
                    .into_iter()
                    .find(|said| said.is_present())
                    .map(|said| Measured::of(said).result(state.status.word() == "error")),
                span: Span::new(Row::of(state.time).start.time_ms(), Row::of(state.time).end.time_ms()),
                spawned: Row::of(state.metadata).child.owned(),
                ..tools::tool_use(&tools::name(row.tool), state.input)
            }),
            _ => return,
        };
        self.parts.insert((message, id), part);
    }

    /// A row that carries its own ids, as those in files do.
    fn add(&mut self, row: &Row) {
        match (row.id.owned(), row.session_id.owned(), row.message_id.owned()) {
            (Some(id), _, Some(message)) => self.add_part(message, id, row),
            (Some(id), Some(session), _) => self.add_message(id, session, row),
            (Some(id), ..) => {
                let session = Session {
                    parent: row.parent_id.owned(),
                    directory: row.directory.owned(),
                    created_ms: Row::of(row.time).created.time_ms(),
                };
                self.sessions.insert(id, session);
            }
            _ => {
                row.info.as_deref().into_iter().chain(&row.messages).chain(&row.parts).for_each(|inner| self.add(inner))
            }
        }
    }
}

const MESSAGES: &str = "SELECT id, session_id, data FROM message";

/// Reading a database in WAL mode creates two files beside it, unless it is opened as immutable. That is safe when it
/// has no log, since then nobody has it open.
fn open(path: &Path) -> rusqlite::Result<Connection> {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    let escaped = path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
    let uri = format!("file:{escaped}?immutable={}", u8::from(!Path::new(&log).exists()));
    Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)
}

fn read_database(source: &Source, job: &Job) -> rusqlite::Result<Store> {
    let (mut store, mut database) = (Store::default(), open(&source.path)?);
    let snapshot = database.transaction()?;
    let each = |query: &str, take: &mut dyn FnMut(&rusqlite::Row) -> rusqlite::Result<()>| {
        snapshot.prepare(query)?.query_map([], take)?.try_for_each(|done| done)
    };
    let data = |row: &rusqlite::Row| {
        Ok::<_, rusqlite::Error>(
            String::from_utf8_lossy(row.get_ref("data")?.as_bytes().unwrap_or_default()).into_owned(),
        )
    };
    each("SELECT id, parent_id, directory, time_created FROM session", &mut |row| {
        store.sessions.insert(
            row.get(0)?,
            Session { parent: row.get(1).ok(), directory: row.get(2).ok(), created_ms: row.get(3).ok() },
        );
        Ok(())
    })?;
    each(MESSAGES, &mut |row| {
        let (id, session): (Name, Name) = (row.get(0)?, row.get(1)?);
        match serde_json::from_str(&data(row)?) {
            Ok(message) => store.add_message(id, session, &message),
            Err(error) => {
                job.unreadable(
                    source,
                    Fault::new(format!("message {id} is not valid JSON from column {}", error.column())),
                );
                store.damaged.push((session, source.damage()));
            }
        }
        Ok(())
    })?;
    if job.options.detail == Detail::Full {
        each("SELECT message_id, id, data FROM part", &mut |row| {
            store.add_part(row.get(0)?, row.get(1)?, &Row::of(Loose(&data(row)?)));
            Ok(())
        })?;
    }
    Ok(store)
}

fn read(source: &Source, job: &Job) -> Result<Store, Fault> {
    if source.head(SQLITE.len())? == SQLITE {
        return read_database(source, job).map_err(Fault::new);
    }
    let mut store = Store::default();
    store.add(&serde_json::from_str(&String::from_utf8_lossy(&source.read()?))?);
    Ok(store)
}

fn import(sources: &[Source], job: &Job) -> Vec<Run> {
    let (mut store, mut copies) = (Store::default(), job.read_each(sources, |source| read(source, job)));
    // Backups, and the files that an upgrade leaves, repeat messages as they once were. The fullest store has the last word.
    copies.sort_by_cached_key(|copy| copy.messages.values().map(|message| message.tokens.known()).sum::<u64>());
    for copy in copies {
        store.parts.extend(copy.parts);
        store.sessions.extend(copy.sessions);
        store.damaged.extend(copy.damaged);
        for (id, message) in copy.messages {
            if store.messages.get(&id).is_none_or(|known| known.tokens.known() <= message.tokens.known()) {
                store.messages.insert(id, message);
            }
        }
    }
    let mut parts = store.parts.into_iter().map(|((message, _), part)| (message, part)).into_group_map();
    let mut by_session = store.messages.into_iter().into_group_map_by(|(_, message)| message.session.clone());
    for (session, _) in &store.damaged {
        by_session.entry(session.clone()).or_default();
    }
    let logs = by_session.into_iter().map(|(id, mut messages)| {
        let session = store.sessions.remove(&id).unwrap_or_default();
        let mut log = ThreadLog::new(&id, job.options.detail);
        log.damage.extend(store.damaged.iter().filter(|(session, _)| *session == id).map(|&(_, damage)| damage));
        let kind = messages.iter().find_map(|(_, message)| message.agent.clone());
        log.thread.subagent = session.parent.as_ref().map(|_| kind.unwrap_or_else(|| "subagent".into()));
        (log.parent, log.project, log.began_ms) = (session.parent, session.directory, session.created_ms);
        messages.sort_by_key(|(_, message)| message.created_ms);
        // The newest reply may be still to come, like a half-written line.
        messages.pop_if(|(_, last)| {
            last.is_reply && last.completed_ms.is_none() && last.error.is_none() && last.tokens.known() == 0
        });
        for (id, message) in messages {
            add_turn(&mut log, &id, message, parts.remove(&id).unwrap_or_default());
        }
        log
    });
    assemble(logs.collect(), FORMAT.name, LEAVES_OUT, job)
}

fn add_turn(log: &mut ThreadLog, id: &str, message: Message, parts: Vec<Part>) {
    let Message { created_ms, tokens, .. } = message;
    if !message.is_reply {
        return log
            .hear(parts.iter().map(|part| if let Part::Text(bytes) = part { *bytes } else { 0 }).sum(), created_ms);
    }
    let setting = log.setting(message.provider.as_deref().unwrap_or("unknown"), message.model.as_deref(), None, None);
    // A fork copies messages under new ids, but keeps their times and counts.
    let identity =
        created_ms.map_or(id.into(), |created| format!("{created} {:?} {:?}", message.model, tokens.counts()));
    let id = format_compact!("opencode-{:015x}", hash(&identity) >> 4);
    // Counts start as zeros, and stay so when no usage arrives.
    let tokens = if tokens.known() == 0 { Tokens::default() } else { tokens };
    if tokens.known() == 0 && message.error.flatten() >= Some(400) {
        return log.refusals.push(Refusal { id, setting, at_ms: created_ms });
    }
    let tools: Vec<_> =
        parts.into_iter().filter_map(|part| if let Part::Tool(tool) = part { Some(tool) } else { None }).collect();
    // A message's own end includes its tools.
    let first_tool_ms = tools.iter().filter_map(|tool| Some(tool.span?.start_ms)).min();
    let call = Call {
        purpose: if message.is_summary { Purpose::Compaction } else { Purpose::Task },
        is_copy: created_ms < log.began_ms,
        failed: message.error.is_some(),
        span: Span::new(created_ms, first_tool_ms.or(message.completed_ms)),
        claimed_usd: message.claimed_usd,
        ..Call::new(id, setting, created_ms, tokens)
    };
    let position = log.add(call);
    if let Some(context) = log.context(position) {
        context.tools = tools;
    }
    if message.is_summary {
        log.compact();
    }
}
