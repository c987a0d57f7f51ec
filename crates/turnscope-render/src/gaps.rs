//! What a report does not know, and what would settle it.

use turnscope_core::accounting::RateSource;
use turnscope_core::counted;
use turnscope_core::pricing::Cause;
use turnscope_core::run::{Diagnostic, DiagnosticKind};
use turnscope_core::tally::UsageSums;
use turnscope_core::usage::GapSum;

use crate::document::Document;
use crate::figures::capitalized;

pub const HOW_TO_PRICE: &str = "For money, add --rates list (public list prices) or --rates FILE (your own).";

/// What is missing, and the flag or card that would settle it.
fn gap(gap: &GapSum) -> String {
    let (calls, model) = (counted(gap.calls, "call"), gap.model.as_deref().unwrap_or("an unnamed model"));
    let provider = gap.provider.as_deref().unwrap_or("…");
    let missing_rate = |rate| format!("`{model}` ({calls}) needs a `{rate}` on its card");
    match gap.cause {
        Cause::NoRates => "No rates were given".into(),
        Cause::UnpricedModel => {
            format!(
                "`{model}` ({calls}) has no price: add a card with provider `{provider}` and model `{model}` to a --rates file"
            )
        }
        Cause::MissingInputRate => missing_rate("input_per_million"),
        Cause::MissingOutputRate => missing_rate("output_per_million"),
        Cause::MissingCacheReadRate => missing_rate("cache_read_per_million"),
        Cause::MissingCacheWriteRate => {
            missing_rate("cache_write_per_million") + ", or a rate for each write class that it uses"
        }
        Cause::FailedCall => {
            format!("{calls} to `{model}` failed without usage: --failed-calls unbilled takes that as free")
        }
        Cause::UnknownInput => format!("{calls} to `{model}` recorded no input count: have the producer record usage"),
        Cause::UnknownOutput => {
            format!("{calls} to `{model}` recorded no output count: have the producer record usage")
        }
        Cause::ProvisionalOutput => {
            format!("{calls} to `{model}` logged output before the reply ended, so it is a lower bound")
        }
        Cause::UnknownCacheRead => {
            format!("{calls} to `{model}` recorded no cache reads: if that means none, pass --missing-cache zero")
        }
        Cause::UnknownCacheWrite => {
            format!("{calls} to `{model}` recorded no cache writes: if that means none, pass --missing-cache zero")
        }
        Cause::UnknownWriteClass => format!(
            "{calls} to `{model}` did not record how long writes are cached: a `cache_write_per_million` on its card settles it"
        ),
        Cause::UnknownCharge => format!("{} had no known price", counted(gap.calls, "fee")),
        Cause::UnreadableLines => format!("{} may have held usage", counted(gap.calls, "unreadable or missing record")),
        Cause::UndatedCalls => format!("{calls} had no time, and so could not be placed between the dates"),
        Cause::ModelCallsIncomplete => "Calls may be missing: `coverage.model_calls_complete` is not claimed".into(),
        Cause::ChargesIncomplete => "Fees may be missing: `coverage.charges_complete` is not claimed".into(),
    }
}

impl Document {
    /// Says why figures are unknown, and where the rates came from or how to give some.
    pub(crate) fn gaps(&mut self, gaps: &[GapSum], usage: &UsageSums, rates: Option<&RateSource>) {
        let mut lines: Vec<_> = gaps.iter().filter(|found| found.cause != Cause::NoRates).map(gap).collect();
        // Without rates, or where it cannot change the price, a missing cache count is no gap in the cost.
        let uncounted = usage.cache_read_tokens.unknown_calls.max(usage.cache_write_tokens.unknown_calls);
        if uncounted > usage.input_tokens.unknown_calls && !lines.iter().any(|line| line.contains("--missing-cache")) {
            let calls = counted(uncounted - usage.input_tokens.unknown_calls, "call");
            lines.push(format!("{calls} left out a cache count: if that means none, pass --missing-cache zero"));
        }
        self.list("What is not known", 8, lines);
        match rates {
            Some(RateSource { source, as_of }) => self.note(format!("Rates: {source}, as of {as_of}.")),
            None => self.text(HOW_TO_PRICE),
        }
    }

    pub fn diagnostics(&mut self, diagnostics: &[Diagnostic]) {
        let line =
            |found: &Diagnostic| if found.file.is_some() { found.to_string() } else { capitalized(&found.message) };
        let (unreadable, other): (Vec<_>, Vec<_>) =
            diagnostics.iter().partition(|found| found.kind == DiagnosticKind::Unreadable);
        self.list("Could not be read", 5, unreadable.into_iter().map(line));
        self.list("Noticed while reading", 5, other.into_iter().map(line));
    }
}
