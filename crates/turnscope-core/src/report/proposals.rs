//! What to try, ranked by the spend that each change touches. That is never a saving, and is never added up.

use std::cmp::Reverse;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CacheMiss, Finding, FindingKind, RunReport};
use crate::experiment::{Experiment, PACKETS_PER_KIND};
use crate::request::Id;
use crate::{Decimal, counted};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    #[serde(flatten)]
    pub packet: Experiment,
    pub touches_tokens: Option<u64>,
    pub touches_cost: Option<Decimal>,
    pub call_ids: Vec<String>,
    /// Declares the study that would test it.
    pub command: String,
}

impl Proposal {
    fn new(
        packet: Experiment,
        touches: (Option<u64>, Option<Decimal>),
        call_ids: Vec<String>,
        is_priced: bool,
    ) -> Self {
        let change = Id::<1024>::fit(packet.change.replace('`', "").trim_end_matches('.'));
        let objective = if is_priced { "" } else { " --objective input_tokens" };
        let intervention = shlex::try_quote(&change).unwrap_or_default();
        let command =
            format!("turnscope study init {} --task tasks/*{objective} --intervention {intervention}", packet.id);
        Self { packet, touches_tokens: touches.0, touches_cost: touches.1, call_ids, command }
    }
}

pub(super) fn propose(report: &RunReport) -> Vec<Proposal> {
    let is_priced = report.accounting.rates.is_some();
    let by_kind = report.findings.iter().enumerate().into_group_map_by(|(_, finding)| finding.kind);
    let findings = by_kind
        .into_values()
        .flat_map(|same| same.into_iter().filter(|(_, finding)| finding.tokens != Some(0)).take(PACKETS_PER_KIND));
    let from_findings = findings.filter_map(|(index, finding)| {
        Some(Proposal::new(
            for_finding(index, finding)?,
            (finding.tokens, finding.cost.clone()),
            finding.call_ids.clone(),
            is_priced,
        ))
    });
    let by_cause = report.cache_misses.iter().enumerate().into_group_map_by(|(_, miss)| match miss.cause.as_str() {
        "system_changed" | "tools_changed" | "messages_changed" => "prefix_changed",
        other => other,
    });
    let from_misses = by_cause.into_iter().filter_map(|(cause, misses)| {
        let cost = misses.iter().map(|(_, miss)| miss.extra_cost.as_ref()).sum();
        let touches = (Some(misses.iter().map(|(_, miss)| miss.missed_tokens).sum()), cost);
        Some(Proposal::new(
            for_misses(cause, &misses, report)?,
            touches,
            misses.iter().map(|(_, miss)| miss.call_id.clone()).collect(),
            is_priced,
        ))
    });
    let rank = |proposal: &Proposal| {
        (Reverse(proposal.touches_cost.clone()), Reverse(proposal.touches_tokens), proposal.packet.id.clone())
    };
    from_findings.chain(from_misses).sorted_by_cached_key(rank).collect()
}

fn for_finding(index: usize, Finding { kind, subject, summary, .. }: &Finding) -> Option<Experiment> {
    let (name, change, precondition) = match kind {
        FindingKind::OversizedResult => (
            "trim-result",
            format!("Return only the needed part of `{subject}`, or leave it to a subagent."),
            "The agent can still get the rest when it needs it.",
        ),
        FindingKind::RepeatedLookup => (
            "reuse-result",
            format!("Tell the agent to reuse the result of `{subject}` until it changes."),
            "The first result is still in the context when it is needed again.",
        ),
        FindingKind::UnusedTools => (
            "defer-tools",
            format!("Load these tools only on demand: {subject}."),
            "One run cannot show that a tool is never needed: include tasks that might call it.",
        ),
        FindingKind::FailedTool => (
            "fix-tool",
            format!("Find why `{subject}` fails, and put the right usage in the agent's instructions."),
            "The failures are mistakes. A test that rightly fails is none.",
        ),
        FindingKind::Retries | FindingKind::Subagent | FindingKind::Compactions => return None,
    };
    Some(Experiment::trial(
        format!("{name}-{index}"),
        format!("/findings/{index}"),
        summary.clone(),
        change,
        precondition,
    ))
}

fn for_misses(cause: &str, misses: &[(usize, &CacheMiss)], report: &RunReport) -> Option<Experiment> {
    let (_, worst) = misses.iter().max_by_key(|(_, miss)| miss.missed_tokens)?;
    let call = report.calls.iter().find(|call| call.id == worst.call_id)?.number;
    let hour_is_cheaper = report.cache_lifetimes.as_ref().is_some_and(|replay| replay.one_hour < replay.as_recorded);
    let (name, reason, change) = match cause {
        "expired" if hour_is_cheaper => (
            "keep-cache",
            "a pause outlasted it",
            format!("Cache for one hour, to bridge pauses like the one before call {call}."),
        ),
        "expired" => (
            "keep-cache",
            "a pause outlasted it",
            format!("Compact or start afresh around a long pause, like the one before call {call}."),
        ),
        "model_changed" => {
            ("keep-model", "the model changed", format!("Keep one model, or hand work like call {call} to a subagent."))
        }
        "prefix_changed" => {
            let region =
                worst.changed_region.as_ref().map_or("the start of the prompt".into(), |region| format!("`{region}`"));
            (
                "keep-prefix",
                "the prompt's prefix changed",
                format!("Keep {region} the same between calls; it changed at call {call}."),
            )
        }
        _ => return None,
    };
    let hypothesis = format!("The cache missed {} because {reason}.", counted(misses.len(), "time"));
    let packet = Experiment::trial(
        name.into(),
        String::new(),
        hypothesis,
        change,
        "The study's trials pause and switch as real runs do.",
    );
    Some(Experiment { evidence: misses.iter().map(|(index, _)| format!("/cache_misses/{index}")).collect(), ..packet })
}
