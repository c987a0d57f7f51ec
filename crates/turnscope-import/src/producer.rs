//! All that is known of one producer, in one place.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use turnscope_core::advice::Controls;
use turnscope_core::reconcile::Observation;
use turnscope_core::run::{Action, McpName, Name, Purpose};

use crate::provider::Usage;
use crate::read::glimpse::Glimpse;
use crate::{Evaluation, Job, Source, tools};

#[derive(Debug)]
pub struct Producer {
    pub name: &'static str,
    /// Other words that `--format` takes for it.
    pub aliases: &'static [&'static str],
    /// Where it keeps its logs, given the home folder.
    pub(crate) places: fn(&Path) -> Vec<PathBuf>,
    /// The variable that moves those places.
    pub place_variable: Option<&'static str>,
    pub(crate) recognises: fn(&Clue) -> bool,
    pub(crate) read: Reader<Observation>,
    /// Raise this when the reader gives something else for a file than it did. The next sync then
    /// reads the files again, and replaces what the older reader made of them.
    pub(crate) reader_version: u32,
    /// A file gives the same observations whether or not the producer's others are read with it.
    pub(crate) files_stand_alone: bool,
    /// For a harness: its results as trials.
    pub(crate) evaluate: Option<Reader<Evaluation>>,
    /// Each `service.name` under which it exports its own spans.
    pub(crate) services: &'static [&'static str],
    pub(crate) events: Option<Events>,
    /// The names of its commands and packages.
    pub programs: &'static [&'static str],
    /// `None` if it exports no usage, so that a recording must read its log.
    pub export: Option<Export>,
    /// The server and the tool in the name that it gives an MCP tool.
    pub(crate) mcp_name: fn(&str) -> Option<McpName>,
    /// What those of its tools do whose names do not say so.
    pub(crate) tool_actions: &'static [(&'static str, Action)],
    /// Those of its tools that give a command's output without naming the command.
    pub(crate) command_tools: &'static [&'static str],
    /// What its user can set.
    pub controls: Controls,
}

type Reader<T> = fn(&[Source], &Job) -> Vec<T>;

/// What a producer is recognised by.
pub enum Clue<'a> {
    /// The start of the file, after decompression.
    Bytes(&'a [u8], &'a Source),
    /// One of the file's first JSON records.
    Record(&'a Glimpse),
}

impl Clue<'_> {
    pub fn record(&self) -> Option<&Glimpse> {
        match self {
            Self::Record(record) => Some(record),
            Self::Bytes(..) => None,
        }
    }
}

/// The OpenTelemetry log events that a coding agent exports.
#[derive(Debug)]
pub struct Events {
    /// What their names have before the first dot.
    pub prefix: &'static str,
    /// Some versions leave the prefix out.
    pub prefix_is_optional: bool,
    pub provider: &'static str,
    /// Takes the rest of an event's name, and its attributes.
    pub read: fn(&str, &dyn EventFields) -> Option<Event>,
}

/// How a coding agent is made to export to an endpoint, beyond OpenTelemetry's own variables.
#[derive(Debug)]
pub struct Export {
    pub variables: &'static [Variable],
    /// They go before the user's own.
    pub arguments: fn(endpoint: &str) -> Vec<String>,
}

#[derive(Debug)]
pub enum Variable {
    Set {
        name: &'static str,
        value: &'static str,
    },
    /// The user's own value wins.
    Default {
        name: &'static str,
        value: &'static str,
    },
    Endpoint {
        name: &'static str,
    },
}

pub trait EventFields {
    fn text(&self, name: &str) -> Option<Cow<'_, str>>;
    fn count(&self, name: &str) -> Option<u64>;
    fn number(&self, name: &str) -> Option<f64>;
}

/// What an event says that only its agent spells so.
pub enum Event {
    Request(RequestEvent),
    ToolRun { name: String, arguments: String, result_bytes: Option<u64> },
}

pub struct RequestEvent {
    /// `None` if the request failed.
    pub usage: Option<Usage>,
    pub http_status: Option<u64>,
    pub purpose: Purpose,
    /// The kind of subagent that made it.
    pub subagent: Option<Name>,
    pub web_searches: u64,
    pub claimed_usd: Option<f64>,
}

impl RequestEvent {
    pub fn new(usage: Option<Usage>, http_status: Option<u64>) -> Self {
        Self {
            usage,
            http_status,
            purpose: Purpose::Task,
            subagent: None,
            web_searches: 0,
            claimed_usd: None,
        }
    }
}

impl PartialEq for Producer {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Producer {
    /// The fields that most producers leave as they are.
    pub(crate) const PLAIN: Self = Self {
        name: "",
        aliases: &[],
        places: |_| Vec::new(),
        place_variable: None,
        recognises: |_| false,
        read: |_, _| Vec::new(),
        reader_version: 1,
        files_stand_alone: false,
        evaluate: None,
        services: &[],
        events: None,
        programs: &[],
        export: None,
        mcp_name: tools::usual_mcp_name,
        tool_actions: &[],
        command_tools: &[],
        controls: Controls::OWN_CODE,
    };

    pub fn usual_places(&self) -> Vec<PathBuf> {
        (self.places)(&std::env::home_dir().unwrap_or_default())
    }
}

/// A file, and the producer that reads it.
#[derive(Clone)]
pub struct Log {
    pub producer: &'static Producer,
    pub source: Source,
}

impl Log {
    pub fn sources_of(logs: &[Self], producer: &Producer) -> Vec<Source> {
        logs.iter().filter(|log| log.producer == producer).map(|log| log.source.clone()).collect()
    }
}
