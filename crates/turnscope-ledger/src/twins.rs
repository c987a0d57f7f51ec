//! Finds the rows that already hold new calls, as another [`Witness`] recorded them.

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use turnscope_core::pricing::Tokens;
use turnscope_core::twins::{self, Sighting, WINDOW_MS, Witness};

use crate::schema::{CALLS, NO_TIME, Shape};
use crate::write::Entry;
use crate::{Ledger, Result};

impl Ledger {
    /// Gives each entry that has a twin the key and the witness of that row. The fuller of the two then replaces the
    /// other, and the next sync of either finds the same row.
    pub(crate) fn adopt_twins(&self, entries: &mut [Entry]) -> Result<()> {
        let mut has_telemetry = entries.iter().any(|entry| entry.shape.witness() != Witness::Log);
        let sql =
            format!("SELECT shape FROM {} WHERE shape >= {} LIMIT 1", self.0.every_version(&CALLS), Shape::EVENTS);
        self.0.each_row(&sql, |[_]| has_telemetry = true)?;
        if !has_telemetry {
            return Ok(());
        }
        let mut held = self.rows_near(entries)?;
        let unknown = (0..entries.len()).filter(|&position| held.remove(&entries[position].id).is_none());
        let by_witness = unknown.into_group_map_by(|&position| entries[position].shape.witness());
        for (witness, positions) in by_witness.into_iter().sorted() {
            let others = held.extract_if(|_, (other, _)| *other != witness).sorted_unstable_by_key(|&(id, _)| id);
            let (rows, known): (Vec<_>, Vec<_>) = others.map(|(id, (other, sighting))| ((id, other), sighting)).unzip();
            let new = positions.iter().map(|&position| sighting(&entries[position])).collect_vec();
            let mut adopted = HashSet::default();
            for [row, twin] in twins::pairs(&known, &new) {
                let (entry, (id, other)) = (&mut entries[positions[twin]], rows[row]);
                (entry.id, entry.shape) = (id, entry.shape.seen_by(other));
                adopted.insert(id);
            }
            let left = rows.into_iter().zip(known).filter(|((id, _), _)| !adopted.contains(id));
            held.extend(left.map(|((id, other), sighting)| (id, (other, sighting))));
        }
        Ok(())
    }

    /// By key, the rows from the time of the entries that have the input count of one.
    fn rows_near(&self, entries: &[Entry]) -> Result<HashMap<[i64; 2], (Witness, Sighting)>> {
        let inputs: HashSet<_> = entries.iter().map(|entry| entry.call.tokens.input).collect();
        let times = entries.iter().map(|entry| entry.call.at_ms.unwrap_or(NO_TIME));
        let (first, last) = times.minmax().into_option().unwrap_or_default();
        let sql = format!(
            "SELECT id, id_rest, run, at_ms, shape, input_tokens, output_tokens FROM {} WHERE at_ms >= {} AND at_ms <= {}",
            self.0.latest(&CALLS),
            first.saturating_sub(WINDOW_MS),
            last.saturating_add(WINDOW_MS)
        );
        let mut rows = HashMap::default();
        self.0.each_row(&sql, |[id, id_rest, run, at_ms, shape, input, output]| {
            let shape = Shape(shape.number());
            let [input, output] = shape.known([input, output]);
            if inputs.contains(&input) {
                let tokens = Tokens { input, output, provisional: shape.has(Shape::PROVISIONAL), ..Tokens::default() };
                let tokens = Some(&tokens).filter(|_| !shape.has(Shape::REFUSED));
                let sighting = Sighting::new(run.label().unwrap_or_default(), Some(at_ms.number()), tokens);
                rows.insert([id.number(), id_rest.number()], (shape.witness(), sighting));
            }
        })?;
        Ok(rows)
    }
}

fn sighting(Entry { run, call, shape, .. }: &Entry) -> Sighting {
    Sighting::new(&run.id, call.at_ms, Some(&call.tokens).filter(|_| !shape.has(Shape::REFUSED)))
}
