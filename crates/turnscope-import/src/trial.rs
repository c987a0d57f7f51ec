//! A harness's results as the trials of a study.

use std::collections::BTreeMap;

use turnscope_core::Decimal;
use turnscope_core::api::study::Status;
use turnscope_core::measurement::Outcome;
use turnscope_core::request::Fingerprint;
use turnscope_core::run::Run;

/// One configuration's trials.
pub struct Evaluation {
    /// What `--baseline` and `--candidate` choose it by.
    pub name: String,
    pub trials: Vec<Trial>,
    pub planned: Planned,
    /// Spend that belongs to no trial.
    pub unattributed: Option<Run>,
    /// By scorer, where the harness records how it was set.
    pub scorer_options: BTreeMap<String, serde_json::Value>,
}

/// What was meant to run, whether or not it did: trials 1 to `trials` of each task.
#[derive(Default)]
pub struct Planned {
    pub tasks: Vec<String>,
    pub trials: u64,
}

pub struct Trial {
    pub task: String,
    pub trial: String,
    pub fingerprint: Fingerprint,
    pub status: Status,
    /// By scorer. Empty when the trial was not scored.
    pub scores: Vec<(String, Score)>,
    pub duration_ms: Option<f64>,
    /// The harness's own figure for the agent's calls.
    pub claimed_usd: Option<Decimal>,
    /// False if the run holds less than the trial takes: an attempt's calls were lost, or replayed
    /// from a cache.
    pub is_whole: bool,
    pub run: Run,
}

#[derive(Clone, Debug)]
pub enum Score {
    /// From 0 for a failure to 1 for a pass, on most scales.
    Number(f64),
    /// The harness itself calls it a pass. Only a threshold holds it to its number too.
    PassedWith(f64),
    Unknown,
}

impl Score {
    /// The usual spellings of pass and fail. `None` for any other word.
    pub(crate) fn of_word(word: &str) -> Option<Self> {
        Some(match word.trim().to_lowercase().as_str() {
            "pass" | "passed" | "true" | "yes" | "y" | "t" | "c" | "correct" | "ok" | "success"
            | "succeeded" | "resolved" | "solved" | "✓" | "✔" | "✅" => Self::Number(1.0),
            "fail" | "failed" | "false" | "no" | "n" | "f" | "i" | "incorrect" | "failure"
            | "unresolved" | "unsolved" | "✗" | "✘" | "❌" => Self::Number(0.0),
            "" | "unknown" | "null" | "none" | "na" | "n/a" | "#n/a" | "nan" | "-" | "?"
            | "error" => Self::Unknown,
            number => Self::Number(
                number.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite())?,
            ),
        })
    }

    /// Without a threshold only 0 and 1 are plain, and any other number is returned as the error.
    pub fn outcome(&self, threshold: Option<f64>) -> Result<Outcome, f64> {
        match (self, threshold) {
            (Self::Unknown, _) => Ok(Outcome::Unknown),
            (&Self::Number(score), None) if score != 0.0 && score != 1.0 => Err(score),
            (Self::PassedWith(_), None) => Ok(Outcome::Passed),
            (&Self::Number(score) | &Self::PassedWith(score), _) => {
                Ok(if score >= threshold.unwrap_or(1.0) {
                    Outcome::Passed
                } else {
                    Outcome::Failed
                })
            }
        }
    }
}

impl Trial {
    /// It may have been tried before, with tokens and time that its record lacks.
    pub(crate) fn hide_earlier_attempts(&mut self) {
        self.is_whole = false;
        self.duration_ms = None;
    }
}
