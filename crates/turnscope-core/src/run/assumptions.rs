use serde::{Deserialize, Serialize};

use super::tokens::Tokens;

/// What the user, and only the user, may assume about missing counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assumptions {
    pub missing_cache_is_zero: bool,
    pub failed_calls_are_unbilled: bool,
}

impl Assumptions {
    const MARKS: [&str; 2] = ["+missing-cache-zero", "+failed-calls-unbilled"];

    pub fn and(self, other: Self) -> Self {
        Self {
            missing_cache_is_zero: self.missing_cache_is_zero || other.missing_cache_is_zero,
            failed_calls_are_unbilled: self.failed_calls_are_unbilled
                || other.failed_calls_are_unbilled,
        }
    }

    pub fn apply(&self, tokens: &mut Tokens, failed: bool) {
        if self.failed_calls_are_unbilled && failed && tokens.has_no_count() {
            *tokens = Tokens::ZERO;
        }
        // A call with no usage at all did not leave out a zero: it left out everything.
        if self.missing_cache_is_zero && tokens.input.is_some() {
            tokens.cache_read.get_or_insert(0);
            tokens.cache_write.get_or_insert(0);
        }
    }

    /// Takes a scope id from outside apart, into its own name and what is written after that.
    pub fn split(scope: &str) -> (&str, Self) {
        let mut name = scope;
        while let Some(shorter) = Self::MARKS.iter().find_map(|mark| name.strip_suffix(mark)) {
            name = shorter;
        }
        let [missing_cache_is_zero, failed_calls_are_unbilled] =
            Self::MARKS.map(|mark| scope[name.len()..].contains(mark));
        (name, Self { missing_cache_is_zero, failed_calls_are_unbilled })
    }

    /// Writes these assumptions after a scope's name, so that runs read under other ones don't
    /// compare.
    pub fn mark(&self, name: &str) -> String {
        let made = [self.missing_cache_is_zero, self.failed_calls_are_unbilled];
        let marks = Self::MARKS.into_iter().zip(made).filter(|&(_, made)| made);
        marks.fold(name.into(), |scope, (mark, _)| scope + mark)
    }
}
