//! The items of a Codex conversation: messages, tool calls and their outputs.

use turnscope_core::run::{Action, Name, Part, ToolResult, ToolUse};

use super::script;
use crate::agents::content::{ArgumentBytes, Content, Piece};
use crate::incoming::{Incoming, inside, opening_tag};
use crate::read::loose::Loose;
use crate::tools::{self, hash};

/// The tags of what Codex itself says in the user's name.
const OWN_TAGS: [&str; 6] = [
    "environment_context",
    "recommended_plugins",
    "turn_aborted",
    "subagent_notification",
    "user_shell_command",
    "image",
];
/// An editor puts what it has open before this.
const REQUEST_HEADING: &str = "## My request for Codex:";

loose_struct! {
    pub struct ResponseItem {
        kind = "type", role, name, namespace, call_id, arguments, input, output, action;
        content: Content<'a, ArgumentBytes>
    }
}

loose_struct! {
    /// What an `item_completed` event says that a tool really did.
    pub struct Completed { kind = "type", command, parsed_cmd, exit_code, changes, agent_thread_id }
}

loose_struct! { struct ParsedCommand { kind = "type", path } }
loose_struct! { struct WebAction { kind = "type" } }

/// What a tool call really did.
pub enum Effect {
    Ran(Box<ToolUse>),
    Spawned(Name),
}

impl ResponseItem<'_> {
    /// Opening a page, or finding text in one, has no fee.
    pub fn is_search(&self) -> bool {
        self.kind.word() == "web_search_call" && WebAction::of(self.action).kind.word() == "search"
    }

    pub fn incoming(&self) -> Incoming {
        let mut incoming = Incoming::default();
        for Piece { text, bytes } in self.content.pieces() {
            let tag = opening_tag(&text);
            match (self.role.word(), tag) {
                (_, Some("skills_instructions")) => incoming.add(Part::Skills, None, bytes),
                (_, Some("skill")) => incoming.add(Part::Skills, inside(&text, "name"), bytes),
                _ if tag == Some("user_instructions")
                    || text.starts_with("# AGENTS.md instructions") =>
                {
                    incoming.add(Part::Instructions, Some("AGENTS.md"), bytes);
                }
                ("developer" | "system", _) => incoming.add(Part::Reminder, tag, bytes),
                (_, Some(own)) if OWN_TAGS.contains(&own) => {
                    incoming.add(Part::Reminder, tag, bytes)
                }
                ("user", _) if !text.starts_with("</") => {
                    incoming.add_typed(text.rsplit(REQUEST_HEADING).next().unwrap_or(&text), bytes);
                }
                _ => incoming.message_bytes += bytes,
            }
        }
        incoming
    }

    pub fn tool(&self) -> ToolUse {
        let name = tools::name(self.name);
        let server = self.namespace.text().filter(|namespace| namespace.starts_with("mcp__"));
        let name = server.map_or(name.clone(), |server| {
            format!("{}__{name}", server.trim_end_matches('_')).into()
        });
        if self.arguments.is_present() {
            return tools::tool_use(&name, self.arguments);
        }
        // A custom tool takes free text.
        let mut tool = ToolUse {
            arguments: Some(hash(self.input.0)),
            argument_bytes: tools::written_bytes(self.input),
            ..tools::tool_use(&name, Loose::default())
        };
        let text = self.input.text().unwrap_or_default();
        match &*name {
            "apply_patch" => tool.target = script::patched_file(&text).map(tools::shorten),
            "exec" => script::describe(&mut tool, &text),
            _ => {}
        }
        tool
    }
}

impl Completed<'_> {
    pub fn effect(&self) -> Option<Effect> {
        let mut effect = ToolUse::new("");
        match self.kind.word() {
            "CommandExecution" => {
                let command = tools::words(self.command)?;
                tools::run_command(&mut effect, &command);
                if let Some([only]) = self.parsed_cmd.parse::<[ParsedCommand; 1]>()
                    && only.kind.word() == "read"
                {
                    effect.action = Action::Read;
                    effect.target =
                        only.path.text().map(|path| tools::shorten(&path)).or(effect.target);
                }
                effect.arguments = Some(hash(&command));
                let failed = self.exit_code.number().is_some_and(|code| code != 0.0);
                effect.result = Some(ToolResult { failed, ..ToolResult::default() });
            }
            "FileChange" => {
                let changes: std::collections::BTreeMap<String, Loose> = self.changes.parse()?;
                effect.action = Action::Edit;
                effect.target = changes.keys().next().map(|path| tools::shorten(path));
            }
            "SubAgentActivity" => return Some(Effect::Spawned(self.agent_thread_id.owned()?)),
            _ => return None,
        }
        Some(Effect::Ran(effect.into()))
    }
}

/// An output begins with lines that vary, such as the wall time. They are part of its size, but not
/// of its identity.
pub fn result(output: Loose) -> ToolResult {
    let header = output.0[..output.0.floor_char_boundary(400)]
        .find("Output:")
        .map_or("", |end| &output.0[..end]);
    let code =
        ["exited with code ", "Exit code: "].iter().find_map(|label| header.split_once(label));
    let failed =
        code.is_some_and(|(_, code)| !code.starts_with('0')) || header.contains("Script failed");
    ToolResult {
        bytes: Some(tools::size(output)),
        hash: Some(hash(&output.0[header.len()..])),
        failed,
        was_declined: false,
    }
}
