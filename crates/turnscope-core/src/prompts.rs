//! Divides a run into its prompts: the calls from one message of the user's to the next, with their
//! subagents.

use crate::run::{Name, Run};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PromptName {
    pub run: Name,
    /// From 1.
    pub number: usize,
    pub opening: Option<Name>,
}

pub struct Prompts {
    pub names: Vec<PromptName>,
    /// For each call of each thread, the position of its prompt among the names.
    pub of_calls: Vec<Vec<Option<usize>>>,
}

impl Prompts {
    pub fn of(run: &Run) -> Self {
        let mut names = Vec::new();
        let mut starts = Vec::new();
        let mut of_calls = vec![Vec::new(); run.threads.len()];
        for (thread, own) in run.threads.iter().zip(&mut of_calls) {
            if thread.subagent.is_some() {
                continue;
            }
            let mut current = None;
            for call in &thread.calls {
                if let Some(prompt) = call.prompt() {
                    current = Some(names.len());
                    starts.extend(call.at_ms.map(|at_ms| (at_ms, names.len())));
                    let opening = prompt.opening.clone();
                    names.push(PromptName {
                        run: run.id.clone(),
                        number: names.len() + 1,
                        opening,
                    });
                }
                // What only a session's totals show may have been spent at any time.
                own.push(if call.count() > 0 { current } else { None });
            }
        }
        // A subagent stays with the prompt under which it began, even if it outlasts that.
        starts.sort_unstable();
        for (thread, own) in run.threads.iter().zip(&mut of_calls) {
            if thread.subagent.is_some() {
                let began_ms = thread.calls.first().and_then(|call| call.at_ms);
                let earlier = starts.partition_point(|&(at_ms, _)| Some(at_ms) <= began_ms);
                *own =
                    vec![starts[..earlier].last().map(|&(_, prompt)| prompt); thread.calls.len()];
            }
        }
        Self { names, of_calls }
    }
}

impl std::fmt::Display for PromptName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} #{}", self.run, self.number)?;
        self.opening.iter().try_for_each(|opening| write!(formatter, " {opening}"))
    }
}
