//! TurnScope's own analyze and accounting requests, read back as runs.

use std::sync::Arc;

use itertools::Itertools;
use turnscope_core::accounting::{AccountingRequest, Event, EventStatus, ToolOperation};
use turnscope_core::analyze::{AnalyzeRequest, Block, BlockKind, CallKind};
use turnscope_core::request::{Label, Limits, Operation};
use turnscope_core::run::{
    Action, Call, Context, Damage, Name, Purpose, Run, Setting, Span, Thread, ToolResult, ToolUse,
};

use crate::tools::hash;
use crate::{Clue, Fault, Format, Job, Source};

pub const TRACE: Format = Format {
    name: "trace",
    recognises: |clue| matches!(clue, Clue::Record(record) if record.has("turns") && !record.has_any(&["type", "totals"])),
    import: |sources, job| import(sources, job, from_trace),
    ..Format::PLAIN
};

pub const EVENTS: Format = Format {
    name: "events",
    recognises: |clue| matches!(clue, Clue::Record(record) if record.has("events") && record.has_any(&["scope_id", "coverage", "version"])),
    import: |sources, job| import(sources, job, from_events),
    ..Format::PLAIN
};

fn import<R: Operation>(sources: &[Source], job: &Job, convert: fn(&R) -> Run) -> Vec<Run> {
    job.read_each(sources, |source| {
        let request = R::parse(&source.read()?, Limits::Local).map_err(Fault::new)?;
        request.run().map_err(Fault::new)?;
        let run = convert(&request);
        Ok(Run {
            id: source.stem().into(),
            has_local_ids: true,
            damage: run.damage.iter().map(|_| source.damage()).collect(),
            ..run
        })
    })
}

fn tool(name: &str, action: Action) -> ToolUse {
    ToolUse { action, ..ToolUse::new(name) }
}

fn from_trace(trace: &AnalyzeRequest) -> Run {
    let setting = Arc::new(Setting { model: trace.model.as_deref().map(Name::from), ..Setting::default() });
    let calls = trace.turns.iter().map(|turn| {
        let tools = turn.tool_calls.iter().flat_map(|calls| calls.iter()).map(|call| {
            let action = match call.kind {
                CallKind::Read => Action::Read,
                CallKind::Search | CallKind::Discovery => Action::Search,
                CallKind::Other => Action::Other,
            };
            ToolUse { target: call.target.as_deref().map(Name::from), ..tool(&call.name, action) }
        });
        let schemas = turn.context_blocks.iter().filter(|block| block.kind == BlockKind::ToolSchema);
        let schemas = schemas.filter_map(|block| block.tool_name.as_deref().map(Name::from));
        let context = Context {
            tools: tools.collect(),
            selection_known: turn.tool_calls.is_some(),
            defined_tools: Some(schemas.collect()),
            blocks: turn.context_blocks.iter().map(|block| Block { content: None, ..block.clone() }).collect(),
            ..Context::default()
        };
        Call { context: Some(context.into()), ..Call::new(turn.id.as_str(), setting.clone(), None, turn.tokens()) }
    });
    Run {
        agent: TRACE.name.into(),
        threads: vec![Thread { id: "main".into(), subagent: None, calls: calls.collect() }],
        ..Run::default()
    }
}

fn from_events(request: &AccountingRequest) -> Run {
    let span = |event: &Event| event.interval().map(|(start, end)| Span { start_ms: start as i64, end_ms: end as i64 });
    let name = |label: &Option<Label>| label.as_deref().map(Name::from);
    let mut threads: Vec<Thread> = Vec::new();
    let mut positions = foldhash::HashMap::default();
    for event in request.events.iter().sorted_by_key(|event| event.start_ms) {
        if event.is_model_call() {
            let position = *positions.entry(&event.agent_id).or_insert(threads.len());
            if position == threads.len() {
                let id = name(&event.agent_id).unwrap_or_else(|| "main".into());
                threads.push(Thread { id, subagent: (position > 0).then(|| "agent".into()), calls: Vec::new() });
            }
            let setting = Setting { provider: name(&event.provider), model: name(&event.model), ..Setting::default() };
            let classes = event.write_classes();
            let is_split = !classes.is_empty() && classes.iter().all(|(class, _)| matches!(*class, "5m" | "1h"));
            threads[position].calls.push(Call {
                purpose: event.purpose.unwrap_or(Purpose::Task),
                failed: !matches!(event.status, EventStatus::Completed | EventStatus::Unknown),
                span: span(event),
                hour_write: is_split
                    .then(|| classes.iter().filter(|(class, _)| *class == "1h").map(|(_, tokens)| tokens).sum()),
                context: Some(
                    Context { selection_known: request.coverage.events_complete, ..Context::default() }.into(),
                ),
                ..Call::new(event.id.as_str(), setting.into(), event.date_ms(), event.tokens())
            });
        } else if let Some(used) = &event.tool
            && let Some(call) =
                positions.get(&event.agent_id).and_then(|&position: &usize| threads[position].calls.last_mut())
        {
            let action = match used.operation {
                ToolOperation::Read => Action::Read,
                ToolOperation::Search => Action::Search,
                ToolOperation::Other => Action::Other,
            };
            let answer = used
                .source_revision
                .as_ref()
                .zip(used.permission_scope.as_ref())
                .map(|(revision, scope)| hash(&format!("{revision}\n{scope}")));
            call.context.get_or_insert_default().tools.push(ToolUse {
                arguments: used.arguments_fingerprint.map(|fingerprint| hash(fingerprint.as_str())),
                result: Some(ToolResult { bytes: None, hash: answer, failed: event.status == EventStatus::Failed }),
                span: span(event),
                ..tool(&used.name, action)
            });
        }
    }
    Run {
        agent: EVENTS.name.into(),
        threads,
        damage: if request.coverage.model_calls_complete { Vec::new() } else { vec![Damage::default()] },
        span: request.root.map(|root| Span { start_ms: root.start_ms.get() as i64, end_ms: root.end_ms.get() as i64 }),
        leaves_out: (!request.charges.is_empty())
            .then_some("An accounting request's charges are left out here; `account` includes them."),
        ..Run::default()
    }
}
