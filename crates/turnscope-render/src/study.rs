//! A study's verdict, for the reviewer who must act on it.

use itertools::Itertools;
use turnscope_core::api::study::{
    Arm, Attempt, DERIVED_MANIFEST, Gate, Judgement, Judgements, Period, StudyReport, Trial,
    TrialFolder,
};
use turnscope_core::counted;
use turnscope_core::measurement::{Outcome, Verdict};

use crate::comparison::{Scale, Side, Summary, percent_change, verdict_words};
use crate::document::{Column, Document};
use crate::figures::{capitalized, spaced};
use crate::sheet::Cell;
use crate::statistics::{limit_pct, verdict_reasons};
use crate::{DiffView, Render, Sheet};

const MOST_TRIALS_SHOWN: usize = 8;
const LET_THROUGH: &str = "The evidence is whole, and only a shown regression blocks. This is no \
    proof that the limits hold.";

fn strict_reasons(report: &StudyReport) -> Vec<String> {
    let mut reasons = report.reasons.iter().map(|reason| reason.message.clone()).collect_vec();
    let Some(saving) = &report.saving else { return reasons };
    if saving.verdict != Verdict::WithinBudget && report.verdict == Verdict::WithinBudget {
        reasons.clear();
    }
    let finding = match saving.verdict {
        Verdict::WithinBudget => "shows",
        Verdict::Regression => "falls short of",
        Verdict::InsufficientEvidence => "cannot show",
    };
    reasons.push(format!(
        "The total {finding} the saving of {}% that was demanded.",
        saving.min_saving_pct.to_f64()
    ));
    reasons
}

pub(crate) fn summary(Judgement { report, decision, history }: &Judgement) -> Summary<'_> {
    let objective = &report.objective;
    let is_strict = decision.gate == Gate::Strict;
    let side = |arm: usize, total| {
        let attempts = || report.trials.iter().filter_map(move |trial| trial.attempts()[arm]);
        let outcome = |attempt: &Attempt| match attempt.has_passed() {
            _ if is_strict => attempt.outcome,
            Some(true) => Outcome::Passed,
            Some(false) => Outcome::Failed,
            None => Outcome::Unknown,
        };
        Side {
            total,
            is_cut_short: attempts().any(Attempt::is_cut_short),
            outcomes: attempts().map(outcome).collect(),
        }
    };
    let sides = [side(0, objective.baseline.as_ref()), side(1, objective.candidate.as_ref())];
    let is_let_through = decision.verdict != Verdict::WithinBudget && !decision.blocks;
    let mut reasons = history.faults.clone();
    reasons.extend(if is_strict {
        strict_reasons(report)
    } else {
        verdict_reasons(&report.statistics)
    });
    reasons.extend(is_let_through.then(|| LET_THROUGH.into()));
    Summary {
        verdict: decision.verdict,
        is_let_through,
        is_strict,
        reasons,
        scale: Scale(objective.name, objective.cost_metadata.as_ref()),
        // Usage that was cut short would look like a saving.
        change: if sides.iter().any(|side| side.is_cut_short) {
            None
        } else {
            objective.percentage_delta
        },
        sides,
        limit_pct: limit_pct(report),
        pairs: report.coverage.expected_pairs,
    }
}

pub fn period_words(Period { first, last }: Period) -> String {
    let [first, last] = [first, last].map(|time| time.strftime("%F %H:%M").to_string());
    if first == last { format!("{first} UTC") } else { format!("{first} to {last} UTC") }
}

