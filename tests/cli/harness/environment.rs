//! Harnesses that do not forward the agent's environment.

use serde_json::json;

use super::client::Client;
use super::events::{CODEX, run_with_event};
use crate::support::{RunOutput, TestEnv};

const DAEMON_PATH: &str = "/home/u/.codex/packages/app-server-daemon/releases/1/codex-path:/bin";

#[test]
fn codex_daemon_never_gets_an_inherited_or_default_name() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.send("bob", "ann", "For ann");
    for inherited in ["ann", ""] {
        let build_command = |line: &str| {
            let mut command = env.command_from_line(line);
            command.env("PATH", DAEMON_PATH).env("AGENTPOST_AGENT", inherited);
            command
        };
        for name in ["SessionStart", "PostToolUse", "Stop"] {
            let mut hook = build_command("hook codex --default-as ann");
            let output =
                run_with_event(&mut hook, &CODEX.build_event(&env, name)).assert_ok().stdout;
            assert!(!output.contains("ann"), "{output}");
            assert_eq!(output.contains("--no-daemon"), name == "SessionStart");
        }
        let mut client = Client::start(&mut build_command("mcp --default-as ann"));
        let error = client.call_expecting_error("send", json!({ "to": "bob", "text": "Hi" }));
        assert!(error.contains("--no-daemon"), "{error}");
        assert!(!client.call("status", json!({})).contains("You are"));
        RunOutput::wait_for(build_command("poll").spawn().unwrap())
            .assert_exit(2)
            .assert_stderr_has("--no-daemon");
        RunOutput::wait_for(build_command("send --to bob Hi").spawn().unwrap()).assert_exit(2);
        RunOutput::wait_for(build_command("poll --as ann").spawn().unwrap())
            .assert_ok()
            .assert_stdout_has("For ann");
    }
    assert_eq!(env.poll_texts("bob"), [""; 0]);
}

#[test]
fn codex_daemon_never_gets_an_inherited_root() {
    let env = TestEnv::with_agents(&["ann"]);
    let mut command = env.command_from_line("poll --as ann");
    command.env("PATH", DAEMON_PATH).env("AGENTPOST_ROOT", env.path(""));
    RunOutput::wait_for(command.spawn().unwrap())
        .assert_exit(2)
        .assert_stderr_has("AGENTPOST_ROOT");
}

#[cfg(target_os = "linux")]
#[test]
fn gemini_redacted_name_is_not_replaced_by_default() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let event = super::events::GEMINI.build_event(&env, "SessionStart");
    let script = "env -i PATH=$PATH GEMINI_CWD=. agentpost hook gemini --default-as ann; exit 0";
    let mut gemini = env.external_command("/bin/sh");
    gemini.args(["-c", script]).env("GITHUB_SHA", "abc");
    run_with_event(&mut gemini, &event).assert_stdout_has("name is ann");
    let run = run_with_event(gemini.env("AGENTPOST_AGENT", "bob"), &event);
    assert_eq!(run.assert_stderr_has("agentpost setup gemini").stdout, "{}\n");
}

#[test]
fn unexpanded_cursor_variables_are_unset() {
    let env = TestEnv::with_agents(&["ann"]);
    let mut command = env.command_from_line("mcp --default-as ann --project '${workspaceFolder}'");
    command.env("AGENTPOST_AGENT", "${env:AGENTPOST_AGENT}");
    command.env("AGENTPOST_ROOT", "${env:AGENTPOST_ROOT}");
    assert!(Client::start(&mut command).call("status", json!({})).starts_with("You are ann."));
}
