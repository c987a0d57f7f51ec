//! Any table with a row for each trial, as CSV in the forms that spreadsheets save.

mod numbers;

use std::collections::BTreeMap;

use compact_str::CompactString;
use csv::StringRecord;
use itertools::Itertools;
use strum::{Display, EnumIter, EnumString, IntoEnumIterator};
use turnscope_core::Decimal;
use turnscope_core::measurement::Outcome;
use turnscope_core::study::Status;

use super::Score;
use crate::{Error, Fault, Source};

/// How many rows of titles and notes may stand above the header.
const MOST_TITLE_ROWS: usize = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Meaning {
    Arm,
    Task,
    Trial,
    Outcome,
    Status,
    InputTokens,
    OutputTokens,
    Turns,
    DurationMs,
    Cost,
}

pub const FIGURES: [Meaning; 5] =
    [Meaning::InputTokens, Meaning::OutputTokens, Meaning::Turns, Meaning::DurationMs, Meaning::Cost];

impl Meaning {
    /// Other titles that need no mapping.
    fn synonyms(self) -> &'static [&'static str] {
        match self {
            Self::Arm => &["config", "config_id", "configuration", "variant"],
            Self::Task => &["task_id"],
            Self::Trial => &["trial_id"],
            Self::Outcome => &["passed"],
            Self::Cost => &["cost_usd", "total_cost_usd"],
            _ => &[],
        }
    }
}

#[derive(Default)]
pub struct Layout {
    /// The columns for a meaning. A figure is the sum of its columns.
    pub columns: BTreeMap<Meaning, Vec<String>>,
    pub threshold: Option<f64>,
    /// The decimal mark, for a table whose figures don't show it.
    pub decimal_mark: Option<char>,
    /// The arms to read. Rows of any other are passed over, unless this is empty.
    pub arms: Vec<String>,
}

pub struct Row {
    pub line: u64,
    pub arm: CompactString,
    pub task: CompactString,
    pub trial: Option<CompactString>,
    pub status: Status,
    pub outcome: Outcome,
    /// In the order of [`FIGURES`].
    pub figures: [Option<Decimal>; 5],
}

pub struct Table {
    pub rows: Vec<Row>,
    /// The titles of the columns that were read.
    pub titles: BTreeMap<Meaning, Vec<String>>,
    /// Every arm in the table, in order of appearance.
    pub arms: Vec<CompactString>,
}

fn plain(title: &str) -> String {
    title.trim().to_lowercase().replace([' ', '-'], "_")
}

pub fn read(source: &Source, layout: &Layout) -> Result<Table, Error> {
    let bytes = source.read().map_err(|error| Error::unreadable(source, error.into()))?;
    let text = str::from_utf8(&bytes).map_err(|error| {
        let line = 1 + bytes[..error.valid_up_to()].iter().filter(|&&byte| byte == b'\n').count() as u64;
        Fault::at(line, "this is not UTF-8; save the table as CSV UTF-8")
    });
    text.and_then(|text| parse(text, layout)).map_err(|fault| Error::unreadable(source, fault))
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<StringRecord>> {
    csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes())
        .into_records()
}

impl Layout {
    /// The positions of a meaning's columns, or the title that is missing.
    fn find(&self, meaning: Meaning, header: &StringRecord) -> Result<Vec<usize>, String> {
        let position = |title: &str| {
            header
                .iter()
                .position(|found| found.trim() == title)
                .or_else(|| header.iter().position(|found| plain(found) == plain(title)))
        };
        match self.columns.get(&meaning) {
            Some(titles) => titles.iter().map(|title| position(title).ok_or_else(|| title.clone())).collect(),
            None => Ok(position(&meaning.to_string())
                .or_else(|| meaning.synonyms().iter().find_map(|title| position(title)))
                .into_iter()
                .collect()),
        }
    }

    /// The delimiter, the header and the number of rows up to it: the first row that has the task's column and others.
    fn header(&self, text: &str) -> Result<(u8, StringRecord, usize), Fault> {
        let tops = b",;\t|".iter().flat_map(|&delimiter| {
            records(text, delimiter)
                .take(MOST_TITLE_ROWS)
                .flatten()
                .enumerate()
                .map(move |(index, row)| (delimiter, row, index + 1))
        });
        let tops = tops.collect_vec();
        let has_task =
            |row: &StringRecord| row.len() > 1 && self.find(Meaning::Task, row).is_ok_and(|found| !found.is_empty());
        tops.iter().filter(|(_, row, _)| has_task(row)).min_by_key(|&&(.., rows)| rows).cloned().ok_or_else(|| {
            let widest = tops
                .iter()
                .min_by_key(|(_, row, rows)| (std::cmp::Reverse(row.len()), *rows))
                .map(|(_, row, _)| row.iter().take(30).join(", "));
            Fault::new(format!(
                "no column holds the task; name one with --columns task=TITLE. The titles seem to be: {}",
                widest.unwrap_or_default()
            ))
        })
    }
}

/// For each meaning, the positions of its columns.
struct Columns(Vec<Vec<usize>>);

impl Columns {
    fn cell<'r>(&self, record: &'r StringRecord, meaning: Meaning) -> &'r str {
        self.0[meaning as usize].first().and_then(|&position| record.get(position)).unwrap_or_default().trim()
    }
}

