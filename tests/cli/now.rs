//! The status line, limits, budgets, watching and the config file.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::agent::{Agent, DAY, NOVEMBER, Settings, USUAL};
use crate::{Home, assert_has, at};

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn working(number: u64, second: i64, calls: usize) -> Agent {
    let mut agent = Agent::new(number, second, USUAL);
    agent.prompt("A secret prompt").work(calls, &mut Rng::with_seed(number));
    agent
}

impl Home {
    fn event(&self, agent: &Agent) -> Value {
        json!({"session_id": agent.id, "transcript_path": self.0.path().join(agent.save(self))})
    }

    fn status_line(&self, flags: &str, event: &Value) -> String {
        let mut command = self.command(&format!("statusline {flags}"));
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        write!(child.stdin.as_ref().unwrap(), "{event}").unwrap();
        let output = child.wait_with_output().unwrap();
        let line = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success() && line.lines().count() == 1, "{line}");
        line.trim_end().into()
    }

    fn status(&self, event: &Value) -> Value {
        serde_json::from_str(&self.status_line("--json", event)).unwrap()
    }

    fn configure(&self, text: &str) {
        for folder in [".config", "Library/Application Support"] {
            self.write(&format!("{folder}/turnscope/config.toml"), text);
        }
    }

    fn codex_log(&self, id: &str, meta: Value, second: i64, limits: Value) {
        let time = jiff::Timestamp::from_second(second).unwrap();
        let usage = json!({"input_tokens": 900, "cached_input_tokens": 0, "output_tokens": 9});
        let info = json!({"total_token_usage": usage, "last_token_usage": usage});
        let mut meta = meta;
        meta["id"] = json!(id);
        let records = [
            ("session_meta", meta),
            ("turn_context", json!({"turn_id": id, "model": "gpt-5.4"})),
            ("event_msg", json!({"type": "token_count", "info": info, "rate_limits": limits})),
        ];
        let line = |(kind, payload)| json!({"timestamp": time, "type": kind, "payload": payload});
        self.write(&format!(".codex/sessions/{id}.jsonl"), records.map(line).iter().join("\n"));
    }
}

#[test]
fn the_line_equals_a_full_read_with_old_subagents_and_keeps_no_content() {
    let home = Home::new();
    let mut subagent = Agent::new(1, now() - 3 * DAY, USUAL);
    subagent.subagent = Some("a1");
    home.date_back(&subagent.read("secret.rs", 20_000).save(&home), now() - 3 * DAY);
    let mut main = working(1, now() - 3 * DAY, 10);
    main.second = now();
    for step in 0..4 {
        let event = home.event(main.work(3, &mut Rng::with_seed(step)));
        working(2, now(), step as usize + 1).save(&home);
        let statuses = std::thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(|| home.status(&event))).map(|one| one.join().unwrap())
        });
        for status in statuses {
            assert_eq!(status["run"], home.json(&format!("usage --run {}", main.id))["totals"]);
            assert_eq!(status["today"], home.json("usage --since today")["totals"]);
        }
    }
    let kept = walkdir::WalkDir::new(home.0.path()).into_iter().flatten().filter(|entry| {
        entry.file_type().is_file() && entry.path().to_string_lossy().contains("bookmarks")
    });
    let kept = kept.map(|entry| entry.into_path()).collect_vec();
    assert!(!kept.is_empty());
    let before = home.status(&home.event(&main))["run"].clone();
    for path in kept {
        let mut bytes = std::fs::read(&path).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("secret"));
        bytes[99] ^= 1;
        std::fs::write(path, bytes).unwrap();
    }
    assert_eq!(home.status(&home.event(&main))["run"], before);
}

#[test]
fn a_long_history_is_not_listed_again_but_a_new_log_is_found() {
    let home = Home::new();
    for number in 100..620 {
        home.date_back(&working(number, NOVEMBER - 400 * DAY, 1).save(&home), NOVEMBER - 400 * DAY);
    }
    let mut own = working(1, now(), 1);
    let calls_today = |event: &Value| home.status(event)["today"]["model_calls"].clone();
    let event = home.event(&own);
    assert_eq!(calls_today(&event), 1);
    assert_eq!(calls_today(&home.event(own.read("a", 10))), 2);
    working(2, now(), 3).save(&home);
    assert_eq!(calls_today(&event), 5);
}

