//! Claude Code: its session logs, and what `claude -p` prints. A call is its `message.id`, in
//! however many lines and files.

mod controls;
mod events;
mod input;
mod record;
mod reply;
mod requests;
mod status;
mod sums;
mod titles;
mod usage;

use compact_str::CompactString;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use turnscope_core::limits::Reading;
use turnscope_core::reconcile::{Reach, Statement};
use turnscope_core::run::{Action, Billing, Call, Name, Refusal, Tokens};

use super::line_log::{Marks, read_all};
use super::thread_log::Labels;
use super::{LineLog, ThreadLog, observations, places};
use crate::incoming::opening;
use crate::read::glimpse::Glimpse;
use crate::read::loose::Loose;
use crate::tools::hash;
use crate::{Detail, Export, Options, Producer, Source, Variable};
use input::Input;
use record::{ClaudeLine, Entry};
use reply::Reply;
use requests::Requests;
pub use status::StatusEvent;
use titles::Titles;
use usage::{Bill, PROVIDER};

const LEAVES_OUT: &str = "Claude Code logs no line for some helper calls, such as those for \
    titles and web searches. They count only where a session states its own totals.";

/// What it does on a copy of the conversation, and logs as a subagent with this in its id.
const SIDE_TASKS: [&str; 3] = ["compact", "side_question", "prompt_suggestion"];
/// Where in a project it makes its worktrees.
const WORKTREES: [&str; 2] = ["/.claude/worktrees/", "\\.claude\\worktrees\\"];

pub const PRODUCER: Producer = Producer {
    name: "claude-code",
    recognises: |clue| clue.record().is_some_and(recognises),
    read: |sources, job| {
        observations(read_all::<Log>(sources, job), PRODUCER.name, LEAVES_OUT, job)
    },
    places: places::claude_code,
    place_variable: Some("CLAUDE_CONFIG_DIR"),
    programs: &["claude"],
    export: Some(Export {
        variables: &[Variable::Set { name: "CLAUDE_CODE_ENABLE_TELEMETRY", value: "1" }],
        arguments: |_| Vec::new(),
    }),
    files_stand_alone: true,
    reader_version: 2,
    services: &["claude-code", "claude-code-desktop"],
    events: Some(events::EVENTS),
    tool_actions: &[
        ("WebFetch", Action::Read),
        ("NotebookRead", Action::Read),
        ("WebSearch", Action::Search),
        ("MultiEdit", Action::Edit),
        ("NotebookEdit", Action::Edit),
        ("ToolSearch", Action::LoadTools),
    ],
    command_tools: &["BashOutput", "TaskOutput", "KillShell"],
    controls: controls::CONTROLS,
    ..Producer::PLAIN
};

fn recognises(record: &Glimpse) -> bool {
    match record.kind.as_deref() {
        None => false,
        Some("assistant") if record.has("message") => true,
        Some("result")
            if record.has("modelUsage") || record.has_all(&["usage", "total_cost_usd"]) =>
        {
            true
        }
        Some(_) => {
            record.has_any(&["sessionId", "leafUuid"])
                || (record.has("message") && record.has_any(&["uuid", "session_id", "requestId"]))
        }
    }
}

/// One file. Early versions wrote subagents, and other sessions' history, into a session's own
/// file.
#[derive(Default, Serialize, Deserialize)]
struct Log {
    detail: Detail,
    threads: Vec<ThreadLog>,
    positions: HashMap<(CompactString, Option<CompactString>), usize>,
    /// The latest record's session and subagent, and that thread's position.
    latest: (CompactString, Option<CompactString>, Option<usize>),
    began_ms: Option<i64>,
    /// A printed stream has times only on its tool results, so its replies take the latest of
    /// those.
    stream_ms: Option<i64>,
    /// The positions of the threads whose printed stream has begun.
    opened: Vec<usize>,
    #[serde(skip)]
    titles: Titles,
    /// It is the log of a subagent that goes on from its parent's context.
    is_fork: bool,
    /// The fingerprints of the lines of replies that have been measured.
    measured: HashSet<u64>,
    requests: Requests,
    sent_models: HashMap<CompactString, Option<CompactString>>,
}

impl LineLog for Log {
    type Parsed = ClaudeLine;
    const USAGE_TYPES: &[&str] = &["assistant", "result", "cost-state"];

