//! What a log's header says of its evaluation.

use turnscope_core::run::{Refusal, Run, Thread};

use crate::read::loose::Loose;

pub const NAME: &str = "inspect";

loose_struct! {
    pub struct Plan {
        eval_id, task_id, run_id, task, created, dataset, config, model_roles, scorers, model,
        model_args
    }
}

pub fn name(id: Loose) -> String {
    id.owned().unwrap_or_else(|| id.0.into())
}

/// A retry has a new `eval_id`, but keeps its `task_id`.
pub fn evaluation_id(plan: &Plan) -> String {
    plan.task_id
        .owned()
        .or(plan.eval_id.owned())
        .unwrap_or_else(|| format!("{}-{}", plan.run_id.word(), plan.task.word()))
}

pub fn run(id: String, plan: &Plan, mut thread: Thread, refusals: Vec<Refusal>) -> Run {
    thread.calls.iter_mut().for_each(|call| call.at_ms = call.at_ms.or(plan.created.time_ms()));
    Run {
        id: id.into(),
        agent: NAME.into(),
        project: plan.task.owned(),
        threads: vec![thread],
        refusals,
        ..Run::default()
    }
}
