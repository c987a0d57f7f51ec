//! Which record of a call counts, and what it takes from the others.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::identity::Rules;
use super::observation::{Observation, Witness};
use super::record::{Place, Record};
use super::sets::Sets;
use crate::run::{Call, Extent, Name, Setting, Total};

/// What is to be changed in the observations, so that each call is in one of them.
#[derive(Default)]
pub struct Verdicts {
    /// The calls that have learned something from their copies.
    improved: Vec<(Place, Call)>,
    copies: Vec<Place>,
    /// For an observation that repeats the calls of another session, that session.
    pub copied_from: HashMap<usize, Name>,
    /// Some call was recorded by several of its agent's witnesses.
    pub has_joined_witnesses: bool,
}

impl Verdicts {
    /// The observations are in their order of precedence.
    pub fn new(sets: &Sets, rules: &Rules) -> Self {
        let parts =
            sets.shared().collect_vec().into_par_iter().fold(Self::default, |mut verdicts, set| {
                verdicts.choose(
                    &sets.members(set).sorted_by_key(|record| record.place).collect_vec(),
                    rules,
                );
                verdicts
            });
        let mut verdicts = parts.reduce(Self::default, Self::merge);
        verdicts.copies.sort_unstable();
        verdicts.trim_remainders(sets, rules);
        verdicts
    }

    fn merge(mut self, other: Self) -> Self {
        self.improved.extend(other.improved);
        self.copies.extend(other.copies);
        self.copied_from.extend(other.copied_from);
        self.has_joined_witnesses |= other.has_joined_witnesses;
        self
    }

    fn choose(&mut self, records: &[&Record], rules: &Rules) {
        let is_outdated = |old: &Record| {
            old.is_migrated() && records.iter().any(|new| reads_again(new, old, rules))
        };
        let rank = |record: &&&Record| {
            let is_copy = record.call().is_some_and(|call| call.is_copy);
            (
                is_outdated(record),
                record.observation.witness,
                !record.is_migrated(),
                is_copy,
                // A side task begins with a copy of its parent's calls, under their own times.
                record.observation.parent.is_some(),
                record.place,
            )
        };
        let Some(&owner) = records.iter().min_by_key(rank) else { return };
        let mut fullest = owner.call().map(without_context);
        for &copy in records.iter().filter(|record| record.place != owner.place) {
            self.copies.push(copy.place);
            let witness = copy.observation.witness;
            self.has_joined_witnesses |=
                witness != owner.observation.witness && !copy.is_migrated();
            if witness == Witness::Log
                && owner.observation.parent.is_none()
                && owner.observation.run.id != copy.observation.run.id
            {
                self.copied_from
                    .insert(copy.place.observation as usize, owner.observation.run.id.clone());
            }
            if let Some((call, copy_call)) = fullest.as_mut().zip(copy.call()) {
                // An old ledger may hold a count that its reader got wrong, so it only fills a gap.
                // An input of zero stood for none.
                let fills_a_gap = call.tokens.final_output().is_none()
                    && copy_call.tokens.input != Some(0)
                    && !call.tokens.contradict(&copy_call.tokens);
                let is_trusted = !is_outdated(copy) || fills_a_gap;
                if is_trusted && call.extent != Extent::Remainder {
                    call.absorb(copy_call);
                }
                fill_labels(&mut call.setting, &copy_call.setting);
            }
        }
        let is_news = |call: &Call| owner.call().is_some_and(|own| *call != without_context(own));
        self.improved.extend(fullest.filter(is_news).map(|call| (owner.place, call)));
    }

