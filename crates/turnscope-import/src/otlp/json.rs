//! OTLP/JSON, and the output of the Python SDK's console exporter.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;

use base64::Engine;
use compact_str::CompactString;
use serde::Deserialize;
use serde_json::Value;

use super::attributes::{Attribute, Attributes};
use super::{Batch, RawLog, RawSpan};
use crate::read::loose::Loose;
use crate::read::stream::{JsonStream, prefix};

#[derive(Deserialize)]
struct KeyValue<'a> {
    #[serde(default, borrow)]
    key: Cow<'a, str>,
    #[serde(borrow)]
    value: Option<AnyValue<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AnyValue<'a> {
    #[serde(borrow, alias = "intValue", alias = "doubleValue", alias = "boolValue")]
    #[serde(alias = "string_value", alias = "int_value", alias = "double_value", alias = "bool_value")]
    string_value: Loose<'a>,
    #[serde(borrow, alias = "array_value")]
    array_value: Option<Values<AnyValue<'a>>>,
    #[serde(borrow, alias = "kvlist_value")]
    kvlist_value: Option<Values<KeyValue<'a>>>,
}

#[derive(Deserialize)]
struct Values<T> {
    values: Option<Vec<T>>,
}

type KeyValues<'a> = Option<Vec<KeyValue<'a>>>;

/// A span, one of its events, a log record, a resource or a scope: they share most of their fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record<'a> {
    #[serde(borrow, alias = "trace_id")]
    trace_id: Loose<'a>,
    #[serde(borrow, alias = "span_id")]
    span_id: Loose<'a>,
    #[serde(borrow, alias = "parent_span_id")]
    parent_span_id: Loose<'a>,
    #[serde(borrow, alias = "eventName", alias = "event_name")]
    name: Loose<'a>,
    #[serde(borrow, alias = "start_time_unix_nano", alias = "timeUnixNano", alias = "time_unix_nano")]
    start_time_unix_nano: Loose<'a>,
    #[serde(borrow, alias = "end_time_unix_nano")]
    end_time_unix_nano: Loose<'a>,
    #[serde(borrow)]
    attributes: KeyValues<'a>,
    #[serde(borrow, alias = "dropped_attributes_count")]
    dropped_attributes_count: Loose<'a>,
    #[serde(borrow)]
    events: Option<Vec<Record<'a>>>,
    #[serde(borrow)]
    status: Option<Status<'a>>,
    #[serde(borrow)]
    body: Option<AnyValue<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status<'a> {
    #[serde(borrow, alias = "status_code")]
    code: Loose<'a>,
    #[serde(borrow, alias = "description")]
    message: Loose<'a>,
}

/// Reads one export request, or an array of them.
pub fn read_request(stream: &mut JsonStream, batch: &mut Batch) -> io::Result<()> {
    let mut request = |stream: &mut JsonStream| {
        stream.object(|stream, key| match key {
            "resourceSpans" | "resource_spans" | "resourceLogs" | "resource_logs" | "batches" => {
                stream.array(|stream| read_resource(stream, batch))
            }
            _ => stream.skip(),
        })
    };
    if stream.peek()? == Some(b'[') { stream.array(request) } else { request(stream) }
}

fn read_resource(stream: &mut JsonStream, batch: &mut Batch) -> io::Result<()> {
    let resource = batch.open_resource();
    stream.object(|stream, key| match key {
        "resource" => record(stream, |record| batch.describe_resource(resource, &attributes(record.attributes))),
        "scopeSpans" | "scope_spans" | "scopeLogs" | "scope_logs" | "instrumentationLibrarySpans" => {
            stream.array(|stream| {
                let scope = batch.open_scope(resource);
                stream.object(|stream, key| match key {
                    "scope" | "instrumentationLibrary" => {
                        record(stream, |record| batch.name_scope(scope, record.name.text().as_deref()))
                    }
                    "spans" => stream.array(|stream| record(stream, |record| batch.add_span(scope, record.span()))),
                    "logRecords" | "log_records" => {
                        stream.array(|stream| record(stream, |record| batch.add_log(record.log())))
                    }
                    _ => stream.skip(),
                })
            })
        }
        _ => stream.skip(),
    })
}

fn record(stream: &mut JsonStream, mut take: impl FnMut(Record)) -> io::Result<()> {
    stream.parse(|json| prefix::<Option<Record>>(json).map(|(record, taken)| (take(record.unwrap_or_default()), taken)))
}

fn attributes(list: KeyValues) -> Attributes {
    list.into_iter().flatten().filter_map(|entry| Some((entry.key, entry.value?.attribute()))).collect()
}

impl<'a> AnyValue<'a> {
    fn attribute(self) -> Attribute<'a> {
        let parsed = |value: Option<Self>| value.map_or(Value::Null, |value| value.attribute().value());
        match (self.array_value, self.kvlist_value) {
            (Some(items), _) => {
                Attribute::Parsed(items.values.into_iter().flatten().map(|item| parsed(Some(item))).collect())
            }
            (_, Some(entries)) => Attribute::Parsed(
                entries.values.into_iter().flatten().map(|entry| (entry.key, parsed(entry.value))).collect(),
            ),
            _ => Attribute::Json(self.string_value),
        }
    }
}

