//! An independent validator, given our JSON Schemas, agrees with ours.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::Value;
use strum::VariantArray;

use super::read_as;
use super::strategies::{mutate_field, seeded_config, valid_envelope, valid_mailbox};
use crate::format::{Format, Verdict, content_schema, message_schema};
use crate::message::Kind;

const CASES: usize = 2000;

fn assert_validators_agree(format: Format, messages: impl Strategy<Value = String>) {
    let reference_validator = jsonschema::validator_for(&message_schema(format).unwrap()).unwrap();
    let (mut runner, mut valid_count) = (TestRunner::new(seeded_config(1)), 0);
    for _ in 0..CASES {
        let text = messages.new_tree(&mut runner).unwrap().current();
        let is_valid = read_as(format, &text).verdict() == Verdict::Valid;
        assert_eq!(
            reference_validator.is_valid(&serde_json::from_str(&text).unwrap()),
            is_valid,
            "{text}"
        );
        valid_count += usize::from(is_valid);
    }
    assert!(
        (CASES / 5..CASES * 4 / 5).contains(&valid_count),
        "unbalanced sample: {valid_count} of {CASES} are valid"
    );
}

#[test]
fn envelope_schema_agrees_with_validator() {
    assert_validators_agree(Format::Envelope, mutate_field(valid_envelope()));
}

#[test]
fn mailbox_schema_agrees_with_validator() {
    assert_validators_agree(Format::Mailbox, mutate_field(valid_mailbox()));
}

#[test]
fn content_schemas_match_envelope_schema() {
    let envelope = message_schema(Format::Envelope).unwrap();
    for (index, kind) in Kind::VARIANTS.iter().enumerate() {
        let schema = content_schema(*kind);
        assert!(jsonschema::meta::is_valid(&schema));
        let inner: &Value = &envelope["allOf"][index]["then"]["properties"]["content"];
        assert_eq!(
            [&schema["required"], &schema["properties"]],
            [&inner["required"], &inner["properties"]]
        );
    }
}
