//! The logs that an agent wrote itself, inside a trial's folder. Harbor's figures are made from
//! those, so the two record the same calls, and the agent's are the fuller record.

use itertools::Itertools;
use turnscope_core::reconcile::reconcile;
use turnscope_core::run::{Call, Run, Thread, Total, total_of};

use crate::evals::common::setting;
use crate::evals::mini_swe_agent;
use crate::observe::observe;
use crate::{Job, Producer, Source, agents, otlp};

/// Those that can run inside a trial.
pub fn producers() -> impl Iterator<Item = &'static Producer> {
    agents::ALL.iter().chain([&otlp::PRODUCER, &mini_swe_agent::PRODUCER])
}

pub fn read(logs: Vec<Source>, job: &Job) -> Vec<Run> {
    let mut by_producer = logs.into_iter().into_group_map_by(|source| source.adopted_as);
    let observations = producers().flat_map(|producer| {
        observe(producer, &by_producer.remove(&Some(producer.name)).unwrap_or_default(), job)
    });
    let reconciled = reconcile(observations.collect(), job.options.unattributed);
    reconciled.notes.into_iter().for_each(|note| job.add(note));
    reconciled.runs
}

/// The trial's run with the agent's own calls in place of Harbor's, unless those say less.
pub fn prefer(harbors: Run, logs: Vec<Source>, configured_model: Option<&str>, job: &Job) -> Run {
    let Some(mut own) = Run::join(read(logs, job)) else { return harbors };
    let is_single = |call: &&Call| call.is_single();
    let own_total = total_of(own.calls());
    let steps = total_of(harbors.calls().filter(is_single));
    if own_total.is_empty() || (!steps.is_empty() && !own.calls().any(|call| is_single(&call))) {
        return harbors;
    }
    // Where Harbor's steps exceed the log that they were made from, it has counted a call twice. So
    // only what its total has beyond both is spend that they missed.
    let total = total_of(harbors.calls());
    let missed = total.beyond(&if steps.input() > own_total.input() { steps } else { own_total });
    let last =
        own.calls().max_by_key(|call| call.at_ms).map(|call| (call.setting.clone(), call.at_ms));
    if let Some((setting, at_ms)) = last
        && missed.input() > 0
    {
        let calls = Vec::from_iter(Call::remainder(
            Total { claimed_usd: None, ..missed },
            format!("{}/unattributed", own.id),
            setting,
            at_ms,
        ));
        own.threads.push(Thread {
            id: "unattributed".into(),
            subagent: None,
            calls,
            ..Thread::default()
        });
    }
    let configured = setting(configured_model);
    for call in own
        .threads
        .iter_mut()
        .flat_map(|thread| &mut thread.calls)
        .filter(|call| call.setting.model.is_none())
    {
        call.setting = configured.clone();
    }
    Run { id: harbors.id, ..own }
}
