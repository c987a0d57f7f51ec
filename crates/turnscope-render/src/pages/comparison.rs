//! The comparison page, for paired measurements and for studies.

use std::collections::BTreeMap;

use itertools::Itertools;
use maud::{Markup, html};
use turnscope_core::api::compare::{CompareReport, Transition};
use turnscope_core::api::study::{Attempt, Judgement, Status, Trial, TrialState};
use turnscope_core::counted;
use turnscope_core::measurement::Outcome;
use turnscope_core::pricing::Interval;

use super::chart::{legend, percent};
use super::page::{Page, blocks, card, prose, small_print, table, tiles};
use crate::comparison::{Scale, Summary, percent_change, verdict_words};
use crate::document::{Column, Document};
use crate::figures::{UNKNOWN, capitalized, count};
use crate::statistics::{Estimate, confidence, estimates, noise, other_verdict, side_facts};
use crate::study::{attempt_words, provenance, summary};
use crate::terminal::printable;

const MOST_TASKS: usize = 200;
const MOST_TRIALS: usize = 40;

/// A task's or a pair's name, and its value on each side.
type Values = (String, [Option<Interval>; 2]);

pub fn compare(report: &CompareReport) -> Page {
    let summary = Summary::of_pairs(report);
    let bounds = summary.change.map(|range| (range.lower, range.upper));
    let point = bounds.filter(|(lower, upper)| lower == upper).map(|(exact, _)| exact);
    let estimate = Estimate {
        name: capitalized(summary.scale.name()),
        unit: "%",
        point,
        bounds,
        limit: Some(summary.limit_pct),
        is_ceiling: true,
    };
    let values = report.pairs.iter().map(|pair| {
        (
            format!("{} #{}", pair.task_id, pair.trial_id),
            [&pair.baseline, &pair.candidate].map(|side| side.metrics.value(report.objective.name)),
        )
    });
    let body = html! {
        (verdict(&summary, []))
        .columns {
            (card("Against the limit", html! {}, intervals(&[estimate])))
                (transitions(&report.outcomes.transitions))
        }
        (tasks("Each pair", summary.scale, values.collect()))
        (small_print(&report.limitations, |document| document.unmatched(&report.coverage, 20)))
    };
    Page { title: summary.headline(), body }
}

pub fn study(judgement: &Judgement) -> Page {
    let report = &judgement.report;
    let gate = judgement.decision.gate;
    let summary = summary(judgement);
    let statistics = &report.statistics;
    let mut compared = Document::default();
    compared.facts(provenance(judgement));
    compared.why(judgement);
    compared.trials_to_look_at(judgement);
    let title = format!(
        "{} intervals over {}",
        confidence(statistics),
        counted(statistics.units, statistics.unit.as_str())
    );
    let values = report.tasks.iter().map(|task| {
        (
            task.task_id.to_string(),
            [&task.baseline, &task.candidate].map(|arm| arm.objective.clone()),
        )
    });
    let spread = html! {
        (intervals(&estimates(report))) dl.facts.small {
            @for (name, value) in side_facts(report) {
                @if let Some(value) = value { dt { (name) } dd { (value) } }
            }
        }
    };
    let limitations = judgement
        .history
        .notes
        .iter()
        .chain(&statistics.warnings)
        .chain(&report.limitations)
        .cloned()
        .collect_vec();
    let body = html! {
        (verdict(&summary, [other_verdict(report, gate), noise(report)]))
        .columns { (card(&title, html! {}, spread)) (transitions(&report.transitions)) }
        (card("What was compared", html! {}, blocks(&compared.blocks)))
        (tasks("Each task", summary.scale, values.collect()))
        (grid(&report.trials))
        (small_print(&limitations, |_| {}))
    };
    Page { title: summary.headline(), body }
}

fn verdict(summary: &Summary, more: impl IntoIterator<Item = Option<String>>) -> Markup {
    let [baseline, candidate] = summary.totals();
    let [before, after] = summary.passes().map(|passes| format!("passed {passes}"));
    let change = (
        "Change",
        percent_change(summary.change),
        format!("in {}; the limit is {:+}%", summary.scale.name(), summary.limit_pct),
    );
    html! {
        h1 class=[verdict_words(summary.verdict).0.class()] { (summary.headline()) }
        ul {
            @for reason in summary.reasons.iter().cloned().chain(more.into_iter().flatten()) {
                li { (prose(&reason)) }
            }
        }
        (tiles([("Baseline", baseline, before), ("Candidate", candidate, after), change]))
    }
}

