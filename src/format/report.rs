//! The report format: `[DONE] task-id - summary`, then `Key: value` lines.

use serde_json::{Map, Value};
use winnow::combinator::{alt, delimited, eof, opt, peek, repeat_till};
use winnow::token::{any, rest, take_while};
use winnow::{ModalResult, Parser};

use super::problem::{Code, Problem, ProblemCollector, quote, truncate_chars};
use super::text_syntax::{
    BLANKS, HeaderError, add_header_error, blanks, lines, normalize_newlines, notation_warning,
    parse_key_value,
};
use crate::message::{Content, Message, Object, Report};

const TEMPLATE: &str = "[TAG] identifier - summary";
const TAGS: [&str; 8] =
    ["STATUS", "DONE", "FAILED", "BLOCKED", "REQUEST", "CLARIFY", "RESOURCE", "ACK"];
const DETAIL_KEYS: [&str; 9] = [
    "Details",
    "Blocker",
    "Next",
    "Waiting on",
    "Context",
    "Options",
    "Purpose",
    "Understanding",
    "Action",
];
const ACK_STATES: [&str; 4] = ["RECEIVED", "QUEUED", "REJECTED", "NOTED"];
const LONG_SUMMARY_CHARS: usize = 50;

/// Slices of a report's first line.
struct Header<'a> {
    tag: &'a str,
    identifier: &'a str,
    separator: Option<&'a str>,
    summary: &'a str,
}

fn header<'a>(input: &mut &'a str) -> ModalResult<Header<'a>, HeaderError> {
    let word = take_while(1..30, |c: char| c.is_ascii_alphanumeric() || " -_".contains(c));
    let tag = delimited('[', word, ']').context("a tag such as [DONE]").parse_next(input)?;
    blanks.parse_next(input)?;
    let before_separator = repeat_till::<_, _, (), _, _, _, _>(1..200, any, peek(separator)).take();
    let first_word = take_while(1.., |c: char| !c.is_whitespace());
    let identifier = alt((before_separator, first_word))
        .context("an identifier after the tag")
        .parse_next(input)?;
    let (separator, summary) = (opt(separator), rest).parse_next(input)?;
    Ok(Header { tag, identifier, separator, summary: summary.trim() })
}

fn separator<'a>(input: &mut &'a str) -> ModalResult<&'a str, HeaderError> {
    let space = || alt((" ", "\u{a0}", eof));
    let spaced = delimited(take_while(1.., BLANKS), alt(("--", "-", "–", "—")), space());
    alt((spaced, "—", (":", space()).take())).parse_next(input)
}

pub(super) fn is_standard_tag(tag: &str) -> bool {
    TAGS.iter().any(|known| known.eq_ignore_ascii_case(tag))
}

/// Whether `line` begins a report. Other bracketed lines, as in `[x] a - b`, are common in prose.
pub(super) fn is_header(line: &str) -> bool {
    line.starts_with('[')
        && header.parse(line).is_ok_and(|header| {
            let is_uppercase = header.tag.len() > 1 && !header.tag.contains(char::is_lowercase);
            let has_arrow = header.identifier.contains('→') || header.identifier.contains("->");
            is_standard_tag(header.tag) || is_uppercase && header.separator.is_some() && !has_arrow
        })
}

/// Whether `text` is intended as a report, even if it is malformed.
pub(super) fn is_candidate(text: &str) -> bool {
    let tag = text.strip_prefix('[').and_then(|text| text.split_once(']'));
    tag.is_some_and(|(tag, _)| is_standard_tag(tag)) || lines(text).next().is_some_and(is_header)
}

/// Parses a text body: a valid report with a standard tag, or else plain text.
pub fn parse_body(body: &str) -> Content {
    let report = body.trim_start().starts_with('[').then(|| parse_valid(body)).flatten();
    match report.filter(|report| is_standard_tag(&report.tag)) {
        Some(report) => Content::Report(Report { text: Some(body.to_owned()), ..report }),
        None => Content::Text { text: body.to_owned() },
    }
}

pub(super) fn read(text: &str, problems: &mut ProblemCollector) -> Option<Message> {
    let report =
        Report { text: Some(normalize_newlines(text.trim_start())), ..parse(text, problems)? };
    let mut message = Message::from(Content::Report(report.clone()));
    // The header has no addresses, so they come from detail lines.
    for (key, value) in report.fields.iter().flat_map(Object::iter) {
        match key.to_ascii_lowercase().as_str() {
            "from" => message.set("sender", value),
            "to" => message.set("recipient", value),
            _ => {}
        }
    }
    Some(message)
}

/// Like [`parse`], but returns `None` if there is any error.
fn parse_valid(text: &str) -> Option<Report> {
    let mut problems = ProblemCollector::new(text);
    parse(text, &mut problems).filter(|_| !problems.has_errors())
}

