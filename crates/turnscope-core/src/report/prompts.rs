//! What each of a run's prompts cost.

use itertools::Itertools;
use serde::Serialize;

use crate::priced::{self, PricedRun};
use crate::prompts::Prompts;
use crate::run::Name;
use crate::tally::Cost;

#[derive(Clone, Debug, Serialize)]
pub struct PromptRow {
    /// From 1.
    pub number: usize,
    pub opening: Option<Name>,
    pub model_calls: u64,
    /// The input and output that are known.
    pub tokens: u64,
    pub cost: Cost,
}

pub(super) fn rows(priced: &PricedRun) -> Vec<PromptRow> {
    let Prompts { names, of_calls } = Prompts::of(priced.run);
    let mut calls = of_calls.into_iter().flatten().zip(priced.calls()).into_group_map();
    let rows = names.into_iter().enumerate().map(|(position, name)| {
        let tally = priced::tally(calls.remove(&Some(position)).unwrap_or_default());
        PromptRow {
            number: name.number,
            opening: name.opening,
            model_calls: tally.calls,
            tokens: tally.usage(true).known_tokens(),
            cost: tally.cost(priced.rates.currency(), priced.run.damage.is_empty()),
        }
    });
    rows.collect()
}
