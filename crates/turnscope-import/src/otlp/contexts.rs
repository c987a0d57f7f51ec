//! Each call's context, from its messages and the tool spans around it.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use turnscope_core::run::{Call, Context, Definition, Purpose, ToolResult, ToolUse};

use super::messages::{Exchange, ForCall, ToolCallId};
use super::span::{Span, ToolSpan};
use crate::incoming::Incoming;

pub struct TracedCall {
    pub call: Call,
    pub start_ns: Option<i64>,
    /// Shared by all the calls whose messages were not read.
    pub exchange: Arc<Exchange>,
}

/// Joins what the replies chose, the tool spans that ran, and the results that the next prompts
/// carried.
pub fn add_contexts<'a>(
    steps: &mut [TracedCall],
    ran: impl Iterator<Item = (&'a Span, &'a ToolSpan, bool)>,
) {
    let mut turns: Vec<_> = steps
        .iter_mut()
        .filter(|step| step.call.purpose == Purpose::Task && !step.call.failed)
        .collect();
    let mut chosen: Vec<Vec<ForCall<ToolUse>>> = (0..turns.len())
        .map(|index| {
            turns[index]
                .exchange
                .chosen
                .clone()
                .or_else(|| Some(turns.get(index + 1)?.exchange.echoed.clone()))
                .unwrap_or_default()
        })
        .collect();
    let mut by_id: HashMap<ToolCallId, (usize, usize)> = HashMap::default();
    for (turn, tools) in chosen.iter().enumerate() {
        by_id.extend(
            tools.iter().enumerate().filter_map(|(slot, (id, _))| Some(((*id)?, (turn, slot)))),
        );
    }
    let mut matched = HashSet::default();
    for (span, ToolSpan { call_id, tool }, has_thread) in ran {
        let Some(turn) =
            turns.partition_point(|step| step.start_ns <= span.start_ns).checked_sub(1)
        else {
            continue;
        };
        let by_name = || {
            (0..chosen[turn].len().min(256)).find(|&slot| {
                chosen[turn][slot].1.name == tool.name && !matched.contains(&(turn, slot))
            })
        };
        // An id can be reused from one reply to the next, so it counts only where it fits the time.
        let known = call_id
            .as_ref()
            .and_then(|id| by_id.get(id))
            .copied()
            .filter(|&(chooser, _)| chooser <= turn);
        let (turn, slot) = known.or_else(|| Some((turn, by_name()?))).unwrap_or_else(|| {
            chosen[turn].push((*call_id, tool.clone()));
            (turn, chosen[turn].len() - 1)
        });
        matched.insert((turn, slot));
        let found = &mut chosen[turn][slot].1;
        found.result = tool.result;
        found.span = tool.span;
        found.spawned = has_thread.then(|| span.id.as_str().into());
        found.target = found.target.take().or(tool.target.clone());
        found.arguments = found.arguments.or(tool.arguments);
    }
    let mut defined: Option<Arc<[Definition]>> = None;
    for (index, mut tools) in chosen.into_iter().enumerate() {
        for (id, result) in turns
            .get(index + 1)
            .iter()
            .flat_map(|next| &next.exchange.results)
            .filter(|(_, result)| result.bytes.is_some())
        {
            if let Some((_, tool)) = tools.iter_mut().take(256).find(|(known, _)| known == id) {
                // The prompt shows the result as the model saw it. The span knows whether it
                // failed.
                let failed = result.failed || tool.result.is_some_and(|ran| ran.failed);
                tool.result = Some(ToolResult { failed, ..*result });
            }
        }
        let exchange = &turns[index].exchange;
        if defined.as_deref() != exchange.defined.as_deref() {
            defined = exchange.defined.as_deref().map(Into::into);
        }
        let mut context = Context {
            prompt: exchange.prompt.clone(),
            inherits_history: index == 0 && exchange.has_history,
            message_bytes: exchange.message_bytes,
            tools: tools.into_iter().map(|(_, tool)| tool).collect(),
            selection_known: exchange.chosen.is_some(),
            defined_tools: defined.clone(),
            changed_region: index.checked_sub(1).and_then(|before| {
                turns[before].exchange.regions.first_difference(&exchange.regions)
            }),
            ..Context::default()
        };
        if index == 0 {
            Incoming::start(exchange.system_bytes, defined.as_deref().unwrap_or_default())
                .enter(&mut context);
        }
        turns[index].call.context = Some(context.into());
    }
}
