//! Runs the trials that a study still lacks, within its spend cap.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use turnscope_core::measurement::{Metrics, Outcome};
use turnscope_core::rates::Rates;
use turnscope_core::request::{Id, Quantity};
use turnscope_core::study::{Record, Status};
use turnscope_core::{Decimal, counted};

use super::attempt::{Attempt, Spent};
use super::plan::{Plan, Program};
use crate::output::tell;
use crate::process::{self, Ending};
use crate::study::folder::Folder;

/// Systems limit the size of an environment variable. A longer task is still in its file and on standard input.
const LONGEST_TASK_VARIABLE: usize = 30_000;

/// One trial of one arm, by positions in the manifest.
struct Slot<'a> {
    arm: usize,
    task: usize,
    trial: &'a Id,
}

pub struct Runner<'a> {
    plan: &'a Plan,
    study: &'a Folder,
    contents: &'a [Vec<u8>],
    rates: Rates,
    cap: Option<Quantity>,
    interrupted: Arc<AtomicBool>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    done: usize,
    spent: Decimal,
    /// Why no further trial may start.
    stop: Option<String>,
}

impl<'a> Runner<'a> {
    /// `contents` are the tasks', in the order of the manifest. From here on a signal to end stops the study in order.
    pub fn new(
        plan: &'a Plan,
        study: &'a Folder,
        contents: &'a [Vec<u8>],
        rates: Rates,
        cap: Option<Quantity>,
    ) -> Result<Self> {
        let interrupted = Arc::new(AtomicBool::new(false));
        for signal in signal_hook::consts::TERM_SIGNALS {
            signal_hook::flag::register(*signal, interrupted.clone())?;
        }
        Ok(Self { plan, study, contents, rates, cap, interrupted, progress: Mutex::default() })
    }

    pub fn was_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    /// The folders of the trials that were interrupted and run again.
    pub fn repeated_trials(&self) -> Vec<PathBuf> {
        let folders = self.slots().into_iter().map(|slot| self.trial_folder(&self.blank_record(&slot)));
        folders.filter(|folder| Attempt::all(folder).0.len() > 1).collect()
    }

    pub fn reason_to_stop(&self) -> Option<String> {
        self.note(|progress| progress.stop.clone())
    }

    fn note<T>(&self, change: impl FnOnce(&mut Progress) -> T) -> T {
        change(&mut self.progress.lock().expect("no thread panics while it holds the progress"))
    }

