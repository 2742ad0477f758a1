//! The MCP server.

use std::process::{Command, Stdio};

use serde_json::json;

use super::client::{Client, extract_first_handle};
use crate::support::{BINARY, RunOutput, TestEnv, envelope};

fn create_env() -> TestEnv {
    TestEnv::with_agents(&["ann", "bob", "jobs"])
}

#[test]
fn mcp_lists_tools_with_schemas() {
    let listed = Client::start_as(&create_env(), "bob").request("tools/list", json!({}));
    let tools = listed["result"]["tools"].as_array().unwrap();
    let lines: Vec<String> = tools.iter().map(ToString::to_string).collect();
    insta::assert_snapshot!(lines.join("\n\n"));
}

#[test]
fn mcp_sends_polls_replies_and_archives_task() {
    let env = create_env();
    let (mut ann, mut bob) = (Client::start_as(&env, "ann"), Client::start_as(&env, "bob"));
    let task = json!({ "to": "bob", "text": "Fix it", "type": "task_assignment", "topic": "BUILD",
        "content": { "task_id": "T-1" }, "priority": "urgent", "key": "once", "ttl_seconds": null, "subject": "" });
    let sent = ann.call("send", task.clone());
    assert_eq!(ann.call("send", task), sent);
    let id = sent.strip_suffix(" sent to bob").unwrap();

    let listing = bob.call("poll", json!({}));
    assert!(listing.contains("@ann → @bob [BUILD]!: task_assignment T-1"), "{listing}");
    assert_eq!(env.poll("bob")[0]["content"]["description"], "Fix it");
    let reply = json!({ "handle": extract_first_handle(&listing), "type": "task_status", "archive": true,
        "content": { "status": "completed" } });
    assert!(bob.call("reply", reply).ends_with("archived"));
    assert_eq!(bob.call("poll", json!({})), "No messages.");

    env.send("bob", "ann", "Something else");
    let output = ann.call("poll", json!({ "reply_to": id, "wait_seconds": 50 }));
    assert!(output.contains("T-1 completed") && !output.contains("Something else"), "{output}");
    ann.call("archive", json!({ "handles": [extract_first_handle(&output)] }));
    assert_eq!(env.poll_texts("ann"), ["Something else"]);
    assert_eq!(ann.call("list", json!({ "thread": "BUILD" })).matches("[BUILD]").count(), 2);
    assert!(ann.call("status", json!({})).starts_with("You are ann.\nAGENT"));
    assert_eq!(ann.close() + &bob.close(), "");
}

#[test]
fn mcp_send_preserves_text_that_resembles_option() {
    let env = create_env();
    let texts = ["-", "--as bob", "`a` \"b\" \\ <c> 😀\n"];
    let mut ann = Client::start_as(&env, "ann");
    texts.iter().for_each(|text| drop(ann.call("send", json!({ "to": "bob", "text": text }))));
    assert_eq!(env.poll_texts("bob"), texts);
}

#[test]
fn mcp_filter_suggests_corrections() {
    let env = create_env();
    let mut bob = Client::start_as(&env, "bob");
    for tool in ["poll", "list"] {
        let output = bob.call(tool, json!({ "from": "anne" }));
        assert!(output.ends_with("did you mean ann?"), "{output}");
    }
}

#[test]
fn mcp_returns_tool_errors_with_hints() {
    let env = create_env();
    let mut ann = Client::start_as(&env, "ann");
    let errors = [
        ("send", json!({ "to": "bob" })),
        ("send", json!({ "text": "Hi" })),
        ("send", json!({ "to": "../x", "text": "Hi" })),
        ("send", json!({ "to": "bbo", "text": "Hi" })),
        ("send", json!({ "to": "bob", "text": "Hi", "from": "jobs" })),
        ("send", json!({ "to": "bob", "text": "Hi", "priority": "now" })),
        ("send", json!({ "to": "bob", "text": "Hi", "type": "task_assignment" })),
        ("send", json!({ "to": "bob", "text": "x".repeat(1 << 20) })),
        ("send", json!({ "to": ["bob"], "text": "Hi" })),
        ("send", json!({ "to": "bob", "text": "Hi", "ack": "yes" })),
        ("send", json!({ "to": "bob", "text": "Hi", "ttl_seconds": 1_u64 << 40 })),
        ("send", json!({ "to": "bob", "text": "Hi", "content": [1] })),
        ("send", json!({ "to": "bob", "content": { "step": 1 } })),
        ("poll", json!({ "limit": 0 })),
        ("poll", json!({ "wait_seconds": "5s" })),
        ("list", json!({ "state": "new" })),
        ("status", json!({ "agent": "bob" })),
        ("archive", json!({ "handles": { "id": "00000000" } })),
        ("reply", json!({ "handle": "00000000", "text": "Hi" })),
        ("archive", json!({ "handles": [] })),
    ];
    let errors = errors.map(|(tool, arguments)| ann.call_expecting_error(tool, arguments));
    insta::assert_snapshot!(errors.join("\n").replace(env.directory().to_str().unwrap(), ""));
    assert_eq!(ann.request("tools/call", json!({ "name": "delete" }))["error"]["code"], -32602);
    assert_eq!(env.poll_texts("bob"), [""; 0]);
}

