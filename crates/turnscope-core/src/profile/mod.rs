//! Where a run's tokens and money went. A token is paid for on every call that carries it.
//!
//! The leaves are a partition: they add up exactly to the run's known tokens and known cost.

mod row;
mod walk;

use std::cmp::Reverse;

use foldhash::HashMap;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Decimal;
use crate::analyze::BlockKind;
use crate::rates::Rates;
use crate::run::Run;
pub(crate) use row::Segment;
pub(crate) use walk::{Walker, aside};

words! {
    /// `start` is the system prompt, tools and first message; `summary` is the same after a compaction. `reply` is
    /// earlier output, carried as input. The last four are a version-1 trace's own.
    pub enum Kind {
        Start, Summary, Message, Reply, ToolResult, ShrunkContext, Unattributed, Output, Compaction, Helper, Evaluation,
        FailedCall, WebSearch, StaticDocument, ToolSchema, History, Other,
    }
}

words! {
    /// `reported` is a recorded count. `derived` is a difference of recorded counts. `apportioned` is a share of such
    /// a difference, by size in bytes.
    #[schemars(rename = "ItemBasis")]
    pub enum Basis { Reported, Derived, Apportioned }
}

impl From<BlockKind> for Kind {
    fn from(kind: BlockKind) -> Self {
        [Self::StaticDocument, Self::ToolResult, Self::ToolSchema, Self::History, Self::Other][kind as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Leaf<'a> {
    pub kind: Kind,
    pub tool: Option<&'a str>,
    pub target: Option<&'a str>,
}

impl From<Kind> for Leaf<'_> {
    fn from(kind: Kind) -> Self {
        Self { kind, tool: None, target: None }
    }
}

/// The server and the tool in a name such as `mcp__github__get_issue`.
pub(crate) fn mcp_names(tool: &str) -> Option<(&str, &str)> {
    tool.strip_prefix("mcp__")?.split_once("__")
}

/// Known tokens, and the least that they cost.
#[derive(Clone, Debug, Default)]
pub(crate) struct Spend {
    pub input: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    pub output: u64,
    pub reasoning: u64,
    pub cost: Decimal,
    /// The part of `cost` whose rate may have been higher.
    pub open: Decimal,
}

impl Spend {
    pub fn add(&mut self, other: &Self) {
        self.input += other.input;
        self.cache_read += other.cache_read;
        self.cache_write += other.cache_write;
        self.output += other.output;
        self.reasoning += other.reasoning;
        self.cost += &other.cost;
        self.open += &other.open;
    }

    pub fn known_cost(&self) -> Decimal {
        &self.cost - &self.open
    }

    pub fn tokens(&self) -> u64 {
        self.input + self.output
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    /// The costliest first.
    pub items: Vec<Item>,
    /// The calls at which a context became smaller without a compaction.
    pub shrinks: Vec<Shrink>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Item {
    /// The thread, the kind, and then any tool and target. An MCP tool is `mcp`, its server and its name.
    pub path: Vec<String>,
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

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Shrink {
    pub call_id: String,
    pub tokens: u64,
}

/// Each tool result's size and spend, by the positions of its thread, call and tool.
pub(crate) type Results = HashMap<(usize, usize, usize), (u64, Spend)>;

struct Sum {
    spend: Spend,
    basis: Basis,
    added: (u64, u64),
    first_call: usize,
}

pub(crate) fn profile<'a>(run: &'a Run, rates: &Rates) -> (Profile, Results) {
    let (mut items, mut shrinks, mut results) = (Vec::new(), Vec::new(), Results::default());
    let mut pricer = rates.pricer();
    for (number, (thread, label)) in run.threads.iter().zip(run.thread_labels()).enumerate() {
        let mut sums: HashMap<Leaf, Sum> = HashMap::default();
        let mut sink = |segment: &Segment<'a>, spend: Spend| {
            let &Segment { leaf, basis, tokens, origin: (first_call, slot), is_new } = segment;
            let added = if is_new { tokens } else { 0 };
            if let Some(slot) = slot {
                let result = results.entry((number, first_call, slot)).or_default();
                result.0 += added;
                result.1.add(&spend);
            }
            let sum = sums.entry(leaf).or_insert(Sum { spend: Spend::default(), basis, added: (0, 0), first_call });
            sum.spend.add(&spend);
            sum.added = (sum.added.0 + added, sum.added.1 + u64::from(is_new));
            (sum.basis, sum.first_call) = (sum.basis.max(basis), sum.first_call.min(first_call));
        };
        let mut walker = Walker::default();
        for call in &thread.calls {
            let tokens = walker.step(call, Some(pricer.quote(call)), &mut sink);
            shrinks.extend((tokens > 0).then(|| Shrink { call_id: call.id.to_string(), tokens }));
        }
        walker.flush(&mut sink);
        items.extend(sums.into_iter().map(|(leaf, sum)| Item {
            path: leaf.path(&label),
            kind: leaf.kind,
            tokens: sum.spend.tokens(),
            cost: rates.currency().map(|_| sum.spend.known_cost()),
            at_least: rates.currency().map(|_| sum.spend.cost),
            basis: sum.basis,
            added_tokens: sum.added.0,
            times_added: sum.added.1,
            first_call_id: thread.calls[sum.first_call].id.to_string(),
        }));
    }
    items.sort_unstable_by(|a, b| {
        (Reverse(&a.at_least), Reverse(a.tokens), &a.path).cmp(&(Reverse(&b.at_least), Reverse(b.tokens), &b.path))
    });
    (Profile { items, shrinks }, results)
}

impl Leaf<'_> {
    fn path(&self, thread: &str) -> Vec<String> {
        let tool = match self.tool.and_then(mcp_names) {
            Some((server, name)) => vec!["mcp", server, name],
            None => self.tool.into_iter().collect_vec(),
        };
        [thread, self.kind.as_str()].into_iter().chain(tool).chain(self.target).map(String::from).collect()
    }
}

/// The items that share the start of a path, added up.
pub struct Node<'a> {
    pub name: &'a str,
    /// `None` above the level of kinds.
    pub kind: Option<Kind>,
    pub tokens: u64,
    pub cost: Option<Decimal>,
    /// `None` unless it is one item.
    pub basis: Option<Basis>,
    pub children: Vec<Node<'a>>,
}

impl Profile {
    pub fn tree(&self) -> Node<'_> {
        Node::new("", &self.items.iter().sorted_by_key(|item| &item.path).collect_vec(), 0)
    }
}

impl<'a> Node<'a> {
    /// `items` are sorted, and agree on the first `depth` steps of their paths.
    fn new(name: &'a str, items: &[&'a Item], depth: usize) -> Self {
        let branches = items.chunk_by(|a, b| a.path.get(depth) == b.path.get(depth));
        Self {
            name,
            kind: items.first().filter(|_| depth > 1).map(|item| item.kind),
            tokens: items.iter().map(|item| item.tokens).sum(),
            cost: items.iter().map(|item| item.at_least.as_ref()).sum(),
            basis: items.iter().exactly_one().ok().map(|item| item.basis),
            children: branches
                .filter_map(|branch| Some(Self::new(branch[0].path.get(depth)?, branch, depth + 1)))
                .collect(),
        }
    }
}
