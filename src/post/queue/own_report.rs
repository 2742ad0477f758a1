//! Finds what a handler has itself reported on its task.

use crate::message::{AgentName, Timestamp};
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::stored_message::StoredMessage;
use crate::post::task::{ListingScope, TaskBoard, TaskKey};
use crate::post::task_event::{TaskChange, TaskEvent, is_progress_report};
use crate::store::State;

/// The last status that a worker has sent for a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OwnReport {
    /// There is none.
    Missing,
    /// The task continues.
    Progress,
    /// The task has ended, or is blocked.
    Outcome,
}

/// Only the worker's own directories are searched, so that the cost is bounded.
pub(super) fn read_own_report(
    context: &Context,
    board: &mut TaskBoard,
    assignment: &StoredMessage,
    worker: &AgentName,
    since: Timestamp,
) -> Result<OwnReport> {
    let Some(task_id) = assignment.message.assigned_task_id() else {
        return Ok(OwnReport::Missing);
    };
    let mailbox = context.root.mailbox(worker)?;
    let directories = [State::Outbox, State::Sent].map(|state| (mailbox.clone(), state));
    let keys = [TaskKey::of(&task_id)].into_iter().collect();
    let is_status = |stored: &&StoredMessage| {
        let is_report =
            |it: &TaskChange| matches!(it, TaskChange::Reported(_) | TaskChange::Cancelled { .. });
        !stored.message.is_automatic()
            && TaskEvent::of(stored)
                .is_some_and(|event| event.time >= since && is_report(&event.change))
    };
    let messages = board.read_messages(ListingScope::Directories(&directories), &keys)?;
    Ok(match messages.iter().rfind(is_status) {
        None => OwnReport::Missing,
        Some(report) if is_progress_report(report) => OwnReport::Progress,
        Some(_) => OwnReport::Outcome,
    })
}
