//! A document as styled text. The caller strips the styles where colour is not wanted.

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, presets};
use itertools::Itertools;
use textwrap::core::display_width;

use crate::document::{Block, Document, Table, Tone};

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
/// Prose is hard to read on longer lines.
const WIDEST_TEXT: usize = 100;

/// Text from a log, without the characters that could command a terminal or reorder a line.
pub fn printable(text: &str) -> String {
    let is_unsafe = |letter: char| {
        letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.chars()
        .map(|letter| {
            if !is_unsafe(letter) {
                letter
            } else if letter.is_whitespace() {
                ' '
            } else {
                '\u{fffd}'
            }
        })
        .collect()
}

/// Text as one word of a command that the user may copy.
pub fn quoted(text: impl AsRef<std::ffi::OsStr>) -> String {
    shlex::try_quote(&printable(&text.as_ref().to_string_lossy()))
        .map_or_else(|_| String::new(), Into::into)
}

impl Document {
    /// `width` is the terminal's, if the text goes to one.
    pub fn terminal(&self, width: Option<usize>) -> String {
        let wrap = |text: &str, first: &str, style: Style| {
            let indent = " ".repeat(display_width(first));
            let options = textwrap::Options::new(width.unwrap_or(WIDEST_TEXT).min(WIDEST_TEXT))
                .word_splitter(textwrap::WordSplitter::NoHyphenation);
            let text = printable(text);
            let lines = textwrap::wrap(
                &text,
                options
                    .initial_indent(first)
                    .subsequent_indent(&indent)
                    .break_words(width.is_some()),
            );
            lines.iter().map(|line| format!("{style}{line}{style:#}\n")).join("")
        };
        let mut out = String::new();
        let mut previous = None;
        for block in &self.blocks {
            let follows_on = matches!(
                (previous, block),
                (None | Some(&Block::Heading(_)), _)
                    | (
                        Some(
                            Block::Headline(..) | Block::Note(_) | Block::List(_) | Block::Table(_)
                        ),
                        Block::Note(_)
                    )
            );
            let follows_on =
                follows_on || matches!(block, Block::Command(purpose, _) if purpose.is_empty());
            out.extend((!follows_on).then_some('\n'));
            out += &match block {
                Block::Headline(tone, text) => wrap(text, "", tone.style()),
                Block::Heading(text) => wrap(text, "", BOLD),
                Block::Text(text) => wrap(text, "", Style::new()),
                Block::Note(text) => wrap(text, "", DIM),
                Block::Facts(facts) => {
                    let widest = facts.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
                    facts
                        .iter()
                        .map(|(name, value)| {
                            wrap(value, &format!("  {name:widest$}  "), Style::new())
                        })
                        .join("")
                }
                Block::List(items) => {
                    items.iter().map(|item| wrap(item, "  - ", Style::new())).join("")
                }
                Block::Table(rows) => table(rows, width),
                Block::Sparkline(points) => {
                    sparkline(points, width.unwrap_or(WIDEST_TEXT).min(WIDEST_TEXT) - 2, "  ")
                }
                // A command is never wrapped, so that it can be copied.
                Block::Command(purpose, command) => {
                    let style = AnsiColor::Cyan.on_default();
                    let purpose = if purpose.is_empty() {
                        String::new()
                    } else {
                        wrap(purpose, "", Style::new())
                    };
                    format!("{purpose}  {style}{}{style:#}\n", printable(command))
                }
            };
            previous = Some(block);
        }
        out
    }
}

/// Each character shows the largest of the values that fall in it, and `?` that all of them are
/// unknown.
pub(crate) fn sparkline(points: &[(Option<u64>, bool)], width: usize, indent: &str) -> String {
    let peak = points.iter().filter_map(|&(value, _)| value).max().unwrap_or(0).max(1);
    let cells = || points.chunks(points.len().div_ceil(width));
    let height = |cell: &[(Option<u64>, bool)]| {
        cell.iter().filter_map(|&(value, _)| value).max().map_or('?', |value| {
            ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'][(value * 7 / peak) as usize]
        })
    };
    let marks: String = cells()
        .map(|cell| if cell.iter().any(|&(_, is_marked)| is_marked) { '^' } else { ' ' })
        .collect();
    let lines = [cells().map(height).collect(), marks.trim_end().to_owned()];
    lines.iter().filter(|line| !line.is_empty()).map(|line| format!("{indent}{line}\n")).collect()
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => BOLD,
            Self::Good => AnsiColor::Green.on_default().bold(),
            Self::Bad => AnsiColor::Red.on_default().bold(),
            Self::Unsure => AnsiColor::Yellow.on_default().bold(),
        }
    }
}

fn table(Table { columns, rows, has_total }: &Table, width: Option<usize>) -> String {
    /// Text wraps down to this width before an optional column is dropped.
    const NARROWEST_TEXT: usize = 44;
    let needed = |index: usize| {
        let widest = rows
            .iter()
            .map(|row| &row[index])
            .chain([&columns[index].title])
            .map(|cell| display_width(cell))
            .max()
            .unwrap_or(0);
        2 + if columns[index].wraps { widest.min(NARROWEST_TEXT) } else { widest }
    };
    let mut shown: Vec<_> = (0..columns.len()).collect();
    while width.is_some_and(|width| shown.iter().map(|&index| needed(index)).sum::<usize>() > width)
        && let Some(last) = shown.iter().rposition(|&index| columns[index].is_optional)
    {
        shown.remove(last);
    }

    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(shown.iter().map(|&index| format!("{DIM}{}{DIM:#}", columns[index].title)));
    for (number, row) in rows.iter().enumerate() {
        let style = if *has_total && number + 1 == rows.len() { BOLD } else { Style::new() };
        table.add_row(
            shown.iter().map(|&index| format!("{style}{}{style:#}", printable(&row[index]))),
        );
    }
    for (column, &index) in table.column_iter_mut().zip(&shown) {
        column.set_padding((2, 0));
        if columns[index].is_number {
            column.set_cell_alignment(CellAlignment::Right);
        }
        if !columns[index].wraps {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    if let Some(width) = width {
        table
            .set_content_arrangement(ContentArrangement::Dynamic)
            .set_width(width.try_into().unwrap_or(u16::MAX));
    }
    table.trim_fmt() + "\n"
}
