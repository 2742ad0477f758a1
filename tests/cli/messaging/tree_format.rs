//! The format of new messages in a tree that other programs use, and the `format` setting.

use std::fs;

use serde_json::{Value, json};

use super::{create_env, extract_column};
use crate::support::{TestEnv, envelope};

fn build_mailbox_message() -> String {
    json!({
        "message_id": "m-1", "sender_agent_id": "ann", "recipient_agent_id": "bob",
        "timestamp_utc": "2026-05-04T10:00:00Z", "subject": "Status", "type": "INFO", "body": "Up",
    })
    .to_string()
}

/// Mailboxes that `init` did not create, with `text` at `path`.
fn create_tree(path: &str, text: String) -> TestEnv {
    let env = TestEnv::empty();
    for agent in ["ann", "bob", "cy"] {
        fs::create_dir_all(env.path(agent).join("inbox")).unwrap();
    }
    env.write_root_file(path, text);
    env
}

fn poll_formats(env: &TestEnv, agent: &str) -> Vec<Value> {
    env.poll(agent).iter().map(|record| record["delivery"]["format"].clone()).collect()
}

#[test]
fn mailbox_tree_gets_mailbox_messages() {
    for path in ["bob/inbox/m.json", "bob/archive/m.json"] {
        let env = create_tree(path, build_mailbox_message());
        let id = env.run_line("send --as ann --to cy --format envelope forced").assert_ok().stdout;
        env.run_line("init dee").assert_ok();
        env.send("ann", "cy", "sent");
        env.write_aged_root_file("ann/outbox/note.txt", "@ann -> @dee: routed");
        env.run_line(&format!("reply --as cy {id} replied")).assert_ok();
        env.run_line(&format!("archive --as cy {id} --fail --reason notified")).assert_ok();
        assert_eq!(poll_formats(&env, "cy"), ["mailbox"]);
        assert_eq!(poll_formats(&env, "dee"), ["mailbox"]);
        assert_eq!(poll_formats(&env, "ann"), ["mailbox", "mailbox"]);
    }
}

#[test]
fn format_persists_after_other_programs_delete_their_messages() {
    let env = create_tree("bob/inbox/m.json", build_mailbox_message());
    env.send("ann", "bob", "first");
    for name in env.list_names("bob/inbox") {
        fs::remove_file(env.path("bob/inbox").join(name)).unwrap();
    }
    env.send("ann", "bob", "second");
    assert_eq!(poll_formats(&env, "bob"), ["mailbox"]);
}

#[test]
fn other_roots_get_envelopes() {
    let mixed = create_tree("bob/inbox/1.json", envelope(1, "hi").to_string());
    let preexisting = TestEnv::empty();
    fs::create_dir(preexisting.path("")).unwrap();
    preexisting.run_line("init ann bob cy").assert_ok();
    for env in [create_env(), preexisting, mixed] {
        env.write_root_file("bob/inbox/m.json", build_mailbox_message());
        env.send("ann", "cy", "hi");
        assert_eq!(poll_formats(&env, "cy"), ["envelope"]);
    }
}

#[test]
fn format_setting_overrides_detection_but_not_an_agent_setting() {
    let env = create_tree("bob/archive/m.json", build_mailbox_message());
    env.write_root_file("config.toml", "format = 'envelope'\n[agents.bob]\nformat = 'mailbox'");
    env.send("ann", "all", "hi");
    assert_eq!(poll_formats(&env, "bob"), ["mailbox"]);
    assert_eq!(poll_formats(&env, "cy"), ["envelope"]);
}

#[test]
fn standard_mailbox_types_take_a_string_body() {
    for kind in ["ERROR", "TASK_ASSIGNMENT", "SYSTEM_ALERT"] {
        let env = create_env();
        env.write_root_file("config.toml", "format = 'mailbox'");
        let run = env
            .run_line(&format!("send --as ann --to bob --type {kind} 'disk is full'"))
            .assert_ok();
        let stored: Value = serde_json::from_str(&env.read_single_file("bob/inbox")).unwrap();
        assert_eq!([&stored["type"], &stored["body"]], [kind, "disk is full"]);
        assert_eq!(run.stderr, "");
    }
}

#[test]
fn built_in_types_keep_their_fields() {
    let env = create_tree("bob/archive/m.json", build_mailbox_message());
    env.run_line("send --as ann --to cy --type TASK_ASSIGNMENT --set task_id=T-1 Build")
        .assert_ok();
    assert_eq!(extract_column(&env.poll("cy"), "/content/description"), ["Build"]);
    env.run_line("send --as ann --to cy --type error full")
        .assert_exit(1)
        .assert_stderr_has("error_code");
    env.run_line("send --as ann --to cy --type ERROR --format envelope full").assert_exit(1);
}
