//! TurnScope's own analyze and accounting requests, read back as runs.

use std::sync::Arc;

use itertools::Itertools;
use turnscope_core::api::accounting::{AccountingRequest, Event, Tool, ToolOperation};
use turnscope_core::api::analyze::{AnalyzeRequest, BlockKind, CallKind};
use turnscope_core::rates;
use turnscope_core::reconcile::Observation;
use turnscope_core::request::{Invalid, Label, Limits, Operation};
use turnscope_core::run::{
    Action, Assumptions, Block, Call, Context, Damage, Declared, DeclaredCall, EventStatus, Name,
    Purpose, Run, Setting, Thread, ToolResult, ToolUse,
};

use crate::job::OwnRates;
use crate::observe::complete;
use crate::tools::{definition, hash};
use crate::{Fault, Job, Producer, Source};

pub const TRACE: Producer = Producer {
    name: "trace",
    recognises: |clue| {
        clue.record().is_some_and(|record| {
            record.has("turns") && !record.has_any(&["type", "totals", "input_tokens", "cost"])
        })
    },
    read: |sources, job| {
        read(sources, job, run_in_trace, |trace| trace.pricing.map(rates::Source::Trace))
    },
    files_stand_alone: true,
    ..Producer::PLAIN
};

pub const EVENTS: Producer = Producer {
    name: "events",
    recognises: |clue| {
        clue.record().is_some_and(|record| {
            record.has("events") && record.has_any(&["scope_id", "coverage", "version"])
        })
    },
    read: |sources, job| {
        read(sources, job, run_in_events, |request| {
            request.rate_catalog.map(rates::Source::Request)
        })
    },
    files_stand_alone: true,
    ..Producer::PLAIN
};

fn read<R: Operation>(
    sources: &[Source],
    job: &Job,
    convert: fn(&R, &Source) -> Result<Run, Invalid>,
    own_rates: fn(R) -> Option<rates::Source>,
) -> Vec<Observation> {
    job.read_each(sources, |source| {
        let request = R::parse(&source.read()?, Limits::Local).map_err(Fault::new)?;
        let run = convert(&request, source).map_err(Fault::new)?;
        // Its ids are unique only in the file, and files in different folders may have one name.
        let qualifier = format!("{:08x}", source.key() as u32);
        if let Some(rates) = own_rates(request) {
            let run_ids = [run.id.to_string(), format!("{}@{qualifier}", run.id)];
            job.note(|notes| {
                notes.own_rates.push(OwnRates { agent: run.agent.clone(), run_ids, rates })
            });
        }
        let qualifier = Some(qualifier.into());
        Ok(Observation { qualifier, file: Some(source.key()), ..run.into() })
    })
}

fn named(mut run: Run, producer: &Producer, source: &Source) -> Run {
    run.id = source.stem().into();
    run.agent = producer.name.into();
    complete(&mut run);
    run
}

fn tool(name: &str, action: Action) -> ToolUse {
    ToolUse { action, ..ToolUse::new(name) }
}

fn run_in_trace(trace: &AnalyzeRequest, source: &Source) -> Result<Run, Invalid> {
    trace.run()?;
    let setting =
        Arc::new(Setting { model: trace.model.as_deref().map(Name::from), ..Setting::default() });
    let calls = trace.turns.iter().map(|turn| {
        let tools = turn.tool_calls.iter().flat_map(|calls| calls.iter()).map(|call| {
            let action = match call.kind {
                CallKind::Read => Action::Read,
                CallKind::Search | CallKind::Discovery => Action::Search,
                CallKind::Other => Action::Other,
            };
            ToolUse { target: call.target.as_deref().map(Name::from), ..tool(&call.name, action) }
        });
        let schemas =
            turn.context_blocks.iter().filter(|block| block.kind == BlockKind::ToolSchema);
        let schemas = schemas.filter_map(|block| Some(definition(block.tool_name.as_deref()?, 0)));
        let context = Context {
            tools: tools.collect(),
            selection_known: turn.tool_calls.is_some(),
            defined_tools: Some(schemas.collect()),
            blocks: turn
                .context_blocks
                .iter()
                .map(|block| Block {
                    label: Some(block.id.as_str().into()),
                    kind: block.kind,
                    tokens: block.tokens.get(),
                    tool: block.tool_name.as_deref().map(Name::from),
                })
                .collect(),
            ..Context::default()
        };
        Call {
            context: Some(context.into()),
            ..Call::new(turn.id.as_str(), setting.clone(), None, turn.tokens())
        }
    });
    let run = Run {
        threads: vec![Thread {
            id: "main".into(),
            subagent: None,
            calls: calls.collect(),
            ..Thread::default()
        }],
        assumptions: Assumptions::split(trace.name.as_deref().unwrap_or_default()).1,
        ..Run::default()
    };
    Ok(named(run, &TRACE, source))
}

