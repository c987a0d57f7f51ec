//! Codex. A call is a `token_usage_record`, or in older versions a `token_count` whose running totals moved.

use std::sync::LazyLock;

use compact_str::{CompactString, format_compact};
use memchr::memmem::Finder;
use turnscope_core::pricing::Tokens;
use turnscope_core::run::{Action, Call, Name, Purpose, Setting, Span, ToolResult, ToolUse};
use xxhash_rust::xxh3::xxh3_128;

use super::content::Content;
use super::line_log::{Marks, read_all};
use super::{LineLog, ThreadLog, assemble, folder_variable};
use crate::read::excerpt::{self, Aside};
use crate::read::loose::Loose;
use crate::tools::{self, hash};
use crate::{Clue, Detail, Format, Source, provider};

const LEAVES_OUT: &str = "Codex does not log failed attempts.";

pub const FORMAT: Format = Format {
    name: "codex",
    recognises: |clue| {
        let kinds = ["session_meta", "turn_context", "response_item", "event_msg", "token_usage_record"];
        matches!(clue, Clue::Record(record) if record.has("payload") && record.kind.as_deref().is_some_and(|kind| kinds.contains(&kind)))
    },
    import: |sources, job| assemble(read_all::<Log>(sources, job), FORMAT.name, LEAVES_OUT, job),
    places: |home| {
        let root = folder_variable("CODEX_HOME").unwrap_or_else(|| home.join(".codex"));
        vec![root.join("sessions"), root.join("archived_sessions")]
    },
    files_stand_alone: true,
    ..Format::PLAIN
};

loose_struct! {
    struct Line { #[serde(rename = "type")] kind, timestamp, ordinal; payload: Option<Box<Payload<'a>>> }
}

loose_struct! {
    /// The fields of every kind of payload, and of the objects inside them.
    struct Payload {
        #[serde(rename = "type")] kind, id, cwd, git, branch, source, subagent, thread_spawn, parent_thread_id,
        forked_from_id, history_base, subagent_history_start_ordinal, agent_role, turn_id, model, service_tier,
        thread_settings, response_id, role, name, namespace, call_id, arguments, input, output, item, command,
        parsed_cmd, path, exit_code, changes, agent_thread_id;
        content: Content<'a>, usage: Option<Box<Counts<'a>>>, info: Option<Box<Info<'a>>>
    }
}

loose_struct! {
    struct Info { ; total_token_usage: Option<Counts<'a>>, last_token_usage: Option<Counts<'a>> }
}

loose_struct! {
    struct Counts { input_tokens, output_tokens, cached_input_tokens, cache_write_input_tokens, reasoning_output_tokens }
}

impl Counts<'_> {
    fn fields(&self) -> [Loose<'_>; 5] {
        [
            self.input_tokens,
            self.output_tokens,
            self.cached_input_tokens,
            self.cache_write_input_tokens,
            self.reasoning_output_tokens,
        ]
    }

    fn tokens(&self) -> Tokens {
        provider::include_parts(Tokens::from_counts(self.fields().map(Loose::count)))
    }

    /// A long session's running totals pass the limit for one call.
    fn running(&self) -> Totals {
        self.fields().map(|field| field.0.parse().ok().or_else(|| Some(field.number()? as u64)))
    }
}

type Totals = [Option<u64>; 5];

pub struct Record {
    at_ms: Option<i64>,
    ordinal: Option<u64>,
    what: What,
}

enum What {
    Session(Box<Session>),
    Turn {
        id: Option<CompactString>,
        model: Option<CompactString>,
    },
    ServiceTier(Option<Name>),
    Response {
        id: Option<CompactString>,
        model: Option<CompactString>,
        tokens: Tokens,
    },
    Count(Box<(Totals, Option<Tokens>)>),
    Compacted,
    Message(u64),
    /// Part of a reply, which may be a tool call.
    Reply(Option<Box<(u64, ToolUse)>>),
    Output(u64, ToolResult),
    /// What the latest tool call really did.
    Effect(Box<ToolUse>),
    Other,
}

struct Session {
    id: Option<Name>,
    parent: Option<Name>,
    role: Option<Name>,
    forked_from: Option<Name>,
    cwd: Option<Name>,
    branch: Option<Name>,
    own_from_ordinal: u64,
    has_history_base: bool,
}

fn inner(object: Loose) -> Payload {
    object.parse().unwrap_or_default()
}

