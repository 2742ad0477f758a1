//! Renders the content of any message as plain text, for the text formats and for display.

use super::problem::truncate_chars;
use super::report;
use crate::message::{Content, Json, Kind, Message, Object, Status};

const MAX_SUBJECT_CHARS: usize = 72;
/// The content fields that a report's `text` already includes.
const REPORT_KEYS: [&str; 4] = ["tag", "identifier", "summary", "fields"];

/// Returns the name of the content field that contains the free text of `kind`.
pub(crate) fn text_field_name(kind: Option<Kind>) -> &'static str {
    match kind {
        Some(Kind::TaskAssignment) => "description",
        Some(Kind::TaskStatus) => "details",
        Some(Kind::Error) => "message",
        _ => "text",
    }
}

/// Renders the subject and the content, as in `task_status TASK-1 in_progress 50%: Halfway`, with
/// each other field on its own line. A `text` message renders as its text.
pub fn describe(message: &Message) -> String {
    let (kind, mut content) = (message.known_kind(), message.content());
    if kind == Some(Kind::Report)
        && let Some(Content::Report(report)) = message.typed_content()
    {
        content.set("text", report::write(&report));
        content = content.iter().filter(|(key, _)| !REPORT_KEYS.contains(key)).collect();
    }
    let text = take_field(&mut content, text_field_name(kind));
    let label = take_label(message, &mut content);
    let subject = message.subject().filter(|subject| {
        let repeats_content =
            text.iter().chain([&label]).any(|s| s.contains(subject.trim_end_matches('…')));
        !repeats_content && *subject != format_subject(&label, text.as_deref())
    });
    let mut lines = subject.map(String::from).into_iter().chain(text);
    let mut description = match lines.next() {
        Some(first) if label.is_empty() => first,
        Some(first) => format!("{label}: {first}"),
        None => label,
    };
    for line in lines.chain(content.iter().map(|(key, value)| format_field(key, value))) {
        description.extend(["\n", &line]);
    }
    if description.trim().is_empty() { "(no text)".to_owned() } else { description }
}

/// Returns the exact free text of `message`, or its content as JSON if it has none.
pub fn extract_body(message: &Message) -> String {
    let text = take_field(&mut message.content(), text_field_name(message.known_kind()));
    text.unwrap_or_else(|| message.content().to_json())
}

/// Formats `key: value`, without the quotes of a string.
pub fn format_field(key: &str, value: Json) -> String {
    format!("{key}: {}", value.to_plain())
}

/// Derives a subject from the content, for a message that has none.
pub(crate) fn derive_subject(message: &Message) -> String {
    let mut content = message.content();
    let text = take_field(&mut content, text_field_name(message.known_kind()));
    format_subject(&take_label(message, &mut content), text.as_deref())
}

fn format_subject(label: &str, text: Option<&str>) -> String {
    let line = text.and_then(|text| text.lines().find(|line| !line.trim().is_empty()));
    let parts =
        [label, line.unwrap_or_default().trim()].into_iter().filter(|part| !part.is_empty());
    truncate_chars(&Vec::from_iter(parts).join(": "), MAX_SUBJECT_CHARS)
}

/// Renders any message in the report format, deriving the tag from its type.
pub(super) fn describe_as_report(message: &Message) -> String {
    let tag = match message.typed_content() {
        Some(Content::Report(report)) => return report::write(&report),
        Some(Content::Ack {}) => "ACK",
        Some(Content::TaskAssignment(_)) => "REQUEST",
        Some(Content::Error(_)) => "FAILED",
        Some(Content::TaskStatus(task)) if task.status == Status::Completed => "DONE",
        Some(Content::TaskStatus(task)) if task.status == Status::Failed => "FAILED",
        _ => "STATUS",
    };
    let identifier =
        message.task_id().or_else(|| message.in_reply_to()).unwrap_or_else(|| message.id());
    let summary = if tag == "ACK" { "NOTED".to_owned() } else { summarize(message) };
    let (header, details) = (report::format_header(tag, &identifier, &summary), describe(message));
    if header.ends_with(&details) { header } else { format!("{header}\nDetails: {details}") }
}

/// Returns the subject, else the free text, else a derived subject.
fn summarize(message: &Message) -> String {
    let text = take_field(&mut message.content(), text_field_name(message.known_kind()));
    message.subject().map(String::from).or(text).unwrap_or_else(|| derive_subject(message))
}

/// Formats the type and its identifying fields, and removes those fields from `content`.
fn take_label(message: &Message, content: &mut Object) -> String {
    let keys: &[&str] = match message.known_kind() {
        Some(Kind::Text | Kind::Report) => return String::new(),
        Some(Kind::TaskAssignment) => &["task_id"],
        Some(Kind::TaskStatus) => &["task_id", "status", "progress"],
        Some(Kind::Error) => &["error_code"],
        _ => &[],
    };
    let mut label = message.kind().into_owned();
    for key in keys {
        if let Some(value) = take_field(content, key) {
            label.extend([" ", &value, if *key == "progress" { "%" } else { "" }]);
        }
    }
    label
}

fn take_field(content: &mut Object, key: &str) -> Option<String> {
    let value = content.get(key).filter(|value| value.text() != "null")?.to_plain().into_owned();
    content.remove(key);
    Some(value)
}
