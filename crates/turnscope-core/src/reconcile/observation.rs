//! What one source says about one session, before it is held against the others.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::totals::Statement;
use crate::run::{Name, Run, Setting};

/// A ledger stores these, so they hold what was read and no conclusion drawn from other files.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Observation {
    /// Its id is the session's own. That is not the final run's if it has a parent.
    pub run: Run,
    /// The session that started this one as a subagent.
    pub parent: Option<Name>,
    /// The session whose history it repeats, where its log names one.
    #[serde(skip)]
    pub forked_from: Option<Name>,
    /// When its file was begun. Of two sessions that hold one call, the older made it.
    pub began_ms: Option<i64>,
    /// The agent's own running totals, in order.
    pub statements: Vec<Statement>,
    pub witness: Witness,
    /// Tells apart sessions whose ids are only the names of their files.
    pub qualifier: Option<Name>,
    /// The source does not say which of its agent's sessions this is, and the id is a stand-in.
    pub is_unplaced: bool,
    /// The key of the file that holds it, where one file does.
    #[serde(skip)]
    pub file: Option<u64>,
    /// The label under which it was synced.
    #[serde(skip)]
    pub user: Option<Name>,
}

/// What recorded the calls, from the kind of source that says most about them. One call can reach
/// each of the first three under another id.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum Witness {
    /// An agent's or a harness's own files.
    #[default]
    Log,
    /// A coding agent's log events.
    Events,
    /// A coding agent's spans.
    Spans,
    /// The spans of any other service, such as an application or a gateway.
    Outside,
}

impl From<Run> for Observation {
    fn from(run: Run) -> Self {
        Self { run, ..Self::default() }
    }
}

impl Observation {
    /// Writes its user into the setting of each call and refusal.
    pub(super) fn label_calls(&mut self) {
        let Some(user) = &self.user else { return };
        let mut latest = Arc::<Setting>::default();
        let mut label = |setting: &mut Arc<Setting>| {
            let labelled = Setting { user: Some(user.clone()), ..Setting::clone(setting) };
            if *latest != labelled {
                latest = labelled.into();
            }
            *setting = latest.clone();
        };
        self.run.calls_mut().for_each(|call| label(&mut call.setting));
        self.run.refusals.iter_mut().for_each(|refusal| label(&mut refusal.setting));
    }

    pub fn is_same_session(&self, other: &Self) -> bool {
        let parents = self.parent.as_ref().zip(other.parent.as_ref());
        parents.is_none_or(|(own, others)| own == others)
            && self.run.id == other.run.id
            && self.run.agent == other.run.agent
            && self.qualifier == other.qualifier
    }
}
