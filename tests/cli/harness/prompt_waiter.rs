//! `--wake` in Codex and OpenCode, which submit the notification as a prompt.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command};

use serde_json::{Value, json};

use super::events::{CODEX, Harness, OPENCODE};
use super::hook::NOTIFICATION;
use super::setup::read_json_file;
use crate::support::{RunOutput, TestEnv, wait_until};

fn create_env() -> TestEnv {
    let env = TestEnv::empty();
    env.run_line("init ann bob --queue jobs").assert_ok();
    env
}

/// Builds an `agentpost` command for which `codex` is the shell script `script`.
fn build_command(env: &TestEnv, line: &str, script: &str) -> Command {
    let program = env.directory().join("bin/codex");
    // A child process writes it, or another test's fork could keep it open for writing.
    let source = env.write("bin/source", format!("#!/bin/sh\n{script}\n"));
    assert!(Command::new("cp").args([&source, &program]).status().unwrap().success());
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    let mut command = env.command_from_line(line);
    command.env("PATH", program.parent().unwrap());
    command
}

/// Starts bob's waiter, and returns once it has registered for its process and its session.
fn start_waiter(env: &TestEnv, harness: &Harness, script: &str) -> Child {
    let line = format!("hook {} --as bob --queue jobs --wake", harness.name);
    let event = env.write("stop.json", harness.build_event(env, "Stop").to_string());
    let mut command = build_command(env, &line, script);
    let child = command.stdin(File::open(event).unwrap()).spawn().unwrap();
    wait_until("the waiter registers", || {
        env.list_names("bob/.work").iter().filter(|name| name.ends_with(".heard")).count() == 2
    });
    child
}

fn read_response(waiter: Child) -> Value {
    serde_json::from_str(&RunOutput::wait_for(waiter).assert_ok().stdout).unwrap()
}

#[test]
fn codex_waiter_queues_notification() {
    let env = create_env();
    let waiter = start_waiter(&env, &CODEX, r#"printf '%s\n' "$@" > arguments"#);
    env.send("ann", "bob", "Fresh");
    assert_eq!(read_response(waiter), json!({}));
    let arguments = fs::read_to_string(env.directory().join("arguments")).unwrap();
    assert_eq!(arguments, format!("queue\n--thread\none\n--message\n{NOTIFICATION}\n"));
    assert_eq!(CODEX.run_hook(&env, "Stop"), json!({}));
}

#[test]
fn failed_codex_wake_hides_no_message_or_job() {
    let env = create_env();
    env.send("ann", "bob", "Fresh");
    env.send("ann", "jobs", "Job");
    let response = read_response(start_waiter(&env, &CODEX, "echo unknown thread >&2; exit 1"));
    assert!(response["systemMessage"].as_str().unwrap().contains("unknown thread"), "{response}");
    let event = CODEX.build_event(&env, "Stop").to_string();
    env.run_with_stdin(&["hook", "codex", "--as", "bob", "--queue", "jobs"], event)
        .assert_ok()
        .assert_stdout_has("1 new message for bob")
        .assert_stdout_has("1 job pending in jobs");
}

#[test]
fn only_user_prompt_restores_budget() {
    for harness in [CODEX, OPENCODE] {
        let env = create_env();
        env.write_root_file("config.toml", "max_wakes_per_hour = 1");
        env.send("ann", "bob", "Fresh");
        let expected = match harness.name {
            "codex" => json!({}),
            _ => json!({ "decision": "block", "reason": NOTIFICATION }),
        };
        assert_eq!(read_response(start_waiter(&env, &harness, "")), expected);
        for (prompt, is_spent) in [(NOTIFICATION, true), ("Go on", false)] {
            harness.run_hook_with(&env, "UserPromptSubmit", json!({ "prompt": prompt }));
            let status = env.run_line("status --json").assert_ok().stdout;
            assert_eq!(status.contains("wake-budget-spent"), is_spent, "{status}");
        }
    }
}

#[test]
fn prompt_in_any_session_of_the_process_ends_waiter() {
    for (harness, session_id) in [(CODEX, "one"), (CODEX, "two"), (OPENCODE, "one")] {
        let env = create_env();
        let waiter = start_waiter(&env, &harness, "exit 1");
        harness.run_hook_with(&env, "UserPromptSubmit", json!({ "session_id": session_id }));
        env.send("ann", "bob", "Fresh");
        assert_eq!(read_response(waiter), json!({}));
        assert_eq!(harness.run_hook(&env, "Stop")["reason"], NOTIFICATION);
    }
}

#[test]
fn waiter_exits_when_its_stdout_is_closed() {
    let env = create_env();
    let mut waiter = start_waiter(&env, &CODEX, "");
    drop(waiter.stdout.take());
    wait_until("the waiter exits", || waiter.try_wait().unwrap().is_some());
    assert!(waiter.wait().unwrap().success());
}

#[test]
fn codex_setup_warns_if_wake_cannot_work() {
    const WITHOUT_DAEMON: &str = r#"[ "$1" = queue ] && echo --thread"#;
    let env = create_env();
    let run_setup = |script| {
        let mut command = build_command(&env, "setup codex --wake", script);
        RunOutput::wait_for(command.spawn().unwrap()).assert_ok()
    };
    assert!(!run_setup(WITHOUT_DAEMON).stderr.contains("--wake cannot work"));
    let hooks = read_json_file(&env, ".codex/hooks.json");
    assert_eq!(hooks["hooks"]["Stop"][0]["hooks"][1]["async"], true);

    env.run_line("setup codex --wake").assert_ok().assert_stderr_has("cannot run `codex queue`");
    run_setup("").assert_stderr_has("no `queue --thread` command");
    run_setup("echo --thread").assert_stderr_has("daemon is running");
    env.write(".codex/config.toml", "features.daemon_auto_start = true\n");
    run_setup(WITHOUT_DAEMON).assert_stderr_has("starts Codex's shared daemon");
}

#[test]
fn codex_setup_warns_if_main_checkout_has_no_wake_hook() {
    let env = create_env();
    let script = "git init && git -c user.name=a -c user.email=a@example.invalid \
                  commit --allow-empty -m a && git worktree add linked";
    assert!(env.external_command("sh").args(["-c", script]).output().unwrap().status.success());
    for (main_line, expects_warning) in [("setup codex", true), ("setup codex --wake", false)] {
        env.run_line(main_line).assert_ok();
        let mut command = env.command_from_line("setup codex --wake");
        let child = command.current_dir(env.directory().join("linked")).spawn().unwrap();
        let stderr = RunOutput::wait_for(child).assert_ok().stderr;
        assert_eq!(stderr.contains("which have no --wake"), expects_warning, "{stderr}");
    }
}
