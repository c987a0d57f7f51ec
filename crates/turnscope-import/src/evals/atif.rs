//! The Agent Trajectory Interchange Producer, which Harbor's agents write.

use std::path::PathBuf;

use turnscope_core::run::{Call, Extent, Name, Run, Setting, Thread, Tokens, Total};

use crate::agents::ThreadLog;
use crate::evals::common::{fingerprint, python_json, remainder, setting};
use crate::incoming::Incoming;
use crate::provider::Usage;
use crate::read::glimpse::Glimpse;
use crate::read::loose::Loose;
use crate::read::tolerant::List;
use crate::tools::{self, Measured, hash};
use crate::{Detail, Fault, Source, inclusion};

pub fn recognises(record: &Glimpse) -> bool {
    record.has_all(&["schema_version", "agent", "steps"])
}

loose_struct! {
    struct Document {
        session_id, agent, final_metrics, continued_trajectory_ref;
        steps: Vec<Step<'a>>, subagent_trajectories: List<Document<'a>>
    }
}

loose_struct! {
    struct Step {
        source, timestamp, model_name, message, is_copied_context, llm_call_count, tool_calls,
        observation, metrics
    }
}

loose_struct! { struct Agent { name, model_name } }
loose_struct! { struct ToolCall { tool_call_id, function_name, arguments } }
loose_struct! { struct Observed { results } }
loose_struct! { struct ToolOutput { source_call_id, content, subagent_trajectory_ref } }
loose_struct! { struct Reference { trajectory_path } }

loose_struct! {
    /// Those of a step, or the totals.
    struct Metrics {
        input = "prompt_tokens" | "total_prompt_tokens",
        output = "completion_tokens" | "total_completion_tokens",
        cache_read = "cached_tokens" | "total_cached_tokens", cost = "cost_usd" | "total_cost_usd";
        extra: Extra<'a>
    }
}

loose_struct! {
    /// The format has no field for these, so each of Harbor's agents has names of its own.
    struct Extra {
        cache_write = "cache_creation_input_tokens" | "total_cache_creation_input_tokens"
            | "cache_write_input_tokens"
            | "total_cache_write_input_tokens" | "cache_write_tokens" | "input_cache_creation",
        reasoning = "reasoning_output_tokens" | "reasoning_tokens" | "total_reasoning_tokens"
            | "thoughts_tokens";
        cache_creation: Lifetimes<'a>
    }
}

loose_struct! { struct Lifetimes { ephemeral_5m_input_tokens, ephemeral_1h_input_tokens } }

fn total(metrics: Loose, agent: Option<&str>) -> Total {
    let Metrics { input, output, cache_read, cost, extra, .. } = Metrics::of(metrics);
    let mut tokens = Tokens {
        input: input.sum(),
        output: output.sum(),
        cache_read: cache_read.sum(),
        cache_write: extra.cache_write.sum(),
        reasoning: extra.reasoning.sum(),
        provisional: false,
    };
    // Harbor's adapter for OpenCode adds only the cache reads to the counts that OpenCode keeps
    // apart.
    if agent == Some("opencode") {
        tokens = inclusion::with_reasoning(tokens);
        tokens.input = tokens.input.map(|input| input + tokens.cache_write.unwrap_or(0));
    }
    let Lifetimes { ephemeral_5m_input_tokens: short, ephemeral_1h_input_tokens: long, .. } =
        extra.cache_creation;
    let hour_write = Usage::new(tokens, short.sum(), long.sum()).hour_write;
    Total { tokens, hour_write, web_searches: 0, claimed_usd: cost.number() }
}

pub struct Trajectory {
    pub path: PathBuf,
    pub id: String,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub threads: Vec<Thread>,
    pub total: Total,
    /// The files of its subagents and its continuation.
    pub refers_to: Vec<PathBuf>,
}

pub fn read(source: &Source, detail: Detail) -> Result<Trajectory, Fault> {
    let json = python_json(source.read()?);
    let document: Document = serde_json::from_str(&json)?;
    let agent = Agent::of(document.agent);
    let mut trajectory = Trajectory {
        path: source.path.to_path_buf(),
        id: document.session_id.owned().unwrap_or_else(|| source.stem()),
        agent: agent.name.owned(),
        model: agent.model_name.owned(),
        threads: Vec::new(),
        total: total(document.final_metrics, agent.name.text().as_deref()),
        refers_to: Vec::new(),
    };
    // A continuation or a subagent can share its session's id, but not its first call. The rest of
    // the file may grow.
    let first = document
        .steps
        .iter()
        .find(|step| step.metrics.is_present() && !step.is_copied_context.is_true());
    let identity = match first {
        Some(step) if document.session_id.is_present() => {
            fingerprint(&[document.session_id, step.timestamp, step.message, step.metrics])
        }
        _ => fingerprint(&[Loose(&json)]),
    };
    trajectory.add(&document, &identity.digits()[..24], detail);
    Ok(trajectory)
}

