//! No input causes a panic or an out-of-range span, and whitespace does not affect the result.

use proptest::prelude::*;
use proptest::sample::Index;

use super::FORMATS;
use super::strategies::{parser_tokens, seeded_config, valid_envelope};
use crate::format::json_repair::repair_json;
use crate::format::{InputKind, Reader, SourceText};
use crate::message::{Json, Object};

fn read_with_all_options(bytes: &[u8]) {
    let source = SourceText::decode(bytes);
    let by_format = FORMATS.map(|format| Reader { format: Some(format), ..Reader::default() });
    let by_name =
        [InputKind::Unknown, InputKind::Json, InputKind::JsonLines, InputKind::AnyMessage]
            .map(|input_kind| Reader { input_kind, lines: true, ..Reader::default() });
    for reader in by_format.iter().chain(&by_name) {
        for span in reader.split(&source) {
            let result = reader.read(span);
            assert!(result.message.is_some() || !result.problems.is_empty());
            assert!(result.problems.into_iter().all(|p| span.text.get(p.span).is_some()));
        }
    }
    if let Some(repaired) = repair_json(&source.text) {
        Json::parse(&repaired).unwrap();
    }
}

proptest! {
    #![proptest_config(seeded_config(1000))]

    #[test]
    fn arbitrary_bytes_do_not_panic(bytes in any::<Vec<u8>>()) {
        read_with_all_options(&bytes);
    }

    #[test]
    fn arbitrary_tokens_do_not_panic(text in parser_tokens()) {
        read_with_all_options(text.as_bytes());
    }

    #[test]
    fn whitespace_does_not_affect_message(text in valid_envelope(), priority in "high|High|critical") {
        let fields = Object::parse(&text).unwrap();
        for fields in [fields.clone(), fields.with("priority", priority)] {
            let compact = fields.to_json();
            let [compact, spaced] = [&compact, &compact.replacen('{', "{ ", 1)]
                .map(|text| Reader::default().read(text.as_str().into()).message.unwrap());
            prop_assert_eq!(compact, spaced);
        }
    }

    #[test]
    fn truncated_or_spliced_message_does_not_panic(text in valid_envelope(), at: Index, extra in parser_tokens()) {
        let (head, tail) = text.as_bytes().split_at(at.index(text.len()));
        read_with_all_options(head);
        read_with_all_options(&[head, extra.as_bytes(), tail].concat());
    }
}
