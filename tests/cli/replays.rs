//! Each replay of `advise`, against logs of the same work with the change really made.
//!
//! `cargo test replays -- --nocapture` prints the errors that the manual gives.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::agent::{Agent, DAY, NOVEMBER, Settings, USUAL, text};
use crate::{Home, at};

const RUNS: u64 = 4;

fn month(seed: u64, settings: Settings, play: impl Fn(&mut Agent, &mut Rng)) -> Home {
    let home = Home::new();
    for run in 0..RUNS {
        let mut agent = Agent::new(seed * RUNS + run, NOVEMBER + run as i64 * 3 * DAY, settings);
        play(agent.prompt("Go on."), &mut Rng::with_seed(seed * 100 + run));
        agent.save(&home);
    }
    home
}

fn number(report: &Value, pointer: &str) -> f64 {
    at(report, pointer).as_f64().unwrap()
}

/// `homes` gives the logs as they are, and takes the advice in order to make its change.
#[track_caller]
fn check(name: &str, kind: &str, most_error: f64, homes: impl Fn(u64, Option<&Value>) -> Home) {
    let mut worst: f64 = 0.0;
    for seed in 1..=3 {
        let report = homes(seed, None).json("advise");
        let advice = at(&report, "/advice").as_array().unwrap();
        let entry = advice.iter().find(|entry| entry["kind"] == kind).expect("the advice is given");
        let real = number(&homes(seed, Some(entry)).json("usage"), "/totals/cost/total");
        assert!(real < number(&report, "/totals/cost/total"), "{name} saves nothing");
        worst = worst.max((number(entry, "/modeled/cost") / real - 1.0).abs());
    }
    println!("{name}: {:.1}%", worst * 100.0);
    assert!(worst <= most_error, "{name} is off by {worst}");
}

fn with_pauses(seconds: std::ops::Range<u64>, calls: usize) -> impl Fn(&mut Agent, &mut Rng) {
    move |agent, dice| {
        for _ in 0..4 {
            agent.work(calls, dice).pause(dice.u64(seconds.clone()) as i64);
        }
    }
}

fn change_of(entry: &Value) -> &str {
    at(entry, "/change").as_str().unwrap()
}

#[test]
fn a_longer_cache() {
    check("one hour", "cache_expired", 0.001, |seed, advice| {
        assert!(advice.is_none_or(|entry| change_of(entry).contains(r#""promptCacheTtl": "1h""#)));
        let cache_seconds = Some(if advice.is_some() { 3600 } else { 300 });
        month(seed, Settings { cache_seconds, ..USUAL }, with_pauses(400..3000, 8))
    });
}

#[test]
fn a_shorter_cache() {
    check("five minutes", "cache_expired", 0.001, |seed, advice| {
        assert!(advice.is_none_or(|entry| change_of(entry).contains(r#""promptCacheTtl": "5m""#)));
        let cache_seconds = Some(if advice.is_some() { 300 } else { 3600 });
        month(seed, Settings { cache_seconds, ..USUAL }, |agent, dice| {
            agent.work(10, dice).pause(5000).work(5, dice).pause(320).work(1, dice);
        })
    });
}

#[test]
fn starting_afresh() {
    check("afresh", "cache_expired", 0.08, |seed, advice| {
        month(
            seed,
            Settings { starts_afresh: advice.is_some(), ..USUAL },
            with_pauses(4000..50_000, 35),
        )
    });
}

fn threshold(advice: Option<&Value>, otherwise: u64) -> u64 {
    advice.map_or(otherwise, |entry| {
        let digits = change_of(entry).split(|letter: char| !letter.is_ascii_digit());
        digits.filter_map(|digits| digits.parse().ok()).next().unwrap()
    })
}

#[test]
fn compacting_earlier() {
    for (name, otherwise) in [("compaction, typical", u64::MAX), ("compaction, measured", 300_000)]
    {
        check(name, "long_context", 0.08, |seed, advice| {
            let compact_at = threshold(advice, otherwise);
            month(seed, Settings { compact_at, ..USUAL }, with_pauses(10..500, 55))
        });
    }
}

#[test]
fn switching_the_cache_on() {
    check("cache on", "cache_unused", 0.005, |seed, advice| {
        month(
            seed,
            Settings { cache_seconds: advice.map(|_| 300), ..USUAL },
            with_pauses(10..200, 6),
        )
    });
}

#[test]
fn loading_tools_at_the_start() {
    check("cache kept", "cache_broken", 0.02, |seed, advice| {
        month(seed, USUAL, |agent, dice| {
            let load = |agent: &mut Agent| {
                agent.uses(
                    "ToolSearch",
                    json!({"query": "select:WebFetch"}),
                    80,
                    json!({"content": []}),
                );
                agent.cached = 0;
            };

            agent.work(30, dice);
            if advice.is_none() {
                load(agent);
            } else {
                agent.uses("Glob", json!({"pattern": "*"}), 80, json!({"content": ""}));
            }
            agent.work(10, dice);
        })
    });
}

#[test]
fn disabling_a_server() {
    check("without a server", "unused_tools", 0.01, |seed, advice| {
        month(seed, USUAL, |agent, dice| {
            if advice.is_none() {
                // Its text is denser than the replies are.
                let blocks = [text(6000, "rules")];
                let listing = json!({
                    "type": "mcp_instructions_delta",
                    "addedNames": ["db"],
                    "addedBlocks": blocks,
                });
                agent.attach(listing, 6500);
            }
            agent.work(25, dice);
        })
    });
}

#[test]
fn a_cheaper_model_for_subagents() {
    check("another model", "model_choice", 0.001, |seed, advice| {
        assert!(advice.is_none_or(|entry| change_of(entry).contains("claude-sonnet-5")));
        let home = month(seed, USUAL, |agent, dice| _ = agent.work(5, dice));
        let model = if advice.is_some() { "claude-sonnet-5" } else { USUAL.model };
        let mut subagent = Agent::new(seed * RUNS, NOVEMBER, Settings { model, ..USUAL });
        subagent.subagent = Some("a1");
        subagent.work(40, &mut Rng::with_seed(seed)).save(&home);
        home
    });
}
