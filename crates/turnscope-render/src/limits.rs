//! The plans' limits.

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;
use turnscope_core::limits::{Limit, Pace, RunInWindow};
use turnscope_core::rates::RateSource;
use turnscope_core::request::Currency;

use crate::document::{Column, Document, Tone};
use crate::figures::{UNKNOWN, count, money, time_left, window_name};
use crate::names::clipped;
use crate::sheet::Cell;
use crate::{Render, Sheet};

const LONGEST_TITLE: usize = 43;
const WHERE_FROM: &str = "Codex logs its limits for a ChatGPT login. Claude Code tells them only \
    to a status line: see `turnscope statusline --install`.";

#[derive(Serialize)]
pub struct LimitsView {
    pub limits: Vec<Limit>,
    pub rates: Option<RateSource>,
    pub currency: Option<Currency>,
    #[serde(skip)]
    pub zone: TimeZone,
    #[serde(skip)]
    pub now: Timestamp,
    /// How many runs a screen shows for each window.
    #[serde(skip)]
    pub most_runs: usize,
}

fn name(limit: &Limit) -> String {
    let own = limit.name.iter().map(|name| format!(" {name}")).join("");
    format!("{}{own} {}", limit.agent, window_name(limit.window_minutes))
}

impl LimitsView {
    fn distance(&self, time: Timestamp) -> String {
        time_left(time.as_millisecond().abs_diff(self.now.as_millisecond()))
    }

    fn pace(&self, Pace { percent_at_reset, full_at }: Pace) -> String {
        match full_at {
            Some(time) if time <= self.now => "full by now".into(),
            Some(time) => self.zone.to_datetime(time).strftime("full by %m-%d %H:%M").to_string(),
            None => format!("{percent_at_reset:.0}% by the reset"),
        }
    }

    fn headline(&self) -> Document {
        let known =
            self.limits.iter().filter_map(|limit| Some((limit, limit.used_percent?.floor())));
        let Some((limit, percent)) = known.max_by(|(_, a), (_, b)| a.total_cmp(b)) else {
            let text = if self.limits.is_empty() {
                "No limit is on record in the last month"
            } else {
                "Every window has reset since its last figure"
            };
            return Document::new(Tone::Unsure, text.into());
        };
        let tone = if percent >= 100.0 { Tone::Bad } else { Tone::Plain };
        Document::new(tone, format!("The fullest window is {}, at {percent:.0}%", name(limit)))
    }

    fn row(&self, limit: &Limit) -> Vec<String> {
        let resets = |time| match limit.used_percent {
            Some(_) => format!("in {}", self.distance(time)),
            None => format!("{} ago", self.distance(time)),
        };
        vec![
            name(limit),
            limit.used_percent.map_or(UNKNOWN.into(), |percent| format!("{}%", percent.floor())),
            limit.resets_at.map_or(UNKNOWN.into(), resets),
            format!("{} ago", self.distance(limit.as_of)),
            limit.pace.map(|pace| self.pace(pace)).unwrap_or_default(),
        ]
    }

    fn add_runs(&self, document: &mut Document, limit: &Limit) {
        let row = |run: &RunInWindow| {
            let cost = run.cost_at_least.as_ref().map(|cost| money(cost, self.currency.as_ref()));
            vec![
                run.short_id.clone(),
                cost.unwrap_or(UNKNOWN.into()),
                count(run.model_calls),
                run.title.as_deref().map(|title| clipped(title, LONGEST_TITLE)).unwrap_or_default(),
            ]
        };
        let columns = vec![
            Column::fixed("Run"),
            Column::number("Known cost"),
            Column::number("Calls").optional(),
            Column::text("Title"),
        ];
        let heading = format!("Runs in {}", name(limit));
        document.table(&heading, columns, self.most_runs, limit.runs.iter().map(row));
    }
}

impl Render for LimitsView {
    fn document(&self) -> Document {
        let mut document = self.headline();
        let columns = vec![
            Column::text("Window"),
            Column::number("Used"),
            Column::fixed("Reset"),
            Column::fixed("Figure from"),
            Column::text("At this pace"),
        ];
        document.table("", columns, usize::MAX, self.limits.iter().map(|limit| self.row(limit)));
        self.limits.iter().for_each(|limit| self.add_runs(&mut document, limit));
        if self.limits.iter().any(|limit| !limit.runs.is_empty()) {
            let is_listed = self.rates.as_ref().is_some_and(|rates| rates.is_list);
            document.note(format!(
                "The runs are this machine's, by their cost{}. The provider does not say what \
                 each took of a limit.",
                if is_listed { " at list prices" } else { "" }
            ));
        }
        if self.limits.iter().map(|limit| &limit.agent).all_equal() {
            document.note(WHERE_FROM);
        }
        document
    }

    fn sheet(&self) -> Sheet {
        let row = |limit: &Limit| {
            let time = |time: Option<Timestamp>| time.map(|time| time.to_string());
            vec![
                Cell::text(Some(&limit.agent)),
                Cell::text(limit.name.as_deref()),
                Cell::count(Some(limit.window_minutes.into())),
                Cell::ratio(limit.used_percent),
                Cell::text(time(limit.resets_at).as_deref()),
                Cell::text(time(Some(limit.as_of)).as_deref()),
            ]
        };
        let titles = ["agent", "name", "window_minutes", "used_percent", "resets_at", "as_of"];
        Sheet::new(titles, self.limits.iter().map(row))
    }
}
