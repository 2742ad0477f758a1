//! `hook --queue` and `setup --queue`.

use std::fs::File;

use super::events::CLAUDE;
use super::setup::read_project_files;
use crate::support::{RunOutput, TestEnv};

fn create_env() -> TestEnv {
    let env = TestEnv::empty();
    env.run_line("init ann bob --queue jobs").assert_ok();
    env
}

fn run_hook(env: &TestEnv, agent: &str, event_name: &str) -> String {
    let event = CLAUDE.build_event(env, event_name).to_string();
    env.run_with_stdin(&["hook", "claude", "--as", agent, "--queue", "jobs"], event)
        .assert_ok()
        .stdout
}

#[test]
fn jobs_are_counted_once_and_never_quoted() {
    let env = create_env();
    env.send("ann", "jobs", "Secret");
    let response = run_hook(&env, "bob", "PostToolUse");
    assert!(
        response.contains("1 job pending in jobs") && !response.contains("Secret"),
        "{response}"
    );
    assert!(response.contains("agentpost poll --as bob --queue jobs --claim"), "{response}");
    for event_name in ["PostToolUse", "Stop"] {
        assert_eq!(run_hook(&env, "bob", event_name), "{}\n");
    }
    assert_eq!(
        run_hook(&env, "ann", "PostToolUse"),
        "{}\n",
        "the sender is not told of its own job"
    );
}

#[test]
fn remaining_jobs_block_the_stop_after_one_is_claimed() {
    let env = create_env();
    for text in ["One", "Two", "Three"] {
        env.send("ann", "jobs", text);
    }
    assert!(run_hook(&env, "bob", "SessionStart").contains("3 jobs"));
    env.run_line("poll --as bob --queue jobs --claim").assert_ok();
    assert_eq!(run_hook(&env, "bob", "PostToolUse"), "{}\n");
    let response = run_hook(&env, "bob", "Stop");
    assert!(response.contains("block") && response.contains("2 jobs"), "{response}");
    assert_eq!(run_hook(&env, "bob", "Stop"), "{}\n");
}

#[test]
fn released_dependent_wakes_an_idle_worker() {
    let env = create_env();
    env.run_line("send --as ann --to ann --task T-1 First").assert_ok();
    env.run_line("send --as ann --to jobs --task T-2 --after T-1 Second").assert_ok();
    let event = File::open(env.write("stop.json", CLAUDE.build_event(&env, "Stop").to_string()));
    let mut command = env.command_from_line("hook claude --as bob --queue jobs --wake");
    let waiter = command.stdin(event.unwrap()).spawn().unwrap();
    env.run_line("done --as ann T-1").assert_ok();
    RunOutput::wait_for(waiter).assert_exit(2).assert_stderr_has("1 job pending in jobs");
}

#[test]
fn setup_checks_the_queue_and_passes_it_to_the_hooks() {
    let env = create_env();
    env.run_line("setup claude --queue jbos").assert_exit(3).assert_stderr_has("did you mean jobs");
    env.run_line("setup claude --queue jobs,builds --create").assert_ok();
    assert!(read_project_files(&env)[".claude/settings.json"].contains("--queue 'jobs,builds'"));
    env.run_line("status").assert_ok().assert_stdout_has("builds queue");
}
