//! Follows one thread's context from call to call. Logs give no block counts, but the growth of the
//! input from one call to the next is the size of what was added.

use super::arrivals::{Arrivals, scale};
use super::item::{Basis, Carried, ItemKey, Kind, Origin, Segment, ToolKey};
use super::row::Row;
use crate::density::{Densities, is_cut};
use crate::run::{Action, Block, Call, Part, Purpose, Run, Tokens, Total};

/// How many of the latest segments are searched for what can explain a shrinking context.
const RECENT: usize = 512;
/// A loss of up to one part in this many leaves a context what it was.
const PARTS_TO_A_SMALL_LOSS: u64 = 10;

/// Takes each segment with how it was carried. A segment may come several times, with a part of
/// that each time.
pub trait Sink<'a>: FnMut(&Segment<'a>, &[Carried]) {}
impl<'a, F: FnMut(&Segment<'a>, &[Carried])> Sink<'a> for F {}

/// Profiles the threads of one run.
pub struct Profiler<'a> {
    run: &'a Run,
    pub densities: Densities<'a>,
}

/// A context became smaller without a compaction, at the call in this position.
pub struct Shrinkage {
    pub call: usize,
    pub tokens: u64,
}

struct Walker<'a, 'w, S> {
    profiler: &'w Profiler<'a>,
    sink: &'w mut S,
    row: Row<'a>,
    arrivals: Arrivals<'a>,
    /// The position of the call at hand.
    position: usize,
    was_compacted: bool,
}

impl<'a> Profiler<'a> {
    pub fn new(run: &'a Run) -> Self {
        Self { run, densities: Densities::of(run) }
    }

    /// `classes` has each call's. The calls of one class must be priced alike, and know the same
    /// counts.
    pub fn walk(
        &self,
        calls: &'a [Call],
        classes: &[usize],
        sink: &mut impl Sink<'a>,
    ) -> Vec<Shrinkage> {
        let mut walker = Walker {
            profiler: self,
            sink,
            row: Row::default(),
            arrivals: Arrivals::default(),
            position: 0,
            was_compacted: false,
        };
        let mut shrinkages = Vec::new();
        for (position, (call, &class)) in calls.iter().zip(classes).enumerate() {
            walker.position = position;
            let tokens = walker.step(call, class, &calls[position + 1..]);
            shrinkages.extend((tokens > 0).then_some(Shrinkage { call: position, tokens }));
        }
        walker.row.settle(0, walker.sink);
        shrinkages
    }

    /// Adds what a call gives the next one to carry.
    fn add_outcome(&self, arrivals: &mut Arrivals<'a>, call: &'a Call, position: usize) {
        if aside(call).is_none() {
            arrivals.add_reply(call, position, is_cut(call).then(|| self.densities.output(call)));
        }
        let density = self.densities.of_call(call);
        for (slot, tool) in call.tools().iter().enumerate() {
            let origin = Origin { call: position, tool: Some(slot) };
            let mut bytes = tool.result.and_then(|result| result.bytes);
            if tool.action == Action::LoadTools {
                bytes = None;
            }
            arrivals.append(
                Segment::new(ItemKey::of_result(tool, self.run), origin),
                bytes,
                density,
            );
        }
    }

    /// Adds what the user and the agent put before a call.
    fn add_messages(&self, arrivals: &mut Arrivals<'a>, call: &'a Call, position: usize) {
        let Some(context) = &call.context else { return };
        let origin = Origin { call: position, tool: None };
        let additions = context
            .additions
            .iter()
            .map(|addition| (ItemKey::of_addition(addition, self.run), addition.bytes));
        for (key, bytes) in additions.chain([(Kind::Message.into(), context.message_bytes)]) {
            if bytes > 0 {
                arrivals.append(
                    Segment::new(key, origin),
                    Some(bytes),
                    self.densities.of_call(call),
                );
            }
        }
    }
}

/// Providers drop the reasoning of earlier replies, and what they added for one call.
fn may_be_dropped(segment: &Segment) -> bool {
    match segment.key.kind {
        Kind::UnexplainedGrowth => true,
        Kind::Reply => matches!(segment.key.part, Some(Part::Reasoning) | None),
        _ => false,
    }
}

/// The next call that continues a context, unless a compaction comes first.
fn next_in(later: &[Call]) -> Option<&Call> {
    let next = later.iter().find(|call| call.follows_compaction() || aside(call).is_none())?;
    (!next.follows_compaction()).then_some(next)
}

