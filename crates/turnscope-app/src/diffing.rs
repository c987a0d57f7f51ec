//! The two sides of a diff, from the words that name them.

use anyhow::{Context, Result, ensure};
use itertools::izip;
use turnscope_core::diff::{Diff, Side};
use turnscope_core::run::Run;
use turnscope_core::selection::Scope;
use turnscope_import::Detail;

use crate::logs::Logs;
use crate::period::{Days, days, plus, today};
use crate::selected::{Audience, Selected};
use crate::workspace::Workspace;

/// What one side of a diff holds.
pub enum Operand {
    /// Of the workspace's own calls.
    Period(Days),
    /// One of the workspace's runs, by its id or the start of that.
    Run(String),
    Logs(Logs),
    Runs {
        name: String,
        runs: Vec<Run>,
    },
}

impl Operand {
    /// A word that is no path. The start of an id can look like `20261103` or `1234d`, so a period
    /// has a hyphen, a full word, or no more than three digits.
    pub fn of_word(word: &str, scope: &Scope) -> Result<Self> {
        let could_be_id = word.len() > 4 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
        match Days::parse(word, today(&scope.zone)) {
            Some(days) if !could_be_id => {
                ensure!(days.first <= days.last, "the period {word} ends before it begins");
                Ok(Self::Period(days))
            }
            _ => Ok(Self::Run(word.into())),
        }
    }

    /// Equal spans on either side of the start of a day. They reach up to yesterday, since today is
    /// not over, or as far as the scope's own period allows.
    pub fn around(word: &str, scope: &Scope) -> Result<[Self; 2]> {
        let first = days("--at", word, &scope.zone)?.first;
        let today = today(&scope.zone);
        let latest = if first < today { today.yesterday()? } else { today };
        let mut after = Days { first, last: scope.until.map_or(latest, |until| until.min(latest)) };

        if let Some(since) = scope.since {
            let room = Days { first: since, last: first }.length() - 1;
            after.last = after.last.min(plus(first, room - 1).unwrap_or(first));
        }
        let before = after.before().with_context(|| {
            format!(
                "--at {word} leaves no day on one side; it must lie after --since, and not \
            after --until or today"
            )
        })?;
        Ok([Self::Period(before), Self::Period(after)])
    }

    fn name(&self, common: &Scope) -> String {
        match self {
            Self::Period(days) => {
                let Scope { since, until, .. } = days.of(common);
                let days = since.zip(until).map_or(*days, |(first, last)| Days { first, last });
                let is_over = days.last < today(&common.zone);
                if is_over { days.to_string() } else { format!("{days} so far") }
            }
            Self::Run(id) => id.clone(),
            Self::Logs(logs) => logs.name(),
            Self::Runs { name, .. } => name.clone(),
        }
    }

    /// `None` if it is not among the workspace's own calls.
    fn scope(&self, common: &Scope) -> Option<Scope> {
        let mut scope = common.clone();
        match self {
            Self::Period(days) => scope = days.of(common),
            Self::Run(id) => scope.filter.runs = vec![id.clone()],
            Self::Logs(_) | Self::Runs { .. } => return None,
        }
        Some(scope)
    }
}

impl Workspace {
    /// `scope` narrows both sides.
    pub fn diff(&self, operands: [Operand; 2], scope: &Scope) -> Result<Diff> {
        let own_scopes = operands.each_ref().map(|operand| operand.scope(scope));
        // The workspace is read once, as far back as either side reaches.
        let mut own = None;
        if let Some(since) = own_scopes.iter().flatten().map(|scope| scope.since).min() {
            let mut wide = Scope { since, until: None, ..scope.clone() };
            wide.filter.runs.clear();
            own = Some(self.origin.select(&wide, Detail::Full)?);
        }
        let mut names = operands.each_ref().map(|operand| operand.name(scope));
        let mut sides = Vec::new();
        let described = izip!(operands, own_scopes, &mut names, ["before", "after"]);
        for (operand, own_scope, name, label) in described {
            if self.audience == Audience::Public && !matches!(operand, Operand::Period(_)) {
                *name = label.into();
            }
            sides.push(match (operand, own.as_mut().zip(own_scope)) {
                (Operand::Logs(logs), _) => logs.select(scope, Detail::Full)?.0,
                (Operand::Runs { runs, .. }, _) => Selected::new(runs, scope, Vec::new())?,
                (_, own) => {
                    let (own, scope) = own.context("the workspace was read for this side")?;
                    own.part(&scope, label == "before")?
                }
            });
        }
        self.audience.restrict(&mut sides);
        let side = |position: usize| {
            let Selected { runs, scope, diagnostics } = &sides[position];
            Side { name: &names[position], runs, scope, diagnostics }
        };
        Ok(Diff::new(side(0), side(1), &self.rates))
    }
}

impl Selected {
    /// The runs that another scope picks among these. They are moved unless `keeps_them`.
    fn part(&mut self, scope: &Scope, keeps_them: bool) -> Result<Self> {
        let mut runs = if keeps_them { Vec::new() } else { std::mem::take(&mut self.runs) };
        let reaches_in = |run: &&Run| {
            if scope.filter.runs.is_empty() {
                !run.damage.is_empty()
                    || run.calls().any(|call| call.at_ms.is_none() || scope.holds_call(call))
            } else {
                scope.filter.runs.iter().any(|word| run.id.starts_with(word))
            }
        };
        runs.extend(self.runs.iter().filter(reaches_in).cloned());
        let mut picking = scope.clone();
        // The projects were settled among all the runs, where the clones of each were known.
        picking.filter.projects.clear();
        Ok(Self { scope: scope.clone(), ..Self::new(runs, &picking, self.diagnostics.clone())? })
    }
}
