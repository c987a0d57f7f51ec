//! OpenTelemetry exports: traces under the GenAI, OpenInference, OpenLLMetry and Vercel
//! conventions, and the log events of coding agents.
//!
//! Each encoding yields raw spans, which shrink at once to spans without their text, so memory
//! follows spans and not bytes.

mod agent_events;
mod attributes;
mod batch;
mod console;
mod contexts;
mod conventions;
mod copies;
mod files;
mod json;
mod messages;
mod monocle;
mod protobuf;
mod raw;
mod regions;
mod runs;
mod span;
mod stated;
mod trace;
mod tree;
mod usage;

use foldhash::HashSet;
use turnscope_core::reconcile::Observation;
use turnscope_core::run::{Damage, Name, Run};

use crate::{Detail, Fault, Job, Options, Producer, Source};

use batch::Batch;
pub use trace::Trace;

pub const PRODUCER: Producer =
    Producer { name: "otlp", recognises: files::recognises, read, ..Producer::PLAIN };

fn read(sources: &[Source], job: &Job) -> Vec<Observation> {
    let (batch, mut observations) = read_exports(sources, job);
    let with_events = observations.iter().map(|observation| observation.run.id.clone()).collect();
    let damage = batch.damage.clone();
    observations.extend(runs::observe(batch, &with_events, job));
    add_unclaimed(&mut observations, &damage, &sources[0].stem());
    observations
}

/// Each file's part of each trace with that file's key, and the sessions in the log events.
pub fn read_for_keeping(sources: &[Source], job: &Job) -> (Vec<(Trace, u64)>, Vec<Observation>) {
    let (batch, mut observations) = read_exports(sources, job);
    let traced: HashSet<_> =
        batch.spans.iter().map(|span| batch.resource(span.scope).file).collect();
    for source in sources.iter().filter(|source| !traced.contains(&source.key())) {
        let own: Vec<_> =
            batch.damage.iter().copied().filter(|damage| damage.file == source.key()).collect();
        add_unclaimed(&mut observations, &own, &source.stem());
    }
    (trace::split(batch), observations)
}

/// `with_events` are the sessions whose calls came as log events too.
pub fn observe_traces(
    traces: Vec<(Trace, Option<Name>)>,
    with_events: &HashSet<Name>,
) -> Vec<Observation> {
    let batch = trace::join(traces);
    let damage = batch.damage.clone();
    let options = Options { detail: Detail::Full, ..Options::default() };
    let mut observations = runs::observe(batch, with_events, &Job::new(&options));
    add_unclaimed(&mut observations, &damage, PRODUCER.name);
    observations
}

/// The spans of all the files, and the sessions in their log events.
fn read_exports(sources: &[Source], job: &Job) -> (Batch, Vec<Observation>) {
    let mut parts = job.read_each(sources, |source| files::read(source, job)).into_iter();
    let mut batch = parts.next().unwrap_or_default();
    parts.for_each(|part| batch.absorb(part));
    batch.attach_messages();
    conventions::apply(&mut batch);
    job.note(|notes| notes.largest_stated_input = batch.stated.largest_input());
    if let Some(cause) = why_calls_are_missing(&batch, job) {
        batch.damage.push(sources[0].damage(0));
        job.unreadable_part(&sources[0], Fault::new(cause));
    }
    let sessions =
        agent_events::observe(std::mem::take(&mut batch.events), &batch.damage, batch.detail);
    (batch, sessions)
}

/// Damage concerns the runs of its file. Where there are none, it gets one of its own.
fn add_unclaimed(observations: &mut Vec<Observation>, damage: &[Damage], id: &str) {
    if damage.is_empty() {
        return;
    }
    let claimed: HashSet<_> =
        observations.iter().flat_map(|observation| &observation.run.damage).collect();
    let damage: Vec<_> =
        damage.iter().copied().filter(|damage| !claimed.contains(damage)).collect();
    if let Some(file) = damage.first().map(|first| first.file) {
        let run = Run { id: id.into(), agent: PRODUCER.name.into(), damage, ..Run::default() };
        observations.push(Observation { file: Some(file), ..run.into() });
    }
}

/// Why there must have been calls beyond those that were read, although every line could be parsed.
fn why_calls_are_missing(batch: &Batch, job: &Job) -> Option<String> {
    let has_model_spans = batch.spans.iter().any(|span| span.model().is_some());
    if let Some(name) = &batch.foreign_count
        && !has_model_spans
        && batch.events.is_empty()
    {
        return Some(format!(
            "its spans count tokens as `{name}`, in no convention that TurnScope reads"
        ));
    }
    // Only of a command that has ended is it certain that what is missing will never come.
    if !job.options.files_are_closed {
        return None;
    }
    if has_model_spans && let Some(trace) = tree::unfinished_trace(&batch.spans) {
        return Some(format!(
            "the root span of trace {trace}, or another parent, never came; have the agent flush \
             its exporter before it exits"
        ));
    }
    if let Some(loss) = batch.stated.lost_events() {
        return Some(loss);
    }
    // A coding agent's calls come as log events, and its spans may only repeat some of those.
    if batch.events.is_empty() { batch.stated.unexplained(&batch.spans) } else { None }
}
