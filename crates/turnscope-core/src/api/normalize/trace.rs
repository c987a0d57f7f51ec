//! A run as an analyze request.

use itertools::Itertools;

use super::count::count;
use crate::api::analyze::{AnalyzeRequest, CallKind, ToolCall, Turn};
use crate::numbering::Numbering;
use crate::pricing::FlatRates;
use crate::rates::{Quote, Rates};
use crate::request::{Invalid, Label, Text, Version};
use crate::run::{Action, Run, Setting, Sizes, Tokens, ToolUse, Total};

/// The trace has no pricing. `with_tools` includes which tools were chosen, with their targets
/// replaced by labels.
pub fn to_trace(run: &Run, with_tools: bool) -> Result<AnalyzeRequest, Invalid> {
    let refuse = |message: String| Err(Invalid::new("incomplete_run", message));
    if !run.damage.is_empty() {
        return refuse(
            "part of this run's log is unreadable, and a trace cannot say so; use `account` or \
             `report`"
                .into(),
        );
    }
    let mut targets = Numbering::new();
    let mut turns = Vec::new();
    for call in run.calls().sorted_by_key(|call| call.at_ms) {
        let id = &call.id;
        if call.tokens.provisional {
            return refuse(format!(
                "the output count of call {id} may be provisional, and a trace cannot say so; \
                 use `report`"
            ));
        }
        if !call.is_single() {
            return refuse(
                "this run records totals, not each call, so it makes no trace; use `account` or \
                 `report`"
                    .into(),
            );
        }
        let (Some(input_tokens), Some(output_tokens)) =
            (count(call, call.tokens.input)?, count(call, call.tokens.output)?)
        else {
            let remedy = if call.failed {
                "if failed calls are not billed, pass `--failed-calls unbilled`"
            } else {
                "`account` and `report` show what is known"
            };
            return refuse(format!(
                "call {id} has no input or output count, which a trace needs; {remedy}"
            ));
        };
        let mut tool_call = |tool: &ToolUse| ToolCall {
            name: Label::fit(&tool.name),
            kind: match tool.action {
                Action::Read => CallKind::Read,
                Action::Search => CallKind::Search,
                Action::Edit | Action::LoadTools | Action::Other => CallKind::Other,
            },
            target: tool
                .target
                .clone()
                .map(|target| Text::fit(&format!("target-{}", targets.number(target)))),
        };
        turns.push(Turn {
            id: Label::fit(id),
            input_tokens,
            output_tokens,
            cached_input_tokens: count(call, call.tokens.cache_read)?,
            context_blocks: Default::default(),
            tool_calls: (with_tools && call.selection_known())
                .then(|| call.tools().iter().map(&mut tool_call).collect()),
        });
    }
    if turns.is_empty() {
        return refuse("this run has no model call".into());
    }
    let model = run.calls().filter_map(|call| call.setting.model.as_deref()).all_equal_value().ok();
    Ok(AnalyzeRequest {
        version: Version,
        name: Some(Label::fit(&run.assumptions.mark(&Label::<128>::fit(&run.id)))),
        model: model.map(Label::fit),
        pricing: None,
        turns: turns.into_iter().collect(),
    })
}

/// The three rates that price a trace, or why no three are exact. `run` is what the trace was made
/// from, if anything.
pub fn three_rates(
    trace: &AnalyzeRequest,
    run: Option<&Run>,
    rates: &Rates,
) -> Result<FlatRates, String> {
    let mut pricer = rates.pricer();
    let mut found = Vec::new();
    if let Some(run) = run {
        for call in run.calls().filter(|call| call.tokens != Tokens::ZERO) {
            found.push(flat_rates(pricer.quote_call(call), &call.total(), rates)?);
        }
    } else {
        let setting =
            Setting { model: trace.model.as_deref().map(Into::into), ..Setting::default() }.into();
        for tokens in trace.turns.iter().map(Turn::tokens) {
            let quote = pricer.quote(&setting, None, Sizes::of_prompt(tokens.input));
            found.push(flat_rates(quote, &Total::of_tokens(tokens), rates)?);
        }
    }
    if !found.iter().all_equal() {
        return Err("the calls take different rates".into());
    }
    found.pop().ok_or_else(|| "no call was billed".into())
}

fn flat_rates(quote: &Quote, billed: &Total, rates: &Rates) -> Result<FlatRates, String> {
    let card =
        quote.card.as_ref().ok_or_else(|| format!("the rates have no card for {}", quote.name))?;
    if card.at_most.is_some() {
        return Err("a call lacks the date or the size that picks its price".into());
    }
    let rate = |rate: &Option<_>| {
        rate.clone().ok_or_else(|| format!("the card for {} lacks a rate", quote.name))
    };
    let input_per_million = rate(&card.input_per_million)?;
    let written = billed.tokens.cache_write;
    let writes_cost_input = card.write_rates().all(|rate| *rate == *input_per_million)
        && (card.write_rates().next().is_some() || written.is_none());
    if billed.web_searches > 0 || !(written == Some(0) || writes_cost_input) {
        return Err("cache writes or fees have prices of their own".into());
    }
    Ok(FlatRates {
        currency: rates.currency().cloned().ok_or("there are no rates")?,
        input_per_million,
        cached_input_per_million: rate(&card.cache_read_per_million)?,
        output_per_million: rate(&card.output_per_million)?,
    })
}
