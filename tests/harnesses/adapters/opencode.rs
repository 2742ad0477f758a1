//! OpenCode.

use serde_json::json;

use super::{Adapter, DUMMY_KEY};
use crate::isolation::write_home_file;
use crate::model::{ToolCall, anthropic};

pub const ADAPTER: Adapter = Adapter {
    name: "opencode",
    api: &anthropic::API,
    write_user_settings,
    environment: &[
        ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        // It installs its plugin SDK with npm at startup, and would retry for over a minute.
        ("npm_config_offline", "true"),
    ],
    base_url_variable: None,
    headless_arguments: &["run", "start"],
    allow_shell_arguments: &[],
    allow_edit_arguments: &[],
    has_default_sandbox: false,
    ready_text: "commands",
    build_shell_call: |command| {
        ToolCall::new("bash", json!({ "command": command, "description": "test" }))
    },
    build_write_call: |path, line| {
        ToolCall::new("write", json!({ "filePath": path, "content": line }))
    },
    build_replace_calls: |path, old, new| {
        vec![ToolCall::new("edit", json!({ "filePath": path, "oldString": old, "newString": new }))]
    },
    build_mcp_call: |name, arguments| ToolCall::new(format!("agentpost_{name}"), arguments),
};

fn write_user_settings(base_url: &str) {
    let options = json!({ "baseURL": format!("{base_url}/v1"), "apiKey": DUMMY_KEY });
    let settings = json!({
        "autoupdate": false,
        "model": "anthropic/claude-sonnet-4-6",
        // It offers `apply_patch` only to a model with such a name.
        "provider": { "anthropic": { "options": options, "models": { "gpt-5.2": {} } } },
        "permission": { "external_directory": "allow" },
    });
    write_home_file(".config/opencode/opencode.json", settings);
}
