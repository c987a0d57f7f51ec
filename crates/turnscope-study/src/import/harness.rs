use anyhow::{Context, Result, anyhow, ensure};
use itertools::{Itertools, iproduct};
use turnscope_core::api::study::Status;
use turnscope_core::counted;
use turnscope_core::measurement::{MeasuredCost, Metrics, Outcome};
use turnscope_core::priced::PricedRun;
use turnscope_core::rates::Rates;
use turnscope_core::request::{Currency, Id, Quantity};
use turnscope_core::run::Purpose;
use turnscope_import::{Evaluation, Source};

use super::results::{Arm, Import, Results, Trial, choose};

/// A few bytes can plan any number of trials, and each takes memory.
const MOST_PLANNED_TRIALS: u64 = 1_000_000;

pub fn read(import: &Import, sources: &[Source]) -> Result<Results> {
    let mut sides = Vec::new();
    for (side, (flag, wanted)) in
        [("--baseline", &import.baseline), ("--candidate", &import.candidate)]
            .into_iter()
            .enumerate()
    {
        let source = &sources[side.min(sources.len() - 1)];
        let (mut evaluations, diagnostics) = turnscope_import::evaluations(source)?;
        ensure!(
            !evaluations.is_empty(),
            "{} holds no Inspect, Harbor or promptfoo results",
            source.name()
        );
        ensure!(
            sources.len() == 2 || evaluations.len() > 1,
            "{} holds one configuration; give the candidate's results too",
            source.name()
        );
        let names = evaluations.iter().map(|evaluation| &evaluation.name[..]).collect_vec();
        let chosen = choose(flag, wanted.as_deref(), &names).with_context(|| source.name())?;
        sides.push((evaluations.swap_remove(chosen), diagnostics));
    }
    ensure!(
        sources.len() == 2 || sides[0].0.name != sides[1].0.name,
        "--baseline and --candidate both pick {}; give more of each name",
        sides[0].0.name
    );
    sides
        .iter()
        .flat_map(|(_, diagnostics)| diagnostics)
        .map(ToString::to_string)
        .unique()
        .for_each(|note| (import.tell)(&format!("note: {note}")));

    let trials = sides.iter().flat_map(|(evaluation, _)| &evaluation.trials);
    let scorers = trials
        .clone()
        .flat_map(|trial| &trial.scores)
        .map(|(name, _)| &name[..])
        .unique()
        .collect_vec();
    let scorer = if scorers.is_empty() && import.scorer.is_none() {
        "unscored"
    } else {
        scorers[choose("--scorer", import.scorer.as_deref(), &scorers)?]
    }
    .to_owned();
    // A scorer that gives several values names each after itself and a dot.
    let its_own = scorer.split('.').next().unwrap_or_default();
    let options = sides.iter().filter_map(|(evaluation, _)| {
        evaluation.scorer_options.get(&scorer).or(evaluation.scorer_options.get(its_own))
    });

    ensure!(
        options.clone().all_equal(),
        "the arms were scored with different options of `{scorer}`, {}; score both alike",
        options.format(" and ")
    );
    let graders = sides.iter().map(|(evaluation, _)| graders(evaluation));
    let graders = graders.filter(|names| !names.is_empty());
    ensure!(
        graders.clone().all_equal(),
        "the arms were graded by different models, {}; give both the same grader",
        graders.format(" and ")
    );
    let rates = import.pricing.load()?;
    let arms: Vec<_> = sides
        .into_iter()
        .map(|(evaluation, _)| arm(import, evaluation, &scorer, &rates))
        .try_collect()?;
    let mut costs =
        arms.iter().flat_map(|arm| &arm.trials).filter_map(|trial| trial.metrics.cost.as_ref());
    if rates.currency().is_none() && costs.next().is_some() {
        (import.tell)("note: without --rates, the costs are the harness's own claims");
    } else if costs.any(|cost| cost.lower != cost.upper) {
        (import.tell)(
            "note: some costs are ranges; `turnscope usage INPUT --rates …` says what would \
             settle them",
        );
    }
    Ok(Results {
        arms: arms.try_into().map_err(|_| anyhow!("a study has two arms"))?,
        evaluator: import
            .threshold
            .map_or(scorer.clone(), |threshold| format!("{scorer}>={threshold}")),
        scope: import.assumptions.mark("agent-calls-without-grader"),
    })
}

