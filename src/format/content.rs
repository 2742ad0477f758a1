//! Validates the content of a JSON message against its built-in type.

use strum::VariantArray;

use super::lint::{check_fields, check_similar_keys, find_similar};
use super::problem::{Code, Position, Problem, ProblemCollector, first_char, quote};
use super::rules::Rule;
use super::spec::{Format, content_fields};
use crate::message::json::Member;
use crate::message::{Json, JsonKind, Kind, Object, Status};

/// Validates `content`, the value of the top-level `key`, against the fields of `kind`.
pub(super) fn check_content(kind: Kind, key: &str, content: Json, problems: &mut ProblemCollector) {
    let Some(members) = content.members() else { return };
    let fields = content_fields(kind).iter().map(|field| (field, members.find(field.name)));
    check_fields(fields, &members, Some(key), first_char(content.text()), problems);
}

/// Returns the first reason why the object `content` is invalid for `kind`.
pub(super) fn find_content_error(kind: Kind, content: Json) -> Option<Problem> {
    let mut problems = ProblemCollector::new(content.text());
    check_content(kind, "content", content, &mut problems);
    problems.into_sorted(Position::START).into_iter().find(Problem::is_error)
}

/// Whether `content` is valid for `kind`.
pub(super) fn is_valid_content(kind: Kind, content: Json) -> bool {
    content.kind() == JsonKind::Object && find_content_error(kind, content).is_none()
}

/// Warns of a misspelled key, or an impossible status or progress, in the free-form `body` of a
/// task's message. The task board reads it too.
pub(super) fn check_task_body(kind: Kind, body: &Member, problems: &mut ProblemCollector) {
    let Some(members) = body.value.members() else { return };
    let fields = content_fields(kind).iter().map(|field| (field, members.find(field.name)));
    check_similar_keys(fields, &members, Some(&body.key), problems);
    for field in content_fields(kind) {
        if let (Rule::Status | Rule::Percent, Some(value)) =
            (field.rule, body.value.get(field.name))
            && !(field.rule == Rule::Status && value.to_plain().parse::<Status>().is_ok())
            && let Some(problem) = field.check_value(value)
        {
            let problem = Problem { code: Code::InvalidTaskStatus, ..problem.into_warning() };
            problems.add(value.text(), problem.with_member_pointer(Some(&body.key), field.name));
        }
    }
}

/// Returns the warning for a type that is neither built in nor one of `custom_types`.
///
/// The mailbox format allows any type, so there only a typo of a custom type is reported.
pub(super) fn unknown_type_warning<'a>(
    format: Format,
    name: &str,
    custom_types: impl Iterator<Item = &'a str>,
) -> Option<Problem> {
    let similar = match format {
        Format::Envelope => find_similar(
            name,
            custom_types.chain(Kind::VARIANTS.iter().map(|kind| kind.as_str() as _)),
        ),
        _ if name.parse::<Kind>().is_ok() => return None,
        _ => Some(find_similar(name, custom_types)?),
    };
    let hint = match similar {
        Some(similar) => format!("write \"{similar}\""),
        None => "use a built-in type, or add a custom schema for this one".into(),
    };
    let message = format!("unknown type {}", quote(name));
    Some(Problem::new(Code::UnknownType, message, hint).into_warning().with_pointer("/type"))
}

/// Wraps `body` in a content object. Returns `None` if it is an object already.
pub(super) fn wrap_body(body: Json) -> Option<Object> {
    match body.kind() {
        JsonKind::Object => None,
        JsonKind::Null => Some(Object::new()),
        JsonKind::String => Some(Object::new().with("text", body)),
        _ => Some(Object::new().with("value", body)),
    }
}
