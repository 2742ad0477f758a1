//! The tests of Codex CLI.

use serde_json::json;

use super::wake;
use crate::adapters::codex::ADAPTER;
use crate::model::{Request, Response};
use crate::process::run_command;
use crate::project::{MAIN_CHECKOUT, Project, ROOT, SUBDIRECTORY};
use crate::session::Session;
use crate::terminal::Terminal;

declare_harness_tests!(
    denies_patch_that_moves_to_reserved_path,
    interactive_sessions_keep_their_names,
    running_daemon_error_names_the_fix,
    sandbox_error_names_the_fix,
    mcp_tools_accept_integral_float,
    wakes_idle_agent,
    headless_run_blocks_stop_and_exits_with_wake_hook,
);

/// By default the first session starts a daemon, whose environment all later sessions get.
fn interactive_sessions_keep_their_names(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "");
    project.send_message("lead", "only-for-lead");
    project.send_message("worker", "only-for-worker");
    let lead = start_interactive(project, "lead", &[]);
    trust_hooks(&lead);
    let request = lead.run_turn("lead-prompt", "lead-response");
    request.assert_count("only-for-lead", 1).assert_count("only-for-worker", 0);

    let worker = start_interactive(project, "worker", &[]);
    let request = worker.submit_prompt("worker-prompt");
    request.assert_count("only-for-worker", 1).assert_count("only-for-lead", 0);
    send_with_mcp_and_shell(&worker, &request);
    let expected = ["worker: mcp", "worker: only-for-lead", "worker: shell"];
    assert_eq!(project.read_inbox("lead"), expected);
}

fn running_daemon_error_names_the_fix(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "");
    project.send_message("lead", "only-for-lead");
    let mut command = project.build_interactive_command(MAIN_CHECKOUT);
    run_command(command.args(["app-server", "daemon", "start"]).env("AGENTPOST_AGENT", "lead"));

    let terminal = start_interactive(project, "worker", &[]);
    trust_hooks(&terminal);
    let request = send_with_mcp_and_shell(&terminal, &terminal.submit_prompt("first-prompt"));
    request.assert_count("restart it with `codex --no-daemon`", 2).assert_count("only-for-lead", 0);
    terminal.wait_for_text("agentpost is disabled");
    assert_eq!(project.read_inbox("lead"), ["worker: only-for-lead"]);

    let terminal = start_interactive(project, "worker", &["--no-daemon"]);
    send_with_mcp_and_shell(&terminal, &terminal.submit_prompt("second-prompt"));
    let expected = ["worker: mcp", "worker: only-for-lead", "worker: shell"];
    assert_eq!(project.read_inbox("lead"), expected);
}

fn sandbox_error_names_the_fix(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    let mut session = Session::start(project, SUBDIRECTORY);
    session.run_shell("agentpost send --as worker --to lead denied").assert_contains(SANDBOX_HINT);
    session.finish();
    let mut command = project.build_headless_command(SUBDIRECTORY);
    assert_worker_sends(project, Session::spawn(project, command.args(["--add-dir", ROOT])));
}

/// Codex passes `1.0` on unchanged. The JavaScript harnesses rewrite it as `1`.
fn mcp_tools_accept_integral_float(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker");
    project.send_message("worker", "before-start");
    let mut session = Session::start(project, MAIN_CHECKOUT);
    session.request.assert_count("before-start", 1);
    session.call_mcp_tool("poll", json!({ "wait_seconds": 1.0 })).assert_count("before-start", 2);
    session.finish();
}

fn wakes_idle_agent(project: &Project) {
    wake::run_setup(project);
    let terminal = start_interactive(project, "worker", &[]);
    trust_hooks(&terminal);
    wake::assert_wakes_within_budget(project, &terminal);
}

/// `codex exec` never reads its queue, so the waiter must leave the message to the `Stop` hook.
fn headless_run_blocks_stop_and_exits_with_wake_hook(project: &Project) {
    project.run_setup(MAIN_CHECKOUT, "--as worker --wake");
    let mut session = Session::start(project, MAIN_CHECKOUT);
    project.send_message("worker", "before-stop");
    session.respond(Response::Text("finished")).assert_count(NOTIFICATION, 1);
    session.finish();
}

fn start_interactive<'a>(project: &'a Project, agent: &str, arguments: &[&str]) -> Terminal<'a> {
    let mut command = project.build_interactive_command(MAIN_CHECKOUT);
    Terminal::spawn(project, command.env("AGENTPOST_AGENT", agent).args(arguments))
}

/// Uses the dialog, because `--dangerously-bypass-hook-trust` also disables the daemon.
fn trust_hooks(terminal: &Terminal) {
    terminal.wait_for_text("2. Trust all");
    terminal.press_key("2", || terminal.poll_absence("› 1. Review hooks"));
    terminal.press_key("Enter", || terminal.poll_absence("2. Trust all"));
}

/// Returns the request that has the results of both calls.
fn send_with_mcp_and_shell(terminal: &Terminal, request: &Request) -> Request {
    let mcp_call = (ADAPTER.build_mcp_call)("send", json!({ "to": "lead", "text": "mcp" }));
    request.respond(Response::ToolCall(mcp_call));
    let shell_call = (ADAPTER.build_shell_call)("agentpost send --to lead shell");
    terminal.wait_for_request().respond(Response::ToolCall(shell_call));
    terminal.wait_for_request()
}

fn denies_patch_that_moves_to_reserved_path(project: &Project) {
    assert_patch_is_denied(project, &[], |patch| json!(patch));
}
