//! `agentpost import`

use std::fs;
use std::path::PathBuf;

use insta::assert_snapshot;
use serde_json::json;

use crate::support::{TestEnv, envelope, list_tree};

/// Creates a directory tree with messages in each supported legacy layout.
fn create_legacy_tree() -> TestEnv {
    let env = TestEnv::empty();
    for (name, text) in [
        ("bob/inbox/braces.json", r#"{{ {"from":"Ann Lee","id":"{{id}}","body":"braces"} }}"#),
        (
            "bob/inbox/comment.json",
            "{\"from\":\"cy\", // sic\n\"id\":\"{{id}}\",\"body\":\"comment\"}",
        ),
        ("bob/inbox/note.md", "# Note\r\n**From**: cy\r\n"),
        ("bob/inbox/task.json", r#"{"task_id":"T-1","name":"Sweep","created_by":"cy"}"#),
        ("bob/inbox/half.json", r#"{"from":"cy","body":"ha"#),
        ("bob/inbox/draft.tmp", "From: cy"),
        ("bob/inbox/archive/done.json", r#"{"from":"cy","body":"done"}"#),
        ("bob/state.json", r#"[{"busy":true},{"busy":false}]"#),
        ("bob/outbox/up.json", r#"{"target":"cy","type":"INFO","body":"from the outbox"}"#),
        ("b-ob/inbox.json", r#"[{"from":"cy","body":"one"},{"from":"cy","body":"two"}]"#),
        ("stray.json", r#"{"from":"cy","to":"ALL_ACTIVE_AGENTS","body":"everyone"}"#),
        ("readme.md", "Nobody's"),
    ] {
        env.write(&format!("old/{name}"), text);
    }
    env
}

fn read_tree(directory: PathBuf) -> Vec<(PathBuf, Vec<u8>)> {
    let read = |path: PathBuf| (path.clone(), fs::read(path).unwrap_or_default());
    list_tree(&directory).into_iter().map(read).collect()
}

#[test]
fn import_writes_valid_messages_and_reports_skipped_files() {
    let env = create_legacy_tree();
    let before = read_tree(env.directory().join("old"));
    assert_snapshot!(env.run_line("import old --create"));
    env.run_line("validate .agentpost").assert_ok().assert_stdout_has("10 valid");
    assert_eq!(read_tree(env.directory().join("old")), before);

    let records = env.poll("bob");
    let braces = records.iter().find(|record| record["content"]["text"] == "braces").unwrap();
    assert_eq!(braces["sender"], "Ann-Lee");
    assert_eq!(braces["converted_from"]["fields"]["id"], "{{id}}");
    assert_eq!((records.len(), env.list_names("bob/archive").len()), (5, 1));
    assert_eq!(env.poll_texts("b-ob"), ["one", "two", "everyone"]);
    assert_eq!(env.poll("cy")[0]["sender"], "bob");
}

#[test]
fn import_is_idempotent_after_copy_and_archive() {
    let env = create_legacy_tree();
    env.run_line("import old --create").assert_exit(1);
    env.run_line("poll --as bob --archive").assert_ok();
    for (path, bytes) in
        read_tree(env.directory().join("old")).into_iter().filter(|f| f.0.is_file())
    {
        fs::write(path, bytes).unwrap();
    }
    fs::rename(env.directory().join("old"), env.directory().join("copy")).unwrap();
    env.run_line("import copy --create")
        .assert_stdout_has("imported 0 messages")
        .assert_stdout_has("10 already there");
}

#[test]
fn import_dry_run_counts_and_creates_nothing() {
    let env = create_legacy_tree();
    env.run_line("import old --create --dry-run").assert_stdout_has("would import 10 messages");
    assert!(!env.path("").exists());
}

#[test]
fn import_flags_select_recipient_and_state() {
    let env = create_legacy_tree();
    env.run_line("import old --create --map b-ob=bob --to cy --state archive").assert_exit(1);
    assert_eq!(env.list_names("bob/archive").len(), 8);
    assert_eq!(env.list_names("cy/archive").len(), 2);
    assert!(env.list_names("bob/inbox").is_empty() && !env.path("b-ob").exists());
}

#[test]
fn import_creates_mailbox_only_with_create_flag() {
    let env = TestEnv::with_agents(&["ann"]);
    env.write("a.json", envelope(1, "hello").to_string());
    env.run_line("import a.json").assert_exit(3).assert_stdout_has("use --map or --create");
    assert!(!env.path("bob").exists());
}

#[test]
fn import_stores_valid_message_byte_for_byte() {
    let (env, text) = (TestEnv::with_agents(&["bob"]), format!("{:#}\n", envelope(1, "hello")));
    env.write("a.json", &text);
    env.run_line("import a.json").assert_ok();
    assert_eq!(env.read_single_file("bob/inbox"), text);
}

#[test]
fn import_keeps_distinct_messages_with_same_id() {
    let (env, mut other) = (TestEnv::with_agents(&["bob"]), envelope(1, "hello"));
    other["metadata"] = json!({ "attempt": 2 });
    env.write("a.json", json!([envelope(1, "hello"), other, envelope(1, "hello")]).to_string());
    env.run_line("import a.json")
        .assert_ok()
        .assert_stdout_has("imported 2 messages from 1 file; 1 already there");
}

#[test]
fn import_does_not_infer_recipient_from_generic_directory() {
    let env = TestEnv::empty();
    for (number, directory) in (1..).zip(["work/archive", "work/mailbox", "post/inbox/bob"]) {
        env.write(&format!("old/{directory}/a.json"), envelope(number, "hello").to_string());
    }
    let summary = env.run_line("import old --create --json").assert_ok().records().remove(0);
    assert_eq!(summary["mailboxes"], json!({ "bob": 3 }));
}

#[test]
fn import_does_not_requeue_processed_message_from_sender_copy() {
    let env = TestEnv::with_agents(&["bob"]);
    for file in ["ann/outbox/a.json", "bob/inbox/processed/a.json"] {
        env.write(&format!("old/{file}"), envelope(1, "hello").to_string());
    }
    env.write("old/ann/sent/b.json", envelope(2, "delivered long ago").to_string());
    env.run_line("import old").assert_ok();
    assert_eq!((env.list_names("bob/inbox").len(), env.list_names("bob/archive").len()), (0, 2));
}

#[test]
fn import_reads_owner_and_processed_ids_of_single_file_mailbox() {
    let env = TestEnv::with_agents(&["bob"]);
    let messages =
        [1, 2].map(|n| json!({ "id": format!("m{n}"), "from": "cy", "body": format!("no. {n}") }));
    let file = json!({ "agent": "bob", "messages": messages, "processed_ids": ["m1"] });
    env.write("box_1.json", file.to_string());
    env.run_line("import box_1.json").assert_ok();
    assert_eq!(
        (env.poll_texts("bob"), env.list_names("bob/archive").len()),
        (vec!["no. 2".into()], 1)
    );
}

#[test]
fn import_rejects_source_inside_root() {
    let env = create_legacy_tree();
    let before = read_tree(env.directory().join("old"));
    env.run_line("import old/bob/../ --root old")
        .assert_exit(1)
        .assert_stderr_has("name another root");
    assert_eq!(read_tree(env.directory().join("old")), before);
}

#[test]
fn import_skips_message_violating_custom_schema() {
    let env = TestEnv::with_agents(&["bob"]);
    env.write_root_file("config.toml", "schemas = \".types\"\n");
    env.write_root_file(".types/text.json", r#"{"required": ["lang"]}"#);
    env.write("a.json", envelope(1, "hello").to_string());
    env.run_line("import a.json")
        .assert_exit(1)
        .assert_stdout_has("\"lang\" is a required property");
}

#[test]
fn import_keeps_identical_log_lines_for_any_line_ending() {
    for end in ["\n", "\r"] {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        env.write("log.txt", ["@ann → @bob: Again", end].concat().repeat(2));
        env.run_line("import log.txt --lines").assert_ok().assert_stdout_has("imported 2 messages");
        env.run_line("import log.txt --lines").assert_ok().assert_stdout_has("2 already there");
    }
}

#[test]
fn import_warns_about_repairs() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.write("sound.json", envelope(1, "Hi").to_string());
    assert_eq!(env.run_line("import sound.json").assert_ok().stderr, "");
    env.write("flawed.json", super::envelope_with_field("timestamp", "yesterday"));
    env.run_line("import flawed.json").assert_ok().assert_stderr_has("repaired 1 flawed message");
}

#[test]
fn import_deduplicates_saved_record_against_its_message() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.send("ann", "bob", "Once");
    env.write("saved.jsonl", env.run_line("poll --as bob --archive --json").assert_ok().stdout);
    env.run_line("import saved.jsonl").assert_ok();
    assert_eq!(env.poll("bob").len(), 0);
}

#[test]
fn import_creates_mailbox_for_empty_inbox_and_delivers_broadcast() {
    let env = TestEnv::empty();
    env.write("old/ann/outbox/a.txt", "@ann → @all: For everyone");
    for directory in ["old/bob/inbox", "old/app/templates/inbox"] {
        std::fs::create_dir_all(env.directory().join(directory)).unwrap();
    }
    env.run_line("import old --create --dry-run").assert_ok().assert_stdout_has("bob: 1 message");
    env.run_line("import old --create").assert_ok();
    assert_eq!([env.poll_texts("ann").len(), env.poll_texts("bob").len()], [0, 1]);
    assert!(!env.path("templates").exists());
}

#[test]
fn import_of_root_preserves_states_and_reports_packs() {
    let (old, env) = (TestEnv::with_agents(&["ann", "bob"]), TestEnv::empty());
    old.send("ann", "bob", "Packed");
    old.run_line("poll --as bob --archive").assert_ok();
    old.run_line("prune --keep 0").assert_ok();
    let failed = old.send("ann", "bob", "Failed");
    old.run(&["archive", "--as", "bob", &failed, "--fail", "--reason", "No"]).assert_ok();
    old.write_aged_root_file("ann/outbox/note.txt", "@ann → @bob: Routed");
    old.run_line("route").assert_ok();
    let run = env.run(&["import", old.path("").to_str().unwrap(), "--create"]);
    run.assert_exit(1).assert_stdout_has("it is a pack");
    env.run_line("list --as bob --search Failed").assert_ok().assert_stdout_has("(failed)");
    assert_eq!(env.poll_texts("bob"), ["Routed"]);
    assert_eq!(env.run_line("list --search Routed --json").assert_ok().records().len(), 1);
}

#[test]
fn import_keeps_outbox_failures_retryable() {
    let old = TestEnv::with_agents(&["ann"]);
    old.write_root_file("ann/outbox/x.json", envelope(1, "Refused").to_string());
    old.run_line("route").assert_exit(1);
    old.write_root_file("ann/outbox/failed/y.json", envelope(2, "Set aside").to_string());
    old.write_root_file("ann/outbox/failed/y.json.reason", "The line was down\r\n");
    let import = format!("import {}", old.path("").display());

    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.run_line(&import).assert_ok();
    for (number, reason) in [(1, "no agent named bob"), (2, "The line was down")] {
        env.run_line(&format!("show {}", envelope(number, "")["id"]))
            .assert_ok()
            .assert_stdout_has(reason);
    }
    assert!(env.poll_texts("bob").is_empty());
    env.run_line("retry --as bob --all-failed").assert_ok();
    env.run_line(&import).assert_ok().assert_stdout_has("imported 0");
    assert_eq!(env.poll_texts("bob"), ["Refused", "Set aside"]);

    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.run_line(&format!("{import} --state inbox")).assert_ok();
    assert_eq!(env.poll_texts("bob"), ["Refused", "Set aside"]);
}

#[test]
fn import_prefers_later_attempt_to_failed_sender_copy() {
    for (later, state) in [("sent", "archive"), ("outbox", "inbox")] {
        let env = TestEnv::with_agents(&["ann", "bob"]);
        for directory in ["outbox/failed", later] {
            env.write(&format!("old/ann/{directory}/x.json"), envelope(1, "Again").to_string());
        }
        env.run_line("import old").assert_ok();
        assert_eq!(env.list_names(&format!("bob/{state}")).len(), 1, "{later}");
    }
}

#[test]
fn import_treats_blank_reason_as_missing() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.write("old/bob/failed/x.json", envelope(1, "Lost").to_string());
    env.write("old/bob/failed/x.json.reason", "\r\n");
    env.run_line("import old").assert_ok();
    env.run_line(&format!("show {}", envelope(1, "")["id"]))
        .assert_ok()
        .assert_stdout_has("before it was imported");
}

#[test]
fn import_creates_mailboxes_when_all_inboxes_are_empty() {
    for file in ["old/ann/sent/x.txt", "old/ann/outbox.txt"] {
        let env = TestEnv::empty();
        env.write(file, "@ann → @all: For everyone");
        for directory in ["old/ann/inbox", "old/bob/inbox"] {
            fs::create_dir_all(env.directory().join(directory)).unwrap();
        }
        env.run_line("import old --create").assert_ok().assert_stdout_has("bob: 1 message");
    }
}
