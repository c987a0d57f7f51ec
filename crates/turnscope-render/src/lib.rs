//! Reports for people. Each report becomes one [`Document`], which is then written for a terminal
//! or as Markdown, and has a page with charts.
//!
//! Nothing here knows where a report came from, or works out a figure of its own.

mod accounting;
mod advice;
mod analyze;
mod basics;
mod bill;
mod budget;
mod comparison;
mod diff;
mod digest;
mod document;
mod figures;
mod first_screen;
mod gaps;
mod limits;
mod markdown;
mod names;
pub mod pages;
mod rates;
mod render;
mod report;
mod run_json;
mod run_view;
mod runs;
mod sheet;
mod statistics;
mod status;
mod study;
mod study_plan;
mod terminal;
mod usage;
mod wording;

pub use advice::AdviceView;
pub use diff::DiffView;
pub use digest::{AdviceDigest, DiffDigest, RunDigest, RunsDigest, UsageDigest};
pub use document::Document;
pub use figures::measured_cost;
pub use first_screen::FirstScreen;
pub use limits::LimitsView;
pub use pages::ToPage;
pub use render::Render;
pub use report::{Rows, folded, run_document};
pub use run_view::RunView;
pub use sheet::Sheet;
pub use status::{Template, fitted, status_line};
pub use study::period_words;
pub use terminal::{printable, quoted};
