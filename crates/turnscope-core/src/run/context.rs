//! What went into a call's context, and what the call chose to do.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::declared::DeclaredCall;
use super::setting::Name;
use super::span::Span;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    /// The history was replaced by a summary since the thread's previous call.
    pub after_compaction: bool,
    /// It goes on from calls that count elsewhere, as in a fork, so its input is no fresh start.
    pub inherits_history: bool,
    /// The user's message that this call is the first to answer.
    pub prompt: Option<Prompt>,
    /// The size of the messages added since the previous call, other than its reply and its tools'
    /// results.
    pub message_bytes: u64,
    /// What the agent itself has put in since then.
    pub additions: Vec<Addition>,
    /// `None` unless the log shows what the reply said.
    pub reply: Option<ReplyBytes>,
    pub tools: Vec<ToolUse>,
    /// `tools` is all that the model chose, and not just those that were seen to run.
    pub selection_known: bool,
    /// The tools that it could choose from.
    #[serde(skip)]
    pub defined_tools: Option<Arc<[Definition]>>,
    /// The first region in which the prompt departs from the previous call's, where fingerprints
    /// show one.
    pub changed_region: Option<Region>,
    /// The provider's own reason for a cache miss.
    pub miss_reason: Option<MissCause>,
    /// Parts of the input with reported token counts, which only a version-1 trace has.
    pub blocks: Vec<Block>,
    #[serde(skip)]
    pub declared: Option<Box<DeclaredCall>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    /// Its first words. They are for the user's own screen and files.
    #[serde(skip)]
    pub opening: Option<Name>,
}

/// Text that the agent put into the context, and neither the user nor a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Addition {
    pub part: Part,
    /// For [`Part::Mcp`].
    #[serde(default)]
    pub server: Option<Name>,
    /// The file, hook or skill. It stays on this machine.
    #[serde(skip)]
    pub label: Option<Name>,
    pub bytes: u64,
}

words! {
    /// The parts of a context's start and, from `text` on, those of a reply.
    pub enum Part {
        BuiltInTools, Mcp, SystemPrompt, Instructions, Skills, Hook, Reminder, FirstMessage, Text,
        Reasoning, Arguments,
    }
}

/// The size of a reply, beside its tools' arguments.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReplyBytes {
    pub text: u32,
    pub reasoning: u32,
}

/// A tool that a call could choose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    pub name: Name,
    /// The MCP server that offers it.
    pub server: Option<Name>,
    pub bytes: u64,
}

/// A part of a prompt that differs from the previous call's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Region {
    Tools,
    /// With the bytes between which it first differs, where those are known.
    System(Option<ByteRange>),
    /// The system prompt is another one altogether, so the call continues nothing.
    OtherSystem,
    /// From 1.
    Message(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ByteRange {
    pub from: u32,
    pub until: u32,
}

/// Why a call did not read what its thread had cached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(from = "String", into = "String")]
#[strum(serialize_all = "snake_case")]
pub enum MissCause {
    Compaction,
    ModelChanged,
    Expired,
    PrefixChanged,
    /// The call before it loaded more tools.
    ToolsLoaded,
    /// These three are a provider's, and say which part of the prefix changed.
    SystemChanged,
    ToolsChanged,
    MessagesChanged,
    Unexplained,
    /// Any other word of a provider's.
    #[strum(default)]
    Other(Name),
}

impl From<String> for MissCause {
    fn from(word: String) -> Self {
        word.parse().unwrap_or_else(|_| Self::Other(word.into()))
    }
}

impl From<MissCause> for String {
    fn from(cause: MissCause) -> Self {
        cause.to_string()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    #[serde(skip)]
    pub label: Option<Name>,
    pub kind: BlockKind,
    pub tokens: u64,
    pub tool: Option<Name>,
}

words! {
    pub enum BlockKind { StaticDocument, ToolResult, ToolSchema, History, Other }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    pub name: Name,
    #[serde(default)]
    pub mcp: Option<Arc<McpName>>,
    pub action: Action,
    /// The file, pattern or command. It stays on this machine.
    #[serde(skip)]
    pub target: Option<Name>,
    /// It runs a shell command, whose failure may be just the answer that was wanted.
    #[serde(default)]
    pub is_command: bool,
    #[serde(default)]
    pub argument_bytes: u32,
    /// A hash of all the arguments.
    #[serde(skip)]
    pub arguments: Option<u64>,
    pub result: Option<ToolResult>,
    pub span: Option<Span>,
    /// The id of the thread that this use started.
    #[serde(skip)]
    pub spawned: Option<Name>,
}

/// The MCP server that offers a tool, and the tool's name there.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct McpName {
    pub server: Name,
    pub tool: Name,
}

words! {
    /// `load_tools` brings definitions into the context, which its result only names.
    pub enum Action { Read, Search, Edit, LoadTools, Other }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// `None` when the content was hidden, as is its hash.
    pub bytes: Option<u64>,
    #[serde(skip)]
    pub hash: Option<u64>,
    pub failed: bool,
    /// The user, or a rule of theirs, did not let it run.
    #[serde(default)]
    pub was_declined: bool,
}

impl Context {
    /// The names of its files, commands, hooks and skills.
    pub(crate) fn targets_mut(&mut self) -> impl Iterator<Item = &mut Option<Name>> {
        itertools::chain!(
            self.blocks.iter_mut().map(|block| &mut block.label),
            self.additions.iter_mut().map(|addition| &mut addition.label),
            self.tools.iter_mut().map(|tool| &mut tool.target),
        )
    }
}

impl Addition {
    pub fn new(part: Part, bytes: u64) -> Self {
        Self { part, server: None, label: None, bytes }
    }
}

impl std::fmt::Display for Region {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Tools => formatter.write_str("tool definitions"),
            Self::System(_) | Self::OtherSystem => formatter.write_str("system prompt"),
            Self::Message(number) => write!(formatter, "message {number}"),
        }
    }
}

impl ToolUse {
    /// What its name, its id and their markup take in a reply, as so much text.
    pub const MARKUP_BYTES: u32 = 100;

    /// How much of its reply it is.
    pub fn reply_bytes(&self) -> u32 {
        self.argument_bytes.saturating_add(Self::MARKUP_BYTES)
    }

    pub fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            mcp: None,
            action: Action::Other,
            target: None,
            is_command: false,
            argument_bytes: 0,
            arguments: None,
            result: None,
            span: None,
            spawned: None,
        }
    }

    /// For a read or a search that was answered, the hashes of its arguments and of its result.
    pub fn lookup(&self) -> Option<[u64; 2]> {
        let result = self.result.filter(|result| !result.failed)?;
        matches!(self.action, Action::Read | Action::Search)
            .then_some([self.arguments?, result.hash?])
    }

    /// It failed by a mistake of the model's. A test or a command that fails has given its answer,
    /// and so has a user who says no.
    pub fn is_misuse(&self) -> bool {
        self.result.is_some_and(|result| result.failed && !result.was_declined)
            && !self.is_command
            && !self.name.to_lowercase().contains("test")
    }

    pub fn has_failed(&self) -> bool {
        self.result.is_some_and(|result| result.failed)
    }
}
