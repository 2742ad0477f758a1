//! `validate --conversation`

use serde_json::{Value, json};

use crate::support::{TestEnv, envelope, merge_fields};

fn create_assignment(number: u32, task_id: &str, depends_on: &[&str]) -> Value {
    let content = json!({ "task_id": task_id, "description": "Work", "depends_on": depends_on });
    merge_fields(envelope(number, ""), json!({ "type": "task_assignment", "content": content }))
}

fn create_status(number: u32, sender: &str, task_id: &str, status: &str) -> Value {
    let content = json!({ "task_id": task_id, "status": status });
    let fields =
        json!({ "type": "task_status", "sender": sender, "recipient": "ann", "content": content });
    merge_fields(envelope(number, ""), fields)
}

fn create_reply(number: u32, original_number: u32) -> Value {
    merge_fields(
        envelope(number, "Yes"),
        json!({ "in_reply_to": envelope(original_number, "")["id"] }),
    )
}

fn write_messages(messages: &[Value]) -> TestEnv {
    let env = TestEnv::empty();
    for (index, message) in messages.iter().enumerate() {
        env.write(&format!("m/{index}.json"), format!("{message:#}"));
    }
    env
}

/// Returns `path pointer code related-path` for each problem.
#[track_caller]
fn list_problems(messages: &[Value]) -> Vec<String> {
    let env = write_messages(messages);
    env.run_line("validate m --strict").assert_ok();
    let run = env.run_line("validate m --conversation --json");
    let mut lines = Vec::new();
    for record in run.records() {
        for it in record["problems"].as_array().unwrap() {
            let parts = [&record["path"], &it["pointer"], &it["code"], &it["related"]["path"]];
            lines.push(Vec::from_iter(parts.into_iter().filter_map(Value::as_str)).join(" "));
        }
    }
    run.assert_exit(i32::from(!lines.is_empty()));
    lines
}

#[test]
fn different_messages_with_one_id_are_reported_but_copies_are_not() {
    let copy = merge_fields(envelope(1, "One"), json!({ "recipient": "cy" }));
    let messages = [envelope(1, "One"), envelope(1, "One"), copy, envelope(1, "Two")];
    assert_eq!(list_problems(&messages), ["m/3.json /id duplicate-id m/0.json"]);
    let in_thread = merge_fields(envelope(1, "One"), json!({ "thread_id": "x" }));
    assert_eq!(
        list_problems(&[envelope(1, "One"), in_thread]),
        ["m/1.json /id duplicate-id m/0.json"]
    );
    let env = write_messages(&[envelope(1, "One")]);
    env.write("m/1.json", env.run_line("convert m --into mailbox").assert_ok().stdout);
    env.run_line("validate m --conversation").assert_ok();
}

#[test]
fn reply_needs_an_earlier_original() {
    let messages =
        [create_reply(6, 5), envelope(5, "Why?"), create_reply(4, 5), create_reply(7, 9)];
    let expected = [
        "m/2.json /timestamp reply-before-original m/1.json",
        "m/3.json /in_reply_to missing-original",
    ];
    assert_eq!(list_problems(&messages), expected);
}

#[test]
fn status_needs_an_open_task() {
    let messages = [
        create_assignment(1, "T-1", &[]),
        create_status(2, "bob", "t-1", "completed"),
        create_status(3, "bob", "T-1", "completed"),
        create_status(4, "bob", "T-1", "in_progress"),
        create_assignment(5, "T-1", &[]),
        create_status(6, "bob", "T-1", "in_progress"),
        create_status(7, "bob", "T-9", "failed"),
    ];
    let expected = [
        "m/3.json /content/status status-after-end m/1.json",
        "m/6.json /content/task_id unknown-task",
    ];
    assert_eq!(list_problems(&messages), expected);
}

#[test]
fn status_can_follow_an_error() {
    let content = json!({ "error_code": "E", "message": "", "context": { "task_id": "T" } });
    let error = merge_fields(
        envelope(2, ""),
        json!({ "type": "error", "sender": "bob", "content": content }),
    );
    let messages =
        [create_assignment(1, "T", &[]), error, create_status(3, "bob", "T", "completed")];
    assert_eq!(list_problems(&messages), [""; 0]);
}

#[test]
fn task_for_two_agents_ends_when_both_have_ended() {
    let copy = json!({ "recipient": "cy", "id": envelope(9, "")["id"] });
    let messages = [
        create_assignment(1, "T", &[]),
        merge_fields(create_assignment(1, "T", &[]), copy),
        create_status(2, "bob", "T", "completed"),
        create_status(3, "cy", "T", "in_progress"),
    ];
    assert_eq!(list_problems(&messages), [""; 0]);
}

#[test]
fn dependencies_must_be_known_and_acyclic() {
    let messages = [
        create_assignment(1, "A", &["b"]),
        create_assignment(2, "B", &["A"]),
        create_assignment(3, "C", &["A", "X"]),
        create_assignment(4, "D", &["D"]),
    ];
    let expected = [
        "m/0.json /content/depends_on dependency-cycle m/1.json",
        "m/2.json /content/depends_on unknown-dependency",
        "m/3.json /content/depends_on dependency-cycle m/3.json",
    ];
    assert_eq!(list_problems(&messages), expected);
}

#[test]
fn every_report_form_names_both_positions_and_the_hint() {
    let env = write_messages(&[envelope(1, "One"), envelope(1, "Two")]);
    for (option, position) in [
        ("", "m/1.json:3:9"),
        ("--report short", "m/1.json:3:9: duplicate-id "),
        ("--report github", "file=m/1.json,line=3,col=9"),
        ("--report junit", "m/1.json:3:9"),
        ("--json", r#""line":3,"column":9"#),
    ] {
        let run = env.run_line(&format!("validate m --conversation {option}")).assert_exit(1);
        let run = run.assert_stdout_has(position).assert_stdout_has("at m/0.json:3:9");
        run.assert_stdout_has("duplicate-id").assert_stdout_has("give one of them a new id");
    }
    env.run_line("validate m --conversation --ignore duplicate-id").assert_ok();
}

#[test]
fn messages_that_agentpost_writes_have_no_problems() {
    let env = TestEnv::with_agents(&["lead", "w1", "w2"]);
    for line in [
        "send --as lead --to w1 --task T-1 --set deadline=2h Build",
        "send --as lead --to w1,w2 --task T-2 --after T-1 --ttl 1h Test",
        "send --as lead --to all --topic NEWS Hello",
        "poll --as w1 --task T-1 --reply --exec true",
        "poll --as w2 --reply --exec true",
        "cancel --as lead T-2",
    ] {
        let run = env.run_line(line);
        assert!(run.code == Some(0) || line.starts_with("cancel"), "{run}");
    }
    env.run_line("validate .agentpost --strict --conversation").assert_ok();
}
