//! Switches on a command's telemetry, and points it at a receiver of ours.

use std::ffi::OsString;
use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;
use turnscope_import::{Producer, Variable, producers};

/// A command line that may run a coding agent, itself or through a launcher such as `npx`.
pub struct CommandLine<'a> {
    program: &'a [OsString],
    arguments: &'a [OsString],
}

/// Also in the forms `/usr/bin/codex`, `codex.js` and `@openai/codex@latest`.
fn is_named(word: &OsString, name: &str) -> bool {
    Path::new(word)
        .file_prefix()
        .is_some_and(|file| file.to_string_lossy().split('@').next() == Some(name))
}

impl<'a> CommandLine<'a> {
    pub fn new(words: &'a [OsString]) -> Self {
        let is_launcher =
            ["npx", "bunx", "pnpx", "node"].iter().any(|launcher| is_named(&words[0], launcher));
        let launched =
            words.iter().skip(1).position(|word| !word.as_encoded_bytes().starts_with(b"-"));
        let (program, arguments) = words.split_at(match launched {
            Some(position) if is_launcher => position + 2,
            _ => 1,
        });
        Self { program, arguments }
    }

    /// The coding agent that it runs, if any.
    pub fn agent(&self) -> Option<&'static Producer> {
        let program = self.program.last()?;
        producers().find(|agent| agent.programs.iter().any(|name| is_named(program, name)))
    }

    /// With the arguments that its agent needs in order to export to `address`.
    pub fn command(&self, address: SocketAddr) -> Command {
        let mut command = Command::new(&self.program[0]);
        command.args(&self.program[1..]);
        if let Some(export) = self.agent().and_then(|agent| agent.export.as_ref()) {
            command.args((export.arguments)(&format!("http://{address}")));
        }
        command.args(self.arguments);
        command
    }
}

/// Sends the command's OpenTelemetry traces and logs to `address`, and nowhere else. What it
/// returns must be kept until the command has ended.
pub fn export_to(command: &mut Command, address: SocketAddr) -> io::Result<Option<TempDir>> {
    let endpoint = format!("http://{address}");
    for signal in ["TRACES", "LOGS", "METRICS"] {
        command.env_remove(format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT"));
    }
    command.env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint).env_remove("OTEL_SDK_DISABLED").envs([
        ("OTEL_EXPORTER_OTLP_INSECURE", "true"),
        ("OTEL_TRACES_EXPORTER", "otlp"),
        ("OTEL_LOGS_EXPORTER", "otlp"),
        // A call that was sampled out would be missing from the bill without a sign.
        ("OTEL_TRACES_SAMPLER", "always_on"),
    ]);
    let exports = producers().filter_map(|agent| agent.export.as_ref());
    for variable in exports.flat_map(|export| export.variables) {
        match *variable {
            Variable::Default { name, .. } if std::env::var_os(name).is_some() => continue,
            Variable::Set { name, value } | Variable::Default { name, value } => {
                command.env(name, value)
            }
            Variable::Endpoint { name } => command.env(name, &endpoint),
        };
    }
    let defaults = [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf"),
        ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "100000"),
        // Short delays lose less when the command is killed.
        ("OTEL_BSP_SCHEDULE_DELAY", "100"),
        ("OTEL_BLRP_SCHEDULE_DELAY", "100"),
        ("OTEL_LOGS_EXPORT_INTERVAL", "100"),
    ];
    command.envs(defaults.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()));
    // Spans can hold prompts, which must not pass through a proxy.
    let exempt = ["no_proxy", "NO_PROXY"]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|list| !list.is_empty()));
    let exempt = exempt
        .map_or("127.0.0.1".into(), |list| if list == "*" { list } else { list + ",127.0.0.1" });
    command.env("no_proxy", &exempt).env("NO_PROXY", &exempt);
    wrap_agents(command, &endpoint)
}

/// Puts a script first on the PATH for each agent that needs arguments in order to export, in case
/// the command itself starts one.
#[cfg(unix)]
fn wrap_agents(command: &mut Command, endpoint: &str) -> io::Result<Option<TempDir>> {
    use std::os::unix::fs::PermissionsExt;

    let own = command.get_envs().find_map(|(name, value)| value.filter(|_| name == "PATH"));
    let path = own.map(Into::into).or_else(|| std::env::var_os("PATH")).unwrap_or_default();
    let wrapper = |agent: &Producer| {
        let arguments = (agent.export.as_ref()?.arguments)(endpoint);
        let program = *agent.programs.first()?;
        if arguments.is_empty() || command.get_program() == program {
            return None;
        }
        let mut files = std::env::split_paths(&path).map(|folder| folder.join(program));
        let real = std::path::absolute(files.find(|file| file.is_file())?).ok()?;
        let words = std::iter::once(real.to_string_lossy().into()).chain(arguments);
        let words: Vec<_> = words.map(turnscope_render::quoted).collect();
        Some((program, format!("#!/bin/sh\nexec {} \"$@\"\n", words.join(" "))))
    };
    let wrappers: Vec<_> = producers().filter_map(wrapper).collect();
    if wrappers.is_empty() {
        return Ok(None);
    }
    let folder = TempDir::new()?;
    for (program, text) in wrappers {
        let script = folder.path().join(program);
        std::fs::write(&script, text)?;
        std::fs::set_permissions(&script, PermissionsExt::from_mode(0o700))?;
    }
    let folders = std::iter::once(folder.path().into()).chain(std::env::split_paths(&path));
    command.env("PATH", std::env::join_paths(folders).map_err(io::Error::other)?);
    Ok(Some(folder))
}

#[cfg(not(unix))]
fn wrap_agents(_: &mut Command, _: &str) -> io::Result<Option<TempDir>> {
    Ok(None)
}
