//! Markdown whose header is a JSON or YAML front matter, as amq and mcp_agent_mail write it.

use super::json::parse_members;
use super::labels::{parse_header_field, parse_name, parse_time};
use super::problem::{Code, Position, Problem, ProblemCollector, first_char, offset_in, quote};
use super::spec::ENVELOPE;
use super::text_syntax::{lines, normalize_newlines};
use super::yaml::convert_yaml_to_json;
use crate::message::{Content, Json, Message, Object, Timestamp};

const DELIMITER: &str = "---";
const TIME_KEYS: [&str; 7] =
    ["created", "created_at", "created_ts", "date", "timestamp", "time", "sent"];

struct FrontMatter<'a> {
    /// The text after the opening delimiter, such as `json`.
    language: &'a str,
    header: &'a str,
    /// `None` without a closing delimiter.
    body: Option<&'a str>,
}

fn split(text: &str) -> Option<FrontMatter<'_>> {
    let text = text.trim_start();
    let mut lines = lines(text);
    let first_line = lines.next()?;
    let language = first_line.strip_prefix(DELIMITER)?.trim();
    let closing = lines.find(|line| line.trim_end() == DELIMITER);
    let end = closing.map_or(text.len(), |line| offset_in(text, line));
    let body = closing.map(|line| &text[end + line.len()..]);
    Some(FrontMatter { language, header: &text[first_line.len()..end], body })
}

/// Returns `None` unless `text` has a valid front matter that names a sender or a recipient.
pub(super) fn read(text: &str, problems: &mut ProblemCollector) -> Option<Message> {
    let (header, body) = parse_header(text, problems)?;
    let (message, start) = (build_message(&header, body)?, first_char(text.trim_start()));
    let description = "this is Markdown with a front matter, in none of the four formats";
    let problem = Problem::new(Code::LegacyText, description, "`agentpost import` converts it");
    problems.add(start, problem.into_warning());
    let is_time = |(key, _): &(&str, Json)| TIME_KEYS.contains(&&*key.to_lowercase());
    if let (None, Some((key, value))) = (message.timestamp(), header.iter().find(is_time)) {
        let description = format!("`{key}` is {}, not an ISO 8601 time", quote(&value.to_plain()));
        let hint = "write a time such as 2027-01-02T10:05:00Z";
        problems.add(start, Problem::new(Code::InvalidTime, description, hint));
    }
    Some(message)
}

/// Returns the fields of the front matter, and the text after it.
fn parse_header<'a>(text: &'a str, problems: &mut ProblemCollector) -> Option<(Object, &'a str)> {
    let FrontMatter { language, header, body } = split(text)?;
    let to_object = |json: &str, problems: &mut ProblemCollector| -> Option<Object> {
        Some(parse_members(json, problems)?.iter().map(|it| (&it.key, it.value)).collect())
    };
    if language.eq_ignore_ascii_case("json") {
        let Some(body) = body else {
            let message = "the front matter has no end";
            problems.add(language, Problem::new(Code::InvalidJson, message, "add a line with ---"));
            return None;
        };
        return Some((to_object(header, problems)?, body));
    }
    // Prose can start with a horizontal rule, so text that is not a YAML mapping is no error.
    let body = body.filter(|_| language.is_empty() || language.eq_ignore_ascii_case("yaml"))?;
    let json = convert_yaml_to_json(&normalize_newlines(header))?;
    let mut json_problems = ProblemCollector::new(&json);
    let fields = to_object(&json, &mut json_problems);
    for problem in json_problems.into_sorted(Position::START) {
        if problem.code == Code::DuplicateKey {
            problems.add(header.trim(), problem);
        }
    }
    Some((fields?, body))
}

