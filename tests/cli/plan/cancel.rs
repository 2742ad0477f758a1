//! `cancel` and `send --replaces`, for a message in each state.

use serde_json::json;

use super::support::*;
use crate::queue::support::{EMPTY, is_running, poll_single, run_send, wait_for_pid};
use crate::support::wait_until;

#[test]
fn cancel_withdraws_pending_or_deferred_task() {
    for flags in ["", "--delay 1h", "--after T-0"] {
        let env = create_env();
        let id = assign_task(&env, &format!("T-1 {flags}"));
        let expected = json!({ "handle": id[..8], "recipient": "jobs", "worker": null, "status": "withdrawn" });
        assert_eq!(query_records(&env, "cancel --as lead T-1 Obsolete"), [expected]);
        env.run_line("cancel --as lead T-1").assert_ok().assert_stdout_has("already cancelled");

        env.run_line("retry --as lead --all-failed").assert_stderr_has("nothing to retry");
        assert_error(&env, &format!("retry --as jobs {id}"), 1, "cancelled");
        assert_eq!(env.run_line("poll --as w1 --queue jobs --exec 'echo RAN'").stdout, "");
        assert_eq!(read_board(&env), ["T-1 jobs cancelled"]);
        env.run_line("tasks T-1 --wait").assert_exit(1).assert_stdout_has("Obsolete");
        env.run_line("list --state cancelled").assert_stdout_has("T-1: work (cancelled)");
    }
}

#[test]
fn cancel_notifies_agent_whose_inbox_had_message() {
    let env = create_env();
    let id = env.send("lead", "w1", "Drop the table");
    env.run_line(&format!("archive --as lead {id}")).assert_stderr_has("agentpost cancel");
    env.run_line(&format!("cancel --as lead {id} Mistake")).assert_stdout_has("withdrawn from w1");
    let notification = poll_single(&env, "w1");
    assert_eq!([&notification["in_reply_to"], &notification["cancels"]], [&id, &id]);
    env.run_line("poll --as w1").assert_stdout_has("Mistake");
}

#[test]
fn cancel_revokes_claim_and_keeps_late_result_as_note() {
    let env = create_env();
    assign_task(&env, "T-1");
    let claim = claim_job(&env, "w1");
    let result = &query_records(&env, "cancel --as lead T-1 Stop")[0];
    assert_eq!([&result["status"], &result["worker"]], ["revoked", "w1"]);
    env.run_line("poll --as w1").assert_stdout_has("@w1!: task_status T-1 cancelled: Stop");

    for (command, arguments) in
        [("renew", ""), ("retry", ""), ("archive", "--fail --reason No"), ("done", "Merged")]
    {
        assert_error(&env, &format!("{command} --as w1 {claim} {arguments}"), 1, "cancelled");
    }
    assert_eq!(list_offered(&env), EMPTY);
    assert_eq!(poll_single(&env, "lead")["content"]["details"], "Merged");
    assert_eq!(read_board(&env), ["T-1 w1 cancelled"]);
    env.run_line("tasks").assert_stdout_has("late result: completed: Merged");

    assign_task(&env, "T-1");
    complete_job(&env);
    assert_eq!(read_board(&env), ["T-1 w1 completed"]);
}

#[test]
fn cancel_terminates_handler_and_worker_continues() {
    let env = create_env();
    assign_task(&env, "T-1");
    assign_task(&env, "T-2");
    let handler = "[ $AGENTPOST_TASK_ID = T-2 ] || { sleep 600 & echo $! >pid; wait; }";
    let line = format!("poll --as w1 --queue jobs --exec '{handler}' --reply");
    let mut worker = start_background(&env, &line);
    let pid = wait_for_pid(&env);
    env.run_line("cancel --as lead T-1").assert_ok().assert_stdout_has("while w1 had it");

    assert_eq!(worker.wait_for_exit(), Some(0));
    wait_until("the handler's child exits", || !is_running(&pid));
    assert_eq!(read_board(&env), ["T-1 w1 cancelled", "T-2 w1 completed"]);
    assert_eq!(poll_single(&env, "lead")["content"]["task_id"], "T-2");
}

