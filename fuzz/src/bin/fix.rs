//! `validate --fix`, and the checks of a conversation.

#![no_main]

use agentpost::format::{Format, InputKind, Reader, Verdict};
use agentpost::internal::{
    RetainedMessage, ValidatedMessage, check_conversation, fix_file, validate_bytes,
};
use agentpost_fuzz::*;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (reader, bytes) = split_reader(input);
    check_fix(&reader, bytes);
    check_files(&reader, bytes);
});

/// A fix is idempotent, and makes no verdict worse.
fn check_fix(reader: &Reader, bytes: &[u8]) {
    // As `fix_file` does.
    let is_text = reader.format.is_some_and(|format| !format.is_json());
    let input_kind = if is_text { InputKind::Unknown } else { reader.input_kind };
    let reader = &Reader { input_kind, ..*reader };
    let fix = |bytes| fix_file(reader, "input".as_ref(), bytes, &[]);
    let Some(fixed) = fix(bytes) else { return };
    assert_ne!(fixed.text.as_bytes(), bytes);
    assert_eq!(fix(fixed.text.as_bytes()).map(|it| it.text), None, "{}", fixed.text);

    let [before, after] = [bytes, fixed.text.as_bytes()]
        .map(|bytes| validate_bytes(reader, Some(bytes), rank_verdict));
    if before.len() == after.len() {
        assert!(before.iter().zip(&after).all(|(old, new)| new <= old), "{}", fixed.text);
    } else {
        // Only the repair of a syntax error can change how a file is split.
        let count_valid = |verdicts: &[u8]| {
            verdicts.iter().filter(|verdict| **verdict == Verdict::Valid as u8).count()
        };
        assert!(before.contains(&(Verdict::Unreadable as u8)), "{}", fixed.text);
        assert!(count_valid(&after) >= count_valid(&before), "{}", fixed.text);
    }
}

/// Higher is worse. A comment or malformed JSON can be read as legacy text, which is always valid.
fn rank_verdict(ValidatedMessage { parsed, .. }: ValidatedMessage) -> u8 {
    let is_legacy = parsed.format == Some(Format::Legacy);
    (if is_legacy { Verdict::Unreadable } else { parsed.verdict() }) as u8
}

/// The checks of a conversation only add problems, each within the text of its message.
fn check_files(reader: &Reader, bytes: &[u8]) {
    let read_messages = || validate_bytes(reader, Some(bytes), |it| RetainedMessage::from(it));
    let mut files = [("input".into(), read_messages())];
    check_conversation(&mut files);
    let [(_, checked)] = files;
    for (before, after) in read_messages().into_iter().zip(checked) {
        let (before, after) = (before.to_validated(), after.to_validated());
        assert_spans_in_bounds(after.span.text, &after.parsed.problems);
        assert!(before.parsed.problems.iter().all(|it| after.parsed.problems.contains(it)));
    }
}
