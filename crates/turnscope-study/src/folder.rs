//! A study on disk: `manifest.json`, written once and sealed, and one file in `records/` for each
//! trial.
//!
//! Every file appears whole or not at all, and under a name that only one writer can claim.
//! `clients/evidence.py` reads and writes the same format.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use turnscope_app::files;
use turnscope_core::api::study::{Manifest, Period, Record, StudyRequest};
use turnscope_core::measurement::Objective;
use turnscope_core::request::{Fingerprint, Id, Percentage, Version};

use turnscope_core::run::Assumptions;

use crate::terms::Terms;

const MANIFEST: &str = "manifest.json";
const RECORDS: &str = "records";
const REPLACED: &str = "replaced";
const TIMES: &str = "recorded-at.txt";
pub const TRIALS: &str = "trials";
const RUN: &str = "run.json";
/// A plan with several candidates keeps a whole study for each in here.
pub const CANDIDATES: &str = "candidates";
pub const ENTRIES: [&str; 6] = [MANIFEST, RECORDS, REPLACED, TIMES, RUN, CANDIDATES];

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    version: Version,
    pub objective: Objective,
    pub max_regression_pct: Percentage,
    pub manifest: Manifest,
    seal: Fingerprint,
}

/// What `study run` knows beyond the manifest and the records.
#[derive(Default, Serialize, Deserialize)]
pub struct RunFacts {
    pub terms: Terms,
    /// The folder of the trials' own files, from this study's.
    pub trials: PathBuf,
    /// The id of the rates that priced the records.
    pub rates: String,
    /// Where those came from, and what was assumed of missing counts.
    #[serde(default)]
    pub rate_sources: Vec<PathBuf>,
    #[serde(default)]
    pub assumptions: Assumptions,
    pub baseline_code: String,
    pub candidate_code: String,
    /// The data and installed tools that changed while trials ran, and the code that appeared.
    pub changed_files: Vec<String>,
    pub interrupted_attempts: usize,
    pub earlier_runs: usize,
    /// How many the plan had.
    pub candidates: usize,
}

pub struct Folder {
    pub path: PathBuf,
    pub declaration: Declaration,
    pub run: Option<RunFacts>,
}

/// A hash of the plan that any language can repeat: JSON with sorted keys and no spaces, and the
/// budget as text.
fn seal(manifest: &Manifest, objective: Objective, max_regression_pct: &Percentage) -> Fingerprint {
    let mut sorted = serde_json::to_value(manifest).expect("a manifest serializes");
    sorted.sort_all_objects();
    Fingerprint::of(format!("{sorted}\n{objective}\n{:.6}", max_regression_pct.to_f64()))
}

impl Declaration {
    /// The manifest's id becomes a hash of the plan, so that records of another plan are not
    /// trusted under this one.
    pub fn new(
        mut manifest: Manifest,
        objective: Objective,
        max_regression_pct: Percentage,
    ) -> Result<Self> {
        manifest.validate()?;
        manifest.manifest_id = Id::fit("study");
        manifest.manifest_id = Id::fit(&format!(
            "study-{}",
            &seal(&manifest, objective, &max_regression_pct).digits()[..16]
        ));
        Ok(Self {
            version: Version,
            seal: seal(&manifest, objective, &max_regression_pct),
            objective,
            max_regression_pct,
            manifest,
        })
    }
}

fn read_run_facts(study: &Path) -> Result<Option<RunFacts>> {
    let path = study.join(RUN);
    // Only a study that ran here has both, and the terms of its plan were in that file.
    ensure!(
        path.exists() || !study.join(TIMES).exists() || !study.join(TRIALS).exists(),
        "{} is missing; restore it, or run the study again in another folder",
        path.display()
    );
    path.exists().then(|| files::parse(&files::open(&path)?)).transpose()
}

impl Folder {
    /// Declaring the same plan again changes nothing. Another plan needs another folder.
    pub fn declare(path: &Path, declaration: Declaration) -> Result<Self> {
        fs::create_dir_all(path.join(RECORDS))
            .with_context(|| format!("cannot create {}", path.display()))?;
        if !files::create(&path.join(MANIFEST), &files::pretty(&declaration))?
            && Self::open(path)?.declaration != declaration
        {
            bail!(
                "{} already holds a study with another plan; declare this one in a new folder",
                path.display()
            );
        }
        Ok(Self { path: path.into(), declaration, run: read_run_facts(path)? })
    }

    pub fn holds_a_study(path: &Path) -> bool {
        path.join(MANIFEST).exists() || path.join(CANDIDATES).is_dir()
    }

