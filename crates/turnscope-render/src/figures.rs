//! How every report writes numbers, and unknowns.

use thousands::Separable;
use turnscope_core::Decimal;
use turnscope_core::measurement::MeasuredCost;
use turnscope_core::pricing::Interval;
use turnscope_core::request::Currency;
use turnscope_core::tally::{Cost, Sum, UsageSums};
use turnscope_core::usage::Figures;

pub const UNKNOWN: &str = "unknown";
/// It stands before a lower bound, and one footnote explains it.
pub const AT_LEAST: char = '≥';

pub fn count(count: u64) -> String {
    count.separate_with_commas()
}

pub fn known(tokens: Option<u64>) -> String {
    tokens.map_or(UNKNOWN.into(), count)
}

pub fn sum(sum: Sum) -> String {
    match sum.total {
        Some(total) => count(total),
        None if sum.known == 0 => UNKNOWN.into(),
        None => at_least(count(sum.known), true),
    }
}

/// A sum with its unit, which "unknown" does not take.
pub fn tokens(tokens: Sum) -> String {
    Some(sum(tokens))
        .filter(|figure| figure != UNKNOWN)
        .map_or(UNKNOWN.into(), |figure| figure + " tokens")
}

/// In cents, or to two digits where that takes more.
pub fn money(amount: &Decimal, currency: Option<&Currency>) -> String {
    money_to(2, amount, currency)
}

/// For a measurement, whose last digits can decide a verdict.
pub fn measured_money(amount: &Decimal, currency: Option<&Currency>) -> String {
    money_to(4, amount, currency)
}

fn money_to(digits: u8, amount: &Decimal, currency: Option<&Currency>) -> String {
    let value = amount.to_f64();
    let places = match value.abs() {
        0.0 | 1.0.. => 2,
        small => (f64::from(digits) - 1.0 - small.log10().floor()).min(12.0) as usize,
    };
    let sign = if value < 0.0 { "-" } else { "" };
    let digits = format!("{:.places$}", value.abs()).separate_with_commas();
    match currency.map(Currency::as_str) {
        Some("USD") => format!("{sign}${digits}"),
        Some(code) => format!("{sign}{digits} {code}"),
        None => format!("{sign}{digits}"),
    }
}

pub fn interval(bounds: &Interval, write: impl Fn(&Decimal) -> String) -> String {
    match (write(&bounds.lower), write(&bounds.upper)) {
        (exact, _) if bounds.exact().is_some() => exact,
        (lower, upper) if lower == upper => format!("about {lower}"),
        (lower, upper) => format!("{lower} to {upper}"),
    }
}

pub fn cost(cost: &Cost) -> String {
    let money = |amount: &Decimal| money(amount, cost.currency.as_ref());
    match (&cost.bounds, &cost.at_least) {
        (Some(bounds), _) => interval(bounds, money),
        (None, Some(known)) if !known.is_zero() => at_least(money(known), true),
        _ => UNKNOWN.into(),
    }
}

pub fn measured_cost(cost: Option<&MeasuredCost>) -> String {
    cost.map_or(UNKNOWN.into(), |cost| {
        interval(&cost.bounds(), |amount| measured_money(amount, Some(&cost.currency)))
    })
}

pub fn share(ratio: Option<f64>) -> String {
    ratio.map_or(UNKNOWN.into(), |ratio| format!("{:.1}%", ratio * 100.0))
}

/// Bounds on a change, already in percent or points.
pub fn change(lower: f64, upper: f64, unit: &str) -> String {
    let lower = format!("{lower:+.1}{unit}");
    let upper = format!("{upper:+.1}{unit}");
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

pub fn at_least(figure: String, is_lower_bound: bool) -> String {
    if is_lower_bound { format!("{AT_LEAST}{figure}") } else { figure }
}

/// For a sentence that stands alone, without the footnote.
pub fn in_words(text: &str) -> String {
    text.replace(AT_LEAST, "at least ")
}

/// To two significant digits, for a figure that is no count.
pub fn roughly(amount: f64) -> String {
    let step = 10_f64.powf((amount.max(1.0).log10().floor() - 1.0).max(0.0));
    count(((amount / step).round() * step) as u64)
}

pub fn signed(figure: String) -> String {
    if figure.starts_with('-') { figure } else { format!("+{figure}") }
}

pub fn calls(figures: &Figures) -> String {
    match figures.model_calls {
        0 if figures.has_uncounted_calls || figures.usage.input_tokens.total.is_none() => {
            UNKNOWN.into()
        }
        calls => at_least(count(calls), figures.has_uncounted_calls),
    }
}

pub fn spaced(word: &str) -> String {
    word.replace('_', " ")
}

pub fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

pub fn token_facts(usage: &UsageSums) -> [(&'static str, Option<String>); 2] {
    let ([input, output, ..], [.., read, write, reasoning]) =
        (usage.all().map(tokens), usage.all().map(sum));
    [
        ("Input", Some(format!("{input} (cache read {read}, cache write {write})"))),
        ("Output", Some(format!("{output} (reasoning {reasoning})"))),
    ]
}

/// "850", "152k" or "1.2M".
pub fn briefly(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        1000..999_500 => format!("{:.0}k", count as f64 / 1e3),
        _ => format!("{:.1}M", count as f64 / 1e6),
    }
}

/// "45s", "4m", "2h 10m" or "3d 4h", rounded down.
pub fn time_left(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        seconds @ 0..120 => format!("{seconds}s"),
        seconds @ 120..3600 => format!("{}m", seconds / 60),
        seconds @ 3600..86_400 => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// "5h" or "7d".
pub fn window_name(minutes: u32) -> String {
    match minutes {
        _ if minutes.is_multiple_of(24 * 60) => format!("{}d", minutes / (24 * 60)),
        _ if minutes.is_multiple_of(60) => format!("{}h", minutes / 60),
        _ => format!("{minutes}m"),
    }
}
