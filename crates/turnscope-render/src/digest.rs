//! Reports cut down to what an agent can take in.

use std::collections::BTreeMap;

use serde::Serialize;
use turnscope_core::Decimal;
use turnscope_core::api::accounting::Busy;
use turnscope_core::diff::{Diff, FactorChange, ItemChange, Shape, SideReport, Unit};
use turnscope_core::experiment::Nature;
use turnscope_core::profile::Basis;
use turnscope_core::rates::RateSource;
use turnscope_core::report::{About, ItemPath, Lifetimes, RunReport};
use turnscope_core::run::{Diagnostic, MissCause};
use turnscope_core::tally::{Cost, GapSum, Sum, UsageSums};
use turnscope_core::usage::{Basics, Figures, Group, Key, Label, RunList, UsageReport};

use crate::advice::{AdviceView, Worded};
use crate::run_json::{WordedFinding, WordedProposal};

const MOST_EXPERIMENTS: usize = 3;
const MOST_DIAGNOSTICS: usize = 3;

/// The first entries of a list, and how many there are in all.
#[derive(Serialize)]
struct Excerpt<T> {
    count: usize,
    first: Vec<T>,
}

fn excerpt<T>(entries: impl ExactSizeIterator<Item = T>, limit: usize) -> Excerpt<T> {
    Excerpt { count: entries.len(), first: entries.take(limit).collect() }
}

#[derive(Serialize)]
pub struct RunDigest<'a> {
    run: About,
    runs_available: usize,
    model_calls: u64,
    usage: &'a UsageSums,
    cost: &'a Cost,
    rates: &'a Option<RateSource>,
    cost_gaps: Vec<GapSum>,
    time: Time<'a>,
    items: Excerpt<BriefItem<'a>>,
    cache_misses: Excerpt<BriefMiss<'a>>,
    cache_lifetimes: &'a Option<Lifetimes>,
    findings: Excerpt<BriefFinding<'a>>,
    experiments: Excerpt<BriefProposal<'a>>,
    diagnostics: Excerpt<BriefDiagnostic<'a>>,
    limitations: &'a [String],
}

#[derive(Serialize)]
struct Time<'a> {
    duration_ms: Option<u64>,
    busy_ms: &'a Busy,
}

#[derive(Serialize)]
struct BriefItem<'a> {
    path: &'a ItemPath,
    tokens: u64,
    cost: &'a Option<Decimal>,
    basis: Basis,
}

#[derive(Serialize)]
struct BriefMiss<'a> {
    call_id: &'a str,
    cause: &'a MissCause,
    missed_tokens: u64,
    extra_cost: &'a Option<Decimal>,
}

#[derive(Serialize)]
struct BriefFinding<'a> {
    summary: String,
    nature: Nature,
    tokens: Option<u64>,
    cost: &'a Option<Decimal>,
}

#[derive(Serialize)]
struct BriefProposal<'a> {
    change: String,
    touches_tokens: Option<u64>,
    touches_cost: &'a Option<Decimal>,
    command: String,
}

#[derive(Serialize)]
struct BriefDiagnostic<'a> {
    file: &'a Option<String>,
    line: Option<u64>,
    message: &'a str,
}

fn diagnostics(all: &[Diagnostic]) -> Excerpt<BriefDiagnostic<'_>> {
    let brief = all.iter().map(|Diagnostic { file, line, message, .. }| BriefDiagnostic {
        file,
        line: *line,
        message,
    });
    excerpt(brief, MOST_DIAGNOSTICS)
}

impl<'a> RunDigest<'a> {
    /// `limit` is how many entries of each list it has.
    pub fn new(report: &'a RunReport, runs_available: usize, limit: usize) -> Self {
        let accounting = &report.accounting;
        let items = report.profile.items.iter().map(|item| BriefItem {
            path: &item.path,
            tokens: item.tokens,
            cost: &item.cost,
            basis: item.basis,
        });
        let misses = report.costliest_misses().into_iter().map(|miss| BriefMiss {
            call_id: &miss.call_id,
            cause: &miss.cause,
            missed_tokens: miss.missed_tokens,
            extra_cost: &miss.extra_cost,
        });
        let findings = report.findings.iter().map(|finding| {
            let WordedFinding { summary, nature, tokens, cost, .. } = WordedFinding::new(finding);
            BriefFinding { summary, nature, tokens, cost }
        });
        let proposals = report.proposals.iter().map(|proposal| {
            let WordedProposal { trial, touches_tokens, touches_cost, command, .. } =
                WordedProposal::new(proposal, report);
            BriefProposal { change: trial.change, touches_tokens, touches_cost, command }
        });
        let mut run = report.run.clone();
        run.threads.truncate(1);
        Self {
            run,
            runs_available,
            model_calls: accounting.model_calls,
            usage: &accounting.usage,
            cost: &accounting.cost.amount,
            rates: &accounting.rates,
            cost_gaps: accounting.gap_sums(),
            time: Time {
                duration_ms: accounting.timing.duration_ms,
                busy_ms: &accounting.timing.busy_ms,
            },
            items: excerpt(items, limit),
            cache_misses: excerpt(misses, limit),
            cache_lifetimes: &report.cache_lifetimes,
            findings: excerpt(findings, limit),
            experiments: excerpt(proposals, limit.min(MOST_EXPERIMENTS)),
            diagnostics: diagnostics(&report.diagnostics),
            limitations: &report.limitations,
        }
    }
}

