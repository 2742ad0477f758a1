//! The legacy format: free text, with any header fields that its first lines contain.

use super::labels::{parse_header_field, parse_name};
use super::problem::{Code, Problem, ProblemCollector, first_char};
use super::text_syntax::{lines, normalize_newlines, parse_key_value};
use super::{arrow, front_matter};
use crate::message::{Content, Message};

/// A `From:` line after this many lines is more likely part of a quotation.
const MAX_HEADER_LINES: usize = 15;
/// An arrow is more common in prose than `From:` is, so it is searched for in fewer lines.
const MAX_ARROW_LINES: usize = 3;

pub(super) fn read(text: &str, problems: &mut ProblemCollector) -> Message {
    if let Some(message) = front_matter::read(text, problems) {
        return message;
    }
    let hint = "write it as JSON or as an arrow; `agentpost import` converts legacy messages";
    let problem =
        Problem::new(Code::LegacyText, "this is free text, in none of the four formats", hint);
    problems.add(first_char(text.trim_start()), problem);

    let mut message = Message::from(Content::Text { text: normalize_newlines(text) });
    let lines = lines(text).map(str::trim).filter(|line| !line.is_empty()).take(MAX_HEADER_LINES);
    let labels = lines.clone().filter_map(|line| parse_key_value(line.trim_prefix("- ")));
    for (key, value) in labels {
        if let Some((field, value)) =
            parse_header_field(&key.to_lowercase(), value.trim_matches(['*', '`']))
        {
            message.set_if_missing(field, || value);
        }
    }
    let mut first_lines = lines.take(MAX_ARROW_LINES);
    if let Some(line) = first_lines.clone().find(|line| arrow::is_header(line))
        && let Some(header) = arrow::read(line, &mut ProblemCollector::new(line))
    {
        for (field, value) in header.fields().iter() {
            message.set_if_missing(field, || value);
        }
    }
    if let Some((sender, recipient)) = first_lines.find_map(parse_addresses) {
        message.set_if_missing("sender", || sender);
        message.set_if_missing("recipient", || recipient);
    }
    message
}

/// Parses the names in `[A2A] Agent-3 → Agent-6` or `@ann -> @bob`, but not in a bare `v1 → v2`.
fn parse_addresses(line: &str) -> Option<(String, String)> {
    let (left, right) = line.split_once('→').or_else(|| line.split_once("->"))?;
    let (_, sender) = left.rsplit_once(']').or_else(|| left.rsplit_once('@'))?;
    Some((parse_name(sender)?, parse_name(right)?))
}
