//! One thread as one file records it, before copies across files are sorted out.

use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use turnscope_core::limits::Reading;
use turnscope_core::reconcile::{Observation, Statement, Unattributed, left_out_note};
use turnscope_core::run::{
    Billing, Call, Context, Damage, Name, Purpose, Refusal, ReplyBytes, Run, Setting, Span, Thread,
    Tokens, ToolResult, ToolUse,
};

use crate::incoming::Incoming;
use crate::tools::hash;
use crate::{Detail, Job, Source};

#[derive(Default, Serialize, Deserialize)]
pub struct ThreadLog {
    pub thread: Thread,
    /// The thread that started this one. A run is named by the thread that has none.
    pub parent: Option<Name>,
    pub project: Option<Name>,
    pub worktree: Option<Name>,
    pub repository: Option<u64>,
    pub forked_from: Option<Name>,
    /// When the file was begun. Of two files that hold one call, the older made it.
    pub began_ms: Option<i64>,
    pub refusals: Vec<Refusal>,
    pub damage: Vec<Damage>,
    /// The agent's own running totals, in order.
    pub statements: Vec<Statement>,
    /// How its calls were paid for, where any of its records shows that.
    pub billing: Option<Billing>,
    /// The latest of each window.
    limits: Vec<Reading>,
    /// Its file does not say which session it is, so its id is only the file's name.
    pub is_unplaced: bool,
    /// The key of the file that holds it, where one file does.
    file: Option<u64>,
    /// What the next call's context has gained so far. `None` when only totals are wanted.
    pub pending: Option<Box<Context>>,
    /// When the model was last given something to answer.
    pub prompted_ms: Option<i64>,
    /// Each call by the hash of its id.
    positions: HashMap<u64, usize>,
    /// Each tool use by the hash of its id, as its call's position and its own.
    tools: HashMap<u64, (usize, usize)>,
    setting: Option<Arc<Setting>>,
}

/// What a log says of a call's setting.
#[derive(Default, PartialEq)]
pub struct Labels<'a> {
    pub provider: &'a str,
    pub model: Option<&'a str>,
    pub service_tier: Option<&'a str>,
    pub is_us_only: bool,
    pub branch: Option<&'a str>,
}

impl<'a> Labels<'a> {
    pub fn new(provider: &'a str, model: Option<&'a str>) -> Self {
        Self { provider, model, ..Self::default() }
    }

    fn of(setting: &'a Setting) -> Self {
        Self {
            provider: setting.provider.as_deref().unwrap_or_default(),
            model: setting.model.as_deref(),
            service_tier: setting.service_tier.as_deref(),
            is_us_only: setting.is_us_only,
            branch: setting.branch.as_deref(),
        }
    }
}

impl ThreadLog {
    pub fn new(id: &str, detail: Detail) -> Self {
        let thread = Thread { id: id.into(), ..Thread::default() };
        Self { thread, pending: (detail == Detail::Full).then(Box::default), ..Self::default() }
    }

    /// Shares the previous call's setting when it is the same.
    pub fn setting(&mut self, labels: Labels) -> Arc<Setting> {
        self.setting.take_if(|known| Labels::of(known) != labels);
        let create = || {
            Arc::new(Setting {
                provider: Some(labels.provider.into()),
                model: labels.model.map(Name::from),
                service_tier: labels.service_tier.map(Name::from),
                is_us_only: labels.is_us_only,
                branch: labels.branch.map(Name::from),
                ..Setting::default()
            })
        };
        self.setting.get_or_insert_with(create).clone()
    }

    /// The position of the latest call with this id, unless its counts show it to be another call.
    /// Some relays give every reply the same id.
    pub fn position(&self, id: &str, tokens: &Tokens) -> Option<usize> {
        let calls = &self.thread.calls;
        // A reply's lines nearly always follow one another, which saves hashing.
        let last = calls.len().checked_sub(1).filter(|&last| calls[last].id == id);
        let position = last.or_else(|| self.positions.get(&hash(id)).copied())?;
        (!calls[position].tokens.contradict(tokens)).then_some(position)
    }

    /// Adds a call, or a further record of one, and returns its position.
    pub fn add(&mut self, mut call: Call) -> usize {
        if let Some(position) = self.position(&call.id, &call.tokens) {
            let known = &mut self.thread.calls[position];
            known.span = known.span.map(|span| Span {
                end_ms: span.end_ms.max(call.at_ms.unwrap_or(span.end_ms)),
                ..span
            });
            known.absorb(&call);
            return position;
        }
        let position = self.thread.calls.len();
        if let Some(pending) = &mut self.pending {
            let continues_thread = call.purpose == Purpose::Task && !call.failed;
            let context = if continues_thread { std::mem::take(pending) } else { Box::default() };
            call.context.insert(context).selection_known = true;
            call.span = call.span.or(Span::new(self.prompted_ms.take().or(call.at_ms), call.at_ms));
        }
        self.thread.ends_compacted &= call.purpose != Purpose::Task || call.failed;
        // The latest unreadable lines lie before this call.
        self.damage
            .iter_mut()
            .rev()
            .take_while(|damage| damage.before_ms.is_none())
            .for_each(|damage| damage.before_ms = call.at_ms);
        self.positions.insert(hash(&call.id), position);
        self.thread.calls.push(call);
        position
    }

    /// Takes back the calls from `position` on.
    pub fn truncate(&mut self, position: usize) {
        for call in self.thread.calls.drain(position..).rev() {
            self.positions.remove(&hash(&call.id));
            self.pending = call.context.or(self.pending.take());
        }
    }

    /// The context of the call at `position`, which may be the call still to come.
    pub fn context(&mut self, position: usize) -> Option<&mut Context> {
        self.thread
            .calls
            .get_mut(position)
            .map_or(self.pending.as_deref_mut(), |call| call.context.as_deref_mut())
    }

