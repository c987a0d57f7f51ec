//! From exports to verdicts.

use crate::Home;

const INIT: &str =
    "study init s --task-text a=Fix --trials 8 --objective input_tokens --intervention shorter";

#[test]
fn two_exports_are_normalized_analyzed_measured_and_compared() {
    let home = Home::new();
    for arm in ["baseline", "candidate"] {
        home.run(&format!(
            "normalize @/examples/traces/{arm}.otlp.json --format genai --output trace.json"
        ));
        home.run("analyze trace.json --output report.json");
        for outcome in ["passed", "unknown", "failed"] {
            home.run(&format!(
                "measure report.json --task-id t --trial-id 1 --evaluator-id e \
                --scope-id s --outcome {outcome} -o {arm}-{outcome}.json"
            ));
        }
    }
    for (code, pair) in [
        (0, "baseline-passed.json candidate-passed.json"),
        (1, "candidate-passed.json baseline-passed.json"),
        (1, "baseline-passed.json candidate-failed.json"),
        (2, "baseline-passed.json candidate-unknown.json"),
    ] {
        home.exits(
            code,
            &format!("compare {pair} --objective input_tokens --max-regression-pct 0 --check"),
        );
    }
}

#[test]
fn the_published_examples_give_their_verdicts() {
    for (code, name, verdict, reason) in [
        (0, "within-budget", "within_budget", "within_budget"),
        (1, "quality-regression", "regression", "quality_regression"),
        (1, "cost-regression", "regression", "budget_regression"),
    ] {
        let printed = Home::new()
            .exits(code, &format!("compare @/examples/service/{name}.json --check --json"));
        let report: serde_json::Value = serde_json::from_str(&printed).unwrap();
        assert_eq!([&report["verdict"], &report["reasons"][0]["code"]], [verdict, reason]);
    }
}

#[test]
fn parallel_writers_lose_no_record_and_overwrite_none() {
    let home = Home::new();
    home.run(INIT);
    let record = |trial, status| {
        format!("study record s --config baseline --task-id a --trial-id {trial} --status {status}")
    };
    let writers =
        (1..=8).flat_map(|trial| ["failed", "timeout"].map(|status| record(trial, status)));
    let writers: Vec<_> = writers
        .map(|line| home.command(&line).stderr(std::process::Stdio::null()).spawn().unwrap())
        .collect();
    assert_eq!(
        writers
            .into_iter()
            .filter_map(|mut writer| writer.wait().unwrap().success().then_some(()))
            .count(),
        8
    );
    assert_eq!(std::fs::read_dir(home.0.path().join("s/records")).unwrap().count(), 8);
    home.run(&(record(1, "cancelled") + " --replace"));
    assert_eq!(std::fs::read_dir(home.0.path().join("s/replaced")).unwrap().count(), 1);
    home.exits(2, &record(9, "failed"));
}

#[test]
fn an_edited_manifest_is_refused() {
    let home = Home::new();
    home.run(INIT);
    assert_eq!(home.json("study compare s")["verdict"], "insufficient_evidence");
    home.write("s/manifest.json", home.read("s/manifest.json").replace("\"8\"", "\"9\""));
    assert!(home.exits(2, "study compare s").contains("edited"));
}

#[test]
fn every_commands_help_has_an_example() {
    let commands = "report,usage,view,study \
        plan,runs,advise,diff,sync,rates,normalize,analyze,account,measure,compare,record,serve,mcp,completions,study \
        init,study record,study import,study run,study compare";
    for command in commands.split(',') {
        assert!(Home::new().run(&format!("{command} --help")).contains("Example"), "{command}");
    }
}
