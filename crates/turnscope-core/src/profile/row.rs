//! A context as a row of segments, and what the calls that carried them paid.
//!
//! Charging every segment on every call would take quadratic time. A call instead leaves a few marks, each saying
//! "everything to the left of here cost this much more for each token", and one sweep settles them all.

use std::collections::BTreeMap;

use super::{Basis, Leaf, Spend};
use crate::Decimal;
use crate::pricing::{Layer, Part};

#[derive(Clone)]
pub struct Segment<'a> {
    pub leaf: Leaf<'a>,
    pub basis: Basis,
    pub tokens: u64,
    /// The position in its thread of the call that first carried it, or for a result, chose its tool. Then that tool's.
    pub origin: (usize, Option<usize>),
    /// It has not been settled before.
    pub is_new: bool,
}

/// For each token: how many calls carried it, read it from the cache and wrote it there, and what they paid.
/// A mark holds a difference, which may be negative.
#[derive(Clone, Default)]
struct Weight {
    counts: [i64; 3],
    rate: Decimal,
    open_rate: Decimal,
}

impl Weight {
    fn add(&mut self, other: &Self, sign: i64) {
        self.counts = std::array::from_fn(|index| self.counts[index] + sign * other.counts[index]);
        for (own, other) in [(&mut self.rate, &other.rate), (&mut self.open_rate, &other.open_rate)] {
            if !other.is_zero() {
                *own = if sign > 0 { &*own + other } else { &*own - other };
            }
        }
    }

    fn over(&self, tokens: u64) -> Spend {
        let [input, cache_read, cache_write] = self.counts.map(|calls| calls as u64 * tokens);
        let (cost, open) = (self.rate.per_million(tokens), self.open_rate.per_million(tokens));
        Spend { input, cache_read, cache_write, cost, open, ..Spend::default() }
    }
}

#[derive(Default)]
pub struct Row<'a> {
    pub segments: Vec<Segment<'a>>,
    length: u64,
    marks: BTreeMap<u64, Weight>,
}

impl<'a> Row<'a> {
    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn push(&mut self, segment: Segment<'a>) {
        self.length += segment.tokens;
        self.segments.extend(Some(segment).filter(|segment| segment.tokens > 0));
    }

    /// Charges one part of a call for the tokens from `start` on. An unknown rate charges no money.
    pub fn charge(&mut self, start: u64, part: &Part) {
        let counts = [true, part.layer == Layer::CacheRead, part.layer == Layer::CacheWrite].map(i64::from);
        let rate = part.cheapest_rate().cloned().unwrap_or_default();
        let weight =
            Weight { counts, open_rate: if part.rate().is_some() { Decimal::ZERO } else { rate.clone() }, rate };
        self.marks.entry(start + part.tokens).or_default().add(&weight, 1);
        if start > 0 {
            self.marks.entry(start).or_default().add(&weight, -1);
        }
    }

    /// Takes the segments from position `from` off the row, and tells `settled` what each has cost so far.
    pub fn settle(&mut self, from: usize, mut settled: impl FnMut(&Segment<'a>, Spend)) -> Vec<Segment<'a>> {
        let mut taken = self.segments.split_off(from);
        let mut weight = Weight::default();
        for segment in taken.iter_mut().rev() {
            let (start, mut spend) = (self.length - segment.tokens, Spend::default());
            while let Some(mark) = self.marks.last_entry().filter(|mark| *mark.key() > start) {
                let (position, step) = mark.remove_entry();
                spend.add(&weight.over(self.length - position));
                self.length = position;
                weight.add(&step, 1);
            }
            spend.add(&weight.over(self.length - start));
            self.length = start;
            settled(segment, spend);
            segment.is_new = false;
        }
        // The marks that were swept still owe for what lies further left.
        if self.length > 0 {
            self.marks.entry(self.length).or_default().add(&weight, 1);
        }
        taken
    }
}
