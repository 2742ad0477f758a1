//! The tests of Gemini CLI.

use std::fs;

use serde_json::{Value, json};

use crate::adapters::gemini::ADAPTER;
use crate::model::{Response, UNPAIRED_SURROGATE};
use crate::project::{MAIN_CHECKOUT, Project};
use crate::session::Session;
use crate::terminal::Terminal;

declare_harness_tests!(
    mcp_tools_accept_irregular_arguments,
    announces_message_again_after_subagent,
    announces_message_again_after_clear,
    keeps_name_in_github_actions,
    redacted_name_error_names_the_fix,
);

const GITHUB_ENVIRONMENT: [(&str, &str); 2] =
    [("GITHUB_SHA", "0000"), ("AGENTPOST_AGENT", "worker")];

fn mcp_tools_accept_irregular_arguments(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    let mut session = Session::start(project, MAIN_CHECKOUT);
    assert!(session.request.body["tools"].to_string().contains("wait_for_previous"));
    session.call_mcp_tool("send", json!({ "to": "lead", "text": "a", "wait_for_previous": true }));
    session.call_mcp_tool("send", json!({ "to": "lead", "text": "b", "wait_for_previous": false }));
    let text = format!("c {UNPAIRED_SURROGATE}");
    session.call_mcp_tool("send", json!({ "to": "lead", "text": text }));
    assert_eq!(project.read_inbox("lead"), ["worker: a", "worker: b", "worker: c \u{fffd}"]);
    session.finish();
}

/// The subagent's events have the parent's session id, so it gets the parent's announcements.
fn announces_message_again_after_subagent(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    let mut session = Session::start(project, MAIN_CHECKOUT);
    let task = json!({ "agent_name": "generalist", "prompt": "subtask" });
    session.call_tool("invoke_agent", task).assert_contains("complete_task");
    project.send_message("worker", "during-subagent");
    session.call_tool("list_directory", json!({ "dir_path": "." }));
    let request = session.call_tool("complete_task", json!({ "result": { "response": "done" } }));
    request.assert_count("complete_task", 0).assert_count("during-subagent", 1);
    session.finish();
}

fn announces_message_again_after_clear(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    project.send_message("worker", "before-start");
    let terminal = Terminal::spawn(project, &project.build_interactive_command(MAIN_CHECKOUT));
    terminal.run_turn("first-prompt", "first-response").assert_count("before-start", 1);
    terminal.clear_conversation("first-response");
    let request = terminal.submit_prompt("second-prompt");
    request.assert_count("first-prompt", 0);
    request.assert_count("before-start", 1).assert_count("agent's name is worker", 1);
    request.respond(Response::Text("second-response"));
}

fn keeps_name_in_github_actions(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as lead");
    project.send_message("lead", "only-for-lead");
    project.send_message("worker", "only-for-worker");
    let mut command = project.build_headless_command(MAIN_CHECKOUT);
    let mut session = Session::spawn(project, command.envs(GITHUB_ENVIRONMENT));
    session.request.assert_count("only-for-worker", 1).assert_count("only-for-lead", 0);
    session.call_mcp_tool("send", json!({ "to": "lead", "text": "mcp" }));
    session.run_shell("agentpost send --to lead shell");
    let expected = ["worker: mcp", "worker: only-for-lead", "worker: shell"];
    assert_eq!(project.read_inbox("lead"), expected);
    session.finish();
}

fn redacted_name_error_names_the_fix(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as lead");
    let path = format!("{MAIN_CHECKOUT}/.gemini/settings.json");
    let mut settings: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    settings.as_object_mut().unwrap().remove("security").unwrap();
    fs::write(path, settings.to_string()).unwrap();
    project.send_message("lead", "only-for-lead");

    let mut command = project.build_headless_command(MAIN_CHECKOUT);
    let mut session = Session::spawn(project, command.envs(GITHUB_ENVIRONMENT));
    let request = session.call_mcp_tool("send", json!({ "to": "worker", "text": "mcp" }));
    request.assert_contains("run `agentpost setup gemini` again").assert_count("only-for-lead", 0);
    assert!(project.read_inbox("worker").is_empty());
    session.finish();
}
