//! What the contexts carried that they need not have: parts of the start, and tools' results.

use foldhash::{HashMap, HashSet};

use super::cause::{Cause, Source};
use super::controls::Controls;
use super::examined::Examined;
use super::findings::{Circumstances, Findings, InRun, Outcome, Replay, Spend};
use crate::meter::Meter;
use crate::profile::{Carried, ItemKey, Kind, Origin, Profiler, Segment};
use crate::run::{Action, Call, Name, Part, Run, ToolUse};

/// A result of this many tokens is worth a look.
const LARGE: u64 = 2500;

/// What some segments added, and what they cost on the selected calls.
#[derive(Clone, Copy, Default)]
struct Load {
    added: u64,
    spend: Spend,
}

#[derive(Clone, Copy, PartialEq)]
enum Fault {
    Repeat,
    Misuse,
}

/// Examines the threads of one run.
pub struct Items<'r> {
    run: &'r Run,
    profiler: Profiler<'r>,
    chosen: HashSet<&'r str>,
    /// Every call that was offered tools shows which it chose.
    knows_choices: bool,
    used_servers: HashSet<&'r str>,

    plain_start: Option<u64>,
}

/// The uses that failed, or that brought what the context already held.
fn faults(calls: &[Call]) -> HashMap<Origin, Fault> {
    let mut faults = HashMap::default();
    let mut held = HashSet::default();
    for (position, call) in calls.iter().enumerate() {
        if call.follows_compaction() {
            held.clear();
        }
        for (slot, tool) in call.tools().iter().enumerate() {
            let origin = Origin { call: position, tool: Some(slot) };
            if tool.is_misuse() {
                faults.insert(origin, Fault::Misuse);
            } else if tool.lookup().is_some_and(|lookup| !held.insert(lookup)) {
                faults.insert(origin, Fault::Repeat);
            }
        }
    }
    faults
}

impl<'r> Items<'r> {
    pub fn new(run: &'r Run, controls: &Controls) -> Self {
        let tools = || run.calls().flat_map(Call::tools);
        let has_definitions = run.calls().any(|call| call.definitions().is_some());
        let chosen = if has_definitions {
            tools().map(|tool| &*tool.name).collect()
        } else {
            HashSet::default()
        };
        let used_servers = tools().filter_map(|tool| Some(&*tool.mcp.as_ref()?.server)).collect();
        Self {
            run,
            profiler: Profiler::new(run),
            chosen,
            knows_choices: !has_definitions
                || run.calls().all(|call| call.definitions().is_none() || call.selection_known()),

            used_servers,
            plain_start: controls.plain_start,
        }
    }

