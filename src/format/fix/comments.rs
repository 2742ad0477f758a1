//! Removes comments and trailing commas from JSON.

use std::ops::Range;

use super::edit::{Edit, apply_edits};
use crate::format::reader::Reader;
use crate::format::source::SourceText;

const BLANKS: [char; 2] = [' ', '\t'];
const LINE_ENDS: [char; 2] = ['\r', '\n'];

/// Returns `None` unless `text` has any, and has only messages without them. So the comments of a
/// `tsconfig.json` are kept.
pub(super) fn remove_comments(reader: &Reader, text: &str) -> Option<String> {
    // The library overwrites them with spaces, so each difference is the start of one.
    let mut blanked = text.to_owned();
    json_strip_comments::strip(&mut blanked).ok()?;
    if blanked == text || !reader.is_json(&blanked) {
        return None;
    }
    let source = SourceText::from(blanked);
    // In a text message, `//` and `#` are content.
    let is_json_message = |span| reader.read(span).format.is_some_and(|format| format.is_json());
    if !reader.split(&source).into_iter().all(is_json_message) {
        return None;
    }
    let (mut edits, mut offset) = (Vec::new(), 0);
    // That includes the CR at the end of a line comment.
    let differs =
        |index: &usize| ![source.text.as_bytes()[*index], b'\r'].contains(&text.as_bytes()[*index]);
    while let Some(start) = (offset..text.len()).find(differs) {
        let rest = &text[start..];
        let range = match rest.as_bytes() {
            [b',', ..] => start..start + 1,
            [b'/', b'*', ..] => add_blanks(text, offset, start..start + rest[2..].find("*/")? + 4),
            [b'/', b'/', ..] | [b'#', ..] => {
                add_blanks(text, offset, start..start + rest.find(LINE_ENDS).unwrap_or(rest.len()))
            }
            _ => return None,
        };
        offset = range.end;
        edits.push(Edit { range, text: String::new() });
    }
    Some(apply_edits(text, edits))
}

/// Extends the range of a comment by the blanks that separate it from the code, or to its whole
/// line if that has no code. The result starts at `min_start` or later.
fn add_blanks(text: &str, min_start: usize, comment: Range<usize>) -> Range<usize> {
    let before = text[..comment.start].trim_end_matches(BLANKS);
    let after = text[comment.end..].trim_start_matches(BLANKS);
    let start = before.len().max(min_start);
    if !before.is_empty() && !before.ends_with(LINE_ENDS) {
        return start..comment.end;
    }
    match after.strip_prefix("\r\n").or_else(|| after.strip_prefix(LINE_ENDS)) {
        Some(next_line) => start..text.len() - next_line.len(),
        None => comment.start..text.len() - after.len(),
    }
}
