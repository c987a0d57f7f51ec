//! Where the coding agents keep their logs. Every platform's places are tried on each, since home
//! folders get copied and mounted.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::WalkDir;

/// Claude Desktop keeps a session's folder under an account and an organization, and sometimes one
/// level further down.
const DESKTOP_DEPTH: usize = 5;

/// A folder that a variable names, unless it is unset or empty.
fn variable(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn entries(folder: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| is_wanted(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .sorted()
        .collect()
}

pub fn claude_code(home: &Path) -> Vec<PathBuf> {
    let mut roots = match std::env::var("CLAUDE_CONFIG_DIR").ok().filter(|named| !named.is_empty())
    {
        Some(named) if !Path::new(&named).is_dir() => {
            named.split(',').map(|root| root.trim().into()).collect()
        }
        Some(named) => vec![named.into()],
        None => vec![home.join(".claude"), home.join(".config/claude")],
    };
    roots.extend(claude_desktop(home));
    roots.extend(
        Some(home.join("Library/Developer/Xcode/CodingAssistant/ClaudeAgentConfig"))
            .filter(|root| root.is_dir()),
    );
    roots.into_iter().map(|root| root.join("projects")).collect()
}

pub fn claude_code_settings() -> Option<PathBuf> {
    let usual = || Some(std::env::home_dir()?.join(".claude"));
    Some(variable("CLAUDE_CONFIG_DIR").or_else(usual)?.join("settings.json"))
}

/// The `.claude` folder of each session. The user's own files lie beside those, and are not read.
fn claude_desktop(home: &Path) -> Vec<PathBuf> {
    let usual = ["Library/Application Support", ".config", "AppData/Roaming"]
        .map(|folder| home.join(folder));
    let named = ["XDG_CONFIG_HOME", "APPDATA"].into_iter().filter_map(variable);
    let from_the_store =
        entries(&home.join("AppData/Local/Packages"), |name| name.starts_with("Claude_"));
    let from_the_store =
        from_the_store.into_iter().map(|package| package.join("LocalCache/Roaming"));
    let all = usual.into_iter().chain(named).chain(from_the_store).unique();
    let sessions = all.map(|data| data.join("Claude/local-agent-mode-sessions"));
    let found = sessions
        .flat_map(|folder| WalkDir::new(folder).max_depth(DESKTOP_DEPTH).sort_by_file_name())
        .flatten();
    found.filter(|entry| entry.file_name() == ".claude").map(|entry| entry.into_path()).collect()
}

pub fn codex(home: &Path) -> Vec<PathBuf> {
    let root = variable("CODEX_HOME").unwrap_or_else(|| home.join(".codex"));
    vec![root.join("sessions"), root.join("archived_sessions")]
}

/// The second is where it writes from inside the macOS sandbox.
pub fn gemini_cli(home: &Path) -> Vec<PathBuf> {
    let home = variable("GEMINI_CLI_HOME").unwrap_or_else(|| home.into());
    vec![home.join(".gemini/tmp"), home.join(".cache/.gemini/tmp")]
}

/// A build outside the usual release channels has a database of its own, `opencode-CHANNEL.db`.
pub fn opencode(home: &Path) -> Vec<PathBuf> {
    let data =
        variable("XDG_DATA_HOME").unwrap_or_else(|| home.join(".local/share")).join("opencode");
    let mut places = vec![data.join("storage")];
    match variable("OPENCODE_DB") {
        Some(named) => places.push(data.join(named)),
        None => {
            places.push(data.join("opencode.db"));
            places.extend(entries(&data, |name| {
                name.starts_with("opencode-") && name.ends_with(".db")
            }));
        }
    }
    places
}
