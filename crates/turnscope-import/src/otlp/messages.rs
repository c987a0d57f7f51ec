//! What a call's messages show: the tools that it chose, the results that reached it, and a hash of
//! each region.
//!
//! Every convention spells a message differently, but they share a few keys, so one walk reads them
//! all. Only the messages after the last reply are decoded. The history before them is just hashed.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use turnscope_core::run::{Definition, Name, Prompt, ToolResult, ToolUse};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::attributes::{Attribute, Attributes, Field, Fields};
use super::raw::RawSpan;
use super::regions::{Regions, SystemPrint};
use crate::incoming::opening;
use crate::read::loose::Loose;
use crate::tools::{self, Measured};

/// A hash of the id that joins a tool's call to its result. Nothing else is asked of the id.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ToolCallId(u64);

impl ToolCallId {
    pub fn new(id: impl AsRef<str>) -> Self {
        Self(xxh3_64(id.as_ref().as_bytes()))
    }
}

/// Something that belongs to the tool call with this id.
pub type ForCall<T> = (Option<ToolCallId>, T);

#[derive(Default, Serialize, Deserialize)]
pub struct Exchange {
    #[serde(skip)]
    pub defined: Option<Vec<Definition>>,
    #[serde(skip)]
    pub regions: Regions,
    /// The reply's tool calls, if the reply was recorded.
    pub chosen: Option<Vec<ForCall<ToolUse>>>,
    /// The previous reply's tool calls, as this prompt repeats them.
    pub echoed: Vec<ForCall<ToolUse>>,
    pub results: Vec<ForCall<ToolResult>>,
    pub message_bytes: u64,
    /// A user's message is among those after the last reply.
    #[serde(default)]
    pub prompt: Option<Prompt>,
    /// The prompt holds an earlier reply.
    #[serde(default)]
    pub has_history: bool,
    #[serde(default)]
    pub system_bytes: u64,
}

/// A list item, in whichever form it came.
enum Item<'s> {
    Json(&'s str),
    Flattened(&'s [(usize, &'s str, &'s Attribute<'s>)]),
    Parsed(&'s Value),
}

impl Item<'_> {
    fn value(&self) -> Cow<'_, Value> {
        match self {
            Self::Json(json) => Cow::Owned(serde_json::from_str(json).unwrap_or_default()),
            Self::Parsed(value) => Cow::Borrowed(value),
            Self::Flattened(entries) => {
                let mut root = Value::Null;
                for (_, path, value) in *entries {
                    let place = path.splitn(8, '.').fold(&mut root, |place, step| {
                        if !place.is_object() {
                            *place = Map::new().into();
                        }
                        &mut place[step]
                    });
                    *place = value.value();
                }
                Cow::Owned(root)
            }
        }
    }

    fn hash(&self) -> Option<u64> {
        // A cache marker moves to the newest message on every call, without changing what is
        // cached.
        let steady = |text: &str, seed| {
            let unsteady = ["cache_control", "cacheControl", "__REDACTED__"]
                .iter()
                .any(|mark| text.contains(mark));
            (!unsteady).then(|| xxh3_64_with_seed(text.as_bytes(), seed))
        };
        match self {
            Self::Json(json) => steady(json, 0),
            Self::Parsed(value) => steady(&value.to_string(), 0),
            Self::Flattened(entries) => {
                entries.iter().try_fold(0, |seed, (_, _, value)| steady(&value.encoded(), seed))
            }
        }
    }
}

/// Passes a field's items to `then`, whether they are one JSON list or flattened into many
/// attributes.
fn with_items<T>(fields: &Fields, field: Field, then: impl FnOnce(&[Item]) -> T) -> Option<T> {
    if let Some(json) = fields.content(field) {
        let items: Vec<Loose> = serde_json::from_str(&json).ok()?;
        return Some(then(&items.into_iter().map(|item| Item::Json(item.0)).collect::<Vec<_>>()));
    }
    let entries = fields.flattened(field);
    let items: Vec<_> = entries.chunk_by(|a, b| a.0 == b.0).map(Item::Flattened).collect();
    (!items.is_empty()).then(|| then(&items))
}

/// A message that came as a span event or log record, such as `gen_ai.user.message` or
/// `gen_ai.choice`.
pub fn event_message(
    event: &str,
    attributes: &Attributes,
    body: Option<&Attribute>,
) -> Option<Value> {
    let role = event
        .strip_prefix("gen_ai.")
        .and_then(|rest| rest.strip_suffix(".message").or(rest.eq("choice").then_some(rest)))?;
    let own = attributes
        .iter()
        .filter(|(name, _)| !name.contains('.'))
        .map(|(name, value)| (name.to_string(), value.value()));
    let mut message =
        body.and_then(|body| body.value().as_object().cloned()).unwrap_or_else(|| own.collect());
    message.insert("role".into(), role.into());
    Some(message.into())
}

