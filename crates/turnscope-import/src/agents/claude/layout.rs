//! The parts of a long line that need no parsing. A line that is laid out in any other way has none.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::read::excerpt::{SHORTEST, string_after};

/// The texts that Claude Code writes around the long values of one kind of record.
struct Layout {
    opening: Finder<'static>,
    before_result: Option<Finder<'static>>,
    around_copy: [Finder<'static>; 2],
    /// A copy with one of these keys must be parsed. A `sessionId` would be another record's, after a torn write.
    /// An `agentId` names the subagent that a tool ran.
    needed: Vec<Finder<'static>>,
}

static LAYOUTS: LazyLock<[Layout; 2]> = LazyLock::new(|| {
    [
        Layout {
            opening: Finder::new(r#""type":"user","message":"#),
            before_result: Some(Finder::new(r#""type":"tool_result","content":""#)),
            around_copy: [r#"Z","toolUseResult":"#, r#","sourceToolAssistantUUID":"#].map(Finder::new),
            needed: [r#""sessionId""#, r#""agentId""#].map(Finder::new).into(),
        },
        Layout {
            opening: Finder::new(r#""type":"progress""#),
            before_result: None,
            around_copy: [r#","data":"#, r#","toolUseID":"#].map(Finder::new),
            needed: vec![Finder::new(r#""sessionId""#)],
        },
    ]
});

/// A tool's result, and the copy that the line carries for display: that result once more, or a subagent's message.
pub fn long_values(json: &str) -> [Option<Range<usize>>; 2] {
    let Some(layout) = Layout::of(json.as_bytes()) else { return [None, None] };
    let result = layout.before_result.as_ref().and_then(|opening| string_after(json, opening));
    let copy = layout.copy(json.as_bytes(), result.as_ref().map_or(0, |result| result.end));
    [result, copy]
}

impl Layout {
    /// An opening counts only before the first nested object, where it is sure to be the record's own.
    fn of(line: &[u8]) -> Option<&'static Self> {
        let nested = memchr::memchr(b'{', line.get(1..).filter(|_| line.len() >= SHORTEST)?)?;
        LAYOUTS.iter().find(|layout| layout.opening.find(&line[..=nested]).is_some())
    }

    fn copy(&self, line: &[u8], from: usize) -> Option<Range<usize>> {
        let [before, after] = &self.around_copy;
        let start = from + before.find(&line[from..])? + before.needle().len();
        let end = start + after.find(&line[start..])?;
        self.needed.iter().all(|key| key.find(&line[start..end]).is_none()).then_some(start..end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_result_and_its_copy_are_found() {
        let result = format!(r#""{}\"\\""#, "x".repeat(SHORTEST));
        let line = |copy: &str| {
            let head =
                format!(r#"{{"type":"user","message":{{"content":[{{"type":"tool_result","content":{result}}}]}}"#);
            format!(r#"{head},"timestamp":"Z","toolUseResult":{copy},"sourceToolAssistantUUID":"u"}}"#)
        };
        let found = |line: String| long_values(&line).map(|range| range.map(|range| line[range].to_owned()));
        let copy = r#"{"stdout":"\"sessionId\""}"#;
        assert_eq!(found(line(copy)), [Some(result.clone()), Some(copy.into())]);
        assert_eq!(found(line(r#"{"agentId":"a"}"#))[1], None);
        assert_eq!(found(line(r#"{"stdout":"torn{"sessionId":"s""#))[1], None);
        assert_eq!(found(format!(r#"{{"type":"assistant","input":{}}}"#, line("1"))), [None, None]);
    }
}
