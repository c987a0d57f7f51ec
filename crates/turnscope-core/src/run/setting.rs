//! The labels of a call.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// Text that many calls share.
pub type Name = Arc<str>;

/// They rarely change from one call to the next.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Setting {
    pub provider: Option<Name>,
    pub model: Option<Name>,
    /// Such as `flex`, `batch` or `fast`. `None` is the standard tier.
    pub service_tier: Option<Name>,
    /// The model had to run in the United States.
    pub is_us_only: bool,
    pub branch: Option<Name>,
    /// `None` unless its log shows this.
    pub billing: Option<Billing>,
    /// The label under which it was synced to a ledger.
    pub user: Option<Name>,
    /// The source has fees beside its calls' tokens, or does not vouch that it has none.
    pub has_other_fees: bool,
    /// Its cache writes are of classes that only its own request names.
    pub has_own_write_classes: bool,
}

words! {
    /// A subscriber pays for a plan, and not for each token.
    pub enum Billing { Subscription, Api }
}

/// Whether two names are of one model. One may be the name that was asked for, and the other the
/// dated one that answered.
pub fn is_one_model(a: &str, b: &str) -> bool {
    let (shorter, longer) = if a.len() <= b.len() { (a, b) } else { (b, a) };
    let is_stamp = |rest: &str| {
        let date = rest.trim_start_matches(['-', '@']);
        date.starts_with("20") && date.bytes().take(10).filter(u8::is_ascii_digit).count() >= 8
    };
    longer.split_once(shorter).is_some_and(|(_, rest)| rest.is_empty() || is_stamp(rest))
}
