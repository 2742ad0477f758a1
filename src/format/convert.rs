//! Converts a message to another format. The output always passes validation.
//!
//! Conversion between the JSON formats is lossless: the output is converted back, and any
//! difference from the original is stored in a `converted_from` field for the reverse conversion.

use serde::{Deserialize, Serialize};

use super::content::{find_content_error, is_valid_content};
use super::problem::Problem;
use super::reader::Reader;
use super::source::InputKind;
use super::spec::{ENVELOPE, Format};
use super::{arrow, mailbox, plain_text};
use crate::message::{
    AgentName, Json, JsonKind, Kind, Message, Object, Timestamp, UNKNOWN_SENDER, VERSION, id,
};

pub(crate) const PROVENANCE_KEY: &str = "converted_from";
/// Bounds the work of applying a forged `converted_from`. A conversion changes fewer fields.
const MAX_CHANGED_FIELDS: usize = 32;

/// Replacements for required fields that are missing or invalid.
#[derive(Clone, Debug, Default)]
pub struct Defaults {
    /// Hashed into a derived id, to distinguish messages with the same text.
    pub seed: String,
    /// The time.
    pub time: Timestamp,
    /// The sender.
    pub sender: Option<AgentName>,
    /// The recipient.
    pub recipient: Option<AgentName>,
}

/// A message in its new format.
#[derive(Clone, Debug)]
pub struct Conversion {
    /// The message's text, with no final newline.
    pub text: String,
    /// The fields that a text format cannot represent.
    pub lost_fields: Vec<String>,
}

/// What a conversion changed beyond the standard mapping.
#[derive(Debug, Serialize, Deserialize)]
struct Provenance {
    format: Format,
    /// The original values of the fields that were changed or dropped.
    #[serde(default, skip_serializing_if = "Object::is_empty")]
    fields: Object,
    /// The fields that the original did not have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    added: Vec<String>,
    /// The original's keys, if a dropped field would otherwise be restored at another index.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    order: Vec<String>,
}

impl Provenance {
    /// Restores the original from `mapped`, the standard mapping of the converted message.
    fn undo(&self, mut mapped: Object) -> Object {
        self.added.iter().take(MAX_CHANGED_FIELDS).for_each(|key| mapped.remove(key));
        self.fields.iter().take(MAX_CHANGED_FIELDS).for_each(|(key, value)| mapped.set(key, value));
        if self.order.is_empty() {
            return mapped;
        }
        let mut values = index_by_key(&mapped);
        self.order.iter().filter_map(|key| Some((key, values.remove(key.as_str())?))).collect()
    }
}

/// Converts `message`, which was read from `text` in the format `from`.
///
/// It fails if the result would exceed the size or nesting limit, or if it is JSON and the content
/// is invalid for its built-in type.
pub fn convert(
    text: &str,
    from: Format,
    message: &Message,
    into: Format,
    defaults: &Defaults,
) -> Result<Conversion, Problem> {
    let kind = Kind::from_exact_name(&message.kind());
    if let Some(kind) = kind.filter(|_| from == Format::Envelope && into.is_json()) {
        let content = message.content().to_json();
        if let Some(error) = Json::parse(&content).ok().and_then(|it| find_content_error(kind, it))
        {
            return Err(Problem { span: 0..0, ..error });
        }
    }
    convert_for_delivery(text, from, message, into, defaults)
}

