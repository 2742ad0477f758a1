//! On any error, `hook` prints `{}` and exits 0.

use std::io::Write;
use std::process::Stdio;

use super::events::CLAUDE;
use crate::support::{RunOutput, TestEnv};

fn create_env() -> TestEnv {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.send("ann", "bob", "Hello");
    env
}

#[track_caller]
fn assert_empty_success(run: RunOutput) -> RunOutput {
    assert_eq!((run.code, run.stdout.as_str()), (Some(0), "{}\n"), "{run}");
    run
}

#[test]
fn hook_exits_0_on_invalid_arguments() {
    let env = create_env();
    for line in [
        "hook",
        "hook emacs",
        "hook claude --bogus",
        "hook claude --bogus --json",
        "hook claude --as ../x",
        "hook claude --wake --bogus",
        "--bogus hook claude",
        "--as send hook",
        "--as hook claude",
    ] {
        assert_empty_success(env.run_line(line)).assert_stderr_has("error");
    }
    env.run_line("hook --help").assert_ok().assert_stdout_has("Usage");
    for line in ["send hook --bogus", "--as hook send --bogus"] {
        assert_eq!(env.run_line(line).assert_exit(2).stdout, "");
    }
}

#[test]
fn hook_exits_0_on_invalid_input() {
    let (env, deep) = (create_env(), "[".repeat(100_000));
    for input in ["", "nonsense", "[]", "null", "{}", "{\"hook_event_name\":7}", "{\"a", &deep] {
        assert_empty_success(env.run_with_stdin(&["hook", "claude", "--as", "bob"], input));
    }
}

#[test]
fn hook_ignores_missing_identity_and_reports_invalid_one() {
    let env = create_env();
    let run_hook = |options: &[&str]| {
        let event = CLAUDE.build_event(&env, "Stop").to_string();
        assert_empty_success(env.run_with_stdin(&[&["hook", "claude"], options].concat(), event))
    };
    assert_eq!(run_hook(&[]).stderr, "");
    run_hook(&["--as", "bobb"]).assert_stderr_has("bobb");
    run_hook(&["--as", "bobb", "--wake"]).assert_stderr_has("bobb");
    run_hook(&["--as", "bob", "--root", "nowhere"]).assert_stderr_has("nowhere");
    env.write_root_file("config.toml", "[");
    run_hook(&["--as", "bob"]).assert_stderr_has("config.toml");
}

#[test]
fn hook_does_not_wait_for_stdin_eof() {
    let env = create_env();
    let run_with_open_stdin = |input: &str| {
        let mut command = env.command(&["hook", "claude", "--as", "bob"]);
        let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        stdin.write_all(input.as_bytes()).unwrap();
        RunOutput::wait_for(child)
    };
    assert_empty_success(run_with_open_stdin("{")).assert_stderr_has("no event");
    run_with_open_stdin(&CLAUDE.build_event(&env, "PostToolUse").to_string())
        .assert_ok()
        .assert_stdout_has("Hello");
}

#[test]
fn hook_accepts_unusual_valid_input() {
    let (env, output) = (create_env(), "x".repeat(500_000));
    let event = format!(
        "\u{feff}{{\r\n\"tool_response\":\"\\ud83d{output}\",\"cwd\":null,\"workspace_roots\":null,\
         \"hook_event_name\":\"PostToolUse\"}}"
    );
    env.run_with_stdin(&["hook", "claude", "--as", "bob"], event)
        .assert_ok()
        .assert_stdout_has("Hello");
}

#[cfg(target_os = "linux")]
#[test]
fn hook_exits_0_on_unwritable_stdout() {
    let (env, full) = (create_env(), std::fs::File::create("/dev/full").unwrap());
    RunOutput::wait_for(env.command(&["hook", "claude"]).stdout(full).spawn().unwrap()).assert_ok();
}
