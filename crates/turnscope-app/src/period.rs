//! The words that people type for days.

use anyhow::{Context, Result, ensure};
use jiff::civil::Date;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use turnscope_core::run::Assumptions;
use turnscope_core::selection::{Filter, Scope};

use crate::config::Config;

const FORMS: &str = "give a day such as 2026-11-03, a month such as 2026-11, `today`, \
    `yesterday`, or `7d` for the last seven days";

/// Both days are included.
#[derive(Clone, Copy, PartialEq)]
pub struct Days {
    pub first: Date,
    pub last: Date,
}

/// A period as it was typed. Without a zone it is in local time.
#[derive(Clone, Default)]
pub struct PeriodWords {
    pub since: Option<String>,
    pub until: Option<String>,
    pub zone: Option<String>,
}

pub fn today(zone: &TimeZone) -> Date {
    zone.to_datetime(Timestamp::now()).date()
}

/// The day so many days later.
pub(crate) fn plus(day: Date, days: i64) -> Option<Date> {
    day.checked_add(Span::new().try_days(days).ok()?).ok()
}

impl Days {
    /// So many days, up to and including `last`.
    pub fn ending(last: Date, length: i64) -> Option<Self> {
        (length > 0).then_some(Self { first: plus(last, 1_i64.checked_sub(length)?)?, last })
    }

    /// One word, or two with `..` between them.
    pub fn parse(words: &str, today: Date) -> Option<Self> {
        let Some((first, last)) = words.split_once("..") else {
            return Self::of_word(words, today);
        };
        let last = if last.is_empty() { today } else { Self::last_up_to(last, today)? };

        Some(Self { first: Self::of_word(first, today)?.first, last })
    }

    /// Up to `7d` is all that came before the last seven days.
    fn last_up_to(word: &str, today: Date) -> Option<Date> {
        let Self { first, last } = Self::of_word(word, today)?;
        let counts_back = word.starts_with(|letter: char| letter.is_ascii_digit())
            && word.ends_with(char::is_alphabetic);
        if counts_back { first.yesterday().ok() } else { Some(last) }
    }

    fn of_word(word: &str, today: Date) -> Option<Self> {
        let word = word.to_lowercase();
        let count = |unit| word.strip_suffix(unit)?.parse::<u16>().ok().map(i64::from);
        if let Some(length) = count('d').or(count('w').map(|weeks| weeks * 7)) {
            return Self::ending(today, length);
        }
        if let Ok(first) = Date::strptime("%Y-%m-%d", format!("{word}-01")) {
            return Some(Self { first, last: first.last_of_month() });
        }
        let day = match &*word {
            "today" => today,
            "yesterday" => today.yesterday().ok()?,
            // A time of day would be dropped.
            time if time.contains([':', 't', ' ']) => return None,
            date => date.parse().ok()?,
        };
        Some(Self { first: day, last: day })
    }

    pub fn length(self) -> i64 {
        self.last.duration_since(self.first).as_hours() / 24 + 1
    }

    /// As many days just before these.
    pub fn before(self) -> Option<Self> {
        Self::ending(self.first.yesterday().ok()?, self.length())
    }

    /// Those of the scope's calls that are on these days.
    pub fn of(self, scope: &Scope) -> Scope {
        let since = scope.since.map_or(self.first, |since| since.max(self.first));
        let until = scope.until.map_or(self.last, |until| until.min(self.last));
        Scope { since: Some(since), until: Some(until), ..scope.clone() }
    }
}

impl std::fmt::Display for Days {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.first == self.last {
            self.first.fmt(formatter)
        } else {
            write!(formatter, "{}..{}", self.first, self.last)
        }
    }
}

pub(crate) fn days(flag: &str, word: &str, zone: &TimeZone) -> Result<Days> {
    Days::of_word(word, today(zone)).with_context(|| format!("{flag} {word}: {FORMS}"))
}

impl PeriodWords {
    pub fn scope(&self, filter: Filter, assumptions: Assumptions) -> Result<Scope> {
        let config = Config::load()?;
        let zone = match self.zone.as_deref().or(config.timezone.as_deref()) {
            None | Some("local") => TimeZone::system(),
            Some(name) => DateTimeParser::new().parse_time_zone(name).ok().with_context(|| {
                format!(
                    "`{name}` is no time zone; give a name such as Europe/Paris, or an offset \
                    such as +02:00"
                )
            })?,
        };
        let since = self.since.as_deref().map(|word| days("--since", word, &zone)).transpose()?;
        let last_day = |word| {
            Days::last_up_to(word, today(&zone)).with_context(|| format!("--until {word}: {FORMS}"))
        };
        let until = self.until.as_deref().map(last_day).transpose()?;
        let since = since.map(|days| days.first);
        ensure!(
            since.zip(until).is_none_or(|(since, until)| since <= until),
            "--since is after --until"
        );
        Ok(Scope { since, until, zone, filter, assumptions, aliases: config.projects })
    }
}
