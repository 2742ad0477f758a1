//! `send --file`

use serde_json::json;

use super::{create_env, envelope_with, extract_column};
use crate::support::{RunOutput, TestEnv, envelope};

const MAX_MESSAGE_BYTES: usize = 1_048_576;

fn send_stdin(env: &TestEnv, flags: &[&str], input: impl AsRef<[u8]>) -> RunOutput {
    env.run_with_stdin(&[&["send", "--file", "-"], flags].concat(), input)
}

#[test]
fn send_stores_complete_message_byte_for_byte() {
    let mailbox = json!({
        "message_id": "6b1f0c52-93ae-4d07-8c11-2f5e7a90d3b4", "sender_agent_id": "ann",
        "recipient_agent_id": "bob", "timestamp_utc": "2026-05-04T10:00:00Z",
        "subject": "Hello", "type": "INFO", "body": "hi",
    });
    for text in [format!("{:#}\n", envelope(1, "hi")), mailbox.to_string()] {
        let env = create_env();
        send_stdin(&env, &[], &text).assert_ok();
        assert_eq!(env.read_single_file("bob/inbox"), text);
        assert_eq!(env.poll_texts("bob"), ["hi"]);
    }
}

#[test]
fn send_fills_missing_fields_and_preserves_batch_order() {
    let [a, b] = ["a", "b"].map(|text| json!({"type": "text", "content": {"text": text}}));
    for input in [format!("[{a}, {b}]"), format!("{a}\n\n{b}\n")] {
        let env = create_env();
        let run = send_stdin(&env, &["--as=ann", "--to=bob"], input).assert_ok();
        assert_eq!(extract_column(&env.poll("bob"), "/id"), run.stdout.lines().collect::<Vec<_>>());
        assert_eq!(env.poll_texts("bob"), ["a", "b"]);
        env.run_line("validate --strict .agentpost/bob/inbox").assert_ok();
    }
}

#[test]
fn send_splits_text_only_with_lines_flag() {
    let env = create_env();
    send_stdin(&env, &[], "@ann → @bob: a\n @ann → @bob: b").assert_ok();
    send_stdin(&env, &["--lines"], "@ann → @cy: a\nmore\n@ann → @cy: b").assert_ok();
    assert_eq!(env.poll_texts("bob"), ["a\n @ann → @bob: b"]);
    assert_eq!(env.poll_texts("cy"), ["a\nmore", "b"]);
}

#[test]
fn send_rejects_batch_with_one_invalid_message() {
    let env = create_env();
    for (fields, code, reason) in [
        (json!({"id": "free text"}), 1, "<stdin>:2:"),
        (json!({"timestamp": "2026-02-30T10:00:00Z"}), 1, "1 of 2 messages is invalid"),
        (json!({"sender": "cy"}), 1, "sender is cy, not ann"),
        (json!({"recipient": "zed"}), 3, "no agent named zed"),
        (json!({"id": envelope(1, "")["id"]}), 1, "already used"),
    ] {
        let batch = format!("{}\n{}\n", envelope(1, "good"), envelope_with(2, "bad", fields));
        assert_eq!(
            send_stdin(&env, &["--as=ann"], batch)
                .assert_exit(code)
                .assert_stderr_has(reason)
                .stdout,
            ""
        );
    }
    send_stdin(&env, &["--to=cy"], envelope(1, "x").to_string())
        .assert_exit(1)
        .assert_stderr_has("is bob, not cy");
    send_stdin(&env, &[], "").assert_exit(1);
    assert!(env.poll("bob").is_empty());
}

#[test]
fn key_covers_whole_batch() {
    let env = create_env();
    let batch = "@ann → @bob: same\n@ann → @bob: same\n";
    let keyed = |input| send_stdin(&env, &["--lines", "--key=k"], input);
    assert_eq!(keyed(batch).assert_ok().stdout, keyed(batch).assert_ok().stdout);
    keyed("@ann → @bob: same\n").assert_exit(1);
    assert_eq!(env.poll_texts("bob"), ["same"; 2]);
}