/// Like [`convert`], for a message that must not be lost. If its content is invalid for its built-in
/// type, the type is uppercased so that it no longer constrains the content.
pub(crate) fn convert_for_delivery(
    text: &str,
    from: Format,
    message: &Message,
    into: Format,
    defaults: &Defaults,
) -> Result<Conversion, Problem> {
    let valid = repair(message, text, into, defaults);
    // JSON can escape a NUL, but a text file that contains one is rejected as binary.
    let replace_nul = |text: String| text.replace('\0', "\u{fffd}");
    let text = match into {
        Format::Arrow => replace_nul(arrow::write(&valid)),
        Format::Report | Format::Legacy => replace_nul(plain_text::describe_as_report(&valid)),
        _ => convert_to_json(text, from, message, &valid, into).to_json(),
    };
    let result = Reader { format: Some(into), ..Reader::default() }.read(text.as_str().into());
    match result.problems.into_iter().find(Problem::is_error) {
        Some(problem) => Err(problem),
        None if into.is_json() => Ok(Conversion { text, lost_fields: Vec::new() }),
        None => Ok(Conversion {
            text,
            lost_fields: find_lost_fields(message, &result.message.unwrap_or_default()),
        }),
    }
}

/// Converts `valid`, the repaired `message`, to the JSON format `into`.
fn convert_to_json(
    text: &str,
    from: Format,
    message: &Message,
    valid: &Message,
    into: Format,
) -> Object {
    let Some(original) =
        Json::parse(text).ok().and_then(Json::as_object).filter(|_| from.is_json())
    else {
        return map_fields(valid, into);
    };
    if from == into && parse_valid(&original, from).as_ref() == Some(message) {
        return original;
    }
    restore_original(&original, from, valid, into)
        .unwrap_or_else(|| map_with_provenance(&original, from, valid, into))
}

/// Applies the standard mapping of a JSON `format` to a valid message.
pub(crate) fn map_fields(message: &Message, format: Format) -> Object {
    if format == Format::Mailbox { mailbox::write(message) } else { message.fields().clone() }
}

/// Maps an envelope `key` to the corresponding key of a JSON `format`.
pub(crate) fn map_key(format: Format, key: &str) -> &str {
    if format == Format::Mailbox { mailbox::swap_key(key) } else { key }
}

/// Replaces or removes invalid fields, so that the result is valid in the format `into`.
fn repair(message: &Message, text: &str, into: Format, defaults: &Defaults) -> Message {
    let mut fields = message.fields().clone();
    for field in ENVELOPE.non_core_fields() {
        if fields.get(field.name).is_some_and(|value| !field.allows(value)) {
            fields.remove(field.name);
        }
    }
    let name_or = |text: &str, default: Option<&AgentName>| {
        let name = AgentName::sanitize(text).or_else(|| default.cloned());
        name.map_or_else(|| UNKNOWN_SENDER.to_owned(), |name| name.to_string())
    };
    for field in &ENVELOPE.core {
        let value = message.fields().get(field.name).filter(|value| value.kind() != JsonKind::Null);
        if value.is_some_and(|value| field.allows(value)) {
            continue;
        }
        let actual = value.map_or_default(Json::to_plain);
        match field.name {
            "type" => fields.set("type", if message.text().is_some() { "text" } else { "message" }),
            // Replies refer to the id, so it is kept if the format allows it.
            "id" if into == Format::Mailbox
                && fields.get_str("id").is_some_and(|id| !is_placeholder(&id)) => {}
            "id" => fields.set("id", id::derive(&[&defaults.seed, text]).to_string()),
            "timestamp" => fields.set("timestamp", defaults.time.to_string()),
            // A message with an invalid sender must not be attributed to the default sender.
            "sender" if !actual.is_empty() => fields.set("sender", name_or(&actual, None)),
            "sender" => fields.set("sender", name_or("", defaults.sender.as_ref())),
            "recipient" => fields.set("recipient", name_or(&actual, defaults.recipient.as_ref())),
            _ => fields.set("content", Object::new()),
        }
    }
    let kind = fields.get_str("type").and_then(|name| Kind::from_exact_name(&name));
    let is_mismatch = |kind: &Kind| {
        !fields.get("content").is_some_and(|content| is_valid_content(*kind, content))
    };
    if let Some(kind) = kind.filter(is_mismatch) {
        fields.set("type", kind.as_str().to_uppercase());
    }
    let mut valid = Message::from_fields(fields);
    valid.set_if_missing("version", || VERSION);
    valid
}

