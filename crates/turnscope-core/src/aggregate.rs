//! A run as sums of calls that are priced and grouped alike. No price enters them, so a ledger can
//! keep them.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use compact_str::CompactString;
use foldhash::HashMap;
use itertools::Itertools;

use crate::density::Densities;
use crate::profile::{Carried, ItemKey, Kind, Profiler, Segment};
use crate::prompts::{PromptName, Prompts};
use crate::run::{Call, Name, Part, Run, Setting, Sizes, Span, Thread, Total};
use crate::tally::Calls;

/// Days begin, and off-peak prices change, at a whole quarter of an hour nearly everywhere.
pub const STORED_PERIOD_MS: i64 = 15 * 60 * 1000;
/// The sizes of prompt above which some public price changes.
const STORED_SIZES: [u64; 9] =
    [32_000, 100_000, 128_000, 199_999, 200_000, 256_000, 272_000, 512_000, 524_288];

pub struct Aggregate {
    pub class: Class,
    pub amount: Amount,
}

/// What the calls in a sum have in common.
#[derive(Clone)]
pub struct Class {
    /// Sums with one key can be added up further, as far as their times allow.
    pub key: u64,
    pub setting: Arc<Setting>,
    pub is_subagent: bool,
    /// Only where the sums were to be kept apart by that.
    pub user_prompt: Option<PromptName>,
    pub failed: bool,
    /// From the first call to the last.
    pub times: Option<Span>,
    pub prompts: Sizes,
    /// `prompts` runs from the smallest to the largest. Otherwise it is all that is known of each
    /// one.
    pub has_known_prompts: bool,
}

pub enum Amount {
    Calls {
        calls: Calls,
        total: Total,
        claimed_nano_usd: Option<u64>,
        /// What replies without a final count are estimated to have had beyond it.
        unlogged_output: u64,
    },
    /// A part of what the calls used. The items of a run add up to its calls.
    Item {
        item: Item,
        total: Total,
        uses: u64,
    },
    Refusals(u64),
}

/// An item of the profile, as far as groups tell those apart.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Item {
    pub kind: Kind,
    pub tool: Option<CompactString>,
    /// The MCP server of that tool, or of that part of the start.
    pub server: Option<Name>,
    pub target: Option<Name>,
}

/// How finely a run's sums are divided, beyond what their prices need.
#[derive(Clone, Copy, Default)]
pub struct Division {
    pub by_item: bool,
    /// Items keep their targets.
    pub by_target: bool,
    pub by_prompt: bool,
}

/// What keeps apart calls of one setting: when they were made, and which tier their size takes.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Grade {
    pub period: Option<i64>,
    pub tier: Tier,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Tier {
    /// The name of the quote that the rates at hand give.
    Quoted(Name),
    /// How many of the stored sizes the prompt is above.
    Band(usize),
    Unknown {
        least: u64,
        most: u64,
    },
}

impl Grade {
    /// Fine enough for nearly any rates and time zone. A report checks that it was, from each sum's
    /// [`Class`].
    pub fn for_storing(at_ms: Option<i64>, prompt: Sizes, _: &Arc<Setting>) -> Self {
        let Sizes { least, most } = prompt;
        let band = STORED_SIZES.partition_point(|&size| size < least);
        Self {
            period: at_ms.map(|at_ms| at_ms.div_euclid(STORED_PERIOD_MS)),
            tier: if least == most { Tier::Band(band) } else { Tier::Unknown { least, most } },
        }
    }
}

/// Gives the grade of a call at some time, with some size of prompt and setting.
pub trait Grader: FnMut(Option<i64>, Sizes, &Arc<Setting>) -> Grade {}
impl<F: FnMut(Option<i64>, Sizes, &Arc<Setting>) -> Grade> Grader for F {}

/// What decides the rate of each token of a call.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct RateKey {
    setting: Arc<Setting>,
    grade: Grade,
    has_known_prompt: bool,
    knows_input: bool,
    knows_cache_read: bool,
    knows_cache_write: bool,
    knows_lifetimes: bool,
}

/// With a [`RateKey`], what decides which of a call's figures are unknown, and why. A part of no
/// tokens needs no rate.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct GapKey {
    failed: bool,
    is_counted: bool,
    is_provisional: bool,
    has_claim: bool,
    knows_reasoning: bool,
    has_input: bool,
    has_output: Option<bool>,
    has_fresh_input: bool,
    has_cache_read: bool,
    has_hour_write: bool,
    has_other_write: bool,
    has_web_searches: bool,
}

