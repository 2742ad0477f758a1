//! Plain `poll`: filtering and ordering.

use std::fs;

use serde_json::json;

use super::{create_env, envelope_with, extract_texts};
use crate::support::{RunOutput, envelope};

#[test]
fn poll_of_empty_inbox_succeeds_without_output() {
    let env = create_env();
    let run = env.run_line("poll --as bob").assert_ok();
    assert_eq!(run.stdout + &run.stderr, "");
    assert_eq!(env.run_line("poll --as bob --count").assert_ok().stdout, "0\n");
}

#[test]
fn plain_poll_moves_only_expired_messages() {
    let env = create_env();
    env.send("ann", "bob", "hi");
    env.write_aged_root_file("bob/inbox/broken.json", "{");
    let expired = envelope_with(1, "stale", json!({"expires_at": "2001-01-01T00:00:00Z"}));
    let before = env.list_names("bob/inbox");
    env.write_root_file("bob/inbox/expired.json", expired);
    assert_eq!([env.poll_texts("bob"), env.poll_texts("bob")], [["hi"]; 2]);
    assert_eq!(env.list_names("bob/inbox"), before);
    assert_eq!(env.poll("ann")[0]["content"]["error_code"], "EXPIRED");
}

#[test]
fn poll_orders_by_priority_then_time_with_legacy_last() {
    let env = create_env();
    env.write_aged_root_file("bob/inbox/a.txt", "legacy");
    for (number, text, fields) in [
        (1, "info", json!({"priority": "info"})),
        (2, "low", json!({"priority": "low"})),
        (3, "nine", json!({"timestamp": "2026-05-04T09:00:00Z"})),
        (4, "eight", json!({"timestamp": "2026-05-04T10:00:00+02:00"})),
        (5, "high", json!({"priority": "high"})),
        (6, "urgent", json!({"priority": "urgent"})),
    ] {
        env.write_root_file(
            &format!("bob/inbox/{number}.json"),
            envelope_with(number, text, fields),
        );
    }
    assert_eq!(env.poll_texts("bob"), ["urgent", "high", "eight", "nine", "low", "info", "legacy"]);
    let by_time =
        extract_texts(&env.run_line("poll --as bob --json --order time --limit 5").assert_ok());
    assert_eq!(by_time, ["info", "low", "high", "urgent", "eight"]);
}

#[test]
fn poll_preserves_order_of_rapid_sends() {
    let env = create_env();
    let sent: Vec<String> = (0..100).map(|number| number.to_string()).collect();
    for text in &sent {
        env.run(&["send", "--as=ann", "--to=bob", "--no-sync", text]).assert_ok();
    }
    assert_eq!(env.poll_texts("bob"), sent);
}

#[test]
fn poll_prints_utc_regardless_of_time_zone() {
    let env = create_env();
    let times = [
        "2026-05-04T12:30:00+02:00",
        "2026-05-04T10:30:00.0000001Z",
        "2026-05-04T10:30:00,5Z",
        "2026-05-04T10:30Z",
        "2026-05-04T10:30:00",
        "20260504T103000Z",
    ];
    for (number, time) in (0..).zip(times) {
        let message = envelope_with(number, "x", json!({"timestamp": time}));
        env.write_root_file(&format!("bob/inbox/{number}.json"), message);
    }
    for zone in ["UTC", "JST-9"] {
        let mut poll = env.command(&["poll", "--as=bob"]);
        let run =
            RunOutput::wait_for(poll.env("TZ", zone).env("LC_ALL", "tr_TR.UTF-8").spawn().unwrap())
                .assert_ok();
        assert_eq!(run.stdout.matches(" 2026-05-04T10:30:00Z ").count(), times.len(), "{run}");
    }
}

