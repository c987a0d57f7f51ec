//! A study's report as a gate acts on it: which verdict counts, whether it blocks, and what the
//! trials ran on.

use serde::{Deserialize, Serialize};

use super::report::StudyReport;
use super::statistics::BothArms;
use crate::diff::Diff;
use crate::measurement::Verdict;
use crate::request::{Id, Version};

words! {
    /// The verdict that counts.
    pub enum Gate { Strict, Statistical }
}

#[derive(Clone, Copy)]
pub struct Policy {
    pub gate: Gate,
    /// Lets a study through that noise alone has left undecided.
    pub allow_undecided: bool,
}

#[derive(Clone, Copy, Serialize)]
pub struct Decision {
    pub gate: Gate,
    /// That gate's verdict, which also answers for any saving that was demanded and for
    /// `history.faults`.
    pub verdict: Verdict,
    pub blocks: bool,
}

/// What a study's folder knows beyond its records.
#[derive(Clone, Default, Serialize)]
pub struct History {
    pub period: Option<Period>,
    /// The code that each arm ran, where TurnScope ran it.
    pub code: Option<BothArms<String>>,
    /// Why these trials cannot support a pass now, whatever they show.
    pub faults: Vec<String>,
    pub notes: Vec<String>,
    /// Of the trials to look at.
    pub folders: Vec<TrialFolder>,
    /// The top of the diff of its arms, where its trials left their calls.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<Diff>,
}

/// When the first and the last trial were recorded.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Period {
    pub first: jiff::Timestamp,
    pub last: jiff::Timestamp,
}

#[derive(Clone, Serialize)]
pub struct TrialFolder {
    pub config_id: Id,
    pub task_id: Id,
    pub trial_id: Id,
    pub path: String,
    pub evaluator_said: Option<String>,
}

#[derive(Serialize)]
pub struct Judgement {
    #[serde(flatten)]
    pub report: StudyReport,
    pub decision: Decision,
    pub history: History,
}

/// Several candidates against one baseline. It passes only if each of them does.
#[derive(Serialize)]
pub struct Judgements {
    pub version: Version,
    pub decision: Decision,
    pub candidates: Vec<Judgement>,
}

fn worse(a: Verdict, b: Verdict) -> Verdict {
    match (a, b) {
        (Verdict::Regression, _) | (_, Verdict::Regression) => Verdict::Regression,
        (Verdict::WithinBudget, Verdict::WithinBudget) => Verdict::WithinBudget,
        _ => Verdict::InsufficientEvidence,
    }
}

impl Judgement {
    pub fn new(report: StudyReport, policy: Policy, history: History) -> Self {
        let (mut verdict, mut is_allowed) = match policy.gate {
            Gate::Strict => {
                let saving =
                    report.saving.as_ref().map_or(Verdict::WithinBudget, |saving| saving.verdict);
                (worse(report.verdict, saving), false)
            }
            Gate::Statistical => (
                report.statistics.verdict.unwrap_or(Verdict::InsufficientEvidence),
                policy.allow_undecided && report.statistics.is_undecided_by_noise,
            ),
        };
        if !history.faults.is_empty() {
            verdict = worse(verdict, Verdict::InsufficientEvidence);
            is_allowed = false;
        }
        let blocks = verdict != Verdict::WithinBudget && !is_allowed;
        Self { report, decision: Decision { gate: policy.gate, verdict, blocks }, history }
    }

    /// A report by itself.
    pub fn strict(report: StudyReport) -> Self {
        Self::new(report, Policy { gate: Gate::Strict, allow_undecided: false }, History::default())
    }
}

impl Judgements {
    /// `None` without a candidate.
    pub fn new(candidates: Vec<Judgement>) -> Option<Self> {
        let decisions = candidates.iter().map(|candidate| candidate.decision);
        let decision = decisions.reduce(|a, b| Decision {
            verdict: worse(a.verdict, b.verdict),
            blocks: a.blocks || b.blocks,
            ..a
        })?;
        Some(Self { version: Version, decision, candidates })
    }
}
