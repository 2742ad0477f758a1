//! Conversion: round trips, lost fields and validity of the output.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::strategies::{
    mutate_field, parser_tokens, seeded_config, valid_envelope, valid_mailbox,
};
use super::{FORMATS, convert_text, envelope, mailbox, parse_message, read, read_as, with_fields};
use crate::format::{Code, Defaults, Format, ParseResult, Verdict, convert, convert_for_delivery};
use crate::message::MAX_MESSAGE_BYTES;

fn value(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn round_trip(text: &str, target: Format, original_format: Format) -> Value {
    assert_eq!(read(text).verdict(), Verdict::Valid, "{text}");
    value(&convert_text(&convert_text(text, target).text, original_format).text)
}

proptest! {
    #![proptest_config(seeded_config(400))]

    #[test]
    fn envelope_round_trips_through_mailbox_format(text in valid_envelope()) {
        prop_assert_eq!(round_trip(&text, Format::Mailbox, Format::Envelope), value(&text));
    }

    #[test]
    fn mailbox_message_round_trips_through_envelope_format(text in valid_mailbox()) {
        prop_assert_eq!(round_trip(&text, Format::Envelope, Format::Mailbox), value(&text));
    }

    #[test]
    fn a_valid_message_is_unchanged_in_its_own_format(a in valid_envelope(), b in valid_mailbox()) {
        prop_assert_eq!(convert_text(&a, Format::Envelope).text, a);
        prop_assert_eq!(convert_text(&b, Format::Mailbox).text, b);
    }

    #[test]
    fn readable_input_converts_to_valid_message(
        text in prop_oneof![mutate_field(valid_envelope()), mutate_field(valid_mailbox()), parser_tokens()]
    ) {
        prop_assume!(read(&text).message.is_some());
        let ParseResult { format, message, .. } = read(&text);
        let (from, message, defaults) = (format.unwrap(), message.unwrap(), Defaults::default());
        for into in FORMATS {
            let delivered = convert_for_delivery(&text, from, &message, into, &defaults).unwrap();
            let result = read(&delivered.text);
            prop_assert_eq!((result.verdict(), result.format), (Verdict::Valid, Some(into)));
            match convert(&text, from, &message, into, &defaults) {
                Ok(converted) => prop_assert_eq!(converted.text, delivered.text),
                Err(problem) => prop_assert!(problem.pointer.starts_with("/content/")),
            }
        }
    }
}

#[test]
fn the_standard_mapping_needs_no_extra_field() {
    let text = with_fields(envelope(), json!({ "subject": "Food", "priority": "urgent", "x": 1 }));
    let expected = json!({ "type": "TEXT", "priority": "CRITICAL", "version": "1.0.0", "x": 1 });
    assert_eq!(
        value(&convert_text(&text, Format::Mailbox).text),
        value(&with_fields(mailbox(), expected))
    );
}

#[test]
fn round_trip_preserves_key_order_and_digits() {
    let text = with_fields(envelope(), json!({ "content": { "text": "x", "z": 7, "a": 8 } }))
        .replace(":7,", ":1.10,")
        .replace(":8}", ":123456789012345678901234567890}");
    assert_eq!(
        convert_text(&convert_text(&text, Format::Mailbox).text, Format::Envelope).text,
        text
    );
}

#[test]
fn an_edit_made_after_a_conversion_is_not_undone() {
    let text = with_fields(envelope(), json!({ "timestamp": "2026-05-04T11:30:00+02:00" }));
    let target = value(&convert_text(&text, Format::Mailbox).text);
    let edited = with_fields(target, json!({ "timestamp_utc": "2026-06-01T00:00:00Z" }));
    assert_eq!(
        value(&convert_text(&edited, Format::Envelope).text)["timestamp"],
        "2026-06-01T00:00:00Z"
    );
}

#[test]
fn id_is_replaced_only_if_invalid_in_target_format() {
    let converted_id = |id: &str, into| {
        let text = with_fields(mailbox(), json!({ "message_id": id, "timestamp_utc": "{{now}}" }));
        parse_message(&convert_text(&text, into).text).id().into_owned()
    };
    assert_eq!(converted_id("note-7", Format::Mailbox), "note-7");
    assert_eq!(converted_id("note-7", Format::Envelope).len(), 36);
    assert_eq!(converted_id("{{id}}", Format::Mailbox).len(), 36);
}

#[test]
fn default_sender_applies_only_if_sender_is_missing() {
    let defaults = Defaults { sender: "me".parse().ok(), ..Defaults::default() };
    for (sender, expected) in [(json!("田中"), "unknown"), (json!(""), "me"), (json!(null), "me")]
    {
        let text = with_fields(envelope(), json!({ "sender": sender }));
        let out =
            convert(&text, Format::Envelope, &parse_message(&text), Format::Mailbox, &defaults);
        assert_eq!(parse_message(&out.unwrap().text).sender(), expected);
    }
}

#[test]
fn text_format_lists_lost_fields() {
    let text = with_fields(envelope(), json!({ "priority": "high", "topic": "FOOD" }));
    let arrow = convert_text(&text, Format::Arrow);
    assert_eq!(arrow.text, "@ann → @bob [FOOD]: Lunch?");
    assert_eq!(arrow.lost_fields, ["id", "timestamp", "priority"]);
}

#[test]
fn output_over_size_limit_is_rejected() {
    let text = format!("@ann → @bob: {}", "\"".repeat(MAX_MESSAGE_BYTES / 2));
    let arrow = read_as(Format::Arrow, &text).message.unwrap();
    let result = convert(&text, Format::Arrow, &arrow, Format::Envelope, &Defaults::default());
    assert_eq!(result.unwrap_err().code, Code::TooLarge);
}

#[test]
fn dropped_field_is_restored_at_original_index() {
    let text = concat!(
        r#"{"message_id":"m-1","priority":"P1","sender_agent_id":"ann","recipient_agent_id":"bob","#,
        r#""timestamp_utc":"2026-05-04T10:00:00Z","subject":"s","type":"NOTE","body":"b"}"#
    );
    assert_eq!(
        convert_text(&convert_text(text, Format::Envelope).text, Format::Mailbox).text,
        text
    );
}