fn parse(text: &str, layout: &Layout) -> Result<Table, Fault> {
    let (delimiter, header, skipped) = layout.header(text)?;
    let columns = Meaning::iter().map(|meaning| layout.find(meaning, &header)).collect::<Result<Vec<_>, _>>();
    let columns = columns.map_err(|title| {
        Fault::new(format!("there is no column `{title}`. The titles are: {}", header.iter().join(", ")))
    })?;
    let columns = Columns(columns);
    let all: Vec<_> = records(text, delimiter).skip(skipped).try_collect().map_err(Fault::new)?;
    // Blank rows, a repeated header, and totals or notes below the table name no trial.
    let names_a_trial = |record: &&StringRecord| {
        !columns.cell(record, Meaning::Task).is_empty()
            && *record != &header
            && (columns.0[0].is_empty() || !columns.cell(record, Meaning::Arm).is_empty())
    };
    let arms = all
        .iter()
        .filter(names_a_trial)
        .map(|record| columns.cell(record, Meaning::Arm))
        .dedup()
        .unique()
        .map(CompactString::from)
        .collect();
    let is_wanted = |record: &&StringRecord| {
        layout.arms.is_empty() || layout.arms.iter().any(|arm| arm == columns.cell(record, Meaning::Arm))
    };
    let wanted = all.iter().filter(names_a_trial).filter(is_wanted).collect_vec();

    let figure_cells = wanted.iter().flat_map(|record| {
        FIGURES.iter().flat_map(|&meaning| &columns.0[meaning as usize]).filter_map(|&position| record.get(position))
    });
    let shown_mark = || figure_cells.filter_map(|cell| numbers::decimal_mark(&numbers::bare(cell.trim())?)).next();
    let mark = layout.decimal_mark.or_else(shown_mark);
    let row = |record: &StringRecord| {
        let line = record.position().map_or(0, csv::Position::line);
        let fault =
            |meaning: Meaning, cell: &str, remedy: &str| Fault::at(line, format!("the {meaning} `{cell}` {remedy}"));
        if record.iter().skip(header.len()).any(|extra| !extra.trim().is_empty()) {
            return Err(Fault::at(
                line,
                format!(
                    "this row has {} cells, and the header {}; quote a cell that holds the delimiter",
                    record.len(),
                    header.len()
                ),
            ));
        }
        let mut figures = [const { None }; 5];
        for (figure, meaning) in
            figures.iter_mut().zip(FIGURES).filter(|(_, meaning)| !columns.0[*meaning as usize].is_empty())
        {
            *figure = Some(Decimal::ZERO);
            for &position in &columns.0[meaning as usize] {
                let cell = record.get(position).unwrap_or_default().trim();
                let value = numbers::bare(cell)
                    .map(|bare| number(&bare, mark, meaning, delimiter).map_err(|remedy| fault(meaning, cell, remedy)))
                    .transpose()?;
                *figure = figure.as_ref().zip(value).map(|(sum, value)| sum + &value);
            }
        }
        let (outcome, status) = (columns.cell(record, Meaning::Outcome), columns.cell(record, Meaning::Status));
        let score = Score::of_word(outcome).ok_or_else(|| {
            fault(Meaning::Outcome, outcome, "is no pass or fail; write passed, failed, 1, 0 or nothing")
        })?;
        Ok(Row {
            line,
            arm: columns.cell(record, Meaning::Arm).into(),
            task: columns.cell(record, Meaning::Task).into(),
            trial: Some(columns.cell(record, Meaning::Trial))
                .filter(|trial| !trial.is_empty())
                .map(|trial| trial.strip_suffix(".0").unwrap_or(trial).into()),
            status: status_of(status).ok_or_else(|| {
                fault(Meaning::Status, status, "is none of completed, failed, cancelled, timeout and evaluator_error")
            })?,
            outcome: score.outcome(layout.threshold).map_err(|_| {
                fault(Meaning::Outcome, outcome, "is neither 0 nor 1; say what passes with --threshold")
            })?,
            figures,
        })
    };
    let titles = Meaning::iter()
        .zip(&columns.0)
        .map(|(meaning, found)| (meaning, found.iter().map(|&position| plain(&header[position])).collect_vec()));
    Ok(Table {
        rows: wanted.into_iter().map(row).try_collect()?,
        titles: titles.filter(|(_, titles)| !titles.is_empty()).collect(),
        arms,
    })
}

/// `mark` is `None` when no figure in the table shows it.
fn number(figure: &str, mark: Option<char>, meaning: Meaning, delimiter: u8) -> Result<Decimal, &'static str> {
    let is_count = !matches!(meaning, Meaning::Cost | Meaning::DurationMs);
    let mark = match (mark, figure.contains(','), figure.contains('.')) {
        (Some(mark), ..) => mark,
        (None, false, true) if delimiter == b',' => '.',
        // A count is whole, so its separator groups thousands.
        (None, _, has_point) if is_count => {
            if has_point {
                ','
            } else {
                '.'
            }
        }
        (None, false, false) => '.',
        (None, ..) => {
            return Err("could be thousands or a fraction; give the mark with --decimal point or --decimal comma");
        }
    };
    let value = numbers::parse(figure, mark).filter(|value| (Decimal::ZERO..=1_000_000_000_000.into()).contains(value));
    value.filter(|value| !is_count || value.to_f64().fract() == 0.0).ok_or(if is_count {
        "is not a whole number from 0 to 1e12"
    } else {
        "is not a number from 0 to 1e12, with the table's decimal mark"
    })
}

fn status_of(word: &str) -> Option<Status> {
    match plain(word).as_str() {
        "" | "ok" | "done" | "complete" | "success" | "finished" => Some(Status::Completed),
        "error" | "errored" | "fail" | "failure" | "crashed" => Some(Status::Failed),
        "canceled" | "aborted" => Some(Status::Cancelled),
        "timed_out" | "time_out" => Some(Status::Timeout),
        other => other.parse().ok(),
    }
}
