//! How to run each harness without an account.

pub mod claude;
pub mod codex;
pub mod copilot;
pub mod gemini;
pub mod opencode;

use serde_json::Value;

use crate::model::{Api, ToolCall};

const DUMMY_KEY: &str = "dummy-key";

pub struct Adapter {
    /// The program, and the argument of `agentpost setup`.
    pub name: &'static str,
    pub api: &'static Api,
    /// Takes the model's base URL. Grants the approvals that `setup` leaves to the user.
    pub write_user_settings: fn(&str),
    pub environment: &'static [(&'static str, &'static str)],
    pub base_url_variable: Option<&'static str>,
    /// The arguments that run one prompt without a terminal.
    pub headless_arguments: &'static [&'static str],
    /// The arguments that approve shell commands.
    pub allow_shell_arguments: &'static [&'static str],
    /// The further arguments that approve edits.
    pub allow_edit_arguments: &'static [&'static str],
    /// Whether shell commands can write only below the working directory by default.
    pub has_default_sandbox: bool,
    /// Text on the screen when the interactive program accepts input.
    pub ready_text: &'static str,
    pub build_shell_call: fn(&str) -> ToolCall,
    /// Takes an absolute path, and the one line of the file to create there.
    pub build_write_call: fn(&str, &str) -> ToolCall,
    /// Takes an absolute path, a line of that file, and its replacement.
    pub build_replace_calls: fn(&str, &str, &str) -> Vec<ToolCall>,
    /// Takes the name of one of agentpost's MCP tools, and its arguments.
    pub build_mcp_call: fn(&str, Value) -> ToolCall,
}
