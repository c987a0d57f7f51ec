//! The TOML file that describes a study to run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use turnscope_app::{FailedCalls, MissingCache, RateChoice, files};
use turnscope_core::api::study::{Configuration, Gate, Manifest, Unit};
use turnscope_core::measurement::Objective;
use turnscope_core::request::{Amount, Count, Fingerprint, Id, Percentage, Quantity};
use turnscope_core::run::Assumptions;

use crate::folder::Declaration;
use crate::manifest::{configuration, task};
use crate::terms::Terms;
use crate::{git, process};

/// What `--against` takes where the plan is silent. docs/pull-requests.md has the measurements that
/// chose them.
const PULL_REQUEST_TRIALS: u64 = 2;
const PULL_REQUEST_MAX_REGRESSION_PCT: u64 = 20;
const PULL_REQUEST_MAX_PASS_DROP_PCT: u64 = 15;

const MOST_CANDIDATES: usize = 100;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    pub trials: Option<Count<100_000>>,
    pub timeout_seconds: Amount<10_000_000>,
    pub objective: Option<Objective>,
    pub max_regression_pct: Option<Percentage>,
    pub min_saving_pct: Option<Amount<100>>,
    pub max_pass_drop_pct: Option<Amount<100>>,
    pub unit: Option<Unit>,
    pub gate: Option<Gate>,
    pub allow_undecided: Option<bool>,
    pub spend_cap: Option<Quantity>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rates: Vec<PathBuf>,
    /// Files and folders that the trials change, and which are therefore not their code.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<PathBuf>,
    #[serde(skip_serializing)]
    pub missing_cache: Option<MissingCache>,
    #[serde(skip_serializing)]
    pub failed_calls: Option<FailedCalls>,
    pub environment: Option<Id>,
    pub baseline: Option<Arm>,
    pub candidate: Option<Arm>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub candidates: BTreeMap<String, Arm>,
    pub evaluator: Evaluator,
    pub tasks: Vec<Task>,
    /// Commands run here, and paths start here.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Arm {
    pub command: Program,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    pub revision: Option<Id<100>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<Id>,
    pub intervention: Option<Id<1024>>,
    /// A git revision to run in a worktree of its own. Once the plan is read, this is its commit.
    pub checkout: Option<String>,
    /// Runs once before the trials, where they will.
    pub setup: Option<Program>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Evaluator {
    pub command: Program,
    pub id: Option<Id<100>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub id: Option<String>,
    pub text: Option<String>,
    pub file: Option<PathBuf>,
}

/// What the caller sets in place of the plan's own.
#[derive(Clone)]
pub struct Budget {
    pub objective: Option<Objective>,
    pub max_regression_pct: Option<Percentage>,
}

/// Nothing is ever put into either form: a task reaches a command through its input and its
/// environment.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged, expecting = "a list of a program and its arguments, or a shell script")]
pub enum Program {
    Arguments(Vec<String>),
    Script(String),
}

impl Default for Program {
    fn default() -> Self {
        Self::Arguments(Vec::new())
    }
}

/// The text as a shell would have it, with the home folder and each variable that holds a whole
/// path. `PWD` is another one wherever the text is run.
fn with_paths(text: &str) -> String {
    let home = std::env::home_dir().unwrap_or_default();
    let text = text.replace("~/", &format!("{}/", home.display()));
    let mut parts = text.split('$');
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |done, part| {
        let inner = part.trim_start_matches('{');
        let length = inner.find(|letter: char| !letter.is_alphanumeric() && letter != '_');
        let (name, rest) = inner.split_at(length.unwrap_or(inner.len()));
        match std::env::var(name) {
            Ok(path) if name != "PWD" && Path::new(&path).is_absolute() => {
                done + &path + rest.trim_start_matches(['}', '"'])
            }
            _ => done + "$" + part,
        }
    })
}

/// The parts of a text that could each be a file's name: all of it, what it quotes, and each of its
/// words.
pub fn possible_names(text: &str) -> Vec<String> {
    let text = with_paths(text);
    let words =
        text.split(|letter: char| letter.is_whitespace() || "\"'`;:=<>|&(),@$".contains(letter));
    let names = [&*text].into_iter().chain(text.split(['"', '\''])).chain(words);
    names.filter(|name| !name.is_empty()).map(String::from).collect()
}

impl Program {
    fn texts(&self) -> &[String] {
        match self {
            Self::Script(script) => std::slice::from_ref(script),
            Self::Arguments(words) => words,
        }
    }

    pub fn command(&self, folder: &Path) -> Result<Command> {
        let mut command = match self {
            Self::Script(script) => {
                ensure!(!script.trim().is_empty(), "a command is empty");
                process::shell(script)
            }
            Self::Arguments(words) => {
                let (program, arguments) = words.split_first().context("a command is empty")?;
                let is_path = Path::new(program).components().count() > 1;
                let mut command =
                    Command::new(if is_path { folder.join(program) } else { program.into() });
                command.args(arguments);
                command
            }
        };
        git::leave_hook(&mut command).current_dir(folder).env("PWD", folder);
        Ok(command)
    }
}

