//! What importers share while they work: the options, and a place for what they have to say.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;
use turnscope_core::run::{Diagnostic, DiagnosticKind, Name};

use crate::{Choice, Fault, Options, Source};

/// How far an import has come, in bytes. Another thread may watch it.
#[derive(Default)]
pub struct Progress {
    pub done: AtomicU64,
    pub total: AtomicU64,
}

pub struct Job<'a> {
    pub options: &'a Options,
    notes: Mutex<Notes>,
}

#[derive(Default)]
pub struct Notes {
    pub diagnostics: Vec<Diagnostic>,
    /// The files that gave nothing at all.
    pub lost: Vec<(Source, Fault)>,
    pub choices: Vec<Choice>,
    pub origins: Vec<(Name, Source)>,
}

impl<'a> Job<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, notes: Mutex::default() }
    }

    /// Reads files on every core, and keeps their order.
    pub fn read_each<T: Send>(&self, sources: &[Source], read: impl Fn(&Source) -> Result<T, Fault> + Sync) -> Vec<T> {
        let read_one = |source: &Source| {
            let outcome = read(source).map_err(|fault| self.lose(source, fault)).ok();
            self.options.progress.done.fetch_add(source.size, Ordering::Relaxed);
            outcome
        };
        sources.par_iter().with_max_len(16).filter_map(read_one).collect()
    }

    pub fn lose(&self, source: &Source, fault: Fault) {
        self.note(|notes| notes.lost.push((source.clone(), fault)));
    }

    /// Lists a record that may have held usage. The importer marks its run as damaged.
    pub fn unreadable(&self, source: &Source, fault: Fault) {
        self.remark(DiagnosticKind::Unreadable, source, fault);
    }

    pub fn remark(&self, kind: DiagnosticKind, source: &Source, Fault { line, message }: Fault) {
        let diagnostic = Diagnostic { kind, file: Some(source.name()), line, message };
        self.note(|notes| notes.diagnostics.push(diagnostic));
    }

    pub fn report(&self, kind: DiagnosticKind, message: String) {
        self.note(|notes| notes.diagnostics.push(Diagnostic { kind, file: None, line: None, message }));
    }

    /// Notes that a file holds part of a run.
    pub fn trace_origin(&self, run: &Name, source: Source) {
        self.note(|notes| notes.origins.push((run.clone(), source)));
    }

    pub fn offer(&self, choices: Vec<Choice>) {
        self.note(|notes| notes.choices.extend(choices));
    }

    pub fn take_notes(&self) -> Notes {
        self.note(std::mem::take)
    }

    fn note<T>(&self, change: impl FnOnce(&mut Notes) -> T) -> T {
        change(&mut self.notes.lock().expect("no thread panics while it holds the notes"))
    }
}
