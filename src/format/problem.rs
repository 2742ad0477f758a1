//! Diagnostics: errors and warnings with a source position and a hint.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// The severity of a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    /// Allowed, but probably unintended.
    Warning,
    /// Violates the format.
    Error,
}

/// The kind of a problem. The names are stable, so scripts can match on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    /// The file cannot be read, or is not a regular file.
    UnreadableFile,
    /// The input is empty or only whitespace.
    Empty,
    /// The size limit is exceeded.
    TooLarge,
    /// The nesting limit is exceeded.
    TooDeep,
    /// Not UTF-8, nor UTF-16 with a byte-order mark.
    InvalidEncoding,
    /// Not JSON.
    InvalidJson,
    /// A top-level key occurs twice.
    DuplicateKey,
    /// Well-formed JSON, but not a message.
    NotAMessage,
    /// A required field is missing.
    MissingField,
    /// A field has a non-standard key.
    MisnamedField,
    /// A field has the wrong JSON type.
    WrongType,
    /// A field's value is not allowed.
    InvalidValue,
    /// The id is not a version 4 UUID.
    InvalidId,
    /// A time is not ISO 8601, or not in UTC where it must be.
    InvalidTime,
    /// A sender or recipient is not an agent name.
    InvalidName,
    /// The content violates a custom schema.
    SchemaViolation,
    /// The first line is not `@FROM → @TO [TOPIC]: text`.
    InvalidArrow,
    /// The first line is not `[TAG] identifier - summary`.
    InvalidReport,
    /// Text in none of the four formats.
    LegacyText,
    /// A time has no zone, and is read as UTC.
    MissingZone,
    /// The type is not built in and has no custom schema.
    UnknownType,
    /// A mailbox priority that the spec does not list, read as normal.
    UnknownPriority,
    /// A report tag that the spec does not list.
    UnknownTag,
    /// A report's summary has 50 characters or more.
    LongSummary,
    /// A topic is not in CAPS-WITH-HYPHENS.
    TopicStyle,
    /// A text format uses a common but non-standard notation, such as `->`.
    Notation,
    /// A file that was expected to be invalid is valid.
    UnexpectedlyValid,
    /// A task depends on itself, directly or through other tasks.
    DependencyCycle,
    /// A task depends on an id that no message mentions.
    UnknownDependency,
    /// Another assignment with the same task id is still pending.
    DuplicateTask,
    /// An unknown key is within two edits of a known one that is absent.
    SimilarKey,
    /// The version is not a semantic version, or its major version is not 1.
    UnknownVersion,
    /// The sender is an address that means every agent.
    ReservedName,
    /// An expiry or a deadline is earlier than the message.
    TimeOrder,
    /// A free-form task status has an impossible status or progress.
    InvalidTaskStatus,
    /// The text of an arrow message contains another header.
    NestedHeader,
    /// A standard file name has another id or time than its message.
    FileNameMismatch,
    /// The message is in the inbox of another agent than its recipient.
    WrongInbox,
    /// Two different messages have one id.
    DuplicateId,
    /// No message has the id that a reply answers.
    MissingOriginal,
    /// A reply is earlier than the message that it answers.
    ReplyBeforeOriginal,
    /// No message assigns the task of a status.
    UnknownTask,
    /// A status is later than the end of its task.
    StatusAfterEnd,
    /// A file that was expected to have a certain problem has only others.
    MissingProblem,
}

/// An error or warning about a message.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// Error or warning.
    pub level: Level,
    /// The stable identifier.
    pub code: Code,
    /// The description.
    pub message: String,
    /// The field, as a JSON Pointer; empty for the message as a whole.
    pub pointer: String,
    /// The 1-based line.
    pub line: usize,
    /// The 1-based column, in characters.
    pub column: usize,
    /// The suggested fix.
    pub hint: String,
    /// The other message, if the problem concerns two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub related: Option<Box<RelatedPosition>>,
    /// The byte range of the problem in the message's decoded text.
    #[serde(skip)]
    pub span: Range<usize>,
}

/// The position of the second message that a problem concerns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RelatedPosition {
    /// Its file.
    pub path: String,
    /// The 1-based line.
    pub line: usize,
    /// The 1-based column, in characters.
    pub column: usize,
}

