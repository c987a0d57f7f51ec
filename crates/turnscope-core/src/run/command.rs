//! What a shell command runs, and which file it reads.

use itertools::{Itertools, chain};

use super::context::{Action, ToolUse};

/// The programs whose second word says what they do.
const WITH_SUBCOMMANDS: [&str; 16] = [
    "git", "gh", "npm", "pnpm", "yarn", "bun", "npx", "cargo", "go", "docker", "kubectl", "uv",
    "dotnet", "make", "gradle", "mvn",
];
/// What a command does before it comes to its point.
const PRELIMINARIES: [&str; 7] = ["cd", "echo", "printf", "set", "export", "source", "pwd"];

/// A command without its other arguments, which may hold keys.
pub struct Outline {
    /// With its subcommand, if it has one.
    pub program: Option<String>,
    /// The file of a command such as `sed -n 1,80p src/a.rs`, if it reads just one.
    pub file: Option<String>,
}

impl Outline {
    pub fn of(tool: &ToolUse, command: &str) -> Self {
        let command = without_quotes(command);
        let file = if tool.action == Action::Read { file_read_by(&command) } else { None };
        Self { program: program_of(&command), file: file.map(String::from) }
    }

    /// A command that has this outline.
    pub fn into_command(self) -> Option<String> {
        let file = self.file.map(|file| if is_path(&file) { file } else { format!("./{file}") });
        Some(chain!([self.program?], file).join(" "))
    }
}

/// Quoted text of several words goes whole, so that none of them is taken for a program.
fn without_quotes(command: &str) -> String {
    let mut plain = String::new();
    let mut rest = command;
    while let Some(opening) = rest.find(['"', '\'']) {
        plain += &rest[..opening];
        let (quote, after) = rest[opening..].split_at(1);
        let (inside, after) = after.split_once(quote).unwrap_or((after, ""));
        plain += if inside.contains([' ', '\t', '\n', ';', '&', '|']) { "#" } else { inside };
        rest = after;
    }
    plain + rest
}

fn is_path(word: &str) -> bool {
    word.contains(['.', '/', '\\']) && !word.starts_with('-')
}

fn file_read_by(command: &str) -> Option<&str> {
    let arguments = command.split('|').next()?.split_whitespace().skip(1);
    let path = arguments.filter(|word| is_path(word)).exactly_one().ok()?;
    Some(path.trim_start_matches("./"))
}

fn program_of(command: &str) -> Option<String> {
    command.split(['&', ';', '\n']).find_map(|step| {
        let mut words = step.split_whitespace().skip_while(|word| word.contains('='));
        let program = words.next()?.rsplit(['/', '\\']).next()?;
        if PRELIMINARIES.contains(&program) || program.starts_with(['#', '$']) {
            return None;
        }
        let is_word =
            |word: &&str| word.starts_with(char::is_alphabetic) && !word.contains(['/', '\\', '=']);
        Some(match words.find(is_word) {
            Some(subcommand) if WITH_SUBCOMMANDS.contains(&program) => {
                format!("{program} {subcommand}")
            }
            _ => program.into(),
        })
    })
}
