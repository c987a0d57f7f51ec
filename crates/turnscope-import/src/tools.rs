//! What a tool call does and to what, and how large its result is.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use turnscope_core::run::{Action, Definition, McpName, Name, ToolResult, ToolUse};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::read::excerpt::is_escaped;
use crate::read::loose::Loose;
use crate::read::tolerant::Map;

/// The arguments that name a tool's target, most telling first.
const TARGETS: [&str; 14] = [
    "command",
    "cmd",
    "pattern",
    "query",
    "file_path",
    "filePath",
    "absolute_path",
    "notebook_path",
    "path",
    "file",
    "dir_path",
    "url",
    "target",
    "subagent_type",
];
/// Arguments that describe a call without changing what it does.
const REMARKS: [&str; 2] = ["description", "justification"];
const LONGEST_TARGET: usize = 200;
/// An image's bytes say nothing of its tokens. When growth is shared out, it weighs as much as this
/// much text.
pub const IMAGE_BYTES: u64 = 6000;

pub fn hash(text: &str) -> u64 {
    xxh3_64(text.as_bytes())
}

pub fn name(written: Loose<'_>) -> Cow<'_, str> {
    written.text().unwrap_or("unnamed".into())
}

/// `arguments` is a JSON object, or a JSON string that holds one.
pub fn tool_use(name: &str, arguments: Loose) -> ToolUse {
    let unquoted = arguments.text();
    let arguments = unquoted.as_deref().map_or(arguments, Loose);
    match arguments.parse() {
        Some(fields) if arguments.0.trim_start().starts_with('{') => with_arguments(name, &fields),
        _ => ToolUse {
            arguments: arguments.is_present().then(|| hash(arguments.0)),
            argument_bytes: written_bytes(arguments),
            ..with_arguments(name, &Arguments::default())
        },
    }
}

pub type Arguments<'a> = Map<Loose<'a>>;

pub fn with_arguments(name: &str, Map(fields): &Arguments) -> ToolUse {
    let mut tool = ToolUse { action: action(name), ..ToolUse::new(name) };
    tool.argument_bytes = fields
        .iter()
        .map(|(key, value)| argument_bytes(key.len(), *value))
        .fold(0, u32::saturating_add);
    let telling = fields.iter().filter(|(key, _)| !REMARKS.contains(&key.as_str()));
    tool.arguments = Some(
        telling
            .fold(0, |seed, (key, value)| xxh3_64_with_seed(value.0.as_bytes(), seed ^ hash(key))),
    );
    match TARGETS.iter().find_map(|&key| Some((key, words(*fields.get(key)?)?))) {
        Some(("command" | "cmd", command)) => run_command(&mut tool, &command),
        Some((_, target)) => tool.target = Some(shorten(&target)),
        None => {}
    }
    tool
}

/// The size of a part of a reply as it is written, escapes and all. Every reply is measured, so
/// this takes no pass over it.
pub fn written_bytes(value: Loose) -> u32 {
    value.0.len().try_into().unwrap_or(u32::MAX)
}

pub fn argument_bytes(key_length: usize, value: Loose) -> u32 {
    written_bytes(value).saturating_add((key_length + r#""":,"#.len()) as u32)
}

/// A string, or the script of a list such as `["bash", "-lc", "cat a"]`.
pub fn words(value: Loose<'_>) -> Option<Cow<'_, str>> {
    value.text().or_else(|| match &value.parse::<Vec<String>>()?[..] {
        [_, flag, script] if flag.starts_with('-') && flag.ends_with('c') => {
            Some(script.clone().into())
        }
        list => Some(list.join(" ").into()),
    })
}

/// Agents that work through a shell read and search with it too.
pub fn run_command(tool: &mut ToolUse, command: &str) {
    let is_simple = !command.contains(['>', ';', '&', '\n']) && !command.contains(" -i");
    tool.target = Some(shorten(command));
    tool.is_command = true;
    match command.split_whitespace().next() {
        Some("cat" | "head" | "tail" | "sed" | "nl" | "Get-Content") if is_simple => {
            tool.action = Action::Read
        }
        Some("rg" | "grep" | "find" | "ls") if is_simple => tool.action = Action::Search,
        _ => {}
    }
}

/// A long target keeps its start and a hash of the whole, so that it stays distinct.
pub fn shorten(target: &str) -> Name {
    match target.len() {
        ..=LONGEST_TARGET => target.into(),
        _ => format!(
            "{}… #{:08x}",
            &target[..target.floor_char_boundary(LONGEST_TARGET)],
            hash(target) as u32
        )
        .into(),
    }
}

/// The server and the tool in a name such as `mcp__github__get_issue`.
pub fn usual_mcp_name(name: &str) -> Option<McpName> {
    let (server, tool) = name.strip_prefix("mcp__")?.split_once("__")?;
    Some(McpName { server: server.into(), tool: tool.into() })
}

pub fn definition(name: &str, bytes: usize) -> Definition {
    let server = usual_mcp_name(name).map(|mcp| mcp.server);
    Definition { name: name.into(), server, bytes: bytes as u64 }
}

/// By the verb in its name. A producer knows its own tools that have none.
fn action(name: &str) -> Action {
    let own_name = name.rsplit("__").next().unwrap_or(name);
    let verb = |word: &str| match word.to_ascii_lowercase().as_str() {
        "read" | "view" | "fetch" | "readfile" => Some(Action::Read),
        "search" | "grep" | "glob" | "find" | "list" | "ls" => Some(Action::Search),
        "edit" | "write" | "replace" | "patch" => Some(Action::Edit),
        _ => None,
    };
    own_name.split(['_', '-', '.']).find_map(verb).unwrap_or(Action::Other)
}

/// The size of some content as the model got it: a string, a list of blocks, or any other JSON.
pub fn size(content: Loose) -> u64 {
    loose_struct! { struct Block { kind = "type", text } }
    let Some(blocks) = content.0.starts_with('[').then(|| content.parse::<Vec<Block>>()).flatten()
    else {
        return decoded_size(if content.0.starts_with('"') { content.word() } else { content.0 });
    };
    let sizes = blocks.iter().map(|block| match block.text.is_present() {
        true => Some(decoded_size(block.text.word())),
        false => block.kind.0.contains("image").then_some(IMAGE_BYTES),
    });
    sizes.sum::<Option<u64>>().unwrap_or(content.0.len() as u64)
}

/// Measures the inside of a JSON string without decoding it.
fn decoded_size(text: &str) -> u64 {
    static NEEDLES: LazyLock<[Finder; 2]> =
        LazyLock::new(|| [Finder::new(r"\\"), Finder::new(r"\u")]);
    let bytes = text.as_bytes();
    let [backslash, unicode] = &*NEEDLES;
    // Escapes are counted rather than visited, because code has one on every line.
    let escapes = match memchr::memchr_iter(b'\\', bytes).count() {
        0 => return text.len() as u64,
        backslashes => backslashes - backslash.find_iter(bytes).count(),
    };
    let is_escape = |&at: &usize| !is_escaped(bytes, at);
    let codes = unicode
        .find_iter(bytes)
        .filter(is_escape)
        .filter_map(|at| u32::from_str_radix(text.get(at + 2..at + 6)?, 16).ok());
    // Each half of a surrogate pair stands for two of the character's four bytes.
    let digits: usize = codes.map(|code| 5 - char::from_u32(code).map_or(2, char::len_utf8)).sum();
    text.len().saturating_sub(escapes + digits) as u64
}

/// The size and hash of a result.
#[derive(Clone, Copy, Default)]
pub struct Measured {
    pub bytes: u64,
    pub hash: u64,
}

impl Measured {
    pub fn of(content: Loose) -> Self {
        Self { bytes: size(content), hash: hash(content.0) }
    }

    pub fn of_text(text: &str) -> Self {
        Self { bytes: text.len() as u64, hash: hash(text) }
    }

    pub fn result(self, failed: bool) -> ToolResult {
        ToolResult { was_declined: false, bytes: Some(self.bytes), hash: Some(self.hash), failed }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn size_is_that_of_the_decoded_text() {
        for json in [
            r#""a\n\"b\"\\n""#,
            r#""\u00e9\u4efb\ud83d\ude00""#,
            r#""é任😀""#,
            r#""\\u00e9\\\u00e9\\\\""#,
        ] {
            let text: String = serde_json::from_str(json).unwrap();
            assert_eq!(size(Loose(json)), text.len() as u64, "{json}");
        }
    }

    #[test]
    fn arguments_are_equal_whatever_their_order_or_remarks() {
        let a =
            tool_use("Bash", Loose(r#"{"command":"cat a.py","timeout":5,"description":"Look"}"#));
        let b = tool_use("Bash", Loose(r#""{\"timeout\": 5, \"command\": \"cat a.py\"}""#));
        assert_eq!((a.arguments, &a.target), (b.arguments, &b.target));
        assert_eq!((a.action, a.target.as_deref()), (Action::Read, Some("cat a.py")));
    }
}
