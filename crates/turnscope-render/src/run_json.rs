//! A run's report as JSON, with the sentences for its findings and proposals.

use serde::Serialize;
use turnscope_core::Decimal;
use turnscope_core::api::accounting::AccountingReport;
use turnscope_core::experiment::{Experiment, Nature};
use turnscope_core::report::{
    About, CacheMiss, CallRow, Finding, Lifetimes, Profile, PromptRow, Proposal, RunReport,
};
use turnscope_core::request::Version;
use turnscope_core::run::Diagnostic;
use turnscope_core::usage::Estimate;

use crate::run_view::RunView;
use crate::wording;

#[derive(Serialize)]
struct RunJson<'a> {
    version: Version,
    run: &'a About,
    accounting: &'a AccountingReport,
    estimate: &'a Option<Estimate>,
    prompts: &'a [PromptRow],
    profile: &'a Profile,
    cache_misses: &'a [CacheMiss],
    cache_lifetimes: &'a Option<Lifetimes>,
    findings: Vec<WordedFinding<'a>>,
    experiments: Vec<WordedProposal<'a>>,
    calls: &'a [CallRow],
    diagnostics: &'a [Diagnostic],
    limitations: &'a [String],
}

#[derive(Serialize)]
pub struct WordedFinding<'a> {
    kind: &'static str,
    pub nature: Nature,
    subject: String,
    pub summary: String,
    pub tokens: Option<u64>,
    pub cost: &'a Option<Decimal>,
    call_ids: &'a [String],
}

#[derive(Serialize)]
pub struct WordedProposal<'a> {
    #[serde(flatten)]
    pub trial: Experiment,
    pub touches_tokens: Option<u64>,
    pub touches_cost: &'a Option<Decimal>,
    call_ids: &'a [String],
    /// Declares the study that would test it.
    pub command: String,
}

impl<'a> WordedFinding<'a> {
    pub fn new(Finding { pattern, tokens, cost, call_ids }: &'a Finding) -> Self {
        Self {
            kind: pattern.kind(),
            nature: pattern.nature(),
            subject: pattern.subject(|target| target),
            summary: wording::summary(pattern, |target| target),
            tokens: *tokens,
            cost,
            call_ids,
        }
    }
}

impl<'a> WordedProposal<'a> {
    pub fn new(proposal: &'a Proposal, report: &RunReport) -> Self {
        let trial = wording::trial(proposal, report, |target| target);
        Self {
            command: wording::command(&trial, report),
            trial,
            touches_tokens: proposal.touches_tokens,
            touches_cost: &proposal.touches_cost,
            call_ids: &proposal.call_ids,
        }
    }
}

impl Serialize for RunView<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let report = self.report;
        let json = RunJson {
            version: Version,
            run: &report.run,
            accounting: &report.accounting,
            estimate: &report.estimate,
            prompts: &report.prompts,
            profile: &report.profile,
            cache_misses: &report.cache_misses,
            cache_lifetimes: &report.cache_lifetimes,
            findings: report.findings.iter().map(WordedFinding::new).collect(),
            experiments: report
                .proposals
                .iter()
                .map(|proposal| WordedProposal::new(proposal, report))
                .collect(),
            calls: &report.calls,
            diagnostics: &report.diagnostics,
            limitations: &report.limitations,
        };
        json.serialize(serializer)
    }
}
