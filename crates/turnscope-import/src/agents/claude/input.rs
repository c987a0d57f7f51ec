//! What Claude Code sends the model: the user's lines, and the attachments that it adds itself.

use turnscope_core::run::{Name, Part, ToolResult};

use crate::agents::content::{Content, Piece};
use crate::incoming::{Incoming, inside, opening_tag};
use crate::read::excerpt::Aside;
use crate::read::loose::Loose;
use crate::tools::{self, IMAGE_BYTES, Measured, hash};

/// How the results of tools that were not allowed to run begin.
const REFUSALS: [&str; 4] = [
    "The user doesn't want",
    "Permission ",
    "[Request interrupted",
    "Claude requested permissions",
];
/// The tags of user lines that are the output of something, and no prompt.
const OUTPUT_TAGS: [&str; 9] = [
    "local-command-stdout",
    "local-command-stderr",
    "task-notification",
    "bash-input",
    "bash-stdout",
    "bash-notification",
    "ide_opened_file",
    "ide_selection",
    "fork-boilerplate",
];
const SKILL_OPENING: &str = "Base directory for this skill: ";
/// What stands around an attachment's text.
const WRAPPING_BYTES: u64 = 40;
/// The wording of a reminder of the task list, which is not logged.
const TASK_REMINDER_BYTES: u64 = 400;

/// A user's line, or an attachment.
#[derive(Default)]
pub struct Input {
    /// By the hash of the id of each one's use.
    pub results: Vec<(u64, ToolResult)>,
    /// The subagent that gave those.
    pub subagent: Option<Name>,
    pub incoming: Incoming,
}

loose_struct! { struct ShownResult { agent_id = "agentId" } }
loose_struct! { struct RenderedPart { content } }
loose_struct! { struct Listing { names = "addedNames", lines = "addedLines" | "addedBlocks" } }
loose_struct! { struct Memory { path, content } }
loose_struct! { struct HookOutput { name = "hookName", content } }
loose_struct! { struct Queued { prompt, mode = "commandMode" } }
loose_struct! { struct Attached { content } }
loose_struct! { struct AttachedContent { file } }
loose_struct! {
    struct Reminder {
        text = "text" | "content" | "snippet" | "planContent" | "addedLines" | "skills"
    }
}

/// `is_own` says that Claude Code wrote the line itself.
pub fn of_user<A>(content: &Content<A>, is_own: bool, shown_result: Loose, aside: Aside) -> Input {
    let results = content.blocks.iter().filter(|block| block.kind.word() == "tool_result");
    let results = results.map(|block| {
        let said = aside.restore(block.content);
        let failed = block.is_error.is_true();
        let was_declined = failed && REFUSALS.iter().any(|words| said.word().starts_with(words));
        (
            hash(block.tool_use_id.0),
            ToolResult { was_declined, ..Measured::of(said).result(failed) },
        )
    });
    let mut input = Input { results: results.collect(), ..Input::default() };
    // That copy of the result can be large, and only a subagent's has anything that is needed.
    if shown_result.0.contains("\"agentId\"") {
        input.subagent = ShownResult::of(shown_result).agent_id.owned();
    }
    let is_typed = !is_own && input.results.is_empty();
    content.pieces().for_each(|piece| add_piece(&mut input.incoming, &piece, is_typed));
    input
}

fn add_piece(incoming: &mut Incoming, &Piece { ref text, bytes }: &Piece, is_typed: bool) {
    if let Some(rest) = text.strip_prefix(SKILL_OPENING) {
        let folder = rest.lines().next().and_then(|path| path.rsplit(['/', '\\']).next());
        return incoming.add(Part::Skills, folder, bytes);
    }
    match opening_tag(text) {
        Some("system-reminder") => incoming.add(Part::Reminder, None, bytes),
        Some("command-name" | "command-message") if is_typed => {
            let [name, arguments] =
                ["command-name", "command-args"].map(|tag| inside(text, tag).unwrap_or_default());
            incoming.add_typed(&format!("{name} {arguments}"), bytes);
        }
        Some(tag) if OUTPUT_TAGS.contains(&tag) => incoming.message_bytes += bytes,
        _ if is_typed && !text.starts_with("[Request interrupted") => {
            incoming.add_typed(text, bytes)
        }
        _ => incoming.message_bytes += bytes,
    }
}

/// `rendered` is the text that was sent, which only recent versions log.
pub fn of_attachment(kind: &str, attachment: Loose, rendered: Loose) -> Input {
    let sent = rendered.parse::<Vec<RenderedPart>>();
    let sent = sent.map(|parts| parts.iter().map(|part| tools::size(part.content)).sum::<u64>());
    let size = |text: Loose| match tools::size(text) {
        0 => sent.unwrap_or(0),
        bytes => sent.unwrap_or(bytes + WRAPPING_BYTES),
    };
    let mut incoming = Incoming::default();
    match kind {
        "skill_listing" | "invoked_skills" => {
            incoming.add(Part::Skills, None, size(Reminder::of(attachment).text))
        }
        "deferred_tools_delta" | "mcp_instructions_delta" => {
            add_listing(&mut incoming, kind, &Listing::of(attachment))
        }
        "nested_memory" => {
            let memory = Memory::of(attachment);
            let bytes = size(Memory::of(memory.content).content);
            incoming.add(Part::Instructions, memory.path.text().as_deref(), bytes);
        }
        "hook_additional_context" | "hook_success" => {
            let hook = HookOutput::of(attachment);
            incoming.add(Part::Hook, hook.name.text().as_deref(), size(hook.content));
        }
        "queued_command" => {
            let queued = Queued::of(attachment);
            let piece = Piece {
                text: queued.prompt.text().unwrap_or_default(),
                bytes: size(queued.prompt),
            };
            add_piece(&mut incoming, &piece, queued.mode.word() == "prompt");
        }
        "file" => {
            let file = Attached::of(AttachedContent::of(Attached::of(attachment).content).file);
            let bytes = if file.content.is_present() { size(file.content) } else { IMAGE_BYTES };
            incoming.add(Part::Reminder, Some(kind), bytes);
        }
        "task_reminder" | "todo_reminder" => {
            let bytes = sent.unwrap_or(TASK_REMINDER_BYTES + size(Reminder::of(attachment).text));
            incoming.add(Part::Reminder, Some(kind), bytes);
        }
        "hook_system_message" => incoming.add(Part::Reminder, Some(kind), sent.unwrap_or(0)),
        _ => incoming.add(Part::Reminder, Some(kind), size(Reminder::of(attachment).text)),
    }
    Input { incoming, ..Input::default() }
}

/// The names of tools that can be loaded, or the servers' instructions.
fn add_listing(incoming: &mut Incoming, kind: &str, listing: &Listing) {
    let mut built_in = 0;
    for (name, line) in listing.names.list::<Loose>().into_iter().zip(listing.lines.list::<Loose>())
    {
        let name = name.text().unwrap_or_default();
        let bytes = tools::size(line) + 1;
        match tools::usual_mcp_name(&name) {
            Some(mcp) => incoming.add_of_server(&mcp.server, bytes),
            // A server's tools have its name in this form.
            None if kind == "mcp_instructions_delta" => {
                let is_odd = |letter: char| !letter.is_ascii_alphanumeric() && letter != '-';
                incoming.add_of_server(&name.replace(is_odd, "_"), bytes);
            }
            None => built_in += bytes,
        }
    }
    incoming.add(Part::Reminder, Some(kind), built_in);
}
