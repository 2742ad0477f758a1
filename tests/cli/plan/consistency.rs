//! The board agrees with what the queue offers, after retries, duplicates and stray reports.

use super::support::*;
use crate::queue::support::run_send;
use crate::support::TestEnv;

fn send_status(env: &TestEnv, addresses: &str, status: &str) {
    let content = format!("--type task_status --set task_id=A --set status={status}");
    run_send(env, &format!("send {addresses} {content}"));
}

#[test]
fn retry_resets_reported_status() {
    let env = create_env();
    let id = assign_task(&env, "A");
    for _ in 0..2 {
        complete_job(&env);
        assert_eq!(read_board(&env), ["A w1 completed"]);
        env.run_line(&format!("retry --as w1 {id}")).assert_ok();
        assert_eq!(read_board(&env), ["A jobs pending"]);
    }

    let handle = claim_job(&env, "w1");
    env.run_line(&format!("reply --as w1 {handle} --type task_status --set status=failed"))
        .assert_ok();
    env.run_line(&format!("archive --as w1 {handle} --fail --reason broken")).assert_ok();
    env.run_line("retry --as lead --all-failed").assert_ok();
    assert_eq!(read_board(&env), ["A jobs pending"]);
    claim_job(&env, "w2");
    assert_eq!(read_board(&env), ["A w2 in_progress"]);
    assert_eq!(query_records(&env, "cancel --as lead A")[0]["status"], "revoked");
}

#[test]
fn done_completes_again_after_later_report_and_ignores_repeats() {
    let env = create_env();
    run_send(&env, "send --as lead --to w1 --task A work");
    env.run_line("done --as w1 A merged").assert_ok();
    send_status(&env, "--as w1 --to lead", "in_progress");
    for _ in 0..2 {
        env.run_line("done --as w1 A merged").assert_ok();
        assert_eq!(read_board(&env), ["A w1 completed"]);
        assert_eq!(query_records(&env, "poll --as lead").len(), 3);
    }
}

#[test]
fn correction_for_one_recipient_keeps_other_rows() {
    let env = create_env();
    env.run_line("send --as lead --to w1,w2 --task A work").assert_ok();
    assign_task(&env, "B --after A");
    let id = extract_strings(&query_records(&env, "poll --as w1"), "/id").remove(0);
    run_send(&env, &format!("send --as lead --replaces {id} corrected"));
    env.run_line("done --as w1 A").assert_ok();
    assert_eq!(read_board(&env), ["A w2 pending", "A w1 completed", "B jobs pending"]);
    assert_eq!(list_offered(&env), [""; 0]);
}

#[test]
fn withdrawn_duplicate_leaves_original_on_board() {
    let env = create_env();
    assign_task(&env, "A");
    env.run_line(&format!("cancel --as lead {}", assign_task(&env, "A"))).assert_ok();
    assert_eq!(read_board(&env), ["A jobs pending"]);
    complete_job(&env);
    assert_eq!(read_board(&env), ["A w1 completed"]);
}

#[test]
fn replaced_worker_cannot_complete_successor() {
    let env = create_env();
    let id = run_send(&env, "send --as lead --to w1 --task A work");
    run_send(&env, &format!("send --as lead --replaces {id} --to w2 work"));
    send_status(&env, "--as w1 --to lead", "completed");
    assert_eq!(read_board(&env), ["A w2 pending"]);
}

#[test]
fn third_party_cannot_cancel_pending_task() {
    let env = create_env();
    assign_task(&env, "A");
    send_status(&env, "--as w2 --to lead", "cancelled");
    assert_eq!(read_board(&env), ["A jobs pending"]);
}

#[test]
fn deferred_status_has_no_effect_before_due_time() {
    let env = create_env();
    assign_task(&env, "A");
    send_status(&env, "--as lead --to jobs --delay 1h", "cancelled");
    send_status(&env, "--as w1 --to lead --delay 1h", "completed");
    assert_eq!(list_offered(&env), ["A"]);
    assert_eq!(read_board(&env), ["A jobs pending"]);
}

#[test]
fn claim_archived_after_progress_is_shown_without_result() {
    let env = create_env();
    assign_task(&env, "A");
    let handle = claim_job(&env, "w1");
    let content = "--type task_status --set status=in_progress";
    env.run_line(&format!("reply --as w1 {handle} {content} --archive")).assert_ok();
    assert_eq!(query_records(&env, "tasks")[0]["archived_without_result"], true);
}

#[test]
fn correction_of_started_task_is_requested_and_resolves_deadline() {
    let env = create_env();
    let id = run_send(&env, "send --as lead --to w1 --task A work");
    env.run_line(&format!(
        "reply --as w1 {id} --type task_status --set status=in_progress --archive"
    ))
    .assert_ok();
    run_send(&env, &format!("send --as lead --replaces {id} --to w2 --set deadline=2h work"));
    let notifications = query_records(&env, "poll --as w1");
    assert_eq!(extract_strings(&notifications, "/cancels"), [id]);
    assert!(query_records(&env, "tasks")[0]["deadline"].is_string());
}

#[test]
fn prune_keeps_result_of_task_that_is_still_claimed() {
    let env = create_env();
    assign_task(&env, "A");
    let handle = claim_job(&env, "w1");
    env.run_line(&format!("reply --as w1 {handle} --type task_status --set status=completed"))
        .assert_ok();
    env.run_line("poll --as lead --archive").assert_ok();
    env.run_line("prune --all --delete-older-than 0s").assert_ok();
    assert_eq!(read_board(&env), ["A w1 completed"]);
}
