//! Reads JSON Lines in order while parsing them on every core, through one reused buffer for each
//! thread.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

use super::source::{Opened, Source};
use super::{RECORD_LIMIT, too_large};
use crate::Options;

/// Small enough to stay in the processor's cache.
const BUFFER: usize = 128 << 10;
/// A buffer that grew for a long line is kept up to this size, since fresh memory is slow to touch.
const KEPT: usize = 8 << 20;

const EARLY_LINES: u64 = 8;

thread_local! {
    static SPARE_BUFFER: Cell<Vec<u8>> = Cell::default();
}

pub struct Line<'a> {
    /// Not empty, and without white space at either end.
    pub bytes: &'a [u8],
    /// It is among the first few of its file.
    pub is_early: bool,
    /// It is the last line and has no line end, as when a writer is still at work.
    pub is_unfinished: bool,
}

/// Passes each line to `parse`, and what that returns to `take`, in the file's order and with its
/// line number. A large file is shared out in parts.
pub fn read<T: Send>(
    source: &Source,
    options: &Options,
    parse: impl Fn(Line) -> Option<T> + Sync,
    take: impl FnMut(u64, T),
) -> io::Result<()> {
    let Opened { reader, size, is_plain } = source.open()?;
    if size <= options.part_bytes || !is_plain {
        let parse = |line: Line| parse(line.under(options));
        return scan(reader, 0..u64::MAX, EARLY_LINES, &parse, take).map(drop);
    }
    read_range(source, options, 0..size, 0, parse, take).map(drop)
}

/// The same for the lines of a plain file that begin in `range`. Returns the number of the last.
pub fn read_range<T: Send>(
    source: &Source,
    options: &Options,
    range: Range<u64>,
    mut lines_before: u64,
    parse: impl Fn(Line) -> Option<T> + Sync,
    mut take: impl FnMut(u64, T),
) -> io::Result<u64> {
    let parse = |line: Line| parse(line.under(options));
    let early_lines = EARLY_LINES.saturating_sub(lines_before);
    let read_part = |&start: &u64| {
        let mut file = File::open(&source.path)?;
        // One byte back shows whether the part begins on a new line.
        file.seek(SeekFrom::Start(start.saturating_sub(1)))?;
        let own = start..start.saturating_add(options.part_bytes).min(range.end);
        let early_lines = if start == range.start { early_lines } else { 0 };
        let mut records = Vec::new();
        let lines =
            scan(file, own, early_lines, &parse, |number, record| records.push((number, record)));
        Ok::<_, io::Error>((records, lines))
    };
    let starts: Vec<_> = range.clone().step_by(options.part_bytes as usize).collect();
    let mut shown = Shown(&options.progress.done, 0);
    // A few parts at a time, so that parsed records never pile up.
    for wave in starts.chunks(8 * rayon::current_num_threads()) {
        for part in wave.par_iter().with_max_len(1).map(read_part).collect::<Vec<_>>() {
            let (records, lines) = part?;
            records.into_iter().for_each(|(number, record)| take(lines_before + number, record));
            lines_before += lines?;
            shown.add(options.part_bytes.min(range.end - range.start));
        }
    }
    Ok(lines_before)
}

impl Line<'_> {
    fn under(self, options: &Options) -> Self {
        Self { is_unfinished: self.is_unfinished && !options.files_are_closed, ..self }
    }
}

/// Progress within a file. It is taken back at the end, when the whole file is counted.
struct Shown<'a>(&'a AtomicU64, u64);

impl Shown<'_> {
    fn add(&mut self, bytes: u64) {
        self.0.fetch_add(bytes, Ordering::Relaxed);
        self.1 += bytes;
    }
}

impl Drop for Shown<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}

/// Handles the lines that begin within `range`, and returns how many there were.
fn scan<T>(
    mut reader: impl Read,
    range: Range<u64>,
    early_lines: u64,
    parse: &impl Fn(Line) -> Option<T>,
    mut take: impl FnMut(u64, T),
) -> io::Result<u64> {
    let mut buffer = SPARE_BUFFER.take();
    buffer.resize(buffer.len().max(BUFFER), 0);
    // The place in the file of the buffer's first byte, and how much of the buffer is in use.
    let mut offset = range.start.saturating_sub(1);
    let mut filled = 0;
    let mut number = 0;
    let mut handle = |line: &[u8], is_unfinished| {
        number += 1;
        let line =
            Line { bytes: line.trim_ascii(), is_early: number <= early_lines, is_unfinished };
        if let Some(record) = Some(line).filter(|line| !line.bytes.is_empty()).and_then(parse) {
            take(number, record);
        }
    };
    // The line that the reader stands in belongs to the part before.
    let mut is_own = range.start == 0;
    'reading: while offset < range.end {
        let room = buffer.len().min(filled + BUFFER);
        let fresh = reader.read(&mut buffer[filled..room])?;
        let mut start = 0;
        for end in
            memchr::memchr_iter(b'\n', &buffer[filled..filled + fresh]).map(|found| filled + found)
        {
            if std::mem::replace(&mut is_own, true) {
                handle(&buffer[start..end], false);
            }
            start = end + 1;
            if offset + start as u64 >= range.end {
                break 'reading;
            }
        }
        filled += fresh;
        if fresh == 0 {
            handle(&buffer[..filled], true);
            break;
        }
        let start = if is_own { start } else { filled };
        if start > 0 {
            buffer.copy_within(start..filled, 0);
        }
        offset += start as u64;
        filled -= start;
        if filled == buffer.len() {
            if filled >= RECORD_LIMIT {
                return Err(too_large());
            }
            buffer.resize(filled + BUFFER, 0);
        }
    }
    buffer.truncate(KEPT);
    buffer.shrink_to(KEPT);
    SPARE_BUFFER.set(buffer);
    Ok(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_size_gives_the_same_lines() {
        let long = "x".repeat(3 * BUFFER);
        let text = format!("a\n\nbb\r\n{long}\nccc\n{long}y\nd");
        let folder = tempfile::tempdir().unwrap();
        let source = Source::file(folder.path().join("lines"));
        std::fs::write(&source.path, &text).unwrap();
        let expected = [
            (1, 1, false),
            (3, 2, false),
            (4, long.len(), false),
            (5, 3, false),
            (6, long.len() + 1, false),
            (7, 1, true),
        ];
        for part in [
            97,
            1000,
            BUFFER as u64,
            3 * BUFFER as u64 / 2,
            2 * BUFFER as u64,
            long.len() as u64 + 8,
            text.len() as u64 - 1,
            u64::MAX,
        ] {
            let mut lines = Vec::new();
            let parse = |line: Line| Some((line.bytes.len(), line.is_unfinished));
            read(
                &source,
                &Options { part_bytes: part, ..Options::default() },
                parse,
                |number, (length, unfinished)| lines.push((number, length, unfinished)),
            )
            .unwrap();
            assert_eq!(lines, expected, "parts of {part}");
        }
    }
}
