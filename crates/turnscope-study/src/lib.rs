//! Declared experiments: the folder that keeps one, its import from results that already exist, and
//! the runner of its trials. The verdict itself is the core's.

pub mod arms;
mod attempt;
mod code;
pub mod folder;
mod git;
pub mod history;
pub mod import;
pub mod manifest;
mod meter;
mod overlap;
mod passed_over;
pub mod plan;
pub mod process;
mod results;
mod runner;
pub mod session;
mod spend;
mod study;
pub mod telemetry;
pub mod terms;
mod trials;

/// Passes a note or a warning on to the user, as the work goes on.
pub type Tell = fn(&str);
