//! Joins a coding agent's telemetry to its log. Each call counts once, and one that only the telemetry has is added.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use turnscope_core::run::{DiagnosticKind, Run};
use turnscope_core::twins::{self, Sighting, Witness};

use crate::Job;

/// The positions of a run, of its thread unless this is a refusal, and of the call or refusal.
type Place = (usize, Option<usize>, usize);

pub fn join(mut runs: Vec<Run>, job: &Job) -> Vec<Run> {
    if runs.iter().filter_map(witness).all_equal() {
        return runs;
    }
    runs.sort_by_cached_key(witness);
    for later in [Witness::Events, Witness::Spans] {
        let (known_places, known) = sightings(&runs, |witness| witness < later);
        let (new_places, new) = sightings(&runs, |witness| witness == later);
        let pairs = twins::pairs(&known, &new).into_iter().map(|[one, other]| (known_places[one], new_places[other]));
        let copies: HashSet<_> = pairs.map(|(original, copy)| absorb(&mut runs, original, copy)).collect();
        if !copies.is_empty() {
            job.report(DiagnosticKind::Note, "calls that an agent recorded in several ways are counted once".into());
        }
        remove(&mut runs, &copies);
    }
    merge_namesakes(runs)
}

/// As they come from an importer, all of a run's records have the same.
fn witness(run: &Run) -> Option<Witness> {
    let settings = run.calls().map(|call| &call.setting).chain(run.refusals.iter().map(|refusal| &refusal.setting));
    settings.map(|setting| setting.witness).next()
}

fn sightings(runs: &[Run], is_wanted: impl Fn(Witness) -> bool) -> (Vec<Place>, Vec<Sighting>) {
    let mut found = (Vec::new(), Vec::new());
    for (number, run) in runs.iter().enumerate().filter(|(_, run)| witness(run).is_some_and(&is_wanted)) {
        for (thread, calls) in run.threads.iter().map(|thread| &thread.calls).enumerate() {
            found.extend(calls.iter().enumerate().map(|(position, call)| {
                ((number, Some(thread), position), Sighting::new(&run.id, call.at_ms, Some(&call.tokens)))
            }));
        }
        let refusals = run.refusals.iter().map(|refusal| Sighting::new(&run.id, refusal.at_ms, None));
        found.extend(refusals.enumerate().map(|(position, sighting)| ((number, None, position), sighting)));
    }
    found
}

/// Gives the original the copy's counts where they are fuller, and returns the copy's place.
fn absorb(runs: &mut [Run], original: Place, copy: Place) -> Place {
    if let (Ok([own, other]), Some(own_thread), Some(other_thread)) =
        (runs.get_disjoint_mut([original.0, copy.0]), original.1, copy.1)
    {
        own.threads[own_thread].calls[original.2].absorb(&other.threads[other_thread].calls[copy.2]);
    }
    copy
}

fn remove(runs: &mut Vec<Run>, places: &HashSet<Place>) {
    fn keep_others<T>(items: &mut Vec<T>, is_removed: impl Fn(usize) -> bool) {
        let mut positions = 0..;
        items.retain(|_| !positions.next().is_some_and(&is_removed));
    }
    for (number, run) in runs.iter_mut().enumerate() {
        for (index, thread) in run.threads.iter_mut().enumerate() {
            keep_others(&mut thread.calls, |position| places.contains(&(number, Some(index), position)));
        }
        keep_others(&mut run.refusals, |position| places.contains(&(number, None, position)));
        run.threads.retain(|thread| !thread.calls.is_empty());
    }
    runs.retain(|run| !run.is_empty());
}

/// What is left of a session's telemetry goes into its log's run, in threads of its own.
fn merge_namesakes(runs: Vec<Run>) -> Vec<Run> {
    let (mut merged, mut positions) = (Vec::<Run>::new(), HashMap::default());
    for mut run in runs {
        let position = *positions.entry((run.id.clone(), run.agent.clone())).or_insert(merged.len());
        match merged.get_mut(position).filter(|_| witness(&run) != Some(Witness::Log)) {
            Some(first) => {
                run.threads.iter_mut().for_each(|thread| thread.id = format!("exported-{}", thread.id).into());
                first.append(run);
            }
            None => merged.push(run),
        }
    }
    merged
}
