//! Hashes of a prompt's parts, which show where one call's prompt departs from the one before.

use turnscope_core::run::{ByteRange, Region};
use xxhash_rust::xxh3::xxh3_64;

const SHORTEST_STRETCH: usize = 32;

/// `None` is hidden, cut or moving, and differs from nothing.
#[derive(Default)]
pub struct Regions {
    pub tools: Option<u64>,
    pub system: Option<SystemPrint>,
    pub messages: Vec<Option<u64>>,
}

/// A hash for each stretch of a system prompt. The stretches grow, so that there are few.
#[derive(PartialEq)]
pub struct SystemPrint {
    length: usize,
    hashes: Vec<u32>,
}

fn stretches() -> impl Iterator<Item = std::ops::Range<usize>> {
    std::iter::successors(Some(0..SHORTEST_STRETCH), |last| {
        Some(last.end..last.end + (last.end / 4).max(SHORTEST_STRETCH))
    })
}

impl SystemPrint {
    pub fn of(text: &str) -> Self {
        let within = stretches().take_while(|stretch| stretch.start < text.len());
        let hashes = within.map(|stretch| {
            xxh3_64(&text.as_bytes()[stretch.start..stretch.end.min(text.len())]) as u32
        });
        Self { length: text.len(), hashes: hashes.collect() }
    }

    fn first_difference(&self, next: &Self) -> Option<ByteRange> {
        let equal = self.hashes.iter().zip(&next.hashes).take_while(|(own, others)| own == others);
        let stretch = stretches().nth(equal.count())?;
        let until = stretch.end.min(self.length.max(next.length));
        Some(ByteRange { from: stretch.start as u32, until: until as u32 })
    }

    fn is_about_as_long(&self, other: &Self) -> bool {
        self.length.abs_diff(other.length) <= self.length / 10 + SHORTEST_STRETCH
    }
}

impl Regions {
    pub fn first_difference(&self, next: &Self) -> Option<Region> {
        let differ = |a: Option<u64>, b: Option<u64>| a.zip(b).is_some_and(|(a, b)| a != b);
        let message = self.messages.iter().zip(&next.messages).position(|(&a, &b)| differ(a, b));
        let systems =
            self.system.as_ref().zip(next.system.as_ref()).filter(|(own, next)| own != next);
        match systems {
            Some((own, next))
                if message.is_some_and(|index| index < 2) || !own.is_about_as_long(next) =>
            {
                Some(Region::OtherSystem)
            }
            _ if differ(self.tools, next.tools) => Some(Region::Tools),
            Some((own, next)) => Some(Region::System(own.first_difference(next))),
            None => message.map(|index| Region::Message(index as u32 + 1)),
        }
    }
}
