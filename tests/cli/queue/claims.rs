//! `poll --claim` with `archive`, `renew`, `retry` and lease expiry.

use super::support::{
    EMPTY, claim_one, create_env, fill_inbox, poll_single, read_lines, send_assignment,
};
use crate::support::{TestEnv, wait_until};

#[test]
fn claim_hides_message_until_archived() {
    let env = create_env();
    fill_inbox(&env, 4);
    let handle = claim_one(&env, "--as bob");
    assert_eq!(env.poll_texts("bob"), ["1", "2", "3"]);
    assert_eq!(
        env.run_line("poll --as bob --claim --limit 2 --json").assert_ok().records().len(),
        2
    );
    env.run_line(&format!("archive --as bob {handle}")).assert_ok();
    env.run_line(&format!("archive --as bob {handle}"))
        .assert_ok()
        .assert_stdout_has("already archived");
    assert_eq!(env.list_names("bob/claimed").len(), 2);
}

#[test]
fn expired_lease_wakes_waiter_and_invalidates_handle() {
    let env = create_env();
    env.send("ann", "bob", "job");
    let expired_handle = claim_one(&env, "--as bob --lease 0.3");
    let current = claim_one(&env, "--as cy --queue bob --wait --interval 1h");
    for verb in ["archive", "archive --fail --reason no", "renew", "retry"] {
        env.run_line(&format!("{verb} --as bob {expired_handle}"))
            .assert_exit(1)
            .assert_stderr_has("no longer yours");
    }
    env.run_line(&format!("reply --as bob {expired_handle} done --archive")).assert_exit(1);
    assert_eq!(env.poll_texts("ann"), EMPTY);
    env.run_line(&format!("archive --as cy {current}")).assert_ok();
}

#[test]
fn renew_extends_lease_and_keeps_handle() {
    let env = create_env();
    env.send("ann", "bob", "job");
    let handle = claim_one(&env, "--as bob --lease 1ms");
    wait_until("the lease expires", || env.poll("bob").len() == 1);
    env.run_line(&format!("renew --as bob {handle} --lease 100000y"))
        .assert_ok()
        .assert_stdout_has(&handle);
    assert_eq!(env.poll_texts("bob"), EMPTY);
    env.run_line(&format!("retry --as bob {handle}")).assert_ok();
    assert_eq!(poll_single(&env, "bob")["delivery"]["state"], "inbox");
}

#[test]
fn third_expired_lease_fails_message() {
    let env = create_env();
    send_assignment(&env, "");
    for attempt in 1..=3 {
        let run = env.run_line("poll --as bob --claim --lease 1ms --wait --json").assert_ok();
        assert_eq!(run.records()[0]["delivery"]["attempts"], attempt);
    }
    wait_until("the message is dead-lettered", || {
        assert_eq!(env.run_line("poll --as bob --claim").assert_ok().stdout, "");
        !env.list_names("bob/failed").is_empty()
    });
    assert_eq!(poll_single(&env, "ann")["content"]["error_code"], "PROCESSING_ERROR");
}

#[test]
fn queue_worker_acts_under_own_name_on_own_claims() {
    let env = create_env();
    env.send("ann", "bob", "mine");
    let unclaimed = env.send("ann", "bob", "not mine");
    let handle = claim_one(&env, "--as cy --queue bob");
    env.run_line(&format!("archive --as cy {unclaimed}")).assert_exit(3);
    env.run_line(&format!("archive --as ann {handle}")).assert_exit(1);
    env.run_line(&format!("reply --as cy {handle} done --archive")).assert_ok();
    assert_eq!(poll_single(&env, "ann")["sender"], "cy");
    assert_eq!(env.list_names("bob/archive").len(), 1);
    env.run_line("poll --as cy --queue bbo --claim").assert_exit(3).assert_stderr_has("bob");
}

#[test]
fn archive_fail_records_reason_notifies_sender_and_is_retryable() {
    let env = create_env();
    let id = send_assignment(&env, "--ack");
    let fail = format!("archive --as bob {id} --fail --reason 'No such branch'");
    env.run_line(&fail).assert_ok();
    env.run_line(&fail).assert_ok().assert_stdout_has("already failed");
    let reason = format!(".agentpost/bob/failed/{}", env.list_names("bob/failed")[1]);
    assert!(read_lines(&env, &reason)[0].contains("No such branch"));
    let notification = poll_single(&env, "ann");
    assert_eq!(notification["type"], "error");
    assert_eq!(notification["automatic"], true);

    env.run_line("retry --as bob --all-failed").assert_ok().assert_stdout_has("requeued");
    assert_eq!(env.list_names("bob/failed"), EMPTY);
    assert_eq!(poll_single(&env, "bob")["id"], id);
}

#[test]
fn retry_reports_each_handle() {
    let env = create_env();
    let ids = ["a", "b"].map(|text| env.send("ann", "bob", text));
    env.run_line(&format!("archive --as bob {}", ids[0])).assert_ok();
    let run =
        env.run_line(&format!("retry --as bob {} 0123abcd {}", ids[0], ids[1])).assert_exit(3);
    run.assert_stdout_has("requeued")
        .assert_stdout_has("already pending")
        .assert_stderr_has("0123abcd");
    env.run_line(&format!("renew --as bob {}", ids[0]))
        .assert_exit(1)
        .assert_stderr_has("not leased");
}

#[test]
fn plain_handle_does_not_override_claim_of_another_agent() {
    let env = TestEnv::with_agents(&["ann", "jobs", "cy"]);
    let id = env.send("ann", "jobs", "job");
    env.run_line("poll --as cy --queue jobs --claim").assert_ok();
    for command in ["archive", "retry"] {
        env.run(&[command, "--as", "jobs", &id])
            .assert_exit(1)
            .assert_stderr_has("is claimed by cy");
    }
    env.run(&["archive", "--as", "cy", &id]).assert_ok();
}
