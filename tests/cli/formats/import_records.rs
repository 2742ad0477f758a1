//! `import` of `--json` output and of shared inboxes.

use serde_json::{Value, json};

use crate::support::{TestEnv, envelope, merge_fields};

/// Returns a sorted `AGENT/STATE TEXT` line for each message.
fn list_locations(env: &TestEnv) -> Vec<String> {
    let describe = |record: &Value| {
        let agent = record["delivery"]["path"].as_str().unwrap().rsplit('/').nth(2).unwrap();
        let [state, text] = [&record["delivery"]["state"], &record["content"]["text"]];
        format!("{agent}/{} {}", state.as_str().unwrap(), text.as_str().unwrap_or("(notice)"))
    };
    let mut locations: Vec<_> =
        env.run_line("list --all --json").assert_ok().records().iter().map(describe).collect();
    locations.sort();
    locations
}

#[test]
fn import_restores_listing_in_every_state_once() {
    let old = TestEnv::with_agents(&["ann", "bob"]);
    old.send("ann", "bob", "packed");
    old.run_line("poll --as bob --archive").assert_ok();
    old.run_line("prune --keep 0").assert_ok();
    let failed = old.send("ann", "bob", "failed");
    old.run(&["archive", "--as", "bob", &failed, "--fail", "--reason", "No disk"]).assert_ok();
    old.send("ann", "bob", "claimed");
    old.run_line("poll --as bob --claim").assert_ok();
    let to = |number, text, recipient: &str| {
        merge_fields(envelope(number, text), json!({ "recipient": recipient })).to_string()
    };
    old.write_aged_root_file("bob/inbox/all.json", to(1, "broadcast", "all"));
    old.write_aged_root_file("bob/inbox/note.txt", "legacy");
    old.write_aged_root_file("ann/sent/far.json", to(2, "sent", "remote"));
    old.write_aged_root_file("ann/failed/lost.json", to(3, "undelivered", "nobody"));
    old.write_aged_root_file("ann/outbox/next.json", to(4, "queued", "bob"));
    let mailbox = json!({
        "message_id": "note-7", "sender_agent_id": "ann", "recipient_agent_id": "bob",
        "timestamp_utc": "2026-05-04T10:00:00Z", "subject": "Hi", "type": "INFO", "body": "mailbox",
    });
    old.write_aged_root_file("bob/archive/note.json", mailbox.to_string());
    let backup = old.write("backup.jsonl", old.run_line("list --all --json").assert_ok().stdout);
    let import = format!("import {} --create", backup.display());

    let env = TestEnv::empty();
    env.run_line(&import).assert_ok().assert_stdout_has("imported 10 messages");
    let expected = [
        "ann/failed undelivered",
        "ann/inbox (notice)",
        "ann/outbox queued",
        "ann/sent sent",
        "bob/archive mailbox",
        "bob/archive packed",
        "bob/claimed claimed",
        "bob/failed failed",
        "bob/inbox broadcast",
        "bob/inbox legacy",
    ];
    assert_eq!(list_locations(&old), expected);
    assert_eq!(list_locations(&env), expected);
    assert!(!env.run_line("show note-7 --raw").assert_ok().stdout.contains("delivery"));
    env.run_line(&import).assert_ok().assert_stdout_has("imported 0 messages");
    old.run_line(&import).assert_ok().assert_stdout_has("imported 0 messages");

    let mut pending = env.poll_texts("bob");
    pending.sort();
    assert_eq!(pending, ["broadcast", "claimed", "legacy", "queued"]);
    env.run_line(&import).assert_ok().assert_stdout_has("imported 0 messages");

    let env = TestEnv::empty();
    env.write("shown.json", old.run(&["show", &failed, "--json"]).assert_ok().stdout);
    env.run_line("import shown.json --create").assert_ok();
    env.run(&["show", &failed]).assert_ok().assert_stdout_has("No disk");
    assert_eq!(list_locations(&env), ["bob/failed failed"]);
}

#[test]
fn import_resolves_shared_inbox_recipient_by_file_name_or_flag() {
    let unaddressed = json!({ "from": "lead", "body": "hi" });
    let for_cy = merge_fields(unaddressed.clone(), json!({ "to": "cy" }));
    for (file, message, arguments, expected) in [
        ("team/inbox/cy.jsonl", &for_cy, "team", "cy"),
        ("team/inbox/cy.json", &for_cy, "team --to dee", "cy"),
        ("team/inbox/cy.jsonl", &unaddressed, "team", "cy"),
        ("team/inbox/cy.jsonl", &unaddressed, "team/inbox/cy.jsonl --to dee", "dee"),
        ("team/inbox/1.json", &unaddressed, "team/inbox --to dee", "dee"),
        ("old/bob/inbox/1.json", &unaddressed, "old --to dee", "bob"),
        ("bob/inbox/copy.jsonl", &for_cy, "bob", "bob"),
        ("bob/inbox/messages.jsonl", &unaddressed, "bob", "bob"),
        ("bob/inbox/lead.jsonl", &unaddressed, "bob", "bob"),
        ("bob/inbox/hello.json", &unaddressed, "bob", "bob"),
    ] {
        let env = TestEnv::empty();
        env.write(file, message.to_string());
        env.run_line(&format!("import --root .agentpost --create {arguments}")).assert_ok();
        assert_eq!(list_locations(&env), [format!("{expected}/inbox hi")], "{file}: {arguments}");
        assert!(!env.path("team").exists());
    }
}

#[test]
fn import_deduplicates_equivalent_paths() {
    let env = TestEnv::with_agents(&["bob"]);
    let path = env.write("old/note.txt", "@ann → @bob: hi");
    std::os::unix::fs::symlink(&path, env.directory().join("link.txt")).unwrap();
    for name in ["old/note.txt", "./old/../old", "link.txt", path.to_str().unwrap()] {
        env.run(&["import", name]).assert_ok();
    }
    assert_eq!(env.poll_texts("bob"), ["hi"]);
}

#[test]
fn import_preserves_state_of_record_with_unusual_delivery_fields() {
    let env = TestEnv::with_agents(&["bob"]);
    let delivery =
        json!({ "state": "archive", "path": "C:\\root\\bob\\archive\\1.json", "attempts": 1.0 });
    env.write(
        "saved.json",
        merge_fields(envelope(1, "hi"), json!({ "delivery": delivery })).to_string(),
    );
    env.run_line("import saved.json").assert_ok();
    assert_eq!(list_locations(&env), ["bob/archive hi"]);
}

#[test]
fn import_preserves_state_of_listing_that_is_saved_under_a_mailbox_name() {
    for path in ["backup/inbox.jsonl", "backup/inbox/saved.jsonl"] {
        let env = TestEnv::with_agents(&["bob"]);
        let delivery = json!({ "state": "archive", "path": "/root/bob/archive/1.json" });
        env.write(
            path,
            merge_fields(envelope(1, "hi"), json!({ "delivery": delivery })).to_string(),
        );
        env.run(&["import", path]).assert_ok();
        assert_eq!(list_locations(&env), ["bob/archive hi"]);
    }
}

#[test]
fn import_rejects_outbox_file_with_several_headers_without_lines() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    env.write("old/ann/outbox/notes.txt", "@ann -> @bob: one\n@ann -> @cy: two\n");
    env.run_line("import old").assert_exit(1).assert_stdout_has("--lines");
    assert!(env.poll("bob").is_empty());
    env.run_line("import old --lines").assert_ok();
    assert_eq!([env.poll_texts("bob"), env.poll_texts("cy")], [["one"], ["two"]]);
}
