//! Where the wall time went.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::graph::Edges;
use super::request::{AccountingRequest, Event, EventKind};
use crate::request::Label;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Timing {
    pub duration_ms: Option<u64>,
    pub busy_ms: Busy,
    /// The longest chain of dependent events, by summed duration.
    pub critical_path_ms: Option<u64>,
    pub critical_path: Option<Vec<Label>>,
}

/// How long at least one event of each kind was running. The kinds can overlap.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Busy {
    pub model: Option<u64>,
    pub tool: Option<u64>,
    pub wait: Option<u64>,
}

pub(super) fn measure(request: &AccountingRequest, predecessors: &Edges) -> Timing {
    let (events, claims) = (&request.events, request.coverage);
    let busy = |kind| claims.events_complete.then(|| busy(events, |own| own == kind)).flatten();
    let complete = claims.events_complete && claims.timing_complete && claims.dependencies_complete;
    let (critical_path_ms, critical_path) = complete.then(|| critical_path(events, predecessors)).flatten().unzip();
    Timing {
        duration_ms: request.root.map(|root| root.end_ms.get() - root.start_ms.get()),
        busy_ms: Busy { model: busy(EventKind::Model), tool: busy(EventKind::Tool), wait: busy(EventKind::Wait) },
        critical_path_ms,
        critical_path,
    }
}

/// The length of the union of the intervals of some kinds of event.
pub(crate) fn busy(events: &[Event], is_wanted: impl Fn(EventKind) -> bool) -> Option<u64> {
    let mut intervals: Vec<_> =
        events.iter().filter(|event| is_wanted(event.kind)).map(Event::interval).collect::<Option<_>>()?;
    intervals.sort_unstable();
    let (mut length, mut reached) = (0, 0);
    for (start, end) in intervals {
        length += end.saturating_sub(start.max(reached));
        reached = reached.max(end);
    }
    Some(length)
}

fn critical_path(events: &[Event], predecessors: &Edges) -> Option<(u64, Vec<Label>)> {
    let is_work = |&index: &usize| events[index].kind != EventKind::Container;
    let mut lengths = vec![0; events.len()];
    let mut previous = vec![None; events.len()];
    // Ties go by id, so that the order of the events cannot choose the path.
    let rank = |lengths: &[u64], index: usize| (lengths[index], &events[index].id);
    for index in predecessors.order.iter().rev().copied().filter(is_work) {
        let (start, end) = events[index].interval()?;
        let before = predecessors.of(index).iter().copied().filter(is_work);
        if before.clone().any(|earlier| events[earlier].interval().is_none_or(|(_, ended)| ended > start)) {
            return None;
        }
        previous[index] = before.max_by_key(|&earlier| rank(&lengths, earlier));
        lengths[index] = end - start + previous[index].map_or(0, |earlier| lengths[earlier]);
    }
    let last = (0..events.len()).filter(is_work).max_by_key(|&index| rank(&lengths, index));
    let mut path: Vec<_> =
        std::iter::successors(last, |&index| previous[index]).map(|index| events[index].id.clone()).collect();
    path.reverse();
    Some((last.map_or(0, |index| lengths[index]), path))
}
