//! One attempt at one sample, as a trial.

use std::sync::Arc;

use std::collections::BTreeMap;

use turnscope_core::api::study::Status;
use turnscope_core::request::Fingerprint;
use turnscope_core::run::{Call, Name, Purpose, Refusal, Span, Tokens, Total, sum_of_claims};

use super::plan::{Plan, evaluation_id, name, run};
use crate::agents::ThreadLog;
use crate::evals::common::{remainder, setting};
use crate::read::loose::Loose;
use crate::read::tolerant::List;
use crate::tools::{self, Measured, hash};
use crate::{Detail, Score, Trial, inclusion, provider};

type Map<'a> = BTreeMap<String, Loose<'a>>;

loose_struct! {
    pub struct Sample {
        id, uuid, epoch, input, target, scores, error, error_retries, model_usage, role_usage,
        invalidation,
        total_time;
        events: List<Event<'a>>
    }
}

loose_struct! {
    pub struct Event {
        event, id, timestamp, completed, model, call, role, cache, error, pending, output, function,
        arguments, result, kind = "type", action, span_id, parent_id
    }
}

loose_struct! { struct ModelOutput { usage } }
loose_struct! { struct ModelRole { model } }
loose_struct! { struct ScoreRecord { value } }

loose_struct! {
    struct Counts {
        input_tokens, output_tokens, total_tokens, input_tokens_cache_read,
        input_tokens_cache_write, reasoning_tokens, total_cost
    }
}

/// What `input_tokens` and `output_tokens` include depends on the version and the provider, and the
/// total shows it.
fn usage(json: Loose, model: &str) -> Total {
    let counts = Counts::of(json);
    let recorded = Tokens {
        input: counts.input_tokens.sum(),
        output: counts.output_tokens.sum(),
        cache_read: counts.input_tokens_cache_read.sum(),
        cache_write: counts.input_tokens_cache_write.sum(),
        reasoning: counts.reasoning_tokens.sum(),
        provisional: false,
    };
    let tokens = match counts.total_tokens.sum() {
        Some(total) => inclusion::by_total(recorded, Some(total), model),
        None => inclusion::with_cache(recorded),
    };
    Total { claimed_usd: counts.total_cost.number(), ..Total::of_tokens(tokens) }
}

/// The sums by which `model_usage` exceeds the calls that were seen.
pub fn remainders<'a>(
    id: &str,
    model_usage: Loose,
    seen: impl Iterator<Item = &'a Call> + Clone,
) -> Vec<Call> {
    let sums =
        model_usage.parse::<Map>().unwrap_or_default().into_iter().filter_map(|(model, json)| {
            let setting = setting(Some(&model));
            let seen = seen.clone().filter(|call| call.setting == setting);
            remainder(format!("{id}/{model}"), setting.clone(), usage(json, &model), seen)
        });
    sums.collect()
}

