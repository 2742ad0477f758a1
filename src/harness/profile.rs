//! Everything that differs between harnesses, as data.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use crate::app::environment::{AGENT_VARIABLE, ROOT_VARIABLE};

/// How long a `--wake` hook keeps waiting after the turn that started it.
pub const MAX_IDLE_TIME: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Harness {
    Claude,
    Codex,
    Gemini,
    Cursor,
    Copilot,
    #[value(name = "opencode")]
    OpenCode,
}

/// How an event affects the model's context.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// A session starts or restarts.
    Start,
    /// The model is about to be called, and context can be added.
    BeforeModel,
    /// One of `edit_tools` is about to run, and can be denied.
    BeforeEdit,
    /// Gemini CLI's `Start`, whose context is dropped after `/clear`.
    StartOrClear,
    /// Gemini CLI's `BeforeModel` after a tool. Its context is dropped if the tool failed, and a
    /// subagent's events are indistinguishable from the agent's.
    ToolResult,
    /// OpenCode's `BeforeModel` for a prompt. Its context becomes part of that prompt, so a
    /// notification gets none.
    Prompt,
    /// The context is about to be compacted, and nothing can be added.
    Compaction,
    /// Precedes every model call. A compaction is certain to follow only if the user requested it.
    CompactionCheck,
    /// The agent is about to end its turn.
    Stop,
    /// The notification of a blocked stop or a wake has not reached the agent.
    NotificationFailure,
}

/// The layout of a harness's hook settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HookSchema {
    /// JSON, with handlers inside matcher groups.
    Grouped,
    /// JSON, with a `version`, and handlers directly under the event.
    Flat,
    /// A plugin that runs the hook.
    Plugin,
}

/// The fields of a hook's response that add context, and that block a stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResponseSchema {
    /// `hookSpecificOutput.additionalContext`, and `decision`.
    Nested,
    /// `additionalContext`, and `decision`.
    TopLevel,
    /// `additional_context`, and `followup_message`.
    SnakeCase,
}

/// The fields of a hook's response that deny a tool call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DenialSchema {
    /// `permissionDecision` in `hookSpecificOutput`.
    Nested,
    /// `permissionDecision`.
    TopLevel,
    /// `decision`.
    Decision,
}

/// The layout of an MCP server's entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServerSchema {
    /// JSON, with `command` and `args` under `mcpServers`.
    Json,
    /// JSON, with the program and its arguments in `command` under `mcp`.
    CommandArray,
    Toml,
}

/// How a background hook passes a notification to an idle agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WakeMethod {
    /// It prints the notification to stderr, and exits 2.
    ExitCode,
    /// It runs `codex queue`.
    CodexQueue,
    /// It responds as to a blocked stop, and the plugin submits the notification.
    Plugin,
}

impl WakeMethod {
    /// Whether a wake during a turn would start another turn, for messages that a hook announces.
    pub fn submits_prompt(self) -> bool {
        self != Self::ExitCode
    }
}

/// How an MCP server receives the agent's environment variables and project directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EnvironmentMode {
    /// It inherits both.
    Inherited,
    /// It receives the variables that `env_vars` lists.
    Listed,
    /// It receives the expansions of `${...}` in its entry.
    Interpolated,
}

/// The hooks whose command must exit 0 even if agentpost is not installed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitGuard {
    Never,
    BeforeEdit,
    Always,
}

/// A hooks file in the main git checkout that the harness also reads when started elsewhere.
#[derive(Debug)]
pub struct SharedHooks {
    pub file: &'static str,
    /// Whether it is read only at the top of the checkout, and not in each project directory.
    pub is_top_level: bool,
}

#[derive(Debug)]
pub struct Profile {
    pub events: &'static [(&'static str, EventKind)],
    pub hook_schema: HookSchema,
    pub response_schema: ResponseSchema,
    pub denial_schema: DenialSchema,
    /// The tools that change files, by their names in events.
    pub edit_tools: &'static [&'static str],
    /// The event that warns about an edit. Not every harness accepts context before a tool runs.
    pub edit_warning_event: &'static str,
    /// The number of units of a hook's `timeout` in one second.
    pub timeout_units_per_second: u64,
    /// The limit on added context, well below the harness's own.
    pub max_context_bytes: usize,
    pub wake_method: Option<WakeMethod>,
    /// The variable that contains the project directory, regardless of the working directory.
    project_variable: Option<&'static str>,
    pub hooks_file: &'static str,
    pub shared_hooks: Option<SharedHooks>,
    /// Whether it ignores a `hooks_file` in a subdirectory of a git checkout.
    pub reads_only_top_level_hooks: bool,
    /// Whether hooks run in PowerShell on Windows.
    pub uses_powershell: bool,
    pub exit_guard: ExitGuard,
    /// Lists in `hooks_file`, by their key path, and the items that they must contain.
    pub required_items: &'static [(&'static [&'static str], &'static [&'static str])],
    /// The key path of the list in `hooks_file` of the directories that the sandbox may write.
    pub sandbox_list: Option<&'static [&'static str]>,
    pub mcp_file: &'static str,
    /// The file that the harness reads only if `mcp_file` does not exist.
    pub fallback_mcp_file: Option<&'static str>,
    pub server_schema: ServerSchema,
    pub environment_mode: EnvironmentMode,
    pub skill_file: &'static str,
    /// What the user must do after `setup`.
    pub next_step: &'static str,
}

