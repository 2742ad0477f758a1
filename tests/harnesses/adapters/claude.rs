//! Claude Code.

use serde_json::json;

use super::{Adapter, DUMMY_KEY};
use crate::isolation::write_home_file;
use crate::model::{ToolCall, anthropic};
use crate::project::{MAIN_CHECKOUT, WORKTREE};

pub const ADAPTER: Adapter = Adapter {
    name: "claude",
    api: &anthropic::API,
    write_user_settings,
    environment: &[
        ("ANTHROPIC_API_KEY", DUMMY_KEY),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        // The request for a suggestion has tools, like a step of the conversation.
        ("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION", "false"),
    ],
    base_url_variable: Some("ANTHROPIC_BASE_URL"),
    headless_arguments: &["--print", "start"],
    allow_shell_arguments: &["--allowedTools", "Bash"],
    allow_edit_arguments: &["--permission-mode", "acceptEdits"],
    has_default_sandbox: false,
    ready_text: "❯",
    build_shell_call: |command| ToolCall::new("Bash", json!({ "command": command })),
    build_write_call: |path, line| {
        ToolCall::new("Write", json!({ "file_path": path, "content": line }))
    },
    build_replace_calls: |path, old, new| {
        let edit = json!({ "file_path": path, "old_string": old, "new_string": new });
        vec![ToolCall::new("Read", json!({ "file_path": path })), ToolCall::new("Edit", edit)]
    },
    build_mcp_call: |name, arguments| ToolCall::new(format!("mcp__agentpost__{name}"), arguments),
};

fn write_user_settings(_base_url: &str) {
    let approvals =
        json!({ "hasTrustDialogAccepted": true, "enabledMcpjsonServers": ["agentpost"] });
    let state = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": { "approved": [DUMMY_KEY] },
        "projects": { MAIN_CHECKOUT: approvals, WORKTREE: approvals },
    });
    write_home_file(".claude.json", state);
}
