//! Compatibility with a root written by 0.1.0. If a test fails, fix the code, not the fixture.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::TestEnv;

/// The state, format and text of each message. Both claims have expired.
const MESSAGES: [[&str; 3]; 11] = [
    ["outbox", "envelope", "queued"],
    ["inbox", "envelope", "pending"],
    ["inbox", "envelope", "rewritten"],
    ["inbox", "envelope", "71762d9b failed: No such branch"],
    ["inbox", "mailbox", "mailbox format"],
    ["inbox", "arrow", "legacy"],
    ["claimed", "envelope", "leased"],
    ["claimed", "envelope", "waiting"],
    ["failed", "envelope", "failed"],
    ["archive", "envelope", "archived"],
    ["archive", "envelope", "packed"],
];

fn copy_fixture() -> TestEnv {
    TestEnv::from_fixture("format-1")
}

/// Runs `line` with `--json`, asserts that stderr is empty, and returns the records.
fn query_records(env: &TestEnv, line: &str) -> Vec<Value> {
    let run = env.run_line(&format!("{line} --json")).assert_ok();
    assert_eq!(run.stderr, "", "{line}");
    run.records()
}

fn text(record: &Value) -> &str {
    record["content"]["text"].as_str().or(record["content"]["message"].as_str()).unwrap()
}

fn delivery<'a>(record: &'a Value, field: &str) -> &'a str {
    record["delivery"][field].as_str().unwrap()
}

fn summarize(record: &Value) -> [&str; 3] {
    [delivery(record, "state"), delivery(record, "format"), text(record)]
}

fn sorted_texts(records: &[Value]) -> Vec<&str> {
    let mut texts: Vec<&str> = records.iter().map(text).collect();
    texts.sort_unstable();
    texts
}

#[test]
fn list_and_show_read_every_message() {
    let env = copy_fixture();
    let listed = query_records(&env, "list");
    assert_eq!(listed.len(), MESSAGES.len());
    assert_eq!(listed.iter().map(summarize).collect::<BTreeSet<_>>(), MESSAGES.into());
    for record in &listed {
        let shown = query_records(&env, &format!("show {}", delivery(record, "handle")));
        assert_eq!(summarize(&shown[0]), summarize(record));
    }
}

#[test]
fn list_reads_packed_and_unpacked_sent_messages() {
    let sent = query_records(&copy_fixture(), "list --as ann --state sent");
    let expected = [
        "archived",
        "failed",
        "leased",
        "mailbox format",
        "packed",
        "pending",
        "rewritten",
        "waiting",
    ];
    assert_eq!(sorted_texts(&sent), expected);
}

#[test]
fn failure_reason_and_claim_token_are_readable() {
    let env = copy_fixture();
    let failure = &query_records(&env, "show 71762d9b")[0]["delivery"]["failure"];
    assert_eq!(failure["code"], "PROCESSING_ERROR");
    assert_eq!(failure["reason"], "No such branch");
    env.run_line("archive --as bob a6b83063:00000000").assert_exit(1);
    env.run_line("archive --as bob a6b83063:b3d46008").assert_ok();
}

#[test]
fn poll_consumes_every_message() {
    let env = copy_fixture();
    env.run_line("retry --as bob 71762d9b 1b80fe28 ec9cc035").assert_ok();
    let consume = |agent| query_records(&env, &format!("poll --as {agent} --archive"));
    let consumed = ["ann", "bob", "cat"].map(consume).concat();
    let mut expected = MESSAGES.map(|[_, _, text]| text);
    expected.sort_unstable();
    assert_eq!(sorted_texts(&consumed), expected);
    assert_eq!(env.run_line("list --state outbox,inbox,claimed,failed").assert_ok().stdout, "");
    assert_eq!(env.list_names("bob/inbox"), ["draft.bak"]);
}

#[test]
fn config_is_applied() {
    let env = copy_fixture();
    env.send("ann", "team", "new");
    let received = query_records(&env, "list --search new");
    let formats: BTreeSet<_> = received.iter().map(|record| delivery(record, "format")).collect();
    assert_eq!(formats, ["envelope", "mailbox"].into());
}

#[test]
fn used_keys_and_claim_of_killed_process_are_recognized() {
    let env = TestEnv::from_fixture("format-1-relay/root");
    for key in ["packed", "unpacked"] {
        let receipts = env.run_line(&format!("send --as bob --to cy --key {key} {key} --json"));
        assert_eq!(receipts.assert_ok().records()[0]["repeated"], true, "{key}");
    }
    assert_eq!(sorted_texts(&query_records(&env, "poll --as cy --archive")), ["unpacked"]);
}
