//! What has come into a context since its last call, and how that shares the growth of the input.

use super::item::{Basis, ItemKey, Kind, Origin, Segment, ToolKey};
use super::row::Row;
use crate::density::Density;
use crate::run::{Call, Part, ToolUse};

/// What a message's wrapping can add to a text, which itself has at most a token for each byte.
const MOST_WRAPPING_TOKENS: u64 = 60;

#[derive(Default)]
pub struct Arrivals<'a> {
    /// Each part has the size that it was written with.
    reply: Vec<Segment<'a>>,
    /// How many more tokens a reply without a final count could have had.
    reply_slack: u64,
    /// Results and messages.
    appended: Vec<Appended<'a>>,
}

struct Appended<'a> {
    segment: Segment<'a>,
    /// `None` if its size is not known.
    bytes: Option<u64>,
    /// What its bytes usually come to.
    usual: u64,
}

/// Divides `whole` by the weights. Rounding the running total makes the shares add up exactly.
fn shares(whole: u64, weights: impl Iterator<Item = u64> + Clone) -> impl Iterator<Item = u64> {
    let all = weights.clone().map(u128::from).sum::<u128>();
    let mut weighed = 0;
    let mut given = 0;
    weights.map(move |weight| {
        weighed += u128::from(weight);
        let due = match weighed {
            _ if weighed == all && all > 0 => whole,
            _ => (whole as f64 * (weighed as f64 / all.max(1) as f64)).round().min(whole as f64)
                as u64,
        };
        let due = due.clamp(given, whole);
        due - std::mem::replace(&mut given, due)
    })
}

fn is_reasoning(segment: &Segment) -> bool {
    segment.key.part == Some(Part::Reasoning)
}

impl<'a> Arrivals<'a> {
    pub fn append(&mut self, segment: Segment<'a>, bytes: Option<u64>, density: Density) {
        self.appended.push(Appended { segment, bytes, usual: density.tokens(bytes.unwrap_or(0)) });
    }

    /// Divides the reply into its reasoning, its text and each tool's arguments. `estimate` is its
    /// size if it has no final count.
    pub fn add_reply(&mut self, call: &'a Call, position: usize, estimate: Option<u64>) {
        let output = estimate.or(call.tokens.output).unwrap_or(0);
        let bytes = call.context.as_ref().and_then(|context| context.reply);
        let basis = match (estimate, bytes) {
            (Some(_), _) => Basis::Estimated,
            (None, Some(_)) => Basis::Apportioned,
            (None, None) => Basis::Derived,
        };
        if estimate.is_some() {
            self.reply_slack += u64::from(call.reply_bytes).saturating_sub(output);
        }
        let mut add = |key, tool, tokens| {
            let origin = Origin { call: position, tool };
            self.reply.push(Segment { tokens, basis, ..Segment::new(key, origin) });
        };
        let part = |part| ItemKey::of_part(Kind::Reply, part);
        let text = u64::from(bytes.unwrap_or_default().text);
        let arguments = call.tools().iter().map(|tool| u64::from(ToolUse::reply_bytes(tool)));
        let visible_bytes = text + arguments.clone().sum::<u64>();
        let by_bytes = || {
            let reasoning = u64::from(bytes?.reasoning);
            shares(output, [reasoning, visible_bytes].into_iter()).next()
        };
        let counted = call.tokens.reasoning.filter(|&tokens| tokens > 0 && estimate.is_none());
        let reasoning = counted.or_else(by_bytes).unwrap_or(0).min(output);
        add(part(Part::Reasoning), None, reasoning);
        if bytes.is_none() || visible_bytes == 0 {
            return add(Kind::Reply.into(), None, output - reasoning);
        }
        let mut sizes = shares(output - reasoning, std::iter::once(text).chain(arguments));
        add(part(Part::Text), None, sizes.next().unwrap_or(0));
        for ((slot, tool), tokens) in call.tools().iter().enumerate().zip(sizes) {
            add(
                ItemKey { tool: Some(ToolKey::of(tool)), ..part(Part::Arguments) },
                Some(slot),
                tokens,
            );
        }
    }

    fn reply_tokens(&self, is_wanted: impl Fn(&Segment) -> bool) -> u64 {
        self.reply.iter().filter(|segment| is_wanted(segment)).map(|segment| segment.tokens).sum()
    }

