//! Gemini CLI.

use serde_json::json;

use super::{Adapter, DUMMY_KEY};
use crate::isolation::write_home_file;
use crate::model::{ToolCall, gemini};
use crate::project::{MAIN_CHECKOUT, WORKTREE};

pub const ADAPTER: Adapter = Adapter {
    name: "gemini",
    api: &gemini::API,
    write_user_settings,
    environment: &[("GEMINI_API_KEY", DUMMY_KEY)],
    base_url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
    headless_arguments: &["--prompt", "start"],
    allow_shell_arguments: &["--approval-mode", "yolo"],
    allow_edit_arguments: &[],
    has_default_sandbox: false,
    ready_text: "Type your message",
    build_shell_call: |command| ToolCall::new("run_shell_command", json!({ "command": command })),
    build_write_call: |path, line| {
        ToolCall::new("write_file", json!({ "file_path": path, "content": line }))
    },
    build_replace_calls: |path, old, new| {
        let edit = json!({ "file_path": path, "instruction": "test", "old_string": old, "new_string": new });
        vec![ToolCall::new("replace", edit)]
    },
    build_mcp_call: |name, arguments| ToolCall::new(format!("mcp_agentpost_{name}"), arguments),
};

fn write_user_settings(_base_url: &str) {
    let settings = json!({
        "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
        // Without a fixed model, each prompt is first sent to a routing model.
        "model": { "name": "gemini-2.5-pro" },
        "privacy": { "usageStatisticsEnabled": false },
        "security": { "auth": { "selectedType": "gemini-api-key" } },
    });
    write_home_file(".gemini/settings.json", settings);
    let trust = json!({ MAIN_CHECKOUT: "TRUST_FOLDER", WORKTREE: "TRUST_FOLDER" });
    write_home_file(".gemini/trustedFolders.json", trust);
}
