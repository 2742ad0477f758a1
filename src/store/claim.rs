//! The name of a file in `claimed/`: `<kind>.<token>.<deadline>.<attempts>.<owner>.<name>`.
//!
//! The name contains the whole claim, so one rename acquires, renews or releases it.

use std::time::Duration;

use serde::Serialize;

use super::file_name::{self, ClaimToken};
use crate::message::{AgentName, Timestamp};

const MIN_BACKOFF: Duration = Duration::from_secs(1);
const MAX_BACKOFF: Duration = Duration::from_secs(300);

/// Why a message is in `claimed/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ClaimKind {
    /// A worker owns it until the deadline.
    Lease,
    /// A process owns it while it holds the token's liveness lock.
    #[serde(rename = "live")]
    #[strum(serialize = "live")]
    Process,
    /// It waits until the deadline for its next attempt.
    #[serde(rename = "wait")]
    #[strum(serialize = "wait")]
    Backoff,
    /// It is processed, and moves to `archive/` once its `ack` is sent.
    #[serde(rename = "done")]
    #[strum(serialize = "done")]
    Completing,
    /// It has failed, and moves to `failed/` once its `error` is sent.
    #[serde(rename = "fail")]
    #[strum(serialize = "fail")]
    Failing,
}

/// The state of a message in `claimed/`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// The kind of claim.
    pub kind: ClaimKind,
    /// Distinguishes this claim from others on the same message.
    pub token: ClaimToken,
    /// When a lease or a backoff ends.
    pub deadline: Timestamp,
    /// The number of attempts that have started.
    pub attempts: u32,
    /// The agent that made the claim.
    pub owner: AgentName,
}

impl Claim {
    /// Splits `file_name` into its claim and the message's own name.
    pub(crate) fn parse(file_name: &str) -> Option<(Self, &str)> {
        let mut parts = file_name.splitn(6, '.');
        let claim = Self {
            kind: parts.next()?.parse().ok()?,
            token: parts.next()?.parse().ok()?,
            deadline: Timestamp::from_millis(parts.next()?.parse().ok()?),
            attempts: parts.next()?.parse().ok()?,
            owner: parts.next()?.parse().ok()?,
        };
        Some((claim, parts.next().filter(|name| !name.is_empty() && !name.starts_with('.'))?))
    }

    /// The delay between the failure of this attempt and the next attempt.
    pub(crate) fn compute_backoff(&self) -> Duration {
        MAX_BACKOFF.min(MIN_BACKOFF * (1 << self.attempts.saturating_sub(1).min(16)))
    }

    /// Whether a worker owns the message at `now`. `is_process_running` probes the liveness lock.
    pub(super) fn is_active(
        &self,
        now: Timestamp,
        is_process_running: impl FnOnce() -> bool,
    ) -> bool {
        match self.kind {
            ClaimKind::Lease => self.deadline > now,
            ClaimKind::Process => is_process_running(),
            ClaimKind::Backoff | ClaimKind::Completing | ClaimKind::Failing => false,
        }
    }

    pub(crate) fn format_file_name(&self, message_name: &str) -> String {
        let Self { kind, token, deadline, attempts, owner } = self;
        let (deadline, name) = (deadline.to_millis(), file_name::truncate(message_name));
        format!("{kind}.{token}.{deadline}.{attempts}.{owner}.{name}")
    }
}

/// Whether another program could write a new file with this `name`.
pub(super) fn is_reusable_name(name: &str) -> bool {
    !(file_name::is_unique(name)
        || file_name::is_temporary_or_hidden(name)
        || Claim::parse(name).is_some())
}