    fn marks() -> &'static [Marks; 2] {
        static MARKS: [Marks; 2] = [
            Marks::new(&[
                "\"assistant\"",
                "\"api_error\"",
                "\"api-request\"",
                "\"model_call\"",
                "lUsage\"",
                "_cost_usd\"",
                "nt_tool_use_id\"",
                "\"init\"",
                "_limit_event\"",
                "\"compact_boundary\"",
            ]),
            Marks::new(&[
                "\"user\"",
                "\"assistant\"",
                "\"attachment\"",
                "\"api-request-shape\"",
                "-title\"",
                "\"summary\"",
                "\"fork-context-ref\"",
            ]),
        ];
        &MARKS
    }

    fn new(source: &Source, options: &Options) -> Self {
        Self {
            detail: options.detail,
            threads: Vec::with_capacity(1),
            latest: (source.stem().into(), None, None),
            ..Self::default()
        }
    }

    fn parse(line: &str, detail: Detail) -> serde_json::Result<ClaudeLine> {
        record::parse(line, detail)
    }

    fn take(
        &mut self,
        ClaudeLine {
            session,
            agent,
            cwd,
            branch,
            at_ms: own_ms,
            uuid,
            is_printed,
            entry,
        }: ClaudeLine,
    ) {
        self.began_ms = self.began_ms.or(own_ms);
        self.titles.lines.extend(uuid);
        match entry {
            Entry::Title(title) => return self.titles.add(title),
            Entry::Forked => return self.is_fork = true,
            _ => {}
        }
        if is_printed {
            self.stream_ms = own_ms.or(self.stream_ms);
        }
        let at_ms = own_ms.or(self.stream_ms);
        let session = session.unwrap_or_else(|| self.latest.0.clone());
        // Calls outside the conversation are filed as if a subagent had made them.
        let agent = match entry {
            Entry::SideReply(..) | Entry::SideRequest(..) => None,
            _ => agent,
        };
        if (&session, &agent) != (&self.latest.0, &self.latest.1) {
            self.latest = (session, agent, None);
        }
        let position = self.current_position();
        let log = &mut self.threads[position];
        let branch = branch.as_deref();
        if let (None, Some(cwd)) = (&log.project, cwd) {
            let repository = WORKTREES.iter().find_map(|folder| cwd.split_once(folder));
            log.project = Some(repository.map_or(&*cwd, |(project, _)| project).into());
            log.worktree = repository.map(|_| cwd.as_str().into());
        }
        match entry {
            Entry::Reply(reply) => {
                if log.statements.last().is_some_and(|last| last.reach == Reach::All)
                    && log.position(&reply.bill.id, &reply.bill.usage.tokens).is_none()
                {
                    let open = log
                        .statements
                        .iter_mut()
                        .rev()
                        .take_while(|stated| stated.reach == Reach::All);
                    open.for_each(|stated| {
                        stated.reach = own_ms.map_or(Reach::Unknown, Reach::Before)
                    });
                }
                add_reply(log, &mut self.requests, &mut self.measured, *reply, at_ms, branch)
            }
            Entry::Statement(mut statement) => {
                let latest_call_ms = log.thread.calls.last().and_then(|call| call.at_ms);
                statement.at_ms = at_ms.max(latest_call_ms).or(statement.started_ms);
                log.statements.push(*statement);
            }
            Entry::Failure(id, status) => {
                let model = log.thread.calls.last().and_then(|call| call.setting.model.clone());
                let setting =
                    log.setting(Labels { branch, ..Labels::new(PROVIDER, model.as_deref()) });
                match status {
                    Some(400..) => log.refusals.push(Refusal::new(id, setting, at_ms)),
                    _ => {
                        log.add(Call {
                            failed: true,
                            ..Call::new(id, setting, at_ms, Tokens::default())
                        });
                    }
                }
            }
            Entry::SideRequest(source, model) => {
                log.prompted_ms = at_ms;
                self.sent_models.insert(source, model);
            }
            Entry::SideReply(source, bill) => {
                let call = call(
                    log,
                    Bill { model: self.sent_models.get(&source).cloned().flatten(), ..bill },
                    at_ms,
                    branch,
                );
                log.add(call);
            }
            Entry::Request(request) => self.requests.add(*request, at_ms),
            Entry::PromptShape(hash, shape) => drop(self.requests.shapes.insert(hash, shape)),
            Entry::Input(input) => {
                let Input { results, subagent, incoming } = *input;
                for (id, result) in results {
                    log.record_tool_result(id, result, at_ms);
                    if let Some((tool, subagent)) = log.tool(id).zip(subagent.clone()) {
                        tool.spawned = Some(subagent);
                    }
                }
                if !incoming.is_empty() {
                    log.add_incoming(incoming, at_ms);
                }
            }

            Entry::Opening { has_api_key } => {
                log.billing = log.billing.or(has_api_key.then_some(Billing::Api));
                self.opened.push(position);
            }
            Entry::Limits(readings) => {
                log.billing = Some(Billing::Subscription);
                let dated = |reading| Reading { as_of_ms: at_ms.unwrap_or(0), ..reading };
                readings.into_iter().for_each(|reading| log.record_limit(dated(reading)));
            }
            Entry::Compaction => log.compact(),
            Entry::Title(_) | Entry::Forked | Entry::Other => {}
        }
    }

    fn current(&mut self) -> &mut ThreadLog {
        let position = self.current_position();
        &mut self.threads[position]
    }

    fn finish(mut self, source: &Source) -> Vec<ThreadLog> {
        let Subagent { kind, description } =
            if self.detail == Detail::Full { Subagent::of(source) } else { Subagent::default() };
        let title = self.titles.best();
        // A run that was killed before its first reply prints no result, whatever it was billed.
        for &position in &self.opened {
            let statements = &mut self.threads[position].statements;
            if statements.is_empty() {
                statements.push(Statement { is_cut_short: true, ..Statement::default() });
            }
        }
        let billing = self.threads.iter().find_map(|log| log.billing);
        for log in &mut self.threads {
            log.billing = log.billing.or(billing);
            log.began_ms = self.began_ms;
            log.thread.title =
                if log.parent.is_some() { description.clone() } else { title.clone() };
            if self.stream_ms.is_some() {
                log.thread
                    .calls
                    .iter_mut()
                    .for_each(|call| call.at_ms = call.at_ms.or(self.began_ms));
            }
            if log.parent.is_some() {
                let side_task = SIDE_TASKS.into_iter().find(|task| {
                    log.thread.id.strip_prefix('a').is_some_and(|id| id.starts_with(task))
                });
                log.thread.subagent =
                    Some(kind.clone().unwrap_or_else(|| side_task.unwrap_or("subagent").into()));
                if self.is_fork || side_task.is_some() {
                    log.inherit_history();
                }
            }
        }
        self.threads
    }
}

