//! Cancels one copy of a message, and notifies whoever may be working on it.

use crate::message::{AgentName, Content, Message, Priority, Status, TaskStatus, short_id};
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::finalize::{finalize_claim_and_sync, send_notification};
use crate::post::receipt::{CancelResult, CancelStatus};
use crate::post::route::route_for_agent;
use crate::post::scan::{SearchScope, resolve_handle};
use crate::post::send::{OnConflict, find_mailbox};
use crate::post::stored_message::{StoredMessage, get_recipient};
use crate::post::task::TaskBoard;
use crate::store::move_log::MAX_PASS_COUNT;
use crate::store::{State, transition};

/// Why a message is cancelled.
#[derive(Clone, Copy)]
pub(super) struct Trigger<'a> {
    pub reason: Option<&'a str>,
    /// The recipient of the message that asks for it, who needs no further notification.
    pub addressee: Option<&'a str>,
}

/// It is safe to repeat: after a crash, a second call sends the notification.
pub(super) fn cancel_message(
    context: &Context,
    board: &mut TaskBoard,
    mut stored: StoredMessage,
    trigger: Trigger,
) -> Result<CancelResult> {
    let recipient = get_recipient(&stored.location, &stored.message).into_owned();
    // The sender's copy may be all that a listing saw of a file that was moving.
    if stored.location.state == State::Sent {
        stored = find_again(context, &stored)?;
    }
    for _ in 0..MAX_PASS_COUNT {
        let previous_state = stored.location.state;
        if let Some(status) = try_withdraw(context, board, &mut stored)? {
            if status != CancelStatus::AlreadyProcessed {
                notify_recipient(context, &stored, previous_state, status, trigger)?;
            }
            let (handle, worker) = (stored.handle(), stored.location.worker());
            return Ok(CancelResult { handle, recipient, worker, status });
        }
        board.invalidate();
        stored = find_again(context, &stored)?;
    }
    let reason = "keeps being moved by other processes, or cannot be delivered".to_owned();
    Err(Error::WrongState { handle: stored.handle(), reason })
}

/// The current file of `stored`.
fn find_again(context: &Context, stored: &StoredMessage) -> Result<StoredMessage> {
    let resolve = |handle: &str| {
        resolve_handle(context, None, handle, SearchScope::Root)?.map_err(|it| it.problem.into())
    };
    // An id is resolved with less reading than a fingerprint, but other messages can have it too.
    let by_id =
        resolve(&stored.message.id()).ok().filter(|it| it.fingerprint == stored.fingerprint);
    by_id.map_or_else(|| resolve(&stored.fingerprint_text()), Ok)
}

/// Returns `None` if the file has moved, and must be looked up again.
fn try_withdraw(
    context: &Context,
    board: &mut TaskBoard,
    stored: &mut StoredMessage,
) -> Result<Option<CancelStatus>> {
    if stored.location.is_finalizing() {
        return finalize_claim_and_sync(context, &stored.location).map(|()| None);
    }
    let task_status = board.read_row(stored)?.map(|row| row.status);
    let recipient = stored.message.recipient().parse::<AgentName>().ok();
    let is_remote = recipient.as_ref().is_some_and(|name| context.root.is_remote(name));
    let is_offered_by_queue = matches!(stored.location.state, State::Deferred | State::Inbox)
        && stored.location.mailbox()?.is_queue();
    Ok(Some(match (stored.location.state, task_status) {
        (State::Cancelled, _) => {
            // The process that moved it may have been killed before its sync.
            transition::sync_directory(stored.location.mailbox()?, State::Cancelled)?;
            CancelStatus::AlreadyCancelled
        }
        // A queue offers a completed task again after `retry`.
        (_, Some(Status::Completed)) if !is_offered_by_queue => CancelStatus::AlreadyProcessed,
        (State::Outbox, _) if !is_remote => {
            recipient.map(|name| route_for_agent(context, &name)).transpose()?;
            return Ok(None);
        }
        (State::Outbox | State::Sent | State::Archive, Some(Status::Cancelled)) => {
            CancelStatus::AlreadyCancelled
        }
        (State::Outbox | State::Sent, _) if is_remote => CancelStatus::Requested,
        (State::Archive, Some(Status::InProgress)) => CancelStatus::Requested,
        (State::Outbox | State::Sent | State::Archive, _) => CancelStatus::AlreadyProcessed,
        (State::Deferred | State::Inbox | State::Claimed | State::Failed, _) => {
            let Some(location) = transition::withdraw_file(&stored.location)? else {
                return Ok(None);
            };
            stored.location = location;
            stored.location.worker().map_or(CancelStatus::Withdrawn, |_| CancelStatus::Revoked)
        }
    }))
}

/// The notification is also the record of the reason, so one that nobody needs to read is archived.
fn notify_recipient(
    context: &Context,
    stored: &StoredMessage,
    previous_state: State,
    status: CancelStatus,
    Trigger { reason, addressee }: Trigger,
) -> Result<()> {
    let StoredMessage { message, location, .. } = stored;
    let (mailbox, worker) = (location.mailbox()?, location.worker());
    let may_be_running = worker.is_some() || status == CancelStatus::Requested;
    let recipient =
        worker.map_or_else(|| get_recipient(location, message).into(), |it| it.to_string());
    let may_be_read = matches!(previous_state, State::Inbox | State::Claimed | State::Cancelled)
        && !mailbox.is_queue()
        && !mailbox.name().matches(&message.sender());
    let is_needed = match addressee {
        Some(addressee) => {
            (may_be_running || may_be_read) && !addressee.eq_ignore_ascii_case(&recipient)
        }
        None => status != CancelStatus::AlreadyCancelled || location.state == State::Cancelled,
    };
    if !is_needed {
        return Ok(());
    }

    let content = match message.assigned_task_id() {
        Some(task_id) => Content::TaskStatus(TaskStatus {
            task_id: task_id.into(),
            status: Status::Cancelled,
            progress: None,
            details: reason.map(str::to_owned),
        }),
        None => {
            let reason = reason.map_or_default(|reason| format!(": {reason}"));
            Content::Text { text: format!("{} is cancelled{reason}", short_id(&message.id())) }
        }
    };
    let mut notification = Message::from(content).with("recipient", recipient);
    notification.set("cancels", &*message.id());
    notification.set("automatic", true);
    match location.state {
        // The relay sends by priority, and the cancellation must not overtake its target.
        State::Outbox => notification.set("priority", message.priority().as_str()),
        _ if may_be_running => notification.set("priority", Priority::Urgent.as_str()),
        _ if !may_be_read => notification.set("record_only", true),
        _ => {}
    }
    let original_sender = find_mailbox(context, &message.sender())?.filter(|it| !it.is_remote());
    let sender = original_sender.as_ref().unwrap_or(mailbox).name().clone();
    let key = format!("cancel {}", stored.fingerprint);
    send_notification(
        context,
        location,
        sender,
        stored.reply(notification),
        key,
        OnConflict::Reject,
    )
}
