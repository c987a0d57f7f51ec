//! A run's profile with its prices. The items add up exactly to the known tokens and known cost.

use std::cmp::Reverse;

use foldhash::HashMap;
use itertools::Itertools;
use serde::Serialize;

use crate::Decimal;
use crate::aggregate::{Grade, RateKey, Tier};
use crate::lookups::UsePlace;
use crate::priced::{PricedCall, PricedRun};
use crate::pricing::Price;
use crate::profile::{Basis, Carried, ItemKey, ItemName, Kind, Profiler, Segment, Shrinkage};
use crate::run::ThreadName;

#[derive(Clone, Debug, Serialize)]
pub struct Profile {
    /// The costliest first.
    pub items: Vec<Item>,
    /// The calls at which a context became smaller without a compaction.
    pub shrinks: Vec<Shrink>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Item {
    pub path: ItemPath,
    pub kind: Kind,
    /// Summed over every call that carried the item.
    pub tokens: u64,
    /// The known cost of those tokens. Null without rates.
    pub cost: Option<Decimal>,
    /// `cost`, and the tokens whose rate is not certain at the cheapest that it could be.
    pub at_least: Option<Decimal>,
    /// The least certain among its parts.
    pub basis: Basis,
    /// Its size, summed over the times that it was added.
    pub added_tokens: u64,
    pub times_added: u64,
    /// The call that first carried it or, for a result, chose its tool.
    pub first_call_id: String,
}

/// Where an item lies in its run. JSON has it as the list of its [`steps`](Self::steps).
#[derive(Clone, Debug)]
pub struct ItemPath {
    pub thread: ThreadName,
    pub name: ItemName,
}

#[derive(Clone, Debug, Serialize)]
pub struct Shrink {
    pub call_id: String,
    pub tokens: u64,
}

impl ItemPath {
    /// The thread, the kind, and what lies below that.
    pub fn steps(&self) -> Vec<String> {
        std::iter::once(self.thread.to_string())
            .chain(self.name.steps().map(String::from))
            .collect()
    }
}

impl Profile {
    /// Each item added up over the threads, the costliest first. Its path is that of its largest
    /// part.
    pub fn merged(&self) -> Vec<Item> {
        let mut merged: Vec<Item> = Vec::new();
        let mut positions = HashMap::default();
        for item in &self.items {
            let position = *positions.entry(&item.path.name).or_insert(merged.len());
            let Some(sum) = merged.get_mut(position) else {
                merged.push(item.clone());
                continue;
            };
            let add = |own: &Option<Decimal>, more: &Option<Decimal>| {
                Some(own.as_ref()? + more.as_ref()?)
            };
            sum.tokens += item.tokens;
            sum.cost = add(&sum.cost, &item.cost);
            sum.at_least = add(&sum.at_least, &item.at_least);
            sum.basis = sum.basis.max(item.basis);
            sum.added_tokens += item.added_tokens;
            sum.times_added += item.times_added;
        }
        merged.sort_by_cached_key(|item| Reverse((item.at_least.clone(), item.tokens)));
        merged
    }
}

impl Serialize for ItemPath {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.steps())
    }
}

/// What some segments added to a context, and how the calls then carried them.
#[derive(Default)]
pub(super) struct Load {
    pub added_tokens: u64,
    times_added: u64,
    by_class: Vec<Carried>,
}

impl Load {
    fn add(&mut self, segment: &Segment, carried: &[Carried]) {
        if segment.is_new {
            self.added_tokens += segment.tokens;
            self.times_added += 1;
        }
        for more in carried {
            match self.by_class.iter_mut().find(|known| known.class == more.class) {
                Some(known) => known.total = known.total + more.total,
                None => self.by_class.push(*more),
            }
        }
    }

    pub fn tokens(&self) -> u64 {
        self.by_class.iter().map(|carried| carried.total.tokens.known()).sum()
    }
}

/// The classes of a run's calls whose tokens take the same rates.
#[derive(Default)]
pub(super) struct Classes<'r> {
    positions: HashMap<RateKey, usize>,
    /// The first call of each.
    calls: Vec<&'r PricedCall<'r>>,
}

impl<'r> Classes<'r> {
    fn of(&mut self, priced: &'r PricedCall) -> usize {
        let PricedCall { call, quote, .. } = priced;
        let key =
            RateKey::new(call, Grade { period: None, tier: Tier::Quoted(quote.name.clone()) });
        *self.positions.entry(key).or_insert_with(|| {
            self.calls.push(priced);
            self.calls.len() - 1
        })
    }

