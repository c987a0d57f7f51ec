//! A period's cost, held to an amount.

use jiff::Timestamp;
use serde::Serialize;

use crate::Decimal;

use crate::selection::Scope;
use crate::tally::Cost;

/// The first hours of a period say nothing of its pace.
const LEAST_ELAPSED_MS: i64 = 86_400_000;

words! {
    /// `unknown` is a cost whose known part is within, and whose whole may not be.
    pub enum Standing { Within, Over, Unknown }
}

#[derive(Clone, Debug, Serialize)]
pub struct Budget {
    pub amount: Decimal,
    pub standing: Standing,
    /// An estimate for the whole period, at the pace of `cost.at_least` so far. Null unless the
    /// period is under way. It decides nothing.
    pub projected: Option<Decimal>,
    /// The part of the cost that the logs show to be a subscription's use.
    pub of_subscriptions: Option<Cost>,
}

impl Budget {
    pub fn new(amount: Decimal, cost: &Cost, scope: &Scope, now: Timestamp) -> Self {
        let Cost { at_least, bounds, .. } = cost;
        let spent = at_least.clone().unwrap_or_default();
        let standing = match bounds {
            _ if spent > amount => Standing::Over,
            Some(bounds) if bounds.upper <= amount => Standing::Within,
            _ => Standing::Unknown,
        };
        Self {
            projected: elapsed_share(scope, now)
                .map(|share| Decimal::rounded(spent.to_f64() / share)),
            of_subscriptions: None,
            amount,
            standing,
        }
    }
}

fn elapsed_share(scope: &Scope, now: Timestamp) -> Option<f64> {
    let length_ms = scope.end_ms()? - scope.first_ms()?;
    let elapsed_ms = now.as_millisecond() - scope.first_ms()?;
    (LEAST_ELAPSED_MS..length_ms)
        .contains(&elapsed_ms)
        .then(|| elapsed_ms as f64 / length_ms as f64)
}
