//! `poll --wait` and `poll --follow`

use serde_json::json;

use super::{create_env, envelope_with};
use crate::background::BackgroundProcess;
use crate::support::{TestEnv, envelope};

/// Starts `poll` and returns once its first scan has found no messages.
fn start_waiter(env: &TestEnv, flags: &[&str]) -> BackgroundProcess {
    env.write_root_file("bob/inbox/state.json", "{}");
    let poll = BackgroundProcess::start(env.command(&[&["poll", "--as=bob"], flags].concat()));
    poll.wait_for_stderr("state.json");
    poll
}

#[test]
fn wait_returns_pending_message_immediately() {
    let env = create_env();
    env.send("ann", "bob", "hi");
    env.run_line("poll --as bob --wait --timeout 0").assert_ok().assert_stdout_has("hi");
    assert_eq!(env.run_line("poll --as bob --wait --count").assert_ok().stdout, "1\n");
    assert_eq!(
        env.run_line("poll --as cy --wait --count --timeout 0").assert_exit(4).stdout,
        "0\n"
    );
}

#[test]
fn wait_ends_only_on_matching_message() {
    let env = create_env();
    let mut poll = start_waiter(&env, &["--wait", "--from=cy", "--timeout=none", "--interval=1h"]);
    env.send("ann", "bob", "other");
    env.send("cy", "bob", "wanted");
    poll.wait_for_stdout("wanted");
    assert_eq!(poll.wait_for_exit(), Some(0));
    assert!(!poll.stdout().contains("other"));
}

/// With no timeout and a 1h rescan interval, only a file event can end these waits.
#[test]
fn wait_never_misses_concurrent_send() {
    let env = create_env();
    for round in 0..100 {
        let topic = format!("--topic=T{round}");
        let wait = ["poll", "--as=bob", "--wait", "--timeout=none", "--interval=1h", &topic];
        let poll = BackgroundProcess::start(env.command(&wait));
        env.run(&["send", "--as=ann", "--to=bob", "--no-sync", &topic, "hi"]).assert_ok();
        poll.wait_for_stdout(&format!("[T{round}]: hi"));
    }
}

#[test]
fn wait_rescan_finds_message_without_file_event() {
    let env = create_env();
    let poll = start_waiter(&env, &["--wait", "--timeout=none", "--interval=50ms"]);
    env.write_root_file("ann/outbox/m.json", envelope(1, "collected").to_string());
    poll.wait_for_stdout("collected");
}

#[test]
fn wait_reports_corrupt_file_once_and_continues() {
    let env = create_env();
    env.write_aged_root_file("bob/inbox/broken.json", "{");
    let run = env.run_line("poll --as bob --wait --timeout 500ms --interval 50ms").assert_exit(4);
    assert_eq!(run.stderr.matches("broken.json").count(), 1, "{run}");
}

#[test]
fn follow_prints_each_message_once_regardless_of_timestamp() {
    let env = create_env();
    let poll = start_waiter(&env, &["--follow", "--interval=50ms"]);
    for (number, year) in [(1, "2026"), (2, "2001"), (3, "2099"), (4, "2026")] {
        let time = json!({"timestamp": format!("{year}-01-01T00:00:00Z")});
        let text = format!("number {number}");
        env.write_root_file(
            &format!("bob/inbox/{number}.json"),
            envelope_with(number, &text, time),
        );
        poll.wait_for_stdout(&text);
    }
    assert_eq!(poll.stdout().lines().count(), 4);
}

#[test]
fn follow_exits_at_limit_or_timeout() {
    let env = create_env();
    env.send("ann", "bob", "hi");
    env.run_line("poll --as bob --follow --limit 1").assert_ok().assert_stdout_has("hi");
    env.run_line("poll --as bob --follow --timeout 50ms").assert_ok().assert_stdout_has("hi");
}

#[test]
fn followers_exit_when_root_has_moved() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.send("ann", "bob", "ready");
    let lines = ["poll --as bob", "list --all", "poll --as bob --exec cat"];
    let followers = lines.map(|line| {
        let command = env.command_from_line(&format!("{line} --follow --interval 100ms"));
        let follower = crate::background::BackgroundProcess::start(command);
        follower.wait_for_stdout("ready");
        follower
    });
    crate::support::wait_until("the message is archived", || {
        env.list_names("bob/archive").len() == 1
    });
    std::fs::rename(env.path(""), env.directory().join("moved")).unwrap();
    for mut follower in followers {
        assert_eq!(follower.wait_for_exit(), Some(3));
    }
}