/// A harness may grade with the model under test unless it is told otherwise.
fn graders(evaluation: &Evaluation) -> String {
    let calls = evaluation.trials.iter().flat_map(|trial| trial.run.calls());
    let grading = calls.filter(|call| call.purpose == Purpose::Evaluation);
    grading.filter_map(|call| call.setting.model.as_deref()).unique().sorted().join(" with ")
}

fn arm(import: &Import, evaluation: Evaluation, scorer: &str, rates: &Rates) -> Result<Arm> {
    let Evaluation { name, trials, planned, unattributed, .. } = evaluation;
    ensure!(
        planned.trials.saturating_mul(planned.tasks.len() as u64) <= MOST_PLANNED_TRIALS,
        "{name} plans over {}; check its number of epochs or attempts",
        counted(MOST_PLANNED_TRIALS, "trial")
    );
    // Spend that no retry explains could be any trial's. A trial that was cut short is taken to
    // have used no more than the others, so it explains none.
    let is_accounted_for = unattributed.is_none()
        || trials.iter().any(|trial| !trial.is_whole && trial.status == Status::Completed);
    if let Some(run) = &unattributed {
        let tokens = counted(run.calls().map(|call| call.tokens.known()).sum::<u64>(), "token");
        (import.tell)(&format!(
            "note: no trial owns {tokens} of {name}, so what the trials that may have spent them \
             used is unknown"
        ));
    }
    let calls = trials
        .iter()
        .flat_map(|trial| trial.run.calls())
        .filter(|call| call.purpose != Purpose::Evaluation);
    let models =
        calls.filter_map(|call| call.setting.model.as_deref()).unique().map(Id::fit).collect();
    let mut pricer = rates.pricer();
    let convert = |mut trial: turnscope_import::Trial| {
        for thread in &mut trial.run.threads {
            thread.calls.retain(|call| call.purpose != Purpose::Evaluation);
        }
        trial.run.assume(import.assumptions);
        let has_usage = trial.run.calls().next().is_some() || !trial.run.refusals.is_empty();
        let mut metrics = Metrics::default();
        let is_known =
            trial.is_whole && has_usage && is_accounted_for && !trial.run.has_false_zero();
        if trial.status.is_cut_short() {
            metrics = PricedRun::new(&trial.run, &mut pricer).metrics_at_least();
        } else if is_known {
            metrics = PricedRun::new(&trial.run, &mut pricer).metrics();
        }
        if is_known && rates.currency().is_none() {
            let reported = |usd| MeasuredCost::reported(usd, Currency::USD, "harness-prices");
            metrics.cost = trial.claimed_usd.and_then(reported);
        }
        metrics = metrics.without_false_zeros();
        metrics.duration_ms = trial.duration_ms.and_then(Quantity::from_f64);
        let score = trial
            .scores
            .iter()
            .find(|(name, _)| name == scorer)
            .map_or(Ok(Outcome::Unknown), |(_, score)| score.outcome(import.threshold));
        let outcome = score.map_err(|score| {
            anyhow!("`{}` scored {score} in {name}; say what passes with --threshold", trial.task)
        })?;
        Ok(Trial {
            task: Id::fit(&trial.task),
            trial: Id::fit(&trial.trial),
            fingerprint: Some(trial.fingerprint),
            status: trial.status,
            outcome,
            metrics,
        })
    };
    let trials = trials.into_iter().map(convert).collect::<Result<_>>()?;
    Ok(Arm {
        name,
        models,
        planned: iproduct!(&planned.tasks, 1..=planned.trials)
            .map(|(task, trial)| (Id::fit(task), Id::fit(&trial.to_string())))
            .collect(),
        trials,
    })
}
