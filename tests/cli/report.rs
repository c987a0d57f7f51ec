//! Planted waste. The example rates are $3 fresh, $0.30 read, $3.75 written and $15 of output, by
//! the million.

use serde_json::{Value, json};

use crate::{Home, Log, assert_has, at, project_file};

fn report(log: &Log) -> Value {
    let home = Home::new();
    home.write(".claude/projects/shop/s.jsonl", &log.text);
    home.json("report --rates @/examples/rates.json")
}

#[test]
fn a_large_read_costs_its_write_and_every_later_read() {
    let report = report(
        Log::new()
            .call(0, 10_000, Some("big.lock"))
            .call(10_000, 40_100, None)
            .call(50_100, 100, None)
            .call(50_200, 100, None),
    );
    let items = report["profile"]["items"].as_array().unwrap();
    let read = items.iter().find(|item| item["path"].to_string().contains("big.lock")).unwrap();
    // 40,000 × (3.75 + 2 × 0.30)
    assert_eq!(
        (&read["tokens"], &read["cost"], &read["basis"]),
        (&json!(120_000), &json!(0.174), &json!("derived"))
    );
    assert_eq!(report["findings"][0]["kind"], "oversized_result");
    assert!(report["experiments"][0]["change"].as_str().unwrap().contains("big.lock"));
}

#[test]
fn each_miss_has_its_cause_and_its_extra_cost() {
    let miss = |pause: i64, model| {
        let mut log = Log::new();
        log.call(0, 20_000, None).second += pause;
        log.model = model;
        report(log.call(0, 20_100, None))["cache_misses"][0].take()
    };
    let expired = miss(600, "claude-sonnet-4-5");
    // 20,000 × (3.75 − 0.30)
    assert_eq!(
        (&expired["cause"], &expired["missed_tokens"], &expired["extra_cost"]),
        (&json!("expired"), &json!(20_000), &json!(0.069))
    );
    assert_eq!(miss(0, "claude-sonnet-4-5")["cause"], "unexplained");
    let switched = miss(0, "unpriced");
    assert_eq!(
        (&switched["cause"], at(&switched, "/extra_cost")),
        (&json!("model_changed"), &Value::Null)
    );
}

#[test]
fn a_changed_prefix_is_named_by_its_region_and_the_providers_reason_comes_first() {
    let mut log = Log::new();
    for (request, system) in [("r1", "It is Monday."), ("r2", "It is Tuesday.")] {
        log.text += &format!(
            "{}\n",
            json!({
                "type": "api-request-shape",
                "sessionId": "s",
                "shapeHash": request,
                "shape": {"system": system},
            })
        );
        log.text += &format!(
            "{}\n",
            json!({"type": "api-request", "sessionId": "s", "id": request, "shapeHash": request})
        );
        log.call(0, 20_000, None);
        log.text.truncate(log.text.len() - "}\n".len());
        log.text += &format!(",\"requestRef\":\"{request}\"}}\n");
    }
    let miss = report(&log)["cache_misses"][0].take();
    assert_eq!(
        (&miss["cause"], &miss["changed_region"], &miss["extra_cost"]),
        (&json!("prefix_changed"), &json!("system prompt"), &json!(0.069))
    );
    log.text = log.text.replace(
        "\"usage\"",
        r#""diagnostics":{"cache_miss_reason":{"type":"system_changed"}},"usage""#,
    );
    assert_eq!(report(&log)["cache_misses"][0]["cause"], "system_changed");
}

#[test]
fn a_clean_run_raises_no_alarm() {
    let report = report(
        Log::new().call(0, 9000, Some("a")).call(9000, 300, Some("b")).call(9300, 300, None),
    );
    for list in ["cache_misses", "findings", "experiments"] {
        assert_eq!(report[list], json!([]), "{list}");
    }
}

#[test]
fn every_command_gives_the_same_bill() {
    let home = Home::new();
    let input = "@/examples/session.jsonl --rates list";
    let bill = home.json(&format!("account {input}"))["cost"]["total"].take();
    let server = home.serve("");
    assert_eq!(
        home.json(&format!("account {input} --server http://{}", server.address))["cost"]["total"],
        bill
    );
    assert_eq!(home.json(&format!("report {input}"))["accounting"]["cost"]["total"], bill);
    for keys in ["day", "model,tool"] {
        assert_eq!(
            home.json(&format!("usage {input} --by {keys}"))["totals"]["cost"]["total"],
            bill
        );
    }
}

