//! Finds the files to read, and tells each one's format by its content.

use std::io::{self, Read};

use rayon::prelude::*;
use turnscope_core::counted;
use turnscope_core::run::DiagnosticKind;

use crate::evals::harbor;
use crate::producer::Log;
use crate::read::RECORD_LIMIT;
use crate::read::glimpse::Glimpse;
use crate::read::source::FIRST_LOOK;
use crate::requests::{EVENTS, TRACE};
use crate::walk::Walk;
use crate::{Clue, Error, Job, Producer, Source, producer_named, producers};

/// A file with such a name is worth a longer look, and is missed if it cannot be read.
const LOG_NAMES: [&str; 5] = [".json", ".ndjson", ".db", ".pb", ".eval"];

const MOST_BANNER_LINES: usize = 20;

/// `None` for a folder, and for a file that is unreadable or in no known format.
pub fn producer_of(source: &Source) -> Option<&'static Producer> {
    look(&mut source.clone()).ok().flatten()
}

/// Every producer that would take the file if it were the only one.
pub fn claimants(source: &Source) -> Vec<&'static Producer> {
    let claims = |producer: &&'static Producer| {
        look_among(&mut source.clone(), std::iter::once(*producer))
            .is_ok_and(|found| found.is_some())
    };
    producers().filter(claims).collect()
}

/// Whether a text has a key by which some provider or program counts a model's input.
pub fn mentions_counts(text: &[u8]) -> bool {
    const ENDINGS: [&str; 5] =
        ["inputtokens\"", "prompttokens\"", "tokencount\"", "evalcount\"", "\"tokens\""];
    let plain = String::from_utf8_lossy(text).to_lowercase().replace('_', "");
    ENDINGS.iter().any(|ending| plain.contains(ending))
}

/// Whether a line of this text is another producer's, or a bare count or reply, which `own` would
/// pass over.
pub fn has_foreign_records(text: &[u8], own: &Producer) -> bool {
    Glimpse::starts(text).any(|start| {
        let record = Glimpse::of(start);
        let claims = |producer: &Producer| (producer.recognises)(&Clue::Record(&record));
        let line = start.split(|&byte| byte == b'\n').next().unwrap_or_default();
        // An agent's own lines have a type, or in Gemini CLI's log they are updates.
        let is_bare = record.kind.is_none() && !record.has("$set");
        let has_counts = record.has_any(&["input_tokens", "usageMetadata"])
            || record.has_all(&["usage", "model"])
            || (is_bare && mentions_counts(line));
        !claims(own) && (producers().any(claims) || has_counts)
    })
}

fn look(source: &mut Source) -> io::Result<Option<&'static Producer>> {
    look_among(source, producers())
}

/// Reads more and more of the file until a format claims it. How far depends on how likely it is to
/// be a log.
fn look_among(
    source: &mut Source,
    candidates: impl Iterator<Item = &'static Producer> + Clone,
) -> io::Result<Option<&'static Producer>> {
    let patience = if source.is_named || source.name_contains(&[".jsonl", ".ndjson"]) {
        RECORD_LIMIT
    } else if source.name_contains(&LOG_NAMES) {
        16 << 20
    } else {
        64 << 10
    };
    let claim = |clue: Clue| candidates.clone().find(|producer| (producer.recognises)(&clue));
    let mut opened = source.open()?;
    let mut head = Vec::with_capacity(FIRST_LOOK);
    let mut length = FIRST_LOOK;
    source.size = opened.size;
    loop {
        (&mut opened.reader).take((length - head.len()) as u64).read_to_end(&mut head)?;
        if let Some(lines) = banner_lines(&head)
            && (source.is_named || source.name_contains(&[".json"]))
        {
            source.banner_lines = lines;
            return look_among(source, candidates);
        }
        let format = claim(Clue::Bytes(&head, source))
            .or_else(|| Glimpse::records(&head).find_map(|record| claim(Clue::Record(&record))));
        let is_json = matches!(head.trim_ascii_start().first(), Some(b'{' | b'[') | None);
        if format.is_some()
            || head.len() < length
            || length >= patience
            || (!is_json && length >= 1 << 20)
        {
            source.is_indented = match head.trim_ascii_start() {
                [b'[', rest @ ..] => rest.trim_ascii_start().starts_with(b"{"),
                [b'{', b'\n' | b'\r', rest @ ..] => rest.trim_ascii_start().starts_with(b"\""),
                _ => memchr::memmem::find(&head, b"}\r{").is_some(),
            };
            return Ok(format);
        }
        length *= 16;
    }
}

/// Output that was saved from a terminal often has a few lines of the program's own before an
/// indented document.
fn banner_lines(head: &[u8]) -> Option<u64> {
    if head.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    let lines =
        head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end).take(MOST_BANNER_LINES);
    let (before, first) =
        (0..).zip(lines).find(|(_, line)| line.starts_with(b"{") || *line == b"[")?;
    (first == b"{").then_some(before)
}

/// The files that were named, and all those in the folders.
pub fn files(inputs: &[Source], job: &Job) -> Vec<Source> {
    let mut walk = Walk::new(job);
    let is_one_file = |input: &Source| input.is_named && !input.path.is_dir();
    inputs
        .iter()
        .flat_map(
            |input| if is_one_file(input) { vec![input.clone()] } else { walk.files(&input.path) },
        )
        .collect()
}

/// The logs among `files`, in a fixed order. A file that was named must be a log; one found in a
/// folder need not.
pub fn discover(files: Vec<Source>, job: &Job) -> Result<Vec<Log>, Error> {
    let forced = job.options.format.and_then(producer_named);
    let (named, candidates): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.is_named);
    let mut found = Vec::new();
    for mut input in named {
        let format = look(&mut input).map_err(|error| Error::unreadable(&input, error.into()))?;
        let unrecognised =
            || Error::unrecognised(&input, producers().map(|producer| producer.name));
        found.push(Log { producer: forced.or(format).ok_or_else(unrecognised)?, source: input });
    }
    let recognised = candidates.into_par_iter().filter_map(|mut source| match look(&mut source) {
        Ok(format) => Some(Log {
            producer: format.filter(|&format| forced.is_none_or(|forced| forced == format))?,
            source,
        }),
        Err(error) => {
            if source.name_contains(&LOG_NAMES) {
                job.lose(&source, error.into());
            }
            None
        }
    });
    let (requests, logs): (Vec<_>, Vec<_>) =
        recognised.partition(|log| [&TRACE, &EVENTS].contains(&log.producer));
    // A request that lies beside logs was most likely made from them, and would count their calls
    // again.
    if !requests.is_empty() && !logs.is_empty() {
        let requests = counted(requests.len(), "TurnScope request");
        job.report(
            DiagnosticKind::Note,
            format!("{requests} beside the logs went uncounted; name one to count it"),
        );
    }
    found.extend(if logs.is_empty() { requests } else { logs });
    found.sort_by(|a, b| a.source.path.as_os_str().cmp(b.source.path.as_os_str()));
    found.dedup_by(|a, b| a.source.path.as_os_str() == b.source.path.as_os_str());
    harbor::adopt_agents_logs(&mut found);
    Ok(found)
}
