//! From runs to rows.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use turnscope_core::pricing::Tokens;
use turnscope_core::run::{Call, Damage, Name, Run};
use turnscope_core::twins::Witness;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use crate::schema::{CALLS, FILES, GAPS, NO_TIME, Shape, Value};
use crate::{Ledger, Result};

/// For each file, by a hash of its path, a number that changes whenever the file does.
pub type Stamps = HashMap<u64, u64>;

pub struct Sync<'a> {
    pub runs: &'a [Run],
    /// The files that the runs were read from.
    pub stamps: &'a Stamps,
    pub machine: &'a str,
    pub user: Option<&'a str>,
    pub now_ms: i64,
}

fn key(name: &str) -> i64 {
    xxh3_64(name.as_bytes()) as i64
}

fn run_key(run: &Run) -> i64 {
    thread_key(&run.agent, &run.id)
}

fn thread_key(agent: &str, id: &str) -> i64 {
    key(&format!("{agent}\n{id}"))
}

/// Of two copies of a call, the one with more output wins, then a final one, then a log's over telemetry and the
/// one with more counts, then an original over a known copy, and last the one that was synced first.
fn version(call: &Call, now_ms: i64) -> i64 {
    const LATEST: i64 = (1 << 34) - 1;
    let output = call.tokens.output.map_or(0, |output| output + 1).min((1 << 24) - 1) as i64;
    let counts = match call.setting.witness {
        Witness::Log => Shape::counts(call).iter().flatten().count() as i64,
        Witness::Events => 1,
        Witness::Spans => 0,
    };
    output << 39
        | i64::from(!call.tokens.provisional) << 38
        | counts << 35
        | i64::from(!call.is_copy) << 34
        | (LATEST - (now_ms / 250).clamp(0, LATEST))
}

pub(crate) struct Entry<'a> {
    pub id: [i64; 2],
    pub run: &'a Run,
    /// Of its run and its thread.
    keys: [i64; 2],
    pub call: &'a Call,
    pub shape: Shape,
}

impl<'a> Entry<'a> {
    fn new(run: &'a Run, keys: [i64; 2], call: &'a Call, shape: Shape) -> Self {
        let id = match run.has_local_ids {
            true => xxh3_128(format!("{} {} {:?} {:?}", run.id, call.id, call.at_ms, call.tokens.counts()).as_bytes()),
            false => xxh3_128(call.id.as_bytes()),
        };
        // The first half picks the shard, so it must not be negative.
        Self { id: [(id >> 65) as i64, id as i64], run, keys, call, shape: shape.seen_by(call.setting.witness) }
    }

    fn row(&self, sync: &Sync<'a>) -> Vec<Value<'a>> {
        let Self { id, run, keys, call, shape } = *self;
        let calls = if shape.has(Shape::REFUSED) { 1 } else { call.count() as i64 };
        let numbers =
            [id[0], id[1], keys[0], keys[1], call.at_ms.unwrap_or(NO_TIME).max(NO_TIME), shape.0, calls].into_iter();
        let numbers = numbers
            .chain(Shape::counts(call).map(|count| count.unwrap_or(0) as i64))
            .chain([call.web_searches as i64, version(call, sync.now_ms)]);
        let setting = &call.setting;
        let labels =
            [&setting.provider, &setting.model, &setting.service_tier, &setting.branch].map(Option::<Name>::as_deref);
        let texts = labels.into_iter().chain([Some(&*run.id), Some(&run.agent), run.project.as_deref(), sync.user]);
        numbers.map(Value::Number).chain(texts.map(|text| Value::Text(text.unwrap_or_default()))).collect()
    }
}

impl Ledger {
    /// What this machine's files were like when they were last synced.
    pub fn stamps(&self, machine: &str) -> Result<Stamps> {
        let mut stamps = Stamps::default();
        let sql = format!("SELECT file, stamp FROM {} WHERE machine = {}", self.0.latest(&FILES), key(machine));
        self.0.each_row(&sql, |[file, stamp]| stamps.extend([(file.number() as u64, stamp.number() as u64)]))?;
        Ok(stamps)
    }

    /// The files are marked as read last, so that whatever fails, the next sync reads them again.
    pub fn sync(&mut self, sync: &Sync) -> Result<()> {
        let refusals = sync.runs.iter().flat_map(|run| run.refusals.iter().map(move |refusal| (run, refusal)));
        let refusals: Vec<_> = refusals
            .map(|(run, refusal)| {
                (
                    run,
                    Call::new(
                        format!("refused {}", refusal.id),
                        refusal.setting.clone(),
                        refusal.at_ms,
                        Tokens::default(),
                    ),
                )
            })
            .collect();
        let mut entries: Vec<_> = refusals
            .iter()
            .map(|(run, call)| Entry::new(run, [run_key(run); 2], call, Shape(Shape::REFUSED)))
            .collect();
        for (run, run_key) in sync.runs.iter().map(|run| (run, run_key(run))) {
            for thread in &run.threads {
                let keys = [run_key, thread_key(&run.agent, &thread.id)];
                entries.extend(
                    thread
                        .calls
                        .iter()
                        .map(|call| Entry::new(run, keys, call, Shape::of(call, thread.subagent.is_some()))),
                );
            }
        }
        self.adopt_twins(&mut entries)?;
        // Both stores write fastest in the order of their key.
        entries.sort_unstable_by_key(|entry| entry.id);

        let machine = key(sync.machine);
        let numbers = |numbers: &[i64]| numbers.iter().copied().chain([sync.now_ms]).map(Value::Number).collect();
        let mut gaps = self
            .gaps(sync)?
            .into_iter()
            .map(|((file, run), [after, before, records])| numbers(&[file, machine, run, after, before, records]));
        let mut files = sync.stamps.iter().map(|(&file, &stamp)| numbers(&[file as i64, machine, stamp as i64]));
        self.0.write([
            (&CALLS, &mut entries.iter().map(|entry| entry.row(sync))),
            (&GAPS, &mut gaps),
            (&FILES, &mut files),
        ])
    }

    /// By file and run: the times that enclose its unreadable records, and their number.
    fn gaps(&self, sync: &Sync) -> Result<BTreeMap<(i64, i64), [i64; 3]>> {
        let mut gaps = BTreeMap::new();
        for (run, &Damage { after_ms, before_ms, file }) in
            sync.runs.iter().flat_map(|run| run.damage.iter().map(move |damage| (run, damage)))
        {
            let [after, before, records] = gaps.entry((file as i64, run_key(run))).or_insert([i64::MAX, NO_TIME, 0]);
            (*after, *before, *records) =
                (after_ms.unwrap_or(NO_TIME).min(*after), before_ms.unwrap_or(i64::MAX).max(*before), *records + 1);
        }
        let read: HashSet<_> = sync.stamps.keys().map(|&file| file as i64).collect();
        let sql = format!(
            "SELECT file, run_key FROM {} WHERE machine = {} AND records > 0",
            self.0.latest(&GAPS),
            key(sync.machine)
        );
        self.0.each_row(&sql, |[file, run]| {
            if read.contains(&file.number()) {
                gaps.entry((file.number(), run.number())).or_insert([NO_TIME, NO_TIME, 0]);
            }
        })?;
        Ok(gaps)
    }
}
