//! What an attempt used: from the file that its command wrote, or else from its telemetry.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use itertools::{Itertools, chain};
use turnscope_app::files;
use turnscope_core::api::accounting::AccountingRequest;
use turnscope_core::api::study::Status;
use turnscope_core::measurement::Metrics;
use turnscope_core::priced::PricedRun;
use turnscope_core::rates::Rates;
use turnscope_core::request::{Metric, Operation, Quantity};
use turnscope_core::run::{Assumptions, Damage, DiagnosticKind, Run};
use turnscope_import::{EVENTS, Import, Options, Source, producer_of};

use crate::Tell;
use crate::attempt::Attempt;
use crate::overlap::{self, Fuller};
use crate::passed_over::ensure_nothing_is_passed_over;

const METRICS_SHAPE: &str = concat!(
    r#"metrics look like {"input_tokens": 9, "cost": {"lower": 0.5, "upper": 0.5, "#,
    r#""currency": "USD", "basis": "reported", "assumptions_id": "mine"}}"#
);

pub struct Meter {
    pub rates: Rates,
    pub assumptions: Assumptions,
    pub tell: Tell,
}

struct UsageFile {
    written: Metrics,
    /// Its runs, if it holds logs.
    logged: Option<Vec<Run>>,
}

impl Meter {
    /// For an attempt that did not complete, these are lower bounds. What cannot be read is
    /// unknown.
    pub fn measure(&self, attempt: &Attempt) -> Metrics {
        let used = if attempt.status() == Some(Status::Completed) {
            self.read(attempt).unwrap_or_else(|error| {
                (self.tell)(&format!("warning: {error:#}"));
                Metrics::default()
            })
        } else {
            self.at_least(attempt)
        };
        Metrics {
            duration_ms: attempt.ended().and_then(|ended| Quantity::new(ended.duration_ms.into())),
            ..used
        }
    }

    /// The most that any of its records shows, so that a broken one takes nothing from the others.
    fn at_least(&self, attempt: &Attempt) -> Metrics {
        let files = chain(attempt.usage_file(), attempt.export_file()).collect_vec();
        let seen_in = |paths: &[&Path]| {
            let import = self.import(paths).ok()?;
            let run = Run::join(import.runs).unwrap_or_default();
            let seen = PricedRun::new(&run, &mut self.rates.pricer()).metrics_at_least();
            let stated = Metric::new(import.largest_stated_input).filter(|input| input.get() > 0);
            Some(Metrics { input_tokens: seen.input_tokens.max(stated), ..seen })
        };
        let each_alone = files.iter().filter_map(|path| seen_in(&[path]));
        let written = attempt.usage_file().map(|path| metrics_in(&path)).unwrap_or_default();
        chain!(self.read(attempt).ok(), written, each_alone).reduce(greater).unwrap_or_default()
    }

    /// The usage file counts, unless the telemetry shows that it leaves out a real part.
    fn read(&self, attempt: &Attempt) -> Result<Metrics> {
        let has_lost_some = attempt.ended().is_some_and(|ended| ended.lost_telemetry);
        let export = attempt.export_file();
        let exported = export.as_ref().map(|path| self.import(&[path]));
        let Some(path) = attempt.usage_file() else {
            return Ok(exported.transpose()?.map_or_else(Metrics::default, |import| {
                self.measure_log(import, attempt, has_lost_some)
            }));
        };
        let UsageFile { written, logged } = self.read_usage_file(&path, attempt)?;
        let Some((exported, export)) = exported.zip(export) else { return Ok(written) };
        ensure!(
            !has_lost_some || attempt.status() != Some(Status::Completed),
            "a batch of the telemetry in {} was lost, so the usage is unknown",
            attempt.folder.display()
        );
        let exported = exported?;
        if exported.runs.iter().any(|run| !run.damage.is_empty()) {
            let losses = exported
                .diagnostics
                .iter()
                .filter(|found| found.kind == DiagnosticKind::Unreadable);
            bail!(
                "the telemetry in {} has a gap, so the usage is unknown: {}",
                attempt.folder.display(),
                losses.take(1).join("")
            );
        }
        if logged.is_some_and(|logged| overlap::are_other_calls(&exported.runs, &logged)) {
            return Ok(self.measure_log(self.import(&[&path, &export])?, attempt, has_lost_some));
        }
        let run = Run::join(exported.runs.clone()).unwrap_or_default();
        let seen = PricedRun::new(&run, &mut self.rates.pricer()).metrics_at_least();
        let folder = attempt.folder.display();
        match overlap::fuller(&written, &run, &seen, exported.largest_stated_input) {
            Some(Fuller::UsageFile) => Ok(written),
            Some(Fuller::Telemetry) => {
                (self.tell)(&format!(
                    "note: the telemetry in {folder} shows more than the usage file, and counts"
                ));
                Ok(self.measure_log(exported, attempt, has_lost_some))
            }
            None => bail!(
                "neither the usage file nor the telemetry in {folder} has all the calls, so the \
                 usage is unknown"
            ),
        }
    }