#[test]
fn it_warns_only_when_a_pause_is_about_to_cost_money_and_keeps_the_warning_in_any_width() {
    let line = |tokens, idle_seconds: i64, flags: &str| {
        let home = Home::new();
        let mut agent = Agent::new(1, now() - idle_seconds - 10, USUAL);
        home.status_line(flags, &home.event(agent.read("big", tokens).read("small", 10)))
    };
    assert!(!line(100_000, 10, "").contains('\x1b') && !line(1000, 250, "").contains('\x1b'));
    assert!(line(100_000, 230, "").contains("s, then +$0.66\x1b"));
    let narrow = line(100_000, 400, "--width 30");
    let plain = anstream::adapter::strip_str(&narrow).to_string();
    assert_eq!(plain, "run $0.73 · cache cold, +$0.66");
    assert_eq!(line(1000, 400, "--format {project}:{context}:{limits}"), "shop:16k:–");
    assert!(line(1000, 0, "--format {cost}").contains("there is no field `cost`"));
}

#[test]
fn the_cache_lasts_as_it_was_written_and_a_compaction_leaves_the_context_unknown() {
    let home = Home::new();
    let mut agent = Agent::new(1, now() - 600, Settings { cache_seconds: Some(3600), ..USUAL });
    let mut event = home.event(agent.read("a", 10));
    let status = home.status(&event);
    assert_has(&status, json!({"context_tokens": 15_000, "cache": {"cold_extra_cost": 0.1425}}));
    assert!(
        (2_700_000..3_010_000).contains(&at(&status, "/cache/expires_in_ms").as_u64().unwrap())
    );
    event["model"] = json!({"id": "claude-sonnet-4-6[1m]"});
    let switched = json!({"model": "claude-sonnet-4-6", "cache": {"expires_in_ms": 0}});
    assert_has(&home.status(&event), switched);
    agent.line(json!({"type": "system", "subtype": "compact_boundary"})).save(&home);
    assert_has(&home.json("statusline"), json!({"context_tokens": null}));
    agent.read("b", 10).save(&home);
    assert!(home.json("statusline")["context_tokens"].is_u64());
    event["context_window"] = json!({"current_usage": null});
    assert_has(&home.status(&event), json!({"context_tokens": null, "run": {"model_calls": 2}}));
}

#[test]
fn without_an_event_it_takes_the_latest_run_however_old() {
    let home = Home::new();
    assert_eq!(home.run("statusline --format {run}"), "–\n");
    home.date_back(&working(1, now() - 9 * DAY, 2).save(&home), now() - 9 * DAY + 60);
    home.write(".claude/projects/shop/notes.md", "");
    home.date_back(".claude/projects/shop/notes.md", now() - 2 * DAY);
    let wanted = json!({"run": {"model_calls": 2}, "today": {"model_calls": 0}});
    assert_has(&home.json("statusline"), wanted);
    home.codex_log("t1", json!({}), now(), Value::Null);
    assert_has(
        &home.json("statusline"),
        json!({"agent": "codex", "cache": {"expires_in_ms": null}}),
    );
}

#[test]
fn the_setting_is_written_only_when_asked_and_nothing_else_changes() {
    let home = Home::new();
    let own = "{\r\n\t\"z\": 1.0,\r\n\t\"env\": {\"statusLine\": \"x\"}\r\n}";
    home.write(".claude/settings.json", own);
    assert!(home.run("statusline --install").contains("refreshInterval"));
    assert_eq!(home.read(".claude/settings.json"), own);
    home.run("statusline --install --write");
    assert!(home.run("statusline --install --write --width 50").contains("took the place"));
    let written = home.read(".claude/settings.json");
    assert!(written.starts_with(own.trim_end_matches("\r\n}")));
    let settings: Value = serde_json::from_str(&written).unwrap();
    assert!(
        at(&settings, "/statusLine/command").as_str().unwrap().ends_with("statusline --width 50")
    );
    home.write(".claude/settings.json", "{,");
    assert!(home.exits(2, "statusline --install --write").contains("left as it is"));
}

