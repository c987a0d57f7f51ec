//! What one span says, with its text left behind.

use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use turnscope_core::run::{self, Name, Purpose, Tokens, ToolResult, ToolUse};

use super::attributes::{Field, Fields, Kind, TABLE, find};
use super::messages::{Exchange, ToolCallId};
use super::raw::RawSpan;
use super::usage;
use crate::Detail;
use crate::provider::{self, Usage};
use crate::read::loose::Loose;
use crate::read::number;
use crate::tools::{self, Measured};

/// The one marker of a span's kind whose convention lets a producer choose other values.
const OPERATION: &str = "gen_ai.operation.name";

#[derive(Serialize, Deserialize)]
pub struct Span {
    #[serde(skip)]
    pub trace: Name,
    pub id: CompactString,
    pub parent: CompactString,
    /// Its position among the batch's scopes.
    pub scope: usize,
    pub start_ns: Option<i64>,
    pub end_ns: Option<i64>,
    pub session: Option<Name>,
    /// The session that holds `session`, where a span names both.
    pub outer_session: Option<Name>,
    pub body: Body,
}

#[derive(Serialize, Deserialize)]
pub enum Body {
    Model(Box<ModelSpan>),
    Tool(Box<ToolSpan>),
    Agent(Name),
    Other,
}

/// One record of a request to a model. A call may have several.
#[derive(Serialize, Deserialize)]
pub struct ModelSpan {
    pub name: CompactString,
    pub is_openinference: bool,
    /// Its operation has a name of its producer's own, so only its model and counts make it look
    /// like a call.
    pub is_presumed: bool,
    pub purpose: Purpose,
    pub ending: Ending,
    pub response_id: Option<CompactString>,
    /// The id may be the producer's own, so a different one does not prove a different call.
    pub id_is_doubtful: bool,
    pub provider: Option<Name>,
    pub model: Option<CompactString>,
    pub service_tier: Option<Name>,
    pub usage: Usage,
    /// The cache has been added to the input, or the input was read from the provider's own usage
    /// object.
    pub input_is_settled: bool,
    /// The counts that its producer means by leaving them out. Any that another copy of the call
    /// has come first.
    pub omitted: Tokens,
    pub web_searches: u64,
    pub claimed_usd: Option<f64>,
    pub lost_attributes: bool,
    pub exchange: Option<Arc<Exchange>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Ending {
    Answered,
    Failed,
    Refused,
}

#[derive(Serialize, Deserialize)]
pub struct ToolSpan {
    pub call_id: Option<ToolCallId>,
    pub tool: ToolUse,
}

impl Span {
    pub fn new(raw: &RawSpan, trace: Name, scope: usize, detail: Detail) -> Self {
        let fields = Fields::new(&raw.attributes);
        let has_counts = fields.get(Field::Input).or(fields.get(Field::Output)).is_some();
        let has_model = fields.get(Field::Model).is_some();
        let marker = fields.named(Field::Kind);
        let marked =
            marker.and_then(|(name, value)| TABLE.kinds[name].get(value.text()?.as_ref()).copied());
        let is_presumed = marked.is_none()
            && has_counts
            && has_model
            && marker.is_some_and(|(name, _)| name == OPERATION);
        // The first conventions had no operation name: counts on an unmarked span are a model
        // call's.
        let is_unmarked_call = marker.is_none()
            && (has_counts || (has_model && fields.get(Field::Provider).is_some()));
        let body = match marked.or((is_presumed || is_unmarked_call).then_some(Kind::Model)) {
            Some(kind @ (Kind::Model | Kind::Embedding)) => Body::Model(
                ModelSpan { is_presumed, ..ModelSpan::new(raw, &fields, kind, detail) }.into(),
            ),
            Some(Kind::Tool) => Body::Tool(ToolSpan::new(raw, &fields, detail).into()),
            Some(Kind::Agent) => Body::Agent(
                fields
                    .text(Field::Agent)
                    .unwrap_or(raw.name.trim_start_matches("invoke_agent ").into())
                    .into(),
            ),
            None => Body::Other,
        };
        let session = fields.text(Field::Session);
        let outer_session = find(&raw.attributes, "session.id").and_then(|id| id.text());
        Self {
            trace,
            id: raw.id.as_ref().into(),
            parent: raw.parent.as_ref().into(),
            scope,
            start_ns: raw.start_ns,
            end_ns: raw.end_ns,
            outer_session: if outer_session == session {
                None
            } else {
                outer_session.map(Name::from)
            },
            session: session.map(Name::from),
            body,
        }
    }

    pub fn model(&self) -> Option<&ModelSpan> {
        match &self.body {
            Body::Model(model) => Some(model),
            _ => None,
        }
    }

    pub fn times(&self) -> Option<run::Span> {
        run::Span::new(self.start_ns.map(to_ms), self.end_ns.map(to_ms))
    }
}

pub fn to_ms(nanoseconds: i64) -> i64 {
    nanoseconds / 1_000_000
}

/// The parts of a provider's response that matter here.
#[derive(Default)]
struct Response {
    id: Value,
    service_tier: Value,
    usage: Value,
}

loose_struct! {
    /// LangChain nests the response under `llm_output`, and Vercel's metadata under the provider's
    /// name.
    struct ResponseRecord {
        id, service_tier, usage = "usage" | "token_usage", llm_output, anthropic
    }
}

impl Response {
    /// Some producers keep the only copy of an id or a count inside a text attribute.
    fn embedded(fields: &Fields) -> Option<Self> {
        if let Some(python) = fields.text(Field::PythonUsage) {
            let json5 = python
                .replace(": None", ": null")
                .replace(": True", ": true")
                .replace(": False", ": false");
            return Some(Self { usage: json5::from_str(&json5).ok()?, ..Self::default() });
        }
        if let Some(metadata) = fields.content(Field::ProviderMetadata) {
            return Some(Self::of(ResponseRecord::of(
                ResponseRecord::of(Loose(&metadata)).anthropic,
            )));
        }
        let text = fields.content(Field::Response).filter(|text| text.starts_with('{'))?;
        let outer = ResponseRecord::of(Loose(&text));
        let response = Self::of(if outer.llm_output.is_present() {
            ResponseRecord::of(outer.llm_output)
        } else {
            outer
        });
        // Without usage beside it, an `id` may be part of the model's own answer.
        (response.usage.is_object() || response.id.as_str().is_some_and(is_provider_id))
            .then_some(response)
    }

