//! Explains a JSON syntax error by its likely cause, such as a comment or a trailing comma.

use super::problem::{Code, Problem, ProblemCollector, first_char};
use crate::message::json::bytes_outside_strings;
use crate::message::{Json, MAX_DEPTH};

/// Records the cause of `error`, which [`Json::parse`] returned for `text`.
pub(super) fn add_syntax_error(
    text: &str,
    error: &serde_json::Error,
    problems: &mut ProblemCollector,
) {
    let line_start: usize =
        text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    let error_offset = text.floor_char_boundary((line_start + error.column()).saturating_sub(1));
    // The parser reports a truncated number as invalid.
    let (offset, (message, hint)) = if error.is_eof() || accepts_token(text, "0") {
        let hint = "close every string, array and object";
        (text.trim_end().len(), ("the JSON ends before it is complete", hint))
    } else if let Some(explanation) = explain_string_error(text, error_offset) {
        (error_offset, explanation)
    } else {
        let (before, rest) = text.split_at(find_token_start(text, error_offset));
        let explanation = explain_from_text(before.trim_end(), rest);
        (before.len(), explanation.unwrap_or_else(|| explain_from_grammar(before, rest)))
    };
    problems.add(first_char(&text[offset..]), Problem::new(Code::InvalidJson, message, hint));
}

/// A problem's message and hint.
type Explanation = (&'static str, &'static str);

/// Errors that are recognized by a prefix of the text at the error offset.
const COMMON_ERRORS: [(&[&str], Explanation); 7] = [
    (
        &["{{"],
        (
            "the JSON is wrapped in doubled braces, as a template leaves it",
            "remove the extra braces",
        ),
    ),
    (&["//", "/*", "#"], ("JSON has no comments", "remove the comment")),
    (&["```"], ("the JSON is inside a Markdown code fence", "remove the ``` lines")),
    (&["'"], ("JSON has no single-quoted strings", "use double quotes")),
    (&["“", "”", "‘", "’", "„"], ("JSON has no typographic quotes", "use plain double quotes")),
    (
        &["True", "False", "None", "TRUE", "FALSE", "NULL", "undefined"],
        ("JSON has no such word", "write true, false or null"),
    ),
    (&["NaN", "Infinity"], ("JSON has no such number", "write null or a string")),
];

/// Whether some JSON text starts with `prefix` and then `token`.
fn accepts_token(prefix: &str, token: &str) -> bool {
    Json::parse(&[prefix, token].concat()).err().is_none_or(|error| error.is_eof())
}

/// The parser stops inside `{{`, and inside a word that begins like `true`, `false` or `null`.
fn find_token_start(text: &str, error_offset: usize) -> usize {
    let trimmed = text.trim_start();
    if trimmed.starts_with("{{") {
        return text.len() - trimmed.len();
    }
    let word_start = text[..error_offset].trim_end_matches(char::is_alphabetic).len();
    let word = &text[word_start..error_offset];
    let is_partial = |literal: &&str| literal.len() > word.len() && literal.starts_with(word);
    if ["true", "false", "null"].iter().any(is_partial) { word_start } else { error_offset }
}

fn explain_string_error(text: &str, error_offset: usize) -> Option<Explanation> {
    // For a control character, `error_offset` is that of the character before it.
    let end = text.ceil_char_boundary(error_offset + 1);
    if has_invalid_escape(text, error_offset) {
        Some(("JSON has no such escape", "write a backslash as \\\\"))
    } else if accepts_token(&text[..end], "string contents") {
        Some((
            "a JSON string cannot contain a raw line break or tab",
            "write \\n or \\t, or close the string",
        ))
    } else {
        None
    }
}

/// Whether an invalid escape starts before `error_offset`, where every backslash is in a string.
fn has_invalid_escape(text: &str, error_offset: usize) -> bool {
    let (bytes, mut offset) = (text.as_bytes(), 0);
    while offset < error_offset {
        offset += match &bytes[offset..] {
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', rest @ ..] if rest.iter().take(4).all(u8::is_ascii_hexdigit) => 2,
            [b'\\', ..] => return true,
            _ => 1,
        };
    }
    false
}

fn explain_from_text(before: &str, rest: &str) -> Option<Explanation> {
    let matches_rest = |prefixes: &[&str]| prefixes.iter().any(|prefix| rest.starts_with(prefix));
    if let Some((_, explanation)) =
        COMMON_ERRORS.iter().find(|(prefixes, _)| matches_rest(prefixes))
    {
        Some(*explanation)
    } else if before.ends_with(',') && rest.starts_with(['}', ']']) {
        Some(("JSON allows no comma after the last item", "remove the comma before this"))
    } else if rest.starts_with(char::is_whitespace) || rest.starts_with(['\u{200b}', '\u{feff}']) {
        Some(("JSON allows no invisible or non-breaking space here", "use a plain space"))
    } else if before.is_empty() {
        Some((
            "this is text, not JSON",
            "write a JSON object; text is read from *.txt files, not from *.json",
        ))
    } else {
        None
    }
}

/// Explains an error by the tokens that can follow `before`.
fn explain_from_grammar(before: &str, rest: &str) -> Explanation {
    let is_complete = Json::parse(before).is_ok();
    if before.ends_with('0') && rest.starts_with(|c: char| c.is_ascii_digit())
        || !accepts_token(before, " ")
    {
        ("JSON has no such number", "write a number such as -0.5, or a string")
    } else if is_complete && rest.starts_with('{') {
        (
            "a message is one JSON value, and this is a second",
            "use a file for each message, or deliver them with `agentpost send --file`",
        )
    } else if is_complete {
        ("there is text after the end of the JSON", "remove it")
    } else if accepts_token(before, ",") {
        ("a comma or a closing bracket is missing before this", "add it, or escape a quote as \\\"")
    } else if accepts_token(before, ":") {
        ("a colon is missing before this", "add it after the key")
    } else if !accepts_token(before, "null") {
        ("a JSON key must be a string", "put the key in double quotes")
    } else if rest.starts_with(char::is_alphabetic) {
        ("a JSON string needs quotes", "put the value in double quotes")
    } else {
        ("a JSON value is missing before this", "add the value")
    }
}

/// Finds the bracket at which `text` exceeds [`MAX_DEPTH`].
pub(super) fn find_excess_nesting(text: &str) -> Option<&str> {
    // Most messages have too few brackets to need the slower scan.
    memchr::memchr2_iter(b'{', b'[', text.as_bytes()).nth(MAX_DEPTH)?;
    let mut depth = 0_usize;
    let (offset, _) = bytes_outside_strings(text).find(|(_, byte)| {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > MAX_DEPTH
    })?;
    Some(&text[offset..=offset])
}
