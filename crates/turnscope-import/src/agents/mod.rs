//! Coding agents. Each module describes one, and turns its files into a `ThreadLog` for each
//! thread.

mod claude;
mod codex;
mod content;
mod gemini;
mod line_log;
mod opencode;
mod places;
mod resume;
mod thread_log;

pub use claude::StatusEvent;
use line_log::LineLog;
pub use places::claude_code_settings;
pub use thread_log::ThreadLog;
use thread_log::observations;

use turnscope_core::advice::Controls;

use crate::Producer;

pub const ALL: &[Producer] = &[
    claude::PRODUCER,
    codex::PRODUCER,
    codex::EXEC_PRODUCER,
    gemini::PRODUCER,
    opencode::PRODUCER,
];

pub fn named(name: &str) -> Option<&'static Producer> {
    ALL.iter().find(|agent| agent.name == name)
}

/// Any agent that is not a known coding agent is taken for the user's own code.
pub fn controls_of(agent: &str) -> &'static Controls {
    named(agent).map_or(&Controls::OWN_CODE, |agent| &agent.controls)
}

/// The coding agent that exports its own spans under this `service.name`.
pub fn agent_of_service(service: &str) -> Option<&'static str> {
    ALL.iter().find(|agent| agent.services.contains(&service)).map(|agent| agent.name)
}
