//! Codex. A call is a `token_usage_record`, or in older versions a `token_count` whose running
//! totals moved.

mod controls;
mod counter;
mod events;
mod exec;
mod items;
mod limits;
mod record;
mod script;
mod session;

use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Serialize};
use turnscope_core::rates::is_local;
use turnscope_core::run::{
    Action, Billing, Call, Extent, IdSource, Name, Purpose, ReplyBytes, Setting, Span, Tokens,
    ToolUse,
};
use xxhash_rust::xxh3::xxh3_128;

use super::line_log::{Marks, read_all};
use super::thread_log::Labels;
use super::{LineLog, ThreadLog, observations, places};
use crate::incoming::Incoming;
use crate::read::loose::Loose;
use crate::{Detail, Export, Options, Producer, Source};
use counter::Counter;
pub use exec::PRODUCER as EXEC_PRODUCER;
use items::Effect;
use limits::RateLimits;
use record::{CodexLine, Count, Entry, LEAVES_OUT, NAME, PROVIDER, Response};
use session::Session;
use turnscope_core::run::{Total, total_of};

pub const PRODUCER: Producer = Producer {
    name: NAME,
    recognises: |clue| {
        let kinds =
            ["session_meta", "turn_context", "response_item", "event_msg", "token_usage_record"];
        clue.record().is_some_and(|record| {
            record.has("payload")
                && record.kind.as_deref().is_some_and(|kind| kinds.contains(&kind))
        })
    },
    read: |sources, job| {
        let mut logs = read_all::<Log>(sources, job);
        if job.options.detail == Detail::Full {
            let names = session::indexed_names(sources);
            for ThreadLog { thread, .. } in &mut logs {
                thread.title = names.get(&thread.id).cloned().or(thread.title.take());
            }
        }
        observations(logs, PRODUCER.name, LEAVES_OUT, job)
    },
    places: places::codex,
    place_variable: Some("CODEX_HOME"),
    programs: &["codex"],
    export: Some(Export {
        variables: &[],
        // It takes its exporter only from its settings or its arguments.
        arguments: |endpoint| {
            let exporter = format!(r#"{{endpoint="{endpoint}/v1/logs",protocol="binary"}}"#);
            vec!["-c".into(), format!("otel.exporter={{otlp-http={exporter}}}")]
        },
    }),
    files_stand_alone: true,
    reader_version: 2,
    // Each of its front ends has a name of its own.
    services: &[
        "codex",
        "codex_exec",
        "codex_cli_rs",
        "codex-tui",
        "codex_vscode",
        "codex-app-server",
        "codex_mcp_server",
        "codex_sdk_ts",
        "Codex Desktop",
    ],
    events: Some(events::EVENTS),
    command_tools: &["write_stdin", "exec", "wait"],
    controls: controls::CONTROLS,
    ..Producer::PLAIN
};

/// A fork writes its parent's records again within this time, with figures that may be days old.
const REPLAY_MS: i64 = 2000;
const UUID_LENGTH: usize = 36;

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}

#[derive(Default, Serialize, Deserialize)]
struct Log {
    log: ThreadLog,
    wants_limits: bool,
    session: Option<Box<Session>>,
    /// The oldest session whose history this file repeats. It tells apart equal counts where turns
    /// have no id.
    lineage: Name,
    turn: Option<CompactString>,
    /// The position of the turn's first call, and whether the turn has usage records.
    turn_start: usize,
    turn_has_records: bool,
    model: Option<CompactString>,
    service_tier: Option<Name>,
    /// The tier that the user has chosen, which a turn that is under way does not take.
    chosen_tier: Option<Name>,
    counter: Counter,
    /// The hosted searches that no call has claimed yet.
    web_searches: u64,
    /// From the prompt to the latest part of the reply that no call has claimed yet.
    reply: Option<Span>,
    latest_tool: u64,
    /// How many things that tool is known to have done.
    effects: usize,
}

