//! Warnings about messages that are valid, but probably not as intended.

use serde_json::{Value, json};

use super::{envelope, mailbox, problem_codes, read, with_fields};
use crate::format::{Code, Reader, Schemas, Verdict};

#[track_caller]
fn assert_warnings(base: Value, changes: Value, expected: &[(Code, &str)]) {
    let result = read(&with_fields(base, changes.clone()));
    let actual = result.problems.iter().map(|problem| (problem.code, problem.pointer.as_str()));
    assert_eq!(Vec::from_iter(actual), expected, "{changes}");
    assert_eq!(result.verdict(), Verdict::Valid, "{changes}");
}

#[test]
fn key_similar_to_absent_field_is_reported() {
    for key in ["priorty", "Priority", "in_replyto", "inReplyTo", "threadId", "topics", "expire_at"]
    {
        assert_warnings(envelope(), json!({ key: "x" }), &[(Code::SimilarKey, &format!("/{key}"))]);
    }
    let content = json!({ "task_id": "T", "status": "failed", "progres": 5 });
    let changes = json!({ "type": "task_status", "content": content });
    assert_warnings(envelope(), changes, &[(Code::SimilarKey, "/content/progres")]);
}

#[test]
fn unrelated_keys_are_not_reported() {
    assert_warnings(envelope(), json!({ "priority": "low", "priorty": 1, "context": {} }), &[]);
    assert_warnings(mailbox(), json!({ "session": 1, "logic": 1, "metadata": {}, "to": "x" }), &[]);
}

#[test]
fn version_must_be_semantic_with_major_1() {
    for version in ["banana", "1.0", "9.9.9", "0.1.0", "v1.0.0"] {
        assert_warnings(
            envelope(),
            json!({ "version": version }),
            &[(Code::UnknownVersion, "/version")],
        );
    }
    assert_warnings(envelope(), json!({ "version": "1.4.0-rc.1" }), &[]);
}

#[test]
fn expiry_and_deadline_must_follow_timestamp() {
    let expiry = json!({ "expires_at": "2026-05-04T11:29:59+02:00" });
    assert_warnings(envelope(), expiry, &[(Code::TimeOrder, "/expires_at")]);
    let assign = |deadline| {
        let content = json!({ "task_id": "T", "description": "", "deadline": deadline });
        json!({ "type": "task_assignment", "content": content })
    };
    assert_warnings(
        envelope(),
        assign("2026-05-04T09:00:00Z"),
        &[(Code::TimeOrder, "/content/deadline")],
    );
    // A date means the end of that day.
    assert_warnings(envelope(), assign("2026-05-04"), &[(Code::MissingZone, "/content/deadline")]);
}

#[test]
fn broadcast_address_is_reported_only_as_sender() {
    assert_warnings(envelope(), json!({ "sender": "ALL" }), &[(Code::ReservedName, "/sender")]);
    assert_warnings(envelope(), json!({ "recipient": "all" }), &[]);
    assert_eq!(problem_codes(&read("@all → @all: Hello")), [Code::ReservedName]);
}

#[test]
fn impossible_status_in_free_form_body_is_reported() {
    let report = |body| json!({ "type": "TASK_STATUS", "body": body });
    let expected = ["/body/status", "/body/progress"].map(|it| (Code::InvalidTaskStatus, it));
    assert_warnings(mailbox(), report(json!({ "status": "donezo", "progress": 500 })), &expected);
    assert_warnings(mailbox(), report(json!({ "status": "COMPLETED", "progress": 100 })), &[]);
    assert_warnings(mailbox(), report(json!("All done")), &[]);
    assert_warnings(
        mailbox(),
        report(json!({ "progres": 5 })),
        &[(Code::SimilarKey, "/body/progres")],
    );
}

#[test]
fn typo_of_custom_type_is_reported_in_both_formats() {
    let schemas = Schemas::new(vec![("deploy".into(), json!({}))]);
    let reader = Reader { schemas: Some(&schemas), ..Reader::default() };
    let list_hints = |base, name: &str| {
        let problems =
            reader.read(with_fields(base, json!({ "type": name })).as_str().into()).problems;
        Vec::from_iter(problems.into_iter().map(|problem| problem.hint))
    };
    assert_eq!(list_hints(mailbox(), "DEPLYO"), ["write \"deploy\""]);
    assert_eq!(list_hints(envelope(), "task_staus"), ["write \"task_status\""]);
    assert!(list_hints(mailbox(), "FEEDBACK").is_empty());
}

#[test]
fn unindented_header_in_arrow_text_is_reported() {
    let result = read("@ann → @bob: One\n\n@bob → @ann: Two");
    assert_eq!((problem_codes(&result), result.problems[0].line), (vec![Code::NestedHeader], 3));
    assert!(read("@ann → @bob: You wrote\n  @bob → @ann: Two").problems.is_empty());
}
