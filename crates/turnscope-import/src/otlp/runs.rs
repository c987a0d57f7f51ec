//! From spans to runs: one for each session, or trace without a session, of each service.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use compact_str::format_compact;
use foldhash::HashSet;
use itertools::Itertools;
use turnscope_core::counted;
use turnscope_core::reconcile::{Observation, Witness};
use turnscope_core::run::{Call, Damage, DiagnosticKind, Name, Refusal, Run, Setting, Thread};

use super::attributes::TABLE;
use super::batch::Batch;
use super::contexts::{TracedCall, add_contexts};
use super::copies::{Sighting, match_up};
use super::messages::Exchange;
use super::span::{Body, Ending, Span, to_ms};
use super::tree::{Lineage, drop_false_presumptions, lineages};
use crate::provider::Usage;
use crate::{Choice, Convention, Detail, Job, Selection, agent_of_service};

const LEAVES_OUT: &str = "A trace holds only the calls that were instrumented and exported. A \
    retry inside a client library leaves no span.";

static UNSEEN: LazyLock<Arc<Exchange>> = LazyLock::new(Arc::default);

/// Whose context a call continues: an agent's name, and the tool span that started it, if one did.
type ThreadKey<'a> = (Option<&'a Name>, Option<usize>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct RunKey<'a> {
    /// Of the session or, without one, the trace.
    id: &'a Name,
    service: &'a Name,
}

#[derive(Default)]
struct Draft<'a> {
    run: Run,
    /// The span that names its session.
    session: Option<&'a Span>,
    threads: BTreeMap<ThreadKey<'a>, Vec<TracedCall>>,
    tools: Vec<(ThreadKey<'a>, usize)>,
    /// The keys of the files that hold its spans.
    files: Vec<u64>,
}

/// A batch whose spans are in order of time, with what each inherits.
struct Forest<'a> {
    batch: &'a Batch,
    lineages: Vec<Lineage>,
    selection: &'a Selection,
}

/// `with_events` are the sessions whose calls came as log events too.
pub fn observe(mut batch: Batch, with_events: &HashSet<Name>, job: &Job) -> Vec<Observation> {
    drop_false_presumptions(&mut batch.spans, with_events);
    batch.spans.sort_by(|a, b| {
        (a.start_ns, b.end_ns, &a.trace, &a.id).cmp(&(b.start_ns, a.end_ns, &b.trace, &b.id))
    });
    let forest = Forest {
        batch: &batch,
        lineages: lineages(&batch.spans),
        selection: &job.options.selection,
    };
    let mut drafts = forest.draft_calls(&forest.model_spans(job), job);
    forest.add_other_spans(&mut drafts);

    let shared: HashSet<_> = drafts.keys().map(|key| key.id).duplicates().collect();
    let damage = batch.damage.iter().into_group_map_by(|damage| damage.file);
    let leaves_out = Name::from(LEAVES_OUT);
    let observe = |(RunKey { id, service }, draft): (RunKey, Draft)| {
        let agent = agent_of_service(service);
        let session = draft.session;
        let is_agents_session = agent.is_some() && session.is_some();
        let own_damage = draft.files.iter().unique().filter_map(|file| damage.get(file)).flatten();
        let run = Run {
            id: if shared.contains(id) && !is_agents_session {
                format!("{id}@{service}").into()
            } else {
                id.clone()
            },
            agent: agent.map_or_else(|| service.clone(), Name::from),
            damage: own_damage.copied().chain(&draft.run.damage).copied().collect(),
            leaves_out: Some(leaves_out.clone()),
            ..draft.finish(&batch.spans, job.options.detail)
        };
        match agent {
            Some(_) => Observation {
                witness: Witness::Spans,
                parent: session.and_then(|span| span.outer_session.clone()),
                is_unplaced: session.is_none(),
                ..run.into()
            },
            None => Observation { witness: Witness::Outside, ..run.into() },
        }
    };
    drafts.into_iter().map(observe).collect()
}

