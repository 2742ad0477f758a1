//! GitHub Copilot CLI.

use serde_json::json;

use super::{Adapter, DUMMY_KEY};
use crate::isolation::write_home_file;
use crate::model::{ToolCall, anthropic};
use crate::project::{MAIN_CHECKOUT, WORKTREE};

pub const ADAPTER: Adapter = Adapter {
    name: "copilot",
    api: &anthropic::API,
    write_user_settings,
    environment: &[
        ("COPILOT_OFFLINE", "true"),
        ("COPILOT_MODEL", "claude-sonnet-4.5"),
        ("COPILOT_PROVIDER_TYPE", "anthropic"),
        ("COPILOT_PROVIDER_API_KEY", DUMMY_KEY),
    ],
    base_url_variable: Some("COPILOT_PROVIDER_BASE_URL"),
    headless_arguments: &["--prompt", "start", "--allow-tool", "agentpost"],
    allow_shell_arguments: &["--allow-tool", "shell", "--allow-all-paths"],
    allow_edit_arguments: &["--allow-tool", "write"],
    has_default_sandbox: false,
    ready_text: "/ commands",
    build_shell_call: |command| {
        ToolCall::new("bash", json!({ "command": command, "description": "test" }))
    },
    build_write_call: |path, line| {
        ToolCall::new("create", json!({ "path": path, "file_text": line }))
    },
    build_replace_calls: |path, old, new| {
        vec![ToolCall::new("edit", json!({ "path": path, "old_str": old, "new_str": new }))]
    },
    build_mcp_call: |name, arguments| ToolCall::new(format!("agentpost-{name}"), arguments),
};

fn write_user_settings(_base_url: &str) {
    write_home_file(".copilot/config.json", json!({ "trustedFolders": [MAIN_CHECKOUT, WORKTREE] }));
}
