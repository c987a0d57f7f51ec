//! The order of a run's work, as dependencies that accounting can follow to a critical path.

use foldhash::HashMap;

use crate::accounting::{AccountingRequest, Event, EventKind};
use crate::run::Run;

/// A tool follows the call that chose it, and a call follows the previous call and its tools. A subagent stands in for
/// the tool that started it. Steps that overlap in time did not wait for each other, so they get no edge.
///
/// `request` holds the run's calls in order, each followed by its tools.
pub(super) fn link(run: &Run, request: &mut AccountingRequest) {
    let events = &mut request.events;
    // Each thread's first call and last call, by position among the events.
    let (mut ends, mut next) = (HashMap::default(), 0);
    for thread in &run.threads {
        let (first, mut last) = (next, next);
        for call in &thread.calls {
            (last, next) = (next, next + 1 + call.tools().len());
        }
        ends.insert(&*thread.id, (first, last));
    }
    let mut position = 0;
    for thread in &run.threads {
        let mut before = Vec::new();
        for call in &thread.calls {
            let own = position;
            before.drain(..).for_each(|earlier| depend(events, own, earlier));
            before.push(own);
            for tool in call.tools() {
                position += 1;
                // Only a later thread can have been started here, which also rules out a cycle.
                match tool
                    .spawned
                    .as_deref()
                    .and_then(|id| ends.remove(id))
                    .filter(|&(first, _)| first > position && tool.spawned.as_ref() != Some(&thread.id))
                {
                    Some((first, last)) => {
                        (events[position].kind, events[position].tool) = (EventKind::Container, None);
                        depend(events, first, own);
                        before.push(last);
                    }
                    None => {
                        depend(events, position, own);
                        before.push(position);
                    }
                }
            }
            position += 1;
        }
    }
    request.coverage.dependencies_complete = true;
}

fn depend(events: &mut [Event], later: usize, earlier: usize) {
    if events[earlier].end_ms.zip(events[later].start_ms).is_some_and(|(end, start)| end <= start) {
        let id = events[earlier].id.clone();
        events[later].depends_on.push(id);
    }
}
