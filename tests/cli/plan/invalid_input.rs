//! Invalid plans and cancellations are rejected, and no message is written or moved.

use serde_json::json;

use super::support::*;

#[test]
fn invalid_command_changes_no_message() {
    let env = create_env();
    let id = assign_task(&env, "A --after B");
    let build_line = |task_id: &str, dependency: &str| {
        let content = json!({ "task_id": task_id, "description": "x", "depends_on": [dependency] });
        json!({ "type": "task_assignment", "content": content }).to_string() + "\n"
    };
    env.write("cycle.jsonl", build_line("X", "A") + &build_line("Y", "Z") + &build_line("Z", "Y"));
    let list_messages = || ["list", "list --state sent"].map(|line| query_records(&env, line));
    let before = list_messages();

    let send = "send --as lead --to jobs";
    for (line, exit_code, error_code, text) in [
        (format!("{send} --task B --after A x"), 1, "invalid-message", "cycle: B → A → B"),
        (format!("{send} --task C --after c x"), 1, "invalid-message", "cycle"),
        (format!("{send} --file cycle.jsonl"), 1, "invalid-message", "cycle"),
        (format!("{send} --delay 1h --ttl 1m x"), 1, "invalid-message", "longer --ttl"),
        (format!("{send} --at {FAR_FUTURE} --ttl 1h x"), 1, "invalid-message", "longer --ttl"),
        (format!("{send} --at tomorrow x"), 2, "usage", "ISO 8601"),
        (format!("{send} --at 2027-02-30 x"), 2, "usage", "--at"),
        (format!("{send} --delay soon x"), 2, "usage", "a duration"),
        (format!("{send} --delay 1h --at {FAR_FUTURE} x"), 2, "usage", "--delay"),
        (format!("{send} --after A x"), 2, "usage", "--task ID"),
        (format!("{send} --task '' x"), 2, "usage", "--task"),
        (format!("{send} --task C --after A,,B x"), 2, "usage", "--after"),
        (format!("{send} --replaces 0123abcd x"), 3, "unknown-handle", "0123abcd"),
        (format!("send --as w1 --replaces {id} x"), 1, "not-sender", "sent by lead"),
        (format!("cancel --as w1 {id}"), 1, "not-sender", "sent by lead"),
        ("cancel --as jobs A".to_owned(), 1, "not-sender", "sent by lead"),
        ("cancel --as lead MISSING".to_owned(), 3, "unknown-handle", "agentpost tasks"),
    ] {
        env.run_line(&line).assert_exit(exit_code).assert_stderr_has(text);
        env.run_line(&format!("{line} --json"))
            .assert_exit(exit_code)
            .assert_stderr_has(&format!(r#"{{"error":{{"code":"{error_code}""#));
        assert_eq!(list_messages(), before, "{line}");
    }
}
