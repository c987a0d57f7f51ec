//! A context as a row of segments, and how often the calls carried them.
//!
//! Charging every segment on every call would take quadratic time. A call instead leaves a few
//! marks, each saying "everything to the left of here was carried once more", and one sweep settles
//! them all.

use std::collections::BTreeMap;

use super::item::{Carried, Segment};
use crate::run::{Tokens, Total};

/// For each token, how many calls had it in each of four stretches that begin at the left end of
/// the row.
#[derive(Clone, Copy, Default)]
struct Weight {
    input: u64,
    read: u64,
    read_or_hour_write: u64,
    read_or_write: u64,
}

impl Weight {
    fn add(&mut self, other: Self, times: u64) {
        self.input += other.input * times;
        self.read += other.read * times;
        self.read_or_hour_write += other.read_or_hour_write * times;
        self.read_or_write += other.read_or_write * times;
    }
}

/// The marks that the calls of one class have left.
struct Layer {
    class: usize,
    /// One of those calls, which shows what counts they know.
    sample: Total,
    marks: BTreeMap<u64, Weight>,
    /// The sum of the marks that the sweep under way has passed.
    swept: Weight,
}

impl Layer {
    fn mark(&mut self, end: u64, weight: Weight) {
        if end > 0 {
            self.marks.entry(end).or_default().add(weight, 1);
        }
    }

    /// Sweeps leftwards from `end` to `start`, and returns what the calls carried in between.
    fn sweep(&mut self, start: u64, end: u64) -> Option<Carried> {
        let mut sum = Weight::default();
        sum.add(self.swept, end - start);
        while let Some(mark) = self.marks.last_entry().filter(|mark| *mark.key() > start) {
            let (position, weight) = mark.remove_entry();
            sum.add(weight, position - start);
            self.swept.add(weight, 1);
        }
        if sum.input == 0 {
            return None;
        }
        let known = &self.sample.tokens;
        let tokens = Tokens {
            input: Some(sum.input),
            cache_read: known.cache_read.and(Some(sum.read)),
            cache_write: known.cache_write.and(Some(sum.read_or_write - sum.read)),
            ..Tokens::ZERO
        };
        let hour_write = self.sample.hour_part().and(Some(sum.read_or_hour_write - sum.read));
        Some(Carried { class: self.class, total: Total { tokens, hour_write, ..Total::default() } })
    }
}

#[derive(Default)]
pub struct Row<'a> {
    pub segments: Vec<Segment<'a>>,
    length: u64,
    layers: Vec<Layer>,
}

impl<'a> Row<'a> {
    pub fn length(&self) -> u64 {
        self.length
    }

    pub fn push(&mut self, segment: Segment<'a>) {
        if segment.tokens > 0 {
            self.length += segment.tokens;
            self.segments.push(segment);
        }
    }

    /// Notes a call that carried the row, as far as its input reaches. From the left lie its cache
    /// reads, its writes for an hour, its other writes, and the rest.
    pub fn charge(&mut self, class: usize, billed: &Total) {
        let position =
            self.layers.iter().rposition(|layer| layer.class == class).unwrap_or_else(|| {
                self.layers.push(Layer {
                    class,
                    sample: *billed,
                    marks: BTreeMap::new(),
                    swept: Weight::default(),
                });
                self.layers.len() - 1
            });
        let layer = &mut self.layers[position];
        let read_end = billed.tokens.cache_read.unwrap_or(0);
        let none = Weight::default();
        layer.mark(billed.input(), Weight { input: 1, ..none });
        layer.mark(read_end, Weight { read: 1, ..none });
        layer.mark(
            read_end + billed.hour_part().unwrap_or(0),
            Weight { read_or_hour_write: 1, ..none },
        );
        layer.mark(billed.tokens.cached(), Weight { read_or_write: 1, ..none });
    }

    /// Takes the segments from position `from` off the row, and tells `settled` how each was
    /// carried so far.
    pub fn settle(
        &mut self,
        from: usize,
        mut settled: impl FnMut(&Segment<'a>, &[Carried]),
    ) -> Vec<Segment<'a>> {
        let mut taken = self.segments.split_off(from);
        let mut carried = Vec::new();
        for segment in taken.iter_mut().rev() {
            let end = self.length;
            self.length -= segment.tokens;
            carried.clear();
            carried
                .extend(self.layers.iter_mut().filter_map(|layer| layer.sweep(self.length, end)));
            settled(segment, &carried);
            segment.is_new = false;
        }
        // The marks that were swept still hold for what lies further left.
        for layer in &mut self.layers {
            let swept = std::mem::take(&mut layer.swept);
            layer.mark(self.length, swept);
        }
        self.layers.retain(|layer| !layer.marks.is_empty());
        taken
    }
}