impl RateKey {
    fn at_any_time(&self) -> Self {
        Self { grade: Grade { period: None, ..self.grade.clone() }, ..self.clone() }
    }

    pub fn new(call: &Call, grade: Grade) -> Self {
        let prompt = call.prompt_sizes();
        Self {
            setting: call.setting.clone(),
            grade,
            has_known_prompt: prompt.least == prompt.most,
            knows_input: call.tokens.input.is_some(),
            knows_cache_read: call.tokens.cache_read.is_some(),
            knows_cache_write: call.tokens.cache_write.is_some(),
            knows_lifetimes: call.total().hour_part().is_some(),
        }
    }
}

impl GapKey {
    fn new(call: &Call) -> Self {
        let tokens = &call.tokens;
        let hour_write = call.total().hour_part().unwrap_or(0);
        Self {
            failed: call.failed,
            is_counted: call.count() > 0,
            is_provisional: tokens.provisional,
            has_claim: call.claimed_usd.is_some(),
            knows_reasoning: tokens.reasoning.is_some(),
            has_input: tokens.input > Some(0),
            has_output: tokens.output.map(|output| output > 0),
            has_fresh_input: tokens.input > Some(tokens.cached()),
            has_cache_read: tokens.cache_read > Some(0),
            has_hour_write: hour_write > 0,
            has_other_write: tokens.cache_write > Some(hour_write),
            has_web_searches: call.web_searches > 0,
        }
    }
}

impl Class {
    fn new(key: &impl Hash, setting: &Arc<Setting>, at_ms: Option<i64>, prompts: Sizes) -> Self {
        let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
        key.hash(&mut hasher);
        Self {
            key: hasher.finish(),
            setting: setting.clone(),
            is_subagent: false,
            user_prompt: None,
            failed: false,
            times: Span::new(at_ms, at_ms),
            prompts,
            has_known_prompts: prompts.least == prompts.most,
        }
    }

    fn widen(&mut self, at_ms: Option<i64>, prompt: Sizes) {
        self.times = self.times.zip(Span::new(at_ms, at_ms)).map(|(known, new)| known.union(new));
        if self.has_known_prompts {
            self.prompts = Sizes {
                least: self.prompts.least.min(prompt.least),
                most: self.prompts.most.max(prompt.most),
            };
        }
    }
}

impl Division {
    /// Drops what no group tells apart.
    fn coarsen<'a>(self, key: ItemKey<'a>) -> ItemKey<'a> {
        match key.part {
            Some(Part::Mcp) => key,
            Some(Part::Instructions) if self.by_target => key,
            Some(_) => key.kind.into(),
            None if self.by_target => key,
            None => ItemKey { target: None, ..key },
        }
    }
}

impl Item {
    fn new(key: &ItemKey) -> Self {
        Self {
            kind: key.kind,
            tool: key.tool.map(|tool| tool.name.into()),
            server: key.server().map(Name::from),
            target: if key.part == Some(Part::Mcp) { None } else { key.target.map(Name::from) },
        }
    }
}

/// A thread's calls, in the classes whose tokens take the same rates.
struct Classified<'r> {
    thread: &'r Thread,
    classes: Vec<Class>,
    /// Each call's position among those.
    class_of_call: Vec<usize>,
}

/// The run's calls and refusals, and its profile if that is asked for.
pub fn aggregate(run: &Run, division: Division, grader: &mut impl Grader) -> Vec<Aggregate> {
    let mut sums = Vec::new();
    let profiler = Profiler::new(run);
    let prompts = division.by_prompt.then(|| Prompts::of(run));
    for (position, thread) in run.threads.iter().enumerate() {
        let prompt_of = |call: usize| {
            let prompts = prompts.as_ref()?;
            Some(&prompts.names[prompts.of_calls[position][call]?])
        };
        let classified = classify(thread, prompt_of, grader);
        add_calls(&classified, &profiler.densities, &mut sums);
        if division.by_item {
            add_items(run, &classified, &profiler, division, &mut sums);
        }
    }
    let no_prompt = Sizes::of_prompt(None);
    sums.extend(run.refusals.iter().map(|refusal| {
        let key = (&refusal.setting, grader(refusal.at_ms, no_prompt, &refusal.setting).tier);
        Aggregate {
            class: Class::new(&key, &refusal.setting, refusal.at_ms, no_prompt),
            amount: Amount::Refusals(1),
        }
    }));
    sums
}

