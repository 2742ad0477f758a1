//! The result of a send or a cancellation for one message and recipient.

use serde::Serialize;

use crate::message::AgentName;

/// The delivery stage that a message has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum DeliveryStatus {
    /// Nothing is stored.
    #[strum(to_string = "not sent")]
    NotSent,
    /// It is in the sender's outbox, and will be delivered from there.
    Queued,
    /// It has reached the recipient's inbox.
    Delivered,
}

/// The result of sending one message to one recipient.
#[derive(Clone, Debug, Serialize)]
pub struct Receipt {
    /// The message's id.
    pub id: String,
    /// The sender.
    pub sender: AgentName,
    /// The recipient.
    pub recipient: AgentName,
    /// The stage that it reached.
    pub status: DeliveryStatus,
    /// Whether it had been sent before, so that nothing new was stored.
    #[serde(rename = "repeated")]
    pub is_duplicate: bool,
    /// The task that it assigns, if any.
    #[serde(skip)]
    pub task_id: Option<String>,
}

/// What a cancellation did to one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CancelStatus {
    /// No worker had it, and none will get it.
    Withdrawn,
    /// Its claim is revoked, and its worker was notified.
    Revoked,
    /// It is in another root, or was archived while its task is in progress. The recipient was sent
    /// the cancellation.
    Requested,
    /// It was cancelled before.
    AlreadyCancelled,
    /// It was processed before, so nothing has changed.
    AlreadyProcessed,
}

/// The result of cancelling one recipient's copy of a message.
#[derive(Clone, Debug, Serialize)]
pub struct CancelResult {
    /// The handle of the copy.
    pub handle: String,
    /// Its recipient.
    pub recipient: String,
    /// The agent that had claimed it.
    pub worker: Option<AgentName>,
    /// What was done.
    pub status: CancelStatus,
}