impl LineLog for Log {
    type Parsed = CodexLine;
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
                "\"web_search_call\"",
            ]),
            Marks::new(&[
                "\"response_item\"",
                "\"item_completed\"",
                "\"token_count\"",
                "\"thread_name_updated\"",
            ]),
        ];
        &MARKS
    }

    fn new(source: &Source, options: &Options) -> Self {
        // A log whose first lines were trimmed away has its session's id only at the end of its
        // name.
        let stem = source.stem();
        let named_id = stem.get(stem.len().saturating_sub(UUID_LENGTH)..).filter(|id| is_uuid(id));
        let mut log = ThreadLog::new(named_id.unwrap_or(&stem), options.detail);
        log.is_unplaced = named_id.is_none();
        Self {
            lineage: log.thread.id.clone(),
            log,
            wants_limits: options.wants_limits,
            ..Self::default()
        }
    }

    fn parse(json: &str, detail: Detail) -> serde_json::Result<CodexLine> {
        record::parse(json, detail)
    }

    fn take(&mut self, CodexLine { at_ms, ordinal, entry, limits }: CodexLine) {
        let log = &mut self.log;
        log.began_ms = log.began_ms.or(at_ms);
        let is_inherited = self
            .session
            .as_ref()
            .zip(ordinal)
            .is_some_and(|(session, ordinal)| ordinal < session.own_from_ordinal);
        let is_fork = self.session.as_ref().is_some_and(|session| session.forked_from.is_some());
        let is_replayed = is_fork && at_ms < log.began_ms.map(|began_ms| began_ms + REPLAY_MS);
        if let (Some(json), false) = (limits, is_inherited || is_replayed) {
            log.billing = Some(Billing::Subscription);
            if let (true, Some(at_ms)) = (self.wants_limits, at_ms) {
                RateLimits::of(Loose(&json)).readings(at_ms).for_each(|one| log.record_limit(one));
            }
        }
        match entry {
            Entry::Session(session) => {
                self.lineage = session
                    .forked_from
                    .clone()
                    .or(session.id.clone())
                    .unwrap_or_else(|| self.lineage.clone());
                // Only the first describes this file. Any other is a parent's, copied.
                if self.session.is_none() {
                    log.add_incoming(Incoming::start(session.system_bytes, &[]), None);
                    self.session = Some(session);
                }
                self.counter.forget();
            }
            Entry::Turn { id, model, service_tier } => {
                self.chosen_tier = service_tier.unwrap_or(self.chosen_tier.take());
                self.service_tier = self.chosen_tier.clone();
                if id.is_some() && id != self.turn {
                    self.turn = id;
                    self.turn_start = log.thread.calls.len();
                    self.turn_has_records = false;
                }
                self.model = model.or(self.model.take());
            }
            Entry::ServiceTier(tier) => {
                self.chosen_tier = tier;
                if log.thread.calls.len() == self.turn_start {
                    self.service_tier = self.chosen_tier.clone();
                }
            }
            Entry::Count(count) => self.count(*count, at_ms, is_inherited),
            Entry::Response(response) => self.respond(*response, at_ms),
            _ if is_inherited => {}
            Entry::WebSearch => self.web_searches += 1,
            Entry::Compacted => self.compacted(),
            Entry::Title(title) => log.thread.title = Some(title),
            Entry::Message(incoming) => log.add_incoming(*incoming, at_ms),
            Entry::Said(bytes) => self.continue_reply(bytes, at_ms),
            Entry::Chose(id, tool) => {
                log.record_tool_use(log.thread.calls.len(), id, *tool, at_ms);
                self.continue_reply(ReplyBytes::default(), at_ms);
                self.latest_tool = id;
                self.effects = 0;
            }
            Entry::Output(id, result) => log.record_tool_result(id, result, at_ms),
            Entry::Effect(effect) => self.add_effect(effect),
            Entry::Other => {}
        }
    }

    fn current(&mut self) -> &mut ThreadLog {
        &mut self.log
    }

    fn finish(mut self, _: &Source) -> Vec<ThreadLog> {
        if let Some(session) = self.session.map(|boxed| *boxed) {
            self.log.is_unplaced &= session.id.is_none();
            self.log.thread.id = session.id.unwrap_or(self.log.thread.id);
            self.log.thread.subagent =
                session.role.or(session.parent.as_ref().map(|_| "subagent".into()));
            if session
                .provider
                .as_deref()
                .is_some_and(|provider| !is_local(provider) && !provider.contains("copilot"))
            {
                self.log.billing = self.log.billing.or(Some(Billing::Api));
            }
            self.log.parent = session.parent;
            self.log.project = session.cwd;
            self.log.repository = session.repository;
            self.log.thread.title = self.log.thread.title.or(session.task);
            if session.forked_from.is_some() {
                self.log.inherit_history();
            }
            self.log.forked_from = session.forked_from;
        }
        vec![self.log]
    }
}

impl Log {
    fn continue_reply(&mut self, bytes: ReplyBytes, at_ms: Option<i64>) {
        let log = &mut self.log;
        let start_ms = self.reply.map(|reply| reply.start_ms).or(log.prompted_ms.take());
        self.reply = Span::new(start_ms.or(at_ms), at_ms);
        log.add_to_reply(log.thread.calls.len(), bytes);
    }

