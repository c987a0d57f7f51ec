//! How a period's cost stands to a budget.

use turnscope_core::Decimal;
use turnscope_core::tally::Cost;
use turnscope_core::usage::{Budget, Standing};

use crate::document::{Block, Document, Tone};
use crate::figures::{cost, in_words, money};

/// It goes before the bill's own headline, since it is the answer.
pub(crate) fn add(document: &mut Document, budget: &Budget, spent: &Cost) {
    let money = |amount: &Decimal| money(amount, spent.currency.as_ref());
    let (tone, standing) = match budget.standing {
        Standing::Within => (Tone::Good, "Within"),
        Standing::Over => (Tone::Bad, "Over"),
        Standing::Unknown => (Tone::Unsure, "Not known to be within"),
    };
    let verdict = format!("{standing} the budget of {}", money(&budget.amount));
    document.blocks.insert(0, Block::Headline(tone, verdict));
    if budget.standing == Standing::Unknown {
        document
            .text("The known cost is within it, but the rest has no upper limit or could pass it.");
    }
    if let Some(projected) = budget.projected.as_ref().filter(|amount| !amount.is_zero()) {
        let of_what = if spent.total.is_some() { "" } else { " from what is known" };
        document.text(format!(
            "Projected{of_what}: about {} for the whole period, if it goes on as so far.",
            money(projected)
        ));
    }
    if let Some(subscribed) = &budget.of_subscriptions {
        document.text(in_words(&format!(
            "Of the cost, {} is use of a subscription, which is not billed by the token.",
            cost(subscribed)
        )));
    }
}