#[test]
fn limits_are_the_latest_of_the_providers_own_and_no_replay() {
    let home = Home::new();
    let window = |percent, minutes, resets_in: i64| json!({"used_percent": percent, "window_minutes": minutes, "resets_at": now() + resets_in});
    let both = json!({"primary": window(60, 300, 9000), "secondary": window(77, 10_080, -60)});
    home.codex_log("t1", json!({}), now() - 120, both);
    let replayed = json!({"primary": window(5, 300, 9000)});
    home.codex_log("t2", json!({"forked_from_id": "t0"}), now(), replayed);
    home.codex_log("t3", json!({"model_provider": "azure"}), now(), Value::Null);
    let mut event = home.event(&working(1, now() - 30, 1));
    event["rate_limits"] = json!({"five_hour": {"used_percentage": 41, "resets_at": now() + 99}});
    assert!(home.status_line("", &event).contains("5h 41%"));

    let stale = json!({"five_hour": {"used_percentage": 20, "resets_at": now() + 99}});
    home.status(&json!({"session_id": "just-cleared", "rate_limits": stale}));

    let report = home.json("limits");
    let wanted = json!([
        {"agent": "claude-code", "used_percent": 41, "runs": [{"model_calls": 1}]},
        {"agent": "codex", "window_minutes": 300, "used_percent": 60, "runs": [{}, {}]},
        {"agent": "codex", "window_minutes": 10_080, "used_percent": null, "pace": null},
    ]);
    assert_has(&report["limits"], wanted);
    assert!(at(&report, "/limits/1/pace/full_at").is_string());

    home.run("sync");
    for source in ["", "--ledger"] {
        let groups = home.json(&format!("usage --by billing --agent codex {source}"));
        let keys = groups["groups"].as_array().unwrap().iter();
        let words = keys.map(|group| group["key"]["billing"].to_string()).sorted().join(" ");
        assert_eq!(words, r#""api" "subscription" null"#);
    }
}

#[test]
fn a_budget_is_for_this_month_and_has_three_answers() {
    let home = Home::new();
    working(1, now() - 40 * DAY, 60).save(&home);
    working(2, now(), 2).save(&home);
    assert!(home.run("usage --budget 1 --check").starts_with("Within the budget of $1.00"));
    home.exits(1, "usage --budget 1 --check --since 60d");
    assert!(home.exits(2, "usage --check").contains("config file"));
    home.configure("budget = 0.01");
    home.exits(1, "usage --check");
    assert!(home.exits(2, "usage --check --since 60d").contains("is for a month"));
    assert!(
        home.exits(2, "usage --budget 9 --check --project shpo").contains("fits these filters")
    );
    Agent::new(3, now(), Settings { model: "our-own", ..USUAL }).read("a", 9).save(&home);
    home.exits(2, "usage --budget 1 --check");
    home.exits(1, "usage --check");
}

#[test]
fn the_config_file_yields_to_flags_and_prices_no_evidence() {
    let home = Home::new();
    let log = working(1, NOVEMBER, 2).save(&home);
    let mut other = Agent::new(2, NOVEMBER, USUAL);
    other.folder = "/work/storefront";
    other.read("a", 9).save(&home);
    home.configure(
        "rates = ['list']\ntimezone = '-10:00'\nuser = 'ada'\nledger = '~/own.db'\n\
         [projects]\nstore = ['shop', '/work']",
    );
    home.run("sync");
    assert!(home.0.path().join("own.db").exists());
    let key = json!({"day": "2026-11-01", "project": "store", "user": "ada"});
    let report = home.json("usage --ledger --by day,project,user --project store");
    assert_has(&report["groups"], json!([{"key": key, "model_calls": 3}]));
    assert_eq!(at(&home.json("usage --timezone UTC"), "/groups/0/key/day"), "2026-11-02");
    assert_eq!(
        at(&home.json(&format!("account {log}")), "/measurement_metrics/cost"),
        &Value::Null
    );
    let report = home.json(&format!("report {log}"));
    assert_eq!(at(&report, "/accounting/measurement_metrics/cost"), &Value::Null);
    home.configure("rates = ['none']");
    assert_eq!(home.json("usage")["rates"], Value::Null);
    home.configure("budgt = 3");
    assert!(home.exits(2, "usage").contains("config.toml"));
    assert!(home.run("statusline").contains("budgt"));
}

#[test]
fn a_watch_shows_the_run_again_as_it_grows() {
    let home = Home::new();
    let mut agent = working(1, now(), 2);
    agent.save(&home);
    let mut watch = home.command("report --watch").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(watch.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert!(lines.any(|line| line.contains("for 2 model calls")));
    agent.read("a", 9).save(&home);
    assert!(lines.any(|line| line.contains("for 3 model calls")));
    watch.kill().and_then(|()| watch.wait()).unwrap();
}
