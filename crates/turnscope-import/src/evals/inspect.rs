//! Inspect AI logs, as `.eval` archives or JSON.

use std::collections::BTreeMap;

use itertools::Itertools;
use rayon::prelude::*;
use turnscope_core::pricing::Tokens;
use turnscope_core::request::Fingerprint;
use turnscope_core::run::{Call, Purpose, Refusal, Run, Span, Thread, sum_of_claims};
use turnscope_core::study::Status;

use super::{Evaluation, Planned, Score, Trial, python_json, remainder, setting, sum};
use crate::agents::ThreadLog;
use crate::read::loose::Loose;
use crate::read::read_record;
use crate::read::source::{Capped, most_expanded};
use crate::tools::{self, Measured, hash};
use crate::{Clue, Detail, Fault, Format, Job, Source, provider};

const ZIP: &[u8] = b"PK\x03\x04";
const BATCH_BYTES: usize = 4 << 20;
const LEAVES_OUT: &str =
    "Inspect keeps a retried sample's earlier attempts only in the log's totals. They are counted as unattributed.";

pub const FORMAT: Format = Format {
    name: "inspect",
    recognises: |clue| match clue {
        // An archive's first entry has its name at byte 30.
        Clue::Bytes(head, _) => {
            head.starts_with(ZIP)
                && ["_journal/", "header.json", "samples/"]
                    .iter()
                    .any(|name| head.get(30..).is_some_and(|rest| rest.starts_with(name.as_bytes())))
        }
        Clue::Record(record) => record.has_all(&["eval", "plan"]),
    },
    import: |sources, job| super::runs(evaluate(sources, job)),
    evaluate: Some(evaluate),
    ..Format::PLAIN
};

type Map<'a> = BTreeMap<String, Loose<'a>>;

