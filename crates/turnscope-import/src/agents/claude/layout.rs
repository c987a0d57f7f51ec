//! The parts of a long line that need no parsing. A line that is laid out in any other way has none.

use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::read::excerpt::{SHORTEST, string_after};

/// The text that opens a kind of record, that precedes its copy and that follows it; then keys that rule out the cut.
/// A `sessionId` would be another record's, after a torn write. An `agentId` names the subagent that a tool ran.
const LAYOUTS: [&[&str]; 2] = [
    &[
        r#""type":"user","message":"#,
        r#"Z","toolUseResult":"#,
        r#","sourceToolAssistantUUID":"#,
        r#""sessionId""#,
        r#""agentId""#,
    ],
    &[r#""type":"progress""#, r#","data":"#, r#","toolUseID":"#, r#""sessionId""#],
];
static FINDERS: LazyLock<[Vec<Finder>; 2]> =
    LazyLock::new(|| LAYOUTS.map(|texts| texts.iter().map(Finder::new).collect()));
static RESULT: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""type":"tool_result","content":""#));

/// A tool's result, and the copy that the line carries for display: that result once more, or a subagent's message.
pub fn long_values(json: &str) -> [Option<Range<usize>>; 2] {
    let bytes = json.as_bytes();
    let Some(nested) = bytes.get(1..).filter(|_| bytes.len() >= SHORTEST).and_then(|rest| memchr::memchr(b'{', rest))
    else {
        return [None, None];
    };
    let Some(layout) = FINDERS.iter().position(|finders| finders[0].find(&bytes[..=nested]).is_some()) else {
        return [None, None];
    };
    let result = (layout == 0).then(|| string_after(json, &RESULT)).flatten();
    let copy = |from: usize| {
        let [_, before, after, needed @ ..] = &FINDERS[layout][..] else { return None };
        let start = from + before.find(&bytes[from..])? + before.needle().len();
        let end = start + after.find(&bytes[start..])?;
        needed.iter().all(|key| key.find(&bytes[start..end]).is_none()).then_some(start..end)
    };
    [result.clone(), copy(result.map_or(0, |result| result.end))]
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
