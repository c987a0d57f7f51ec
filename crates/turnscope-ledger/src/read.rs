//! Reports from a ledger. A server adds up the sums that are priced and grouped alike, and the
//! core prices each just as it does in a direct read.

use itertools::Itertools;
use jiff::Timestamp;

use jiff::tz::{Offset, TimeZone};
use rayon::prelude::*;
use turnscope_core::aggregate::STORED_PERIOD_MS;
use turnscope_core::rates::Rates;
use turnscope_core::run::{Damage, Diagnostic, Run};
use turnscope_core::selection::{Directory, RunEntry, Scope};
use turnscope_core::usage::{Key, Query, RunLabels, Summary, UsageReport};

use crate::error::Result;
use crate::facts::{CALLS, REFUSALS};
use crate::row::Row;
use crate::store::{NUMBERS_PER_QUERY, Store, lists};
use crate::tables::{GapFact, Progress, SumFact};
use crate::{derive, groups};

const DAY_MS: i64 = 86_400_000;
/// The start of 2024.
const EARLIEST_LOGS: Timestamp = Timestamp::constant(1_704_067_200, 0);
const HOW_TO_MEND: &str = "some records could not be read when they were synced; `turnscope sync \
    --gaps` lists them on the machine that has them";
const LIMITATION: &str =
    "A ledger holds the calls that were synced to it, and none that their producers left out.";

/// The facts of a sync that is under way, or was cut off, may be half written.
fn unsettled(store: &dyn Store) -> Result<Vec<Vec<u64>>> {
    groups::around(store, derive::pending(store)?.iter().map(|change| change.topic))
}

/// Passes on the runs of some groups, from their evidence.
fn each_run(store: &dyn Store, groups: &[Vec<u64>], mut take: impl FnMut(Run)) -> Result<()> {
    derive::in_batches(store, groups, |batch| {
        let runs: Vec<Vec<Run>> =
            batch.par_iter().map(derive::Group::runs).collect::<Result<_>>()?;
        runs.into_iter().flatten().for_each(&mut take);
        Ok(())
    })
}

/// The runs that may have a call or a gap in the scope's period.
pub fn runs(store: &dyn Store, scope: &Scope) -> Result<Vec<Run>> {
    let mut topics: Vec<u64> = derive::pending(store)?.iter().map(|change| change.topic).collect();
    let sums =
        store.current(SumFact::TABLE) + &without_items() + &within(scope) + " GROUP BY topic";
    store.each(SumFact::combined, &sums, |sum: SumFact| topics.push(sum.topic))?;
    store.each(str::to_owned, &store.current(GapFact::TABLE), |gap: GapFact| {
        topics.push(gap.topic)
    })?;
    let mut runs = Vec::new();
    each_run(store, &groups::around(store, topics)?, |run| runs.push(run))?;
    Ok(runs)
}

/// One for each run that may have a call in the scope's period.
pub fn entries(store: &dyn Store, scope: &Scope) -> Result<Vec<RunEntry>> {
    let mut entries = Vec::new();
    let sums = store.current(SumFact::TABLE)
        + &without_items()
        + &within(scope)
        + " GROUP BY run, agent, project, repository";
    store.each(
        SumFact::combined,
        &sums,
        |SumFact { run, agent, project, repository, .. }| {
            entries.push(RunEntry { id: run, agent, project, repository });
        },
    )?;
    each_run(store, &unsettled(store)?, |run| entries.push(RunEntry::of(&run)))?;
    Ok(entries)
}

pub fn usage(
    store: &dyn Store,
    query: &Query,
    directory: &Directory,
    rates: &Rates,
) -> Result<Vec<UsageReport>> {
    let mut unsettled = unsettled(store)?;
    let mut summary = match stored_facts(store, query, directory, rates, &unsettled.concat())? {
        Some(summary) => summary,
        None => {
            let all = store.rows::<Progress>("1")?;
            unsettled = groups::around(store, all.iter().map(|change| change.topic))?;
            Summary::new(query, rates)
        }
    };
    each_run(store, &unsettled, |mut run| {
        if directory.take(&mut run) {
            summary.add_run(&run);
        }
    })?;
    summary.add_limitation(LIMITATION);
    let notes = if summary.has_damage() { vec![Diagnostic::note(HOW_TO_MEND)] } else { Vec::new() };
    Ok(summary.finish(&notes))
}

/// How far a server adds up the sums before it sends them.
#[derive(Clone, Copy)]
enum Grain {
    Day,
    AsStored,
}

