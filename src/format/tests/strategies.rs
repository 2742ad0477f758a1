//! Proptest strategies for valid and invalid messages.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use proptest::{collection, option};
use serde_json::{Value, json};

use super::{envelope, mailbox, with_fields};

pub fn seeded_config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Text made of tokens that are significant to one of the parsers.
pub fn parser_tokens() -> impl Strategy<Value = String> {
    let tokens = "@a|@b-|→|->| |  |\n|\r\n|\r|\t|\u{a0}|[|]|[DONE]|[ACK]|[X-1]|:|: |!|-| - |—|↑|,|\
                  {|}|{{|}}|\"|\\|//|/*|```|tru|1e999|é|😀|\0|From: |Date: 2026-05-04|**|word|\
                  \"sender\":|\"content\":|\\ud800|[2026-05-04 10:00] |@a → @b: |[DONE] t - ";
    collection::vec(select(tokens.split('|').collect::<Vec<_>>()), 0..12).prop_map(|p| p.concat())
}

pub fn name() -> impl Strategy<Value = String> {
    "[a-zA-Z0-9][a-z0-9_-]{0,6}"
}

fn text() -> impl Strategy<Value = Value> {
    prop_oneof![parser_tokens(), "\\PC{0,20}"].prop_map(Value::from)
}

fn one_of(values: Value) -> impl Strategy<Value = Value> {
    select(values.as_array().unwrap().clone())
}

fn any_value() -> impl Strategy<Value = Value> {
    prop_oneof![text(), one_of(json!([null, true, 0, -1.5, 101, [], ["a"], [1], {}, {"a": {}}]))]
}

fn type_and_content() -> impl Strategy<Value = (&'static str, Value)> {
    (0..8, text(), any_value()).prop_map(|(kind, text, extra)| match kind {
        0 => ("text", json!({ "text": text })),
        1 => ("text", json!({ "text": text, "extra": extra })),
        2 => ("task_assignment", json!({ "task_id": "T 1", "description": text, "priority": 2 })),
        3 => ("task_status", json!({ "task_id": "T", "status": "failed", "details": text })),
        4 => ("error", json!({ "error_code": "E", "message": text, "context": { "a": extra } })),
        5 => ("report", json!({ "tag": "ACK", "identifier": "a: b", "summary": text })),
        6 => ("ack", json!({})),
        _ => ("Deploy", json!({ "where": extra })),
    })
}

/// Optional fields of both formats, and unknown ones.
fn extras() -> impl Strategy<Value = Value> {
    let field = prop_oneof![
        (Just("priority"), one_of(json!(["low", "HIGH", "Critical", "medium", "info", null]))),
        (select(&["topic", "subject", "in_reply_to"][..]), text()),
        (Just("version"), one_of(json!(["1.0.0", "2"]))),
        (select(&["metadata", "from", "text", "converted_from"][..]), any_value()),
    ];
    collection::vec(field, 0..4).prop_map(Value::from_iter)
}

fn shuffled(text: String) -> impl Strategy<Value = String> {
    let fields: serde_json::Map<String, Value> = serde_json::from_str(&text).unwrap();
    Just(Vec::from_iter(fields)).prop_shuffle().prop_map(|all| Value::from_iter(all).to_string())
}

pub fn valid_envelope() -> impl Strategy<Value = String> {
    let time = one_of(json!(["2026-05-04T09:30:00Z", "2026-05-04T09:30:00.50+02:00", "20260504"]));
    (type_and_content(), name(), time, extras()).prop_flat_map(|(typed, sender, time, mut set)| {
        (set["type"], set["content"]) = (typed.0.into(), typed.1);
        (set["sender"], set["timestamp"]) = (sender.into(), time);
        shuffled(with_fields(envelope(), set))
    })
}

pub fn valid_mailbox() -> impl Strategy<Value = String> {
    let id = one_of(json!(["0b1f6c1e-7d1c-1b52-9a60-3e8f5c2d1b00", "note 7", "{{id}}"]));
    let parts = (type_and_content(), any::<bool>(), option::of(text()), id, extras());
    parts.prop_flat_map(|((kind, content), is_uppercase, text, id, mut set)| {
        set["type"] = if is_uppercase { kind.to_uppercase().into() } else { kind.into() };
        (set["body"], set["message_id"]) = (text.unwrap_or(content), id);
        shuffled(with_fields(mailbox(), set))
    })
}

/// A valid message with one top-level or content field changed or removed.
pub fn mutate_field(valid: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let boundary_values = one_of(json!([
        "",
        "a b",
        "@ann",
        "-a",
        "ann\n",
        "completed",
        "Completed",
        "URGENT",
        "soon",
        100,
        100.5,
        "2026-02-29T10:00Z",
        "2028-02-29 10:00",
        "2026-05-04T24:00:00Z",
        "2026-05-04T10:00+01",
        "2026-05-04T10:00:60-00:00",
        "2026-05-04T23:59:60-00:00",
        "2026-05-04T15:59:60-08:00",
        "0b1f6c1e7d1c4b529a603e8f5c2d1b00",
        "0B1F6C1E-7D1C-1B52-9A60-3E8F5C2D1B00",
    ]));
    let value = option::weighted(0.85, prop_oneof![boundary_values, any_value()]);
    (valid, any::<Index>(), value).prop_map(|(text, index, value)| {
        let mut message: Value = serde_json::from_str(&text).unwrap();
        let keys = |parent: &'static str| {
            let object = message.pointer(parent).and_then(Value::as_object);
            object.into_iter().flatten().map(move |(key, _)| (parent, key.clone()))
        };
        let mut locations: Vec<_> = keys("").chain(keys("/content")).collect();
        locations.extend(["expires_at", "automatic"].map(|key| ("", key.to_owned())));
        if message["content"].is_object() {
            locations.extend(["progress", "requirements"].map(|key| ("/content", key.to_owned())));
        }
        let (parent, key) = index.get(&locations).clone();
        let object = message.pointer_mut(parent).and_then(Value::as_object_mut).unwrap();
        match value {
            Some(value) => object.insert(key, value),
            None => object.remove(&key),
        };
        message.to_string()
    })
}
