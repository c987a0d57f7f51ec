//! The run page.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use maud::{Markup, html};
use turnscope_core::analyze::{AnalyzeReport, TurnRow};
use turnscope_core::counted;
use turnscope_core::experiment::Nature;
use turnscope_core::report::{CacheMiss, CallRow, RunReport};

use super::chart::{self, Bar, Paint, brief, legend};
use super::{Page, card, cells, flame, prose, small_print, table, tiles, timeline, views};
use crate::Render;
use crate::document::Column;
use crate::figures::{UNKNOWN, bill, cost, count, duration, sum};
use crate::report::{Numbered, shorten};
use crate::terminal::printable;

/// Past these a page shows the most telling ones, and says so.
const MOST_BARS: usize = 400;
const MOST_ROWS: usize = 400;
const MOST_ENTRIES: usize = 40;
const MOST_LINKS: usize = 4;

fn known(tokens: Option<u64>) -> String {
    tokens.map_or(UNKNOWN.into(), count)
}

pub fn run(report: &RunReport) -> Page {
    let (view, accounting, about) = (Numbered::new(report), &report.accounting, &report.run);
    let title = bill(accounting.model_calls, &accounting.usage, &accounting.cost.amount);
    let misses = report
        .cache_misses
        .iter()
        .sorted_by_key(|miss| std::cmp::Reverse((&miss.extra_cost, miss.missed_tokens)))
        .take(MOST_ENTRIES)
        .collect_vec();
    let listed = listed_calls(&view, &misses);
    let subtitle = [&about.agent]
        .into_iter()
        .chain(&about.project)
        .chain(&about.models)
        .cloned()
        .chain(view.started())
        .chain([about.id.clone()])
        .join(" · ");
    let body = html! {
        h1 { (title) }
        p.soft { (printable(&subtitle)) }
        (headline(&view))
        (profile(&view))
        (inputs(&view, &listed))
        .columns { (experiments(&view)) (cache_misses(&view, &misses)) }
        (card("Where the time went", html! {}, timeline::timeline(report).unwrap_or_else(|| html! { p.soft { "This run's log has no times." } })))
        (findings(&view))
        (calls(report, &listed))
        (small_print(&report.limitations, |document| {
            document.diagnostics(&report.diagnostics);
            document.gaps(&accounting.gap_sums(), &accounting.usage, accounting.rates.as_ref());
        }))
    };
    Page { title, body }
}

/// The numbers of the calls that get a row: those that the page links to, then the costliest.
fn listed_calls(view: &Numbered, misses: &[&CacheMiss]) -> BTreeSet<usize> {
    let report = view.report;
    let groups = report
        .findings
        .iter()
        .take(MOST_ENTRIES)
        .map(|finding| &finding.call_ids)
        .chain(report.experiments.iter().map(|proposal| &proposal.call_ids));
    let linked = groups
        .flat_map(|ids| ids.iter().take(MOST_LINKS))
        .chain(misses.iter().map(|miss| &miss.call_id))
        .map(|id| view.number(id));
    let costliest =
        report.calls.iter().k_largest_by_key(MOST_ROWS, |call| (call.cost.at_least.clone(), call.input_tokens));
    linked.chain(costliest.map(|call| call.number)).collect()
}

fn links(view: &Numbered, call_ids: &[String]) -> Markup {
    html! {
        span.small.soft {
            @for (index, number) in call_ids.iter().take(MOST_LINKS).map(|id| view.number(id)).enumerate() {
                (if index == 0 { " Call " } else { ", " }) a href={"#call-" (number)} { (number) }
            }
            @if call_ids.len() > MOST_LINKS { " and " (call_ids.len() - MOST_LINKS) " more" }
        }
    }
}

fn headline(view: &Numbered) -> Markup {
    let (report, usage, timing) = (view.report, &view.report.accounting.usage, &view.report.accounting.timing);
    let busy = |length: Option<u64>| length.map_or(UNKNOWN.into(), duration);
    // Without cache counts, no miss can be seen, which is not to say that there was none.
    let misses = match (report.cache_misses.len(), usage.cache_read_tokens.unknown_calls) {
        (0, 1..) => UNKNOWN.into(),
        (found, 0) => count(found as u64),
        (found, _) => format!("at least {found}"),
    };
    let causes = report.cache_misses.iter().map(|miss| miss.cause.replace('_', " ")).unique().take(3).join(", ");
    tiles([
        ("Input tokens", sum(usage.input_tokens), format!("cache read {}", sum(usage.cache_read_tokens))),
        ("Output tokens", sum(usage.output_tokens), format!("reasoning {}", sum(usage.reasoning_tokens))),
        ("Cache misses", misses, printable(&causes)),
        ("Time", busy(timing.duration_ms), format!("waiting {}", busy(timing.busy_ms.wait))),
    ])
}

