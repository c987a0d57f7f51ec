//! What real logs do that could put the blame on the wrong item.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::agent::{Agent, NOVEMBER, Settings, USUAL, text};
use crate::{Home, assert_has, at};

fn report(agent: &Agent) -> Value {
    let home = Home::new();
    home.json(&format!("report {}", agent.save(&home)))
}

/// Of the items whose path goes on so after the thread.
fn tokens(report: &Value, path: &[&str]) -> u64 {
    let items = at(report, "/profile/items").as_array().unwrap().iter();
    let fits =
        |item: &&Value| path.iter().zip(1..).all(|(step, place)| item["path"][place] == *step);
    items.filter(fits).map(|item| item["tokens"].as_u64().unwrap()).sum()
}

#[track_caller]
fn assert_near(found: u64, wanted: u64, share: f64) {
    assert!(found.abs_diff(wanted) as f64 <= wanted as f64 * share, "{found} is not {wanted}");
}

fn agent() -> Agent {
    Agent::new(1, NOVEMBER, USUAL)
}

#[test]
fn growth_that_a_result_cannot_hold_is_an_item_of_its_own() {
    let mut agent = agent();
    agent.read("tiny", 70).size += 130_000;
    let report = report(agent.work(3, &mut Rng::with_seed(1)));
    assert_near(tokens(&report, &["tool_result", "Read", "tiny"]), 3 * 70, 0.1);
    assert_near(tokens(&report, &["unexplained_growth"]), 3 * 130_000, 0.001);
}

#[test]
fn a_dip_or_a_spike_of_one_call_moves_nothing_onto_the_results_around_it() {
    for change in [-30_000, 9000] {
        let mut agent = agent();
        agent.read("large", 40_000).read("before", 5000);
        agent.size = agent.size.saturating_add_signed(change);
        agent.read("after", 3000);
        agent.size = agent.size.saturating_add_signed(-change);
        let report = report(agent.work(20, &mut Rng::with_seed(1)));
        assert_near(tokens(&report, &["tool_result", "Read", "before"]), 21 * 5000, 0.06);
        assert_near(tokens(&report, &["tool_result", "Read", "after"]), 20 * 3000, 0.02);
        assert_eq!(tokens(&report, &["shrunk_context"]), 0);
    }
}

#[test]
fn a_small_shrink_and_a_compaction_leave_the_start_what_it_was() {
    let mut agent = Agent::new(1, NOVEMBER, Settings { compact_at: 60_000, ..USUAL });
    agent.read("a", 40).size = 14_700;
    let report = report(agent.work(40, &mut Rng::with_seed(1)));
    let calls = at(&report, "/calls").as_array().unwrap().iter();
    let continuing = calls.filter(|call| call["purpose"] == "task").count() as u64;
    assert_near(tokens(&report, &["start"]), continuing * 15_000, 0.04);
    assert!(tokens(&report, &["summary"]) > 0);
}

#[test]
fn replies_without_a_final_count_are_sized_by_their_bytes_and_enter_no_total() {
    let play = |logs_final_counts| {
        let mut agent = Agent::new(1, NOVEMBER, Settings { logs_final_counts, ..USUAL });
        agent.work(30, &mut Rng::with_seed(1));
        (report(&agent), agent.output)
    };
    let ((whole, output), (cut, _)) = (play(true), play(false));
    assert_near(tokens(&cut, &["tool_result"]), tokens(&whole, &["tool_result"]), 0.02);
    assert_near(at(&cut, "/estimate/output_tokens").as_u64().unwrap(), output, 0.02);
    assert_has(
        &cut,
        json!({"accounting": {"usage": {"output_tokens": {"known": 60, "total": null}}}}),
    );
    assert_eq!(at(&whole, "/estimate"), &Value::Null);
}

#[test]
fn the_start_and_the_replies_are_opened() {
    let mut agent = agent();
    let hook = json!({
        "type": "hook_additional_context",
        "hookName": "SessionStart",
        "content": [text(900, "")],
    });
    let memory =
        json!({"path": "/home/dev/shop/web/CLAUDE.md", "content": {"content": text(2000, "")}});
    agent
        .attach(json!({"type": "skill_listing", "content": text(3000, "")}), 3000)
        .attach(hook, 900);
    agent
        .prompt(&text(500, "Go"))
        .uses("Write", json!({"content": text(4000, "")}), 45, json!({"content": ""}))
        .size += 4000;
    agent.attach(
        json!({"type": "nested_memory", "path": memory["path"], "content": memory["content"]}),
        2000,
    );
    let report = report(agent.work(1, &mut Rng::with_seed(1)));

    assert_near(tokens(&report, &["start", "skills"]), 2 * 3000, 0.05);
    assert_near(tokens(&report, &["start", "hook", "SessionStart"]), 2 * 900, 0.05);
    assert_near(tokens(&report, &["start", "first_message"]), 2 * 500, 0.05);
    assert_near(tokens(&report, &["reply", "arguments", "Write"]), 4000, 0.05);
    assert_near(tokens(&report, &["injected", "instructions", "web/CLAUDE.md"]), 2000, 0.05);
}

