//! The user's standing choices. A flag wins over each of them, and so does a variable.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;
use turnscope_core::request::Id;

use crate::files;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// They price what people read, and never evidence.
    pub rates: Vec<PathBuf>,
    pub timezone: Option<String>,
    pub user: Option<Id>,
    pub ledger: Option<String>,
    /// For a month.
    pub budget: Option<f64>,
    /// Each name, with the words that pick its folders as `--project` would.
    pub projects: BTreeMap<String, Vec<String>>,
}

/// Where the bookmarks lie, which may be deleted at any time.
pub(crate) fn cache_folder() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("turnscope").join("bookmarks"))
}

impl Config {
    pub fn load() -> Result<Self> {
        let named = std::env::var_os("TURNSCOPE_CONFIG").filter(|named| !named.is_empty());
        let usual = dirs::config_dir().map(|folder| folder.join("turnscope").join("config.toml"));
        let Some(path) = named.map(PathBuf::from).or(usual.filter(|path| path.exists())) else {
            return Ok(Self::default());
        };
        let text = files::read(&files::open(&path)?)?;
        let mut config: Self =
            toml::from_slice(&text).with_context(|| path.display().to_string())?;

        let whole = |name: &str| from_home(name).unwrap_or(files::folder_of(&path).join(name));
        for rates in &mut config.rates {
            if let Some(name) = rates.to_str().filter(|&name| !matches!(name, "list" | "none")) {
                *rates = whole(name);
            }
        }
        if let Some(file) = config.ledger.as_mut().filter(|ledger| !ledger.contains("://")) {
            *file = whole(file).display().to_string();
        }
        for word in config.projects.values_mut().flatten() {
            if let Some(folder) = from_home(word) {
                *word = folder.display().to_string();
            }
        }
        Ok(config)
    }
}

fn from_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(name.strip_prefix("~/")?))
}