    fn read_usage_file(&self, path: &Path, attempt: &Attempt) -> Result<UsageFile> {
        let source = files::open(path)?;
        match producer_of(&source) {
            Some(format) if *format == EVENTS => {
                let accounted = self.account(&source)?;
                let has_false_zero = self
                    .import(&[path])
                    .is_ok_and(|read| read.runs.iter().any(Run::has_false_zero));
                ensure!(
                    !has_false_zero,
                    "a call in {} has no input, which stands for a count that never came",
                    path.display()
                );
                Ok(UsageFile { written: accounted, logged: None })
            }
            None if path.is_file() => {
                let metrics: Metrics = files::parse(&source).context(METRICS_SHAPE)?;
                metrics.validate()?;
                Ok(UsageFile { written: metrics.without_false_zeros(), logged: None })
            }
            _ => {
                if attempt.status() == Some(Status::Completed) {
                    ensure_nothing_is_passed_over(path)?;
                }
                let import = self.import(&[path])?;
                let logged = Some(import.runs.clone());
                Ok(UsageFile { written: self.measure_log(import, attempt, false), logged })
            }
        }
    }

    fn import(&self, paths: &[&Path]) -> Result<Import> {
        let options =
            Options { assumptions: self.assumptions, files_are_closed: true, ..Options::default() };
        let sources: Vec<_> = paths.iter().map(|&path| Source::file(path.into())).collect();
        Ok(turnscope_import::import(&sources, &options)?)
    }

    fn measure_log(&self, import: Import, attempt: &Attempt, has_lost_some: bool) -> Metrics {
        let Some(mut run) = Run::join(import.runs) else { return Metrics::default() };
        if attempt.status() != Some(Status::Completed) {
            return PricedRun::new(&run, &mut self.rates.pricer()).metrics_at_least();
        }
        let losses = import.diagnostics.iter().filter(|diagnostic| {
            matches!(diagnostic.kind, DiagnosticKind::Unreadable | DiagnosticKind::Conflict)
        });
        losses.take(1).for_each(|loss| (self.tell)(&format!("warning: {loss}")));
        if has_lost_some || run.has_false_zero() {
            run.damage.push(Damage::default());
        }
        PricedRun::new(&run, &mut self.rates.pricer()).metrics()
    }

    /// An accounting request may have fees and rates of its own.
    fn account(&self, source: &Source) -> Result<Metrics> {
        let request: AccountingRequest = files::parse(source)?;
        let report = match request.rate_catalog {
            Some(_) => request.run(),
            None => request.account_at(&self.rates),
        };
        Ok(report.with_context(|| source.name())?.measurement_metrics)
    }
}

/// Every whole record of metrics in a file, up to the first that is broken.
fn metrics_in(path: &Path) -> Vec<Metrics> {
    let bytes = files::open(path).and_then(|source| files::read(&source)).unwrap_or_default();
    serde_json::Deserializer::from_slice(&bytes).into_iter().map_while(Result::ok).collect()
}

fn greater(one: Metrics, other: Metrics) -> Metrics {
    Metrics {
        input_tokens: one.input_tokens.max(other.input_tokens),
        output_tokens: one.output_tokens.max(other.output_tokens),
        turns: one.turns.max(other.turns),
        duration_ms: None,
        cost: chain(other.cost, one.cost).max_by_key(|cost| cost.bounds().lower),
    }
}
