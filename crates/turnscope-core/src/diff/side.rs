//! One side of a diff, added up by model, by item, by run and by prompt.

use std::collections::BTreeMap;

use foldhash::HashMap;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;

use crate::meter::{Layers, Meter, UnitRates};
use crate::profile::{Carried, ItemKey, ItemName, Profiler, Segment};
use crate::prompts::Prompts;
use crate::rates::Rates;
use crate::run::{Call, Diagnostic, Name, Run};
use crate::selection::Scope;

/// So many runs are added up by one worker at a time.
const RUNS_PER_PART: usize = 32;

/// The calls on one side of a diff.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub name: &'a str,
    pub runs: &'a [Run],
    pub scope: &'a Scope,
    pub diagnostics: &'a [Diagnostic],
}

/// Some tokens that are billed alike.
#[derive(Clone, Copy, Default)]
pub struct Billed {
    pub tokens: f64,
    pub cost: f64,
    /// A rate that such tokens have, even if there are none.
    pub listed_rate: f64,
}

#[derive(Clone, Default)]
pub struct ModelSum {
    /// Fresh, read, written, and written for an hour.
    pub input: [Billed; 4],
    pub output: Billed,
}

#[derive(Default)]
pub struct Sums {
    pub calls: f64,
    pub fees: f64,
    /// Of the input, on calls whose price is in doubt.
    pub doubtful_tokens: f64,

    pub models: BTreeMap<Option<Name>, ModelSum>,
    pub items: HashMap<ItemName, f64>,
    pub run_costs: Vec<f64>,
    pub prompt_costs: Vec<f64>,
}

/// How some amounts are spread. The quantiles are by nearest rank.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Spread {
    pub count: usize,
    pub mean: f64,
    pub lower_quartile: f64,
    pub median: f64,
    pub upper_quartile: f64,
}

impl Spread {
    pub fn of(amounts: &[f64]) -> Option<Self> {
        let sorted = amounts.iter().copied().sorted_by(f64::total_cmp).collect_vec();
        let count = sorted.len();
        let quartile = |quarters: usize| sorted[(count * quarters).div_ceil(4) - 1];
        (count > 0).then(|| Self {
            count,
            mean: sorted.iter().sum::<f64>() / count as f64,
            lower_quartile: quartile(1),
            median: quartile(2),
            upper_quartile: quartile(3),
        })
    }
}

impl Billed {
    fn new(tokens: u64, rate: f64) -> Self {
        Self { tokens: tokens as f64, cost: tokens as f64 * rate, listed_rate: rate }
    }

    fn add(&mut self, other: &Self) {
        self.tokens += other.tokens;
        self.cost += other.cost;
        self.listed_rate = self.listed_rate.max(other.listed_rate);
    }

    pub fn rate(&self) -> Option<f64> {
        (self.tokens > 0.0).then(|| self.cost / self.tokens)
    }
}

impl ModelSum {
    fn of(call: &Call, rates: &UnitRates) -> Self {
        let total = call.total();
        let layers = Layers::of(&total);
        Self {
            input: [
                Billed::new(layers.fresh, rates.fresh),
                Billed::new(layers.read, rates.read),
                Billed::new(layers.write, rates.write),
                Billed::new(layers.hour_write, rates.hour_write),
            ],
            output: Billed::new(total.output(), rates.output),
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.input.iter_mut().zip(&other.input).for_each(|(own, more)| own.add(more));
        self.output.add(&other.output);
    }

    pub fn input_tokens(&self) -> f64 {
        self.input.iter().map(|layer| layer.tokens).sum()
    }

    pub fn cost(&self) -> f64 {
        self.input.iter().map(|layer| layer.cost).sum::<f64>() + self.output.cost
    }
}

impl Sums {
    pub fn new(side: &Side, rates: &Rates, fixed: Option<UnitRates>) -> Self {
        let add_up = |meter: &mut Meter, runs: &[Run]| {
            let mut sums = Self::default();
            runs.iter().for_each(|run| sums.add_run(run, meter));
            sums
        };
        // Parts of a fixed size, merged in order, give the same sums on any number of cores.
        let parts = side
            .runs
            .par_chunks(RUNS_PER_PART)
            .map_init(|| Meter::new(rates, side.scope, fixed), add_up);
        parts.collect::<Vec<_>>().into_iter().fold(Self::default(), Self::merge)
    }

    fn add_run<'r>(&mut self, run: &'r Run, meter: &mut Meter) {
        let classes = run.threads.iter().map(|thread| meter.classes(&thread.calls)).collect_vec();
        if classes.iter().flatten().all(|&class| class == Meter::OUTSIDE) {
            return;
        }
        let mut by_prompt: BTreeMap<Option<usize>, f64> = BTreeMap::new();
        let prompts = Prompts::of(run).of_calls.into_iter().flatten();
        for ((call, &class), prompt) in run.calls().zip(classes.iter().flatten()).zip(prompts) {
            if class != Meter::OUTSIDE {
                let rates = meter.rates(class);
                self.calls += call.count().max(call.hides_calls().into()) as f64;
                if rates.is_doubtful {
                    self.doubtful_tokens += call.total().input() as f64;
                }
                self.fees += call.web_searches as f64 * rates.search;
                self.models
                    .entry(call.setting.model.clone())
                    .or_default()
                    .add(&ModelSum::of(call, rates));
                *by_prompt.entry(prompt).or_default() += rates.cost(&call.total());
            }
        }
        self.run_costs.push(by_prompt.values().sum());
        self.prompt_costs.extend(by_prompt.range(Some(0)..).map(|(_, cost)| cost));

        let profiler = Profiler::new(run);
        let mut items: HashMap<ItemKey, f64> = HashMap::default();
        for (thread, classes) in run.threads.iter().zip(&classes) {
            profiler.walk(
                &thread.calls,
                classes,
                &mut |segment: &Segment<'r>, carried: &[Carried]| {
                    let costs = carried.iter().map(|one| meter.rates(one.class).cost(&one.total));
                    *items.entry(segment.key).or_default() += costs.sum::<f64>();
                },
            );
        }
        for (key, cost) in items.into_iter().filter(|&(_, cost)| cost > 0.0) {
            *self.items.entry(key.name()).or_default() += cost;
        }
    }

    fn merge(mut self, other: Self) -> Self {
        self.calls += other.calls;
        self.fees += other.fees;
        self.doubtful_tokens += other.doubtful_tokens;

        other
            .models
            .into_iter()
            .for_each(|(model, sum)| self.models.entry(model).or_default().add(&sum));
        other
            .items
            .into_iter()
            .for_each(|(item, cost)| *self.items.entry(item).or_default() += cost);
        self.run_costs.extend(other.run_costs);
        self.prompt_costs.extend(other.prompt_costs);
        self
    }

    pub fn all_models(&self) -> ModelSum {
        let mut all = ModelSum::default();
        self.models.values().for_each(|model| all.add(model));
        all
    }
}
