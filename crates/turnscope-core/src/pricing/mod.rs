//! The one place where tokens become money.

mod catalog;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Decimal;
use crate::run::Tokens;
pub use catalog::{Card, Catalog, ClassRate, FlatRates};

/// Why a cost is not one exact figure.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    NoRates,
    UnpricedModel,
    MissingInputRate,
    MissingOutputRate,
    MissingCacheReadRate,
    MissingCacheWriteRate,
    FailedCall,
    UnknownInput,
    UnknownOutput,
    ProvisionalOutput,
    UnknownCacheRead,
    UnknownCacheWrite,
    UnknownWriteClass,
    UnknownTier,
    UnknownCharge,
    UnreadableLines,
    UndatedCalls,
    ModelCallsIncomplete,
    ChargesIncomplete,
}

/// Which of a call's tokens a part holds, in the order that they lie in the context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    CacheRead,
    CacheWrite,
    /// Input that is not known to have touched the cache.
    Rest,
    Output,
}

/// The cheapest and dearest rate that could apply, or why there is no telling.
type Range<'c> = Result<(&'c Decimal, &'c Decimal), Cause>;

/// Tokens that are billed alike.
pub struct Part<'c> {
    pub layer: Layer,
    pub tokens: u64,
    range: Range<'c>,
}

impl<'c> Part<'c> {
    pub fn least_rate(&self) -> Option<&'c Decimal> {
        self.range.ok().map(|(lower, _)| lower)
    }

    /// The rate, if it is determined.
    pub fn rate(&self) -> Option<&'c Decimal> {
        self.range.ok().filter(|(lower, upper)| lower == upper).map(|(rate, _)| rate)
    }
}

/// Splits a call's known tokens into parts. `classes` divides the cache write, or is empty.
pub fn parts<'c>(
    tokens: &Tokens,
    classes: &[(&str, u64)],
    card: Option<&'c Card>,
    mut visit: impl FnMut(Part<'c>),
) {
    let exactly = |rate: Option<&'c Decimal>, missing| rate.map(|rate| (rate, rate)).ok_or(missing);
    let read = |card: &'c Card| {
        exactly(card.cache_read_per_million.as_deref(), Cause::MissingCacheReadRate)
    };
    let mut part = |layer, tokens: Option<u64>, range_on: &dyn Fn(&'c Card) -> Range<'c>| {
        if let Some(tokens @ 1..) = tokens {
            let range = card.ok_or(Cause::UnpricedModel).and_then(|card| match &card.at_most {
                Some(dearest) => Ok(widen(range_on(card)?, range_on(dearest)?)),
                None => range_on(card),
            });
            visit(Part { layer, tokens, range });
        }
    };

    part(Layer::CacheRead, tokens.cache_read, &read);
    for &(class, tokens) in classes {
        part(Layer::CacheWrite, Some(tokens), &|card| {
            exactly(card.class_rate(class), Cause::MissingCacheWriteRate)
        });
    }
    if classes.is_empty() {
        part(Layer::CacheWrite, tokens.cache_write, &|card| match card
            .cache_write_per_million
            .as_deref()
        {
            Some(plain) => Ok((plain, plain)),
            None => write_range(card),
        });
    }
    part(Layer::Rest, tokens.input.map(|input| input.saturating_sub(tokens.cached())), &|card| {
        let mut range = exactly(card.input_per_million.as_deref(), Cause::MissingInputRate)?;
        if tokens.cache_read.is_none() {
            range = widen(range, read(card)?);
        }
        if tokens.cache_write.is_none() {
            range = widen(range, write_range(card)?);
        }
        Ok(range)
    });
    part(Layer::Output, tokens.output, &|card| {
        exactly(card.output_per_million.as_deref(), Cause::MissingOutputRate)
    });
}

fn widen<'c>(
    a: (&'c Decimal, &'c Decimal),
    b: (&'c Decimal, &'c Decimal),
) -> (&'c Decimal, &'c Decimal) {
    (a.0.min(b.0), a.1.max(b.1))
}

fn write_range(card: &Card) -> Range<'_> {
    card.write_rates().min().zip(card.write_rates().max()).ok_or(Cause::MissingCacheWriteRate)
}

/// What something cost, as far as that is known. Every amount that may be partly unknown is one of
/// these, until a report writes it out.
#[derive(Clone, Debug, Default)]
pub struct Price {
    /// The sum of the determined parts.
    pub known: Decimal,
    /// The least and most that the parts with a range of rates add to `known`.
    open: Interval,
    /// Some part has no upper limit.
    unbounded: bool,
}