    /// A remainder is what a total had beyond the calls that were read with it. Calls of its
    /// session that only another observation has explain part of it.
    fn trim_remainders(&mut self, sets: &Sets, rules: &Rules) {
        let is_counted = |record: &Record| self.copies.binary_search(&record.place).is_err();
        let is_remainder =
            |record: &Record| record.call().is_some_and(|call| call.extent == Extent::Remainder);
        let remainders: Vec<_> = sets
            .records
            .par_iter()
            .filter(|record| is_remainder(record) && is_counted(record))
            .collect();
        let by_observation =
            remainders.into_iter().into_group_map_by(|record| record.place.observation);
        if by_observation.is_empty() {
            return;
        }
        let calls = sets
            .records
            .iter()
            .enumerate()
            .filter(|(_, record)| !is_remainder(record) && is_counted(record));
        let by_session = calls
            .into_group_map_by(|(_, record)| (rules.run_of(record), &record.observation.run.id));
        let mut trimmed = Vec::new();
        for (observation, remainders) in by_observation {
            let session =
                by_session.get(&(rules.run_of(remainders[0]), &remainders[0].observation.run.id));
            let is_foreign = |position| {
                sets.members(position).all(|member| member.place.observation != observation)
            };
            let foreign =
                session.into_iter().flatten().filter(|(position, _)| is_foreign(*position));
            let mut explained: Total =
                foreign.filter_map(|(_, record)| record.call()).map(Call::total).sum();
            for (place, call) in
                remainders.iter().filter_map(|record| Some((record.place, record.call()?)))
            {
                if !explained.is_empty() {
                    let left = call.total().beyond(&explained);
                    explained = explained.beyond(&call.total());
                    trimmed.push((
                        place,
                        Call::remainder(left, call.id.clone(), call.setting.clone(), call.at_ms),
                    ));
                }
            }
        }
        for (place, call) in trimmed {
            match call {
                Some(call) => self.improved.push((place, call)),
                None => self.copies.push(place),
            }
        }
        self.copies.sort_unstable();
    }

    pub fn carry_out(&mut self, observations: &mut [Observation]) {
        for (place, call) in self.improved.drain(..) {
            if let Some(thread) = place.thread {
                let thread =
                    &mut observations[place.observation as usize].run.threads[thread as usize];
                let own = &mut thread.calls[place.position as usize];
                *own = Call { context: own.context.take(), ..call };
            }
        }
        for copies in
            self.copies.chunk_by(|a, b| (a.observation, a.thread) == (b.observation, b.thread))
        {
            let run = &mut observations[copies[0].observation as usize].run;
            match copies[0].thread {
                Some(thread) => {
                    let calls = &mut run.threads[thread as usize].calls;
                    remove(calls, copies);
                    if copies[0].position == 0
                        && let Some(context) =
                            calls.first_mut().and_then(|call| call.context.as_mut())
                    {
                        context.inherits_history = true;
                    }
                }
                None => remove(&mut run.refusals, copies),
            }
        }
    }
}

/// Whether `new` is read from the source that an old ledger's row came from. A trace is that
/// whatever its run, since the old ledger kept the run that half a trace suggested.
fn reads_again(new: &Record, old: &Record, rules: &Rules) -> bool {
    let is_same_source = match new.observation.witness {
        Witness::Outside => new.agent() == old.agent(),
        Witness::Spans => old.observation.witness == Witness::Spans,
        witness => {
            witness == old.observation.witness
                && (rules.run_of(new) == rules.run_of(old) || !new.has_proof())
        }
    };
    !new.is_migrated() && is_same_source
}

fn without_context(call: &Call) -> Call {
    Call { id: call.id.clone(), setting: call.setting.clone(), context: None, ..*call }
}

fn fill_labels(own: &mut Arc<Setting>, other: &Setting) {
    if **own != *other {
        let either = |label: fn(&Setting) -> &Option<Name>| {
            label(own).as_ref().or(label(other).as_ref()).cloned()
        };
        let filled = Setting {
            model: either(|setting| &setting.model),
            branch: either(|setting| &setting.branch),
            user: either(|setting| &setting.user),
            billing: own.billing.or(other.billing),
            ..Setting::clone(own)
        };
        *own = filled.into();
    }
}

/// `places` are in order.
fn remove<T>(items: &mut Vec<T>, places: &[Place]) {
    let mut removed = places.iter().map(|place| place.position).peekable();
    let mut positions = 0..;
    items.retain(|_| {
        positions.next().is_some_and(|position| removed.next_if_eq(&position).is_none())
    });
}
