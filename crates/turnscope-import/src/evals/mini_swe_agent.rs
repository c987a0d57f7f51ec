//! mini-swe-agent trajectories. A reply that could not be parsed is stored as a user message, and
//! was billed too.

use itertools::Itertools;
use turnscope_core::request::Fingerprint;
use turnscope_core::run::{Call, Extent, Run, Setting, Tokens, ToolUse};

use crate::agents::ThreadLog;
use crate::evals::common::{fingerprint, python_json, setting};
use crate::incoming::Incoming;
use crate::provider::{self, Usage};
use crate::read::glimpse::Glimpse;
use crate::read::loose::Loose;
use crate::read::tolerant::List;
use crate::tools::{self, Measured, hash};
use crate::{Clue, Detail, Fault, Producer, Source};

pub const PRODUCER: Producer = Producer {
    name: "mini-swe-agent",
    recognises: |clue| match clue {
        // Older files are a bare list of messages.
        Clue::Bytes(head, source) => {
            source.name_contains(&[".traj"])
                && Glimpse::records(head).next().is_some_and(|first| first.has("role"))
        }
        Clue::Record(record) => record.has_all(&["trajectory_format", "messages"]),
    },
    read: |sources, job| {
        let mut runs = job.read_each(sources, |source| read(source, job.options.detail));
        // The file is written again after each step, so of two copies the fuller counts.
        runs.sort_by_key(|run| std::cmp::Reverse(run.calls().count()));
        let begun = runs.into_iter().filter(|run| run.calls().next().is_some());
        begun
            .unique_by(|run| run.calls().next().map(|call| call.id.clone()))
            .map(Into::into)
            .collect()
    },
    ..Producer::PLAIN
};

