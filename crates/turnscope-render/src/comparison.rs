//! The verdict on paired measurements, and the summary that it shares with a study's.

use turnscope_core::api::compare::{Code, CompareReport, Pair, PairCoverage};
use turnscope_core::measurement::{Attribution, Objective, OutcomeCounts, Range, Verdict};
use turnscope_core::pricing::Interval;
use turnscope_core::{Decimal, counted};

use crate::document::{Column, Document, Tone};
use crate::figures::{
    UNKNOWN, at_least, capitalized, change, count, duration, interval, measured_money, spaced,
};
use crate::sheet::Cell;
use crate::{Render, Sheet};

pub(crate) fn verdict_words(verdict: Verdict) -> (Tone, &'static str) {
    match verdict {
        Verdict::WithinBudget => (Tone::Good, "Within budget"),
        Verdict::Regression => (Tone::Bad, "Regression"),
        Verdict::InsufficientEvidence => (Tone::Unsure, "Insufficient evidence"),
    }
}

/// Writes values of one objective.
#[derive(Clone, Copy)]
pub(crate) struct Scale<'a>(pub Objective, pub Option<&'a Attribution>);

impl Scale<'_> {
    pub fn name(self) -> &'static str {
        match self.0 {
            Objective::InputTokens => "input tokens",
            Objective::OutputTokens => "output tokens",
            Objective::Turns => "turns",
            Objective::DurationMs => "duration",
            Objective::Cost => "cost",
        }
    }

    pub fn amount(self, value: &Decimal) -> String {
        match self.0 {
            Objective::Cost => {
                measured_money(value, self.1.map(|attribution| &attribution.currency))
            }
            Objective::DurationMs => duration(value.to_f64() as u64),
            _ => count(value.to_f64() as u64),
        }
    }

    pub fn value(self, bounds: Option<&Interval>) -> String {
        bounds.map_or(UNKNOWN.into(), |bounds| interval(bounds, |value| self.amount(value)))
    }
}

pub(crate) fn percent_change(range: Option<Range>) -> String {
    range.map_or(UNKNOWN.into(), |range| change(range.lower, range.upper, "%"))
}

fn passed(outcomes: &OutcomeCounts, of: usize) -> String {
    let unknown = if outcomes.unknown > 0 {
        format!(", {} unknown", outcomes.unknown)
    } else {
        String::new()
    };
    format!("{} of {}{unknown}", count(outcomes.passed as u64), count(of as u64))
}

/// What the two reports have in common.
pub(crate) struct Summary<'a> {
    pub verdict: Verdict,
    /// It is no pass, but the user has chosen to let it through.
    pub is_let_through: bool,
    pub is_strict: bool,
    pub reasons: Vec<String>,
    pub scale: Scale<'a>,
    pub sides: [Side<'a>; 2],
    pub change: Option<Range>,
    pub limit_pct: f64,
    pub pairs: usize,
}

pub(crate) struct Side<'a> {
    pub total: Option<&'a Interval>,
    /// The total is a lower bound, since some trial did not complete.
    pub is_cut_short: bool,
    pub outcomes: OutcomeCounts,
}

