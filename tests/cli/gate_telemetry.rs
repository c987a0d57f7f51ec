//! Telemetry in which a dearer candidate could look no dearer than its baseline.

use serde_json::{Value, json};

use crate::plans::{Plan, RUN, plan, uses, writes};
use crate::{Log, project_file};

struct Span {
    id: u64,
    parent: u64,
    operation: &'static str,
    model: &'static str,
    input: u64,
    output: u64,
    response: Option<&'static str>,
    start_second: u64,
    end_second: u64,
}

const CHAT: Span = Span {
    id: 1,
    parent: 0,
    operation: "chat",
    model: "large",
    input: 1000,
    output: 100,
    response: None,
    start_second: 10,
    end_second: 20,
};
const INSIDE: Span = Span { id: 2, parent: 1, start_second: 12, end_second: 14, ..CHAT };
const LATER: Span = Span { id: 2, start_second: 30, end_second: 40, ..CHAT };

fn attribute(key: &str, value: impl ToString) -> Value {
    json!({"key": key, "value": {"stringValue": value.to_string()}})
}

fn export(spans: &[Span]) -> Value {
    let write = |span: &Span| {
        let attributes = [
            ("gen_ai.operation.name", span.operation.to_string()),
            ("gen_ai.request.model", span.model.into()),
            ("gen_ai.response.id", span.response.unwrap_or_default().into()),
            ("gen_ai.usage.input_tokens", span.input.to_string()),
            ("gen_ai.usage.output_tokens", span.output.to_string()),
        ];
        let attributes = attributes.map(|(key, text)| attribute(key, text));
        json!({
            "traceId": "a1",
            "spanId": format!("{:02}", span.id),
            "parentSpanId": format!("{:02}", span.parent),
            "startTimeUnixNano": format!("17880000{}000000000", span.start_second),
            "endTimeUnixNano": format!("17880000{}000000000", span.end_second),
            "attributes": attributes,
        })
    };
    let spans: Vec<_> = spans.iter().map(write).collect();
    json!({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
}

#[track_caller]
fn verdict(code: i32, candidate: &[Span]) -> String {
    plan(&writes(export(&[CHAT])), &writes(export(candidate))).home().exits(code, RUN)
}

#[test]
fn a_call_inside_another_does_not_replace_it() {
    let others = [
        Span { model: "large-mini", input: 500, ..INSIDE },
        Span { operation: "embeddings", input: 500, ..INSIDE },
        Span { parent: 1, input: 500, ..LATER },
    ];
    for other in others {
        assert!(verdict(1, &[CHAT, other]).contains("+50.0%"));
    }
    verdict(0, &[CHAT, Span { model: "an-alias", ..INSIDE }]);
    assert!(verdict(2, &[CHAT, Span { input: 900, ..INSIDE }]).contains("disagree"));
    let parts = [CHAT, Span { input: 100, ..INSIDE }, Span { id: 3, input: 200, ..INSIDE }];
    assert!(verdict(2, &parts).contains("not their sum"));
}

#[test]
fn an_agents_total_must_be_explained_by_calls() {
    let agent = |input| Span { operation: "invoke_agent", input, ..CHAT };
    verdict(0, &[agent(1000), INSIDE]);
    assert!(verdict(2, &[agent(5000), INSIDE]).contains("states more tokens"));
    verdict(2, &[Span { output: 9000, ..agent(1000) }, INSIDE]);
    let remote = Span { operation: "invoke_agent", input: 500, ..LATER };
    assert!(verdict(2, &[CHAT, remote]).contains("states more tokens"));
}

#[test]
fn replies_that_differ_are_two_calls_whatever_their_id() {
    let response = Some("chatcmpl-9f8e7d6c5b4a39281706abcd");
    let spans = [Span { response, ..CHAT }, Span { response, output: 99, ..LATER }];
    assert!(verdict(1, &spans).contains("+100.0%"));
}

/// Both arms leave `usage`, and the candidate also posts `body`.
#[track_caller]
fn with_post(code: i32, usage: &str, path: &str, body: &str) -> String {
    let baseline = "cp usage \"$TURNSCOPE_USAGE_FILE\"";
    let connection = "/dev/tcp/127.0.0.1/${OTEL_EXPORTER_OTLP_ENDPOINT##*:}";
    let candidate = format!("{baseline}; bash -c 'exec 3<>{connection}; cat post >&3; cat <&3'");
    let home = plan(baseline, &candidate).home();
    let headers = format!("Content-Type: application/json\r\nContent-Length: {}", body.len());
    home.write("post", format!("POST {path} HTTP/1.0\r\n{headers}\r\n\r\n{body}"));
    home.write("usage", usage);
    home.exits(code, RUN)
}

#[test]
fn a_usage_file_hides_neither_lost_nor_larger_telemetry() {
    let outcome =
        |code, path, body: &str| with_post(code, &export(&[CHAT]).to_string(), path, body);
    let same = export(&[CHAT]).to_string();
    outcome(0, "/v1/traces", &same);
    assert!(outcome(2, "/", &same).contains("was lost"));
    assert!(outcome(2, "/v1/traces", "{").contains("was lost"));
    let record = json!({"attributes": [attribute("gen_ai.usage.input_tokens", 5000)]});
    let logs = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]});
    let both = writes(json!([export(&[CHAT]), logs]));
    assert!(plan(&writes(export(&[CHAT])), &both).home().exits(2, RUN).contains("a log record"));
    let more = export(&[CHAT, Span { input: 40, output: 9000, ..LATER }]).to_string();
    assert!(outcome(1, "/v1/traces", &more).contains("+4.0%"));
}

