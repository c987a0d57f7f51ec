//! Holds a period's cost to a budget.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use turnscope_core::Decimal;
use turnscope_core::run::Billing;
use turnscope_core::selection::Scope;
use turnscope_core::usage::{Budget, Key, Query, UsageReport};

use crate::config::Config;
use crate::period::today;
use crate::workspace::{Workspace, distinct};

/// A scope without a period stands for this month, and so does one that is all of it so far.
fn with_period(scope: &Scope) -> Scope {
    let today = today(&scope.zone);
    let first = today.first_of_month();
    if scope.until.is_none() && scope.since.is_none_or(|since| since == first) {
        return Scope { since: Some(first), until: Some(today.last_of_month()), ..scope.clone() };
    }
    scope.clone()
}

fn monthly_amount(scope: &Scope) -> Result<f64> {
    let amount = Config::load()?.budget;
    let amount = amount.context("give --budget AMOUNT, or set `budget` in the config file")?;
    let is_a_month = scope.since.zip(scope.until).is_some_and(|(since, until)| {
        since == since.first_of_month() && until == since.last_of_month()
    });
    ensure!(
        is_a_month,
        "the config file's budget is for a month; give --budget AMOUNT for this period"
    );
    Ok(amount)
}

impl Workspace {
    /// Without an amount it takes the config file's.
    pub fn usage_against(
        &self,
        amount: Option<f64>,
        scope: &Scope,
        by: &[Key],
    ) -> Result<UsageReport> {
        ensure!(self.rates.currency().is_some(), "a budget needs rates, and these are none");
        let query =
            Query { scope: with_period(scope), groupings: vec![distinct(by), vec![Key::Billing]] };
        let amount = amount.map_or_else(|| monthly_amount(&query.scope), Ok)?;
        let amount = Decimal::from_f64(amount).filter(|amount| *amount >= Decimal::ZERO);
        let amount = amount.context("a budget is a number that is not below zero")?;

        let reports = self.answer(&query)?.into_iter().collect_tuple();
        let (report, by_billing) = reports.context("each grouping has a report")?;
        if report.groups.is_empty() {
            self.require_that_filters_fit(scope)?;
        }
        let subscribed = by_billing.groups.into_iter().find(|group| {
            group.name(Key::Billing).is_some_and(|name| &**name == Billing::Subscription.as_str())
        });
        let cost = &report.basics.totals.cost.amount;
        let budget = Budget {
            of_subscriptions: subscribed.map(|group| group.figures.cost.amount),
            ..Budget::new(amount, cost, &query.scope, Timestamp::now())
        };
        Ok(UsageReport { budget: Some(budget), ..report })
    }

    /// A mistyped name would be within any budget.
    fn require_that_filters_fit(&self, scope: &Scope) -> Result<()> {
        if scope.filter.by_flag().iter().all(|(_, words)| words.is_empty()) {
            return Ok(());
        }
        let ever = self.usage(&Scope { since: None, until: None, ..scope.clone() }, &[])?;
        ensure!(
            ever.basics.totals.model_calls > 0,
            "no call of any day fits these filters; `turnscope usage --by project,agent` lists the names"
        );
        Ok(())
    }
}