    pub fn examine(
        &self,
        thread: &Examined<'r>,
        meter: &Meter,
        found: &mut InRun<'r>,
        all: &mut Findings,
    ) {
        let calls = &thread.thread.calls[..];
        let faults = faults(calls);
        let mut results: HashMap<Origin, Load> = HashMap::default();
        let mut parts: HashMap<(ItemKey, Origin), Load> = HashMap::default();
        self.profiler.walk(
            calls,
            &thread.classes,
            &mut |segment: &Segment<'r>, carried: &[Carried]| {
                let Segment { key, origin, .. } = *segment;
                let load = match key.kind {
                    Kind::Start | Kind::Injected => parts.entry((key, origin)).or_default(),
                    Kind::ToolResult
                        if origin.tool.is_some()
                            && (segment.tokens >= LARGE || faults.contains_key(&origin)) =>
                    {
                        results.entry(origin).or_default()
                    }
                    Kind::Reply
                        if origin.tool.is_some() && faults.get(&origin) == Some(&Fault::Misuse) =>
                    {
                        results.entry(origin).or_default()
                    }
                    _ => return,
                };
                load.added += if segment.is_new { segment.tokens } else { 0 };
                for Carried { class, total } in
                    carried.iter().filter(|one| one.class != Meter::OUTSIDE)
                {
                    load.spend += Spend {
                        tokens: total.input(),
                        cost: meter.rates(*class).input_cost(total),
                    };
                }
            },
        );
        let in_order = |origin: &Origin| (origin.call, origin.tool);
        let mut results =
            Vec::from_iter(results.into_iter().filter(|(_, load)| load.spend.tokens > 0));
        results.sort_unstable_by_key(|(origin, _)| in_order(origin));
        for (origin, load) in results {
            let call = &calls[origin.call];
            let tool = &call.tools()[origin.tool.unwrap_or_default()];
            self.note_result(call, tool, faults.get(&origin).copied(), load, found);
        }
        let mut parts = Vec::from_iter(parts.into_iter().filter(|(_, load)| load.spend.tokens > 0));
        parts.sort_unstable_by_key(|((key, origin), _)| (in_order(origin), key.part, key.target));
        for ((key, origin), load) in parts {
            self.note_part(&calls[origin.call], key, load, found, all);
        }
    }

    fn note_result(
        &self,
        call: &'r Call,
        tool: &ToolUse,
        fault: Option<Fault>,
        load: Load,
        found: &mut InRun<'r>,
    ) {
        let target = tool.target.as_deref().map(|target| self.run.relative(target).into());
        let circumstances =
            Circumstances { size: Some(load.added), target, ..Circumstances::default() };
        let source = || Source::of(tool, self.run);
        let cause = match fault {
            Some(Fault::Misuse) => Some(Cause::FailingTool(tool.name.clone())),
            Some(Fault::Repeat) => Some(Cause::RepeatedLookup(source())),
            None => None,
        };
        if let Some(cause) = cause {
            found.note(cause, call, load.spend, circumstances.clone());
        }
        // A subagent's report is what keeps its own reading out of the context.
        let is_wanted = tool.spawned.is_some() || tool.action == Action::LoadTools;
        if load.added >= LARGE && fault != Some(Fault::Misuse) && !is_wanted {
            found.note(Cause::LargeResult(source()), call, load.spend, circumstances);
        }
    }

    fn note_part(
        &self,
        call: &'r Call,
        key: ItemKey,
        load: Load,
        found: &mut InRun<'r>,
        all: &mut Findings,
    ) {
        let label = key.target.map(Name::from);
        let cause = match (key.part, &label) {
            (Some(Part::FirstMessage | Part::Reminder), _) => return,
            (None, _) if !self.is_heavy(load.added) => return,
            (Some(Part::BuiltInTools), _) => {
                self.note_definitions(call, load.spend, all);
                Cause::UnusedDefinitions
            }
            (Some(Part::Mcp), Some(server)) if !self.used_servers.contains(&**server) => {
                let cause = Cause::UnusedServer(server.clone());
                found.replay(cause.clone(), Replay::Without, Outcome::saving(load.spend.cost));
                cause
            }
            (Some(Part::Instructions), _) => {
                Cause::Start { part: key.part, label, project: self.run.project.clone() }
            }
            (part, _) => Cause::Start { part, label, project: None },
        };
        found.note(
            cause,
            call,
            load.spend,
            Circumstances { size: Some(load.added), ..Circumstances::default() },
        );
    }

    /// Of the part of a start that the log does not show. Far more than any start holds is the
    /// history of a conversation whose earlier calls are not at hand.
    fn is_heavy(&self, tokens: u64) -> bool {
        self.plain_start.is_some_and(|plain| (plain + plain / 4..plain * 5).contains(&tokens))
    }

    /// Shares what the built-in tools cost among them, by their bytes.
    fn note_definitions(&self, call: &Call, spend: Spend, all: &mut Findings) {
        let own = || {
            call.definitions()
                .into_iter()
                .flatten()
                .filter(|definition| definition.server.is_none())
        };
        let bytes: u64 = own().map(|definition| definition.bytes).sum();

        for definition in own() {
            let defined = all
                .definitions
                .entry((self.run.agent.clone(), definition.name.clone()))
                .or_default();
            defined.was_chosen |= !self.knows_choices || self.chosen.contains(&*definition.name);
            defined.spend += spend.times(definition.bytes as f64 / bytes.max(1) as f64);
        }
    }
}