#[test]
fn a_usage_file_of_two_formats_is_unknown() {
    let log = Log::new().call(0, 1000, None).text.clone();
    let codex = project_file("tests/fixtures/logs/codex.jsonl");
    let copies = |name| format!("cp {name} \"$TURNSCOPE_USAGE_FILE\"");
    for more in [&codex[..], r#"{"input_tokens": 5000}"#] {
        let home = plan(&copies("plain"), &copies("mixed")).home();
        home.write("plain", &log);
        home.write("mixed", log.clone() + more);
        assert!(home.exits(2, RUN).contains("mixes formats"));
    }
}

#[test]
fn a_session_that_only_the_telemetry_has_is_added_unless_events_were_lost() {
    let events = |numbers: [u64; 2]| {
        let record = |number: u64| {
            let pairs = [
                ("event.sequence", number),
                ("input_tokens", 100),
                ("output_tokens", 1),
                ("session.id", 7),
            ];
            json!({
                "eventName": "claude_code.api_request",
                "timeUnixNano": format!("17880000{number}0000000000"),
                "attributes": pairs.map(|(key, value)| attribute(key, value)),
            })
        };
        json!({"resourceLogs": [{"scopeLogs": [{"logRecords": numbers.map(record)}]}]}).to_string()
    };
    let log = Log::new().call(0, 1000, None).text.clone();
    assert!(with_post(1, &log, "/v1/logs", &events([0, 1])).contains("+20.0%"));
    assert!(with_post(2, &log, "/v1/logs", &events([1, 2])).contains("event 0 of a process"));
    assert!(with_post(2, &log, "/v1/logs", &events([0, 2])).contains("event 1 of session 7"));
}

#[test]
fn telemetry_never_takes_away_what_the_usage_file_shows() {
    let log = Log::new().call(0, 1000, None).text.clone();
    let other = export(&[Span { input: 500, output: 9000, ..CHAT }]).to_string();
    assert!(with_post(1, &log, "/v1/traces", &other).contains("+50.0%"));
    let metrics = json!({"input_tokens": 1000, "output_tokens": 100}).to_string();
    let stated = export(&[Span { operation: "invoke_agent", input: 9000, ..CHAT }, INSIDE]);
    let record = json!({"attributes": [attribute("gen_ai.usage.input_tokens", 9000)]});
    let logged = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]});
    assert!(
        with_post(2, &metrics, "/v1/logs", &logged.to_string()).contains("the usage is unknown")
    );
    for telemetry in [other, stated.to_string()] {
        assert!(with_post(2, &metrics, "/v1/traces", &telemetry).contains("the usage is unknown"));
    }
}

