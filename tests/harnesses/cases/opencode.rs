//! The tests of OpenCode.

use serde_json::json;

use super::wake;
use crate::adapters::opencode::ADAPTER;
use crate::model::Response;
use crate::project::{MAIN_CHECKOUT, Project, SUBDIRECTORY};
use crate::session::Session;
use crate::terminal::Terminal;

declare_harness_tests!(
    denies_patch_that_moves_to_reserved_path,
    wakes_idle_agent,
    headless_run_keeps_plan_mode_and_exits_with_wake_hook,
    blocks_three_stops_per_turn_at_most,
    subagent_gets_no_messages,
    announces_again_after_compaction,
);

fn wakes_idle_agent(project: &Project) {
    wake::run_setup(project);
    let terminal = Terminal::spawn(project, &project.build_interactive_command(MAIN_CHECKOUT));
    wake::assert_wakes_within_budget(project, &terminal).assert_count("while-idle", 0);
}

fn headless_run_keeps_plan_mode_and_exits_with_wake_hook(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker --wake");
    let mut command = project.build_headless_command(MAIN_CHECKOUT);
    let mut session = Session::spawn(project, command.args(["--agent", "plan"]));
    project.send_message("worker", "before-stop");
    let request = session.respond(Response::Text("finished"));
    request.assert_count(NOTIFICATION, 1).assert_count("before-stop", 0);
    request.assert_contains("Plan mode ACTIVE").assert_count("from plan to build", 0);
    session.finish();
}

fn blocks_three_stops_per_turn_at_most(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    let mut session = Session::start(project, MAIN_CHECKOUT);
    for block_count in 1..=3 {
        project.send_message("worker", "before-stop");
        session.respond(Response::Text("finished")).assert_count(NOTIFICATION, block_count);
    }
    project.send_message("worker", "before-stop");
    session.finish();
}

fn subagent_gets_no_messages(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    let mut session = Session::start(project, SUBDIRECTORY);
    session.request.assert_contains("<name>agentpost</name>");
    project.send_message("worker", "for-parent");
    let task = json!({ "subagent_type": "general", "description": "a", "prompt": "subtask" });
    session.call_tool("task", task).assert_count("for-parent", 0);
    session.run_shell("true").assert_count("for-parent", 0);
    session.respond(Response::Text("subtask-result")).assert_count("for-parent", 1);
    assert_worker_sends(project, session);
}

fn announces_again_after_compaction(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    project.send_message("worker", "before-start");
    let terminal = Terminal::spawn(project, &project.build_interactive_command(MAIN_CHECKOUT));
    terminal.run_turn("first-prompt", "first-response").assert_count("before-start", 1);
    terminal
        .submit_line("/compact", || terminal.read_screen().contains("Compaction ·").then_some(()));
    // The prompt can precede the end of the compaction, but the tool call cannot.
    let shell_call = Response::ToolCall((ADAPTER.build_shell_call)("true"));
    terminal.submit_prompt("second-prompt").respond(shell_call);
    terminal.wait_for_request().assert_count("first-prompt", 0).assert_count("before-start", 1);
}

fn denies_patch_that_moves_to_reserved_path(project: &Project) {
    assert_patch_is_denied(
        project,
        &["--model", "anthropic/gpt-5.2"],
        |patch| json!({ "patchText": patch }),
    );
}
