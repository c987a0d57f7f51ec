//! The account of a priced run.

use std::borrow::Cow;

use itertools::Itertools;

use super::account::{Account, Line};
use super::experiments;
use super::report::AccountingReport;
use super::request::{Tool, ToolOperation};
use super::timing::{self, Waiting};
use crate::experiment::Nature;
use crate::lookups::{self, Use};
use crate::priced::{PricedCall, PricedRun};
use crate::repetition::{Findings, RepeatedTool};
use crate::request::{Fingerprint, Invalid, Label};
use crate::run::{Action, Coverage, EventStatus, Fee, Purpose, Run, Span, Step};
use crate::tally::Calls;
use crate::timing::{steps_of, waiting_ms};

/// How much of a run an account takes in.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Calls,
    Tools,
    /// Also the order of the work, and the idle time between. This is for a run's own report,
    /// which proposes the experiments itself.
    Order,
}

/// What a run can vouch for, and how long it took.
pub struct Outline {
    pub coverage: Coverage,
    pub span: Option<Span>,
}

impl Outline {
    pub fn new(run: &Run, steps: &[Step], depth: Depth) -> Self {
        let is_whole = run.damage.is_empty();
        let knows_tools =
            run.calls().all(|call| call.selection_known() || call.purpose != Purpose::Task);
        let is_timed = steps.iter().all(|step| step.span.is_some());
        // The order that is inferred from calls and tools is not the one that a record declares.
        let is_inferred = run.declared.is_empty();
        let has_all_times = run.declared.iter().all(|declared| declared.coverage.timing_complete);
        // Without every step's times, only the log's own span can say how long the run took.
        let mut span = None;
        if is_timed || run.span.is_some() {
            span = steps.iter().filter_map(|step| step.span).chain(run.span).reduce(Span::union);
        }
        let coverage = Coverage {
            model_calls_complete: is_whole,
            charges_complete: run.has_all_fees(),
            events_complete: is_whole && depth != Depth::Calls && knows_tools,
            timing_complete: is_timed && has_all_times && span.is_some(),
            dependencies_complete: depth == Depth::Order && is_inferred,
        };
        Self { coverage, span }
    }
}

pub fn account_for(priced: &PricedRun, depth: Depth) -> Result<AccountingReport, Invalid> {
    let PricedRun { run, rates, .. } = *priced;
    let thread_names = run.thread_names().iter().map(ToString::to_string).collect_vec();
    let threads = priced.threads.iter().zip(&thread_names);
    let lines =
        threads.flat_map(|(calls, name)| calls.iter().map(|call| line(call, name))).collect();
    let fees = priced.declared_fees()?;
    let account = match run.wholly_declared() {
        Some(declared) => Account {
            scope_id: Label::fit(&run.scope()),
            coverage: declared.coverage,
            lines,
            fees,
            rates,
            timing: timing::of_declared(declared),
            findings: declared.findings.clone(),
        },
        None => infer_account(priced, lines, fees, depth),
    };
    let mut report = account.report()?;
    if depth != Depth::Order {
        report.experiments = experiments::propose(&report, None, false);
    }
    Ok(report)
}

fn infer_account<'a>(
    priced: &'a PricedRun,
    lines: Vec<Line<'a>>,
    mut fees: Vec<Fee>,
    depth: Depth,
) -> Account<'a> {
    let PricedRun { run, rates, .. } = *priced;
    let steps = steps_of(run, depth != Depth::Calls);
    let Outline { coverage, span } = Outline::new(run, &steps, depth);
    let waiting = if depth == Depth::Order {
        Waiting::ForPrompts(waiting_ms(run, &steps))
    } else {
        Waiting::AsDeclared
    };
    let searching = priced.calls().filter(|priced| priced.call.web_searches > 0);
    fees.extend(searching.map(|PricedCall { call, quote, .. }| Fee {
        id: Label::fit(&call.search_id()),
        amount: quote.search_fee(call.web_searches),
    }));
    Account {
        scope_id: Label::fit(&run.scope()),
        coverage,
        lines,
        fees,
        rates,
        timing: timing::measure(
            &steps,
            0..steps.len(),
            span.map(Span::length_ms),
            coverage,
            waiting,
        ),
        findings: Findings {
            prefix_changes: Vec::new(),
            repeated_tools: if depth == Depth::Calls { Vec::new() } else { repeated_tools(run) },
        },
    }
}

fn line<'a>(priced: &'a PricedCall, thread: &'a str) -> Line<'a> {
    let PricedCall { call, quote, .. } = priced;
    let (provider, model) = quote.names(&call.setting);
    let line = Line {
        id: &call.id,
        provider: provider.map(Into::into),
        model: model.map(Into::into),
        agent: Some(thread),
        purpose: Some(call.purpose),
        status: if call.failed { EventStatus::Failed } else { EventStatus::Completed },
        is_retry: false,
        calls: Calls::new(call.count()),
        tokens: call.tokens,
        price: Cow::Borrowed(&priced.token_price),
        causes: Cow::Borrowed(&priced.causes),
    };
    let Some(declared) = call.declared() else { return line };
    Line {
        agent: declared.agent.as_deref(),
        purpose: declared.has_purpose.then_some(call.purpose),
        status: declared.status,
        is_retry: declared.retry_of.is_some(),
        ..line
    }
}

/// A use as the four operations describe it, with labels that keep only what is equal.
pub fn tool_of(Use { tool, lookup, .. }: &Use) -> Tool {
    let answer = lookup.and_then(|lookup| lookup.answer);
    Tool {
        name: Label::fit(&tool.name),
        operation: match tool.action {
            Action::Read => ToolOperation::Read,
            Action::Search => ToolOperation::Search,
            Action::Edit | Action::LoadTools | Action::Other => ToolOperation::Other,
        },
        arguments_fingerprint: lookup
            .map(|lookup| Fingerprint::of(format!("arguments-{}", lookup.arguments))),
        source_revision: answer.map(|answer| Label::fit(&format!("answer-{answer}"))),
        permission_scope: lookup.map(|lookup| Label::fit(&format!("context-{}", lookup.context))),
    }
}

fn repeated_tools(run: &Run) -> Vec<RepeatedTool> {
    let repeated = lookups::repeats(&lookups::uses(run)).into_iter().filter_map(|uses| {
        let tool = tool_of(&uses[0]);
        Some(RepeatedTool {
            nature: Nature::ReviewCandidate,
            name: tool.name,
            arguments_fingerprint: tool.arguments_fingerprint?,
            source_revision: tool.source_revision?,
            permission_scope: tool.permission_scope?,
            event_ids: uses
                .iter()
                .map(|one| Label::fit(&one.call.tool_id(one.place.tool)))
                .collect(),
        })
    });
    repeated.sorted_unstable_by(RepeatedTool::most_first).collect()
}
