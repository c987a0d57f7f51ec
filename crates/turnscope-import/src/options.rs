//! What the caller asks of an import.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use serde::{Deserialize, Serialize};
use turnscope_core::reconcile::Unattributed;
use turnscope_core::run::{Assumptions, Name};

use crate::Bookmarks;

/// Both give the same calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
pub enum Detail {
    /// Only what totals need, which is far less to parse.
    #[default]
    Totals,
    /// Also each call's context: tools, results, messages and times.
    Full,
}

#[derive(Clone)]
pub struct Options {
    pub detail: Detail,
    /// The name of a producer. Named files are read as its own, and others' are passed over in
    /// folders.
    pub format: Option<&'static str>,
    pub selection: Selection,
    pub assumptions: Assumptions,
    /// No call before this time is wanted, so the files that can hold none may go unread.
    pub since_ms: Option<i64>,
    /// A project is asked for, perhaps by the name of a clone that only an old file has.
    pub needs_all_clones: bool,
    /// Without this, a reader may pass over the limits of a plan.
    pub wants_limits: bool,
    /// The files at and under these paths are read whatever their age.
    pub always_read: Vec<PathBuf>,
    /// With these, a read leaves out titles, paths and commands, since no bookmark holds those.
    pub bookmarks: Option<Arc<Bookmarks>>,

    /// Their writers have ended, so a half-written last record is lost for good.
    pub files_are_closed: bool,
    pub unattributed: Unattributed,
    /// A file of lines that is larger than this is read by several threads.
    pub part_bytes: u64,
    pub progress: Arc<Progress>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            detail: Detail::Totals,
            format: None,
            selection: Selection::default(),
            assumptions: Assumptions::default(),
            since_ms: None,
            needs_all_clones: false,
            wants_limits: false,
            always_read: Vec::new(),
            bookmarks: None,

            files_are_closed: false,
            unattributed: Unattributed::default(),
            part_bytes: 4 << 20,
            progress: Arc::default(),
        }
    }
}

/// How far an import has come, in bytes. Another thread may watch it.
#[derive(Default)]
pub struct Progress {
    pub done: AtomicU64,
    pub total: AtomicU64,
}

/// Narrows an export to one accounting source.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Selection {
    pub trace_id: Option<String>,
    pub service: Option<String>,
    /// The instrumentation scope.
    pub scope: Option<String>,
    pub convention: Option<Convention>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Convention {
    /// With the OpenLLMetry and Vercel names, which extend it.
    GenAi,
    OpenInference,
}

/// A trace and service that has model spans.
#[derive(Clone, Debug)]
pub struct Choice {
    pub trace_id: Name,
    pub service: Name,
    pub scopes: Vec<Name>,
    pub is_selected: bool,
}
