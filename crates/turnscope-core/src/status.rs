//! Where one run stands now: its context, its next call and its cache.

use std::sync::Arc;

use serde::Serialize;

use crate::Decimal;
use crate::caching::{Continuation, Lifetime, continuations, is_anthropic};
use crate::limits::Limit;
use crate::meter::{Meter, UnitRates};
use crate::rates::{RateSource, Rates};
use crate::run::{Call, Name, Run, Thread, is_one_model};
use crate::selection::Scope;
use crate::usage::{Figures, summarize_by};

/// The next reply is taken to be as long as the mean of so many before it.
const RECENT_CALLS: usize = 20;

#[derive(Serialize)]
pub struct Status {
    pub run_id: Option<Name>,
    pub agent: Option<Name>,
    pub project: Option<Name>,
    /// Since its latest call.
    pub idle_ms: Option<u64>,
    /// With its subagents. Null if no run was found.
    pub run: Option<Figures>,
    pub today: Figures,
    #[serde(flatten)]
    pub outlook: Outlook,
    pub limits: Vec<Limit>,
    pub rates: Option<RateSource>,
}

/// Of the main conversation. All is null before its first call, and just after a compaction.
#[derive(Default, Serialize)]
pub struct Outlook {
    pub model: Option<Name>,
    /// The input of the latest call.
    pub context_tokens: Option<u64>,
    /// An estimate, with the cache as it is now.
    pub next_call_cost: Option<Decimal>,
    /// What it costs to send the context again while any cache is warm.
    pub carrying_cost: Option<Decimal>,
    pub cache: Cache,
}

#[derive(Default, Serialize)]
pub struct Cache {
    /// Zero once it has expired. Until then it is null where the provider promises no lifetime.
    pub expires_in_ms: Option<u64>,
    pub lifetime: Option<Lifetime>,
    /// What the next call costs more without it.
    pub cold_extra_cost: Option<Decimal>,
}

/// What the agent itself says of the run, beyond its log.
#[derive(Default)]
pub struct Hints {
    /// The one that the next call goes to.
    pub model: Option<Name>,
    pub has_cold_cache: bool,
    pub has_empty_context: bool,
    pub cache_expires_at_ms: Option<i64>,
}

pub struct Moment<'a> {
    pub now_ms: i64,
    /// Its period is today.
    pub today: &'a Scope,
    pub hints: &'a Hints,
}

impl Status {
    /// `runs` are all that may have a call today.
    pub fn new(
        run: Option<&Run>,
        runs: &[Run],
        limits: Vec<Limit>,
        moment: &Moment,
        rates: &Rates,
    ) -> Self {
        let totals = |runs, scope| summarize_by(&[], runs, scope, rates, &[]).basics.totals;
        let all_time = Scope { since: None, until: None, ..moment.today.clone() };
        let (own, today) = rayon::join(
            || run.map(|run| totals(std::slice::from_ref(run), &all_time)),
            || totals(runs, moment.today),
        );
        let main = run.and_then(|run| run.threads.iter().find(|thread| thread.subagent.is_none()));
        let outlook = main.and_then(|main| Outlook::new(main, moment, rates));
        Self {
            run_id: run.map(|run| run.id.clone()),
            agent: run.map(|run| run.agent.clone()),
            project: run.and_then(|run| run.project.clone()),
            idle_ms: run.and_then(Run::last_ms).map(|at_ms| (moment.now_ms - at_ms).max(0) as u64),
            run: own,
            today,
            outlook: outlook.unwrap_or_default(),
            limits,
            rates: rates.describe(),
        }
    }
}

impl Outlook {
    fn new(thread: &Thread, moment: &Moment, rates: &Rates) -> Option<Self> {
        let (calls, hints) = (&thread.calls, moment.hints);
        if hints.has_empty_context || thread.ends_compacted {
            return None;
        }
        let last = continuations(calls).last()?;
        let mut next = Call { context: None, ..last.call.clone() };
        let is_other = |model: &&Name| {
            next.setting.model.as_deref().is_some_and(|own| !is_one_model(own, model))
        };
        // Each model has a cache of its own.
        let other_model = hints.model.as_ref().filter(is_other);
        if let Some(model) = other_model {
            Arc::make_mut(&mut next.setting).model = Some(model.clone());
        }
        let rates = Meter::new(rates, moment.today, None).rates_of(&next);
        let money = |cost: f64| (!rates.is_doubtful).then(|| Decimal::rounded(cost));
        // Only Anthropic says what it has cached, and for how long.
        let is_stated = is_anthropic(last.call);
        let cached = if is_stated { last.call.tokens.cached() } else { last.input() };
        let lifetime = (is_stated && cached > 0).then(|| last.lifetime_after());
        let logged_end = last.call.at_ms.map(|at_ms| at_ms + last.lifetime_after().length_ms());
        let is_cold = hints.has_cold_cache || other_model.is_some();
        let end_ms = if is_cold { Some(0) } else { hints.cache_expires_at_ms.or(logged_end) };
        let left_ms = end_ms.map(|end_ms| (end_ms - moment.now_ms).max(0) as u64);

        let unread_rate = unread_rate(lifetime, &rates);
        let cold_extra = cached as f64 * (unread_rate - rates.read);
        let recent = &calls[last.position.saturating_sub(RECENT_CALLS - 1)..=last.position];
        let warm =
            warm_cost(&last, cached, unread_rate, &rates) + mean_output(recent) * rates.output;
        Some(Self {
            model: next.setting.model.clone(),
            context_tokens: Some(last.input()),
            next_call_cost: money(if left_ms == Some(0) { warm + cold_extra } else { warm }),
            carrying_cost: money(
                last.input() as f64 * if cached > 0 { rates.read } else { rates.fresh },
            ),
            cache: Cache {
                // No cache outlasts an hour unless it was asked to, even where none is promised.
                expires_in_ms: left_ms.filter(|&left| cached > 0 && (is_stated || left == 0)),
                lifetime,
                cold_extra_cost: if cached > 0 { money(cold_extra) } else { None },
            },
        })
    }
}

fn unread_rate(lifetime: Option<Lifetime>, rates: &UnitRates) -> f64 {
    match lifetime {
        Some(Lifetime::Hour) => rates.hour_write,
        Some(Lifetime::FiveMinutes) => rates.write,
        None => rates.fresh,
    }
}

/// Of sending the latest call's input and its reply again.
fn warm_cost(last: &Continuation, cached: u64, unread_rate: f64, rates: &UnitRates) -> f64 {
    let unread = last.call.tokens.known().saturating_sub(cached);
    cached as f64 * rates.read + unread as f64 * unread_rate
}

fn mean_output(calls: &[Call]) -> f64 {
    calls.iter().filter_map(|call| call.tokens.output).sum::<u64>() as f64 / calls.len() as f64
}
