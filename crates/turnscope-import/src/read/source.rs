//! One input file, read as UTF-8 whether it was saved compressed, with a byte order mark or as
//! UTF-16.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use tempfile::TempPath;
use turnscope_core::run::Damage;

use super::database::log_beside;
use super::read_record;

const MOST_EXPANSION: u64 = 500;
/// The start of 2020.
const EARLIEST_LOG_MS: i64 = 1_577_836_800_000;
/// Enough to tell nearly every file's format.
pub const FIRST_LOOK: usize = 4 << 10;

#[derive(Clone, Debug)]
pub struct Source {
    pub path: Arc<Path>,
    /// On disk, when it was found.
    pub size: u64,
    /// The user named this very file, so it is an error if it gives nothing.
    pub(crate) is_named: bool,
    /// Its records are not one to a line: they are indented, gathered in an array, or ended by bare
    /// carriage returns.
    pub(crate) is_indented: bool,
    /// How many lines of a program's own output stand before its JSON. They are read as empty
    /// lines.
    pub(crate) banner_lines: u64,
    /// The name of its producer, when another's reader has taken it as part of a larger whole.
    pub(crate) adopted_as: Option<&'static str>,
    /// Keeps a pipe's private copy, and says what to call it.
    spool: Option<Arc<(TempPath, String)>>,
}

impl Source {
    /// `-` is standard input. A pipe can be read only once, so it is copied to a file that only its
    /// owner can read.
    pub fn new(path: &Path) -> io::Result<Self> {
        let (mut pipe, name): (Box<dyn Read>, _) = if path == Path::new("-") {
            (Box::new(io::stdin().lock()), "standard input".to_owned())
        } else if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            (Box::new(File::open(path)?), path.display().to_string())
        } else {
            return path.metadata().map(|found| Self {
                size: found.len(),
                is_named: true,
                ..Self::file(path.into())
            });
        };
        let mut copy = tempfile::NamedTempFile::new()?;
        let size = io::copy(&mut pipe, &mut copy)?;
        let copy = Arc::new((copy.into_temp_path(), name));
        Ok(Self {
            size,
            is_named: true,
            spool: Some(copy.clone()),
            ..Self::file(copy.0.to_path_buf())
        })
    }

    /// A file or folder that may or may not hold logs.
    pub fn file(path: PathBuf) -> Self {
        Self {
            path: path.into(),
            size: 0,
            is_named: false,
            is_indented: false,
            banner_lines: 0,
            adopted_as: None,
            spool: None,
        }
    }

    /// A hash that stands for the file, from one run of the program to the next.
    pub fn key(&self) -> u64 {
        let absolute = std::path::absolute(&self.path).unwrap_or_default();
        xxhash_rust::xxh3::xxh3_64(absolute.as_os_str().as_encoded_bytes())
    }

    /// When it last changed, if its time can be believed. Some tools set every file's time to the
    /// start of an epoch, which is long before any log.
    pub(crate) fn changed_ms(&self) -> Option<i64> {
        let files = self.path.metadata().into_iter().chain(log_beside(&self.path));
        let changed = files.filter_map(|file| file.modified().ok()).max()?;
        Some(jiff::Timestamp::try_from(changed).ok()?.as_millisecond())
            .filter(|&time| time > EARLIEST_LOG_MS)
    }

    /// An unreadable record in this file. It cannot be of a call made after the file last changed.
    pub(crate) fn damage(&self, record: u64) -> Damage {
        let before_ms = self.changed_ms();
        // Record 0 is all or the rest of the file, which is another whenever the file is.
        let digest = if record == 0 { self.size } else { 0 };
        Damage { file: self.key(), record, digest, after_ms: None, before_ms }
    }

    /// It was found in a folder, and has since been moved or deleted.
    pub(crate) fn has_vanished(&self) -> bool {
        !self.is_named && matches!(self.path.try_exists(), Ok(false))
    }

    pub fn name(&self) -> String {
        self.spool.as_ref().map_or_else(|| self.path.display().to_string(), |spool| spool.1.clone())
    }

    /// The file's name up to its first dot.
    pub(crate) fn stem(&self) -> String {
        let name = self.name();
        Path::new(&name).file_prefix().map_or(name.clone(), |stem| stem.to_string_lossy().into())
    }

    pub(crate) fn name_contains(&self, parts: &[&str]) -> bool {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        parts.iter().any(|part| name.contains(part))
    }

    pub(crate) fn open(&self) -> io::Result<Opened> {
        let opened = self.decode()?;
        if self.banner_lines == 0 {
            return Ok(opened);
        }
        let mut rest = BufReader::new(opened.reader);
        for _ in 0..self.banner_lines {
            rest.skip_until(b'\n')?;
        }
        let reader = Box::new(io::repeat(b'\n').take(self.banner_lines).chain(rest));
        Ok(Opened { reader, size: opened.size, is_plain: false })
    }

    fn decode(&self) -> io::Result<Opened> {
        let file = File::open(&self.path)?;
        let size = file.metadata()?.len();
        let mut file = BufReader::with_capacity(FIRST_LOOK, file);
        let limit = most_expanded(size);
        let bytes: Box<dyn Read> = match file.fill_buf()? {
            [0x1f, 0x8b, ..] => Box::new(Capped(limit, flate2::bufread::MultiGzDecoder::new(file))),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Box::new(Capped(limit, zstd::Decoder::new(file)?)),
            [0xef, 0xbb, 0xbf, ..] | [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Box::new(file),
            _ => return Ok(Opened { reader: Box::new(file), size, is_plain: true }),
        };
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        Ok(Opened { reader: Box::new(text), size, is_plain: false })
    }

    /// Its bytes are its lines, and it will be there to read again.
    pub(crate) fn can_be_read_in_parts(&self) -> bool {
        !self.is_indented && self.spool.is_none() && self.open().is_ok_and(|file| file.is_plain)
    }

    /// At most the first `length` bytes.
    pub(crate) fn head(&self, length: usize) -> io::Result<Vec<u8>> {
        let mut head = Vec::with_capacity(length.min(1 << 16));
        self.open()?.reader.take(length as u64).read_to_end(&mut head)?;
        Ok(head)
    }

    pub fn starts_like_json(&self) -> bool {
        self.head(1 << 12)
            .is_ok_and(|head| matches!(head.trim_ascii_start().first(), Some(b'{' | b'[')))
    }

    /// A whole document.
    pub fn read(&self) -> io::Result<Vec<u8>> {
        read_record(self.open()?.reader)
    }
}

pub(crate) struct Opened {
    pub reader: Box<dyn Read>,
    /// On disk.
    pub size: u64,
    /// Its bytes are its text, so several threads can each read a part.
    pub is_plain: bool,
}

/// What a compressed file of this size may grow to.
pub fn most_expanded(size: u64) -> u64 {
    size.saturating_mul(MOST_EXPANSION).saturating_add(1 << 30)
}

/// A reader with a number of bytes left to give. Unlike `Take`, it fails at the limit instead of
/// ending quietly.
pub struct Capped<R>(pub u64, pub R);

impl<R: Read> Read for Capped<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.1.read(buffer)?;
        let refusal = || {
            io::Error::other(format!(
                "it expands to over {MOST_EXPANSION} times its size; decompress it first"
            ))
        };
        self.0 = self.0.checked_sub(length as u64).ok_or_else(refusal)?;
        Ok(length)
    }
}
