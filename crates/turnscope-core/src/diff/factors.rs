//! Divides a change in cost among seven factors.
//!
//! A side's cost is a product: its runs, the calls of a run, and what a call costs, which is its
//! input and its output at the rates of a mix of models. Each factor gets its Shapley value: the
//! mean, over every order in which the factors could go from before to after, of what its own step
//! changes. So no order is favoured, and the values add up to the change (Shapley, "A Value for
//! n-Person Games", 1953).

use itertools::Itertools;

use super::side::{Billed, ModelSum, Sums};

words! {
    /// `calls` is for a run, and `context` and `output` for a call. `cache` is how the input was
    /// billed, `model` the mix of models, and `price` one model's own rates, and fees.
    pub enum Factor { Runs, Calls, Context, Output, Cache, Model, Price }
}

/// The value of each factor on one side.
struct Terms {
    runs: f64,
    calls: f64,
    context: f64,
    output: f64,
    fees: f64,
    /// Of the input: fresh, read, written, and written for an hour.
    layer_shares: [f64; 4],
    /// In the same order on both sides.
    models: Vec<ModelTerms>,
}

struct ModelTerms {
    /// Its part of each layer of the input, and of the output.
    layer_mix: [f64; 4],
    output_mix: f64,
    layer_rates: [f64; 4],
    output_rate: f64,
}

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

impl Terms {
    /// What a side does not show is taken from the `other`, so that it makes no change of its own.
    fn new(own: &Sums, other: &Sums) -> Self {
        let runs = own.run_costs.len() as f64;
        let own = if runs == 0.0 { other } else { own };
        let all = own.all_models();
        let others_all = other.all_models();
        let absent = ModelSum::default();
        let names = own.models.keys().merge(other.models.keys()).dedup();
        let models = names.map(|name| {
            let [model, others] = [own, other].map(|side| side.models.get(name).unwrap_or(&absent));
            let input_mix = ratio(model.input_tokens(), all.input_tokens())
                .or(ratio(others.input_tokens(), others_all.input_tokens()));
            let mix = |own: &Billed, all: &Billed| {
                ratio(own.tokens, all.tokens).or(input_mix).unwrap_or(0.0)
            };
            let rate = |own: &Billed, others: &Billed| {
                own.rate().or(others.rate()).unwrap_or(own.listed_rate.max(others.listed_rate))
            };
            ModelTerms {
                layer_mix: std::array::from_fn(|layer| mix(&model.input[layer], &all.input[layer])),
                output_mix: mix(&model.output, &all.output),
                layer_rates: std::array::from_fn(|layer| {
                    rate(&model.input[layer], &others.input[layer])
                }),
                output_rate: rate(&model.output, &others.output),
            }
        });
        let calls = own.calls.max(1.0);
        let cached = if all.input_tokens() > 0.0 { &all } else { &others_all };
        Self {
            runs,
            calls: calls / (own.run_costs.len() as f64).max(1.0),
            context: all.input_tokens() / calls,
            output: all.output.tokens / calls,
            fees: own.fees / calls,
            layer_shares: cached
                .input
                .map(|layer| ratio(layer.tokens, cached.input_tokens()).unwrap_or(0.0)),
            models: models.collect(),
        }
    }
}

/// The cost with each factor from the side that `of` gives it.
fn cost<'t>(of: impl Fn(Factor) -> &'t Terms) -> f64 {
    let mut input_rate = 0.0;
    let mut output_rate = 0.0;
    for (position, mix) in of(Factor::Model).models.iter().enumerate() {
        let prices = &of(Factor::Price).models[position];
        for (layer, share) in of(Factor::Cache).layer_shares.iter().enumerate() {
            input_rate += share * mix.layer_mix[layer] * prices.layer_rates[layer];
        }
        output_rate += mix.output_mix * prices.output_rate;
    }
    let call = of(Factor::Context).context * input_rate
        + of(Factor::Output).output * output_rate
        + of(Factor::Price).fees;
    of(Factor::Runs).runs * of(Factor::Calls).calls * call
}

pub fn shapley_values(before: &Sums, after: &Sums) -> Vec<(Factor, f64)> {
    let earlier = Terms::new(before, after);
    let later = Terms::new(after, before);

    let cost_with = |changed: &[Factor]| {
        cost(|factor| if changed.contains(&factor) { &later } else { &earlier })
    };
    let orders = |length: usize| (1..=length).product::<usize>() as f64;
    let all = Factor::ALL.len();
    let value = |factor: Factor| {
        let others = Factor::ALL.iter().copied().filter(|&other| other != factor);
        let steps = others.powerset().map(|mut changed| {
            let weight = orders(changed.len()) * orders(all - 1 - changed.len()) / orders(all);
            let without = cost_with(&changed);
            changed.push(factor);
            weight * (cost_with(&changed) - without)
        });
        steps.sum()
    };
    Factor::ALL.iter().map(|&factor| (factor, value(factor))).collect()
}