fn build_message(header: &Object, body: &str) -> Option<Message> {
    let mut message = Message::from(Content::Text { text: normalize_newlines(body) });
    let (mut recipients, mut other_fields) = (Vec::new(), Object::new());
    for (key, value) in header.iter() {
        let name = key.to_lowercase().replace('-', "_");
        // A blind copy must stay unknown to the other recipients.
        if ["null", "[]", "{}", "\"\""].contains(&value.text())
            || ["bcc", "schema"].contains(&&*name)
        {
            continue;
        }
        if let "to" | "recipient" | "recipients" | "cc" = &*name {
            recipients.extend(parse_names(value));
        } else if let Some((field, value)) = parse_text_field(&name, value) {
            message.set_if_missing(field, || value);
        } else if let ("ack_required", "true" | "false") = (&*name, value.text()) {
            message.set("ack_requested", value);
        } else {
            // A key that has another meaning in a message must not take effect.
            let is_reserved = ENVELOPE.core.iter().any(|field| field.name == key)
                || ENVELOPE.non_core_fields().any(|it| it.name == key && !it.allows(value));
            other_fields
                .push(&format!("{}{key}", if is_reserved { "original_" } else { "" }), value);
        }
    }
    if !recipients.is_empty() {
        message.set("recipient", recipients.join(","));
    } else if message.sender().is_empty() {
        return None;
    }
    let mut fields = message.fields().clone();
    // There can be very many, and `set` takes linear time.
    for (key, value) in other_fields.iter().filter(|(key, _)| message.fields().get(key).is_none()) {
        fields.push(key, value);
    }
    Some(Message::from_fields(fields))
}

/// Returns the field that the lowercase `key` sets, and its value.
fn parse_text_field(key: &str, value: Json) -> Option<(&'static str, String)> {
    let text = value.get("name").unwrap_or(value).to_plain();
    match key {
        "id" | "message_id" => Some(("id", text.into())),
        "thread" | "thread_id" => Some(("thread_id", text.into())),
        "in_reply_to" => Some(("in_reply_to", text.into())),
        // The ids of the earlier messages, oldest first.
        "refs" => Some(("in_reply_to", value.as_array()?.last()?.to_plain().into())),
        "importance" => parse_header_field("priority", &text),
        _ if TIME_KEYS.contains(&key) => {
            match (text.parse(), text.find('.').unwrap_or(text.len())) {
                // Unix seconds or milliseconds. Eight digits are a date.
                (Ok(number), 10 | 13) => {
                    Some(("timestamp", Timestamp::from_epoch_number(number).to_string()))
                }
                _ => {
                    let (time, _) = parse_time(&text).filter(|(_, rest)| rest.trim().is_empty())?;
                    Some(("timestamp", time.to_string()))
                }
            }
        }
        _ => parse_header_field(key, &text),
    }
}

/// Parses an array of names or of objects with a `name`, or a string with several.
fn parse_names(value: Json) -> Vec<String> {
    let items = value.as_array().unwrap_or_else(|| vec![value]);
    let lists: Vec<_> =
        items.into_iter().map(|it| it.get("name").unwrap_or(it).to_plain()).collect();
    let names = lists.iter().flat_map(|list| list.trim_matches(['[', ']']).split([',', ';']));
    names.filter_map(parse_name).collect()
}

/// A message in amq's dead-letter queue, which wraps it in a second front matter.
pub(crate) struct DeadLetter<'a> {
    pub reason: String,
    /// Whether it was returned to the inbox, which then has a copy.
    pub is_retried: bool,
    pub original: &'a str,
}

impl<'a> DeadLetter<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let FrontMatter { header, body, .. } = split(text)?;
        let header = Object::parse(header).ok()?;
        let parts = [Some(header.get_str("failure_reason")?), header.get_str("failure_detail")];
        let reason = Vec::from_iter(parts.into_iter().flatten().filter(|it| !it.is_empty()));
        let is_retried = header.get_str("retry_state").is_some_and(|state| state == "delivered");
        Some(Self { reason: reason.join(": "), is_retried, original: body?.trim_start() })
    }
}