loose_struct! { struct Document { ; info: Info<'a>, messages: Vec<Loose<'a>> } }
loose_struct! { struct Info { ; config: Config<'a>, model_stats: Stats<'a> } }
loose_struct! { struct Config { ; model: ModelConfig<'a> } }
loose_struct! { struct ModelConfig { model_name } }
loose_struct! { struct Stats { api_calls, instance_cost } }

loose_struct! {
    struct Message {
        role, object, usage, content, output, call_id = "tool_call_id" | "call_id";
        tool_calls: List<ToolCall<'a>>, extra: Extra<'a>
    }
}

loose_struct! { struct Extra { response, cost, timestamp, returncode } }
loose_struct! {
    struct Response {
        model, usage, service_tier, created = "created" | "created_at";
        output: List<ToolCall<'a>>
    }
}

loose_struct! {
    /// A chat completion has its name and arguments under `function`, and the Responses API beside
    /// its `call_id`.
    struct ToolCall { id, call_id, name, arguments, function }
}

impl<'a> Message<'a> {
    /// Under the Responses API the message is the provider's response itself.
    fn response(&self, whole: Loose<'a>) -> Option<Loose<'a>> {
        let is_one = self.object.word() == "response" || self.usage.is_present();
        Some(if is_one { whole } else { self.extra.response })
            .filter(|response| response.is_present())
    }
}

fn read(source: &Source, detail: Detail) -> Result<Run, Fault> {
    let json = python_json(source.read()?);
    let Document { info, messages, .. } = if json.trim_start().starts_with('[') {
        Document { messages: serde_json::from_str(&json)?, ..Document::default() }
    } else {
        serde_json::from_str(&json)?
    };
    let messages = messages.into_iter().map(|json| (Message::of(json), json)).collect_vec();
    // Its first reply names a run, since the rest grows. A provider that is only imitated may give
    // every reply one id.
    let first = messages
        .iter()
        .find_map(|(message, json)| Some([message.response(*json)?, message.extra.timestamp]));
    let identity = first.map_or_else(|| Fingerprint::of(&json), |facts| fingerprint(&facts));
    let id = format!("{}@{}", source.stem(), &identity.digits()[..8]);
    let identity = &identity.digits()[..24];
    let configured = setting(info.config.model.model_name.text().as_deref());
    let mut log = ThreadLog::new(&id, detail);
    for (index, (message, json)) in messages.iter().enumerate() {
        match message.response(*json) {
            Some(response) => add_reply(
                &mut log,
                format!("{identity}-{index}"),
                message,
                &Response::of(response),
                &configured,
            ),
            None if log.thread.calls.is_empty() => {
                let text = message.content.text().unwrap_or_default();
                let bytes = tools::size(message.content);
                let incoming = match message.role.word() {
                    "system" => Incoming::start(bytes, &[]),
                    _ => Incoming::typed(&text, bytes),
                };
                log.add_incoming(incoming, None);
            }
            None => {
                let failed = message.extra.returncode.number().is_some_and(|code| code != 0.0)
                    || message
                        .content
                        .word()
                        .strip_prefix("<returncode>")
                        .is_some_and(|code| !code.starts_with('0'));
                let result = Measured::of(message.content.or(message.output)).result(failed);
                let id = if message.call_id.is_present() {
                    hash(message.call_id.0)
                } else {
                    log.thread.calls.len() as u64 - 1
                };
                log.record_tool_result(id, result, milliseconds(message.extra.timestamp));
            }
        }
    }
    let calls = &mut log.thread.calls;
    if let Some(unseen @ 1..) =
        info.model_stats.api_calls.count().unwrap_or(0).checked_sub(calls.len() as u64)
    {
        let at_ms = calls.last().and_then(|call| call.at_ms);
        calls.push(Call {
            extent: Extent::Sum(unseen as u32),
            // A request that got no reply ends the run. Any more calls than that one are of a
            // version that kept no usage.
            failed: unseen == 1,
            claimed_usd: if calls.is_empty() {
                info.model_stats.instance_cost.number()
            } else {
                None
            },
            ..Call::new(format!("{identity}/unrecorded"), configured, at_ms, Tokens::default())
        });
    }
    Ok(Run {
        id: id.into(),
        agent: PRODUCER.name.into(),
        threads: vec![log.thread],
        ..Run::default()
    })
}

/// `None` unless the text has just one, since the agent then runs none.
fn fenced_command(text: &str) -> Option<&str> {
    let fences = ["```bash", "```mswea_bash_command"]
        .into_iter()
        .flat_map(|fence| text.split(fence).skip(1));
    Some(fences.exactly_one().ok()?.split("\n```").next()?.trim())
}

fn milliseconds(seconds: Loose) -> Option<i64> {
    seconds.number().map(|seconds| (seconds * 1000.0) as i64)
}

fn add_reply(
    log: &mut ThreadLog,
    id: String,
    message: &Message,
    response: &Response,
    configured: &Setting,
) {
    let at_ms = milliseconds(message.extra.timestamp.or(response.created));
    let setting = Setting {
        model: response.model.owned().or(configured.model.clone()),
        service_tier: response.service_tier.text().and_then(|tier| provider::service_tier(&tier)),
        ..configured.clone()
    };
    let model = setting.model.as_deref().unwrap_or_default();
    let Usage { tokens, hour_write } =
        Usage::of_response(&response.usage.parse().unwrap_or_default(), model);
    let call = Call::new(id, setting.into(), at_ms, tokens);
    let position = log.add(Call { hour_write, claimed_usd: message.extra.cost.number(), ..call });
    // Before tool calls, a reply's command stood in its text, and the next message was its result.
    if let Some(command) = message.content.text().as_deref().and_then(fenced_command)
        && message.tool_calls.is_empty()
    {
        let mut tool = ToolUse { arguments: Some(hash(command)), ..ToolUse::new("bash") };
        tools::run_command(&mut tool, command);
        log.record_tool_use(position, position as u64, tool, at_ms);
    }
    let in_output = response.output.iter().filter(|item| item.call_id.is_present());
    for call in message.tool_calls.iter().chain(in_output) {
        let function = ToolCall::of(call.function);
        let tool = tools::tool_use(
            &tools::name(function.name.or(call.name)),
            function.arguments.or(call.arguments),
        );
        log.record_tool_use(position, hash(call.call_id.or(call.id).0), tool, at_ms);
    }
}