const COMMON_SKILL_FILE: &str = ".agents/skills/agentpost/SKILL.md";

const CLAUDE: Profile = Profile {
    events: &[
        ("SessionStart", EventKind::Start),
        ("UserPromptSubmit", EventKind::BeforeModel),
        ("PreToolUse", EventKind::BeforeEdit),
        ("PostToolUse", EventKind::BeforeModel),
        ("PostToolUseFailure", EventKind::BeforeModel),
        ("Stop", EventKind::Stop),
    ],
    hook_schema: HookSchema::Grouped,
    response_schema: ResponseSchema::Nested,
    denial_schema: DenialSchema::Nested,
    edit_tools: &["Edit", "Write", "NotebookEdit"],
    edit_warning_event: "PreToolUse",
    timeout_units_per_second: 1,
    max_context_bytes: 8000,
    wake_method: Some(WakeMethod::ExitCode),
    project_variable: Some("CLAUDE_PROJECT_DIR"),
    hooks_file: ".claude/settings.json",
    shared_hooks: Some(SharedHooks { file: ".claude/settings.local.json", is_top_level: true }),
    reads_only_top_level_hooks: false,
    uses_powershell: false,
    // Copilot CLI also runs these hooks.
    exit_guard: ExitGuard::BeforeEdit,
    // `claude -p` cannot prompt. The shell command is excluded, because `poll --exec` runs any
    // program.
    required_items: &[(&["permissions", "allow"], &["mcp__agentpost"])],
    sandbox_list: Some(&["sandbox", "filesystem", "allowWrite"]),
    mcp_file: ".mcp.json",
    fallback_mcp_file: None,
    server_schema: ServerSchema::Json,
    environment_mode: EnvironmentMode::Inherited,
    skill_file: ".claude/skills/agentpost/SKILL.md",
    next_step: "start Claude Code here, trust the directory, and approve the agentpost MCP server",
};

const CODEX: Profile = Profile {
    events: &[
        ("SessionStart", EventKind::Start),
        ("UserPromptSubmit", EventKind::BeforeModel),
        ("PreToolUse", EventKind::BeforeEdit),
        ("PostToolUse", EventKind::BeforeModel),
        ("Stop", EventKind::Stop),
    ],
    edit_tools: &["apply_patch"],
    // Its limit is 2,500 tokens, and non-English text needs more tokens per byte.
    max_context_bytes: 6000,
    wake_method: Some(WakeMethod::CodexQueue),
    project_variable: None,
    hooks_file: ".codex/hooks.json",
    shared_hooks: Some(SharedHooks { file: ".codex/hooks.json", is_top_level: false }),
    exit_guard: ExitGuard::Never,
    required_items: &[],
    sandbox_list: None,
    mcp_file: ".codex/config.toml",
    server_schema: ServerSchema::Toml,
    environment_mode: EnvironmentMode::Listed,
    skill_file: COMMON_SKILL_FILE,
    next_step: "start Codex here, trust the directory, and approve the new hooks in /hooks",
    ..CLAUDE
};

const GEMINI: Profile = Profile {
    events: &[
        ("SessionStart", EventKind::StartOrClear),
        ("BeforeAgent", EventKind::BeforeModel),
        ("BeforeTool", EventKind::BeforeEdit),
        ("AfterTool", EventKind::ToolResult),
        ("PreCompress", EventKind::CompactionCheck),
        ("AfterAgent", EventKind::Stop),
    ],
    hook_schema: HookSchema::Grouped,
    response_schema: ResponseSchema::Nested,
    denial_schema: DenialSchema::Decision,
    edit_tools: &["write_file", "replace"],
    edit_warning_event: "AfterTool",
    timeout_units_per_second: 1000,
    max_context_bytes: 8000,
    wake_method: None,
    project_variable: Some("GEMINI_PROJECT_DIR"),
    hooks_file: ".gemini/settings.json",
    shared_hooks: None,
    reads_only_top_level_hooks: false,
    uses_powershell: true,
    exit_guard: ExitGuard::Always,
    // In GitHub Actions it passes on no other variables.
    required_items: &[(
        &["security", "environmentVariableRedaction", "allowed"],
        &[AGENT_VARIABLE, ROOT_VARIABLE],
    )],
    sandbox_list: None,
    mcp_file: ".gemini/settings.json",
    fallback_mcp_file: None,
    server_schema: ServerSchema::Json,
    environment_mode: EnvironmentMode::Inherited,
    skill_file: COMMON_SKILL_FILE,
    next_step: "start Gemini CLI here, and trust the directory",
};

