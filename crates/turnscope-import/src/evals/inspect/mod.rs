//! Inspect AI logs, as `.eval` archives or JSON.

mod plan;
mod sample;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use rayon::prelude::*;
use turnscope_core::run::{Run, Thread};

use crate::evals::common::{observations, python_json};
use crate::read::loose::Loose;
use crate::read::read_record;
use crate::read::source::{Capped, most_expanded};
use crate::{Clue, Detail, Evaluation, Fault, Job, Planned, Producer, Source, Trial};
use plan::{NAME, Plan, evaluation_id, name, run};
use sample::{Sample, remainders, trial};

const ZIP: &[u8] = b"PK\x03\x04";
const BATCH_BYTES: usize = 4 << 20;
const UNATTRIBUTED: &str = "Inspect's totals have spend that no sample's events show, as when a \
    sample was retried. It is counted as unattributed.";

pub const PRODUCER: Producer = Producer {
    name: NAME,
    recognises: |clue| match clue {
        // An archive's first entry has its name at byte 30.
        Clue::Bytes(head, _) => {
            head.starts_with(ZIP)
                && ["_journal/", "header.json", "samples/"].iter().any(|name| {
                    head.get(30..).is_some_and(|rest| rest.starts_with(name.as_bytes()))
                })
        }
        Clue::Record(record) => record.has_all(&["eval", "plan"]),
    },
    read: |sources, job| observations(evaluate(sources, job)),
    evaluate: Some(evaluate),
    ..Producer::PLAIN
};

