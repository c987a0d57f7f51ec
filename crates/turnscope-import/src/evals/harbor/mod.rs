//! Harbor jobs, and ATIF trajectories on their own. One importer takes both, since a trial's
//! trajectory and its result record the same calls.

mod own_logs;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use foldhash::{HashMap, HashSet};
use itertools::{Either, Itertools};
use turnscope_core::Decimal;
use turnscope_core::api::study::Status;
use turnscope_core::reconcile::Observation;
use turnscope_core::request::Fingerprint;
use turnscope_core::roots::Roots;
use turnscope_core::run::{DiagnosticKind, Run, Tokens, Total, sum_of_claims};

use super::atif::{self, Trajectory};
use crate::evals::common::{observations, python_json};
use crate::producer::Log;
use crate::read::glimpse::Glimpse;
use crate::read::loose::Loose;
use crate::{Evaluation, Fault, Job, Planned, Producer, Score, Source, Trial};

pub const PRODUCER: Producer = Producer {
    name: "harbor",
    aliases: &["atif"],
    recognises: |clue| {
        clue.record().is_some_and(|record| is_result(record) || atif::recognises(record))
    },
    read: |sources, job| {
        let (evaluations, loose) = read(sources, job);
        observations(evaluations).into_iter().chain(loose).collect()
    },
    evaluate: Some(|sources, job| {
        let note = "Harbor does not number a task's attempts, so they are paired in the order \
            that they started";
        job.report(DiagnosticKind::Note, note.into());
        read(sources, job).0
    }),
    ..Producer::PLAIN
};

/// Takes on each log that lies in a trial's folder, so that it is read with that trial.
pub fn adopt_agents_logs(logs: &mut [Log]) {
    let results =
        logs.iter().filter(|log| *log.producer == PRODUCER && log.source.stem() == "result");
    let trials: HashSet<PathBuf> =
        results.filter_map(|log| Some(log.source.path.parent()?.into())).collect();
    if trials.is_empty() {
        return;
    }
    let is_agents_folder = |folder: &Path| {
        folder.ends_with("agent") && folder.ancestors().any(|trial| trials.contains(trial))
    };
    for log in
        logs.iter_mut().filter(|log| own_logs::producers().any(|producer| producer == log.producer))
    {
        if log.source.path.ancestors().any(is_agents_folder) {
            log.source.adopted_as = Some(std::mem::replace(&mut log.producer, &PRODUCER).name);
        }
    }
}

fn is_result(record: &Glimpse) -> bool {
    record.has_all(&["task_name", "trial_name"])
}

loose_struct! {
    struct TrialResult {
        task_name, trial_name, task_checksum, started_at, agent_execution, agent_info, agent_result,
        step_results, verifier_result, reward_valid, exception_info
    }
}

loose_struct! { struct StepResult { agent_result } }
loose_struct! { struct AgentResult { n_input_tokens, n_output_tokens, n_cache_tokens, cost_usd } }
loose_struct! { struct AgentInfo { name, model_info } }
loose_struct! { struct ModelInfo { name, provider } }
loose_struct! { struct Execution { started_at, finished_at } }
loose_struct! { struct VerifierResult { rewards } }
loose_struct! { struct ExceptionInfo { exception_type } }
loose_struct! { struct JobConfig { n_attempts } }

struct Attempt {
    folder: PathBuf,
    name: String,
    configuration: String,
    model: Option<String>,
    started_ms: Option<i64>,
    total: Option<Total>,
    trial: Trial,
}

