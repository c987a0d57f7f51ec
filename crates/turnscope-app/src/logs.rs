//! Files and folders of logs, and the runs in them.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use turnscope_core::priced::PricedRun;
use turnscope_core::rates::Rates;
use turnscope_core::reconcile::Unattributed;
use turnscope_core::report::RunReport;
use turnscope_core::run::{Diagnostic, Run};
use turnscope_core::selection::Scope;
use turnscope_import::{
    Detail, Import, Options, OwnRates, Producer, Source, producer_named, producer_of, producers,
    usual_places,
};
use turnscope_render::quoted;

use crate::choose::Pick;
use crate::files;
use crate::listing::listing;
use crate::selected::{Audience, Selected};

/// Each answer reads them afresh.
#[derive(Clone)]
pub struct Logs {
    pub sources: Vec<Source>,
    pub options: Options,
}

pub struct Reported {
    pub report: RunReport,
    /// How many runs there were to choose from.
    pub runs: usize,
}

pub struct Picked {
    selected: Selected,
    runs: usize,
    /// The rates inside the request that the run was read from.
    pub own_rates: Option<Rates>,
}

pub(crate) const NO_USERS: &str =
    "only a ledger knows users; see `turnscope sync --user` and `usage --ledger`";

impl Picked {
    pub(crate) fn first_ms(&self) -> Option<i64> {
        self.selected.runs[0].first_ms()
    }

    pub fn report(mut self, audience: Audience, rates: &Rates) -> Result<Reported> {
        audience.restrict([&mut self.selected]);
        let Selected { runs, diagnostics, .. } = self.selected;
        let report = RunReport::new(&PricedRun::new(&runs[0], &mut rates.pricer()), diagnostics)?;
        Ok(Reported { report, runs: self.runs })
    }
}

/// The inputs, or without any, the places where the coding agents keep their logs.
pub fn open_all(paths: &[PathBuf]) -> Result<Vec<Source>> {
    if paths.is_empty() {
        return Ok(usual_places().into_iter().map(Source::file).collect());
    }
    paths.iter().map(|path| files::open(path)).collect()
}

impl Logs {
    pub fn open(paths: &[PathBuf], options: Options) -> Result<Self> {
        Ok(Self { sources: open_all(paths)?, options })
    }

    pub fn name(&self) -> String {
        self.sources.iter().map(Source::name).join(", ")
    }

    /// The one input, if there is just one and it is a file of this producer's.
    pub fn only(&self, producer: &Producer) -> Option<&Source> {
        let [source] = &self.sources[..] else { return None };
        let found = self.options.format.map_or_else(|| producer_of(source), producer_named);
        (found == Some(producer) && source.path.is_file()).then_some(source)
    }

    /// It comes with the rates inside any requests.
    pub(crate) fn select(
        &self,
        scope: &Scope,
        detail: Detail,
    ) -> Result<(Selected, Vec<OwnRates>)> {
        ensure!(scope.filter.users.is_empty(), NO_USERS);
        let options = Options {
            detail,
            since_ms: scope.first_ms().or(self.options.since_ms),
            needs_all_clones: !scope.filter.projects.is_empty(),
            ..self.options.clone()
        };
        let Import { runs, diagnostics, own_rates, .. } = self.import_with(&options)?;
        Ok((Selected::new(runs, scope, diagnostics)?, own_rates))
    }

    pub fn import(&self, detail: Detail) -> Result<Import> {
        self.import_with(&Options { detail, ..self.options.clone() })
    }

    fn import_with(&self, options: &Options) -> Result<Import> {
        let import = turnscope_import::import(&self.sources, options)?;
        if import.files == 0 && import.runs.is_empty() {
            bail!(self.none_found());
        }
        if import.runs.is_empty() && !import.choices.is_empty() {
            bail!(
                "no model call in {} fits --format, --trace-id, --service and --scope. It \
                 holds:\n{}",
                self.name(),
                choices(&import)
            );
        }
        Ok(import)
    }

    pub fn none_found(&self) -> String {
        format!(
            "no logs were found. TurnScope looked in:\n{}\nName a file or folder of agent logs, \
             OpenTelemetry exports or evaluation results. If an agent keeps its logs elsewhere, \
             set one of {}.",
            listing(self.sources.iter().map(Source::name)),
            producers().filter_map(|producer| producer.place_variable).join(", ")
        )
    }

    /// For one of the four operations, with what was noticed while reading.
    pub fn one_run(
        &self,
        pick: &Pick,
        unattributed: Unattributed,
    ) -> Result<(Run, Vec<Diagnostic>)> {
        let options = Options { unattributed, detail: Detail::Full, ..self.options.clone() };
        let import = self.import_with(&options)?;
        if *pick == Pick::Only
            && import.choices.iter().filter(|choice| choice.is_selected).count() > 1
        {
            bail!(
                "{} holds several traces or services. Choose one, or pass --all to take them as \
                 one run:\n{}",
                self.name(),
                choices(&import)
            );
        }
        Ok((pick.among(import.runs, &self.name())?, import.diagnostics))
    }

    /// The run comes whole, though the scope may hold only some of its calls.
    pub fn pick(&self, pick: &Pick, scope: &Scope) -> Result<Picked> {
        let all_time = Scope { since: None, ..scope.clone() };
        let (Selected { mut runs, mut diagnostics, .. }, own_rates) =
            self.select(&all_time, Detail::Full)?;
        let scope = scope.clone();

        let found = runs.len();
        runs.retain(|run| run.threads.is_empty() || run.calls().any(|call| scope.holds_call(call)));
        let is_narrowed = runs.len() < found || scope.filter.picks_runs() || scope.since.is_some();
        ensure!(
            !(is_narrowed && runs.is_empty()),
            "no run fits the selection; `turnscope runs` lists them"
        );
        let is_joined = *pick == Pick::All && runs.len() > 1;
        let count = if is_joined { 1 } else { runs.len() };
        let run = pick.among(runs, "the input")?;
        if !is_joined && (count > 1 || is_narrowed) {
            keep_those_about(&run, &mut diagnostics);
        }
        let own = own_rates.into_iter().find(|own| !is_joined && own.are_of(&run));
        let own_rates = own.map(|own| Rates::new(vec![own.rates])).transpose()?;
        Ok(Picked {
            selected: Selected { runs: vec![run], scope, diagnostics },
            runs: count,
            own_rates,
        })
    }
}

/// Drops what was noticed in other runs' files, where the run's own are known.
fn keep_those_about(run: &Run, diagnostics: &mut Vec<Diagnostic>) {
    let damaged = run.damage.iter().map(|damage| damage.file);
    let own: HashSet<_> = run.files.iter().copied().chain(damaged).collect();
    let is_own = |file: &String| own.contains(&Source::file(file.into()).key());
    if !run.files.is_empty() {
        diagnostics.retain(|diagnostic| diagnostic.file.as_ref().is_none_or(is_own));
    }
}

fn choices(import: &Import) -> String {
    listing(import.choices.iter().map(|choice| {
        let scopes = if choice.scopes.is_empty() {
            String::new()
        } else {
            format!("  (--scope {})", choice.scopes.iter().join(" or "))
        };
        format!("--trace-id {} --service {}{scopes}", choice.trace_id, quoted(&*choice.service))
    }))
}
