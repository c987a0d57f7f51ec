//! Exact decimal numbers, for money, rates, durations and percentages.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Sub};

use bigdecimal::BigDecimal;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A number that adds, subtracts and multiplies without rounding. It rounds once, in
/// [`Decimal::to_f64`].
#[derive(Clone, Debug)]
pub struct Decimal(Repr);

/// Nearly every real figure fits `Small`, which never allocates. `Big` keeps the rest exact, such
/// as 1e12 + 5e-324.
#[derive(Clone, Debug)]
enum Repr {
    Small { units: i128, scale: u32 },
    Big(Box<BigDecimal>),
}

const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// Doubles hold every integer below this.
const EXACT_INTEGERS: u128 = 1 << 53;

impl Decimal {
    pub const ZERO: Self = Self::new(0, 0);
    pub const ONE: Self = Self::new(1, 0);

    /// `units` × 10^-`scale`.
    pub const fn new(units: i128, scale: u32) -> Self {
        Self(Repr::Small { units, scale })
    }

    /// The shortest decimal that reads back as `value`, so 0.1 is one tenth. `None` if it is not
    /// finite.
    pub fn from_f64(value: f64) -> Option<Self> {
        if value.fract() == 0.0 && value.abs() < EXACT_INTEGERS as f64 {
            return Some(Self::new(i128::from(value as i64), 0));
        }
        let mut buffer = zmij::Buffer::new();
        let text = buffer.format(value);
        let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
        let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
        match u32::try_from(places as i64 - exponent.parse::<i64>().ok()?) {
            Ok(scale) if value.is_finite() => {
                let digits = mantissa.bytes().filter(u8::is_ascii_digit);
                let units = digits.fold(0, |units, digit| units * 10 + i128::from(digit - b'0'));
                Some(Self::new(if value < 0.0 { -units } else { units }, scale))
            }
            _ => text.parse().ok().map(Self::from_big),
        }
    }

    /// To the nearest billionth, which drops the noise of floating point. Zero if it is not finite.
    pub fn rounded(value: f64) -> Self {
        Self::new(if value.is_finite() { (value * 1e9).round() as i128 } else { 0 }, 9)
    }

    /// The nearest double.
    pub fn to_f64(&self) -> f64 {
        self.ratio(&Self::ONE).unwrap_or(f64::INFINITY)
    }

    /// The double nearest to `self / divisor`, or `None` if there is no finite one.
    pub fn ratio(&self, divisor: &Self) -> Option<f64> {
        if divisor.is_zero() {
            return None;
        }
        let quick = self.aligned(divisor).and_then(|(a, b, _)| {
            let size = divide(a.unsigned_abs(), b.unsigned_abs())?;
            Some(if a != 0 && (a < 0) != (b < 0) { -size } else { size })
        });
        let slow =
            || (self.big().as_ref() / divisor.big().as_ref()).to_scientific_notation().parse().ok();
        quick.or_else(slow).filter(|quotient: &f64| quotient.is_finite())
    }

    pub fn is_zero(&self) -> bool {
        match &self.0 {
            Repr::Small { units, .. } => *units == 0,
            Repr::Big(_) => *self == Self::ZERO,
        }
    }

    /// What `tokens` cost, when `self` is a rate for each million.
    pub fn per_million(&self, tokens: u64) -> Self {
        self * &Self::new(tokens.into(), 6)
    }

    fn from_big(value: BigDecimal) -> Self {
        Self(Repr::Big(Box::new(value)))
    }

    fn big(&self) -> Cow<'_, BigDecimal> {
        match &self.0 {
            Repr::Small { units, scale } => {
                Cow::Owned(BigDecimal::new((*units).into(), (*scale).into()))
            }
            Repr::Big(value) => Cow::Borrowed(value),
        }
    }

    fn small(&self) -> Option<(i128, u32)> {
        match self.0 {
            Repr::Small { units, scale } => Some((units, scale)),
            Repr::Big(_) => None,
        }
    }

    /// Both numbers as units of one scale, if they fit.
    fn aligned(&self, other: &Self) -> Option<(i128, i128, u32)> {
        let (a, a_scale) = self.small()?;
        let (b, b_scale) = other.small()?;
        let widen = |units: i128, by: u32| units.checked_mul(*POWERS_OF_TEN.get(by as usize)?);
        match a_scale.cmp(&b_scale) {
            Ordering::Equal => Some((a, b, a_scale)),
            Ordering::Less => Some((widen(a, b_scale - a_scale)?, b, b_scale)),
            Ordering::Greater => Some((a, widen(b, a_scale - b_scale)?, a_scale)),
        }
    }
}

