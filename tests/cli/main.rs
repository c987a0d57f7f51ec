//! The binary, as its users run it. Each test has an empty home of its own.

mod agent;
mod answers;
mod cases;
mod contract;
mod copies;
mod damage;
mod gaps;
#[cfg(unix)]
mod gate;
mod gate_imports;
#[cfg(unix)]
mod gate_telemetry;
#[cfg(unix)]
mod gate_worktrees;
mod identity;
mod ledger;
mod notes;
mod now;
mod periods;
mod places;
#[cfg(unix)]
mod plans;
mod privacy;
mod profile;
mod rates;
mod replays;
mod report;
mod service;
mod snapshots;
mod statistics;
mod stored;
mod tolerance;
mod workflow;

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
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
        command
            .current_dir(&self.0)
            .env_clear()
            .envs(std::env::var("SYSTEMROOT").map(|root| ("SYSTEMROOT", root)));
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
        let mut process = self
            .command(&format!("serve --listen 127.0.0.1:0 {flags}"))
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let line =
            BufReader::new(process.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
        Server { address: line.split_once("http://").unwrap().1.into(), process }
    }
}

/// A server that gives every request one reply, and keeps all the bytes that it was sent.
struct StandIn {
    address: String,
    requests: std::sync::mpsc::Receiver<String>,
}

impl StandIn {
    fn new(status: u16, body: String) -> Self {
        let (listener, (sender, requests)) =
            (TcpListener::bind("127.0.0.1:0").unwrap(), std::sync::mpsc::channel());
        let address = listener.local_addr().unwrap().to_string();
        std::thread::spawn(move || {
            for stream in listener.incoming() {
                let mut stream = BufReader::new(stream.unwrap());
                let mut request = String::new();
                while stream.read_line(&mut request).unwrap() > "\r\n".len() {}
                let length = request
                    .lines()
                    .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
                sender.send(request).unwrap();
                let head = format!(
                    "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}",
                    body.len()
                );
                write!(stream.get_mut(), "{head}\r\n\r\n{body}").unwrap();
            }
        });
        Self { address, requests }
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

/// The value at a JSON pointer. Unlike an index, it fails where the field is missing, so null
/// cannot pass for that.
#[track_caller]
fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or_else(|| panic!("there is no {pointer} in {value}"))
}

/// Where `found` departs from `wanted`. Its objects may have more keys, and its lists must match
/// item by item.
fn differences(wanted: &Value, found: Option<&Value>, path: &str) -> Vec<String> {
    match (wanted, found) {
        (Value::Object(fields), Some(found @ Value::Object(_))) => fields
            .iter()
            .flat_map(|(key, value)| differences(value, found.get(key), &format!("{path}/{key}")))
            .collect(),
        (Value::Array(items), Some(Value::Array(found))) if items.len() == found.len() => {
            let pairs = items.iter().zip(found).enumerate();
            pairs
                .flat_map(|(index, (item, found))| {
                    differences(item, Some(found), &format!("{path}/{index}"))
                })
                .collect()
        }
        (Value::Number(a), Some(Value::Number(b)))
            if is_close(a.as_f64().unwrap(), b.as_f64().unwrap()) =>
        {
            Vec::new()
        }
        _ if Some(wanted) == found => Vec::new(),
        _ => vec![format!(
            "{path}: wanted {wanted}, found {}",
            found.map_or("nothing".into(), Value::to_string)
        )],
    }
}

fn is_close(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-12 * a.abs()
}

#[track_caller]
fn assert_has(found: &Value, wanted: Value) {
    assert_eq!(differences(&wanted, Some(found), ""), Vec::<String>::new());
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
        self.text += &format!(
            "{}\n",
            json!({"type": kind, "sessionId": "s", "timestamp": at, "message": message})
        );
        self
    }

    /// A call with 100 tokens of output, which reads a file if one is named.
    fn call(&mut self, read: u64, write: u64, file: Option<&str>) -> &mut Self {
        self.calls += 1;
        let id = format!("msg_{}", self.calls);
        let content = Vec::from_iter(file.map(|file| {
            json!({
                "type": "tool_use",
                "id": id,
                "name": "Read",
                "input": {"file_path": file},
            })
        }));
        let usage = json!({"input_tokens": 0, "output_tokens": 100, "cache_read_input_tokens": read,
        "cache_creation_input_tokens": write,
        "cache_creation": {
            "ephemeral_5m_input_tokens": write,
            "ephemeral_1h_input_tokens": 0,
        }});
        self.line(
            "assistant",
            json!({
                "id": id,
                "model": self.model,
                "stop_reason": "end_turn",
                "content": content,
                "usage": usage,
            }),
        );
        match file {
            Some(file) => self.line(
                "user",
                json!({
                    "content": [{
                        "type": "tool_result",
                        "tool_use_id": id,
                        "content": file.repeat(16_000),
                    }]
                }),
            ),
            None => self,
        }
    }
}
