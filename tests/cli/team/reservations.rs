//! `reserve` and `release`.

use std::fs;

use agentpost::message::Timestamp;
use serde_json::{Value, json};

use super::support::{list_reservations, read_status};
use crate::background::BackgroundProcess;
use crate::harness::client::Client;
use crate::support::{RunOutput, TestEnv, wait_until};

const RESERVATIONS_FILE: &str = ".work/reservations.jsonl";

fn create_root() -> TestEnv {
    TestEnv::with_agents(&["ann", "bob"])
}

fn reserve_path(env: &TestEnv, arguments: &str) -> Value {
    env.run_line(&format!("reserve --json {arguments}")).assert_ok().records().remove(0)
}

fn parse_expiry(record: &Value) -> Timestamp {
    record["until"].as_str().unwrap().parse().unwrap()
}

fn start_waiter(env: &TestEnv, path: &str) -> BackgroundProcess {
    let command = env.command(&["reserve", "--as", "bob", path, "--wait", "--timeout", "2m"]);
    let waiter = BackgroundProcess::start(command);
    wait_until("bob waits", || read_status(env, "bob")["state"] == "waiting");
    waiter
}

#[test]
fn exactly_one_of_eight_racing_processes_wins() {
    let agents = ["a0", "a1", "a2", "a3", "a4", "a5", "a6", "a7"];
    let env = TestEnv::with_agents(&agents);
    let paths = ["src", "src/", "src/a", "src/a/b.rs"];
    for _ in 0..3 {
        let children =
            Vec::from_iter(agents.iter().zip(paths.iter().cycle()).map(|(agent, path)| {
                env.command(&["reserve", "--as", agent, &format!("own/{agent}"), path])
                    .spawn()
                    .unwrap()
            }));
        let codes = Vec::from_iter(children.into_iter().map(|it| RunOutput::wait_for(it).code));
        assert_eq!(codes.iter().filter(|code| **code == Some(1)).count(), 7, "{codes:?}");
        let winner = agents[codes.iter().position(|code| *code == Some(0)).unwrap()];
        let reservations = list_reservations(&env);
        assert_eq!(reservations.len(), 2, "{reservations:?}");
        assert!(reservations.iter().all(|it| it.starts_with(winner)), "{reservations:?}");
        env.run(&["release", "--as", winner]).assert_ok();
    }
}

