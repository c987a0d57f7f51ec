//! What a report does not know, and what would settle it. Each cause gets one line, however many
//! models it concerns.

use std::cmp::Reverse;

use itertools::Itertools;
use turnscope_core::counted;
use turnscope_core::pricing::Cause;
use turnscope_core::rates::{ANY_PROVIDER, RateSource, base_card_name, is_local};
use turnscope_core::request::Currency;
use turnscope_core::run::{Diagnostic, DiagnosticKind};
use turnscope_core::tally::GapSum;

use crate::bill::Bill;
use crate::document::Document;
use crate::figures::{AT_LEAST, capitalized};
use crate::terminal::quoted;

const MOST_MODELS: usize = 3;
const MOST_DIAGNOSTICS: usize = 5;

/// The gaps that have one cause.
struct Alike<'a> {
    cause: Cause,
    /// The largest first.
    gaps: Vec<&'a GapSum>,
}

impl Alike<'_> {
    fn count(&self) -> u64 {
        self.gaps.iter().map(|gap| gap.calls).sum()
    }

    /// "12 calls to `a`, `b`, `c` and 2 other models".
    fn calls(&self) -> String {
        let name = |gap: &&GapSum| {
            let place = if gap.provider.as_deref().is_some_and(is_local) { " (local)" } else { "" };
            Some(format!("`{}`{place}", base_card_name(gap.model.as_deref()?)))
        };
        let mut names = self.gaps.iter().filter_map(name).unique().collect_vec();
        if !names.is_empty() && self.gaps.iter().any(|gap| gap.model.is_none()) {
            names.push("an unnamed model".into());
        }
        if names.len() > MOST_MODELS + 1 {
            let others = names.drain(MOST_MODELS..).count();
            names.push(counted(others, "other model"));
        }
        let calls = counted(self.count(), "call");
        match &names[..] {
            [] => calls,
            [only] => format!("{calls} to {only}"),
            [first @ .., last] => format!("{calls} to {} and {last}", first.join(", ")),
        }
    }

    /// The provider and model of each card that would settle these gaps.
    fn cards(&self) -> impl Iterator<Item = (&str, &str)> {
        let is_for_a_card = matches!(
            self.cause,
            Cause::UnpricedModel
                | Cause::MissingInputRate
                | Cause::MissingOutputRate
                | Cause::MissingCacheReadRate
                | Cause::MissingCacheWriteRate
                | Cause::UnknownWriteClass
        );
        let gaps = if is_for_a_card { &self.gaps[..] } else { &[] };
        gaps.iter().filter_map(|gap| {
            Some((
                gap.provider.as_deref().unwrap_or(ANY_PROVIDER),
                base_card_name(gap.model.as_deref()?),
            ))
        })
    }

    fn line(&self, bill: &Bill) -> Option<String> {
        let calls = self.calls();
        let lacks_rate = |rate: &str| format!("{calls} lacked a card with {rate}");
        let lacks_count = |count: &str| format!("{calls} recorded no {count}");
        let if_zero = ": if that means none, pass --missing-cache zero";
        Some(match self.cause {
            Cause::NoRates => return None,
            Cause::UnpricedModel if self.cards().next().is_none() => {
                format!("{calls} named no model, so no rates can price that spend")
            }
            Cause::UnpricedModel => format!("{calls} had no price"),
            Cause::MissingInputRate => lacks_rate("an `input_per_million`"),
            Cause::MissingOutputRate => lacks_rate("an `output_per_million`"),
            Cause::MissingCacheReadRate => lacks_rate("a `cache_read_per_million`"),
            Cause::MissingCacheWriteRate => {
                lacks_rate("a `cache_write_per_million`, or a rate for each write class")
            }
            Cause::FailedCall => {
                format!("{calls} failed without usage: --failed-calls unbilled takes that as free")
            }
            Cause::UnknownInput if bill.lacks_both_counts() => {
                lacks_count("usage: have the producer record it")
            }
            Cause::UnknownOutput if bill.lacks_both_counts() => return None,
            Cause::UnknownInput => lacks_count("input count: have the producer record usage"),
            Cause::UnknownOutput => lacks_count("output count: have the producer record usage"),
            Cause::ProvisionalOutput => {
                format!("{calls} logged output before the reply ended, so it is a lower bound")
            }
            Cause::UnknownCacheRead => lacks_count("cache reads") + if_zero,
            Cause::UnknownCacheWrite => lacks_count("cache writes") + if_zero,
            Cause::UnknownWriteClass => {
                format!(
                    "{calls} did not record how long writes are cached: a \
                    `cache_write_per_million` settles it"
                )
            }
            Cause::UnknownTier => {
                format!(
                    "{calls} lacked the date or the size of prompt that picks a price, so \
                    the cost is a range"
                )
            }
            Cause::UnknownCharge => {
                let can_add_list =
                    bill.cost.currency == Some(Currency::USD) && !bill.rates?.is_list;
                let remedy = if can_add_list {
                    ": --rates list, put before your rates, prices searches"
                } else {
                    ""
                };
                match self.gaps[0].model {
                    Some(_) => format!(
                        "{calls} made web searches, for which the rates have no fee{remedy}"
                    ),
                    None => format!("{} had no known price{remedy}", counted(self.count(), "fee")),
                }
            }
            Cause::UnreadableLines => {
                format!("{} may have held usage", counted(self.count(), "unreadable record"))
            }
            Cause::UndatedCalls => {
                format!("{calls} had no time, and so could not be placed between the dates")
            }
            Cause::ModelCallsIncomplete => {
                "Calls may be missing: `coverage.model_calls_complete` is not claimed".into()
            }
            Cause::ChargesIncomplete => "Fees may be missing: a request does not claim \
                `coverage.charges_complete`, or has fees that only its own `account` and \
                `report` add"
                .into(),
        })
    }
}

