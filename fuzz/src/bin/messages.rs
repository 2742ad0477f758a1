//! Parsing, conversion and import of messages in every format.

#![no_main]

use agentpost::format::{Defaults, Format, InputKind, Reader, SourceText, Verdict, convert};
use agentpost::internal::ImportOptions;
use agentpost::message::Message;
use agentpost_fuzz::*;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (reader, bytes) = split_reader(input);
    let source = SourceText::decode(bytes);
    let spans = reader.split(&source);
    assert!(!spans.is_empty());
    reader.find_second_header(&source);
    for span in spans {
        let result = reader.read(span);
        assert_spans_in_bounds(span.text, &result.problems);
        let is_valid = result.verdict() == Verdict::Valid;
        match &result.message {
            Some(message) => {
                check_conversions(span.text, result.format.unwrap(), message, is_valid)
            }
            None => assert!(result.problems.iter().any(|problem| problem.is_error())),
        }
    }
    // An import needs a root, which is slow, so one reader in five selects it.
    if reader.input_kind == InputKind::AnyMessage {
        check_import(bytes, if reader.format.is_some() { "a.json" } else { "a.md" }, reader.lines);
    }
});

/// The output is valid, and a valid JSON message survives a round trip through the other format.
fn check_conversions(text: &str, from: Format, message: &Message, is_valid: bool) {
    for into in [Format::Envelope, Format::Mailbox, Format::Arrow, Format::Report] {
        let Ok(output) = convert(text, from, message, into, &Defaults::default()) else { continue };
        let converted = parse_valid(&output.text, into);
        if is_valid && from.is_json() && into.is_json() {
            let restored = convert(&output.text, into, &converted, from, &Defaults::default());
            let restored = parse_valid(&restored.unwrap().text, from);
            assert_eq!(format_sorted(&restored), format_sorted(message), "{}", output.text);
        }
    }
}

/// Parses `text` as a recipient does, by detecting its format.
fn parse_valid(text: &str, format: Format) -> Message {
    let result = Reader::default().read(text.into());
    assert_eq!((result.verdict(), result.format), (Verdict::Valid, Some(format)), "{text}");
    result.message.unwrap()
}

/// The mapping between the formats does not keep the order of the keys.
fn format_sorted(message: &Message) -> Vec<String> {
    let fields = message.fields().iter();
    let mut fields: Vec<_> = fields.map(|(key, value)| format!("{key}={}", value.text())).collect();
    fields.sort();
    fields
}

/// Every imported message is valid, and a second import adds nothing.
fn check_import(bytes: &[u8], file_name: &str, lines: bool) {
    let root = TestRoot::create("");
    let paths = vec![root.directory.path().join("source/bob/inbox").join(file_name)];
    write_file(&paths[0], bytes);
    let options = ImportOptions { paths, lines, create: true, ..Default::default() };
    let import = || root.post.import(&options.paths, &options, drop).unwrap();
    import();
    for stored in root.list_messages() {
        assert!(!stored.is_flawed(), "{stored:?}");
    }
    assert_eq!(import().added, [].into());
}
