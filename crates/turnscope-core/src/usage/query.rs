//! What to add up, and how to group it.

use jiff::civil::DateTime;

use crate::aggregate::Division;
use crate::selection::Scope;

words! {
    /// What to group by. A week is named by its Monday, and `session` is another word for `run`.
    pub enum Key {
        Hour, Day, Week, Month, Model, Project, Branch, Agent,
        #[serde(alias = "session")]
        Run,
        Prompt, User, Billing, Tool, Server, Target,
    }
}

/// Several groupings of the same calls, which are answered in one pass.
pub struct Query {
    pub scope: Scope,
    pub groupings: Vec<Vec<Key>>,
}

impl Key {
    pub fn is_period(self) -> bool {
        matches!(self, Self::Hour | Self::Day | Self::Week | Self::Month)
    }

    /// It divides a call's spend by the profile.
    pub fn needs_items(self) -> bool {
        matches!(self, Self::Tool | Self::Server | Self::Target)
    }
}

impl Query {
    pub fn has(&self, key: Key) -> bool {
        self.groupings.iter().flatten().any(|&own| own == key)
    }

    pub fn needs_items(&self) -> bool {
        self.groupings.iter().flatten().any(|key| key.needs_items())
    }

    pub fn division(&self) -> Division {
        Division {
            by_item: self.needs_items(),
            by_target: self.has(Key::Target),
            by_prompt: self.has(Key::Prompt),
        }
    }

    /// The start of the hour or the day whose calls it keeps apart from the others.
    pub(super) fn period(&self, at_ms: Option<i64>, is_hourly: bool) -> Option<DateTime> {
        let time = self.scope.time(at_ms)?;
        Some(time.date().at(if is_hourly { time.hour() } else { 0 }, 0, 0, 0))
    }
}
