//! The things that a profile tells apart.

use serde::Serialize;

use crate::run::{Addition, BlockKind, McpName, Part, Run, ToolUse, Total};

words! {
    /// `start` is what the first call carried, and `summary` what a compaction put after that.
    /// `injected` is what the agent added later, such as a hook's output. `reply` is earlier
    /// output, carried as input. `history` is also what a fork began with. The last four are a
    /// version-1 trace's own.
    pub enum Kind {
        Start, Summary, Message, Injected, Reply, ToolResult, UnexplainedGrowth, ShrunkContext,
        Unattributed, Output, Compaction, Helper, Evaluation, FailedCall, WebSearch, StaticDocument,
        ToolSchema, History, Other,
    }
}

words! {
    /// `reported` is a recorded count. `derived` is a difference of recorded counts. `apportioned`
    /// is a share of such a difference, by size in bytes. `estimated` is from its bytes alone.
    pub enum Basis { Reported, Derived, Apportioned, Estimated }
}

/// What an item is. It says nothing of its run or thread, so profiles join on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ItemKey<'a> {
    pub kind: Kind,
    pub part: Option<Part>,
    pub tool: Option<ToolKey<'a>>,
    /// A file or a command, relative to its project. For a part, its server, file, hook or skill.
    pub target: Option<&'a str>,
}

/// An [`ItemKey`] that outlives its run. JSON has it as the list of its [`steps`](Self::steps).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ItemName {
    pub kind: Kind,
    pub part: Option<Part>,
    pub tool: Option<String>,
    pub mcp: Option<McpName>,
    pub target: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ToolKey<'a> {
    pub name: &'a str,
    pub mcp: Option<&'a McpName>,
}

/// A stretch of a context that one item fills.
#[derive(Clone)]
pub struct Segment<'a> {
    pub key: ItemKey<'a>,
    pub basis: Basis,
    pub tokens: u64,
    pub origin: Origin,
    /// It has not been settled before.
    pub is_new: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The position in its thread of the call that first carried it or, for a result, chose its
    /// tool.
    pub call: usize,
    /// For a result or arguments, the position of the tool among those that the call chose.
    pub tool: Option<usize>,
}

/// What the calls of one class were billed for a segment.
#[derive(Clone, Copy)]
pub struct Carried {
    pub class: usize,
    /// It knows just the cache counts that those calls know, so it is priced as they are.
    pub total: Total,
}

impl From<BlockKind> for Kind {
    fn from(kind: BlockKind) -> Self {
        match kind {
            BlockKind::StaticDocument => Self::StaticDocument,
            BlockKind::ToolResult => Self::ToolResult,
            BlockKind::ToolSchema => Self::ToolSchema,
            BlockKind::History => Self::History,
            BlockKind::Other => Self::Other,
        }
    }
}

impl From<Kind> for ItemKey<'_> {
    fn from(kind: Kind) -> Self {
        Self { kind, part: None, tool: None, target: None }
    }
}

impl<'a> ToolKey<'a> {
    pub fn of(tool: &'a ToolUse) -> Self {
        Self { name: &tool.name, mcp: tool.mcp.as_deref() }
    }
}

impl<'a> ItemKey<'a> {
    pub fn of_result(tool: &'a ToolUse, run: &Run) -> Self {
        let target = tool.target.as_deref().map(|target| run.relative(target));
        Self { tool: Some(ToolKey::of(tool)), target, ..Kind::ToolResult.into() }
    }

    pub fn of_part(kind: Kind, part: Part) -> Self {
        Self { part: Some(part), ..kind.into() }
    }

    pub fn of_addition(addition: &'a Addition, run: &Run) -> Self {
        let label = addition.label.as_deref().map(|label| run.relative(label));
        let target = addition.server.as_deref().or(label);
        Self { target, ..Self::of_part(Kind::Injected, addition.part) }
    }

    /// The MCP server whose tool, tools or instructions it is.
    pub fn server(&self) -> Option<&'a str> {
        match self.part {
            Some(Part::Mcp) => self.target,
            Some(_) => None,
            None => Some(&self.tool?.mcp?.server),
        }
    }

    pub fn name(&self) -> ItemName {
        ItemName {
            kind: self.kind,
            part: self.part,
            tool: self.tool.map(|tool| tool.name.into()),
            mcp: self.tool.and_then(|tool| tool.mcp.cloned()),
            target: self.target.map(String::from),
        }
    }
}

impl ItemName {
    /// Any tool and target. An MCP tool is `mcp`, its server and its name.
    pub fn below_part(&self) -> impl Iterator<Item = &str> {
        let tool = match &self.mcp {
            Some(McpName { server, tool }) => vec!["mcp", server, tool],
            None => self.tool.as_deref().into_iter().collect(),
        };
        tool.into_iter().chain(self.target.as_deref())
    }

    pub fn below_kind(&self) -> impl Iterator<Item = &str> {
        self.part.map(Part::as_str).into_iter().chain(self.below_part())
    }

    pub fn steps(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.kind.as_str()).chain(self.below_kind())
    }
}

impl Serialize for ItemName {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.steps())
    }
}

impl<'a> Segment<'a> {
    /// One that has yet to be given its size.
    pub fn new(key: ItemKey<'a>, origin: Origin) -> Self {
        Self { key, basis: Basis::Derived, tokens: 0, origin, is_new: true }
    }
}
