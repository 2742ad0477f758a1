//! `import` from Claude Code teams, amq and mcp_agent_mail.

use serde_json::{Value, json};

use crate::support::{TestEnv, merge_fields};

/// Returns `mailbox state sender time priority text` for each message, sorted.
fn list_summaries(env: &TestEnv) -> Vec<String> {
    let summarize = |it: Value| {
        let mailbox = it["delivery"]["path"].as_str().unwrap().rsplit('/').nth(2).unwrap().into();
        let parts = [
            &mailbox,
            &it["delivery"]["state"],
            &it["sender"],
            &it["timestamp"],
            &it["priority"],
            &it["content"]["text"],
        ];
        Vec::from_iter(parts.map(|part: &Value| part.as_str().unwrap_or("normal"))).join(" ")
    };
    let mut lines = Vec::from_iter(
        env.run_line("list --all --json").assert_ok().records().into_iter().map(summarize),
    );
    lines.sort();
    lines
}

fn format_markdown(header: &Value, text: &str) -> String {
    format!("---json\n{header:#}\n---\n\n{text}\n")
}

fn count_thread(env: &TestEnv, id: &str) -> usize {
    env.run(&["list", "--thread", id, "--json"]).assert_ok().records().len()
}

#[test]
fn claude_code_team_keeps_recipient_and_read_state() {
    let env = TestEnv::empty();
    let write_inbox = |is_second_read: bool| {
        let entries = json!([
            { "from": "lead", "text": "Old", "timestamp": "2026-02-09T04:29:11.930Z", "read": true },
            { "from": "lead", "text": "New", "summary": "Parser", "timestamp": "2026-02-09T04:30:00Z", "color": "blue", "read": is_second_read },
        ]);
        env.write("team/inboxes/tasks.json", format!("{entries:#}"));
    };
    write_inbox(false);
    env.write("team/inboxes/lead.json", "[]");
    env.write("team/config.json", r#"{"name": "team", "members": [{"name": "lead"}]}"#);
    env.run_line("import team --create").assert_ok();
    let expected = [
        "tasks archive lead 2026-02-09T04:29:11.930Z normal Old",
        "tasks inbox lead 2026-02-09T04:30:00Z normal New",
    ];
    assert_eq!(list_summaries(&env), expected);
    assert_eq!(env.poll("tasks")[0]["subject"], "Parser");
    env.send("tasks", "lead", "The mailbox of an empty inbox exists");
    write_inbox(true);
    env.run_line("import team").assert_ok().assert_stdout_has("2 already there");
    env.run_line("import team/inboxes/tasks.json --to lead")
        .assert_ok()
        .assert_stdout_has("lead: 2 messages");
}

#[test]
fn amq_root_keeps_states_and_threads() {
    let env = TestEnv::empty();
    let create_header = |number: u32, from: &str, to: &str| json!({ "schema": 1, "id": format!("m{number}"), "from": from, "to": [to], "thread": "p2p/ann__bob", "created": format!("2026-01-01T00:00:0{number}Z") });
    let question = format_markdown(
        &merge_fields(create_header(1, "ann", "bob"), json!({ "priority": "urgent" })),
        "Why?",
    );
    let answer = format_markdown(
        &merge_fields(create_header(2, "bob", "ann"), json!({ "refs": ["m1"] })),
        "Because",
    );
    let rejected = format_markdown(&create_header(3, "ann", "bob"), "Rejected");
    let dead_letter = format!(
        "---\n{}\n---\n{rejected}",
        json!({ "original_id": "m3", "failure_reason": "invalid_header" })
    );
    for (path, text) in [
        ("bob/inbox/cur/m1.md", &question),
        (
            "ann/acks/received/m1.json",
            &json!({ "msg_id": "m1", "from": "bob", "to": "ann" }).to_string(),
        ),
        ("ann/outbox/sent/m1.md", &question),
        ("ann/inbox/new/m2.md", &answer),
        ("bob/outbox/sent/m2.md", &answer),
        ("bob/dlq/new/d.md", &dead_letter),
        ("ann/outbox/sent/m3.md", &rejected),
        ("ann/inbox/tmp/m4.md", &"---json\n{".into()),
        (
            "bob/receipts/m1.json",
            &json!({ "msg_id": "m1", "sender": "ann", "stage": "drained" }).to_string(),
        ),
    ] {
        env.write(&format!("amq/agents/{path}"), text);
    }
    env.run_line("import amq --create").assert_ok();
    let expected = [
        "ann inbox bob 2026-01-01T00:00:02Z normal Because",
        "bob archive ann 2026-01-01T00:00:01Z urgent Why?",
        "bob failed ann 2026-01-01T00:00:03Z normal Rejected",
    ];
    assert_eq!(list_summaries(&env), expected);
    assert_eq!((&env.poll("ann")[0]["in_reply_to"], count_thread(&env, "m1")), (&json!("m1"), 3));
    env.run_line("show m3").assert_ok().assert_stdout_has("invalid_header");
    env.run_line("validate .agentpost --conversation").assert_ok();
}

#[test]
fn mcp_agent_mail_archive_gives_each_recipient_one_copy() {
    for config in ["", "format = 'envelope'"] {
        let env = TestEnv::with_agents(&["RedFox"]);
        env.write_root_file("config.toml", config);
        let header = json!({ "id": 7, "thread_id": null, "from": "RedFox", "to": ["BlueLake"], "cc": [], "bcc": ["GreenHill"], "subject": "Plan", "importance": "high", "created": "2026-03-01T10:00:00+00:00", "attachments": [] });
        let reply = json!({ "id": 8, "thread_id": "7", "from": "BlueLake", "to": ["RedFox"], "importance": "normal", "created": "2026-03-01T11:00:00+00:00" });
        for directory in
            ["messages", "agents/RedFox/outbox", "agents/BlueLake/inbox", "agents/GreenHill/inbox"]
        {
            env.write(&format!("p/{directory}/2026/03/plan__7.md"), format_markdown(&header, "Go"));
        }
        env.write("p/agents/RedFox/inbox/2026/03/re__8.md", format_markdown(&reply, "Yes"));
        env.write("p/agents/RedFox/profile.json", r#"{"name": "RedFox", "program": "x"}"#);
        env.write("p/messages/threads/7.md", "# Thread 7\n\n## 2026-03-01 — BlueLake → RedFox\n");
        env.write("p/attachments/ab/abc.webp", b"RIFF\0\0");
        env.run_line("import p --create").assert_ok();
        let expected = [
            "BlueLake inbox RedFox 2026-03-01T10:00:00Z high Go",
            "GreenHill inbox RedFox 2026-03-01T10:00:00Z high Go",
            "RedFox inbox BlueLake 2026-03-01T11:00:00Z normal Yes",
        ];
        assert_eq!(list_summaries(&env), expected, "{config}");
        assert!(!env.read_single_file("BlueLake/inbox").contains("GreenHill"));
        assert_eq!(count_thread(&env, env.poll("RedFox")[0]["id"].as_str().unwrap()), 3);
    }
}

#[test]
fn front_matter_in_an_inbox_polls_as_it_imports() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let text =
        "---\nfrom: ann\nto: [bob]\ncreated: 2026-01-01T00:00:00Z\npriority: low\n---\nHello\n";
    env.write_aged_root_file("bob/inbox/m.md", text);
    env.write("old/ann/inbox/m.md", text);
    env.run_line("import old").assert_ok();
    let expected =
        ["ann", "bob"].map(|name| format!("{name} inbox ann 2026-01-01T00:00:00Z low Hello"));
    assert_eq!(list_summaries(&env), expected);
}

#[test]
fn urgent_front_matter_is_polled_first() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    env.send("ann", "bob", "Later");
    env.write_aged_root_file("bob/inbox/m.md", "---\nfrom: ann\npriority: urgent\n---\nNow\n");
    assert_eq!(env.poll_texts("bob"), ["Now", "Later"]);
}

#[test]
fn invalid_front_matter_is_not_imported_as_text() {
    let env = TestEnv::empty();
    env.write("old/bob/inbox/m.md", "---json\n{\n  'from': 'ann'\n}\n---\nHello\n");
    env.run_line("import old --create")
        .assert_exit(1)
        .assert_stdout_has("m.md:3: JSON has no single-quoted strings");
}
