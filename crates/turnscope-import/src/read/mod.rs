//! From files to JSON values: the plumbing that every importer shares.

pub mod excerpt;
pub mod glimpse;
pub mod lines;
#[macro_use]
pub mod loose;
pub mod source;
pub mod stream;

/// The largest line, span or whole document that is read. Past it a record is refused, not buffered.
pub const RECORD_LIMIT: usize = 256 << 20;

pub fn too_large() -> std::io::Error {
    std::io::Error::other(format!(
        "a record is larger than the limit of {} MiB; split or remove it",
        RECORD_LIMIT >> 20
    ))
}
