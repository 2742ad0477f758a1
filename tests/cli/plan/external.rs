//! Another program writes the fields itself, into its outbox or into the recipient's inbox.

use serde_json::{Value, json};

use super::support::*;
use crate::queue::support::{EMPTY, poll_single};
use crate::support::{TestEnv, envelope, merge_fields};

const DIRECTORIES: [&str; 2] = ["lead/outbox", "jobs/inbox"];

/// Writes a message from lead to jobs, and returns its id.
fn write_message(env: &TestEnv, directory: &str, number: u32, fields: Value) -> String {
    let addresses = json!({ "sender": "lead", "recipient": "jobs" });
    let message = merge_fields(merge_fields(envelope(number, "text"), addresses), fields);
    env.write_aged_root_file(&format!("{directory}/{number}.json"), message.to_string());
    message["id"].as_str().unwrap().to_owned()
}

fn build_assignment(task_id: &str, depends_on: &[&str], fields: Value) -> Value {
    let content = json!({ "task_id": task_id, "description": "work", "depends_on": depends_on });
    merge_fields(json!({ "type": "task_assignment", "content": content }), fields)
}

#[test]
fn deferred_replacement_withdraws_original_at_once() {
    for directory in DIRECTORIES {
        for (depends_on, not_before) in [(&[][..], FAR_FUTURE), (&["OTHER"], FAR_PAST)] {
            let env = create_env();
            let fields = json!({ "replaces": assign_task(&env, "A"), "not_before": not_before });
            write_message(&env, directory, 1, build_assignment("A", depends_on, fields));
            assert_eq!(list_offered(&env), [""; 0], "{directory} {not_before}");
            assert_eq!(env.list_names("jobs/cancelled").len(), 1, "{directory} {not_before}");
        }
    }
}

#[test]
fn cancellation_addressed_to_worker_withdraws_queued_task() {
    let env = create_env();
    assign_task(&env, "A");
    let content = json!({ "task_id": "A", "status": "cancelled" });
    let fields = json!({
        "type": "task_status", "recipient": "w1", "timestamp": FAR_FUTURE, "content": content,
    });
    write_message(&env, "lead/outbox", 1, fields);
    assert_eq!(list_offered(&env), [""; 0]);
    assert_eq!(read_board(&env), ["A jobs cancelled"]);
}

#[test]
fn not_before_and_depends_on_defer_message() {
    for directory in DIRECTORIES {
        let env = create_env();
        let assignments = [
            build_assignment("FUTURE", &[], json!({ "not_before": FAR_FUTURE })),
            build_assignment("DEPENDENT", &["PAST"], json!({})),
            build_assignment("PAST", &[], json!({ "not_before": FAR_PAST })),
        ];
        for (number, fields) in (1..).zip(assignments) {
            write_message(&env, directory, number, fields);
        }
        assert_eq!(list_offered(&env), ["PAST"], "{directory}");
        assert_eq!(env.list_names("jobs/deferred").len(), 2, "{directory}");
        complete_job(&env);
        assert_eq!(list_offered(&env), ["DEPENDENT"], "{directory}");
    }
}

#[test]
fn cancellation_fields_withdraw_pending_and_claimed_task() {
    for (directory, is_claimed) in DIRECTORIES.into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        for field in ["cancels", "replaces", "status"] {
            let env = create_env();
            let id = write_message(&env, directory, 1, build_assignment("A", &[], json!({})));
            let claim = is_claimed.then(|| claim_job(&env, "w1"));
            let status = json!({ "task_id": "A", "status": "cancelled" });
            let (fields, expected) = match field {
                "cancels" => (json!({ "cancels": id }), &[][..]),
                "replaces" => (build_assignment("B", &[], json!({ "replaces": id })), &["B"][..]),
                _ => (json!({ "type": "task_status", "content": status }), &[][..]),
            };
            write_message(&env, directory, 2, fields);

            assert_eq!(list_offered(&env), expected, "{field} in {directory}");
            assert_eq!(query_records(&env, "tasks A")[0]["status"], "cancelled");
            if let Some(claim) = claim {
                assert_error(&env, &format!("renew --as w1 {claim}"), 1, "cancelled");
                assert_eq!(poll_single(&env, "w1")["priority"], "urgent");
            }
        }
    }
}

#[test]
fn cancellation_from_another_sender_withdraws_nothing() {
    let env = create_env();
    let id = write_message(&env, "jobs/inbox", 1, build_assignment("A", &[], json!({})));
    write_message(&env, "w1/outbox", 2, json!({ "sender": "w1", "cancels": id }));
    write_message(&env, "jobs/inbox", 3, json!({ "sender": "w1", "replaces": id }));
    assert_eq!(list_offered(&env)[0], "A");
    assert_eq!(read_board(&env), ["A jobs pending"]);
}

#[test]
fn reply_to_claimed_job_reaches_worker() {
    for directory in DIRECTORIES {
        let env = create_env();
        let id = assign_task(&env, "A");
        claim_job(&env, "w1");
        write_message(&env, directory, 1, json!({ "in_reply_to": id }));
        assert_eq!(list_offered(&env), EMPTY, "{directory}");
        assert_eq!(env.poll_texts("w1"), ["text"], "{directory}");
    }
}

#[test]
fn completed_status_releases_dependent() {
    for directory in ["w1/outbox", "lead/inbox"] {
        let env = create_env();
        write_message(&env, "jobs/archive", 1, build_assignment("A", &[], json!({})));
        assign_task(&env, "B --after A");
        let content = json!({ "task_id": "A", "status": "completed" });
        let status = json!({ "type": "task_status", "sender": "w1", "recipient": "lead", "content": content });
        write_message(&env, directory, 2, status);
        assert_eq!(list_offered(&env), ["B"], "{directory}");
    }
}

#[test]
fn unparsable_not_before_fails_message() {
    for directory in DIRECTORIES {
        let env = create_env();
        write_message(&env, directory, 1, json!({ "not_before": "tomorrow" }));
        env.run_line(&format!("validate .agentpost/{directory}"))
            .assert_exit(1)
            .assert_stdout_has("invalid-time");
        assert_eq!(list_offered(&env), EMPTY);
        assert_eq!(poll_single(&env, "lead")["content"]["error_code"], "INVALID_MESSAGE");
    }
}

#[test]
fn status_reports_dependency_cycle() {
    let env = create_env();
    write_message(&env, "jobs/inbox", 1, build_assignment("A", &["B"], json!({})));
    write_message(&env, "jobs/inbox", 2, build_assignment("B", &["A"], json!({})));
    assert_eq!(list_offered(&env), EMPTY);
    assert_eq!(query_records(&env, "status").last().unwrap()["concern"], "dependency-cycle");
}

#[test]
fn relayed_cancellation_withdraws_an_assignment_that_arrives_later() {
    let env = create_env();
    env.write_root_file("config.toml", "[relay]\nremote = [\"far\"]");
    let content = json!({ "task_id": "T-1", "status": "cancelled" });
    let cancellation = json!({ "type": "task_status", "sender": "far", "content": content });
    write_message(&env, "jobs/inbox", 2, cancellation);
    assert_eq!(list_offered(&env), EMPTY);
    write_message(&env, "jobs/inbox", 1, build_assignment("T-1", &[], json!({ "sender": "far" })));
    assert_eq!(list_offered(&env), EMPTY);
    assert_eq!(env.list_names("jobs/cancelled"), ["1.json"]);
}
