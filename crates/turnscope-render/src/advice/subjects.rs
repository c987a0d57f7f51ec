//! What a piece of advice is about, what was seen of it, and what its replay assumes.

use itertools::Itertools;
use turnscope_core::advice::{
    Breach, Cause, Entry, Lifetime, Obstacle, Outcome, Replay, Restart, Source,
};
use turnscope_core::counted;
use turnscope_core::run::{ByteRange, Part};

use crate::figures::{count, roughly};
use crate::names::folder_name;

fn source_name(source: &Source) -> String {
    match source {
        Source::File { path, project: Some(project) } if !path.starts_with('/') => {
            format!("`{path}` in {}", folder_name(project))
        }
        Source::File { path: name, .. } | Source::Command(name) | Source::Tool { name, .. } => {
            format!("`{name}`")
        }
    }
}

pub fn subject(entry: &Entry) -> String {
    match &entry.cause {
        Cause::Expired => "Caches that expired during pauses".into(),
        Cause::HourUnneeded => "A one-hour cache that does not pay".into(),
        Cause::Broken(breach) => {
            let cause = match breach {
                Breach::Model => "a switch of model",
                Breach::Tools => "a changed list of tools",
                Breach::ToolsLoaded => "tools that were loaded on demand",
                Breach::System => "a changed system prompt",
                Breach::Messages => "edits to earlier messages",
            };
            format!("Caches broken by {cause}")
        }
        Cause::Unused(Obstacle::System) => {
            "The system prompt changes with every call, so the cache never works".into()
        }
        Cause::Unused(Obstacle::Tools) => {
            "The tool definitions change with every call, so the cache never works".into()
        }
        Cause::Unused(Obstacle::NotAsked) if entry.controls.is_own_code() => {
            "No cache was asked for".into()
        }
        Cause::Unused(Obstacle::NotAsked) => "Nothing was cached".into(),
        Cause::Unused(Obstacle::Unknown) => {
            "The cache never worked, and the records don't show why".into()
        }
        Cause::LongContext(threshold) => format!("Context above {} tokens", count(*threshold)),
        Cause::Start { part, label, project } => {
            let place = project
                .as_deref()
                .map(|project| format!(" in {}", folder_name(project)))
                .unwrap_or_default();
            match (part, label) {
                (Some(Part::Instructions), Some(file)) => {
                    format!("The instructions `{file}`{place}")
                }
                (Some(Part::Skills), Some(skill)) => format!("The skill `{skill}`"),
                (Some(Part::Skills), None) => "The list of skills".into(),
                (Some(Part::Hook), Some(hook)) => format!("The output of the hook `{hook}`"),
                (Some(Part::Hook), None) => "The output of hooks".into(),
                (Some(Part::Mcp), Some(server)) => format!("The MCP server `{server}`"),
                (Some(_), _) => "The system prompt".into(),
                (None, _) => "A heavy start".into(),
            }
        }
        Cause::UnusedServer(server) => {
            format!("The MCP server `{server}`, in runs that never used it")
        }
        Cause::UnusedDefinitions => {
            format!("{} that no run chose", counted(entry.tools.len(), "tool"))
        }
        Cause::LargeResult(source) => format!("Large results of {}", source_name(source)),
        Cause::RepeatedLookup(source) => format!("Repeated lookups of {}", source_name(source)),
        Cause::FailingTool(tool) => format!("Failed uses of `{tool}`"),
        Cause::DearModel(model) => format!("Subagents and helpers on {model}"),
    }
}

/// What the stake is made of.
pub fn seen(entry: &Entry) -> String {
    let size = roughly(entry.size as f64);
    let times = |noun| counted(entry.times, noun);
    match &entry.cause {
        Cause::Expired | Cause::Broken(_) => {
            format!("{} paid in full for about {size} tokens that had been cached.", times("call"))
        }
        Cause::HourUnneeded => format!(
            "{} paid extra to cache for an hour, and few pauses lasted from five minutes to an \
             hour.",
            times("call")
        ),
        Cause::Unused(_) => {
            let place = match entry.witnesses[0].circumstances.differs_in_bytes {
                Some(ByteRange { from: 0, until }) => {
                    format!(" It first differs within its first {until} bytes.")
                }
                Some(ByteRange { from, until }) => format!(
                    " It first differs between bytes {} and {}.",
                    count(from.into()),
                    count(until.into())
                ),
                None => String::new(),
            };
            format!(
                "{} paid in full for about {size} tokens that the call before had sent.{place}",
                times("call")
            )
        }
        Cause::LongContext(_) => format!(
            "{} grew past that, to about {size} tokens, and every call sends it all again.",
            times("conversation")
        ),
        Cause::Start { part: None, .. } => format!(
            "{} began with about {size} tokens that the log does not itemize. With \
             nothing added that is about {}.",
            times("context"),
            count(entry.controls.plain_start.unwrap_or(0))
        ),
        Cause::Start { .. } | Cause::UnusedServer(_) => {
            format!("{} of about {size} tokens, which every later call carried.", times("addition"))
        }
        Cause::UnusedDefinitions => {
            let more = if entry.tools.len() > 8 { " and others" } else { "" };
            format!(
                "Every call carried about {size} tokens for {}{more}.",
                entry.tools.iter().take(8).join(", ")
            )
        }
        Cause::LargeResult(_) => {
            format!("{} of about {size} tokens, which every later call carried.", times("result"))
        }
        Cause::RepeatedLookup(_) => {
            format!("{} of about {size} tokens that the context already held.", times("result"))
        }
        Cause::FailingTool(_) => format!(
            "{} failed, and stayed in the context. Commands and tests are not counted.",
            times("use")
        ),
        Cause::DearModel(_) => format!("{} ran on it.", times("thread")),
    }
}

fn restart_words(restart: &Restart) -> String {
    let source = match restart.measured_from {
        0 => "typical figures, since you have no compaction on record".into(),
        compactions => format!("judging by your own {}", counted(compactions, "compaction")),
    };
    format!(
        "about {} tokens are kept and {} read again ({source})",
        roughly(restart.kept_tokens as f64),
        roughly(restart.reread_tokens as f64)
    )
}

pub fn assumes(entry: &Entry, replay: &Replay, outcome: &Outcome) -> String {
    let restart = restart_words(&entry.restart);
    match *replay {
        Replay::Lifetime { lifetime, of_subagents } => {
            let whose = if of_subagents { "subagents'" } else { "the main conversation's" };
            let length = if lifetime == Lifetime::Hour { "an hour" } else { "five minutes" };
            format!("the same calls at the same times, with {whose} cache lasting {length}")
        }
        Replay::AfreshAfterPauses => format!(
            "the same work, begun afresh after {} of over an hour, where {restart}",
            counted(outcome.restarts, "pause")
        ),
        Replay::Compaction => format!(
            "the same work with {}, at each of which {restart}",
            counted(outcome.restarts, "more compaction")
        ),
        Replay::Cached => "the same calls, reading from the cache what they repeated".into(),
        Replay::Without => "the same calls without those tokens".into(),
        Replay::Model(model) => {
            format!("the same tokens at the price of {model}, which may count them differently")
        }
    }
}
