//! Where prices come from.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use turnscope_core::rates::{self, PriceList, Rates};

use crate::config::Config;
use crate::files;

/// Files of rates, and the words `list` and `none`. Later ones win. Without any, `TURNSCOPE_RATES`
/// has them.
#[derive(Clone, Default)]
pub struct RateChoice {
    pub rates: Vec<PathBuf>,
}

impl RateChoice {
    /// Only the rates that the user named, as evidence needs.
    pub fn load(&self) -> Result<Rates> {
        let origin = if self.rates.is_empty() { "TURNSCOPE_RATES" } else { "--rates" };
        load_all(self.named()).context(origin)
    }

    /// For a report that people read. Unless the user named rates, it has the config file's or else
    /// list prices, and neither of those enters a measurement.
    pub fn load_or_list(&self) -> Result<Rates> {
        if self.is_named() {
            return self.load();
        }
        let rates = match Config::load()?.rates {
            usual if usual.is_empty() => load_all(vec!["list".into()])?,
            usual => load_all(usual).context("the config file's rates")?,
        };
        Ok(rates.into_fallback())
    }

    pub fn is_named(&self) -> bool {
        !self.named().is_empty()
    }

    /// Whether these rates take the place of those that a request has itself. The environment's
    /// never do.
    pub fn replaces(&self, has_own: bool, loaded: &Rates) -> bool {
        !self.rates.is_empty() || (!has_own && loaded.currency().is_some())
    }

    /// The same choice from any working folder.
    pub fn whole_paths(&self) -> Vec<PathBuf> {
        let whole = |path: PathBuf| match path.to_str() {
            Some("list" | "none") => path,
            _ => std::path::absolute(&path).unwrap_or(path),
        };
        self.named().into_iter().map(whole).collect()
    }

    fn named(&self) -> Vec<PathBuf> {
        if !self.rates.is_empty() {
            return self.rates.clone();
        }
        let variable = std::env::var_os("TURNSCOPE_RATES").unwrap_or_default();
        std::env::split_paths(&variable).filter(|path| !path.as_os_str().is_empty()).collect()
    }
}

fn load_all(paths: Vec<PathBuf>) -> Result<Rates> {
    let mut sources = Vec::new();
    for path in paths {
        if path == Path::new("none") {
            sources.clear();
        } else if path == Path::new("list") {
            sources.extend(list_prices()?.into_iter().map(rates::Source::List));
        } else {
            sources.push(read(&path)?);
        }
    }
    Ok(Rates::new(sources)?)
}

fn read(path: &Path) -> Result<rates::Source> {
    let file = files::open(path)?;
    rates::Source::parse(&files::read(&file)?).with_context(|| file.name())
}

/// Where `rates update` keeps the list that it was given.
pub fn updated_list() -> Option<PathBuf> {
    Some(dirs::data_local_dir()?.join("turnscope").join("prices.json"))
}

/// The built-in list and any that `rates update` saved, with the newer last. So an upgrade
/// overtakes an old update.
fn list_prices() -> Result<Vec<PriceList>> {
    let mut lists = vec![PriceList::built_in()];
    if let Some(path) = updated_list().filter(|path| path.exists()) {
        let remedy = || {
            format!(
                "{} is damaged; delete it, or run `turnscope rates update` again",
                path.display()
            )
        };
        lists.push(PriceList::parse(&files::read(&files::open(&path)?)?).with_context(remedy)?);
        lists.sort_by_key(|list| list.origin().as_of);
    }
    Ok(lists)
}
