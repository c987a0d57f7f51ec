//! promptfoo results. A row is one test on one prompt and provider, and holds sums in place of calls.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use turnscope_core::Decimal;
use turnscope_core::pricing::Tokens;
use turnscope_core::request::Fingerprint;
use turnscope_core::run::{Call, Purpose, Refusal, Run, Setting, Thread};
use turnscope_core::study::Status;

use super::{Evaluation, Planned, Score, Trial, sum};
use crate::read::loose::Loose;
use crate::tools::hash;
use crate::{Clue, Fault, Format, Job, Source, provider};

const LEAVES_OUT: &str =
    "promptfoo records sums and no single calls, and writes 0 for a cache count that was never reported.";

pub const FORMAT: Format = Format {
    name: "promptfoo",
    recognises: |clue| matches!(clue, Clue::Record(record) if record.has_all(&["evalId", "results"])),
    import: |sources, job| super::runs(evaluate(sources, job)),
    evaluate: Some(evaluate),
    ..Format::PLAIN
};

loose_struct! {
    /// The document, a row, or an object inside either.
    #[serde(rename_all = "camelCase")]
    struct Part {
        eval_id, results, timestamp, id, label, provider, prompt_id, test_case, description, options, vars, repeat_index,
        test_idx, success, failure_reason, error, cost, latency_ms, response, token_usage, incurred_token_usage, assertions,
        prompt, completion, cached, num_requests, completion_details, reasoning, cache_read_input_tokens, cache_creation_input_tokens
    }
}

fn evaluate(sources: &[Source], job: &Job) -> Vec<Evaluation> {
    let mut files = job.read_each(sources, read);
    // An export can be made while the evaluation runs, so of two the fuller counts.
    files.sort_by_key(|(_, found)| std::cmp::Reverse(found.iter().map(|one| one.trials.len()).sum::<usize>()));
    files.into_iter().unique_by(|(id, _)| id.clone()).flat_map(|(_, evaluations)| evaluations).collect()
}

fn read(source: &Source) -> Result<(String, Vec<Evaluation>), Fault> {
    let bytes = source.read()?;
    let document: Part = serde_json::from_slice(&bytes)?;
    let (results, id) = (Part::of(document.results), document.eval_id.owned().unwrap_or_else(|| source.stem()));
    let mut rows: Vec<Part> =
        results.results.parse().ok_or_else(|| Fault::new("results.results is not a list of rows; export version 3"))?;
    rows.sort_by_key(|row| (row.repeat_index.count(), row.test_idx.count()));
    // `testIdx` rises with each repeat and `repeatGroupId` is a position, so only the variables tell a task.
    let fingerprint = |row: &Part| {
        let mut vars: serde_json::Value = row.vars.parse().unwrap_or_default();
        vars.sort_all_objects();
        Fingerprint::of_json(&vars)
    };
    let description = |row: &Part| Part::of(row.test_case).description.owned::<String>();
    let uses =
        rows.iter().map(|row| (description(row), fingerprint(row))).unique().counts_by(|(description, _)| description);
    let configuration = |row: &&Part| {
        let (provider, prompt) = (Part::of(row.provider), row.prompt_id.word());
        format!(
            "{} {} {}",
            source.stem(),
            provider.label.text().or(provider.id.text()).unwrap_or_default(),
            prompt.get(..8).unwrap_or(prompt)
        )
    };
    let task = |row: &Part| match description(row) {
        found @ Some(_) if uses[&found] == 1 => found.unwrap_or_default(),
        found => format!("{}-{}", found.as_deref().unwrap_or("vars"), &fingerprint(row).digits()[..8]),
    };
    let evaluation = |(number, (name, rows)): (usize, (String, Vec<&Part>))| {
        let mut repeats: HashMap<String, usize> = HashMap::default();
        let trials = rows.into_iter().map(|row| {
            let task = task(row);
            let repeat = *repeats.entry(task.clone()).and_modify(|repeat| *repeat += 1).or_default();
            // A description is free text, which must not leave the machine inside the id of a run or a call.
            let run = format!("test-{:012x}#{repeat}@{id}/{number}", hash(&task) >> 16);
            trial(row, run, (task, repeat, fingerprint(row)), results.timestamp.time_ms())
        });
        Evaluation { name, trials: trials.collect(), planned: Planned::default(), unattributed: None }
    };
    let configurations = rows.iter().into_group_map_by(configuration).into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
    let evaluations = configurations.enumerate().map(evaluation).collect();
    Ok((id, evaluations))
}