#[test]
fn unambiguous_argument_forms_are_coerced() {
    let env = create_env();
    let ids = ["a", "b", "c", "d"].map(|text| env.send("ann", "bob", text));
    let mut bob = Client::start_as(&env, "bob");
    for limit in [json!("2"), json!(2.0), json!("2.0")] {
        for tool in ["poll", "list"] {
            assert_eq!(bob.call(tool, json!({ "limit": limit })).matches(" → ").count(), 2);
        }
    }
    for limit in [json!(1.5), json!("1.5"), json!("-1"), json!(-1.0), json!(true), json!(1e300)] {
        assert!(bob.call_expecting_error("poll", json!({ "limit": limit })).contains("`limit`"));
    }
    bob.call("archive", json!({ "handles": ids[0] }));
    bob.call("archive", json!({ "handles": json!([ids[1]]).to_string() }));
    bob.call("reply", json!({ "handle": ids[2], "text": "true", "archive": "True" }));
    bob.call("reply", json!({ "handle": ids[3], "text": 42, "archive": "false" }));
    assert_eq!(env.poll_texts("bob"), ["d"]);
    assert_eq!(env.poll_texts("ann"), ["true", "42"]);
}

#[test]
fn gemini_scheduling_argument_is_ignored() {
    let env = create_env();
    let mut ann = Client::start_as(&env, "ann");
    ann.call("status", json!({ "wait_for_previous": false }));
    ann.call("send", json!({ "to": "bob", "text": "Hi", "wait_for_previous": true }));
    assert_eq!(env.poll_texts("bob"), ["Hi"]);
}