#[test]
fn poll_filters_apply_to_output_and_count() {
    let env = create_env();
    let parent_id = "6b1f0c52-93ae-4d07-8c11-2f5e7a90d3b4";
    let status = json!({"text": "c", "task_id": "T-1", "status": "pending"});
    for (number, text, fields) in [
        (1, "a", json!({"priority": "high", "topic": "CI"})),
        (2, "b", json!({"sender": "cy", "in_reply_to": parent_id, "subject": "Größe"})),
        (3, "c", json!({"type": "task_status", "content": status})),
    ] {
        env.write_root_file(
            &format!("bob/inbox/{number}.json"),
            envelope_with(number, text, fields),
        );
    }
    for (filter, expected) in [
        ("--from @CY", "b"),
        ("--from ann,cy --to bob", "abc"),
        ("--to cy", ""),
        ("--type TASK_STATUS", "c"),
        ("--topic CI", "a"),
        ("--min-priority high", "a"),
        ("--since 2026-05-04T00:00:02Z", "bc"),
        ("--until 2026-05-04T00:00:02Z", "ab"),
        ("--since 1m", ""),
        ("--task T-1", "c"),
        (&format!("--reply-to {parent_id}"), "b"),
        ("--search GRÖßE", "b"),
        ("--from ann --type text", "a"),
    ] {
        let poll = |extra_flags| {
            env.run_line(&format!("poll --as bob --json {filter} {extra_flags}")).assert_ok()
        };
        assert_eq!(extract_texts(&poll("")).concat(), expected, "{filter}");
        assert_eq!(poll("--count").records(), [json!({"count": expected.len()})], "{filter}");
    }
}

#[test]
fn filter_without_matches_suggests_corrections() {
    let env = create_env();
    env.write_root_file("bob/inbox/1.json", envelope_with(1, "a", json!({"sender": "anna"})));
    for command in ["poll --as bob", "poll --as bob --claim", "list"] {
        let run = |filter| env.run_line(&format!("{command} {filter}")).assert_ok();
        run("--from anne").assert_stderr_has("anne has no mailbox; did you mean ann?");
        run("--to all").assert_stderr_has("all expands to several agents");
        run("--reply-to 3f2a9c").assert_stderr_has("a prefix needs 8 characters");
    }
    env.run_line("poll --as bob --from anne --wait --timeout 0")
        .assert_exit(4)
        .assert_stderr_has("did you mean ann?");
    for filter in ["--from anna", "--from cy", "--from a-stranger", "--reply-to 3f2a9c1e"] {
        assert_eq!(
            env.run_line(&format!("poll --as bob {filter}")).assert_ok().stderr,
            "",
            "{filter}"
        );
    }
}

#[test]
fn poll_delivers_flawed_message_with_problems() {
    let env = create_env();
    env.write_root_file(
        "bob/inbox/m.json",
        r#"{"from":"ann","id":"m 1","timestamp":"now","body":"hi"}"#,
    );
    let record = &env.poll("bob")[0];
    assert_eq!([&record["sender"], &record["content"]["text"]], ["ann", "hi"]);
    assert_ne!(record["delivery"]["problems"], json!([]));
    env.run_line("poll --as bob").assert_ok().assert_stdout_has("(flawed: ");
}

#[test]
fn poll_delivers_partial_file_once_complete() {
    let text = envelope(1, "whole").to_string();
    for file in ["bob/inbox/m.json", "ann/outbox/m.json"] {
        let env = create_env();
        env.write_root_file(file, &text[..60]);
        env.run_line("route").assert_ok();
        assert!(env.poll("bob").is_empty());
        env.write_root_file(file, &text);
        assert_eq!(env.poll_texts("bob"), ["whole"]);
    }
}

#[test]
fn poll_of_large_inbox_detects_external_changes() {
    let env = create_env();
    let file = |number| format!("bob/inbox/{number}.json");
    for number in 1..300 {
        env.write_aged_root_file(&file(number), envelope(number, &number.to_string()).to_string());
    }
    let first = || extract_texts(&env.run_line("poll --as bob --json --limit 1").assert_ok());
    assert_eq!(first(), ["1"]);
    fs::rename(env.path(&file(1)), env.path("bob/archive/1.json")).unwrap();
    assert_eq!(first(), ["2"]);
    env.write_root_file(&file(300), envelope_with(300, "new", json!({"priority": "high"})));
    assert_eq!(first(), ["new"]);
}
