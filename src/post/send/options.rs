//! The options of a send.

use std::time::Duration;

use crate::format::Format;
use crate::message::{AgentName, Timestamp};
use crate::post::attachment::AttachmentFile;

/// The options of a send.
#[derive(Clone, Debug, Default)]
pub struct SendOptions {
    /// The sender. A draft that names another is rejected.
    pub from: Option<AgentName>,
    /// Agents or groups. A draft that names others is rejected.
    pub to: Vec<AgentName>,
    /// The JSON format to store, overriding the recipient's setting.
    pub format: Option<Format>,
    /// An idempotency key: repeating the send with the same key delivers nothing new.
    pub key: Option<String>,
    /// The time after which the messages expire.
    pub ttl: Option<Duration>,
    /// The time before which the messages are not offered.
    pub not_before: Option<Timestamp>,
    /// The handle of an earlier message of the sender, which is cancelled once these are delivered.
    pub replaces: Option<String>,
    /// The files to attach to each message, in place of any `attachments` field that it has.
    pub attachments: Vec<AttachmentFile>,
    /// Requests an `ack` when each message is archived.
    pub ack: bool,
    /// Creates the root and any missing mailboxes, after every draft is validated.
    pub create: bool,
    /// Skips the syncs: the messages survive a process crash, but may not survive a power loss.
    pub no_sync: bool,
}
