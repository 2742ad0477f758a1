//! The built-in message types and their contents.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Json, Object};

/// A built-in message type. Parsing is case-insensitive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Kind {
    /// See [`TaskAssignment`].
    TaskAssignment,
    /// See [`TaskStatus`].
    TaskStatus,
    /// See [`ErrorNotification`].
    Error,
    /// Plain text, in `content.text`.
    Text,
    /// See [`Report`].
    Report,
    /// Confirms that the message in `in_reply_to` was processed.
    Ack,
}

impl Kind {
    /// Parses `name` case-sensitively. Only the exact name constrains the content of an envelope.
    pub(crate) fn from_exact_name(name: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|kind| kind.as_str() == name)
    }

    /// The name in a message's `type` field.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// A message's content as a Rust value. Unknown fields remain in the `Message`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Content {
    /// A task for the recipient.
    TaskAssignment(TaskAssignment),
    /// A status update for a task.
    TaskStatus(TaskStatus),
    /// An error notification.
    Error(ErrorNotification),
    /// Plain text.
    Text {
        /// The text, exactly as sent.
        text: String,
    },
    /// A tagged report.
    Report(Report),
    /// An acknowledgment.
    Ack {},
}

impl Content {
    /// The message type that carries this content.
    pub fn kind(&self) -> Kind {
        match self {
            Self::TaskAssignment(_) => Kind::TaskAssignment,
            Self::TaskStatus(_) => Kind::TaskStatus,
            Self::Error(_) => Kind::Error,
            Self::Text { .. } => Kind::Text,
            Self::Report(_) => Kind::Report,
            Self::Ack {} => Kind::Ack,
        }
    }

    pub(crate) fn to_object(&self) -> Object {
        // Every variant is a struct with string keys, so neither step can fail.
        serde_json::to_string(self).and_then(|text| Object::parse(&text)).unwrap_or_default()
    }

    pub(super) fn parse(kind: Kind, content: Json) -> Option<Self> {
        let text = content.text();
        Some(match kind {
            Kind::TaskAssignment => Self::TaskAssignment(serde_json::from_str(text).ok()?),
            Kind::TaskStatus => Self::TaskStatus(serde_json::from_str(text).ok()?),
            Kind::Error => Self::Error(serde_json::from_str(text).ok()?),
            Kind::Text => Self::Text { text: content.get("text")?.as_str()?.into_owned() },
            Kind::Report => Self::Report(serde_json::from_str(text).ok()?),
            Kind::Ack => Self::Ack {},
        })
    }
}

/// The content of a `task_assignment`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskAssignment {
    /// Identifies the task in later messages.
    pub task_id: String,
    /// What is to be done.
    pub description: String,
    /// The task's priority. It does not affect delivery order.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<serde_json::Number>,
    /// When it is due, in ISO 8601.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<String>,
    /// What the task needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requirements: Option<Vec<String>>,
    /// The ids of the tasks that must be completed before it is offered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub depends_on: Option<Vec<String>>,
}

/// The content of a `task_status`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskStatus {
    /// The `task_id` of the assignment.
    pub task_id: String,
    /// The current status.
    pub status: Status,
    /// The percentage completed, 0 to 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<serde_json::Number>,
    /// Free-form text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub details: Option<String>,
}

/// The status of a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[derive(strum::Display, strum::EnumString, strum::IntoStaticStr)]
#[derive(strum::VariantArray, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Status {
    /// Received, not started.
    #[default]
    Pending,
    /// Started.
    InProgress,
    /// Finished successfully.
    Completed,
    /// Finished with an error.
    Failed,
    /// Cancelled before completion.
    Cancelled,
}

impl Status {
    /// Whether the task is completed, failed or cancelled.
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::InProgress)
    }
}

/// The content of an `error`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ErrorNotification {
    /// A machine-readable code, such as `PROCESSING_ERROR`.
    pub error_code: String,
    /// A human-readable description.
    pub message: String,
    /// Related values, such as `task_id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<Object>,
}

/// The content of a `report`: `[TAG] identifier - summary`, then `Key: value` lines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// In uppercase: `DONE`, `BLOCKED` and so on.
    pub tag: String,
    /// The task, message or resource that the report is about.
    pub identifier: String,
    /// The rest of the first line.
    pub summary: String,
    /// The `Key: value` lines.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fields: Option<Object>,
    /// The whole report, exactly as written.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}
