//! `send` with text and flags.

use std::fs;

use serde_json::json;

use super::{create_env, extract_column};

#[test]
fn send_writes_one_file_to_inbox_and_sent() {
    let env = create_env();
    let id = env.send("ann", "bob", "hi");
    let record = &env.poll("bob")[0];
    let time = record["timestamp"].as_str().unwrap()[..19].replace(['-', 'T', ':'], "");
    assert_eq!(env.list_names("bob/inbox"), [format!("{time}_{id}.json")]);
    assert_eq!(env.read_single_file("ann/sent"), env.read_single_file("bob/inbox"));
    assert!(env.list_names("ann/outbox").is_empty());
    env.run_line("validate --strict .agentpost/bob/inbox").assert_ok();
}

#[test]
fn send_without_recipient_parses_arrow_format() {
    let env = create_env();
    env.run_line("send '@ann → @bob [CI]!: red'").assert_ok();
    env.run_line("send --as cy '@ann → @bob: forged'")
        .assert_exit(1)
        .assert_stderr_has("sender is ann, not cy");
    env.run_line("send --as ann hello").assert_exit(1).assert_stderr_has("--to NAME");
    env.run_line("send --as ann --type error hello").assert_exit(2).assert_stderr_has("--to NAME");
    let records = env.poll("bob");
    assert_eq!(extract_column(&records, "/topic"), ["CI"]);
    assert_eq!(extract_column(&records, "/priority"), ["urgent"]);
}

#[test]
fn send_detects_report_only_by_known_tag() {
    let env = create_env();
    env.send("ann", "bob", "[DONE] t-1 - Shipped");
    env.send("ann", "bob", "[MAYBE] t-1 - Shipped");
    env.send("ann", "bob", "@cy → @ann: quoted");
    assert_eq!(extract_column(&env.poll("bob"), "/type"), ["report", "text", "text"]);
}

#[test]
fn send_set_converts_known_fields_to_their_types() {
    let env = create_env();
    let flags = "--set task_id=7 --set status=pending --set progress=50 --set a.b:=[1] --set n=5";
    env.run_line(&format!("send --as ann --to bob --type TASK_STATUS {flags}")).assert_ok();
    let content =
        json!({"task_id": "7", "status": "pending", "progress": 50, "a": {"b": [1]}, "n": "5"});
    assert_eq!(env.poll("bob")[0]["content"], content);
}

