//! Where calls are read from, at which rates, and for whom.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use turnscope_core::advice::Advice;
use turnscope_core::rates::Rates;
use turnscope_core::selection::{Directory, Scope};
use turnscope_core::usage::{Key, Overview, Query, RunList, UsageReport, summarize, summarize_by};
use turnscope_import::{Detail, controls_of};
use turnscope_ledger::Access;

use crate::ledger;
use crate::logs::{Logs, NO_USERS};
use crate::selected::{Audience, Selected, no_single_run};

pub struct Workspace {
    pub origin: Origin,
    pub rates: Rates,
    pub audience: Audience,
}

pub enum Origin {
    Logs(Logs),
    /// A file's path or a server's URL.
    Ledger(String),
}

impl Origin {
    /// Nothing has been hidden in the result yet.
    pub(crate) fn select(&self, scope: &Scope, detail: Detail) -> Result<Selected> {
        match self {
            Self::Logs(logs) => logs.select(scope, detail).map(|(selected, _)| selected),
            Self::Ledger(location) => {
                let opened = ledger::open(location, Access::Read)?;
                let mut runs = opened.ledger.runs(&with_all_clones(scope)).context(opened.name)?;
                runs.iter_mut().for_each(|run| run.assume(scope.assumptions));
                Selected::new(runs, scope, Vec::new())
            }
        }
    }
}

impl Workspace {
    pub(crate) fn select(&self, scope: &Scope, detail: Detail) -> Result<Selected> {
        let mut selected = self.origin.select(scope, detail)?;
        self.audience.restrict([&mut selected]);
        Ok(selected)
    }

    /// A report for each of the query's groupings, from one pass over the calls.
    pub fn answer(&self, query: &Query) -> Result<Vec<UsageReport>> {
        let needs_text = query.has(Key::Target) || query.has(Key::Prompt);
        match &self.origin {
            Origin::Logs(_) => ensure!(!query.has(Key::User), NO_USERS),
            Origin::Ledger(location) => {
                ensure!(
                    !needs_text,
                    "a ledger keeps no paths, commands or prompts; read the logs for those"
                );
                if self.audience != Audience::Public {
                    return self.stored_sums(location, query);
                }
            }
        }
        let detail = if query.needs_items() || needs_text { Detail::Full } else { Detail::Totals };
        let selected = self.select(&query.scope, detail)?;
        let query = Query { scope: selected.scope.clone(), groupings: query.groupings.clone() };
        let reports = summarize(&selected.runs, &query, &self.rates).finish(&selected.diagnostics);
        selected.discard();
        Ok(reports)
    }

    fn stored_sums(&self, location: &str, query: &Query) -> Result<Vec<UsageReport>> {
        let opened = ledger::open(location, Access::Read)?;
        let filter = &query.scope.filter;
        let mut entries = Vec::new();
        if query.has(Key::Project) || filter.picks_runs() {
            entries = opened
                .ledger
                .entries(&with_all_clones(&query.scope))
                .context(opened.name.clone())?;
        }
        let directory = Directory::new(&entries, &query.scope).map_err(no_single_run)?;
        opened.ledger.usage(query, &directory, &self.rates).context(opened.name)
    }

    pub fn usage(&self, scope: &Scope, by: &[Key]) -> Result<UsageReport> {
        let query = Query { scope: scope.clone(), groupings: vec![distinct(by)] };
        self.answer(&query)?.pop().context("a grouping has a report")
    }

    pub fn runs(&self, scope: &Scope) -> Result<RunList> {
        // Only logs have titles, and only their owner sees those.
        if self.logs().is_none() || self.audience != Audience::Owner {
            return Ok(RunList::new(self.usage(scope, &RunList::KEYS)?, &[]));
        }
        let selected = self.select(scope, Detail::Full)?;
        let list = self.list_runs(&selected);
        selected.discard();
        Ok(list)
    }

    pub(crate) fn list_runs(&self, Selected { runs, scope, diagnostics }: &Selected) -> RunList {
        RunList::new(summarize_by(&RunList::KEYS, runs, scope, &self.rates, diagnostics), runs)
    }

    pub fn advise(&self, scope: &Scope) -> Result<Advice> {
        let selected = self.select(scope, Detail::Full)?;
        let advice = self.advise_on(&selected);
        selected.discard();
        Ok(advice)
    }

    pub(crate) fn advise_on(&self, Selected { runs, scope, diagnostics }: &Selected) -> Advice {
        Advice::new(runs, scope, &self.rates, diagnostics, controls_of)
    }

    /// What the usage page shows, and the usage by some more keys.
    pub fn overview(&self, scope: &Scope, by: &[Key]) -> Result<(Overview, UsageReport)> {
        let mut stacks = vec![Key::Model, Key::Agent, Key::Project];
        if matches!(self.origin, Origin::Ledger(_)) {
            stacks.push(Key::User);
        }
        let mut groupings = Overview::groupings(&stacks);
        groupings.push(distinct(by));
        let mut reports = self.answer(&Query { scope: scope.clone(), groupings })?;
        let asked = reports.pop();
        Overview::new(reports).zip(asked).context("each grouping has a report")
    }

    pub fn logs(&self) -> Option<&Logs> {
        match &self.origin {
            Origin::Logs(logs) => Some(logs),
            Origin::Ledger(_) => None,
        }
    }
}

/// A project may be asked for by the name of a clone that has no call in the period.
fn with_all_clones(scope: &Scope) -> Scope {
    if scope.filter.projects.is_empty() {
        scope.clone()
    } else {
        Scope { since: None, until: None, ..scope.clone() }
    }
}

pub(crate) fn distinct(keys: &[Key]) -> Vec<Key> {
    keys.iter().copied().unique().collect()
}
