//! Markdown with a JSON or YAML front matter.

use serde_json::{Value, json};

use super::{problem_codes, read_inbox_file};
use crate::format::Code;

fn read_fields(text: &str) -> Value {
    serde_json::to_value(read_inbox_file(text).message.unwrap().fields()).unwrap()
}

#[test]
fn json_and_yaml_give_the_same_message() {
    let expected = json!({
        "type": "text", "content": { "text": "One\n---\nTwo" }, "id": "007", "sender": "ann",
        "recipient": "bob,cy", "timestamp": "2026-05-04T07:30:00Z", "priority": "high",
        "thread_id": "p2p/ann__bob", "in_reply_to": "6", "subject": "Re: 1.10", "ack_requested": true,
    });
    for header in [
        r#"---json
{"id": "007", "from": "ann", "to": ["bob"], "cc": ["cy"], "bcc": ["dee"], "attachments": [],
 "created": "2026-05-04T09:30:00+02:00", "importance": "high", "thread": "p2p/ann__bob",
 "refs": ["5", "6"], "subject": "Re: 1.10", "ack_required": true, "schema": 1}"#,
        "---\nid: 007\nfrom: ann\nto:\n  - bob\n  - cy\ncreated: 2026-05-04T07:30:00Z\npriority: HIGH\n\
         thread_id: p2p/ann__bob\nin_reply_to: 6\nsubject: 'Re: 1.10'\nack_required: true",
        "\n--- \nID: 007\nFrom: @ann\nTo: [@bob, @cy]\nDate: 1777879800\nPriority: high # soon\n\
         Thread: p2p/ann__bob\nIn-Reply-To: 6\nSubject: Re: 1.10\nack_required: True",
    ] {
        for line_end in ["\n", "\r\n", "\r"] {
            let text = format!("{header}\n---\n\nOne\n---\nTwo\n").replace('\n', line_end);
            assert_eq!(read_fields(&text), expected, "{text:?}");
        }
    }
}

#[test]
fn typed_subject_is_kept_whole() {
    for subject in ["Fix issue #12 now", "!important", "&co thing", "[WIP]", "Re: x\n  and y"] {
        let fields = read_fields(&format!(
            "---\nfrom:\u{a0}ann\nto: [{{name: bob}}]\nsubject: {subject}\n---\nHi"
        ));
        assert_eq!(fields["subject"], subject.replace("\n ", ""));
        assert_eq!((&fields["sender"], &fields["recipient"]), (&json!("ann"), &json!("bob")));
    }
}

#[test]
fn time_that_is_not_understood_in_full_is_reported() {
    for time in
        ["2027-01-02 9:05", "2027-01-02 10:05 PM", "2027-01-02 10:05 GMT+2", "2027-01-02 10:05 CST"]
    {
        let result = read_inbox_file(&format!("---\nfrom: ann\ncreated: {time}\n---\nHi"));
        assert_eq!(problem_codes(&result), [Code::LegacyText, Code::InvalidTime]);
        let message = result.message.unwrap();
        assert_eq!(
            (message.timestamp(), message.fields().get_str("created").unwrap()),
            (None, time.into())
        );
    }
    let fields = read_fields("---\nfrom: ann\ncreated: 2027-01-02 10:05 GMT+02:00\n---\nHi");
    assert_eq!(fields["timestamp"], "2027-01-02T08:05:00Z");
}

#[test]
fn other_keys_are_kept_without_taking_effect() {
    let fields =
        read_fields("---\nfrom: ann\ntype: error\nattachments: [a.png]\nlabels: [x]\n---\nHi");
    assert_eq!((&fields["type"], &fields["original_type"]), (&json!("text"), &json!("error")));
    assert_eq!(
        (&fields["original_attachments"], &fields["labels"]),
        (&json!(["a.png"]), &json!(["x"]))
    );
}

#[test]
fn text_without_message_header_is_kept_whole() {
    for text in [
        "---\ntitle: Notes\n---\nText",
        "---\nSome prose: with a rule.\nAnd more.\n---\nText",
        "---\n{ from: &a [x], to: *a }\n---\nText",
    ] {
        assert_eq!(read_fields(text)["content"]["text"], text);
    }
}

#[test]
fn invalid_front_matter_is_reported_and_text_is_kept() {
    for (text, code) in [
        ("---json\n{\"from\": \"ann\",}\n---\nHi", Code::InvalidJson),
        ("---json\n{\"from\": \"ann\"}\nHi", Code::InvalidJson),
        ("---\nfrom: ann\nfrom: cy\n---\nHi", Code::DuplicateKey),
    ] {
        let result = read_inbox_file(text);
        assert_eq!(problem_codes(&result), [Code::LegacyText, code]);
        assert_eq!(result.message.unwrap().text().unwrap(), text);
    }
}