#[test]
fn cancel_reports_each_recipient_and_leaves_processed_copy() {
    let env = create_env();
    env.run_line("send --as lead --to w1,w2 --task R-1 Review").assert_ok();
    env.run_line("done --as w1 R-1").assert_ok();
    let mut results = env.run_line("cancel --as lead R-1 --json").assert_exit(1).records();
    results.sort_by_key(|result| result["recipient"].to_string());
    assert_eq!(extract_strings(&results, "/status"), ["already-processed", "withdrawn"]);
    assert_eq!(env.poll_texts("w1"), EMPTY);
    env.run_line("cancel --as lead R-1").assert_exit(1).assert_stdout_has("processed by w1");
    assert!(read_board(&env).contains(&"R-1 w1 completed".to_owned()));
}

#[test]
fn cancelled_status_from_assigner_withdraws_task() {
    let env = create_env();
    let cancel = |task_id: &str| {
        let content = format!("--set task_id={task_id} --set status=cancelled");
        run_send(&env, &format!("send --as lead --to jobs --type task_status {content}"));
    };
    assign_task(&env, "T-1");
    let claim = claim_job(&env, "w1");
    assign_task(&env, "T-2");
    cancel("T-1");
    cancel("T-2");
    assert_error(&env, &format!("renew --as w1 {claim}"), 1, "cancelled");
    assert_eq!(poll_single(&env, "w1")["priority"], "urgent");
    env.run_line("poll --as w2 --queue jobs --exec 'touch ran' --reply").assert_ok();
    assert!(!env.directory().join("ran").exists());
    assert_eq!(read_board(&env), ["T-1 w1 cancelled", "T-2 jobs cancelled"]);
}

#[test]
fn archived_task_is_cancelled_by_message() {
    let env = create_env();
    for task_id in ["STARTED", "UNREPORTED"] {
        run_send(&env, &format!("send --as lead --to w1 --task {task_id} work"));
    }
    env.run_line("poll --as w1 --archive").assert_ok();
    env.send("w1", "lead", "[BLOCKED] STARTED - No key");
    assert_eq!(query_records(&env, "cancel --as lead STARTED")[0]["status"], "requested");
    assert_eq!(poll_single(&env, "w1")["priority"], "urgent");

    env.run_line("cancel --as lead UNREPORTED").assert_exit(1);
    let status = "--type task_status --set task_id=UNREPORTED --set status=cancelled";
    run_send(&env, &format!("send --as lead --to w1 {status}"));
    assert_eq!(read_board(&env), ["STARTED w1 cancelled", "UNREPORTED w1 cancelled"]);
}

#[test]
fn second_pending_assignment_warns_and_names_replaces() {
    let env = create_env();
    let id = assign_task(&env, "U-1");
    env.run_line("send --as lead --to jobs --task u-1 'Use TOML'")
        .assert_ok()
        .assert_stderr_has(&format!("send --replaces {}", &id[..8]));
}

#[test]
fn replacement_inherits_task_and_dependencies() {
    let env = create_env();
    assign_task(&env, "T-1");
    let id = assign_task(&env, "T-2 --after T-1 --priority high");
    assign_task(&env, "T-3 --after T-2");
    let run = env.run_line(&format!("send --as lead --replaces {id} 'Use TOML'")).assert_ok();
    assert_eq!(run.stderr, format!("note: {} withdrawn from jobs\n", &id[..8]));
    assert_eq!(list_offered(&env), ["T-1"]);
    assert_eq!(env.poll_texts("lead"), EMPTY, "a replaced dependency has not failed");

    complete_job(&env);
    let job = poll_single(&env, "jobs");
    assert_eq!([&job["content"]["description"], &job["priority"]], ["Use TOML", "high"]);
    complete_job(&env);
    assert_eq!(list_offered(&env), ["T-3"]);
}

#[test]
fn replacement_revokes_claim_and_ignores_its_result() {
    let env = create_env();
    let id = assign_task(&env, "T-1");
    let claim = claim_job(&env, "w1");
    run_send(&env, &format!("send --as lead --replaces {id} 'Use TOML'"));
    assert_error(&env, &format!("done --as w1 {claim}"), 1, "cancelled");
    assert_eq!(read_board(&env), ["T-1 jobs pending"]);
    assert_eq!(list_offered(&env), ["T-1"]);
}
