//! Gemini CLI. A call is a message with `tokens`. Edits that remove messages are ignored: those
//! were billed too.

mod events;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use turnscope_core::advice::Controls;
use turnscope_core::run::{
    Call, IdSource, McpName, Name, Part as ContextPart, ReplyBytes, Span, Tokens, ToolUse,
};

use super::line_log::{Marks, read_all};
use super::thread_log::Labels;
use super::{LineLog, ThreadLog, observations, places};

use crate::incoming::{Incoming, opening, opening_tag};
use crate::read::number::Number;
use crate::read::tolerant::List;
use crate::tools::{self, Measured, hash};
use crate::{Detail, Export, Options, Producer, Source, Variable};

const LEAVES_OUT: &str = "Gemini CLI does not log model-routing calls, compaction calls or \
    failed attempts. Its OTLP export has them.";

pub const PRODUCER: Producer = Producer {
    name: "gemini-cli",
    recognises: |clue| {
        clue.record().is_some_and(|record| {
            record.has_all(&["sessionId", "projectHash"])
                || record.kind.as_deref() == Some("gemini")
        })
    },
    read: |sources, job| {
        observations(read_all::<Log>(sources, job), PRODUCER.name, LEAVES_OUT, job)
    },
    places: places::gemini_cli,
    place_variable: Some("GEMINI_CLI_HOME"),
    programs: &["gemini"],
    export: Some(Export {
        // These win over a user's settings, which could send the export to a file or to Google.
        variables: &[
            Variable::Endpoint { name: "GEMINI_TELEMETRY_OTLP_ENDPOINT" },
            Variable::Set { name: "GEMINI_TELEMETRY_ENABLED", value: "true" },
            Variable::Set { name: "GEMINI_TELEMETRY_TARGET", value: "local" },
            Variable::Set { name: "GEMINI_TELEMETRY_OTLP_PROTOCOL", value: "http" },
            Variable::Set { name: "GEMINI_TELEMETRY_OUTFILE", value: "" },
            Variable::Set { name: "GEMINI_TELEMETRY_USE_CLI_AUTH", value: "false" },
            Variable::Default { name: "GEMINI_TELEMETRY_LOG_PROMPTS", value: "false" },
        ],
        arguments: |_| Vec::new(),
    }),
    files_stand_alone: true,
    services: &["gemini-cli"],
    events: Some(events::EVENTS),
    // A server's name has no underscore, since Gemini CLI itself splits the name there.
    mcp_name: |name| {
        let (server, tool) = name.strip_prefix("mcp_")?.trim_start_matches('_').split_once('_')?;
        Some(McpName { server: server.into(), tool: tool.trim_start_matches('_').into() })
    },
    controls: CONTROLS,
    ..Producer::PLAIN
};