    pub fn price(&self, load: &Load) -> Price {
        let mut price = Price::default();
        for carried in &load.by_class {
            let PricedCall { call, quote, .. } = self.calls[carried.class];
            price.add(&quote.price(&carried.total, &call.setting).0);
        }
        price
    }
}

/// A profile, with what findings need of each single result.
pub(super) struct Profiled<'r> {
    pub profile: Profile,
    pub results: HashMap<UsePlace, Load>,
    pub classes: Classes<'r>,
}

struct Draft {
    load: Load,
    basis: Basis,
    first_call: usize,
}

impl<'r> Profiled<'r> {
    pub fn new(priced: &'r PricedRun) -> Self {
        let profile = Profile { items: Vec::new(), shrinks: Vec::new() };
        let mut profiled =
            Self { profile, results: HashMap::default(), classes: Classes::default() };
        let profiler = Profiler::new(priced.run);
        for (thread, name) in priced.run.thread_names().into_iter().enumerate() {
            profiled.add_thread(priced, &profiler, thread, &name);
        }
        let rank =
            |item: &Item| (Reverse(item.at_least.clone()), Reverse(item.tokens), item.path.steps());
        profiled.profile.items.sort_by_cached_key(rank);
        profiled
    }

    fn add_thread(
        &mut self,
        priced: &'r PricedRun,
        profiler: &Profiler<'r>,
        thread: usize,
        name: &ThreadName,
    ) {
        let calls = &priced.threads[thread];
        let classes = calls.iter().map(|call| self.classes.of(call)).collect_vec();
        let mut drafts: HashMap<ItemKey, Draft> = HashMap::default();
        let mut sink = |segment: &Segment<'r>, carried: &[Carried]| {
            let call = segment.origin.call;
            if let (Kind::ToolResult, Some(tool)) = (segment.key.kind, segment.origin.tool) {
                self.results
                    .entry(UsePlace { thread, call, tool })
                    .or_default()
                    .add(segment, carried);
            }
            let new = || Draft { load: Load::default(), basis: segment.basis, first_call: call };
            let draft = drafts.entry(segment.key).or_insert_with(new);
            draft.load.add(segment, carried);
            draft.basis = draft.basis.max(segment.basis);
            draft.first_call = draft.first_call.min(call);
        };
        let shrinkages = profiler.walk(&priced.run.threads[thread].calls, &classes, &mut sink);
        self.profile.shrinks.extend(shrinkages.into_iter().map(|Shrinkage { call, tokens }| {
            Shrink { call_id: calls[call].call.id.to_string(), tokens }
        }));

        let currency = priced.rates.currency();
        for (key, draft) in drafts {
            let price = self.classes.price(&draft.load);
            self.profile.items.push(Item {
                path: ItemPath { thread: name.clone(), name: key.name() },
                kind: key.kind,
                tokens: draft.load.tokens(),
                at_least: currency.map(|_| price.at_least()),
                cost: currency.map(|_| price.known),
                basis: draft.basis,
                added_tokens: draft.load.added_tokens,
                times_added: draft.load.times_added,
                first_call_id: calls[draft.first_call].call.id.to_string(),
            });
        }
    }
}

/// The items that share the start of a path, added up.
pub struct Node {
    pub name: String,
    /// `None` above the level of kinds.
    pub kind: Option<Kind>,
    pub tokens: u64,
    pub at_least: Option<Decimal>,
    /// `None` unless it is one item.
    pub basis: Option<Basis>,
    pub children: Vec<Node>,
}

struct Leaf<'a> {
    steps: Vec<String>,
    item: &'a Item,
}

impl Profile {
    pub fn tree(&self) -> Node {
        let leaves = self.items.iter().map(|item| Leaf { steps: item.path.steps(), item });
        Node::new("", &leaves.sorted_by(|a, b| a.steps.cmp(&b.steps)).collect_vec(), 0)
    }
}

impl Node {
    /// `leaves` are sorted, and agree on their first `depth` steps.
    fn new(name: &str, leaves: &[Leaf], depth: usize) -> Self {
        let items = || leaves.iter().map(|leaf| leaf.item);
        let branches = leaves.chunk_by(|a, b| a.steps.get(depth) == b.steps.get(depth));
        Self {
            name: name.into(),
            kind: if depth > 1 { items().next().map(|item| item.kind) } else { None },
            tokens: items().map(|item| item.tokens).sum(),
            at_least: items().map(|item| item.at_least.as_ref()).sum(),
            basis: items().exactly_one().ok().map(|item| item.basis),
            children: branches
                .filter_map(|branch| {
                    Some(Self::new(branch[0].steps.get(depth)?, branch, depth + 1))
                })
                .collect(),
        }
    }
}
