//! What `sync` keeps when files come one at a time.

use serde_json::{Value, json};

use crate::{Home, Log};

fn figures(home: &Home, source: &str) -> (Value, Value) {
    let mut usage = home.json(&format!("usage --by run,agent --rates list {source}"));
    (usage["totals"].take(), usage["groups"].take())
}

/// The log events of session `s`.
fn telemetry(calls: usize) -> String {
    let event = |number: usize| {
        let attributes = [("session.id", "s"), ("request_id", &format!("msg_{number}")), ("input_tokens", "7")];
        let attributes = attributes.map(|(key, value)| json!({"key": key, "value": {"stringValue": value}}));
        json!({"eventName": "claude_code.api_request", "attributes": attributes})
    };
    json!({"resourceLogs": [{"scopeLogs": [{"logRecords": (1..=calls).map(event).collect::<Value>()}]}]}).to_string()
}

#[test]
fn the_fuller_of_a_log_and_its_telemetry_counts_whichever_grew_last() {
    let (home, mut log) = (Home::new(), Log::new());
    for (logged, told, counted_input) in [(1, 2, 14), (2, 2, 200), (2, 3, 21), (4, 3, 400)] {
        while log.calls < logged {
            log.call(0, 100, None);
        }
        home.write("logs/s.jsonl", &log.text);
        home.write("logs/export.json", telemetry(told));
        home.run("sync logs --ledger l.db");
        let (totals, groups) = figures(&home, "--ledger l.db");
        assert_eq!(totals["usage"]["input_tokens"]["total"], counted_input);
        assert_eq!((totals, groups), figures(&home, "logs"));
    }
}

#[test]
fn a_deep_subagent_that_goes_on_alone_stays_in_its_run() {
    let home = Home::new();
    let thread = |level: usize, calls: usize| {
        let parent = level.checked_sub(1).map(|above| format!("t{above}"));
        let meta = json!({"type": "session_meta", "payload": {"id": format!("t{level}"), "parent_thread_id": parent}});
        let call =
            |number| json!({"type": "token_usage_record", "payload": {"response_id": format!("{level}-{number}")}});
        let lines: String = [meta].into_iter().chain((0..calls).map(call)).map(|line| format!("{line}\n")).collect();
        home.write(&format!("logs/rollout-t{level}.jsonl"), lines);
    };
    (0..12).for_each(|level| thread(level, 1));
    home.run("sync logs --ledger l.db");
    thread(11, 2);
    home.run("sync logs --ledger l.db");
    let (totals, groups) = figures(&home, "--ledger l.db");
    assert_eq!((&groups[0]["key"]["run"], &groups[0]["model_calls"]), (&json!("t0"), &json!(13)));
    assert_eq!((totals, groups), figures(&home, "logs"));
}

#[test]
fn files_that_a_format_passed_over_are_read_by_the_next_sync() {
    let home = Home::new();
    home.run("sync @/tests/fixtures/logs --format codex --ledger l.db");
    assert_eq!(figures(&home, "--ledger l.db"), figures(&home, "@/tests/fixtures/logs/codex.jsonl"));
    home.run("sync @/tests/fixtures/logs --ledger l.db");
    assert_eq!(figures(&home, "--ledger l.db"), figures(&home, "@/tests/fixtures/logs"));
}
