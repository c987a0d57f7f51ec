//! Follows a run as its logs grow.

use anyhow::Result;
use turnscope_core::selection::Scope;
use turnscope_import::state_of_all;

use crate::choose::Pick;
use crate::logs::{Logs, Picked};

pub struct Watch {
    logs: Logs,
    state: Option<u64>,
}

impl Watch {
    pub fn new(logs: Logs) -> Self {
        Self { logs, state: None }
    }

    /// `None` if no file has changed. After the first time it reads only the files that have
    /// changed since the run began.
    pub fn poll(&mut self, pick: &Pick, scope: &Scope) -> Result<Option<Picked>> {
        let state = state_of_all(&self.logs.sources);
        if self.state.replace(state) == Some(state) {
            return Ok(None);
        }
        loop {
            let picked = match self.logs.pick(pick, scope) {
                // The run's log may be gone, which makes an earlier run the latest.
                Err(_) if self.logs.options.since_ms.take().is_some() => continue,
                picked => picked?,
            };
            let read_since = std::mem::replace(&mut self.logs.options.since_ms, picked.first_ms());
            if read_since <= picked.first_ms() {
                return Ok(Some(picked));
            }
        }
    }
}