    /// Notes a tool that the call at `position` chose, unless that was noted before.
    pub fn record_tool_use(&mut self, position: usize, id: u64, tool: ToolUse, at_ms: Option<i64>) {
        if !self.tools.contains_key(&id)
            && let Some(context) = self.context(position)
        {
            let slot = context.tools.len();
            // Most calls choose one tool, and a list would otherwise make room for four.
            context.tools.reserve_exact(usize::from(slot == 0));
            context.tools.push(ToolUse { span: tool.span.or(Span::new(at_ms, at_ms)), ..tool });
            self.tools.insert(id, (position, slot));
        }
    }

    pub fn tool(&mut self, id: u64) -> Option<&mut ToolUse> {
        let &(position, slot) = self.tools.get(&id)?;
        self.context(position)?.tools.get_mut(slot)
    }

    /// A result that is written again changes nothing.
    pub fn record_tool_result(&mut self, id: u64, result: ToolResult, at_ms: Option<i64>) {
        let Some(tool) = self.tool(id) else {
            return self.add_incoming(Incoming::message(result.bytes.unwrap_or(0)), at_ms);
        };
        if tool.result.is_none_or(|known| known.bytes.is_none()) {
            tool.result = Some(ToolResult {
                failed: result.failed || tool.result.is_some_and(|known| known.failed),
                ..result
            });
            tool.span = Span::new(tool.span.map(|span| span.start_ms), at_ms);
            self.prompted_ms = self.prompted_ms.max(at_ms);
        }
    }

    /// Notes what the next call gets.
    pub fn add_incoming(&mut self, incoming: Incoming, at_ms: Option<i64>) {
        if let Some(pending) = &mut self.pending {
            incoming.enter(pending);
            self.prompted_ms = self.prompted_ms.max(at_ms);
        }
    }

    /// Notes a part of the reply of the call at `position`.
    pub fn add_to_reply(&mut self, position: usize, more: ReplyBytes) {
        if let Some(context) = self.context(position) {
            let reply = context.reply.get_or_insert_default();
            reply.text = reply.text.saturating_add(more.text);
            reply.reasoning = reply.reasoning.saturating_add(more.reasoning);
        }
    }

    /// Notes that the first call goes on from another thread's history.
    pub fn inherit_history(&mut self) {
        if let Some(first) = self.context(0) {
            first.inherits_history = true;
        }
    }

    pub fn compact(&mut self) {
        self.thread.ends_compacted = true;
        if let Some(pending) = &mut self.pending {
            pending.after_compaction = true;
        }
    }

    /// Notes an unreadable record that may have held a call.
    pub fn record_damage(&mut self, damage: Damage) {
        let after_ms = self.thread.calls.last().and_then(|call| call.at_ms);
        self.damage.push(Damage { after_ms, before_ms: None, ..damage });
    }

    pub fn record_limit(&mut self, reading: Reading) {
        self.limits.retain(|known| {
            (known.window_minutes, &known.name) != (reading.window_minutes, &reading.name)
        });
        self.limits.push(reading);
    }

    /// What shows the billing may come after the first calls. This also has the calls share their
    /// settings again, which a bookmark parts.
    fn label_calls(&mut self) {
        let mut latest = Arc::<Setting>::default();
        for Call { setting, .. } in &mut self.thread.calls {
            if Arc::ptr_eq(setting, &latest) {
                continue;
            }
            if Labels::of(setting) == Labels::of(&latest) {
                *setting = latest.clone();
            } else {
                if self.billing.is_some() {
                    Arc::make_mut(setting).billing = self.billing;
                }
                latest = setting.clone();
            }
        }
    }

    /// Frees what only reading needed.
    pub fn close(mut self, source: &Source) -> Self {
        self.label_calls();
        self.thread.calls.shrink_to_fit();
        for damage in self.damage.iter_mut().filter(|damage| damage.before_ms.is_none()) {
            damage.before_ms =
                source.changed_ms().filter(|&changed| Some(changed) >= damage.after_ms);
        }
        for undated in self.limits.iter_mut().filter(|reading| reading.as_of_ms == 0) {
            undated.as_of_ms = source.changed_ms().unwrap_or(0);
        }
        Self {
            positions: HashMap::default(),
            tools: HashMap::default(),
            pending: None,
            file: Some(source.key()),
            ..self
        }
    }
}

/// `leaves_out` is a sentence on what the agent bills but does not log.
pub fn observations(
    logs: Vec<ThreadLog>,
    agent: &str,
    leaves_out: &str,
    job: &Job,
) -> Vec<Observation> {
    let agent = Name::from(agent);
    let leaves_out = Name::from(leaves_out);
    let observe = |mut log: ThreadLog| {
        if job.options.unattributed == Unattributed::LeftOut
            && log.thread.calls.extract_if(.., |call| call.count() == 0).count() > 0
        {
            job.add(left_out_note());
        }
        if !log.limits.is_empty() {
            job.note(|notes| notes.limits.append(&mut log.limits));
        }
        Observation {
            parent: log.parent,
            forked_from: log.forked_from,
            began_ms: log.began_ms,
            statements: log.statements,
            is_unplaced: log.is_unplaced,
            file: log.file,
            ..Observation::from(Run {
                id: log.thread.id.clone(),
                agent: agent.clone(),
                project: log.project,
                worktree: log.worktree,
                repository: log.repository,
                threads: vec![log.thread],
                refusals: log.refusals,
                damage: log.damage,
                leaves_out: Some(leaves_out.clone()),
                ..Run::default()
            })
        }
    };
    logs.into_iter().map(observe).collect()
}