loose_struct! {
    /// The log, or one of the objects in its header.
    struct Header { eval, stats, eval_id, run_id, task, created, dataset, sample_ids, config, epochs, model_roles, model, model_usage; samples: Option<Vec<Sample<'a>>> }
}

loose_struct! {
    struct Sample { id, epoch, input, target, scores, error, error_retries, model_usage, role_usage, total_time; events: Vec<Event<'a>> }
}

loose_struct! {
    /// An event, or one of the objects in it.
    struct Event { event, uuid, id, timestamp, completed, model, role, cache, error, output, usage, function, arguments, result, value }
}

loose_struct! {
    struct Counts { input_tokens, output_tokens, total_tokens, input_tokens_cache_read, input_tokens_cache_write, reasoning_tokens, total_cost }
}

/// Whether `input_tokens` includes the cache depends on the version and the provider. The total less the output always does.
fn usage(json: Loose) -> (Tokens, Option<f64>) {
    let counts = Counts::of(json);
    let [output, read, write, reasoning] = [
        counts.output_tokens,
        counts.input_tokens_cache_read,
        counts.input_tokens_cache_write,
        counts.reasoning_tokens,
    ]
    .map(sum);
    let input = sum(counts.total_tokens)
        .zip(output)
        .and_then(|(total, output)| total.checked_sub(output))
        .or(sum(counts.input_tokens));
    (provider::include_parts(Tokens::from_counts([input, output, read, write, reasoning])), counts.total_cost.number())
}

fn name(id: Loose) -> String {
    id.owned().unwrap_or_else(|| id.0.into())
}

fn evaluate(sources: &[Source], job: &Job) -> Vec<Evaluation> {
    let logs = job.read_each(sources, |source| read(source, job.options.detail));
    // One log is often kept in both forms.
    logs.into_iter().unique_by(|(id, _)| id.clone()).map(|(_, evaluation)| evaluation).collect()
}

fn read(source: &Source, detail: Detail) -> Result<(String, Evaluation), Fault> {
    if source.head(ZIP.len())? == ZIP {
        return read_archive(source, detail);
    }
    let json = python_json(source.read()?);
    let header: Header = serde_json::from_str(&json)?;
    let plan = Header::of(header.eval);
    let trials = header.samples.par_iter().flatten().map(|sample| trial(sample, &plan, detail)).collect();
    Ok(evaluation(source, &header, trials))
}

fn read_archive(source: &Source, detail: Detail) -> Result<(String, Evaluation), Fault> {
    let mut archive =
        zip::ZipArchive::new(std::io::BufReader::new(std::fs::File::open(&source.path)?)).map_err(Fault::new)?;
    let names: Vec<String> = (0..archive.len())
        .filter_map(|index| Some(archive.by_index_raw(index).ok()?.name().ok()?.into()))
        .unique()
        .collect();
    let mut allowance = most_expanded(source.size);
    let mut entry = |name: &str| {
        let entry = archive.by_name(name).map_err(|error| Fault::new(format!("{name}: {error}")))?;
        let bytes = read_record(Capped(allowance, entry))?;
        allowance -= bytes.len() as u64;
        Ok::<_, Fault>(python_json(bytes))
    };
    // An evaluation that is still running, or crashed, has only its opening header.
    let json =
        entry(if names.iter().any(|name| name == "header.json") { "header.json" } else { "_journal/start.json" })?;
    let header: Header = serde_json::from_str(&json)?;
    let plan = Header::of(header.eval);
    let mut samples = names.iter().filter(|name| name.starts_with("samples/") && name.ends_with(".json")).peekable();
    let mut trials = Vec::new();
    // A batch is unpacked here, and then parsed on every core.
    loop {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while let Some(name) = samples.next_if(|_| bytes < BATCH_BYTES) {
            let json = entry(name)?;
            bytes += json.len();
            batch.push((name, json));
        }
        if batch.is_empty() {
            return Ok(evaluation(source, &header, trials));
        }
        let parsed = batch.par_iter().map(|(name, json)| match serde_json::from_str(json) {
            Ok(sample) => Ok(trial(&sample, &plan, detail)),
            Err(error) => Err(Fault::new(format!("{name}: {error}"))),
        });
        trials.extend(parsed.collect::<Result<Vec<_>, _>>()?);
    }
}

fn log_id(plan: &Header) -> String {
    plan.eval_id.owned().unwrap_or_else(|| format!("{}-{}", plan.run_id.word(), plan.task.word()))
}

fn run(id: String, plan: &Header, mut thread: Thread, refusals: Vec<Refusal>) -> Run {
    thread.calls.iter_mut().for_each(|call| call.at_ms = call.at_ms.or(plan.created.time_ms()));
    Run {
        id: id.into(),
        agent: FORMAT.name.into(),
        project: plan.task.owned(),
        threads: vec![thread],
        refusals,
        leaves_out: Some(LEAVES_OUT),
        ..Run::default()
    }
}

/// The lumps by which `model_usage` exceeds the calls that were seen.
fn remainders<'a>(id: &str, model_usage: Loose, seen: impl Iterator<Item = &'a Call> + Clone) -> Vec<Call> {
    let lumps = model_usage.parse::<Map>().unwrap_or_default().into_iter().filter_map(|(model, json)| {
        let (setting, (total, cost)) = (setting(Some(&model)), usage(json));
        remainder(
            format!("{id}/{model}"),
            setting.clone(),
            total,
            cost,
            seen.clone().filter(|call| call.setting == setting),
        )
    });
    lumps.collect()
}

fn evaluation(source: &Source, header: &Header, trials: Vec<Trial>) -> (String, Evaluation) {
    let plan = Header::of(header.eval);
    let id = format!("unattributed@{}", log_id(&plan));
    let calls = remainders(
        &id,
        Header::of(header.stats).model_usage,
        trials.iter().flat_map(|trial| &trial.run.threads[0].calls),
    );
    let unattributed =
        (!calls.is_empty()).then(|| run(id.clone(), &plan, Thread { calls, ..Thread::default() }, Vec::new()));
    let tasks = Header::of(plan.dataset).sample_ids.list().into_iter().map(name).collect();
    let planned = Planned { tasks, trials: Header::of(plan.config).epochs.count().unwrap_or(1) };
    (id, Evaluation { name: source.stem(), trials, planned, unattributed })
}

fn trial(sample: &Sample, plan: &Header, detail: Detail) -> Trial {
    let (task, trial) = (name(sample.id), sample.epoch.count().unwrap_or(1).to_string());
    let id = format!("{task}#{trial}@{}", log_id(plan));
    let mut log = ThreadLog::new(&id, detail);
    let mut latest = 0;
    for (index, event) in sample.events.iter().enumerate() {
        let span = Span::new(event.timestamp.time_ms(), event.completed.time_ms());
        match event.event.word() {
            // A reply from Inspect's own cache was not billed.
            "model" if event.cache.word() != "read" => {
                let (tokens, claimed_usd) = usage(Event::of(event.output).usage);
                let call = Call::new(
                    format!("{id}/{index}"),
                    setting(event.model.text().as_deref()),
                    event.timestamp.time_ms(),
                    tokens,
                );
                if tokens.known() == 0 && event.error.text().is_some_and(|message| provider::shows_refusal(&message)) {
                    log.refusals.push(Refusal { id: call.id, setting: call.setting, at_ms: call.at_ms });
                    continue;
                }
                let purpose = if event.role.word() == "grader" { Purpose::Evaluation } else { Purpose::Task };
                latest = log.add(Call { purpose, failed: event.error.is_present(), span, claimed_usd, ..call });
            }
            "tool" if detail == Detail::Full => {
                let mut tool = tools::tool_use(&tools::name(event.function), event.arguments);
                (tool.result, tool.span) = (Some(Measured::of(event.result).result(event.error.is_present())), span);
                log.choose(latest, hash(event.id.0) ^ index as u64, tool, None);
            }
            _ => {}
        }
    }
    // Without events, `role_usage` still tells the grader's part of `model_usage`.
    let grader = |roles: Loose<'_>| {
        roles.parse::<Map>().and_then(|roles| roles.get("grader").map(|role| role.0.to_owned())).unwrap_or_default()
    };
    let (calls, grader_model) =
        (&mut log.thread.calls, Header::of(Loose(&grader(plan.model_roles))).model.owned::<String>());
    let (total, cost) = usage(Loose(&grader(sample.role_usage)));
    let graded = remainder(
        format!("{id}/grader"),
        setting(grader_model.as_deref()),
        total,
        cost,
        calls.iter().filter(|call| call.purpose == Purpose::Evaluation),
    );
    calls.extend(graded.filter(|_| grader_model.is_some()).map(|lump| Call { purpose: Purpose::Evaluation, ..lump }));
    calls.extend(remainders(&id, sample.model_usage, calls.iter()));

    let agents_own = calls.iter().filter(|call| call.purpose != Purpose::Evaluation);
    let claimed_usd = sum_of_claims(agents_own.map(|call| call.claimed_usd));
    Trial {
        fingerprint: Fingerprint::of_json(&(task_text(sample.input), sample.target.parse::<serde_json::Value>())),
        status: if sample.error.is_present() { Status::Failed } else { Status::Completed },
        scores: sample.scores.parse::<Map>().unwrap_or_default().into_iter().flat_map(scores).collect(),
        duration_ms: sample.total_time.number().map(|seconds| (seconds * 1e6).round() / 1e3),
        claimed_usd,
        is_whole: sample.error_retries.list::<Loose>().is_empty()
            && sample.events.iter().all(|event| event.cache.word() != "read"),
        run: run(id, plan, log.thread, log.refusals),
        task,
        trial,
    }
}

/// A sample's input, without the random ids that its messages get in each run.
fn task_text(input: Loose) -> serde_json::Value {
    let mut input: serde_json::Value = input.parse().unwrap_or_default();
    input
        .as_array_mut()
        .into_iter()
        .flatten()
        .filter_map(|message| message.as_object_mut())
        .for_each(|message| drop(message.remove("id")));
    input
}

/// A score that is an object gives one score for each of its keys, named `scorer.key`.
fn scores((scorer, score): (String, Loose)) -> Vec<(String, Score)> {
    let plain = |value: Loose| match value.word() {
        "P" => Score::Number(0.5),
        _ => Score::of_word(value.0.trim_matches('"')).unwrap_or(Score::Unknown),
    };
    let value = Event::of(score).value;
    match value.parse::<Map>() {
        Some(parts) => parts.into_iter().map(|(key, value)| (format!("{scorer}.{key}"), plain(value))).collect(),
        None => vec![(scorer, plain(value))],
    }
}
