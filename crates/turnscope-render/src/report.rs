//! One run, on one screen.

use std::cmp::Reverse;

use itertools::Itertools;
use turnscope_core::counted;
use turnscope_core::profile::{Basis, Kind};
use turnscope_core::report::{CacheMiss, CallRow, Finding, Item, Pattern, PromptRow, RunReport};
use turnscope_core::request::Currency;

use crate::accounting::time;
use crate::bill::Bill;
use crate::document::{Block, Column, Document};
use crate::figures::{UNKNOWN, at_least, cost, count, money, share, token_facts};
use crate::names::{clipped, item_name, shorten};
use crate::run_json::WordedProposal;
use crate::run_view::RunView;
use crate::sheet::Cell;
use crate::terminal::printable;
use crate::{Render, Sheet};

const BAR_WIDTH: f64 = 12.0;

impl RunView<'_> {
    fn item_row(&self, item: &Item, largest: f64) -> Vec<String> {
        let mark = if item.basis >= Basis::Apportioned { "~" } else { "" };
        let when = match (item.kind, item.times_added) {
            (Kind::ToolResult | Kind::Start | Kind::Summary | Kind::Injected, 1)
                if item.added_tokens > 0 =>
            {
                format!(
                    "call {}, carried {}×",
                    self.number(&item.first_call_id),
                    count(item.tokens / item.added_tokens)
                )
            }
            (_, times) => counted(times, "time"),
        };
        let cost = self.is_priced().then(|| self.part_cost(item.at_least.as_ref()));
        let tokens = format!("{mark}{}", count(item.tokens));
        let share =
            self.whole(self.is_priced()).map(|whole| share(Some(self.weight(item) / whole)));
        let figures = cost
            .into_iter()
            .chain([tokens])
            .chain(share)
            .chain([bar(self.weight(item) / largest), when]);
        [shorten(&item_name(&item.path.name))].into_iter().chain(figures).collect()
    }

    fn weight(&self, item: &Item) -> f64 {
        match &item.at_least {
            Some(cost) if self.is_priced() => cost.to_f64(),
            _ => item.tokens as f64,
        }
    }

    fn add_prompts(&self, document: &mut Document, most: usize) {
        let prompts = &self.report.prompts;
        let dearest =
            prompts.iter().sorted_by_key(|prompt| Reverse((&prompt.cost.at_least, prompt.tokens)));
        let row = |prompt: &PromptRow| {
            let amount = if self.is_priced() { cost(&prompt.cost) } else { count(prompt.tokens) };
            let opening = prompt.opening.as_deref().map(|text| clipped(text, 64));
            vec![
                prompt.number.to_string(),
                amount,
                count(prompt.model_calls),
                opening.unwrap_or_default(),
            ]
        };
        let amount = Column::number(if self.is_priced() { "Cost" } else { "Tokens" });
        let columns =
            vec![Column::number("No."), amount, Column::number("Calls"), Column::text("Prompt")];
        if prompts.len() > 1 {
            let heading = format!("The dearest of {}", counted(prompts.len(), "prompt"));
            document.table(&heading, columns, most, dearest.take(most).map(row));
        }
    }

    fn add_subagents(&self, document: &mut Document, most: usize) {
        let rows = self.report.findings.iter().filter_map(|finding| {
            let Pattern::Subagent { thread, title, calls } = &finding.pattern else { return None };
            let amount = self.spend(finding.tokens, finding.cost.as_ref())?;
            let task = title.as_deref().map(|title| clipped(title, 56));
            Some(vec![thread.role.to_string(), amount, count(*calls), task.unwrap_or_default()])
        });
        let columns = vec![
            Column::fixed("Subagent"),
            Column::number("Cost"),
            Column::number("Calls"),
            Column::text("Task"),
        ];
        document.table("Subagents", columns, most, rows);
    }
}

