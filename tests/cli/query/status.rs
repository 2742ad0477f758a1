//! `status` and its suggested fixes.

use std::os::unix::fs::symlink;

use insta::assert_snapshot;
use serde_json::json;

use super::fixture::{create_team_fixture, record_transcript, run_bash, write_message};
use crate::support::{TestEnv, envelope, merge_fields, wait_until};

#[test]
fn status_prints_agents_and_health_issues() {
    let env = create_team_fixture();
    env.run_line("poll --as bob --queue cy --claim").assert_ok();
    write_message(&env, "bob/outbox", 5, "bob", json!({ "recipient": "ann" }));
    write_message(&env, "cy", 6, "ann", json!({}));
    for name in ["a", "b", "c", "d"] {
        env.write_aged_root_file(&format!("bob/inbox/{name}.json"), "{");
    }
    assert_snapshot!(record_transcript(&env, &["status", "status --json"]));
}

#[test]
fn status_does_not_report_incomplete_file_as_unreadable() {
    let env = TestEnv::with_agents(&["bob"]);
    env.write_fresh_root_file("bob/inbox/half.json", "");
    let run = env.run_line("status").assert_ok().assert_stderr_has("half.json is read once");
    assert!(!run.stdout.contains("fix:"), "{run}");
}

/// Runs the only fix that `status` prints and asserts that no health issue remains.
#[track_caller]
fn apply_fix(env: &TestEnv) {
    let before = env.run_line("status --root .agentpost").assert_ok();
    let fixes: Vec<_> = before.stdout.lines().filter_map(|l| l.strip_prefix("  fix: ")).collect();
    assert_eq!(fixes.len(), 1, "{before}");
    let fix_output = run_bash(env, fixes[0]);
    let after = env.run_line("status").assert_ok();
    assert!(!after.stdout.contains("fix:"), "{before}\n{fix_output}\n{after}");
    fix_output.assert_ok();
}

#[test]
fn status_fix_clears_unreadable_file() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    for directory in ["inbox", "outbox"] {
        for (name, bytes) in [
            ("half.json", "{"),
            ("-it's $HOME & more.json", "{"),
            ("bell\u{7}\n'.json", "{"),
            ("state.json", "{\"step\":3}"),
        ] {
            env.write_aged_root_file(&format!("bob/{directory}/{name}"), bytes);
            apply_fix(&env);
        }
        symlink("nowhere", env.path(&format!("bob/{directory}/link.json"))).unwrap();
        apply_fix(&env);
    }
}

#[test]
fn status_fix_delivers_undelivered_and_misplaced_messages() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    for (number, path) in (1..).zip(["ann/outbox/a.json", "bob/b.json", "notes/c.json", "d.json"]) {
        env.write_aged_root_file(path, envelope(number, path).to_string());
        apply_fix(&env);
        assert_eq!(env.poll("bob").len(), number as usize);
    }
    write_message(&env, "dee", 5, "ann", json!({}));
    apply_fix(&env);
    assert_eq!(env.poll_texts("dee"), ["Hello"]);
}

#[test]
fn status_fix_imports_files_that_need_conversion() {
    let env = TestEnv::with_agents(&["ann", "bob"]);
    let to = |name: &str, number: u32| {
        merge_fields(envelope(number, &number.to_string()), json!({ "recipient": name }))
    };
    for (path, text) in [
        ("bob/inbox/list.json", json!([to("bob", 1), to("Robert", 2)]).to_string()),
        ("bob/inbox/list.json", format!("{}\n{}", to("all", 3), to("bob", 4))),
        ("ann/outbox/list.json", json!({ "messages": [to("bob", 5)] }).to_string()),
        ("bob/noted.json", format!("// by hand\n{}", to("bob", 6))),
        ("broadcast/it's.json", to("ALL", 7).to_string()),
        ("ann/own.json", to("all", 8).to_string()),
    ] {
        env.write_aged_root_file(path, text);
        apply_fix(&env);
    }
    assert_eq!(env.poll_texts("bob"), ["1", "2", "3", "4", "5", "6", "7", "8"]);
    assert_eq!(env.run_line("status --json").assert_ok().records().len(), 2, "no mailbox was made");
}

#[test]
fn status_fix_sends_outbox_batch_as_its_owner() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    let list = json!([envelope(1, "One"), envelope(2, "Two")]).to_string();
    env.write_aged_root_file("ann/outbox/list.json", &list);
    apply_fix(&env);
    assert_eq!(env.poll_texts("bob"), ["One", "Two"]);
    assert_eq!(env.list_names("ann/sent").len(), 2);

    env.write_aged_root_file("cy/outbox/list.json", &list);
    env.run_line("status").assert_ok().assert_stdout_has("fix: agentpost send --as cy --file");
}

#[test]
fn status_ignores_agent_data_files() {
    let env = TestEnv::with_agents(&["bob"]);
    env.write_aged_root_file("bob/trips.json", r#"[{"from":"Paris","to":"Rome","text":"by air"}]"#);
    assert!(!env.run_line("status").assert_ok().stdout.contains("trips"));
}

#[test]
fn status_fix_releases_expired_claim_and_fails_expired_message() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    env.send("ann", "bob", "Work");
    env.run_line("poll --as cy --queue bob --claim --lease 1ms").assert_ok();
    wait_until("the lease expires", || env.run_line("status").stdout.contains("cy claimed"));
    apply_fix(&env);
    assert_eq!(env.list_names("bob/inbox").len(), 1);

    write_message(&env, "cy/inbox", 1, "ann", json!({ "expires_at": "2020-01-01T00:00:00Z" }));
    apply_fix(&env);
    assert!(env.list_names("cy/failed").contains(&"1.json".to_owned()));
    assert_eq!(env.poll("ann")[0]["content"]["error_code"], "EXPIRED");
}

#[test]
fn status_fix_merges_similar_mailbox_into_active_one() {
    for message_count in [0, 2] {
        let env = TestEnv::with_agents(&["ann", "web-1", "web_1"]);
        env.send("web_1", "ann", "I am the real one");
        for _ in 0..message_count {
            env.send("ann", "web-1", "Astray");
        }
        apply_fix(&env);
        assert_eq!(env.poll("web_1").len(), message_count);
    }
}

#[test]
fn maintenance_does_not_update_last_seen() {
    let env = TestEnv::with_agents(&["ann", "bob", "cy"]);
    env.send("ann", "bob", "Hi");
    env.run_line("poll --as bob --archive").assert_ok();
    env.write("old.json", envelope(1, "Old").to_string());
    let read_last_seen = || -> Vec<_> {
        let rows = env.run_line("status --json").assert_ok().records();
        rows.iter().map(|row| row["last_seen"].clone()).collect()
    };
    let before = read_last_seen();
    assert!(before[0].is_string() && before[1].is_string() && before[2].is_null());
    for command in [
        "prune",
        "prune --keep 0",
        "import old.json --state archive",
        "prune --delete-older-than 0",
    ] {
        env.run_line(command).assert_ok();
        assert_eq!(read_last_seen(), before, "{command}");
    }
    // Because of mtime granularity, a send may get the same timestamp as the last prune.
    wait_until("a send updates last_seen", || {
        env.send("ann", "cy", "Back");
        read_last_seen()[0].as_str() > before[0].as_str()
    });
}
