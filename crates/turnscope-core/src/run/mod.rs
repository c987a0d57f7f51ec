//! The model at the bottom: every importer makes runs, and every report starts from them.
//!
//! A run holds counts, sizes, hashes and labels. It holds no result, and of a prompt only its
//! opening. A ledger stores these types as they serialize, so a field that could give away a path,
//! a command or some content is skipped there. A bookmark stores them by position, so no field may
//! be left out only at times.

mod assumptions;
mod call;
mod command;
mod context;
mod declared;
mod diagnostic;
mod setting;
mod span;
mod step;
mod tokens;
mod total;

use serde::{Deserialize, Serialize};

pub use assumptions::Assumptions;
pub use call::{Call, Extent, IdSource, Purpose, Refusal, Sizes, sum_of_claims, total_of};
pub use command::Outline;
pub use context::{
    Action, Addition, Block, BlockKind, ByteRange, Context, Definition, McpName, MissCause, Part,
    Prompt, Region, ReplyBytes, ToolResult, ToolUse,
};
pub use declared::{Coverage, Declared, DeclaredCall, EventStatus, Fee};
pub use diagnostic::{Diagnostic, DiagnosticKind};
pub use setting::{Billing, Name, Setting, is_one_model};
pub use span::Span;
pub use step::{Activity, Step};
pub use tokens::Tokens;
pub use total::Total;

/// One session or trace. Each billed call is in exactly one run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    pub id: Name,
    /// The coding agent, harness or service that made the calls.
    pub agent: Name,
    pub project: Option<Name>,
    /// A hash of the address of the project's repository, which its clones share.
    pub repository: Option<u64>,
    /// Where it worked, if that is a worktree and not the project's own folder.
    #[serde(skip)]
    pub worktree: Option<Name>,
    pub threads: Vec<Thread>,
    pub refusals: Vec<Refusal>,
    pub damage: Vec<Damage>,
    /// From the first recorded activity to the last, where the log says more than its calls do.
    pub span: Option<Span>,
    /// What has been assumed about its missing counts.
    pub assumptions: Assumptions,
    /// A sentence on what this producer bills but does not log.
    #[serde(skip)]
    pub leaves_out: Option<Name>,
    /// The keys of the files that it was read from, as far as its sessions have one each.
    #[serde(skip)]
    pub files: Vec<u64>,
    /// One for each record of events that the run was read from.
    #[serde(skip)]
    pub declared: Vec<Declared>,
}

/// Calls that continue one context, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Thread {
    pub id: Name,
    /// The kind of subagent. `None` is the main conversation.
    pub subagent: Option<Name>,
    /// What the log calls it. This is for the user's own screen and files.
    #[serde(skip)]
    pub title: Option<Name>,
    pub calls: Vec<Call>,
    /// Its history was replaced by a summary after its last call.
    #[serde(default)]
    pub ends_compacted: bool,
}

/// An unreadable record that may have held a call, somewhere between two times. `None` leaves that
/// side open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Damage {
    pub after_ms: Option<i64>,
    pub before_ms: Option<i64>,
    /// A hash that stands for the file that it is in.
    pub file: u64,
    /// Its line or number in that file. One record can concern several runs, and is still one
    /// record.
    pub record: u64,
    /// Tells it from another unreadable record that later takes its place.
    #[serde(default)]
    pub digest: u64,
}

/// What reports call a thread.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ThreadName {
    /// `main`, or the kind of subagent.
    pub role: Name,
    /// `None` where the role says it all.
    pub id: Option<Name>,
}

impl Run {
    /// Several runs as one, named after the earliest. Each thread stays a context of its own.
    pub fn join(mut runs: Vec<Self>) -> Option<Self> {
        runs.sort_by_key(Self::last_ms);
        let mut joined = runs.into_iter().reduce(|mut all, mut next| {
            for main in next.threads.iter_mut().filter(|thread| thread.subagent.is_none()) {
                main.id = next.id.clone();
            }
            all.append(next);
            all
        })?;
        joined.number_repeated_ids();
        Some(joined)
    }

    pub fn append(&mut self, other: Self) {
        self.files.extend(other.files);
        self.declared.extend(other.declared);
        self.threads.extend(other.threads);
        self.refusals.extend(other.refusals);
        self.damage.extend(other.damage);
        self.span = self.span.into_iter().chain(other.span).reduce(Span::union);
        self.assumptions = self.assumptions.and(other.assumptions);
    }

    /// Reports refer to a call by its id, so the second call with one id becomes `ID#2`.
    pub(crate) fn number_repeated_ids(&mut self) {
        let mut uses = foldhash::HashMap::default();
        for call in self.calls_mut() {
            let number =
                *uses.entry(call.id.clone()).and_modify(|number| *number += 1).or_insert(1_usize);
            if number > 1 {
                call.id = compact_str::format_compact!("{}#{number}", call.id);
            }
        }
    }

    pub fn assume(&mut self, assumptions: Assumptions) {
        self.assumptions = self.assumptions.and(assumptions);
        for call in self.calls_mut() {
            assumptions.apply(&mut call.tokens, call.failed);
        }
    }

    pub fn calls(&self) -> impl Iterator<Item = &Call> + Clone {
        self.threads.iter().flat_map(|thread| &thread.calls)
    }

