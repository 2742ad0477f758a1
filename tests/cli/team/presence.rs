//! The state and the last activity that `status` reports.

use serde_json::{Value, json};

use super::support::read_status;
use crate::background::BackgroundProcess;
use crate::harness::client::Client;
use crate::support::{TestEnv, wait_until};

#[track_caller]
fn wait_for_state(env: &TestEnv, state: &str) {
    wait_until(state, || read_status(env, "bob")["state"] == state);
}

fn start_waiter(env: &TestEnv) -> BackgroundProcess {
    let waiter = BackgroundProcess::start(env.command_from_line("poll --as bob --follow"));
    wait_for_state(env, "waiting");
    waiter
}

#[test]
fn killed_waiter_is_offline_at_once() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let mut waiter = start_waiter(&env);
    assert_eq!(read_status(&env, "ann")["state"], "offline");
    waiter.kill();
    assert_eq!(read_status(&env, "bob")["state"], "offline");
}

#[test]
fn agent_waits_until_its_last_waiter_ends() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let (mut first, mut second) = (start_waiter(&env), start_waiter(&env));
    env.send("ann", "bob", "ready");
    second.wait_for_stdout("ready");
    first.kill();
    assert_eq!(read_status(&env, "bob")["state"], "waiting");
    second.kill();
    assert_eq!(read_status(&env, "bob")["state"], "offline");
}

#[test]
fn worker_is_working_while_its_handler_runs() {
    let env = TestEnv::with_agents(&["ann", "bob", "--queue", "jobs"]);
    let line =
        "poll --as bob --queue jobs --follow --exec 'until [ -e finish ]; do sleep 0.02; done'";
    let mut worker = BackgroundProcess::start(env.command_from_line(line));
    wait_for_state(&env, "waiting");
    env.run_line("send --as ann --to jobs --task T-1 Port").assert_ok();
    wait_for_state(&env, "working");
    assert_eq!(read_status(&env, "bob")["claims"], json!(["T-1"]));
    assert_eq!(read_status(&env, "jobs")["state"], Value::Null);
    env.write("finish", "");
    wait_for_state(&env, "waiting");
    worker.kill();
    wait_for_state(&env, "offline");
}

#[test]
fn mcp_server_is_idle_until_it_exits() {
    let env = TestEnv::with_agents(&["bob"]);
    let client = Client::start_as(&env, "bob");
    assert_eq!(read_status(&env, "bob")["state"], "idle");
    client.close();
    assert_eq!(read_status(&env, "bob")["state"], "offline");
}

#[test]
fn send_reports_a_recipient_that_was_live() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let line = "send --as ann --to bob hello";
    assert_eq!(env.run_line(line).assert_ok().stderr, "");
    let mut waiter = start_waiter(&env);
    assert_eq!(env.run_line(line).assert_ok().stderr, "");
    waiter.kill();
    env.run_line(line).assert_ok().assert_stderr_has("bob is offline");
    env.run_line(&format!("{line} --json")).assert_ok().assert_stderr_has(r#""code":"offline""#);
    let mut client = Client::start_as(&env, "ann");
    let result = client.call("send", json!({ "to": "bob", "text": "hello" }));
    assert!(result.contains("bob is offline"), "{result}");
    client.close();
    assert_eq!(env.poll("bob").len(), 5);
}

#[test]
fn only_own_commands_count_as_activity() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    for line in [
        "send --as ann --to bob --ack hello",
        "poll --as cy --queue bob --archive",
        "poll --as ann --archive",
        "list --all",
        "prune --delete-older-than 0s",
    ] {
        env.run_line(line).assert_ok();
        assert_eq!(read_status(&env, "bob")["last_seen"], Value::Null, "{line}");
    }
    assert!(["ann", "cy"].iter().all(|agent| read_status(&env, agent)["last_seen"].is_string()));
    env.poll("bob");
    assert!(read_status(&env, "bob")["last_seen"].is_string());
}
