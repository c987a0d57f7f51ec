//! `runs`, `advise`, `diff` and the first screen tell the story that some logs were given.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::agent::{Agent, DAY, NOVEMBER, Settings, USUAL, text};
use crate::{Home, assert_has, at};

const OCTOBER: i64 = NOVEMBER - 30 * DAY;

fn list<'a>(report: &'a Value, pointer: &str) -> &'a [Value] {
    at(report, pointer).as_array().unwrap()
}

fn number(report: &Value, pointer: &str) -> f64 {
    at(report, pointer).as_f64().unwrap()
}

fn run(number: u64, second: i64, prompt: &str, calls: usize) -> Agent {
    let mut agent = Agent::new(number, second, USUAL);
    agent.prompt(prompt).work(calls, &mut Rng::with_seed(1));
    agent
}

/// Three runs, of which the first is the dearest and has a title.
fn shop_and_blog() -> Home {
    let home = Home::new();
    let mut titled = run(1, NOVEMBER, "A secret opening", 30);
    titled.line(json!({"type": "ai-title", "aiTitle": "A first secret title"}));
    titled.line(json!({"type": "custom-title", "customTitle": "A secret title"}));
    titled
        .pause(900)
        .prompt("A secret second")
        .read("secret.lock", 30_000)
        .work(12, &mut Rng::with_seed(2))
        .save(&home);
    let mut blog = Agent::new(2, NOVEMBER + DAY, Settings { model: "claude-haiku-4-5", ..USUAL });
    blog.folder = "/home/dev/blog";
    blog.line(json!({"type": "summary", "summary": "Of another session", "leafUuid": "elsewhere"}));
    blog.prompt("<command-name>/feed</command-name><command-args>secret</command-args>");
    blog.work(7, &mut Rng::with_seed(3)).save(&home);
    let mut worktree = Agent::new(3, OCTOBER, USUAL);
    worktree.folder = "/home/dev/shop/.claude/worktrees/fix";
    worktree
        .prompt("Rename")
        .read("secret.lock", 30_000)
        .work(4, &mut Rng::with_seed(4))
        .save(&home);
    home
}

#[test]
fn runs_have_the_logs_own_titles_or_else_their_first_words() {
    let home = shop_and_blog();
    let titles = ["A secret title", "Rename", "/feed secret"].map(|title| json!({"title": title}));
    assert_has(&home.json("runs"), json!({"runs": titles}));
    assert_has(
        &home.json("runs --top 1"),
        json!({"runs_left_out": 2, "totals": {"model_calls": 55}}),
    );
    let prompts = json!([{"model_calls": 30}, {"opening": "A secret second", "model_calls": 13}]);
    assert_has(
        &home.json("report a0010101"),
        json!({"run": {"title": "A secret title"}, "prompts": prompts}),
    );
    assert!(home.exits(2, "report a00").contains("several runs start with `a00`"));
}

#[test]
fn every_reading_command_takes_one_selection_from_logs_and_from_a_ledger() {
    let home = shop_and_blog();
    home.run("sync");
    let selections = [
        ("--project shop", 48),
        ("--project /home/dev/blog", 7),
        ("--project SHOP --since 2026-11", 43),
        ("--until 2026-10", 5),
        ("--model haiku", 7),
        ("--agent claude --run a002", 7),
        ("--agent codex", 0),
    ];
    for ((words, calls), command) in
        selections.into_iter().cartesian_product(["usage", "runs", "advise"])
    {
        for origin in ["", "--ledger"] {
            let report = home.json(&format!("{command} {words} {origin}"));
            assert_eq!(at(&report, "/totals/model_calls"), calls, "{command} {words} {origin}");
        }
    }
    assert_has(&home.json("report --project blog"), json!({"run": {"project": "/home/dev/blog"}}));
    assert!(
        home.run("usage --project shop --since 2026-11")
            .contains("2026-11-01 to 2026-11-02 (UTC); project shop")
    );
    assert!(home.exits(2, "usage --since lately").contains("`7d`"));
    assert!(home.exits(2, "usage --ledger --by target").contains("keeps no paths"));
    for by in ["hour", "session", "project"] {
        let [direct, kept] =
            ["", "--ledger"].map(|origin| home.json(&format!("usage --by {by} {origin}")));
        assert_eq!(at(&direct, "/groups"), at(&kept, "/groups"), "{by}");
    }
    let [direct, kept] =
        ["", "--ledger"].map(|origin| home.json(&format!("diff 2026-10 2026-11 {origin}")));
    assert_eq!(at(&direct, "/factors"), at(&kept, "/factors"));
}

#[test]
fn titles_and_prompts_reach_no_ledger_and_nothing_that_is_redacted() {
    let home = shop_and_blog();
    home.run("sync --ledger kept.db");
    assert!(!home.read("kept.db").contains("secret"));
    let commands = [
        "runs",
        "advise",
        "report a001",
        "usage --by prompt,target,project,run",
        "diff 2026-10 2026-11",
        "diff a001 a002",
    ];
    for (command, form) in commands.into_iter().cartesian_product(["", "--json"]) {
        assert!(home.run(&format!("{command} {form}")).contains("secret"), "{command}");
        let redacted = home.run(&format!("{command} {form} --redact"));
        assert!(
            !["secret", "shop", "a001"].iter().any(|word| redacted.contains(word)),
            "{redacted}"
        );
    }
}

