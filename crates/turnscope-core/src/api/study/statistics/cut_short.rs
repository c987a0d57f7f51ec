//! What the statistics take a trial to have used when it did not complete.
//!
//! Such a trial's record holds a lower bound, or nothing. With no upper bound, a single timeout
//! would leave any study undecided. So it is taken to have used at most what the study's dearest
//! trial did, and that is trusted for a few trials only. One that read more than any whole trial
//! may have used as much more.

use crate::Decimal;
use crate::api::study::report::{Attempt, BASELINE, CANDIDATE, Trial};
use crate::pricing::Interval;

/// The share of an arm's trials that may rest on that assumption.
const MOST_CUT_SHORT_PCT: usize = 5;

pub struct Values {
    /// For each arm. The baseline's is its own dearest, so that a runaway candidate cannot raise
    /// it.
    ceilings: [Option<Decimal>; 2],
    /// The most that a whole trial used, and the most that one read.
    most_used: Decimal,
    most_input: u64,
}

impl Values {
    pub fn new(trials: &[Trial]) -> Self {
        let dearest_of = |arms: &[usize]| {
            let attempts = trials
                .iter()
                .flat_map(|trial| arms.iter().filter_map(|&arm| trial.attempts()[arm]));
            let trusted = attempts.filter(|attempt| attempt.is_trusted());
            let has_whole_value = trusted
                .clone()
                .any(|attempt| !attempt.is_cut_short() && attempt.objective.is_some());
            let dearest =
                trusted.filter_map(|attempt| Some(&attempt.objective.as_ref()?.upper)).max();
            if has_whole_value { dearest.cloned() } else { None }
        };
        let attempts = trials.iter().flat_map(Trial::attempts).flatten();
        let whole = attempts.filter(|attempt| attempt.is_trusted() && !attempt.is_cut_short());
        let used = whole.clone().filter_map(|attempt| Some(&attempt.objective.as_ref()?.upper));
        Self {
            ceilings: [dearest_of(&[BASELINE]), dearest_of(&[BASELINE, CANDIDATE])],
            most_used: used.max().cloned().unwrap_or_default(),
            most_input: whole.filter_map(|attempt| attempt.input_tokens).max().unwrap_or(0),
        }
    }

    pub fn of(&self, trial: &Trial, arm: usize) -> Option<Interval> {
        let attempt = trial.attempts()[arm]?;
        if !attempt.is_cut_short() {
            return attempt.objective.clone();
        }
        // Its calls were counted and their usage was withheld, so it may be of any size.
        if attempt.turns > Some(0) && attempt.input_tokens.is_none() && attempt.objective.is_none()
        {
            return None;
        }
        let lower = attempt.objective.as_ref().map_or(Decimal::ZERO, |seen| seen.lower.clone());
        let mut upper = self.ceilings[arm].clone()?;
        if let Some(input) = attempt.input_tokens
            && (1..input).contains(&self.most_input)
        {
            let times = input as f64 / self.most_input as f64;
            upper = upper.max(Decimal::from_f64(self.most_used.to_f64() * times)?);
        }
        Some(Interval { lower, upper })
    }
}

pub fn count(trials: &[Trial], arm: usize) -> usize {
    trials.iter().filter(|trial| trial.attempts()[arm].is_some_and(Attempt::is_cut_short)).count()
}

pub fn are_too_many(cut_short: usize, trials: usize) -> bool {
    cut_short * 100 > trials * MOST_CUT_SHORT_PCT
}
