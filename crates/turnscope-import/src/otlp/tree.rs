//! What each span inherits from its ancestors. Nothing recurses, so a trace can be of any depth.

use foldhash::HashMap;

use super::span::{Body, Span};

/// The nearest ancestor of each kind, by position.
#[derive(Clone, Copy, Default)]
pub struct Lineage {
    /// This span counts as its own ancestor here.
    pub session: Option<usize>,
    pub agent: Option<usize>,
    /// The tool that runs that agent, which makes it a subagent.
    pub spawner: Option<usize>,
    tool: Option<usize>,
    /// A model span with no tool or agent in between, which may record the same call.
    pub wrapper: Option<usize>,
}

pub fn lineages(spans: &[Span]) -> Vec<Lineage> {
    let positions: HashMap<_, _> =
        spans.iter().enumerate().map(|(position, span)| ((&span.trace, &span.id), position)).collect();
    let parent = |position: usize| {
        let span = &spans[position];
        positions.get(&(&span.trace, &span.parent)).copied().filter(|_| !span.parent.is_empty())
    };
    let mut lineages = vec![Lineage::default(); spans.len()];
    let mut visited = vec![false; spans.len()];
    let mut path = Vec::new();
    for start in 0..spans.len() {
        // Climbing stops at a visited span, which also ends a cycle of parents.
        let mut above = Some(start);
        while let Some(position) = above.filter(|&position| !visited[position]) {
            visited[position] = true;
            path.push(position);
            above = parent(position);
        }
        above = above.filter(|top| !path.contains(top));
        while let Some(position) = path.pop() {
            let mut lineage =
                above.map_or_else(Lineage::default, |parent| lineages[parent].below(parent, &spans[parent]));
            lineage.session = spans[position].session.as_ref().map_or(lineage.session, |_| Some(position));
            lineages[position] = lineage;
            above = Some(position);
        }
    }
    lineages
}

impl Lineage {
    /// What the children of the span with this lineage inherit.
    fn below(self, position: usize, span: &Span) -> Self {
        match span.body {
            Body::Model(_) => Self { wrapper: Some(position), ..self },
            Body::Agent(_) => Self { agent: Some(position), spawner: self.tool, wrapper: None, ..self },
            // A model call made inside a tool has a context of its own.
            Body::Tool(_) => {
                Self { agent: Some(position), spawner: Some(position), tool: Some(position), wrapper: None, ..self }
            }
            Body::Other => self,
        }
    }
}