impl<'a> Forest<'a> {
    fn session(&self, position: usize) -> Option<&'a Span> {
        self.lineages[position].session.map(|holder| &self.batch.spans[holder])
    }

    fn run_key(&self, position: usize) -> RunKey<'a> {
        let span = &self.batch.spans[position];
        let session = self.session(position).and_then(|holder| holder.session.as_ref());
        RunKey { id: session.unwrap_or(&span.trace), service: self.batch.service(span.scope) }
    }

    fn is_selected(&self, span: &Span) -> bool {
        let Selection { trace_id, service, .. } = self.selection;
        trace_id
            .as_ref()
            .is_none_or(|trace| trace.trim_start_matches("0x").eq_ignore_ascii_case(&span.trace))
            && service.as_deref().is_none_or(|service| service == &**self.batch.service(span.scope))
    }

    fn is_in_scope(&self, copy: &Sighting) -> bool {
        let scope = self.batch.scope_name(copy.span.scope);
        self.is_selected(copy.span)
            && self.selection.scope.as_deref().is_none_or(|wanted| Some(wanted) == scope)
    }

    fn fits_convention(&self, copy: &Sighting) -> bool {
        self.selection.convention.is_none_or(|wanted| {
            copy.model.is_openinference == (wanted == Convention::OpenInference)
        })
    }

    /// Those in the selected scope. The job is told what there was to choose from.
    fn model_spans(&self, job: &Job) -> Vec<Sighting<'a>> {
        let copies = self.batch.spans.iter().enumerate().filter_map(|(position, span)| {
            let model = span.model()?;
            Some(Sighting {
                position,
                span,
                model,
                producer: self.batch.scope_name(span.scope).unwrap_or(&model.name),
            })
        });
        let mut copies = copies.collect_vec();
        job.offer(choices(&copies, self.batch, |copy| {
            self.is_in_scope(copy) && self.fits_convention(copy)
        }));
        copies.retain(|copy| self.is_in_scope(copy));
        let lossy = copies.iter().filter(|copy| copy.model.lost_attributes).count();
        if lossy > 0 {
            let remedy = "raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT so that no count is lost";
            let spans = counted(lossy, "model span");
            job.report(
                DiagnosticKind::Note,
                format!("the exporter dropped attributes from {spans}; {remedy}"),
            );
        }
        copies
    }

    fn draft_calls(&self, copies: &[Sighting], job: &Job) -> BTreeMap<RunKey<'a>, Draft<'a>> {
        let matching = match_up(copies, &self.lineages);
        let mut drafts: BTreeMap<_, Draft> = BTreeMap::new();
        for copy in matching.ambiguous {
            // A trial or a recording must not pass as cheaper than it may have been.
            if job.options.files_are_closed {
                let draft = drafts.entry(self.run_key(copy.position)).or_default();
                draft.run.damage.push(Damage::default());
            }
            let message = format!(
                "span {} is a model call around several others, and its counts are not their sum; \
                 only those inside it are counted",
                copy.span.id
            );
            job.report(DiagnosticKind::Conflict, message);
        }
        let mut settings = HashSet::default();
        for mut group in matching.calls {
            if self.selection.convention.is_some() {
                // Copies in the other convention may fill gaps, but never contradict.
                let Some(&own) = group.iter().find(|copy| self.fits_convention(copy)) else {
                    continue;
                };
                group.retain(|copy| {
                    self.fits_convention(copy) || !copy.model.usage.conflicts_with(&own.model.usage)
                });
            }
            // The outermost copy sits in the agent's own branch of the tree.
            let outermost =
                group.iter().min_by_key(|copy| self.lineages[copy.position].agent.is_none());
            let outermost = outermost.map_or(0, |copy| copy.position);
            let draft = drafts.entry(self.run_key(outermost)).or_default();
            draft.session = draft.session.or(self.session(outermost));
            let largest_input = group.iter().filter_map(|copy| copy.model.usage.tokens.input).max();
            let (ending, step) = merge(group, self.batch, &mut settings, job);
            if job.options.files_are_closed && largest_input > step.call.tokens.input {
                draft.run.damage.push(Damage::default());
            }
            if ending == Ending::Refused {
                draft.run.refusals.push(Refusal::new(
                    step.call.id,
                    step.call.setting,
                    step.call.at_ms,
                ));
            } else {
                let thread = thread_key(&self.lineages[outermost], &self.batch.spans);
                draft.threads.entry(thread).or_default().push(step);
            }
        }
        drafts
    }

    /// Every span counts towards its run's time, and some are tools.
    fn add_other_spans(&self, drafts: &mut BTreeMap<RunKey<'a>, Draft<'a>>) {
        let spans = &self.batch.spans;
        let mut seen = HashSet::default();
        for (position, span) in spans.iter().enumerate().filter(|(_, span)| self.is_selected(span))
        {
            let Some(draft) = drafts.get_mut(&self.run_key(position)) else { continue };
            draft.run.span =
                draft.run.span.into_iter().chain(span.times()).reduce(|a, b| a.union(b));
            let file = self.batch.resource(span.scope).file;
            if !self.batch.damage.is_empty() && draft.files.last() != Some(&file) {
                draft.files.push(file);
            }
            if matches!(span.body, Body::Tool(_))
                && (span.id.is_empty() || seen.insert((&span.trace, &span.id)))
            {
                draft.tools.push((thread_key(&self.lineages[position], spans), position));
            }
        }
    }
}

fn choices(
    copies: &[Sighting],
    batch: &Batch,
    is_selected: impl Fn(&Sighting) -> bool,
) -> Vec<Choice> {
    let sources =
        copies.iter().into_group_map_by(|copy| (&copy.span.trace, batch.service(copy.span.scope)));
    let choice = |((trace, service), copies): ((&Name, &Name), Vec<&Sighting>)| Choice {
        trace_id: trace.clone(),
        service: service.clone(),
        scopes: copies
            .iter()
            .filter_map(|copy| batch.scope_name(copy.span.scope))
            .dedup()
            .unique()
            .map(Name::from)
            .collect(),
        is_selected: copies.into_iter().any(&is_selected),
    };
    sources.into_iter().sorted_by_key(|(_, copies)| copies[0].position).map(choice).collect()
}

