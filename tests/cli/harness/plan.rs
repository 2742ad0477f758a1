//! Plans through the MCP tools and the hooks.

use serde_json::json;

use super::client::{Client, extract_first_handle};
use super::events::ALL;
use crate::plan::support::{FAR_FUTURE, assign_task, create_env, list_offered, read_board};
use crate::queue::support::{EMPTY, run_send};
use crate::support::wait_until;

fn claim_job(client: &mut Client) -> String {
    extract_first_handle(&client.call("poll", json!({ "queue": "jobs", "claim": true }))).to_owned()
}

#[test]
fn mcp_runs_corrects_and_cancels_plan() {
    let env = create_env();
    let (mut lead, mut worker) = (Client::start_as(&env, "lead"), Client::start_as(&env, "w1"));
    lead.call("send", json!({ "to": "jobs", "task": "A", "text": "Build" }));
    let sent =
        lead.call("send", json!({ "to": "jobs", "task": "B", "after": "A", "text": "Test" }));
    lead.call("send", json!({ "to": "jobs", "task": "C", "delay": FAR_FUTURE, "text": "Ship" }));
    let correction = json!({ "replaces": sent.split(' ').next(), "text": "Test twice" });
    assert!(lead.call("send", correction).contains("withdrawn from jobs"));
    let board = lead.call("tasks", json!({}));
    assert!(board.contains("waits for A") && board.contains(FAR_FUTURE), "{board}");

    let handle = claim_job(&mut worker);
    assert_eq!(list_offered(&env), EMPTY);
    assert!(worker.call("renew", json!({ "handle": handle })).contains("renewed until"));
    worker.call("done", json!({ "handle": handle, "text": "Built" }));
    assert!(lead.call_expecting_error("cancel", json!({ "target": "A" })).contains("processed"));

    let handle = claim_job(&mut worker);
    assert!(worker.call_expecting_error("cancel", json!({ "target": "B" })).contains("by lead"));
    lead.call("cancel", json!({ "target": "B", "reason": "Obsolete" }));
    for tool in ["renew", "retry", "done"] {
        let error = worker.call_expecting_error(tool, json!({ "handle": handle }));
        assert!(error.contains("cancelled by its sender"), "{error}");
    }
    assert_eq!(read_board(&env), ["A w1 completed", "B w1 cancelled", "C jobs pending"]);
    assert!(lead.call("list", json!({ "state": "deferred", "all": true })).contains("Ship"));
}

#[test]
fn mcp_retry_forces_and_delays() {
    let env = create_env();
    let (mut lead, mut worker) = (Client::start_as(&env, "lead"), Client::start_as(&env, "w1"));
    let id = assign_task(&env, "A");
    claim_job(&mut worker);
    lead.call_expecting_error("retry", json!({ "handle": id }));
    lead.call("retry", json!({ "handle": id, "force": true }));
    let retry = json!({ "handle": claim_job(&mut worker), "delay_seconds": 3600 });
    assert!(worker.call("retry", retry).contains("deferred until"));
    assert_eq!(list_offered(&env), EMPTY);
}

#[test]
fn mcp_rejects_invalid_plan_and_warns_of_malformed_report() {
    let env = create_env();
    let mut lead = Client::start_as(&env, "lead");
    for (arguments, expected) in [
        (json!({ "to": "jobs", "text": "x", "task": "A", "after": "A" }), "cycle"),
        (json!({ "to": "jobs", "text": "x", "after": "A" }), "task"),
        (json!({ "to": "jobs", "text": "x", "delay": "soon" }), "delay"),
        (json!({ "to": "jobs", "text": "x", "delay": "1h", "ttl_seconds": 5 }), "expires"),
    ] {
        let error = lead.call_expecting_error("send", arguments);
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(env.run_line("list").assert_ok().stdout, "");
    let result = lead.call("send", json!({ "to": "w1", "text": "[DONE] A all good" }));
    assert!(result.contains("sent as plain text"), "{result}");
}

#[test]
fn mcp_poll_is_interrupted_by_urgent_message() {
    let env = create_env();
    let mut worker = Client::start_as(&env, "w1");
    let wait = json!({ "queue": "jobs", "claim": true, "wait_seconds": 50 });
    let request_id = worker.send_call("poll", wait);
    let id = run_send(&env, "send --as lead --to w1 --priority urgent STOP");
    let response = worker.read_response(request_id).to_string();
    assert!(response.contains(&format!("urgent message {}", &id[..8])), "{response}");
    assert_eq!(env.poll_texts("w1"), ["STOP"]);
}

#[test]
fn hook_releases_and_announces_ready_messages() {
    for harness in ALL {
        let env = create_env();
        run_send(&env, "send --as lead --to w1 --task A work");
        run_send(&env, "send --as lead --to bob --create --task B --after A Dependent");
        run_send(&env, &format!("send --as bob --to bob --at {FAR_FUTURE} Distant"));
        assert_eq!(harness.read_context(&env, harness.work[0]), "");

        env.run_line("done --as w1 A").assert_ok();
        assert!(harness.read_context(&env, harness.work[0]).contains("Dependent"));
        run_send(&env, "send --as bob --to bob --delay 200ms Reminder");
        wait_until("the hook announces the reminder", || {
            harness.read_context(&env, harness.work[0]).contains("Reminder")
        });
        assert_eq!(env.list_names("bob/deferred").len(), 1);
    }
}
