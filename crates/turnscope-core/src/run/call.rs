//! One request to a model.

use std::sync::Arc;

use compact_str::CompactString;
use serde::{Deserialize, Serialize};

use super::context::{Context, Definition, Prompt, ToolUse};
use super::declared::DeclaredCall;
use super::setting::Setting;
use super::span::Span;
use super::tokens::Tokens;
use super::total::Total;
use crate::Decimal;

/// One request that ran a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub id: CompactString,
    pub id_source: IdSource,
    /// It may have been copied from another session. If the original is met, that one counts.
    pub is_copy: bool,
    pub setting: Arc<Setting>,
    pub purpose: Purpose,
    pub failed: bool,
    /// When it was logged, in Unix milliseconds. This picks its day and its price.
    pub at_ms: Option<i64>,
    pub span: Option<Span>,
    pub tokens: Tokens,
    /// The part of the cache write that lives for an hour. The rest lives for five minutes. `None`
    /// if not told apart.
    pub hour_write: Option<u64>,
    pub web_searches: u64,
    /// The size of its reply, from a producer that may log a reply without its final count.
    #[serde(default)]
    pub reply_bytes: u32,
    pub extent: Extent,
    /// For a sum of calls, what is known of the size of each one's input.
    #[serde(default)]
    pub summed_prompts: Option<Sizes<u32>>,
    /// What the producer says it cost. It is shown beside our figure, and never added to it.
    #[serde(default)]
    pub claimed_usd: Option<f64>,
    /// Present when the import was asked for full detail.
    pub context: Option<Box<Context>>,
}

words! {
    pub enum Purpose { Task, Compaction, Helper, Evaluation }
}

/// Who made an id, which decides how much it proves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdSource {
    /// The provider or the agent. It proves that two records are one call only if it is long, and
    /// not repeated.
    #[default]
    Producer,
    /// An agent that gives the call a new id, but the same time, when it copies it into a fork.
    ProducerOfEachCopy,
    /// The reader, from the call's place in its log. A log that was cut, or is still being written,
    /// may give another.
    Reader,
    /// A ledger of format 1, which kept only a hash of the id. This is that hash.
    OldLedger,
}

/// How many model calls a [`Call`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    Single,
    /// The sum of this many.
    Sum(u32),
    /// The sum of a number that is not recorded.
    Uncounted,
    /// What a total has beyond the calls that were read with it. Calls from elsewhere may explain
    /// part of it.
    Remainder,
}

/// The least and the most tokens that something could have had.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sizes<T = u64> {
    pub least: T,
    pub most: T,
}

/// A request that the provider answered with an HTTP error. No model ran, so it is no call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub id: CompactString,
    pub id_source: IdSource,
    pub setting: Arc<Setting>,
    pub at_ms: Option<i64>,
}

impl Refusal {
    pub fn new(id: CompactString, setting: Arc<Setting>, at_ms: Option<i64>) -> Self {
        Self { id, id_source: IdSource::Producer, setting, at_ms }
    }
}

impl Sizes {
    /// Those of one prompt, whose size may be unknown.
    pub fn of_prompt(input: Option<u64>) -> Self {
        Self { least: input.unwrap_or(0), most: input.unwrap_or(u64::MAX) }
    }
}

impl Call {
    pub fn new(
        id: impl Into<CompactString>,
        setting: Arc<Setting>,
        at_ms: Option<i64>,
        tokens: Tokens,
    ) -> Self {
        Self {
            id: id.into(),
            id_source: IdSource::Producer,
            setting,
            purpose: Purpose::Task,
            failed: false,
            at_ms,
            span: None,
            tokens,
            hour_write: None,
            web_searches: 0,
            reply_bytes: 0,
            is_copy: false,
            extent: Extent::Single,
            summed_prompts: None,
            claimed_usd: None,
            context: None,
        }
    }

    /// What is left of a producer's total, unless that is nothing.
    pub fn remainder(
        left: Total,
        id: impl Into<CompactString>,
        setting: Arc<Setting>,
        at_ms: Option<i64>,
    ) -> Option<Self> {
        let Total { tokens, hour_write, web_searches, claimed_usd } = left;
        let call = Self::new(id, setting, at_ms, tokens);
        (!left.is_empty()).then_some(Self {
            extent: Extent::Remainder,
            hour_write,
            web_searches,
            claimed_usd,
            ..call
        })
    }

