//! The titles in a session's log. Each kind is written again and again, and the last holds.

use turnscope_core::run::Name;

use crate::incoming::opening;
use crate::read::loose::Loose;
use crate::tools::hash;

loose_struct! {
    struct TitleLine { text = "customTitle" | "aiTitle" | "summary", leaf = "leafUuid" }
}

pub enum Title {
    Custom(Name),
    Written(Name),
    /// With the hash of the id of the line that it sums up to, which may be in another session.
    Summary(Name, Option<u64>),
}

#[derive(Default)]
pub struct Titles {
    custom: Option<Name>,
    written: Option<Name>,
    summaries: Vec<(Name, Option<u64>)>,
    /// The hashes of the ids of the file's own lines.
    pub lines: Vec<u64>,
}

impl Title {
    pub fn of(kind: &str, json: Loose) -> Option<Self> {
        let line = TitleLine::of(json);
        let text = opening(&line.text.text()?)?;
        Some(match kind {
            "custom-title" => Self::Custom(text),
            "ai-title" => Self::Written(text),
            _ => Self::Summary(text, line.leaf.is_present().then(|| hash(line.leaf.0))),
        })
    }
}

impl Titles {
    pub fn add(&mut self, title: Title) {
        match title {
            Title::Custom(text) => self.custom = Some(text),
            Title::Written(text) => self.written = Some(text),
            Title::Summary(text, leaf) => self.summaries.push((text, leaf)),
        }
    }

    pub fn best(mut self) -> Option<Name> {
        self.custom.or(self.written).or_else(|| {
            self.summaries.first()?;
            self.lines.sort_unstable();
            let is_own = |leaf: u64| self.lines.binary_search(&leaf).is_ok();
            self.summaries
                .into_iter()
                .rfind(|(_, leaf)| leaf.is_none_or(is_own))
                .map(|(text, _)| text)
        })
    }
}
