//! The flag that says where prices come from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use turnscope_core::rates::{self, Rates};

use crate::files;

#[derive(Args, Clone, Default)]
pub struct Pricing {
    /// A rate catalog, a genai-prices data file, or `list` for public list prices. Repeat it to layer them: later ones
    /// win [env: TURNSCOPE_RATES, separated like PATH]
    #[arg(long, value_name = "FILE|list", help_heading = "Pricing")]
    pub rates: Vec<PathBuf>,
}

impl Pricing {
    pub fn load(&self) -> Result<Rates> {
        let variable = std::env::var_os("TURNSCOPE_RATES").unwrap_or_default();
        let from_environment: Vec<_> =
            std::env::split_paths(&variable).filter(|path| !path.as_os_str().is_empty()).collect();
        let (paths, origin) =
            if self.rates.is_empty() { (&from_environment, "TURNSCOPE_RATES") } else { (&self.rates, "--rates") };
        let source = |path: &PathBuf| {
            if path == Path::new("list") {
                return Ok(rates::Source::built_in());
            }
            let file = files::open(path)?;
            rates::Source::parse(&files::read(&file)?).with_context(|| file.name())
        };
        paths.iter().map(source).collect::<Result<_>>().and_then(|sources| Ok(Rates::new(sources)?)).context(origin)
    }

    /// Whether these rates take the place of those that a request has itself. The environment's never do.
    pub fn replaces(&self, has_own: bool, loaded: &Rates) -> bool {
        !self.rates.is_empty() || (!has_own && loaded.currency().is_some())
    }
}