#[test]
fn send_flags_set_optional_fields() {
    let env = create_env();
    let flags = "--subject S --topic T --priority CRITICAL --ttl 1h --ack --no-sync";
    env.run_line(&format!(r#"send --as ann --to bob {flags} --content '{{"n":1}}' hi"#))
        .assert_ok();
    let record = &env.poll("bob")[0];
    let actual = ["subject", "topic", "priority", "ack_requested", "content"].map(|k| &record[k]);
    assert_eq!(json!(actual), json!(["S", "T", "urgent", true, {"n": 1, "text": "hi"}]));
    assert!(record["expires_at"].as_str() > record["timestamp"].as_str());
}

#[test]
fn send_rejects_invalid_flags_with_reason() {
    let env = create_env();
    for (flags, code, reason) in [
        ("", 2, "nothing to send"),
        ("' '", 1, "empty"),
        ("--type task_assignment --set task_id=1", 1, "`description` is missing"),
        ("--type task_status --set task_id=1 --set status=done", 1, "in_progress"),
        ("--type task_status --set task_id=1 --set status=failed --set progress=101", 1, "100"),
        ("--type error --set message=x", 1, "`error_code` is missing"),
        ("--set x=1", 2, "--type"),
        ("--set x hi", 2, "KEY=VALUE"),
        ("--set x:=oops hi", 1, "--set x"),
        ("--set text=other hi", 2, "given twice"),
        ("--content [] hi", 1, "--content"),
        ("--id 7 hi", 1, "UUID"),
        ("--priority soon hi", 2, "urgent"),
        ("--lines hi", 2, "--lines"),
        ("--body-file nowhere", 3, "no such file: nowhere"),
        ("--body-file .", 2, "is a directory"),
    ] {
        let run = env
            .run_line(&format!("send --as ann --to bob {flags}"))
            .assert_exit(code)
            .assert_stderr_has(reason);
        assert_eq!(run.stdout, "");
    }
    assert!(env.poll("bob").is_empty());
}

#[test]
fn send_warns_about_unknown_type_and_delivers() {
    let env = create_env();
    env.run_line("send --as ann --to bob --type novel hi").assert_ok().assert_stderr_has("warning");
    assert_eq!(extract_column(&env.poll("bob"), "/type"), ["novel"]);
}

#[test]
fn send_assigns_id_per_recipient_in_argument_order() {
    let env = create_env();
    let run = env.run_line("send --as ann --to cy,bob,CY hi").assert_ok();
    let ids = ["cy", "bob"].map(|agent| extract_column(&env.poll(agent), "/id").concat());
    assert_ne!(ids[0], ids[1]);
    assert_eq!(run.stdout.lines().collect::<Vec<_>>(), ids);
}

#[test]
fn broadcast_excludes_sender() {
    let env = create_env();
    for name in ["all", "ALL_AGENTS", "@broadcast"] {
        let receipts =
            env.run_line(&format!("send --as ann --to {name} hi --json")).assert_ok().records();
        assert_eq!(extract_column(&receipts, "/recipient"), ["bob", "cy"]);
    }
    assert_eq!(extract_column(&env.poll("cy"), "/recipient"), ["cy"; 3]);
}

#[test]
fn resend_is_idempotent_and_different_content_conflicts() {
    let id = "--id 6b1f0c52-93ae-4d07-8c11-2f5e7a90d3b4";
    for flags in ["--to bob --key k", "--to all --key k", &format!("--to bob {id}")] {
        let env = create_env();
        let send = |text| env.run_line(&format!("send --as ann {flags} {text}"));
        let ids = send("hi").assert_ok().stdout;
        env.run_line("poll --as bob --archive").assert_ok().assert_stdout_has("hi");
        assert_eq!(send("hi").assert_ok().stdout, ids);
        send("hi --json").assert_ok().assert_stdout_has(r#""repeated":true"#);
        send("other --json").assert_exit(1).assert_stderr_has(r#""code":"conflict""#);
        assert!(env.poll("bob").is_empty());
    }
}

#[test]
fn key_is_scoped_to_sender_and_covers_recipients() {
    let env = create_env();
    env.run_line("send --as ann --to bob --key k hi").assert_ok();
    env.run_line("send --as ann --to cy --key k hi").assert_exit(1);
    env.run_line("send --as cy --to bob --key k hi").assert_ok();
    assert_eq!(env.poll("bob").len(), 2);
}

#[test]
fn resend_completes_send_interrupted_before_or_after_link() {
    for was_linked in [false, true] {
        let env = create_env();
        let id = env.run_line("send --as ann --to bob --key k hi").assert_ok().stdout;
        let name = env.list_names("bob/inbox").remove(0);
        let file = |directory: &str| env.path(directory).join(&name);
        fs::rename(file("bob/inbox"), file("ann/outbox")).unwrap();
        if !was_linked {
            fs::remove_file(file("ann/sent")).unwrap();
        }
        assert_eq!(env.run_line("send --as ann --to bob --key k hi").assert_ok().stdout, id);
        assert_eq!(env.read_single_file("bob/inbox"), env.read_single_file("ann/sent"));
        assert!(env.list_names("ann/outbox").is_empty());
    }
}

#[test]
fn send_preserves_special_characters_in_body() {
    let env = create_env();
    let body = "- `a` \"b\" 'c' \\n $HOME 🦀\n\n  indented\n";
    env.write("body", body);
    env.run_line("send --as ann --to bob --body-file body").assert_ok();
    env.run_with_stdin(&["send", "--as=ann", "--to=bob", "-"], body).assert_ok();
    env.send("ann", "bob", body);
    env.run_with_stdin(&["send", "--as=ann", "--to=bob", "-"], "")
        .assert_exit(1)
        .assert_stderr_has("empty");
    env.run_with_stdin(&["send", "--as=ann", "--to=bob", "-"], b"caf\xe9")
        .assert_exit(1)
        .assert_stderr_has("UTF-8");
    assert_eq!(env.poll_texts("bob"), [body; 3]);
}

#[test]
fn send_usage_errors_have_specific_hints() {
    let env = create_env();
    for (arguments, code, hint) in [
        ("Run the tests", 2, "put it in quotes"),
        ("'- an item'", 2, "after -- if it starts with a dash"),
        ("--json Run the tests", 2, "\"hint\":\"TEXT is one argument"),
        ("--json --topik CI hi", 2, "\"hint\":\"a similar argument exists: '--topic'"),
        ("--type task_assignment hi", 1, "with --set task_id=VALUE"),
    ] {
        env.run_line(&format!("send --as ann --to bob {arguments}"))
            .assert_exit(code)
            .assert_stderr_has(hint);
    }
}
