//! A coding agent's log and its telemetry record the same calls under other ids, so only one of them may count.

use std::hash::Hash;

use foldhash::HashSet;
use itertools::Itertools;

pub const NOTE: &str =
    "a session is in both a log and an OpenTelemetry export; only the one with more calls is counted";

/// A run, with its ids in any form.
pub struct Session<K> {
    pub id: K,
    pub is_telemetry: bool,
    /// Telemetry may tell of a log's subagent as a session of its own.
    pub threads: Vec<K>,
    pub calls: u64,
}

/// The positions of the sessions to leave out: those with fewer calls, and on a tie the telemetry, which says less.
pub fn redundant<K: Hash + Eq>(sessions: &[Session<K>]) -> HashSet<usize> {
    let (telemetry, logs): (Vec<_>, Vec<_>) = (0..sessions.len()).partition(|&at| sessions[at].is_telemetry);
    let telemetry = telemetry.into_iter().into_group_map_by(|&at| &sessions[at].id);
    let losers = |position: usize| {
        let log = &sessions[position];
        let twins = log.threads.iter().chain([&log.id]).filter_map(|id| telemetry.get(id)).flatten().copied();
        let twins = twins.unique().collect_vec();
        if twins.iter().map(|&twin| sessions[twin].calls).sum::<u64>() > log.calls { vec![position] } else { twins }
    };
    logs.into_iter().flat_map(losers).collect()
}
