//! What things are called on screens and pages.

use itertools::Itertools;
use turnscope_core::profile::{ItemName, Kind};
use turnscope_core::prompts::PromptName;
use turnscope_core::run::Part;
use turnscope_core::selection::short_id;
use turnscope_core::usage::Label;

use crate::figures::UNKNOWN;

const LONGEST_NAME: usize = 44;

/// A group's value for one key.
pub(crate) fn label_name(label: Option<&Label>) -> String {
    match label {
        None => UNKNOWN.into(),
        Some(Label::Kind(kind)) => format!("({})", kind_name(*kind)),
        Some(Label::Prompt(PromptName { run, number, opening })) => {
            let run = short_id(run, std::iter::empty());
            format!("{run} #{number} {}", opening.as_deref().unwrap_or_default())
        }
        Some(other) => other.to_string(),
    }
}

pub(crate) fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Start => "The start: system prompt, tools",
        Kind::Injected => "Added by the agent",
        Kind::UnexplainedGrowth => "Growth that nothing logged explains",
        Kind::Summary => "Summaries after compaction",
        Kind::Message => "User messages",
        Kind::Reply => "Earlier replies, sent again",
        Kind::ToolResult => "Tool results",
        Kind::ShrunkContext => "Context after it shrank",
        Kind::Unattributed => "Unattributed",
        Kind::Output => "Output",
        Kind::Compaction => "Compaction calls",
        Kind::Helper => "Helper calls",
        Kind::Evaluation => "Evaluation calls",
        Kind::FailedCall => "Failed calls",
        Kind::WebSearch => "Web search fees",
        Kind::StaticDocument => "Documents",
        Kind::ToolSchema => "Tool schemas",
        Kind::History => "History",
        Kind::Other => "Other blocks",
    }
}

fn part_name(part: Part) -> &'static str {
    match part {
        Part::BuiltInTools => "Built-in tools",
        Part::Mcp => "MCP server",
        Part::SystemPrompt => "System prompt",
        Part::Instructions => "Instructions",
        Part::Skills => "Skills",
        Part::Hook => "Hook",
        Part::Reminder => "Reminders",
        Part::FirstMessage => "First message",
        Part::Text => "Earlier replies: text",
        Part::Reasoning => "Earlier replies: reasoning",
        Part::Arguments => "Earlier arguments of",
    }
}

pub(crate) fn item_name(item: &ItemName) -> String {
    match (item.part, item.below_part().join(" ")) {
        (None, rest) if rest.is_empty() => kind_name(item.kind).into(),
        (None, rest) => rest,
        (Some(part), rest) => format!("{} {rest}", part_name(part)).trim_end().into(),
    }
}

/// The last step of a project's path.
pub(crate) fn folder_name(project: &str) -> &str {
    project.rsplit(['/', '\\']).find(|step| !step.is_empty()).unwrap_or(project)
}

/// Keeps as much of a title as fills so many columns.
pub(crate) fn clipped(text: &str, most: usize) -> String {
    let mut width = 0;
    let beyond = text.char_indices().find(|(_, letter)| {
        width += textwrap::core::display_width(letter.encode_utf8(&mut [0; 4]));
        width > most
    });
    beyond.map_or_else(|| text.into(), |(end, _)| format!("{}…", text[..end].trim_end()))
}

/// Keeps both ends, since a path's end says the most.
pub(crate) fn shorten(name: &str) -> String {
    let letters: Vec<_> = name.chars().collect();
    match letters.len() {
        ..=LONGEST_NAME => name.into(),
        length => letters[..LONGEST_NAME / 3]
            .iter()
            .chain(&['…'])
            .chain(&letters[length + 1 + LONGEST_NAME / 3 - LONGEST_NAME..])
            .collect(),
    }
}
