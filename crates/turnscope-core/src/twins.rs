//! A coding agent can record one call in its log, as a log event and as a span, each under another id or session. What
//! the three share is the call's counts and, roughly, its time.

use itertools::{EitherOrBoth, Itertools};

use crate::pricing::Tokens;

/// One record may be made as a long reply begins, and another once the tools that it chose have run.
pub const WINDOW_MS: i64 = 15 * 60 * 1000;

/// What recorded a call, from the one that says most about it. Any producer but an agent's telemetry is a `Log`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Witness {
    #[default]
    Log,
    Events,
    Spans,
}

/// A call or a refused request, as one witness saw it.
pub struct Sighting {
    kind: Kind,
    /// `None` unless it is final.
    output: Option<u64>,
    at_ms: i64,
}

/// Without a count to go by, twins must at least be in one run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    WithInput(u64),
    Uncounted { run: String, is_refusal: bool },
}

impl Sighting {
    /// `tokens` is `None` for a refused request.
    pub fn new(run: &str, at_ms: Option<i64>, tokens: Option<&Tokens>) -> Self {
        let uncounted = || Kind::Uncounted { run: run.into(), is_refusal: tokens.is_none() };
        Self {
            kind: tokens.and_then(|tokens| tokens.input).map_or_else(uncounted, Kind::WithInput),
            output: tokens.filter(|tokens| !tokens.provisional).and_then(|tokens| tokens.output),
            at_ms: at_ms.unwrap_or_default(),
        }
    }
}

/// The positions in `known` and `new` of the sightings that are one call. No position is used twice, so calls that
/// only happen to be alike still count as often as the fuller side has them.
pub fn pairs(known: &[Sighting], new: &[Sighting]) -> Vec<[usize; 2]> {
    let (sides, mut pairs) = ([known, new], Vec::new());
    let mut is_taken = sides.map(|side| vec![false; side.len()]);
    // Equal outputs come first. Then an output that is not final, on either side, goes with any.
    for open_side in [None, Some(0), Some(1)] {
        let [left, right] = [0, 1].map(|side| {
            let fits = |one: &Sighting| open_side != Some(side) || one.output.is_none();
            let free = sides[side].iter().enumerate().filter(|&(position, one)| fits(one) && !is_taken[side][position]);
            free.map(|(position, one)| ((&one.kind, one.output.filter(|_| open_side.is_none())), one.at_ms, position))
                .sorted_unstable()
        });
        let joined = left.merge_join_by(right, |(key, at_ms, _), (other_key, other_ms, _)| {
            let is_near = at_ms.abs_diff(*other_ms) <= WINDOW_MS as u64;
            key.cmp(other_key).then(if is_near { std::cmp::Ordering::Equal } else { at_ms.cmp(other_ms) })
        });
        for ((.., one), (.., other)) in joined.filter_map(EitherOrBoth::both) {
            (is_taken[0][one], is_taken[1][other]) = (true, true);
            pairs.push([one, other]);
        }
    }
    pairs
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        /// Two witnesses each miss some calls, and disagree a little on the time.
        #[test]
        fn every_call_that_both_saw_is_paired(calls in prop::collection::vec((0..3u64, 0..3u64, 0..WINDOW_MS, any::<[bool; 3]>()), 0..40)) {
            let seen = |side: usize| {
                let own = calls.iter().enumerate().filter(|(_, call)| call.3[side]);
                own.map(|(number, &(input, output, delay, [.., is_provisional]))| {
                    let counts = Tokens::from_counts([Some(input), Some(output), None, None, None]);
                    let tokens = Tokens { provisional: is_provisional && side == 0, ..counts };
                    Sighting::new("", Some(number as i64 * 3 * WINDOW_MS + delay * side as i64), Some(&tokens))
                })
                .collect_vec()
            };
            prop_assert_eq!(pairs(&seen(0), &seen(1)).len(), calls.iter().filter(|call| call.3[0] && call.3[1]).count());
        }
    }
}
