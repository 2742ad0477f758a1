//! Waits that an urgent message interrupts, and `send --wait` on an assignment.

use super::support::*;
use crate::queue::support::{claim_one, run_send};
use crate::support::{TestEnv, create_fifo};

const SEND_URGENT: &str = "send --as lead --to w1 --priority urgent STOP";

/// Returns each interruptible wait of w1. None of them ends on its own.
fn build_wait_commands(env: &TestEnv) -> Vec<String> {
    let id = env.send("w2", "w1", "A question");
    let commands = [
        "send --as w1 --to w2 Question",
        "send --as w1 --to w2 --task T-1 work",
        &format!("reply --as w1 {id} Which?"),
        &format!("poll --as w1 --reply-to {id}"),
        "poll --as w1 --queue jobs",
        "poll --as w1 --queue jobs --claim",
        "poll --as w1 --queue jobs --exec true",
        "tasks --as w1 T-2",
    ];
    commands.map(|command| format!("{command} --wait")).into()
}

#[test]
fn urgent_message_interrupts_each_wait() {
    let env = create_env();
    // Each wait writes to stderr once it has started: a note, or the warning about these files.
    for mailbox in ["w1", "jobs"] {
        create_fifo(&env.path(&format!("{mailbox}/inbox/pipe.json")));
    }
    for command in build_wait_commands(&env) {
        let mut waiter = start_background(&env, &format!("{command} {NO_RESCAN}"));
        waiter.wait_for_stderr("\n");
        let id = run_send(&env, SEND_URGENT);
        assert_eq!(waiter.wait_for_exit(), Some(6), "{command}");
        let stderr = waiter.stderr();
        assert!(stderr.contains(&format!("urgent message {} from lead", &id[..8])), "{stderr}");
        assert!(stderr.contains("then resume with: agentpost "), "{stderr}");
        assert_eq!(env.poll_texts("w1"), ["STOP", "A question"]);
        env.run_line(&format!("archive --as w1 {id}")).assert_ok();
    }
}

#[test]
fn no_interrupt_waits_until_timeout_and_counts_pending_messages() {
    let env = create_env();
    run_send(&env, SEND_URGENT);
    for command in build_wait_commands(&env) {
        env.run_line(&format!("{command} --no-interrupt --timeout 50ms"))
            .assert_exit(4)
            .assert_stderr_has("2 other messages are pending");
    }
}

#[test]
fn pending_urgent_message_interrupts_once_and_nothing_is_claimed() {
    let env = create_env();
    assign_task(&env, "T-1");
    run_send(&env, SEND_URGENT);
    let wait = "poll --as w1 --queue jobs --claim --wait";
    assert_error(&env, wait, 6, "interrupted");
    assert_eq!(list_offered(&env), ["T-1"]);
    env.run_line(wait).assert_ok().assert_stdout_has("T-1");
}

#[test]
fn printed_command_resumes_interrupted_wait() {
    let env = create_env();
    run_send(&env, SEND_URGENT);
    let run = env.run_line("send --as w1 --to w2 Question --wait").assert_exit(6);
    let resume = run.stderr.rsplit("resume with: agentpost ").next().unwrap();
    // An urgent reply is what the wait is for, so it is no interruption.
    env.run_line(&format!("reply --as w2 {} --priority urgent Yes", run.stdout.trim())).assert_ok();
    env.run_line(resume).assert_ok().assert_stdout_has("Yes");
    assert_eq!(env.poll_texts("w1"), ["STOP"]);
}

#[test]
fn send_wait_prints_progress_and_returns_task_outcome() {
    for (command, exit_code) in [("done", 0), ("archive --fail --reason No", 1)] {
        let env = create_env();
        let line = format!("send --as lead --to jobs --task T-1 work --wait {NO_RESCAN}");
        let mut lead = start_background(&env, &line);
        let claim = claim_one(&env, "--as w1 --queue jobs --wait");
        let progress = "--type task_status --set status=in_progress --set progress=40";
        env.run_line(&format!("reply --as w1 {claim} {progress}")).assert_ok();
        lead.wait_for_stdout("in_progress 40%");
        env.run_line(&format!("{command} --as w1 {claim}")).assert_ok();
        assert_eq!(lead.wait_for_exit(), Some(exit_code));
    }
}

#[test]
fn send_wait_ends_at_question_cancellation_or_silent_completion() {
    for (command, exit_code, expected) in [
        ("poll --as w1 --queue jobs --exec 'agentpost reply $AGENTPOST_HANDLE Why?'", 0, "Why?"),
        ("poll --as w1 --queue jobs --exec true", 0, "completed"),
        ("cancel --as lead T-1", 1, "cancelled"),
    ] {
        let env = create_env();
        let line = format!("send --as lead --to jobs --task T-1 work --wait {NO_RESCAN}");
        let mut lead = start_background(&env, &line);
        lead.wait_for_stderr("waiting for the reply");
        env.run_line(command).assert_ok();
        assert_eq!(lead.wait_for_exit(), Some(exit_code), "{command}");
        assert!(lead.stdout().contains(expected), "{command}");
    }
}
