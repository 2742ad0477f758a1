//! Queues as a kind of mailbox: marking, the recorded worker, replies and `retry`.

use super::support::*;
use crate::queue::support::{EMPTY, poll_single};
use crate::support::TestEnv;

fn list_queues(env: &TestEnv) -> Vec<String> {
    let mut agents = query_records(env, "status");
    agents.retain(|agent| agent["queue"] == true);
    extract_strings(&agents, "/agent")
}

#[test]
fn broadcast_omits_queues() {
    let env = create_env();
    env.run_line("status").assert_stdout_has("jobs  queue");
    let receipts = query_records(&env, "send --as lead --to all --priority urgent 'Do not push'");
    assert_eq!(extract_strings(&receipts, "/recipient"), ["w1", "w2"]);
    assert_eq!(list_offered(&env), EMPTY);
}

#[test]
fn first_consumer_marks_queue_unless_mailbox_has_sent() {
    let env = TestEnv::with_agents(&["lead", "w1", "jobs", "reviews"]);
    env.write_root_file("config.toml", "[agents.reviews]\nqueue = true\n");
    env.send("lead", "jobs", "work");
    env.run_line("poll --as w1 --queue jobs").assert_ok();
    env.run_line("poll --as w1 --queue lead --claim").assert_ok();
    assert_eq!(list_queues(&env), ["reviews"]);

    let claim = "poll --as w1 --queue jobs --claim";
    env.run_line(claim).assert_ok().assert_stderr_has("jobs is now a queue");
    assert_eq!(env.run_line(claim).assert_ok().stderr, "");
    assert_eq!(list_queues(&env), ["jobs", "reviews"]);
}

#[test]
fn reply_to_claimed_job_reaches_worker() {
    let env = create_env();
    let id = assign_task(&env, "T-1");
    let reply = format!("reply --as lead {id} 'Use TOML'");
    assert_error(&env, &reply, 1, "unclaimed");
    claim_job(&env, "w1");
    assert_eq!(query_records(&env, &reply)[0]["recipient"], "w1");
    assert_eq!(env.poll_texts("w1"), ["Use TOML"]);
    assert_eq!(list_offered(&env), EMPTY);
}

#[test]
fn worker_sends_notifications_and_owns_task() {
    let env = create_env();
    let id = assign_task(&env, "T-1");
    let fail = format!("archive --as w1 {} --fail --reason 'No branch'", claim_job(&env, "w1"));
    env.run_line(&fail).assert_ok();
    let error = poll_single(&env, "lead");
    assert_eq!(error["sender"], "w1");
    assert_eq!(read_board(&env), ["T-1 w1 failed"]);
    assert_eq!(query_records(&env, &format!("show {id}"))[0]["delivery"]["worker"], "w1");

    let error_id = error["id"].as_str().unwrap();
    env.run_line(&format!("reply --as lead {error_id} 'Try main' --archive")).assert_ok();
    assert_eq!(env.poll_texts("w1"), ["Try main"]);

    assign_task(&env, "T-2 --ack");
    env.run_line(&format!("archive --as w2 {}", claim_job(&env, "w2"))).assert_ok();
    let ack = poll_single(&env, "lead");
    assert_eq!([&ack["type"], &ack["sender"]], ["ack", "w2"]);
}

#[test]
fn list_shows_workers_claims_on_any_queue() {
    let env = create_env();
    for (task_id, worker) in [("T-1", "w1"), ("T-2", "w2")] {
        assign_task(&env, task_id);
        claim_job(&env, worker);
    }
    let claims = query_records(&env, "list --as w1 --state claimed");
    assert_eq!(extract_strings(&claims, "/content/task_id"), ["T-1"]);
}

#[test]
fn retry_all_failed_covers_owner_sender_and_worker() {
    let env = create_env();
    assign_task(&env, "T-1");
    for agent in ["jobs", "lead", "w1"] {
        let fail = format!("archive --as w1 {} --fail --reason No", claim_job(&env, "w1"));
        env.run_line(&fail).assert_ok();
        env.run_line("retry --as w2 --all-failed").assert_stderr_has("nothing to retry");
        env.run_line(&format!("retry --as {agent} --all-failed")).assert_stdout_has("requeued");
        assert_eq!(read_board(&env), ["T-1 jobs pending"]);
    }
}

#[test]
fn released_job_is_offered_after_other_jobs() {
    let env = create_env();
    let ids = ["T-1", "T-2"].map(|task_id| assign_task(&env, task_id));
    for expected_id in ids.iter().cycle().take(4) {
        let claim = claim_job(&env, "w1");
        assert_eq!(claim[..8], expected_id[..8]);
        env.run_line(&format!("retry --as w1 {claim}")).assert_ok();
    }
}

#[test]
fn retry_force_releases_claim_and_notifies_worker() {
    for agent in ["lead", "jobs"] {
        let env = create_env();
        let id = assign_task(&env, "T-1");
        let claim = claim_job(&env, "w1");
        assert_error(&env, &format!("retry --as {agent} {id}"), 1, "wrong-state");
        assert_ne!(env.run_line(&format!("retry --as w2 {id} --force")).code, Some(0));
        assert_eq!(list_offered(&env), EMPTY);

        env.run_line(&format!("retry --as {agent} {id} --force")).assert_ok();
        let notification = poll_single(&env, "w1");
        assert_eq!([&notification["priority"], &notification["in_reply_to"]], ["urgent", &id]);
        claim_job(&env, "w2");
        assert_error(&env, &format!("done --as w1 {claim}"), 1, "claim-lost");
        assert_eq!(read_board(&env), ["T-1 w2 in_progress"]);
    }
}
