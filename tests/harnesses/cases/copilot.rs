//! The tests of GitHub Copilot CLI.

use serde_json::json;

use crate::adapters::copilot::ADAPTER;
use crate::model::Response;
use crate::project::{MAIN_CHECKOUT, Project, SUBDIRECTORY};
use crate::session::Session;

declare_harness_tests!(
    denies_patch_that_moves_to_reserved_path,
    warning_grants_no_permission,
    claude_hooks_neither_repeat_nor_hide_messages,
    claude_hooks_allow_edits_without_agentpost,
    subagent_gets_no_messages
);

/// Copilot CLI also runs them, and would wait for the wake hook at the end of each turn.
fn claude_hooks_neither_repeat_nor_hide_messages(project: &Project) {
    project.run_agentpost(MAIN_CHECKOUT, "setup claude --as worker --wake");
    announces_messages_during_turn(project);
}

fn claude_hooks_allow_edits_without_agentpost(project: &Project) {
    project.run_agentpost(MAIN_CHECKOUT, "setup claude --as worker");
    runs_without_agentpost_installed(project);
}

fn subagent_gets_no_messages(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    let mut session = Session::start(project, SUBDIRECTORY);
    session.request.assert_contains("<name>agentpost</name>");
    project.send_message("worker", "for-parent");
    let task = json!({ "agent_type": "general-purpose", "name": "a", "description": "a", "prompt": "subtask" });
    session.call_tool("task", task).assert_count("for-parent", 0);
    session.run_shell("true").assert_count("for-parent", 0);
    session.respond(Response::Text("subtask-result")).assert_count("for-parent", 1);
    assert_worker_sends(project, session);
}

fn denies_patch_that_moves_to_reserved_path(project: &Project) {
    assert_patch_is_denied(project, &["--model", "gpt-5.2"], |patch| json!({ "input": patch }));
}