fn intervals(estimates: &[Estimate]) -> Markup {
    let draw = |estimate: &Estimate, (lower, upper): (f64, f64)| {
        let reach = [lower, upper, estimate.limit.unwrap_or(0.0), 1.0]
            .into_iter()
            .map(f64::abs)
            .fold(0.0, f64::max)
            * 1.25;
        let place = |value: f64| 0.5 + value / reach / 2.0;
        let (worst, best) = if estimate.is_ceiling { (upper, lower) } else { (-lower, -upper) };
        let class =
            match estimate.limit.map(|limit| if estimate.is_ceiling { limit } else { -limit }) {
                None => "s0",
                Some(limit) if worst <= limit => "good",
                Some(limit) if best > limit => "bad",
                Some(_) => "unsure",
            };
        html! {
            svg.chart height="58" role="img" aria-label=(estimate.interval()) {
                rect.track width="100%" height="36" rx="4" {}
                line x1="50%" x2="50%" y2="36" {}
                @if let Some(limit) = estimate.limit {
                    @let (from, to) = if estimate.is_ceiling {
                        (place(limit), 1.0)
                    } else { (0.0, place(limit)) };
                    rect.zone.bad x=(percent(from)) width=(percent(to - from)) height="36" {}
                    line.limit x1=(percent(place(limit))) x2=(percent(place(limit))) y2="36" {}
                    text x=(percent(place(limit))) y="52" text-anchor="middle" {
                        "limit " (estimate.figure(Some(limit)))
                    }
                }
                @if estimate.limit.is_none_or(|limit| limit.abs() > reach / 2.5) {
                    text x="50%" y="52" text-anchor="middle" { "no change" }
                }
                line class={"range " (class)} x1=(percent(place(lower))) x2=(percent(place(upper)))
                    y1="18" y2="18" {}
                @if let Some(point) = estimate.point {
                    circle class=(class) cx=(percent(place(point))) cy="18" r="6" {}
                }
            }
        }
    };
    html! {
        @if estimates.is_empty() { p.soft { "There are no complete pairs to estimate from." } }
        @for estimate in estimates {
            p {
                b { (estimate.name) }
                " " @if estimate.point.is_some() { (estimate.figure(estimate.point)) }
                @if estimate.bounds.is_none_or(|(lower, upper)| lower != upper) {
                    span.soft { " (" (estimate.interval()) ")" }
                }
            }
            @if let Some(bounds) = estimate.bounds { (draw(estimate, bounds)) } @else {
                svg.chart height="36" { rect.unknown width="100%" height="36" {} }
            }
        }
    }
}

fn transitions(counts: &BTreeMap<Transition, usize>) -> Markup {
    let columns = [Column::text("Baseline")]
        .into_iter()
        .chain(Outcome::ALL.iter().map(|outcome| Column::number(&format!("→ {outcome}"))))
        .collect_vec();
    let rows = Outcome::ALL.iter().map(|&before| html! { tr {
        td { (before.as_str()) }
        @for transition in Outcome::ALL.iter().map(|&after| Transition::between(before, after)) {
            @let pairs = counts.get(&transition).copied().unwrap_or(0);
            td.number.soft[pairs == 0]
                .bad[pairs > 0 && transition == Transition::PassedToFailed]
                .good[pairs > 0 && transition == Transition::FailedToPassed] {
                (count(pairs as u64))
            }
        }
    } });
    card("Outcomes, from baseline to candidate", html! {}, table(&columns, rows))
}