/// Which arms were compared, and when.
pub(crate) fn provenance(
    Judgement { report, history, .. }: &Judgement,
) -> [(&'static str, Option<String>); 4] {
    let describe = |arm: &Arm, code: Option<&String>| {
        let name = if ["baseline", "candidate"].contains(&&*arm.config_id) {
            String::new()
        } else {
            format!("{}, ", arm.config_id)
        };
        Some(format!(
            "{name}revision {}{}",
            arm.revision,
            code.map_or(String::new(), |code| format!(", {code}"))
        ))
    };
    let arms = &report.arms;
    let code = history.code.as_ref();
    let has_intervention = report.manifest_id.as_str() != DERIVED_MANIFEST;
    [
        ("Baseline", describe(&arms.baseline, code.map(|code| &code.baseline))),
        ("Candidate", describe(&arms.candidate, code.map(|code| &code.candidate))),
        ("Intervention", has_intervention.then(|| arms.candidate.intervention.to_string())),
        (
            "Trials ran",
            Some(history.period.map_or("at a time that was not recorded".into(), period_words)),
        ),
    ]
}

pub(crate) fn attempt_words(attempt: Option<&Attempt>) -> String {
    match attempt {
        None => "missing".into(),
        Some(attempt) if !attempt.is_trusted() => {
            format!("untrusted: other {}", attempt.mismatched_fields.iter().join(", "))
        }
        Some(attempt) => {
            let usage = if attempt.objective.is_none() { ", usage unknown" } else { "" };
            format!("{}, {}{usage}", spaced(attempt.status.as_str()), attempt.outcome)
        }
    }
}

impl Document {
    pub(crate) fn trials_to_look_at(&mut self, Judgement { report, history, .. }: &Judgement) {
        let troubled = report.trials.iter().filter(|trial| trial.needs_a_look());
        let troubled = troubled.sorted_by_key(|trial| !trial.is_quality_regression()).collect_vec();
        let row = |trial: &&Trial| {
            let ids = [trial.task_id.to_string(), trial.trial_id.to_string()];
            ids.into_iter().chain(trial.attempts().map(attempt_words)).collect()
        };
        let columns = ["Task", "Trial", "Baseline", "Candidate"].map(Column::text).into();
        self.table("Trials to look at", columns, MOST_TRIALS_SHOWN, troubled.iter().map(row));
        let folders = troubled.iter().take(MOST_TRIALS_SHOWN).flat_map(|trial| {
            history.folders.iter().filter(|folder| {
                folder.task_id == trial.task_id && folder.trial_id == trial.trial_id
            })
        });
        for TrialFolder { config_id, task_id, trial_id, path, evaluator_said } in
            folders.take(MOST_TRIALS_SHOWN)
        {
            let said = evaluator_said
                .as_ref()
                .map_or("said nothing.".into(), |words| format!("said: {words}"));
            self.command(
                format!("Of {config_id}, {task_id} #{trial_id}, the evaluator {said}"),
                path,
            );
        }
    }

    pub(crate) fn why(&mut self, judgement: &Judgement) {
        if let Some(diff) = &judgement.history.diff {
            DiffView { diff, is_experiment: true }.add_top(self);
        }
    }

    fn study(judgement: &Judgement) -> Self {
        let report = &judgement.report;
        let mut document = summary(judgement).document();
        document.facts(provenance(judgement));
        document.statistics(report, judgement.decision.gate);
        document.why(judgement);
        document.trials_to_look_at(judgement);
        let derived = (report.manifest_id.as_str() == DERIVED_MANIFEST).then_some(
            "The manifest was derived afterwards, so a trial that no result mentions \
                cannot be seen.",
        );
        let warnings =
            if report.statistics.verdict.is_some() { &report.statistics.warnings[..] } else { &[] };
        let notes = judgement.history.notes.iter().chain(warnings).map(String::as_str);
        derived.into_iter().chain(notes).for_each(|note| document.note(note));
        document
    }
}

fn sheet_row(trial: &Trial) -> Vec<Cell> {
    let sides = trial.attempts().into_iter().flat_map(|attempt| {
        let words = [
            attempt.map(|attempt| attempt.status.as_str()),
            attempt.map(|attempt| attempt.outcome.as_str()),
        ];
        words
            .map(Cell::text)
            .into_iter()
            .chain(Cell::bounds(attempt.and_then(|attempt| attempt.objective.as_ref())))
    });
    let names = [&trial.task_id, &trial.trial_id, trial.state.as_str()];
    names.map(|text| Cell::text(Some(text))).into_iter().chain(sides).collect()
}

fn sheet_titles() -> impl Iterator<Item = String> {
    let sides = ["baseline", "candidate"].into_iter().flat_map(|side| {
        ["status", "outcome", "lower", "upper"].map(|field| format!("{side}_{field}"))
    });
    ["task", "trial", "state"].map(String::from).into_iter().chain(sides)
}

impl Render for Judgement {
    fn document(&self) -> Document {
        Document::study(self)
    }

    fn sheet(&self) -> Sheet {
        Sheet::new(sheet_titles(), self.report.trials.iter().map(sheet_row))
    }
}

impl Render for StudyReport {
    fn document(&self) -> Document {
        Judgement::strict(self.clone()).document()
    }

    fn sheet(&self) -> Sheet {
        Judgement::strict(self.clone()).sheet()
    }
}

impl Render for Judgements {
    fn document(&self) -> Document {
        let summaries = self.candidates.iter().map(summary).collect_vec();
        let passing =
            summaries.iter().filter(|summary| summary.verdict == Verdict::WithinBudget).count();
        let headline =
            format!("{passing} of {} within budget", counted(summaries.len(), "candidate"));
        let mut document = Document::new(verdict_words(self.decision.verdict).0, headline);
        let name = |judgement: &Judgement| judgement.report.arms.candidate.config_id.to_string();
        let row = |(judgement, summary): (&Judgement, &Summary)| {
            let [_, passes] = summary.passes();
            vec![
                name(judgement),
                summary.verdict_words().into(),
                percent_change(summary.change),
                passes,
            ]
        };
        let objective = Column::number(&capitalized(summaries[0].scale.name()));
        let columns = vec![
            Column::text("Candidate"),
            Column::text("Verdict"),
            objective,
            Column::number("Passed"),
        ];
        document.table("", columns, usize::MAX, self.candidates.iter().zip(&summaries).map(row));
        self.candidates
            .iter()
            .for_each(|judgement| document.chapter(&name(judgement), judgement.document()));
        document
    }

    fn sheet(&self) -> Sheet {
        let rows = self.candidates.iter().flat_map(|Judgement { report, .. }| {
            let candidate = || Cell::text(Some(&report.arms.candidate.config_id));
            report
                .trials
                .iter()
                .map(move |trial| std::iter::once(candidate()).chain(sheet_row(trial)).collect())
        });
        Sheet::new(std::iter::once("candidate".into()).chain(sheet_titles()), rows)
    }
}
