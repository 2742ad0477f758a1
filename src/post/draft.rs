//! An unsent message, and its serialization for one recipient.

use super::context::Context;
use super::error::{Error, Result};
use crate::format::{
    Code, Defaults, Format, InputKind, ParseResult, Problem, Reader, SourceSpan,
    convert_for_delivery, map_fields, map_key,
};
use crate::message::{
    AgentName, Content, Json, MAX_MESSAGE_BYTES, Message, Object, Timestamp, VERSION,
};

/// The field of `--json` output that gives the location of a message. It is never stored.
pub(super) const DELIVERY_FIELD: &str = "delivery";
/// The fields that sending fills in, in the order of the spec's examples.
const HEADER_FIELDS: [&str; 5] = ["id", "timestamp", "sender", "recipient", "version"];

/// A message to be sent. Its id, time, sender, recipient and version may be missing.
#[derive(Clone, Debug)]
pub struct Draft {
    pub(super) message: Message,
    /// The JSON that it was parsed from, which is stored byte for byte if possible.
    pub(super) json: Option<String>,
    /// The JSON format to use unless the send options or the config select another.
    pub(super) format: Format,
    /// Whether it violates its spec, so that rendering must repair it.
    pub(super) is_flawed: bool,
    pub(super) warnings: Vec<Problem>,
    /// Replaces `message` if that is invalid and the copy is stored in the mailbox format.
    pub(super) mailbox_fallback: Option<Box<Self>>,
}

/// The values that complete one recipient's copy of a draft.
pub(super) struct Headers<'a> {
    pub id: &'a str,
    pub time: Timestamp,
    pub sender: &'a AgentName,
    pub recipient: &'a AgentName,
    /// Fields that the send options add.
    pub extra_fields: &'a Object,
}

impl Draft {
    /// Parses a message in any of the four formats. Any error but a missing header field fails.
    pub fn read(reader: &Reader, span: SourceSpan) -> Result<Self, Vec<Problem>> {
        let mut parsed = reader.read(span);
        let format = parsed.format.unwrap_or(Format::Envelope);
        parsed.problems.retain(|problem| {
            let is_header_field =
                |key: &&str| problem.pointer.strip_prefix('/') == Some(map_key(format, key));
            problem.code != Code::MissingField || !HEADER_FIELDS.iter().any(is_header_field)
        });
        if parsed.problems.iter().any(Problem::is_error) {
            return Err(parsed.problems);
        }
        Ok(Self::from_parsed(span.text, parsed))
    }

    pub(super) fn from_parsed(text: &str, parsed: ParseResult) -> Self {
        let json_format = parsed.format.filter(|format| format.is_json());
        Self {
            message: parsed.message.unwrap_or_default(),
            json: json_format.map(|_| text.to_owned()),
            format: json_format.unwrap_or(Format::Envelope),
            is_flawed: parsed.problems.iter().any(Problem::is_error),
            warnings: parsed.problems,
            mailbox_fallback: None,
        }
    }

    /// The message, whose header fields may be missing.
    pub fn message(&self) -> &Message {
        &self.message
    }

    /// Returns the text to store for one copy, and its validation warnings.
    pub(super) fn render(
        &self,
        context: &Context,
        headers: &Headers,
        output_format: Format,
    ) -> Result<(String, Vec<Problem>)> {
        let text = match &self.json {
            Some(json) => self.amend_json(json, headers),
            None => self.build_message(headers).fields().to_json(),
        };
        let input_format = if self.json.is_some() { self.format } else { Format::Envelope };
        let is_verbatim = self.json.as_ref() == Some(&text);
        if is_verbatim && input_format == output_format && !self.is_flawed {
            return Ok((text, Vec::new()));
        }
        let parsed = Reader { format: Some(input_format), ..context.reader(InputKind::Json) }
            .read(text.as_str().into());
        let has_errors = parsed.problems.iter().any(Problem::is_error);
        let Some(message) = parsed.message.filter(|_| self.is_flawed || !has_errors) else {
            return match &self.mailbox_fallback {
                Some(fallback) if output_format == Format::Mailbox => {
                    fallback.render(context, headers, output_format)
                }
                _ => Err(Error::Invalid(parsed.problems)),
            };
        };
        let text = if input_format == output_format && !has_errors {
            text
        } else if self.json.is_none() && !has_errors {
            // There is no original JSON for a reverse conversion to restore.
            map_fields(&message, output_format).to_json()
        } else {
            let defaults =
                Defaults { seed: headers.id.to_owned(), time: headers.time, ..Defaults::default() };
            convert_for_delivery(&text, input_format, &message, output_format, &defaults)?.text
        };
        // The mailbox format allows any type.
        let is_applicable = |problem: &Problem| {
            problem.code != Code::UnknownType || output_format == Format::Envelope
        };
        Ok((append_newline(text)?, parsed.problems.into_iter().filter(is_applicable).collect()))
    }

    /// Returns the fields of `headers` that are missing or different in the message.
    fn diff_headers(&self, headers: &Headers) -> Object {
        let (message, mut changes) = (&self.message, Object::new());
        let is_missing = |key| message.fields().get(key).is_none();
        if message.id() != headers.id {
            changes.push("id", headers.id);
        }
        if is_missing("timestamp") {
            changes.push("timestamp", headers.time.format_micros());
        }
        for (key, actual, name) in [
            ("sender", message.sender(), headers.sender),
            ("recipient", message.recipient(), headers.recipient),
        ] {
            if !name.matches(&actual) {
                changes.push(key, name.as_str());
            }
        }
        if is_missing("version") {
            changes.push("version", VERSION);
        }
        headers.extra_fields.iter().for_each(|(key, value)| changes.set(key, value));
        changes
    }

    fn amend_json(&self, json: &str, headers: &Headers) -> String {
        let changes = self.diff_headers(headers);
        if changes.is_empty() && self.message.fields().get(DELIVERY_FIELD).is_none() {
            return json.to_owned();
        }
        let mut fields = Json::parse(json).ok().and_then(Json::as_object).unwrap_or_default();
        fields.remove(DELIVERY_FIELD);
        changes.iter().for_each(|(key, value)| fields.set(map_key(self.format, key), value));
        fields.to_json()
    }

    fn build_message(&self, headers: &Headers) -> Message {
        let (original, changes) = (self.message.fields(), self.diff_headers(headers));
        let leading_keys = || ["type"].into_iter().chain(HEADER_FIELDS);
        let mut fields: Object = leading_keys()
            .filter_map(|key| Some((key, changes.get(key).or_else(|| original.get(key))?)))
            .collect();
        for (key, value) in original.iter().chain(headers.extra_fields.iter()) {
            if key != DELIVERY_FIELD && leading_keys().all(|leading_key| leading_key != key) {
                fields.set(key, value);
            }
        }
        Message::from_fields(fields)
    }
}

/// Appends a final newline to `text`, unless that would exceed `MAX_MESSAGE_BYTES`.
pub(super) fn append_newline(text: String) -> Result<String, Problem> {
    match text.len() {
        ..MAX_MESSAGE_BYTES => Ok(text + "\n"),
        MAX_MESSAGE_BYTES => Ok(text),
        _ => Err(Problem::too_large("the message", MAX_MESSAGE_BYTES)),
    }
}

impl From<Message> for Draft {
    fn from(message: Message) -> Self {
        Self {
            message,
            json: None,
            format: Format::Envelope,
            is_flawed: false,
            warnings: Vec::new(),
            mailbox_fallback: None,
        }
    }
}

impl From<Content> for Draft {
    fn from(content: Content) -> Self {
        Message::from(content).into()
    }
}
