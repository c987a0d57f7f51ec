//! The timing in an accounting report.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::request::Label;
use crate::run::{Activity, Coverage, Declared, Step};
use crate::timing::{busy_ms, critical_path};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Timing {
    pub duration_ms: Option<u64>,
    pub busy_ms: Busy,
    /// The longest chain of dependent events, by summed duration.
    pub critical_path_ms: Option<u64>,
    pub critical_path: Option<Vec<Label>>,
}

/// How long at least one event of each kind was running. The kinds can overlap.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Busy {
    pub model: Option<u64>,
    pub tool: Option<u64>,
    pub wait: Option<u64>,
}

/// What counts as waiting.
#[derive(Clone, Copy)]
pub(super) enum Waiting {
    /// The steps that say that they are.
    AsDeclared,
    /// A log records none, so this was worked out from its prompts, if it shows any.
    ForPrompts(Option<u64>),
}

pub(super) fn of_declared(declared: &Declared) -> Timing {
    let Declared { steps, order, duration_ms, coverage, .. } = declared;
    measure(steps, order.iter().copied(), *duration_ms, *coverage, Waiting::AsDeclared)
}

/// `order` has every step after those that it waits for.
pub(super) fn measure(
    steps: &[Step],
    order: impl Iterator<Item = usize>,
    duration_ms: Option<u64>,
    coverage: Coverage,
    waiting: Waiting,
) -> Timing {
    let mut timing = Timing {
        duration_ms,
        busy_ms: Busy::default(),
        critical_path_ms: None,
        critical_path: None,
    };
    if !coverage.events_complete {
        return timing;
    }
    let busy = |wanted| busy_ms(steps, |activity| activity == wanted);
    let wait = match waiting {
        Waiting::AsDeclared => busy(Activity::Wait),
        Waiting::ForPrompts(length_ms) => length_ms,
    };
    timing.busy_ms = Busy { model: busy(Activity::Model), tool: busy(Activity::Tool), wait };
    if coverage.timing_complete
        && coverage.dependencies_complete
        && let Some(path) = critical_path(steps, order)
    {
        timing.critical_path_ms = Some(path.length_ms);
        timing.critical_path =
            Some(path.steps.iter().map(|&step| Label::fit(&steps[step].id)).collect());
    }
    timing
}
