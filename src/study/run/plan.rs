//! The TOML file that describes a study to run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use turnscope_core::measurement::Objective;
use turnscope_core::request::{Amount, Count, Fingerprint, Id, Percentage, Quantity};
use turnscope_core::run::Assumptions;
use turnscope_core::study::{Manifest, Unit};

use crate::input::{Assuming, FailedCalls, MissingCache};
use crate::pricing::Pricing;
use crate::study::folder::Declaration;
use crate::study::init::{configuration, task};
use crate::{files, process};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    trials: Option<Count<100_000>>,
    pub timeout_seconds: Amount<10_000_000>,
    pub objective: Option<Objective>,
    #[serde(default)]
    max_regression_pct: Percentage,
    pub max_pass_drop_pct: Option<Amount<100>>,
    pub unit: Option<Unit>,
    pub spend_cap: Option<Quantity>,
    #[serde(default)]
    rates: Vec<PathBuf>,
    missing_cache: Option<MissingCache>,
    failed_calls: Option<FailedCalls>,
    environment: Option<Id>,
    pub baseline: Arm,
    pub candidate: Arm,
    pub evaluator: Evaluator,
    tasks: Vec<Task>,
    /// Commands run here, and paths start here.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arm {
    pub command: Program,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    revision: Option<Id<100>>,
    #[serde(default)]
    models: Vec<Id>,
    intervention: Option<Id<1024>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Evaluator {
    pub command: Program,
    id: Option<Id<100>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    id: Option<String>,
    text: Option<String>,
    file: Option<PathBuf>,
}

/// Nothing is ever put into either form: a task reaches a command through its input and its environment.
#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "a list of a program and its arguments, or a shell script")]
pub enum Program {
    Arguments(Vec<String>),
    Script(String),
}

impl Program {
    pub fn command(&self, folder: &Path) -> Result<Command> {
        let mut command = match self {
            Self::Script(script) => process::shell(script),
            Self::Arguments(words) => {
                let (program, arguments) = words.split_first().context("a command is empty")?;
                let is_path = Path::new(program).components().count() > 1;
                let mut command = Command::new(if is_path { folder.join(program) } else { program.into() });
                command.args(arguments);
                command
            }
        };
        command.current_dir(folder);
        Ok(command)
    }
}

/// A name, and a hash of what it stands for, so that an edited command makes another plan.
fn versioned(name: Option<&Id<100>>, usual: &str, content: &impl Serialize) -> Id {
    Id::fit(&format!("{}@{}", name.map_or(usual, Id::as_str), &Fingerprint::of_json(content).digits()[..8]))
}

impl Plan {
    pub fn read(path: &Path) -> Result<Self> {
        let plan: Self =
            toml::from_slice(&files::read(&files::open(path)?)?).with_context(|| path.display().to_string())?;
        ensure!(
            plan.trials.is_none_or(|trials| trials.get() > 0) && !plan.tasks.is_empty(),
            "{} needs a task and a trial",
            path.display()
        );
        ensure!(!plan.timeout_seconds.is_zero(), "{} needs a timeout_seconds above 0", path.display());
        Ok(Self { folder: std::path::absolute(files::folder_of(path))?, ..plan })
    }

    pub fn assumptions(&self) -> Assumptions {
        Assuming { missing_cache: self.missing_cache, failed_calls: self.failed_calls }.assumptions()
    }

    pub fn pricing(&self) -> Pricing {
        Pricing {
            rates: self
                .rates
                .iter()
                .map(|path| if path == Path::new("list") { path.clone() } else { self.folder.join(path) })
                .collect(),
        }
    }

    /// The study's declaration, and each task's content in the order of its manifest.
    pub fn declare(&self) -> Result<(Declaration, Vec<Vec<u8>>)> {
        let trials = self.trials.map_or(1, |trials| trials.get() as u32);
        let read = |(index, given): (usize, &Task)| {
            let (usual_id, content) = match (&given.text, &given.file) {
                (Some(text), None) => (format!("task-{}", index + 1), text.clone().into_bytes()),
                (None, Some(file)) => {
                    let content = std::fs::read(self.folder.join(file))
                        .with_context(|| format!("cannot read the task {}", file.display()))?;
                    (file.file_stem().unwrap_or_default().to_string_lossy().into(), content)
                }
                _ => bail!("task {} needs either `text` or `file`", index + 1),
            };
            Ok((task(given.id.as_ref().unwrap_or(&usual_id), &content, trials)?, content))
        };
        let (tasks, contents): (Vec<_>, Vec<_>) = self.tasks.iter().enumerate().map(read).collect::<Result<_>>()?;
        let [baseline, candidate] = [("baseline", &self.baseline), ("candidate", &self.candidate)].map(|(id, arm)| {
            configuration(id, versioned(arm.revision.as_ref(), id, arm), arm.models.clone(), arm.intervention.clone())
        });
        let manifest = Manifest {
            manifest_id: Id::fit("study"),
            evaluator_id: versioned(self.evaluator.id.as_ref(), "evaluator", &self.evaluator),
            scope_id: Id::fit(&self.assumptions().mark("recorded-calls")),
            environment_id: Id::fit(&format!(
                "{}, timeout {} s",
                self.environment.as_deref().unwrap_or("local"),
                self.timeout_seconds.to_f64()
            )),
            baseline,
            candidate,
            tasks: tasks.into_iter().collect(),
        };
        Ok((
            Declaration::new(manifest, self.objective.unwrap_or(Objective::Cost), self.max_regression_pct.clone())?,
            contents,
        ))
    }
}
