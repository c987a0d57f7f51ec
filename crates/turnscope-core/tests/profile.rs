//! The profile is a partition of the bill, and runs add up alike on one core and on several.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use turnscope_core::Decimal;
use turnscope_core::priced::PricedRun;
use turnscope_core::rates::{PriceList, Rates, Source};
use turnscope_core::report::RunReport;
use turnscope_core::run::{
    Call, Context, Damage, Extent, Refusal, Run, Setting, Thread, Tokens, ToolResult, ToolUse,
};
use turnscope_core::selection::Scope;
use turnscope_core::usage::{Key, Query, Summary, summarize};

/// The first has a long-context tier, and the last has no price.
const MODELS: [&str; 3] = ["claude-sonnet-4-5", "claude-haiku-4-5", "unheard-of"];

fn report(run: &Run, rates: &Rates) -> RunReport {
    RunReport::new(&PricedRun::new(run, &mut rates.pricer()), Vec::new()).unwrap()
}

prop_compose! {
    fn call()(
        parts in prop::array::uniform4(0..120_000u64),
        known in prop::array::uniform4(prop::bool::weighted(0.9)),
        model in prop::sample::select(&MODELS[..]),
        results in prop::collection::vec(prop::option::of(0..9000u64), 0..4),
        (after_compaction, provisional, hour) in (
            prop::bool::weighted(0.15),
            prop::bool::weighted(0.1),
            any::<bool>(),
        ),
        (message_bytes, web_searches) in (0..500u64, 0..2u64),
    ) -> Call {
        let [fresh, read, write, output] = parts;
        let tokens = Tokens {
            input: known[0].then_some(fresh + read + write),
            cache_read: known[1].then_some(read),
            cache_write: known[2].then_some(write),
            output: known[3].then_some(output / 20),
            reasoning: None,
            provisional,
        };
        let used = |bytes: Option<u64>| ToolUse {
            target: Some(format!("file {}", bytes.unwrap_or(0) % 3).into()),
            result: Some(ToolResult { was_declined: false, bytes, hash: bytes, failed: false }),
            ..ToolUse::new(["Read", "mcp__db__query"][bytes.unwrap_or(0) as usize % 2])
        };
        let context = Context {
            after_compaction,
            message_bytes,
            tools: results.into_iter().map(used).collect(),
            ..Context::default()
        };
        let setting = Setting {
            provider: Some("anthropic".into()),
            model: Some(model.into()),
            ..Setting::default()
        };
        Call {
            context: Some(Box::new(context)),
            hour_write: hour.then_some(write / 3),
            web_searches,
            ..Call::new("", Arc::new(setting), Some(1_760_000_000_000), tokens)
        }
    }
}

fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 96,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_leaves_add_up_to_the_bill(
        threads in prop::collection::vec(prop::collection::vec(call(), 1..12), 1..4)
    ) {
        let thread = |(position, mut calls): (usize, Vec<Call>)| {
            calls
                .iter_mut()
                .enumerate()
                .for_each(|(index, call)| call.id = format!("{position}-{index}").into());
            Thread {
                id: position.to_string().into(),
                subagent: (position > 0).then(|| "helper".into()),
                calls, ..Thread::default() }
        };
        let run = Run {
            id: "run".into(),
            agent: "agent".into(),
            threads: threads.into_iter().enumerate().map(thread).collect(),
            ..Run::default()
        };
        let report = report(&run, &Rates::new(vec![Source::List(PriceList::built_in())]).unwrap().into_fallback());
        let items = &report.profile.items;
        let usage = &report.accounting.usage;
        prop_assert_eq!(
            items.iter().map(|item| item.tokens).sum::<u64>(),
            usage.input_tokens.known + usage.output_tokens.known
        );
        prop_assert_eq!(
            items.iter().filter_map(|item| item.at_least.as_ref()).sum::<Decimal>(),
            report.accounting.cost.amount.at_least.unwrap_or_default()
        );
        prop_assert_eq!(
            items.iter().filter_map(|item| item.cost.as_ref()).sum::<Decimal>(),
            report.accounting.cost.amount.known_subtotal.unwrap_or_default()
        );
    }

    #[test]
    fn runs_add_up_alike_in_parts(
        runs in prop::collection::vec(
            (prop::collection::vec(call(), 1..4), any::<[bool; 4]>()),
            0..9,
        ),
        keys in prop::sample::subsequence(vec![Key::Day, Key::Model, Key::Server], 1..3),
    ) {
        let run =
            |(mut calls, [is_damaged, is_subagent, is_odd, is_later]): (Vec<Call>, [bool; 4])| {
                let first = &mut calls[0];
                if is_odd {
                    *first = Call {
                        failed: true,
                        extent: Extent::Uncounted,
                        claimed_usd: Some(0.1),
                        ..first.clone()
                    };
                }
                first.at_ms = first.at_ms.map(|at_ms| at_ms + i64::from(is_later) * 86_400_000);
                let refusals = vec![Refusal::new("".into(), first.setting.clone(), first.at_ms)];
                let threads = vec![Thread {
                    subagent: is_subagent.then(|| "helper".into()),
                    calls,
                    ..Thread::default()
                }];
                Run {
                    threads,
                    refusals,
                    damage: Vec::from_iter(is_damaged.then(Damage::default)),
                    ..Run::default()
                }
            };
        let runs = Vec::from_iter(runs.into_iter().map(run));
        let rates = Rates::new(vec![Source::List(PriceList::built_in())]).unwrap().into_fallback();
        let scope = Scope::everything();
        let query = Query { scope, groupings: vec![keys] };
        let mut whole = Summary::new(&query, &rates);
        runs.iter().for_each(|run| whole.add_run(run));
        let [whole, parts] = [whole, summarize(&runs, &query, &rates)]
            .map(|summary| serde_json::to_value(summary.finish(&[])));
        prop_assert_eq!(whole.unwrap(), parts.unwrap());
    }
}

proptest! {
    #![proptest_config(seeded())]

    /// Each call reads one file, whose size is planted. The last call's file never reaches the
    /// model.
    #[test]
    fn each_result_is_charged_for_its_own_size_on_each_later_call(
        steps in prop::collection::vec((1..500u64, 1..9000u64), 2..12)
    ) {
        let mut input = 5000;
        let call = |(position, &(output, size)): (usize, &(u64, u64))| {
            let tokens = Tokens { input: Some(input), output: Some(output), ..Tokens::default() };
            input += output + size;
            let result = Some(ToolResult {
                was_declined: false,
                bytes: Some(4 * size),
                hash: None,
                failed: false,
            });
            let tools = vec![ToolUse {
                target: Some(position.to_string().into()),
                result,
                ..ToolUse::new("Read")
            }];
            let context = Some(Box::new(Context { tools, ..Context::default() }));
            Call { context, ..Call::new(position.to_string(), Arc::default(), None, tokens) }
        };
        let threads = vec![Thread {
            calls: steps.iter().enumerate().map(call).collect(),
            ..Thread::default()
        }];
        let report = report(&Run { threads, ..Run::default() }, &Rates::default());
        for (position, &(_, size)) in steps.iter().enumerate() {
            let item = report
                .profile
                .items
                .iter()
                .find(|item| item.path.name.target == Some(position.to_string()));
            prop_assert_eq!(
                item.map_or(0, |item| item.tokens),
                size * (steps.len() - 1 - position) as u64
            );
        }
    }
}
