//! What a report says beside its figures: the headline, the notes and a spreadsheet's marks.

use serde_json::json;

use crate::{Home, Log, assert_has};

fn log_with_damage(calls: u64, damaged: usize) -> String {
    let mut log = Log::new();
    for _ in 0..calls {
        log.call(0, 10, None);
    }
    log.text + &"{\"type\":\"assistant\",\"message\":{\"usage\":\n".repeat(damaged)
}

/// Without the note of its period, which may follow.
fn headline(printed: &str) -> String {
    let lines = printed.lines().take_while(|line| !line.is_empty() && !line.ends_with("(UTC)."));
    lines.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_loss_that_may_be_large_is_in_the_headline_and_has_one_note() {
    let home = Home::new();
    home.write("large/s.jsonl", log_with_damage(3, 40));
    home.write("small/s.jsonl", log_with_damage(300, 1));
    home.write("file/s.jsonl", log_with_damage(300, 0));
    home.write("file/lost.jsonl.gz", b"\x1f\x8b\x08 and no more");
    for command in ["usage", "report --all"] {
        let printed = home.run(&format!("{command} large"));
        assert!(
            headline(&printed)
                .ends_with("at least 3 model calls, but 40 records could not be read"),
            "{printed}"
        );
        assert!(
            printed.contains("upgrade TurnScope") && printed.matches("cut short").count() == 1,
            "{printed}"
        );
        assert!(
            headline(&home.run(&format!("{command} small")))
                .ends_with("for at least 300 model calls")
        );
        assert!(
            headline(&home.run(&format!("{command} file")))
                .ends_with("part of the input could not be read")
        );
    }
}

#[test]
fn a_cause_has_one_line_however_many_models_it_concerns() {
    let home = Home::new();
    let mut log = Log::new();
    for model in ["a", "b", "c", "d", "e", "f"] {
        log.model = model;
        log.call(0, 10, None);
    }
    home.write("s.jsonl", &log.text);
    let printed = home.run("usage s.jsonl");
    assert!(
        printed.contains("- 6 calls to `a`, `b`, `c` and 3 other models had no price\n"),
        "{printed}"
    );
}

#[test]
fn no_note_is_about_something_that_does_not_matter() {
    let home = Home::new();
    for input in
        ["logs/gemini.jsonl", "logs/claude.jsonl", "field/otlp-omitted-zeros/pydantic.json"]
    {
        let printed = home.run(&format!("usage @/tests/fixtures/{input}"));
        assert!(!printed.contains("not known") && !printed.contains("Claude Code"), "{printed}");
    }
    for command in ["usage", "report", "account"] {
        assert!(
            !home
                .run(&format!("{command} @/examples/session.jsonl --rates none"))
                .contains("--rates")
        );
    }
    let nameless = home.run("usage @/tests/fixtures/field/codex-exec-json");
    assert!(
        nameless.contains("named no model") && !nameless.contains("turnscope rates"),
        "{nameless}"
    );
}

#[test]
fn no_share_is_taken_of_a_whole_that_is_not_known() {
    let home = Home::new();
    let mut log = Log::new();
    log.call(0, 9000, Some("a")).call(9000, 300, None);
    home.write("whole.jsonl", &log.text);
    home.write("cut.jsonl", log.text.replacen(r#""end_turn""#, "null", 1));
    assert!(home.run("report whole.jsonl").contains("Share"));
    assert!(!home.run("report cut.jsonl").contains('%'));
    assert_has(
        &home.json("usage cut.jsonl")["totals"],
        json!({"subagent_share": null, "cache_hit_rate": 9000.0 / 18300.0}),
    );
}

#[test]
fn a_sheets_first_money_column_is_always_filled_and_says_when_it_is_a_lower_bound() {
    let home = Home::new();
    let mut log = Log::new();
    log.call(1_000_000, 0, None).model = "claude-haiku-4-5";
    log.call(1_000_000, 0, None).model = "unheard-of";
    home.write("s.jsonl", log.call(10, 0, None).text.replacen(r#""end_turn""#, "null", 1));
    home.run("usage s.jsonl --by model --output u.csv");
    let sheet = home.read("u.csv");
    let money =
        sheet.lines().map(|row| row.split(',').skip(9).take(3).collect::<Vec<_>>().join(","));
    let wanted =
        ["currency,cost,cost_is", "USD,0.60225,at least", "USD,0.1005,exact", "USD,0,at least"];
    assert_eq!(money.collect::<Vec<_>>(), wanted);
}

#[test]
fn a_request_leaves_out_the_spend_that_only_totals_show_and_says_so() {
    let home = Home::new();
    let input = "@/tests/fixtures/field/claude-calls-only-in-sums/session.jsonl";
    assert!(
        home.run(&format!("normalize {input}"))
            .contains("only the agent's own totals show is left out")
    );
    assert_eq!(home.json(&format!("analyze {input}"))["totals"]["input_tokens"], 100_000);
    assert_eq!(home.json(&format!("account {input}"))["usage"]["input_tokens"]["total"], 115_000);
}

#[test]
fn days_begin_in_the_zone_that_is_asked_for() {
    let home = Home::new();
    let mut log = Log::new();
    log.second = "2026-09-01T22:30:00Z".parse::<jiff::Timestamp>().unwrap().as_second();
    home.write("s.jsonl", &log.call(0, 10, None).text);
    for (zone, day) in [("UTC", "2026-09-01"), ("+02:00", "2026-09-02"), ("-11:00", "2026-09-01")] {
        let usage =
            home.json(&format!("usage s.jsonl --timezone {zone} --since {day} --until {day}"));
        assert_has(&usage["groups"], json!([{"key": {"day": day}, "model_calls": 1}]));
    }
    assert_eq!(
        home.json("usage s.jsonl --timezone +02:00 --until 2026-09-01")["groups"],
        json!([])
    );
}