pub(super) fn trial(sample: &Sample, plan: &Plan, detail: Detail) -> Trial {
    let task = name(sample.id);
    let trial = sample.epoch.count().unwrap_or(1).to_string();
    let run_id = format!("{task}#{trial}@{}", evaluation_id(plan));
    // This tells one attempt at a sample from another.
    let id = sample.uuid.owned().unwrap_or_else(|| run_id.clone());
    let mut log = ThreadLog::new(&run_id, detail);
    let mut latest = 0;
    // A grader need not have that role, but it runs in a scorer's span or, in old logs, its step.
    let mut scoring_spans = Vec::new();
    let mut is_in_scoring_step = false;
    for (index, event) in sample.events.iter().enumerate() {
        let span = Span::new(event.timestamp.time_ms(), event.completed.time_ms());
        match event.event.word() {
            "span_begin"
                if event.kind.word() == "scorer" || scoring_spans.contains(&event.parent_id.0) =>
            {
                scoring_spans.push(event.id.0)
            }
            "step" if event.kind.word() == "scorer" => {
                is_in_scoring_step = event.action.word() == "begin"
            }
            // A reply from Inspect's own cache was not billed.
            "model" if event.cache.word() != "read" => {
                let Total { tokens, claimed_usd, .. } =
                    usage(ModelOutput::of(event.output).usage, event.model.word());
                let mut setting = setting(event.model.text().as_deref());
                if let Some(tier) = service_tier(event, plan) {
                    Arc::make_mut(&mut setting).service_tier = Some(tier);
                }
                let call =
                    Call::new(format!("{id}/{index}"), setting, event.timestamp.time_ms(), tokens);
                if tokens.known() == 0
                    && event.error.text().is_some_and(|message| provider::shows_refusal(&message))
                {
                    log.refusals.push(Refusal::new(call.id, call.setting, call.at_ms));
                    continue;
                }
                // An attempt that was retried, or cut off, stays pending.
                let failed = event.error.is_present() || event.pending.is_true();
                let is_scoring = is_in_scoring_step || scoring_spans.contains(&event.span_id.0);
                let purpose = if is_scoring || event.role.word() == "grader" {
                    Purpose::Evaluation
                } else {
                    Purpose::Task
                };
                latest = log.add(Call { purpose, failed, span, claimed_usd, ..call });
            }
            "tool" if detail == Detail::Full => {
                let mut tool = tools::tool_use(&tools::name(event.function), event.arguments);
                tool.result = Some(Measured::of(event.result).result(event.error.is_present()));
                tool.span = span;
                log.record_tool_use(latest, hash(event.id.0) ^ index as u64, tool, None);
            }
            _ => {}
        }
    }
    // Without events, `role_usage` still tells the grader's part of `model_usage`.
    let grader = |roles: Loose<'_>| {
        roles
            .parse::<Map>()
            .and_then(|roles| roles.get("grader").map(|role| role.0.to_owned()))
            .unwrap_or_default()
    };
    let calls = &mut log.thread.calls;
    let grader_model = ModelRole::of(Loose(&grader(plan.model_roles))).model.owned::<String>();
    let total =
        usage(Loose(&grader(sample.role_usage)), grader_model.as_deref().unwrap_or_default());
    let graded = remainder(
        format!("{id}/grader"),
        setting(grader_model.as_deref()),
        total,
        calls.iter().filter(|call| call.purpose == Purpose::Evaluation),
    );
    if grader_model.is_some() {
        calls.extend(graded.map(|sum| Call { purpose: Purpose::Evaluation, ..sum }));
    }
    calls.extend(remainders(&id, sample.model_usage, calls.iter()));

    let agents_own = calls.iter().filter(|call| call.purpose != Purpose::Evaluation);
    let claimed_usd = sum_of_claims(agents_own.map(|call| call.claimed_usd));
    // Whoever invalidated a sample has withdrawn its scores.
    let scored = if sample.invalidation.is_present() { None } else { sample.scores.parse::<Map>() };
    let is_whole = sample.error_retries.list::<Loose>().is_empty()
        && sample.events.iter().all(|event| event.cache.word() != "read");
    // A replay takes no time, and a retry's time leaves out the attempts before it.
    let seconds = if is_whole { sample.total_time.number() } else { None };
    Trial {
        fingerprint: Fingerprint::of_json(&(
            task_text(sample.input),
            sample.target.parse::<serde_json::Value>(),
        )),
        status: if sample.error.is_present() { Status::Failed } else { Status::Completed },
        scores: scored.into_iter().flatten().flat_map(scores).collect(),
        duration_ms: seconds.map(|seconds| (seconds * 1e6).round() / 1e3),
        claimed_usd,
        is_whole,

        run: run(run_id, plan, log.thread, log.refusals),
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
    let value = ScoreRecord::of(score).value;
    match value.parse::<Map>() {
        Some(parts) => parts
            .into_iter()
            .map(|(key, value)| (format!("{scorer}.{key}"), plain(value)))
            .collect(),
        None => vec![(scorer, plain(value))],
    }
}

/// As the provider's reply has it or, where that was not logged, as the evaluation asked for it.
fn service_tier(event: &Event, plan: &Plan) -> Option<Name> {
    loose_struct! { struct Exchange { ; response: Tiered<'a> } }
    loose_struct! { struct Tiered { service_tier, speed; usage: Option<Box<Tiered<'a>>> } }
    let reply = Exchange::of(event.call).response;
    let asked = Tiered::of(if event.model.0 == plan.model.0 { plan.model_args } else { Loose("") });
    let places = reply.usage.as_deref().into_iter().chain([&reply]);
    let mut told = places
        .flat_map(|place| [place.speed, place.service_tier])
        .filter_map(Loose::text)
        .peekable();
    match told.peek() {
        Some(_) => told.find_map(|tier| provider::service_tier(&tier)),
        None => provider::service_tier(&asked.service_tier.text()?),
    }
}
