//! The plan's limits, which Codex logs beside each count.

use compact_str::CompactString;
use turnscope_core::limits::Reading;

use crate::read::loose::Loose;

/// The agent's name, which is also the id of a plan's main limit.
const NAME: &str = "codex";

loose_struct! {
    pub struct RateLimits {
        limit_id, limit_name, plan_type;
        primary: Option<Window<'a>>, secondary: Option<Window<'a>>
    }
}
loose_struct! { pub struct Window { used_percent, window_minutes, resets_at, resets_in_seconds } }

/// A session with an API key has neither a plan nor a window. Some on a plan have neither too. Every
/// count has such a record, so it is searched and not parsed.
pub fn show_a_plan(json: Loose) -> bool {
    let has_plan_type = || RateLimits::of(json).plan_type.is_present();
    json.is_present() && (json.0.contains("\"used_percent\"") || has_plan_type())
}

impl RateLimits<'_> {
    /// Which window is the primary one differs from plan to plan.
    pub fn readings(&self, at_ms: i64) -> impl Iterator<Item = Reading> {
        let id: Option<CompactString> = self.limit_id.owned().filter(|id| id != NAME);
        let name = id.map(|id| self.limit_name.owned().unwrap_or(id));
        [&self.primary, &self.secondary].into_iter().flatten().filter_map(move |window| {
            let milliseconds = |seconds: f64| (seconds * 1000.0).clamp(0.0, 1e14) as i64;
            let later = || Some(at_ms + milliseconds(window.resets_in_seconds.number()?));
            // Early versions gave five hours as 299 minutes.
            let minutes = window.window_minutes.number().filter(|&minutes| minutes >= 1.0)? as u32;
            Some(Reading {
                agent: NAME.into(),
                name: name.clone(),
                window_minutes: minutes.saturating_add((minutes % 60 == 59).into()),
                used_percent: window.used_percent.number().filter(|&percent| percent >= 0.0)?,
                resets_at_ms: window.resets_at.number().map(milliseconds).or_else(later),
                as_of_ms: at_ms,
            })
        })
    }
}
