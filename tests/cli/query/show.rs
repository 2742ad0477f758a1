//! `agentpost show`

use insta::assert_snapshot;
use serde_json::json;

use super::fixture::{create_team_fixture, id, record_transcript, write_message};
use crate::support::{TestEnv, envelope};

#[test]
fn show_prints_message_with_replies() {
    let lines = ["show 00000001", "show 00000001 --json", "show 4.json", "show 99999999"];
    assert_snapshot!(record_transcript(&create_team_fixture(), &lines));
}

#[test]
fn show_prints_claim_and_failure_details() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    // An automatic message triggers no notification, whose id would vary between runs.
    write_message(&env, "bob/inbox", 1, "ann", json!({ "automatic": true }));
    let lines = ["show 00000001", "show 00000001 --json"];
    env.run_line("poll --as cy --queue bob --claim").assert_ok();
    let claimed = record_transcript(&env, &lines);
    env.run_line(&format!("archive --as cy {} --fail --reason 'No disk'", id(1))).assert_ok();
    assert_snapshot!(claimed + &record_transcript(&env, &lines));
}

#[test]
fn show_reports_flawed_and_corrupt_files() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    write_message(&env, "bob/inbox", 1, "ann", json!({ "version": 1 }));
    env.write_aged_root_file("bob/inbox/half.json", "{\"type\":");
    let shown = env.run_line("show 1.json").assert_ok().assert_stdout_has("problem:  error[");
    assert!(shown.stdout.contains("(flawed: "), "{shown}");
    env.run_line("show half.json").assert_exit(1).assert_stderr_has("half.json:1:");
    assert_eq!(env.run_line("show half.json --raw").assert_ok().stdout, "{\"type\":");
}

#[test]
fn show_resolves_handles_of_messages_with_same_id() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.write_root_file("bob/inbox/a.json", envelope(1, "One").to_string());
    env.write_root_file("bob/inbox/b.json", envelope(1, "Other").to_string());
    let listed = env.run_line("list --json").assert_ok().records();
    assert_eq!(listed.len(), 2);
    for record in listed {
        let handle = record["delivery"]["handle"].as_str().unwrap();
        let shown = &env.run(&["show", handle, "--json"]).assert_ok().records()[0];
        assert_eq!(shown["content"], record["content"]);
        assert_eq!(shown["delivery"]["handle"], handle);
    }
}

#[test]
fn show_rejects_short_prefix() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let id = env.send("ann", "bob", "First");
    env.run(&["show", &id[..4]]).assert_exit(3).assert_stderr_has("only with 8 or more characters");
}
