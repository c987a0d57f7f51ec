//! What stands out in a run. Findings overlap, so nothing adds them up.

use std::cmp::Reverse;

use foldhash::HashMap;
use itertools::{Itertools, chain};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::accounting::AccountingReport;
use crate::analyze::{self, Block, BlockKind, CallKind, ToolCall, Turn};
use crate::experiment::Nature;
use crate::normalize::tool_event_id;
use crate::profile::{Kind, Profile, Results, Spend};
use crate::request::{Label, TokenCount};
use crate::run::{Call, Purpose, Run, ToolUse};
use crate::{Decimal, counted};

/// A result of this many tokens is worth a look.
const OVERSIZED: u64 = 5000;

words! {
    pub enum FindingKind { OversizedResult, RepeatedLookup, UnusedTools, FailedTool, Retries, Subagent, Compactions }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    pub nature: Nature,
    /// The tool and target, the tools, or the thread that it is about.
    pub subject: String,
    pub summary: String,
    /// The spend that it touches, which is no saving. Null where that is not known.
    pub tokens: Option<u64>,
    pub cost: Option<Decimal>,
    pub call_ids: Vec<String>,
}

/// One tool use, with what its result added to the context and went on to cost.
struct Use<'a> {
    call: &'a Call,
    slot: usize,
    tool: &'a ToolUse,
    size: u64,
    spend: Spend,
}

impl Use<'_> {
    fn subject(&self) -> String {
        self.tool.target.as_ref().map_or(self.tool.name.to_string(), |target| format!("{} {target}", self.tool.name))
    }
}

impl Finding {
    fn about_uses(kind: FindingKind, subject: String, summary: String, uses: &[&Use]) -> Self {
        // A result's size shows only in the growth of the next call's input, and there may be none to see.
        let is_known = uses.iter().any(|one| one.size > 0);
        Self {
            kind,
            nature: Nature::ReviewCandidate,
            subject,
            summary,
            tokens: is_known.then(|| uses.iter().map(|one| one.spend.tokens()).sum()),
            cost: is_known.then(|| uses.iter().map(|one| &one.spend.cost).sum()),
            call_ids: uses.iter().map(|one| one.call.id.to_string()).dedup().collect(),
        }
    }
}

/// The costliest first.
pub(super) fn find(run: &Run, accounting: &AccountingReport, profile: &Profile, results: &Results) -> Vec<Finding> {
    let calls = run.threads.iter().enumerate().flat_map(|(number, thread)| {
        thread.calls.iter().enumerate().map(move |(position, call)| (number, position, call))
    });
    let uses = calls.flat_map(|(number, position, call)| {
        call.tools().iter().enumerate().map(move |(slot, tool)| {
            let (size, spend) = results.get(&(number, position, slot)).cloned().unwrap_or_default();
            Use { call, slot, tool, size, spend }
        })
    });
    let uses: Vec<_> = uses.collect();
    let about_tools = chain!(oversized(&uses), repeats(&uses, accounting), failures(&uses), unused_tools(run));
    let mut findings =
        chain!(about_tools, retries(run, profile), compactions(run, profile), subagents(run, accounting)).collect_vec();
    for finding in findings.iter_mut().filter(|_| accounting.rates.is_none()) {
        finding.cost = None;
    }
    findings.sort_by(|a, b| {
        (Reverse(&a.cost), Reverse(a.tokens), &a.subject).cmp(&(Reverse(&b.cost), Reverse(b.tokens), &b.subject))
    });
    findings
}

fn oversized(uses: &[Use]) -> impl Iterator<Item = Finding> {
    uses.iter().filter(|one| one.size >= OVERSIZED).map(|one| {
        let (size, carriers) = (counted(one.size, "token"), counted(one.spend.input / one.size, "later call"));
        Finding::about_uses(
            FindingKind::OversizedResult,
            one.subject(),
            format!("`{}` returned {size}, and {carriers} carried them.", one.subject()),
            &[one],
        )
    })
}

/// Accounting finds them. Each repeat after the first is what they touch.
fn repeats<'a>(uses: &'a [Use], accounting: &'a AccountingReport) -> impl Iterator<Item = Finding> {
    let repeated = &accounting.findings.repeated_tools;
    let by_event: HashMap<_, _> =
        uses.iter().filter(|_| !repeated.is_empty()).map(|one| (tool_event_id(one.call, one.slot), one)).collect();
    let groups =
        repeated.iter().map(|repeat| repeat.event_ids.iter().filter_map(|id| by_event.get(id).copied()).collect_vec());
    let by_subject = groups.filter(|group| group.len() > 1).into_group_map_by(|group| group[0].subject());
    by_subject.into_iter().map(|(subject, groups)| {
        let again =
            groups.iter().flat_map(|group| &group[1..]).copied().sorted_by_key(|one| one.call.at_ms).collect_vec();
        let summary = format!("`{subject}` returned what the context already held, {}.", counted(again.len(), "time"));
        Finding::about_uses(FindingKind::RepeatedLookup, subject, summary, &again)
    })
}

fn failures(uses: &[Use]) -> impl Iterator<Item = Finding> {
    uses.iter().into_group_map_by(|one| &one.tool.name).into_iter().filter_map(|(name, all)| {
        let has_failed = |one: &&Use| one.tool.result.is_some_and(|result| result.failed);
        let failed: Vec<_> = all.iter().copied().filter(has_failed).collect();
        let is_retry = |(before, after): &(&&Use, &&Use)| {
            has_failed(before) && before.tool.arguments.is_some() && before.tool.arguments == after.tool.arguments
        };
        let retried = all.iter().tuple_windows().filter(is_retry).count();
        let summary = format!(
            "`{name}` failed in {} of {}; {retried} of those ran again unchanged.",
            failed.len(),
            counted(all.len(), "use")
        );
        (!failed.is_empty()).then(|| Finding::about_uses(FindingKind::FailedTool, name.to_string(), summary, &failed))
    })
}