/// `a / b`, correctly rounded, where 128 bits are enough for that.
fn divide(a: u128, b: u128) -> Option<f64> {
    if a == 0 {
        return Some(0.0);
    }
    if a < EXACT_INTEGERS && b < EXACT_INTEGERS {
        return Some(a as u64 as f64 / b as u64 as f64);
    }
    let shift = a.leading_zeros();
    let quotient = (a << shift) / b;
    let remainder = (a << shift) % b;
    // With two bits to spare below the mantissa, a set last bit stands for the remainder and breaks
    // ties rightly.
    (quotient >= EXACT_INTEGERS << 2)
        .then(|| (quotient | u128::from(remainder != 0)) as f64 / (1u128 << shift) as f64)
}

impl Default for Decimal {
    fn default() -> Self {
        Self::ZERO
    }
}

impl From<u64> for Decimal {
    fn from(value: u64) -> Self {
        Self::new(value.into(), 0)
    }
}

impl Add for &Decimal {
    type Output = Decimal;
    fn add(self, other: Self) -> Decimal {
        let small = self
            .aligned(other)
            .and_then(|(a, b, scale)| Some(Decimal::new(a.checked_add(b)?, scale)));
        small.unwrap_or_else(|| Decimal::from_big(self.big().as_ref() + other.big().as_ref()))
    }
}

impl Sub for &Decimal {
    type Output = Decimal;
    fn sub(self, other: Self) -> Decimal {
        let small = self
            .aligned(other)
            .and_then(|(a, b, scale)| Some(Decimal::new(a.checked_sub(b)?, scale)));
        small.unwrap_or_else(|| Decimal::from_big(self.big().as_ref() - other.big().as_ref()))
    }
}

impl Mul for &Decimal {
    type Output = Decimal;
    fn mul(self, other: Self) -> Decimal {
        let both = self.small().zip(other.small());
        let small = both
            .and_then(|(a, b)| Some(Decimal::new(a.0.checked_mul(b.0)?, a.1.checked_add(b.1)?)));
        small.unwrap_or_else(|| Decimal::from_big(self.big().as_ref() * other.big().as_ref()))
    }
}

impl AddAssign<&Decimal> for Decimal {
    fn add_assign(&mut self, other: &Decimal) {
        if !other.is_zero() {
            *self = &*self + other;
        }
    }
}

impl<'a> Sum<&'a Decimal> for Decimal {
    fn sum<I: Iterator<Item = &'a Decimal>>(values: I) -> Self {
        values.fold(Self::ZERO, |sum, value| &sum + value)
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        self.aligned(other).map_or_else(|| self.big().cmp(&other.big()), |(a, b, _)| a.cmp(&b))
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Decimal {}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let value = match self.small() {
            Some((units, 0)) if units.unsigned_abs() < EXACT_INTEGERS => {
                return serializer.serialize_i64(units as i64);
            }
            _ => self.to_f64(),
        };
        // Equal numbers give equal bytes, whatever scale the arithmetic left them in.
        if value == value as i64 as f64 && value.abs() < EXACT_INTEGERS as f64 {
            serializer.serialize_i64(value as i64)
        } else {
            serializer.serialize_f64(value)
        }
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_f64(f64::deserialize(deserializer)?)
            .ok_or_else(|| serde::de::Error::custom("not a finite number"))
    }
}

impl JsonSchema for Decimal {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Decimal".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({"type": "number"})
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn exact(value: f64) -> Decimal {
        Decimal::from_f64(value).unwrap()
    }

    #[test]
    fn tenths_add_exactly_and_tiny_amounts_are_not_lost() {
        assert_eq!(&exact(0.1) + &exact(0.2), exact(0.3));
        assert!(&exact(1e12) + &exact(5e-324) > exact(1e12));
        assert_eq!(exact(1e12).ratio(&exact(5e-324)), None);
        assert_eq!(Decimal::from_f64(f64::NAN), None);
    }

    fn doubles() -> impl Strategy<Value = f64> {
        prop_oneof![
            -1e12..1e12,
            -1.0..1.0,
            (0..1_000_000).prop_map(|n| f64::from(n) / 1e4),
            prop::num::f64::NORMAL
        ]
    }

    proptest! {
        #![proptest_config(
            ProptestConfig {
                rng_seed: prop::test_runner::RngSeed::Fixed(1),
                cases: 2000,
                ..Default::default()
            }
        )]

        #[test]
        fn the_small_form_agrees_with_the_big_one(a in doubles(), b in doubles()) {
            let x = exact(a);
            let y = exact(b);
            let big = |value: f64| Decimal::from_big(format!("{value:e}").parse().unwrap());
            let p = Decimal::from_big(x.big().into_owned());
            let q = Decimal::from_big(y.big().into_owned());
            prop_assert_eq!(x.to_f64(), a);
            prop_assert_eq!(x.to_f64(), big(a).to_f64());
            prop_assert_eq!((&x + &y, &x - &y, &x * &y), (&p + &q, &p - &q, &p * &q));
            prop_assert_eq!((x.ratio(&y), x.cmp(&y)), (p.ratio(&q), a.total_cmp(&b)));
        }
    }
}