    /// The one rule for two records of a call: it takes the other's counts if they are fuller. A
    /// final output beats a provisional one of its size, and a larger beats a smaller.
    pub fn absorb(&mut self, copy: &Self) {
        let fullness = |tokens: &Tokens| (tokens.output, !tokens.provisional, tokens.input);
        let is_final = self.tokens.final_output().is_some();
        let same_input = self.tokens.input == copy.tokens.input;
        let mut lesser = copy.total();
        if fullness(&copy.tokens) > fullness(&self.tokens) {
            lesser = self.total();
            self.failed &= copy.failed || !self.tokens.has_no_count();
            self.tokens =
                Tokens { provisional: copy.tokens.provisional && !is_final, ..copy.tokens };
            self.hour_write = copy.hour_write;
            self.claimed_usd = copy.claimed_usd.or(self.claimed_usd);
            let Setting { service_tier, is_us_only, .. } = &*copy.setting;
            if *service_tier != self.setting.service_tier || *is_us_only != self.setting.is_us_only
            {
                let setting = Arc::make_mut(&mut self.setting);
                setting.service_tier = service_tier.clone();
                setting.is_us_only = *is_us_only;
            }
        } else if copy.tokens.output.is_some() {
            self.tokens.provisional &= copy.tokens.provisional;
        }
        self.web_searches = self.web_searches.max(copy.web_searches);
        self.reply_bytes = self.reply_bytes.max(copy.reply_bytes);
        // Telemetry can have the final output, and yet say less than the log about the same input.
        let filled = self.tokens.combine(&lesser.tokens, Option::or);
        if same_input && filled.input.is_none_or(|input| filled.cached() <= input) {
            self.tokens.cache_read = filled.cache_read;
            self.tokens.cache_write = filled.cache_write;
            if lesser.tokens.cache_write == filled.cache_write {
                self.hour_write = self.hour_write.or(lesser.hour_write);
            }
        }
    }

    pub fn total(&self) -> Total {
        let Self { tokens, hour_write, web_searches, claimed_usd, .. } = *self;
        Total { tokens, hour_write, web_searches, claimed_usd }
    }

    pub fn is_single(&self) -> bool {
        self.extent == Extent::Single
    }

    /// How many model calls this is known to be.
    pub fn count(&self) -> u64 {
        match self.extent {
            Extent::Single => 1,
            Extent::Sum(calls) => calls.into(),
            Extent::Uncounted | Extent::Remainder => 0,
        }
    }

    /// Whether it shows that more calls were made than are counted. Output alone does not: that is
    /// the rest of replies which were counted.
    pub fn hides_calls(&self) -> bool {
        self.count() == 0 && self.tokens.input != Some(0)
    }

    /// The size of its input or, for a sum, of each call's in it. That picks the context tier.
    pub fn prompt_sizes(&self) -> Sizes {
        let whole = Sizes::of_prompt(self.tokens.input);
        match self.summed_prompts {
            Some(Sizes { least, most }) => Sizes { least: least.into(), most: most.into() },
            None if self.is_single() => whole,
            None => Sizes { least: 0, ..whole },
        }
    }

    pub fn tools(&self) -> &[ToolUse] {
        self.context.as_ref().map_or(&[], |context| &context.tools)
    }

    /// What reports call its tool use at this position.
    pub fn tool_id(&self, position: usize) -> String {
        format!("{}/tool-{}", self.id, position + 1)
    }

    /// What reports call the fee for its web searches.
    pub fn search_id(&self) -> String {
        format!("{}/web-search", self.id)
    }

    pub fn declared(&self) -> Option<&DeclaredCall> {
        self.context.as_ref()?.declared.as_deref()
    }

    /// Passes the cache write's classes, as pricing takes them, to `then`.
    pub fn with_write_classes<T>(&self, then: impl FnOnce(&[(&str, u64)]) -> T) -> T {
        let Some(declared) = self.declared() else { return self.total().with_write_classes(then) };
        let classes = declared.write_classes.iter().map(|(class, tokens)| (&**class, *tokens));
        then(&classes.collect::<Vec<_>>())
    }

    pub fn follows_compaction(&self) -> bool {
        self.context.as_ref().is_some_and(|context| context.after_compaction)
    }

    pub fn prompt(&self) -> Option<&Prompt> {
        self.context.as_ref()?.prompt.as_ref()
    }

    pub fn definitions(&self) -> Option<&[Definition]> {
        self.context.as_ref()?.defined_tools.as_deref()
    }

    pub fn inherits_history(&self) -> bool {
        self.context.as_ref().is_some_and(|context| context.inherits_history)
    }

    pub fn selection_known(&self) -> bool {
        self.context.as_ref().is_some_and(|context| context.selection_known)
    }
}

/// What some calls used in all.
pub fn total_of<'a>(calls: impl IntoIterator<Item = &'a Call>) -> Total {
    calls.into_iter().map(Call::total).sum()
}

/// Producers' own costs, added up. `None` unless there are some, and each one is known.
pub fn sum_of_claims(claims: impl Iterator<Item = Option<f64>>) -> Option<Decimal> {
    claims.map(|claim| Decimal::from_f64(claim?)).reduce(|sum, claim| Some(&sum? + &claim?))?
}
