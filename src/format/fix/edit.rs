//! Replacements of byte ranges in a text.

use std::ops::Range;

pub(super) struct Edit {
    pub range: Range<usize>,
    pub text: String,
}

/// Applies `edits`, which must be in order and must not overlap.
pub(super) fn apply_edits(text: &str, edits: impl IntoIterator<Item = Edit>) -> String {
    let (mut output, mut offset) = (String::with_capacity(text.len()), 0);
    for edit in edits {
        output.extend([&text[offset..edit.range.start], &edit.text]);
        offset = edit.range.end;
    }
    output + &text[offset..]
}