const CURSOR: Profile = Profile {
    events: &[
        ("sessionStart", EventKind::Start),
        ("postToolUse", EventKind::BeforeModel),
        ("preCompact", EventKind::Compaction),
        ("stop", EventKind::Stop),
    ],
    hook_schema: HookSchema::Flat,
    response_schema: ResponseSchema::SnakeCase,
    denial_schema: DenialSchema::TopLevel,
    // Its `preToolUse` must allow or deny, and an `allow` could skip the user's own approval.
    edit_tools: &[],
    edit_warning_event: "postToolUse",
    timeout_units_per_second: 1,
    max_context_bytes: 8000,
    wake_method: None,
    project_variable: Some("CURSOR_PROJECT_DIR"),
    hooks_file: ".cursor/hooks.json",
    shared_hooks: None,
    reads_only_top_level_hooks: false,
    uses_powershell: true,
    exit_guard: ExitGuard::Never,
    required_items: &[],
    sandbox_list: None,
    mcp_file: ".cursor/mcp.json",
    fallback_mcp_file: None,
    server_schema: ServerSchema::Json,
    environment_mode: EnvironmentMode::Interpolated,
    skill_file: COMMON_SKILL_FILE,
    next_step: "open this directory in Cursor, and enable the agentpost MCP server",
};

const COPILOT: Profile = Profile {
    // With these names, its events have the same fields as those of Claude Code.
    events: &[
        ("SessionStart", EventKind::Start),
        ("UserPromptSubmit", EventKind::BeforeModel),
        ("PreToolUse", EventKind::BeforeEdit),
        ("PostToolUse", EventKind::BeforeModel),
        ("PostToolUseFailure", EventKind::BeforeModel),
        ("PreCompact", EventKind::Compaction),
        ("Stop", EventKind::Stop),
    ],
    response_schema: ResponseSchema::TopLevel,
    edit_tools: &["Edit", "Write"],
    edit_warning_event: "PreToolUse",
    project_variable: Some("COPILOT_PROJECT_DIR"),
    hooks_file: ".github/hooks/agentpost.json",
    reads_only_top_level_hooks: true,
    // It denies a tool call whose hook fails.
    exit_guard: ExitGuard::BeforeEdit,
    mcp_file: ".mcp.json",
    fallback_mcp_file: Some(".github/mcp.json"),
    environment_mode: EnvironmentMode::Inherited,
    next_step: "start Copilot CLI here, and trust the directory",
    ..CURSOR
};

const OPENCODE: Profile = Profile {
    // The plugin defines these names.
    events: &[
        ("SessionStart", EventKind::Start),
        ("UserPromptSubmit", EventKind::Prompt),
        ("PreToolUse", EventKind::BeforeEdit),
        ("PostToolUse", EventKind::BeforeModel),
        ("PostCompact", EventKind::Compaction),
        ("Stop", EventKind::Stop),
        ("NotificationFailure", EventKind::NotificationFailure),
    ],
    hook_schema: HookSchema::Plugin,
    edit_tools: &["edit", "write", "apply_patch"],
    edit_warning_event: "PostToolUse",
    timeout_units_per_second: 1000,
    wake_method: Some(WakeMethod::Plugin),
    project_variable: None,
    hooks_file: ".opencode/plugins/agentpost.ts",
    reads_only_top_level_hooks: false,
    uses_powershell: false,
    mcp_file: ".opencode/opencode.json",
    fallback_mcp_file: None,
    server_schema: ServerSchema::CommandArray,
    next_step: "start OpenCode here",
    ..COPILOT
};

impl Harness {
    pub fn profile(self) -> &'static Profile {
        match self {
            Self::Claude => &CLAUDE,
            Self::Codex => &CODEX,
            Self::Gemini => &GEMINI,
            Self::Cursor => &CURSOR,
            Self::Copilot => &COPILOT,
            Self::OpenCode => &OPENCODE,
        }
    }
}

impl Profile {
    pub fn project_directory(&self) -> Option<PathBuf> {
        env::var_os(self.project_variable?).map(PathBuf::from)
    }

    pub fn classify_event(&self, event_name: &str) -> Option<EventKind> {
        self.events.iter().find(|(name, _)| *name == event_name).map(|(_, kind)| *kind)
    }
}
