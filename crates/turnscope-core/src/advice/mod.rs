//! What to change, over any selection of runs.
//!
//! Each entry says what a cause touched, and where it can, replays the recorded calls under one
//! change. Entries overlap, so nothing adds them up.

mod caches;
mod cause;
mod contexts;
mod controls;
mod examined;
mod findings;
mod items;
mod models;
mod ranking;
mod restart;

use foldhash::HashMap;
use itertools::Itertools;
use rayon::prelude::*;

use crate::Decimal;
pub use crate::caching::Lifetime;
use crate::meter::{Meter, UnitRates};
use crate::rates::Rates;
use crate::run::{Diagnostic, Name, Run};
use crate::selection::{Scope, short_id};
use crate::usage::{Basics, summarize_by};
pub use cause::{AdviceKind, Breach, Cause, Obstacle, Source};
pub use controls::{Controls, ControlsOf};
use examined::Examined;
pub use findings::{Circumstances, Outcome, Replay, Spend, Witness};
use findings::{Findings, InRun};
use items::Items;
pub use ranking::Entry;
pub use restart::Restart;

/// So many runs are examined by one worker at a time.
const RUNS_PER_PART: usize = 32;

pub struct Advice {
    pub basics: Basics,
    /// The most promising first.
    pub entries: Vec<Entry>,
    /// How many lesser entries there are.
    pub entries_left_out: usize,
    /// For the runs that the entries lead to.
    pub short_ids: HashMap<Name, String>,
    /// What the selection cost. `None` if none of it has a price, and the entries' costs only rank.
    whole: Option<f64>,
}

impl Advice {
    pub fn new(
        runs: &[Run],
        scope: &Scope,
        rates: &Rates,
        diagnostics: &[Diagnostic],
        controls_of: ControlsOf,
    ) -> Self {
        let basics = summarize_by(&[], runs, scope, rates, diagnostics).basics;
        let cost = basics.totals.cost.amount.at_least.as_ref().filter(|cost| !cost.is_zero());
        let fixed = cost.is_none().then_some(UnitRates::TYPICAL);
        let selected = runs.iter().filter(|run| run.calls().any(|call| scope.holds_call(call)));
        let by_agent = selected.into_group_map_by(|run| &run.agent);
        let restarts = by_agent
            .into_iter()
            .map(|(agent, runs)| (agent, Restart::measure(runs.into_iter())))
            .collect();
        // Parts of a fixed size, merged in order, give the same sums on any number of cores.
        let parts = runs.par_chunks(RUNS_PER_PART).map_init(
            || Meter::new(rates, scope, fixed),
            |meter, runs| examine(runs, meter, &restarts, controls_of),
        );
        let findings =
            parts.collect::<Vec<_>>().into_iter().fold(Findings::default(), Findings::merge);

        let entries = ranking::rank(findings, &restarts, controls_of);
        let named = entries.iter().flat_map(|entry| &entry.witnesses).map(|witness| &witness.run);
        let short_ids = named
            .unique()
            .map(|id| (id.clone(), short_id(id, runs.iter().map(|run| &run.id))))
            .collect();
        Self { whole: cost.map(Decimal::to_f64), basics, entries, entries_left_out: 0, short_ids }
    }

    pub fn keep_top(&mut self, most: usize) {
        self.entries_left_out += self.entries.len().saturating_sub(most);
        self.entries.truncate(most);
    }

    pub fn is_priced(&self) -> bool {
        self.whole.is_some()
    }

    /// `None` without a price.
    pub fn cost(&self, spend: Spend) -> Option<Decimal> {
        (self.is_priced() && spend.cost > 0.0).then(|| Decimal::rounded(spend.cost))
    }

    /// What the whole selection would have cost. `None` without a price.
    pub fn modeled_cost(&self, outcome: &Outcome) -> Option<Decimal> {
        Some(Decimal::rounded(self.whole? - outcome.saved))
    }
}

fn examine(
    runs: &[Run],
    meter: &mut Meter,
    restarts: &HashMap<&Name, Restart>,
    controls_of: ControlsOf,
) -> Findings {
    let mut findings = Findings::default();
    for run in runs {
        let threads =
            run.threads.iter().filter_map(|thread| Examined::new(thread, meter)).collect_vec();
        if threads.is_empty() {
            continue;
        }
        let mut found = InRun::default();
        let controls = controls_of(&run.agent);
        let items = Items::new(run, controls);
        for thread in &threads {
            let calls = thread.thread.calls.iter().zip(&thread.classes);
            findings.whole +=
                calls.map(|(call, &class)| meter.rates(class).cost(&call.total())).sum::<f64>();
            caches::examine(thread, meter, &mut found);
            contexts::examine(thread, &restarts[&run.agent], meter, &mut found);
            models::examine(thread, run, controls, meter, &mut found);
            items.examine(thread, meter, &mut found, &mut findings);
        }
        findings.add_run(run, found);
    }
    findings
}
