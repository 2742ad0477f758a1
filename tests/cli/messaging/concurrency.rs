//! Concurrent `send`, `route` and `poll` processes.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::thread;

use serde_json::json;

use super::{create_env, envelope_with, extract_column, extract_texts, spawn_line};
use crate::background::BackgroundProcess;
use crate::support::{RunOutput, TestEnv, envelope, wait_until};

fn run_concurrently(env: &TestEnv, lines: &[&str]) -> Vec<RunOutput> {
    let children: Vec<_> = lines.iter().map(|line| spawn_line(env, line)).collect();
    children.into_iter().map(|child| RunOutput::wait_for(child).assert_ok()).collect()
}

fn start_routers(env: &TestEnv) -> [BackgroundProcess; 2] {
    [(); 2]
        .map(|()| BackgroundProcess::start(env.command(&["route", "--follow", "--interval=20ms"])))
}

fn sorted(mut texts: Vec<String>) -> Vec<String> {
    texts.sort();
    texts
}

#[test]
fn concurrent_senders_and_consumers_deliver_exactly_once() {
    let env = &create_env();
    let consumers = [(); 2].map(|()| {
        BackgroundProcess::start(env.command(&[
            "poll",
            "--as=bob",
            "--archive",
            "--follow",
            "--json",
        ]))
    });
    let sent = thread::scope(|scope| {
        let send = |sender, number| env.send("ann", "bob", &format!("{sender}{number}"));
        let send_some = move |sender| (0..8).map(|number| send(sender, number)).collect::<Vec<_>>();
        let senders = [0, 1, 2, 3, 4, 5, 6, 7].map(|sender| scope.spawn(move || send_some(sender)));
        senders.map(|sender| sender.join().unwrap()).concat()
    });
    wait_until("all messages are archived", || env.list_names("bob/archive").len() == sent.len());
    let stdout = consumers.map(|consumer| consumer.stdout()).concat();
    let records = RunOutput { code: None, stdout, stderr: String::new() }.records();
    assert_eq!(sorted(extract_column(&records, "/id")), sorted(sent));
    assert_eq!(BTreeSet::from_iter(extract_column(&records, "/content/text")).len(), 64);
}

#[test]
fn send_succeeds_when_router_delivers_its_file() {
    let env = create_env();
    env.write_root_file("config.toml", "[agents.bob]\nformat = 'mailbox'");
    let _routers = start_routers(&env);
    let batch: String = (0..100).map(|number| format!("@ann → @bob: {number}\n")).collect();
    let send = ["send", "--file=-", "--lines", "--format=envelope"];
    let ids = env.run_with_stdin(&send, batch).assert_ok().stdout;
    assert_eq!(extract_column(&env.poll("bob"), "/id"), ids.lines().collect::<Vec<_>>());
    assert_eq!(env.list_names("ann/sent").len(), 100);
}

#[test]
fn concurrent_sends_with_same_key_deliver_once() {
    let env = create_env();
    for round in 1..=4 {
        let line = format!("send --as ann --to all --no-sync --key {round} hi");
        let runs = run_concurrently(&env, &[line.as_str(); 6]);
        assert!(runs.iter().all(|run| run.stdout == runs[0].stdout));
        assert_eq!([env.poll("bob").len(), env.poll("cy").len()], [round; 2]);
    }
}

#[test]
fn concurrent_routers_fan_out_broadcast_once() {
    let env = create_env();
    for round in 1..=4 {
        env.write_aged_root_file("ann/outbox/news.txt", "@ann → @ALL: news");
        run_concurrently(&env, &["route", "poll --as bob", "route", "poll --as cy"]);
        assert_eq!([env.poll("bob").len(), env.poll("cy").len()], [round; 2]);
    }
}

#[test]
fn reused_file_name_is_never_misrouted() {
    let env = create_env();
    let _routers = start_routers(&env);
    for number in 0..30 {
        let to = ["bob", "cy"][number as usize % 2];
        let draft = env.write("draft", envelope_with(number, to, json!({"recipient": to})));
        let try_link = || fs::hard_link(&draft, env.path("ann/outbox/x.json")).is_ok();
        wait_until("the file name is free", try_link);
        fs::remove_file(draft).unwrap();
    }
    wait_until("all messages are delivered", || env.list_names("ann/outbox").is_empty());
    assert_eq!([env.poll_texts("bob"), env.poll_texts("cy")], [["bob"; 15], ["cy"; 15]]);
}

#[test]
fn resend_completes_killed_batch() {
    let env = create_env();
    let expected: Vec<String> = (0..300).map(|number| format!("{number:03}")).collect();
    env.write(
        "batch",
        expected.iter().flat_map(|n| ["@ann → @bob: ", n, "\n"]).collect::<String>(),
    );
    let send = ["send", "--file=batch", "--lines", "--key=k"];
    let first = BackgroundProcess::start(env.command(&send));
    while env.list_names("ann/outbox").is_empty() && env.list_names("bob/inbox").is_empty() {
        assert_eq!(first.stderr(), "");
    }
    // Kills the process while it holds the sender's lock.
    drop(first);
    env.run(&send).assert_ok();
    assert_eq!(extract_texts(&env.run_line("poll --as bob --json").assert_ok()), expected);
}

#[test]
fn lock_timeout_fails_send_and_poll() {
    let env = create_env();
    let lock = File::open(env.write_root_file("ann/.work/sending.lock", "")).unwrap();
    lock.lock().unwrap();
    env.write_root_file("ann/outbox/m.json", envelope(1, "held up").to_string());
    let [send, poll] =
        ["send --as ann --to bob --key k hi", "poll --as bob"].map(|line| spawn_line(&env, line));
    env.send("ann", "cy", "needs no lock");
    RunOutput::wait_for(send).assert_exit(5).assert_stderr_has("not sent");
    RunOutput::wait_for(poll).assert_exit(5).assert_stderr_has("sending.lock");
    lock.unlock().unwrap();
    assert_eq!(env.poll_texts("bob"), ["held up"]);
}

#[test]
fn commands_succeed_when_thread_spawn_fails() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.write("batch.jsonl", "{\"type\":\"text\",\"content\":{\"text\":\"hi\"}}\n".repeat(2100));
    for (line, line_count) in [
        ("send --as ann --to bob --file batch.jsonl", 2100),
        ("poll --as bob --json", 2100),
        ("list --all", 2100),
        ("poll --as bob --archive --limit all --follow --timeout 1s", 2100),
        ("status", 3),
    ] {
        // No stack of this size can be allocated.
        let child =
            env.command_from_line(line).env("RUST_MIN_STACK", (1_u64 << 60).to_string()).spawn();
        let run = crate::support::RunOutput::wait_for(child.unwrap()).assert_ok();
        assert_eq!(run.stdout.lines().count(), line_count, "{line}");
    }
}
