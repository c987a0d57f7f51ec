//! What the user of an agent can do about a cause, with the names of that agent's own settings.

use itertools::Itertools;
use turnscope_core::advice::{Breach, Cause, Controls, Entry, Obstacle, Replay, Source};
use turnscope_core::run::Part;

use crate::figures::{capitalized, count};

/// "run `/mcp disable db`", or "set `…` in FILE".
fn apply(controls: &Controls, template: &str, value: &str) -> String {
    let setting = template.replace("{}", value);
    match controls.settings_file {
        Some(file) if !template.starts_with('/') => format!("set `{setting}` in {file}"),
        _ => format!("run `{setting}`"),
    }
}

/// A further sentence, if the agent has that setting.
fn also(opening: &str, controls: &Controls, template: Option<&str>, value: &str) -> String {
    template
        .map(|template| format!(" {opening}, {}.", apply(controls, template, value)))
        .unwrap_or_default()
}

pub fn change(entry: &Entry) -> String {
    let controls = entry.controls;
    let change = match &entry.cause {
        Cause::Expired | Cause::HourUnneeded => of_expiry(entry),
        Cause::Broken(breach) => of_breach(*breach, controls),
        Cause::Unused(obstacle) => of_obstacle(*obstacle, controls),
        Cause::LongContext(threshold) => {
            let by_itself = match controls.compact_at {
                Some(setting) => apply(controls, &setting(*threshold), ""),
                None => format!(
                    "have the agent sum up its history once that passes {} tokens",
                    count(*threshold)
                ),
            };
            format!(
                "{by_itself}.{}",
                also("When you turn to another task", controls, controls.start_afresh, "")
            )
        }
        Cause::Start { part, label, .. } => of_start(*part, label.as_deref(), controls),
        Cause::UnusedServer(server) => match controls.disable_server {
            Some(setting) => {
                format!("where you don't need it, {}.", apply(controls, setting, server))
            }
            None => format!("offer `{server}` only to the tasks that need it."),
        },
        Cause::UnusedDefinitions => {
            let names = entry.tools.iter().take(3).join("\", \"");
            format!(
                "offer these tools only to the tasks that need them.{}",
                also("To leave some out", controls, controls.disable_tool, &names)
            )
        }
        Cause::LargeResult(source) => of_large_result(source, controls),
        Cause::RepeatedLookup(_) => format!(
            "say in {} that a result which is already in the context is not to be fetched \
            again.",
            controls.instructions_file
        ),
        Cause::FailingTool(tool) => format!(
            "see how `{tool}` went wrong in the runs below, and put its right use in {}.",
            controls.instructions_file
        ),
        Cause::DearModel(_) => match (entry.replays.first(), controls.subagents_model) {
            (Some((Replay::Model(model), _)), Some(setting)) => {
                format!(
                    "{}. A subagent that names its own model keeps that. Whether {model} does as \
                    well is unknown, so try it in a study.",
                    apply(controls, setting, model)
                )
            }
            _ => "give these calls a smaller model. Whether that does as well is unknown, so \
                try it in a study."
                .into(),
        },
    };
    capitalized(&change)
}

fn of_expiry(entry: &Entry) -> String {
    let controls = entry.controls;
    let remedy = |replay: &Replay| match *replay {
        Replay::Lifetime { lifetime, of_subagents } => {
            let setting = if of_subagents {
                controls.subagents_cache_lifetime
            } else {
                controls.cache_lifetime
            };
            match setting {
                Some(setting) => apply(controls, setting, lifetime.as_str()),
                None => format!("give `cache_control` a `ttl` of \"{}\"", lifetime.as_str()),
            }
        }
        _ => match controls.start_afresh.zip(controls.compact) {
            Some((afresh, compact)) => format!(
                "after a break of over an hour, begin with `{afresh}` and don't resume; or \
                 run `{compact}` before you leave, while the cache is warm"
            ),
            None => "after a pause of over an hour, begin a new conversation".into(),
        },
    };
    entry.replays.iter().map(|(replay, _)| capitalized(&remedy(replay)) + ".").unique().join(" ")
}

