//! What one span says, with its text left behind.

use std::sync::Arc;

use compact_str::CompactString;
use serde::Deserialize;
use serde_json::Value;
use turnscope_core::pricing::Tokens;
use turnscope_core::run::{self, Name, Purpose, ToolResult, ToolUse};

use super::RawSpan;
use super::attributes::{Field, Fields, Kind, TABLE};
use super::messages::Exchange;
use crate::Detail;
use crate::provider::{self, Usage};
use crate::read::loose::Loose;
use crate::read::number;
use crate::tools::{self, Measured};

pub struct Span {
    pub trace: Name,
    pub id: CompactString,
    pub parent: CompactString,
    /// Its position among the batch's scopes.
    pub scope: usize,
    pub start_ns: Option<i64>,
    pub end_ns: Option<i64>,
    pub session: Option<Name>,
    pub body: Body,
}

pub enum Body {
    Model(Box<ModelSpan>),
    Tool(Box<ToolSpan>),
    Agent(Name),
    Other,
}

/// One record of a request to a model. A call may have several.
pub struct ModelSpan {
    pub name: CompactString,
    pub is_openinference: bool,
    pub purpose: Purpose,
    pub ending: Ending,
    pub response_id: Option<CompactString>,
    /// The id may be the producer's own, so a different one does not prove a different call.
    pub id_is_doubtful: bool,
    pub provider: Option<Name>,
    pub model: Option<CompactString>,
    pub service_tier: Option<Name>,
    pub usage: Usage,
    pub web_searches: u64,
    pub claimed_usd: Option<f64>,
    pub lost_attributes: bool,
    pub exchange: Option<Arc<Exchange>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ending {
    Answered,
    Failed,
    Refused,
}

pub struct ToolSpan {
    pub call_id: Option<CompactString>,
    pub tool: ToolUse,
}

impl Span {
    pub fn new(raw: &RawSpan, trace: Name, scope: usize, detail: Detail) -> Self {
        let fields = Fields::new(&raw.attributes);
        let kind = match fields.named(Field::Kind) {
            Some((name, value)) => value.text().and_then(|value| TABLE.kinds[name].get(value.as_ref()).copied()),
            // The first conventions had no operation name: counts on an unmarked span are a model call's.
            None => fields
                .get(Field::Input)
                .or(fields.get(Field::Output))
                .or(fields.get(Field::Model).and(fields.get(Field::Provider)))
                .map(|_| Kind::Model),
        };
        let body = match kind {
            Some(kind @ (Kind::Model | Kind::Embedding)) => {
                Body::Model(ModelSpan::new(raw, &fields, kind, detail).into())
            }
            Some(Kind::Tool) => Body::Tool(ToolSpan::new(raw, &fields, detail).into()),
            Some(Kind::Agent) => Body::Agent(
                fields.text(Field::Agent).unwrap_or(raw.name.trim_start_matches("invoke_agent ").into()).into(),
            ),
            None => Body::Other,
        };
        let (id, parent, session) =
            (raw.id.as_ref().into(), raw.parent.as_ref().into(), fields.text(Field::Session).map(Name::from));
        Self { trace, id, parent, scope, start_ns: raw.start_ns, end_ns: raw.end_ns, session, body }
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

/// The parts of a provider's response that matter here. LangChain nests them under `llm_output`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Response {
    id: Value,
    service_tier: Value,
    #[serde(alias = "token_usage")]
    usage: Value,
    llm_output: Option<Box<Response>>,
}

impl Response {
    /// Some producers keep the only copy of an id or a count inside a text attribute.
    fn embedded(fields: &Fields) -> Option<Self> {
        if let Some(python) = fields.text(Field::PythonUsage) {
            let json5 = python.replace(": None", ": null").replace(": True", ": true").replace(": False", ": false");
            return Some(Self { usage: json5::from_str(&json5).ok()?, ..Self::default() });
        }
        if let Some(metadata) = fields.content(Field::ProviderMetadata) {
            return serde_json::from_value(serde_json::from_str::<Value>(&metadata).ok()?.get_mut("anthropic")?.take())
                .ok();
        }
        let mut response: Self =
            serde_json::from_str(&fields.content(Field::Response).filter(|text| text.starts_with('{'))?).ok()?;
        // Without usage beside it, an `id` may be part of the model's own answer.
        Some(response.llm_output.take().map_or(response, |inner| *inner))
            .filter(|response| response.usage.is_object() || response.id.as_str().is_some_and(is_provider_id))
    }
}

fn is_provider_id(id: &str) -> bool {
    ["chatcmpl-", "resp_", "msg_"].iter().any(|prefix| id.starts_with(prefix))
}

impl ModelSpan {
    fn new(raw: &RawSpan, fields: &Fields, kind: Kind, detail: Detail) -> Self {
        let response = Response::embedded(fields).unwrap_or_default();
        let provider = fields.text(Field::Provider).and_then(|name| provider::provider(&name));
        let mut usage = usage(fields, &response, provider.as_deref());
        if kind == Kind::Embedding && usage.tokens.input.is_some() {
            usage = usage.or(Usage { tokens: Tokens::ZERO, hour_write: None });
        }
        let tier = fields.text(Field::ServiceTier);
        let tier = tier.as_deref().or(response.service_tier.as_str()).or(response.usage["service_tier"].as_str());
        let searches = fields
            .count(Field::WebSearches)
            .or(number::count(&response.usage["server_tool_use"]["web_search_requests"]));
        Self {
            name: raw.name.as_ref().into(),
            is_openinference: fields.named(Field::Kind).is_some_and(|(name, _)| name.starts_with("openinference")),
            purpose: if kind == Kind::Embedding { Purpose::Helper } else { Purpose::Task },
            ending: ending(raw, fields, &usage.tokens),
            response_id: fields.text(Field::ResponseId).as_deref().or(response.id.as_str()).map(Into::into),
            id_is_doubtful: fields.get(Field::InventsId).is_some(),
            provider,
            model: fields.text(Field::Model).map(Into::into),
            service_tier: tier.and_then(provider::service_tier),
            usage,
            web_searches: searches.unwrap_or(0),
            claimed_usd: fields.content(Field::ClaimedUsd).and_then(|cost| cost.parse().ok()),
            lost_attributes: raw.lost_attributes,
            exchange: (detail == Detail::Full).then(|| Exchange::of_span(raw, fields).into()),
        }
    }
}

fn usage(fields: &Fields, response: &Response, provider: Option<&str>) -> Usage {
    let counts = [Field::Input, Field::Output, Field::CacheRead, Field::CacheWrite, Field::Reasoning]
        .map(|field| fields.count(field));
    let mut stated =
        Usage::new(Tokens::from_counts(counts), fields.count(Field::FiveMinuteWrite), fields.count(Field::HourWrite));
    if fields.get(Field::ExcludesCache).is_some() && provider == Some("anthropic") {
        // That count is only the uncached part. If the provider's own object is missing too, the input is unknown.
        stated.tokens.input = None;
    }
    let usage = stated.or(Usage::of_response(&response.usage));
    Usage { tokens: provider::include_parts(usage.tokens), ..usage }
}

fn ending(raw: &RawSpan, fields: &Fields, tokens: &Tokens) -> Ending {
    let status = fields.count(Field::HttpStatus);
    if raw.error.is_none() && fields.text(Field::ErrorType).is_none() && status.is_none_or(|status| status < 400) {
        return Ending::Answered;
    }
    let exceptions: Vec<_> =
        raw.events.iter().filter(|(name, _)| name == "exception").map(|(_, found)| Fields::new(found)).collect();
    let said = |field| std::iter::once(fields).chain(&exceptions).filter_map(move |fields| fields.text(field));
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
        let name = fields.text(Field::ToolName).unwrap_or(raw.name.trim_start_matches("execute_tool ").into());
        let mut tool = tools::tool_use(&name, Loose(&content(Field::ToolArguments).unwrap_or_default()));
        let failed = raw.error.is_some();
        let hidden = ToolResult { bytes: None, hash: None, failed };
        tool.result =
            Some(content(Field::ToolResult).map_or(hidden, |result| Measured::of_text(&result).result(failed)));
        tool.span = run::Span::new(raw.start_ns.map(to_ms), raw.end_ns.map(to_ms));
        Self { call_id: fields.text(Field::ToolId).map(Into::into), tool }
    }
}