#[test]
fn an_uncertain_rate_counts_at_its_cheapest_in_the_ranking_and_the_lower_bound() {
    let home = Home::new();
    let mut log = Log::new();
    log.call(0, 100_000, None).model = "unpriced";
    home.write("s.jsonl", log.call(0, 10, None).text.replace("\"cache_creation\"", "\"other\""));
    let report = home.json("report s.jsonl --rates @/examples/rates.json");
    let first = &report["profile"]["items"][0];
    assert_eq!(
        (&first["kind"], &first["cost"], &first["at_least"]),
        (&json!("start"), &json!(0), &json!(0.375))
    );
    assert!(home.run("usage s.jsonl --rates @/examples/rates.json").starts_with("At least $0.38 "));
}

#[test]
fn the_readme_shows_the_real_output() {
    let printed = Home::new().run("report @/examples/session.jsonl");
    let readme = project_file("README.md");
    let shown = readme.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(shown.lines().count() > 20);
    assert_eq!(printed.get(..shown.len()), Some(shown));
}

#[test]
fn the_report_of_a_request_has_its_account_whatever_the_flags() {
    let home = Home::new();
    let request = project_file("examples/service/events.json");
    let mut dated: serde_json::Value = serde_json::from_str(&request).unwrap();
    for event in dated["events"].as_array_mut().unwrap() {
        if let Some(model) = event["model"].as_str() {
            event["model"] = format!("{model}-20250101").into();
        }
    }
    home.write("dated/events.json", dated.to_string());
    home.write("plain/events.json", request);
    for file in ["plain/events.json", "dated/events.json"] {
        let mut account = home.json(&format!("account {file}"));
        account["experiments"] = json!([]);
        for input in [file, file.trim_end_matches("/events.json")] {
            assert_eq!(home.json(&format!("report {input}"))["accounting"], account);
        }
        for flag in ["--redact", "--missing-cache zero"] {
            let report = home.json(&format!("report {file} {flag}"));
            for figure in ["/cost/total", "/cost/at_least", "/timing/critical_path_ms"] {
                assert_eq!(at(&report["accounting"], figure), at(&account, figure), "{flag}");
            }
        }
    }
    let unpriced = home.json("report dated/events.json");
    let items = at(&unpriced, "/profile/items").as_array().unwrap();
    assert!(items.iter().all(|item| item["at_least"].as_f64() == Some(0.0)));
}

#[test]
fn joined_requests_keep_their_fees_and_claim_no_order() {
    let home = Home::new();
    let text = project_file("examples/service/events.json");
    let request: serde_json::Value = serde_json::from_str(&text).unwrap();
    home.write("rates.json", request["rate_catalog"].to_string());
    home.write("both/a.json", &text);
    home.write("both/b.json", &text);
    let joined = json!({"cost": {"total": 0.07262}, "timing": {"critical_path_ms": null}});
    assert_has(&home.json("report both --all --rates rates.json")["accounting"], joined);
    home.run("normalize both --all --to events --rates rates.json -o joined.json");
    assert_eq!(at(&home.json("account joined.json"), "/cost/total"), 0.07262);
}

#[test]
fn a_requests_own_classes_of_cache_write_never_take_the_plain_rate() {
    let home = Home::new();
    let text = project_file("examples/service/events.json");
    let mut request: serde_json::Value = serde_json::from_str(&text).unwrap();
    request["charges"] = json!([]);
    for card in request["rate_catalog"]["cards"].as_array_mut().unwrap() {
        card["cache_write_classes"] = json!([{"class": "cheap", "per_million": 0.1}]);
    }
    for event in request["events"].as_array_mut().unwrap() {
        if let Some(tokens @ 1..) = event["usage"]["cache_write_tokens"].as_u64() {
            event["usage"]["cache_write_classes"] = json!([{"class": "cheap", "tokens": tokens}]);
        }
    }
    home.write("rates.json", request["rate_catalog"].to_string());
    home.write("events.json", request.to_string());
    let bill = at(&home.json("account events.json"), "/cost/total").as_f64().unwrap();
    let usage = home.json("usage events.json --rates rates.json");
    assert_eq!(at(&usage, "/totals/cost/at_least"), bill);
}

#[test]
fn a_report_lists_the_damage_of_its_own_run_alone() {
    let home = Home::new();
    let damaged = Log::new().call(0, 100, None).text.clone() + "{\"type\":\"assistant\",\n";
    home.write("logs/damaged.jsonl", damaged);
    home.write("logs/whole.jsonl", project_file("examples/session.jsonl"));
    for group in home.json("usage logs --by run")["groups"].as_array().unwrap() {
        let report =
            home.json(&format!("report logs --run {}", group["key"]["run"].as_str().unwrap()));
        let is_exact = !at(&report, "/accounting/cost/total").is_null();
        assert_eq!(report["diagnostics"] == json!([]), is_exact);
    }
}
