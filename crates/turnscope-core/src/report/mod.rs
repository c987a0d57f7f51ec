//! One run in full: the bill, where it went, why the cache missed, and what to try.

mod findings;
mod items;
mod misses;
mod prompts;
mod proposals;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use crate::Decimal;
use crate::api::accounting::{AccountingReport, Depth, account_for};
use crate::priced::{PricedCall, PricedRun};
use crate::request::Invalid;
use crate::run::{Call, Diagnostic, Name, Purpose, Run, Span, ThreadName, sum_of_claims};
use crate::selection::Scope;
use crate::tally::Cost;
use crate::usage::{Estimate, summarize_by};

pub use findings::{Finding, Pattern, ToolRequest};
use items::Profiled;
pub use items::{Item, ItemPath, Node, Profile, Shrink};
pub use misses::{CacheMiss, Lifetimes};
pub use prompts::PromptRow;
pub use proposals::{CacheChange, Change, Proposal, ToolChange};

const LIMITATIONS: [&str; 4] = [
    "The profile divides what is known of the bill. It is no promise that removing an item would \
     save its share.",
    "Sizes come from how the input grew between calls. Items that arrived together share that \
     growth by their bytes.",
    "Findings, cache misses and experiments overlap, so they must not be added up.",
    "The critical path takes each step to wait for the one before it in its thread.",
];

/// It holds no sentence about its findings and proposals. The renderer writes those, for JSON too.
#[derive(Clone, Debug)]
pub struct RunReport {
    pub run: About,
    pub accounting: AccountingReport,
    pub estimate: Option<Estimate>,
    /// In the order that they were given.
    pub prompts: Vec<PromptRow>,
    pub profile: Profile,
    pub cache_misses: Vec<CacheMiss>,
    /// Null unless the rates price both lifetimes, and the calls have their times and cache counts.
    pub cache_lifetimes: Option<Lifetimes>,
    pub findings: Vec<Finding>,
    pub proposals: Vec<Proposal>,
    /// In order of time.
    pub calls: Vec<CallRow>,
    pub diagnostics: Vec<Diagnostic>,
    pub limitations: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct About {
    pub id: String,
    pub title: Option<Name>,
    pub agent: String,
    pub project: Option<String>,
    pub branches: Vec<String>,
    pub models: Vec<String>,
    /// The first step of each profile path.
    pub threads: Vec<ThreadName>,
    pub started_at: Option<Timestamp>,
    pub failed_calls: u64,
    pub refused_requests: u64,
    /// The producer's own figure in USD, if every call has one. It is never part of the bill.
    pub claimed_usd: Option<Decimal>,
}

#[derive(Clone, Debug, Serialize)]
pub struct CallRow {
    /// From 1. Text refers to a call by this.
    pub number: usize,
    pub id: String,
    /// Its position in `run.threads`.
    pub thread: usize,
    pub model: Option<String>,
    pub purpose: Purpose,
    pub failed: bool,
    pub after_compaction: bool,
    pub span: Option<Span>,
    pub input_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_write_tokens: Option<u64>,
    /// The input that is not known to have touched the cache.
    pub other_input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub output_is_provisional: bool,
    pub cost: Cost,
    pub tools: Vec<ToolRow>,
}

#[derive(Clone, Debug, Serialize)]
pub struct ToolRow {
    pub event_id: String,
    pub name: String,
    pub target: Option<String>,
    pub failed: bool,
    pub span: Option<Span>,
}

impl RunReport {
    pub fn new(priced: &PricedRun, diagnostics: Vec<Diagnostic>) -> Result<Self, Invalid> {
        let profiled = Profiled::new(priced);
        let findings = findings::find(priced, &profiled);
        let cache_misses = misses::cache_misses(priced);
        let cache_lifetimes = misses::replay_lifetimes(priced);
        let leaves_out = priced.run.leaves_out.as_deref();
        Ok(Self {
            run: about(priced.run),
            accounting: account_for(priced, Depth::Order)?,
            estimate: estimate(priced),
            prompts: prompts::rows(priced),
            profile: profiled.profile,
            proposals: proposals::propose(&findings, &cache_misses, cache_lifetimes.as_ref()),
            cache_misses,
            cache_lifetimes,
            findings,
            calls: rows(priced),
            diagnostics,
            limitations: leaves_out.into_iter().chain(LIMITATIONS).map(String::from).collect(),
        })
    }

    pub fn costliest_misses(&self) -> Vec<&CacheMiss> {
        self.cache_misses
            .iter()
            .sorted_by_key(|miss| {
                std::cmp::Reverse((&miss.extra_cost_at_least, miss.missed_tokens))
            })
            .collect()
    }
}

fn estimate(priced: &PricedRun) -> Option<Estimate> {
    if !priced.run.calls().any(|call| call.tokens.provisional) {
        return None;
    }
    let runs = std::slice::from_ref(priced.run);
    summarize_by(&[], runs, &Scope::everything(), priced.rates, &[]).basics.totals.estimate
}

fn about(run: &Run) -> About {
    let distinct = |name: fn(&Call) -> &Option<Name>| {
        run.calls()
            .filter_map(|call| name(call).as_deref())
            .dedup()
            .unique()
            .map(String::from)
            .collect()
    };
    let started = run
        .calls()
        .filter_map(|call| call.at_ms)
        .min()
        .and_then(|at_ms| Timestamp::from_millisecond(at_ms).ok());
    About {
        id: run.id.to_string(),
        title: run.title().cloned(),
        agent: run.agent.to_string(),
        project: run.project.as_deref().map(String::from),
        branches: distinct(|call| &call.setting.branch),
        models: distinct(|call| &call.setting.model),
        threads: run.thread_names(),
        started_at: started,
        failed_calls: run.calls().filter(|call| call.failed).map(Call::count).sum(),
        refused_requests: run.refusals.len() as u64,
        claimed_usd: sum_of_claims(run.calls().map(|call| call.claimed_usd)),
    }
}

fn rows(priced: &PricedRun) -> Vec<CallRow> {
    let currency = priced.rates.currency();
    let threads = priced.threads.iter().enumerate();
    let threads = threads.map(|(thread, calls)| calls.iter().map(move |call| (thread, call)));
    // Merging keeps each thread's own order, even where its clock stepped back.
    let order = |&(thread, priced): &(usize, &PricedCall)| (priced.call.at_ms, thread);
    let calls = threads.kmerge_by(|a, b| order(a) < order(b));
    let row = |(index, (thread, priced)): (usize, (usize, &PricedCall))| {
        let call = priced.call;
        let tools = call.tools().iter().enumerate().map(|(slot, tool)| ToolRow {
            event_id: call.tool_id(slot),
            name: tool.name.to_string(),
            target: tool.target.as_deref().map(String::from),
            failed: tool.has_failed(),
            span: tool.span,
        });
        CallRow {
            number: index + 1,
            id: call.id.to_string(),
            thread,
            model: call.setting.model.as_deref().map(String::from),
            purpose: call.purpose,
            failed: call.failed,
            after_compaction: call.follows_compaction(),
            span: call.span,
            input_tokens: call.tokens.input,
            cache_read_tokens: call.tokens.cache_read,
            cache_write_tokens: call.tokens.cache_write,
            other_input_tokens: call.tokens.input.map(|input| input - call.tokens.cached()),
            output_tokens: call.tokens.output,
            output_is_provisional: call.tokens.provisional,
            cost: Cost::new(&priced.price(), currency, true),
            tools: tools.collect(),
        }
    };
    calls.enumerate().map(row).collect()
}