#[test]
fn lone_surrogates_are_replaced() {
    let env = create_env();
    let mut ann = Client::start_as(&env, "ann");
    ann.send_call("send", r#"{"to":"bob","text":"\ud83d \uDE00 \ud83d\ud83d\ude00 \\ud83d"}"#);
    assert!(ann.close().contains("sent to bob"));
    assert_eq!(env.poll_texts("bob"), ["\u{fffd} \u{fffd} \u{fffd}😀 \\ud83d"]);
}

#[test]
fn mcp_starts_without_identity_or_root() {
    let env = TestEnv::empty();
    let mut nobody = Client::start(&mut env.command(&["mcp"]));
    let mut bob = Client::start_as(&env, "bob");
    assert!(nobody.call_expecting_error("poll", json!({})).contains("AGENTPOST_AGENT=NAME"));
    let check = |text: String| json!({ "text": text });
    assert_eq!(nobody.call("validate", check(envelope(1, "Hi").to_string())), "valid envelope");
    assert!(nobody.call("validate", check("{\"a\":".into())).starts_with("unreadable\n  error"));

    assert!(bob.call_expecting_error("poll", json!({})).contains("agentpost init"));
    env.run_line("init bob").assert_ok();
    assert_eq!(bob.call("poll", json!({})), "No messages.");
    assert_eq!(env.run_line("mcp").assert_ok().stdout, "");
}

#[test]
fn mcp_results_stay_within_size_limit() {
    let env = create_env();
    for number in 0..30 {
        let body = if number == 0 { "<".repeat(500_000) } else { "語".repeat(1000) };
        env.write_root_file(
            &format!("bob/inbox/{number}.json"),
            envelope(number, &body).to_string(),
        );
    }
    let mut bob = Client::start_as(&env, "bob");
    let handles: Vec<String> = (0..500).map(|number| format!("missing-{number}")).collect();
    for (text, ending) in [
        (bob.call("poll", json!({})), "29 more waiting; archive these, and poll again."),
        (bob.call("list", json!({ "limit": 1000 })), "older did not fit; narrow the search."),
        (bob.call("validate", json!({ "text": "{}\n".repeat(2000) })), "too long]"),
        (bob.call_expecting_error("archive", json!({ "handles": handles })), "too long]"),
    ] {
        assert!(text.len() <= 24_000 && text.ends_with(ending), "{} bytes: {text}", text.len());
    }
}

#[test]
fn mcp_wait_runs_concurrently_until_message_or_timeout() {
    let env = create_env();
    let mut bob = Client::start_as(&env, "bob");
    let pending_id = bob.send_call("poll", json!({ "wait_seconds": 100_000 }));
    assert_eq!(bob.call("poll", json!({ "wait_seconds": 1 })), "No messages after 1 s.");
    env.send("ann", "bob", "At last");
    assert!(bob.read_response(pending_id).to_string().contains("At last"));
}

#[test]
fn mcp_claim_is_exclusive_and_can_be_failed() {
    let env = create_env();
    env.send("ann", "jobs", "Job");
    let (mut bob, claim) =
        (Client::start_as(&env, "bob"), json!({ "queue": "jobs", "claim": true }));
    let job = bob.call("poll", claim.clone());
    assert_eq!(bob.call("poll", claim), "No messages.");
    bob.call(
        "archive",
        json!({ "handles": [extract_first_handle(&job)], "fail_reason": "Too hard" }),
    );
    assert_eq!(env.poll("ann")[0]["type"], "error");
}

#[test]
fn mcp_poll_of_queue_suggests_claim() {
    let env = create_env();
    env.send("ann", "jobs", "One");
    env.send("ann", "jobs", "Two");
    let mut bob = Client::start_as(&env, "bob");
    for limit in [1, 2] {
        let listing = bob.call("poll", json!({ "queue": "jobs", "limit": limit }));
        assert!(
            listing.ends_with("poll again with `claim`.") && !listing.contains("archive these")
        );
        assert_eq!(listing.contains("1 more waiting"), limit == 1, "{listing}");
    }
    let own = Client::start_as(&env, "jobs").call("poll", json!({ "queue": "JOBS", "limit": 1 }));
    assert!(own.ends_with("archive these, and poll again."), "{own}");
}

#[test]
fn mcp_cancelled_call_consumes_nothing_and_gets_no_response() {
    let env = create_env();
    let mut bob = Client::start_as(&env, "bob");
    let id = bob.send_call("poll", json!({ "claim": true, "wait_seconds": 50 }));
    bob.notify("notifications/cancelled", json!({ "requestId": id }));
    bob.call("status", json!({}));
    env.send("ann", "bob", "Too late");
    assert_eq!(bob.close(), "");
    assert_eq!(env.list_names("bob/inbox").len(), 1);
}

#[test]
fn mcp_survives_malformed_request() {
    let env = create_env();
    let mut bob = Client::start_as(&env, "bob");
    ["", "nonsense", "[1]"].into_iter().for_each(|line| bob.write(line));
    bob.send_call("send", json!({ "to": "ann", "text": "Still here" }));
    assert!(bob.close().contains("sent to ann"));
}

#[test]
fn mcp_eof_cancels_wait_and_completes_send() {
    let env = create_env();
    let mut bob = Client::start_as(&env, "bob");
    bob.send_call("poll", json!({ "claim": true, "wait_seconds": 50 }));
    bob.send_call("send", json!({ "to": "ann", "text": "Last words" }));
    let rest = bob.close();
    assert!(rest.contains("No messages.") && rest.contains("sent to ann"), "{rest}");
}

#[test]
#[ignore = "needs the Python SDK; .ci/mcp-client installs it and runs this"]
fn official_python_client_works_with_both_protocol_revisions() {
    let python = std::env::var_os("AGENTPOST_TEST_PYTHON").unwrap_or("python3".into());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/harness/conversation.py");
    for (mode, revision) in [("legacy", "2025-11-25"), ("2026-07-28", "2026-07-28")] {
        let env = create_env();
        let mut command = Command::new(&python);
        command.args([script, BINARY, mode]).arg(env.path("")).env("HOME", env.directory());
        command.stdout(Stdio::piped());
        assert_eq!(
            RunOutput::wait_for(command.spawn().unwrap()).assert_ok().stdout.trim(),
            revision
        );
        assert_eq!(env.list_names("bob/archive").len(), 1);
    }
}