/// `None` if only the evidence can answer.
fn stored_facts<'a>(
    store: &dyn Store,
    query: &'a Query,
    directory: &Directory,
    rates: &'a Rates,
    skipped: &[u64],
) -> Result<Option<Summary<'a>>> {
    if skipped.len() > NUMBERS_PER_QUERY {
        return Ok(None);
    }
    let grains =
        if store.is_remote() { &[Grain::Day, Grain::AsStored][..] } else { &[Grain::AsStored] };
    for &grain in grains {
        let mut summary = Summary::new(query, rates);
        if add_facts(store, &mut summary, query, directory, skipped, grain)? {
            return Ok(Some(summary));
        }
    }
    Ok(None)
}

/// Adds the facts of all topics but the `skipped`. Returns false if a sum is too coarse, because a
/// day or a price of the user's own begins inside it.
fn add_facts(
    store: &dyn Store,
    summary: &mut Summary,
    query: &Query,
    directory: &Directory,
    skipped: &[u64],
    grain: Grain,
) -> Result<bool> {
    let not_skipped = lists(skipped.iter().copied())
        .iter()
        .map(|list| format!(" AND topic NOT IN {list}"))
        .join("");
    let mut gaps = Vec::new();
    let source = store.current(GapFact::TABLE) + &not_skipped;
    store
        .each(str::to_owned, &source, |gap: GapFact| gaps.push((gap.damaged_run, gap.damage())))?;
    // A gap does not say whose run it is in.
    if query.scope.filter.picks_runs() && !gaps.is_empty() {
        return Ok(false);
    }
    let damage = gaps.into_iter().into_group_map();
    damage.values().for_each(|damage| summary.add_damage(damage));

    let mut is_fine_enough = true;
    let mut source = store.current(SumFact::TABLE) + &not_skipped + &within(&query.scope);
    if !query.needs_items() {
        source += &without_items();
    }
    let mut select: fn(&str) -> String = str::to_owned;
    if store.is_remote() {
        source += &format!(" GROUP BY {}, {}", groups(query), periods(&query.scope.zone, grain));
        select = SumFact::combined;
    }
    store.each(select, &source, |row: SumFact| match row.aggregate() {
        _ if !directory.admits(&row.run, &row.agent, row.project.as_ref()) => {}
        Some(sum) if summary.can_take(&sum.class) => {
            let damage: &[Damage] = damage.get(&row.damaged_run).map_or(&[], Vec::as_slice);
            summary.add(
                RunLabels {
                    id: Some(&row.run),
                    agent: Some(&row.agent),
                    project: row.project.as_ref().map(|folder| directory.project(folder)),
                    damage,
                },
                sum,
            );
        }
        _ => is_fine_enough = false,
    })?;
    Ok(is_fine_enough)
}

/// SQLite skips the items in its index only if the other kinds are named.
fn without_items() -> String {
    format!(" AND kind IN ('{CALLS}', '{REFUSALS}')")
}

/// Sums without a time are kept, so that the report can say that it left them out.
fn within(scope: &Scope) -> String {
    let since = scope.first_ms().map(|first_ms| format!(" AND coalesce(last_ms >= {first_ms}, 1)"));
    let until = scope.end_ms().map(|end_ms| format!(" AND coalesce(first_ms < {end_ms}, 1)"));
    since.into_iter().chain(until).collect()
}

/// The columns that keep rows apart. A class already does so by the calls' own labels.
fn groups(query: &Query) -> String {
    let mut columns = vec!["kind", "class", "damaged_run"];
    if query.needs_items() {
        columns.extend(["item", "tool", "server"]);
    }
    let of_runs = [(Key::Run, "run"), (Key::Agent, "agent"), (Key::Project, "project")];
    columns.extend(
        of_runs
            .into_iter()
            .filter(|&(key, _)| query.has(key) || query.scope.filter.picks_runs())
            .map(|(_, column)| column),
    );
    columns.join(", ")
}

/// The expressions that keep rows apart by their time. A day ends at midnight under any of the
/// zone's recent offsets, and at midnight UTC, when prices change.
fn periods(zone: &TimeZone, grain: Grain) -> String {
    let period = |offset_ms: i64, length_ms: i64| {
        format!("coalesce(intDiv(first_ms + {offset_ms}, {length_ms}), -1)")
    };
    if matches!(grain, Grain::AsStored) {
        return period(0, STORED_PERIOD_MS);
    }
    let changes = zone.following(EARLIEST_LOGS).take(4).map(|change| change.offset());
    let offsets = changes.chain([zone.to_offset(EARLIEST_LOGS), Offset::UTC]).unique();
    offsets.map(|offset| period(i64::from(offset.seconds()) * 1000, DAY_MS)).join(", ")
}