fn classify<'r, 'p>(
    thread: &'r Thread,
    prompt_of: impl Fn(usize) -> Option<&'p PromptName>,
    grader: &mut impl Grader,
) -> Classified<'r> {
    let is_subagent = thread.subagent.is_some();
    let mut classes: Vec<Class> = Vec::new();
    let mut positions = HashMap::default();
    // Most calls are in the class of the call before them, which saves hashing.
    let mut latest = None;
    let classify = |(number, call): (usize, &Call)| {
        let prompt = call.prompt_sizes();
        let user_prompt = prompt_of(number);
        let rate_key = RateKey::new(call, grader(call.at_ms, prompt, &call.setting));
        let key = (rate_key, user_prompt.map(|name| name.number));
        latest.take_if(|(known, _)| *known != key);
        let &mut (_, position) = latest.get_or_insert_with(|| {
            let position = *positions.entry(key.clone()).or_insert_with(|| {
                let shared = (key.0.at_any_time(), is_subagent);
                classes.push(Class {
                    is_subagent,
                    user_prompt: user_prompt.cloned(),
                    ..Class::new(&shared, &call.setting, call.at_ms, prompt)
                });
                classes.len() - 1
            });
            (key, position)
        });
        classes[position].widen(call.at_ms, prompt);
        position
    };
    let class_of_call = thread.calls.iter().enumerate().map(classify).collect();
    Classified { thread, classes, class_of_call }
}

fn add_calls(classified: &Classified, densities: &Densities, sums: &mut Vec<Aggregate>) {
    let Classified { thread, classes, class_of_call } = classified;
    let mut positions = HashMap::default();
    for (call, &class) in thread.calls.iter().zip(class_of_call) {
        let gaps = GapKey::new(call);
        let position = *positions.entry((class, gaps)).or_insert_with(|| {
            let class = &classes[class];
            let key = Class::new(&(class.key, gaps), &class.setting, None, class.prompts).key;
            let amount = Amount::Calls {
                calls: Calls::default(),
                total: Total::default(),
                claimed_nano_usd: None,
                unlogged_output: 0,
            };
            sums.push(Aggregate {
                class: Class { key, failed: call.failed, ..class.clone() },
                amount,
            });
            sums.len() - 1
        });
        if let Amount::Calls { calls, total, claimed_nano_usd, unlogged_output } =
            &mut sums[position].amount
        {
            if call.tokens.provisional {
                *unlogged_output += densities.output(call) - call.tokens.output.unwrap_or(0);
            }
            calls.counted += call.count();
            calls.uncounted_sums += u64::from(call.count() == 0);
            *total = *total + call.total();
            total.tokens.provisional = call.tokens.provisional;
            // Whole numbers add up to the same figure in any order. No real call costs a million.
            let claim = call.claimed_usd.map(|usd| (usd.clamp(0.0, 1e6) * 1e9).round() as u64);
            *claimed_nano_usd =
                claim.map(|claim| claim.saturating_add(claimed_nano_usd.unwrap_or(0)));
        }
    }
}

fn add_items<'a>(
    run: &'a Run,
    classified: &Classified<'a>,
    profiler: &Profiler<'a>,
    division: Division,
    sums: &mut Vec<Aggregate>,
) {
    let Classified { thread, classes, class_of_call } = classified;
    let mut items: HashMap<(ItemKey, usize), (Total, u64)> = HashMap::default();
    let mut add = |key: ItemKey<'a>, carried: &[Carried], uses: u64| {
        for &Carried { class, total } in carried {
            let (sum, all_uses) = items.entry((division.coarsen(key), class)).or_default();
            *sum = *sum + total;
            *all_uses += uses;
        }
    };
    for (call, &class) in thread.calls.iter().zip(class_of_call) {
        for tool in call.tools() {
            add(ItemKey::of_result(tool, run), &[Carried { class, total: Total::default() }], 1);
        }
    }
    profiler.walk(
        &thread.calls,
        class_of_call,
        &mut |segment: &Segment<'a>, carried: &[Carried]| add(segment.key, carried, 0),
    );
    // A ledger needs the same order every time.
    let order = |&(key, class): &(ItemKey<'a>, usize)| {
        (key.kind, key.tool.map(|tool| tool.name), key.target, class)
    };
    let items = items.into_iter().sorted_unstable_by_key(|(key, _)| order(key));
    sums.extend(items.map(|((key, class), (total, uses))| Aggregate {
        class: classes[class].clone(),
        amount: Amount::Item { item: Item::new(&key), total, uses },
    }));
}
