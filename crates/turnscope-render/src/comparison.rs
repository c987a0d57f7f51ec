//! The two verdicts: on paired measurements, and on a study.

use turnscope_core::compare::{Code, CompareReport, Pair, PairCoverage};
use turnscope_core::measurement::{Attribution, Objective, OutcomeCounts, Range, Verdict};
use turnscope_core::pricing::Interval;
use turnscope_core::study::{Attempt, DERIVED_MANIFEST, StudyReport, Trial, TrialState};
use turnscope_core::{Decimal, counted};

use crate::document::{Column, Document, Tone};
use crate::figures::{UNKNOWN, capitalized, change, count, duration, interval, money, spaced};
use crate::pages::{self, Page};
use crate::sheet::Cell;
use crate::statistics::{Gate, verdict_reasons};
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
        ["input tokens", "output tokens", "turns", "duration", "cost"][self.0 as usize]
    }

    pub fn amount(self, value: &Decimal) -> String {
        match self.0 {
            Objective::Cost => money(value, self.1.map(|attribution| &attribution.currency)),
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

pub(crate) fn passed(outcomes: &OutcomeCounts, of: usize) -> String {
    let unknown = if outcomes.unknown > 0 { format!(", {} unknown", outcomes.unknown) } else { String::new() };
    format!("{} of {}{unknown}", count(outcomes.passed as u64), count(of as u64))
}

/// What the two reports have in common.
pub(crate) struct Summary<'a> {
    pub verdict: Verdict,
    pub is_strict: bool,
    pub reasons: Vec<String>,
    pub scale: Scale<'a>,
    pub totals: [Option<&'a Interval>; 2],
    pub change: Option<Range>,
    pub limit_pct: f64,
    pub outcomes: [&'a OutcomeCounts; 2],
    pub pairs: usize,
}

impl Summary<'_> {
    pub fn headline(&self) -> String {
        let words = verdict_words(self.verdict).1;
        // A saving beside the word "regression" needs its reason.
        let is_for_outcomes =
            self.verdict == Verdict::Regression && self.change.is_some_and(|change| change.upper <= self.limit_pct);
        let joint = if is_for_outcomes { " in outcomes, with" } else { ":" };
        let figure = self.change.map(|_| format!("{joint} {} {}", self.scale.name(), percent_change(self.change)));
        format!("{words}{} over {}", figure.unwrap_or_default(), counted(self.pairs, "pair"))
    }

    fn document(&self) -> Document {
        let mut document = Document::new(verdict_words(self.verdict).0, self.headline());
        document.list("", usize::MAX, self.reasons.clone());
        let [before, after] = self.totals.map(|total| self.scale.value(total));
        let [passed_before, passed_after] = self.outcomes.map(|outcomes| passed(outcomes, self.pairs));
        let rows = [
            vec![
                capitalized(self.scale.name()),
                before,
                after,
                percent_change(self.change),
                format!("+{}%", self.limit_pct),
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

/// The two reports have these fields under the same names, in types that their published schemas keep apart.
macro_rules! summary {
    ($report:ident, $outcomes:expr, $pairs:expr) => {
        Summary {
            verdict: $report.verdict,
            is_strict: true,
            reasons: $report.reasons.iter().map(|reason| reason.message.clone()).collect(),
            scale: Scale($report.objective.name, $report.objective.cost_metadata.as_ref()),
            totals: [$report.objective.baseline.as_ref(), $report.objective.candidate.as_ref()],
            change: $report.objective.percentage_delta,
            limit_pct: $report.objective.max_regression_pct.to_f64(),
            outcomes: $outcomes,
            pairs: $pairs,
        }
    };
}

impl<'a> Summary<'a> {
    pub fn of_pairs(report: &'a CompareReport) -> Self {
        summary!(report, [&report.outcomes.baseline, &report.outcomes.candidate], report.coverage.matched_pairs)
    }

    pub fn of_study(report: &'a StudyReport, gate: Gate) -> Self {
        let outcomes = [&report.arms.baseline.outcomes, &report.arms.candidate.outcomes];
        let strict = summary!(report, outcomes, report.coverage.expected_pairs);
        match report.statistics.verdict.filter(|_| gate == Gate::Statistical) {
            Some(verdict) => Self { verdict, reasons: verdict_reasons(&report.statistics), is_strict: false, ..strict },
            None => strict,
        }
    }
}

impl Document {
    pub(crate) fn unmatched(&mut self, coverage: &PairCoverage, most: usize) {
        let sides =
            [("baseline", &coverage.unmatched_baseline_records), ("candidate", &coverage.unmatched_candidate_records)];
        let lines = sides.into_iter().flat_map(|(side, records)| {
            records.iter().map(move |one| format!("`{}`, trial `{}`, is only in the {side}", one.task_id, one.trial_id))
        });
        self.list("Without a partner", most, lines);
    }
}

impl Render for CompareReport {
    fn document(&self) -> Document {
        let summary = Summary::of_pairs(self);
        let mut document = summary.document();
        let mut troubled: Vec<_> = self.pairs.iter().filter(|pair| pair.issues != [Code::WithinBudget]).collect();
        troubled.sort_by_key(|pair| pair.issues.first().copied());
        let row = |pair: &Pair| {
            let [before, after] = [&pair.baseline, &pair.candidate]
                .map(|side| summary.scale.value(side.metrics.value(self.objective.name).as_ref()));
            let issues = pair.issues.iter().map(|code| spaced(code.as_str())).collect::<Vec<_>>().join(", ");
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
        document.note("This describes these records only. Repeat the trials in a study before you generalize.");
        document
    }

    fn page(&self) -> Page {
        pages::compare(self)
    }

    fn sheet(&self) -> Sheet {
        let row = |pair: &Pair| {
            let sides = [&pair.baseline, &pair.candidate].into_iter().flat_map(|side| {
                [Cell::text(Some(side.outcome.as_str()))]
                    .into_iter()
                    .chain(Cell::bounds(side.metrics.value(self.objective.name).as_ref()))
            });
            [&pair.task_id, &pair.trial_id].map(|id| Cell::text(Some(id))).into_iter().chain(sides).collect()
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

pub(crate) fn attempt_words(attempt: Option<&Attempt>) -> String {
    match attempt {
        None => "missing".into(),
        Some(attempt) if !attempt.is_trusted() => {
            format!(
                "untrusted: other {}",
                attempt.mismatched_fields.iter().map(|field| field.as_str()).collect::<Vec<_>>().join(", ")
            )
        }
        Some(attempt) => format!("{}, {}", spaced(attempt.status.as_str()), attempt.outcome),
    }
}

pub fn study_document(report: &StudyReport, gate: Gate) -> Document {
    let mut document = Summary::of_study(report, gate).document();
    document.statistics(report, gate);
    let mut troubled: Vec<_> = report
        .trials
        .iter()
        .filter(|trial| trial.state != TrialState::Completed || trial.is_quality_regression())
        .collect();
    troubled.sort_by_key(|trial| !trial.is_quality_regression());
    let row = |trial: &Trial| {
        [trial.task_id.to_string(), trial.trial_id.to_string()]
            .into_iter()
            .chain(trial.attempts().map(attempt_words))
            .collect()
    };
    document.table(
        "Trials to look at",
        ["Task", "Trial", "Baseline", "Candidate"].map(Column::text).into(),
        8,
        troubled.into_iter().map(row),
    );
    let derived = (report.manifest_id.as_str() == DERIVED_MANIFEST)
        .then_some("The manifest was derived afterwards, so a trial that no result mentions cannot be seen.");
    let warnings = report.statistics.warnings.iter().filter(|_| report.statistics.verdict.is_some());
    derived.into_iter().chain(warnings.map(String::as_str)).for_each(|warning| document.note(warning));
    document
}

impl Render for StudyReport {
    fn document(&self) -> Document {
        study_document(self, Gate::Strict)
    }

    fn page(&self) -> Page {
        pages::study(self, Gate::Strict)
    }

    fn sheet(&self) -> Sheet {
        let row = |trial: &Trial| {
            let sides = trial.attempts().into_iter().flat_map(|attempt| {
                let words =
                    [attempt.map(|attempt| attempt.status.as_str()), attempt.map(|attempt| attempt.outcome.as_str())];
                words
                    .map(Cell::text)
                    .into_iter()
                    .chain(Cell::bounds(attempt.and_then(|attempt| attempt.objective.as_ref())))
            });
            [&trial.task_id, &trial.trial_id, trial.state.as_str()]
                .map(|text| Cell::text(Some(text)))
                .into_iter()
                .chain(sides)
                .collect()
        };
        let sides = ["baseline", "candidate"]
            .into_iter()
            .flat_map(|side| ["status", "outcome", "lower", "upper"].map(|field| format!("{side}_{field}")));
        Sheet::new(["task", "trial", "state"].map(String::from).into_iter().chain(sides), self.trials.iter().map(row))
    }
}
