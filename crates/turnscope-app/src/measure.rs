//! What a saved report gives a measurement.

use anyhow::{Context, Result};
use serde::Deserialize;
use turnscope_core::measurement::Metrics;
use turnscope_core::request::{Id, Metric};
use turnscope_core::run::Assumptions;
use turnscope_import::Source;

use crate::files;

pub struct Measured {
    pub metrics: Metrics,
    pub scope_id: Id,
}

/// The parts of a report that a measurement takes.
#[derive(Deserialize)]
struct Measurable {
    measurement_metrics: Option<Metrics>,
    scope_id: Option<String>,
    /// A trace has no scope, so its name carries the assumptions that it was read under.
    name: Option<String>,
    accounting: Option<Box<Measurable>>,
    usage: Option<Usage>,
}

#[derive(Deserialize)]
struct Usage {
    input_tokens: Count,
    output_tokens: Count,
}

#[derive(Deserialize)]
struct Count {
    known: Metric,
}

impl Measurable {
    fn read(source: &Source) -> Result<Self> {
        let mut report: Self =
            serde_json::from_slice(&files::read(source)?).with_context(|| not_a_report(source))?;
        Ok(report.accounting.take().map_or(report, |inner| *inner))
    }
}

fn not_a_report(source: &Source) -> String {
    format!(
        "{} is no report; make one with `turnscope account INPUT --output report.json`",
        source.name()
    )
}

/// Gives a trial that did not complete the tokens that its report knows, as its lower bounds.
pub fn with_known_tokens(metrics: Metrics, report: &Source) -> Result<Metrics> {
    let usage = Measurable::read(report)?.usage.with_context(|| not_a_report(report))?;
    Ok(Metrics {
        input_tokens: metrics.input_tokens.or(Some(usage.input_tokens.known)),
        output_tokens: metrics.output_tokens.or(Some(usage.output_tokens.known)),
        ..metrics
    })
}

impl Measured {
    /// `scope` takes the place of the report's own, but not of what that was read under.
    pub fn read(source: &Source, scope: Option<&str>) -> Result<Self> {
        let report = Measurable::read(source)?;
        let metrics = report.measurement_metrics.with_context(|| not_a_report(source))?;
        metrics.validate().with_context(|| source.name())?;
        let scope = scope
            .or(report.scope_id.as_deref())
            .context("an analyze report has no scope; give --scope-id")?;
        let marked = report.scope_id.as_ref().or(report.name.as_ref());
        let (_, read_under) = Assumptions::split(marked.map_or("", String::as_str));
        let (name, named) = Assumptions::split(scope);
        Ok(Self { metrics, scope_id: Id::fit(&read_under.and(named).mark(name)) })
    }
}