fn tasks(title: &str, scale: Scale, mut values: Vec<Values>) -> Markup {
    let ends = |side: &Option<Interval>| {
        side.as_ref().map(|bounds| (bounds.lower.to_f64(), bounds.upper.to_f64()))
    };
    let movement = |(_, sides): &Values| {
        ends(&sides[0])
            .zip(ends(&sides[1]))
            .map_or(f64::INFINITY, |(before, after)| (after.1 - before.1).abs())
    };
    values.sort_by(|a, b| movement(b).total_cmp(&movement(a)));
    let largest = values
        .iter()
        .take(MOST_TASKS)
        .flat_map(|(_, sides)| sides.iter().filter_map(ends))
        .map(|(_, upper)| upper)
        .fold(f64::MIN_POSITIVE, f64::max);
    let place = |value: f64| percent(0.02 + 0.96 * value / largest);
    let row = |(name, sides): &Values| {
        html! { tr {
            td.name { (printable(name)) }
            @for side in sides { td.number { (scale.value(side.as_ref())) } }
            td.wide.minor { svg.chart height="16" aria-hidden="true" {
                @match sides.each_ref().map(ends) {
                    [Some(before), Some(after)] => line.s6 x1=(place(before.1)) x2=(place(after.1))
                        y1="8" y2="8" {},
                    _ => rect.unknown width="100%" y="5" height="6" {},
                }
                @for (class, (lower, upper))
                    in ["s6 hollow", "s0"].into_iter().zip(sides)
                        .filter_map(|(class, side)| Some((class, ends(side)?))) {
                    @if lower == upper { circle class=(class) cx=(place(upper)) cy="8" r="5" {} }
                    @else {
                        line class={"range " (class)} x1=(place(lower)) x2=(place(upper)) y1="8"
                            y2="8" {}
                    }
                }
            } }
        } }
    };
    let columns = [
        Column::text("Task"),
        Column::number("Baseline"),
        Column::number("Candidate"),
        Column::text("").optional(),
    ];
    let content = html! {
        @if values.is_empty() { p.soft { "No task and trial is on both sides." } } @else {
            (table(&columns, values.iter().take(MOST_TASKS).map(row)))
            (legend(
                [],
                &[("s6", "○", "Baseline"), ("s0", "●", "Candidate"),
                  ("s0", "▬", "Between two bounds"), ("s6", "▨", UNKNOWN)],
            ))
        }
        @if values.len() > MOST_TASKS {
            p.small.soft {
                "These are the " (MOST_TASKS) " of " (count(values.len() as u64))
                " that are unknown or moved most."
            }
        }
    };
    card(title, html! {}, content)
}

const CELLS: [(&str, &str, &str); 6] = [
    ("cell good", "✓", "Passed"),
    ("cell bad", "✕", "Failed"),
    ("cell unsure", "?", "Outcome unknown"),
    ("cell unsure", "!", "Did not complete"),
    ("cell s3", "≠", "Untrusted"),
    ("cell missing", "", "Missing"),
];

fn cell(attempt: Option<&Attempt>) -> (&'static str, &'static str, &'static str) {
    CELLS[match attempt {
        None => 5,
        Some(attempt) if !attempt.is_trusted() => 4,
        Some(attempt) if attempt.status != Status::Completed => 3,
        Some(attempt) => attempt.outcome as usize,
    }]
}

fn grid(trials: &[Trial]) -> Markup {
    let trouble = |trial: &Trial| {
        (
            trial.state != TrialState::Completed,
            trial.is_quality_regression(),
            trial.attempts().map(cell) != [CELLS[0]; 2],
        )
    };
    let tasks = trials
        .chunk_by(|a, b| a.task_id == b.task_id)
        .sorted_by_cached_key(|trials| std::cmp::Reverse(trials.iter().map(trouble).max()))
        .collect_vec();
    let row = |trials: &&[Trial]| {
        let shown = trials
            .iter()
            .enumerate()
            .k_largest_by_key(MOST_TRIALS, |(index, trial)| {
                (trouble(trial), std::cmp::Reverse(*index))
            })
            .sorted_by_key(|&(index, _)| index)
            .collect_vec();
        html! { tr {
            td.name { (printable(&trials[0].task_id)) }
            @for arm in [0, 1] { td { .trials {
                @for (_, trial) in &shown {
                    @let (class, glyph, _) = cell(trial.attempts()[arm]);
                    span class=(class) role="img"
                        title={"Trial " (trial.trial_id) ": "
                            (attempt_words(trial.attempts()[arm]))} {
                        (glyph)
                    }
                }
                @if trials.len() > shown.len() {
                    span.small.soft { "+" (trials.len() - shown.len()) }
                }
            } } }
        } }
    };
    let content = html! {
        (table(
            &["Task", "Baseline", "Candidate"].map(Column::text),
            tasks.iter().take(MOST_TASKS).map(row),
        ))
        (legend([], &CELLS))
        @if tasks.len() > MOST_TASKS {
            p.small.soft {
                "These are " (MOST_TASKS) " of " (count(tasks.len() as u64))
                " tasks, the troubled ones first."
            }
        }
    };
    card("Every trial", html! {}, content)
}
