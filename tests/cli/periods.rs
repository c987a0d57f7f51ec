//! A period gives the same calls whichever files it passes over.

use std::time::{Duration, SystemTime};

use itertools::Itertools;
use serde_json::{Value, json};

use crate::agent::{Agent, DAY, NOVEMBER, USUAL};
use crate::{Home, assert_has, at};

const OCTOBER: i64 = NOVEMBER - 30 * DAY;

impl Home {
    pub fn date_back(&self, name: &str, second: i64) {
        let file = std::fs::File::options().append(true).open(self.0.path().join(name)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(second as u64)).unwrap();
    }
}

#[test]
fn a_period_passes_over_old_files_but_not_those_that_a_session_states_totals_for() {
    let home = Home::new();
    home.write(".claude/projects/blog/old.jsonl", "{\"type\":\"assistant\",\"message\":{}}\n");
    home.date_back(".claude/projects/blog/old.jsonl", OCTOBER);
    let mut subagent = Agent::new(1, OCTOBER, USUAL);
    subagent.subagent = Some("a1");
    home.date_back(&subagent.read("a", 10).save(&home), OCTOBER + 60);
    let mut main = Agent::new(1, OCTOBER, USUAL);
    main.read("a", 10).pause(31 * DAY).read("b", 10);
    let written = 15_000 * 2 + main.cached;
    let totals = json!({
        "inputTokens": 0,
        "outputTokens": 450,
        "cacheReadInputTokens": 0,
        "cacheCreationInputTokens": written,
    });
    main.line(json!({"type": "cost-state", "modelUsage": {"claude-opus-4-8": totals}})).save(&home);
    let wanted = json!({"model_calls": 1, "usage": {"output_tokens": {"total": 150}}});
    assert_has(at(&home.json("usage --since 2026-11"), "/totals"), wanted);
}

#[test]
fn a_report_has_its_whole_run_whatever_the_period() {
    let home = Home::new();
    let mut subagent = Agent::new(1, OCTOBER, USUAL);
    subagent.subagent = Some("a1");
    home.date_back(&subagent.read("a", 10).save(&home), OCTOBER + 60);
    Agent::new(1, OCTOBER, USUAL).read("a", 10).pause(31 * DAY).read("b", 10).save(&home);
    assert_eq!(home.json("report --since 2026-11"), home.json("report"));
}

#[test]
fn steady_use_shows_no_change_between_periods_that_reach_up_to_today() {
    let home = Home::new();
    let today = jiff::Timestamp::now().as_second() / DAY * DAY;
    for days_ago in 0..20 {
        Agent::new(days_ago, today - days_ago as i64 * DAY, USUAL).read("a", 10).save(&home);
    }
    for sides in ["14d..7d 7d", "--at 3d --until 2099-01", "--at yesterday", "--at today"] {
        let diff = home.json(&format!("diff {sides}"));
        assert_eq!(at(&diff, "/before/runs"), at(&diff, "/after/runs"), "{sides}");
    }
    assert_eq!(at(&home.json("diff 14d..7d 7d --since 10d"), "/before/runs"), 3);
    assert!(home.run("diff --at today").contains("so far"));
    assert!(home.exits(2, "usage --since 2026-11-03T15:00").contains("give a day"));
}

#[test]
fn a_period_reads_the_old_log_that_a_codex_fork_replays() {
    let home = Home::new();
    let [old, new] = ["1", "2"].map(|digit| format!("0000000{digit}-0000-4000-8000-000000000000"));
    let log = |day: &str, meta: Value, inputs: &[u64]| {
        let line = |kind, payload| {
            json!({
                "timestamp": format!("{day}T09:00:00Z"),
                "type": kind,
                "payload": payload,
            })
        };
        let counts = inputs.iter().scan(0, |running, &input| {
            *running += input;
            let usage = |input| json!({"input_tokens": input, "output_tokens": 0});
            let info =
                json!({"total_token_usage": usage(*running), "last_token_usage": usage(input)});
            Some(line("event_msg", json!({"type": "token_count", "info": info})))
        });
        let turn = line("turn_context", json!({"turn_id": "t1", "model": "gpt-5.4"}));
        [line("session_meta", meta), turn]
            .into_iter()
            .chain(counts)
            .map(|line| format!("{line}\n"))
            .join("")
    };
    let clone =
        |id: &str, folder, url| json!({"id": id, "cwd": folder, "git": {"repository_url": url}});
    let mut fork = clone(&new, "/work/shop-2", "git@example.com:team/shop.git");
    fork["forked_from_id"] = json!(old);
    home.write(
        &format!(".codex/sessions/rollout-{new}.jsonl"),
        log("2026-11-02", fork, &[1000, 2000]),
    );
    for name in [format!("rollout-{old}"), "renamed".into()] {
        let name = format!(".codex/sessions/{name}.jsonl");
        home.write(
            &name,
            log("2026-10-03", clone(&old, "/work/shop", "https://example.com/team/shop"), &[1000]),
        );
        home.date_back(&name, OCTOBER + DAY);
        assert_eq!(
            at(&home.json("usage --since 2026-11"), "/totals/usage/input_tokens/total"),
            2000
        );
        for clone in ["shop", "shop-2"] {
            let report = home.json(&format!("usage --since 2026-11 --project {clone}"));
            assert_eq!(at(&report, "/totals/model_calls"), 1);
        }
        let one_project = json!([{"key": {"project": "/work/shop"}, "model_calls": 2}]);
        assert_has(at(&home.json("usage --by project"), "/groups"), one_project);
        std::fs::remove_file(home.0.path().join(name)).unwrap();
    }
}