impl Exchange {
    pub fn of_span(raw: &RawSpan, fields: &Fields) -> Self {
        let events: Vec<_> = raw
            .events
            .iter()
            .filter_map(|(name, attributes)| event_message(name, attributes, None))
            .collect();
        let mut exchange = Self::of_events(&events);
        with_items(fields, Field::MessagesIn, |messages| exchange.read_prompt(messages));
        with_items(fields, Field::MessagesOut, |messages| exchange.read_reply(messages));
        with_items(fields, Field::Definitions, |definitions| {
            exchange.defined = definitions
                .iter()
                .map(|item| {
                    let value = item.value();
                    let bytes = if let Item::Json(json) = item {
                        json.len()
                    } else {
                        value.to_string().len()
                    };
                    Some(tools::definition(&defined_name(&value, 0)?, bytes))
                })
                .collect();
            exchange.regions.tools = definitions
                .iter()
                .try_fold(0_u64, |all, one| Some(all.rotate_left(1) ^ one.hash()?));
        });
        if let Some(system) = fields.content(Field::System) {
            match nested(&system) {
                Some(parts) => exchange.read_system(&Found::in_message(&parts).text),
                None => exchange.read_system(&system),
            }
        }
        match fields.get(Field::FinishReason).map(|reason| reason.encoded().contains("tool")) {
            Some(true) => exchange.chosen.take_if(|chosen| chosen.is_empty()).map_or((), drop),
            // Vercel records tool calls alone, and only when there are some.
            Some(false)
                if fields
                    .named(Field::MessagesIn)
                    .is_some_and(|(name, _)| name.starts_with("ai.")) =>
            {
                exchange.chosen.get_or_insert_default();
            }
            _ => {}
        }
        if raw.lost_attributes {
            exchange.regions = Regions::default();
            exchange.defined = None;
        }
        exchange
    }

    pub fn of_events(messages: &[Value]) -> Self {
        let (reply, prompt): (Vec<_>, Vec<_>) =
            messages.iter().partition(|message| message["role"] == "choice");
        let mut exchange = Self::default();
        exchange.read_prompt(&prompt.into_iter().map(Item::Parsed).collect::<Vec<_>>());
        if !reply.is_empty() {
            exchange.read_reply(&reply.into_iter().map(Item::Parsed).collect::<Vec<_>>());
        }
        exchange
    }

    /// How much this copy of a call shows.
    pub fn richness(&self) -> (bool, usize) {
        (self.chosen.is_some(), self.regions.messages.len())
    }

    fn read_system(&mut self, text: &str) {
        if !text.is_empty() && !text.contains("__REDACTED__") {
            self.system_bytes = text.len() as u64;
            self.regions.system = Some(SystemPrint::of(text));
        }
    }

    fn read_prompt(&mut self, mut messages: &[Item]) {
        self.regions.messages = messages.iter().map(Item::hash).collect();
        if let [first, rest @ ..] = messages {
            let first = first.value();
            if matches!(role(&first), "system" | "developer") {
                self.read_system(&Found::in_message(&first).text);
                self.regions.messages[0] = None;
                messages = rest;
            }
        }
        for message in messages.iter().rev() {
            let message = message.value();
            let is_reply = matches!(role(&message), "assistant" | "model" | "ai");
            if self.has_history && !is_reply {
                break;
            }
            self.has_history = is_reply;
            let found = Found::in_message(&message);
            if matches!(role(&message), "user" | "human") && !found.text.is_empty() {
                self.prompt.get_or_insert_with(|| Prompt { opening: opening(&found.text) });
            }
            self.echoed.splice(0..0, found.calls);
            self.results.splice(0..0, found.results);
            self.message_bytes += if is_reply { 0 } else { found.text.len() as u64 };
        }
    }

    fn read_reply(&mut self, messages: &[Item]) {
        let mut found = Found::default();
        let mut is_recorded = false;
        let mut ended_for_tools = false;
        for message in messages.iter().map(Item::value) {
            found.walk(&message, 0);
            is_recorded |= message.is_object();
            ended_for_tools |=
                message["finish_reason"].as_str().is_some_and(|reason| reason.contains("tool"));
        }
        self.chosen =
            Some(found.calls).filter(|calls| is_recorded && !(calls.is_empty() && ended_for_tools));
    }
}

