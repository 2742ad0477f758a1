//! `route`, and implicit routing by `poll`.

use std::fs;

use serde_json::json;

use super::{create_env, envelope_with, extract_column};
use crate::background::BackgroundProcess;
use crate::support::{TestEnv, envelope, list_tree};

#[test]
fn route_delivers_json_unchanged_in_priority_order() {
    let env = create_env();
    let text = format!("{:#}", envelope(1, "calm"));
    let urgent = json!({"sender": "cy", "recipient": "ann", "priority": "urgent"});
    env.write_root_file("ann/outbox/m.json", &text);
    env.write_root_file("cy/outbox/m.json", envelope_with(2, "fire", urgent));
    assert_eq!(
        extract_column(&env.run_line("route --json").assert_ok().records(), "/sender"),
        ["cy", "ann"]
    );
    assert_eq!(env.read_single_file("bob/inbox"), text);
    assert_eq!(env.read_single_file("ann/sent"), text);
    assert_eq!(env.run_line("route").assert_ok().stdout, "");
}

#[test]
fn poll_routes_only_its_own_messages() {
    let env = create_env();
    env.write_root_file("ann/outbox/m.json", envelope(1, "hi").to_string());
    assert!(env.poll("cy").is_empty());
    assert_eq!(env.list_names("ann/outbox"), ["m.json"]);
    assert_eq!(env.poll_texts("bob"), ["hi"]);
}

#[test]
fn route_debounces_text_file_and_keeps_original() {
    let env = create_env();
    env.write_fresh_root_file("ann/outbox/m.txt", "@ann → @bob: do");
    assert_eq!(env.run_line("route").assert_ok().assert_stderr_has("unchanged for 5s").stdout, "");
    env.write_aged_root_file("ann/outbox/m.txt", "@ann → @bob: do not");
    env.run_line("route").assert_ok().assert_stdout_has("@ann → @bob delivered");
    assert_eq!(env.poll_texts("bob"), ["do not"]);
    let original = fs::read_to_string(env.path("ann/sent/m.txt.orig")).unwrap();
    assert_eq!(original, "@ann → @bob: do not");
}

#[test]
fn route_dead_letters_undeliverable_message_and_continues() {
    for (fields, reason) in [
        (json!({"sender": "cy"}), "sender is cy, not ann"),
        (json!({"recipient": "bbo"}), "did you mean bob?"),
    ] {
        let env = create_env();
        env.write_root_file("ann/outbox/bad.json", envelope_with(1, "bad", fields));
        env.write_root_file("ann/outbox/good.json", envelope(2, "good").to_string());
        env.run_line("route").assert_exit(1).assert_stderr_has(reason);
        assert_eq!(env.poll_texts("bob"), ["good"]);
        assert_eq!(env.list_names("ann/failed"), ["bad.json", "bad.json.reason"]);
        assert!(fs::read_to_string(env.path("ann/errors.log")).unwrap().contains(reason));
        assert_eq!(extract_column(&env.poll("ann"), "/content/error_code"), ["INVALID_MESSAGE"]);
        assert!(env.poll("cy").is_empty());
    }
}

