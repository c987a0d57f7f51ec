//! Picks one run out of many. A report takes the latest unless told otherwise; a request never
//! guesses.

use std::cmp::Reverse;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use turnscope_core::counted;
use turnscope_core::run::{Call, Run};
use turnscope_core::selection::run_named;
use turnscope_render::quoted;

use crate::listing::listing;
use crate::selected::no_single_run;

#[derive(Clone, PartialEq)]
pub enum Pick {
    Latest,
    /// There must be just one.
    Only,
    /// The run with this id, or else the only one whose id starts so.
    Id(String),
    /// All of them together, as one run.
    All,
}

impl Pick {
    /// `input` is what messages call the place that the runs came from.
    pub(crate) fn among(&self, runs: Vec<Run>, input: &str) -> Result<Run> {
        let picked = match self {
            Self::Id(id) => Some(find_run(runs, id)?),
            Self::Latest => {
                runs.into_iter().max_by_key(|run| (run.last_ms(), !run.threads.is_empty()))
            }
            Self::Only if runs.len() > 1 => {
                let lines = runs.iter().sorted_by_key(|run| Reverse(run.last_ms())).map(|run| {
                    format!(
                        "--run {}  ({}, {})",
                        quoted(&*run.id),
                        run.agent,
                        counted(run.calls().count(), "call")
                    )
                });
                bail!(
                    "{input} holds several runs. Choose one, or pass --all to take them as \
                     one:\n{}",
                    listing(lines)
                );
            }
            Self::Only | Self::All => Run::join(runs),
        };
        picked.with_context(|| format!("{input} holds no model call"))
    }
}

fn find_run(mut runs: Vec<Run>, word: &str) -> Result<Run> {
    let id = run_named(word, runs.iter().map(|run| &run.id)).map_err(no_single_run)?;
    runs.retain(|run| run.id == id);
    ensure!(
        runs.len() == 1,
        "several agents have a run `{id}`: {}",
        runs.iter().map(|run| &run.agent).join(", ")
    );
    Ok(runs.remove(0))
}

/// A request would pass such a sum off as one call.
pub fn require_single_calls(run: &Run) -> Result<()> {
    ensure!(
        run.calls().all(Call::is_single),
        "this run records totals and not each call, which no request can say; `account` and \
         `report` take it locally"
    );
    Ok(())
}
