//! A run with the price of each call, worked out once for everything that is then said about it.

use foldhash::HashSet;

use crate::measurement::{MeasuredCost, Metrics};
use crate::pricing::{self, Cause, Interval, Price};
use crate::rates::{Pricer, Quote, Rates};
use crate::request::{Invalid, Label, Metric};
use crate::run::{Call, Fee, Run};
use crate::tally::{Calls, Tally};

pub struct PricedRun<'r> {
    pub run: &'r Run,
    pub rates: &'r Rates,
    /// The calls of each of the run's threads.
    pub threads: Vec<Vec<PricedCall<'r>>>,
}

pub struct PricedCall<'r> {
    pub call: &'r Call,
    pub quote: Quote,
    /// Of its tokens alone.
    pub token_price: Price,
    /// Why that is not exact.
    pub causes: Vec<Cause>,
}

impl<'r> PricedRun<'r> {
    pub fn new<'p: 'r>(run: &'r Run, pricer: &mut Pricer<'p>) -> Self {
        let rates = pricer.rates();
        let mut price = |call: &'r Call| {
            let quote = pricer.quote_call(call).clone();
            let (token_price, causes) = call.with_write_classes(|classes| {
                pricing::price(&call.tokens, classes, quote.card.as_deref())
            });
            let causes =
                pricing::explain(causes, rates.currency().is_some(), call.failed, &call.tokens)
                    .collect();
            PricedCall { call, quote, token_price, causes }
        };
        let threads =
            run.threads.iter().map(|thread| thread.calls.iter().map(&mut price).collect());
        Self { run, rates, threads: threads.collect() }
    }

    pub fn calls(&self) -> impl Iterator<Item = &PricedCall<'r>> {
        self.threads.iter().flatten()
    }

    /// An id that comes again has its record's number before it, unless the fee may be a copy.
    pub fn declared_fees(&self) -> Result<Vec<Fee>, Invalid> {
        let has_repeats = self.run.has_repeated_records();
        let mut ids = HashSet::default();
        let mut fees = Vec::new();
        for (declared, number) in self.run.declared.iter().zip(1..) {
            self.rates.require_currency_of(&declared.fees, declared.currency.as_ref())?;
            for fee in &declared.fees {
                if ids.insert(&fee.id) {
                    fees.push(fee.clone());
                } else if !has_repeats {
                    fees.push(Fee {
                        id: Label::fit(&format!("{number}/{}", fee.id)),
                        ..fee.clone()
                    });
                }
            }
        }
        Ok(fees)
    }

    /// For a study's record. A cost may be an interval.
    pub fn metrics(&self) -> Metrics {
        let mut tally = tally(self.calls());
        let has_all_calls = self.run.damage.is_empty();
        let fees = self.declared_fees();
        fees.iter().flatten().for_each(|fee| tally.price.add(&Price::fee(fee.amount.as_ref())));
        let is_whole = has_all_calls && self.run.has_all_fees() && fees.is_ok();
        let cost = if is_whole { tally.price.bounds() } else { None };
        tally.metrics(has_all_calls, cost, self.rates.attribution())
    }

    /// What the run is known to have used. It stands for a run that was cut short, of which nothing
    /// more can be known.
    pub fn metrics_at_least(&self) -> Metrics {
        let tally = tally(self.calls());
        let usage = tally.usage(false);
        let seen = |count: u64| Metric::new(count).filter(|count| count.get() > 0);
        let cost = Some(tally.price.at_least())
            .filter(|cost| !cost.is_zero())
            .zip(self.rates.attribution());
        Metrics {
            input_tokens: seen(usage.input_tokens.known),
            output_tokens: seen(usage.output_tokens.known),
            turns: seen(usage.input_tokens.known).and(seen(tally.calls)),
            duration_ms: None,
            cost: cost.and_then(|(cost, attribution)| {
                MeasuredCost::new(Interval::exactly(cost), attribution)
            }),
        }
    }
}

impl PricedCall<'_> {
    /// Of its tokens and its web searches.
    pub fn price(&self) -> Price {
        let mut price = self.token_price.clone();
        if self.call.web_searches > 0 {
            price.add(&Price::fee(self.quote.search_fee(self.call.web_searches).as_ref()));
        }
        price
    }
}

pub(crate) fn tally<'a>(calls: impl IntoIterator<Item = &'a PricedCall<'a>>) -> Tally {
    let mut tally = Tally::default();
    for priced in calls {
        tally.add(Calls::new(priced.call.count()), &priced.call.tokens, &priced.price());
    }
    tally
}
