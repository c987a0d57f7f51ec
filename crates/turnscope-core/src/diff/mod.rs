//! What changed between two selections of runs: by factor, and by item.

mod factors;
mod side;

use std::cmp::Reverse;

use itertools::Itertools;
use serde::Serialize;

use crate::Decimal;
use crate::meter::UnitRates;
use crate::profile::ItemName;
use crate::rates::Rates;
use crate::request::Version;
use crate::run::Name;
use crate::usage::{Basics, Figures, summarize_by};
pub use factors::Factor;
use side::Sums;
pub use side::{Side, Spread};

/// With more of its input at an unknown price, a side would seem cheaper for what it does not show.
const MOST_DOUBTFUL_SHARE: f64 = 0.1;

words! {
    /// What a diff's amounts are. They are tokens where much of a side has no known price.
    pub enum Unit { Cost, Tokens }
}

#[derive(Clone, Serialize)]
pub struct Diff {
    pub version: Version,
    pub unit: Unit,
    pub before: SideReport,
    pub after: SideReport,
    /// In `cost.at_least`, or in known tokens. Each list adds up to it exactly.
    pub change: Decimal,
    pub factors: Vec<FactorChange>,
    /// The largest change first.
    pub items: Vec<ItemChange>,
    /// The smaller items, where a list was cut short.
    pub other_items: Option<OtherItems>,
}

/// JSON has it as its totals, with the rest beside their fields.
#[derive(Clone)]
pub struct SideReport {
    pub name: String,
    pub basics: Basics,
    pub shape: Shape,
}

/// The figures behind the factors. A mean is null where there is nothing to take it of.
#[derive(Clone, Serialize)]
pub struct Shape {
    pub runs: usize,
    pub calls_a_run: Option<f64>,
    pub input_a_call: Option<f64>,
    pub output_a_call: Option<f64>,
    /// The model with most of the cost, and its share of that.
    pub main_model: Option<Name>,
    pub main_model_share: Option<f64>,
    pub a_run: Option<Spread>,
    pub a_prompt: Option<Spread>,
}

#[derive(Clone, Serialize)]
pub struct FactorChange {
    pub name: Factor,
    pub change: Decimal,
}

#[derive(Clone, Serialize)]
pub struct ItemChange {
    pub path: ItemName,
    pub before: Decimal,
    pub after: Decimal,
    pub change: Decimal,
}

#[derive(Clone, Default, Serialize)]
pub struct OtherItems {
    pub count: usize,
    pub change: Decimal,
}

impl Serialize for SideReport {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            name: &'a str,
            selection: &'a crate::selection::Selection,
            #[serde(flatten)]
            totals: &'a Figures,
            #[serde(flatten)]
            shape: &'a Shape,
            rates: &'a Option<crate::rates::RateSource>,
            diagnostics: &'a [crate::run::Diagnostic],
        }
        let Basics { selection, totals, rates, diagnostics, .. } = &self.basics;
        Json { name: &self.name, selection, totals, shape: &self.shape, rates, diagnostics }
            .serialize(serializer)
    }
}

impl Unit {
    pub fn of(self, totals: &Figures) -> Decimal {
        match self {
            Self::Cost => totals.cost.amount.at_least.clone().unwrap_or_default(),
            Self::Tokens => totals.usage.known_tokens().into(),
        }
    }
}

impl Shape {
    fn of(sums: &Sums) -> Self {
        let mean = |sum: f64, count: f64| (count > 0.0).then(|| sum / count);
        let all = sums.all_models();
        let main = sums.models.iter().max_by(|(_, a), (_, b)| a.cost().total_cmp(&b.cost()));
        Self {
            runs: sums.run_costs.len(),
            calls_a_run: mean(sums.calls, sums.run_costs.len() as f64),
            input_a_call: mean(all.input_tokens(), sums.calls),
            output_a_call: mean(all.output.tokens, sums.calls),
            main_model: main.and_then(|(name, _)| name.clone()),
            main_model_share: main.and_then(|(_, sum)| mean(sum.cost(), all.cost())),
            a_run: Spread::of(&sums.run_costs),
            a_prompt: Spread::of(&sums.prompt_costs),
        }
    }
}