    /// The study at `path`, or one for each of its candidates, by name.
    pub fn open_all(path: &Path) -> Result<Vec<Self>> {
        match fs::read_dir(path.join(CANDIDATES)) {
            Ok(entries) if !path.join(MANIFEST).exists() => {
                let folders =
                    entries.flatten().map(|entry| entry.path()).filter(|path| path.is_dir());
                let studies: Vec<_> =
                    folders.sorted().map(|folder| Self::open(&folder)).try_collect()?;
                let planned =
                    studies.iter().flat_map(|study| &study.run).map(|run| run.candidates).max();
                ensure!(
                    planned.is_some_and(|planned| planned <= studies.len()),
                    "{} lacks some of its candidates; restore them, or compare one's own folder",
                    path.display()
                );
                Ok(studies)
            }
            _ => Ok(vec![Self::open(path)?]),
        }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let file = path.join(MANIFEST);
        ensure!(
            file.is_file(),
            "{} is no study: it has no {MANIFEST}; `turnscope study init` makes one",
            path.display()
        );
        let source = files::open(&file)?;
        let version = serde_json::from_slice::<serde_json::Value>(&files::read(&source)?)
            .ok()
            .and_then(|found| found["version"].as_u64());
        ensure!(
            version <= Some(1),
            "{} is in a newer format than this TurnScope reads; upgrade it",
            path.display()
        );
        let declaration: Declaration = files::parse(&source)?;
        ensure!(
            declaration.seal
                == seal(
                    &declaration.manifest,
                    declaration.objective,
                    &declaration.max_regression_pct
                ),
            "{} was edited after the study was declared; restore it, or declare a new study",
            file.display()
        );
        Ok(Self { path: path.into(), declaration, run: read_run_facts(path)? })
    }

    /// The files that no output may replace.
    pub fn files(&self) -> Vec<PathBuf> {
        let records = files::json_in(&self.path.join(RECORDS)).unwrap_or_default();
        records.into_iter().chain(ENTRIES.map(|name| self.path.join(name))).collect()
    }

    pub fn has_records(&self) -> bool {
        files::json_in(&self.path.join(RECORDS)).is_ok_and(|records| !records.is_empty())
    }

    pub fn change_run_facts(&mut self, change: impl FnOnce(&mut RunFacts)) -> Result<()> {
        let facts = self.run.get_or_insert_default();
        change(facts);
        files::write(&self.path.join(RUN), &files::pretty(facts))
    }

    /// A record has no place for its time, and a file's own does not survive a copy.
    pub fn note_time_of_trial(&self) -> Result<()> {
        let path = self.path.join(TIMES);
        let line = format!("{:.0}\n", Timestamp::now());
        let appended = File::options()
            .create(true)
            .append(true)
            .open(&path)
            .and_then(|mut file| file.write_all(line.as_bytes()));
        appended.with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn period(&self) -> Option<Period> {
        let times = fs::read_to_string(self.path.join(TIMES)).ok()?;
        let (first, last) = times
            .lines()
            .filter_map(|line| line.parse::<Timestamp>().ok())
            .minmax()
            .into_option()?;
        Some(Period { first, last })
    }

    /// A hash, since ids may hold anything and file systems differ in what they take.
    pub fn trial_name(config: &Id, task: &Id, trial: &Id) -> String {
        Fingerprint::of(format!("{config}\n{task}\n{trial}")).digits()[..32].into()
    }

    pub fn record_path(&self, record: &Record) -> PathBuf {
        self.path
            .join(RECORDS)
            .join(Self::trial_name(&record.config_id, &record.task_id, &record.trial_id) + ".json")
    }

    /// Adding the same record again changes nothing. With `replace`, another one's file moves to
    /// `replaced/`.
    pub fn add(&self, record: &Record, replace: bool) -> Result<()> {
        let path = self.record_path(record);
        let bytes = files::pretty(record);
        // Git drops an empty folder.
        fs::create_dir_all(self.path.join(RECORDS))?;
        if files::create(&path, &bytes)? {
            return Ok(());
        }
        let existing = files::open(&path)?;
        if files::parse::<Record>(&existing).is_ok_and(|existing| existing == *record) {
            return Ok(());
        }
        let Record { config_id, task_id, trial_id, .. } = record;
        ensure!(
            replace,
            "{config_id}, {task_id}, trial {trial_id} is already recorded in {}; --replace keeps \
             that one aside",
            path.display()
        );
        let old = files::read(&existing)?;
        let aside = self.path.join(REPLACED);
        fs::create_dir_all(&aside)?;
        files::create(
            &aside.join(format!("{}.json", &Fingerprint::of(&old).digits()[..32])),
            &old,
        )?;
        files::write(&path, &bytes)
    }

    pub fn request(&self) -> Result<StudyRequest> {
        let folder = self.path.join(RECORDS);
        let paths = if folder.exists() { files::json_in(&folder)? } else { Vec::new() };
        let Declaration { objective, max_regression_pct, manifest, .. } = &self.declaration;
        Ok(StudyRequest {
            version: Version,
            objective: *objective,
            max_regression_pct: max_regression_pct.clone(),
            manifest: manifest.clone(),
            records: paths
                .iter()
                .map(|path| files::parse(&files::open(path)?))
                .collect::<Result<_>>()?,
        })
    }
}