impl<'a, S: Sink<'a>> Walker<'a, '_, S> {
    /// Returns by how much the context shrank.
    fn step(&mut self, call: &'a Call, class: usize, later: &'a [Call]) -> u64 {
        self.was_compacted |= call.follows_compaction();
        self.profiler.add_messages(&mut self.arrivals, call, self.position);
        let aside = aside(call);
        let mut shrank = 0;
        if let (None, Some(input)) = (aside, call.tokens.input) {
            match call.context.as_ref().map(|context| &context.blocks[..]) {
                Some(blocks @ [_, ..]) => self.lay_out(blocks, input),
                _ if self.row.segments.is_empty() || self.was_compacted => self.begin(call, input),
                _ => shrank = self.resize(call, input, next_in(later)),
            }
            self.was_compacted = false;
        }
        self.charge(call, class, aside);
        self.profiler.add_outcome(&mut self.arrivals, call, self.position);
        shrank
    }

    fn segment(&self, key: impl Into<ItemKey<'a>>, tokens: u64) -> Segment<'a> {
        Segment { tokens, ..Segment::new(key.into(), Origin { call: self.position, tool: None }) }
    }

    fn push(&mut self, kind: Kind, tokens: u64) {
        self.row.push(self.segment(kind, tokens));
    }

    fn charge(&mut self, call: &Call, class: usize, aside: Option<Kind>) {
        let billed = call.total();
        // Whatever the row does not hold is an item of its own.
        let mut own = Total { web_searches: 0, claimed_usd: None, ..billed };
        if aside.is_none() {
            self.row.charge(class, &billed);
            own = Total::of_tokens(Tokens {
                output: call.tokens.output,
                reasoning: call.tokens.reasoning,
                ..Tokens::ZERO
            });
        }
        let mut report = |kind: Kind, total: Total| {
            let segment =
                Segment { basis: Basis::Reported, ..self.segment(kind, total.tokens.known()) };
            (self.sink)(&segment, &[Carried { class, total }]);
        };
        if own.tokens.known() + own.tokens.cached() > 0 {
            report(aside.unwrap_or(Kind::Output), own);
        }
        if call.web_searches > 0 {
            report(
                Kind::WebSearch,
                Total { web_searches: call.web_searches, ..Total::of_tokens(Tokens::ZERO) },
            );
        }
    }

    fn lay_out(&mut self, blocks: &'a [Block], input: u64) {
        self.row.settle(0, &mut *self.sink);
        self.arrivals.clear();
        for block in blocks {
            let tool = block.tool.as_deref().map(|name| ToolKey { name, mcp: None });
            let key =
                ItemKey { tool, target: block.label.as_deref(), ..Kind::from(block.kind).into() };
            self.row.push(Segment { basis: Basis::Reported, ..self.segment(key, block.tokens) });
        }
        self.push(Kind::Unattributed, input - self.row.length());
    }

    /// Lays out a first call's input, or the one after a compaction.
    fn begin(&mut self, call: &Call, input: u64) {
        let earlier = self.row.settle(0, &mut *self.sink);
        let is_fresh = !self.was_compacted && !call.inherits_history();
        let mut start = self.opened_start(is_fresh);
        if self.was_compacted {
            // A summary replaces the messages, and leaves what stood before them.
            let lasts = |old: &Segment| {
                let is_message =
                    matches!(old.key.part, Some(Part::FirstMessage | Part::Hook | Part::Reminder));
                old.key.kind == Kind::Start
                    && !is_message
                    && start.iter().all(|new| new.key != old.key)
            };
            let kept: Vec<_> = earlier.into_iter().filter(lasts).collect();
            start.splice(..0, kept);
        }
        let size: u64 = start.iter().map(|segment| segment.tokens).sum();
        let has = |part| start.iter().any(|segment| segment.key.part == Some(part));
        let is_whole = is_fresh && has(Part::SystemPrompt) && has(Part::BuiltInTools);
        if size > input && !is_fresh {
            start.clear();
        } else if size > input || (is_whole && input <= 2 * size) {
            scale(&mut start, input);
        } else if is_fresh {
            // What no log shows is the system prompt and the tools, which come first.
            self.push(Kind::Start, input - size);
        }
        start.into_iter().for_each(|segment| self.row.push(segment));
        self.push(
            if self.was_compacted { Kind::Summary } else { Kind::History },
            input - self.row.length(),
        );
    }

    /// The parts of a start that the log shows, in the order that a prompt has them.
    fn opened_start(&mut self, with_message: bool) -> Vec<Segment<'a>> {
        let in_start = |segment: Segment<'a>| {
            let key = match segment.key.kind {
                Kind::Injected => ItemKey { kind: Kind::Start, ..segment.key },
                Kind::Message if with_message => ItemKey::of_part(Kind::Start, Part::FirstMessage),
                _ => return None,
            };
            Some(Segment { key, ..segment })
        };
        let mut start: Vec<_> = self.arrivals.take_appended().filter_map(in_start).collect();
        self.arrivals.clear();
        start.sort_by_key(|segment| segment.key.part);
        start
    }

    /// Returns by how much the context shrank.
    fn resize(&mut self, call: &'a Call, input: u64, next: Option<&'a Call>) -> u64 {
        let length = self.row.length();
        let mut lasting = input;
        if let Some((next, next_input)) = next.and_then(|next| Some((next, next.tokens.input?)))
            && next_input >= length
            && !(length..=next_input).contains(&input)
        {
            let mut coming = Arrivals::default();
            self.profiler.add_outcome(&mut coming, call, self.position);
            self.profiler.add_messages(&mut coming, next, self.position);
            if input < length {
                // A dip that the next call undoes carried less of the same context.
                if coming.most().is_some_and(|most| next_input - input > most) {
                    return 0;
                }
            } else if call.web_searches > 0 || input - next_input > self.droppable() {
                // The rest of a spike was there for this one call.
                lasting = next_input.saturating_sub(coming.usual()).max(length);
            }
        }
        if lasting < length + self.arrivals.least() {
            self.drop_recent(length + self.arrivals.usual() - lasting);
        }
        if lasting < self.row.length() {
            let room = self.arrivals.usual().min(lasting / 2);
            self.shrink_to(lasting - room, call.tokens.cache_read.unwrap_or(0));
        }
        // Without a record of what was added, growth is no surprise.
        let is_recorded = call.context.as_ref().is_some_and(|context| context.selection_known);
        let growth = lasting - self.row.length();
        let excess = self.arrivals.push_onto(&mut self.row, growth) + (input - lasting);
        self.push(
            if is_recorded || lasting < input {
                Kind::UnexplainedGrowth
            } else {
                Kind::Unattributed
            },
            excess,
        );
        length.saturating_sub(input)
    }

    fn recent(&self) -> impl Iterator<Item = &Segment<'a>> {
        self.row.segments.iter().rev().take(RECENT)
    }

    /// How much reasoning a provider could leave out of the next call.
    fn droppable(&self) -> u64 {
        let carried = self.recent().filter(|segment| may_be_dropped(segment));
        carried.map(|segment| segment.tokens).sum::<u64>() + self.arrivals.reasoning()
    }

    /// Takes up to `wanted` tokens from the latest segments that may have been dropped.
    fn drop_recent(&mut self, wanted: u64) {
        let mut covered = 0;
        let mut depth = 0;
        for (segment, its_depth) in self.recent().zip(1..) {
            if covered < wanted && may_be_dropped(segment) {
                covered += segment.tokens;
                depth = its_depth;
            }
        }
        let mut kept = covered.saturating_sub(wanted);
        for mut segment in self.row.settle(self.row.segments.len() - depth, &mut *self.sink) {
            if may_be_dropped(&segment) {
                segment.tokens = std::mem::take(&mut kept);
                segment.basis = segment.basis.max(Basis::Apportioned);
            }
            self.row.push(segment);
        }
    }

    /// A small loss is taken from the end. After a larger one there is no telling what is left,
    /// beyond the start and the `read` tokens that the cache still had.
    fn shrink_to(&mut self, size: u64, read: u64) {
        let length = self.row.length();
        let start = self.row.segments.iter().take_while(|segment| segment.key.kind == Kind::Start);
        let start: u64 = start.map(|segment| segment.tokens).sum();
        let is_small = (length - size) * PARTS_TO_A_SMALL_LOSS <= length;
        let kept = match start {
            _ if is_small => size,
            _ if start.saturating_sub(size) * PARTS_TO_A_SMALL_LOSS <= start => {
                start.max(read).min(size)
            }
            _ => read.min(size),
        };
        let mut end = length;
        let beyond = self.row.segments.iter().rev().take_while(|segment| {
            let was_beyond = end > kept;
            end -= segment.tokens;
            was_beyond
        });
        let from = self.row.segments.len() - beyond.count();
        if let Some(cut) = self.row.settle(from, &mut *self.sink).into_iter().next() {
            self.row.push(Segment { tokens: kept - self.row.length(), ..cut });
        }
        self.push(Kind::ShrunkContext, size - kept);
    }
}

/// The kind of item of a call that does not continue its thread's context.
pub fn aside(call: &Call) -> Option<Kind> {
    match call.purpose {
        // A sum without input is the rest of replies whose own counts were cut short.
        _ if !call.is_single() && call.tokens.input == Some(0) => Some(Kind::Output),
        _ if !call.is_single() => Some(Kind::Unattributed),
        Purpose::Compaction => Some(Kind::Compaction),
        Purpose::Helper => Some(Kind::Helper),
        Purpose::Evaluation => Some(Kind::Evaluation),
        Purpose::Task if call.failed => Some(Kind::FailedCall),
        Purpose::Task => call.tokens.input.is_none().then_some(Kind::Unattributed),
    }
}
