use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use turnscope_app::listing;
use turnscope_core::measurement::{MeasuredCost, Metrics, Objective};
use turnscope_core::request::{Currency, Id, Metric, Quantity};
use turnscope_core::{Decimal, counted};
use turnscope_import::table::{self, Layout, Meaning, Row, Table};
use turnscope_import::{Source, producer_of};
use turnscope_render::quoted;

use super::results::{Arm, Import, Results, Trial};

/// Whatever is a file and no other format.
pub fn is_table(source: &Source) -> bool {
    source.path.is_file() && !source.starts_like_json() && producer_of(source).is_none()
}

fn layout(import: &Import) -> Result<Layout> {
    let column = |given: &String| {
        let (meaning, titles) = given
            .split_once('=')
            .with_context(|| format!("--columns takes MEANING=TITLE, not `{given}`"))?;
        let meaning: Meaning = meaning.trim().parse().ok().with_context(|| {
            format!("`{meaning}` is no meaning; `turnscope study import --help` lists them")
        })?;
        let titles = if table::FIGURES.contains(&meaning) {
            titles.split('+').collect()
        } else {
            vec![titles]
        };
        Ok((meaning, titles.into_iter().map(|title| title.trim().to_owned()).collect()))
    };
    Ok(Layout {
        columns: import.columns.iter().map(column).collect::<Result<_>>()?,
        threshold: import.threshold,
        decimal_mark: import.decimal_mark,
        arms: Vec::new(),
    })
}

pub fn read(import: &Import, sources: &[Source]) -> Result<Results> {
    ensure!(
        import.pricing.rates.is_empty(),
        "a table names no model, so --rates cannot price it; give it a column of costs"
    );
    let mut layout = layout(import)?;
    let given = [import.baseline.as_deref(), import.candidate.as_deref()];
    let arms = if let [source] = sources {
        layout.arms = given
            .iter()
            .zip(["baseline", "candidate"])
            .map(|(given, usual)| given.unwrap_or(usual).to_owned())
            .collect();
        ensure!(layout.arms[0] != layout.arms[1], "--baseline and --candidate name the same arm");
        let table = table::read(source, &layout)?;
        ensure!(
            table.titles.contains_key(&Meaning::Arm),
            "no column of {} holds the arm; name one with --columns arm=TITLE",
            source.name()
        );
        advise(import, &table, source, &layout.arms);
        [0, 1].map(|side| arm(import, &table, Some(&layout.arms[side]), source))
    } else {
        [0, 1].map(|side| {
            layout.arms = given[side].into_iter().map(String::from).collect();
            let table = table::read(&sources[side], &layout)?;
            advise(import, &table, &sources[side], &layout.arms);
            arm(import, &table, given[side], &sources[side])
        })
    };
    let [baseline, candidate] = arms;
    Ok(Results { arms: [baseline?, candidate?], evaluator: "table".into(), scope: "table".into() })
}

/// `wanted` are the arms that were asked for, if any were.
fn advise(import: &Import, table: &Table, source: &Source, wanted: &[String]) {
    if !table.left_out.is_empty() {
        let rows = counted(table.left_out.len(), "row");
        let lines = table.left_out.iter().map(|line| format!("line {line}"));
        (import.tell)(&format!(
            "note: {} has {rows} with no task or no arm, left out:\n{}",
            source.name(),
            listing(lines)
        ));
    }
    let other_arms = table
        .arms
        .iter()
        .filter(|arm| !wanted.iter().any(|wanted| wanted == arm.as_str()))
        .collect_vec();
    if !wanted.is_empty() && !other_arms.is_empty() {
        let arms = listing(other_arms.iter().map(|arm| quoted(arm.as_str())));
        (import.tell)(&format!(
            "note: the rows of these other arms in {} are left out:\n{arms}",
            source.name()
        ));
    }
    if !table.titles.contains_key(&Meaning::Outcome) {
        (import.tell)(
            "note: no column holds the outcome, so every outcome is unknown; name one with \
             --columns outcome=TITLE",
        );
    }
    if import.objective == Objective::InputTokens
        && !import.columns.iter().any(|column| column.trim().starts_with("input_tokens"))
    {
        (import.tell)(
            "note: input must include the cache; if the table lists it apart, add it with \
             --columns input_tokens=A+B+C",
        );
    }
}

fn arm(import: &Import, table: &Table, name: Option<&str>, source: &Source) -> Result<Arm> {
    let rows =
        table.rows.iter().filter(|row| name.is_none_or(|name| row.arm == name)).collect_vec();
    if rows.is_empty() || (name.is_none() && table.arms.len() > 1) {
        bail!(
            "give --baseline and --candidate an arm each. {} has:\n{}",
            source.name(),
            listing(table.arms.iter().map(|arm| quoted(arm.as_str())))
        );
    }
    let costs = table.titles.get(&Meaning::Cost);
    let currency = import.currency.clone().or(costs
        .filter(|titles| titles.iter().all(|title| title.ends_with("usd")))
        .map(|_| Currency::USD));
    ensure!(
        currency.is_some() || costs.is_none() || import.objective != Objective::Cost,
        "say what the costs are in, such as --currency USD"
    );
    if let Some(code) = currency.as_ref().map(Currency::as_str)
        && let Some((written, line)) = table.other_currency(code)
    {
        bail!(
            "{}, line {line}: this cost is in {written}; give them all in {code}, or name their \
             currency with --currency",
            source.name()
        );
    }
    let mut repeats = HashMap::new();
    let mut seen = HashSet::new();
    let trial = |row: &'_ Row| {
        let task = Id::fit(&row.task);
        // Without a trial column, a task's rows are its trials in order.
        let trial = Id::fit(&row.trial.clone().unwrap_or_else(|| {
            repeats
                .entry(task.clone())
                .and_modify(|count| *count += 1)
                .or_insert(1)
                .to_string()
                .into()
        }));
        ensure!(
            seen.insert((task.clone(), trial.clone())),
            "{}, line {}: task `{task}`, trial `{trial}` of this arm is listed twice",
            source.name(),
            row.line
        );
        let [input, output, turns, duration, cost] = row.figures.clone();
        let count = |figure: Option<Decimal>| Metric::new(figure?.to_f64() as u64);

        let metrics = Metrics {
            input_tokens: count(input),
            output_tokens: count(output),
            turns: count(turns),
            duration_ms: duration.and_then(Quantity::new),
            cost: cost
                .zip(currency.clone())
                .and_then(|(cost, currency)| MeasuredCost::reported(cost, currency, "table")),
        }
        .without_false_zeros();
        Ok(Trial {
            task,
            trial,
            fingerprint: None,
            status: row.status,
            outcome: row.outcome,
            metrics,
        })
    };
    Ok(Arm {
        name: name.map_or_else(|| source.name(), String::from),
        trials: rows.into_iter().map(trial).try_collect()?,
        ..Arm::default()
    })
}