fn of_breach(breach: Breach, controls: &Controls) -> String {
    match breach {
        Breach::Model => format!(
            "keep to one model within a run, since each has a cache of its own.{}",
            also("Before a switch", controls, controls.compact, "")
        ),
        Breach::ToolsLoaded => format!(
            "say in {} that the tools a task needs are to be loaded at its start, while \
            the context is short.",
            controls.instructions_file
        ),
        Breach::Tools if controls.is_own_code() => {
            "send the same tools, in the same order, with every call.".into()
        }
        Breach::Tools => {
            "connect MCP servers and plugins before a run begins, and add or remove none \
            while it is long."
                .into()
        }
        Breach::System if controls.is_own_code() => {
            "keep the system prompt the same, and put what varies in the latest message.".into()
        }
        Breach::System => {
            "change modes, output styles and settings between runs, and not in the middle \
            of a long one."
                .into()
        }
        Breach::Messages => {
            "only append to the history. Edit or trim it seldom, and much at a time.".into()
        }
    }
}

fn of_obstacle(obstacle: Obstacle, controls: &Controls) -> String {
    match (obstacle, controls.caching_off) {
        (Obstacle::System, _) => {
            "move what varies, such as a time or an id, out of the system prompt and into \
            the latest message."
                .into()
        }
        (Obstacle::Tools, _) => "send the same tools, in the same order, with every call.".into(),
        (Obstacle::NotAsked, None) if controls.is_own_code() => {
            r#"add `"cache_control": {"type": "ephemeral"}` to each request."#.into()
        }
        (Obstacle::Unknown, None) if controls.is_own_code() => {
            "keep the start of each prompt the same to the byte, and with OpenAI pass one \
            `prompt_cache_key` for a conversation."
                .into()
        }
        (_, Some(variable)) => format!(
            "unset `{variable}`. If it is not set, the proxy or provider in between does \
            not cache: use one that does."
        ),
        (_, None) => "check that the proxy or provider in between caches, and keeps a run on one \
            account."
            .into(),
    }
}

fn of_start(part: Option<Part>, label: Option<&str>, controls: &Controls) -> String {
    match (part, label) {
        (Some(Part::Instructions), _) => {
            "shorten it, and move what only some tasks need into files that it points to.".into()
        }
        (Some(Part::Skills), Some(_)) => {
            "shorten its SKILL.md, and move the details into files that it points to.".into()
        }
        (Some(Part::Skills), None) => format!(
            "remove the skills and plugins that you don't use.{}",
            also("To hide one", controls, controls.hide_skills, "")
        ),
        (Some(Part::Hook), _) => {
            "have the hook, or the plugin that it belongs to, print less, or remove it.".into()
        }
        (Some(Part::Mcp), Some(server)) => format!(
            "keep only the tools of it that you use.{}",
            also("Where you don't need it", controls, controls.disable_server, server)
        ),
        (Some(_), _) => "shorten it, and load what only some tasks need on demand.".into(),
        (None, _) => {
            let look = controls.show_context.map(|command| {
                format!("{} to see what it holds, and ", apply(controls, command, ""))
            });
            format!(
                "{}trim {} and the MCP servers and agents that you don't use.",
                look.unwrap_or_default(),
                controls.instructions_file
            )
        }
    }
}

fn of_large_result(source: &Source, controls: &Controls) -> String {
    let instructions = controls.instructions_file;
    match source {
        Source::File { path, .. } => {
            // A rule takes one slash for the settings' own folder, and two for the root.
            let path = path.replace('\\', "/");
            let root = if path.starts_with('/') { "/" } else { "" };
            let pattern = format!("{root}{}", path.replace('"', "\\\""));
            let ban = if is_generated(&path) {
                also("If it is never needed", controls, controls.deny_reading, &pattern)
            } else {
                String::new()
            };
            format!(
                "say in {instructions} that it is to be searched, or read in parts, and never \
                 whole; or split it.{ban}"
            )
        }
        Source::Command(program) => format!(
            "say in {instructions} that the output of `{program}` is to be kept short, by \
             its own flags or a filter.{}",
            also("To cap every command's", controls, controls.limit_command_output, "")
        ),
        Source::Tool { name, is_mcp } => {
            let cap = if *is_mcp {
                also("To cap every MCP tool's", controls, controls.limit_mcp_output, "")
            } else {
                String::new()
            };
            if controls.is_own_code() {
                format!(
                    "have `{name}` return less: a page, a summary, or only the fields that \
                     are asked for."
                )
            } else {
                format!(
                    "say in {instructions} that `{name}` is to be asked narrowly, or by a \
                     subagent.{cap}"
                )
            }
        }
    }
}

/// Whether it looks like something that a program wrote, and that nobody edits.
fn is_generated(path: &str) -> bool {
    let endings = [".lock", "-lock.json", "-lock.yaml", ".min.js", ".min.css", ".log", ".map"];
    endings.iter().any(|ending| path.ends_with(ending))
        || path.split('/').rev().skip(1).any(|folder| ["dist", "node_modules"].contains(&folder))
}