    /// Those of its calls and its refused requests.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.calls().map(|call| &*call.id).chain(self.refusals.iter().map(|refusal| &*refusal.id))
    }

    pub fn calls_mut(&mut self) -> impl Iterator<Item = &mut Call> {
        self.threads.iter_mut().flat_map(|thread| &mut thread.calls)
    }

    /// It has nothing that a report would count or warn of.
    pub fn is_empty(&self) -> bool {
        self.calls().next().is_none() && self.refusals.is_empty() && self.damage.is_empty()
    }

    pub fn thread_names(&self) -> Vec<ThreadName> {
        let name = |(position, thread): (usize, &Thread)| {
            let needs_id = thread.subagent.as_ref().map_or(position > 0, |kind| *kind != thread.id);
            let role = thread.subagent.clone().unwrap_or_else(|| "main".into());
            ThreadName { role, id: needs_id.then(|| thread.id.clone()) }
        };
        self.threads.iter().enumerate().map(name).collect()
    }

    /// The log's own title, or else the opening of the first prompt.
    pub fn title(&self) -> Option<&Name> {
        let openings = || self.calls().find_map(|call| call.prompt()?.opening.as_ref());
        self.threads.first()?.title.as_ref().or_else(openings)
    }

    /// Drops its titles and the openings of its prompts.
    pub fn forget_prompts(&mut self) {
        self.threads.iter_mut().for_each(|thread| thread.title = None);
        let contexts = self.calls_mut().filter_map(|call| call.context.as_mut());
        contexts
            .filter_map(|context| context.prompt.as_mut())
            .for_each(|prompt| prompt.opening = None);
    }

    /// Cuts each command down to its outline, and each address to its path. The rest may hold keys.
    pub fn forget_arguments(&mut self) {
        let contexts = self.calls_mut().filter_map(|call| call.context.as_mut());
        for tool in contexts.flat_map(|context| &mut context.tools) {
            tool.target = match tool.target.take() {
                Some(command) if tool.is_command => {
                    Outline::of(tool, &command).into_command().map(Name::from)
                }
                Some(address) if address.contains("://") => {
                    let place = address.split(['?', '#']).next();
                    place.and_then(|place| place.rsplit('@').next()).map(Name::from)
                }
                target => target,
            };
        }
    }

    /// Drops its files and commands.
    pub fn forget_targets(&mut self) {
        for context in self.calls_mut().filter_map(|call| call.context.as_mut()) {
            context.targets_mut().for_each(|target| *target = None);
        }
    }

    /// A path or a command without the run's own folder, so that it is the same in every clone.
    pub fn relative<'t>(&self, target: &'t str) -> &'t str {
        let Some(folder) = self.worktree.as_deref().or(self.project.as_deref()) else {
            return target;
        };
        let path = || target.strip_prefix(folder)?.strip_prefix(['/', '\\']);
        let command = || {
            let rest = target.strip_prefix("cd ")?.trim_start_matches('"').strip_prefix(folder)?;
            rest.trim_start_matches('"').strip_prefix(" && ")
        };
        path().or_else(command).unwrap_or(target)
    }

    /// No model answers without input, so such a zero stands in for a count that never came.
    pub fn has_false_zero(&self) -> bool {
        self.calls().any(|call| !call.failed && call.count() > 0 && call.tokens.input == Some(0))
    }

    pub fn first_ms(&self) -> Option<i64> {
        self.calls().filter_map(|call| call.at_ms).min()
    }

    pub fn last_ms(&self) -> Option<i64> {
        self.calls().filter_map(|call| call.at_ms).max()
    }

    /// The record of events that it was read from, if it has nothing else.
    pub fn wholly_declared(&self) -> Option<&Declared> {
        let [only] = &self.declared[..] else { return None };
        (self.calls().all(|call| call.declared().is_some()) && !self.has_repeated_records())
            .then_some(only)
    }

    /// Some calls of its records counted elsewhere, so their fees may be repeats too.
    pub fn has_repeated_records(&self) -> bool {
        let declared: usize = self.declared.iter().map(|declared| declared.model_calls).sum();
        declared > 0 && declared > self.calls().filter(|call| call.declared().is_some()).count()
    }

    /// Whether its web searches and declared fees are known to be all of its fees.
    pub fn has_all_fees(&self) -> bool {
        let has_repeats = self.has_repeated_records();
        let may_repeat = |declared: &Declared| has_repeats && !declared.fees.is_empty();
        self.declared
            .iter()
            .all(|declared| declared.coverage.charges_complete && !may_repeat(declared))
            && self.calls().all(|call| call.declared().is_some() || !call.setting.has_other_fees)
    }

    /// Names what its figures cover. Only runs of one scope compare.
    pub fn scope(&self) -> String {
        if let Some(declared) = self.wholly_declared() {
            return self.assumptions.mark(&declared.scope);
        }
        let agent = &self.agent[..self.agent.floor_char_boundary(64)];
        self.assumptions.mark(&format!("{agent}/recorded-calls"))
    }
}

impl std::fmt::Display for ThreadName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.id {
            Some(id) => write!(formatter, "{} {id}", self.role),
            None => formatter.write_str(&self.role),
        }
    }
}

impl Serialize for ThreadName {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
