//! The formats and their field tables, which drive validation, the JSON Schemas and `--set`.

use serde::{Deserialize, Serialize};

use super::rules::{Field, Rule, optional, required};
use crate::message::{JsonKind, Kind};

/// A serialization format for messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Format {
    /// JSON: `{"type","id","timestamp","sender","recipient","content","version"}`.
    Envelope,
    /// JSON: `{"message_id","sender_agent_id","recipient_agent_id","timestamp_utc",…}`.
    Mailbox,
    /// Text: `@FROM → @TO [TOPIC]!: text`.
    Arrow,
    /// Text: `[DONE] task-id - summary`, then `Key: value` lines.
    Report,
    /// Any other text. It is read, never written.
    Legacy,
}

impl Format {
    /// Whether it is one of the two JSON formats.
    pub fn is_json(self) -> bool {
        self.spec().is_some()
    }

    pub(super) fn spec(self) -> Option<&'static Spec> {
        match self {
            Self::Envelope => Some(&ENVELOPE),
            Self::Mailbox => Some(&MAILBOX),
            _ => None,
        }
    }
}

/// The top-level fields of a JSON format.
pub(super) struct Spec {
    pub format: Format,
    /// Type, id, time, sender, recipient and body, in that order, under this format's names.
    pub core: [Field; 6],
    /// The other fields that the format's specification defines.
    pub others: &'static [Field],
}

impl Spec {
    pub fn fields(&self) -> impl Iterator<Item = &Field> + Clone {
        self.core.iter().chain(self.non_core_fields())
    }

    pub fn non_core_fields(&self) -> impl Iterator<Item = &Field> + Clone {
        self.others.iter().chain(EXTENSIONS)
    }
}

/// The envelope format, which is also the representation of a `Message`.
pub(super) const ENVELOPE: Spec = Spec {
    format: Format::Envelope,
    core: [
        required("type", Rule::NonEmptyText),
        required("id", Rule::Uuid),
        required("timestamp", Rule::Time),
        required("sender", Rule::Sender),
        required("recipient", Rule::Name),
        required("content", Rule::Object),
    ],
    others: &[
        required("version", Rule::Version),
        optional("priority", Rule::Priority),
        optional("subject", Rule::Text),
    ],
};

pub(super) const MAILBOX: Spec = Spec {
    format: Format::Mailbox,
    core: [
        required("type", Rule::NonEmptyText),
        required("message_id", Rule::Id),
        required("timestamp_utc", Rule::UtcTime),
        required("sender_agent_id", Rule::Sender),
        required("recipient_agent_id", Rule::Name),
        required("body", Rule::TextOrObject),
    ],
    others: &[
        required("subject", Rule::Text),
        optional("priority", Rule::LenientPriority),
        optional("version", Rule::NonEmptyText),
    ],
};

/// The fields that agentpost adds to both JSON formats.
const EXTENSIONS: &[Field] = &[
    optional("topic", Rule::Topic),
    optional("in_reply_to", Rule::Text),
    optional("thread_id", Rule::Text),
    optional("expires_at", Rule::Time),
    optional("ack_requested", Rule::Boolean),
    optional("automatic", Rule::Boolean),
    optional("not_before", Rule::Time),
    optional("cancels", Rule::Text),
    optional("replaces", Rule::Text),
    optional("record_only", Rule::Boolean),
    optional("attachments", Rule::Attachments),
];

/// Returns the content fields of a built-in type.
pub(super) fn content_fields(kind: Kind) -> &'static [Field] {
    const TASK_ASSIGNMENT: &[Field] = &[
        required("task_id", Rule::NonEmptyText),
        required("description", Rule::Text),
        optional("priority", Rule::Number),
        optional("deadline", Rule::Time),
        optional("requirements", Rule::TextList),
        optional("depends_on", Rule::TextList),
    ];
    const TASK_STATUS: &[Field] = &[
        required("task_id", Rule::NonEmptyText),
        required("status", Rule::Status),
        optional("progress", Rule::Percent),
        optional("details", Rule::Text),
    ];
    const ERROR: &[Field] = &[
        required("error_code", Rule::NonEmptyText),
        required("message", Rule::Text),
        optional("context", Rule::Object),
    ];
    const TEXT: &[Field] = &[required("text", Rule::Text)];
    const REPORT: &[Field] = &[
        required("tag", Rule::NonEmptyText),
        required("identifier", Rule::NonEmptyText),
        required("summary", Rule::Text),
        optional("fields", Rule::Object),
        optional("text", Rule::Text),
    ];
    match kind {
        Kind::TaskAssignment => TASK_ASSIGNMENT,
        Kind::TaskStatus => TASK_STATUS,
        Kind::Error => ERROR,
        Kind::Text => TEXT,
        Kind::Report => REPORT,
        Kind::Ack => &[],
    }
}

/// Returns the JSON type of a built-in content field, so that `progress=50` becomes a number.
pub(crate) fn content_field_type(kind: Kind, name: &str) -> Option<JsonKind> {
    content_fields(kind).iter().find(|field| field.name == name).map(|field| field.rule.json_kind())
}
