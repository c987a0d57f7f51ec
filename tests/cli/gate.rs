//! `study run` passes what it should, and nothing else.

use std::os::unix::fs::PermissionsExt;

use fastrand::Rng;
use serde_json::json;

use crate::agent::{Agent, NOVEMBER, USUAL};
use crate::plans::{PAUSE_ONCE, Plan, RUN, RUN_STATISTICAL, costs, eventually, plan, uses, writes};
use crate::{Home, assert_has};

#[test]
fn a_cheaper_candidate_passes_and_the_verdict_says_what_ran() {
    let home = Plan { tasks: 40, ..plan(&uses(1000), &uses(900)) }.home();
    let verdict = home.exits(0, RUN_STATISTICAL);
    assert!(
        ["revision baseline@", "revision candidate@", " UTC"]
            .iter()
            .all(|fact| verdict.contains(fact)),
        "{verdict}"
    );
    let results = home.0.path().join("plan-results");
    assert_eq!(results.metadata().unwrap().permissions().mode() & 0o077, 0);
    assert_eq!(home.shell("git init -q; git status --porcelain"), "?? plan.toml\n");
}

#[test]
fn a_study_in_which_nothing_passed_has_no_verdict() {
    let evaluator = "echo Traceback >&2; echo 'No module named absent' >&2; exit 1";
    let home = Plan { tasks: 40, evaluator, ..plan(&uses(1000), &uses(900)) }.home();
    let verdict = home.exits(2, &format!("{RUN_STATISTICAL} --allow-undecided"));
    assert!(
        verdict.contains("baseline passed nothing")
            && verdict.contains("said: No module named absent"),
        "{verdict}"
    );
}

#[test]
fn usage_that_a_timeout_cut_short_is_no_saving() {
    let home =
        Plan { tasks: 12, timeout_seconds: 1.0, ..plan(&uses(1000), &(uses(10) + "; sleep 30")) }
            .home();
    let verdict = home.exits(1, RUN_STATISTICAL);
    assert!(verdict.contains("≥120") && !verdict.contains("-99"), "{verdict}");
}

#[test]
fn an_interrupted_attempt_counts_towards_the_cap_and_not_the_verdict() {
    for signal in ["INT", "KILL"] {
        let home =
            Plan { objective: "cost", ..plan(&(costs(1.0) + PAUSE_ONCE), &costs(1.2)) }.home();
        home.stop_when_paused(signal);
        // The six trials cost 6.6.
        assert!(home.exits(2, &format!("{RUN} --spend-cap 7")).contains("spend cap"));
        assert!(home.exits(1, RUN).contains("+20.0%"));
    }
}

#[test]
fn a_finished_study_passes_nothing_until_it_is_run_again() {
    let home = plan(&uses(1000), "sh agent.sh").home();
    home.write("agent.sh", uses(900));
    home.exits(0, RUN);
    home.write("agent.sh", uses(90_000));
    assert!(home.exits(2, RUN).contains("No trial ran now"));
    home.exits(0, "study compare plan-results --check");
    assert!(home.exits(1, &format!("{RUN} --restart")).contains("1 earlier run"));
    home.exits(0, "study compare plan-results/earlier-1 --check");
}

#[test]
fn a_study_resumes_across_no_change_to_a_file_that_it_can_see() {
    let home = plan(&(uses(1000) + PAUSE_ONCE), "sh agent.sh").home();
    home.write("agent.sh", ". lib/helper.sh");
    home.write("lib/helper.sh", uses(900));
    home.write("target/prompt.md", "");
    home.stop_when_paused("KILL");
    for file in ["lib/helper.sh", "target/prompt.md"] {
        let before = home.read(file);
        home.write(file, before.clone() + " ");
        assert!(home.exits(2, RUN).contains(file));
        home.write(file, before);
    }
    home.write("lib/added.md", "More.");
    assert!(home.exits(2, RUN).contains("added.md"));
    home.shell("rm lib/added.md");
    home.exits(0, RUN);
}

