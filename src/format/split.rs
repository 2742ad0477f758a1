//! Finds the message boundaries in a file with several messages.

use serde::de::IgnoredAny;

use super::problem::offset_in;
use super::source::{InputKind, MAX_BATCH_MESSAGES, Slices};
use super::text_syntax::lines;
use super::{arrow, report};
use crate::message::Json;

/// Appends `more` to `slices`. Returns `None` as soon as the count exceeds the limit.
fn extend_limited<'a>(
    slices: &mut Vec<&'a str>,
    more: impl IntoIterator<Item = &'a str>,
) -> Option<()> {
    slices.extend(more.into_iter().take(MAX_BATCH_MESSAGES + 1));
    (slices.len() <= MAX_BATCH_MESSAGES).then_some(())
}

/// Returns the elements of a JSON array, or no slices for any other text.
pub(super) fn split_array(text: &str) -> Slices<'_> {
    // Counting allocates nothing, because `IgnoredAny` is zero-sized.
    let count = || serde_json::from_str::<Vec<IgnoredAny>>(text).map_or(0, |items| items.len());
    if text.len() > 2 * MAX_BATCH_MESSAGES && count() > MAX_BATCH_MESSAGES {
        return None;
    }
    let elements: Vec<Json> = serde_json::from_str(text).unwrap_or_default();
    Some(elements.into_iter().map(Json::text).collect())
}

/// Returns the values of `text` with arrays flattened, or no slices if it is one message.
pub(super) fn split_json(text: &str, input_kind: InputKind) -> Slices<'_> {
    let is_array = text.trim_start().starts_with('[');
    if input_kind == InputKind::Json {
        return if is_array { split_array(text) } else { Some(Vec::new()) };
    }
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<Json>();
    let (mut values, mut end) = (Vec::new(), 0);
    while let Some(Ok(value)) = stream.next() {
        end = stream.byte_offset();
        match value.text() {
            array if array.starts_with('[') => extend_limited(&mut values, split_array(array)?)?,
            other => extend_limited(&mut values, [other])?,
        }
    }
    let unparsed = text[end..].trim();
    let lines = unparsed.lines().filter(|line| !line.trim().is_empty());
    let is_record = |line: &str| line.starts_with('{') && line.trim_end().ends_with('}');
    if input_kind == InputKind::JsonLines || lines.clone().nth(1).is_some_and(is_record) {
        // A malformed line must not hide the lines after it.
        extend_limited(&mut values, lines)?;
    } else if !unparsed.is_empty() {
        extend_limited(&mut values, [unparsed])?;
    }
    if values.len() == 1 && !is_array {
        values.clear();
    }
    Some(values)
}

/// Splits `text` before each arrow or report header.
pub(super) fn split_at_headers(text: &str) -> Slices<'_> {
    // An arrow's body can be a report, so report headers count only in a file without arrows.
    let has_arrows = text.contains('@') && lines(text).any(arrow::begins_message);
    let is_header = if has_arrows { arrow::begins_message } else { report::is_header };
    let headers = lines(text).filter(|line| is_header(line)).map(|line| offset_in(text, line));
    let (mut start, mut slices) = (0, Vec::new());
    let blocks =
        headers.chain([text.len()]).map(|end| &text[std::mem::replace(&mut start, end)..end]);
    extend_limited(&mut slices, blocks.filter(|block| !block.trim().is_empty()))?;
    Some(slices)
}
