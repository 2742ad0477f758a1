//! `agentpost tasks`

use insta::assert_snapshot;
use serde_json::{Value, json};

use super::fixture::{
    assignment, create_team_fixture, record_transcript, typed_content, write_message,
};
use crate::background::BackgroundProcess;
use crate::support::{TestEnv, envelope, merge_fields, wait_until};

#[test]
fn tasks_prints_task_table() {
    let env = create_team_fixture();
    let report = |tag, identifier, summary, fields| {
        let content =
            json!({ "tag": tag, "identifier": identifier, "summary": summary, "fields": fields });
        typed_content("report", content)
    };
    for (number, task) in (5..).zip(["T-3", "T-4", "T-5"]) {
        write_message(&env, "bob/archive", number, "ann", assignment(task, "Something"));
    }
    let error = json!({ "error_code": "OOM", "message": "No\tmemory\u{1b}[1m", "context": { "task_id": "T-5" } });
    let blocked = report("BLOCKED", "T-3", "Stuck", json!({ "Waiting on": "the schema" }));
    write_message(&env, "ann/inbox", 8, "bob", blocked);
    write_message(&env, "ann/inbox", 9, "cy", report("DONE", "t-4", "Shipped", json!({})));
    write_message(&env, "ann/inbox", 10, "bob", typed_content("error", error));
    let lines = [
        "tasks",
        "tasks --json",
        "tasks --status failed,completed",
        "tasks --as cy",
        "tasks T-9",
        "tasks T-1 --wait --timeout 0",
        "tasks T-4 T-5 --wait",
    ];
    assert_snapshot!(record_transcript(&env, &lines));
}

#[test]
fn tasks_wait_ends_when_last_task_finishes() {
    for (ending, code) in [("[DONE] T-2 - Over", 0), ("[FAILED] T-2 - Over", 1)] {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        write_message(&env, "bob/inbox", 1, "ann", assignment("T-1", "One"));
        write_message(&env, "bob/inbox", 2, "ann", assignment("T-2", "Two"));
        // The warning about this file signals that the first scan has finished.
        env.write_aged_root_file("bob/archive/broken.json", "{");
        let mut tasks = BackgroundProcess::start(env.command(&["tasks", "--wait"]));
        tasks.wait_for_stderr("broken.json");
        env.send("bob", "ann", "[DONE] T-1 - Over");
        env.send("bob", "ann", ending);
        assert_eq!(tasks.wait_for_exit(), Some(code), "{}", tasks.output());
        assert_eq!(tasks.output().matches("Over").count(), 2, "{}", tasks.output());
    }
}

/// The owner, status and blocker of the only task, which must be the same for its assigner.
#[track_caller]
fn read_task_state(env: &TestEnv) -> Value {
    let tasks = env.run_line("tasks --json").assert_ok().records();
    assert_eq!(env.run_line("tasks --json --as ann").assert_ok().records(), tasks);
    let task = &tasks[0];
    json!([task["owner"], task["status"], task["blocker"]])
}

#[test]
fn task_status_follows_assignment_state() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    write_message(&env, "bob/inbox", 1, "ann", assignment("T-1", "One"));
    let task_state = || read_task_state(&env);
    assert_eq!(task_state(), json!(["bob", "pending", null]));
    env.run_line("poll --as cy --queue bob --claim").assert_ok();
    assert_eq!(task_state(), json!(["cy", "in_progress", null]));
    env.run_line("archive --as cy 1.json --fail --reason Impossible").assert_ok();
    assert_eq!(task_state(), json!(["cy", "failed", "Impossible"]));
    env.run_line("retry --as bob --all-failed").assert_ok();
    assert_eq!(task_state(), json!(["bob", "pending", null]));
}

#[test]
fn failed_task_is_pending_after_retry() {
    let env = TestEnv::with_agents(&["ann", "jobs", "cy"]);
    env.run_line("send --as ann --to jobs --type task_assignment --set task_id=T-1 work")
        .assert_ok();
    env.run_line("poll --as cy --queue jobs --exec 'exit 65' --reply").assert_exit(1);
    let task = || env.run_line("tasks T-1 --json").assert_ok().records().remove(0);
    assert_eq!([&task()["status"], &task()["owner"]], ["failed", "cy"]);
    env.run_line("retry --as jobs --all-failed").assert_ok();
    assert_eq!(task()["status"], "pending");
    env.run_line("tasks T-2").assert_exit(3).assert_stderr_has("T-2");
}

#[test]
fn task_note_is_truncated_only_in_text_output() {
    let (full, truncated) = ("語".repeat(120), "語".repeat(119) + "…");
    for (description, note) in [
        (format!("{full}\r\nA second line"), &full),
        (format!("{}{full}", " \n".repeat(200)), &full),
        (full.repeat(9), &truncated),
    ] {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        write_message(&env, "bob/inbox", 1, "ann", assignment("T-1", &description));
        env.run_line("tasks").assert_ok().assert_stdout_has(&format!(" {note}\n"));
        assert_eq!(
            env.run_line("tasks --json").assert_ok().records()[0]["description"],
            description
        );
    }
}