/// A name, and a hash of what it stands for, so that an edited command makes another plan.
fn versioned(name: Option<&Id<100>>, usual: &str, content: &impl Serialize) -> Id {
    Id::fit(&format!(
        "{}@{}",
        name.map_or(usual, Id::as_str),
        &Fingerprint::of_json(content).digits()[..8]
    ))
}

/// The candidate of this plan as it was at a commit, since the change under test may lie in the
/// plan itself.
fn earlier_arm(plan: &Path, folder: &Path, commit: &str) -> Result<Option<Arm>> {
    #[derive(Deserialize)]
    struct Earlier {
        candidate: Option<Arm>,
    }
    let place = || format!("{} at commit {commit:.12}", plan.display());
    let text =
        git::file_at(folder, commit, &plan.file_name().unwrap_or_default().to_string_lossy());
    let earlier: Earlier = toml::from_str(&text.unwrap_or_default()).with_context(place)?;
    Ok(earlier.candidate)
}

impl Plan {
    /// `against` is a git revision for the baseline to run.
    pub fn read(path: &Path, against: Option<&str>, budget: &Budget) -> Result<Self> {
        ensure!(
            !path.is_dir(),
            "{0} is a folder, and a plan is a TOML file. `turnscope study init --help` shows how \
             to write one, and `turnscope study compare {0}` judges the trials that a study's \
             folder has",
            path.display()
        );
        let text = files::read(&files::open(path)?)?;
        let mut plan: Self = toml::from_slice(&text).with_context(|| path.display().to_string())?;
        plan.folder = std::path::absolute(files::folder_of(path))?;
        plan.objective = budget.objective.or(plan.objective);
        plan.max_regression_pct = budget.max_regression_pct.clone().or(plan.max_regression_pct);
        if let Some(revision) = against {
            plan.hold_against(path, revision)?;
        }
        plan.check().with_context(|| path.display().to_string())?;
        for arm in
            plan.baseline.iter_mut().chain(&mut plan.candidate).chain(plan.candidates.values_mut())
        {
            arm.checkout = arm
                .checkout
                .as_ref()
                .map(|revision| git::commit(&plan.folder, revision))
                .transpose()?;
        }
        Ok(plan)
    }

    fn hold_against(&mut self, path: &Path, revision: &str) -> Result<()> {
        let commit = git::commit(&self.folder, revision)?;
        let earlier =
            if self.candidate.is_some() { earlier_arm(path, &self.folder, &commit)? } else { None };
        let earlier = earlier.map(|arm| Arm { revision: None, intervention: None, ..arm });
        let baseline = earlier.or(self.baseline.take()).with_context(|| {
            format!(
                "{} has no [candidate] at `{revision}` to be the baseline; give the plan a \
                 [baseline]",
                path.display()
            )
        })?;
        let is_at_commit = |arm: &Arm| match &arm.checkout {
            Some(own) => git::commit(&self.folder, own).is_ok_and(|own| own == commit),
            None => git::tracks_only(&self.folder, &commit),
        };
        ensure!(
            !self
                .candidate
                .iter()
                .chain(self.candidates.values())
                .any(|arm| arm.words().eq(baseline.words()) && is_at_commit(arm)),
            "the candidate is `{revision}` itself, so there is no change to judge; check out the \
             change, or add it to git"
        );
        self.baseline = Some(Arm { checkout: Some(commit), ..baseline });
        if let Some(candidate) = &mut self.candidate {
            candidate
                .intervention
                .get_or_insert(Id::fit("The changes since the baseline's commit"));
        }
        self.trials = self.trials.or(Count::new(PULL_REQUEST_TRIALS));
        self.gate = self.gate.or(Some(Gate::Statistical));
        self.max_regression_pct =
            self.max_regression_pct.take().or(Amount::new(PULL_REQUEST_MAX_REGRESSION_PCT.into()));
        self.max_pass_drop_pct =
            self.max_pass_drop_pct.take().or(Amount::new(PULL_REQUEST_MAX_PASS_DROP_PCT.into()));
        Ok(())
    }

