//! Turns findings into entries: picks each one's replay, ranks them by what the change could
//! plausibly remove, and leaves out what is too small to act on.

use foldhash::HashMap;
use itertools::Itertools;

use super::cause::{Breach, Cause, Obstacle, Source};
use super::controls::{Controls, ControlsOf};
use super::findings::{Findings, Found, Outcome, Replay, Spend, Witness};
use super::restart::Restart;
use crate::caching::Lifetime;
use crate::run::{Name, Part};

/// A change that could remove less of the whole than this is not worth anyone's time.
const LEAST_SHARE: f64 = 0.005;
/// A part of the start that is smaller than this has nothing to trim.
const HEAVY_TOKENS: u64 = 1000;
/// Each compaction loses something, so a higher threshold wins if it saves this much of the best.
const NEARLY_BEST: f64 = 0.9;
/// A model is offered only if it takes this much off, since it may count the same text as a third
/// more tokens.
const LEAST_DISCOUNT: f64 = 0.5;

/// One piece of advice.
pub struct Entry {
    pub cause: Cause,
    /// That of the worst run.
    pub agent: Name,
    pub controls: &'static Controls,
    pub runs: u64,
    pub times: u64,
    /// The mean tokens of an occurrence.
    pub size: u64,
    pub at_stake: Spend,
    /// The change that saves most comes first. Each saves something.
    pub replays: Vec<(Replay, Outcome)>,
    /// What a one-hour cache for the main conversation would have added, if it would.
    pub hour_surcharge: Option<f64>,
    pub restart: Restart,
    /// The tools that it is about, where there are several.
    pub tools: Vec<Name>,
    pub witnesses: Vec<Witness>,
}

pub fn rank(
    mut findings: Findings,
    restarts: &HashMap<&Name, Restart>,
    controls_of: ControlsOf,
) -> Vec<Entry> {
    let whole = findings.whole;
    findings.choose_lifetimes();

    let causes = std::mem::take(&mut findings.causes).into_iter();
    let entries = causes.filter_map(|((cause, _), found)| {
        let agent = found.witnesses.first()?.agent.clone();
        let mut entry =
            Entry::new(cause, found, whole, controls_of(&agent), restarts[&agent], agent);
        if entry.cause == Cause::UnusedDefinitions {
            let (tools, spend) = findings.never_chosen(&entry.agent);
            let share = spend.cost / entry.at_stake.cost.max(f64::MIN_POSITIVE);
            entry
                .witnesses
                .iter_mut()
                .for_each(|witness| witness.spend = witness.spend.times(share));
            entry.size = (entry.size as f64 * share) as u64;
            entry.tools = tools.into_iter().collect();
            entry.at_stake = spend;
            entry.replays = vec![(Replay::Without, Outcome::saving(spend.cost))];
        }
        Some(entry)
    });
    let worthwhile = entries.filter(|entry| entry.removable() > whole * LEAST_SHARE);
    let (long, mut entries): (Vec<_>, Vec<_>) =
        worthwhile.partition(|entry| matches!(entry.cause, Cause::LongContext(_)));
    for thresholds in long.into_iter().into_group_map_by(|entry| entry.agent.clone()).into_values()
    {
        let best = thresholds.iter().map(Entry::saved).fold(0.0, f64::max);
        let good = thresholds.into_iter().filter(|entry| entry.saved() >= best * NEARLY_BEST);
        entries.extend(good.max_by(|a, b| a.cause.cmp(&b.cause)));
    }
    // Sums of floating point differ in their last digits from one read to the next.
    let rank = |entry: &Entry| {
        (
            -(entry.removable() / whole * 1e9).round() as i64,
            entry.cause.clone(),
            entry.agent.clone(),
        )
    };
    entries.sort_by_cached_key(rank);
    entries
}

impl Entry {
    fn new(
        cause: Cause,
        found: Found,
        whole: f64,
        controls: &'static Controls,
        restart: Restart,
        agent: Name,
    ) -> Self {
        let Found { runs, times, spend, added, outcomes, witnesses } = found;
        let is_open = |(replay, outcome): &(Replay, Outcome)| match replay {
            Replay::Lifetime { .. } if !controls.can_choose_lifetime() => false,
            Replay::Model(_) => outcome.saved >= spend.cost * LEAST_DISCOUNT,
            _ => outcome.saved > whole * LEAST_SHARE,
        };
        let hour =
            outcomes.get(&Replay::Lifetime { lifetime: Lifetime::Hour, of_subagents: false });
        let hour_surcharge =
            hour.map(|hour| -hour.saved).filter(|&more| more > whole * LEAST_SHARE);
        let mut replays = outcomes.into_iter().filter(is_open).collect_vec();
        replays.sort_by(|(_, a), (_, b)| b.saved.total_cmp(&a.saved));
        if let Cause::DearModel(_) = cause {
            // The next model down is the one that is likeliest to do as well.
            replays.drain(..replays.len().saturating_sub(1));
        }
        let size = added / times.max(1);
        Self {
            cause,
            agent,
            controls,
            runs,
            times,
            size,
            at_stake: spend,
            replays,
            hour_surcharge,
            restart,
            tools: Vec::new(),
            witnesses,
        }
    }

    fn saved(&self) -> f64 {
        self.replays.first().map_or(0.0, |(_, outcome)| outcome.saved)
    }

    /// What the change could plausibly remove. It only ranks, and is never shown.
    fn removable(&self) -> f64 {
        let stake = self.at_stake.cost;
        let is_own_code = self.controls.is_own_code();
        match &self.cause {
            // A coding agent's user has no say in how it edits its own history.
            Cause::Broken(Breach::Messages) if !is_own_code => 0.0,
            Cause::Broken(Breach::Model) => stake / 2.0,
            Cause::Unused(Obstacle::Unknown) => self.saved() / 2.0,
            Cause::Expired
            | Cause::HourUnneeded
            | Cause::Broken(_)
            | Cause::Unused(_)
            | Cause::LongContext(_)
            | Cause::UnusedServer(_) => self.saved(),
            Cause::UnusedDefinitions if is_own_code || self.controls.disable_tool.is_some() => {
                self.saved() / 2.0
            }
            Cause::UnusedDefinitions => 0.0,
            Cause::Start { part: None, .. } => {
                let added = self.size.saturating_sub(self.controls.plain_start.unwrap_or(0));
                stake * added as f64 / self.size.max(1) as f64 / 2.0
            }
            Cause::Start { part: Some(Part::SystemPrompt), .. } if !is_own_code => 0.0,
            Cause::Start { part: Some(Part::Hook), .. } => stake / 2.0,
            Cause::Start { .. } if self.size < HEAVY_TOKENS => 0.0,
            Cause::Start { .. } => stake / 3.0,
            // A whole program or tool has many uses, of which fewer can be cut than of one file's.
            Cause::LargeResult(Source::File { .. }) => stake / 2.0,
            Cause::LargeResult(_) => stake / 3.0,
            Cause::RepeatedLookup(_) | Cause::FailingTool(_) => stake / 2.0,
            // The cheaper model may do worse, or need more calls.
            Cause::DearModel(_) if is_own_code => stake / 5.0,
            Cause::DearModel(_) => self.saved() / 2.0,
        }
    }
}