fn profile(view: &Numbered) -> Markup {
    let root = view.report.profile.tree();
    if root.tokens == 0 {
        return card("Where it went", html! {}, html! { p.soft { "No call of this run recorded its usage." } });
    }
    let money = view.is_priced().then(|| ("Cost", flame::flame(view, &root, true)));
    let (buttons, graphs) = views(money.into_iter().chain([("Tokens", flame::flame(view, &root, false))]).collect());
    let controls = html! { input type="search" data-search placeholder="Find a file or tool" aria-label="Find a file or tool"; (buttons) };
    let hint = "Each item counts on every call that carried it. Click or press Enter to zoom; arrows move. ~ is a share by size.";
    card("Where it went", controls, html! { (graphs) p.readout { (hint) } })
}

/// The parts of one call's input. What is not known to be fresh is hatched.
fn stack(read: Option<u64>, write: Option<u64>, other: Option<u64>) -> Vec<(Paint, f64)> {
    let rest = if read.is_some() { Paint::Series(2) } else { Paint::Unknown };
    let parts = [(Paint::Series(0), read), (Paint::Series(1), write), (rest, other)];
    parts.into_iter().filter_map(|(paint, tokens)| Some((paint, tokens? as f64))).filter(|_| other.is_some()).collect()
}

fn input_card(bars: &[Bar], calls: usize, writes_known: bool, hint: &str) -> Markup {
    let ends = ["call 1".into(), format!("call {}", count(calls as u64))];
    let has_unknown = bars
        .iter()
        .any(|bar| bar.parts.is_empty() || bar.parts.iter().any(|(paint, _)| matches!(paint, Paint::Unknown)));
    let swatches = [
        (Paint::Series(0), "Cache read", true),
        (
            Paint::Series(1),
            "Cache write",
            bars.iter().flat_map(|bar| &bar.parts).any(|(paint, _)| matches!(paint, Paint::Series(1))),
        ),
        (Paint::Series(2), if writes_known { "Fresh" } else { "Fresh or written" }, true),
        (Paint::Unknown, "Unknown", has_unknown),
    ];
    let marks = [("bad", "▼", "Cache miss"), ("s3", "◆", "Compaction")]
        .into_iter()
        .filter(|&(_, glyph, _)| bars.iter().any(|bar| bar.mark.is_some_and(|mark| mark.1 == glyph)));
    let marks = marks.chain(bars.iter().any(|bar| bar.is_aside).then_some(("", "", "Paler bars are other threads")));
    let content = html! {
        (chart::bars("Input of each call", bars.len(), bars, ends, brief))
        (legend(swatches.into_iter().filter(|&(.., is_used)| is_used).map(|(paint, name, _)| (paint, name.into())), &marks.collect_vec()))
        p.readout { (hint) }
    };
    card("Input of each call", html! {}, content)
}

fn inputs(view: &Numbered, listed: &BTreeSet<usize>) -> Markup {
    let report = view.report;
    let misses: HashMap<_, _> = report.cache_misses.iter().map(|miss| (&miss.call_id, miss)).collect();
    let each = report.calls.len().div_ceil(MOST_BARS).max(1);
    let bar = |(slot, calls): (usize, &[CallRow])| {
        let call = calls
            .iter()
            .max_by_key(|call| (call.after_compaction, misses.contains_key(&call.id), call.input_tokens))?;
        let miss = misses.get(&call.id).map(|miss| {
            let extra =
                miss.extra_cost.as_ref().map(|extra| format!(", {} extra", view.money(extra))).unwrap_or_default();
            format!(" Missed {}{extra}: {}.", counted(miss.missed_tokens, "token"), view.cause(miss))
        });
        let [input, read, write] = [call.input_tokens, call.cache_read_tokens, call.cache_write_tokens].map(known);
        let (thread, compaction) = (
            &report.run.threads[call.thread],
            if call.after_compaction { " The history was compacted before it." } else { "" },
        );
        Some(Bar {
            slot,
            parts: stack(call.cache_read_tokens, call.cache_write_tokens, call.other_input_tokens),
            mark: if call.after_compaction { Some(("s3", "◆")) } else { miss.as_ref().map(|_| ("bad", "▼")) },
            title: format!(
                "Call {} ({thread}): input {input}, cache read {read}, cache write {write}.{compaction}{}",
                call.number,
                miss.unwrap_or_default()
            ),
            link: listed.contains(&call.number).then(|| format!("#call-{}", call.number)),
            is_aside: call.thread > 0,
        })
    };
    let bars = report.calls.chunks(each).enumerate().filter_map(bar).collect_vec();
    let hint = if each > 1 {
        format!("Each bar is one of {each} calls: a compaction or miss if there is one, else the largest.")
    } else {
        "Point at a bar to read it.".into()
    };
    input_card(&bars, report.calls.len(), report.accounting.usage.cache_write_tokens.unknown_calls == 0, &hint)
}

fn experiments(view: &Numbered) -> Markup {
    let proposals = &view.report.experiments;
    let content = html! {
        @if proposals.is_empty() { p.soft { "Nothing in this run suggests a change." } } @else {
            .scroll { ol { @for proposal in proposals { li {
                (prose(&view.proposal(proposal))) (links(view, &proposal.call_ids))
                details.small.soft {
                    summary { "How to test it" }
                    p { (prose(&proposal.packet.hypothesis)) " " (proposal.packet.preconditions.join(" ")) " " (proposal.packet.rollback) }
                    pre { (printable(&proposal.command)) }
                }
            } } } }
            p.small.soft { "They overlap, and what they touch is no saving." }
        }
    };
    card("What to try", html! {}, content)
}

