//! Many runs, added up and grouped.

mod bucket;
mod budget;
mod grouping;
mod overview;
mod query;
mod report;
mod run_list;
mod summary;

pub use budget::{Budget, Standing};
pub use overview::{Overview, Stack};
pub use query::{Key, Query};
pub use report::{Basics, Claim, Estimate, Figures, Group, Label, UsageReport};
pub use run_list::{RunList, RunRow};
pub use summary::{RunLabels, Summary, summarize, summarize_by};