#[test]
fn spans_that_repeat_an_id_at_another_time_are_other_calls() {
    assert!(verdict(1, &[CHAT, Span { id: 1, ..LATER }]).contains("+100.0%"));
    verdict(0, &[CHAT, CHAT]);
}

#[test]
fn a_session_that_began_and_reported_nothing_is_not_free() {
    let log = Log::new().call(0, 1000, None).text.clone();
    let attributes = [attribute("event.sequence", 0), attribute("session.id", "second")];
    let prompt = json!({"eventName": "claude_code.user_prompt", "attributes": attributes});
    let export =
        json!([export(&[CHAT]), {"resourceLogs": [{"scopeLogs": [{"logRecords": [prompt]}]}]}]);
    let opening = json!({"type": "system", "subtype": "init", "session_id": "second"});
    for usage in [export.to_string(), format!("{log}{opening}\n")] {
        let home = plan(&uses(1000), "cp usage \"$TURNSCOPE_USAGE_FILE\"").home();
        home.write("usage", usage);
        assert!(home.exits(2, RUN).contains("unknown"));
    }
}

#[test]
fn one_span_explains_no_more_than_one_call() {
    let logged = |id| {
        json!({
            "attributes": [
                attribute("gen_ai.usage.input_tokens", 1000),
                attribute("gen_ai.response.id", id),
            ]
        })
    };
    let cut = json!({
        "spanId": "09",
        "droppedAttributesCount": 6,
        "attributes": [attribute("gen_ai.output.messages", "[]")],
    });
    let foreign = json!({
        "spanId": "09",
        "startTimeUnixNano": "1788000030000000000",
        "endTimeUnixNano": "1788000031000000000",
        "attributes": [attribute("usage.prompt_tokens", 800)],
    });
    let logs = |records: Value| json!({"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]});
    let spans = |span: Value| json!({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]});
    let cases = [
        (logs(json!([logged("a")])), 0),
        (logs(json!([logged("a"), logged("b")])), 2),
        (logs(json!([{"eventName": "gen_ai.client.inference.operation.details"}])), 2),
        (spans(cut), 2),
        (spans(foreign), 2),
    ];
    for (more, code) in cases {
        plan(&uses(1000), &writes(json!([export(&[CHAT]), more]))).home().exits(code, RUN);
    }
}

/// Among 60 trials of 1,000 tokens, one of the candidate's does this and then crashes.
#[track_caller]
fn runaway(script: &str, objective: &str) {
    let usual = writes(export(&[Span { model: "claude-sonnet-4-5", ..CHAT }]));
    let candidate =
        format!("{usual}; [ \"$TURNSCOPE_TASK\" = 'task 7' ] || exit 0; {script}; exit 3");
    let more = "rates = ['list']\nmissing_cache = 'zero'";
    let home = Plan { tasks: 60, objective, more, ..plan(&usual, &candidate) }.home();
    let margins = "--gate statistical --max-pass-drop-pct 15 --max-regression-pct 20 --jobs 4";
    home.exits(2, &format!("{RUN} {margins}"));
}

#[test]
fn a_runaway_that_crashed_keeps_what_any_of_its_records_shows() {
    let twice = format!("{}; {}", uses(900_000), uses(900_000).replace(" > ", " >> "));
    runaway(&twice, "input_tokens");
    runaway(&uses(900_000), "cost");
    runaway(&writes(export(&[Span { input: 900_000, ..CHAT }])), "cost");
}

#[test]
fn a_usage_folder_with_counts_that_no_reader_takes_is_unknown() {
    let log = Log::new().call(0, 900, None).text.clone();
    let reply = json!({"model": "gpt-5", "usage": {"prompt_tokens": 9000}}).to_string();
    let others = [
        ("planner", r#"{"input_tokens": 9000}"#.into()),
        ("planner.jsonl", reply.clone()),
        ("planner.json", project_file("examples/service/events.json")),
        ("log.jsonl", log.clone() + &reply),
    ];
    for (name, content) in others {
        let home = plan(&uses(1000), "cp -r usage \"$TURNSCOPE_USAGE_FILE\"").home();
        home.write("usage/log.jsonl", &log);
        home.write(&format!("usage/{name}"), content);
        assert!(home.exits(2, RUN).contains("the usage is unknown"), "{name}");
    }
}