loose_struct! { struct Header { eval, stats; samples: Option<Vec<Sample<'a>>> } }
loose_struct! { struct Stats { model_usage } }
loose_struct! { struct Dataset { sample_ids } }
loose_struct! { struct Config { epochs } }
loose_struct! { struct Scorer { name, options } }

/// One file. An evaluation can have several: the same log in both forms, a copy made while it ran,
/// and each retry.
struct Log {
    /// Of the whole evaluation, with the spend that belongs to no trial.
    run: Run,
    name: String,
    created_ms: Option<i64>,
    /// The header's totals as JSON, which take in those of earlier tries.
    model_usage: String,
    planned: Planned,
    scorer_options: BTreeMap<String, serde_json::Value>,
    trials: Vec<Trial>,
}

fn evaluate(sources: &[Source], job: &Job) -> Vec<Evaluation> {
    let mut logs = job.read_each(sources, |source| read(source, job.options.detail));
    logs.sort_by_key(|log| (log.run.id.clone(), Reverse((log.created_ms, log.trials.len()))));
    logs.into_iter()
        .chunk_by(|log| log.run.id.clone())
        .into_iter()
        .filter_map(|(_, logs)| join(logs))
        .collect()
}

/// A trial is its latest attempt. The newest log comes first, and a retry's repeats the samples
/// that had finished.
fn join(mut logs: impl Iterator<Item = Log>) -> Option<Evaluation> {
    let Log { mut run, name, created_ms, mut model_usage, planned, scorer_options, mut trials } =
        logs.next()?;
    let mut positions: HashMap<_, _> =
        trials.iter().map(|trial| trial.run.id.clone()).zip(0..).collect();
    let mut given_up = Vec::new();
    for earlier in logs {
        model_usage =
            if model_usage.len() > "{}".len() { model_usage } else { earlier.model_usage };
        for trial in earlier.trials {
            let position = *positions.entry(trial.run.id.clone()).or_insert(trials.len());
            let Some(latest) = trials.get_mut(position) else {
                trials.push(trial);
                continue;
            };
            let repeated: HashSet<_> = latest.run.calls().map(|call| call.id.clone()).collect();
            for call in trial.run.calls().filter(|call| !repeated.contains(&call.id)) {
                latest.hide_earlier_attempts();
                given_up.push(call.clone());
            }
        }
    }
    let mut calls = given_up.into_iter().unique_by(|call| call.id.clone()).collect_vec();
    let seen = trials.iter().flat_map(|trial| &trial.run.threads[0].calls).chain(&calls);
    calls.extend(remainders(&run.id, Loose(&model_usage), seen));
    calls.iter_mut().for_each(|call| call.at_ms = call.at_ms.or(created_ms));
    run.threads[0].calls = calls;
    run.leaves_out = Some(UNATTRIBUTED.into());
    Some(Evaluation {
        name,
        trials,
        planned,
        scorer_options,
        unattributed: Some(run).filter(|run| !run.is_empty()),
    })
}

fn read(source: &Source, detail: Detail) -> Result<Log, Fault> {
    if source.head(ZIP.len())? == ZIP {
        return read_archive(source, detail);
    }
    let json = python_json(source.read()?);
    let header: Header = serde_json::from_str(&json)?;
    let plan = Plan::of(header.eval);
    let trials =
        header.samples.par_iter().flatten().map(|sample| trial(sample, &plan, detail)).collect();
    Ok(log(source, &header, trials))
}

fn read_archive(source: &Source, detail: Detail) -> Result<Log, Fault> {
    let mut archive =
        zip::ZipArchive::new(std::io::BufReader::new(std::fs::File::open(&source.path)?))
            .map_err(Fault::new)?;
    let names: Vec<String> = (0..archive.len())
        .filter_map(|index| Some(archive.by_index_raw(index).ok()?.name().ok()?.into()))
        .unique()
        .collect();
    let mut allowance = most_expanded(source.size);
    let mut entry = |name: &str| {
        let entry =
            archive.by_name(name).map_err(|error| Fault::new(format!("{name}: {error}")))?;
        let bytes = read_record(Capped(allowance, entry))?;
        allowance -= bytes.len() as u64;
        Ok::<_, Fault>(python_json(bytes))
    };
    // An evaluation that is still running, or crashed, has only its opening header.
    let json = entry(if names.iter().any(|name| name == "header.json") {
        "header.json"
    } else {
        "_journal/start.json"
    })?;
    let header: Header = serde_json::from_str(&json)?;
    let plan = Plan::of(header.eval);
    let mut samples = names
        .iter()
        .filter(|name| name.starts_with("samples/") && name.ends_with(".json"))
        .peekable();
    let mut trials = Vec::new();
    // A batch is unpacked here, and then parsed on every core.
    loop {
        let mut batch = Vec::new();
        let mut bytes = 0;
        while let Some(name) = samples.next_if(|_| bytes < BATCH_BYTES) {
            let json = entry(name)?;
            bytes += json.len();
            batch.push((name, json));
        }
        if batch.is_empty() {
            return Ok(log(source, &header, trials));
        }
        let parsed = batch.par_iter().map(|(name, json)| match serde_json::from_str(json) {
            Ok(sample) => Ok(trial(&sample, &plan, detail)),
            Err(error) => Err(Fault::new(format!("{name}: {error}"))),
        });
        trials.extend(parsed.collect::<Result<Vec<_>, _>>()?);
    }
}

fn log(source: &Source, header: &Header, trials: Vec<Trial>) -> Log {
    let plan = Plan::of(header.eval);
    let tasks = Dataset::of(plan.dataset).sample_ids.list().into_iter().map(name).collect();
    let scorers: Vec<Scorer> = plan.scorers.list();
    Log {
        run: run(
            format!("unattributed@{}", evaluation_id(&plan)),
            &plan,
            Thread::default(),
            Vec::new(),
        ),
        name: source.stem(),
        created_ms: plan.created.time_ms(),
        model_usage: Stats::of(header.stats).model_usage.0.into(),
        planned: Planned { tasks, trials: Config::of(plan.config).epochs.count().unwrap_or(1) },
        scorer_options: scorers
            .iter()
            .filter_map(|scorer| Some((scorer.name.owned()?, scorer.options.parse()?)))
            .collect(),
        trials,
    }
}
