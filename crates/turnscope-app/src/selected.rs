//! The runs that a scope picks, with no more in them than their reader may see.

use anyhow::{Error, Result, anyhow};
use itertools::Itertools;
use turnscope_core::redact::{Redactor, redact_diagnostics};
use turnscope_core::run::{Diagnostic, Run};
use turnscope_core::selection::{Directory, NoSingleRun, RunEntry, Scope};
use turnscope_import::format_names;

use crate::listing::listing;

/// Who an answer is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    /// The user's own screen and files.
    Owner,
    /// A model, which gets no title, no opening of a prompt and no command's arguments.
    Agent,
    /// Anyone: paths, commands and ids become labels too.
    Public,
}

#[derive(Clone)]
pub(crate) struct Selected {
    /// They may have calls that the scope leaves out.
    pub runs: Vec<Run>,
    pub scope: Scope,
    pub diagnostics: Vec<Diagnostic>,
}

pub(crate) fn no_single_run(NoSingleRun { word, candidates }: NoSingleRun) -> Error {
    if candidates.is_empty() {
        return anyhow!("there is no run `{word}`; `turnscope runs` lists them");
    }
    anyhow!(
        "several runs start with `{word}`:\n{}",
        listing(candidates.iter().map(ToString::to_string))
    )
}

impl Selected {
    pub fn new(mut runs: Vec<Run>, scope: &Scope, diagnostics: Vec<Diagnostic>) -> Result<Self> {
        let entries = runs.iter().map(RunEntry::of).collect_vec();
        let directory = Directory::new(&entries, scope).map_err(no_single_run)?;
        runs.retain_mut(|run| directory.take(run));
        Ok(Self { runs, scope: scope.clone(), diagnostics })
    }

    /// Freeing every call takes a while, and the answer need not wait for it.
    pub fn discard(self) {
        std::thread::spawn(|| drop(self));
    }
}

impl Audience {
    /// A name gets the same label in all the selections.
    pub(crate) fn restrict<'s>(self, selections: impl IntoIterator<Item = &'s mut Selected>) {
        let mut redactor = Redactor::new(format_names().collect());
        for Selected { runs, scope, diagnostics } in selections {
            match self {
                Self::Owner => {}
                Self::Agent => {
                    runs.iter_mut().for_each(Run::forget_prompts);
                    runs.iter_mut().for_each(Run::forget_arguments);
                }
                Self::Public => {
                    runs.iter_mut().for_each(|run| redactor.redact(run));
                    scope.filter = redactor.filter(&scope.filter);
                    redact_diagnostics(diagnostics);
                }
            }
        }
    }
}
