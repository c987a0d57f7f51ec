//! Writes plans for `study run`, whose agents are shell scripts.

use std::process::{Child, Command, Stdio};
use std::time::Duration;

use itertools::Itertools;
use serde_json::{Value, json};

use crate::Home;

pub const RUN: &str = "study run plan.toml --check";
pub const RUN_STATISTICAL: &str =
    "study run plan.toml --check --gate statistical --max-pass-drop-pct 10 --jobs 4";
pub const PAUSE_ONCE: &str = "; [ -e paused ] || { echo > paused; sleep 30; }";

pub fn writes(usage: Value) -> String {
    format!("echo '{usage}' > \"$TURNSCOPE_USAGE_FILE\"")
}

pub fn uses(tokens: u64) -> String {
    writes(json!({"input_tokens": tokens}))
}

/// It also counts its starts.
pub fn costs(usd: f64) -> String {
    let cost = json!({
        "lower": usd,
        "upper": usd,
        "currency": "USD",
        "basis": "reported",
        "assumptions_id": "own",
    });
    format!("echo >> started.log; {}", writes(json!({"input_tokens": 1, "cost": cost})))
}

pub struct Plan<'a> {
    pub baseline: &'a str,
    pub candidate: &'a str,
    pub evaluator: &'a str,
    pub tasks: usize,
    pub timeout_seconds: f64,
    pub objective: &'a str,
    pub more: &'a str,
}

pub fn plan<'a>(baseline: &'a str, candidate: &'a str) -> Plan<'a> {
    Plan {
        baseline,
        candidate,
        evaluator: "true",
        tasks: 3,
        timeout_seconds: 60.0,
        objective: "input_tokens",
        more: "",
    }
}

impl Plan<'_> {
    pub fn text(&self) -> String {
        let Self { timeout_seconds, objective, more, .. } = self;
        let tasks =
            (1..=self.tasks).map(|number| format!("{{ text = 'task {number}' }}")).join(", ");
        let tables = [
            ("baseline", self.baseline),
            ("candidate", self.candidate),
            ("evaluator", self.evaluator),
        ];
        let tables = tables.iter().filter(|(_, script)| !script.is_empty());
        let tables = tables
            .map(|(name, script)| format!("[{name}]\ncommand = {}\n", json!(script)))
            .join("");
        format!(
            "timeout_seconds = {timeout_seconds}\nobjective = '{objective}'\ntasks = \
             [{tasks}]\n{more}\n{tables}"
        )
    }

    pub fn home(&self) -> Home {
        let home = Home::new();
        home.write("plan.toml", self.text());
        home
    }
}

impl Home {
    /// Starts the study, and returns once its agent has paused.
    pub fn start_until_paused(&self) -> Child {
        let study = self.command(RUN).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        eventually(|| self.0.path().join("paused").exists());
        study
    }

    pub fn stop_when_paused(&self, signal: &str) {
        let mut study = self.start_until_paused();
        self.shell(&format!("kill -{signal} {}", study.id()));
        study.wait().unwrap();
    }

    pub fn shell(&self, script: &str) -> String {
        let mut shell = Command::new("sh");
        let output = shell
            .args(["-ec", script])
            .current_dir(&self.0)
            .env("HOME", self.0.path())
            .env_remove("XDG_CACHE_HOME")
            .output()
            .unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn starts(&self) -> usize {
        self.read("started.log").len()
    }
}

#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    assert!((0..3000).any(|_| holds() || (std::thread::sleep(Duration::from_millis(10)), false).1));
}