/// An id as lowercase hex, from hex of either case or from the base64 that generic converters write.
fn id(written: Loose) -> CompactString {
    let text = written.text().unwrap_or_default();
    let decoded =
        text.ends_with('=').then(|| base64::engine::general_purpose::STANDARD.decode(text.as_bytes()).ok()).flatten();
    decoded.map_or_else(
        || CompactString::from_str_to_lowercase(text.strip_prefix("0x").unwrap_or(&text)),
        |bytes| hex::encode(bytes).into(),
    )
}

fn nanoseconds(written: Loose) -> Option<i64> {
    written.0.trim_matches('"').parse().ok().or(written.number().map(|rounded| rounded as i64)).filter(|&time| time > 0)
}

impl Status<'_> {
    /// The message of a failure.
    fn error(&self) -> Option<String> {
        (self.code.number() == Some(2.0) || self.code.0.to_ascii_uppercase().contains("ERROR"))
            .then(|| self.message.owned().unwrap_or_default())
    }
}

impl<'a> Record<'a> {
    fn span(self) -> RawSpan<'a> {
        let event = |event: Record<'a>| (event.name.text().unwrap_or_default(), attributes(event.attributes));
        RawSpan {
            trace: id(self.trace_id),
            id: id(self.span_id),
            parent: id(self.parent_span_id),
            name: self.name.text().unwrap_or_default(),
            start_ns: nanoseconds(self.start_time_unix_nano),
            end_ns: nanoseconds(self.end_time_unix_nano),
            error: self.status.and_then(|status| status.error()),
            lost_attributes: self.dropped_attributes_count.number().is_some_and(|count| count > 0.0),
            attributes: attributes(self.attributes),
            events: self.events.into_iter().flatten().map(event).collect(),
        }
    }

    fn log(self) -> RawLog<'a> {
        RawLog {
            trace: id(self.trace_id),
            span: id(self.span_id),
            event: self.name.text(),
            at_ns: nanoseconds(self.start_time_unix_nano),
            attributes: attributes(self.attributes),
            body: self.body.map(AnyValue::attribute),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConsoleSpan<'a> {
    #[serde(borrow)]
    name: Loose<'a>,
    #[serde(borrow)]
    context: Option<Record<'a>>,
    #[serde(borrow)]
    parent_id: Loose<'a>,
    #[serde(borrow)]
    start_time: Loose<'a>,
    #[serde(borrow)]
    end_time: Loose<'a>,
    #[serde(borrow)]
    status: Option<Status<'a>>,
    #[serde(borrow)]
    attributes: Option<BTreeMap<Cow<'a, str>, Loose<'a>>>,
    #[serde(borrow)]
    events: Vec<ConsoleSpan<'a>>,
    #[serde(borrow)]
    resource: Option<Box<ConsoleSpan<'a>>>,
}

/// Reads one span, or passes over a line that the program printed between spans.
pub fn read_console(stream: &mut JsonStream, batch: &mut Batch) -> io::Result<()> {
    let is_span =
        |json: &[u8]| json.starts_with(b"{") && matches!(json[1..].trim_ascii_start().first(), Some(b'"') | None);
    match stream.peek()? {
        Some(b'[') if stream.line() == 1 && stream.parse(|json| Ok((is_span(json[1..].trim_ascii_start()), 0)))? => {
            stream.array(|stream| read_console(stream, batch))
        }
        _ if stream.parse(|json| Ok((is_span(json), 0)))? => {
            stream.parse(|json| prefix::<ConsoleSpan>(json).map(|(span, taken)| (span.add_to(batch), taken)))
        }
        _ => stream.skip_line(),
    }
}

impl<'a> ConsoleSpan<'a> {
    fn take_attributes(&mut self) -> Attributes<'a> {
        self.attributes.take().into_iter().flatten().map(|(name, value)| (name, Attribute::Json(value))).collect()
    }

    fn add_to(mut self, batch: &mut Batch) {
        let Some(context) = self.context.take() else { return };
        let resource = batch.open_resource();
        let described = self.resource.as_mut().map(|resource| resource.take_attributes()).unwrap_or_default();
        batch.describe_resource(resource, &described);
        let time = |written: Loose| written.text()?.parse::<jiff::Timestamp>().ok()?.as_nanosecond().try_into().ok();
        let span = RawSpan {
            trace: id(context.trace_id),
            id: id(context.span_id),
            parent: id(self.parent_id),
            name: self.name.text().unwrap_or_default(),
            start_ns: time(self.start_time),
            end_ns: time(self.end_time),
            error: self.status.as_ref().and_then(Status::error),
            lost_attributes: false,
            attributes: self.take_attributes(),
            events: self
                .events
                .iter_mut()
                .map(|event| (event.name.text().unwrap_or_default(), event.take_attributes()))
                .collect(),
        };
        let scope = batch.open_scope(resource);
        batch.add_span(scope, span);
    }
}