fn run_in_events(request: &AccountingRequest, source: &Source) -> Result<Run, Invalid> {
    let (scope, assumptions) = Assumptions::split(&request.scope_id);
    let declared = Declared { scope: Label::fit(scope), ..request.declared()? };

    let mut threads: Vec<Thread> = Vec::new();
    let mut positions = foldhash::HashMap::default();
    for event in request.events.iter().sorted_by_key(|event| event.start_ms) {
        if event.is_model_call() {
            let position = *positions.entry(&event.agent_id).or_insert(threads.len());
            if position == threads.len() {
                threads.push(Thread {
                    id: event.agent_id.as_deref().unwrap_or("main").into(),
                    subagent: (position > 0).then(|| "agent".into()),
                    calls: Vec::new(),
                    ..Thread::default()
                });
            }
            threads[position].calls.push(call_in_event(event, request));
        } else if let Some(used) = &event.tool
            && let Some(&position) = positions.get(&event.agent_id)
            && let Some(call) = threads[position].calls.last_mut()
        {
            call.context.get_or_insert_default().tools.push(tool_in_event(event, used));
        }
    }
    // A sum of calls learns of fees from its calls, so without any it must be told otherwise.
    let has_only_fees = threads.is_empty() && !request.charges.is_empty();
    let is_partial = has_only_fees || !request.coverage.model_calls_complete;
    let unlisted_calls = Damage { before_ms: None, ..source.damage(0) };
    let run = Run {
        threads,
        damage: Vec::from_iter(is_partial.then_some(unlisted_calls)),
        span: request.root.map(|root| root.span()),
        assumptions,
        declared: vec![declared],
        ..Run::default()
    };
    Ok(named(run, &EVENTS, source))
}

fn call_in_event(event: &Event, request: &AccountingRequest) -> Call {
    let classes = event.write_classes();
    let has_own_write_classes = classes.iter().any(|(class, _)| !matches!(*class, "5m" | "1h"));
    let hour_write = classes.iter().filter(|(class, _)| *class == "1h").map(|(_, tokens)| tokens);
    let has_other_fees = !request.charges.is_empty() || !request.coverage.charges_complete;
    let declared = DeclaredCall {
        agent: event.agent_id.as_deref().map(Name::from),
        has_purpose: event.purpose.is_some(),
        status: event.status,
        retry_of: event.retry_of.clone(),
        write_classes: classes.iter().map(|&(class, tokens)| (class.into(), tokens)).collect(),
    };
    let context = Context {
        selection_known: request.coverage.events_complete,
        declared: Some(declared.into()),
        ..Context::default()
    };
    let setting = Setting { has_other_fees, has_own_write_classes, ..event.setting() };
    Call {
        purpose: event.purpose.unwrap_or(Purpose::Task),
        failed: !matches!(event.status, EventStatus::Completed | EventStatus::Unknown),
        span: event.span(),
        hour_write: (!classes.is_empty() && !has_own_write_classes).then(|| hour_write.sum()),
        context: Some(context.into()),
        ..Call::new(event.id.as_str(), setting.into(), event.date_ms(), event.tokens())
    }
}

fn tool_in_event(event: &Event, used: &Tool) -> ToolUse {
    let action = match used.operation {
        ToolOperation::Read => Action::Read,
        ToolOperation::Search => Action::Search,
        ToolOperation::Other => Action::Other,
    };
    let source = used.source_revision.as_ref().zip(used.permission_scope.as_ref());
    ToolUse {
        arguments: used.arguments_fingerprint.map(|fingerprint| hash(fingerprint.as_str())),
        result: Some(ToolResult {
            was_declined: false,
            bytes: None,
            hash: source.map(|(revision, scope)| hash(&format!("{revision}\n{scope}"))),
            failed: event.status == EventStatus::Failed,
        }),
        span: event.span(),
        ..tool(&used.name, action)
    }
}
