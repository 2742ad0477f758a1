//! Detects the format of a message, parses it and classifies the result.

use serde::Serialize;

use super::custom_schema::Schemas;
use super::problem::{Code, Position, Problem, ProblemCollector, first_char, offset_in};
use super::source::{InputKind, MAX_BATCH_MESSAGES, SourceSpan, SourceText};
use super::spec::Format;
use super::text_syntax::lines;
use super::{arrow, json, legacy, report, split};
use crate::message::{MAX_MESSAGE_BYTES, Message};

const ENCODING_HINT: &str = "save it as UTF-8, or as UTF-16 with a byte-order mark";

/// The outcome of validating a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// It conforms to its format, possibly with warnings.
    Valid,
    /// It has errors, but is recognizable as a message.
    Flawed,
    /// No message can be parsed from it.
    Unreadable,
}

/// The result of reading one message.
#[derive(Clone, Debug, Default)]
pub struct ParseResult {
    /// The format, if one was detected.
    pub format: Option<Format>,
    /// The message, unless it is unreadable.
    pub message: Option<Message>,
    /// All errors and warnings, in source order.
    pub problems: Vec<Problem>,
}

impl ParseResult {
    /// Valid, flawed or unreadable.
    pub fn verdict(&self) -> Verdict {
        match &self.message {
            None => Verdict::Unreadable,
            Some(_) if self.problems.iter().any(Problem::is_error) => Verdict::Flawed,
            Some(_) => Verdict::Valid,
        }
    }
}

impl From<Problem> for ParseResult {
    fn from(problem: Problem) -> Self {
        Self { problems: vec![problem], ..Self::default() }
    }
}

/// Parses and validates messages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reader<'a> {
    /// The required format. If `None`, it is detected for each message.
    pub format: Option<Format>,
    /// What the file's name or location implies about its contents.
    pub input_kind: InputKind,
    /// Whether each header line of a text file starts a message.
    pub lines: bool,
    /// The schemas of custom content types.
    pub schemas: Option<&'a Schemas>,
}

impl Reader<'_> {
    /// Parses and validates one message.
    pub fn read(&self, span: SourceSpan) -> ParseResult {
        let text = span.text;
        let mut problems = ProblemCollector::new(text);
        let (format, message) = match find_input_problem(span) {
            Some(problem) => {
                problems.add(&text[..0], problem);
                (None, None)
            }
            None => self.parse(text, &mut problems),
        };
        let is_syntax_error =
            |code| matches!(code, Code::InvalidJson | Code::InvalidArrow | Code::InvalidReport);
        if message.is_none()
            && self.input_kind == InputKind::AnyMessage
            && problems.codes().any(is_syntax_error)
        {
            return Self { format: Some(Format::Legacy), ..*self }.read(span);
        }
        if span.has_invalid_utf8
            && let Some(offset) = text.find('\u{fffd}')
        {
            let problem = Problem::new(Code::InvalidEncoding, "this is not UTF-8", ENCODING_HINT);
            problems.add(first_char(&text[offset..]), problem);
        }
        ParseResult { format, message, problems: problems.into_sorted(span.start) }
    }

    /// Splits a file into messages: one, a JSON array, JSON Lines, or with `lines` a text log.
    ///
    /// Returns at least one span, so that an empty file gets a verdict too. So does one with more
    /// than [`MAX_BATCH_MESSAGES`].
    pub fn split<'a>(&self, source: &'a SourceText) -> Vec<SourceSpan<'a>> {
        let text = &*source.text;
        let slices = match self.is_json(text) {
            true => split::split_json(text, self.input_kind),
            false if self.lines => split::split_at_headers(text),
            false => Some(Vec::new()),
        };
        if slices.as_ref().is_some_and(Vec::is_empty) {
            vec![source.as_span()]
        } else {
            source.to_spans(slices)
        }
    }

    /// Finds a second unindented arrow header in text that is read as one message.
    pub fn find_second_header(&self, source: &SourceText) -> Option<Problem> {
        let text = &*source.text;
        if self.lines || self.is_json(text) || !text.contains('@') {
            return None;
        }
        let header = lines(text.trim_start()).filter(|line| arrow::begins_message(line)).nth(1)?;
        let Position { line, column } = Position::START.advance(&text[..offset_in(text, header)]);
        let message = "this is a second arrow header, and without --lines the file is one message";
        let hint = "add --lines to send a message for each header, or indent this one to quote it";
        Some(Problem { line, column, ..Problem::new(Code::InvalidArrow, message, hint) })
    }

    fn parse(
        &self,
        text: &str,
        problems: &mut ProblemCollector,
    ) -> (Option<Format>, Option<Message>) {
        if self.is_json(text) {
            return json::read(text, self.format, self.schemas, problems).unzip();
        }
        let format = self.format.unwrap_or_else(|| detect_text_format(text.trim_start()));
        let message = match format {
            Format::Arrow => arrow::read(text, problems),
            Format::Report => report::read(text, problems),
            _ => Some(legacy::read(text, problems)),
        };
        (Some(format), message)
    }

    pub(crate) fn is_json(&self, text: &str) -> bool {
        let trimmed = text.trim_start();
        let array_body = trimmed.strip_prefix('[').map(str::trim_start);
        match (self.format, self.input_kind) {
            (Some(format), _) => format.is_json(),
            (None, InputKind::Json | InputKind::JsonLines | InputKind::JsonStream) => true,
            _ => {
                trimmed.starts_with('{')
                    || array_body.is_some_and(|rest| rest.starts_with(['{', ']']))
            }
        }
    }
}

/// Returns the problem that prevents parsing `span` in any format.
fn find_input_problem(
    SourceSpan { text, has_too_many_messages, .. }: SourceSpan,
) -> Option<Problem> {
    if has_too_many_messages {
        let message = format!("the input has more than the limit of {MAX_BATCH_MESSAGES} messages");
        Some(Problem::new(Code::TooLarge, message, "split it into several files"))
    } else if text.len() > MAX_MESSAGE_BYTES {
        Some(Problem::too_large("the message", MAX_MESSAGE_BYTES))
    } else if text.trim_start().is_empty() {
        Some(Problem::new(Code::Empty, "the input is empty", "write a message"))
    } else if memchr::memchr(0, text.as_bytes()).is_some() {
        let message = "it contains NUL bytes: it is binary, or UTF-16 without a byte-order mark";
        Some(Problem::new(Code::InvalidEncoding, message, ENCODING_HINT))
    } else {
        None
    }
}

fn detect_text_format(text: &str) -> Format {
    if arrow::is_candidate(text) {
        Format::Arrow
    } else if report::is_candidate(text) {
        Format::Report
    } else {
        Format::Legacy
    }
}