/// Whether `id` is empty or an unexpanded template, such as `{{uuid()}}` or `[AUTO_ID]`.
fn is_placeholder(id: &str) -> bool {
    id.is_empty() || id.contains(['{', '[', '<', '$'])
}

/// Maps `valid` to the format `into`, and adds the provenance that restores `original`.
fn map_with_provenance(original: &Object, from: Format, valid: &Message, into: Format) -> Object {
    let mut out = map_fields(valid, into);
    let round_trip = parse_valid(&out, into).map_or_default(|message| map_fields(&message, from));
    let (before, after) = (index_by_key(original), index_by_key(&round_trip));
    let differs = |(key, value): &(&str, Json)| after.get(key) != Some(value);
    let added = round_trip.iter().map(|(key, _)| key).filter(|key| !before.contains_key(key));
    let mut provenance = Provenance {
        format: from,
        fields: original.iter().filter(differs).collect(),
        added: added.map(String::from).collect(),
        order: Vec::new(),
    };
    if provenance.fields.is_empty() && provenance.added.is_empty() {
        return out;
    }
    if let Some(previous) = original.get(PROVENANCE_KEY) {
        provenance.fields.set(PROVENANCE_KEY, previous);
    }
    if provenance.undo(round_trip.clone()) != *original {
        provenance.order = original.iter().map(|(key, _)| key.to_owned()).collect();
    }
    let provenance = serde_json::to_string(&provenance).and_then(|text| Object::parse(&text));
    out.set(PROVENANCE_KEY, provenance.unwrap_or_default());
    out
}

/// Restores the message that `current` was converted from, if it is valid and `current` is unedited.
fn restore_original(
    current: &Object,
    from: Format,
    valid: &Message,
    into: Format,
) -> Option<Object> {
    let provenance: Provenance = serde_json::from_str(current.get(PROVENANCE_KEY)?.text()).ok()?;
    let mut fields = valid.fields().clone();
    if provenance.fields.get(PROVENANCE_KEY).is_none() {
        fields.remove(PROVENANCE_KEY);
    }
    let original = provenance.undo(map_fields(&Message::from_fields(fields), into));

    let message = parse_valid(&original, into).filter(|_| provenance.format == into)?;
    // The first conversion may have derived an id.
    let mut repaired = repair(&message, "", from, &Defaults::default());
    repaired.set("id", valid.fields().get("id")?);
    (map_with_provenance(&original, into, &repaired, from) == *current).then_some(original)
}

fn parse_valid(fields: &Object, format: Format) -> Option<Message> {
    let reader = Reader { format: Some(format), input_kind: InputKind::Json, ..Reader::default() };
    let result = reader.read(fields.to_json().as_str().into());
    result.message.filter(|_| !result.problems.iter().any(Problem::is_error))
}

fn index_by_key(object: &Object) -> foldhash::HashMap<&str, Json<'_>> {
    object.iter().collect()
}

/// Lists the fields of `message` that differ in `reparsed`, the result of parsing its text form.
fn find_lost_fields(message: &Message, reparsed: &Message) -> Vec<String> {
    let is_preserved = |key: &str, value: Json| match key {
        "version" => true,
        "priority" => message.priority() == reparsed.priority(),
        "content" => {
            message.typed_content().is_some_and(|c| Some(c) == reparsed.typed_content())
                && message.content().len() <= reparsed.content().len()
        }
        _ => reparsed
            .fields()
            .get(key)
            .is_some_and(|reparsed| reparsed.to_plain() == value.to_plain()),
    };
    let lost = message.fields().iter().filter(|(key, value)| !is_preserved(key, *value));
    lost.map(|(key, _)| if key == "content" { "the content's structure" } else { key }.to_owned())
        .collect()
}