#[test]
fn identity_filters_tasks_without_changing_status() {
    let env = TestEnv::with_agents(&["ann", "jobs", "cy", "dee"]);
    env.run_line("send --as ann --to jobs --type task_assignment --set task_id=T-1 work")
        .assert_ok();
    env.run_line("poll --as jobs --exec 'exit 65'").assert_exit(1);
    env.run_line("retry --as jobs --all-failed").assert_ok();
    assert_eq!(read_task_state(&env), json!(["jobs", "pending", null]));
    env.run_line("tasks --as ann --wait --timeout 0").assert_exit(4).assert_stderr_has("for T-1");

    env.run_line("poll --as cy --queue jobs --claim").assert_ok();
    assert_eq!(read_task_state(&env), json!(["cy", "in_progress", null]));
    for line in ["tasks --as cy", "tasks --as jobs", "tasks --as dee T-1"] {
        env.run_line(line).assert_ok().assert_stdout_has("in_progress");
    }
    env.run_line("tasks --as dee").assert_ok().assert_stderr_has("no task matches");
    env.run_line("tasks --as nobody").assert_exit(3);
    env.run_line("tasks T-2 --wait --timeout 0")
        .assert_exit(4)
        .assert_stderr_has("T-2 (no message mentions it)");
}

#[test]
fn task_status_reflects_expired_lease_and_assignment() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    write_message(&env, "bob/inbox", 1, "ann", assignment("T-1", "One"));
    env.run_line("poll --as cy --queue bob --claim --lease 1ms").assert_ok();
    wait_until("the lease expires", || env.run_line("status").stdout.contains("cy claimed"));
    assert_eq!(read_task_state(&env), json!(["bob", "pending", null]));

    let mut expired = assignment("T-1", "Again");
    expired["expires_at"] = "2020-01-01T00:00:00Z".into();
    write_message(&env, "bob/inbox", 2, "ann", expired);
    assert_eq!(
        read_task_state(&env),
        json!(["bob", "failed", "it expired before it was processed"])
    );
}

#[test]
fn later_report_replaces_progress_and_blocker() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let after = |report| {
        env.send("bob", "ann", report);
        let task = env.run_line("tasks --json").assert_ok().records().remove(0);
        json!([task["status"], task["progress"], task["blocker"]])
    };
    assert_eq!(after("[DONE] T-1 - Over"), json!(["completed", 100, null]));
    assert_eq!(after("[BLOCKED] T-1 - Not quite"), json!(["in_progress", null, "Not quite"]));
    assert_eq!(after("[STATUS] T-1 - Going again"), json!(["in_progress", null, null]));
}

#[test]
fn date_deadline_lasts_until_end_of_day() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let mut task = assignment("T-1", "One");
    task["content"]["deadline"] = "2026-03-01".into();
    write_message(&env, "bob/inbox", 1, "ann", task);
    env.run_line("tasks --json")
        .assert_ok()
        .assert_stdout_has(r#""deadline":"2026-03-01T23:59:59"#);
}

#[test]
fn expiry_does_not_fail_acknowledged_task() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let mut expired = assignment("T-1", "One");
    expired["expires_at"] = "2020-01-01T00:00:00Z".into();
    write_message(&env, "bob/inbox", 1, "ann", expired);
    env.send("ann", "bob", "[STATUS] T-1 - Any news");
    assert_eq!(read_task_state(&env)[1], "failed");
    env.send("bob", "ann", "[ACK] T-1 - RECEIVED");
    assert_eq!(read_task_state(&env), json!(["bob", "pending", null]));
    env.send("bob", "ann", "[BLOCKED] T-1 - Stuck");
    env.run_line("poll --as bob --archive").assert_ok().assert_stderr_has("expired");
    assert_eq!(read_task_state(&env), json!(["bob", "in_progress", "Stuck"]));
}

#[test]
fn expiry_does_not_change_finished_or_running_task() {
    let commands = ["poll --as bob --archive", "archive --as bob --fail --reason late 1.json"];
    let updates = [
        ("ann", "completed"),
        ("ann", "cancelled"),
        ("ann", "in_progress"),
        ("bob", "in_progress"),
    ];
    for (clear, (sender, status)) in
        commands.into_iter().flat_map(|clear| updates.map(|update| (clear, update)))
    {
        let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
        let mut expired = assignment("T-1", "One");
        expired["expires_at"] = "2020-01-01T00:00:00Z".into();
        env.write_root_file("bob/inbox/1.json", merge_fields(envelope(1, ""), expired).to_string());
        let fields = format!("--type task_status --set task_id=T-1 --set status={status}");
        env.run_line(&format!("send --as {sender} --to cy {fields}")).assert_ok();
        assert_eq!(read_task_state(&env)[1], status);
        // A cancelled assignment has been withdrawn, so it cannot be failed.
        let is_rejected = status == "cancelled" && clear == commands[1];
        env.run_line(clear).assert_exit(is_rejected.into());
        assert_eq!(read_task_state(&env)[1], status, "{clear}");
    }
}

#[test]
fn assigner_sees_delegated_task_but_not_unrelated_reassignment() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy", "dee"]);
    write_message(&env, "bob/inbox", 1, "ann", assignment("T-1", "One"));
    write_message(&env, "cy/inbox", 2, "bob", assignment("T-1", "Handed on"));
    env.run_line("tasks --as ann").assert_ok().assert_stdout_has("Handed on");
    write_message(
        &env,
        "bob/inbox",
        3,
        "cy",
        typed_content("task_status", json!({ "task_id": "T-1", "status": "completed" })),
    );
    write_message(&env, "cy/inbox", 4, "dee", assignment("T-1", "Other work"));
    env.run_line("tasks --as ann").assert_ok().assert_stderr_has("no task matches");
}
