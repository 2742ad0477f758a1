//! The decoded text of a file, and the spans of the messages in it.

use std::borrow::Cow;
use std::path::Path;

use super::problem::{Position, offset_in};

/// The maximum size in bytes of a file with several messages.
pub const MAX_BATCH_BYTES: usize = 128 << 20;
/// The maximum number of messages in one file. Each has a fixed memory overhead.
pub const MAX_BATCH_MESSAGES: usize = 250_000;

/// What a file is expected to contain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InputKind {
    /// No expectation: it is detected from the text.
    #[default]
    Unknown,
    /// One JSON value.
    Json,
    /// A JSON value on each line.
    JsonLines,
    /// Any number of JSON values.
    JsonStream,
    /// A message in any format. Text with a syntax error is read as legacy text.
    AnyMessage,
}

impl InputKind {
    /// Returns the kind that the extension of `name` implies, or `default`.
    pub fn from_name(name: impl AsRef<Path>, default: Self) -> Self {
        let name = name.as_ref().as_os_str().as_encoded_bytes();
        let has_suffix = |suffix: &str| {
            name[name.len().saturating_sub(suffix.len())..].eq_ignore_ascii_case(suffix.as_bytes())
        };
        if has_suffix(".json") {
            Self::Json
        } else if has_suffix(".jsonl") || has_suffix(".ndjson") {
            Self::JsonLines
        } else {
            default
        }
    }
}

/// A file's text, decoded as UTF-8 unless a byte-order mark specifies UTF-16.
#[derive(Clone, Debug)]
pub struct SourceText<'a> {
    /// The text without the byte-order mark. Invalid sequences are replaced with U+FFFD.
    pub text: Cow<'a, str>,
    /// Whether any sequence was replaced.
    pub has_invalid_utf8: bool,
}

impl<'a> SourceText<'a> {
    /// Decodes `bytes`.
    pub fn decode(bytes: &'a [u8]) -> Self {
        let (text, _, has_invalid_utf8) = encoding_rs::UTF_8.decode(bytes);
        Self { text, has_invalid_utf8 }
    }

    /// The whole text, as one message.
    pub(crate) fn as_span(&self) -> SourceSpan<'_> {
        SourceSpan { has_invalid_utf8: self.has_invalid_utf8, ..SourceSpan::from(&*self.text) }
    }

    /// Adds positions to `slices`, which must be in source order. For `None`, returns one span
    /// that reads as the error of too many messages.
    pub(crate) fn to_spans<'s>(&'s self, slices: Slices<'s>) -> Vec<SourceSpan<'s>> {
        let Some(slices) = slices else {
            return vec![SourceSpan { has_too_many_messages: true, ..self.as_span() }];
        };
        let (mut previous_offset, mut start) = (0, Position::START);
        let to_span = |text: &'s str| {
            let offset = offset_in(&self.text, text);
            start = start.advance(&self.text[previous_offset..offset]);
            previous_offset = offset;
            SourceSpan { text, start, ..self.as_span() }
        };
        slices.into_iter().map(to_span).collect()
    }
}

impl From<String> for SourceText<'_> {
    fn from(text: String) -> Self {
        Self { text: text.into(), has_invalid_utf8: false }
    }
}

/// The text of each message of a file, or `None` if there are more than [`MAX_BATCH_MESSAGES`].
pub(super) type Slices<'a> = Option<Vec<&'a str>>;

/// Whether `bytes` may encode printable ASCII other than literally: as UTF-16 or a JSON escape.
pub(crate) fn has_escaped_ascii(bytes: &[u8]) -> bool {
    let is_optional_escape = |offset: usize| {
        matches!(bytes[offset + 1..], [b'/', ..] | [b'u', b'0', b'0', b'2'..=b'7', ..])
    };
    matches!(bytes.first(), Some(0xfe | 0xff))
        || memchr::memchr_iter(b'\\', bytes).any(is_optional_escape)
}

/// The text of one message, with its position in the file.
#[derive(Clone, Copy, Debug)]
pub struct SourceSpan<'a> {
    /// The message's text.
    pub text: &'a str,
    /// The position of its first character.
    pub start: Position,
    pub(super) has_invalid_utf8: bool,
    pub(super) has_too_many_messages: bool,
}

impl<'a> SourceSpan<'a> {
    pub(crate) fn new(text: &'a str, start: Position) -> Self {
        Self { start, ..text.into() }
    }
}

impl<'a> From<&'a str> for SourceSpan<'a> {
    fn from(text: &'a str) -> Self {
        Self { text, start: Position::START, has_invalid_utf8: false, has_too_many_messages: false }
    }
}
