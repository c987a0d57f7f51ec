//! Entry `codex exec --json` prints. It has each thread's running totals, and neither single calls
//! nor a model.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use turnscope_core::reconcile::{Model, Statement};
use turnscope_core::run::{Name, Setting, Tokens, Total};

use super::record::{Counts, LEAVES_OUT, NAME, PROVIDER};
use crate::agents::line_log::{Marks, read_all};
use crate::agents::{LineLog, ThreadLog, observations};
use crate::{Clue, Detail, Options, Producer, Source};

pub const PRODUCER: Producer = Producer {
    name: "codex-exec",
    recognises: |clue| match clue {
        Clue::Record(record) => match record.kind.as_deref() {
            Some("thread.started") => record.has("thread_id"),
            Some("turn.completed") => record.has("usage"),
            _ => false,
        },
        Clue::Bytes(..) => false,
    },
    read: |sources, job| observations(read_all::<Log>(sources, job), NAME, LEAVES_OUT, job),
    files_stand_alone: true,
    ..Producer::PLAIN
};

loose_struct! { struct Line { kind = "type", thread_id; usage: Counts<'a> } }

enum Event {
    ThreadStarted(Name),
    TurnStarted,
    TurnCompleted(Tokens),
    Other,
}

/// One file, to which several runs may have been appended.
#[derive(Serialize, Deserialize)]
struct Log {
    ended: Vec<ThreadLog>,
    current: ThreadLog,
    /// A turn has begun, and no totals have come since.
    is_in_a_turn: bool,
}

fn setting() -> Arc<Setting> {
    Setting { provider: Some(PROVIDER.into()), ..Setting::default() }.into()
}

impl LineLog for Log {
    type Parsed = Event;
    const USAGE_TYPES: &[&str] = &["turn.completed"];

    fn marks() -> &'static [Marks; 2] {
        const EVENTS: &[&str] = &["\"thread.started\"", "\"turn.started\"", "\"turn.completed\""];
        static MARKS: [Marks; 2] = [Marks::new(EVENTS), Marks::new(EVENTS)];
        &MARKS
    }

    fn new(source: &Source, _: &Options) -> Self {
        Self {
            ended: Vec::new(),
            current: ThreadLog::new(&source.stem(), Detail::Totals),
            is_in_a_turn: false,
        }
    }

    fn parse(json: &str, _: Detail) -> serde_json::Result<Event> {
        let line: Line = serde_json::from_str(json)?;
        Ok(match line.kind.word() {
            "thread.started" => line.thread_id.owned().map_or(Event::Other, Event::ThreadStarted),
            "turn.started" => Event::TurnStarted,
            "turn.completed" => Event::TurnCompleted(line.usage.running()),
            _ => Event::Other,
        })
    }

    fn take(&mut self, event: Event) {
        match event {
            Event::ThreadStarted(id) => self.start_thread(&id),
            Event::TurnStarted => self.is_in_a_turn = true,
            Event::TurnCompleted(tokens) => {
                let mut statement = Statement::default();
                statement.totals.add(&None, Total::of_tokens(tokens));
                statement.models.push(Model { setting: setting(), context_window: None });
                self.current.statements.push(statement);
                self.is_in_a_turn = tokens.input.is_none();
            }
            Event::Other => {}
        }
    }

    fn current(&mut self) -> &mut ThreadLog {
        &mut self.current
    }

    fn finish(mut self, _: &Source) -> Vec<ThreadLog> {
        self.start_thread("");
        self.ended
    }
}

impl Log {
    fn start_thread(&mut self, id: &str) {
        let mut log = std::mem::replace(&mut self.current, ThreadLog::new(id, Detail::Totals));
        // A turn that failed or was killed prints no totals, however much it used.
        if std::mem::take(&mut self.is_in_a_turn) {
            log.statements.push(Statement { is_cut_short: true, ..Statement::default() });
        }
        self.ended.push(log);
    }
}
