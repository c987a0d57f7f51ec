//! Claude Code's own running totals: a log's `cost-state`, and the `result` that `claude -p`
//! prints.

use std::cmp::Ordering::Equal;

use turnscope_core::reconcile::{Model, Statement};
use turnscope_core::run::{Name, Setting, Tokens, Total};

use super::usage::{Counts, PROVIDER};
use crate::provider::{self, Usage};
use crate::read::number::Number;
use crate::read::tolerant::Map;

loose_struct! {
    pub struct Sums {
        start_time = "startTime", total_cost_usd;
        models = "modelUsage": Map<ModelSums<'a>>, usage: Option<Counts<'a>>
    }
}

loose_struct! {
    pub struct ModelSums {
        input = "inputTokens", output = "outputTokens", thinking = "thinkingTokens",
        cache_read = "cacheReadInputTokens",
        cache_write = "cacheCreationInputTokens",
        five_minute_write = "cacheCreationEphemeral5mInputTokens",
        hour_write = "cacheCreationEphemeral1hInputTokens", web_searches = "webSearchRequests",
        cost = "costUSD",
        context_window = "contextWindow"
    }
}

impl ModelSums<'_> {
    fn total(&self) -> Total {
        let mut tokens = Tokens {
            output: self.output.sum(),
            cache_read: self.cache_read.sum(),
            cache_write: self.cache_write.sum(),
            reasoning: self.thinking.sum(),
            ..Tokens::default()
        };
        tokens.input = self.input.sum().map(|fresh| fresh + tokens.cached());
        Total {
            tokens,
            hour_write: Usage::new(tokens, self.five_minute_write.sum(), self.hour_write.sum())
                .hour_write,
            web_searches: self.web_searches.count().unwrap_or(0),
            claimed_usd: self.cost.number(),
        }
    }
}

impl Sums<'_> {
    /// `None` if it states no spend.
    pub fn statement(&self) -> Option<Statement> {
        // A result's `usage` is that of the main thread in this one invocation.
        let own = self.usage.as_ref().map(|counts| {
            let Usage { tokens, hour_write } = counts.usage(Number::sum);
            Total { tokens, hour_write, web_searches: counts.web_searches(), claimed_usd: None }
        });
        let mut statement =
            Statement { started_ms: self.start_time.time_ms(), own, ..Statement::default() };
        // Other threads may have added to the main one's model.
        let totals = self.models.0.values().map(|sums| sums.total());
        let holding = totals.filter(|total| own.is_some_and(|own| own.input() <= total.input()));
        let main =
            holding.max_by(|a, b| a.claimed_usd.partial_cmp(&b.claimed_usd).unwrap_or(Equal));
        let mut add = |model: Option<Name>, mut total: Total, context_window| {
            // Only `usage` has the service tier and, in most versions, how long cache writes last.
            let same = own.filter(|own| {
                (own.input(), own.tokens.cache_write) == (total.input(), total.tokens.cache_write)
            });
            let usage =
                if same.is_some() || main == Some(total) { self.usage.as_ref() } else { None };
            total.hour_write = total.hour_write.or(same.and_then(|own| own.hour_write));
            let setting = Setting {
                provider: Some(PROVIDER.into()),
                model: model.clone(),
                service_tier: usage.and_then(|usage| usage.service_tier()),
                is_us_only: usage.is_some_and(|usage| usage.is_us_only()),
                ..Setting::default()
            };
            statement.totals.add(&model, total);
            statement.models.push(Model { setting: setting.into(), context_window });
        };
        for (name, sums) in &self.models.0 {
            let context_window = sums.context_window.count().map(|tokens| tokens as u32);
            add(Some(provider::without_context_mark(name).into()), sums.total(), context_window);
        }
        // Early versions printed no totals by model.
        if let Some(own) = own
            && self.models.0.is_empty()
        {
            add(None, Total { claimed_usd: self.total_cost_usd.number(), ..own }, None);
        }
        (!statement.totals.all().is_empty()).then_some(statement)
    }
}
