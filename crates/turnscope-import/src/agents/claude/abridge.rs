//! Cuts from a line the copy that it carries for display, which is a third of a log's bytes and none of its facts.
//!
//! This only saves time. A line that is laid out in any other way, or that the cut leaves invalid, is parsed whole.

use std::sync::LazyLock;

use memchr::memmem::Finder;

/// Finding a copy costs more than parsing a short one.
const SHORTEST: usize = 1000;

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

pub fn abridged(json: &str) -> Option<String> {
    static FINDERS: LazyLock<[Vec<Finder>; 2]> =
        LazyLock::new(|| LAYOUTS.map(|texts| texts.iter().map(Finder::new).collect()));
    let bytes = Some(json.as_bytes()).filter(|bytes| bytes.len() >= SHORTEST)?;
    let top_level = &bytes[..memchr::memchr(b'{', &bytes[1..])? + 1];
    FINDERS.iter().find_map(|finders| {
        let [opening, before, after, needed @ ..] = &finders[..] else { return None };
        let opened = opening.find(top_level)?;
        let start = opened + before.find(&bytes[opened..])? + before.needle().len();
        let end = start + after.find(&bytes[start..])?;
        needed
            .iter()
            .all(|key| key.find(&bytes[start..end]).is_none())
            .then(|| [&json[..start], "0", &json[end..]].concat())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_copy_is_cut() {
        let line = |copy: &str| {
            let head = format!(r#"{{"type":"user","message":{{"content":"{}"}},"timestamp":"Z""#, "x".repeat(SHORTEST));
            format!(r#"{head},"toolUseResult":{copy},"sourceToolAssistantUUID":"u"}}"#)
        };
        assert_eq!(abridged(&line(r#"{"stdout":"\"sessionId\""}"#)), Some(line("0")));
        assert_eq!(abridged(&line(r#"{"agentId":"a"}"#)), None);
        assert_eq!(abridged(&line(r#"{"stdout":"torn{"sessionId":"s""#)), None);
        assert_eq!(abridged(&format!(r#"{{"type":"assistant","input":{}}}"#, line("1"))), None);
    }
}
