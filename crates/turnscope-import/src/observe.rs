//! Has each producer read its files.

use std::sync::Arc;

use turnscope_core::reconcile::Observation;
use turnscope_core::run::{Action, McpName, Name, Run};

use crate::{Job, Producer, Source, agents, inclusion};

const MOST_KNOWN_TOOLS: usize = 64;

pub fn observe(producer: &Producer, sources: &[Source], job: &Job) -> Vec<Observation> {
    if sources.is_empty() {
        return Vec::new();
    }
    let mut observations = (producer.read)(sources, job);
    observations.iter_mut().for_each(|observation| complete(&mut observation.run));
    observations
}

/// Does what every reader would otherwise have to.
pub fn complete(run: &mut Run) {
    let agent = agents::named(&run.agent).unwrap_or(&Producer::PLAIN);
    // A run has few tools, so a list finds one faster than a hash would.
    let mut known: Vec<Meaning> = Vec::new();
    for call in run.calls_mut() {
        call.tokens = inclusion::make_possible(call.tokens);
        for tool in call.context.iter_mut().flat_map(|context| &mut context.tools) {
            known.truncate(MOST_KNOWN_TOOLS);
            let position = known.iter().position(|meaning| meaning.name == tool.name);
            let position = position.unwrap_or_else(|| {
                known.push(Meaning::of(&tool.name, agent));
                known.len() - 1
            });
            let Meaning { name, mcp, action, is_command } = &known[position];
            tool.name = name.clone();
            tool.mcp = mcp.clone();
            tool.is_command |= *is_command && tool.action != Action::Edit;
            tool.action = action.unwrap_or(tool.action);
        }
    }
}

/// What a tool's name says to one who knows its agent.
struct Meaning {
    name: Name,
    mcp: Option<Arc<McpName>>,
    action: Option<Action>,
    is_command: bool,
}

impl Meaning {
    fn of(name: &Name, agent: &Producer) -> Self {
        let own = agent.tool_actions.iter().find(|(own, _)| *own == &**name);
        Self {
            is_command: agent.command_tools.contains(&&**name),
            name: name.clone(),
            mcp: (agent.mcp_name)(name).map(Arc::new),
            action: own.map(|&(_, action)| action),
        }
    }
}
