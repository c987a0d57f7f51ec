//! How every report writes numbers, and unknowns.

use thousands::Separable;
use turnscope_core::accounting::RateSource;
use turnscope_core::measurement::MeasuredCost;
use turnscope_core::pricing::{Cause, Interval};
use turnscope_core::request::Currency;
use turnscope_core::run::{Diagnostic, DiagnosticKind};
use turnscope_core::tally::{Cost, Sum, UsageSums};
use turnscope_core::usage::GapSum;
use turnscope_core::{Decimal, counted};

use crate::document::Document;

pub const UNKNOWN: &str = "unknown";

pub fn count(count: u64) -> String {
    count.separate_with_commas()
}

pub fn sum(sum: Sum) -> String {
    match sum.total {
        Some(total) => count(total),
        None if sum.known == 0 => UNKNOWN.into(),
        None => format!("at least {}", count(sum.known)),
    }
}

pub fn money(amount: &Decimal, currency: Option<&Currency>) -> String {
    let value = amount.to_f64();
    let places = match value.abs() {
        0.0 | 1.0.. => 2,
        0.001.. => 4,
        tiny => (2.0 - tiny.log10().floor()).min(12.0) as usize,
    };
    let (sign, digits) =
        (if value < 0.0 { "-" } else { "" }, format!("{:.places$}", value.abs()).separate_with_commas());
    match currency.map(Currency::as_str) {
        Some("USD") => format!("{sign}${digits}"),
        Some(code) => format!("{sign}{digits} {code}"),
        None => format!("{sign}{digits}"),
    }
}

pub fn interval(bounds: &Interval, write: impl Fn(&Decimal) -> String) -> String {
    bounds.exact().map_or_else(|| format!("{} to {}", write(&bounds.lower), write(&bounds.upper)), &write)
}

pub fn cost(cost: &Cost) -> String {
    let money = |amount: &Decimal| money(amount, cost.currency.as_ref());
    match (&cost.bounds, &cost.at_least) {
        (Some(bounds), _) => interval(bounds, money),
        (None, Some(known)) if !known.is_zero() => format!("at least {}", money(known)),
        _ => UNKNOWN.into(),
    }
}

pub fn measured_cost(cost: Option<&MeasuredCost>) -> String {
    let bounds = |cost: &MeasuredCost| Interval { lower: (*cost.lower).clone(), upper: (*cost.upper).clone() };
    cost.map_or(UNKNOWN.into(), |cost| interval(&bounds(cost), |amount| money(amount, Some(&cost.currency))))
}

pub fn share(ratio: Option<f64>) -> String {
    ratio.map_or(UNKNOWN.into(), |ratio| format!("{:.1}%", ratio * 100.0))
}

/// Bounds on a change, already in percent or points.
pub fn change(lower: f64, upper: f64, unit: &str) -> String {
    let (lower, upper) = (format!("{lower:+.1}{unit}"), format!("{upper:+.1}{unit}"));
    if lower == upper { lower } else { format!("{lower} to {upper}") }
}

pub fn duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        0 => format!("{milliseconds} ms"),
        1..60 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds => format!("{} h {} min", count(seconds / 3600), seconds / 60 % 60),
    }
}

/// "$1.20 for 5 model calls", or tokens where there are no rates.
pub fn bill(calls: u64, usage: &UsageSums, amount: &Cost) -> String {
    let calls = counted(calls, "model call");
    let text = match cost(amount) {
        _ if amount.currency.is_none() => {
            format!("{calls}: input {} tokens, output {}", sum(usage.input_tokens), sum(usage.output_tokens))
        }
        cost if cost == UNKNOWN => format!("cost unknown for {calls}"),
        cost => format!("{cost} for {calls}"),
    };
    capitalized(&text)
}

pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn token_facts(usage: &UsageSums) -> [(&'static str, Option<String>); 2] {
    let [input, output, read, write, reasoning] = usage.all().map(sum);
    [
        ("Input", Some(format!("{input} tokens (cache read {read}, cache write {write})"))),
        ("Output", Some(format!("{output} tokens (reasoning {reasoning})"))),
    ]
}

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
            None => self.text("For money, add --rates list (public list prices) or --rates FILE (your own)."),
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
