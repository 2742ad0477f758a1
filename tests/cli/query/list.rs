//! `agentpost list`

use insta::assert_snapshot;
use serde_json::json;

use super::fixture::{create_team_fixture, id, record_transcript, write_message};
use crate::background::BackgroundProcess;
use crate::support::{TestEnv, envelope};

#[test]
fn list_prints_all_states_in_time_order() {
    assert_snapshot!(record_transcript(
        &create_team_fixture(),
        &["list", "list --json", "list --mermaid"]
    ));
}

#[test]
fn list_applies_filters() {
    let thread = format!("list --thread {}", id(2));
    let lines = [
        "list --as bob",
        "list --as bob --all --limit 1",
        "list --state inbox --from ann",
        "list --search NEEDLE",
        "list --thread ops",
        &thread,
        "list --search absent",
        "list --search absent --json",
        "list --as bobb",
    ];
    assert_snapshot!(record_transcript(&create_team_fixture(), &lines));
}

#[test]
fn list_deduplicates_sent_and_received_copies() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.send("ann", "bob", "Once");
    let states = |line| -> Vec<_> {
        env.run_line(line)
            .assert_ok()
            .records()
            .iter()
            .map(|r| r["delivery"]["state"].clone())
            .collect()
    };
    assert_eq!(states("list --json"), ["inbox"]);
    assert_eq!(states("list --json --as ann"), ["sent"]);
}

#[test]
fn list_reads_external_files_without_root() {
    let env = TestEnv::empty();
    env.write("old/b.json", envelope(1, "First").to_string());
    env.write("old/a.json", envelope(2, "Second").to_string());
    env.write("old/c.json", "{");
    env.write("other/.hidden", "");
    assert_snapshot!(record_transcript(&env, &["list old", "list other"]));
}

#[test]
fn list_follow_prints_each_message_once_including_new_mailboxes() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let first = env.send("ann", "bob", "First");
    let list = BackgroundProcess::start(env.command(&["list", "--follow"]));
    list.wait_for_stdout("First");
    env.run(&["archive", "--as", "bob", &first]).assert_ok();
    env.run_line("init cy").assert_ok();
    env.send("bob", "cy", "Second");
    list.wait_for_stdout("Second");
    env.send("cy", "ann", "Third");
    list.wait_for_stdout("Third");
    assert_eq!(list.output().lines().count(), 3, "{}", list.output());
}

#[test]
fn list_preserves_order_of_log_without_timestamps() {
    let env = TestEnv::empty();
    let texts: Vec<String> = (0..20).map(|number| format!("step {number}")).collect();
    env.write("log.txt", texts.iter().map(|text| format!("@a → @b: {text}\n")).collect::<String>());
    let records = env.run_line("list log.txt --json").assert_ok().records();
    assert!(records.iter().map(|record| record["content"]["text"].as_str().unwrap()).eq(&texts));
}

#[test]
fn list_reports_missing_path_as_only_error() {
    let run = TestEnv::with_agents(&["bob"])
        .run_line("list nowhere --as bob")
        .assert_exit(3)
        .assert_stderr_has("no such file: nowhere");
    assert_eq!(run.stderr.matches("error").count(), 1, "{}", run.stderr);
}

#[test]
fn list_thread_includes_messages_in_worker_queue() {
    let env = TestEnv::with_agents(&["ann", "jobs", "cy"]);
    let request_id =
        env.run_line("send --as ann --to jobs --topic PLAN Question").assert_ok().stdout;
    env.run_line("poll --as cy --queue jobs --claim").assert_ok();
    env.run_line(&format!("reply --as cy {request_id} Answer --archive")).assert_ok();
    for thread in [request_id.trim(), "PLAN"] {
        env.run_line(&format!("list --as cy --thread {thread}"))
            .assert_ok()
            .assert_stdout_has("Question")
            .assert_stdout_has("Answer");
    }
    env.run_line("list --as nobody --thread PLAN").assert_exit(3);
    env.run_line("list --as ann --state archive")
        .assert_ok()
        .assert_stderr_has("no message of ann matches; --all");
}

#[test]
fn list_date_filter_covers_whole_day() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    write_message(&env, "bob/inbox", 1, "ann", json!({ "timestamp": "2026-03-01T23:59:59.5Z" }));
    env.run_line("list --since 2026-03-01 --until 2026-03-01")
        .assert_ok()
        .assert_stdout_has("Hello");
    for until in ["2026-02-28", "2026-03-01T00:00"] {
        env.run_line(&format!("list --until {until}"))
            .assert_ok()
            .assert_stderr_has("no message matches");
    }
}
