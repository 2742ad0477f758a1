//! The two JSON formats: verdicts, key aliases and syntax errors.

use serde_json::json;

use super::{envelope, mailbox, parse_message, problem_codes, read, read_as, with_fields};
use crate::format::{Code, Format, Verdict};
use crate::message::{MAX_DEPTH, MAX_MESSAGE_BYTES, Priority};

#[test]
fn invalid_fields_have_expected_verdict_and_code() {
    use Verdict::{Flawed, Valid};
    for (base, change, verdict, code) in [
        (envelope(), json!({ "id": "note-7" }), Flawed, Code::InvalidId),
        (envelope(), json!({ "timestamp": "" }), Flawed, Code::InvalidTime),
        (envelope(), json!({ "timestamp": "2026-05-04T09:30" }), Valid, Code::MissingZone),
        (envelope(), json!({ "type": "deploy" }), Valid, Code::UnknownType),
        (envelope(), json!({ "content": {} }), Flawed, Code::MissingField),
        (envelope(), json!({ "priority": "soon" }), Flawed, Code::InvalidValue),
        (envelope(), json!({ "topic": "lunch" }), Valid, Code::TopicStyle),
        (mailbox(), json!({ "message_id": "{{id}}" }), Valid, Code::InvalidId),
        (mailbox(), json!({ "timestamp_utc": "2026-05-04T09:30+01" }), Flawed, Code::InvalidTime),
        (mailbox(), json!({ "priority": "WARN" }), Valid, Code::UnknownPriority),
        (mailbox(), json!({ "priority": 3 }), Flawed, Code::WrongType),
        (mailbox(), json!({ "sender_agent_id": "Ann Lee" }), Flawed, Code::InvalidName),
    ] {
        let result = read(&with_fields(base, change.clone()));
        assert_eq!((result.verdict(), problem_codes(&result)), (verdict, vec![code]), "{change}");
    }
}

#[test]
fn key_aliases_are_accepted() {
    for [from, to, body, time] in [
        ["from", "to", "message", "ts"],
        ["sender_id", "recipient_id", "payload", "created_at"],
        ["from_agent", "to_agent", "body", "timestamp"],
        ["sender_agent", "target_agent", "content", "timestamp_utc_iso"],
        ["Sender", "target", "text", "time"],
    ] {
        let text = json!({ from: "ann", to: "bob", body: "hi", time: 86400, "priority": "High" });
        let message = parse_message(&text.to_string());
        assert_eq!(
            [message.sender(), message.recipient(), message.text().unwrap()],
            ["ann", "bob", "hi"]
        );
        assert_eq!(message.timestamp().unwrap().to_string(), "1970-01-02T00:00:00Z");
        assert_eq!(message.priority(), Priority::High);
    }
}

#[test]
fn unknown_fields_become_content_if_body_is_missing() {
    let message =
        parse_message(r#"{"agent":"ann","type":"BLOCKER","summary":"No disk","topic":"CI"}"#);
    assert_eq!(message.content().to_json(), r#"{"summary":"No disk"}"#);
}

#[test]
fn state_files_are_not_messages() {
    for (text, cause) in [
        (r#"{"agent_id":"ann","status":"idle"}"#, "no sender"),
        (r#"{"task_id":"T-1","description":"x"}"#, "a task's record"),
        (r#"{"agent":"ann","messages":[]}"#, "a whole mailbox"),
        ("[{}]", "array of 1"),
    ] {
        let result = read(text);
        assert_eq!(
            (result.verdict(), problem_codes(&result)),
            (Verdict::Unreadable, vec![Code::NotAMessage])
        );
        assert!(result.problems[0].message.contains(cause), "{result:?}");
    }
}

#[test]
fn syntax_errors_report_cause_and_position() {
    for (text, position, cause) in [
        ("{\n  \"é\": 1, // why\n}", (2, 11), "no comments"),
        ("{{\n\"a\": 1}}", (1, 1), "doubled braces"),
        ("```json\n{}\n```", (1, 1), "code fence"),
        (r#"{"a": 1,}"#, (1, 9), "no comma after the last"),
        ("{'a': 1}", (1, 2), "single-quoted"),
        ("{“a”: 1}", (1, 2), "typographic"),
        (r#"{"a": None}"#, (1, 7), "no such word"),
        (r#"{"a": NaN}"#, (1, 7), "no such number"),
        (r#"{"a": "C:\dir"}"#, (1, 11), "no such escape"),
        (r#"{"a": 1 "b": 2}"#, (1, 9), "a comma or a closing bracket"),
        (r#"{"a": "\\\u12"}"#, (1, 15), "no such escape"),
        ("{\"a\": \"\\\\d\n\"}", (1, 10), "raw line break"),
        ("{\"a\": 1 \"\n\"}", (1, 9), "a comma or a closing bracket"),
        (r#"{"a": nope}"#, (1, 7), "needs quotes"),
        (r#"{"a": truer}"#, (1, 11), "a comma or a closing bracket"),
        (r#"{"a": 1, b: 2}"#, (1, 10), "key must be a string"),
        (r#"{"a" 1}"#, (1, 6), "a colon"),
        (r#"{"a": }"#, (1, 7), "value is missing"),
        (r#"{"a": 01}"#, (1, 8), "no such number"),
        (r#"{"a": 1.x}"#, (1, 9), "no such number"),
        (r#"{"a": 1."#, (1, 9), "ends before"),
        ("{} x", (1, 4), "text after the end"),
        (r#"{"a": "#, (1, 6), "ends before"),
        ("{}\n{}", (2, 1), "a second"),
        ("thanks", (1, 1), "text, not JSON"),
        (r#"{"a": 1, "a": 2}"#, (1, 10), "occurs twice"),
    ] {
        let problem = &read_as(Format::Envelope, text).problems[0];
        assert!(problem.message.contains(cause), "{text}: {problem}");
        assert_eq!((problem.line, problem.column), position, "{text}");
    }
}

#[test]
fn size_and_depth_limits_are_exact() {
    let base = with_fields(envelope(), json!({ "x": "X" }));
    let sized = |size: usize| base.replace('X', &"y".repeat(size + 1 - base.len()));
    assert_eq!(problem_codes(&read(&sized(MAX_MESSAGE_BYTES))), []);
    assert_eq!(problem_codes(&read(&sized(MAX_MESSAGE_BYTES + 1))), [Code::TooLarge]);
    let nested = |n: usize| base.replace("\"X\"", &("[".repeat(n - 1) + &"]".repeat(n - 1)));
    assert_eq!(problem_codes(&read(&nested(MAX_DEPTH))), []);
    assert_eq!(problem_codes(&read(&nested(MAX_DEPTH + 1))), [Code::TooDeep]);
}