    /// A script that ran several commands is named by the first, and is no plain lookup.
    fn add_effect(&mut self, effect: Effect) {
        let Some(tool) = self.log.tool(self.latest_tool) else { return };
        match effect {
            Effect::Spawned(thread) => drop(tool.spawned.get_or_insert(thread)),
            Effect::Ran(_) if &*tool.name != "exec" => {}
            Effect::Ran(_) if self.effects > 0 => tool.action = Action::Other,
            Effect::Ran(ran) => {
                let ToolUse { name, span, argument_bytes, spawned, .. } = tool.clone();
                *tool = ToolUse { name, span, argument_bytes, spawned, ..*ran };
                self.effects += 1;
            }
        }
    }

    /// Older versions give a call no id, and a fork writes it again under a new time. What stays is
    /// its place: the turn, and where the session's running count then stood.
    fn derived_id(&self, facts: &impl serde::Serialize) -> CompactString {
        let scope = self.turn.as_deref().unwrap_or(&self.lineage);
        format_compact!(
            "codex-{:018x}",
            xxh3_128(&serde_json::to_vec(&(scope, facts)).unwrap_or_default()) >> 56
        )
    }

    fn count(&mut self, Count { running, last }: Count, at_ms: Option<i64>, is_inherited: bool) {
        let has_running = running != Tokens::default();
        let has_moved = self.counter.has_moved(running) || !has_running;
        let tokens = last.unwrap_or_else(|| self.counter.growth(running));
        let unlogged = self.counter.advance(running, tokens);
        // Versions that have `history_base` also have records, and a fork's first count repeats its
        // parent's.
        let only_repeats = self.turn_has_records
            || is_inherited
            || self.session.as_ref().is_some_and(|session| session.has_history_base);
        // After a compaction one event has no parts, and only estimates the new context's size.
        let is_estimate =
            (tokens.input, tokens.output) == (Some(0), Some(0)) || (last.is_none() && !has_running);
        if has_moved && !only_repeats && !is_estimate {
            self.add_call(
                (self.derived_id(&(running.counts(), tokens.counts())), IdSource::Reader),
                None,
                tokens,
                unlogged,
                at_ms,
            );
        }
    }

    fn respond(&mut self, Response { id, model, tokens, running }: Response, at_ms: Option<i64>) {
        // The turn's `token_count` events only repeat its records.
        if !std::mem::replace(&mut self.turn_has_records, true) && self.turn.is_some() {
            self.web_searches += total_of(&self.log.thread.calls[self.turn_start..]).web_searches;
            self.log.truncate(self.turn_start);
        }
        let id = match id {
            Some(id) => (id, IdSource::Producer),
            None => (self.derived_id(&(at_ms, tokens.counts())), IdSource::Reader),
        };
        let unlogged = self.counter.advance_by_record(running, tokens);
        self.add_call(id, model, tokens, unlogged, at_ms);
    }

    /// `unlogged` is what the running counter shows to have been spent since the call before,
    /// beside this one.
    fn add_call(
        &mut self,
        (id, id_source): (CompactString, IdSource),
        model: Option<CompactString>,
        tokens: Tokens,
        unlogged: Total,
        at_ms: Option<i64>,
    ) {
        let session = self.session.as_deref();
        let setting = self.log.setting(Labels {
            provider: session.and_then(|session| session.provider.as_deref()).unwrap_or(PROVIDER),
            model: model.as_ref().or(self.model.as_ref()).map(|model| model.as_str()),
            service_tier: self.service_tier.as_deref(),
            is_us_only: false,
            branch: session.and_then(|session| session.branch.as_deref()),
        });
        let is_copy = session.is_some_and(|session| session.forked_from.is_some());
        // It lies between two calls of this log, so no call from another source explains it.
        if let Some(sum) =
            Call::remainder(unlogged, format_compact!("{id}/before"), setting.clone(), at_ms)
        {
            self.log.add(Call { is_copy, id_source, extent: Extent::Uncounted, ..sum });
        }
        self.log.add(Call {
            is_copy,
            id_source,
            span: self.reply.take(),
            web_searches: std::mem::take(&mut self.web_searches),
            ..Call::new(id, setting, at_ms, tokens)
        });
    }

    /// The call just before wrote the summary. After a model switch it went to the old model,
    /// whatever its record says.
    fn compacted(&mut self) {
        self.log.compact();
        let (last, earlier) = match &mut self.log.thread.calls[..] {
            [] => return,
            [earlier @ .., last] => (last, earlier),
        };
        // With no call in this turn, the summary came from a request that was not logged.
        if earlier.len() >= self.turn_start {
            last.purpose = Purpose::Compaction;
            if let Some(previous) =
                earlier.last().filter(|previous| previous.setting.model != last.setting.model)
            {
                last.setting =
                    Setting { model: previous.setting.model.clone(), ..(*last.setting).clone() }
                        .into();
            }
        }
    }
}