impl Payload<'_> {
    fn what(&self, kind: &str, aside: Aside, detail: Detail) -> What {
        match (kind, self.kind.word()) {
            ("session_meta", _) => What::Session(self.session().into()),
            ("turn_context", _) | ("event_msg", "task_started") => {
                What::Turn { id: self.turn_id.owned(), model: self.model.owned() }
            }
            ("event_msg", "thread_settings_applied") => What::ServiceTier(
                inner(self.thread_settings).service_tier.text().and_then(|tier| provider::service_tier(&tier)),
            ),
            ("token_usage_record", _) => What::Response {
                id: self.response_id.owned(),
                model: self.model.owned(),
                tokens: self.usage.as_deref().map(Counts::tokens).unwrap_or_default(),
            },
            ("event_msg", "token_count") => self.info.as_ref().map_or(What::Other, |info| {
                What::Count(
                    (
                        info.total_token_usage.as_ref().map(Counts::running).unwrap_or_default(),
                        info.last_token_usage.as_ref().map(Counts::tokens),
                    )
                        .into(),
                )
            }),
            ("compacted", _) => What::Compacted,
            _ if detail == Detail::Totals => What::Other,
            ("response_item", "message") if self.role.word() == "assistant" => What::Reply(None),
            ("response_item", "message" | "agent_message") => What::Message(self.content.message_bytes()),
            ("response_item", "reasoning") => What::Reply(None),
            ("response_item", "function_call" | "custom_tool_call") => {
                What::Reply(Some((hash(self.call_id.0), self.tool()).into()))
            }
            ("response_item", "function_call_output" | "custom_tool_call_output") => {
                What::Output(hash(self.call_id.0), result(aside.restore(self.output)))
            }
            ("event_msg", "item_completed") => {
                inner(self.item).effect().map_or(What::Other, |effect| What::Effect(effect.into()))
            }
            _ => What::Other,
        }
    }

    fn session(&self) -> Session {
        let subagent = inner(self.source).subagent;
        let spawn = inner(inner(subagent).thread_spawn);
        Session {
            id: self.id.owned(),
            parent: self.parent_thread_id.owned().or(spawn.parent_thread_id.owned()),
            role: subagent
                .is_present()
                .then(|| spawn.agent_role.owned().or(subagent.owned()).unwrap_or_else(|| "subagent".into())),
            forked_from: self.forked_from_id.owned(),
            cwd: self.cwd.owned(),
            branch: inner(self.git).branch.owned(),
            own_from_ordinal: self.subagent_history_start_ordinal.count().unwrap_or(0),
            has_history_base: self.history_base.is_present(),
        }
    }

    fn tool(&self) -> ToolUse {
        let name = self.name.text().unwrap_or("unnamed".into());
        let server = self.namespace.text().filter(|namespace| namespace.starts_with("mcp__"));
        let name = server.map_or(name.clone(), |server| format!("{}__{name}", server.trim_end_matches('_')).into());
        if self.arguments.is_present() {
            return tools::tool_use(&name, self.arguments);
        }
        // A custom tool takes free text: a patch names its file, and a script's effect comes in a later line.
        let file = self
            .input
            .0
            .split_once(" File: ")
            .filter(|_| name == "apply_patch")
            .and_then(|(_, rest)| rest.split_once("\\n"));
        ToolUse {
            target: file.map(|(path, _)| tools::shorten(path)),
            arguments: Some(hash(self.input.0)),
            ..tools::tool_use(&name, Loose::default())
        }
    }

    fn effect(&self) -> Option<ToolUse> {
        let mut effect = ToolUse::new("");
        match self.kind.word() {
            "CommandExecution" => {
                let command = tools::words(self.command)?;
                tools::run_command(&mut effect, &command);
                if let Some([only]) =
                    self.parsed_cmd.parse::<[Payload; 1]>().filter(|[only]| only.kind.word() == "read")
                {
                    (effect.action, effect.target) =
                        (Action::Read, only.path.text().map(|path| tools::shorten(&path)).or(effect.target));
                }
                effect.arguments = Some(hash(&command));
                effect.result = Some(ToolResult {
                    bytes: None,
                    hash: None,
                    failed: self.exit_code.number().is_some_and(|code| code != 0.0),
                });
            }
            "FileChange" => {
                let changes: std::collections::BTreeMap<String, Loose> = self.changes.parse()?;
                (effect.action, effect.target) = (Action::Edit, changes.keys().next().map(|path| tools::shorten(path)));
            }
            "SubAgentActivity" => effect.spawned = Some(self.agent_thread_id.owned()?),
            _ => return None,
        }
        Some(effect)
    }
}

