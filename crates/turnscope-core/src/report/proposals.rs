//! What to try, ranked by the spend that each change touches. That is never a saving, and is never
//! added up.

use std::cmp::Reverse;

use itertools::Itertools;

use super::findings::{Finding, Pattern};
use super::misses::{CacheMiss, Lifetimes};
use crate::Decimal;
use crate::experiment::PACKETS_PER_KIND;
use crate::run::MissCause;

#[derive(Clone, Debug)]
pub struct Proposal {
    pub change: Change,
    /// The positions of what it rests on: one finding or, for a change to caching, cache misses.
    pub evidence: Vec<usize>,
    pub touches_tokens: Option<u64>,
    pub touches_cost: Option<Decimal>,
    pub call_ids: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    OfTools(ToolChange),
    OfCaching(CacheChange),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ToolChange {
    TrimResult,
    ReuseResult,
    DeferTools,
    FixTool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CacheChange {
    CacheForAnHour,
    CompactAroundPauses,
    KeepModel,
    KeepPrefix,
}

impl Proposal {
    /// Unique in its report.
    pub fn id(&self) -> String {
        let numbered = |name: &str| format!("{name}-{}", self.evidence[0]);
        match self.change {
            Change::OfTools(ToolChange::TrimResult) => numbered("trim-result"),
            Change::OfTools(ToolChange::ReuseResult) => numbered("reuse-result"),
            Change::OfTools(ToolChange::DeferTools) => numbered("defer-tools"),
            Change::OfTools(ToolChange::FixTool) => numbered("fix-tool"),
            Change::OfCaching(CacheChange::KeepModel) => "keep-model".into(),
            Change::OfCaching(CacheChange::KeepPrefix) => "keep-prefix".into(),
            Change::OfCaching(_) => "keep-cache".into(),
        }
    }
}

pub(super) fn propose(
    findings: &[Finding],
    misses: &[CacheMiss],
    lifetimes: Option<&Lifetimes>,
) -> Vec<Proposal> {
    let all = for_findings(findings).chain(for_misses(misses, lifetimes));
    let rank =
        |one: &Proposal| (Reverse(one.touches_cost.clone()), Reverse(one.touches_tokens), one.id());
    all.sorted_by_cached_key(rank).collect()
}

fn for_findings(findings: &[Finding]) -> impl Iterator<Item = Proposal> {
    let proposals = findings.iter().enumerate().filter_map(|(position, finding)| {
        let change = match finding.pattern {
            _ if finding.tokens == Some(0) => return None,
            Pattern::OversizedResult { .. } => ToolChange::TrimResult,
            Pattern::RepeatedLookup { .. } => ToolChange::ReuseResult,
            Pattern::UnusedTools { .. } => ToolChange::DeferTools,
            Pattern::FailedTool { has_misuse: true, .. } => ToolChange::FixTool,
            Pattern::FailedTool { .. }
            | Pattern::Retries { .. }
            | Pattern::Subagent { .. }
            | Pattern::Compactions { .. } => {
                return None;
            }
        };
        Some(Proposal {
            change: Change::OfTools(change),
            evidence: vec![position],
            touches_tokens: finding.tokens,
            touches_cost: finding.cost.clone(),
            call_ids: finding.call_ids.clone(),
        })
    });
    let by_change = proposals.into_group_map_by(|proposal| proposal.change);
    by_change.into_values().flat_map(|same| same.into_iter().take(PACKETS_PER_KIND))
}

fn for_misses(
    misses: &[CacheMiss],
    lifetimes: Option<&Lifetimes>,
) -> impl Iterator<Item = Proposal> {
    let hour_is_cheaper = lifetimes.is_some_and(|replay| replay.one_hour < replay.as_recorded);
    let changes = misses.iter().enumerate().filter_map(|(position, miss)| {
        let change = match miss.cause {
            MissCause::Expired if hour_is_cheaper => CacheChange::CacheForAnHour,
            MissCause::Expired => CacheChange::CompactAroundPauses,
            MissCause::ModelChanged => CacheChange::KeepModel,
            MissCause::PrefixChanged
            | MissCause::SystemChanged
            | MissCause::ToolsChanged
            | MissCause::ToolsLoaded
            | MissCause::MessagesChanged => CacheChange::KeepPrefix,
            MissCause::Compaction | MissCause::Unexplained | MissCause::Other(_) => return None,
        };
        Some((change, position))
    });
    changes.into_group_map().into_iter().map(|(change, evidence)| {
        let own = || evidence.iter().map(|&position| &misses[position]);
        Proposal {
            change: Change::OfCaching(change),
            touches_tokens: Some(own().map(|miss| miss.missed_tokens).sum()),
            touches_cost: own().map(|miss| miss.extra_cost_at_least.as_ref()).sum(),
            call_ids: own().map(|miss| miss.call_id.clone()).collect(),
            evidence,
        }
    })
}
