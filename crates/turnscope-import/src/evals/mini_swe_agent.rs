//! mini-swe-agent trajectories. A reply that could not be parsed is stored as a user message, and was billed too.

use itertools::Itertools;
use turnscope_core::pricing::Tokens;
use turnscope_core::request::Fingerprint;
use turnscope_core::run::{Call, Run, Setting};

use super::{fingerprint, python_json, setting};
use crate::agents::ThreadLog;
use crate::provider::{self, Usage};
use crate::read::glimpse::Glimpse;
use crate::tools::{self, Measured, hash};
use crate::{Clue, Detail, Fault, Format, Source};

pub const FORMAT: Format = Format {
    name: "mini-swe-agent",
    recognises: |clue| match clue {
        // Older files are a bare list of messages.
        Clue::Bytes(head, source) => {
            source.name_contains(&[".traj"]) && Glimpse::records(head).next().is_some_and(|first| first.has("role"))
        }
        Clue::Record(record) => record.has_all(&["trajectory_format", "messages"]),
    },
    import: |sources, job| {
        let mut runs = job.read_each(sources, |source| read(source, job.options.detail));
        // The file is written again after each step, so of two copies the fuller counts.
        runs.sort_by_key(|run| std::cmp::Reverse(run.calls().count()));
        runs.into_iter()
            .filter(|run| run.calls().next().is_some())
            .unique_by(|run| run.calls().next().map(|call| call.id.clone()))
            .collect()
    },
    ..Format::PLAIN
};

loose_struct! {
    /// The document, a message, or an object inside either.
    struct Part {
        info, config, model, model_name, model_stats, api_calls, content, tool_call_id, tool_calls, id, function, name,
        arguments, extra, response, usage, cost, timestamp, created, returncode;
        messages: Vec<Part<'a>>
    }
}

fn read(source: &Source, detail: Detail) -> Result<Run, Fault> {
    let json = python_json(source.read()?);
    let document = if json.trim_start().starts_with('[') {
        Part { messages: serde_json::from_str(&json)?, ..Part::default() }
    } else {
        serde_json::from_str(&json)?
    };
    // Its first reply names a run, since the rest grows. A provider that is only imitated may give every reply one id.
    let first =
        document.messages.iter().map(|message| Part::of(message.extra)).find(|extra| extra.response.is_present());
    let identity = first.map_or(Fingerprint::of(&json), |extra| fingerprint(&[extra.response, extra.timestamp]));
    let (info, id) = (Part::of(document.info), format!("{}@{}", source.stem(), &identity.digits()[..8]));
    let identity = &identity.digits()[..24];
    let configured = setting(Part::of(Part::of(info.config).model).model_name.text().as_deref());
    let mut log = ThreadLog::new(&id, detail);
    for (index, message) in document.messages.iter().enumerate() {
        let (extra, response) = (Part::of(message.extra), Part::of(Part::of(message.extra).response));
        let at_ms = extra.timestamp.number().or(response.created.number()).map(|seconds| (seconds * 1000.0) as i64);
        if !extra.response.is_present() {
            let failed = extra.returncode.number().is_some_and(|code| code != 0.0);
            log.answer(hash(message.tool_call_id.0), Measured::of(message.content).result(failed), at_ms);
            continue;
        }
        let usage = Usage::of_response(&response.usage.parse().unwrap_or_default());
        let own = Setting { model: response.model.owned().or(configured.model.clone()), ..(*configured).clone() };
        let call = Call::new(format!("{identity}-{index}"), own.into(), at_ms, provider::include_parts(usage.tokens));
        let position = log.add(Call { hour_write: usage.hour_write, claimed_usd: extra.cost.number(), ..call });
        for call in message.tool_calls.list::<Part>() {
            let function = Part::of(call.function);
            log.choose(
                position,
                hash(call.id.0),
                tools::tool_use(&tools::name(function.name), function.arguments),
                at_ms,
            );
        }
    }
    let (calls, stated) = (&mut log.thread.calls, Part::of(info.model_stats).api_calls.count().unwrap_or(0));
    if let Some(unseen @ 1..) = stated.checked_sub(calls.len() as u64) {
        let at_ms = calls.last().and_then(|call| call.at_ms);
        calls.push(Call {
            lump: Some(unseen as u32),
            failed: true,
            ..Call::new(format!("{identity}/unrecorded"), configured, at_ms, Tokens::default())
        });
    }
    Ok(Run { id: id.into(), agent: FORMAT.name.into(), threads: vec![log.thread], ..Run::default() })
}
