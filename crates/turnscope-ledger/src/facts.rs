//! Runs as rows of facts, and a sum's row as the core's aggregate again.

use turnscope_core::aggregate::{Aggregate, Amount, Class, Division, Grade, Item, aggregate};
use turnscope_core::run::{Call, Damage, Name, Run, Setting, Sizes, Span, Tokens, Total};
use turnscope_core::tally::Calls;
use xxhash_rust::xxh3::xxh3_64;

use crate::tables::{CallFact, GapFact, SumFact};

pub const CALLS: &str = "calls";
pub const REFUSALS: &str = "refusals";
const ITEM: &str = "item";

#[derive(Default)]
pub struct Facts {
    pub calls: Vec<CallFact>,
    pub sums: Vec<SumFact>,
    pub gaps: Vec<GapFact>,
}

impl Facts {
    /// The same runs give the same rows in the same positions, so two syncs can both write them.
    pub fn new(runs: &[Run], topic: u64, version: i64) -> Self {
        let mut facts = Self::default();
        runs.iter().for_each(|run| facts.add(run));
        macro_rules! number {
            ($($rows:expr),+) => {$(
                for (row, position) in $rows.iter_mut().zip(0..) {
                    row.topic = topic;
                    row.position = position;
                    row.version = version;
                }
            )+};
        }
        number!(facts.calls, facts.sums, facts.gaps);
        facts
    }

    fn add(&mut self, run: &Run) {
        for thread in &run.threads {
            let is_subagent = thread.subagent.is_some();
            self.calls.extend(
                thread
                    .calls
                    .iter()
                    .map(|call| CallFact { is_subagent, ..CallFact::new(run, call) }),
            );
        }
        self.calls.extend(run.refusals.iter().map(|refusal| CallFact {
            refused: true,
            model_calls: Some(0),
            ..CallFact::labelled(run, &refusal.id, &refusal.setting, refusal.at_ms)
        }));

        let damaged_run = if run.damage.is_empty() {
            0
        } else {
            xxh3_64(format!("{}\n{}", run.agent, run.id).as_bytes())
        };
        let sums = aggregate(
            run,
            Division { by_item: true, ..Division::default() },
            &mut Grade::for_storing,
        );
        self.sums
            .extend(sums.into_iter().map(|sum| SumFact { damaged_run, ..SumFact::new(run, sum) }));
        self.gaps.extend(run.damage.iter().map(
            |&Damage { after_ms, before_ms, file, record, .. }| GapFact {
                damaged_run,
                path: file,
                record,
                after_ms,
                before_ms,
                ..GapFact::default()
            },
        ));
    }
}

/// Null where nothing was written. A sum of rows is then null just when its split is unknown.
fn hour_write(total: &Total) -> Option<u64> {
    if total.tokens.cache_write > Some(0) { total.hour_part() } else { None }
}

impl CallFact {
    fn labelled(run: &Run, id: &str, setting: &Setting, at_ms: Option<i64>) -> Self {
        Self {
            id: id.into(),
            at_ms,
            run: run.id.clone(),
            agent: run.agent.clone(),
            project: run.project.clone(),
            branch: setting.branch.clone(),
            user_label: setting.user.clone(),
            provider: setting.provider.clone(),
            model: setting.model.clone(),
            service_tier: setting.service_tier.clone(),
            is_us_only: setting.is_us_only,
            ..Self::default()
        }
    }

    fn new(run: &Run, call: &Call) -> Self {
        Self {
            failed: call.failed,
            provisional: call.tokens.provisional,
            model_calls: Some(call.count()).filter(|&calls| calls > 0),
            input_tokens: call.tokens.input,
            output_tokens: call.tokens.output,
            cache_read_tokens: call.tokens.cache_read,
            cache_write_tokens: call.tokens.cache_write,
            hour_write_tokens: hour_write(&call.total()),
            reasoning_tokens: call.tokens.reasoning,
            web_searches: call.web_searches,
            ..Self::labelled(run, &call.id, &call.setting, call.at_ms)
        }
    }
}

