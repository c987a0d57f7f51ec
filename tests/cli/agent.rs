//! Plays Claude Code against a provider with a real cache, and writes the log. The same seed gives
//! the same work under any settings, so a change can really be made.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::Home;

/// 2026-11-02 09:00 UTC.
pub const NOVEMBER: i64 = 1_793_610_000;
pub const DAY: i64 = 86_400;
const START_TOKENS: u64 = 15_000;

#[derive(Clone, Copy)]
pub struct Settings {
    pub model: &'static str,
    /// `None` switches caching off.
    pub cache_seconds: Option<i64>,
    pub compact_at: u64,
    pub starts_afresh: bool,
    /// Its replies are logged with their final counts.
    pub logs_final_counts: bool,
}

pub const USUAL: Settings = Settings {
    model: "claude-opus-4-8",
    cache_seconds: Some(300),
    compact_at: u64::MAX,
    starts_afresh: false,
    logs_final_counts: true,
};

pub struct Agent {
    pub id: String,
    pub folder: &'static str,
    pub subagent: Option<&'static str>,
    pub settings: Settings,
    pub second: i64,
    /// The next call's input, and how much of that the provider has cached.
    pub size: u64,
    pub cached: u64,
    pub output: u64,
    cached_at: i64,
    calls: usize,
    /// For what differs between one setting and another.
    luck: Rng,
    lines: String,
}

/// Of 3.3 bytes a token.
pub fn text(tokens: u64, seed: impl std::fmt::Display) -> String {
    format!("{seed} ")
        .chars()
        .chain(std::iter::repeat('x'))
        .take(tokens as usize * 33 / 10)
        .collect()
}

impl Agent {
    pub fn new(number: u64, second: i64, settings: Settings) -> Self {
        Self {
            id: format!("{:08x}-0000-4000-8000-000000000000", 0xa000_0000 + number * 0x1_0101),
            folder: "/home/dev/shop",
            subagent: None,
            settings,
            second,
            size: START_TOKENS,
            cached: 0,
            output: 0,
            cached_at: second,
            calls: 0,
            luck: Rng::with_seed(number),
            lines: String::new(),
        }
    }

    pub fn line(&mut self, mut record: Value) -> &mut Self {
        record["sessionId"] = json!(self.id);
        record["timestamp"] = json!(jiff::Timestamp::from_second(self.second).unwrap());
        record["cwd"] = json!(self.folder);
        record["agentId"] = json!(self.subagent);
        self.lines += &format!("{record}\n");
        self
    }

    pub fn prompt(&mut self, words: &str) -> &mut Self {
        self.size += words.len() as u64 / 3;
        self.line(json!({"type": "user", "message": {"content": words}}))
    }

    pub fn attach(&mut self, attachment: Value, tokens: u64) -> &mut Self {
        self.size += tokens;
        self.line(json!({"type": "attachment", "attachment": attachment}))
    }

    pub fn pause(&mut self, seconds: i64) -> &mut Self {
        self.second += seconds;
        if self.settings.starts_afresh && seconds > 3600 && self.size > 70_000 {
            self.restart();
        }
        self
    }

    fn usage(&mut self, output: u64) -> Value {
        let lifetime = self.settings.cache_seconds;
        let is_warm = lifetime.is_some_and(|seconds| self.second - self.cached_at <= seconds);
        let read = if is_warm { self.cached.min(self.size) } else { 0 };
        let written = if lifetime.is_some() { self.size - read } else { 0 };
        let for_an_hour = if lifetime == Some(3600) { written } else { 0 };
        (self.cached, self.cached_at) = (read + written, self.second);
        self.calls += 1;
        self.output += output;
        json!({
            "input_tokens": self.size - read - written,
            "output_tokens": if self.settings.logs_final_counts { output } else { 2 },
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation": {
                "ephemeral_5m_input_tokens": written - for_an_hour,
                "ephemeral_1h_input_tokens": for_an_hour,
            },
        })
    }

    /// A reply that uses a tool, and its result.
    pub fn uses(&mut self, tool: &str, input: Value, output: u64, result: Value) -> &mut Self {
        self.second += 5;
        let usage = self.usage(output);
        let id = format!("msg_{}_{}_{}", self.id, self.subagent.unwrap_or("main"), self.calls);
        let said = text(output.saturating_sub(45), &id);
        let content = json!([
            {"type": "text", "text": said},
            {"type": "tool_use", "id": id, "name": tool, "input": input},
        ]);
        let stop = self.settings.logs_final_counts.then_some("tool_use");
        let model = self.settings.model;
        let reply = json!({
            "id": id,
            "model": model,
            "stop_reason": stop,
            "content": content,
            "usage": usage,
        });
        let mut block = result;
        self.size += output + block["content"].as_str().unwrap_or_default().len() as u64 * 10 / 33;
        block["type"] = json!("tool_result");
        block["tool_use_id"] = json!(id);
        self.line(json!({"type": "assistant", "message": reply}));
        self.line(json!({"type": "user", "message": {"content": [block]}}))
    }

    pub fn read(&mut self, file: &str, tokens: u64) -> &mut Self {
        let path = format!("{}/{file}", self.folder);
        self.uses("Read", json!({"file_path": path}), 150, json!({"content": text(tokens, file)}))
    }

    /// Calls that each read a small file of their own.
    pub fn work(&mut self, calls: usize, dice: &mut Rng) -> &mut Self {
        for _ in 0..calls {
            if self.size > self.settings.compact_at {
                self.compact();
            }
            let input = json!({"file_path": format!("src/{}.rs", dice.u64(0..1 << 30))});
            let result = json!({"content": text(dice.u64(100..2400), dice.u64(..))});
            self.uses("Read", input, dice.u64(80..1200), result);
        }
        self
    }

    fn compact(&mut self) {
        let model = self.settings.model;
        let sent = json!({"type": "model_call", "source": "compact", "sent": {"model": model}});
        let summary = self.luck.u64(3000..7000);
        let usage = self.usage(summary);
        let came = json!({"usage": usage, "requestId": format!("req_{}_{}", self.id, self.calls)});
        self.attach(sent, 0)
            .attach(json!({"type": "model_call", "source": "compact", "came": came}), 0);
        self.restart();
    }

    /// The context begins anew, and some files are read again.
    fn restart(&mut self) {
        self.line(json!({"type": "system", "subtype": "compact_boundary"}));
        self.size = START_TOKENS + self.luck.u64(8000..22_000);
        self.cached = self.cached.min(START_TOKENS);
        for file in 0..self.luck.u64(1..6) {
            let tokens = self.luck.u64(1000..7000);
            self.read(&format!("again-{file}.rs"), tokens);
        }
    }

    /// Returns the file's name.
    pub fn save(&self, home: &Home) -> String {
        let subagent = self.subagent.map(|id| format!("/subagents/agent-{id}")).unwrap_or_default();
        let name = format!(".claude/projects/shop/{}{subagent}.jsonl", self.id);
        home.write(&name, &self.lines);
        name
    }
}
