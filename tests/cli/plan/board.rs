//! `send --task`, `done`, and the status of a task on the board.

use agentpost::message::Timestamp;
use serde_json::json;

use super::support::*;
use crate::queue::support::{EMPTY, claim_one, poll_single};
use crate::support::wait_until;

#[test]
fn task_flag_builds_assignment_with_relative_deadline() {
    let env = create_env();
    assign_task(&env, "T-1 --set deadline=2h");
    let job = poll_single(&env, "jobs");
    assert_eq!([&job["type"], &job["content"]["description"]], ["task_assignment", "work"]);
    let [sent, deadline]: [Timestamp; 2] = [&job["timestamp"], &job["content"]["deadline"]]
        .map(|time| time.as_str().unwrap().parse().unwrap());
    assert_eq!(deadline.duration_since(sent).as_secs().div_ceil(600), 12);
}

#[test]
fn done_completes_task_once() {
    let env = create_env();
    assign_task(&env, "T-1");
    let claim = claim_job(&env, "w1");
    assert_eq!(read_board(&env), ["T-1 w1 in_progress"]);
    let done = format!("done --as w1 {claim} Merged");
    assert_eq!(query_records(&env, &done), [json!({ "handle": claim, "status": "done" })]);
    env.run_line(&done).assert_ok().assert_stdout_has("done");

    let expected = json!({ "task_id": "T-1", "status": "completed", "details": "Merged" });
    assert_eq!(poll_single(&env, "lead")["content"], expected);
    assert_eq!(read_board(&env), ["T-1 w1 completed"]);
    assert_eq!(env.list_names("jobs/claimed"), EMPTY);
}

#[test]
fn done_accepts_task_id_and_replies_to_plain_message() {
    let env = create_env();
    assign_task(&env, "T-1");
    claim_job(&env, "w1");
    env.run_line("done --as w2 T-1").assert_exit(3).assert_stderr_has("agentpost tasks");
    env.run_line("done --as w1 t-1").assert_ok();
    assert_eq!(read_board(&env), ["T-1 w1 completed"]);

    let id = env.send("w1", "w2", "Which branch?");
    env.run_with_stdin(&["done", "--as", "w2", &id, "-"], "main").assert_ok();
    let reply = poll_single(&env, "w1");
    assert_eq!([&reply["content"]["text"], &reply["in_reply_to"]], ["main", &id]);
    assert_eq!(env.poll_texts("w2"), EMPTY);
}

#[test]
fn task_with_two_recipients_ends_when_both_have_ended() {
    let env = create_env();
    env.run_line("send --as lead --to w1,w2 --task R-1 Review").assert_ok();
    env.send("w1", "lead", "[DONE] R-1 - lgtm");
    let mut rows = read_board(&env);
    rows.sort();
    assert_eq!(rows, ["R-1 w1 completed", "R-1 w2 pending"]);
    assert_error(&env, "tasks R-1 --wait --timeout 0", 4, "timeout");
    env.run_line("done --as w2 R-1").assert_ok();
    env.run_line("tasks R-1 --wait --timeout 0").assert_ok();
}

#[test]
fn handler_success_completes_task_unless_it_has_reported() {
    let env = create_env();
    assign_task(&env, "T-1");
    env.run_line("poll --as w1 --queue jobs --exec true").assert_ok();
    assert_eq!(env.poll_texts("lead"), EMPTY);

    assign_task(&env, "T-2");
    let handler = "agentpost reply $AGENTPOST_HANDLE --type task_status --set status=failed No";
    env.run_line(&format!("poll --as w1 --queue jobs --exec '{handler}' --reply")).assert_ok();
    assert_eq!(poll_single(&env, "lead")["content"]["status"], "failed");
    assert_eq!(read_board(&env), ["T-1 w1 completed", "T-2 w1 failed"]);
}

