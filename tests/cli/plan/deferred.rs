//! Messages that wait for a time: `--delay`, `--at` and `retry --delay`.

use std::time::SystemTime;

use agentpost::message::Timestamp;

use super::support::*;
use crate::queue::support::{EMPTY, run_send};

#[test]
fn deferred_message_is_visible_but_not_in_inbox() {
    let env = create_env();
    let id = assign_task(&env, &format!("T-1 --at {FAR_FUTURE}"));
    assert_eq!(list_offered(&env), EMPTY);
    assert_eq!(env.list_names("jobs/inbox"), EMPTY);

    let listed = &query_records(&env, "list --state deferred")[0];
    assert_eq!([&listed["id"], &listed["delivery"]["state"]], [&id, "deferred"]);
    let status = &query_records(&env, "status")[0];
    assert_eq!([&status["waiting"], &status["deferred"]], [0, 1]);
    env.run_line("tasks").assert_stdout_has(&format!("waits for {FAR_FUTURE}"));
    env.run_line(&format!("show {id}")).assert_stdout_has(&format!("due:      {FAR_FUTURE}"));
    env.run_line("poll --as w1 --queue jobs --exec true")
        .assert_ok()
        .assert_stderr_has("still deferred: T-1");

    assign_task(&env, &format!("T-2 --at {FAR_PAST}"));
    assert_eq!(list_offered(&env), ["T-2"]);
}

#[test]
fn waiter_wakes_at_due_time_of_reminder() {
    let env = create_env();
    run_send(&env, "send --as lead --to lead --delay 1s 'Check the build'");
    let reminder = &query_records(&env, &format!("poll --as lead --wait {NO_RESCAN}"))[0];
    let due: Timestamp = reminder["not_before"].as_str().unwrap().parse().unwrap();
    assert!(due <= SystemTime::now().into());
    assert_eq!(env.list_names("lead/inbox").len(), 1);
}

#[test]
fn waiter_wakes_for_message_deferred_during_wait() {
    let env = create_env();
    assign_task(&env, "T-1");
    let line = format!("poll --as w1 --queue jobs --claim --follow --limit 2 {NO_RESCAN}");
    let mut worker = start_background(&env, &line);
    worker.wait_for_stdout("T-1");
    assign_task(&env, "T-2 --delay 500ms");
    assert_eq!(worker.wait_for_exit(), Some(0));
    assert_eq!(read_board(&env), ["T-1 w1 in_progress", "T-2 w1 in_progress"]);
}

#[test]
fn retry_delay_defers_without_counting_attempt() {
    let env = create_env();
    assign_task(&env, "T-1");
    let retry = format!("retry --as w1 {} --delay 1h", claim_job(&env, "w1"));
    assert_eq!(query_records(&env, &retry)[0]["status"], "deferred");
    assert_eq!(list_offered(&env), EMPTY);

    assign_task(&env, "T-2");
    env.run_line(&format!("retry --as w1 {} --delay 300ms", claim_job(&env, "w1"))).assert_ok();
    let exec = "poll --as w1 --queue jobs --exec 'echo $AGENTPOST_TASK_ID $AGENTPOST_ATTEMPT'";
    assert_eq!(env.run_line(exec).assert_ok().stdout, "T-2 1\n");
}

#[test]
fn replacement_keeps_due_time() {
    let env = create_env();
    let id = assign_task(&env, &format!("T-1 --at {FAR_FUTURE}"));
    run_send(&env, &format!("send --as lead --replaces {id} Corrected"));
    assert_eq!(list_offered(&env), EMPTY);
    env.run_line("list --state deferred").assert_stdout_has("Corrected");
}
