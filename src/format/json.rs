//! Parses a message in either JSON format, accepting common aliases for the standard keys.

use super::content::{check_content, check_task_body, unknown_type_warning, wrap_body};
use super::custom_schema::Schemas;
use super::json_keys::{BODY, CoreMembers, TYPE, find_core, is_message, select_spec};
use super::problem::{Code, Problem, ProblemCollector, first_char, quote};
use super::spec::{ENVELOPE, Format, Spec};
use super::{json_error, lint, mailbox};
use crate::message::json::{Member, Members};
use crate::message::{Json, Kind, MAX_DEPTH, Message, Object, Priority, Timestamp, VERSION};

/// Parses `text` as `format`, or as the detected JSON format if that is `None`.
pub(super) fn read(
    text: &str,
    format: Option<Format>,
    schemas: Option<&Schemas>,
    problems: &mut ProblemCollector,
) -> Option<(Format, Message)> {
    let members = parse_members(text, problems)?;
    let spec = select_spec(format, &members);
    let core = find_core(spec, &members);
    let opening_brace = first_char(text.trim_start());
    if !is_message(&core, &members) {
        problems.add(opening_brace, not_a_message_error(&members));
        return None;
    }
    let non_core = spec.non_core_fields().map(|field| (field, members.find(field.name)));
    let fields = spec.core.iter().zip(core).chain(non_core);
    lint::check_fields(fields, &members, None, opening_brace, problems);
    check_type(spec.format, &core, schemas, problems);
    lint::check_time_order(&core, &members, problems);
    Some((spec.format, to_message(spec, &core, &members, text.len())))
}

/// Validates the type, and the body against the type's built-in rules and its custom schema.
fn check_type(
    format: Format,
    core: &CoreMembers,
    schemas: Option<&Schemas>,
    problems: &mut ProblemCollector,
) {
    let Some(type_value) = core[TYPE].map(|member| member.value) else { return };
    let Some(name) = type_value.as_str().filter(|name| !name.is_empty()) else { return };
    let schema = schemas.and_then(|schemas| schemas.get(&name));
    let kind = Kind::from_exact_name(&name).filter(|_| format == Format::Envelope);
    let custom_types = schemas.into_iter().flat_map(Schemas::type_names);
    if kind.is_none()
        && schema.is_none()
        && let Some(warning) = unknown_type_warning(format, &name, custom_types)
    {
        problems.add(type_value.text(), warning);
    }
    let Some(body) = core[BODY] else { return };
    match (kind, name.parse()) {
        (Some(kind), _) => check_content(kind, &body.key, body.value, problems),
        (_, Ok(kind @ (Kind::TaskAssignment | Kind::TaskStatus))) => {
            check_task_body(kind, body, problems)
        }
        _ => {}
    }
    if let Some(schema) = schema {
        schema.check(&body.key, body.value, problems);
    }
}

/// Parses the top-level object, rejecting excessive nesting and duplicate keys.
pub(super) fn parse_members<'a>(
    text: &'a str,
    problems: &mut ProblemCollector,
) -> Option<Members<'a>> {
    if let Some(bracket) = json_error::find_excess_nesting(text) {
        let message = format!("the JSON is nested deeper than the limit of {MAX_DEPTH} levels");
        problems.add(bracket, Problem::new(Code::TooDeep, message, "flatten the data"));
        return None;
    }
    let Some(members) = Members::parse(text) else {
        match Json::parse(text) {
            Ok(value) => problems.add(first_char(value.text()), not_an_object_error(value)),
            Err(error) => json_error::add_syntax_error(text, &error, problems),
        }
        return None;
    };
    if let Some(duplicate) = members.find_duplicate() {
        let message =
            format!("the key {} occurs twice, so its value is ambiguous", quote(&duplicate.key));
        let problem = Problem::new(Code::DuplicateKey, message, "remove one of the two");
        let problem = problem.with_member_pointer(None, &duplicate.key);
        problems.add(duplicate.quoted_key.text(), problem);
        return None;
    }
    Some(members)
}

/// Renames the members to the envelope's keys and normalizes their values, preserving their order.
fn to_message(spec: &Spec, core: &CoreMembers, members: &[Member], byte_count: usize) -> Message {
    let is_mailbox = spec.format == Format::Mailbox;
    let wrapped = core[BODY].and_then(|body| wrap_body(body.value)).map(|body| body.to_json());
    let content = wrapped.as_deref().and_then(|text| Json::parse(text).ok());
    let content = content.or(core[BODY].map(|body| body.value));
    let mut fields = Object::with_capacity(byte_count, members.len() + 1);
    for member in members {
        let core_index =
            core.iter().position(|candidate| candidate.is_some_and(|m| std::ptr::eq(m, member)));
        let value = member.value;
        let key = match core_index {
            Some(core_index) => ENVELOPE.core[core_index].name,
            None if is_mailbox => mailbox::swap_key(&member.key),
            None => &member.key,
        };
        match key {
            "content" => fields.push(key, content.unwrap_or(value)),
            "type"
                if is_mailbox && let Some(kind) = mailbox::find_built_in_kind(value, content) =>
            {
                fields.push(key, kind.as_str());
            }
            "timestamp" if let Some(number) = value.as_f64() => {
                fields.push(key, Timestamp::from_epoch_number(number).to_string());
            }
            "priority"
                if let Some(Ok(priority)) = value.as_str().map(|s| s.parse::<Priority>()) =>
            {
                fields.push(key, priority.as_str());
            }
            _ => fields.push(key, value),
        }
    }
    if core[BODY].is_none() {
        copy_unknown_fields_to_content(&mut fields);
    }
    let mut message = Message::from_fields(fields);
    if is_mailbox {
        message.set_if_missing("version", || VERSION);
    }
    message
}

/// For a message without a body: copies fields such as `summary` to where consumers read them.
fn copy_unknown_fields_to_content(fields: &mut Object) {
    let is_unknown = |key: &str| ENVELOPE.fields().all(|field| field.name != key);
    let content: Object = fields.iter().filter(|(key, _)| is_unknown(key)).collect();
    if !content.is_empty() {
        fields.set("content", content);
    }
}

const IMPORT_HINT: &str = "use a file for each message; `agentpost import` splits an array";

fn not_an_object_error(value: Json) -> Problem {
    let (message, hint) = match value.as_array().map(|items| items.len()) {
        Some(0) => ("an empty JSON array contains no message".into(), "write a JSON object"),
        Some(1) => ("this is a JSON array of 1, not a message".into(), "remove the outer brackets"),
        Some(count) => (format!("this is a JSON array of {count}, not a message"), IMPORT_HINT),
        None => (format!("this is {}, not a message", value.kind()), "write a JSON object"),
    };
    Problem::new(Code::NotAMessage, message, hint)
}

fn not_a_message_error(members: &Members) -> Problem {
    let has_key = |key| members.find(key).is_some();
    let add_hint =
        "add \"sender\", \"type\" and \"content\", or move the file out of the mailbox directories";
    let (message, hint) = if has_key("messages") || has_key("incoming") {
        ("this is a whole mailbox in one file, not a message", IMPORT_HINT)
    } else if has_key("task_id") {
        ("this is a task's record, not a message: it has no sender or body", add_hint)
    } else {
        (
            "this JSON is not a message: it has no sender, nor a body with a type or recipient",
            add_hint,
        )
    };
    Problem::new(Code::NotAMessage, message, hint)
}