    fn of(record: ResponseRecord) -> Self {
        let value = |json: Loose| json.parse().unwrap_or_default();
        Self {
            id: value(record.id),
            service_tier: value(record.service_tier),
            usage: value(record.usage),
        }
    }
}

fn is_provider_id(id: &str) -> bool {
    ["chatcmpl-", "resp_", "msg_"].iter().any(|prefix| id.starts_with(prefix))
}

impl ModelSpan {
    fn new(raw: &RawSpan, fields: &Fields, kind: Kind, detail: Detail) -> Self {
        let response = Response::embedded(fields).unwrap_or_default();
        let provider =
            local_server(fields).or_else(|| provider::provider(&fields.text(Field::Provider)?));
        let mut usage = usage::read(fields, &response.usage, provider.as_deref());
        let input_is_settled = usage.tokens.input != fields.count(Field::Input);
        if kind == Kind::Embedding && usage.tokens.input.is_some() {
            usage = usage.or(Usage { tokens: Tokens::ZERO, hour_write: None });
        }
        let tier = fields.text(Field::ServiceTier);
        let tier = tier
            .as_deref()
            .or(response.service_tier.as_str())
            .or(response.usage["service_tier"].as_str());
        let searches = fields
            .count(Field::WebSearches)
            .or(number::count(&response.usage["server_tool_use"]["web_search_requests"]));
        Self {
            name: raw.name.as_ref().into(),
            is_openinference: fields
                .named(Field::Kind)
                .is_some_and(|(name, _)| name.starts_with("openinference")),
            is_presumed: false,
            purpose: if kind == Kind::Embedding { Purpose::Helper } else { Purpose::Task },
            ending: ending(raw, fields, &usage.tokens),
            response_id: fields
                .text(Field::ResponseId)
                .as_deref()
                .or(response.id.as_str())
                .map(Into::into),
            id_is_doubtful: fields.get(Field::InventsId).is_some(),
            provider,
            model: fields.text(Field::Model).map(Into::into),
            service_tier: tier.and_then(provider::service_tier),
            usage,
            input_is_settled,
            omitted: Tokens::default(),
            web_searches: searches.unwrap_or(0),
            claimed_usd: fields.content(Field::ClaimedUsd).and_then(|cost| cost.parse().ok()),
            lost_attributes: raw.lost_attributes,
            exchange: (detail == Detail::Full).then(|| Exchange::of_span(raw, fields).into()),
        }
    }
}

/// These two copy OpenAI's API, and so are named as that provider, but each has a port of its own.
fn local_server(fields: &Fields) -> Option<Name> {
    match fields.count(Field::ServerPort)? {
        11434 => Some("ollama".into()),
        1234 => Some("lmstudio".into()),
        _ => None,
    }
}

fn ending(raw: &RawSpan, fields: &Fields, tokens: &Tokens) -> Ending {
    let status = fields.count(Field::HttpStatus);
    if raw.error.is_none()
        && fields.text(Field::ErrorType).is_none()
        && status.is_none_or(|status| status < 400)
    {
        return Ending::Answered;
    }
    let exceptions: Vec<_> = raw
        .events
        .iter()
        .filter(|(name, _)| name == "exception")
        .map(|(_, found)| Fields::new(found))
        .collect();
    let said = |field| {
        std::iter::once(fields).chain(&exceptions).filter_map(move |fields| fields.text(field))
    };
    let refused = match status {
        Some(status) => status >= 400,
        None => {
            said(Field::ErrorType).any(|kind| provider::names_refusal(&kind))
                || said(Field::ErrorMessage)
                    .chain(raw.error.as_deref().map(Into::into))
                    .any(|message| provider::shows_refusal(&message))
        }
    };
    if refused && tokens.known() == 0 { Ending::Refused } else { Ending::Failed }
}

impl ToolSpan {
    fn new(raw: &RawSpan, fields: &Fields, detail: Detail) -> Self {
        let content = |field| (detail == Detail::Full).then(|| fields.content(field)).flatten();
        let name = fields
            .text(Field::ToolName)
            .unwrap_or(raw.name.trim_start_matches("execute_tool ").into());
        let mut tool =
            tools::tool_use(&name, Loose(&content(Field::ToolArguments).unwrap_or_default()));
        let failed = raw.error.is_some();
        let hidden = ToolResult { was_declined: false, bytes: None, hash: None, failed };
        tool.result = Some(
            content(Field::ToolResult)
                .map_or(hidden, |result| Measured::of_text(&result).result(failed)),
        );
        tool.span = run::Span::new(raw.start_ns.map(to_ms), raw.end_ns.map(to_ms));
        Self { call_id: fields.text(Field::ToolId).map(ToolCallId::new), tool }
    }
}
