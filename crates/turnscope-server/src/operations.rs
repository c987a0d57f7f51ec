//! The four operations behind one shape, for the routes, the schemas and the MCP tools.

use serde_json::Value;
use turnscope_core::accounting::AccountingRequest;
use turnscope_core::analyze::AnalyzeRequest;
use turnscope_core::compare::CompareRequest;
use turnscope_core::request::{Invalid, Limits, Operation};
use turnscope_core::study::StudyRequest;

use crate::schemas;

pub struct Endpoint {
    pub route: &'static str,
    /// Where the request's schema is served.
    pub schema_route: &'static str,
    pub id: &'static str,
    pub summary: &'static str,
    pub request_schema: fn() -> Value,
    pub report_schema: fn() -> Value,
    /// From a request's JSON to its report's.
    pub answer: fn(&[u8], Limits) -> Result<Vec<u8>, Invalid>,
}

pub static ENDPOINTS: [Endpoint; 4] = [
    endpoint::<AnalyzeRequest>("schema"),
    endpoint::<AccountingRequest>("accounting-schema"),
    endpoint::<CompareRequest>("compare-schema"),
    endpoint::<StudyRequest>("study-schema"),
];

const fn endpoint<O: Operation>(schema_route: &'static str) -> Endpoint {
    Endpoint {
        route: O::ROUTE,
        schema_route,
        id: O::ID,
        summary: O::SUMMARY,
        request_schema: schemas::accepted::<O>,
        report_schema: schemas::written::<O::Report>,
        answer: |json, limits| Ok(serde_json::to_vec(&O::parse(json, limits)?.run()?).expect("a report serializes")),
    }
}
