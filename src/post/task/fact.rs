//! What the task index records about a message, in one 64-bit word for each fact.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use crate::message::{Status, Timestamp};
use crate::post::stored_message::StoredMessage;
use crate::post::task_event::{StatusUpdate, TaskChange, TaskEvent};

/// A word is a 44-bit value, the 16-bit index of a frame in a pack, and a 4-bit kind.
const KIND_BITS: u32 = 4;
const VALUE_SHIFT: u32 = 20;

/// The case-insensitive hash of a task id. A collision only costs the read of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TaskKey(u64);

impl TaskKey {
    pub fn of(task_id: &str) -> Self {
        Self(xxh3_64(task_id.to_lowercase().as_bytes()) >> VALUE_SHIFT)
    }

    pub fn to_word(self) -> u64 {
        self.0 << VALUE_SHIFT
    }

    pub fn from_word(word: u64) -> Self {
        Self(word >> VALUE_SHIFT)
    }
}

/// A property of a message that does not depend on where its file is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fact {
    Assigns(TaskKey),
    Completes(TaskKey),
    /// It reports a failure or a cancellation.
    Aborts(TaskKey),
    /// It makes any other report.
    Updates(TaskKey),
    DependsOn(TaskKey),
    /// It cancels or replaces another message.
    Cancels,
    /// Rounded up to a millisecond.
    ExpiresAt(Timestamp),
}

impl Fact {
    pub(super) fn list(stored: &StoredMessage) -> Vec<Self> {
        let message = &stored.message;
        let mut facts = Vec::from_iter(TaskEvent::of(stored).map(|event| {
            let key = TaskKey::of(&event.task_id);
            match event.change {
                TaskChange::Assigned(_) => Self::Assigns(key),
                TaskChange::Reported(StatusUpdate { status: Some(Status::Completed), .. }) => {
                    Self::Completes(key)
                }
                TaskChange::Reported(StatusUpdate { status: Some(Status::Failed), .. })
                | TaskChange::Failed { .. }
                | TaskChange::Cancelled { .. } => Self::Aborts(key),
                _ => Self::Updates(key),
            }
        }));
        facts.extend(message.depends_on().iter().map(|id| Self::DependsOn(TaskKey::of(id))));
        facts.extend(message.cancels_another().then_some(Self::Cancels));
        facts.extend(
            message
                .expires_at()
                .map(|time| Self::ExpiresAt(time.saturating_add(Duration::from_millis(1)))),
        );
        facts
    }

    /// The task whose state the message can change.
    pub fn subject(self) -> Option<TaskKey> {
        match self {
            Self::Assigns(key) | Self::Completes(key) | Self::Aborts(key) | Self::Updates(key) => {
                Some(key)
            }
            Self::DependsOn(_) | Self::Cancels | Self::ExpiresAt(_) => None,
        }
    }

    /// Words sort by their task's key. `frame_index` is zero for an unpacked file.
    pub(super) fn encode(self, frame_index: u16) -> u64 {
        let (kind, value) = match self {
            Self::Assigns(key) => (0, key.0),
            Self::Completes(key) => (1, key.0),
            Self::Aborts(key) => (2, key.0),
            Self::Updates(key) => (3, key.0),
            Self::DependsOn(key) => (4, key.0),
            Self::Cancels => (5, 0),
            Self::ExpiresAt(time) => {
                (6, (time.to_millis().max(0) as u64).min(u64::MAX >> VALUE_SHIFT))
            }
        };
        value << VALUE_SHIFT | u64::from(frame_index) << KIND_BITS | kind
    }

    pub(super) fn decode(word: u64) -> Self {
        let key = TaskKey::from_word(word);
        match word % (1 << KIND_BITS) {
            0 => Self::Assigns(key),
            1 => Self::Completes(key),
            2 => Self::Aborts(key),
            3 => Self::Updates(key),
            4 => Self::DependsOn(key),
            5 => Self::Cancels,
            _ => Self::ExpiresAt(Timestamp::from_millis(key.0 as i64)),
        }
    }

    pub(super) fn decode_frame_index(word: u64) -> u16 {
        (word >> KIND_BITS) as u16
    }
}
