//! The request records of Claude Code 2.1, which show when a call began and whether its prompt's
//! prefix changed.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use turnscope_core::run::{Context, Definition, Region};

use crate::incoming::Incoming;
use crate::read::loose::Loose;
use crate::tools::{self, hash};

/// One attempt. Its messages are the first `keep` of request `base`, and then `tail`. Every id is
/// held as a hash.
pub struct Request {
    id: u64,
    source: u64,
    shape: u64,
    base: u64,
    keep: usize,
    tail: Vec<u64>,
}

/// The system prompt and the tools.
#[derive(Clone, Serialize, Deserialize)]
pub struct PromptShape {
    system: u64,
    tools: u64,
    system_bytes: u64,
    definitions: Arc<[Definition]>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Requests {
    pub shapes: HashMap<u64, PromptShape>,
    /// Each request's time and source.
    made: HashMap<u64, (Option<i64>, u64)>,
    /// By source, since a side request does not continue the conversation's prompt.
    latest: HashMap<u64, Prompt>,
}

#[derive(Default, Serialize, Deserialize)]
struct Prompt {
    id: u64,
    shape: Option<PromptShape>,
    messages: Vec<u64>,
    /// The first change since a request from this source was last answered.
    change: Option<Region>,
}

loose_struct! {
    struct RequestLine { id, source = "querySource", shape = "shapeHash", base, keep, tail }
}
loose_struct! { struct ShapeLine { hash = "shapeHash", shape } }
loose_struct! { struct Shape { system, tools } }
loose_struct! { struct Tool { name, defer_loading } }

impl Request {
    pub fn of(json: Loose, with_messages: bool) -> Self {
        let line = RequestLine::of(json);
        let tail: Vec<Loose> = if with_messages { line.tail.list() } else { Vec::new() };
        Self {
            id: hash(line.id.0),
            source: hash(line.source.0),
            shape: hash(line.shape.0),
            base: hash(line.base.0),
            keep: line.keep.count().unwrap_or(0) as usize,
            tail: tail.iter().map(|message| hash(message.0)).collect(),
        }
    }
}

impl PromptShape {
    /// It comes with the hash by which requests name it.
    pub fn of(json: Loose) -> (u64, Self) {
        let line = ShapeLine::of(json);
        let shape = Shape::of(line.shape);
        let definitions = shape.tools.list::<Loose>().into_iter().filter_map(|json| {
            let tool = Tool::of(json);
            let name = tool.name.text().filter(|_| !tool.defer_loading.is_true())?;
            Some(tools::definition(&name, json.0.len()))
        });
        let own = Self {
            system: hash(shape.system.0),
            tools: hash(shape.tools.0),
            system_bytes: tools::size(shape.system),
            definitions: definitions.collect(),
        };
        (hash(line.hash.0), own)
    }
}

impl Requests {
    pub fn add(&mut self, request: Request, at_ms: Option<i64>) {
        self.made.insert(request.id, (at_ms, request.source));
        let prompt = self.latest.entry(request.source).or_default();
        let shape = self.shapes.get(&request.shape).cloned();
        let is_continuous = request.keep == 0
            || (request.base == prompt.id && request.keep <= prompt.messages.len());
        let replaced = if is_continuous {
            prompt.messages.get(request.keep..).unwrap_or_default()
        } else {
            &[]
        };
        let change = match prompt.shape.as_ref().zip(shape.as_ref()) {
            Some((before, now)) if before.tools != now.tools => Some(Region::Tools),
            Some((before, now)) if before.system != now.system => Some(Region::System(None)),
            _ => {
                let changed =
                    replaced.iter().zip(&request.tail).position(|(before, now)| before != now);
                let changed =
                    changed.or((request.tail.len() < replaced.len()).then_some(request.tail.len()));
                changed.map(|offset| Region::Message((request.keep + offset + 1) as u32))
            }
        };
        prompt.messages.truncate(if is_continuous { request.keep } else { 0 });
        if is_continuous {
            prompt.messages.extend(request.tail);
        }
        prompt.id = request.id;
        prompt.shape = shape;
        prompt.change = prompt.change.take().or(change);
    }

    /// A fork copies a session's replies, but not its requests.
    pub fn was_made_here(&self, request: u64) -> bool {
        self.made.contains_key(&request)
    }

    /// Adds what a request shows to the context of the call that answered it, and returns when it
    /// was made.
    pub fn describe(&mut self, request: u64, context: &mut Context, is_first: bool) -> Option<i64> {
        let &(at_ms, source) = self.made.get(&request)?;
        let prompt = self.latest.get_mut(&source)?;
        context.changed_region = prompt.change.take();
        if let Some(shape) = &prompt.shape {
            context.defined_tools = Some(shape.definitions.clone());
            if is_first {
                Incoming::start(shape.system_bytes, &shape.definitions).enter(context);
            }
        }
        at_ms
    }
}