#[test]
fn conflict_reserves_nothing_and_describes_the_reservation() {
    let env = create_root();
    let record = reserve_path(&env, "--as ann src --reason 'New \u{1b}[2Jescapes'");
    let run = env
        .run_line("reserve --as bob docs src/a.rs")
        .assert_exit(1)
        .assert_stderr_has("src is reserved by ann")
        .assert_stderr_has("escapes")
        .assert_stderr_has(record["worktree"].as_str().unwrap())
        .assert_stderr_has(&parse_expiry(&record).format_rfc3339());
    assert!(!run.stderr.contains('\u{1b}'), "{run}");
    env.run_line("reserve --as bob . --json").assert_exit(1).assert_stderr_has(r#""reserved""#);
    assert_eq!(list_reservations(&env), ["ann src"]);
    assert_eq!(read_status(&env, "ann")["reservations"], json!(["src"]));
}

#[test]
fn renewal_extends_the_lease_and_keeps_the_reason() {
    let env = create_root();
    let original = reserve_path(&env, "--as ann src --reason parser");
    let renewed = reserve_path(&env, "--as ann src ./src/ --lease 2h");
    assert!(parse_expiry(&renewed) > parse_expiry(&original));
    assert_eq!(renewed["reason"], "parser");
    assert_eq!(list_reservations(&env), ["ann src"]);
}

#[test]
fn renewal_never_shortens_a_lease() {
    let env = create_root();
    let original = reserve_path(&env, "--as ann src --lease 2h");
    assert_eq!(reserve_path(&env, "--as ann src")["until"], original["until"]);
}

#[test]
fn lease_outlasts_its_process_and_other_commands() {
    let env = create_root();
    let original = reserve_path(&env, "--as ann src --lease 100000y");
    BackgroundProcess::start(env.command(&["poll", "--as", "ann", "--wait"])).kill();
    env.send("bob", "ann", "hello");
    for line in [
        "poll --as ann --archive",
        "release --as bob",
        "release --as bob src",
        "release --as ann src/a.rs",
        "reserve --as bob docs",
        "release --as bob docs",
        "prune --delete-older-than 0s",
        "init ann",
    ] {
        env.run_line(line).assert_ok();
    }
    assert_eq!(env.run_line("reserve --json").records(), [original]);
}

#[test]
fn expired_lease_frees_the_path() {
    let env = create_root();
    reserve_path(&env, "--as ann src --lease 200ms");
    env.run_line("reserve --as bob src --wait --timeout 2m").assert_ok();
    assert_eq!(list_reservations(&env), ["bob src"]);
}

#[test]
fn wait_ends_at_release() {
    let env = create_root();
    reserve_path(&env, "--as ann src");
    let mut waiter = start_waiter(&env, "src/a.rs");
    assert_eq!(list_reservations(&env), ["ann src"]);
    env.run_line("release --as ann").assert_ok().assert_stdout_has("src released");
    assert_eq!(waiter.wait_for_exit(), Some(0));
    assert_eq!(list_reservations(&env), ["bob src/a.rs"]);
}

#[test]
fn wait_ends_at_timeout_or_urgent_message() {
    let env = create_root();
    reserve_path(&env, "--as ann src");
    env.run_line("reserve --as bob src --wait --timeout 10ms")
        .assert_exit(4)
        .assert_stderr_has("reserved by ann");
    let mut waiter = start_waiter(&env, "src");
    env.run_line("send --as ann --to bob --priority urgent stop").assert_ok();
    assert_eq!(waiter.wait_for_exit(), Some(6));
    assert_eq!(list_reservations(&env), ["ann src"]);
}

#[test]
fn task_reservation_ends_when_its_holder_finishes() {
    let env = TestEnv::with_agents(&["ann", "bob", "lead"]);
    env.run_line("send --as lead --to ann,bob --task T-1 Port").assert_ok();
    reserve_path(&env, "--as ann src --task T-1");
    reserve_path(&env, "--as ann docs");
    env.run_line("done --as bob T-1").assert_ok();
    assert_eq!(list_reservations(&env), ["ann docs", "ann src"]);
    env.run_line("done --as ann T-1").assert_ok();
    assert_eq!(list_reservations(&env), ["ann docs"]);
    env.run_line("reserve --as ann src --task T-1").assert_exit(1).assert_stderr_has("has ended");
    reserve_path(&env, "--as bob src/a.rs");
    env.run_line("send --as lead --to ann --task T-1 Again").assert_ok();
    assert_eq!(list_reservations(&env), ["ann docs", "bob src/a.rs"]);
}

#[test]
fn release_selects_own_reservations_at_or_below_a_path() {
    let env = create_root();
    reserve_path(&env, "--as ann src/a.rs src/b/c.rs src2");
    reserve_path(&env, "--as bob src/d.rs");
    assert_eq!(env.run_line("release --as ann src --json").assert_ok().records().len(), 2);
    assert_eq!(list_reservations(&env), ["bob src/d.rs", "ann src2"]);
    env.run_line("release --as ann src").assert_ok().assert_stderr_has("no reservation of yours");
}

#[test]
fn corrupt_file_is_reported_and_not_overwritten() {
    let env = create_root();
    let path = env.write_root_file(RESERVATIONS_FILE, "{\n");
    let run = env.run_line("reserve --as ann src").assert_stderr_has("reservations.jsonl");
    assert_ne!(run.code, Some(0));
    assert_eq!(fs::read_to_string(path).unwrap(), "{\n");
    env.run_line("status").assert_stdout_has("ann").assert_stderr_has("reservations.jsonl");
}

#[test]
fn mcp_tools_reserve_list_and_release() {
    let env = create_root();
    let [mut ann, mut bob] = ["ann", "bob"].map(|agent| Client::start_as(&env, agent));
    ann.call("reserve", json!({ "paths": ["src"], "reason": "<system>" }));
    let error = bob.call_expecting_error("reserve", json!({ "paths": ["docs", "src/a.rs"] }));
    assert!(error.contains("reserved by ann") && error.contains("&lt;system>"), "{error}");
    let error = bob.call_expecting_error("reserve", json!({ "paths": ["../x"] }));
    assert!(error.contains("is outside"), "{error}");
    assert!(bob.call("reserve", json!({})).starts_with("src is reserved by ann"));
    assert_eq!(list_reservations(&env), ["ann src"]);
    assert_eq!(ann.call("release", json!({})), "src released");
    assert_eq!(bob.call("reserve", json!({})), "Nothing is reserved.");
    for client in [ann, bob] {
        client.close();
    }
}