impl<'a> Summary<'a> {
    pub fn of_pairs(report: &'a CompareReport) -> Self {
        let objective = &report.objective;
        let outcomes = &report.outcomes;
        let side = |total: &'a Option<Interval>, outcomes: &OutcomeCounts| Side {
            total: total.as_ref(),
            is_cut_short: false,
            outcomes: outcomes.clone(),
        };
        Self {
            verdict: report.verdict,
            is_let_through: false,
            is_strict: true,
            reasons: report.reasons.iter().map(|reason| reason.message.clone()).collect(),
            scale: Scale(objective.name, objective.cost_metadata.as_ref()),
            sides: [
                side(&objective.baseline, &outcomes.baseline),
                side(&objective.candidate, &outcomes.candidate),
            ],
            change: objective.percentage_delta,
            limit_pct: objective.max_regression_pct.to_f64(),
            pairs: report.coverage.matched_pairs,
        }
    }

    pub fn verdict_words(&self) -> &'static str {
        if self.is_let_through { "No regression shown" } else { verdict_words(self.verdict).1 }
    }

    pub fn headline(&self) -> String {
        // A saving beside the word "regression" needs its reason.
        let joint = match self.change {
            _ if self.verdict != Verdict::Regression => ":",
            Some(change) if change.upper <= self.limit_pct => " in outcomes, with",
            Some(change) if change.upper <= 0.0 => " against the saving demanded, with",
            _ => ":",
        };
        let figure = self
            .change
            .map(|_| format!("{joint} {} {}", self.scale.name(), percent_change(self.change)));
        format!(
            "{}{} over {}",
            self.verdict_words(),
            figure.unwrap_or_default(),
            counted(self.pairs, "pair")
        )
    }

    pub fn totals(&self) -> [String; 2] {
        self.sides.each_ref().map(|side| {
            at_least(self.scale.value(side.total), side.is_cut_short && side.total.is_some())
        })
    }

    pub fn passes(&self) -> [String; 2] {
        self.sides.each_ref().map(|side| passed(&side.outcomes, self.pairs))
    }

    pub fn document(&self) -> Document {
        let mut document = Document::new(verdict_words(self.verdict).0, self.headline());
        document.list("", usize::MAX, self.reasons.clone());
        let [before, after] = self.totals();
        let [passed_before, passed_after] = self.passes();
        let rows = [
            vec![
                capitalized(self.scale.name()),
                before,
                after,
                percent_change(self.change),
                format!("{:+}%", self.limit_pct),
            ],
            vec![
                "Passed".into(),
                passed_before,
                passed_after,
                String::new(),
                if self.is_strict { "all" } else { "" }.into(),
            ],
        ];
        let numbers = [
            Column::number("Baseline"),
            Column::number("Candidate"),
            Column::number("Change").optional(),
            Column::number("Limit").optional(),
        ];
        document.table("", [Column::text("")].into_iter().chain(numbers).collect(), 2, rows);
        document
    }
}

impl Document {
    pub(crate) fn unmatched(&mut self, coverage: &PairCoverage, most: usize) {
        let sides = [
            ("baseline", &coverage.unmatched_baseline_records),
            ("candidate", &coverage.unmatched_candidate_records),
        ];
        let lines = sides.into_iter().flat_map(|(side, records)| {
            records.iter().map(move |one| {
                format!("`{}`, trial `{}`, is only in the {side}", one.task_id, one.trial_id)
            })
        });
        self.list("Without a partner", most, lines);
    }
}

impl Render for CompareReport {
    fn document(&self) -> Document {
        let summary = Summary::of_pairs(self);
        let mut document = summary.document();
        let mut troubled: Vec<_> =
            self.pairs.iter().filter(|pair| pair.issues != [Code::WithinBudget]).collect();
        troubled.sort_by_key(|pair| pair.issues.first().copied());
        let row = |pair: &Pair| {
            let [before, after] = [&pair.baseline, &pair.candidate]
                .map(|side| summary.scale.value(side.metrics.value(self.objective.name).as_ref()));
            let issues =
                pair.issues.iter().map(|code| spaced(code.as_str())).collect::<Vec<_>>().join(", ");
            vec![pair.task_id.to_string(), pair.trial_id.to_string(), before, after, issues]
        };
        let columns = vec![
            Column::text("Task"),
            Column::text("Trial"),
            Column::number("Baseline").optional(),
            Column::number("Candidate").optional(),
            Column::text("Issues"),
        ];
        document.table("Pairs to look at", columns, 10, troubled.into_iter().map(row));
        document.unmatched(&self.coverage, 5);
        document.note(
            "This describes these records only. Repeat the trials in a study before \
            you generalize.",
        );
        document
    }

    fn sheet(&self) -> Sheet {
        let row = |pair: &Pair| {
            let sides = [&pair.baseline, &pair.candidate].into_iter().flat_map(|side| {
                [Cell::text(Some(side.outcome.as_str()))]
                    .into_iter()
                    .chain(Cell::bounds(side.metrics.value(self.objective.name).as_ref()))
            });
            [&pair.task_id, &pair.trial_id]
                .map(|id| Cell::text(Some(id)))
                .into_iter()
                .chain(sides)
                .collect()
        };
        let titles = [
            "task",
            "trial",
            "baseline_outcome",
            "baseline_lower",
            "baseline_upper",
            "candidate_outcome",
            "candidate_lower",
            "candidate_upper",
        ];
        Sheet::new(titles, self.pairs.iter().map(row))
    }
}
