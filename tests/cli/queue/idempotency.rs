//! Idempotent sends, batches and groups.

use std::fs::File;

use super::support::{EMPTY, build_batch, create_env, run_send, spawn_line};
use crate::support::TestEnv;

#[test]
fn id_or_key_deduplicates_after_archive() {
    for flag in ["--key deploy", "--id 6f1d2c3b-4a5e-4f60-8b71-92a3b4c5d6e7"] {
        let env = create_env();
        let send = format!("send --as ann --to bob --ttl 1h {flag}");
        let id = run_send(&env, &format!("{send} go"));
        env.run_line("poll --as bob --archive").assert_ok();
        assert_eq!(run_send(&env, &format!("{send} go")), id);
        env.run_line(&format!("{send} stop")).assert_exit(1).assert_stderr_has("different message");
        assert_eq!(env.poll_texts("bob"), EMPTY);
    }
}

#[test]
fn concurrent_resends_deliver_once() {
    let env = create_env();
    let senders: Vec<_> =
        (0..8).map(|_| spawn_line(&env, "send --as ann --to all --key k go")).collect();
    let mut printed: Vec<String> =
        senders.into_iter().map(|s| s.wait().assert_ok().stdout).collect();
    printed.dedup();
    assert_eq!(printed.len(), 1);
    assert_eq!([env.poll_texts("bob"), env.poll_texts("cy")], [["go"], ["go"]]);
}

#[test]
fn key_covers_batch_and_is_scoped_to_sender() {
    let env = create_env();
    let send = |from, texts: &[&str]| {
        let args = ["send", "--as", from, "--to", "bob", "--key", "k", "--file", "-"];
        env.run_with_stdin(&args, build_batch(texts))
    };
    let ids = send("ann", &["a", "b"]).assert_ok().stdout;
    assert_eq!(send("ann", &["a", "b"]).assert_ok().stdout, ids);
    send("ann", &["a", "c"]).assert_exit(1);
    send("ann", &["a", "b", "c"]).assert_exit(1);
    send("cy", &["z"]).assert_ok();
    assert_eq!(env.poll_texts("bob"), ["a", "b", "z"]);
}

#[test]
fn batch_with_invalid_message_sends_nothing() {
    let env = create_env();
    let input = build_batch(["fine"]) + r#"{"type":"task_status","content":{}}"#;
    env.run_with_stdin(&["send", "--as", "ann", "--to", "bob", "--file", "-"], input)
        .assert_exit(1);
    assert_eq!(env.poll_texts("bob"), EMPTY);
}

#[test]
fn group_send_reaches_each_other_member_once() {
    let env = create_env();
    env.write_root_file("config.toml", "[groups]\ncrew = ['ann', 'bob', 'cy']");
    assert_eq!(run_send(&env, "send --as ann --to crew,bob hi").lines().count(), 2);
    assert_eq!(["ann", "bob", "cy"].map(|agent| env.poll(agent).len()), [0, 1, 1]);
}

#[test]
fn send_exits_5_on_lock_timeout_and_succeeds_after_unlock() {
    let env = create_env();
    run_send(&env, "send --as ann --to bob --key first a");
    let lock = File::open(env.path("ann/.work/sending.lock")).unwrap();
    lock.lock().unwrap();
    env.run_line("send --as ann --to bob --key second b")
        .assert_exit(5)
        .assert_stderr_has("not sent");
    lock.unlock().unwrap();
    run_send(&env, "send --as ann --to bob --key second b");
    assert_eq!(env.poll_texts("bob"), ["a", "b"]);
}

#[test]
fn resending_polled_record_is_idempotent() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let id = env.send("ann", "bob", "once");
    let record = env.run_line("poll --as bob --json").assert_ok().stdout;
    env.run_with_stdin(&["send", "--file", "-"], record).assert_ok().assert_stdout_has(&id);
    assert_eq!(env.poll_texts("bob"), ["once"]);
}

#[test]
fn resending_one_copy_of_keyed_broadcast_is_idempotent() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    env.run_line("send --as ann --to bob,cy --key k Both").assert_ok();
    let record = env.run_line("poll --as bob --json").assert_ok().stdout;
    env.run_with_stdin(&["send", "--file", "-"], record).assert_ok();
    assert_eq!(env.poll_texts("bob"), ["Both"]);
}