#[test]
fn a_file_is_one_cause_in_a_project_and_its_worktrees_and_every_command_works_as_printed() {
    let home = shop_and_blog();
    let report = home.json("advise");
    let large = list(&report, "/advice").iter().filter(|entry| entry["kind"] == "large_result");
    let wanted = json!({
        "subject": "Large results of `secret.lock` in shop",
        "runs": 2,
        "at_stake": {"tokens": 30_000 * 16},
    });
    assert_has(large.exactly_one().ok().unwrap(), wanted);
    for entry in list(&report, "/advice") {
        let command = at(entry, "/command").as_str().unwrap();
        home.run(command.strip_prefix("turnscope ").unwrap());
    }
}

#[test]
fn only_misuse_is_a_failing_tool_and_only_an_equal_answer_a_repeat() {
    let home = Home::new();
    let mut agent = run(1, NOVEMBER, "Go", 1);
    let failure = |opening: &str| json!({"is_error": true, "content": text(2000, opening)});
    agent.uses("Bash", json!({"command": "npm run check"}), 100, failure("Exit code 1"));
    agent.uses("Write", json!({"file_path": "a"}), 100, failure("The user doesn't want"));
    agent.uses("Edit", json!({"file_path": "a"}), 100, failure("String not found"));
    agent.read("same.rs", 2000).read("same.rs", 2000).read("grown.rs", 2000).read("grown.rs", 2100);
    agent.work(10, &mut Rng::with_seed(2)).save(&home);
    let report = home.json("advise");
    let subjects = list(&report, "/advice").iter().map(|entry| entry["subject"].as_str().unwrap());
    assert_eq!(
        subjects.sorted().collect_vec(),
        ["Failed uses of `Edit`", "Repeated lookups of `same.rs` in shop"]
    );
}

