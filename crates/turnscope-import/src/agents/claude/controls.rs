//! Claude Code's settings, as version 2.1.358 and its manual name them.

use turnscope_core::advice::Controls;

pub const CONTROLS: Controls = Controls {
    settings_file: Some("~/.claude/settings.json"),
    instructions_file: "CLAUDE.md",
    cache_lifetime: Some(r#""promptCacheTtl": "{}""#),
    subagents_cache_lifetime: Some(r#""subagentPromptCacheTtl": "{}""#),
    caching_off: Some("DISABLE_PROMPT_CACHING"),
    compact_at: Some(|tokens| format!(r#""autoCompactWindow": {tokens}"#)),
    compact: Some("/compact"),
    start_afresh: Some("/clear"),
    show_context: Some("/context"),
    plain_start: Some(20_000),
    disable_server: Some("/mcp disable {}"),
    disable_tool: Some(r#""permissions": {"deny": ["{}"]}"#),
    hide_skills: Some("/skills"),
    deny_reading: Some(r#""permissions": {"deny": ["Read({})"]}"#),
    limit_command_output: Some(r#""bashOutputMaxChars": 8000"#),
    limit_mcp_output: Some(r#""env": {"MAX_MCP_OUTPUT_TOKENS": "5000"}"#),
    subagents_model: Some(r#""env": {"CLAUDE_CODE_SUBAGENT_MODEL": "{}"}"#),
    cheaper_models: &["claude-sonnet-5", "claude-haiku-4-5"],
};