#[test]
fn key_persists_after_compaction() {
    let env = create_env();
    let id = env.run_line("send --as ann --to bob --key k hi").assert_ok().stdout;
    env.send("ann", "cy", "later");
    env.run_line("prune --keep 1").assert_ok();
    assert_eq!(env.list_names("ann/sent").len(), 1);
    assert_eq!(env.run_line("send --as ann --to bob --key k hi").assert_ok().stdout, id);
    assert_eq!(env.poll_texts("bob"), ["hi"]);
}

#[test]
fn send_strips_delivery_field_from_record() {
    let (first, second) = (create_env(), create_env());
    first.send("ann", "bob", "hi");
    send_stdin(&second, &[], first.run_line("poll --as bob --json").assert_ok().stdout).assert_ok();
    assert!(!second.read_single_file("bob/inbox").contains("delivery"));
    assert_eq!(second.poll_texts("bob"), ["hi"]);
}

#[test]
fn send_preserves_number_text_and_key_order() {
    let content = r#"{"z":0.12345678901234567,"a":123456789012345678901234567890,"v":1.10}"#;
    for format in ["envelope", "mailbox"] {
        let env = create_env();
        let input = format!(r#"{{"type":"sample","content":{content},"extra":2.50}}"#);
        send_stdin(&env, &["--as=ann", "--to=bob", "--format", format], input).assert_ok();
        assert!(env.read_single_file("bob/inbox").contains(content));
        env.run_line("poll --as bob --json")
            .assert_ok()
            .assert_stdout_has(content)
            .assert_stdout_has(r#""extra":2.50"#);
    }
}

#[test]
fn send_enforces_exact_size_limit() {
    let env = create_env();
    let max_text_len = MAX_MESSAGE_BYTES - envelope(1, "").to_string().len();
    let build_message = |length| envelope(1, &"x".repeat(length)).to_string();
    send_stdin(&env, &[], build_message(max_text_len + 1))
        .assert_exit(1)
        .assert_stderr_has("1048576");
    env.write("body", "x".repeat(MAX_MESSAGE_BYTES));
    env.run_line("send --as ann --to bob --body-file body")
        .assert_exit(1)
        .assert_stderr_has("1048576");
    send_stdin(&env, &[], build_message(max_text_len)).assert_ok();
    assert_eq!(env.read_single_file("bob/inbox").len(), MAX_MESSAGE_BYTES);
    assert_eq!(env.poll_texts("bob")[0].len(), max_text_len);
}

#[test]
fn send_rejects_deep_nesting() {
    let env = create_env();
    let deep = format!("a:={}{}", "[".repeat(70), "]".repeat(70));
    env.run(&["send", "--as=ann", "--to=bob", "--set", &deep, "hi"])
        .assert_exit(1)
        .assert_stderr_has("64");
}

#[test]
fn bom_utf16_and_crlf_decode_like_utf8() {
    let text = format!("{:#}\n", envelope(1, "naïve 🦀")).replace('\n', "\r\n");
    let with_bom = format!("\u{feff}{text}");
    let utf16: Vec<u8> = with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), with_bom.as_bytes(), &utf16] {
        let [sent, routed, written] = [create_env(), create_env(), create_env()];
        send_stdin(&sent, &[], bytes).assert_ok();
        routed.write_root_file("ann/outbox/m.json", bytes);
        written.write_root_file("bob/inbox/m.json", bytes);
        for env in [sent, routed, written] {
            assert_eq!(env.poll_texts("bob"), ["naïve 🦀"]);
        }
    }
}

#[test]
fn send_requires_lines_flag_for_multiple_unindented_headers() {
    let (env, text) = (create_env(), "@ann → @bob: one\r\n\r\n@bob → @ann: two\r\n");
    send_stdin(&env, &[], text)
        .assert_exit(1)
        .assert_stderr_has("<stdin>:3:1")
        .assert_stderr_has("add --lines");
    assert!(env.poll("bob").is_empty());
    send_stdin(&env, &["--lines"], text).assert_ok();
    send_stdin(&env, &[], "@ann → @bob: quoting\n  @bob → @ann: two").assert_ok();
    assert_eq!(env.poll_texts("bob"), ["one", "quoting\n  @bob → @ann: two"]);
    assert_eq!(env.poll_texts("ann"), ["two"]);
}
