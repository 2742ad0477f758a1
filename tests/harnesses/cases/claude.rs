//! The tests of Claude Code.

use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use super::wake;
use crate::adapters::claude::ADAPTER;
use crate::isolation::write_home_file;
use crate::model::Response;
use crate::process::{find_agentpost_processes, wait_until};
use crate::project::{MAIN_CHECKOUT, Project, ROOT, SUBDIRECTORY, WORKTREE};
use crate::session::Session;
use crate::terminal::Terminal;

declare_harness_tests!(
    warning_grants_no_permission,
    headless_run_can_poll_with_default_permissions,
    headless_run_exits_with_wake_hook,
    wakes_idle_agent,
    wake_hook_is_replaced_after_clear_and_exits_with_harness,
    announces_message_in_subdirectory,
    sandbox_can_write_root_after_setup_in_worktree,
    sandbox_error_names_the_fix,
);

fn headless_run_can_poll_with_default_permissions(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    let mut command = project.build_interactive_command(MAIN_CHECKOUT);
    let mut session = Session::spawn(project, command.args(ADAPTER.headless_arguments));
    project.send_message("worker", "before-stop");
    let request = session.respond(Response::Text("finished"));
    request.assert_contains("MCP tool `poll` prints them").assert_count("before-stop", 0);
    session.call_mcp_tool("poll", json!({})).assert_contains("before-stop");
    // The hook after `poll` quotes the message too, so only a send proves that tools are allowed.
    session.call_mcp_tool("send", json!({ "to": "lead", "text": "mcp" }));
    assert_eq!(project.read_inbox("lead"), ["worker: mcp"]);
    session.finish();
}

fn headless_run_exits_with_wake_hook(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker --wake");
    Session::start(project, MAIN_CHECKOUT).finish();
}

fn wakes_idle_agent(project: &Project) {
    wake::run_setup(project);
    let terminal = Terminal::spawn(project, &project.build_interactive_command(MAIN_CHECKOUT));
    wake::assert_wakes_within_budget(project, &terminal);
}

fn wake_hook_is_replaced_after_clear_and_exits_with_harness(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker --wake");
    let terminal = Terminal::spawn(project, &project.build_interactive_command(MAIN_CHECKOUT));
    terminal.run_turn("first-prompt", "first-response");
    let first_id = wake::wait_for_waiter(None);
    terminal.clear_conversation("first-response");
    terminal.run_turn("second-prompt", "second-response");
    let second_id = wake::wait_for_waiter(Some(first_id));

    project.send_message("worker", "while-idle");
    let request = terminal.wait_for_request();
    request.assert_count(NOTIFICATION, 1);
    request.respond(Response::Text("third-response"));
    wake::wait_for_waiter(Some(second_id));

    kill_process(Pid::from_raw(terminal.get_process_id()).unwrap(), Signal::KILL).unwrap();
    wait_until("the wake hook to exit", || find_agentpost_processes("--wake").is_empty());
}

fn announces_message_in_subdirectory(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    project.send_message("worker", "before-start");
    let session = Session::start(project, SUBDIRECTORY);
    session.request.assert_count("before-start", 1);
    assert_worker_sends(project, session);
}

fn sandbox_can_write_root_after_setup_in_worktree(project: &Project) {
    project.add_worktree();
    project.run_setup(WORKTREE, "--as worker");
    let mut session = Session::spawn(project, &mut build_sandboxed_command(project));
    let request = session.run_shell(&format!("touch {MAIN_CHECKOUT}/file"));
    request.assert_contains("file': Read-only file system");
    assert_worker_sends(project, session);
}

fn sandbox_error_names_the_fix(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    project.add_worktree();
    let mut session = Session::spawn(project, &mut build_sandboxed_command(project));
    session.run_shell("agentpost send --as worker --to lead denied").assert_contains(SANDBOX_HINT);
    session.finish();
    let mut command = build_sandboxed_command(project);
    assert_worker_sends(project, Session::spawn(project, command.args(["--add-dir", ROOT])));
}

fn build_sandboxed_command(project: &Project) -> Command {
    let sandbox = json!({ "enabled": true, "failIfUnavailable": true });
    write_home_file(".claude/settings.json", json!({ "sandbox": sandbox }));
    project.build_headless_command(WORKTREE)
}