impl Log {
    fn current_position(&mut self) -> usize {
        let (session, agent, position) = &mut self.latest;
        *position.get_or_insert_with(|| {
            *self.positions.entry((session.clone(), agent.clone())).or_insert_with(|| {
                let mut log = ThreadLog::new(agent.as_ref().unwrap_or(session), self.detail);
                log.parent = agent.as_ref().map(|_| session.as_str().into());
                self.threads.push(log);
                self.threads.len() - 1
            })
        })
    }
}

fn call(log: &mut ThreadLog, bill: Bill, at_ms: Option<i64>, branch: Option<&str>) -> Call {
    let setting = log.setting(Labels {
        provider: PROVIDER,
        model: bill.model.as_deref(),
        service_tier: bill.service_tier.as_deref(),
        is_us_only: bill.is_us_only,
        branch,
    });
    let call = Call::new(bill.id, setting, at_ms, bill.usage.tokens);
    Call {
        purpose: bill.purpose,
        hour_write: bill.usage.hour_write,
        web_searches: bill.web_searches,
        ..call
    }
}

fn add_reply(
    log: &mut ThreadLog,
    requests: &mut Requests,
    measured: &mut HashSet<u64>,
    reply: Reply,
    at_ms: Option<i64>,
    branch: Option<&str>,
) {
    let is_copy =
        reply.is_copy || reply.request.is_some_and(|request| !requests.was_made_here(request));
    if log.position(&reply.bill.id, &reply.bill.usage.tokens).is_none()
        && let Some((request, context)) = reply.request.zip(log.pending.as_mut())
    {
        log.prompted_ms =
            requests.describe(request, context, log.thread.calls.is_empty()).or(log.prompted_ms);
    }
    let main =
        Call { is_copy, claimed_usd: reply.claimed_usd, ..call(log, reply.bill, at_ms, branch) };
    let position = log.add(main);
    // Old versions write a line again when they resume.
    if measured.insert(reply.fingerprint ^ hash(&log.thread.calls[position].id)) {
        let own = &mut log.thread.calls[position].reply_bytes;
        *own = own.saturating_add(reply.bytes);
        log.add_to_reply(position, reply.said);
    }
    for bill in reply.inner {
        let inner = call(log, bill, at_ms, branch);
        log.add(Call { is_copy, ..inner });
    }
    if let Some((context, reason)) = log.context(position).zip(reply.miss_reason) {
        context.miss_reason = Some(reason);
    }
    reply.tools.into_iter().for_each(|(id, tool)| log.record_tool_use(position, id, tool, at_ms));
}

#[derive(Default)]
struct Subagent {
    kind: Option<Name>,
    description: Option<Name>,
}

impl Subagent {
    /// `agent-<id>.meta.json` lies beside a subagent's log.
    fn of(source: &Source) -> Self {
        loose_struct! { struct Meta { kind = "agentType", description } }
        let stem = source.stem();
        if !stem.starts_with("agent-") {
            return Self::default();
        }
        let file = Source::file(source.path.with_file_name(stem + ".meta.json"));
        let json = String::from_utf8(file.read().unwrap_or_default()).unwrap_or_default();
        let meta = Meta::of(Loose(&json));
        Self {
            kind: meta.kind.owned(),
            description: meta.description.text().and_then(|text| opening(&text)),
        }
    }
}
