//! The answer that a report opens with.

use turnscope_core::api::accounting::AccountingReport;
use turnscope_core::pricing::Cause;
use turnscope_core::rates::RateSource;
use turnscope_core::run::{Diagnostic, DiagnosticKind};
use turnscope_core::tally::{Cost, GapSum, UsageSums};
use turnscope_core::usage::{Basics, Estimate};
use turnscope_core::{Decimal, counted};

use crate::document::{Document, Tone};
use crate::figures::{UNKNOWN, at_least, capitalized, cost, in_words, money, roughly, sum, tokens};

/// Up to one unreadable record for this many calls is a small part of the answer.
const CALLS_TO_A_SMALL_LOSS: u64 = 100;
const HOW_TO_MEND: &str = "These figures may be far too low. Mend what the notes below name or, \
    if its producer wrote it so, upgrade TurnScope.";

/// What some calls used and cost, and what is not known of that.
pub(crate) struct Bill<'a> {
    pub calls: u64,
    pub has_uncounted_calls: bool,
    pub usage: &'a UsageSums,
    pub cost: &'a Cost,
    pub estimate: Option<&'a Estimate>,
    pub gaps: Vec<GapSum>,
    pub rates: Option<&'a RateSource>,
    pub diagnostics: &'a [Diagnostic],
}

impl<'a> Bill<'a> {
    pub fn of_many(basics: &'a Basics) -> Self {
        let totals = &basics.totals;
        Self {
            calls: totals.model_calls,
            has_uncounted_calls: totals.has_uncounted_calls,
            usage: &totals.usage,
            cost: &totals.cost.amount,
            estimate: totals.estimate.as_ref(),
            gaps: totals.cost.gaps.clone(),
            rates: basics.rates.as_ref(),
            diagnostics: &basics.diagnostics,
        }
    }

    /// `diagnostics` are those of the log that the run was read from, if it was.
    pub fn of_run(report: &'a AccountingReport, diagnostics: &'a [Diagnostic]) -> Self {
        let mut gaps = report.gap_sums();
        if let records @ 1.. = unreadable(diagnostics).count() as u64 {
            for gap in gaps.iter_mut().filter(|gap| gap.cause == Cause::ModelCallsIncomplete) {
                gap.cause = Cause::UnreadableLines;
                gap.calls = records;
            }
        }
        Self {
            calls: report.model_calls,
            has_uncounted_calls: report.has_uncounted_calls(),
            usage: &report.usage,
            cost: &report.cost.amount,
            estimate: None,
            gaps,
            rates: report.rates.as_ref(),
            diagnostics,
        }
    }

    /// A document that has the headline, and any warning that belongs with it.
    pub fn open(&self) -> Document {
        let tone = if self.warning().is_some() { Tone::Unsure } else { Tone::Plain };
        let mut document = Document::new(tone, self.headline());
        if let Some(warning) = self.warning() {
            document.text(warning);
        }
        if let Some(estimate) = self.estimate_in_words() {
            document.note(estimate);
        }
        document
    }

    /// "$1.20 at list prices for 5 model calls", or tokens where there is no price.
    pub fn headline(&self) -> String {
        let has_more = self.has_uncounted_calls || self.unreadable_records() > 0;
        let calls = match self.calls {
            0 if has_more => "an unknown number of model calls".into(),
            calls => at_least(counted(calls, "model call"), has_more),
        };
        let answer = match cost(self.cost) {
            // Nothing shows that nothing was spent, so this is no cost of zero.
            _ if self.calls == 0
                && !has_more
                && self.cost.at_least.as_ref().is_none_or(Decimal::is_zero) =>
            {
                "no model call is recorded".into()
            }
            _ if self.cost.currency.is_none() => {
                format!(
                    "{calls}: input {}, output {}",
                    tokens(self.usage.input_tokens),
                    sum(self.usage.output_tokens)
                )
            }
            cost if cost == UNKNOWN => format!("cost unknown for {calls}"),
            cost if self.rates.is_some_and(|rates| rates.is_list) => {
                format!("{cost} at list prices for {calls}")
            }
            cost => format!("{cost} for {calls}"),
        };
        let answer = in_words(&answer);
        match self.large_loss() {
            Some(loss) => format!("{}, but {loss} could not be read", capitalized(&answer)),
            None => capitalized(&answer),
        }
    }

    fn estimate_in_words(&self) -> Option<String> {
        let Estimate { output_tokens, cost } = self.estimate?;
        let cost = cost.as_ref().filter(|cost| !cost.is_zero());
        let output = format!("{} output tokens", roughly(*output_tokens as f64));
        let about = match cost {
            Some(cost) => format!("{} and {output}", money(cost, self.cost.currency.as_ref())),
            None => output,
        };
        Some(format!("About {about}, sizing by their bytes the replies with no final count."))
    }

    pub fn warning(&self) -> Option<&'static str> {
        self.large_loss().map(|_| HOW_TO_MEND)
    }

    fn unreadable_records(&self) -> u64 {
        self.gaps
            .iter()
            .filter(|gap| gap.cause == Cause::UnreadableLines)
            .map(|gap| gap.calls)
            .sum()
    }

    /// What could not be read, if it may be more than a small part of the answer.
    fn large_loss(&self) -> Option<String> {
        let records = self.unreadable_records();
        if records > 0 && unreadable(self.diagnostics).any(|lost| lost.may_hold_many) {
            return Some("part of the input".into());
        }
        (records * CALLS_TO_A_SMALL_LOSS > self.calls).then(|| counted(records, "record"))
    }
}

fn unreadable(diagnostics: &[Diagnostic]) -> impl Iterator<Item = &Diagnostic> {
    diagnostics.iter().filter(|found| found.kind == DiagnosticKind::Unreadable)
}
