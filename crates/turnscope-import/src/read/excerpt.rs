//! A line with its longest values set aside. A tool's result is only measured, and the JSON parser would stop at each of
//! its escapes. This only saves time: where nothing is found, or the rest does not parse, the line is parsed whole.

use std::ops::Range;

use memchr::memmem::Finder;

use super::loose::Loose;

/// Finding a value costs more than parsing a shorter line.
pub const SHORTEST: usize = 1000;
/// A value that no producer writes.
const STAND_IN: &str = "-0e0";

/// Where the string lies that `opening` ends with the first quote of.
pub fn string_after(json: &str, opening: &Finder) -> Option<Range<usize>> {
    let inside = opening.find(json.as_bytes())? + opening.needle().len();
    let rest = &json.as_bytes()[inside..];
    let end = memchr::memchr_iter(b'"', rest).find(|&at| !is_escaped(rest, at))?;
    Some(inside - 1..inside + end + 1)
}

pub fn is_escaped(text: &[u8], at: usize) -> bool {
    text[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

/// A tool's result that was set aside.
#[derive(Clone, Copy, Default)]
pub struct Aside<'a>(Loose<'a>);

impl<'a> Aside<'a> {
    pub fn restore(self, value: Loose<'a>) -> Loose<'a> {
        if value.0 == STAND_IN { self.0 } else { value }
    }
}

/// Parses `json` without `result`, which `parse` can restore, and without a later value that is `unneeded`.
pub fn parse<T>(
    json: &str,
    result: Option<Range<usize>>,
    unneeded: Option<Range<usize>>,
    parse: impl Fn(&str, Aside) -> serde_json::Result<T>,
) -> serde_json::Result<T> {
    let result = result.filter(|result| unneeded.as_ref().is_none_or(|unneeded| result.end <= unneeded.start));
    let aside = Aside(Loose(result.clone().map_or("", |result| &json[result])));
    let (mut excerpt, mut from) = (String::new(), 0);
    for cut in result.into_iter().chain(unneeded) {
        excerpt.reserve(SHORTEST);
        excerpt.extend([&json[from..cut.start], STAND_IN]);
        from = cut.end;
    }
    match from {
        0 => parse(json, aside),
        _ => parse(&(excerpt + &json[from..]), aside).or_else(|_| parse(json, Aside::default())),
    }
}
