//! What stands out in a run. Findings overlap, so nothing adds them up.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashSet;
use itertools::{Itertools, chain};

use super::items::{Load, Profile, Profiled};
use crate::Decimal;
use crate::experiment::Nature;
use crate::lookups::{self, Use};
use crate::priced::{self, PricedRun};
use crate::profile::Kind;
use crate::run::{Call, Name, Purpose, Run, ThreadName, ToolUse};

/// A result of this many tokens is worth a look.
const OVERSIZED: u64 = 5000;

#[derive(Clone, Debug)]
pub struct Finding {
    pub pattern: Pattern,
    /// The spend that it touches, which is no saving. `None` where that is not known.
    pub tokens: Option<u64>,
    pub cost: Option<Decimal>,
    pub call_ids: Vec<String>,
}

#[derive(Clone, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Pattern {
    /// `carriers` is how many later calls carried the result.
    OversizedResult {
        request: ToolRequest,
        size: u64,
        carriers: u64,
    },
    /// `times` leaves out the first.
    RepeatedLookup {
        request: ToolRequest,
        times: usize,
    },
    UnusedTools {
        tools: Vec<Name>,
    },
    FailedTool {
        tool: Name,
        uses: usize,
        failures: usize,
        /// Some of those were mistakes, and no answers.
        has_misuse: bool,
        retried_unchanged: usize,
    },
    Retries {
        failed_calls: usize,
        refused_requests: usize,
    },
    Subagent {
        thread: ThreadName,
        title: Option<Name>,
        calls: u64,
    },
    /// `summary_calls` are those that wrote the summaries, where the log has them.
    Compactions {
        times: usize,
        summary_calls: usize,
    },
}

/// A tool, and what it was asked about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ToolRequest {
    pub tool: Name,
    pub target: Option<Name>,
}

impl ToolRequest {
    fn of(tool: &ToolUse) -> Self {
        Self { tool: tool.name.clone(), target: tool.target.clone() }
    }
}

impl Pattern {
    pub fn kind(&self) -> &'static str {
        self.into()
    }

    pub fn nature(&self) -> Nature {
        match self {
            Self::Retries { .. } | Self::Subagent { .. } | Self::Compactions { .. } => Nature::Fact,
            _ => Nature::ReviewCandidate,
        }
    }

    /// The names of the tool and target, the tools, or the thread that it is about. `shown` may
    /// shorten a target.
    pub fn subject(&self, shown: impl Fn(&str) -> &str) -> String {
        match self {
            Self::OversizedResult { request, .. } | Self::RepeatedLookup { request, .. } => {
                chain!([&*request.tool], request.target.as_deref().map(shown)).join(" ")
            }
            Self::UnusedTools { tools } => tools.join(", "),
            Self::FailedTool { tool, .. } => tool.to_string(),
            Self::Subagent { thread, .. } => thread.to_string(),
            Self::Retries { .. } | Self::Compactions { .. } => self.kind().into(),
        }
    }
}

/// The costliest first.
pub(super) fn find(priced: &PricedRun, profiled: &Profiled) -> Vec<Finding> {
    let run = priced.run;
    let uses = lookups::uses(run);
    let mut findings = chain!(
        oversized(&uses, profiled),
        repeats(&uses, profiled),
        failures(&uses, profiled),
        unused_tools(run),
        retries(run, &profiled.profile),
        compactions(run, &profiled.profile),
        subagents(priced),
    )
    .collect_vec();
    if priced.rates.currency().is_none() {
        findings.iter_mut().for_each(|finding| finding.cost = None);
    }
    findings.sort_by_cached_key(|finding| {
        (
            Reverse(finding.cost.clone()),
            Reverse(finding.tokens),
            finding.pattern.subject(|target| target),
        )
    });
    findings
}

/// A finding whose spend is what the results of `uses` went on to cost.
fn about_uses(pattern: Pattern, uses: &[Use], profiled: &Profiled) -> Finding {
    let loads: Vec<&Load> =
        uses.iter().filter_map(|one| profiled.results.get(&one.place)).collect();
    // A result's size shows only in the growth of the next call's input, and there may be none.
    let is_known = loads.iter().any(|load| load.added_tokens > 0);
    let costs = loads.iter().map(|load| profiled.classes.price(load).at_least()).collect_vec();
    Finding {
        pattern,
        tokens: is_known.then(|| loads.iter().map(|load| load.tokens()).sum()),
        cost: is_known.then(|| costs.iter().sum()),
        call_ids: uses.iter().map(|one| one.call.id.to_string()).dedup().collect(),
    }
}

fn oversized(uses: &[Use], profiled: &Profiled) -> impl Iterator<Item = Finding> {
    uses.iter().filter_map(|one| {
        let load =
            profiled.results.get(&one.place).filter(|load| load.added_tokens >= OVERSIZED)?;
        let size = load.added_tokens;
        let request = ToolRequest::of(one.tool);
        let pattern = Pattern::OversizedResult { request, size, carriers: load.tokens() / size };
        Some(about_uses(pattern, &[*one], profiled))
    })
}

