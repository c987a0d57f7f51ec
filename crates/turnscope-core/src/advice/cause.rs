//! The things that advice can be about. One cause is one entry, however many runs it is in.

use crate::run::{Action, Name, Outline, Part, Region, Run, ToolUse};

words! {
    pub enum AdviceKind {
        CacheExpired, CacheBroken, CacheUnused, LongContext, HeavyStart, UnusedTools, LargeResult,
        RepeatedLookup, FailingTool, ModelChoice,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Expired,
    /// The pauses that a one-hour cache bridged did not pay for its writes.
    HourUnneeded,
    Broken(Breach),
    Unused(Obstacle),
    /// The input above this many tokens.
    LongContext(u64),
    /// A part of every context. `None` is all that the log does not show of the start.
    Start {
        part: Option<Part>,
        label: Option<Name>,
        project: Option<Name>,
    },
    UnusedServer(Name),
    UnusedDefinitions,
    LargeResult(Source),
    RepeatedLookup(Source),
    FailingTool(Name),
    /// Subagents and helpers on this model.
    DearModel(Name),
}

/// What made a working cache miss.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Breach {
    Model,
    Tools,
    ToolsLoaded,
    System,
    Messages,
}

/// What keeps a cache from working at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Obstacle {
    Tools,
    System,
    /// The provider caches only when it is asked to, and nothing was written.
    NotAsked,
    Unknown,
}

/// Where results came from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    File {
        path: Name,
        project: Option<Name>,
    },
    /// A program, with its subcommand if it has one.
    Command(Name),
    Tool {
        name: Name,
        is_mcp: bool,
    },
}

impl Cause {
    pub fn kind(&self) -> AdviceKind {
        match self {
            Self::Expired | Self::HourUnneeded => AdviceKind::CacheExpired,
            Self::Broken(_) => AdviceKind::CacheBroken,
            Self::Unused(_) => AdviceKind::CacheUnused,
            Self::LongContext(_) => AdviceKind::LongContext,
            Self::Start { .. } => AdviceKind::HeavyStart,
            Self::UnusedServer(_) | Self::UnusedDefinitions => AdviceKind::UnusedTools,
            Self::LargeResult(_) => AdviceKind::LargeResult,
            Self::RepeatedLookup(_) => AdviceKind::RepeatedLookup,
            Self::FailingTool(_) => AdviceKind::FailingTool,
            Self::DearModel(_) => AdviceKind::ModelChoice,
        }
    }

    /// A file or a command is the same whichever agent met it. Any other cause has its remedy in
    /// one agent's settings.
    pub(super) fn is_of_any_agent(&self) -> bool {
        matches!(self, Self::LargeResult(_) | Self::RepeatedLookup(_))
    }
}

impl Obstacle {
    pub(super) fn of(region: Region) -> Option<Self> {
        match region {
            Region::Tools => Some(Self::Tools),
            Region::System(_) => Some(Self::System),
            Region::OtherSystem | Region::Message(_) => None,
        }
    }
}

impl Source {
    pub(super) fn of(tool: &ToolUse, run: &Run) -> Self {
        let file = |path: &str| Self::File {
            path: run.relative(path).into(),
            project: run.project.clone(),
        };
        let whole_tool = || Self::Tool { name: tool.name.clone(), is_mcp: tool.mcp.is_some() };
        match tool.target.as_deref().map(|target| run.relative(target)) {
            Some(command) if tool.is_command => match Outline::of(tool, command) {
                Outline { file: Some(path), .. } => file(&path),
                Outline { program: Some(program), .. } => Self::Command(program.into()),
                _ => whole_tool(),
            },
            Some(path)
                if tool.action == Action::Read && tool.mcp.is_none() && !path.contains("://") =>
            {
                file(path)
            }
            None if tool.is_command => Self::Command(tool.name.clone()),
            _ => whole_tool(),
        }
    }
}
