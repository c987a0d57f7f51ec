//! What has been found of each cause, first in one run and then in many.

use std::collections::BTreeSet;

use foldhash::HashMap;
use itertools::MinMaxResult::MinMax;
use itertools::{Itertools, iproduct};
use jiff::Timestamp;
use serde::Serialize;

use super::cause::Cause;
use crate::caching::Lifetime;
use crate::run::{ByteRange, Call, Name, Run};

const MOST_EVIDENCE: usize = 3;

/// Some tokens, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spend {
    pub tokens: u64,
    pub cost: f64,
}

/// A change that is replayed over the recorded calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Replay {
    Lifetime {
        lifetime: Lifetime,
        of_subagents: bool,
    },
    AfreshAfterPauses,
    /// The calls read from the cache what they repeated.
    Cached,
    Compaction,
    /// The item is never in a context.
    Without,
    Model(&'static str),
}

/// What a replay came to.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// Below zero if the change costs more.
    pub saved: f64,
    /// How often it began a context anew.
    pub restarts: u64,
}

/// What a single occurrence showed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Circumstances {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_ms: Option<u64>,
    /// Of the context, or of the item.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_model: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub differs_in_bytes: Option<ByteRange>,
}

/// One run, and its worst call.
#[derive(Clone, Debug)]
pub struct Witness {
    pub run: Name,
    pub agent: Name,
    pub title: Option<Name>,
    pub spend: Spend,
    pub call_id: String,
    pub at: Option<Timestamp>,
    pub model: Option<Name>,
    pub circumstances: Circumstances,
}

#[derive(Default)]
pub struct Found {
    pub runs: u64,
    pub times: u64,
    pub spend: Spend,
    /// The tokens that the occurrences added, before any call carried them.
    pub added: u64,
    pub outcomes: HashMap<Replay, Outcome>,
    /// The worst first.
    pub witnesses: Vec<Witness>,
}

/// The findings of one run.
#[derive(Default)]
pub struct InRun<'r> {
    causes: HashMap<Cause, (Found, Option<Worst<'r>>)>,
}

struct Worst<'r> {
    cost: f64,
    call: &'r Call,
    circumstances: Circumstances,
}

#[derive(Default)]
pub struct Findings {
    /// What all the examined calls cost.
    pub whole: f64,
    /// By agent too, where the cause is one agent's.
    pub causes: HashMap<(Cause, Option<Name>), Found>,
    /// By agent and tool.
    pub definitions: HashMap<(Name, Name), Defined>,
}

/// A tool that was offered.
#[derive(Default)]
pub struct Defined {
    pub was_chosen: bool,
    pub spend: Spend,
}

impl std::ops::AddAssign for Spend {
    fn add_assign(&mut self, other: Self) {
        self.tokens += other.tokens;
        self.cost += other.cost;
    }
}

impl Spend {
    pub fn times(self, share: f64) -> Self {
        Self { tokens: (self.tokens as f64 * share).round() as u64, cost: self.cost * share }
    }
}

impl Found {
    fn add_outcome(&mut self, replay: Replay, more: Outcome) {
        let outcome = self.outcomes.entry(replay).or_default();
        outcome.saved += more.saved;
        outcome.restarts += more.restarts;
    }

    fn merge(&mut self, other: Self) {
        self.runs += other.runs;
        self.times += other.times;
        self.spend += other.spend;
        self.added += other.added;
        other.outcomes.into_iter().for_each(|(replay, outcome)| self.add_outcome(replay, outcome));
        self.witnesses.extend(other.witnesses);
        self.witnesses
            .sort_by(|a, b| b.spend.cost.total_cmp(&a.spend.cost).then_with(|| a.run.cmp(&b.run)));
        self.witnesses.truncate(MOST_EVIDENCE);
    }
}

impl<'r> InRun<'r> {
    /// Notes one occurrence. Its size in `circumstances` is what it added.
    pub fn note(
        &mut self,
        cause: Cause,
        call: &'r Call,
        spend: Spend,
        circumstances: Circumstances,
    ) {
        let (found, worst) = self.causes.entry(cause).or_default();
        found.times += 1;
        found.spend += spend;
        found.added += circumstances.size.unwrap_or(0);
        if worst.as_ref().is_none_or(|worst| spend.cost > worst.cost) {
            *worst = Some(Worst { cost: spend.cost, call, circumstances });
        }
    }

    /// A replay covers the runs in which its cause did not occur, too.
    pub fn replay(&mut self, cause: Cause, replay: Replay, outcome: Outcome) {
        self.causes.entry(cause).or_default().0.add_outcome(replay, outcome);
    }
}

impl Outcome {
    pub fn saving(saved: f64) -> Self {
        Self { saved, restarts: 0 }
    }
}

impl Findings {
    pub fn add_run(&mut self, run: &Run, in_run: InRun) {
        for (cause, (mut found, worst)) in in_run.causes {
            if let Some(Worst { call, circumstances, .. }) = worst {
                found.runs = 1;
                found.witnesses.push(Witness {
                    run: run.id.clone(),
                    agent: run.agent.clone(),
                    title: run.title().cloned(),
                    spend: found.spend,
                    call_id: call.id.to_string(),
                    at: call.at_ms.and_then(|at_ms| Timestamp::from_millisecond(at_ms).ok()),
                    model: call.setting.model.clone(),
                    circumstances,
                });
            }
            let agent = (!cause.is_of_any_agent()).then(|| run.agent.clone());
            self.causes.entry((cause, agent)).or_default().merge(found);
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.whole += other.whole;
        for (key, found) in other.causes {
            self.causes.entry(key).or_default().merge(found);
        }
        for (key, more) in other.definitions {
            let defined = self.definitions.entry(key).or_default();
            defined.was_chosen |= more.was_chosen;
            defined.spend += more.spend;
        }
        self
    }

    /// Where runs differ in their caches' lifetimes, both could save something. A user can set only
    /// one, so the lesser goes.
    pub fn choose_lifetimes(&mut self) {
        let agents = self.causes.keys().map(|(_, agent)| agent.clone()).unique().collect_vec();
        for (agent, of_subagents) in iproduct!(agents, [false, true]) {
            let options =
                [(Cause::HourUnneeded, Lifetime::FiveMinutes), (Cause::Expired, Lifetime::Hour)]
                    .map(|(cause, lifetime)| {
                        ((cause, agent.clone()), Replay::Lifetime { lifetime, of_subagents })
                    });
            let saving = options.into_iter().filter_map(|(key, replay)| {
                let saved = self.causes.get(&key)?.outcomes.get(&replay)?.saved;
                (saved > 0.0).then_some((saved, key, replay))
            });
            if let MinMax((_, key, replay), _) = saving.minmax_by(|a, b| a.0.total_cmp(&b.0)) {
                self.causes.entry(key).or_default().outcomes.remove(&replay);
            }
        }
    }

    /// The tools that no run of this agent chose, and what their definitions cost.
    pub fn never_chosen(&self, agent: &Name) -> (BTreeSet<Name>, Spend) {
        let mut names = BTreeSet::new();
        let mut spend = Spend::default();
        for ((its_agent, name), defined) in &self.definitions {
            if its_agent == agent && !defined.was_chosen {
                names.insert(name.clone());
                spend += defined.spend;
            }
        }
        (names, spend)
    }
}
