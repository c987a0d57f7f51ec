//! The usage page.

use itertools::Itertools;
use jiff::civil::Date;
use maud::{Markup, html};
use turnscope_core::counted;
use turnscope_core::request::Currency;
use turnscope_core::usage::{Figures, Group, Key, Label, Overview, UsageReport};

use super::chart::{self, Bar, Paint, brief, legend, meter};
use super::page::{Page, blocks, card, small_print, table, tiles, token_tiles, views};
use crate::Render;
use crate::bill::Bill;
use crate::document::{Block, Column};
use crate::figures::{UNKNOWN, calls, capitalized, cost, count, share, sum};
use crate::names::{kind_name, label_name};
use crate::terminal::printable;

/// Any further series share one grey.
const COLOURED_SERIES: usize = 6;
const FIRST_ROWS: usize = 100;

/// Weighs groups in money where some is known, and else in tokens.
#[derive(Clone, Copy)]
struct Weigher {
    in_money: bool,
}

impl Weigher {
    fn weight(self, figures: &Figures) -> f64 {
        let (cost, tokens) = figures.size();
        match cost {
            Some(cost) if self.in_money => cost.to_f64(),
            _ => tokens as f64,
        }
    }

    fn is_exact(self, figures: &Figures) -> bool {
        if self.in_money {
            figures.cost.amount.total.is_some()
        } else {
            figures.usage.input_tokens.total.and(figures.usage.output_tokens.total).is_some()
        }
    }

    fn paint(self, figures: &Figures, series: usize) -> Paint {
        if self.is_exact(figures) { Paint::Series(series) } else { Paint::AtLeast(series) }
    }

    fn text(self, figures: &Figures) -> String {
        match (self.in_money, figures.usage.known_tokens()) {
            (true, _) => cost(&figures.cost.amount),
            (_, tokens) if self.is_exact(figures) => counted(tokens, "token"),
            (_, 0) => UNKNOWN.into(),
            (_, tokens) => format!("at least {}", counted(tokens, "token")),
        }
    }
}

fn label(group: &Group, key: Key) -> String {
    label_name(group.label(key))
}

/// One group may stand for what could not be read.
fn is_run(group: &Group) -> bool {
    group.key[&Key::Run].is_some()
}

/// `asked` is the table that the user asked for. `link` gives the address of a run's page, if runs
/// have pages.
pub fn usage(
    overview: &Overview,
    asked: Option<&UsageReport>,
    link: Option<&dyn Fn(&str) -> String>,
) -> Page {
    let runs = &overview.runs;
    let totals = &overview.runs.basics.totals;
    let weigher = Weigher {
        in_money: totals.cost.amount.at_least.as_ref().is_some_and(|known| !known.is_zero()),
    };
    let bill = Bill::of_many(&runs.basics);
    let title = bill.headline();
    let stacks = overview
        .stacks
        .iter()
        .map(|stack| {
            (
                capitalized(stack.series.by[0].as_str()),
                over_time(&stack.series, &stack.over_time, weigher),
            )
        })
        .collect_vec();
    let (buttons, charts) =
        views(stacks.iter().map(|(name, chart)| (&name[..], chart.clone())).collect());
    let asked = asked.map(|report| {
        report.document().blocks.into_iter().find(|block| matches!(block, Block::Table(_)))
    });
    let [input, output] = token_tiles(&totals.usage);
    let body = html! {
        h1 { (title) }
        @if let Some(warning) = bill.warning() { p.unsure { (warning) } }
        p.soft {
            (counted(runs.groups.iter().filter(|group| is_run(group)).count(), "run")) @if let
                Some(zone) = &runs.basics.zone.iana_name() {
                " · days in " (zone)
            }
        }
        (tiles([
            input,
            output,
            ("Cache hit rate", share(totals.cache_hit_rate),
                "of input was read from the cache".into()),
            ("Subagents", share(totals.subagent_share), "of all tokens".into()),
        ]))
        (card(if weigher.in_money { "Spend over time" } else { "Tokens over time" },
            buttons, html! {
            (charts) p.readout { "Point at a bar to read it." }
        }))
        (tools(&overview.tools, weigher))
        (run_list(runs, link))
        @if let Some(Some(table)) = asked { (card("As asked", html! {}, blocks(&[table]))) }
        (small_print(&runs.basics.limitations, |document| bill.explain(document)))
    };
    Page { title, body }
}