/// Parses every field of a [`Report`] except `text`.
fn parse(text: &str, problems: &mut ProblemCollector) -> Option<Report> {
    let mut lines = lines(text.trim_start());
    let parsed = header.parse(lines.next()?);
    let header = parsed
        .map_err(|error| add_header_error(&error, Code::InvalidReport, TEMPLATE, problems))
        .ok()?;
    header.check(problems);
    Some(Report {
        tag: header.tag.to_uppercase(),
        identifier: header.identifier.trim_end().to_owned(),
        summary: header.summary.to_owned(),
        fields: Some(parse_details(lines)),
        text: None,
    })
}

/// Parses `Key: value` lines. A value continues until a blank line, a heading or the next key.
fn parse_details<'a>(lines: impl Iterator<Item = &'a str>) -> Object {
    let (mut details, mut current_key) = (Map::new(), None);
    for line in lines {
        let mut continuation = line.trim_end();
        if let Some((key, value)) = parse_key_value(line) {
            let known = DETAIL_KEYS.into_iter().find(|known| known.eq_ignore_ascii_case(key));
            (current_key, continuation) = (Some(known.unwrap_or(key)), value);
        } else if continuation.is_empty() || continuation.starts_with('#') {
            current_key = None;
        }
        if let Some(Value::String(value)) =
            current_key.map(|key| details.entry(key).or_insert("".into()))
        {
            value.extend([if value.is_empty() { "" } else { "\n" }, continuation]);
        }
    }
    details.iter().collect()
}

impl Header<'_> {
    fn check(&self, problems: &mut ProblemCollector) {
        let error = |message: &str, hint: &str| Problem::new(Code::InvalidReport, message, hint);
        if !is_standard_tag(self.tag) {
            let (message, tags) = (format!("unknown tag {}", quote(self.tag)), TAGS.join(", "));
            let problem = Problem::new(Code::UnknownTag, message, format!("use one of {tags}"));
            problems.add(self.tag, problem.into_warning());
        }
        match self.separator {
            _ if self.summary.is_empty() => {
                problems.add(
                    self.identifier,
                    error("there is no summary", &format!("write `{TEMPLATE}`")),
                );
            }
            None => {
                problems.add(self.identifier, error("no ` - ` follows the identifier", "add it"))
            }
            Some("-") => {}
            Some(other) => problems
                .add(other, notation_warning("the spec's separator is ` - `", "write ` - `")),
        }
        if self.summary.chars().count() >= LONG_SUMMARY_CHARS {
            let message = format!("the summary has {LONG_SUMMARY_CHARS} characters or more");
            let problem =
                Problem::new(Code::LongSummary, message, "move some to a `Details:` line");
            problems.add(self.summary, problem.into_warning());
        }
        if self.tag.eq_ignore_ascii_case("ACK") && parse_ack_state(self.summary).is_none() {
            let hint = format!("start with one of {}", ACK_STATES.join(", "));
            problems.add(self.summary, error("an ACK's summary is its state", &hint));
        }
    }
}

/// Returns the state that an ACK's summary starts with.
pub(crate) fn parse_ack_state(summary: &str) -> Option<&'static str> {
    let word = summary.split(|c: char| !c.is_alphabetic()).next()?;
    ACK_STATES.into_iter().find(|state| state.eq_ignore_ascii_case(word))
}

/// Returns the original text of `report` if that is detected as a valid report, or else formats its fields.
pub(super) fn write(report: &Report) -> String {
    let is_valid = |text: &&String| is_candidate(text.trim_start()) && parse_valid(text).is_some();
    if let Some(text) = report.text.as_ref().filter(is_valid) {
        return text.clone();
    }
    let mut text = format_header(&report.tag, &report.identifier, &report.summary);
    for (key, value) in report.fields.iter().flat_map(Object::iter) {
        text.extend(["\n", key, ": ", &value.to_plain()]);
    }
    text
}

/// Formats a first line, sanitizing the arguments so that the result is always valid.
pub(super) fn format_header(tag: &str, identifier: &str, summary: &str) -> String {
    let join_words = |text: &str, separator: &str| {
        let joined = text.split_whitespace().collect::<Vec<_>>().join(separator);
        if joined.is_empty() { "none".to_owned() } else { joined }
    };
    let identifier = truncate_chars(&join_words(&identifier.replace([':', '—'], " "), "_"), 100);
    let summary = truncate_chars(&join_words(summary, " "), LONG_SUMMARY_CHARS - 1);
    let line = format!("[{tag}] {identifier} - {summary}");
    let is_valid = parse_valid(&line).is_some() && is_header(&line);
    if is_valid { line } else { format!("[STATUS] {identifier} - {summary}") }
}
