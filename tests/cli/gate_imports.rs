//! Harnesses' results and tables in which a worse candidate could look no worse.

use serde_json::{Value, json};

use crate::Home;

/// The exit code of the import, or else of the strict verdict.
fn verdict(baseline: &str, candidate: &str, extension: &str, flags: &str) -> i32 {
    let home = Home::new();
    home.write(&format!("a.{extension}"), baseline);
    home.write(&format!("b.{extension}"), candidate);
    let code = |line: &str| home.command(line).output().unwrap().status.code().unwrap();
    match code(&format!("study import a.{extension} b.{extension} -o study.json {flags}")) {
        0 => code("study compare study.json --check"),
        refused => refused,
    }
}

fn changed(mut record: Value, changes: &Value) -> Value {
    for (key, value) in changes.as_object().unwrap() {
        record[key] = value.clone();
    }
    record
}

#[test]
fn a_promptfoo_row_that_was_graded_or_paid_for_otherwise_is_no_pass() {
    let results = |changes: Value| {
        let row = json!({
            "provider": {"id": "openai:gpt-5"}, "vars": {"q": 1}, "success": true, "score": 1,
            "testCase": {"assert": [{"type": "contains"}]},
            "tokenUsage": {"prompt": 1000, "completion": 100, "total": 1100, "numRequests": 1},
        });
        json!({"evalId": changes.to_string(), "results": {"results": [changed(row, &changes)]}})
            .to_string()
    };
    let replayed =
        json!({"prompt": 1000, "completion": 100, "cached": 8800, "total": 9900, "numRequests": 9});
    let outage = json!({"componentResults": [{"metadata": {"graderError": true}}]});
    let cases = [
        (json!({}), "", 0),
        (json!({"tokenUsage": replayed}), "", 2),
        (json!({"testCase": {"assert": [{"type": "contains"}], "threshold": 0.5}}), "", 2),
        (json!({"gradingResult": outage}), "", 2),
        (json!({"gradingResult": {"reason": "No assertions"}}), "", 2),
        (json!({"score": 0.55}), "", 0),
        (json!({"score": 0.55}), "--threshold 0.9", 1),
    ];
    for (changes, flag, code) in cases {
        let flags = format!("--objective input_tokens {flag}");
        assert_eq!(
            verdict(&results(json!({})), &results(changes.clone()), "json", &flags),
            code,
            "{changes}"
        );
    }
}

#[test]
fn an_inspect_grader_is_no_agent_and_its_options_must_agree() {
    let log = |agent: u64, grader: u64, options: Value| {
        let call = |input: u64, span: &str| {
            let usage = json!({"input_tokens": input, "output_tokens": 0, "total_tokens": input});
            json!({
                "event": "model",
                "model": "openai/gpt-5",
                "span_id": span,
                "output": {"usage": usage},
            })
        };
        let events = [
            call(agent, "solve"),
            json!({"event": "span_begin", "type": "scorer", "id": "score"}),
            call(grader, "score"),
        ];
        let sample =
            json!({"id": 1, "input": "q", "scores": {"match": {"value": "C"}}, "events": events});
        let plan = json!({
            "eval_id": agent.to_string(),
            "scorers": [{"name": "match", "options": options}],
        });
        json!({"eval": plan, "plan": {}, "samples": [sample]}).to_string()
    };
    let baseline = log(1000, 3000, json!({"location": "exact"}));
    let against =
        |candidate: String| verdict(&baseline, &candidate, "json", "--objective input_tokens");
    assert_eq!(against(log(900, 9000, json!({"location": "exact"}))), 0);
    assert_eq!(against(log(1500, 1000, json!({"location": "exact"}))), 1);
    assert_eq!(against(log(900, 3000, json!({"location": "any"}))), 2);
}

#[test]
fn a_tables_cost_in_another_currency_or_of_zero_beside_tokens_is_no_saving() {
    let table = |cost: &str| format!("task,outcome,input_tokens,cost\na,yes,1000,{cost}\n");
    let judge = |before, after| {
        verdict(&table(before), &table(after), "csv", "--objective cost --currency USD")
    };
    assert_eq!([judge("$10", "$9"), judge("¥150", "$9"), judge("$10", "0")], [0, 2, 2]);
}