/// The jobs, and the runs of the trajectories that belong to no trial.
fn read(sources: &[Source], job: &Job) -> (Vec<Evaluation>, Vec<Observation>) {
    let (agents_logs, sources): (Vec<_>, Vec<_>) =
        sources.iter().cloned().partition(|source| source.adopted_as.is_some());
    let files = job.read_each(&sources, |source| {
        Ok(if is_result(&Glimpse::of(&source.read()?)) {
            Either::Left(attempt(source)?)
        } else {
            Either::Right(atif::read(source, job.options.detail)?)
        })
    });
    let (attempts, trajectories): (Vec<Attempt>, Vec<Trajectory>) =
        files.into_iter().partition_map(|file| file);
    // A job may have been copied, so a trial can lie in several folders.
    let identity = |attempt: &Attempt| (attempt.name.clone(), attempt.started_ms);
    let folders: HashMap<_, _> =
        attempts.iter().map(|attempt| (&*attempt.folder, identity(attempt))).collect();
    let owner =
        |file: &Trajectory| file.path.ancestors().find_map(|folder| folders.get(folder).cloned());
    let owned: HashSet<_> = trajectories
        .iter()
        .filter(|file| owner(file).is_some())
        .map(Trajectory::identity)
        .collect();
    let mut by_attempt = trajectories
        .into_iter()
        .sorted_by_key(|file| {
            std::cmp::Reverse(file.threads.iter().map(|thread| thread.calls.len()).sum::<usize>())
        })
        .map(|file| (owner(&file), file))
        .filter(|(owner, file)| owner.is_some() || !owned.contains(&file.identity()))
        .unique_by(|(owner, file)| (owner.clone(), file.identity()))
        .into_group_map();

    let mut agents_logs = agents_logs.into_iter().into_group_map_by(|log| {
        log.path.ancestors().find_map(|folder| folders.get(folder).cloned())
    });

    let mut jobs: BTreeMap<_, Vec<Trial>> = BTreeMap::new();
    for attempt in
        attempts.into_iter().unique_by(identity).sorted_by_key(|attempt| attempt.started_ms)
    {
        let files = by_attempt.remove(&Some(identity(&attempt))).unwrap_or_default();
        let missing =
            files.iter().flat_map(|file| &file.refers_to).find(|path| !path.exists()).cloned();
        if let Some(path) = &missing {
            job.remark(
                DiagnosticKind::Note,
                &Source::file(path.clone()),
                Fault::new("a trajectory refers to it, but it is missing"),
            );
        }
        let mut run = atif::run(&attempt.name, files, attempt.total, attempt.model.as_deref());
        if let Some(logs) = agents_logs.remove(&Some(identity(&attempt))) {
            run = own_logs::prefer(run, logs, attempt.model.as_deref(), job);
        }
        run.threads
            .iter_mut()
            .flat_map(|thread| &mut thread.calls)
            .for_each(|call| call.at_ms = call.at_ms.or(attempt.started_ms));
        let folder = std::path::absolute(&attempt.folder)
            .unwrap_or_default()
            .parent()
            .map(PathBuf::from)
            .unwrap_or_default();
        let trial = Trial {
            run: Run { project: Some(attempt.trial.task.as_str().into()), ..run },
            is_whole: attempt.trial.is_whole && missing.is_none(),
            ..attempt.trial
        };
        jobs.entry((folder, attempt.configuration)).or_default().push(trial);
    }
    let evaluations = jobs.into_iter().map(|((folder, configuration), mut trials)| {
        let mut attempts: HashMap<String, usize> = HashMap::default();
        trials.iter_mut().for_each(|trial| {
            trial.trial = attempts
                .entry(trial.task.clone())
                .and_modify(|count| *count += 1)
                .or_insert(1)
                .to_string()
        });
        if has_retries(&folder, job) {
            trials.iter_mut().for_each(Trial::hide_earlier_attempts);
        }
        let name = format!("{} {configuration}", folder.file_name().unwrap_or_default().display());
        Evaluation {
            scorer_options: Default::default(),
            name,
            planned: planned(&folder, attempts.into_keys(), job),
            trials,
            unattributed: None,
        }
    });
    let mut loose = loose_runs(by_attempt.remove(&None).unwrap_or_default());
    // These lie beside a result that could not be read.
    loose.extend(
        own_logs::read(agents_logs.remove(&None).unwrap_or_default(), job)
            .into_iter()
            .map(Observation::from),
    );
    (evaluations.collect(), loose)
}

/// A retry replaces its trial's folder, and the job only counts how many there were.
fn has_retries(folder: &Path, job: &Job) -> bool {
    loose_struct! { struct JobResult { stats } }
    loose_struct! { struct Stats { n_retries } }
    let source = Source::file(folder.join("result.json"));
    let json = source.read().map_or("{}".into(), python_json);
    let result: JobResult = serde_json::from_str(&json).unwrap_or_default();
    let has_retries = Stats::of(result.stats).n_retries.count() > Some(0);
    if has_retries {
        let message = "some trials were retried, and what their first attempts used was not kept";
        job.remark(DiagnosticKind::Note, &source, Fault::new(message));
    }
    has_retries
}

