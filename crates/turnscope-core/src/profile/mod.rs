//! Where a thread's tokens went. A token is paid for on every call that carries it.
//!
//! The profile holds no price. Its caller sorts the calls into classes that are priced alike, and
//! each item's tokens come by class, so they can be stored, and priced later at any rates. The
//! items are a partition: they add up exactly to the calls' known tokens.

mod arrivals;
mod item;
mod row;
mod walk;

pub use item::{Basis, Carried, ItemKey, ItemName, Kind, Origin, Segment, ToolKey};
pub use walk::{Profiler, Shrinkage, aside};