impl Step<'_> {
    /// A step's call, which takes the agent's provider and model unless it names its own.
    fn call(&self, id: String, agent: Option<&str>, agents: &Setting) -> Call {
        let own = setting(self.model_name.text().as_deref());
        let Total { tokens, hour_write, claimed_usd, .. } = total(self.metrics, agent);
        let provider = own.provider.clone().or(agents.provider.clone());
        let model = own.model.clone().or(agents.model.clone());
        let call = Call::new(
            id,
            Setting { provider, model, ..Setting::default() }.into(),
            self.timestamp.time_ms(),
            tokens,
        );
        Call {
            extent: match self.llm_call_count.count() {
                Some(calls @ 2..) => Extent::Sum(calls as u32),
                _ => Extent::Single,
            },
            hour_write,
            claimed_usd,
            ..call
        }
    }
}

impl Trajectory {
    /// The same for every copy of the file, early or late.
    pub fn identity(&self) -> Name {
        self.threads[0].id.clone()
    }

    fn add(&mut self, document: &Document, prefix: &str, detail: Detail) {
        let agent = Agent::of(document.agent);
        let id = format!("{prefix}-{}", self.threads.len());
        let agent_setting = setting(agent.model_name.text().as_deref().or(self.model.as_deref()));
        let mut log = ThreadLog::new(&id, detail);
        let mut references = vec![document.continued_trajectory_ref];
        for (index, step) in
            document.steps.iter().enumerate().filter(|(_, step)| !step.is_copied_context.is_true())
        {
            let results = Observed::of(step.observation).results.list::<ToolOutput>();
            references.extend(
                results
                    .iter()
                    .flat_map(|result| result.subagent_trajectory_ref.list::<Reference>())
                    .map(|subagent| subagent.trajectory_path),
            );
            if step.metrics.is_present() && step.llm_call_count.count() != Some(0) {
                let position = log.add(step.call(
                    format!("{id}-{index}"),
                    self.agent.as_deref(),
                    &agent_setting,
                ));
                let key = |call_id: Loose| hash(call_id.0) ^ index as u64;
                for call in step.tool_calls.list::<ToolCall>() {
                    let tool = tools::tool_use(&tools::name(call.function_name), call.arguments);
                    log.record_tool_use(position, key(call.tool_call_id), tool, None);
                }
                for result in results {
                    log.record_tool_result(
                        key(result.source_call_id),
                        Measured::of(result.content).result(false),
                        None,
                    );
                }
            } else if step.source.word() != "agent" {
                log.add_incoming(
                    Incoming::message(tools::size(step.message)),
                    step.timestamp.time_ms(),
                );
            }
        }
        self.refers_to.extend(references.iter().filter_map(|path| {
            Some(self.path.with_file_name(std::path::Path::new(&*path.text()?).file_name()?))
        }));
        self.threads.push(Thread {
            subagent: (!self.threads.is_empty())
                .then(|| agent.name.owned().unwrap_or_else(|| "subagent".into())),
            ..log.thread
        });
        document
            .subagent_trajectories
            .iter()
            .for_each(|subagent| self.add(subagent, prefix, detail));
    }
}

/// One run from the files of one trial. Steps can miss a billed call, so whatever the total has
/// beyond them is added.
pub fn run(id: &str, mut files: Vec<Trajectory>, total: Option<Total>, model: Option<&str>) -> Run {
    let referred: foldhash::HashSet<_> =
        files.iter().flat_map(|file| file.refers_to.clone()).collect();
    files.sort_by_key(|file| referred.contains(&file.path));
    // Of equal totals the trajectory's is the later, and it may have the cache writes as well.
    let totals = total.into_iter().chain(files.iter().map(|file| file.total));
    let total = totals.max_by_key(|total| total.tokens.known()).unwrap_or_default();
    let setting = setting(model.or(files.first().and_then(|file| file.model.as_deref())));
    let agent = files.first().and_then(|file| file.agent.as_deref()).unwrap_or("harbor").into();
    let identity = files.first().map_or(id.into(), Trajectory::identity);
    let mut threads: Vec<_> = files
        .into_iter()
        .flat_map(|file| file.threads)
        .filter(|thread| !thread.calls.is_empty())
        .collect();
    let unseen = remainder(
        format!("{identity}/unattributed"),
        setting.clone(),
        total,
        threads.iter().flat_map(|thread| &thread.calls),
    );
    // Steps without metrics and no total are a run whose usage is unknown, not a free one.
    let unknown = || {
        (threads.is_empty() && total.tokens.input.is_none()).then(|| Call {
            extent: Extent::Uncounted,
            ..Call::new(format!("{id}/unknown"), setting, None, total.tokens)
        })
    };
    if let Some(unseen) = unseen.or_else(unknown) {
        threads.resize_with(threads.len().max(1), Thread::default);
        threads[0].calls.push(unseen);
    }
    Run { id: id.into(), agent, threads, ..Run::default() }
}