/// An output begins with lines that vary, such as the wall time. They are part of its size, but not of its identity.
fn result(output: Loose) -> ToolResult {
    let header = output.0[..output.0.floor_char_boundary(400)].find("Output:").map_or("", |end| &output.0[..end]);
    let code = ["exited with code ", "Exit code: "].iter().find_map(|label| header.split_once(label));
    let failed = code.is_some_and(|(_, code)| !code.starts_with('0')) || header.contains("Script failed");
    ToolResult { bytes: Some(tools::size(output)), hash: Some(hash(&output.0[header.len()..])), failed }
}

struct Log {
    log: ThreadLog,
    session: Option<Box<Session>>,
    /// The oldest session whose history this file repeats. It tells apart equal counts where turns have no id.
    lineage: Name,
    turn: Option<CompactString>,
    /// The position of the turn's first call, and whether the turn has usage records.
    turn_start: usize,
    turn_has_records: bool,
    model: Option<CompactString>,
    service_tier: Option<Name>,
    totals: Totals,
    /// From the prompt to the latest part of the reply that no call has claimed yet.
    reply: Option<Span>,
    latest_tool: u64,
}

impl LineLog for Log {
    type Record = Record;
    const USAGE_TYPES: &[&str] = &["token_usage_record", "event_msg"];

    fn marks() -> &'static [Marks; 2] {
        static MARKS: [Marks; 2] = [
            Marks::new(&[
                "\"token_count\"",
                "\"token_usage_record\"",
                "\"turn_context\"",
                "\"task_started\"",
                "\"session_meta\"",
                "\"compacted\"",
                "\"thread_settings_applied\"",
            ]),
            Marks::new(&["\"response_item\"", "\"item_completed\"", "\"token_count\""]),
        ];
        &MARKS
    }

    fn new(source: &Source, detail: Detail) -> Self {
        let log = ThreadLog::new(&source.stem(), detail);
        let (session, turn, turn_start, turn_has_records, model, service_tier, totals, reply, latest_tool) =
            Default::default();
        Self {
            lineage: log.thread.id.clone(),
            log,
            session,
            turn,
            turn_start,
            turn_has_records,
            model,
            service_tier,
            totals,
            reply,
            latest_tool,
        }
    }

    fn parse(json: &str, detail: Detail) -> serde_json::Result<Record> {
        static OUTPUT: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#"","output":""#));
        let output = (json.len() >= excerpt::SHORTEST).then(|| excerpt::string_after(json, &OUTPUT)).flatten();
        excerpt::parse(json, output, None, |json, aside| {
            let line: Line = serde_json::from_str(json)?;
            let what =
                line.payload.as_ref().map_or(What::Other, |payload| payload.what(line.kind.word(), aside, detail));
            Ok(Record { at_ms: line.timestamp.time_ms(), ordinal: line.ordinal.count(), what })
        })
    }

    fn take(&mut self, Record { at_ms, ordinal, what }: Record) {
        let log = &mut self.log;
        log.began_ms = log.began_ms.or(at_ms);
        let is_inherited =
            self.session.as_ref().zip(ordinal).is_some_and(|(session, ordinal)| ordinal < session.own_from_ordinal);
        match what {
            What::Session(session) => {
                self.lineage =
                    session.forked_from.clone().or(session.id.clone()).unwrap_or_else(|| self.lineage.clone());
                // Only the first describes this file. Any other is a parent's, copied.
                self.session.get_or_insert(session);
            }
            What::Turn { id, model } => {
                if id.is_some() && id != self.turn {
                    (self.turn, self.turn_start, self.turn_has_records) = (id, log.thread.calls.len(), false);
                }
                self.model = model.or(self.model.take());
            }
            What::ServiceTier(tier) => self.service_tier = tier,
            What::Count(count) => self.count(count.0, count.1, at_ms, is_inherited),
            What::Response { id, model, tokens } => {
                // The turn's `token_count` events only repeat its records.
                if !std::mem::replace(&mut self.turn_has_records, true) && self.turn.is_some() {
                    log.truncate(self.turn_start);
                }
                let id = id.unwrap_or_else(|| self.derived_id(&(at_ms, tokens.counts())));
                self.add_call(id, model, tokens, at_ms);
            }
            _ if is_inherited => {}
            What::Compacted => self.compacted(),
            What::Message(bytes) => log.hear(bytes, at_ms),
            What::Reply(tool) => {
                self.reply =
                    Span::new(self.reply.map(|reply| reply.start_ms).or(log.prompted_ms.take()).or(at_ms), at_ms);
                if let Some((id, tool)) = tool.map(|boxed| *boxed) {
                    log.choose(log.thread.calls.len(), id, tool, at_ms);
                    self.latest_tool = id;
                }
            }
            What::Output(id, result) => log.answer(id, result, at_ms),
            What::Effect(effect) => {
                if let Some(tool) = log.tool(self.latest_tool) {
                    tool.spawned = tool.spawned.take().or(effect.spawned);
                    // A script that ran several commands is named by the first, and is no plain lookup.
                    match (&*tool.name, &tool.target) {
                        ("exec", None) => {
                            *tool = ToolUse {
                                name: tool.name.clone(),
                                span: tool.span,
                                spawned: tool.spawned.take(),
                                ..*effect
                            }
                        }
                        ("exec", Some(_)) => tool.action = Action::Other,
                        _ => {}
                    }
                }
            }
            What::Other => {}
        }
    }

    fn current(&mut self) -> &mut ThreadLog {
        &mut self.log
    }

    fn finish(mut self, _: &Source) -> Vec<ThreadLog> {
        if let Some(session) = self.session.map(|boxed| *boxed) {
            self.log.thread.id = session.id.unwrap_or(self.log.thread.id);
            self.log.thread.subagent = session.role.or(session.parent.as_ref().map(|_| "subagent".into()));
            (self.log.parent, self.log.project) = (session.parent, session.cwd);
        }
        vec![self.log]
    }
}