/// From an id such as `anthropic:messages:claude-sonnet-4-5`, given as text or as an object.
fn setting(provider: Loose) -> Arc<Setting> {
    let id = provider.text().or(Part::of(provider).id.text()).unwrap_or_default();
    let Some((provider, rest)) = id.split_once(':') else { return Arc::default() };
    let model = ["messages:", "chat:", "responses:", "completion:"]
        .iter()
        .find_map(|api| rest.strip_prefix(api))
        .unwrap_or(rest);
    Setting { provider: provider::provider(provider), model: Some(model.into()), ..Setting::default() }.into()
}

/// `cached` is promptfoo's own response cache, and has nothing to do with the provider's.
fn spent(usage: &Part, id: String, setting: Arc<Setting>, at_ms: Option<i64>) -> Option<Call> {
    let details = Part::of(usage.completion_details);
    let counts = [
        usage.prompt,
        usage.completion,
        details.cache_read_input_tokens,
        details.cache_creation_input_tokens,
        details.reasoning,
    ];
    let tokens = provider::include_parts(Tokens::from_counts(counts.map(sum)));
    let requests = usage.num_requests.count().unwrap_or(0);
    let is_billed = tokens.known() > 0 || (requests > 0 && sum(usage.cached).unwrap_or(0) == 0);
    // Zeros for a request that was made are counts that nobody reported.
    let call = Call::new(id, setting, at_ms, if tokens.known() > 0 { tokens } else { Tokens::default() });
    is_billed.then(|| Call { lump: (requests != 1).then_some(requests as u32), ..call })
}

fn trial(
    row: &Part,
    id: String,
    (task, repeat, fingerprint): (String, usize, Fingerprint),
    at_ms: Option<i64>,
) -> Trial {
    let listed = Part::of(row.token_usage);
    let is_replayed = Part::of(row.response).cached.is_true() || sum(listed.cached) > Some(0);
    let usage = listed.incurred_token_usage.parse().unwrap_or(listed);
    let has_error = row.failure_reason.count() == Some(2);
    let cost = row.cost.number().filter(|&cost| cost > 0.0 && !is_replayed);
    let mut own = spent(&usage, id.clone(), setting(row.provider), at_ms).map(|call| Call {
        failed: has_error,
        claimed_usd: cost,
        ..call
    });
    let was_refused = |call: &mut Call| {
        has_error
            && call.tokens.known() == 0
            && row.error.text().is_some_and(|message| provider::shows_refusal(&message))
    };
    let refusal = own.take_if(was_refused).map(|call| Refusal { id: call.id, setting: call.setting, at_ms });
    let graded = spent(
        &Part::of(usage.assertions),
        format!("{id}/grader"),
        setting(Part::of(Part::of(row.test_case).options).provider),
        at_ms,
    );
    let is_whole = !is_replayed && (own.is_some() || refusal.is_some());
    let calls = own.into_iter().chain(graded.map(|call| Call { purpose: Purpose::Evaluation, ..call })).collect();
    Trial {
        trial: repeat.to_string(),
        fingerprint,
        status: if has_error { Status::Failed } else { Status::Completed },
        scores: (!has_error)
            .then(|| ("assertions".into(), Score::Number(f64::from(u8::from(row.success.is_true())))))
            .into_iter()
            .collect(),
        duration_ms: row.latency_ms.number().filter(|_| !is_replayed),
        claimed_usd: cost.and_then(Decimal::from_f64).or(refusal.as_ref().map(|_| Decimal::ZERO)),
        is_whole,
        run: Run {
            id: id.into(),
            agent: FORMAT.name.into(),
            threads: vec![Thread { calls, ..Thread::default() }],
            refusals: refusal.into_iter().collect(),
            leaves_out: Some(LEAVES_OUT),
            ..Run::default()
        },
        task,
    }
}
