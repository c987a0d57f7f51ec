//! Takes over the rows of a ledger of format 1, as evidence like any other.
//!
//! Doing it again writes the same rows, so it is safe under a kill. The old stamps are not taken
//! over: every file that is still there is read again, and the reconciler counts each call once.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;
use rayon::prelude::*;
use turnscope_core::reconcile::{Observation, Witness};
use turnscope_core::run::{
    Call, Damage, Extent, IdSource, Name, Refusal, Run, Setting, Thread, Tokens,
};
use turnscope_import::{Evidence, FileId, agent_of_service};

use crate::derive;
use crate::error::Result;
use crate::pieces::{self, Author, NewPiece};
use crate::row::Row;
use crate::store::Store;

const NO_TIME: i64 = -1;
/// A count of unreadable records beyond this says nothing more.
const MOST_RECORDS: u64 = 10_000;

table! {
    /// An unknown count is 0 here and an unknown label is empty. `shape` has the flags.
    pub struct OldCall in calls by id, id_rest {
        pub id: u64,
        pub id_rest: u64,
        pub version: i64,
        pub run_key: u64,
        pub thread_key: u64,
        pub at_ms: i64,
        pub shape: i64,
        pub model_calls: u64,
        pub input_tokens: u64,
        pub output_tokens: u64,
        pub cache_read_tokens: u64,
        pub cache_write_tokens: u64,
        pub reasoning_tokens: u64,
        pub hour_write_tokens: u64,
        pub web_searches: u64,
        pub provider: Name,
        pub model: Name,
        pub service_tier: Name,
        pub branch: Name,
        pub run: Name,
        pub agent: Name,
        pub project: Name,
        pub user_label: Name,
    }
}

table! {
    pub struct OldGap in gaps by file, machine, run_key {
        pub file: u64,
        pub machine: u64,
        pub run_key: u64,
        /// The time of the sync.
        pub version: i64,
        pub after_ms: i64,
        pub before_ms: i64,
        pub records: u64,
    }
}

/// The position of each flag among the bits of `shape`.
#[derive(Clone, Copy)]
enum Flag {
    UnknownInput = 0,
    UnknownOutput = 1,
    UnknownCacheRead = 2,
    UnknownCacheWrite = 3,
    UnknownReasoning = 4,
    UnknownHourWrite = 5,
    Provisional = 6,
    Failed = 7,
    Refused = 8,
    Subagent = 9,
    Sum = 10,
    InEvents = 17,
    InSpans = 18,
    InLogToo = 19,
    /// The row only says that another one holds this call.
    Alias = 20,
}

/// What the rows of one observation share.
#[derive(PartialEq, Eq, Hash)]
struct Source {
    run: Name,
    agent: Name,
    witness: Witness,
    project: Option<Name>,
    user: Option<Name>,
}

pub fn copy(old: &dyn Store, new: &dyn Store) -> Result<()> {
    let mut calls = latest(old, |row: &OldCall| ((row.id, row.id_rest), row.version))?;
    calls.retain(|row| !row.has(Flag::Alias));
    calls.sort_unstable_by_key(|row| (row.at_ms, row.id, row.id_rest));
    let gaps = latest(old, |row: &OldGap| ((row.file, row.machine, row.run_key), row.version))?;

    let runs: HashMap<u64, &OldCall> = calls.iter().map(|row| (row.run_key, row)).collect();
    let gaps = gaps
        .iter()
        .filter(|gap| gap.records > 0)
        .map(|gap| gap.piece(runs.get(&gap.run_key).copied()));
    let sources = calls.iter().into_group_map_by(|row| row.source()).into_iter().collect_vec();
    let mut all: Vec<_> =
        sources.into_par_iter().map(|(source, rows)| source.piece(&rows)).collect::<Result<_>>()?;
    all.extend(gaps.collect::<Result<Vec<_>>>()?);
    drop(calls);
    pieces::replace(new, all, Vec::new())?;
    derive::settle(new)
}

/// `identify` gives a row's key and its version.
fn latest<R: Row, K: Eq + std::hash::Hash>(
    store: &dyn Store,
    identify: impl Fn(&R) -> (K, i64),
) -> Result<Vec<R>> {
    let mut rows: HashMap<K, R> = HashMap::default();
    for source in store.old_sources(R::TABLE)? {
        store.each(str::to_owned, &source, |row: R| {
            let (key, version) = identify(&row);
            if rows.get(&key).is_none_or(|known| identify(known).1 < version) {
                rows.insert(key, row);
            }
        })?;
    }
    Ok(rows.into_values().collect())
}

