//! What a bare `turnscope` shows.

use anyhow::{Context, Result};
use turnscope_core::run::Run;
use turnscope_core::selection::Scope;
use turnscope_core::usage::{Key, summarize_by};
use turnscope_import::Detail;
use turnscope_render::FirstScreen;

use crate::period::{Days, today};
use crate::selected::Selected;
use crate::workspace::Workspace;

const DAYS: i64 = 30;

fn month_ending(last: jiff::civil::Date) -> Result<[Days; 2]> {
    let days = Days::ending(last, DAYS);
    days.and_then(|days| Some([days.before()?, days])).context("the clock's date is out of range")
}

impl Workspace {
    /// The last 30 days or, if those have no call, the 30 up to the latest one.
    pub fn first_screen(&self, scope: &Scope) -> Result<FirstScreen> {
        let today = today(&scope.zone);
        let [mut earlier, mut days] = month_ending(today)?;
        let mut selected = self.select(&Days { last: today, ..earlier }.of(scope), Detail::Full)?;
        let latest =
            |selected: &Selected| scope.day(selected.runs.iter().filter_map(Run::last_ms).max());
        if latest(&selected) < Some(days.first) {
            selected = self.select(scope, Detail::Full)?;
            [earlier, days] = month_ending(latest(&selected).unwrap_or(today))?;
        }
        selected.scope = days.of(scope);
        let sums = |days: Days, keys| {
            summarize_by(keys, &selected.runs, &days.of(scope), &self.rates, &[])
        };
        let screen = FirstScreen {
            today,
            first_day: days.first,
            last_day: days.last,
            days: sums(days, &[Key::Day]).groups,
            earlier: sums(earlier, &[]).basics.totals,
            runs: self.list_runs(&selected),
            advice: self.advise_on(&selected),
        };
        selected.discard();
        Ok(screen)
    }
}