impl Bill<'_> {
    /// Says what could not be read, why figures are unknown, and where the rates came from.
    pub(crate) fn explain(&self, document: &mut Document) {
        document.diagnostics(self.diagnostics);
        // No card can price a call that names no model, so those have a line of their own.
        let is_nameless = |gap: &GapSum| gap.cause == Cause::UnpricedModel && gap.model.is_none();
        let largest_first = self.gaps.iter().sorted_by_key(|gap| Reverse(gap.calls));
        let by_cause = largest_first.into_group_map_by(|gap| (gap.cause, is_nameless(gap)));
        let by_cause = by_cause.into_iter().sorted_by_key(|&(key, _)| key);
        let causes = by_cause.map(|((cause, _), gaps)| Alike { cause, gaps }).collect_vec();
        let lines =
            causes.iter().filter_map(|alike| alike.line(self)).chain(self.uncounted_cache());
        let heading = if document.has_lower_bounds() {
            format!("What is not known ({AT_LEAST} marks a lower bound)")
        } else {
            "What is not known".into()
        };
        document.list(&heading, usize::MAX, lines);
        self.ask_for_cards(document, &causes.iter().flat_map(Alike::cards).unique().collect_vec());
        if let Some(RateSource { source, as_of, .. }) = self.rates {
            document.note(format!("Rates: {source}, as of {as_of}."));
        }
    }

    /// The calls without an input count are the ones without an output count.
    fn lacks_both_counts(&self) -> bool {
        let gaps = |cause| {
            self.gaps
                .iter()
                .filter(move |gap| gap.cause == cause)
                .map(|gap| (&gap.model, gap.calls))
        };
        gaps(Cause::UnknownInput).eq(gaps(Cause::UnknownOutput))
    }

    /// With rates, a missing cache count is a gap in the cost wherever it could change that.
    fn uncounted_cache(&self) -> Option<String> {
        let calls = self
            .usage
            .cache_read_tokens
            .unknown_calls
            .saturating_sub(self.usage.input_tokens.unknown_calls);
        (self.rates.is_none() && calls > 0).then(|| {
            format!(
                "{} recorded no cache reads: if that means none, pass --missing-cache zero",
                counted(calls, "call")
            )
        })
    }

    fn ask_for_cards(&self, document: &mut Document, cards: &[(&str, &str)]) {
        if cards.is_empty() {
            return;
        }
        if self.rates.is_some_and(|rates| rates.is_list) {
            let names = cards
                .iter()
                .map(|(provider, model)| quoted(format!("{provider}/{model}")))
                .join(" ");
            document.command(
                "To give rates of your own:",
                format!("turnscope rates --add-to my-rates.json {names}"),
            );
        } else {
            let cards = cards
                .iter()
                .map(|(provider, model)| format!("provider `{provider}` and model `{model}`"));
            document.text(format!(
                "Add or complete a card in your rates for {}.",
                cards.format("; for ")
            ));
        }
    }
}

impl Document {
    /// One line for each cause, with the first place where it was met.
    pub fn diagnostics(&mut self, diagnostics: &[Diagnostic]) {
        let (unreadable, other) =
            diagnostics.iter().partition(|found| found.kind == DiagnosticKind::Unreadable);
        self.list("Could not be read", MOST_DIAGNOSTICS, one_of_each(unreadable));
        self.list("Noticed while reading", MOST_DIAGNOSTICS, one_of_each(other));
    }
}

fn one_of_each(diagnostics: Vec<&Diagnostic>) -> impl Iterator<Item = String> {
    // Messages of one cause differ only in their numbers and ids.
    let cause = |found: &Diagnostic| {
        found
            .message
            .split(' ')
            .filter(|word| !word.contains(|letter: char| letter.is_ascii_digit()))
            .join(" ")
    };
    let counts = diagnostics.iter().counts_by(|found| cause(found));
    diagnostics.into_iter().unique_by(move |found| cause(found)).map(move |found| {
        let line =
            if found.file.is_some() { found.to_string() } else { capitalized(&found.message) };
        match counts[&cause(found)] - 1 {
            0 => line,
            more => format!("{line} (and {} like it; --json has them all)", counted(more, "other")),
        }
    })
}