fn size(amount: &Decimal) -> Decimal {
    amount.clone().max(&Decimal::ZERO - amount)
}

/// Gives the largest part what rounding has left over, so that the parts add up to `whole`.
fn settle<'a>(parts: impl Iterator<Item = &'a mut Decimal>, whole: &Decimal) {
    let parts = parts.collect_vec();
    let left = whole - &parts.iter().map(|part| &**part).sum();
    let all: f64 = parts.iter().map(|part| part.to_f64().abs()).sum();
    debug_assert!(left.to_f64().abs() <= 1e-6 * (1.0 + all), "{left:?} is more than rounding");
    if let Some(largest) = parts.into_iter().max_by_key(|part| size(part)) {
        *largest += &left;
    }
}

fn item_changes(before: &Sums, after: &Sums, wholes: [&Decimal; 2]) -> Vec<ItemChange> {
    let paths = before.items.keys().chain(after.items.keys()).unique();
    let paths = paths.sorted_by(|a, b| a.steps().cmp(b.steps()));
    let amount =
        |side: &Sums, path| side.items.get(path).copied().map_or(Decimal::ZERO, Decimal::rounded);
    let mut items = paths
        .map(|path| ItemChange {
            path: path.clone(),
            before: amount(before, path),
            after: amount(after, path),
            change: Decimal::ZERO,
        })
        .collect_vec();
    settle(items.iter_mut().map(|item| &mut item.before), wholes[0]);
    settle(items.iter_mut().map(|item| &mut item.after), wholes[1]);
    items.iter_mut().for_each(|item| item.change = &item.after - &item.before);
    items.sort_by_cached_key(|item| Reverse(size(&item.change)));
    items
}

impl Diff {
    pub fn new(before: Side, after: Side, rates: &Rates) -> Self {
        let basics =
            |side: &Side| summarize_by(&[], side.runs, side.scope, rates, side.diagnostics).basics;
        let (earlier, later) = (basics(&before), basics(&after));
        let sums_at = |fixed| [before, after].map(|side| Sums::new(&side, rates, fixed));
        let is_priced = |sums: &Sums| {
            sums.doubtful_tokens <= sums.all_models().input_tokens() * MOST_DOUBTFUL_SHARE
        };
        let priced = rates.currency().map(|_| sums_at(None));
        let (unit, [sums_before, sums_after]) = match priced {
            Some(sides) if sides.iter().all(is_priced) => (Unit::Cost, sides),
            _ => (Unit::Tokens, sums_at(Some(UnitRates::TOKENS))),
        };
        let [whole_before, whole_after] = [&earlier, &later].map(|basics| unit.of(&basics.totals));
        let change = &whole_after - &whole_before;
        let values = factors::shapley_values(&sums_before, &sums_after).into_iter();
        let mut factors = values
            .map(|(name, change)| FactorChange { name, change: Decimal::rounded(change) })
            .collect_vec();
        settle(factors.iter_mut().map(|factor| &mut factor.change), &change);
        Self {
            version: Version,
            unit,
            items: item_changes(&sums_before, &sums_after, [&whole_before, &whole_after]),
            before: SideReport {
                name: before.name.into(),
                basics: earlier,
                shape: Shape::of(&sums_before),
            },
            after: SideReport {
                name: after.name.into(),
                basics: later,
                shape: Shape::of(&sums_after),
            },
            change,
            factors,
            other_items: None,
        }
    }

    pub fn keep_top(&mut self, most: usize) {
        for item in self.items.drain(most.min(self.items.len())..) {
            let others = self.other_items.get_or_insert_default();
            others.count += 1;
            others.change += &item.change;
        }
    }

    /// The largest first.
    pub fn main_factors(&self) -> impl Iterator<Item = &FactorChange> {
        self.factors.iter().sorted_by_cached_key(|factor| Reverse(size(&factor.change)))
    }
}
