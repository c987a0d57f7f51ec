//! Where the wall time went: how long each kind of work was under way, and which chain of steps
//! set the pace.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use crate::run::{Activity, Run, Span, Step};

pub struct CriticalPath {
    pub length_ms: u64,
    /// The positions of its steps, from the first.
    pub steps: Vec<usize>,
}

/// How long at least one of the wanted steps was under way. `None` if one of them has no times.
pub fn busy_ms(steps: &[Step], is_wanted: impl Fn(Activity) -> bool) -> Option<u64> {
    let wanted = steps.iter().filter(|step| is_wanted(step.activity));
    let mut spans: Vec<Span> = wanted.map(|step| step.span).collect::<Option<_>>()?;
    spans.sort_unstable();
    let mut length = 0;
    let mut reached = i64::MIN;
    for span in spans {
        if span.end_ms > reached {
            length += span.end_ms.abs_diff(span.start_ms.max(reached));
            reached = span.end_ms;
        }
    }
    Some(length)
}

/// How long nothing was under way until the user's next message came. Other idle time may be work
/// whose start the log does not show. `None` if it shows no prompt, or a step has no times.
pub fn waiting_ms(run: &Run, steps: &[Step]) -> Option<u64> {
    let main = run.threads.iter().filter(|thread| thread.subagent.is_none());
    let prompted = main.flat_map(|thread| &thread.calls).filter(|call| call.prompt().is_some());
    // A call that has no length has no known start.
    let spans = prompted.filter_map(|call| call.span).filter(|span| span.length_ms() > 0);
    let starts: HashSet<_> = spans.map(|span| span.start_ms).collect();
    let work = steps.iter().filter(|step| step.activity != Activity::Container);
    let mut spans: Vec<Span> = work.map(|step| step.span).collect::<Option<_>>()?;
    spans.sort_unstable();
    let mut reached = spans.first()?.start_ms;
    let mut length = 0;
    for span in spans {
        if span.start_ms > reached && starts.contains(&span.start_ms) {
            length += span.start_ms.abs_diff(reached);
        }
        reached = reached.max(span.end_ms);
    }
    (!starts.is_empty()).then_some(length)
}

/// The longest chain of dependent steps. `order` has every step after those that it waits for.
/// `None` if a step has no times, or began before one that it waits for had ended.
pub fn critical_path(steps: &[Step], order: impl Iterator<Item = usize>) -> Option<CriticalPath> {
    let is_work = |&index: &usize| steps[index].activity != Activity::Container;
    let mut lengths = vec![0; steps.len()];
    let mut previous = vec![None; steps.len()];
    // Ties go by id, so that the order of the steps cannot choose the path.
    let rank = |lengths: &[u64], index: usize| (lengths[index], &steps[index].id);
    for index in order.filter(is_work) {
        let span = steps[index].span?;
        let before = steps[index].after.iter().copied().filter(is_work);
        if !before.clone().all(|earlier| follows(&steps[index], &steps[earlier])) {
            return None;
        }
        previous[index] = before.max_by_key(|&earlier| rank(&lengths, earlier));
        lengths[index] = span.length_ms() + previous[index].map_or(0, |earlier| lengths[earlier]);
    }
    let last = (0..steps.len()).filter(is_work).max_by_key(|&index| rank(&lengths, index));
    let mut path: Vec<_> = std::iter::successors(last, |&index| previous[index]).collect();
    path.reverse();
    Some(CriticalPath { length_ms: last.map_or(0, |index| lengths[index]), steps: path })
}

fn follows(later: &Step, earlier: &Step) -> bool {
    earlier.span.zip(later.span).is_some_and(|(earlier, later)| earlier.end_ms <= later.start_ms)
}

/// The steps of a run, each after those that it waits for.
///
/// A tool follows the call that chose it, and a call follows the previous call and its tools. A
/// subagent stands in for the tool that started it. Steps that overlap in time did not wait for
/// each other.
pub fn steps_of(run: &Run, with_tools: bool) -> Vec<Step<'_>> {
    let mut list = StepList::default();
    let mut unstarted: HashMap<&str, usize> =
        run.threads.iter().enumerate().map(|(index, thread)| (&*thread.id, index)).collect();
    let mut is_begun = vec![false; run.threads.len()];
    for thread in 0..run.threads.len() {
        // Subagents can nest to any depth, so the threads that are under way lie on a stack.
        let mut stack = Vec::new();
        if !std::mem::replace(&mut is_begun[thread], true) {
            stack.push(Cursor::new(thread, Vec::new()));
        }
        while let Some(mut cursor) = stack.pop() {
            let calls = &run.threads[cursor.thread].calls;
            if let Some(subagent) = cursor.subagents.pop() {
                let started = Cursor::new(subagent, Vec::from_iter(cursor.latest_call));
                stack.extend([cursor, started]);
            } else if let Some(call) = calls.get(cursor.next_call) {
                let id = Cow::Borrowed(call.id.as_str());
                let own = list.push(id, Activity::Model, call.span, &cursor.awaited);
                cursor.awaited = vec![own];
                cursor.latest_call = Some(own);
                cursor.next_call += 1;
                let tools = if with_tools { call.tools() } else { &[] };
                for (position, tool) in tools.iter().enumerate() {
                    let id = call.tool_id(position).into();
                    let started = tool.spawned.as_deref().and_then(|id| unstarted.remove(id));
                    match started {
                        Some(subagent) if !is_begun[subagent] => {
                            is_begun[subagent] = true;
                            cursor.subagents.push(subagent);
                            list.push(id, Activity::Container, tool.span, &[]);
                        }
                        _ => cursor.awaited.push(list.push(id, Activity::Tool, tool.span, &[own])),
                    }
                }
                stack.push(cursor);
            } else if let Some(starter) = stack.last_mut() {
                starter.awaited.extend(cursor.latest_call);
            }
        }
    }
    list.0
}

/// How far the steps of one thread have been listed.
struct Cursor {
    thread: usize,
    next_call: usize,
    /// The step of its latest call.
    latest_call: Option<usize>,
    /// The steps that its next call waits for.
    awaited: Vec<usize>,
    /// The threads that its latest call started, and that are still to be listed.
    subagents: Vec<usize>,
}

impl Cursor {
    fn new(thread: usize, awaited: Vec<usize>) -> Self {
        Self { thread, next_call: 0, latest_call: None, awaited, subagents: Vec::new() }
    }
}

#[derive(Default)]
struct StepList<'a>(Vec<Step<'a>>);

impl<'a> StepList<'a> {
    fn push(
        &mut self,
        id: Cow<'a, str>,
        activity: Activity,
        span: Option<Span>,
        awaited: &[usize],
    ) -> usize {
        let mut step = Step { id, activity, span, after: Vec::new() };
        step.after =
            awaited.iter().copied().filter(|&earlier| follows(&step, &self.0[earlier])).collect();
        self.0.push(step);
        self.0.len() - 1
    }
}
