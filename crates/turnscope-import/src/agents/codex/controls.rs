//! Codex's settings, as version 0.177 and its manual name them.

use turnscope_core::advice::Controls;

pub const CONTROLS: Controls = Controls {
    settings_file: Some("~/.codex/config.toml"),
    instructions_file: "AGENTS.md",
    compact_at: Some(|tokens| format!("model_auto_compact_token_limit = {tokens}")),
    compact: Some("/compact"),
    start_afresh: Some("/new"),
    disable_server: Some("mcp_servers.{}.enabled = false"),
    hide_skills: Some(r#"skills.config = [{path = "PATH", enabled = false}]"#),
    limit_command_output: Some("tool_output_token_limit = 2500"),
    limit_mcp_output: Some("tool_output_token_limit = 2500"),
    subagents_model: Some(r#"agents.default_subagent_model = "{}""#),
    cheaper_models: &["gpt-5.6-terra", "gpt-5.6-luna"],
    ..Controls::OWN_CODE
};
