//! The things that advice can be about. One cause is one entry, however many runs it is in.

use crate::run::{Action, Name, Part, Region, Run, ToolUse};

words! {
    pub enum AdviceKind {
        CacheExpired, CacheBroken, CacheUnused, LongContext, HeavyStart, UnusedTools, LargeResult,
        RepeatedLookup, FailingTool, ModelChoice,
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Expired,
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
            Self::Expired => AdviceKind::CacheExpired,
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

    /// A file or a command is the same whichever agent met it. Any other cause has its remedy in one
    /// agent's settings.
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

/// The programs whose second word says what they do.
const WITH_SUBCOMMANDS: [&str; 16] = [
    "git", "gh", "npm", "pnpm", "yarn", "bun", "npx", "cargo", "go", "docker", "kubectl", "uv",
    "dotnet", "make", "gradle", "mvn",
];

impl Source {
    pub(super) fn of(tool: &ToolUse, run: &Run) -> Self {
        let file = |path: &str| Self::File {
            path: run.relative(path).into(),
            project: run.project.clone(),
        };
        let whole_tool = || Self::Tool { name: tool.name.clone(), is_mcp: tool.mcp.is_some() };
        match tool.target.as_deref().map(|target| run.relative(target)) {
            Some(command) if tool.is_command => match file_read_by(command) {
                Some(path) if tool.action == Action::Read => file(path),
                _ => program_of(command)
                    .map_or_else(whole_tool, |program| Self::Command(program.into())),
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

fn unquoted(word: &str) -> &str {
    word.trim_matches(['"', '\''])
}

/// The file of a command such as `sed -n 1,80p src/a.rs`, if it reads just one.
fn file_read_by(command: &str) -> Option<&str> {
    let is_path = |word: &&str| word.contains(['.', '/', '\\']) && !word.starts_with('-');
    let mut paths =
        command.split('|').next()?.split_whitespace().skip(1).map(unquoted).filter(is_path);
    paths.next().filter(|_| paths.next().is_none())
}

/// What a command runs once it has changed its folder, printed its titles and set its variables.
fn program_of(command: &str) -> Option<String> {
    command.split(['&', ';', '\n']).find_map(|step| {
        let mut words = step.split_whitespace().map(unquoted).skip_while(|word| word.contains('='));
        let program = words.next()?.rsplit(['/', '\\']).next()?;
        if ["cd", "echo", "printf", "set", "export", "source", "pwd"].contains(&program)
            || program.starts_with(['#', '$'])
        {
            return None;
        }
        let is_word =
            |word: &&str| word.starts_with(char::is_alphabetic) && !word.contains(['/', '\\', '=']);
        Some(match words.find(is_word) {
            Some(subcommand) if WITH_SUBCOMMANDS.contains(&program) => {
                format!("{program} {subcommand}")
            }
            _ => program.into(),
        })
    })
}