#[test]
fn a_miss_names_the_tools_that_were_loaded_and_both_models_of_a_switch() {
    let mut agent = agent();
    agent
        .uses("ToolSearch", json!({"query": "select:WebFetch"}), 80, json!({"content": []}))
        .cached = 0;
    agent.read("a", 10).cached = 0;
    agent.settings.model = "claude-haiku-4-5";
    let switch = json!({
        "cause": "model_changed",
        "earlier_model": "claude-opus-4-8",
        "model": "claude-haiku-4-5",
    });
    let misses = json!([{"cause": "tools_loaded", "at": "2026-11-02T09:00:10Z"}, switch]);
    assert_has(&report(agent.read("b", 10)), json!({"cache_misses": misses}));
}

#[test]
fn only_the_time_before_a_prompt_is_waiting() {
    let mut agent = agent();
    agent.prompt("Go").read("a", 10).pause(600).prompt("And now").read("b", 10);
    agent.pause(900).attach(json!({"type": "reminder", "text": "Go on"}), 5).read("c", 10);
    assert_eq!(at(&report(&agent), "/accounting/timing/busy_ms/wait"), 600_000);
}

#[test]
fn a_fork_begins_with_history_and_no_start() {
    let mut agent = agent();
    agent.subagent = Some("a1");
    agent.size = 90_000;
    let report = report(agent.line(json!({"type": "fork-context-ref"})).read("a", 10));
    assert_eq!([tokens(&report, &["history"]), tokens(&report, &["start"])], [90_000, 0]);
}

#[test]
fn commands_are_named_inside_scripts_and_text() {
    let home = Home::new();
    let scripts = [
        (r#"const r = await tools.exec_command({"cmd":"cat \"a b\""});"#, "cat \"a b\""),
        ("await tools.shell_command({command: 'rg x', workdir: '.'})", "rg x"),
        ("const cmd = `make all`; await tools.exec_command({cmd})", "make all"),
        (r#"const p = "*** Update File: a.rs\n@@"; await tools.apply_patch(p)"#, "a.rs"),
    ];
    for (script, target) in scripts {
        let call =
            json!({"type": "custom_tool_call", "name": "exec", "call_id": "c", "input": script});
        let usage = json!({"response_id": "r", "usage": {"input_tokens": 9, "output_tokens": 9}});
        let [call, usage] = [("response_item", call), ("token_usage_record", usage)]
            .map(|(kind, payload)| json!({"type": kind, "payload": payload}));
        home.write("codex.jsonl", format!("{call}\n{usage}\n"));
        assert_eq!(at(&home.json("report codex.jsonl"), "/calls/0/tools/0/target"), target);
    }
    let reply = |input| {
        let usage = json!({"prompt_tokens": input, "completion_tokens": 20});
        json!({
            "role": "assistant",
            "content": "Look.\n```bash\ncat cart.py\n```",
            "extra": {"response": {"usage": usage}},
        })
    };
    let result = json!({"role": "user", "content": text(3000, "<returncode>0</returncode>")});
    let messages = [json!({"role": "user", "content": "Fix it"}), reply(500), result, reply(3520)];
    home.write(
        "run.traj.json",
        json!({"trajectory_format": "1", "messages": messages}).to_string(),
    );
    assert_eq!(
        tokens(&home.json("report run.traj.json"), &["tool_result", "bash", "cat cart.py"]),
        3000
    );
}

#[test]
fn a_timestamp_in_a_system_prompt_is_found_and_placed() {
    let span = |call: u64| {
        let system = format!("{} It is 09:0{call}. {}", text(300, "a"), text(5000, "b"));
        let messages =
            json!([{"role": "system", "content": system}, {"role": "user", "content": "Hello"}]);
        let attributes = [
            ("gen_ai.operation.name", "chat".into()),
            ("gen_ai.provider.name", "openai".into()),
            ("gen_ai.request.model", "gpt-5.4".into()),
            ("gen_ai.input.messages", messages.to_string()),
            ("gen_ai.usage.input_tokens", (5400 + 100 * call).to_string()),
            ("gen_ai.usage.output_tokens", "50".into()),
            ("gen_ai.usage.cache_read.input_tokens", "0".into()),
        ];
        let attributes = attributes
            .map(|(key, value): (_, String)| json!({"key": key, "value": {"stringValue": value}}));
        let start = format!("179361000{call}000000000");
        json!({
            "traceId": "a1",
            "spanId": format!("0{call}"),
            "startTimeUnixNano": start,
            "endTimeUnixNano": start,
            "attributes": attributes,
        })
    };
    let home = Home::new();
    let spans: Vec<_> = (1..6).map(span).collect();
    home.write(
        "traces.json",
        json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).to_string(),
    );
    let report = home.json("advise traces.json");
    assert_has(
        at(&report, "/advice/0"),
        json!({"kind": "cache_unused", "at_stake": {"tokens": 22_600}}),
    );
    let bytes = at(&report, "/advice/0/evidence/0/differs_in_bytes");
    assert!((bytes["from"].as_u64()..bytes["until"].as_u64()).contains(&Some(1001)), "{bytes}");
}
