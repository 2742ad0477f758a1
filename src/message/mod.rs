//! The data model: one [`Message`] type for every format, independent of files and validation.

mod agent_name;
mod attachment;
mod content;
pub(crate) mod id;
pub(crate) mod json;
mod priority;
mod timestamp;

use std::borrow::Cow;

pub use agent_name::{AgentName, InvalidName};
pub(crate) use agent_name::{is_broadcast_name, is_name_char, strip_at_prefix};
pub use attachment::{Attachment, InvalidAttachment, MAX_ATTACHMENT_BYTES};
pub(crate) use attachment::{MAX_ATTACHMENT_NAME_CHARS, is_sha256};
pub use content::{Content, ErrorNotification, Kind, Report, Status, TaskAssignment, TaskStatus};
pub(crate) use id::short_id;
pub use json::{Json, JsonKind, Object, ToJson};
pub use priority::Priority;
pub(crate) use timestamp::Zone;
pub use timestamp::{InvalidTime, Timestamp};

/// The maximum size of one message in bytes.
pub const MAX_MESSAGE_BYTES: usize = 1_048_576;
/// The maximum nesting depth of arrays and objects in one message.
pub const MAX_DEPTH: usize = 64;
/// The version of the envelope format that agentpost writes.
pub const VERSION: &str = "1.0.0";
/// The sender of a message that specifies none.
pub(crate) const UNKNOWN_SENDER: &str = "unknown";

/// A message with the envelope's field names, whichever format it was parsed from.
///
/// Field order and unknown fields are preserved. A flawed message can lack any field; the getter
/// of a missing required field returns an empty value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    fields: Object,
}

impl Message {
    /// Creates a message of any type, with no sender or recipient.
    pub fn new(kind: &str, content: &Object) -> Self {
        Self { fields: Object::new().with("type", kind).with("content", content) }
    }

    pub(crate) fn from_fields(fields: Object) -> Self {
        Self { fields }
    }

    /// Every field, under the envelope's names.
    pub fn fields(&self) -> &Object {
        &self.fields
    }

    /// Sets a field: `subject`, `topic`, `in_reply_to`, or a custom field.
    pub fn set(&mut self, key: &str, value: impl ToJson) {
        self.fields.set(key, value);
    }

    /// [`set`](Self::set), for building a message in one expression.
    #[must_use]
    pub fn with(self, key: &str, value: impl ToJson) -> Self {
        Self { fields: self.fields.with(key, value) }
    }

    pub(crate) fn set_if_missing<T: ToJson>(&mut self, key: &str, value: impl FnOnce() -> T) {
        if self.fields.get(key).is_none() {
            self.fields.push(key, value());
        }
    }