/// Analyze finds them, given one turn for each stretch of calls that had the same tools. A log has no count of a
/// schema's tokens, so what they cost stays unknown.
fn unused_tools(run: &Run) -> Option<Finding> {
    let defined = |call: &Call| call.context.as_ref().and_then(|context| context.defined_tools.clone());
    let zero = TokenCount::new(0)?;
    let stretches = run.threads.iter().flat_map(|thread| thread.calls.chunk_by(|a, b| defined(a) == defined(b)));
    let turns = stretches.map(|calls| {
        let schema = |name: &str| Block {
            id: Label::fit(name),
            kind: BlockKind::ToolSchema,
            tokens: zero,
            fingerprint: None,
            content: None,
            tool_name: Some(Label::fit(name)),
        };
        let chosen = calls.iter().flat_map(Call::tools).map(|tool| &tool.name).unique();
        let chosen = chosen.map(|name| ToolCall { name: Label::fit(name), kind: CallKind::Other, target: None });
        Turn {
            id: Label::fit(&calls[0].id),
            input_tokens: zero,
            output_tokens: zero,
            cached_input_tokens: None,
            context_blocks: defined(&calls[0]).iter().flat_map(|names| names.iter()).map(|name| schema(name)).collect(),
            tool_calls: Some(chosen.collect()),
        }
    });
    let is_undecided = |call: &Call| defined(call).is_some() && !call.selection_known();
    let unused = analyze::schema_use(&turns.collect_vec())
        .into_iter()
        .filter(|schema| schema.never_selected == Some(true))
        .collect_vec();
    let first = unused.first().filter(|_| !run.calls().any(is_undecided))?;
    let subject = unused.iter().map(|schema| &schema.tool_name).join(", ");
    Some(Finding {
        kind: FindingKind::UnusedTools,
        nature: Nature::ReviewCandidate,
        summary: format!(
            "{} went out with the prompts and never got chosen: {subject}.",
            counted(unused.len(), "tool definition")
        ),
        subject,
        tokens: None,
        cost: None,
        call_ids: first.turn_ids.iter().take(1).map(Label::to_string).collect(),
    })
}

/// A fact about the calls whose spend is the profile's leaves of one kind.
fn about_calls(kind: FindingKind, summary: String, calls: &[&Call], leaves: Kind, profile: &Profile) -> Finding {
    let items = || profile.items.iter().filter(|item| item.kind == leaves);
    let is_known = !calls.is_empty() && calls.iter().all(|call| call.tokens.input.is_some());
    Finding {
        kind,
        nature: Nature::Fact,
        subject: kind.to_string(),
        summary,
        tokens: is_known.then(|| items().map(|item| item.tokens).sum()),
        cost: is_known.then(|| items().filter_map(|item| item.at_least.as_ref()).sum()),
        call_ids: calls.iter().map(|call| call.id.to_string()).collect(),
    }
}

fn retries(run: &Run, profile: &Profile) -> Option<Finding> {
    let failed = run.calls().filter(|call| call.failed).collect_vec();
    let counts =
        [(failed.len(), "model call", "failed"), (run.refusals.len(), "request", "got refused, which ran no model")];
    let summary = counts
        .iter()
        .filter(|&&(count, ..)| count > 0)
        .map(|&(count, noun, what)| format!("{} {what}.", counted(count, noun)))
        .join(" ");
    (!summary.is_empty()).then(|| about_calls(FindingKind::Retries, summary, &failed, Kind::FailedCall, profile))
}

fn compactions(run: &Run, profile: &Profile) -> Option<Finding> {
    let summaries = run.calls().filter(|call| call.purpose == Purpose::Compaction).collect_vec();
    let restarts = run.calls().filter(|call| call.follows_compaction()).count();
    let calls = if summaries.is_empty() {
        "The calls that wrote the summaries are not logged.".into()
    } else {
        format!("Summaries took {}.", counted(summaries.len(), "call"))
    };
    let times = restarts.max(summaries.len());
    (times > 0).then(|| {
        about_calls(
            FindingKind::Compactions,
            format!("The history was compacted {}. {calls}", counted(times, "time")),
            &summaries,
            Kind::Compaction,
            profile,
        )
    })
}

fn subagents(run: &Run, accounting: &AccountingReport) -> Vec<Finding> {
    let shares: HashMap<_, _> =
        accounting.breakdowns.by_agent.iter().filter_map(|share| Some((share.key.as_deref()?, share))).collect();
    let subagents = run.threads.iter().zip(run.thread_labels()).filter(|(thread, _)| thread.subagent.is_some());
    let findings = subagents.filter_map(|(thread, label)| {
        let share = shares.get(Label::<128>::fit(&label).as_str())?;
        Some(Finding {
            kind: FindingKind::Subagent,
            nature: Nature::Fact,
            summary: format!("`{label}` made {} in a context of its own.", counted(share.model_calls, "call")),
            subject: label,
            tokens: Some(share.usage.known_tokens()),
            cost: share.cost.at_least.clone(),
            call_ids: thread.calls.iter().take(1).map(|call| call.id.to_string()).collect(),
        })
    });
    findings.collect()
}