impl SumFact {
    fn new(run: &Run, Aggregate { class, amount }: Aggregate) -> Self {
        let setting = &class.setting;
        let row = Self {
            class: class.key,
            first_ms: class.times.map(|times| times.start_ms),
            last_ms: class.times.map(|times| times.end_ms),
            repository: run.repository,
            billing: setting.billing.map(|billing| billing.as_str().into()),
            run: run.id.clone(),
            agent: run.agent.clone(),
            project: run.project.clone(),
            branch: setting.branch.clone(),
            user_label: setting.user.clone(),
            provider: setting.provider.clone(),
            model: setting.model.clone(),
            service_tier: setting.service_tier.clone(),
            is_us_only: setting.is_us_only,
            has_other_fees: setting.has_other_fees,
            has_own_write_classes: setting.has_own_write_classes,
            is_subagent: class.is_subagent,
            failed: class.failed,
            has_known_prompts: class.has_known_prompts,
            least_prompt: class.prompts.least,
            most_prompt: Some(class.prompts.most).filter(|&most| most != u64::MAX),
            ..Self::default()
        };
        match amount {
            Amount::Refusals(refused_requests) => {
                Self { kind: REFUSALS.into(), refused_requests, ..row }
            }
            Amount::Calls { calls, total, claimed_nano_usd, unlogged_output } => Self {
                unlogged_output_tokens: unlogged_output,
                kind: CALLS.into(),
                model_calls: calls.counted,
                uncounted_sums: calls.uncounted_sums,
                claimed_nano_usd,
                ..row.with_total(&total)
            },
            Amount::Item { item, total, uses } => Self {
                kind: ITEM.into(),
                item: Some(item.kind.as_str().into()),
                tool: item.tool.as_deref().map(Name::from),
                server: item.server,
                tool_uses: uses,
                ..row.with_total(&total)
            },
        }
    }

    fn with_total(self, total: &Total) -> Self {
        Self {
            provisional: total.tokens.provisional,
            input_tokens: total.tokens.input,
            output_tokens: total.tokens.output,
            cache_read_tokens: total.tokens.cache_read,
            cache_write_tokens: total.tokens.cache_write,
            hour_write_tokens: hour_write(total),
            reasoning_tokens: total.tokens.reasoning,
            web_searches: total.web_searches,
            ..self
        }
    }

    /// How a query gets a column of several rows' sum. The other columns are equal in all of them.
    pub fn combined(column: &str) -> String {
        let function = match column {
            "last_ms" | "most_prompt" => "max",
            "tool_uses" | "model_calls" | "uncounted_sums" | "refused_requests"
            | "web_searches" | "claimed_nano_usd" => "sum",
            _ if column.ends_with("_tokens") => "sum",
            _ => "min",
        };
        format!("{function}({column})")
    }

    /// `None` if it is of a kind that this version does not know.
    pub fn aggregate(&self) -> Option<Aggregate> {
        let setting = Setting {
            provider: self.provider.clone(),
            model: self.model.clone(),
            service_tier: self.service_tier.clone(),
            is_us_only: self.is_us_only,
            billing: self.billing.as_deref().and_then(|word| word.parse().ok()),
            branch: self.branch.clone(),
            user: self.user_label.clone(),
            has_other_fees: self.has_other_fees,
            has_own_write_classes: self.has_own_write_classes,
        };
        let class = Class {
            key: self.class,
            setting: setting.into(),
            is_subagent: self.is_subagent,
            user_prompt: None,
            failed: self.failed,
            times: Span::new(self.first_ms, self.last_ms),
            prompts: Sizes { least: self.least_prompt, most: self.most_prompt.unwrap_or(u64::MAX) },
            has_known_prompts: self.has_known_prompts,
        };
        let tokens = Tokens {
            input: self.input_tokens,
            output: self.output_tokens,
            cache_read: self.cache_read_tokens,
            cache_write: self.cache_write_tokens,
            reasoning: self.reasoning_tokens,
            provisional: self.provisional,
        };
        let total = Total {
            tokens,
            hour_write: self.hour_write_tokens,
            web_searches: self.web_searches,
            claimed_usd: None,
        };
        let amount = match &*self.kind {
            REFUSALS => Amount::Refusals(self.refused_requests),
            CALLS => Amount::Calls {
                calls: Calls { counted: self.model_calls, uncounted_sums: self.uncounted_sums },
                total,
                claimed_nano_usd: self.claimed_nano_usd,
                unlogged_output: self.unlogged_output_tokens,
            },
            ITEM => {
                let kind = self.item.as_ref()?.parse().ok()?;
                let item = Item {
                    kind,
                    tool: self.tool.as_deref().map(Into::into),
                    server: self.server.clone(),
                    target: None,
                };
                Amount::Item { item, total, uses: self.tool_uses }
            }
            _ => return None,
        };
        Some(Aggregate { class, amount })
    }
}

impl GapFact {
    pub fn damage(&self) -> Damage {
        Damage {
            after_ms: self.after_ms,
            before_ms: self.before_ms,
            file: self.path,
            record: self.record,
            ..Damage::default()
        }
    }
}