#[test]
fn no_trial_is_recorded_across_a_change_to_the_code_unless_the_plan_expects_it() {
    for file in ["solution.py", "prompt.md"] {
        let baseline = uses(1000);
        let candidate = format!("{}; echo >> {file}", uses(900));
        let home = plan(&baseline, &candidate).home();
        home.write(file, "#");
        assert!(home.exits(2, RUN).contains(file));
        assert_eq!(home.json("study compare plan-results")["arms"]["candidate"]["recorded"], 0);
        home.write(
            "plan.toml",
            Plan { more: &format!("writes = ['{file}']"), ..plan(&baseline, &candidate) }.text(),
        );
        home.exits(0, RUN);
    }
}

#[test]
fn a_runs_own_output_is_no_code_and_its_leniency_does_not_outlast_it() {
    let noisy =
        format!("{}; [ $TURNSCOPE_TASK_ID != task-1 ] || {{ {}; }}", costs(1.0), costs(2.0));
    let home =
        Plan { tasks: 12, objective: "cost", ..plan(&(costs(1.0) + "; echo >> tee.txt"), &noisy) }
            .home();
    home.write("tee.txt", "");
    assert!(
        home.exits(2, &format!("{RUN_STATISTICAL} --allow-undecided --spend-cap 5 -o v.md"))
            .contains("spend cap")
    );
    assert!(home.exits(2, RUN_STATISTICAL).starts_with("Insufficient evidence"));
    home.exits(0, "study compare plan-results --check --allow-undecided");
}

#[test]
fn an_earlier_verdicts_file_does_not_outlast_a_run_that_has_none() {
    let home = plan(&uses(1000), &uses(900)).home();
    home.exits(0, &format!("{RUN} --output verdict.md"));
    home.write("plan.toml", plan(&uses(1000), &uses(9000)).text());
    home.exits(2, &format!("{RUN} --output verdict.md"));
    assert_eq!(home.read("verdict.md"), "");
    home.write("plan.toml", plan("cat prompt.md", "true").text());
    home.write("prompt.md", "Be brief.");
    assert!(home.exits(2, &format!("{RUN} --output prompt.md")).contains("is an input"));
}

