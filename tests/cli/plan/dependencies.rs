//! Tasks that wait for other tasks: `--after`.

use serde_json::json;

use super::support::*;
use crate::queue::support::{EMPTY, poll_single, run_send};

#[test]
fn task_is_offered_once_all_dependencies_are_completed() {
    let env = create_env();
    assign_task(&env, "A");
    assign_task(&env, "B");
    assign_task(&env, "C --after a,B --priority urgent");
    assert_eq!(env.list_names("jobs/inbox").len(), 2);
    complete_job(&env);
    assert_eq!(list_offered(&env), ["B"]);
    env.run_line("tasks C").assert_stdout_has("waits for B\n");
    let row = &query_records(&env, "tasks C")[0];
    assert_eq!(row["waits_for"], json!([{ "task_id": "B", "state": "open" }]));
    complete_job(&env);
    assert_eq!(list_offered(&env), ["C"]);
}

#[test]
fn task_with_dependency_and_due_time_waits_for_both() {
    let env = create_env();
    assign_task(&env, "A");
    assign_task(&env, &format!("B --after A --at {FAR_FUTURE}"));
    assign_task(&env, &format!("C --after A --at {FAR_PAST}"));
    assert_eq!(list_offered(&env), ["A"]);
    complete_job(&env);
    assert_eq!(list_offered(&env), ["C"]);
}

#[test]
fn failed_or_cancelled_dependency_blocks_and_notifies_once() {
    for (command, state) in
        [("archive --as jobs --fail --reason No", "failed"), ("cancel --as lead", "cancelled")]
    {
        let env = create_env();
        let id = assign_task(&env, "A");
        assign_task(&env, "B --after A");
        assign_task(&env, "C --after A");
        env.run_line(&format!("{command} {id}")).assert_ok();
        for _ in 0..2 {
            assert_eq!(list_offered(&env), EMPTY);
        }
        let codes = extract_strings(&env.poll("lead"), "/content/error_code");
        assert_eq!(codes.iter().filter(|code| *code == "DEPENDENCY_FAILED").count(), 1);
        for query in ["tasks", "status"] {
            env.run_line(query).assert_stdout_has(&format!("for A ({state})"));
        }

        assign_task(&env, "A");
        complete_job(&env);
        assert_eq!(list_offered(&env), ["B", "C"]);
    }
}

#[test]
fn unknown_dependency_is_named_and_can_be_assigned_later() {
    let env = create_env();
    env.run_line("send --as lead --to jobs --task B --after A work")
        .assert_ok()
        .assert_stderr_has("no message mentions the dependency A");
    env.run_line("tasks").assert_stdout_has("waits for A (unknown)");
    assert_eq!(query_records(&env, "status").last().unwrap()["concern"], "blocked-task");
    assign_task(&env, "A");
    complete_job(&env);
    assert_eq!(list_offered(&env), ["B"]);
}

#[test]
fn waiter_wakes_when_last_dependency_completes_in_another_mailbox() {
    let env = create_env();
    for task_id in ["A", "B"] {
        run_send(&env, &format!("send --as lead --to w2 --task {task_id} work"));
    }
    assign_task(&env, "FIRST");
    assign_task(&env, "LAST --after A,B");
    let line = format!("poll --as w1 --queue jobs --claim --follow --limit 2 {NO_RESCAN}");
    let mut worker = start_background(&env, &line);
    worker.wait_for_stdout("FIRST");
    env.run_line("done --as w2 A").assert_ok();
    assert_eq!(list_offered(&env), EMPTY);
    // This leaves only a record in w2's archive, and no message in any inbox.
    env.run_line("poll --as w2 --exec true").assert_ok();
    assert_eq!(worker.wait_for_exit(), Some(0));
    assert!(worker.stdout().contains("LAST"));
}

#[test]
fn exec_runs_plan_and_reports_what_remains() {
    let env = create_env();
    for task in ["D --after B,C", "C --after B", "B --after A", "A", "E --after MISSING"] {
        assign_task(&env, task);
    }
    let run = env.run_line("poll --as w1 --queue jobs --jobs 3 --exec 'echo $AGENTPOST_TASK_ID'");
    assert_eq!(run.assert_ok().assert_stderr_has("still deferred: E").stdout, "A\nB\nC\nD\n");
}

#[test]
fn blocked_task_expires_and_notifies_sender() {
    let env = create_env();
    assign_task(&env, "B --after MISSING --ttl 300ms");
    let _worker = start_background(&env, &format!("poll --as w1 --queue jobs --wait {NO_RESCAN}"));
    env.run_line("poll --as lead --wait --timeout 50s").assert_ok();
    assert_eq!(poll_single(&env, "lead")["content"]["error_code"], "EXPIRED");
}

#[test]
fn mermaid_draws_dependency_graph() {
    let env = create_env();
    assign_task(&env, "A");
    assign_task(&env, "'B\"]; x' --after a,MISSING");
    complete_job(&env);
    let diagram = env.run_line("tasks --mermaid").assert_ok().stdout;
    let expected = [
        "flowchart LR",
        r#"t0["A<br>w1 completed"]"#,
        r#"t1["B#34;#93;#59; x<br>jobs pending"]"#,
        "t0 --> t1",
        r#"t2(["MISSING<br>unknown"])"#,
        "t2 --> t1",
    ];
    assert_eq!(diagram.lines().map(str::trim).collect::<Vec<_>>(), expected);
    assert_error(&env, "tasks --mermaid", 2, "usage");
}
