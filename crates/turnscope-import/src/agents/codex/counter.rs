//! Codex's running count of a thread's tokens, as a witness to its calls.

use serde::{Deserialize, Serialize};
use turnscope_core::request::TokenCount;
use turnscope_core::run::Tokens;

use turnscope_core::run::Total;

#[derive(Default, Serialize, Deserialize)]
pub struct Counter {
    /// As the latest `token_count` gave it.
    latest: Tokens,
    /// A count can start again from zero, and a review's can come in between. Only a rise past the
    /// highest is new.
    highest: Option<Total>,
}

impl Counter {
    /// A later version that resumes a session repeats its last count with more fields, which is no
    /// new call.
    pub fn has_moved(&self, running: Tokens) -> bool {
        (self.latest.input, self.latest.output) != (running.input, running.output)
    }

    /// The counts of a call for which only the running count was logged.
    pub fn growth(&self, running: Tokens) -> Tokens {
        running.combine(&self.latest, |now, before| {
            now?.checked_sub(before.unwrap_or(0)).filter(|&count| count <= TokenCount::MAX)
        })
    }

    /// Takes a `token_count`, and returns what it rose by beside `call`.
    pub fn advance(&mut self, running: Tokens, call: Tokens) -> Total {
        self.latest = running;
        self.advance_by_record(running, call)
    }

    /// The first count shows no rise, since a fork's starts at its parent's.
    pub fn advance_by_record(&mut self, running: Tokens, call: Tokens) -> Total {
        let running = Total::of_tokens(running);
        let Some(highest) = self.highest else {
            self.highest = running.tokens.input.map(|_| running);
            return Total::default();
        };
        if running.input() > highest.input() {
            self.highest = Some(running);
        }
        match call.input {
            Some(input) if running.input() > highest.input() + input => {
                running.beyond(&(highest + Total::of_tokens(call)))
            }
            _ => Total::default(),
        }
    }

    /// What follows is another session's count.
    pub fn forget(&mut self) {
        self.highest = None;
    }
}
