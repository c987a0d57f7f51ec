//! What the script of Codex's `exec` tool does. It is JavaScript that calls the other tools.

use turnscope_core::run::{Action, ToolUse};

use crate::tools;

/// The file that a patch names first. In a script its line ends are still escaped.
pub fn patched_file(patch: &str) -> Option<&str> {
    let (_, rest) = patch.split_once(" File: ")?;
    let line = rest.split(['\n', '"', '`']).next()?;
    let next_line =
        ["\\n@@", "\\n+", "\\n*", "\\n-", "\\n "].iter().filter_map(|mark| line.find(mark)).min();
    Some(&line[..next_line.unwrap_or(line.len())])
}

/// Names the use by the first tool that its script calls. Several calls are no plain lookup.
pub fn describe(tool: &mut ToolUse, script: &str) {
    let mut calls = script.split("tools.").skip(1).filter_map(|rest| {
        let (name, _) = rest.split_once('(')?;
        name.chars().all(|letter| letter.is_alphanumeric() || letter == '_').then_some(name)
    });
    match calls.next() {
        Some("exec_command" | "shell_command") => {
            if let Some(command) = ["cmd", "command"].iter().find_map(|key| string_of(script, key))
            {
                tools::run_command(tool, &command);
            }
        }
        Some("apply_patch") => {
            tool.action = Action::Edit;
            tool.target = patched_file(script).map(tools::shorten);
        }
        Some(other) => tool.target = Some(other.into()),
        None => {}
    }
    if calls.next().is_some() {
        if tool.action == Action::Edit {
            tool.target = Some("apply_patch".into());
        }
        tool.action = Action::Other;
    }
}

/// The first string that is given to a key or a variable of this name.
fn string_of(script: &str, key: &str) -> Option<String> {
    script.match_indices(key).find_map(|(at, _)| {
        let rest = script[at + key.len()..].trim_start_matches(['"', '\'', ' ']);
        let value = rest.strip_prefix([':', '='])?.trim_start().trim_start_matches("String.raw");
        match value.chars().next()? {
            '"' => serde_json::Deserializer::from_str(value).into_iter().next()?.ok(),
            quote @ ('\'' | '`') => value[1..].split(quote).next().map(String::from),
            _ => None,
        }
    })
}
