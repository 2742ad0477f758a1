//! The repairs of `validate --fix`. Each keeps the meaning of a message, and every other byte.

mod comments;
mod edit;
mod fields;
mod time;

use super::problem::{Code, offset_in};
use super::reader::{ParseResult, Reader};
use super::source::{SourceSpan, SourceText};
use super::spec::Format;
use edit::{Edit, apply_edits};

/// The new contents of a file.
#[derive(Debug)]
pub struct FixedText {
    /// The text, to be saved as UTF-8 without a byte-order mark.
    pub text: String,
    /// The kinds of problem that were repaired, without repetition.
    pub codes: Vec<Code>,
}

/// Repairs the messages in `bytes`, except for the `ignored` kinds of problem.
///
/// Returns `None` if nothing changes. A file without a message, or in an unknown encoding, never does.
pub(crate) fn fix_bytes(reader: &Reader, bytes: &[u8], ignored: &[Code]) -> Option<FixedText> {
    let source = SourceText::decode(bytes);
    let is_reencoded = source.text.as_bytes() != bytes;
    if source.has_invalid_utf8 || is_reencoded && ignored.contains(&Code::InvalidEncoding) {
        return None;
    }
    let mut codes = Vec::from_iter(is_reencoded.then_some(Code::InvalidEncoding));
    let without_comments = (!ignored.contains(&Code::InvalidJson))
        .then(|| comments::remove_comments(reader, &source.text))
        .flatten();
    codes.extend(without_comments.is_some().then_some(Code::InvalidJson));
    let source = without_comments.map_or(source, SourceText::from);

    let (mut edits, mut has_message) = (Vec::new(), false);
    for span in reader.split(&source) {
        let parsed = reader.read(span);
        has_message |= parsed.message.is_some() && parsed.format != Some(Format::Legacy);
        if let Some(text) = fix_message(reader, span, parsed, ignored, &mut codes) {
            let start = offset_in(&source.text, span.text);
            edits.push(Edit { range: start..start + span.text.len(), text });
        }
    }
    (has_message && !codes.is_empty())
        .then(|| FixedText { text: apply_edits(&source.text, edits), codes })
}

/// Applies one repair at a time, and only if no count of problems increases, until none is left.
fn fix_message(
    reader: &Reader,
    span: SourceSpan,
    mut parsed: ParseResult,
    ignored: &[Code],
    codes: &mut Vec<Code>,
) -> Option<String> {
    let count_errors = |it: &ParseResult| it.problems.iter().filter(|it| it.is_error()).count();
    let mut fixed: Option<String> = None;
    loop {
        let (text, format) = (fixed.as_deref().unwrap_or(span.text), parsed.format?);
        let try_repair = |(code, edit): (Code, Edit)| {
            let text = apply_edits(text, [edit]);
            let result = reader.read(text.as_str().into());
            let is_safe = result.format == parsed.format
                && count_errors(&result) <= count_errors(&parsed)
                && result.problems.len() <= parsed.problems.len()
                && (code != Code::MisnamedField || result.message == parsed.message);
            is_safe.then_some((code, text, result))
        };
        let repairs = fields::list_repairs(text, format).into_iter();
        let Some((code, text, result)) =
            repairs.filter(|(code, _)| !ignored.contains(code)).find_map(try_repair)
        else {
            return fixed;
        };
        (fixed, parsed) = (Some(text), result);
        codes.extend((!codes.contains(&code)).then_some(code));
    }
}
