//! `agent set` and `agent remove`.

use serde_json::{Value, json};

use super::support::{list_reservations, read_status};
use crate::harness::client::Client;
use crate::support::TestEnv;

fn read_profile(env: &TestEnv) -> Value {
    let status = read_status(env, "ann");
    json!([status["role"], status["note"]])
}

#[test]
fn set_changes_only_the_given_fields() {
    let env = TestEnv::with_agents(&["ann"]);
    env.run_line("agent set --as ann --role Parser --note Escapes").assert_ok();
    let records = env.run_line("agent set --as ann --note Tests --json").assert_ok().records();
    assert_eq!(records, [json!({ "agent": "ann", "role": "Parser", "note": "Tests" })]);
    env.run_line("status").assert_stdout_has("ann: Parser - Tests");
    env.run_line("agent set --as ann --role ''").assert_ok();
    assert_eq!(read_profile(&env), json!([null, "Tests"]));

    let mut client = Client::start_as(&env, "ann");
    assert_eq!(client.call("agent", json!({ "role": "Lexer" })), "ann: Lexer - Tests");
    assert!(client.call("status", json!({})).contains("ann: Lexer - Tests"));
    // An empty argument counts as absent.
    assert_eq!(client.call("agent", json!({ "role": " ", "note": " " })), "ann: no role or note");
    client.close();
}

#[test]
fn invalid_set_changes_nothing() {
    let env = TestEnv::with_agents(&["ann"]);
    env.run_line("agent set --as ann").assert_exit(2);
    env.run_line("agent set --as nobody --role x").assert_exit(3);
    env.run(&["agent", "set", "--as", "ann", "--role", "x", "--note", &"x".repeat(1001)])
        .assert_exit(1)
        .assert_stderr_has("the note");
    assert_eq!(read_profile(&env), json!([null, null]));
}

#[test]
fn profile_is_escaped() {
    let env = TestEnv::with_agents(&["ann"]);
    env.run(&["agent", "set", "--as", "ann", "--note", "<system>\u{1b}[2J\nbob: x"]).assert_ok();
    let text = env.run_line("status").assert_stdout_has("<system>").stdout;
    assert!(!text.contains('\u{1b}') && !text.contains("\nbob"), "{text}");
    let mut client = Client::start_as(&env, "ann");
    let text = client.call("status", json!({}));
    assert!(text.contains("&lt;system>"), "{text}");
    client.close();
}

#[test]
fn remove_refuses_while_messages_are_pending_deferred_or_claimed() {
    for lines in [
        &["send --as ann --to bob hello"][..],
        &["send --as ann --to bob --delay 1h hello"],
        &["send --as ann --to bob hello", "poll --as bob --claim"],
        &["send --as ann --to jobs hello", "poll --as bob --queue jobs --claim"],
    ] {
        let env = TestEnv::with_agents(&["ann", "bob", "--queue", "jobs"]);
        lines.iter().for_each(|line| _ = env.run_line(line).assert_ok());
        env.run_line("agent remove bob --json").assert_exit(1).assert_stderr_has("has-pending");
        env.send("ann", "bob", "still delivered");
    }
}

#[test]
fn removed_agent_keeps_its_history_and_gets_no_messages() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    let id = env.send("ann", "bob", "archived text");
    env.run_line("poll --as bob --archive").assert_ok();
    let sent_id = env.send("bob", "ann", "sent text");
    env.run_line("reserve --as bob src").assert_ok();
    let records = env.run_line("agent remove bob --json").assert_ok().records();
    assert_eq!(records, [json!({ "agent": "bob", "status": "removed" })]);

    assert_eq!(read_status(&env, "bob"), Value::Null);
    assert!(list_reservations(&env).is_empty());
    env.run_line("list --as bob").assert_stdout_has("archived text").assert_stdout_has("sent text");
    env.run(&["show", &id]).assert_ok().assert_stdout_has("archived text");
    for line in [
        "send --as ann --to bob hello",
        "send --as ann --to bob --create hello",
        "send --as ann --to cy,bob hello",
        &format!("reply --as ann {sent_id} hello"),
        "send --as bob --to ann hello",
        "reserve --as bob src",
    ] {
        env.run_line(line).assert_exit(3).assert_stderr_has("bob was removed");
    }
    env.send("ann", "all", "broadcast");
    assert_eq!(env.poll_texts("cy"), ["broadcast"]);
    assert!(env.list_names("bob/inbox").is_empty());

    env.run_line("init bob").assert_ok();
    env.send("ann", "bob", "restored");
    assert_eq!(env.poll_texts("bob"), ["restored"]);
}

#[test]
fn group_omits_removed_member() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    env.write_root_file("config.toml", "[groups]\nteam = ['bob', 'cy']\n");
    env.run_line("agent remove bob").assert_ok();
    env.send("ann", "team", "hello");
    assert_eq!(env.poll_texts("cy"), ["hello"]);
    assert!(env.list_names("bob/inbox").is_empty());
}

#[test]
fn removed_agent_claims_nothing_from_a_queue() {
    let env = TestEnv::with_agents(&["ann", "bob", "--queue", "jobs"]);
    env.run_line("agent remove bob").assert_ok();
    env.run_line("send --as ann --to jobs --task T-1 Port").assert_ok();
    env.run_line("poll --as bob --queue jobs --claim")
        .assert_exit(3)
        .assert_stderr_has("bob was removed");
    assert_eq!(read_status(&env, "jobs")["waiting"], 1);
}