fn bar(fraction: f64) -> String {
    let eighths = ((fraction * BAR_WIDTH * 8.0).round() as usize).max(1);
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

/// How many rows a report's tables have.
#[derive(Clone, Copy, PartialEq)]
pub enum Rows {
    Usual,
    Top(usize),
    /// It also lists the findings.
    All,
}

pub fn run_document(report: &RunReport, rows: Rows) -> Document {
    let view = RunView::new(report);
    let RunReport { accounting, run, .. } = report;
    let all = rows == Rows::All;
    let most = |few: usize| match rows {
        Rows::Usual => few,
        Rows::Top(top) => top,
        Rows::All => usize::MAX,
    };
    let bill = Bill {
        estimate: report.estimate.as_ref(),
        ..Bill::of_run(accounting, &report.diagnostics)
    };
    let mut document = bill.open();
    let about = [Some(&run.agent), run.project.as_ref(), view.started().as_ref()]
        .into_iter()
        .flatten()
        .join(", ");
    let claim = run
        .claimed_usd
        .as_ref()
        .map(|usd| format!("{} by the producer's own prices", money(usd, Some(&Currency::USD))));
    let facts = [
        ("About", run.title.as_deref().map(String::from)),
        ("Run", Some(format!("{} ({about})", run.id))),
        ("Models", Some(run.models.join(", ")).filter(|models| !models.is_empty())),
    ];
    document.facts(
        facts
            .into_iter()
            .chain(token_facts(&accounting.usage))
            .chain([("Time", time(&accounting.timing)), ("Claimed", claim)]),
    );

    let missed: std::collections::HashSet<_> =
        report.cache_misses.iter().map(|miss| &miss.call_id).collect();
    let points = report
        .calls
        .iter()
        .filter(|call| call.thread == 0)
        .map(|call: &CallRow| (call.input_tokens, missed.contains(&call.id)))
        .collect_vec();
    if let Some(peak) = points.iter().filter_map(|&(input, _)| input).max()
        && points.len() > 1
    {
        let marks =
            if points.iter().any(|&(_, is_miss)| is_miss) { "; ^ is a cache miss" } else { "" };
        document.blocks.extend([
            Block::Heading(format!(
                "Context of each call, up to {}{marks}",
                counted(peak, "token")
            )),
            Block::Sparkline(points),
        ]);
    }

    view.add_prompts(&mut document, most(3));
    let items = report.profile.merged();
    let largest = items.iter().map(|item| view.weight(item)).fold(0.0, f64::max);
    let columns = [
        Some(Column::text("Item")),
        view.is_priced().then(|| Column::number("Cost")),
        Some(Column::number("Tokens")),
        view.whole(view.is_priced()).map(|_| Column::number("Share")),
        Some(Column::fixed("").optional()),
        Some(Column::fixed("Added").optional()),
    ];
    let columns = columns.into_iter().flatten().collect();
    document.table(
        "Where it went",
        columns,
        most(8),
        items.iter().map(|item| view.item_row(item, largest)),
    );
    if items.iter().take(most(8)).any(|item| item.basis >= Basis::Apportioned) {
        document.note("~ has no count of its own, and is sized by its bytes");
    }
    if !report.profile.shrinks.is_empty() {
        document.note(format!(
            "The context shrank without a compaction at {}.",
            counted(report.profile.shrinks.len(), "call")
        ));
    }

    view.add_subagents(&mut document, most(3));

    let miss_row = |miss: &CacheMiss| {
        let least = miss
            .extra_cost_at_least
            .as_ref()
            .map(|least| at_least(view.money(least), miss.extra_cost.is_none()));
        let extra = view.is_priced().then(|| least.unwrap_or(UNKNOWN.into()));
        let time = miss.at.map(|at| at.strftime("%m-%d %H:%M").to_string());
        [
            view.number(&miss.call_id).to_string(),
            time.unwrap_or_default(),
            count(miss.missed_tokens),
        ]
        .into_iter()
        .chain(extra)
        .chain([view.cause(miss)])
        .collect()
    };
    let columns =
        [Column::number("Call"), Column::fixed("At (UTC)").optional(), Column::number("Tokens")]
            .into_iter()
            .chain(view.is_priced().then(|| Column::number("Extra cost")))
            .chain([Column::text("Cause")]);
    document.table(
        "Cache misses",
        columns.collect(),
        most(4),
        report.costliest_misses().into_iter().map(miss_row),
    );
    if let Some(replay) = report
        .cache_lifetimes
        .as_ref()
        .filter(|replay| all || (&replay.one_hour).min(&replay.five_minutes) < &replay.as_recorded)
    {
        document.note(view.lifetimes(replay));
    }

    if all {
        let finding = |finding: &Finding| {
            let spend = view
                .spend(finding.tokens, finding.cost.as_ref())
                .map(|spend| format!(" ({spend})"));
            view.finding(finding) + &spend.unwrap_or_default()
        };
        document.list("Findings", usize::MAX, report.findings.iter().map(finding));
    }
    document.list(
        "What to try (they overlap, and are not savings)",
        usize::MAX,
        report.proposals.iter().take(most(3)).map(|proposal| view.proposal(proposal)),
    );
    for (index, proposal) in
        report.proposals.iter().take(if all { usize::MAX } else { 1 }).enumerate()
    {
        document.command(
            if all {
                format!("To test number {}:", index + 1)
            } else {
                "To test the first:".into()
            },
            WordedProposal::new(proposal, report).command,
        );
    }
    bill.explain(&mut document);
    report
        .limitations
        .iter()
        .take(if all { usize::MAX } else { 1 })
        .for_each(|limitation| document.note(limitation));
    document
}

/// Folded stacks, as flame-graph tools read them. Their weights are whole numbers: tokens, or
/// millionths of the currency.
pub fn folded(report: &RunReport, in_money: bool) -> String {
    let line = |item: &Item| {
        let weight = match &item.at_least {
            Some(cost) if in_money => (cost.to_f64() * 1e6).round() as u64,
            _ => item.tokens,
        };
        format!(
            "{} {weight}\n",
            item.path.steps().iter().map(|step| printable(step).replace(';', ",")).format(";")
        )
    };
    report.profile.items.iter().map(line).sorted().collect()
}

impl Render for RunView<'_> {
    fn document(&self) -> Document {
        run_document(self.report, Rows::Usual)
    }

    fn sheet(&self) -> Sheet {
        let row = |item: &Item| {
            let texts = [
                &item.path.thread.to_string(),
                item.kind.as_str(),
                &item.path.name.below_kind().join(" / "),
                item.basis.as_str(),
                &item.first_call_id,
            ]
            .map(|text| Cell::text(Some(text)));
            texts
                .into_iter()
                .chain([item.tokens, item.added_tokens].map(|tokens| Cell::count(Some(tokens))))
                .chain([
                    Cell::amount(item.at_least.as_ref()),
                    Cell::certainty(&self.report.accounting.cost.amount),
                ])
                .chain([Cell::amount(item.cost.as_ref())])
                .collect()
        };
        Sheet::new(
            [
                "thread",
                "kind",
                "item",
                "basis",
                "first_call",
                "tokens",
                "added_tokens",
                "cost_at_least",
                "cost_is",
                "known_cost",
            ],
            self.report.profile.items.iter().map(row),
        )
    }
}