impl Price {
    /// A fee, which may be of unknown size.
    pub fn fee(amount: Option<&Decimal>) -> Self {
        Self {
            known: amount.cloned().unwrap_or_default(),
            unbounded: amount.is_none(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.known += &other.known;
        self.unbounded |= other.unbounded;
        if !other.open.upper.is_zero() {
            self.open.lower += &other.open.lower;
            self.open.upper += &other.open.upper;
        }
    }

    /// The determined parts, and each other at the cheapest rate that it could have had.
    pub fn at_least(&self) -> Decimal {
        &self.known + &self.open.lower
    }

    /// Some part lies between two rates.
    pub fn has_range(&self) -> bool {
        !self.open.upper.is_zero()
    }

    pub fn bounds(&self) -> Option<Interval> {
        (!self.unbounded).then(|| Interval {
            lower: &self.known + &self.open.lower,
            upper: &self.known + &self.open.upper,
        })
    }
}

impl<'a> std::iter::Sum<&'a Price> for Price {
    fn sum<I: Iterator<Item = &'a Price>>(prices: I) -> Self {
        let mut sum = Self::default();
        prices.for_each(|price| sum.add(price));
        sum
    }
}

/// Prices one call, and lists why the price is not exact.
pub fn price(tokens: &Tokens, classes: &[(&str, u64)], card: Option<&Card>) -> (Price, Vec<Cause>) {
    let mut causes = Vec::new();
    causes.extend(tokens.input.is_none().then_some(Cause::UnknownInput));
    causes.extend(tokens.output.is_none().then_some(Cause::UnknownOutput));
    causes.extend(tokens.provisional.then_some(Cause::ProvisionalOutput));
    let mut price = Price { unbounded: !causes.is_empty(), ..Price::default() };
    parts(tokens, classes, card, |part| match (part.range, card) {
        (Ok((lower, upper)), Some(card)) if lower != upper => {
            price.open.lower += &lower.per_million(part.tokens);
            price.open.upper += &upper.per_million(part.tokens);
            if card.at_most.is_some() {
                causes.push(Cause::UnknownTier);
            }
            if part.layer == Layer::CacheWrite
                && classes.is_empty()
                && card.cache_write_per_million.is_none()
            {
                causes.push(Cause::UnknownWriteClass);
            }
            if part.layer != Layer::Rest {
                return;
            }
            let input = card.input_per_million.as_deref();
            if tokens.cache_read.is_none() && card.cache_read_per_million.as_deref() != input {
                causes.push(Cause::UnknownCacheRead);
            }
            if tokens.cache_write.is_none() && card.write_rates().any(|rate| Some(rate) != input) {
                causes.push(Cause::UnknownCacheWrite);
            }
        }
        (Ok((rate, _)), _) => price.known += &rate.per_million(part.tokens),
        (Err(cause), _) => {
            price.unbounded = true;
            causes.push(cause);
        }
    });
    causes.sort_unstable();
    causes.dedup();
    (price, causes)
}

/// A figure that lies between two bounds. They are equal when it is exact.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Interval {
    pub lower: Decimal,
    pub upper: Decimal,
}

impl Interval {
    pub fn exactly(value: Decimal) -> Self {
        Self { lower: value.clone(), upper: value }
    }

    pub fn exact(&self) -> Option<&Decimal> {
        (self.lower == self.upper).then_some(&self.lower)
    }
}

impl<T: std::borrow::Borrow<Interval>> std::iter::Sum<T> for Interval {
    fn sum<I: Iterator<Item = T>>(intervals: I) -> Self {
        intervals.fold(Self::default(), |sum, next| Self {
            lower: &sum.lower + &next.borrow().lower,
            upper: &sum.upper + &next.borrow().upper,
        })
    }
}

/// The causes that a report lists for one call. Without rates no model is singled out as unpriced,
/// and a failed call without any count has one gap, which the user can settle in one way.
pub(crate) fn explain(
    causes: Vec<Cause>,
    has_rates: bool,
    failed: bool,
    tokens: &Tokens,
) -> impl Iterator<Item = Cause> + use<> {
    let failed = failed && tokens.has_no_count();
    let listed =
        causes.into_iter().filter(move |&cause| has_rates || cause != Cause::UnpricedModel);
    itertools::Itertools::dedup(listed.map(move |cause| match cause {
        Cause::UnknownInput | Cause::UnknownOutput if failed => Cause::FailedCall,
        other => other,
    }))
}
