//! Turns producers' files into runs. One module knows each producer, and none knows a price or an
//! output format.
//!
//! A reader says only what its files say. The core's reconciler then decides which of those records
//! are one call. Damage is ordinary here: an import gives what it could read, together with what it
//! could not.

#[macro_use]
mod read;
mod agents;
mod bookmarks;
mod changes;
mod discover;
mod error;
mod evals;
mod evidence;
mod file_state;
mod inclusion;
mod incoming;
mod job;
mod observe;
mod options;
mod otlp;
mod period;
mod pipeline;
mod producer;
mod producers;
mod provider;
mod recent;
mod requests;
mod tools;
mod trial;
mod walk;

pub use agents::{StatusEvent, agent_of_service, claude_code_settings, controls_of};
pub use bookmarks::Bookmarks;
pub use changes::{Changes, FileId, Found, Stamp, list_files, read_changes, state_of_all};
pub use discover::{claimants, has_foreign_records, mentions_counts, producer_of};
pub use error::Error;
use error::Fault;
pub use evals::table;
pub use evidence::{Evidence, runs_in};
use job::Job;
pub use job::OwnRates;
pub use options::{Choice, Convention, Detail, Options, Progress, Selection};
pub use pipeline::{Import, evaluations, import};
use producer::Clue;
pub use producer::{Export, Producer, Variable};
pub use producers::{format_names, producer_named, producers, readers_version, usual_places};
pub use provider::ATTRIBUTE_TABLE;
pub use read::source::Source;
pub use recent::import_recent;
pub use requests::{EVENTS, TRACE};
pub use trial::{Evaluation, Planned, Score, Trial};