/// As version 0.72 and its manual name them.
const CONTROLS: Controls = Controls {
    settings_file: Some("~/.gemini/settings.json"),
    instructions_file: "GEMINI.md",
    // It takes a fraction of the window, which is a million tokens.
    compact_at: Some(|tokens| {
        format!(r#""model": {{"compressionThreshold": {}}}"#, tokens as f64 / 1e6)
    }),
    compact: Some("/compress"),
    start_afresh: Some("/clear"),
    disable_server: Some("/mcp disable {}"),
    hide_skills: Some("/skills disable"),
    limit_command_output: Some(r#""tools": {"truncateToolOutputThreshold": 8000}"#),
    limit_mcp_output: Some(r#""tools": {"truncateToolOutputThreshold": 8000}"#),
    subagents_model: Some(r#"agents.overrides.NAME.modelConfig.model = "{}""#),
    cheaper_models: &["gemini-3-flash-preview", "gemini-3.1-flash-lite"],
    ..Controls::OWN_CODE
};

loose_struct! {
    /// A header, a message, an edit, or the older format's whole session.
    struct Line {
        session_id = "sessionId", start_time = "startTime", session_kind = "kind", kind = "type",
        id, timestamp,
        model, content, summary, tool_calls = "toolCalls";
        tokens: Option<Counts<'a>>, messages: List<Line<'a>>, set = "$set": Option<Box<Line<'a>>>
    }
}

loose_struct! {
    struct Counts {
        ;
        input: Number, output: Number, cached: Number, thoughts: Number, tool: Number
    }
}

loose_struct! {
    struct ToolCall { id, name, args, status, timestamp, result, agent_id = "agentId" }
}
loose_struct! { struct Part { text, function_response = "functionResponse" } }
loose_struct! { struct FunctionResponse { id, response } }

pub struct GeminiLine {
    header: Option<Header>,
    title: Option<Name>,
    messages: Vec<Message>,
}

struct Header {
    session: Name,
    began_ms: Option<i64>,
    is_subagent: bool,
}

enum Message {
    Reply {
        id: Option<CompactString>,
        model: Option<CompactString>,
        at_ms: Option<i64>,
        tokens: Tokens,
        text_bytes: u32,
        tools: Vec<(u64, ToolUse)>,
    },
    User {
        incoming: Incoming,
        at_ms: Option<i64>,
        is_summary: bool,
    },
}

impl Line<'_> {
    fn message(&self, detail: Detail) -> Option<Message> {
        let at_ms = self.timestamp.time_ms();
        if self.kind.word() == "user" {
            return (detail == Detail::Full).then(|| {
                // A `functionResponse` part repeats a result that its tool call already has.
                let parts: Vec<Part> = self
                    .content
                    .parse()
                    .unwrap_or_else(|| vec![Part { text: self.content, ..Part::default() }]);
                let is_summary =
                    parts.iter().any(|part| part.text.0.starts_with("\"<state_snapshot>"));
                let mut incoming = Incoming::default();
                for text in parts.iter().filter_map(|part| part.text.text()) {
                    match opening_tag(&text) {
                        tag @ Some("session_context") => {
                            incoming.add(ContextPart::Reminder, tag, text.len() as u64)
                        }
                        _ => incoming.add_typed(&text, text.len() as u64),
                    }
                }
                Message::User { incoming, at_ms, is_summary }
            });
        }
        let counts = self.tokens.as_ref()?;
        let plus = |count: Number, more: Number| {
            Some(count.count()? + if more.is_present() { more.count()? } else { 0 })
        };
        let tokens = Tokens {
            input: plus(counts.input, counts.tool),
            output: plus(counts.output, counts.thoughts),
            cache_read: counts.cached.count(),
            reasoning: counts.thoughts.count(),
            ..Tokens::default()
        };
        let calls: Vec<ToolCall> =
            if detail == Detail::Full { self.tool_calls.list() } else { Vec::new() };
        Some(Message::Reply {
            id: self.id.owned(),
            model: self.model.owned(),
            text_bytes: tools::written_bytes(self.content),
            at_ms,
            // No reply has no input, so counts that are all zero only stand in for those that never
            // came.
            tokens: if tokens.known() > 0 { tokens } else { Tokens::default() },
            tools: calls
                .iter()
                .map(|call| (hash(&format!("{} {}", self.id.0, call.id.0)), call.tool(at_ms)))
                .collect(),
        })
    }
}

impl ToolCall<'_> {
    fn tool(&self, chosen_ms: Option<i64>) -> ToolUse {
        // A call's result may list those of the calls beside it as well.
        let parts: Vec<Part> = self.result.list();
        let own = parts
            .iter()
            .filter_map(|part| part.function_response.parse::<FunctionResponse>())
            .find(|response| response.id.0 == self.id.0);
        let result =
            own.map(|own| own.response).or(Some(self.result)).filter(|result| result.is_present());
        ToolUse {
            result: result.map(|result| Measured::of(result).result(self.status.word() == "error")),
            span: Span::new(chosen_ms, self.timestamp.time_ms()),
            spawned: self.agent_id.owned(),
            ..tools::tool_use(&tools::name(self.name), self.args)
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Log {
    log: ThreadLog,
    is_subagent: Option<bool>,
}

impl LineLog for Log {
    type Parsed = GeminiLine;
    const USAGE_TYPES: &[&str] = &["gemini"];

    fn marks() -> &'static [Marks; 2] {
        static MARKS: [Marks; 2] = [Marks::new(&["\"tokens\""]), Marks::new(&["{"])];
        &MARKS
    }

    fn new(source: &Source, options: &Options) -> Self {
        Self { log: ThreadLog::new(&source.stem(), options.detail), is_subagent: None }
    }

    fn parse(json: &str, detail: Detail) -> serde_json::Result<GeminiLine> {
        let line: Line = serde_json::from_str(json)?;
        let header = line.session_id.owned().map(|session| Header {
            session,
            began_ms: line.start_time.time_ms(),
            is_subagent: line.session_kind.word() == "subagent",
        });
        let rewritten = line
            .set
            .iter()
            .flat_map(|set| set.messages.iter())
            .filter(|message| message.tokens.is_some());
        let messages = line.messages.iter().chain(rewritten).chain([&line]);
        let summary = line.summary.or(line.set.as_ref().map(|set| set.summary).unwrap_or_default());
        Ok(GeminiLine {
            header,
            title: summary.text().and_then(|text| opening(&text)),
            messages: messages.filter_map(|message| message.message(detail)).collect(),
        })
    }

    fn take(&mut self, record: GeminiLine) {
        let log = &mut self.log;
        if let Some(header) = record.header
            && self.is_subagent.is_none()
        {
            log.thread.id = header.session;
            log.began_ms = header.began_ms;
            self.is_subagent = Some(header.is_subagent);
        }
        // A subagent's summary is its answer.
        if self.is_subagent != Some(true) {
            log.thread.title = record.title.or(log.thread.title.take());
        }
        for message in record.messages {
            match message {
                Message::User { is_summary: true, .. } => log.compact(),
                Message::User { incoming, at_ms, .. } => log.add_incoming(incoming, at_ms),
                Message::Reply { id, model, at_ms, tokens, text_bytes, tools } => {
                    let setting = log.setting(Labels::new(events::PROVIDER, model.as_deref()));
                    let id_source =
                        if id.is_some() { IdSource::Producer } else { IdSource::Reader };
                    let place = at_ms.unwrap_or(log.thread.calls.len() as i64);
                    let id = id.unwrap_or_else(|| {
                        format!("gemini-{:016x}", hash(&format!("{} {place}", log.thread.id)))
                            .into()
                    });
                    let position =
                        log.add(Call { id_source, ..Call::new(id, setting, at_ms, tokens) });
                    if let Some(context) = log.context(position) {
                        context.reply = Some(ReplyBytes { text: text_bytes, reasoning: 0 });
                    }
                    // The message is written again as its tools are scheduled and as they finish.
                    for (id, tool) in tools {
                        match log.tool(id) {
                            Some(known) if tool.result.is_some() => *known = tool,
                            _ => log.record_tool_use(position, id, tool, at_ms),
                        }
                    }
                }
            }
        }
    }

    fn current(&mut self) -> &mut ThreadLog {
        &mut self.log
    }

    /// The log lies in `<project>/chats/`, and a subagent's one folder further down, under its
    /// parent's id.
    fn finish(mut self, source: &Source) -> Vec<ThreadLog> {
        let name = |folder: &std::path::Path| {
            folder.file_name().map(|name| Name::from(name.to_string_lossy()))
        };
        let path = std::path::absolute(&source.path).unwrap_or_default();
        if self.is_subagent == Some(true) {
            self.log.thread.subagent = Some("subagent".into());
            self.log.parent = path.parent().and_then(name).filter(|folder| &**folder != "chats");
        }
        let project = path
            .ancestors()
            .skip(1)
            .take(2)
            .find(|folder| folder.ends_with("chats"))
            .and_then(|chats| chats.parent());
        let root =
            project.and_then(|project| std::fs::read_to_string(project.join(".project_root")).ok());
        self.log.project = root.map(|root| root.trim().into()).or(project.and_then(name));
        vec![self.log]
    }
}
