//! Text formats through `send`, `reply`, the outboxes and an inbox.

use crate::support::{TestEnv, envelope};

#[test]
fn route_converts_text_to_json_in_priority_order() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.write_aged_root_file("ann/outbox/1.txt", "@ann → @bob-: later\n");
    env.write_aged_root_file("ann/outbox/2.txt", "@ann → @bob!: [BLOCKED] T-1 - No key\n");
    env.write_aged_root_file("ann/outbox/3.txt", "[DONE] T-2 - Shipped\nTo: bob\n");
    env.run_line("route").assert_ok();
    let texts = ["[BLOCKED] T-1 - No key", "[DONE] T-2 - Shipped\nTo: bob", "later"];
    assert_eq!(env.poll_texts("bob"), texts);
    env.run_line("validate .agentpost/bob/inbox --strict").assert_ok().assert_stdout_has("3 valid");
}

#[test]
fn mailbox_format_agent_receives_only_mailbox_files() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.write_root_file("config.toml", "[agents.bob]\nformat = \"mailbox\"\n");
    let id = env.send("bob", "ann", "[REQUEST] T-1 - How far?");
    env.run(&["reply", "--as", "ann", &id, "[ACK] T-1 - QUEUED"]).assert_ok();
    env.run_line("send '@ann → @bob [CI]!: red'").assert_ok();
    env.write_aged_root_file("ann/outbox/a.json", envelope(1, "routed").to_string());
    env.run_line("route").assert_ok();
    env.write("old.json", envelope(2, "imported").to_string());
    env.run_line("import old.json").assert_ok();
    env.run_line("validate .agentpost/bob/inbox --format mailbox --strict")
        .assert_ok()
        .assert_stdout_has("4 valid");
}

#[test]
fn poll_orders_legacy_text_after_json() {
    let env = TestEnv::with_agents(&["bob"]);
    env.write_aged_root_file("bob/inbox/a.md", "From: cy\nDate: 2020-01-01\n\nOld");
    env.write_root_file("bob/inbox/b.json", envelope(1, "new").to_string());
    let records = env.poll("bob");
    assert_eq!([&records[0]["sender"], &records[1]["sender"]], ["ann", "cy"]);
    assert_eq!(records[1]["delivery"]["format"], "legacy");
}

#[test]
fn convert_treats_all_line_endings_alike() {
    let files = [
        ("Log\n@ann → @bob [CI]!: Red\nsee the log\n\n@bob → @ann: On it\n", 3),
        ("[BLOCKED] T-1 - No key\nFrom: ann\nBlocker: none\n  yet\n\n[DONE] T-2 - Out\n", 2),
        ("From: ann\nTo: bob\nSubject: Old\n\nText\n", 1),
    ];
    let env = TestEnv::empty();
    let read = |text: &str| {
        let run = env.run_with_stdin(&["convert", "-", "--lines", "--into", "envelope"], text);
        let mut messages = run.assert_ok().records();
        for message in &mut messages {
            message.as_object_mut().unwrap().retain(|key, _| key != "id" && key != "timestamp");
        }
        messages
    };
    for (text, count) in files {
        let expected = read(text);
        assert_eq!(expected.len(), count, "{text}");
        for end in ["\r", "\r\n"] {
            assert_eq!(read(&text.replace('\n', end)), expected, "{end:?}");
        }
    }
}