#[test]
fn a_diff_blames_the_one_thing_that_changed_and_adds_up() {
    type Case = (&'static str, fn(&mut Agent) -> usize);
    let changes: [Case; 4] = [
        ("model", |agent| (agent.settings.model = "claude-opus-4-1", 12).1),
        ("cache", |agent| (agent.settings.cache_seconds = None, 12).1),
        ("context", |agent| (agent.size += 40_000, 12).1),
        ("calls", |_| 20),
    ];
    for (factor, change) in changes {
        let home = Home::new();
        for number in 0..3 {
            run(number, OCTOBER + number as i64 * DAY, "Go", 12).save(&home);
            let mut later = Agent::new(10 + number, NOVEMBER + number as i64 * DAY, USUAL);
            let calls = change(later.prompt("Go"));
            later.work(calls, &mut Rng::with_seed(1)).save(&home);
        }
        let report = home.json("diff 2026-10 2026-11");
        let moved =
            number(&report, "/after/cost/at_least") - number(&report, "/before/cost/at_least");
        for part in ["/factors", "/items"] {
            let sum: f64 = list(&report, part).iter().map(|one| number(one, "/change")).sum();
            assert!((sum - moved).abs() < 1e-9, "{part}");
        }
        let largest = list(&report, "/factors")
            .iter()
            .max_by(|a, b| number(a, "/change").total_cmp(&number(b, "/change")));
        assert_eq!(largest.unwrap()["name"], factor);
        let around = home.json("diff --at 2026-11-01 --until 2026-11-30");
        assert_has(&around, json!({"before": {"name": "2026-10-02..2026-10-31"}, "change": moved}));
    }
}

#[test]
fn a_model_that_one_side_hardly_used_lends_it_no_cache_rate() {
    let home = Home::new();
    run(1, OCTOBER, "Go", 40).save(&home);
    let newer = Settings { model: "claude-opus-5", ..USUAL };
    Agent::new(2, OCTOBER, newer).read("a", 10).save(&home);
    Agent::new(3, NOVEMBER, newer).work(40, &mut Rng::with_seed(1)).save(&home);
    let report = home.json("diff 2026-10 2026-11");
    let of_models = list(&report, "/factors").iter().find(|factor| factor["name"] == "model");
    assert!(number(of_models.unwrap(), "/change").abs() < 1e-6, "the two have one price");
}

#[test]
fn the_first_screen_fits_eighty_columns_and_its_commands_work() {
    let home = shop_and_blog();
    let output = home.command("").env("COLUMNS", "80").output().unwrap();
    let screen = String::from_utf8(output.stdout).unwrap();
    for words in ["at list prices", "The dearest runs", "a0010101", "What to change first"] {
        assert!(screen.contains(words), "{screen}");
    }
    assert!(screen.lines().all(|line| line.chars().count() <= 80), "{screen}");
    let commands =
        screen.lines().filter_map(|line| line.strip_prefix("  turnscope ")?.split('#').next());
    assert_eq!(commands.map(|command| home.run(command)).collect_vec().len(), 4);
    assert!(Home::new().exits(2, "").contains("TurnScope looked in"));
}

#[test]
fn the_help_has_every_command_in_a_group() {
    let home = Home::new();
    let help = home.run("--help");
    let script = home.run("completions fish");
    let offered = script.lines().filter(|line| line.contains("needs_command\" -f -a"));
    let names =
        offered.filter_map(|line| line.split("-a \"").nth(1)?.split('"').next()).collect_vec();
    assert!(names.len() > 15);
    for name in names.into_iter().filter(|&name| name != "help") {
        assert!(help.contains(&format!("\n  {name} ")), "{name}");
    }
}

#[test]
fn mcp_lists_its_tools_briefly_and_gives_no_title_and_no_argument() {
    let home = shop_and_blog();
    let mut fetching = Agent::new(9, NOVEMBER + 2 * DAY, USUAL);
    let command = json!({"command": "KEY='A secret' curl -H 'Bearer A secret' example.com"});
    fetching.uses("Bash", command, 90, json!({"content": text(90_000, 1)}));
    fetching.work(9, &mut Rng::with_seed(1)).save(&home);
    let client = json!({"name": "test", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    let calls = [
        ("turnscope_runs", json!({"project": "shop"})),
        ("turnscope_advise", json!({"since": "2026-11"})),
        ("turnscope_diff", json!({"before": "2026-10", "after": "2026-11"})),
        ("turnscope_report_run", json!({"run": "a001"})),
        ("turnscope_report_run", json!({})),
        ("turnscope_report_usage", json!({"by": ["prompt"]})),
        ("turnscope_schema", json!({"tool": "turnscope_runs"})),
    ];
    let calls = calls
        .map(|(name, arguments)| ("tools/call", json!({"name": name, "arguments": arguments})));
    let mut server =
        home.command("mcp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
    for (method, params) in
        [("initialize", hello), ("tools/list", json!({}))].into_iter().chain(calls)
    {
        let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        writeln!(server.stdin.as_ref().unwrap(), "{request}").unwrap();
        let reply = replies.next().unwrap().unwrap();
        assert!(reply.contains(r#""result""#) && !reply.contains(r#""isError":true"#), "{reply}");
        assert!(!reply.contains("A secret"), "{reply}");
        assert!(method != "tools/list" || reply.len() < 6000, "{}: {reply}", reply.len());
    }
    drop(server.stdin.take());
    assert!(server.wait().unwrap().success());
}

#[test]
fn redaction_changes_no_amount() {
    let home = Home::new();
    let settings = Settings { model: "ft:gpt-4.1:acme::x", ..USUAL };
    let mut agent = Agent::new(1, NOVEMBER, settings);
    let commands = (0..6).map(|test| format!("cargo test t{test}"));
    for command in commands.chain(["cat ./a.rs".into(), "head -n 900 a.rs".into()]) {
        agent.uses("Bash", json!({"command": command}), 90, json!({"content": text(6000, 1)}));
    }
    agent.read("a.rs", 6000).work(5, &mut Rng::with_seed(1)).save(&home);
    let amounts = |flag: &str| {
        let report = home.json(&format!("advise --model acme --rates none {flag}"));
        assert_eq!(report.to_string().contains("acme"), flag.is_empty());
        list(&report, "/advice").iter().map(|entry| entry["at_stake"].clone()).collect_vec()
    };
    assert_eq!(amounts("").len(), 2);
    assert_eq!(amounts("--redact"), amounts(""));
}

#[test]
fn a_side_that_mostly_lacks_a_price_is_not_called_cheaper() {
    let home = Home::new();
    run(1, OCTOBER, "Go", 20).save(&home);
    run(2, NOVEMBER, "Go", 1).save(&home);
    let mut unpriced = Agent::new(3, NOVEMBER, Settings { model: "our-own", ..USUAL });
    unpriced.work(19, &mut Rng::with_seed(1)).save(&home);
    assert_eq!(at(&home.json("diff 2026-10 2026-11"), "/unit"), "tokens");
}

#[test]
fn advice_names_one_lifetime_even_where_no_cache_expired() {
    let lifetimes = |home: &Home| home.run("advise").matches("promptCacheTtl").count();
    let home = Home::new();
    let mut hasty = Agent::new(1, NOVEMBER, Settings { cache_seconds: Some(3600), ..USUAL });
    hasty.work(30, &mut Rng::with_seed(1)).save(&home);
    assert_eq!(lifetimes(&home), 1);
    run(2, NOVEMBER, "Go", 9).pause(900).work(2, &mut Rng::with_seed(2)).save(&home);
    assert_eq!(lifetimes(&home), 1);
}

#[test]
fn a_side_question_takes_none_of_the_calls_that_it_copied() {
    let home = Home::new();
    let main = home.read(&run(1, NOVEMBER, "Go", 5).save(&home));
    let copy = main.replace(r#""agentId":null"#, r#""agentId":"aside_question-1""#);
    home.write(".claude/projects/shop/0/subagents/agent-aside_question-1.jsonl", copy);
    assert_has(at(&home.json("usage"), "/totals"), json!({"model_calls": 5, "subagent_share": 0}));
}
