//! `validate`: the checks of a file's path, `--ignore` and `--expect-invalid=CODE`.

use serde_json::json;

use super::envelope_with_field;
use crate::support::{TestEnv, envelope, merge_fields};

#[test]
fn standard_file_name_must_agree_with_message() {
    let (id, other_id) =
        ("00000001-7d1c-4b52-9a60-3e8f5c2d1b00", "00000002-7d1c-4b52-9a60-3e8f5c2d1b00");
    for (name, expected) in [
        (format!("20260504000001_{id}.json"), ""),
        (format!("20260504020001_{id}.json"), ""),
        ("20200101000000_note.json".into(), ""),
        (format!("20260504000001_{other_id}.json"), "3:9: file-name-mismatch"),
        (format!("20260504000002_{id}.json"), "4:16: file-name-mismatch"),
    ] {
        let env = TestEnv::empty();
        env.write(&name, envelope_with_field("timestamp", "2026-05-04T02:00:01+02:00"));
        let run = env.run(&["validate", &name, "--strict", "--report=short"]);
        run.assert_exit(i32::from(!expected.is_empty())).assert_stdout_has(expected);
    }
}

#[test]
fn message_in_another_agents_inbox_is_reported() {
    let env = TestEnv::empty();
    env.write("agentpost.toml", "[groups]\nteam = ['lead']\n");
    for (path, recipient) in [
        ("lead/inbox/1.json", "Lead"),
        ("lead/inbox/2.json", "all"),
        ("lead/inbox/3.json", "team"),
        ("fixtures/inbox/4.json", "cy"),
        ("lead/outbox/5.json", "cy"),
    ] {
        env.write(path, envelope_with_field("recipient", recipient));
    }
    env.run_line("validate . --strict").assert_ok();
    env.write("lead/inbox/6.json", envelope_with_field("recipient", "cy"));
    env.run_line("validate . --strict --report short")
        .assert_exit(1)
        .assert_stdout_has("6.json:6:16: wrong-inbox");
}

#[test]
fn ignore_drops_problems_and_skips_files_that_are_not_messages() {
    let env = TestEnv::empty();
    env.write(
        "m/a.json",
        merge_fields(envelope(1, ""), json!({ "id": "7", "priorty": 1 })).to_string(),
    );
    env.write("m/state.json", "{}");
    env.run_line("validate m --strict --ignore invalid-id --ignore not-a-message").assert_exit(1);
    env.run_line("validate m --strict --ignore invalid-id,similar-key,not-a-message")
        .assert_ok()
        .assert_stdout_has("1 valid, 0 flawed, 0 unreadable; 1 file skipped");
    env.run_line("validate m --ignore invalid-ids").assert_exit(2).assert_stderr_has("invalid-id");
}

#[test]
fn expect_invalid_with_code_requires_that_problem_in_every_file() {
    let env = TestEnv::empty();
    env.write("id.json", envelope_with_field("id", "7"));
    env.write("key.json", envelope_with_field("priorty", "low"));
    env.write("valid.json", envelope(1, "").to_string());
    env.run_line("validate --expect-invalid id.json").assert_ok();
    env.run_line("validate id.json --expect-invalid=invalid-id").assert_ok();
    env.run_line("validate key.json --expect-invalid=similar-key").assert_ok();
    env.run_line("validate id.json --expect-invalid=invalid-time --report short")
        .assert_exit(1)
        .assert_stdout_has(
            "id.json:3:9: missing-problem expected the problem invalid-time, but found invalid-id",
        );
    let records = env
        .run_line("validate valid.json --expect-invalid=invalid-id --json")
        .assert_exit(1)
        .records();
    assert_eq!(records[0]["problems"][0]["code"], "unexpectedly-valid");
}

#[test]
fn unchecked_files_and_hidden_root_are_named() {
    let env = TestEnv::with_agents(&["bob"]);
    env.write("a.json", envelope(1, "").to_string());
    env.write("bad.txt", "@ann →");
    env.run_line("validate .").assert_ok().assert_stderr_has("./.agentpost, ./bad.txt");
}

#[test]
fn convert_refuses_content_that_is_invalid_for_its_type() {
    let env = TestEnv::empty();
    let fields = json!({ "type": "task_status", "content": { "task_id": "T", "status": "done" } });
    env.write("a.json", format!("{:#}", merge_fields(envelope(1, ""), fields)));
    for format in ["envelope", "mailbox"] {
        let run = env.run(&["convert", "a.json", "--into", format]).assert_exit(1);
        assert_eq!(run.assert_stderr_has("a.json:10:15: `status` is \"done\"").stdout, "");
    }
    // An import must not lose it, and it stays visible.
    env.run_line("import a.json --create").assert_ok();
    env.run_line("validate .agentpost --strict")
        .assert_exit(1)
        .assert_stdout_has("invalid-task-status");
}
