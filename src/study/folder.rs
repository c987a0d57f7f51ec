//! A study on disk: `manifest.json`, written once and sealed, and one file in `records/` for each trial.
//!
//! Every file appears whole or not at all, and under a name that only one writer can claim. `clients/evidence.py`
//! reads and writes the same format.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use turnscope_core::measurement::Objective;
use turnscope_core::request::{Fingerprint, Id, Percentage, Version};
use turnscope_core::study::{Manifest, Record, StudyRequest};

use crate::files;

const MANIFEST: &str = "manifest.json";
const RECORDS: &str = "records";

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    version: Version,
    pub objective: Objective,
    pub max_regression_pct: Percentage,
    pub manifest: Manifest,
    seal: Fingerprint,
}

pub struct Folder {
    pub path: PathBuf,
    pub declaration: Declaration,
}

/// A hash of the plan that any language can repeat: JSON with sorted keys and no spaces, and the budget as text.
fn seal(manifest: &Manifest, objective: Objective, max_regression_pct: &Percentage) -> Fingerprint {
    let mut sorted = serde_json::to_value(manifest).expect("a manifest serializes");
    sorted.sort_all_objects();
    Fingerprint::of(format!("{sorted}\n{objective}\n{:.6}", max_regression_pct.to_f64()))
}

impl Declaration {
    /// The manifest's id becomes a hash of the plan, so that records of another plan are not trusted under this one.
    pub fn new(mut manifest: Manifest, objective: Objective, max_regression_pct: Percentage) -> Result<Self> {
        manifest.validate()?;
        manifest.manifest_id = Id::fit("study");
        manifest.manifest_id =
            Id::fit(&format!("study-{}", &seal(&manifest, objective, &max_regression_pct).digits()[..16]));
        Ok(Self {
            version: Version,
            seal: seal(&manifest, objective, &max_regression_pct),
            objective,
            max_regression_pct,
            manifest,
        })
    }
}

impl Folder {
    /// Declaring the same plan again changes nothing. Another plan needs another folder.
    pub fn declare(path: &Path, declaration: Declaration) -> Result<Self> {
        fs::create_dir_all(path.join(RECORDS)).with_context(|| format!("cannot create {}", path.display()))?;
        if !files::create(&path.join(MANIFEST), &files::pretty(&declaration))?
            && Self::open(path)?.declaration != declaration
        {
            bail!("{} already holds a study with another plan; declare this one in a new folder", path.display());
        }
        Ok(Self { path: path.into(), declaration })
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
        ensure!(version <= Some(1), "{} is in a newer format than this TurnScope reads; upgrade it", path.display());
        let declaration: Declaration = files::parse(&source)?;
        ensure!(
            declaration.seal == seal(&declaration.manifest, declaration.objective, &declaration.max_regression_pct),
            "{} was edited after the study was declared; restore it, or declare a new study",
            file.display()
        );
        Ok(Self { path: path.into(), declaration })
    }

    /// The manifest and the records of the study at `path`, if there is one.
    pub fn files(path: &Path) -> Vec<PathBuf> {
        files::json_in(&path.join(RECORDS)).into_iter().flatten().chain([path.join(MANIFEST)]).collect()
    }

    /// A hash, since ids may hold anything and file systems differ in what they take.
    pub fn trial_name(config: &Id, task: &Id, trial: &Id) -> String {
        Fingerprint::of(format!("{config}\n{task}\n{trial}")).digits()[..32].into()
    }

    pub fn record_path(&self, record: &Record) -> PathBuf {
        self.path.join(RECORDS).join(Self::trial_name(&record.config_id, &record.task_id, &record.trial_id) + ".json")
    }

    /// Adding the same record again changes nothing. With `replace`, another one's file moves to `replaced/`.
    pub fn add(&self, record: &Record, replace: bool) -> Result<()> {
        let (path, bytes) = (self.record_path(record), files::pretty(record));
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
            "{config_id}, {task_id}, trial {trial_id} is already recorded in {}; --replace keeps that one aside",
            path.display()
        );
        let (old, aside) = (files::read(&existing)?, self.path.join("replaced"));
        fs::create_dir_all(&aside)?;
        files::create(&aside.join(format!("{}.json", &Fingerprint::of(&old).digits()[..32])), &old)?;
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
            records: paths.iter().map(|path| files::parse(&files::open(path)?)).collect::<Result<_>>()?,
        })
    }
}
