//! Joins new calls to the rows that already hold them, as another [`Witness`] recorded them.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use turnscope_core::twins::{self, Sighting, WINDOW_MS, Witness};

use crate::row::{Entry, Head, Id, Row};
use crate::schema::{CALLS, NO_TIME, Shape};
use crate::{Ledger, Result};

#[derive(Default)]
pub struct Joined<'a> {
    /// Under each joined call's own id, a row that counts nothing and that no later copy of the call can replace.
    pub aliases: Vec<Entry<'a>>,
    pub rows: Vec<Row>,
}

impl Ledger {
    /// Takes the entries that have a twin out of `entries`.
    pub(crate) fn join_twins<'a>(&self, entries: &mut Vec<Entry<'a>>) -> Result<Joined<'a>> {
        let mut has_telemetry = entries.iter().any(|entry| witness(entry) != Witness::Log);
        let table = self.0.every_version(&CALLS);
        self.0.each_row(&format!("SELECT shape FROM {table} WHERE shape >= {} LIMIT 1", Shape::EVENTS), |[_]| {
            has_telemetry = true
        })?;
        if !has_telemetry {
            return Ok(Joined::default());
        }
        let (mut held, mut changed, mut aliases) = (self.rows_near(entries)?, HashSet::default(), Vec::new());
        let mut unknown = Vec::new();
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
            let known = rows.iter().map(|row| sighting(&row.entry())).collect_vec();
            let pairs = twins::pairs(&known, &new.iter().map(sighting).collect_vec());
            for &[row, twin] in &pairs {
                let (row, twin) = (&mut rows[row], new[twin]);
                row.absorb(&twin);
                changed.insert(row.head.id);
                let head = Head { keys: row.head.id, shape: Shape(Shape::ALIAS), version: i64::MAX, ..twin.head };
                aliases.push(Entry { head, ..twin });
            }
            let paired: HashSet<_> = pairs.into_iter().map(|[_, twin]| twin).collect();
            entries.extend((0..new.len()).filter(|position| !paired.contains(position)).map(|position| new[position]));
        }
        Ok(Joined { aliases, rows: held.into_values().filter(|row| changed.contains(&row.head.id)).collect() })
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

fn sighting(Entry { head, run, call, .. }: &Entry) -> Sighting {
    Sighting::new(&run.id, call.at_ms, Some(&call.tokens).filter(|_| !head.shape.has(Shape::REFUSED)))
}
