//! Joins new calls to the rows that already hold them, as another [`Witness`] recorded them.

use foldhash::{HashMap, HashSet};
use itertools::{Itertools, iproduct};
use turnscope_core::twins::{self, Sighting, WINDOW_MS, Witness};

use crate::row::{Entry, Id, Row};
use crate::schema::{CALLS, NO_TIME, Shape};
use crate::{Ledger, Result};

#[derive(Default)]
pub struct Joined<'a> {
    /// Under each joined call's own id, a row that counts nothing.
    pub aliases: Vec<Entry<'a>>,
    pub rows: Vec<Row>,
    /// The calls that may be in no row yet.
    pub new: Vec<Entry<'a>>,
}

impl Ledger {
    /// Leaves in `entries` those that are known to have a row of their own.
    pub(crate) fn join_twins<'a>(&self, entries: &mut Vec<Entry<'a>>) -> Result<Joined<'a>> {
        if !self.has_telemetry(entries)? {
            return Ok(Joined { new: std::mem::take(entries), ..Joined::default() });
        }
        let (mut held, mut changed, mut aliases) = (self.rows_near(entries)?, HashSet::default(), Vec::new());
        let (mut unknown, mut unpaired) = (Vec::new(), Vec::new());
        for entry in std::mem::take(entries) {
            let alias = held.get(&entry.head.id).filter(|row| row.head.shape.has(Shape::ALIAS));
            match held.get_mut(&alias.map_or(entry.head.id, |alias| alias.head.keys)) {
                Some(row) if row.head.shape.witnesses().eq([witness(&entry)]) => entries.push(entry),
                Some(row) => {
                    row.absorb(&entry);
                    changed.insert(row.head.id);
                }
                None => unknown.push(entry),
            }
        }
        for (witness, new) in unknown.into_iter().into_group_map_by(witness).into_iter().sorted_by_key(|group| group.0)
        {
            let lacks_it = |shape: Shape| !shape.has(Shape::ALIAS) && !shape.witnesses().contains(&witness);
            let rows = held.values_mut().filter(|row| lacks_it(row.head.shape));
            let mut rows = rows.sorted_unstable_by_key(|row| row.head.id).collect_vec();
            let pairs = twins::pairs(&sightings(&rows), &new.iter().map(sighting).collect_vec());
            for &[row, twin] in &pairs {
                let (row, twin) = (&mut rows[row], new[twin]);
                row.absorb(&twin);
                changed.insert(row.head.id);
                aliases.push(Entry { head: twin.head.alias_of(row), ..twin });
            }
            let paired: HashSet<_> = pairs.into_iter().map(|[_, twin]| twin).collect();
            unpaired.extend((0..new.len()).filter(|position| !paired.contains(position)).map(|position| new[position]));
        }
        let rows = held.into_values().filter(|row| changed.contains(&row.head.id)).collect();
        Ok(Joined { aliases, rows, new: unpaired })
    }

    /// Joins calls that were just written to twins that another sync wrote meanwhile. That sync may be doing the same,
    /// so it is always the later witness's row that becomes the alias, whoever wrote it.
    pub(crate) fn join_latecomers(&self, written: &[Entry]) -> Result<()> {
        if written.is_empty() || !self.has_telemetry(written)? {
            return Ok(());
        }
        let own: HashSet<_> = written.iter().map(|entry| entry.head.id).collect();
        let mut rows = self.rows_near(written)?.into_values().sorted_unstable_by_key(|row| row.head.id).collect_vec();
        let mut changed = HashSet::default();
        for (later, are_copies_own) in iproduct!([Witness::Events, Witness::Spans], [true, false]) {
            let calls = rows.iter_mut().filter(|row| !row.head.shape.has(Shape::ALIAS));
            let (mut copies, mut originals): (Vec<_>, Vec<_>) =
                calls.partition(|row| own.contains(&row.head.id) == are_copies_own);
            copies.retain(|row| row.head.shape.witnesses().eq([later]));
            originals.retain(|row| row.call.setting.witness < later && !row.head.shape.witnesses().contains(&later));
            for [original, copy] in twins::pairs(&sightings(&originals), &sightings(&copies)) {
                let (original, copy) = (&mut originals[original], &mut copies[copy]);
                original.absorb(&copy.entry());
                copy.head = copy.head.alias_of(original);
                changed.extend([original.head.id, copy.head.id]);
            }
        }
        let changed = rows.iter().filter(|row| changed.contains(&row.head.id)).map(Row::entry);
        let (aliases, joined) = changed.partition(|entry| entry.head.shape.has(Shape::ALIAS));
        self.write_calls(aliases, joined)
    }

    /// Among the entries or in the ledger. Without any, no call has a twin.
    fn has_telemetry(&self, entries: &[Entry]) -> Result<bool> {
        let mut found = entries.iter().any(|entry| witness(entry) != Witness::Log);
        let sql =
            format!("SELECT shape FROM {} WHERE shape >= {} LIMIT 1", self.0.every_version(&CALLS), Shape::EVENTS);
        self.0.each_row(&sql, |[_]| found = true)?;
        Ok(found)
    }

    /// The rows from the time of the entries that have the id or the input count of one.
    fn rows_near(&self, entries: &[Entry]) -> Result<HashMap<Id, Row>> {
        let ids: HashSet<_> = entries.iter().map(|entry| entry.head.id).collect();
        let inputs: HashSet<_> = entries.iter().map(|entry| entry.call.tokens.input).collect();
        let times = entries.iter().map(|entry| entry.call.at_ms.unwrap_or(NO_TIME));
        let (first, last) = times.minmax().into_option().unwrap_or_default();
        // A joined row has the time of one of its records, and two others can lie a window to either side.
        let sql = format!(
            "SELECT {} FROM {} WHERE at_ms >= {} AND at_ms <= {}",
            CALLS.columns().join(", "),
            self.0.latest(&CALLS),
            first.saturating_sub(2 * WINDOW_MS),
            last.saturating_add(2 * WINDOW_MS)
        );
        let mut rows = HashMap::default();
        self.0.each_row(&sql, |values| {
            let row = Row::new(values);
            if ids.contains(&row.head.id) || inputs.contains(&row.call.tokens.input) {
                rows.insert(row.head.id, row);
            }
        })?;
        Ok(rows)
    }
}

fn witness(entry: &Entry) -> Witness {
    entry.call.setting.witness
}

fn sightings(rows: &[&mut Row]) -> Vec<Sighting> {
    rows.iter().map(|row| sighting(&row.entry())).collect()
}

fn sighting(Entry { head, run, call, .. }: &Entry) -> Sighting {
    Sighting::new(&run.id, call.at_ms, Some(&call.tokens).filter(|_| !head.shape.has(Shape::REFUSED)))
}
