//! Finds the spans that record one call, so that it counts once.

use foldhash::{HashMap, HashMapExt};
use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use super::span::{Ending, ModelSpan, Span};
use super::tree::Lineage;

/// How many earlier spans one without an id is held against. Copies start at nearly the same time.
const LOOK_BACK: usize = 32;

/// A model span that may be a copy of another.
pub struct Copy<'a> {
    pub position: usize,
    pub span: &'a Span,
    pub model: &'a ModelSpan,
    /// The instrumentation that wrote it. One instrumentation records a call once.
    pub producer: &'a str,
}

impl Copy<'_> {
    fn counts(&self) -> (Option<u64>, Option<u64>) {
        (self.model.usage.tokens.input, self.model.usage.tokens.output)
    }

    fn has_usage(&self) -> bool {
        !matches!(self.counts(), (None, None)) && self.model.ending != Ending::Refused
    }

    fn is_proved_apart_from(&self, other: &Self) -> bool {
        let id = |copy: &Self| copy.model.response_id.clone().filter(|_| !copy.model.id_is_doubtful);
        id(self).zip(id(other)).is_some_and(|(a, b)| a != b)
    }

    fn encloses(&self, other: &Self) -> bool {
        let (a, b) = (self.span, other.span);
        a.start_ns.is_some() && b.end_ns.is_some() && a.start_ns <= b.start_ns && b.end_ns <= a.end_ns
    }
}

pub struct Matching<'a> {
    /// The copies of each call.
    pub calls: Vec<Vec<&'a Copy<'a>>>,
    /// Model spans around several calls whose counts are not those calls' sum. They are left out.
    pub ambiguous: Vec<&'a Copy<'a>>,
}

/// `copies` are in order of time.
pub fn match_up<'a>(copies: &'a [Copy<'a>], lineages: &[Lineage]) -> Matching<'a> {
    let mut sets = UnionFind::<usize>::new(copies.len());
    let mut by_response = HashMap::with_capacity(copies.len());
    let mut by_span = HashMap::with_capacity(copies.len());
    for (index, copy) in copies.iter().enumerate() {
        if let Some(id) = &copy.model.response_id {
            sets.union(index, *by_response.entry(id).or_insert(index));
        }
        // A sender that got no answer sends the same span again.
        if !copy.span.id.is_empty() {
            sets.union(index, *by_span.entry((&copy.span.trace, &copy.span.id)).or_insert(index));
        }
    }
    let (wrappers, ambiguous) = match_nested(copies, lineages, &by_span, &mut sets);
    if !copies.iter().map(|copy| copy.producer).all_equal() {
        match_overlapping(copies, &mut sets);
    }

    let mut calls: Vec<Vec<_>> = vec![Vec::new(); copies.len()];
    let dropped: foldhash::HashSet<_> = wrappers.iter().chain(&ambiguous).map(|&index| sets.find_mut(index)).collect();
    for (index, copy) in copies.iter().enumerate() {
        let call = sets.find_mut(index);
        if !dropped.contains(&call) {
            calls[call].push(copy);
        }
    }
    calls.retain(|call| !call.is_empty());
    calls.sort_by_key(|call| call[0].position);
    Matching { calls, ambiguous: ambiguous.into_iter().map(|index| &copies[index]).collect() }
}

/// Joins a model span to the model span inside it. Returns those that only wrap several, and the ambiguous ones.
fn match_nested(
    copies: &[Copy],
    lineages: &[Lineage],
    by_span: &HashMap<(&turnscope_core::run::Name, &compact_str::CompactString), usize>,
    sets: &mut UnionFind<usize>,
) -> (Vec<usize>, Vec<usize>) {
    let index_at = |position| copies.binary_search_by_key(&position, |copy| copy.position).ok();
    let first_sent =
        |index: usize| by_span.get(&(&copies[index].span.trace, &copies[index].span.id)).map_or(index, |&first| first);
    let nested = (0..copies.len())
        .filter_map(|index| Some((first_sent(index_at(lineages[copies[index].position].wrapper?)?), index)))
        .filter(|&(_, index)| first_sent(index) == index);
    let (mut wrappers, mut ambiguous) = (Vec::new(), Vec::new());
    for (outer, children) in nested.into_group_map().into_iter().sorted_unstable() {
        let parent = &copies[outer];
        if children.iter().any(|&child| sets.equiv(outer, child)) {
            continue;
        }
        let children: Vec<_> = children.into_iter().unique_by(|&child| sets.find(child)).collect();
        let unproved: Vec<_> =
            children.iter().copied().filter(|&child| !parent.is_proved_apart_from(&copies[child])).collect();
        let sum =
            |count: fn(&Copy) -> Option<u64>| children.iter().filter_map(|&child| count(&copies[child])).sum::<u64>();
        let equal = unproved.iter().find(|&&child| parent.has_usage() && copies[child].counts() == parent.counts());
        match (equal, &unproved[..]) {
            (_, []) => {}
            // An only child with other counts is a conflicting copy, which the merge reports.
            (Some(&child), _) | (None, &[child]) if equal.is_some() || children.len() == 1 => {
                // A wrapper that retried has the usage, and a failed attempt inside it is a request of its own.
                if !parent.has_usage() || copies[child].model.ending == Ending::Answered || copies[child].has_usage() {
                    sets.union(outer, child);
                }
            }
            _ if !parent.has_usage()
                || parent.counts() == (Some(sum(|copy| copy.counts().0)), Some(sum(|copy| copy.counts().1))) =>
            {
                wrappers.push(outer);
            }
            _ => ambiguous.push(outer),
        }
    }
    (wrappers, ambiguous)
}

/// Joins spans of different instrumentations that lack a shared id, end alike, and lie one inside the other in time.
/// They are how a failed request, or a call with hidden content, shows up in two branches.
fn match_overlapping(copies: &[Copy], sets: &mut UnionFind<usize>) {
    let mut producers: HashMap<usize, Vec<&str>> = HashMap::default();
    for (index, copy) in copies.iter().enumerate() {
        let known = producers.entry(sets.find_mut(index)).or_default();
        known.extend((!known.contains(&copy.producer)).then_some(copy.producer));
    }
    let mut alike: HashMap<_, Vec<usize>> = HashMap::default();
    for (index, copy) in copies.iter().enumerate() {
        let counts = copy.has_usage().then(|| copy.counts());
        let earlier = alike.entry((&copy.span.trace, copy.model.ending == Ending::Answered, counts)).or_default();
        let own = sets.find_mut(index);
        let twin = earlier.iter().rev().take(LOOK_BACK).find(|&&other| {
            (copies[other].encloses(copy) || copy.encloses(&copies[other]))
                && !copy.is_proved_apart_from(&copies[other])
                && producers[&sets.find(other)].iter().all(|producer| !producers[&own].contains(producer))
        });
        if let Some(&twin) = twin {
            let both = [&producers[&own][..], &producers[&sets.find(twin)]].concat();
            sets.union(index, twin);
            producers.insert(sets.find(index), both);
        }
        earlier.push(index);
    }
}
