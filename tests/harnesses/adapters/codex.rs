//! Codex CLI.

use serde_json::json;

use super::{Adapter, DUMMY_KEY};
use crate::isolation::write_home_file;
use crate::model::{ToolCall, openai_responses};
use crate::project::MAIN_CHECKOUT;

pub const ADAPTER: Adapter = Adapter {
    name: "codex",
    api: &openai_responses::API,
    write_user_settings,
    environment: &[("MODEL_API_KEY", DUMMY_KEY)],
    base_url_variable: None,
    headless_arguments: &["exec", "--dangerously-bypass-hook-trust", "start"],
    // A trusted project's commands run in the sandbox without approval.
    allow_shell_arguments: &[],
    allow_edit_arguments: &[],
    has_default_sandbox: true,
    ready_text: "Ask Codex",
    build_shell_call: |command| {
        // After `yield_time_ms` the tool returns while the command still runs.
        ToolCall::new("exec_command", json!({ "cmd": command, "yield_time_ms": 30_000 }))
    },
    build_write_call: |path, line| {
        let patch = format!("*** Begin Patch\n*** Add File: {path}\n+{line}\n*** End Patch\n");
        ToolCall::new("apply_patch", json!(patch))
    },
    build_replace_calls: |path, old, new| {
        let hunk = format!("*** Update File: {path}\n@@\n-{old}\n+{new}");
        vec![ToolCall::new(
            "apply_patch",
            json!(format!("*** Begin Patch\n{hunk}\n*** End Patch\n")),
        )]
    },
    build_mcp_call: |name, arguments| ToolCall {
        namespace: Some("mcp__agentpost"),
        ..ToolCall::new(name, arguments)
    },
};

fn write_user_settings(base_url: &str) {
    let config = format!(
        r#"
        model_provider = "scripted"
        check_for_update_on_startup = false
        analytics.enabled = false

        [model_providers.scripted]
        name = "scripted"
        base_url = "{base_url}/v1"
        env_key = "MODEL_API_KEY"

        [projects."{MAIN_CHECKOUT}"]
        trust_level = "trusted"
        "#
    );
    write_home_file(".codex/config.toml", config);
    let daemon_settings = json!({ "updater": { "autoUpdateEnabled": false } });
    write_home_file(".codex/app-server-daemon/settings.json", daemon_settings);
}