#[test]
fn route_dead_letters_corrupt_file_and_skips_other_json() {
    let env = create_env();
    env.write_aged_root_file("ann/outbox/broken.json", "{");
    env.write_aged_root_file("ann/outbox/state.json", r#"{"step": 3}"#);
    env.run_line("route")
        .assert_ok()
        .assert_stderr_has("broken.json")
        .assert_stderr_has("state.json");
    assert_eq!(env.list_names("ann/outbox"), ["state.json"]);
    assert_eq!(env.list_names("ann/failed"), ["broken.json", "broken.json.reason"]);
}

#[test]
fn route_delivers_flawed_messages() {
    let env = create_env();
    env.write_root_file("ann/outbox/a.json", envelope_with(1, "a", json!({"id": "free text"})));
    env.write_root_file(
        "ann/outbox/b.json",
        r#"{"type":"text","to":"bob","content":{"text":"b"}}"#,
    );
    env.run_line("route").assert_ok();
    assert_eq!(env.poll_texts("bob"), ["a", "b"]);
    assert_eq!(extract_column(&env.poll("bob"), "/sender"), ["ann"; 2]);
}

#[test]
fn route_dry_run_changes_nothing() {
    let env = create_env();
    env.write_aged_root_file("ann/outbox/a.txt", "@ann → @all: hi");
    env.write_aged_root_file("ann/outbox/b.txt", "@ann → @zed: hi");
    let before = list_tree(env.directory());
    env.run_line("route --dry-run")
        .assert_exit(1)
        .assert_stdout_has("@cy would be delivered")
        .assert_stderr_has("would move");
    assert_eq!(list_tree(env.directory()), before);
}

#[test]
fn route_accepts_reused_file_name_and_id() {
    let env = create_env();
    for text in ["first", "second"] {
        env.write_root_file("ann/outbox/x.json", envelope(1, text).to_string());
        env.run_line("route").assert_ok();
    }
    assert_eq!((env.poll("bob").len(), env.list_names("ann/sent").len()), (2, 2));
}

#[test]
fn route_does_not_repeat_interrupted_fan_out() {
    let env = create_env();
    for _ in 0..2 {
        env.write_aged_root_file("ann/outbox/m+staged-0badc0de.txt", "@ann → @ALL: once");
        env.run_line("route").assert_ok();
    }
    assert_eq!([env.poll_texts("bob"), env.poll_texts("cy")], [["once"]; 2]);
    assert!(env.list_names("ann/outbox").is_empty());
}

#[test]
fn route_converts_only_external_files_to_recipient_format() {
    let env = create_env();
    env.write_root_file("config.toml", "[agents.bob]\nformat = 'mailbox'");
    env.run_line("send --as ann --to bob --format envelope queued").assert_ok();
    let name = env.list_names("bob/inbox").remove(0);
    fs::rename(env.path("bob/inbox").join(&name), env.path("ann/outbox").join(name)).unwrap();
    env.write_root_file("ann/outbox/m.json", envelope(1, "foreign").to_string());
    assert_eq!(env.poll_texts("bob"), ["foreign", "queued"]);
    assert_eq!(extract_column(&env.poll("bob"), "/delivery/format"), ["mailbox", "envelope"]);
}

#[test]
fn route_follow_detects_new_mailboxes() {
    let env = create_env();
    let router = BackgroundProcess::start(env.command(&["route", "--follow", "--interval=100ms"]));
    env.write_root_file("ann/outbox/m.json", envelope(1, "a").to_string());
    router.wait_for_stdout("@ann → @bob delivered");
    env.run_line("init dee").assert_ok();
    env.write_root_file("dee/outbox/m.json", envelope_with(2, "b", json!({"sender": "dee"})));
    router.wait_for_stdout("@dee → @bob delivered");
}

#[test]
fn route_and_poll_debounce_json_lines() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    for directory in ["ann/outbox", "bob/inbox"] {
        env.write_fresh_root_file(
            &format!("{directory}/log.jsonl"),
            format!("{}\n", envelope(1, "First")),
        );
    }
    env.run_line("route").assert_ok().assert_stderr_has("log.jsonl is read once");
    assert_eq!(env.run_line("poll --as bob --archive").assert_ok().stdout, "");
    assert_eq!([env.list_names("ann/outbox"), env.list_names("bob/inbox")], [["log.jsonl"]; 2]);
}

#[test]
fn route_accepts_array_of_recipients() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    env.write_root_file(
        "ann/outbox/m.json",
        r#"{"from":"ann","to":["bob", "cy"],"message":"Both"}"#,
    );
    env.run_line("route").assert_ok();
    assert_eq!([env.poll_texts("bob"), env.poll_texts("cy")], [["Both"]; 2]);
}

#[test]
fn route_keeps_quoted_headers_in_the_body() {
    for body in [
        "one\n@cy → @bob was the plan",
        "one\n- @ann → @cy: asked for a review",
        "one\n```\n@ann → @cy: an example\n```",
    ] {
        let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
        env.write_aged_root_file(
            "ann/outbox/a.txt",
            format!("@ann → @bob: {body}\n@ann → @cy: two"),
        );
        env.run_line("route").assert_ok();
        assert_eq!([env.poll_texts("bob"), env.poll_texts("cy")], [[body], ["two"]]);
    }
}

#[test]
fn route_splits_a_list_of_headers_and_after_an_unclosed_fence() {
    for text in ["- @ann → @bob: one\n- @ann → @cy: two", "@ann → @bob: one\n```\n@ann → @cy: two"]
    {
        let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
        env.write_aged_root_file("ann/outbox/a.txt", text);
        env.run_line("route").assert_ok();
        assert_eq!(env.poll_texts("cy"), ["two"]);
    }
}
