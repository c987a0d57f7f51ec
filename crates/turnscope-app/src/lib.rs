//! What the command line, the MCP server and the viewer all ask: where calls are read from, at
//! which rates, and what they come to. It prints nothing, and knows no flag but by its name in a
//! message.

mod assuming;
mod budget;
mod choose;
mod config;
mod diffing;
pub mod files;
mod first_screen;
pub mod http;
pub mod ledger;
mod listing;
mod logs;
mod measure;
mod now;
mod operate;
mod period;
mod rate_choice;
mod remote;
mod saved_limits;
mod selected;
mod status_setting;
mod watch;
mod workspace;

pub use assuming::{FailedCalls, MissingCache, assumptions};
pub use choose::{Pick, require_single_calls};
pub use config::Config;
pub use diffing::Operand;
pub use listing::listing;
pub use logs::{Logs, Picked, Reported, open_all};
pub use measure::{Measured, with_known_tokens};
pub use operate::{Input, Operating};
pub use period::{PeriodWords, today};
pub use rate_choice::{RateChoice, updated_list};
pub use remote::Service;
pub use selected::Audience;
pub use status_setting::StatusSetting;
pub use watch::Watch;
pub use workspace::{Origin, Workspace};