fn inspect_log(name: &str, samples: impl Iterator<Item = Value>) -> String {
    let samples = samples.zip(1..).map(|(more, id)| {
        let sample = json!({"id": id, "input": "q", "scores": {"match": {"value": "C"}}});
        changed(sample, &more)
    });
    json!({"eval": {"eval_id": name}, "plan": {}, "samples": Value::from_iter(samples)}).to_string()
}

fn inspect_call(input: u64) -> Value {
    let usage = json!({"input_tokens": input, "output_tokens": 0, "total_tokens": input});
    json!({"event": "model", "model": "openai/gpt-5", "output": {"usage": usage}})
}

#[test]
fn a_replayed_sample_has_no_duration() {
    let log = |seconds: u64, cache: &str| {
        let call = changed(inspect_call(9), &json!({"cache": cache}));
        inspect_log(cache, [json!({"total_time": seconds, "events": [call]})].into_iter())
    };
    let against = |other: String| verdict(&log(9, ""), &other, "json", "--objective duration_ms");
    assert_eq!([against(log(1, "write")), against(log(1, "read"))], [0, 2]);
}

#[test]
fn a_runaway_that_ends_in_a_failed_call_keeps_what_it_was_seen_to_use() {
    const JUDGE: &str = "study compare study.json --check --gate statistical \
        --max-pass-drop-pct 15 --max-regression-pct 20";
    for (input, code) in [(1000, 0), (900_000, 2)] {
        let home = Home::new();
        let usual = || json!({"events": [inspect_call(1000)]});
        let failed = json!({"event": "model", "model": "openai/gpt-5", "error": "timeout"});
        let last = json!({"events": [inspect_call(input), failed], "error": {"message": "x"}});
        home.write("a.json", inspect_log("a", std::iter::repeat_with(usual).take(60)));
        home.write(
            "b.json",
            inspect_log("b", std::iter::repeat_with(usual).take(59).chain([last])),
        );
        home.run("study import a.json b.json -o study.json --objective input_tokens");
        home.exits(code, JUDGE);

        // A record that counts its calls and withholds their tokens could be of any size.
        let mut study: Value = serde_json::from_str(&home.read("study.json")).unwrap();
        let records = study["records"].as_array_mut().unwrap().iter_mut();
        for record in records.filter(|record| record["status"] == "failed") {
            record["metrics"] = json!({"turns": 2});
        }
        home.write("study.json", study.to_string());
        home.exits(2, JUDGE);
    }
}

#[test]
fn a_report_gives_a_trial_that_timed_out_its_lower_bound() {
    let home = Home::new();
    home.run("account @/examples/session.jsonl -o report.json");
    home.run("study init s --task-text a=b --trials 1 --intervention x --objective input_tokens");
    let record = "study record s --config candidate --task-id a --trial-id 1 --report report.json";
    home.exits(2, &format!("{record} --status completed"));
    home.run(&format!("{record} --status timeout"));
    assert!(home.json("study compare s").to_string().contains("10097563"));
}

#[test]
fn an_inspect_arm_with_another_grader_a_dearer_tier_or_empty_counts_does_not_pass() {
    let log = |name: &str, agent: Value, grader: &str| {
        let usage = json!({"input_tokens": 9, "output_tokens": 1, "input_tokens_cache_read": 0});
        let call = json!({"event": "model", "model": "openai/gpt-5.4", "output": {"usage": usage}});
        let call = changed(call, &json!({"timestamp": "2026-11-02T09:00:00Z"}));
        let grading = changed(call.clone(), &json!({"role": "grader", "model": grader}));
        let events = [call.clone(), changed(call, &agent), grading];
        inspect_log(name, [json!({"events": events})].into_iter())
    };
    let flags = "--objective cost --rates list --missing-cache zero";
    let against =
        |agent, grader| verdict(&log("a", json!({}), "m"), &log("b", agent, grader), "json", flags);
    assert_eq!(against(json!({}), "m"), 0);
    assert_eq!(against(json!({}), "other"), 2);
    assert_eq!(against(json!({"call": {"response": {"service_tier": "priority"}}}), "m"), 1);
    assert_eq!(against(inspect_call(0), "m"), 2);
}