impl Problem {
    /// An error about a file or message as a whole.
    pub fn new(code: Code, message: impl Into<String>, hint: impl Into<String>) -> Self {
        let (message, hint, pointer) = (message.into(), hint.into(), String::new());
        let (level, related) = (Level::Error, None);
        Self { level, code, message, pointer, line: 1, column: 1, hint, related, span: 0..0 }
    }

    /// The error for `subject` exceeding `max_bytes`.
    pub fn too_large(subject: &str, max_bytes: usize) -> Self {
        let message = format!("{subject} is larger than the limit of {max_bytes} bytes");
        Self::new(Code::TooLarge, message, "put large data in a file and send its path")
    }

    #[must_use]
    pub(crate) fn into_warning(self) -> Self {
        Self { level: Level::Warning, ..self }
    }

    #[must_use]
    pub(super) fn with_pointer(self, pointer: impl Into<String>) -> Self {
        Self { pointer: pointer.into(), ..self }
    }

    /// Points to the member `key`, which is at the top level or under `parent_key`.
    #[must_use]
    pub(super) fn with_member_pointer(self, parent_key: Option<&str>, key: &str) -> Self {
        let to_token = |key: &str| format!("/{}", key.replace('~', "~0").replace('/', "~1"));
        self.with_pointer(parent_key.into_iter().chain([key]).map(to_token).collect::<String>())
    }

    /// Whether the level is [`Level::Error`].
    pub fn is_error(&self) -> bool {
        self.level == Level::Error
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// A position in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The 1-based line.
    pub line: usize,
    /// The 1-based column, in characters.
    pub column: usize,
}

impl Position {
    pub(super) const START: Self = Self { line: 1, column: 1 };

    /// Returns the position after `text`, which starts at this position.
    pub(super) fn advance(self, text: &str) -> Self {
        let bytes = text.as_bytes();
        let is_last_byte = |offset: &usize| !bytes[*offset..].starts_with(b"\r\n");
        let line_ends = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(is_last_byte);
        match line_ends.enumerate().last() {
            None => Self { column: self.column + text.chars().count(), ..self },
            Some((index, offset)) => {
                Self { line: self.line + index + 1, column: 1 + text[offset + 1..].chars().count() }
            }
        }
    }
}

/// The problems found so far in one message's text.
pub(super) struct ProblemCollector<'a> {
    text: &'a str,
    problems: Vec<Problem>,
}

impl<'a> ProblemCollector<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, problems: Vec::new() }
    }

    /// Records a problem at `slice`, which must borrow from the collector's text.
    pub fn add(&mut self, slice: &str, problem: Problem) {
        let start = offset_in(self.text, slice);
        self.problems.push(Problem { span: start..start + slice.len(), ..problem });
    }

    pub fn codes(&self) -> impl Iterator<Item = Code> {
        self.problems.iter().map(|problem| problem.code)
    }

    pub fn has_errors(&self) -> bool {
        self.problems.iter().any(Problem::is_error)
    }

    /// Returns the problems in source order, with lines and columns counted from `start`.
    pub fn into_sorted(mut self, start: Position) -> Vec<Problem> {
        self.problems.sort_by_key(|problem| problem.span.start);
        let (mut offset, mut position) = (0, start);
        for problem in &mut self.problems {
            position = position.advance(&self.text[offset..problem.span.start]);
            offset = problem.span.start;
            (problem.line, problem.column) = (position.line, position.column);
        }
        self.problems
    }
}

/// Returns the byte offset of `slice`, which must borrow from `text`.
pub(super) fn offset_in(text: &str, slice: &str) -> usize {
    slice.as_ptr().addr() - text.as_ptr().addr()
}

/// Returns the first character of `text` as a slice, for a problem's span.
pub(super) fn first_char(text: &str) -> &str {
    &text[..text.chars().next().map_or(0, char::len_utf8)]
}

/// Truncates `text` to `max_chars` characters, ending in an ellipsis if it was longer.
pub fn truncate_chars(text: &str, max_chars: usize) -> String {
    if text.chars().nth(max_chars).is_none() {
        return text.to_owned();
    }
    text.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect()
}

/// Truncates and quotes a value for a problem's message.
pub(crate) fn quote(text: &str) -> String {
    format!("{:?}", truncate_chars(text, 60))
}
