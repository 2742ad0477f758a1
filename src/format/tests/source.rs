//! Decoding a file, and splitting it into messages.

use super::{envelope, problem_codes};
use crate::format::{Code, InputKind, Reader, SourceText, Verdict};

fn read_lines_and_verdicts(reader: Reader, text: &str) -> Vec<(usize, Verdict)> {
    let source = SourceText::decode(text.as_bytes());
    let spans = reader.split(&source).into_iter();
    spans.map(|span| (span.start.line, reader.read(span).verdict())).collect()
}

#[test]
fn encoding_and_line_endings_do_not_affect_message() {
    let read =
        |bytes: &[u8]| Reader::default().read(SourceText::decode(bytes).as_span()).message.unwrap();
    let json = format!("{:#}", envelope());
    for utf8 in [&json, "@a → @b: é\nmore", "[DONE] t - é\nNext: more", "From: a\n\né"] {
        let crlf_with_bom = format!("\u{feff}\r\n{}\r\n\r\n", utf8.replace('\n', "\r\n"));
        let utf16_le: Vec<u8> = crlf_with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let utf16_be: Vec<u8> = crlf_with_bom.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [crlf_with_bom.as_bytes(), &utf16_le, &utf16_be] {
            assert_eq!(read(bytes), read(utf8.as_bytes()));
        }
    }
}

#[test]
fn unsupported_encoding_is_reported() {
    for bytes in [&b"@a -> @b: caf\xe9"[..], b"{\0}\0"] {
        let result = Reader::default().read(SourceText::decode(bytes).as_span());
        assert!(problem_codes(&result).contains(&Code::InvalidEncoding));
    }
}

#[test]
fn json_lines_continue_after_malformed_line() {
    let reader = Reader { input_kind: InputKind::JsonLines, ..Reader::default() };
    assert_eq!(
        read_lines_and_verdicts(reader, &format!("{0}\n{{oops\n\n{0}\n", envelope())),
        [(1, Verdict::Valid), (2, Verdict::Unreadable), (4, Verdict::Valid)]
    );
}

#[test]
fn log_splits_at_valid_and_malformed_headers() {
    let log =
        "@a → @b: one\n[DONE] t - part of one\n\n@b → @c two\n@c → @a: three\n  @a → @b: quoted";
    assert_eq!(
        read_lines_and_verdicts(Reader { lines: true, ..Reader::default() }, log),
        [(1, Verdict::Valid), (4, Verdict::Unreadable), (5, Verdict::Valid)]
    );
    assert_eq!(read_lines_and_verdicts(Reader::default(), log), [(1, Verdict::Valid)]);
}

#[test]
fn line_numbers_are_independent_of_line_endings() {
    for end in ["\n", "\r\n", "\r"] {
        let log = ["@a → @b: one", "", "@b → @c two", "@c → @a: three"].join(end);
        assert_eq!(
            read_lines_and_verdicts(Reader { lines: true, ..Reader::default() }, &log),
            [(1, Verdict::Valid), (3, Verdict::Unreadable), (4, Verdict::Valid)]
        );
    }
}
