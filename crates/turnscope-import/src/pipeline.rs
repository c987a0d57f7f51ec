//! From files and folders to runs.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use itertools::Itertools;
use turnscope_core::limits::{self, Reading};
use turnscope_core::reconcile::{Observation, Reconciled, reconcile};
use turnscope_core::run::{Diagnostic, Run};

use crate::discover::{discover, files};
use crate::job::OwnRates;
use crate::period::{Sorted, sort_out};
use crate::producer::Log;
use crate::{Choice, Error, Evaluation, Fault, Job, Options, Source, producers};

#[derive(Default)]
pub struct Import {
    pub runs: Vec<Run>,
    pub diagnostics: Vec<Diagnostic>,
    /// The traces and services that a [`Selection`](crate::Selection) can choose among.
    pub choices: Vec<Choice>,
    /// How many files were recognised as logs, or passed over for their age.
    pub files: usize,
    /// Some of them are no logs, or not yet, and some come twice.
    pub(crate) opened: Vec<Arc<Path>>,
    /// The latest change to a file that was passed over.
    pub latest_unread_ms: Option<i64>,
    /// The latest reading of each window of a plan.
    pub limits: Vec<Reading>,
    pub own_rates: Vec<OwnRates>,
    /// The most input that a span or a log record states, other than a call's own.
    pub largest_stated_input: u64,
}

/// Reads files and folders. A named file that gives nothing is an error; any other damage is a
/// diagnostic.
pub fn import(inputs: &[Source], options: &Options) -> Result<Import, Error> {
    let job = Job::new(options);
    import_files(files(inputs, &job), &job)
}

pub(crate) fn import_files(files: Vec<Source>, job: &Job) -> Result<Import, Error> {
    let Sorted { mut opened, logs, by_producer: mut sorted } = sort_out(files, job)?;
    announce(&logs, job);
    let mut observations = Vec::new();
    for (producer, files) in producers().zip(&mut sorted) {
        let found = files.observe(producer, job)?;
        if observations.is_empty() {
            observations = found;
        } else {
            observations.extend(found);
        }
    }
    observations.extend(lost_files(job)?);
    refuse_overflow(&observations, &logs)?;
    let Reconciled { mut runs, notes } = reconcile(observations, job.options.unattributed);
    runs.iter_mut().for_each(|run| run.assume(job.options.assumptions));
    notes.into_iter().for_each(|note| job.add(note));
    opened.extend(sorted.iter().flat_map(|files| &files.read).map(|log| log.path.clone()));
    let notes = job.take_notes();
    let diagnostics = notes.diagnostics.into_iter().sorted().dedup().collect();
    Ok(Import {
        runs,
        diagnostics,
        choices: notes.choices,
        files: sorted.iter().map(|files| files.read.len() + files.old.len()).sum(),
        latest_unread_ms: sorted
            .iter()
            .flat_map(|files| &files.old)
            .map(|file| file.changed_ms)
            .max(),
        opened,
        limits: limits::latest(notes.limits),
        own_rates: notes.own_rates,
        largest_stated_input: notes.largest_stated_input,
    })
}

pub(crate) fn announce(logs: &[Log], job: &Job) {
    let bytes = logs.iter().map(|log| log.source.size).sum();
    job.options.progress.total.fetch_add(bytes, Ordering::Relaxed);
}

/// A gap for each file that gave nothing at all.
pub(crate) fn lost_files(job: &Job) -> Result<Vec<Observation>, Error> {
    let lost = job.note(|notes| std::mem::take(&mut notes.lost));
    let mut gaps = Vec::new();
    for (source, fault) in lost
        .into_iter()
        .sorted_by_key(|(source, _)| source.path.clone())
        .dedup_by(|(a, _), (b, _)| a.path == b.path)
    {
        if source.is_named {
            return Err(Error::unreadable(&source, fault));
        }
        let run = Run {
            id: source.stem().into(),
            agent: "unknown".into(),
            damage: vec![source.damage(0)],
            ..Run::default()
        };
        gaps.push(Observation { file: Some(source.key()), ..run.into() });
        job.unreadable_part(&source, fault);
    }
    Ok(gaps)
}

/// With this one check, no sum of these counts can overflow anywhere.
pub(crate) fn refuse_overflow<'a>(
    observations: impl IntoIterator<Item = &'a Observation>,
    logs: &[Log],
) -> Result<(), Error> {
    let mut sum = 0_u128;
    for observation in observations {
        let stated =
            observation.statements.iter().flat_map(|statement| statement.totals.0.values());
        let tokens =
            observation.run.calls().map(|call| call.tokens).chain(stated.map(|total| total.tokens));
        sum += tokens.flat_map(|tokens| tokens.counts()).flatten().map(u128::from).sum::<u128>();
    }
    match logs.first() {
        Some(log) if sum > 1_000_000_000_000_000_000 => {
            let message = "the counts here and in the other inputs add up to over 1e18 tokens; \
                check their units";
            Err(Error::unreadable(&log.source, Fault::new(message)))
        }
        _ => Ok(()),
    }
}

/// Reads a harness's results as trials. A file that is lost would be a trial that is lost, so that
/// is an error here.
pub fn evaluations(input: &Source) -> Result<(Vec<Evaluation>, Vec<Diagnostic>), Error> {
    let options = Options::default();
    let job = Job::new(&options);
    let logs = discover(files(std::slice::from_ref(input), &job), &job)?;
    let mut evaluations = Vec::new();
    for producer in producers() {
        let sources = Log::sources_of(&logs, producer);
        if let Some(evaluate) = producer.evaluate
            && !sources.is_empty()
        {
            evaluations.extend(evaluate(&sources, &job));
        }
    }
    let mut notes = job.take_notes();
    match notes.lost.pop() {
        Some((source, fault)) => Err(Error::unreadable(&source, fault)),
        None => Ok((evaluations, notes.diagnostics)),
    }
}
