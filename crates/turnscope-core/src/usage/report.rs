use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use serde::Serialize;

use super::budget::Budget;
use super::query::Key;
use crate::Decimal;
use crate::profile::Kind;
use crate::prompts::PromptName;
use crate::rates::RateSource;
use crate::request::Version;
use crate::run::{Diagnostic, Name};
use crate::selection::Selection;
use crate::tally::{Explained, GapSum, UsageSums};

#[derive(Clone, Debug, Serialize)]
pub struct UsageReport {
    #[serde(flatten)]
    pub basics: Basics,
    pub by: Vec<Key>,
    pub groups: Vec<Group>,
    /// How many smaller groups are only in the totals.
    pub groups_left_out: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
}

/// What every answer about many runs has.
#[derive(Clone, Debug, Serialize)]
pub struct Basics {
    pub version: Version,
    pub scope_id: String,
    pub selection: Selection,
    #[serde(rename = "timezone", serialize_with = "zone_name")]
    pub zone: TimeZone,
    pub rates: Option<RateSource>,
    pub totals: Figures,
    /// What producers recorded as their own cost. It is never part of any other figure.
    pub claimed_cost: Option<Claim>,
    pub diagnostics: Vec<Diagnostic>,
    pub limitations: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Group {
    /// Null where the calls don't say.
    pub key: BTreeMap<Key, Option<Label>>,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    /// By tool, the calls are counted under `(output)`.
    pub model_calls: u64,
    /// Some spend is recorded only as a sum, so there were more calls than `model_calls`.
    pub has_uncounted_calls: bool,
    /// Among `model_calls`.
    pub failed_calls: u64,
    pub refused_requests: u64,
    /// Only when grouping by tool or server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_uses: Option<u64>,
    /// The time of the first call.
    pub started_at: Option<Timestamp>,
    /// The day of the latest call.
    pub last_day: Option<Date>,
    pub usage: UsageSums,
    pub cost: Explained<GapSum>,
    /// Null unless some replies have no final count.
    pub estimate: Option<Estimate>,
    /// Cache reads over input. Null unless both totals are known.
    pub cache_hit_rate: Option<f64>,
    /// The subagents' part of the input and output tokens. Null unless both totals are known.
    pub subagent_share: Option<f64>,
}

/// The figures with each reply that has no final count sized by its bytes. No other figure takes
/// anything from this.
#[derive(Clone, Debug, Serialize)]
pub struct Estimate {
    pub output_tokens: u64,
    pub cost: Option<Decimal>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Claim {
    pub usd: Decimal,
    /// How many calls carry a claim.
    pub calls: u64,
}

/// A group's value for one key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Label {
    /// The tools that no MCP server offers.
    BuiltIn,
    /// Spend that is no tool's.
    Kind(Kind),
    /// The results of a tool that names no target.
    Untargeted(Name),
    Name(Name),
    Prompt(PromptName),
    Hour(DateTime),
    Day(Date),
    /// By its first day.
    Month(Date),
}

impl std::fmt::Display for Label {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::BuiltIn => formatter.write_str("(built in)"),
            Self::Kind(kind) => write!(formatter, "({kind})"),
            Self::Name(name) => formatter.write_str(name),
            Self::Untargeted(tool) => write!(formatter, "({tool})"),
            Self::Prompt(prompt) => prompt.fmt(formatter),
            Self::Hour(hour) => hour.strftime("%Y-%m-%d %H:00").fmt(formatter),
            Self::Day(day) => day.fmt(formatter),
            Self::Month(first) => first.strftime("%Y-%m").fmt(formatter),
        }
    }
}

impl Serialize for Label {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn zone_name<S: serde::Serializer>(zone: &TimeZone, serializer: S) -> Result<S::Ok, S::Error> {
    zone.iana_name().serialize(serializer)
}

impl UsageReport {
    /// Keeps the largest groups, in the order that they had.
    pub fn keep_top(&mut self, most: usize) {
        if self.groups.len() <= most {
            return;
        }
        let mut positions: Vec<_> = (0..self.groups.len()).collect();
        positions.sort_by_key(|&position| std::cmp::Reverse(self.groups[position].figures.size()));
        let dropped: foldhash::HashSet<_> = positions.into_iter().skip(most).collect();
        self.groups_left_out += dropped.len();
        let mut positions = 0..;
        self.groups
            .retain(|_| positions.next().is_some_and(|position| !dropped.contains(&position)));
    }
}

impl Group {
    pub fn name(&self, key: Key) -> Option<&Name> {
        if let Label::Name(name) = self.label(key)? { Some(name) } else { None }
    }

    pub fn label(&self, key: Key) -> Option<&Label> {
        self.key.get(&key)?.as_ref()
    }

    /// For a day or a week.
    pub fn first_day(&self) -> Option<Date> {
        self.key
            .values()
            .find_map(|label| if let Some(Label::Day(day)) = label { Some(*day) } else { None })
    }
}

impl Figures {
    /// The least cost, then known tokens.
    pub fn size(&self) -> (Option<&Decimal>, u64) {
        (self.cost.amount.at_least.as_ref(), self.usage.known_tokens())
    }
}