fn over_time(series: &UsageReport, report: &UsageReport, weigher: Weigher) -> Markup {
    let period = report.by[0];
    let key = report.by[1];
    let names =
        series.groups.iter().take(COLOURED_SERIES).map(|group| label(group, key)).collect_vec();
    let dated =
        report.groups.iter().filter_map(|group| Some((group.first_day()?, group))).collect_vec();
    let Some((&(first, _), &(last, _))) = dated.first().zip(dated.last()) else {
        return html! { p.soft { "No call has a date." } };
    };
    let slot = |day: Date| {
        (day.duration_since(first).as_hours() / if period == Key::Week { 24 * 7 } else { 24 })
            as usize
    };
    let bar = |groups: &[(Date, &Group)]| {
        let series = |group: &Group| {
            names.iter().position(|name| *name == label(group, key)).unwrap_or(COLOURED_SERIES)
        };
        let parts = groups
            .iter()
            .map(|(_, group)| (series(group), &group.figures))
            .sorted_by_key(|&(series, _)| series);
        let is_unknown =
            |figures: &Figures| weigher.weight(figures) == 0.0 && !weigher.is_exact(figures);
        let lines = groups
            .iter()
            .take(8)
            .map(|(_, group)| format!("{} {}", label(group, key), weigher.text(&group.figures)))
            .join("; ");
        Bar {
            slot: slot(groups[0].0),
            parts: parts
                .filter(|(_, figures)| !is_unknown(figures))
                .map(|(series, figures)| (weigher.paint(figures, series), weigher.weight(figures)))
                .collect(),
            title: format!(
                "{} {}: {lines}",
                if period == Key::Week { "Week of" } else { "On" },
                groups[0].0
            ),
            mark: groups
                .iter()
                .any(|(_, group)| is_unknown(&group.figures))
                .then_some(("unsure", "?")),
            link: None,
            is_aside: false,
        }
    };
    let bars = dated.chunk_by(|a, b| a.0 == b.0).map(bar).collect_vec();
    let in_dollars =
        weigher.in_money && report.basics.totals.cost.amount.currency == Some(Currency::USD);
    let axis = |value: f64| if in_dollars { format!("${}", brief(value)) } else { brief(value) };
    let swatches = series.groups.iter().take(COLOURED_SERIES).enumerate().map(|(index, group)| {
        (Paint::Series(index), format!("{} · {}", label(group, key), weigher.text(&group.figures)))
    });
    let others = (series.groups.len() > COLOURED_SERIES).then(|| {
        (Paint::Series(COLOURED_SERIES), counted(series.groups.len() - COLOURED_SERIES, "other"))
    });
    let bounded = (!weigher.is_exact(&report.basics.totals))
        .then(|| (Paint::Unknown, "Hatched: at least this much".into()));
    let marks = bars.iter().any(|bar| bar.mark.is_some()).then_some((
        "unsure",
        "?",
        "Some of it is unknown",
    ));
    html! {
        (chart::bars(
            "Spend over time",
            slot(last) + 1,
            &bars,
            [first.to_string(), last.to_string()],
            axis,
        ))
        (legend(swatches.chain(others).chain(bounded), marks.as_slice()))
    }
}

fn tools(report: &UsageReport, weigher: Weigher) -> Markup {
    let largest =
        report.groups.iter().map(|group| weigher.weight(&group.figures)).fold(0.0, f64::max);
    let row = |group: &Group| {
        let figures = &group.figures;
        let kind =
            if let Some(Label::Kind(kind)) = group.label(Key::Tool) { Some(*kind) } else { None };
        let name = kind.map_or_else(|| label(group, Key::Tool), |kind| kind_name(kind).into());
        html! { tr {
            td.name.soft[kind.is_some()] { (printable(&name)) }
            td.number.minor { @if kind.is_none() { (count(figures.tool_uses.unwrap_or(0))) } }
            td.number { (weigher.text(figures)) }
            td.wide.minor {
                (meter(
                    weigher.paint(figures, if kind.is_some() { 6 } else { 1 }),
                    weigher.weight(figures) / largest,
                ))
            }
        } }
    };
    let columns = [
        Column::text("Tool"),
        Column::number("Uses").optional(),
        Column::number(if weigher.in_money { "Cost" } else { "Tokens" }),
        Column::text("").optional(),
    ];
    let note =
        "A tool's result counts on every call that carried it. Grey rows are the rest of the bill.";
    card(
        "Costliest tools",
        html! {},
        html! { (table(&columns, report.groups.iter().take(14).map(row))) p.small.soft { (note) } },
    )
}

fn run_list(report: &UsageReport, link: Option<&dyn Fn(&str) -> String>) -> Markup {
    let is_priced = report.basics.rates.is_some();
    let titles = [
        ("Run", ""),
        ("Agent", "minor"),
        ("Project", "minor"),
        ("Last day", ""),
        ("Calls", "number minor"),
        ("Input", if is_priced { "number minor" } else { "number" }),
        ("Cost", "number"),
    ];
    let content = html! {
        .scroll tabindex="0" { table {
            thead {
                tr {
                    @for (title, class) in &titles[..6 + usize::from(is_priced)] {
                        th class=(class) { button { (title) } }
                    }
                }
            }
            tbody { @for (index, group) in report.groups.iter().enumerate() {
                @let id = label(group, Key::Run);
                @let figures = &group.figures;
                tr hidden[index >= FIRST_ROWS] {
                    td.name {
                        @match link {
                            Some(link) if is_run(group) => a href=(link(&id)) { (printable(&id)) },
                            _ => (printable(&id)),
                        }
                    }
                    td.minor.name { (printable(&label(group, Key::Agent))) }
                    td.minor.name { (printable(&label(group, Key::Project))) }
                    td.name { (figures.last_day.map_or(UNKNOWN.into(), |day| day.to_string())) }
                    td.number.minor data-sort=(figures.model_calls) { (calls(figures)) }
                    td.number.minor[is_priced] data-sort=(figures.usage.input_tokens.known) {
                        (sum(figures.usage.input_tokens))
                    }
                    @if is_priced {
                        td.number data-sort=(Weigher { in_money: true }.weight(figures)) {
                            (cost(&figures.cost.amount))
                        }
                    }
                }
            } }
        } }
        p.soft data-none hidden[!report.groups.is_empty()] { "No run matches." }
        p { button data-more hidden[report.groups.len() <= FIRST_ROWS] { "Show more" } }
        @if link.is_none() {
            p.small.soft {
                "For one run's own page, give its logs to " code { "turnscope view" }
                "."
            }
        }
    };
    card(
        "Runs",
        html! {
            input type="search" data-filter placeholder="Filter" aria-label="Filter the runs";
        },
        content,
    )
}
