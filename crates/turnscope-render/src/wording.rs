//! The sentences for a run's findings and proposals. `shown` may shorten a tool's target.

use itertools::Itertools;
use turnscope_core::counted;
use turnscope_core::experiment::Experiment;
use turnscope_core::report::{CacheChange, Change, Pattern, Proposal, RunReport, ToolChange};
use turnscope_core::request::Id;

pub fn summary(pattern: &Pattern, shown: impl Fn(&str) -> &str) -> String {
    let subject = pattern.subject(shown);
    match *pattern {
        Pattern::OversizedResult { size, carriers, .. } => {
            format!(
                "`{subject}` returned {}, and {} carried them.",
                counted(size, "token"),
                counted(carriers, "later call")
            )
        }
        Pattern::RepeatedLookup { times, .. } => {
            format!(
                "`{subject}` returned what the context already held, {}.",
                counted(times, "time")
            )
        }
        Pattern::UnusedTools { ref tools } => {
            let definitions = counted(tools.len(), "tool definition");
            format!("{definitions} went out with the prompts and never got chosen: {subject}.")
        }
        Pattern::FailedTool { uses, failures, retried_unchanged, .. } => {
            let uses = counted(uses, "use");
            format!(
                "`{subject}` failed in {failures} of {uses}; {retried_unchanged} of those ran \
                 again unchanged."
            )
        }
        Pattern::Retries { failed_calls, refused_requests } => {
            let failed = (failed_calls > 0)
                .then(|| format!("{} failed.", counted(failed_calls, "model call")));
            let refused = (refused_requests > 0).then(|| {
                format!("{} got refused, which ran no model.", counted(refused_requests, "request"))
            });
            failed.into_iter().chain(refused).join(" ")
        }
        Pattern::Subagent { calls, ref title, .. } => {
            let title = title.as_ref().map(|title| format!(" ({title})")).unwrap_or_default();
            format!("`{subject}`{title} made {} in a context of its own.", counted(calls, "call"))
        }
        Pattern::Compactions { times, summary_calls } => {
            let calls = match summary_calls {
                0 => "The calls that wrote the summaries are not logged.".into(),
                calls => format!("Summaries took {}.", counted(calls, "call")),
            };
            format!("The history was compacted {}. {calls}", counted(times, "time"))
        }
    }
}

/// The experiment that would test a proposal.
pub fn trial(proposal: &Proposal, report: &RunReport, shown: impl Fn(&str) -> &str) -> Experiment {
    match proposal.change {
        Change::OfTools(change) => of_tools(change, proposal, report, shown),
        Change::OfCaching(change) => of_caching(change, proposal, report),
    }
}

/// It declares the study for an experiment.
pub fn command(trial: &Experiment, report: &RunReport) -> String {
    let change = Id::<1024>::fit(trial.change.replace('`', "").trim_end_matches('.'));
    let objective =
        if report.accounting.rates.is_some() { "" } else { " --objective input_tokens" };
    let intervention = shlex::try_quote(&change).unwrap_or_default();
    format!(
        "turnscope study init {} --task tasks/*{objective} --intervention {intervention}",
        trial.id
    )
}

fn of_tools(
    change: ToolChange,
    proposal: &Proposal,
    report: &RunReport,
    shown: impl Fn(&str) -> &str,
) -> Experiment {
    let position = proposal.evidence[0];
    let pattern = &report.findings[position].pattern;
    let subject = pattern.subject(&shown);
    let (change, precondition) = match change {
        ToolChange::TrimResult => (
            format!("Return only the needed part of `{subject}`, or leave it to a subagent."),
            "The agent can still get the rest when it needs it.",
        ),
        ToolChange::ReuseResult => (
            format!("Tell the agent to reuse the result of `{subject}` until it changes."),
            "The first result is still in the context when it is needed again.",
        ),
        ToolChange::DeferTools => (
            format!("Load these tools only on demand: {subject}."),
            "One run cannot show that a tool is never needed: include tasks that might call it.",
        ),
        ToolChange::FixTool => (
            format!(
                "Find why `{subject}` fails, and put the right usage in the agent's instructions."
            ),
            "The failures are mistakes. A test that rightly fails is none.",
        ),
    };
    let evidence = format!("/findings/{position}");
    Experiment::trial(proposal.id(), evidence, summary(pattern, shown), change, precondition)
}

fn of_caching(change: CacheChange, proposal: &Proposal, report: &RunReport) -> Experiment {
    let misses = proposal.evidence.iter().map(|&position| &report.cache_misses[position]);
    let worst = misses.max_by_key(|miss| miss.missed_tokens).expect("a proposal has evidence");
    let call =
        report.calls.iter().find(|call| call.id == worst.call_id).map_or(0, |call| call.number);
    let (reason, change) = match change {
        CacheChange::CacheForAnHour => (
            "a pause outlasted it",
            format!("Cache for one hour, to bridge pauses like the one before call {call}."),
        ),
        CacheChange::CompactAroundPauses => (
            "a pause outlasted it",
            format!(
                "Compact or start afresh around a long pause, like the one before call {call}."
            ),
        ),
        CacheChange::KeepModel => (
            "the model changed",
            format!("Keep one model, or hand work like call {call} to a subagent."),
        ),
        CacheChange::KeepPrefix => {
            let region = worst.changed_region.as_ref();
            let region =
                region.map_or("the start of the prompt".into(), |region| format!("`{region}`"));
            (
                "the prompt's prefix changed",
                format!("Keep {region} the same between calls; it changed at call {call}."),
            )
        }
    };
    let hypothesis =
        format!("The cache missed {} because {reason}.", counted(proposal.evidence.len(), "time"));
    let precondition = "The study's trials pause and switch as real runs do.";
    Experiment {
        evidence: proposal
            .evidence
            .iter()
            .map(|position| format!("/cache_misses/{position}"))
            .collect(),
        ..Experiment::trial(proposal.id(), String::new(), hypothesis, change, precondition)
    }
}