/// How deep a walk goes, counting JSON that is nested inside strings.
const DEEPEST: usize = 24;

fn nested(text: &str) -> Option<Value> {
    (text.starts_with("[{") || text.starts_with("{\"")).then(|| serde_json::from_str(text).ok())?
}

fn defined_name(definition: &Value, depth: usize) -> Option<Name> {
    let inner = |value: &Value| (depth < DEEPEST).then(|| defined_name(value, depth + 1))?;
    match definition {
        Value::String(text) => inner(&nested(text)?),
        _ => definition["name"].as_str().map(Name::from).or_else(|| {
            ["function", "tool", "json_schema", "toolSpec"]
                .iter()
                .find_map(|key| inner(definition.get(key)?))
        }),
    }
}

#[derive(Default)]
struct Found {
    calls: Vec<ForCall<ToolUse>>,
    results: Vec<ForCall<ToolResult>>,
    text: String,
}

fn first<'v>(object: &'v Value, keys: &[&str]) -> Option<&'v Value> {
    keys.iter().find_map(|key| object.get(key).filter(|value| !value.is_null()))
}

/// OpenInference wraps each message once more.
fn unwrapped(message: &Value) -> &Value {
    message.get("message").filter(|inner| inner.is_object()).unwrap_or(message)
}

fn role(message: &Value) -> &str {
    unwrapped(message)["role"].as_str().unwrap_or_default()
}

impl Found {
    fn in_message(message: &Value) -> Self {
        let mut found = Self::default();
        found.walk(unwrapped(message), 0);
        found
    }

    fn walk(&mut self, value: &Value, depth: usize) {
        match value {
            _ if depth > DEEPEST => {}
            Value::Array(items) => items.iter().for_each(|item| self.walk(item, depth + 1)),
            Value::Object(_) if self.take_result(value) || self.take_call(value) => {}
            Value::Object(entries) => {
                let mut entries: Vec<_> = entries.iter().collect();
                // Flattened list positions are keys, and `10` comes after `9`.
                entries.sort_by_key(|(key, _)| key.parse::<usize>().ok());
                for (key, inner) in entries {
                    match (key.as_str(), inner) {
                        ("content" | "text" | "message", Value::String(text)) => {
                            match nested(text).filter(Value::is_array) {
                                Some(parts) => self.walk(&parts, depth + 1),
                                None => self.text.push_str(text),
                            }
                        }
                        _ => self.walk(inner, depth + 1),
                    }
                }
            }
            _ => {}
        }
    }

    fn take_result(&mut self, object: &Value) -> bool {
        let kind = object["type"].as_str().unwrap_or_default();
        let is_result = matches!(
            kind,
            "tool_call_response" | "tool-result" | "tool_result" | "function_call_output"
        ) || first(object, &["tool_call_id"]).is_some()
            || (object["role"] == "tool" && object["id"].is_string())
            || (object["toolUseId"].is_string() && object.get("name").is_none());
        if is_result {
            let failed = object["is_error"] == true || object["status"] == "error";
            let result = match first(
                object,
                &["response", "result", "output", "content", "contents", "parts"],
            ) {
                Some(Value::String(text)) if text == "__REDACTED__" => None,
                Some(Value::String(text)) => Some(Measured::of_text(text)),
                other => other.map(|value| Measured::of(Loose(&value.to_string()))),
            };
            self.results.push((
                call_id(object),
                result.map_or(
                    ToolResult { was_declined: false, bytes: None, hash: None, failed },
                    |size| size.result(failed),
                ),
            ));
        }
        is_result
    }

    fn take_call(&mut self, object: &Value) -> bool {
        let function =
            object.get("function").filter(|function| function.is_object()).unwrap_or(object);
        let arguments = first(function, &["arguments", "input", "args"]);
        let id = call_id(object);
        let name = first(function, &["name", "toolName"]).and_then(Value::as_str);
        let is_tool_call = object.get("role").is_none() && (id.is_some() || arguments.is_some());
        let Some(name) = name else { return false };
        if !is_tool_call {
            return false;
        }
        // OpenInference lists a call twice: among the contents, and among the tool calls.
        if id.is_none() || !self.calls.iter().rev().take(256).any(|(known, _)| *known == id) {
            let arguments = arguments.map(Value::to_string).unwrap_or_default();
            self.calls.push((id, tools::tool_use(name, Loose(&arguments))));
        }
        true
    }
}

fn call_id(object: &Value) -> Option<ToolCallId> {
    first(object, &["tool_call_id", "tool_use_id", "toolCallId", "toolUseId", "call_id", "id"])?
        .as_str()
        .map(ToolCallId::new)
}
