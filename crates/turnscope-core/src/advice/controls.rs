//! What the user of an agent can set, under the agent's own names. In each text, `{}` stands for a
//! value.

/// `None` is a setting that the agent lacks.
#[derive(Debug)]
pub struct Controls {
    /// Where its settings are. `None` for an agent of the user's own, whose code can do anything.
    pub settings_file: Option<&'static str>,
    pub instructions_file: &'static str,
    pub cache_lifetime: Option<&'static str>,
    pub subagents_cache_lifetime: Option<&'static str>,
    /// The variable that switches caching off.
    pub caching_off: Option<&'static str>,
    /// Has it compact at so many tokens.
    pub compact_at: Option<fn(u64) -> String>,
    pub compact: Option<&'static str>,
    pub start_afresh: Option<&'static str>,
    /// Lists what fills the context.
    pub show_context: Option<&'static str>,
    /// About how many tokens its start has with nothing added.
    pub plain_start: Option<u64>,
    pub disable_server: Option<&'static str>,
    pub disable_tool: Option<&'static str>,
    pub hide_skills: Option<&'static str>,
    pub deny_reading: Option<&'static str>,
    pub limit_command_output: Option<&'static str>,
    pub limit_mcp_output: Option<&'static str>,
    pub subagents_model: Option<&'static str>,
    /// The models that it can give a subagent, the dearest first.
    pub cheaper_models: &'static [&'static str],
}

impl Controls {
    pub const OWN_CODE: Self = Self {
        settings_file: None,
        instructions_file: "the system prompt",
        cache_lifetime: None,
        subagents_cache_lifetime: None,
        caching_off: None,
        compact_at: None,
        compact: None,
        start_afresh: None,
        show_context: None,
        plain_start: None,
        disable_server: None,
        disable_tool: None,
        hide_skills: None,
        deny_reading: None,
        limit_command_output: None,
        limit_mcp_output: None,
        subagents_model: None,
        cheaper_models: &[],
    };

    pub fn is_own_code(&self) -> bool {
        self.settings_file.is_none()
    }

    pub fn can_choose_lifetime(&self) -> bool {
        self.is_own_code() || self.cache_lifetime.is_some()
    }
}

/// Gives the controls of the agent with this name.
pub type ControlsOf = fn(&str) -> &'static Controls;
