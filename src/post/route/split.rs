//! Splits an outbox file into drafts.

use crate::format::{Format, InputKind, ParseResult, Reader, SourceText};
use crate::message::is_name_char;
use crate::post::context::Context;
use crate::post::draft::Draft;
use crate::post::stored_message::{StoredMessage, parse_source};

/// Returns one draft for each arrow header from the outbox's owner, or one for the whole file.
///
/// A header is a quotation, and stays in the body, if it is indented, names another sender, is in a
/// code fence, or is a list item in a file that starts with a plain header.
pub(super) fn read_drafts(
    context: &Context,
    stored: &StoredMessage,
    source: &SourceText,
) -> Vec<Draft> {
    let reader = Reader { lines: true, ..context.reader(InputKind::AnyMessage) };
    let blocks = if stored.format.is_json() { Vec::new() } else { reader.split(source) };
    let is_owner = |name: &str| stored.location.agent().matches(name);
    let is_owner_header = |block: &str| match reader.read(block.into()) {
        ParseResult { format: Some(Format::Arrow), message: Some(message), .. } => {
            is_owner(&message.sender())
        }
        // A malformed header starts a message too, so that it does not reach the previous recipient.
        _ => block.strip_prefix('@').is_some_and(|rest| {
            is_owner(
                rest.split(|c| !is_name_char(c)).next().unwrap_or_default().trim_end_matches('-'),
            )
        }),
    };
    let count_fences = |text: &str| text.lines().filter(|line| line.starts_with("```")).count();
    let is_list_item = |text: &str| text.starts_with(['-', '*']);
    let (fence_count, is_list) =
        (count_fences(&source.text), !source.text.trim_start().starts_with('@'));
    let (mut starts, mut previous_fence_count) = (Vec::new(), 0);
    for block in blocks.iter().map(|block| block.text) {
        // An unclosed code fence is ignored.
        let is_fenced = previous_fence_count % 2 == 1 && previous_fence_count < fence_count;
        if !is_fenced && (is_list || !is_list_item(block)) && is_owner_header(block) {
            starts.extend(source.text.substr_range(block).map(|range| range.start));
        }
        previous_fence_count += count_fences(block);
    }
    if starts.len() < 2 {
        let parsed = parse_source(context, stored.location.file_name(), Some(source));
        return vec![Draft::from_parsed(&source.text, parsed)];
    }
    let bounds: Vec<usize> = [0].into_iter().chain(starts).chain([source.text.len()]).collect();
    let texts = bounds.array_windows().map(|&[start, end]| &source.text[start..end]);
    let spans = source.to_spans(Some(texts.filter(|text| !text.trim().is_empty()).collect()));
    spans.into_iter().map(|span| Draft::from_parsed(span.text, reader.read(span))).collect()
}
