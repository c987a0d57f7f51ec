//! The binary, as its users run it. Each test has an empty home of its own.

mod copies;
mod damage;
mod ledger;
mod privacy;
mod report;
mod service;
mod stored;
mod workflow;

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Home(TempDir);

impl Home {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// In `line`, `@/` is the project's root.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_turnscope"));
        command.args(line.split_whitespace().map(|word| word.replace("@/", &format!("{ROOT}/"))));
        command.current_dir(&self.0).env_clear().envs(std::env::var("SYSTEMROOT").map(|root| ("SYSTEMROOT", root)));
        command.env("HOME", self.0.path()).env("USERPROFILE", self.0.path()).env("TZ", "UTC");
        command
    }

    /// All that the command printed.
    #[track_caller]
    fn exits(&self, code: i32, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}\n{printed}");
        printed
    }

    #[track_caller]
    fn run(&self, line: &str) -> String {
        self.exits(0, line)
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        let printed = self.run(&format!("{line} --json"));
        serde_json::Deserializer::from_str(&printed).into_iter().next().unwrap().unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.0.path().join(name)).unwrap()).into()
    }

    fn serve(&self, flags: &str) -> Server {
        let mut process =
            self.command(&format!("serve --listen 127.0.0.1:0 {flags}")).stderr(Stdio::piped()).spawn().unwrap();
        let line = BufReader::new(process.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Server { address: line.split_once("http://").unwrap().1.into(), process }
    }
}

struct Server {
    address: String,
    process: Child,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

fn project_file(name: &str) -> String {
    fs::read_to_string(format!("{ROOT}/{name}")).unwrap()
}

/// Writes a Claude Code log.
#[derive(Clone)]
struct Log {
    text: String,
    model: &'static str,
    calls: usize,
    second: i64,
}

impl Log {
    fn new() -> Self {
        Self { text: String::new(), model: "claude-sonnet-4-5", calls: 0, second: 1_788_000_000 }
    }

    fn line(&mut self, kind: &str, message: Value) -> &mut Self {
        self.second += 1;
        let at = jiff::Timestamp::from_second(self.second).unwrap();
        self.text += &format!("{}\n", json!({"type": kind, "sessionId": "s", "timestamp": at, "message": message}));
        self
    }

    /// A call with 100 tokens of output, which reads a file if one is named.
    fn call(&mut self, read: u64, write: u64, file: Option<&str>) -> &mut Self {
        self.calls += 1;
        let id = format!("msg_{}", self.calls);
        let content = Vec::from_iter(
            file.map(|file| json!({"type": "tool_use", "id": id, "name": "Read", "input": {"file_path": file}})),
        );
        let usage = json!({"input_tokens": 0, "output_tokens": 100, "cache_read_input_tokens": read,
                           "cache_creation_input_tokens": write,
                           "cache_creation": {"ephemeral_5m_input_tokens": write, "ephemeral_1h_input_tokens": 0}});
        self.line(
            "assistant",
            json!({"id": id, "model": self.model, "stop_reason": "end_turn", "content": content, "usage": usage}),
        );
        match file {
            Some(file) => {
                self.line("user", json!({"content": [{"type": "tool_result", "tool_use_id": id, "content": file}]}))
            }
            None => self,
        }
    }
}
