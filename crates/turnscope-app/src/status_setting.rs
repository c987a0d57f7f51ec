//! Claude Code's setting for its status line.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::json;
use serde_json::value::RawValue;
use turnscope_import::claude_code_settings;

use crate::files;

const KEY: &str = "statusLine";
/// Claude Code runs the command only on an event, and the cache's time runs out between those.
const REFRESH_SECONDS: u32 = 10;

pub struct StatusSetting {
    pub file: PathBuf,
    value: String,
}

impl StatusSetting {
    pub fn new(command: &str) -> Result<Self> {
        let file = claude_code_settings().context("there is no home folder")?;
        let value = format!(
            r#"{{"type": "command", "command": {}, "refreshInterval": {REFRESH_SECONDS}}}"#,
            json!(command)
        );
        Ok(Self { file, value })
    }

    pub fn entry(&self) -> String {
        format!(r#""{KEY}": {}"#, self.value)
    }

    /// Leaves the rest of the file's text as it is. Returns the value that it replaced.
    pub fn write(&self) -> Result<Option<String>> {
        let mut text = String::new();
        if self.file.exists() {
            text = String::from_utf8(files::read(&files::open(&self.file)?)?)
                .with_context(|| format!("{} is not UTF-8", self.file.display()))?;
        }
        if text.trim().is_empty() {
            text = "{\n}\n".into();
        }
        let entries: BTreeMap<String, &RawValue> =
            serde_json::from_str(&text).with_context(|| {
                format!("{} is no JSON object, and was left as it is", self.file.display())
            })?;
        let old = entries.get(KEY).map(|value| value.get());
        let (place, new) = match old {
            Some(old) => {
                let start = old.as_ptr().addr() - text.as_ptr().addr();
                (start..start + old.len(), self.value.clone())
            }
            None => {
                let closing_brace = text.trim_end().len() - 1;
                let end = text[..closing_brace].trim_end().len();
                let comma = if entries.is_empty() { "" } else { "," };
                let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
                (end..end, format!("{comma}{line_end}  {}", self.entry()))
            }
        };
        let old = old.map(String::from);
        text.replace_range(place, &new);
        let folder = files::folder_of(&self.file);
        std::fs::create_dir_all(folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
        files::write(&self.file, text.as_bytes())?;
        Ok(old.filter(|old| *old != self.value))
    }
}
