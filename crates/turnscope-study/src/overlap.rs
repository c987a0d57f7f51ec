//! A trial's usage file and its telemetry may record the same calls, other calls, or some of each.

use itertools::Itertools;
use turnscope_core::measurement::Metrics;
use turnscope_core::request::Metric;
use turnscope_core::run::{Run, is_one_model};
use turnscope_import::producer_named;

/// One may show this much more than the other, as for a helper call that no log has.
const TOLERANCE: f64 = 0.05;

pub enum Fuller {
    UsageFile,
    Telemetry,
}

/// Whether the telemetry has sessions or models that the file's logs lack, so that both count.
pub fn are_other_calls(exported: &[Run], logged: &[Run]) -> bool {
    let is_session =
        |run: &Run| producer_named(&run.agent).is_some_and(|agent| !agent.programs.is_empty());
    let is_new =
        |session: &Run| is_session(session) && logged.iter().all(|run| run.id != session.id);
    let shares_no_model = models(exported).zip(models(logged)).is_some_and(|(exported, logged)| {
        exported.iter().cartesian_product(&logged).all(|(a, b)| !is_one_model(a, b))
    });
    // A request or a trace could be a second record of the same calls, under other names.
    logged.iter().all(is_session) && (shares_no_model || exported.iter().any(is_new))
}

/// `None` if there is no call, or one names no model.
fn models(runs: &[Run]) -> Option<Vec<&str>> {
    let names = runs.iter().flat_map(Run::calls).map(|call| call.setting.model.as_deref());
    names.unique().collect::<Option<Vec<_>>>().filter(|names| !names.is_empty())
}

/// The one that has all of the other's calls, if either can. `seen` is what `exported` is known to
/// have used, and `stated_input` the largest total on its other spans.
pub fn fuller(
    written: &Metrics,
    exported: &Run,
    seen: &Metrics,
    stated_input: u64,
) -> Option<Fuller> {
    let known_input = written.input_tokens.max(seen.input_tokens);
    if known_input.is_some_and(|known| exceeds(stated_input as f64, known.get() as f64)) {
        return None;
    }
    let has_unknown_calls =
        exported.calls().any(|call| call.tokens.input.and(call.tokens.output).is_none());
    let has_more_calls = match (written.turns, written.input_tokens) {
        (Some(turns), _) => exported.calls().map(|call| call.count()).sum::<u64>() > turns.get(),
        // The calls whose usage is known already take up all that the file has.
        (None, input) => input.is_some() && input <= seen.input_tokens,
    };
    // A file without tokens can be held to the telemetry by its number of calls alone.
    let lacks_calls = has_more_calls && (has_unknown_calls || written.input_tokens.is_none());
    if shows_more(seen, written) || lacks_calls {
        (!shows_more(written, seen)).then_some(Fuller::Telemetry)
    } else {
        Some(Fuller::UsageFile)
    }
}

fn shows_more(one: &Metrics, other: &Metrics) -> bool {
    let counts_more = |count: fn(&Metrics) -> Option<Metric>| {
        let both = count(one).zip(count(other));
        both.is_some_and(|(one, other)| exceeds(one.get() as f64, other.get() as f64))
    };
    let costs_more = one.cost.as_ref().zip(other.cost.as_ref()).is_some_and(|(one, other)| {
        one.currency == other.currency && exceeds(one.lower.to_f64(), other.upper.to_f64())
    });
    counts_more(|metrics| metrics.input_tokens)
        || counts_more(|metrics| metrics.output_tokens)
        || costs_more
}

fn exceeds(one: f64, other: f64) -> bool {
    one > other * (1.0 + TOLERANCE)
}
