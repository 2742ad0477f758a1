//! The mapping between the mailbox format and the envelope.

use super::content::is_valid_content;
use super::plain_text::derive_subject;
use super::spec::{ENVELOPE, MAILBOX};
use crate::message::{Json, Kind, Message, Object, Priority, Timestamp, VERSION, Zone};

/// Maps a core key of either JSON format to the other's. The mapping is a swap, so an unknown
/// field that has the other format's key is preserved too.
pub(super) fn swap_key(key: &str) -> &str {
    for (mailbox, envelope) in MAILBOX.core.iter().zip(&ENVELOPE.core) {
        if key == mailbox.name {
            return envelope.name;
        }
        if key == envelope.name {
            return mailbox.name;
        }
    }
    key
}

/// Maps a mailbox type such as `"TASK_STATUS"` to the built-in type, if `content` is valid for it.
pub(super) fn find_built_in_kind(type_value: Json, content: Option<Json>) -> Option<Kind> {
    let kind = type_value.as_str()?.parse().ok()?;
    is_valid_content(kind, content?).then_some(kind)
}

/// Converts the fields of a valid message to the mailbox format.
pub(super) fn write(message: &Message) -> Object {
    let (fields, mut out) = (message.fields(), Object::new());
    for (index, (key, value)) in fields.iter().enumerate() {
        let (name, text) = (swap_key(key), value.as_str().unwrap_or_default());
        match key {
            "type" if Kind::from_exact_name(&text).is_some() => out.push(name, text.to_uppercase()),
            "timestamp" => match Timestamp::parse_with_zone(&text) {
                Ok((time, Zone::Offset | Zone::Missing)) => out.push(name, time.to_string()),
                _ => out.push(name, value),
            },
            "content" => {
                let content = message.content();
                let only_text =
                    content.get("text").filter(|t| content.len() == 1 && t.as_str().is_some());
                out.push(name, only_text.unwrap_or(value));
            }
            "priority" => {
                out.push(name, text.parse::<Priority>().unwrap_or_default().mailbox_name())
            }
            // The parser appends the default version, which restores it.
            "version" if text == VERSION && index + 1 == fields.len() => {}
            _ => out.push(name, value),
        }
    }
    if message.subject().is_none() {
        out.set("subject", derive_subject(message));
    }
    out
}
