use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use itertools::chain;
use turnscope_app::{Logs, PeriodWords};
use turnscope_import::{Options, usual_places};
use turnscope_render::LimitsView;

use crate::output::Output;
use crate::pricing::Pricing;
use crate::progress::with_progress;

/// How much of each plan's limits is used, by the provider's own figures
#[derive(Args)]
#[command(after_help = "Example:\n  turnscope limits")]
pub struct Limits {
    /// Logs or folders of them [default: the coding agents' own folders]
    inputs: Vec<PathBuf>,
    /// Show so many runs for each window
    #[arg(long, value_name = "N", default_value = "3")]
    top: usize,
    /// The zone of the times that are shown [default: local time]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    #[command(flatten)]
    pricing: Pricing,
    #[command(flatten)]
    output: Output,
}

impl Limits {
    pub fn run(self) -> Result<()> {
        let places = usual_places();
        self.output.protect(chain!(&self.inputs, &self.pricing.rates, &places))?;
        let period = PeriodWords { zone: self.timezone, ..PeriodWords::default() };
        let zone = period.scope(Default::default(), Default::default())?.zone;
        let rates = self.pricing.choice().load_or_list()?;
        let logs = Logs::open(&self.inputs, Options::default())?;
        let view = LimitsView {
            limits: with_progress(Some(&logs), || logs.limits(&rates))?,
            rates: rates.describe(),
            currency: rates.currency().cloned(),
            zone,
            now: jiff::Timestamp::now(),
            most_runs: self.top,
        };
        self.output.emit(&view, |_| {})
    }
}