fn label(text: &Name) -> Option<Name> {
    (!text.is_empty()).then(|| text.clone())
}

impl OldCall {
    fn has(&self, flag: Flag) -> bool {
        self.shape >> flag as u8 & 1 == 1
    }

    fn source(&self) -> Source {
        let mut agent = self.agent.clone();
        let witness = if self.has(Flag::InLogToo) {
            Witness::Log
        } else if self.has(Flag::InEvents) {
            Witness::Events
        } else if !self.has(Flag::InSpans) {
            Witness::Log
        } else if let Some(name) = agent_of_service(&agent) {
            agent = name.into();
            Witness::Spans
        } else {
            Witness::Outside
        };
        Source {
            run: self.run.clone(),
            agent,
            witness,
            project: label(&self.project),
            user: label(&self.user_label),
        }
    }

    fn call(&self) -> Call {
        let count = |count: u64, unknown: Flag| (!self.has(unknown)).then_some(count);
        let tokens = Tokens {
            input: count(self.input_tokens, Flag::UnknownInput),
            output: count(self.output_tokens, Flag::UnknownOutput),
            cache_read: count(self.cache_read_tokens, Flag::UnknownCacheRead),
            cache_write: count(self.cache_write_tokens, Flag::UnknownCacheWrite),
            reasoning: count(self.reasoning_tokens, Flag::UnknownReasoning),
            provisional: self.has(Flag::Provisional),
        };
        let setting = Setting {
            provider: label(&self.provider),
            model: label(&self.model),
            service_tier: label(&self.service_tier),
            branch: label(&self.branch),
            ..Setting::default()
        };
        let id = format!("{:016x}{:016x}", self.id, self.id_rest);
        Call {
            id_source: IdSource::OldLedger,
            failed: self.has(Flag::Failed),
            hour_write: count(self.hour_write_tokens, Flag::UnknownHourWrite),
            web_searches: self.web_searches,
            extent: match self.model_calls {
                _ if !self.has(Flag::Sum) => Extent::Single,
                0 => Extent::Remainder,
                calls => Extent::Sum(calls as u32),
            },
            ..Call::new(
                id,
                setting.into(),
                Some(self.at_ms).filter(|&at_ms| at_ms != NO_TIME),
                tokens,
            )
        }
    }
}

impl Source {
    fn piece(self, rows: &[&OldCall]) -> Result<NewPiece> {
        let mut run =
            Run { id: self.run, agent: self.agent, project: self.project, ..Run::default() };
        let mut threads = BTreeMap::new();
        for row in rows {
            let call = row.call();
            if row.has(Flag::Refused) {
                run.refusals.push(Refusal {
                    id: call.id,
                    id_source: call.id_source,
                    setting: call.setting,
                    at_ms: call.at_ms,
                });
                continue;
            }
            let thread =
                threads.entry((row.has(Flag::Subagent), row.thread_key)).or_insert_with(|| {
                    Thread {
                        title: None,
                        ends_compacted: false,
                        id: format!("{:016x}", row.thread_key).into(),
                        subagent: row.has(Flag::Subagent).then(|| "subagent".into()),
                        calls: Vec::new(),
                    }
                });
            thread.calls.push(call);
        }
        run.threads = threads.into_values().collect();
        let observation = Observation { witness: self.witness, ..run.into() };
        // It is no machine's, so no sync retires it.
        NewPiece::new(
            &Evidence::Session(observation.into()),
            None,
            &Author { machine: 0, user: self.user, now_ms: 0 },
        )
    }
}

impl OldGap {
    /// `sample` is a row of its run, unless that has no calls.
    fn piece(&self, sample: Option<&OldCall>) -> Result<NewPiece> {
        let source = sample.map(OldCall::source);
        let damage = |record| Damage {
            after_ms: Some(self.after_ms).filter(|&after_ms| after_ms != NO_TIME),
            // No call in the file can be from after it was synced.
            before_ms: Some(if self.before_ms == NO_TIME {
                self.version
            } else {
                self.before_ms.min(self.version)
            }),
            file: self.file,
            digest: 0,
            record,
        };
        let run = Run {
            id: source.as_ref().map_or_else(
                || format!("{:016x}", self.run_key).into(),
                |source| source.run.clone(),
            ),
            agent: source.map_or_else(|| "unknown".into(), |source| source.agent),
            damage: (0..self.records.min(MOST_RECORDS)).map(damage).collect(),
            ..Run::default()
        };
        let author = Author { machine: self.machine, user: None, now_ms: 0 };
        let file = FileId { path: self.file, node: self.file };
        NewPiece::new(&Evidence::Session(Box::new(run.into())), Some(file), &author)
    }
}