fn thread_key<'a>(lineage: &Lineage, spans: &'a [Span]) -> ThreadKey<'a> {
    let name = lineage.agent.and_then(|agent| match &spans[agent].body {
        Body::Agent(name) => Some(name),
        Body::Tool(span) => Some(&span.tool.name),
        _ => None,
    });
    (name, lineage.spawner)
}

/// One call from its copies, field by field. Where they disagree, the provider client's own span is
/// believed.
fn merge(
    mut copies: Vec<&Sighting>,
    batch: &Batch,
    settings: &mut HashSet<Arc<Setting>>,
    job: &Job,
) -> (Ending, TracedCall) {
    let times = copies.iter().filter_map(|copy| copy.span.times()).reduce(|a, b| a.union(b));
    let start_ns = copies[0].span.start_ns;
    // Failing a client's span, the innermost is nearest to the provider.
    copies.reverse();
    copies.sort_by_key(|copy| {
        !TABLE.client_scopes.iter().any(|client| copy.producer.starts_with(client))
    });
    let models = || copies.iter().map(|copy| copy.model);
    let best = copies[0];
    let with_id = models()
        .filter(|model| model.response_id.is_some())
        .min_by_key(|model| model.id_is_doubtful);
    let id = with_id.and_then(|model| model.response_id.clone()).unwrap_or_else(|| {
        match best.span.id.as_str() {
            "" => format_compact!("span-{}", best.position + 1),
            span => format_compact!("{}-{span}", best.span.trace),
        }
    });
    let mut usage = Usage::default();
    for copy in &copies {
        if copy.model.usage.conflicts_with(&usage) {
            let taken = best.producer;
            let other = copy.producer;
            job.report(
                DiagnosticKind::Conflict,
                format!(
                    "copies of call {id} disagree on its counts: those of `{taken}` are used, \
                     not those of `{other}`"
                ),
            );
        }
        usage = usage.or(copy.model.usage);
    }
    if usage.tokens.input.is_some() {
        usage = models().fold(usage, |usage, model| {
            usage.or(Usage { tokens: model.omitted, hour_write: None })
        });
    }
    let setting = Setting {
        provider: models().find_map(|model| model.provider.clone()),
        model: models().find_map(|model| model.model.as_deref().map(Name::from)),
        service_tier: models().find_map(|model| model.service_tier.clone()),
        user: copies.iter().find_map(|copy| batch.resource(copy.span.scope).user.clone()),
        ..Setting::default()
    };
    let setting = settings.get(&setting).cloned().unwrap_or_else(|| setting.into());
    settings.insert(setting.clone());
    let was_billed = usage.tokens.known() > 0;
    let ending = models().map(|model| model.ending).max().map_or(Ending::Answered, |ending| {
        if was_billed { ending.min(Ending::Failed) } else { ending }
    });
    let call = Call {
        purpose: best.model.purpose,
        failed: ending != Ending::Answered,
        span: times,
        hour_write: usage.hour_write,
        web_searches: models().map(|model| model.web_searches).max().unwrap_or(0),
        claimed_usd: models().find_map(|model| model.claimed_usd),
        ..Call::new(id, setting, start_ns.map(to_ms), usage.tokens)
    };
    let exchange = models()
        .filter_map(|model| model.exchange.clone())
        .max_by_key(|exchange| exchange.richness());
    (ending, TracedCall { call, start_ns, exchange: exchange.unwrap_or_else(|| UNSEEN.clone()) })
}

impl Draft<'_> {
    fn finish(self, spans: &[Span], detail: Detail) -> Run {
        let thread_id = |&(name, spawner): &ThreadKey| -> Name {
            spawner.map_or_else(
                || name.cloned().unwrap_or_else(|| "main".into()),
                |tool| spans[tool].id.as_str().into(),
            )
        };
        let spawners: HashSet<_> =
            self.threads.keys().filter_map(|&(_, spawner)| spawner).collect();
        let mut tools = self.tools.into_iter().into_group_map();
        let threads = self
            .threads
            .into_iter()
            .sorted_by_key(|((_, spawner), steps)| (spawner.is_some(), steps[0].start_ns));
        let threads = threads.enumerate().map(|(index, (key, mut steps))| {
            if detail == Detail::Full {
                let ran =
                    tools.remove(&key).unwrap_or_default().into_iter().filter_map(|position| {
                        match &spans[position].body {
                            Body::Tool(tool) => {
                                Some((&spans[position], &**tool, spawners.contains(&position)))
                            }
                            _ => None,
                        }
                    });
                add_contexts(&mut steps, ran);
            }
            let subagent = (index > 0).then(|| key.0.cloned().unwrap_or_else(|| "agent".into()));
            Thread {
                id: thread_id(&key),
                subagent,
                calls: steps.into_iter().map(|step| step.call).collect(),
                ..Thread::default()
            }
        });
        Run { threads: threads.collect(), ..self.run }
    }
}