    /// Trial by trial, task by task, and with the arm that goes first alternating, so that drift favours neither.
    fn slots(&self) -> Vec<Slot<'_>> {
        let tasks = &self.study.declaration.manifest.tasks;
        let pairs = (0..tasks[0].trial_ids.len()).cartesian_product(0..tasks.len());
        pairs
            .flat_map(|(trial, task)| {
                [0, 1].map(|turn| Slot { arm: (trial + task + turn) % 2, task, trial: &tasks[task].trial_ids[trial] })
            })
            .collect()
    }

    fn blank_record(&self, slot: &Slot) -> Record {
        let manifest = &self.study.declaration.manifest;
        manifest.record(manifest.arms()[slot.arm], &manifest.tasks[slot.task], slot.trial, Status::Completed)
    }

    fn trial_folder(&self, Record { config_id, task_id, trial_id, .. }: &Record) -> PathBuf {
        let readable: String = task_id
            .chars()
            .filter(|letter| letter.is_ascii_alphanumeric() || "-_".contains(*letter))
            .take(40)
            .collect();
        self.study.path.join("trials").join(format!(
            "{config_id}-{readable}-{trial_id}-{}",
            &Folder::trial_name(config_id, task_id, trial_id)[..8]
        ))
    }

    /// Returns how many trials still have no record.
    pub fn run_all(&self, jobs: usize) -> Result<usize> {
        let slots = self.slots();
        let pending =
            slots.iter().filter(|slot| !self.study.record_path(&self.blank_record(slot)).exists()).collect_vec();
        let earlier = slots
            .iter()
            .filter(|_| self.cap.is_some())
            .flat_map(|slot| Attempt::all(&self.trial_folder(&self.blank_record(slot))).0);
        earlier.for_each(|attempt| self.charge(&attempt, &self.spent(&attempt).unwrap_or_default()));
        let done = slots.len() - pending.len();
        self.note(|progress| progress.done = done);
        if done > 0 {
            tell(&format!(
                "{done} of {} are already recorded in {}, and do not run again. To start afresh, give a new --folder.",
                counted(slots.len(), "trial"),
                self.study.path.display()
            ));
        }
        let next = AtomicUsize::new(0);
        let work = || {
            while self.may_start()
                && let Some(slot) = pending.get(next.fetch_add(1, Ordering::Relaxed))
            {
                self.run_trial(slot, slots.len())
                    .inspect_err(|_| self.note(|progress| progress.stop = Some("A trial could not be run".into())))?;
            }
            anyhow::Ok(())
        };
        std::thread::scope(|scope| {
            let workers = (0..jobs).map(|_| scope.spawn(work)).collect_vec();
            workers.into_iter().try_for_each(|worker| worker.join().ok().context("a trial's thread failed")?)
        })?;
        Ok(slots.len() - self.note(|progress| progress.done))
    }

    fn may_start(&self) -> bool {
        !self.was_interrupted()
            && self.note(|progress| {
                if self.cap.as_deref().is_some_and(|cap| progress.spent >= *cap) {
                    progress.stop = Some(format!("stopped at the spend cap, having spent {}", progress.spent.to_f64()));
                }
                progress.stop.is_none()
            })
    }

    fn spent(&self, attempt: &Attempt) -> Option<Spent> {
        attempt.spent(&self.rates, self.plan.assumptions()).unwrap_or_else(|error| {
            tell(&format!("warning: {error:#}"));
            Some(Spent::default())
        })
    }

    fn command(&self, program: &Program, slot: &Slot, record: &Record) -> Result<Command> {
        let mut command = program.command(&self.plan.folder)?;
        let text = str::from_utf8(&self.contents[slot.task])
            .ok()
            .filter(|text| text.len() <= LONGEST_TASK_VARIABLE && !text.contains('\0'));
        let ids = [
            ("TURNSCOPE_ARM", &record.config_id),
            ("TURNSCOPE_TASK_ID", &record.task_id),
            ("TURNSCOPE_TRIAL_ID", &record.trial_id),
        ];
        command
            .envs(ids.map(|(name, id)| (name, id.as_str())))
            .env_remove("TURNSCOPE_TASK")
            .envs(text.map(|text| ("TURNSCOPE_TASK", text)));
        Ok(command)
    }

    /// A command that came to its own end is never run again, however it ended. Only an interrupted one is.
    fn run_trial(&self, slot: &Slot, total: usize) -> Result<()> {
        let (mut record, timeout) =
            (self.blank_record(slot), Duration::from_secs_f64(self.plan.timeout_seconds.to_f64()));
        let (mut attempts, next) = Attempt::all(&self.trial_folder(&record));
        let status = |attempts: &[Attempt]| attempts.last()?.ended()?.status;
        let is_fresh = status(&attempts).is_none();
        if is_fresh {
            let arm = [&self.plan.baseline, &self.plan.candidate][slot.arm];
            let mut command = self.command(&arm.command, slot, &record)?;
            command.envs(&arm.env);
            next.run(command, &self.contents[slot.task], timeout, &self.interrupted)?;
            attempts.push(next);
        }
        let Some((status, last)) = status(&attempts).zip(attempts.last()) else { return Ok(()) };
        let mut evaluator = self.command(&self.plan.evaluator.command, slot, &record)?;
        let judged = process::run_contained(
            last.attach(&mut evaluator, "evaluator.stdout", "evaluator.stderr")?,
            timeout,
            &self.interrupted,
        );
        (record.status, record.outcome) = match judged.context("cannot run the evaluator")? {
            Ending::Interrupted => return Ok(()),
            Ending::Exited(exit) if exit.code() == Some(0) => (status, Some(Outcome::Passed)),
            Ending::Exited(exit) if exit.code() == Some(1) => (status, Some(Outcome::Failed)),
            _ => (if status == Status::Completed { Status::EvaluatorError } else { status }, Some(Outcome::Unknown)),
        };

        // Interrupted attempts add what they were seen to spend. If the last shows nothing, the trial is unknown.
        let mut spent = attempts.iter().map(|attempt| self.spent(attempt)).collect_vec();
        let latest = spent.pop().flatten().unwrap_or_default();
        let duration: Option<u64> = attempts.iter().map(|attempt| Some(attempt.ended()?.duration_ms)).sum();
        let used = spent.iter().flatten().fold(latest.0.clone(), |sum, (metrics, _)| sum.plus(metrics));
        record.metrics = Metrics { duration_ms: duration.and_then(|duration| Quantity::new(duration.into())), ..used };
        self.study.add(&record, false)?;
        if is_fresh {
            self.charge(last, &latest);
        }
        let done = self.note(|progress| {
            progress.done += 1;
            progress.done
        });
        let Record { config_id, task_id, trial_id, status, outcome, metrics, .. } = &record;
        let (outcome, cost) =
            (outcome.unwrap_or(Outcome::Unknown), turnscope_render::measured_cost(metrics.cost.as_ref()));
        let logs = if *status == Status::Completed { String::new() } else { format!("; see {}", last.0.display()) };
        tell(&format!(
            "[{done}/{total}] {config_id} {task_id} #{trial_id}: status {status}, outcome {outcome}, cost {cost}{logs}"
        ));
        Ok(())
    }

    /// Counts an attempt against the cap: its upper bound, or its known part where there is none.
    fn charge(&self, attempt: &Attempt, (metrics, known): &Spent) {
        let is_complete = attempt.ended().is_some_and(|ended| ended.status == Some(Status::Completed));
        self.note(|progress| {
            progress.spent += metrics.cost.as_ref().map_or(known, |cost| &cost.upper);
            if self.cap.is_some() && is_complete && metrics.cost.is_none() {
                let cause = format!(
                    "stopped because the cost in {} is unknown, so the spend cap cannot be kept",
                    attempt.0.display()
                );
                progress.stop = Some(cause + " (give rates that price it, or drop the cap)");
            }
        });
    }
}
