//! What a saved report gives a measurement.

use anyhow::{Context, Result};
use serde::Deserialize;
use turnscope_core::measurement::Metrics;
use turnscope_core::request::Id;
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
}

impl Measured {
    /// `scope` takes the place of the report's own, but not of what that was read under.
    pub fn read(source: &Source, scope: Option<&str>) -> Result<Self> {
        let not_a_report = || {
            format!(
                "{} is no report; make one with `turnscope account INPUT --output report.json`",
                source.name()
            )
        };
        let mut report: Measurable =
            serde_json::from_slice(&files::read(source)?).with_context(not_a_report)?;
        let report = report.accounting.take().map_or(report, |inner| *inner);
        let metrics = report.measurement_metrics.with_context(not_a_report)?;
        metrics.validate().with_context(|| source.name())?;
        let scope = scope
            .or(report.scope_id.as_deref())
            .context("an analyze report has no scope; give --scope-id")?;
        let marked = report.scope_id.as_ref().or(report.name.as_ref());
        let assumptions = Assumptions::in_scope(marked.map_or("", String::as_str));
        Ok(Self { metrics, scope_id: Id::fit(&assumptions.mark(scope)) })
    }
}
