//! The list of runs.

use turnscope_core::usage::{RunList, RunRow};

use crate::accounting::{spend_cells, spend_titles};
use crate::basics;
use crate::document::{Column, Document};
use crate::figures::{calls, cost, sum};
use crate::names::{clipped, folder_name};
use crate::sheet::Cell;
use crate::{Render, Sheet};

const LONGEST_TITLE: usize = 43;
const LONGEST_PROJECT: usize = 20;

/// Adds a table of the first `most` runs.
pub(crate) fn table(document: &mut Document, heading: &str, list: &RunList, most: usize) {
    let is_priced = list.basics.rates.is_some();
    let shown = &list.runs[..most.min(list.runs.len())];
    let has_titles = shown.iter().any(|run| run.title.is_some());
    let has_projects = shown.iter().any(|run| run.project.is_some());
    let has_several_agents = shown.iter().any(|run| run.agent != shown[0].agent);
    let cells = |run: &RunRow| {
        let figures = &run.figures;
        let day = figures.started_at.map(|time| basics::local_time(&list.basics, time, "%F"));
        let project =
            run.project.as_deref().map(|project| clipped(folder_name(project), LONGEST_PROJECT));
        let title = run.title.as_deref().map(|title| clipped(title, LONGEST_TITLE));
        [
            (Column::fixed("Run"), Some(run.short_id.clone()), true),
            (Column::number("Cost"), Some(cost(&figures.cost.amount)), is_priced),
            (Column::number("Input"), Some(sum(figures.usage.input_tokens)), !is_priced),
            (Column::text("Title"), title, has_titles),
            (Column::fixed("Started").optional(), day, true),
            (Column::number("Calls").optional(), Some(calls(figures)), true),
            (Column::fixed("Project").optional(), project, has_projects),
            (
                Column::fixed("Agent").optional(),
                run.agent.as_deref().map(String::from),
                has_several_agents,
            ),
        ]
        .into_iter()
        .filter(|&(.., is_shown)| is_shown)
    };
    let columns = shown.iter().take(1).flat_map(cells).map(|(column, ..)| column).collect();
    let rows =
        shown.iter().map(|run| cells(run).map(|(_, cell, _)| cell.unwrap_or_default()).collect());
    document.table(heading, columns, most, rows);
}

impl Render for RunList {
    fn document(&self) -> Document {
        let mut document = basics::open(&self.basics);
        table(&mut document, "", self, usize::MAX);
        basics::note_left_out(&mut document, self.runs_left_out, "cheaper run");
        basics::close(&self.basics, &mut document);
        document
    }

    fn sheet(&self) -> Sheet {
        let titles =
            ["id", "title", "agent", "project", "started_at", "model_calls"].map(String::from);
        let row = |RunRow { id, title, agent, project, figures, .. }: &RunRow| {
            let started = figures.started_at.map(|time| time.to_string());
            let texts = [
                Some(&**id),
                title.as_deref(),
                agent.as_deref(),
                project.as_deref(),
                started.as_deref(),
            ];
            let calls = Cell::count(Some(figures.model_calls));
            texts
                .map(Cell::text)
                .into_iter()
                .chain([calls])
                .chain(spend_cells(&figures.usage, &figures.cost.amount))
                .collect()
        };
        Sheet::new(titles.into_iter().chain(spend_titles()), self.runs.iter().map(row))
    }
}
