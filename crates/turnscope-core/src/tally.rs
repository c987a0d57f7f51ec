//! Adding up calls so that an unknown never turns into a zero.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Decimal;
use crate::pricing::{Interval, Price, Tokens};
use crate::request::Currency;

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub calls: u64,
    known: [u64; 5],
    unknown_calls: [u64; 5],
    pub price: Price,
}

/// One kind of token, over many calls.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sum {
    /// What the calls are known to have used, at least.
    pub known: u64,
    pub unknown_calls: u64,
    /// `known`, if that is all there is.
    pub total: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct UsageSums {
    /// Includes cache reads and writes.
    pub input_tokens: Sum,
    /// Includes reasoning.
    pub output_tokens: Sum,
    pub cache_read_tokens: Sum,
    pub cache_write_tokens: Sum,
    pub reasoning_tokens: Sum,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    pub currency: Option<Currency>,
    /// The parts whose price is certain. It never stands in for the whole. Null without rates.
    pub known_subtotal: Option<Decimal>,
    /// The subtotal, and each other part at the cheapest rate that it could have had. Null without rates.
    pub at_least: Option<Decimal>,
    /// Null when some part has no upper limit.
    pub bounds: Option<Interval>,
    /// Null unless the bounds meet.
    pub total: Option<Decimal>,
}

/// A cost, with each reason why its total is not known.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "CostWith{G}")]
pub struct Explained<G> {
    #[serde(flatten)]
    pub amount: Cost,
    pub gaps: Vec<G>,
}

impl Tally {
    /// Adds `calls` calls that know the same counts, given as their sum.
    pub fn add(&mut self, calls: u64, tokens: &Tokens, price: &Price) {
        self.calls += calls;
        // A reply that was cut short bounds its output and reasoning from below only.
        let open = [false, tokens.provisional, false, false, tokens.provisional];
        for (field, count) in tokens.counts().into_iter().enumerate() {
            self.known[field] = self.known[field].saturating_add(count.unwrap_or(0));
            if count.is_none() || open[field] {
                self.unknown_calls[field] += calls.max(1);
            }
        }
        self.price.add(price);
    }

    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.known = std::array::from_fn(|field| self.known[field].saturating_add(other.known[field]));
        self.unknown_calls = std::array::from_fn(|field| self.unknown_calls[field] + other.unknown_calls[field]);
        self.price.add(&other.price);
    }

    /// `complete` says that no call is missing.
    pub fn usage(&self, complete: bool) -> UsageSums {
        let [input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens] =
            std::array::from_fn(|field| {
                let (known, unknown_calls) = (self.known[field], self.unknown_calls[field]);
                Sum { known, unknown_calls, total: (complete && unknown_calls == 0).then_some(known) }
            });
        UsageSums { input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, reasoning_tokens }
    }

    /// `complete` says that no call or charge is missing. Without a currency there are no rates, and no figure.
    pub fn cost(&self, currency: Option<&Currency>, complete: bool) -> Cost {
        Cost::new(&self.price, currency, complete)
    }
}

impl Cost {
    pub(crate) fn new(price: &Price, currency: Option<&Currency>, complete: bool) -> Self {
        let bounds = price.bounds().filter(|_| complete && currency.is_some());
        Self {
            currency: currency.cloned(),
            known_subtotal: currency.map(|_| price.known.clone()),
            at_least: currency.map(|_| &price.known + &price.open.0),
            total: bounds.as_ref().and_then(Interval::exact).cloned(),
            bounds,
        }
    }
}

impl UsageSums {
    pub fn known_tokens(&self) -> u64 {
        self.input_tokens.known + self.output_tokens.known
    }

    /// In the order of [`Tokens::FIELDS`].
    pub fn all(&self) -> [Sum; 5] {
        [self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_write_tokens, self.reasoning_tokens]
    }
}
