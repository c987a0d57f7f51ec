use std::io::{self, IsTerminal};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use itertools::{Itertools, chain};
use serde_json::value::RawValue;
use turnscope_app::{Logs, PeriodWords, StatusSetting};
use turnscope_core::status::Status;
use turnscope_import::{Options, StatusEvent};
use turnscope_render::{Template, fitted, printable, status_line};

use crate::output::{self, quoted};
use crate::pricing::Pricing;

/// Print one line: this run, today, the context, the cache and the limits. It reads Claude Code's
/// status event on standard input, and without one takes the latest run of any agent
#[derive(Args)]
#[command(after_help = "Examples:
  turnscope statusline --install
  turnscope statusline --format '{agent} {run} of {today}'")]
pub struct Statusline {
    /// Your own line, with any of {run}, {today}, {context}, {next}, {cache}, {limits}, {model},
    /// {agent} and {project}
    #[arg(long, value_name = "TEMPLATE")]
    format: Option<String>,
    /// The most columns to take [default: COLUMNS, or the terminal's]
    #[arg(long, value_name = "N")]
    width: Option<usize>,
    /// Where days begin and end [default: local time]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// Print JSON
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Show the setting that makes this Claude Code's status line
    #[arg(long, conflicts_with = "json")]
    install: bool,
    /// Also write that setting, and keep all else in the file
    #[arg(long, requires = "install")]
    write: bool,
    #[command(flatten)]
    pricing: Pricing,
}

/// An input that stays silent for so long has no event.
const PATIENCE: Duration = Duration::from_millis(500);

/// It does not wait for the input to end.
fn read_event() -> Option<StatusEvent> {
    if io::stdin().is_terminal() {
        return None;
    }
    let (sender, receiver) = mpsc::channel::<Box<RawValue>>();
    std::thread::spawn(move || {
        let mut values = serde_json::Deserializer::from_reader(io::stdin().lock()).into_iter();
        sender.send(values.next()?.ok()?).ok()
    });
    Some(StatusEvent::of(receiver.recv_timeout(PATIENCE).ok()?.get()))
}

impl Statusline {
    pub fn run(self) -> Result<()> {
        if self.install {
            return self.install();
        }
        let event = read_event();
        // Claude Code reads a pipe, and shows colours all the same.
        let shows_colour = (event.is_some() || io::stdout().is_terminal())
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let line = self.line(&event.unwrap_or_default()).unwrap_or_else(|error| {
            // Any other exit would blank the line, and hide the cause.
            let message = format!("turnscope: {error:#}");
            if self.json {
                serde_json::json!({"error": message}).to_string()
            } else {
                fitted(&message, self.width())
            }
        });
        let line =
            if shows_colour { line } else { anstream::adapter::strip_str(&line).to_string() };
        output::print((line + "\n").as_bytes())
    }

    fn width(&self) -> usize {
        self.width.or_else(output::columns).unwrap_or(usize::MAX).max(1)
    }

    fn template(&self) -> Result<Option<Template>> {
        let parsed = self.format.as_deref().map(str::parse).transpose();
        parsed.map_err(|cause| anyhow::anyhow!("--format: {cause}"))
    }

    fn line(&self, event: &StatusEvent) -> Result<String> {
        let template = self.template()?;
        let status = self.status(event)?;
        if self.json {
            return Ok(serde_json::to_string(&status)?);
        }
        Ok(status_line(&status, template.as_ref(), self.width()))
    }

    fn status(&self, event: &StatusEvent) -> Result<Status> {
        let period = PeriodWords { zone: self.timezone.clone(), ..PeriodWords::default() };
        let scope = period.scope(Default::default(), Default::default())?;
        let rates = self.pricing.choice().load_or_list()?;
        Logs::open(&[], Options::default())?.status(event, &scope, &rates)
    }

    fn install(&self) -> Result<()> {
        self.template()?;
        // Claude Code's own search path may lack this program. On Windows its shell takes slashes.
        let program = std::env::current_exe()?.display().to_string();
        let program = if cfg!(windows) { program.replace('\\', "/") } else { program };
        let rates = self.pricing.choice().whole_paths();
        let flags = chain!(
            self.format.iter().map(|format| format!(" --format={}", quoted(format))),
            self.width.map(|width| format!(" --width {width}")),
            self.timezone.iter().map(|zone| format!(" --timezone {}", quoted(zone))),
            rates.iter().map(|path| format!(" --rates {}", quoted(path))),
        )
        .join("");
        let setting = StatusSetting::new(&format!("{} statusline{flags}", quoted(program)))?;
        let (file, entry) = (setting.file.display(), setting.entry());
        let message = if self.write {
            let old = setting.write()?.map(|old| format!("\nIt took the place of:\n  {old}"));
            format!("{file} now has:\n  {entry}{}", old.unwrap_or_default())
        } else {
            format!(
                "Claude Code shows the line once {file} has:\n  {entry}\nTo write it there:\n  \
                 turnscope statusline --install --write{flags}"
            )
        };
        output::print((message.lines().map(printable).join("\n") + "\n").as_bytes())
    }
}
