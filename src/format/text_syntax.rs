//! The syntax that the arrow, report and legacy formats share.

use winnow::combinator::{alt, delimited, eof, opt, terminated};
use winnow::error::{ContextError, EmptyError, ParseError};
use winnow::token::{one_of, rest, take_while};
use winnow::{ModalResult, Parser};

use super::problem::{Code, Problem, ProblemCollector, first_char};

/// A header parse error, whose context describes the expected token.
pub(super) type HeaderError = ContextError<&'static str>;

/// Whitespace in a header. Text copied from a web page contains non-breaking spaces.
pub(super) const BLANKS: [char; 3] = [' ', '\t', '\u{a0}'];

pub(super) fn blanks<'a>(input: &mut &'a str) -> ModalResult<&'a str, HeaderError> {
    take_while(0.., BLANKS).parse_next(input)
}

/// Records a header parse error. `template` shows the correct syntax in the hint.
pub(super) fn add_header_error(
    error: &ParseError<&str, HeaderError>,
    code: Code,
    template: &str,
    problems: &mut ProblemCollector,
) {
    let expected = error.inner().context().next().unwrap_or(&"a header");
    let problem = Problem::new(code, format!("expected {expected}"), format!("write `{template}`"));
    problems.add(first_char(&error.input()[error.offset()..]), problem);
}

/// Creates a warning about a common notation that the format does not define.
pub(super) fn notation_warning(message: &str, hint: &str) -> Problem {
    Problem::new(Code::Notation, message, hint).into_warning()
}

/// The lines of `text`, whether they end in LF, CRLF or a lone CR.
pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.lines().flat_map(|line| line.split('\r'))
}

/// Converts line endings to LF, and trims leading blank lines and trailing whitespace.
pub(super) fn normalize_newlines(body: &str) -> String {
    let body = body.trim_start_matches(['\r', '\n']).trim_end();
    if body.contains('\r') { lines(body).collect::<Vec<_>>().join("\n") } else { body.to_owned() }
}

/// Splits `Key: value`. The key may be bold in Markdown.
pub(super) fn parse_key_value(mut line: &str) -> Option<(&str, &str)> {
    let key = (
        one_of(char::is_alphabetic),
        take_while(0..40, |c: char| c.is_alphanumeric() || " -_".contains(c)),
    );
    let key = delimited(opt("**"), key.take(), (opt("**"), ':', opt("**")));
    let space = alt((take_while::<_, _, EmptyError>(1.., BLANKS), eof));
    let (key, value) = (terminated(key, space), rest).parse_next(&mut line).ok()?;
    (key.split(' ').count() <= 4).then_some((key.trim_end(), value.trim_end()))
}
