//! Gives a source position to a problem that was found after its message was parsed.

use super::json_keys::{find_core, select_spec};
use super::problem::{Problem, ProblemCollector, first_char};
use super::source::SourceSpan;
use super::spec::{ENVELOPE, Format};
use crate::message::json::{Member, Members};

/// A field under the envelope's names: a top-level key, and optionally a key inside its value.
pub(crate) type FieldPath = (&'static str, Option<&'static str>);

/// Positions `problem` at a field of the message in `span`, or at its start if it is not JSON.
pub(crate) fn locate_problem(
    span: SourceSpan,
    format: Option<Format>,
    (key, inner_key): FieldPath,
    problem: Problem,
) -> Problem {
    let members = format.filter(|format| format.is_json()).and_then(|_| Members::parse(span.text));
    let member = members.as_ref().and_then(|members| {
        match ENVELOPE.core.iter().position(|field| field.name == key) {
            Some(index) => find_core(select_spec(format, members), members)[index],
            None => members.find(key),
        }
    });
    let (slice, problem) = match member {
        None => (first_char(span.text.trim_start()), problem),
        Some(Member { key, value, .. }) => {
            match inner_key.and_then(|it| Some((it, value.get(it)?))) {
                Some((inner_key, inner)) => {
                    (inner.text(), problem.with_member_pointer(Some(key), inner_key))
                }
                None => (value.text(), problem.with_member_pointer(None, key)),
            }
        }
    };
    let mut problems = ProblemCollector::new(span.text);
    problems.add(slice, problem);
    problems.into_sorted(span.start).swap_remove(0)
}
