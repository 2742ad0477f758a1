//! The result of an operation on one handle.

use serde::Serialize;

use crate::message::Timestamp;

/// What was done to a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::VariantArray)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum ActionStatus {
    /// It is now in `archive/`.
    Archived,
    /// It was in `archive/` before.
    #[strum(to_string = "already archived")]
    AlreadyArchived,
    /// It is now in `failed/`.
    Failed,
    /// It was in `failed/` before.
    #[strum(to_string = "already failed")]
    AlreadyFailed,
    /// It is pending again.
    Requeued,
    /// It was pending before.
    #[strum(to_string = "already pending")]
    AlreadyPending,
    /// It is in `deferred/`.
    Deferred,
    /// Its result is sent, and it is in `archive/`.
    Done,
    /// Its lease is extended.
    Renewed,
}

/// The result for one handle.
#[derive(Clone, Debug, Serialize)]
pub struct ActionResult {
    /// The handle.
    pub handle: String,
    /// What was done.
    pub status: ActionStatus,
    /// When a renewed lease or a delay ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
}

impl ActionResult {
    pub(super) fn new(handle: impl Into<String>, status: ActionStatus) -> Self {
        Self { handle: handle.into(), status, until: None }
    }
}
