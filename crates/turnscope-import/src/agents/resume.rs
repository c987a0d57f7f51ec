//! Takes up a log of lines where an earlier read left it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::file_state::FileState;
use crate::{Bookmarks, Options, Source};

/// What is known of a file's first `offset` bytes, which end with a whole line.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Cursor {
    file: FileState,
    offset: u64,
    fingerprint: u64,
}

/// A reader that can be put away between two lines.
pub trait Resumable: Serialize + DeserializeOwned {
    /// Reads the lines that begin in this range.
    fn advance(&mut self, source: &Source, options: &Options, range: Range<u64>) -> io::Result<()>;
}

/// The bookmarks, if this file is to have one.
pub fn bookmarks_for<'o>(source: &Source, options: &'o Options) -> Option<&'o Bookmarks> {
    let bookmarks = options.bookmarks.as_ref()?;
    let is_worth_it = source.size >= bookmarks.least_bytes
        && bookmarks.changed_since_ms.is_none_or(|since| source.changed_ms() >= Some(since));
    (is_worth_it && source.can_be_read_in_parts()).then_some(bookmarks)
}

/// Brings a fresh `reader` to the end of the file, by way of any bookmark that still holds.
pub fn read<R: Resumable>(
    reader: &mut R,
    source: &Source,
    options: &Options,
    bookmarks: &Bookmarks,
) -> io::Result<()> {
    let key = (source.key(), std::any::type_name::<R>(), options.detail, options.wants_limits);
    let file = File::open(&source.path)?;
    let state = FileState::of(&file.metadata()?);
    let still_holds = |old: &Cursor| {
        let has_only_grown = || {
            state.may_have_grown_from(&old.file)
                && bookmarks.fingerprint(&file, old.offset).is_ok_and(|now| now == old.fingerprint)
        };
        old.file == state || has_only_grown()
    };
    let mut earlier = None;
    if let Some((cursor, saved)) = bookmarks.load(key).filter(|(cursor, _)| still_holds(cursor)) {
        *reader = saved;
        earlier = Some(cursor);
    }
    let mut offset = earlier.map_or(0, |cursor| cursor.offset);
    if earlier.is_none_or(|cursor| cursor.file != state) {
        let end = end_of_last_line(&file, offset..state.length)?;
        // The fingerprint comes first, so that whatever is rewritten meanwhile shows next time.
        let fingerprint = bookmarks.fingerprint(&file, end)?;
        reader.advance(source, options, offset..end)?;
        bookmarks.save(key, &(Cursor { file: state, offset: end, fingerprint }, &*reader));
        offset = end;
    }
    // A line that has not ended may yet become another, so no bookmark holds it.
    reader.advance(source, options, offset..state.length)
}

/// The start of the range if no line ends in it.
fn end_of_last_line(mut file: &File, Range { start, mut end }: Range<u64>) -> io::Result<u64> {
    let mut block = [0; 8 << 10];
    while end > start {
        let from = end.saturating_sub(block.len() as u64).max(start);
        let block = &mut block[..(end - from) as usize];
        file.seek(SeekFrom::Start(from))?;
        file.read_exact(block)?;
        if let Some(position) = memchr::memrchr(b'\n', block) {
            return Ok(from + position as u64 + 1);
        }
        end = from;
    }
    Ok(start)
}