impl Log {
    fn derived_id(&self, facts: &impl serde::Serialize) -> CompactString {
        let scope = self.turn.as_deref().unwrap_or(&self.lineage);
        format_compact!("codex-{:018x}", xxh3_128(&serde_json::to_vec(&(scope, facts)).unwrap_or_default()) >> 56)
    }

    fn count(&mut self, totals: Totals, last: Option<Tokens>, at_ms: Option<i64>, is_inherited: bool) {
        let before = std::mem::replace(&mut self.totals, totals);
        let has_moved = before != totals || totals == Totals::default();
        // Versions that have `history_base` also have records, and a fork's first count repeats its parent's.
        let only_repeats = self.turn_has_records
            || is_inherited
            || self.session.as_ref().is_some_and(|session| session.has_history_base);
        let growth = || {
            Tokens::from_counts(std::array::from_fn(|field| {
                totals[field]?.checked_sub(before[field].unwrap_or(0)).filter(|&count| count <= 1_000_000_000)
            }))
        };
        let tokens = last.unwrap_or_else(|| provider::include_parts(growth()));
        // After a compaction one event has no parts, and only estimates the new context's size.
        let is_estimate =
            (tokens.input, tokens.output) == (Some(0), Some(0)) || (last.is_none() && totals == Totals::default());
        if has_moved && !only_repeats && !is_estimate {
            self.add_call(self.derived_id(&(totals, tokens.counts())), None, tokens, at_ms);
        }
    }

    fn add_call(&mut self, id: CompactString, model: Option<CompactString>, tokens: Tokens, at_ms: Option<i64>) {
        let branch = self.session.as_ref().and_then(|session| session.branch.as_deref());
        let setting = self.log.setting(
            "openai",
            model.as_ref().or(self.model.as_ref()).map(|model| model.as_str()),
            self.service_tier.as_deref(),
            branch,
        );
        let is_copy = self.session.as_ref().is_some_and(|session| session.forked_from.is_some());
        self.log.add(Call { is_copy, span: self.reply.take(), ..Call::new(id, setting, at_ms, tokens) });
    }

    /// The call just before wrote the summary. After a model switch it went to the old model, whatever its record says.
    fn compacted(&mut self) {
        self.log.compact();
        let (last, earlier) = match &mut self.log.thread.calls[..] {
            [] => return,
            [earlier @ .., last] => (last, earlier),
        };
        // With no call in this turn, the summary came from a request that was not logged.
        if earlier.len() >= self.turn_start {
            last.purpose = Purpose::Compaction;
            if let Some(previous) = earlier.last().filter(|previous| previous.setting.model != last.setting.model) {
                last.setting = Setting { model: previous.setting.model.clone(), ..(*last.setting).clone() }.into();
            }
        }
    }
}
