//! Opens an agent's SQLite database without changing it, also while the agent is writing.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, OpenFlags};

/// How every such file begins.
pub const SQLITE: &[u8] = b"SQLite format 3\0";

/// It lies beside the database itself, and not beside a link to that.
fn write_ahead_log(database: &Path) -> PathBuf {
    let mut log = database.canonicalize().unwrap_or_else(|_| database.into()).into_os_string();
    log.push("-wal");
    log.into()
}

/// SQLite keeps its newest rows in a log beside the database.
pub fn log_beside(path: &Path) -> Option<Metadata> {
    let is_database = path.extension().is_some_and(|extension| extension == "db");
    if is_database { write_ahead_log(path).metadata().ok() } else { None }
}

/// Reading a database in WAL mode creates two files beside it, unless it is opened as immutable.
/// That is safe when it has no log, since then nobody has it open.
pub fn open(path: &Path) -> rusqlite::Result<Connection> {
    let escaped =
        path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
    let uri = format!("file:{escaped}?immutable={}", u8::from(!write_ahead_log(path).exists()));
    Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)
}
