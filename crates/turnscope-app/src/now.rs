//! Where things stand at this moment: the status line's figures, and the plans' limits.

use anyhow::Result;
use jiff::Timestamp;
use turnscope_core::limits::{Limit, Reading};
use turnscope_core::rates::Rates;
use turnscope_core::run::Run;
use turnscope_core::selection::Scope;
use turnscope_core::status::{Moment, Status};
use turnscope_import::{
    Bookmarks, Detail, Import, Options, Source, StatusEvent, import, import_recent,
};

use crate::config::cache_folder;
use crate::logs::Logs;
use crate::period::today;
use crate::saved_limits;
use crate::selected::Selected;

const DAY_MS: i64 = 86_400_000;
/// The longest window of any plan is a month.
const LONGEST_WINDOW_MS: i64 = 31 * DAY_MS;
/// The status line cannot afford to compare all of a long log.
const MOST_COMPARED_BYTES: u64 = 1 << 20;

fn latest_run<'r>(runs: impl IntoIterator<Item = &'r Run>) -> Option<&'r Run> {
    runs.into_iter().filter(|run| run.last_ms().is_some()).max_by_key(|run| run.last_ms())
}

fn run_of<'r>(event: &StatusEvent, runs: &'r [Run]) -> Option<&'r Run> {
    match (&event.session, &event.transcript) {
        (Some(id), _) => runs.iter().find(|run| run.id == *id),
        (None, Some(log)) => {
            let file = Source::file(log.clone()).key();
            latest_run(runs.iter().filter(|run| run.files.contains(&file)))
        }
        (None, None) => latest_run(runs),
    }
}

/// The event's, or later ones that another session was told.
fn told_limits(event: &StatusEvent, run: Option<&Run>, now_ms: i64) -> Vec<Reading> {
    let dated = |as_of_ms| {
        event.limits.iter().map(|reading| Reading { as_of_ms, ..reading.clone() }).collect()
    };
    match run.and_then(Run::last_ms) {
        // It may be on no plan, whatever other sessions are on.
        _ if event.limits.is_empty() => Vec::new(),
        // An idle session repeats the figures of its last reply.
        Some(replied_ms) => saved_limits::add(dated(replied_ms)),
        // There is no telling how old they are, so they displace no others.
        None => dated(now_ms),
    }
}

impl Logs {
    /// Of the event's run or, if it names none, of the latest run of any agent. `scope` gives the
    /// zone and the names of projects.
    pub fn status(&self, event: &StatusEvent, scope: &Scope, rates: &Rates) -> Result<Status> {
        let now_ms = Timestamp::now().as_millisecond();
        let today = Scope { since: Some(today(&scope.zone)), ..scope.clone() };
        let bookmarks = cache_folder().map(|folder| {
            let mut bookmarks = Bookmarks::new(folder);
            bookmarks.most_compared_bytes = MOST_COMPARED_BYTES;
            bookmarks.into()
        });
        let options = Options {
            since_ms: today.first_ms(),
            always_read: event.logs(),
            wants_limits: true,
            bookmarks,
            ..self.options.clone()
        };
        let names_a_run = event.session.is_some() || event.transcript.is_some();
        let mut found = if names_a_run {
            import_recent(&self.sources, &options)?
        } else {
            self.back_to_latest_run(options)?
        };
        found.runs = Selected::new(std::mem::take(&mut found.runs), scope, Vec::new())?.runs;
        let run = run_of(event, &found.runs);

        let mut readings =
            if names_a_run { told_limits(event, run, now_ms) } else { saved_limits::load() };
        let agent = run.map_or(StatusEvent::AGENT, |run| &run.agent);
        readings.append(&mut found.limits);
        readings.retain(|reading| reading.agent == agent);

        let moment = Moment { now_ms, today: &today, hints: &event.hints };
        let status = Status::new(run, &found.runs, Limit::all(readings, now_ms), &moment, rates);
        // Freeing every call takes a while, and the answer need not wait for it.
        std::thread::spawn(|| drop(found));
        Ok(status)
    }

    /// Reads further back until the latest run is whole.
    fn back_to_latest_run(&self, mut options: Options) -> Result<Import> {
        let mut step_ms = 0;
        loop {
            let found = import_recent(&self.sources, &options)?;
            let Some(unread_ms) = found.latest_unread_ms else { return Ok(found) };
            options.since_ms = match latest_run(&found.runs).and_then(Run::first_ms) {
                Some(began_ms) if began_ms > unread_ms => return Ok(found),
                Some(began_ms) => Some(began_ms),
                None => Some(unread_ms - step_ms),
            };
            step_ms = (step_ms * 4).max(DAY_MS);
        }
    }

    /// With the runs in each window.
    pub fn limits(&self, rates: &Rates) -> Result<Vec<Limit>> {
        let now_ms = Timestamp::now().as_millisecond();
        let since_ms = Some(now_ms - LONGEST_WINDOW_MS);
        let options =
            Options { since_ms, detail: Detail::Full, wants_limits: true, ..self.options.clone() };
        let Import { runs, mut limits, .. } = import(&self.sources, &options)?;
        limits.extend(saved_limits::load());
        let mut limits = Limit::all(limits, now_ms);
        limits.iter_mut().for_each(|limit| limit.find_runs(&runs, rates));
        Ok(limits)
    }
}
