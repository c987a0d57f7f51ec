//! promptfoo results. A row is one test on one prompt and provider, and holds sums in place of
//! calls.

mod spend;

use foldhash::HashMap;
use itertools::Itertools;
use turnscope_core::Decimal;
use turnscope_core::api::study::Status;
use turnscope_core::request::Fingerprint;
use turnscope_core::run::{Run, Thread};

use crate::evals::common::observations;
use crate::read::glimpse::Glimpse;
use crate::tools::hash;
use crate::{Evaluation, Fault, Job, Planned, Producer, Score, Source, Trial};
use spend::{Provider, Row, Spend};

const LEAVES_OUT: &str = "promptfoo records sums and no single calls, and writes 0 for a cache \
    count that was never reported.";

pub const PRODUCER: Producer = Producer {
    name: "promptfoo",
    recognises: |clue| clue.record().is_some_and(recognises),
    read: |sources, job| observations(evaluate(sources, job)),
    evaluate: Some(evaluate),
    ..Producer::PLAIN
};

/// Early versions wrote no id, and the earliest only what is now under `results`.
fn recognises(record: &Glimpse) -> bool {
    record.has("results")
        && (record.has_any(&["evalId", "shareableUrl"])
            || record.has_all(&["version", "stats", "table"]))
}

loose_struct! { struct Document { eval_id = "evalId", results, timestamp } }

fn evaluate(sources: &[Source], job: &Job) -> Vec<Evaluation> {
    let mut files = job.read_each(sources, read);
    // An export can be made while the evaluation runs, so of two the fuller counts.
    files.sort_by_key(|(_, found)| {
        std::cmp::Reverse(found.iter().map(|one| one.trials.len()).sum::<usize>())
    });
    files
        .into_iter()
        .unique_by(|(id, _)| id.clone())
        .flat_map(|(_, evaluations)| evaluations)
        .collect()
}

fn read(source: &Source) -> Result<(String, Vec<Evaluation>), Fault> {
    let bytes = source.read()?;
    let document: Document = serde_json::from_slice(&bytes)?;
    let id = document
        .eval_id
        .owned()
        .unwrap_or_else(|| format!("{}-{:08x}", source.stem(), hash(document.results.0) as u32));
    let results =
        if document.results.0.starts_with('[') { document } else { Document::of(document.results) };
    let mut rows: Vec<Row> = results
        .results
        .parse()
        .ok_or_else(|| Fault::new("results.results is not a list of rows; export version 3"))?;
    rows.sort_by_key(|row| (row.repeat_index.count(), row.test_index.count()));
    // `testIdx` rises with each repeat and `repeatGroupId` is a position, so only the variables
    // tell a task.
    let fingerprint = |row: &Row| {
        let mut vars: serde_json::Value = row.vars.parse().unwrap_or_default();
        vars.sort_all_objects();
        Fingerprint::of_json(&vars)
    };
    // Arms that were graded otherwise must not compare.
    let with_assertions = |row: &Row| {
        let test = &row.test_case;
        let terms = [test.assertions, test.threshold, test.options.provider, test.options.rubric]
            .into_iter();
        let mut terms: serde_json::Value =
            terms.map(|json| json.parse::<serde_json::Value>()).collect();
        terms.sort_all_objects();
        Fingerprint::of_json(&(fingerprint(row), terms))
    };
    let description = |row: &Row| row.test_case.description.owned::<String>();
    let uses = rows
        .iter()
        .map(|row| (description(row), fingerprint(row)))
        .unique()
        .counts_by(|(description, _)| description);
    let configuration = |row: &&Row| {
        let provider = Provider::of(row.provider);
        let prompt = row.prompt_id.word();
        format!(
            "{} {} {}",
            source.stem(),
            provider.label.text().or(provider.id.text()).unwrap_or_default(),
            prompt.get(..8).unwrap_or(prompt)
        )
    };
    let task = |row: &Row| match description(row) {
        found @ Some(_) if uses[&found] == 1 => found.unwrap_or_default(),
        found => {
            format!("{}-{}", found.as_deref().unwrap_or("vars"), &fingerprint(row).digits()[..8])
        }
    };
    let evaluation = |(number, (name, rows)): (usize, (String, Vec<&Row>))| {
        let mut repeats: HashMap<String, usize> = HashMap::default();
        let trials = rows.into_iter().map(|row| {
            let task = task(row);
            let repeat =
                *repeats.entry(task.clone()).and_modify(|repeat| *repeat += 1).or_default();
            // A description is free text, which must not leave the machine inside the id of a run
            // or a call.
            let run = format!("test-{:012x}#{repeat}@{id}/{number}", hash(&task) >> 16);
            trial(row, run, (task, repeat, with_assertions(row)), results.timestamp.time_ms())
        });
        Evaluation {
            scorer_options: Default::default(),
            name,
            trials: trials.collect(),
            planned: Planned::default(),
            unattributed: None,
        }
    };
    let configurations =
        rows.iter().into_group_map_by(configuration).into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
    let evaluations = configurations.enumerate().map(evaluation).collect();
    Ok((id, evaluations))
}

fn trial(
    row: &Row,
    id: String,
    (task, repeat, fingerprint): (String, usize, Fingerprint),
    at_ms: Option<i64>,
) -> Trial {
    let Spend { calls, refusal, is_whole, claimed_usd } = Spend::of(row, &id, at_ms);
    let status = match row {
        _ if row.has_error() => Status::Failed,
        _ if row.grading.has_failed() => Status::EvaluatorError,
        _ => Status::Completed,
    };
    let score = match row.score.number() {
        // A row that nothing checked succeeds whatever it said.
        _ if row.grading.reason.word() == "No assertions" => Score::Unknown,
        Some(number) if row.success.is_true() => Score::PassedWith(number),
        _ => Score::Number(f64::from(u8::from(row.success.is_true()))),
    };
    Trial {
        trial: repeat.to_string(),
        fingerprint,
        status,
        scores: Vec::from_iter((status == Status::Completed).then(|| ("assertions".into(), score))),
        duration_ms: if row.is_replayed() || row.is_partly_replayed() {
            None
        } else {
            row.latency_ms.number()
        },
        claimed_usd: claimed_usd
            .and_then(Decimal::from_f64)
            .or(refusal.as_ref().map(|_| Decimal::ZERO)),
        is_whole,
        run: Run {
            id: id.into(),
            agent: PRODUCER.name.into(),
            threads: vec![Thread { calls, ..Thread::default() }],
            refusals: refusal.into_iter().collect(),
            leaves_out: Some(LEAVES_OUT.into()),
            ..Run::default()
        },
        task,
    }
}
