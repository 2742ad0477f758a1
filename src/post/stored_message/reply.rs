//! Builds a reply to a stored message.

use super::StoredMessage;
use crate::format::{Format, parse_body};
use crate::message::{AgentName, Content, Json, Kind, Message, Status, TaskStatus};
use crate::post::draft::Draft;
use crate::store::{self, Root};

impl StoredMessage {
    /// The reply that reports success: a `completed` status for an assignment, and otherwise `text`.
    /// `None` if there is nothing to say.
    ///
    /// If the assigner has no mailbox, the status is only recorded.
    pub fn build_result(
        &self,
        root: &Root,
        text: Option<&str>,
        is_automatic: bool,
    ) -> Option<Draft> {
        let is_task = self.message.assigned_task_id().is_some();
        if is_task && self.find_sender(root).is_none() {
            return self.build_status_record(root, Status::Completed, text);
        }
        let reply =
            Message::from(self.build_status(Status::Completed, text).or(text.map(parse_body))?);
        Some(self.reply(if is_automatic { reply.with("automatic", true) } else { reply }))
    }

    /// A `task_status` that enters no inbox. `None` unless this is an assignment.
    pub fn build_status_record(
        &self,
        root: &Root,
        status: Status,
        text: Option<&str>,
    ) -> Option<Draft> {
        // Another root sees only what is sent to it.
        let remote_sender = self.find_sender(root).filter(|sender| root.is_remote(sender));
        let recipient = remote_sender.as_ref().unwrap_or(self.location.agent());
        let record =
            Message::from(self.build_status(status, text)?).with("recipient", recipient.as_str());
        Some(self.reply(record.with("automatic", true).with("record_only", true)))
    }

    fn build_status(&self, status: Status, text: Option<&str>) -> Option<Content> {
        let (task_id, details) = (self.message.assigned_task_id()?.into(), text.map(str::to_owned));
        Some(Content::TaskStatus(TaskStatus { task_id, status, progress: None, details }))
    }

    fn find_sender(&self, root: &Root) -> Option<AgentName> {
        let sender = AgentName::sanitize(&self.message.sender())?;
        let is_missing = |error: store::Error| !matches!(error, store::Error::Io { .. });
        (!root.resolve_recipient(&sender).is_err_and(is_missing)).then_some(sender)
    }

    /// Addresses `reply` to this message's sender, in its format, with its topic, thread and task.
    /// Fields that `reply` already has are kept.
    pub fn reply(&self, reply: impl Into<Message>) -> Draft {
        let (original, mut reply) = (&self.message, reply.into());
        let recipient = if self.location.state.is_outgoing() {
            original.recipient()
        } else {
            original.sender()
        };
        let recipient = AgentName::sanitize(&recipient)
            .map_or_else(|| recipient.to_string(), |name| name.to_string());
        reply.set_if_missing("recipient", || recipient);
        reply.set_if_missing("in_reply_to", || original.id().into_owned());
        reply.set_if_missing("thread_id", || original.thread_id().into_owned());
        if let Some(topic) = original.topic() {
            reply.set_if_missing("topic", || topic.into_owned());
        }
        if let Some(task) = original.task_id().filter(|_| reply.task_id().is_none()) {
            let content = reply.content();
            let content = if reply.known_kind() == Some(Kind::Error) {
                let context = content.get("context").and_then(Json::as_object).unwrap_or_default();
                content.with("context", context.with("task_id", &*task))
            } else {
                content.with("task_id", &*task)
            };
            reply.set("content", content);
        }
        let format = if self.format.is_json() { self.format } else { Format::Envelope };
        Draft { format, ..reply.into() }
    }
}