#[test]
fn a_usage_folder_with_a_cut_log_or_with_counts_that_nothing_reads_is_unknown() {
    let whole = "mkdir $TURNSCOPE_USAGE_FILE; cp whole.jsonl $TURNSCOPE_USAGE_FILE";
    let others_counts = [r#"{"usage": {"inputTokens": 9}}"#, r#"{"prompt_eval_count": 9}"#];
    let broken = ["{\"type\":", ""].into_iter().chain(others_counts);
    for (second, code) in broken.map(|text| (text, 2)).chain([("{}", 0)]) {
        let home = plan(whole, &format!("{whole}; cp second.jsonl $TURNSCOPE_USAGE_FILE")).home();
        let message =
            json!({"id": "m", "model": "m", "usage": {"input_tokens": 9, "output_tokens": 1}});
        home.write(
            "whole.jsonl",
            json!({"type": "assistant", "sessionId": "s", "message": message}).to_string(),
        );
        home.write("second.jsonl", second);
        home.exits(code, RUN);
    }
}

#[test]
fn other_rates_price_the_recorded_trials_again() {
    let call = |model| {
        let message = json!({"id": "m", "model": model, "stop_reason": "end_turn", "usage": {"input_tokens": 1_000_000,
            "output_tokens": 0, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}});
        writes(json!({"type": "assistant", "sessionId": "s", "uuid": "u", "message": message}))
    };
    let home = Plan {
        objective: "cost",
        more: "rates = ['rates.json']",
        ..plan(&call("old"), &call("new"))
    }
    .home();
    for (rate, code) in [(1, 0), (3, 1)] {
        let card = |model, rate| {
            json!({
                "provider": "anthropic",
                "model": model,
                "input_per_million": rate,
            })
        };
        let cards = [card("old", 2), card("new", rate)];
        let rates = json!({
            "id": "r",
            "currency": "USD",
            "source": "test",
            "as_of": "2027-01-01",
            "cards": cards,
        });
        home.write("rates.json", rates.to_string());
        home.exits(code, RUN);
    }
}

#[test]
fn an_evaluator_cannot_replace_the_agents_usage() {
    let home = Plan { evaluator: &uses(7), ..plan(&uses(1000), &uses(5000)) }.home();
    assert!(home.exits(1, RUN).contains("+400.0%"));
}

#[test]
fn a_trace_whose_root_never_came_has_unknown_usage() {
    let export = |has_root: bool| {
        let tokens = json!([{"key": "gen_ai.usage.input_tokens", "value": {"intValue": 100}}]);
        let call =
            json!({"traceId": "a1", "spanId": "02", "parentSpanId": "01", "attributes": tokens});
        let spans = [call, json!({"traceId": "a1", "spanId": "01"})];
        writes(json!({
            "resourceSpans": [{"scopeSpans": [{"spans": spans[..=usize::from(has_root)]}]}]
        }))
    };
    plan(&export(true), &export(true)).home().exits(0, RUN);
    assert!(plan(&export(true), &export(false)).home().exits(2, RUN).contains("root span"));
}

#[test]
fn the_cap_holds_with_trials_in_flight_and_trials_of_unknown_cost() {
    let slow = costs(1.0) + "; sleep 0.1";
    let home = Plan { tasks: 10, objective: "cost", ..plan(&slow, &slow) }.home();
    home.exits(2, &format!("{RUN} --jobs 8 --spend-cap 5.5"));
    assert_eq!(home.starts(), 5);
    let home = Plan { tasks: 10, objective: "cost", ..plan(&costs(0.1), &costs(3.0)) }.home();
    home.exits(2, &format!("{RUN} --jobs 16 --spend-cap 5"));
    assert_eq!(home.starts(), 2);
    for failure in ["echo >> started.log; sleep 30", "echo >> started.log; exit 3"] {
        let home = Plan { tasks: 10, timeout_seconds: 0.5, ..plan(failure, failure) }.home();
        for _ in 0..2 {
            assert!(
                home.exits(2, &format!("{RUN} --jobs 8 --spend-cap 2")).contains("cannot be kept")
            );
        }
        assert_eq!(home.starts(), 2);
    }
}

#[test]
fn the_agent_ends_however_turnscope_does() {
    let launcher = if cfg!(target_os = "linux") { "setsid" } else { "" };
    for (signal, launcher) in [("HUP", ""), ("KILL", launcher)] {
        let agent = format!("{launcher} sh agent.sh; true");
        let home = plan(&agent, &agent).home();
        home.write("agent.sh", "trap 'echo > ended; exit' TERM; echo > paused; sleep 30 & wait");
        home.stop_when_paused(signal);
        eventually(|| home.0.path().join("ended").exists());
    }
}

#[test]
fn endless_output_fails_its_trial_and_is_cut_at_the_limit() {
    let home = Plan { tasks: 1, ..plan(&uses(1000), "yes") }.home();
    assert!(home.exits(2, RUN).contains("status failed"));
    assert_eq!(
        home.shell("cat plan-results/trials/candidate-*/attempt-1/stdout | wc -c").trim(),
        (64 << 20).to_string()
    );
}

#[test]
fn a_saving_can_be_demanded_and_the_folder_remembers_it() {
    for (tokens, code) in [(701, 1), (700, 0)] {
        let home = Plan { more: "min_saving_pct = 30", ..plan(&uses(1000), &uses(tokens)) }.home();
        home.exits(code, RUN);
        home.exits(code, "study compare plan-results --check");
        assert_eq!(home.json("study compare plan-results")["verdict"], "within_budget");
    }
}

#[test]
fn several_candidates_share_one_baseline_and_must_all_pass() {
    let table = |name, usd| format!("[candidates.{name}]\ncommand = {}\n", json!(costs(usd)));
    let more = table("cheap", 0.5) + &table("dear", 2.0);
    let home = Plan { objective: "cost", more: &more, ..plan(&costs(1.0), "") }.home();
    assert!(home.exits(1, RUN).contains("1 of 2 candidates"));
    assert_eq!(home.starts(), 9);
    let each = ["within_budget", "regression"]
        .map(|verdict| json!({"verdict": verdict, "statistics": {"confidence": 0.975}}));
    assert_has(
        &home.json("study compare plan-results"),
        json!({"decision": {"blocks": true}, "candidates": each}),
    );
    home.shell("rm -r plan-results/candidates/dear");
    assert!(home.exits(2, "study compare plan-results").contains("lacks some of its candidates"));
}

#[test]
fn init_writes_a_plan_that_runs() {
    let home = Home::new();
    home.write("tasks/a.md", "text");
    let mut init = home.command(
        "study init plans/first --task tasks/a.md --objective input_tokens --intervention less",
    );
    init.args([
        "--baseline-command",
        &uses(2),
        "--candidate-command",
        &uses(1),
        "--evaluator-command",
        "grep -q text",
    ]);
    let said = String::from_utf8(init.output().unwrap().stderr).unwrap();
    home.exits(0, said.split_once("Next: turnscope ").unwrap().1);
    assert!(home.exits(2, "study run plans").contains("is a folder"));
}

const COMMIT: &str = "git -c user.name=test -c user.email=test@example.com commit -qm change";

#[test]
fn a_tracked_file_is_watched_even_if_an_ignore_rule_matches_it() {
    let home = Home::new();
    let agent = format!("echo more >> prompt.md; {}", uses(900));
    home.write("repo/plan.toml", plan(&uses(1000), &agent).text());
    home.write("repo/prompt.md", "Be brief.");
    home.write("repo/.gitignore", "*.md");
    home.shell(&format!("cd repo; git init -q; git add -f .; {COMMIT}"));
    assert!(home.exits(2, "study run repo/plan.toml --check").contains("prompt.md"));
}

#[test]
fn a_study_that_lost_its_terms_is_not_judged_without_them() {
    let home = Plan { more: "min_saving_pct = 30", ..plan(&uses(100), &uses(95)) }.home();
    home.exits(1, RUN);
    home.shell("rm plan-results/run.json");
    assert!(home.exits(2, "study compare plan-results --check").contains("run.json is missing"));
}

#[test]
fn a_run_that_was_refused_leaves_the_terms_of_the_finished_study() {
    let home = plan(&uses(1000), &uses(900)).home();
    home.exits(1, &format!("{RUN} --min-saving-pct 30"));
    home.exits(2, &format!("{RUN} --min-saving-pct 1"));
    home.exits(1, "study compare plan-results --check");
}

#[test]
fn a_verdict_says_why_by_tool_and_diff_says_it_by_file() {
    let copy = |log: &str| format!("cp {log} \"$TURNSCOPE_USAGE_FILE\"");
    let logs = Home::new();
    let [baseline, candidate] = [30_000, 500].map(|tokens| {
        let mut agent = Agent::new(tokens, NOVEMBER, USUAL);
        let name = agent.read("private.lock", tokens).work(8, &mut Rng::with_seed(1)).save(&logs);
        copy(&logs.0.path().join(name).to_string_lossy())
    });
    let home =
        Plan { objective: "cost", more: "rates = ['list']", ..plan(&baseline, &candidate) }.home();
    for command in [RUN, "study compare plan-results"] {
        let verdict = home.exits(0, command);
        assert!(
            verdict.contains("less input in a call") && !verdict.contains("private"),
            "{verdict}"
        );
    }
    for sides in ["plan-results", "plan-results:baseline plan-results:candidate"] {
        let diff = home.json(&format!("diff {sides}"));
        assert_has(&diff, json!({"before": {"runs": 3, "model_calls": 27}}));
        assert_eq!(diff["items"][0]["path"], json!(["tool_result", "Read", "private.lock"]));
    }
}

#[test]
fn an_arms_own_search_path_outlasts_the_wrapping_of_an_agent() {
    let home = Home::new();
    for (folder, tokens) in [("old", 100), ("new", 900)] {
        home.write(&format!("{folder}/tool"), format!("#!/bin/sh\n{}", uses(tokens)));
        home.write(&format!("{folder}/codex"), "");
    }
    home.shell("chmod +x old/tool new/tool");
    let path = |folder: &str| format!("{}/{folder}:/usr/bin:/bin", home.0.path().display());
    let arm = format!("[candidate]\ncommand = 'tool'\nenv = {{ PATH = '{}' }}", path("new"));
    home.write("plan.toml", Plan { more: &arm, ..plan("tool", "") }.text());
    let verdict = home.command(RUN).env("PATH", path("old")).output().unwrap();
    assert_eq!(verdict.status.code(), Some(1));
}
