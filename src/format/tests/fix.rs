//! `--fix` restores damaged messages exactly, and leaves alone what is ambiguous.

use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use super::strategies::{
    mutate_field, parser_tokens, seeded_config, valid_envelope, valid_mailbox,
};
use super::{envelope, mailbox, read, with_fields};
use crate::format::{Code, InputKind, Reader, fix_bytes};

fn fix_ignoring(bytes: &[u8], ignored: &[Code]) -> Option<String> {
    let reader = Reader { input_kind: InputKind::Json, ..Reader::default() };
    fix_bytes(&reader, bytes, ignored).map(|fixed| fixed.text)
}

fn fix(text: impl AsRef<[u8]>) -> Option<String> {
    fix_ignoring(text.as_ref(), &[])
}

/// Each standard spelling, and the ways in which it is damaged.
const DAMAGES: [(&str, &[&str]); 13] = [
    (r#""sender":"#, &[r#""from":"#, r#""Sender":"#, r#""sender_id":"#]),
    (r#""recipient":"#, &[r#""to":"#, r#""TO_AGENT":"#]),
    (r#""content":"#, &[r#""payload":"#]),
    (r#""timestamp":"#, &[r#""ts":"#, r#""created_at":"#]),
    (r#""sender_agent_id":"#, &[r#""from":"#]),
    (r#""type":"#, &[r#""message_type":"#]),
    (r#""task_status""#, &[r#""TASK_STATUS""#, r#""Task_Status""#]),
    (r#""in_progress""#, &[r#""IN_PROGRESS""#]),
    (r#""CRITICAL""#, &[r#""critical""#]),
    (" 12.50", &[r#" "12.50""#]),
    (" true", &[r#" "true""#]),
    (
        r#""2026-05-04T09:30:00Z""#,
        &[
            r#""2026-05-04 09:30:00Z""#,
            r#""20260504t093000z""#,
            r#""2026-05-04T09:30Z""#,
            r#""2026-05-04 09:30:00 UTC""#,
            "1777887000",
            "1777887000000",
        ],
    ),
    (
        r#""2027-01-02T10:00:00.50+02:00""#,
        &[r#""2027-01-02 10:00:00,50 +0200""#, r#""20270102T100000.50+02""#],
    ),
];

/// A valid file in one of several layouts, whose other bytes a serializer would not reproduce.
fn valid_file() -> impl Strategy<Value = String> {
    let parts =
        (any::<[bool; 3]>(), parser_tokens(), prop::sample::select(&["  ", "\t", "    "][..]));
    parts.prop_map(|([is_mailbox, is_array, is_crlf], details, indent)| {
        let details = format!("// {} /* é */ ,]", details.replace('"', "'"));
        let content = json!({ "task_id": "T", "status": "in_progress", "progress": "P", "details": details });
        let mut changes = json!({ "expires_at": "2027-01-02T10:00:00.50+02:00", "ack_requested": true, "extra": ["N"] });
        let base = if is_mailbox { mailbox() } else { envelope() };
        if is_mailbox {
            (changes["type"], changes["body"]) = ("TASK_STATUS".into(), content);
            changes["priority"] = "CRITICAL".into();
        } else {
            (changes["type"], changes["content"]) = ("task_status".into(), content);
        }
        let message: Value = serde_json::from_str(&with_fields(base, changes)).unwrap();
        let text = format!("{:#}\n", if is_array { json!([message, message]) } else { message });
        let indent_line = |line: &str| {
            indent.repeat((line.len() - line.trim_start().len()) / 2) + line.trim_start()
        };
        let text: String = text.split_inclusive('\n').map(indent_line).collect();
        let text = text.replace(r#""P""#, "12.50").replace(r#""N""#, r#"1E5 ,"\u00e9\/""#);
        if is_crlf { text.replace('\n', "\r\n") } else { text }
    })
}

/// Adds a comment or a trailing comma to one line.
fn damage_syntax(text: &str, (line_index, kind): (Index, u8)) -> String {
    let mut lines: Vec<String> = text.split_inclusive('\n').map(String::from).collect();
    let index = line_index.index(lines.len());
    let closes_next = lines.get(index + 1).is_some_and(|it| it.trim().starts_with(['}', ']']));
    let line = lines[index].clone();
    let (code, line_end) = line.split_at(line.trim_end().len());
    let indent = &code[..code.len() - code.trim_start().len()];
    lines[index] = match kind {
        0 => format!("{code} // it's \"here\", */{line_end}"),
        1 => format!("{indent}# a line{line_end}{line}"),
        2 => format!("{indent}/* a{line_end}b */ {}{line_end}", code.trim_start()),
        _ if closes_next => format!("{code},{line_end}"),
        _ => format!("{code}\t/**/{line_end}"),
    };
    lines.concat()
}

fn encode(text: &str, encoding: u8) -> Vec<u8> {
    let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
    match encoding {
        0 => ["\u{feff}", text].concat().into(),
        1 => units().flat_map(u16::to_le_bytes).collect(),
        2 => units().flat_map(u16::to_be_bytes).collect(),
        _ => text.into(),
    }
}

proptest! {
    #![proptest_config(seeded_config(400))]

    #[test]
    fn fix_restores_damaged_file_byte_for_byte(
        original in valid_file(),
        damages in prop::collection::vec(any::<(Index, Index)>(), 0..6),
        syntax_damage in prop::option::of((any::<Index>(), 0..5_u8)),
        encoding in 0..8_u8,
    ) {
        prop_assert_eq!(fix(&original), None);
        let mut text = original.clone();
        for (damage, variant) in damages {
            let (standard, variants) = damage.get(&DAMAGES);
            text = text.replacen(standard, variant.get(variants), 1);
        }
        let text = syntax_damage.map_or(text.clone(), |damage| damage_syntax(&text, damage));
        let bytes = encode(&text, encoding);
        prop_assert_eq!(fix(&bytes), (bytes != original.as_bytes()).then_some(original));
    }

    #[test]
    fn fix_is_idempotent_and_adds_no_problem(
        text in prop_oneof![mutate_field(valid_envelope()), mutate_field(valid_mailbox())],
    ) {
        let fixed = fix(&text).unwrap_or(text.clone());
        prop_assert_eq!(fix(&fixed), None);
        let (before, after) = (read(&text), read(&fixed));
        prop_assert!(after.problems.len() <= before.problems.len());
        let get_header = |message: crate::message::Message| {
            (message.id().into_owned(), message.sender().into_owned(), message.timestamp(), message.priority())
        };
        prop_assert_eq!(after.message.map(get_header), before.message.map(get_header));
    }
}

#[test]
fn ambiguous_values_are_not_repaired() {
    for changes in [
        json!({ "timestamp": "2026-05-04 09:30:00" }),
        json!({ "timestamp": "01/02/2026 10:00 UTC" }),
        json!({ "timestamp": "2026-05-04 09:30:00 CST" }),
        json!({ "timestamp": 2026050409 }),
        json!({ "id": "7", "priorty": "high", "priority": null }),
        json!({ "priority": "Medium" }),
        json!({ "type": "TASK_STATUS" }),
        json!({ "type": "task_status", "content": { "task_id": "T", "status": "done", "progress": "1,5" } }),
        json!({ "type": "task_status", "content": { "task_id": "T", "status": "failed", "progress": "050" } }),
    ] {
        assert_eq!(fix(with_fields(envelope(), changes.clone())), None, "{changes}");
    }
}

#[test]
fn ambiguous_keys_and_other_files_are_not_repaired() {
    for text in [
        r#"{"id":"1","from":"ann","sender_id":"7","content":{}}"#,
        r#"{"from":"1.0","to":"2.0","message":"migration"}"#,
        r#"[{"type":"message","from":"ann","text":"Hi","read":true}]"#,
        r#"{"type":"push","source":"github","time":"2026-05-04T09:30:00Z"}"#,
        r#"{"type":"ERROR","message":"disk full","ts":1777887000}"#,
        "\u{feff}{\n  // settings\n  \"strict\": true,\n}",
        r#"{"sender":"ann","content":{"count":1/**/2}}"#,
        "{{\"sender\":\"ann\",\"content\":{},}}",
    ] {
        assert_eq!(fix(text), None, "{text}");
    }
    assert_eq!(fix(b"{\"from\":\"ann\",\"content\":{\"text\":\"caf\xe9\"},}"), None);
}

#[test]
fn mailbox_time_with_offset_becomes_utc() {
    let text = with_fields(mailbox(), json!({ "timestamp_utc": "2026-05-04T11:30:00+02:00" }));
    assert_eq!(fix(text), Some(mailbox().to_string()));
}

#[test]
fn ignored_problems_are_not_repaired() {
    let text = br#"{"id":"1","from":"ann","content":{},"automatic":"true",}"#;
    let fixed = fix_ignoring(text, &[Code::MisnamedField]).unwrap();
    assert_eq!(fixed, r#"{"id":"1","from":"ann","content":{},"automatic":true}"#);
    assert_eq!(fix_ignoring(text, &[Code::InvalidJson]), None);
}

#[test]
fn comment_syntax_in_text_after_json_is_kept() {
    let text = format!("{}\nsee https://example.org # twice\n", envelope());
    assert!(fix_bytes(&Reader::default(), text.as_bytes(), &[]).is_none());
}
