//! Puts observations in order, and gathers those of a session and its subagents into one run.

use std::cmp::Reverse;

use foldhash::HashMap;
use itertools::Itertools;

use super::observation::{Observation, Witness};
use crate::roots::Roots;
use crate::run::{Name, Run, Thread};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SessionKey {
    pub agent: Name,
    pub id: Name,
    qualifier: Option<Name>,
}

impl SessionKey {
    fn of(observation: &Observation) -> Self {
        let Observation { run, qualifier, .. } = observation;
        Self { agent: run.agent.clone(), id: run.id.clone(), qualifier: qualifier.clone() }
    }

    fn of_parent(observation: &Observation) -> Option<Self> {
        Some(Self { id: observation.parent.clone()?, ..Self::of(observation) })
    }
}

/// Of two sessions that hold one call, the lesser made it. A fork that keeps its parent's times
/// begins at the same moment, but it states its first totals, or ends, later.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Age {
    is_unplaced: bool,
    is_undated: bool,
    began_ms: Option<i64>,
    first_pause_ms: Option<i64>,
    end_ms: Option<i64>,
    calls: usize,
    id: Name,
}

impl Age {
    fn of(observation: &Observation) -> Self {
        let end_ms = observation.run.calls().last().and_then(|call| call.at_ms);
        Self {
            is_unplaced: observation.is_unplaced,
            is_undated: observation.began_ms.is_none(),
            began_ms: observation.began_ms,
            first_pause_ms: observation.statements.first().and_then(|first| first.at_ms).or(end_ms),
            end_ms,
            calls: observation.run.calls().count(),
            id: observation.run.id.clone(),
        }
    }
}

/// By precedence: the witness that says most, the oldest session, and its fullest observation.
pub fn put_in_order(observations: &mut [Observation]) {
    let session = |one: &Observation| (one.witness, SessionKey::of(one), one.parent.clone());
    let ages = observations.iter().map(|one| (session(one), Age::of(one)));
    let ages = ages.into_grouping_map().min();
    observations.sort_by_cached_key(|one| {
        let age = ages[&session(one)].clone();
        (one.witness, age, Reverse(one.run.calls().count()))
    });
}

/// The runs that some observations make. A run is named by the session that has no parent.
pub struct Placement {
    pub keys: Vec<SessionKey>,
    /// The position among the keys of each observation's run.
    pub runs: Vec<usize>,
}

impl Placement {
    pub fn new(observations: &[Observation]) -> Self {
        let parents = observations
            .iter()
            .rev()
            .filter_map(|one| Some((SessionKey::of(one), SessionKey::of_parent(one)?)));
        let mut roots = Roots::new(parents);
        let mut keys = Vec::new();
        let mut positions = HashMap::default();
        let runs = observations.iter().map(|observation| {
            // Subagents of different sessions may have one id, so each goes by its own parent.
            let start =
                SessionKey::of_parent(observation).unwrap_or_else(|| SessionKey::of(observation));
            *positions.entry(roots.of(&start)).or_insert_with_key(|key| {
                keys.push(key.clone());
                keys.len() - 1
            })
        });
        Self { runs: runs.collect(), keys }
    }

    /// One run for each key, even if it is empty. The observations no longer share any call.
    pub fn gather(&self, observations: Vec<Observation>) -> Vec<Run> {
        let mut parts = vec![Vec::new(); self.keys.len()];
        for (observation, &run) in observations.into_iter().zip(&self.runs) {
            // Most runs have one, and a list would otherwise make room for four.
            if parts[run].is_empty() {
                parts[run].reserve_exact(1);
            }
            parts[run].push(observation);
        }
        self.keys.iter().zip(parts).map(|(key, parts)| gather_run(key, parts)).collect()
    }

    /// Drops the empty runs, and adds its qualifier to the id of each that has a namesake.
    pub fn finish(&self, runs: Vec<Run>) -> Vec<Run> {
        let kept =
            runs.into_iter().zip(&self.keys).filter(|(run, _)| !run.is_empty()).collect_vec();
        let qualified = kept.iter().filter(|(_, key)| key.qualifier.is_some());
        let namesakes = qualified.counts_by(|&(_, key)| (&key.agent, &key.id));
        let name = |(run, key): (Run, &SessionKey)| match &key.qualifier {
            Some(qualifier) if namesakes[&(&key.agent, &key.id)] > 1 => {
                Run { id: format!("{}@{qualifier}", key.id).into(), ..run }
            }
            _ => run,
        };
        kept.into_iter().map(name).collect()
    }
}

fn gather_run(key: &SessionKey, mut parts: Vec<Observation>) -> Run {
    // A run takes its labels from its main session.
    parts.sort_by_key(|part| (part.witness, part.run.id != key.id));
    let first_witness = parts[0].witness;
    let has_several = parts.len() > 1;
    let mut own_threads = 0;
    let mut run = Run { id: key.id.clone(), agent: key.agent.clone(), ..Run::default() };
    let mut positions: HashMap<(Witness, Name), usize> = HashMap::default();
    for Observation { run: mut part, witness, file, .. } in parts {
        run.files.extend(file);
        if run.project.is_none() {
            run.project = part.project.take();
            run.worktree = part.worktree.take();
            run.repository = part.repository;
        }
        run.leaves_out = run.leaves_out.or(part.leaves_out.take());
        let earlier_threads = run.threads.len();
        for mut thread in
            std::mem::take(&mut part.threads).into_iter().filter(|thread| !thread.calls.is_empty())
        {
            if part.id != key.id {
                thread.subagent.get_or_insert_with(|| "subagent".into());
            }
            let position =
                *positions.entry((witness, thread.id.clone())).or_insert(run.threads.len());
            if position < earlier_threads {
                continue_thread(&mut run.threads[position], thread);
            } else {
                if witness != first_witness {
                    thread.id = format!("exported-{}", thread.id).into();
                }
                run.threads.push(thread);
            }
        }
        run.append(part);
        if witness == first_witness {
            own_threads = run.threads.len();
        }
    }
    if has_several {
        // The main thread comes first, the others in the order that they began, and the exported
        // ones last.
        run.threads[..own_threads].sort_by_cached_key(|thread| {
            (thread.subagent.is_some(), thread.calls[0].at_ms, thread.id.clone())
        });
    }
    run
}

/// One thread may lie in several files.
fn continue_thread(thread: &mut Thread, mut rest: Thread) {
    thread.subagent = thread.subagent.take().or(rest.subagent);
    thread.title = thread.title.take().or(rest.title);
    thread.ends_compacted |= rest.ends_compacted;
    thread.calls.append(&mut rest.calls);
    thread.calls.sort_by_key(|call| call.at_ms);
}
