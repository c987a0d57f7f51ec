//! The several groupings that a page shows at once.

use super::{Key, Query, UsageReport};

/// More days than this are shown by the week.
const MOST_DAYS: i64 = 190;

pub struct Overview {
    pub runs: UsageReport,
    pub stacks: Vec<Stack>,
    /// `None` where the source has no tools.
    pub tools: Option<UsageReport>,
}

/// The groups of one key, in all and over time.
pub struct Stack {
    pub series: UsageReport,
    pub over_time: UsageReport,
}

impl Overview {
    /// `add_up` answers a query from wherever the calls are kept. `keys` are those to stack by.
    pub fn new<E>(
        query: &Query,
        keys: &[Key],
        has_tools: bool,
        mut add_up: impl FnMut(&Query) -> Result<UsageReport, E>,
    ) -> Result<Self, E> {
        let mut by = |keys: &[Key]| add_up(&Query { keys: keys.into(), ..query.clone() });
        let days = by(&[Key::Day])?;
        let mut days =
            days.groups.iter().filter_map(|group| group.key[&Key::Day].as_ref()?.parse::<jiff::civil::Date>().ok());
        let is_long = days
            .next()
            .zip(days.next_back())
            .is_some_and(|(first, last)| last.duration_since(first).as_hours() > 24 * MOST_DAYS);
        let period = if is_long { Key::Week } else { Key::Day };
        let stacks = keys
            .iter()
            .map(|&key| Ok(Stack { series: by(&[key])?, over_time: by(&[period, key])? }))
            .collect::<Result<_, _>>()?;
        Ok(Self {
            runs: by(&[Key::Run, Key::Agent, Key::Project])?,
            stacks,
            tools: has_tools.then(|| by(&[Key::Tool])).transpose()?,
        })
    }
}
