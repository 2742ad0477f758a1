//! `hook claude --wake`

use std::fs::{self, File};
use std::process::{self, Child, Stdio};

use serde_json::json;

use super::events::{CLAUDE, CURSOR, GEMINI, run_with_event};
use crate::support::{RunOutput, TestEnv, merge_fields, wait_until};

/// Starts a waiter and returns once it has registered in the session state.
pub fn start_default_waiter(env: &TestEnv) -> Child {
    start_waiter(env, "one", "")
}

fn start_waiter(env: &TestEnv, session_id: &str, claude_pid: &str) -> Child {
    let read_state = || -> Vec<_> {
        let names = env.list_names("bob/.work").into_iter().filter(|name| name.ends_with(".heard"));
        names.map(|name| fs::read(env.path("bob/.work").join(name)).ok()).collect()
    };
    let before = read_state();
    let event = merge_fields(CLAUDE.build_event(env, "Stop"), json!({ "session_id": session_id }));
    let event = env.write("event.json", event.to_string());
    let mut command = env.command(&["hook", "claude", "--as", "bob", "--wake"]);
    command.env("CLAUDE_PID", claude_pid).stdin(File::open(event).unwrap());
    let child = command.spawn().unwrap();
    wait_until("the waiter registers", || read_state() != before);
    child
}

#[test]
fn latest_waiter_wakes_agent_for_new_message() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.send("ann", "bob", "Known");
    CLAUDE.read_context(&env, "PostToolUse");
    let (earlier, later) = (start_default_waiter(&env), start_default_waiter(&env));
    env.send("ann", "bob", "Fresh");

    assert_eq!(RunOutput::wait_for(earlier).assert_ok().stderr, "");
    let output =
        RunOutput::wait_for(later).assert_exit(2).assert_stderr_has("1 new message for bob");
    assert!(!output.to_string().contains("Fresh"));
    assert_eq!(env.poll_texts("bob"), ["Known", "Fresh"]);
}

#[test]
fn waiter_never_exits_2_on_blocking_events() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.send("ann", "bob", "Fresh");
    for (harness, event) in [
        ("gemini", GEMINI.build_event(&env, "AfterAgent")),
        ("claude", CURSOR.build_event(&env, "Stop")),
        ("claude", CLAUDE.build_event(&env, "UserPromptSubmit")),
    ] {
        let arguments = ["hook", harness, "--as", "bob", "--wake"];
        assert_eq!(env.run_with_stdin(&arguments, event.to_string()).assert_ok().stdout, "{}\n");
    }
}

#[test]
fn waiter_replaces_earlier_session_of_same_process() {
    let (env, pid) = (TestEnv::with_agents(&["ann", "bob"]), process::id().to_string());
    let (earlier, later) = (start_waiter(&env, "one", &pid), start_waiter(&env, "two", &pid));
    env.send("ann", "bob", "Fresh");
    assert_eq!(RunOutput::wait_for(earlier).assert_ok().stderr, "");
    RunOutput::wait_for(later).assert_exit(2).assert_stderr_has("1 new message for bob");
}

#[test]
fn waiter_exits_when_claude_is_killed() {
    let env = TestEnv::with_agents(&["bob"]);
    let mut claude = env.external_command("cat").stdin(Stdio::piped()).spawn().unwrap();
    let mut waiter = start_waiter(&env, "one", &claude.id().to_string());
    claude.kill().unwrap();
    claude.wait().unwrap();
    wait_until("the waiter exits", || waiter.try_wait().unwrap().is_some());
    RunOutput::wait_for(waiter).assert_ok();
}

#[test]
fn headless_claude_gets_poll_tool_hint_and_no_waiter() {
    for (name, value) in
        [("CLAUDE_CODE_SESSION_ATTENDED", "0"), ("CLAUDE_CODE_ENTRYPOINT", "sdk-cli")]
    {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        env.send("ann", "bob", "Fresh");
        let event = CLAUDE.build_event(&env, "Stop");
        let run_hook =
            |line| run_with_event(env.command_from_line(line).env(name, value), &event).assert_ok();
        assert_eq!(run_hook("hook claude --as bob --wake").stdout, "{}\n");
        run_hook("hook claude --as bob").assert_stdout_has("MCP tool `poll`");
    }
}
