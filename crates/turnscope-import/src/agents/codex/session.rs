//! What Codex says of a whole session: its first line, and its name in the index beside the logs.

use std::path::Path;

use foldhash::HashMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use turnscope_core::rates::is_local;
use turnscope_core::run::Name;

use crate::incoming::opening;
use crate::read::loose::Loose;
use crate::tools::{self, hash};
use crate::{Source, provider};

/// The providers that have prices of their own, or none. Any other name is a label of the user's,
/// for a service that speaks OpenAI's API.
const OTHER_PROVIDERS: [&str; 10] = [
    "aws",
    "azure",
    "bedrock",
    "cerebras",
    "copilot",
    "databricks",
    "fireworks",
    "groq",
    "openrouter",
    "together",
];

loose_struct! {
    pub struct Meta {
        id, cwd, git, source, parent_thread_id, forked_from_id, history_base,
        subagent_history_start_ordinal, model_provider, base_instructions
    }
}

loose_struct! { struct Git { branch, repository_url } }
loose_struct! { struct Instructions { text } }
loose_struct! { struct SessionSource { subagent } }
loose_struct! { struct Subagent { thread_spawn } }
loose_struct! {
    struct Spawn { parent_thread_id, agent_role, task = "agent_path" | "agent_nickname" }
}
loose_struct! { struct IndexLine { id, thread_name } }

#[derive(Serialize, Deserialize)]
pub struct Session {
    /// `None` for OpenAI, and for a service that only its API tells of.
    pub provider: Option<Name>,
    pub id: Option<Name>,
    pub parent: Option<Name>,
    pub role: Option<Name>,
    pub forked_from: Option<Name>,
    pub cwd: Option<Name>,
    pub branch: Option<Name>,
    pub own_from_ordinal: u64,
    pub has_history_base: bool,
    pub repository: Option<u64>,
    /// What a subagent was started for.
    #[serde(skip)]
    pub task: Option<Name>,
    pub system_bytes: u64,
}

impl Meta<'_> {
    pub fn session(&self) -> Session {
        let subagent = SessionSource::of(self.source).subagent;
        let spawn = Spawn::of(Subagent::of(subagent).thread_spawn);
        let git = Git::of(self.git);
        let has_own_prices = |name: &Name| {
            is_local(name) || OTHER_PROVIDERS.iter().any(|other| name.contains(other))
        };
        Session {
            provider: self
                .model_provider
                .text()
                .and_then(|name| provider::provider(&name))
                .filter(has_own_prices),
            id: self.id.owned(),
            parent: self.parent_thread_id.owned().or(spawn.parent_thread_id.owned()),
            role: subagent.is_present().then(|| {
                spawn.agent_role.owned().or(subagent.owned()).unwrap_or_else(|| "subagent".into())
            }),
            forked_from: self.forked_from_id.owned(),
            cwd: self.cwd.owned(),
            branch: git.branch.owned(),
            repository: git.repository_url.text().map(|url| repository(&url)),
            task: spawn.task.owned(),
            system_bytes: tools::written_bytes(Instructions::of(self.base_instructions).text)
                .into(),
            own_from_ordinal: self.subagent_history_start_ordinal.count().unwrap_or(0),
            has_history_base: self.history_base.is_present(),
        }
    }
}

/// The same for a repository's addresses over HTTPS and SSH, with or without a login.
fn repository(url: &str) -> u64 {
    let place = url.rsplit("://").next().and_then(|rest| rest.rsplit('@').next()).unwrap_or(url);
    hash(&place.trim_end_matches('/').trim_end_matches(".git").replace(':', "/").to_lowercase())
}

/// The sessions' names, by their ids.
pub fn indexed_names(sources: &[Source]) -> HashMap<Name, Name> {
    let holds_logs =
        |folder: &&Path| folder.ends_with("sessions") || folder.ends_with("archived_sessions");
    let roots =
        sources.iter().filter_map(|source| source.path.ancestors().find(holds_logs)?.parent());
    let mut names = HashMap::default();
    for root in roots.dedup().unique() {
        let index = Source::file(root.join("session_index.jsonl")).read().unwrap_or_default();
        for line in String::from_utf8_lossy(&index).lines().map(|json| IndexLine::of(Loose(json))) {
            names.extend(
                line.id.owned().zip(line.thread_name.text().and_then(|name| opening(&name))),
            );
        }
    }
    names
}