/// Each repeat after the first is what they touch.
fn repeats(uses: &[Use], profiled: &Profiled) -> impl Iterator<Item = Finding> {
    let by_request = lookups::repeats(uses)
        .into_iter()
        .into_group_map_by(|group| ToolRequest::of(group[0].tool));
    by_request.into_iter().map(|(request, groups)| {
        let again = groups.iter().flat_map(|group| &group[1..]).copied();
        let again = again
            .sorted_by_key(|one| (one.call.at_ms, one.place.thread, one.place.call))
            .collect_vec();
        about_uses(Pattern::RepeatedLookup { request, times: again.len() }, &again, profiled)
    })
}

fn failures(uses: &[Use], profiled: &Profiled) -> impl Iterator<Item = Finding> {
    let by_tool = uses.iter().copied().into_group_map_by(|one| &one.tool.name);
    by_tool.into_iter().filter_map(|(tool, all)| {
        let failed = all.iter().copied().filter(|one| one.tool.has_failed()).collect_vec();
        if failed.is_empty() {
            return None;
        }
        let is_retry = |(before, after): &(&ToolUse, &ToolUse)| {
            before.has_failed() && before.arguments.is_some() && before.arguments == after.arguments
        };
        let pattern = Pattern::FailedTool {
            tool: tool.clone(),
            uses: all.len(),
            failures: failed.len(),
            has_misuse: failed.iter().any(|one| one.tool.is_misuse()),
            retried_unchanged: all
                .iter()
                .map(|one| one.tool)
                .tuple_windows()
                .filter(is_retry)
                .count(),
        };
        Some(about_uses(pattern, &failed, profiled))
    })
}

/// The tools that were offered and never chosen. A log has no count of a schema's tokens, so what
/// they cost stays unknown.
fn unused_tools(run: &Run) -> Option<Finding> {
    let offering =
        run.calls().filter_map(|call| Some((call, call.context.as_ref()?.defined_tools.as_ref()?)));
    if offering.clone().any(|(call, _)| !call.selection_known()) {
        return None;
    }
    let chosen: HashSet<_> = run.calls().flat_map(Call::tools).map(|tool| &tool.name).collect();
    let offered = offering
        .clone()
        .map(|(_, tools)| tools)
        .dedup()
        .flat_map(|tools| tools.iter())
        .map(|tool| &tool.name);
    let unused: BTreeSet<_> = offered.filter(|tool| !chosen.contains(tool)).collect();
    let first_unused = *unused.first()?;
    let (first_call, _) =
        offering.clone().find(|(_, tools)| tools.iter().any(|tool| tool.name == *first_unused))?;
    Some(Finding {
        pattern: Pattern::UnusedTools { tools: unused.into_iter().cloned().collect() },
        tokens: None,
        cost: None,
        call_ids: vec![first_call.id.to_string()],
    })
}

/// A finding about the calls whose spend is the profile's items of one kind.
fn about_calls(pattern: Pattern, calls: &[&Call], kind: Kind, profile: &Profile) -> Finding {
    let items = || profile.items.iter().filter(|item| item.kind == kind);
    let is_known = !calls.is_empty() && calls.iter().all(|call| call.tokens.input.is_some());
    Finding {
        pattern,
        tokens: is_known.then(|| items().map(|item| item.tokens).sum()),
        cost: is_known.then(|| items().filter_map(|item| item.at_least.as_ref()).sum()),
        call_ids: calls.iter().map(|call| call.id.to_string()).collect(),
    }
}

fn retries(run: &Run, profile: &Profile) -> Option<Finding> {
    let failed = run.calls().filter(|call| call.failed).collect_vec();
    if failed.is_empty() && run.refusals.is_empty() {
        return None;
    }
    let pattern =
        Pattern::Retries { failed_calls: failed.len(), refused_requests: run.refusals.len() };
    Some(about_calls(pattern, &failed, Kind::FailedCall, profile))
}

fn compactions(run: &Run, profile: &Profile) -> Option<Finding> {
    let summaries = run.calls().filter(|call| call.purpose == Purpose::Compaction).collect_vec();
    let restarts = run.calls().filter(|call| call.follows_compaction()).count();
    let times = restarts.max(summaries.len());
    let pattern = Pattern::Compactions { times, summary_calls: summaries.len() };
    (times > 0).then(|| about_calls(pattern, &summaries, Kind::Compaction, profile))
}

fn subagents(priced: &PricedRun) -> Vec<Finding> {
    let mut findings = Vec::new();
    let threads = priced.run.threads.iter().zip(priced.run.thread_names()).zip(&priced.threads);
    for ((thread, name), calls) in threads {
        if let Some((first, _)) = calls.first().zip(thread.subagent.as_ref()) {
            let tally = priced::tally(calls);
            findings.push(Finding {
                pattern: Pattern::Subagent {
                    thread: name,
                    title: thread.title.clone(),
                    calls: tally.calls,
                },
                tokens: Some(tally.usage(true).known_tokens()),
                cost: Some(tally.price.at_least()),
                call_ids: vec![first.call.id.to_string()],
            });
        }
    }
    findings
}
