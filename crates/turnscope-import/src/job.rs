//! What importers share while they work: the options, and a place for what they have to say.

use std::sync::Mutex;
use std::sync::atomic::Ordering;

use rayon::prelude::*;
use turnscope_core::limits::Reading;
use turnscope_core::rates;
use turnscope_core::run::{Diagnostic, DiagnosticKind, Name, Run};

use crate::{Choice, Fault, Options, Source};

pub struct Job<'a> {
    pub options: &'a Options,
    notes: Mutex<Notes>,
}

/// The rates inside a request.
pub struct OwnRates {
    pub(crate) agent: Name,
    /// Its run has the second of these if it has a namesake.
    pub(crate) run_ids: [String; 2],
    pub rates: rates::Source,
}

impl OwnRates {
    pub fn are_of(&self, run: &Run) -> bool {
        self.agent == run.agent && self.run_ids.iter().any(|id| **id == *run.id)
    }
}

#[derive(Default)]
pub struct Notes {
    pub diagnostics: Vec<Diagnostic>,
    /// The files that gave nothing at all.
    pub lost: Vec<(Source, Fault)>,
    pub choices: Vec<Choice>,
    pub own_rates: Vec<OwnRates>,
    pub limits: Vec<Reading>,
    pub largest_stated_input: u64,
}

impl<'a> Job<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, notes: Mutex::default() }
    }

    /// Reads files on every core, and keeps their order.
    pub fn read_each<T: Send>(
        &self,
        sources: &[Source],
        read: impl Fn(&Source) -> Result<T, Fault> + Sync,
    ) -> Vec<T> {
        let read_one = |source: &Source| {
            let outcome = read(source).map_err(|fault| self.lose(source, fault)).ok();
            self.options.progress.done.fetch_add(source.size, Ordering::Relaxed);
            outcome
        };
        sources.par_iter().with_max_len(16).filter_map(read_one).collect()
    }

    pub fn lose(&self, source: &Source, fault: Fault) {
        if !source.has_vanished() {
            self.note(|notes| notes.lost.push((source.clone(), fault)));
        }
    }

    /// Lists a record that may have held a call. The importer marks its run as damaged.
    pub fn unreadable(&self, source: &Source, fault: Fault) {
        self.remark(DiagnosticKind::Unreadable, source, fault);
    }

    /// The same for a batch, or for all or the rest of a file, which may have held any number of
    /// calls.
    pub fn unreadable_part(&self, source: &Source, fault: Fault) {
        self.add(Diagnostic {
            may_hold_many: true,
            ..fault.diagnostic(DiagnosticKind::Unreadable, source)
        });
    }

    pub fn remark(&self, kind: DiagnosticKind, source: &Source, fault: Fault) {
        self.add(fault.diagnostic(kind, source));
    }

    pub fn report(&self, kind: DiagnosticKind, message: String) {
        self.add(Diagnostic { kind, ..Diagnostic::note(&message) });
    }

    pub fn add(&self, diagnostic: Diagnostic) {
        self.note(|notes| notes.diagnostics.push(diagnostic));
    }

    pub fn offer(&self, choices: Vec<Choice>) {
        self.note(|notes| notes.choices.extend(choices));
    }

    pub fn take_notes(&self) -> Notes {
        self.note(std::mem::take)
    }

    pub fn note<T>(&self, change: impl FnOnce(&mut Notes) -> T) -> T {
        change(&mut self.notes.lock().expect("no thread panics while it holds the notes"))
    }
}