    fn check(&self) -> Result<()> {
        ensure!(
            self.trials.is_none_or(|trials| trials.get() > 0) && !self.tasks.is_empty(),
            "it needs a task and a trial"
        );
        ensure!(!self.timeout_seconds.is_zero(), "it needs a timeout_seconds above 0");
        ensure!(
            self.candidate.is_some() == self.candidates.is_empty()
                && self.candidates.len() <= MOST_CANDIDATES,
            "it needs either one [candidate], or up to {MOST_CANDIDATES} of the form \
             [candidates.NAME]"
        );
        ensure!(
            self.baseline.is_some(),
            "it needs a [baseline], or else one [candidate] and --against with a git revision"
        );
        let sharing: Vec<_> =
            self.arms().into_iter().filter(|(_, arm)| arm.checkout.is_none()).collect();
        ensure!(
            sharing.len() < 2 || sharing.iter().all(|(_, arm)| arm.setup.is_none()),
            "arms without a `checkout` share one folder, so a `setup` would change them all; \
             give them a `checkout`, or run it before the study"
        );
        // A name becomes a folder's, and some file systems don't tell capitals from small letters.
        let is_plain = |letter: char| {
            letter.is_ascii_lowercase() || letter.is_ascii_digit() || "-_".contains(letter)
        };
        for name in self.candidates.keys() {
            ensure!(
                name != "baseline" && (1..=40).contains(&name.len()) && name.chars().all(is_plain),
                "`{name}` cannot name a candidate; use up to 40 small letters, digits, - and _"
            );
        }
        Ok(())
    }

    /// With their names, and the baseline first.
    pub fn arms(&self) -> Vec<(&str, &Arm)> {
        let usual = [("baseline", &self.baseline), ("candidate", &self.candidate)];
        let usual = usual.into_iter().filter_map(|(name, arm)| Some((name, arm.as_ref()?)));
        usual.chain(self.candidates.iter().map(|(name, arm)| (name.as_str(), arm))).collect()
    }

    pub fn terms(&self) -> Terms {
        Terms {
            max_pass_drop_pct: self.max_pass_drop_pct.clone(),
            min_saving_pct: self.min_saving_pct.clone(),
            unit: self.unit,
            gate: self.gate,
            allow_undecided: self.allow_undecided,
            candidates: Count::new(self.candidates.len() as u64).filter(|count| count.get() > 1),
        }
    }

    /// Whatever in the commands and their environments could name a file.
    pub fn words(&self) -> Vec<String> {
        let evaluator = self.evaluator.command.texts().iter().flat_map(|text| possible_names(text));
        self.arms().into_iter().flat_map(|(_, arm)| arm.words()).chain(evaluator).collect()
    }

    /// The files that the plan names, and other paths that are no files.
    pub fn inputs(&self) -> Vec<PathBuf> {
        let tasks = self.tasks.iter().filter_map(|task| task.file.clone());
        let named = tasks
            .chain(self.words().into_iter().map(PathBuf::from))
            .map(|path| self.folder.join(path));
        named.chain(self.pricing().rates).collect()
    }

    pub fn assumptions(&self) -> Assumptions {
        turnscope_app::assumptions(self.missing_cache, self.failed_calls)
    }

    pub fn pricing(&self) -> RateChoice {
        let is_word = |path: &Path| path == Path::new("list") || path == Path::new("none");
        let source =
            |path: &PathBuf| if is_word(path) { path.clone() } else { self.folder.join(path) };
        RateChoice { rates: self.rates.iter().map(source).collect() }
    }

    /// Each task's id and content.
    pub fn read_tasks(&self) -> Result<Vec<(String, Vec<u8>)>> {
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
            Ok((given.id.clone().unwrap_or(usual_id), content))
        };
        self.tasks.iter().enumerate().map(read).collect()
    }

    /// One study for each candidate, in the order of [`Self::arms`].
    pub fn declarations(&self, tasks: &[(String, Vec<u8>)]) -> Result<Vec<Declaration>> {
        let trials = self.trials.map_or(1, |trials| trials.get() as u32);
        let tasks: Vec<_> =
            tasks.iter().map(|(id, content)| task(id, content, trials)).collect::<Result<_>>()?;
        let configurations: Vec<_> =
            self.arms().into_iter().map(|(name, arm)| arm.configuration(name)).collect();
        let environment = self.environment.as_deref().unwrap_or("local");
        let declare = |candidate: &Configuration| {
            let manifest = Manifest {
                manifest_id: Id::fit("study"),
                evaluator_id: versioned(self.evaluator.id.as_ref(), "evaluator", &self.evaluator),
                scope_id: Id::fit(&self.assumptions().mark("recorded-calls")),
                environment_id: Id::fit(&format!(
                    "{environment}, timeout {} s",
                    self.timeout_seconds.to_f64()
                )),
                baseline: configurations[0].clone(),
                candidate: candidate.clone(),
                tasks: tasks.iter().cloned().collect(),
            };
            let objective = self.objective.unwrap_or(Objective::Cost);
            Declaration::new(
                manifest,
                objective,
                self.max_regression_pct.clone().unwrap_or_default(),
            )
        };
        configurations[1..].iter().map(declare).collect()
    }
}

impl Arm {
    pub fn words(&self) -> impl Iterator<Item = String> {
        let programs = self.setup.iter().chain([&self.command]);
        programs
            .flat_map(Program::texts)
            .chain(self.env.values())
            .flat_map(|text| possible_names(text))
    }

    fn configuration(&self, name: &str) -> Configuration {
        configuration(
            name,
            versioned(self.revision.as_ref(), name, self),
            self.models.clone(),
            self.intervention.clone(),
        )
    }
}
