//! One module for each command, with its flags and its help.

pub mod advise;
pub mod compare;
pub mod diff;
pub mod first_screen;
pub mod limits;
pub mod mcp;
pub mod measure;
pub mod normalize;
pub mod operate;
pub mod rates;
pub mod record;
pub mod report;
pub mod runs;
pub mod serve;
pub mod statusline;
pub mod study;
pub mod sync;
pub mod usage;
pub mod view;