    /// The `type` field.
    pub fn kind(&self) -> Cow<'_, str> {
        self.required_field("type")
    }

    /// The type, if it is built in.
    pub fn known_kind(&self) -> Option<Kind> {
        self.kind().parse().ok()
    }

    /// The id. Other programs reuse ids, so it may not be unique.
    pub fn id(&self) -> Cow<'_, str> {
        self.required_field("id")
    }

    /// The sender's name.
    pub fn sender(&self) -> Cow<'_, str> {
        self.required_field("sender")
    }

    /// The recipient's name. An arrow message can have several, separated by commas.
    pub fn recipient(&self) -> Cow<'_, str> {
        self.required_field("recipient")
    }

    /// The creation time.
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.fields.get_str("timestamp")?.parse().ok()
    }

    /// The priority; normal if it is missing or invalid.
    pub fn priority(&self) -> Priority {
        self.fields.get_str("priority").and_then(|word| word.parse().ok()).unwrap_or_default()
    }

    /// The name of the conversation.
    pub fn topic(&self) -> Option<Cow<'_, str>> {
        self.fields.get_str("topic")
    }

    /// A one-line summary.
    pub fn subject(&self) -> Option<Cow<'_, str>> {
        self.fields.get_str("subject")
    }

    /// The id of the message that this one replies to.
    pub fn in_reply_to(&self) -> Option<Cow<'_, str>> {
        self.fields.get_str("in_reply_to")
    }

    /// The id of the first message of the thread; its own id if it is not a reply.
    pub fn thread_id(&self) -> Cow<'_, str> {
        self.fields.get_str("thread_id").or_else(|| self.in_reply_to()).unwrap_or_else(|| self.id())
    }

    /// The time after which it is not delivered.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.fields.get_str("expires_at")?.parse().ok()
    }

    /// The time before which it is not offered. `Err` if the field is not a time.
    pub fn not_before(&self) -> Result<Option<Timestamp>, InvalidTime> {
        let value = self.fields.get("not_before").filter(|value| value.kind() != JsonKind::Null);
        let parse = |value: Json| match value.as_f64() {
            Some(number) => Ok(Timestamp::from_epoch_number(number)),
            None => value.to_plain().parse(),
        };
        value.map(parse).transpose()
    }

    /// The ids of the tasks that must be completed before this assignment is offered.
    ///
    /// A flawed message can have one comma-separated string, which must not make it run early.
    pub fn depends_on(&self) -> Vec<String> {
        let is_assignment = self.known_kind() == Some(Kind::TaskAssignment);
        let content = is_assignment.then(|| self.fields.get("content")).flatten();
        let Some(value) = content.and_then(|content| content.get("depends_on")) else {
            return Vec::new();
        };
        let mut ids: Vec<String> = match value.as_array() {
            Some(items) => items.into_iter().map(|id| id.to_plain().into()).collect(),
            None if value.kind() == JsonKind::Null => Vec::new(),
            None => value.to_plain().split(',').map(|id| id.trim().into()).collect(),
        };
        ids.retain(|id| !id.is_empty());
        ids
    }

    /// The id of the sender's earlier message that this one only cancels.
    pub fn cancels(&self) -> Option<Cow<'_, str>> {
        self.fields.get_str("cancels")
    }

    /// The id of the sender's earlier message that this one cancels and supersedes.
    pub fn replaces(&self) -> Option<Cow<'_, str>> {
        self.fields.get_str("replaces")
    }

    /// The attached files. `Err` if the field is invalid.
    pub fn attachments(&self) -> Result<Vec<Attachment>, InvalidAttachment> {
        let value = self.fields.get("attachments").filter(|value| value.kind() != JsonKind::Null);
        value.map_or(Ok(Vec::new()), Attachment::parse_list)
    }

    /// Whether it has `cancels`, or is a `task_status` of `cancelled`.
    pub fn is_cancellation(&self) -> bool {
        let read_status = || self.fields.get("content")?.get("status")?.as_str()?.parse().ok();
        self.cancels().is_some()
            || self.known_kind() == Some(Kind::TaskStatus)
                && read_status() == Some(Status::Cancelled)
    }

    /// Whether it cancels or replaces another message.
    pub(crate) fn cancels_another(&self) -> bool {
        self.is_cancellation() || self.replaces().is_some()
    }

    /// Whether it is delivered into `archive/`. Only an automatic message can be.
    pub fn is_record_only(&self) -> bool {
        self.boolean_field("record_only") && self.is_automatic()
    }

    /// The task id, if this is a `task_assignment`.
    pub fn assigned_task_id(&self) -> Option<Cow<'_, str>> {
        (self.known_kind()? == Kind::TaskAssignment).then(|| self.task_id())?
    }

    /// Whether the sender requests an `ack` when the message is archived.
    pub fn ack_requested(&self) -> bool {
        self.boolean_field("ack_requested")
    }

    /// Whether it was generated automatically. Such a message never triggers another.
    pub fn is_automatic(&self) -> bool {
        self.boolean_field("automatic")
    }

    /// The content, as JSON.
    pub fn content(&self) -> Object {
        self.fields.get("content").and_then(Json::as_object).unwrap_or_default()
    }

    /// The content as a Rust value, if the type is built in and the content matches it.
    pub fn typed_content(&self) -> Option<Content> {
        Content::parse(self.known_kind()?, self.fields.get("content")?)
    }

    /// `content.text`: the body of a text message, a report or a legacy file.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        self.fields.get("content")?.get("text")?.as_str()
    }

    /// The id of the task that it refers to. The field depends on the type.
    pub fn task_id(&self) -> Option<Cow<'_, str>> {
        let content = self.fields.get("content")?;
        let by_type = || match self.known_kind()? {
            Kind::Error => content.get("context")?.get("task_id"),
            Kind::Report => content.get("identifier"),
            _ => None,
        };
        content.get("task_id").or_else(by_type).or_else(|| self.fields.get("task_id"))?.as_str()
    }

    fn required_field(&self, key: &str) -> Cow<'_, str> {
        self.fields.get(key).map_or_default(Json::to_plain)
    }

    fn boolean_field(&self, key: &str) -> bool {
        self.fields.get(key).is_some_and(|value| value.text() == "true")
    }
}

impl From<Content> for Message {
    fn from(content: Content) -> Self {
        Self::new(content.kind().as_str(), &content.to_object())
    }
}
