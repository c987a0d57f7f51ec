//! Coding agents' session logs. Each agent's module turns a file into [`ThreadLog`]s, and [`assemble`] decides which
//! run each call belongs to.

pub mod claude;
pub mod codex;
pub mod gemini;
pub mod opencode;

mod assemble;
mod content;
mod line_log;
mod thread_log;

use std::path::PathBuf;

use assemble::assemble;
use line_log::LineLog;
pub use thread_log::ThreadLog;

/// A folder that a variable names, unless it is unset or empty.
fn folder_variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