    fn visible_reply(&self) -> u64 {
        self.reply_tokens(|segment| !is_reasoning(segment))
    }

    pub fn reasoning(&self) -> u64 {
        self.reply_tokens(is_reasoning)
    }

    fn usual_appended(&self) -> u64 {
        self.appended.iter().map(|appended| appended.usual).sum()
    }

    /// Even sparse text comes to this much of its usual size.
    fn least_appended(&self) -> u64 {
        self.usual_appended() * 3 / 5
    }

    /// `None` if one of them is of unknown size.
    fn most_appended(&self) -> Option<u64> {
        self.appended.iter().map(|appended| Some(appended.bytes? + MOST_WRAPPING_TOKENS)).sum()
    }

    /// What they usually come to. Providers may leave out the reasoning.
    pub fn usual(&self) -> u64 {
        self.visible_reply() + self.usual_appended()
    }

    pub fn least(&self) -> u64 {
        self.visible_reply() + self.least_appended()
    }

    pub fn most(&self) -> Option<u64> {
        Some(self.reply_tokens(|_| true) + self.reply_slack + self.most_appended()?)
    }

    pub fn clear(&mut self) {
        self.reply.clear();
        self.reply_slack = 0;
        self.appended.clear();
    }

    /// Takes out what was appended, each at its usual size.
    pub fn take_appended(&mut self) -> impl Iterator<Item = Segment<'a>> {
        self.appended.drain(..).map(|Appended { segment, usual, .. }| Segment {
            tokens: usual,
            basis: Basis::Estimated,
            ..segment
        })
    }

    /// Shares `growth` among them, and returns the part that they cannot hold.
    pub fn push_onto(&mut self, row: &mut Row<'a>, growth: u64) -> u64 {
        let mut visible = self.visible_reply().min(growth);
        let mut rest = growth - visible;
        let mut reasoning = self.reasoning();
        if rest < reasoning + self.least_appended() {
            reasoning = reasoning.min(rest.saturating_sub(self.usual_appended()));
        }
        rest -= reasoning;

        let fits = self.most_appended().is_none_or(|most| rest <= most);
        let mut excess = if fits { 0 } else { rest - self.usual_appended() };
        if self.visible_reply() > 0 {
            let taken = excess.min(self.reply_slack);
            visible += taken;
            excess -= taken;
        }
        self.push_reply(row, reasoning, is_reasoning);
        self.push_reply(row, visible, |segment| !is_reasoning(segment));
        if fits {
            self.push_appended(row, rest);
        } else {
            self.take_appended().for_each(|segment| row.push(segment));
        }
        self.clear();
        excess
    }

    fn push_reply(&self, row: &mut Row<'a>, tokens: u64, is_wanted: fn(&Segment) -> bool) {
        let parts = self.reply.iter().filter(|segment| is_wanted(segment));
        for (part, tokens) in parts.clone().zip(shares(tokens, parts.map(|part| part.tokens))) {
            row.push(Segment { tokens, ..part.clone() });
        }
    }

    fn push_appended(&self, row: &mut Row<'a>, tokens: u64) {
        // An item of unknown size weighs as much as the known ones do on average.
        let known = self.appended.iter().filter_map(|appended| appended.bytes);
        let average = known.clone().sum::<u64>() / known.count().max(1) as u64;
        let weights = self.appended.iter().map(|appended| appended.bytes.unwrap_or(average).max(1));
        let basis = match (self.reply_slack, self.appended.len()) {
            (1.., _) => Basis::Estimated,
            (0, 1) => Basis::Derived,
            (0, _) => Basis::Apportioned,
        };
        for (appended, tokens) in self.appended.iter().zip(shares(tokens, weights)) {
            row.push(Segment { tokens, basis, ..appended.segment.clone() });
        }
    }
}

/// Makes the segments add up to `whole`, in their present proportions.
pub fn scale(segments: &mut [Segment], whole: u64) {
    let sizes: Vec<_> = segments.iter().map(|segment| segment.tokens).collect();
    for (segment, tokens) in segments.iter_mut().zip(shares(whole, sizes.into_iter())) {
        segment.tokens = tokens;
    }
}
