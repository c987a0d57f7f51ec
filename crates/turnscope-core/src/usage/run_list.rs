//! The runs of a selection, with their titles.

use foldhash::HashMap;
use itertools::Itertools;
use serde::Serialize;

use super::query::Key;
use super::report::{Basics, Figures, UsageReport};
use crate::run::{Name, Run};
use crate::selection::short_id;

#[derive(Serialize)]
pub struct RunList {
    #[serde(flatten)]
    pub basics: Basics,
    /// The dearest first.
    pub runs: Vec<RunRow>,
    /// How many cheaper runs are only in the totals.
    pub runs_left_out: usize,
}

#[derive(Serialize)]
pub struct RunRow {
    pub id: Name,
    /// A start of the id that no other run in the list has.
    pub short_id: String,
    pub title: Option<Name>,
    pub agent: Option<Name>,
    pub project: Option<Name>,
    #[serde(flatten)]
    pub figures: Figures,
}

impl RunList {
    pub const KEYS: [Key; 3] = [Key::Run, Key::Agent, Key::Project];

    /// `usage` is grouped by [`Self::KEYS`], and `runs` are those whose titles are at hand.
    pub fn new(usage: UsageReport, runs: &[Run]) -> Self {
        let titles: HashMap<_, _> =
            runs.iter().filter_map(|run| Some(((&run.id, &run.agent), run.title()?))).collect();
        let listed = usage.groups.iter().filter_map(|group| group.name(Key::Run));
        let ids =
            listed.chain(runs.iter().map(|run| &run.id)).cloned().sorted().dedup().collect_vec();
        let rows = usage.groups.into_iter().filter_map(|group| {
            let id = group.name(Key::Run)?.clone();
            let agent = group.name(Key::Agent).cloned();
            // The ids that share most with it lie next to it.
            let position = ids.partition_point(|other| *other < id);
            let neighbours = ids[position.saturating_sub(1)..].iter().take(3);
            Some(RunRow {
                short_id: short_id(&id, neighbours),
                title: agent
                    .as_ref()
                    .and_then(|agent| titles.get(&(&id, agent)))
                    .map(|&title| title.clone()),
                project: group.name(Key::Project).cloned(),
                figures: group.figures,
                id,
                agent,
            })
        });
        Self { runs: rows.collect(), basics: usage.basics, runs_left_out: 0 }
    }

    pub fn keep_top(&mut self, most: usize) {
        self.runs_left_out += self.runs.len().saturating_sub(most);
        self.runs.truncate(most);
    }
}
