//! What a report says, apart from how it is shown. It holds plain text: each writer escapes for its
//! own medium.

use crate::figures::AT_LEAST;

#[derive(Default)]
pub struct Document {
    pub(crate) blocks: Vec<Block>,
}

pub(crate) enum Block {
    /// The answer, which comes first.
    Headline(Tone, String),
    Heading(String),
    Text(String),
    /// Small print.
    Note(String),
    Facts(Vec<(&'static str, String)>),
    List(Vec<String>),
    Table(Table),
    /// Each value, if it is known, and whether it is marked.
    Sparkline(Vec<(Option<u64>, bool)>),
    /// What to do next, and the command that does it. Without a purpose it ends the block before
    /// it.
    Command(String, String),
}

#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Plain,
    Good,
    Bad,
    Unsure,
}

pub(crate) struct Table {
    pub columns: Vec<Column>,
    pub rows: Vec<Vec<String>>,
    /// The last row is a total.
    pub has_total: bool,
}

#[derive(Clone)]
pub(crate) struct Column {
    pub title: String,
    pub is_number: bool,
    pub wraps: bool,
    /// A narrow terminal leaves such columns out, from the right.
    pub is_optional: bool,
}

impl Column {
    pub fn text(title: &str) -> Self {
        Self { title: title.into(), is_number: false, wraps: true, is_optional: false }
    }

    pub fn number(title: &str) -> Self {
        Self { is_number: true, ..Self::fixed(title) }
    }

    pub fn fixed(title: &str) -> Self {
        Self { wraps: false, ..Self::text(title) }
    }

    pub fn optional(self) -> Self {
        Self { is_optional: true, ..self }
    }
}

impl Document {
    pub(crate) fn new(tone: Tone, headline: String) -> Self {
        Self { blocks: vec![Block::Headline(tone, headline)] }
    }

    pub(crate) fn text(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Text(text.into()));
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Note(text.into()));
    }

    pub(crate) fn facts(
        &mut self,
        facts: impl IntoIterator<Item = (&'static str, Option<String>)>,
    ) {
        let known: Vec<_> =
            facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        self.blocks.extend((!known.is_empty()).then_some(Block::Facts(known)));
    }

    pub fn command(&mut self, purpose: impl Into<String>, command: impl Into<String>) {
        self.blocks.push(Block::Command(purpose.into(), command.into()));
    }

    /// Shows the first `most` items, and nothing at all if there is none.
    pub(crate) fn list(
        &mut self,
        heading: &str,
        most: usize,
        items: impl IntoIterator<Item = String>,
    ) {
        let mut items = items.into_iter();
        let shown: Vec<_> = items.by_ref().take(most).collect();
        if !shown.is_empty() {
            self.section(heading, Block::List(shown), items.count());
        }
    }

    /// Shows the first `most` rows, and nothing at all if there is none.
    pub(crate) fn table(
        &mut self,
        heading: &str,
        columns: Vec<Column>,
        most: usize,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) {
        let mut rows = rows.into_iter();
        let shown: Vec<_> = rows.by_ref().take(most).collect();
        if !shown.is_empty() {
            self.section(
                heading,
                Block::Table(Table { columns, rows: shown, has_total: false }),
                rows.count(),
            );
        }
    }

    pub(crate) fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    pub(crate) fn has_lower_bounds(&self) -> bool {
        let is_bound = |text: &String| text.contains(AT_LEAST);
        self.blocks.iter().any(|block| match block {
            Block::Table(table) => table.rows.iter().flatten().any(is_bound),
            Block::Facts(facts) => facts.iter().any(|(_, value)| is_bound(value)),
            Block::List(items) => items.iter().any(is_bound),
            _ => false,
        })
    }

    /// Takes in another document, whose headline becomes a heading under this name.
    pub(crate) fn chapter(&mut self, name: &str, other: Self) {
        self.blocks.extend(other.blocks.into_iter().map(|block| match block {
            Block::Headline(_, text) => Block::Heading(format!("{name}. {text}")),
            block => block,
        }));
    }

    fn section(&mut self, heading: &str, block: Block, left_out: usize) {
        self.blocks.extend((!heading.is_empty()).then(|| Block::Heading(heading.into())));
        self.blocks.push(block);
        if left_out > 0 {
            self.note(format!(
                "and {} more; --json has them all",
                crate::figures::count(left_out as u64)
            ));
        }
    }
}