fn cache_misses(view: &Numbered, misses: &[&CacheMiss]) -> Markup {
    let report = view.report;
    let columns = [Column::text("Call"), Column::text("Cause"), Column::number("Tokens"), Column::number("Extra cost")];
    let columns = &columns[..3 + usize::from(view.is_priced())];
    let row = |miss: &&CacheMiss| {
        let (number, extra) =
            (view.number(&miss.call_id), miss.extra_cost.as_ref().map_or(UNKNOWN.into(), |extra| view.money(extra)));
        html! { tr { td { a href={"#call-" (number)} { (number) } } (cells(&columns[1..], &[view.cause(miss), count(miss.missed_tokens), extra])) } }
    };
    let content = html! {
        @if !misses.is_empty() { (table(columns, misses.iter().map(row))) }
        @else if report.accounting.usage.cache_read_tokens.unknown_calls > 0 { p.soft { "None could be seen, but some calls have no cache count." } }
        @else { p.soft { "Every call read what the one before it had cached." } }
        @if report.cache_misses.len() > misses.len() { p.small.soft { "These are the largest of " (count(report.cache_misses.len() as u64)) "." } }
        @if let Some(replay) = &report.cache_lifetimes { p.small.soft { (view.lifetimes(replay)) } }
    };
    card("Cache misses", html! {}, content)
}

fn findings(view: &Numbered) -> Markup {
    let all = &view.report.findings;
    let columns = [Column::text("Finding"), Column::text("Kind").optional(), Column::number("Touches")];
    let rows = all.iter().take(MOST_ENTRIES).map(|finding| {
        let nature = if finding.nature == Nature::Fact { "fact" } else { "to\u{a0}review" };
        let spend = view.spend(finding.tokens, finding.cost.as_ref()).unwrap_or(UNKNOWN.into());
        html! { tr { td { (prose(&view.without_project(&finding.summary))) (links(view, &finding.call_ids)) } (cells(&columns[1..], &[nature.into(), spend])) } }
    });
    let content = html! {
        @if all.is_empty() { p.soft { "Nothing stands out." } } @else { (table(&columns, rows)) }
        @if all.len() > MOST_ENTRIES { p.small.soft { "These are the largest of " (count(all.len() as u64)) "." } }
    };
    card("Findings", html! {}, content)
}

fn calls(report: &RunReport, listed: &BTreeSet<usize>) -> Markup {
    let view = Numbered::new(report);
    let texts = [Column::text("Call"), Column::text("Thread").optional(), Column::text("Tools").optional()];
    let numbers = [
        Column::number("Input"),
        Column::number("Cache read").optional(),
        Column::number("Output"),
        Column::number("Cost"),
    ];
    let columns =
        texts.into_iter().chain(numbers).take(6 + usize::from(report.accounting.rates.is_some())).collect_vec();
    let row = |call: &CallRow| {
        let tools = call
            .tools
            .iter()
            .take(4)
            .map(|tool| format!("{} {}", tool.name, view.relative(tool.target.as_deref().unwrap_or_default())))
            .join(", ");
        let output = if call.output_is_provisional {
            format!("at least {}", known(call.output_tokens))
        } else {
            known(call.output_tokens)
        };
        let texts = [
            call.number.to_string(),
            report.run.threads[call.thread].clone(),
            shorten(&tools),
            known(call.input_tokens),
            known(call.cache_read_tokens),
            output,
            cost(&call.cost),
        ];
        html! { tr id={"call-" (call.number)} { (cells(&columns, &texts)) } }
    };
    let content = html! {
        (table(&columns, report.calls.iter().filter(|call| listed.contains(&call.number)).map(row)))
        @if listed.len() < report.calls.len() { p.small.soft { "These are the costliest, and those named above. The JSON report has all " (count(report.calls.len() as u64)) "." } }
    };
    card("Calls", html! {}, content)
}

pub fn analyze(report: &AnalyzeReport) -> Page {
    let bar = |(slot, turns): (usize, &[TurnRow])| {
        let turn = turns.iter().max_by_key(|turn| turn.input_tokens)?;
        let (input, cached) = (turn.input_tokens, turn.cached_input_tokens);
        let title = format!("{}: input {}, cached {}.", turn.id, count(input), known(cached));
        Some(Bar {
            slot,
            parts: stack(cached, None, Some(input - cached.unwrap_or(0))),
            title,
            mark: None,
            link: None,
            is_aside: false,
        })
    };
    let bars = report.turns.chunks(report.turns.len().div_ceil(MOST_BARS)).enumerate().filter_map(bar).collect_vec();
    report
        .document()
        .page(input_card(&bars, report.turns.len(), false, "Point at a bar to read it."), &report.limitations)
}