/// Each task's attempts by the job's `config.json`, so that one that left no result stays in view.
fn planned(folder: &Path, tasks: impl Iterator<Item = String>, job: &Job) -> Planned {
    let source = Source::file(folder.join("config.json"));
    let config = source.read().map_or("{}".into(), python_json);
    let config: JobConfig = serde_json::from_str(&config).unwrap_or_else(|error| {
        job.remark(
            DiagnosticKind::Note,
            &source,
            Fault::new(format!("{error}, so a trial without a result cannot be seen")),
        );
        JobConfig::default()
    });
    Planned { tasks: tasks.sorted().collect(), trials: config.n_attempts.count().unwrap_or(0) }
}

/// A file that another refers to is part of that one's run.
fn loose_runs(files: Vec<Trajectory>) -> Vec<Observation> {
    let ids: HashMap<_, _> =
        files.iter().map(|file| (file.path.clone(), file.id.clone())).collect();
    let mut roots = Roots::new(
        files
            .iter()
            .flat_map(|file| file.refers_to.iter().map(|path| (path.clone(), file.path.clone()))),
    );
    let groups = files.into_iter().map(|file| (roots.of(&file.path), file)).into_group_map();
    let groups = groups.into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
    let observe = |(root, files): (PathBuf, _)| {
        let run = atif::run(&ids[&root], files, None, None);
        Observation { file: Some(Source::file(root).key()), ..run.into() }
    };
    groups.map(observe).collect()
}

fn attempt(source: &Source) -> Result<Attempt, Fault> {
    let json = python_json(source.read()?);
    let result: TrialResult = serde_json::from_str(&json)?;
    let steps: Vec<StepResult> = result.step_results.list();
    let parts = if result.agent_result.is_present() {
        vec![AgentResult::of(result.agent_result)]
    } else {
        steps.iter().map(|step| AgentResult::of(step.agent_result)).collect()
    };
    let add = |count: fn(&AgentResult) -> Option<u64>| {
        if parts.is_empty() { None } else { parts.iter().map(count).sum() }
    };
    let tokens = Tokens {
        input: add(|part| part.n_input_tokens.sum()),
        output: add(|part| part.n_output_tokens.sum()),
        cache_read: add(|part| part.n_cache_tokens.sum()),
        ..Tokens::default()
    };
    let claimed_usd = sum_of_claims(parts.iter().map(|part| part.cost_usd.number()));

    let exception = ExceptionInfo::of(result.exception_info).exception_type.word();
    let status = match exception {
        "" => Status::Completed,
        _ if exception.contains("Verifier") || exception.contains("Reward") => {
            Status::EvaluatorError
        }
        _ if exception.contains("Timeout") => Status::Timeout,
        "CancelledError" => Status::Cancelled,
        _ => Status::Failed,
    };
    // A reward of 0 after a provider's error says nothing about the agent.
    let is_valid =
        result.reward_valid.parse().unwrap_or(matches!(exception, "" | "AgentTimeoutError"));
    let rewards: BTreeMap<String, Loose> = if is_valid {
        VerifierResult::of(result.verifier_result).rewards.parse().unwrap_or_default()
    } else {
        BTreeMap::new()
    };
    let agent = AgentInfo::of(result.agent_info);
    let execution = Execution::of(result.agent_execution);
    let model = ModelInfo::of(agent.model_info);
    let model = model.name.text().map(|name| {
        model.provider.text().map_or(name.to_string(), |provider| format!("{provider}/{name}"))
    });
    let task =
        result.task_name.owned::<String>().ok_or_else(|| Fault::new("task_name is not text"))?;
    Ok(Attempt {
        folder: source.path.parent().map(PathBuf::from).unwrap_or_default(),
        name: result.trial_name.owned().unwrap_or_else(|| task.clone()),
        configuration: format!("{} {}", agent.name.word(), model.as_deref().unwrap_or_default())
            .trim()
            .into(),
        model,
        started_ms: result.started_at.time_ms(),
        total: tokens.input.map(|_| Total {
            claimed_usd: claimed_usd.as_ref().map(Decimal::to_f64),
            ..Total::of_tokens(tokens)
        }),
        trial: Trial {
            trial: String::new(),
            fingerprint: result
                .task_checksum
                .text()
                .and_then(|digits| format!("sha256:{digits}").parse().ok())
                .unwrap_or_else(|| Fingerprint::of(result.task_checksum.word())),
            task,
            status,
            scores: rewards
                .into_iter()
                .map(|(name, reward)| (name, reward.number().map_or(Score::Unknown, Score::Number)))
                .collect(),
            duration_ms: execution
                .started_at
                .time_ms()
                .zip(execution.finished_at.time_ms())
                .map(|(start, end)| (end - start) as f64),
            claimed_usd,
            is_whole: true,
            run: Run::default(),
        },
    })
}
