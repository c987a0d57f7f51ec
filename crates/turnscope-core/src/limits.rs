//! A plan's limits, from the provider's own figures. No quota is ever guessed.

use compact_str::CompactString;
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Decimal;
use crate::meter::Meter;
use crate::rates::Rates;
use crate::run::{Billing, Call, Name, Run};
use crate::selection::{Scope, short_id};

const MINUTE_MS: i64 = 60_000;
/// Earlier in a window than this, one burst would decide the pace.
const LEAST_ELAPSED_SHARE: f64 = 0.05;

/// What a provider said of one window, at one time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub agent: CompactString,
    /// `None` for the plan's main limit.
    pub name: Option<CompactString>,
    pub window_minutes: u32,
    pub used_percent: f64,
    pub resets_at_ms: Option<i64>,
    pub as_of_ms: i64,
}

#[derive(Clone, Serialize)]
pub struct Limit {
    pub agent: CompactString,
    pub name: Option<CompactString>,
    pub window_minutes: u32,
    /// Null if the window has reset since.
    pub used_percent: Option<f64>,
    pub resets_at: Option<Timestamp>,
    pub as_of: Timestamp,
    pub pace: Option<Pace>,
    /// This machine's runs in the window, the dearest first.
    pub runs: Vec<RunInWindow>,
}

/// What follows if the rest of the window goes as its first part did.
#[derive(Clone, Copy, Serialize)]
pub struct Pace {
    pub percent_at_reset: f64,
    /// Null if it lasts until the reset.
    pub full_at: Option<Timestamp>,
}

#[derive(Clone, Serialize)]
pub struct RunInWindow {
    pub id: Name,
    pub short_id: String,
    pub title: Option<Name>,
    pub model_calls: u64,
    /// A lower bound on what those calls cost. Null if none has a price.
    pub cost_at_least: Option<Decimal>,
}

fn time(at_ms: i64) -> Option<Timestamp> {
    Timestamp::from_millisecond(at_ms).ok()
}

impl Reading {
    fn window(&self) -> (&str, Option<&str>, u32) {
        (&self.agent, self.name.as_deref(), self.window_minutes)
    }

    fn length_ms(&self) -> i64 {
        i64::from(self.window_minutes) * MINUTE_MS
    }

    fn has_reset(&self, now_ms: i64) -> bool {
        self.resets_at_ms.unwrap_or(self.as_of_ms + self.length_ms()) <= now_ms
    }

    fn pace(&self) -> Option<Pace> {
        let began_ms = self.resets_at_ms? - self.length_ms();
        let elapsed_ms = (self.as_of_ms - began_ms) as f64;
        let elapsed = elapsed_ms / self.length_ms() as f64;
        if elapsed < LEAST_ELAPSED_SHARE || self.used_percent >= 100.0 {
            return None;
        }
        let percent_at_reset = self.used_percent / elapsed;
        let full_after_ms = elapsed_ms * 100.0 / self.used_percent;
        let full_at = (percent_at_reset > 100.0).then(|| began_ms + full_after_ms as i64);
        Some(Pace { percent_at_reset, full_at: full_at.and_then(time) })
    }
}

/// The latest reading of each window.
pub fn latest(readings: impl IntoIterator<Item = Reading>) -> Vec<Reading> {
    let order = |a: &Reading, b: &Reading| {
        let by_time = (b.as_of_ms, b.resets_at_ms).cmp(&(a.as_of_ms, a.resets_at_ms));
        a.window().cmp(&b.window()).then(by_time).then(b.used_percent.total_cmp(&a.used_percent))
    };
    readings.into_iter().sorted_by(order).dedup_by(|a, b| a.window() == b.window()).collect()
}

impl Limit {
    /// Without their runs. A window that has ended, and that the provider has since stopped naming,
    /// is left out.
    pub fn all(readings: Vec<Reading>, now_ms: i64) -> Vec<Self> {
        let readings = latest(readings);
        let is_retired = |own: &Reading| {
            let is_later =
                |other: &Reading| other.agent == own.agent && other.as_of_ms > own.as_of_ms;
            own.has_reset(now_ms) && readings.iter().any(is_later)
        };
        let kept = readings.iter().filter(|reading| !is_retired(reading));
        kept.filter_map(|reading| Self::new(reading, now_ms)).collect()
    }

    fn new(reading: &Reading, now_ms: i64) -> Option<Self> {
        let is_current = !reading.has_reset(now_ms);
        Some(Self {
            agent: reading.agent.clone(),
            name: reading.name.clone(),
            window_minutes: reading.window_minutes,
            used_percent: is_current.then_some(reading.used_percent),
            resets_at: reading.resets_at_ms.and_then(time),
            as_of: time(reading.as_of_ms)?,
            pace: if is_current { reading.pace() } else { None },
            runs: Vec::new(),
        })
    }

    /// No log says which calls count towards a limit with a name of its own, so that gets none.
    pub fn find_runs(&mut self, runs: &[Run], rates: &Rates) {
        let (Some(resets_at), Some(_), None) = (self.resets_at, self.used_percent, &self.name)
        else {
            return;
        };
        let began_ms = resets_at.as_millisecond() - i64::from(self.window_minutes) * MINUTE_MS;
        let counts = |call: &&Call| {
            call.at_ms >= Some(began_ms) && call.setting.billing != Some(Billing::Api)
        };
        let everything = Scope::everything();
        let mut meter = Meter::new(rates, &everything, None);
        for run in runs.iter().filter(|run| *run.agent == *self.agent) {
            let calls = run.calls().filter(counts).collect_vec();
            let cost: f64 = calls.iter().map(|call| meter.rates_of(call).cost(&call.total())).sum();
            self.runs.extend((!calls.is_empty()).then(|| RunInWindow {
                id: run.id.clone(),
                short_id: short_id(&run.id, runs.iter().map(|other| &other.id)),
                title: run.title().cloned(),
                model_calls: calls.iter().map(|call| call.count()).sum(),
                cost_at_least: (cost > 0.0).then(|| Decimal::rounded(cost)),
            }));
        }
        self.runs.sort_by(|a, b| {
            (&b.cost_at_least, b.model_calls).cmp(&(&a.cost_at_least, a.model_calls))
        });
    }
}
