//! What Claude Code says of the moment: the event that it gives a status line, and the limits in a
//! printed stream.

use std::path::PathBuf;

use turnscope_core::limits::Reading;
use turnscope_core::run::Name;
use turnscope_core::status::Hints;

use crate::provider::without_context_mark;
use crate::read::loose::Loose;

const FIVE_HOURS: u32 = 5 * 60;
const DAY: u32 = 24 * 60;

loose_struct! {
    struct Event { session_id, transcript_path, model, context_window, prompt_cache, rate_limits }
}
loose_struct! { struct ContextWindow { current_usage } }
loose_struct! { struct PromptCache { expires_at, warm } }
loose_struct! { struct Model { id } }
loose_struct! { struct Windows { five_hour, seven_day, spend_limit } }
loose_struct! { struct Window { used_percentage, resets_at, period } }

loose_struct! { struct LimitLine { info = "rate_limit_info" } }
loose_struct! {
    struct PrintedWindow {
        kind = "rateLimitType", utilization, resets_at = "resetsAt", all = "unifiedWindows"
    }
}

/// Any field may be missing or odd.
#[derive(Default)]
pub struct StatusEvent {
    pub session: Option<Name>,
    pub transcript: Option<PathBuf>,
    pub hints: Hints,
    /// Their time is left at zero, since the event does not say how old they are.
    pub limits: Vec<Reading>,
}

fn time_ms(seconds: Loose) -> Option<i64> {
    Some((seconds.number()? * 1000.0).clamp(0.0, 1e14) as i64)
}

fn reading(name: Option<&str>, minutes: u32, percent: f64, resets_at: Loose) -> Option<Reading> {
    (percent >= 0.0).then(|| Reading {
        agent: StatusEvent::AGENT.into(),
        name: name.map(Into::into),
        window_minutes: minutes,
        used_percent: percent,
        resets_at_ms: time_ms(resets_at),
        as_of_ms: 0,
    })
}

impl StatusEvent {
    pub const AGENT: &str = "claude-code";

    pub fn of(json: &str) -> Self {
        let event = Event::of(Loose(json));
        let Windows { five_hour, seven_day, spend_limit, .. } = Windows::of(event.rate_limits);
        let spend_minutes = match Window::of(spend_limit).period.word() {
            "daily" => Some(DAY),
            "weekly" => Some(7 * DAY),
            "monthly" => Some(30 * DAY),
            _ => None,
        };
        let windows = [
            (None, Some(FIVE_HOURS), five_hour),
            (None, Some(7 * DAY), seven_day),
            (Some("spend"), spend_minutes, spend_limit),
        ];
        let limits = windows.into_iter().filter_map(|(name, minutes, json)| {
            let window = Window::of(json);
            reading(name, minutes?, window.used_percentage.number()?, window.resets_at)
        });
        let (model, cache) =
            (Model::of(event.model).id.text(), PromptCache::of(event.prompt_cache));
        Self {
            session: event.session_id.owned(),
            transcript: event.transcript_path.owned(),
            hints: Hints {
                model: model.as_deref().map(without_context_mark).map(Name::from),
                has_cold_cache: cache.warm.0 == "false",
                has_empty_context: ContextWindow::of(event.context_window).current_usage.0
                    == "null",
                cache_expires_at_ms: time_ms(cache.expires_at),
            },
            limits: limits.collect(),
        }
    }

    /// The session's log, and the folder of its subagents' logs.
    pub fn logs(&self) -> Vec<PathBuf> {
        self.transcript.iter().flat_map(|log| [log.clone(), log.with_extension("")]).collect()
    }
}

/// Those of a `rate_limit_event` line, which has no time either.
pub fn printed_limits(json: Loose) -> Vec<Reading> {
    let limiting = PrintedWindow::of(LimitLine::of(json).info);
    let all = Windows::of(limiting.all);
    let windows = [
        (limiting.kind.word(), limiting),
        ("five_hour", PrintedWindow::of(all.five_hour)),
        ("seven_day", PrintedWindow::of(all.seven_day)),
    ];
    let readings = windows.into_iter().filter_map(|(kind, window)| {
        let (minutes, name) = match kind {
            "five_hour" => (FIVE_HOURS, None),
            _ => (7 * DAY, kind.strip_prefix("seven_day")?.strip_prefix('_')),
        };
        reading(name, minutes, window.utilization.number()? * 100.0, window.resets_at)
    });
    readings.collect()
}