#[derive(Serialize)]
pub struct UsageDigest<'a> {
    totals: &'a Figures,
    rates: &'a Option<RateSource>,
    groups: Excerpt<BriefGroup<'a>>,
    diagnostics: Excerpt<BriefDiagnostic<'a>>,
    limitations: &'a [String],
}

#[derive(Serialize)]
struct BriefGroup<'a> {
    key: &'a BTreeMap<Key, Option<Label>>,
    model_calls: u64,
    input_tokens: Sum,
    output_tokens: Sum,
    cost: &'a Option<Decimal>,
    known_cost: &'a Option<Decimal>,
    cache_hit_rate: Option<f64>,
}

impl<'a> UsageDigest<'a> {
    /// It has `limit` groups: the latest periods, or else the largest.
    pub fn new(report: &'a UsageReport, limit: usize) -> Self {
        let groups = report.groups.iter().map(|Group { key, figures }| BriefGroup {
            key,
            model_calls: figures.model_calls,
            input_tokens: figures.usage.input_tokens,
            output_tokens: figures.usage.output_tokens,
            cost: &figures.cost.amount.total,
            known_cost: &figures.cost.amount.known_subtotal,
            cache_hit_rate: figures.cache_hit_rate,
        });
        let is_by_period = report.by.first().is_some_and(|key| key.is_period());
        Self {
            totals: &report.basics.totals,
            rates: &report.basics.rates,
            groups: if is_by_period {
                excerpt(groups.rev(), limit)
            } else {
                excerpt(groups, limit)
            },
            diagnostics: diagnostics(&report.basics.diagnostics),
            limitations: &report.basics.limitations,
        }
    }
}

/// A total's main figures. `cost` is null unless it is exact.
#[derive(Serialize)]
struct BriefTotals<'a> {
    model_calls: u64,
    input_tokens: Sum,
    output_tokens: Sum,
    cost: &'a Option<Decimal>,
    cost_at_least: &'a Option<Decimal>,
}

impl<'a> BriefTotals<'a> {
    fn of(figures: &'a Figures) -> Self {
        Self {
            model_calls: figures.model_calls,
            input_tokens: figures.usage.input_tokens,
            output_tokens: figures.usage.output_tokens,
            cost: &figures.cost.amount.total,
            cost_at_least: &figures.cost.amount.at_least,
        }
    }
}

#[derive(Serialize)]
struct BriefBasics<'a> {
    totals: BriefTotals<'a>,
    cost_gaps: &'a [GapSum],
    rates: &'a Option<RateSource>,
    diagnostics: Excerpt<BriefDiagnostic<'a>>,
}

impl<'a> BriefBasics<'a> {
    fn of(basics: &'a Basics) -> Self {
        Self {
            totals: BriefTotals::of(&basics.totals),
            cost_gaps: &basics.totals.cost.gaps,
            rates: &basics.rates,
            diagnostics: diagnostics(&basics.diagnostics),
        }
    }
}

#[derive(Serialize)]
pub struct RunsDigest<'a> {
    #[serde(flatten)]
    basics: BriefBasics<'a>,
    runs: Excerpt<BriefRun<'a>>,
}

#[derive(Serialize)]
struct BriefRun<'a> {
    id: &'a str,
    agent: Option<&'a str>,
    project: Option<&'a str>,
    started_at: Option<jiff::Timestamp>,
    #[serde(flatten)]
    totals: BriefTotals<'a>,
}

impl<'a> RunsDigest<'a> {
    pub fn new(list: &'a RunList, limit: usize) -> Self {
        let runs = list.runs.iter().map(|run| BriefRun {
            id: &run.id,
            agent: run.agent.as_deref(),
            project: run.project.as_deref(),
            started_at: run.figures.started_at,
            totals: BriefTotals::of(&run.figures),
        });
        Self { basics: BriefBasics::of(&list.basics), runs: excerpt(runs, limit) }
    }
}

#[derive(Serialize)]
pub struct AdviceDigest<'a> {
    #[serde(flatten)]
    basics: BriefBasics<'a>,
    advice: Excerpt<Worded<'a>>,
}

impl<'a> AdviceDigest<'a> {
    pub fn new(view: &AdviceView<'a>, limit: usize) -> Self {
        let brief = |mut worded: Worded<'a>| {
            worded.evidence.truncate(1);
            worded
        };
        Self {
            basics: BriefBasics::of(&view.advice.basics),
            advice: excerpt(view.worded().map(brief), limit),
        }
    }
}

#[derive(Serialize)]
pub struct DiffDigest<'a> {
    unit: Unit,
    before: BriefSide<'a>,
    after: BriefSide<'a>,
    change: &'a Decimal,
    factors: &'a [FactorChange],
    items: Excerpt<&'a ItemChange>,
}

#[derive(Serialize)]
struct BriefSide<'a> {
    name: &'a str,
    #[serde(flatten)]
    basics: BriefBasics<'a>,
    #[serde(flatten)]
    shape: &'a Shape,
}

impl<'a> DiffDigest<'a> {
    pub fn new(diff: &'a Diff, limit: usize) -> Self {
        let side = |side: &'a SideReport| BriefSide {
            name: &side.name,
            basics: BriefBasics::of(&side.basics),
            shape: &side.shape,
        };
        Self {
            unit: diff.unit,
            before: side(&diff.before),
            after: side(&diff.after),
            change: &diff.change,
            factors: &diff.factors,
            items: excerpt(diff.items.iter(), limit),
        }
    }
}