#[test]
fn archive_without_result_is_noted_and_blocks_dependents() {
    let env = create_env();
    assign_task(&env, "T-1");
    env.run_line(&format!("reply --as w1 {} Finished --archive", claim_job(&env, "w1")))
        .assert_ok();
    env.run_line("tasks").assert_stdout_has("archived without a result");
    assert_eq!(query_records(&env, "tasks")[0]["archived_without_result"], true);
    assert!(!env.run_line("status").stdout.contains("T-1"));

    assign_task(&env, "T-2 --after T-1");
    env.run_line("status").assert_stdout_has("T-2 waits for T-1 (archived without a result)");
    assert_eq!(list_offered(&env), EMPTY);
    env.run_line("done --as w1 T-1").assert_ok();
    assert_eq!(list_offered(&env), ["T-2"]);
}

#[test]
fn ended_task_is_not_offered_after_lease_expires() {
    for status in ["completed", "failed"] {
        let env = create_env();
        assign_task(&env, "T-1");
        let claim = claim_one(&env, "--as w1 --queue jobs --lease 1ms");
        let report = format!("reply --as w1 {claim} --type task_status --set status={status}");
        env.run_line(&report).assert_ok();
        wait_until("the claim is finalized", || {
            assert_eq!(env.run_line("poll --as w2 --queue jobs --claim").assert_ok().stdout, "");
            env.list_names("jobs/claimed").is_empty()
        });
        assert_eq!(read_board(&env), [format!("T-1 w1 {status}")]);
    }
}

#[test]
fn failure_is_reported_once_with_handler_output() {
    let env = create_env();
    let id = assign_task(&env, "T-1");
    let handler = "seq 5000; echo FAILED test_login; echo E0432 >&2; echo aborted >&2; exit 65";
    env.run_line(&format!("poll --as w1 --queue jobs --exec '{handler}' --reply")).assert_exit(1);

    let error = poll_single(&env, "lead");
    let output = error["content"]["context"]["output"].as_str().unwrap();
    assert!((2000..=4200).contains(&output.len()), "{}", output.len());
    let shown = env.run_line(&format!("show {id}")).assert_ok().stdout;
    for line in ["FAILED test_login", "E0432"] {
        assert!(output.contains(line) && shown.contains(&format!("output:   {line}")), "{shown}");
    }
    for line in [&format!("show {id}"), "list --state failed"] {
        let delivery = &query_records(&env, line)[0]["delivery"];
        assert_eq!((&delivery["attempts"], &delivery["worker"]), (&json!(1), &json!("w1")));
    }
}

#[test]
fn malformed_report_is_sent_with_warning() {
    let env = create_env();
    let id = env.send("lead", "w1", "Status?");
    for command in ["send --as w1 --to lead", &format!("reply --as w1 {id}")] {
        env.run_line(&format!("{command} '[DONE] T-6 all good' --json"))
            .assert_ok()
            .assert_stderr_has(r#"{"warning":{"code":"invalid-report""#);
        for arguments in ["'[DONE] T-6 - all good'", "'[x] a box'", "--type text '[DONE] T-6 ok'"] {
            assert_eq!(env.run_line(&format!("{command} {arguments}")).assert_ok().stderr, "");
        }
    }
}

#[test]
fn prune_keeps_open_tasks_and_dependencies() {
    let env = create_env();
    for task_id in ["ENDED", "NEEDED"] {
        assign_task(&env, task_id);
        complete_job(&env);
    }
    assign_task(&env, "CANCELLED");
    env.run_line("cancel --as lead CANCELLED").assert_ok();
    assign_task(&env, "OPEN");
    let claim = claim_job(&env, "w1");
    env.run_line(&format!("reply --as w1 {claim} '[BLOCKED] OPEN - No key' --archive")).assert_ok();
    assign_task(&env, "LAST --after NEEDED,OPEN");
    env.run_line("poll --as lead --archive").assert_ok();

    let expected = ["NEEDED w1 completed", "OPEN w1 in_progress", "LAST jobs pending"];
    wait_until("the ended tasks are deleted", || {
        env.run_line("prune --all --delete-older-than 1ms").assert_ok();
        read_board(&env) == expected
    });
    env.send("w1", "lead", "[DONE] OPEN - Signed");
    assert_eq!(list_offered(&env), ["LAST"]);
}
