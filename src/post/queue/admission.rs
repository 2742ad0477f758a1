//! Decides whether a message that is in line may be offered.
//!
//! Another program can put any file into an inbox, and a task can end while its assignment waits, so
//! this is decided each time just before the message is offered.

use crate::message::{Status, Timestamp};
use crate::post::attachment::check_attachments;
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::send::{find_worker_for_reply, limit_due_time};
use crate::post::stored_message::StoredMessage;
use crate::post::task::TaskBoard;
use crate::store::{self, ClaimKind, FailureCode, Mailbox, file_name};

#[derive(Debug)]
pub(super) enum Admission {
    Offer,
    /// With its due time, unless it has dependencies.
    Defer(Option<Timestamp>),
    Discard(Disposal),
}

/// What happens to a message that is never offered.
#[derive(Debug)]
pub(super) enum Disposal {
    Archive,
    Withdraw,
    Fail(FailureCode, String),
    /// It is a reply for this worker.
    Forward(Mailbox),
}

/// `offers_jobs` is true if the reader treats each message as work to do.
pub(super) fn decide_admission(
    context: &Context,
    board: &mut TaskBoard,
    stored: &StoredMessage,
    offers_jobs: bool,
) -> Result<Admission> {
    if stored.is_unconditional(context) {
        return Ok(Admission::Offer);
    }
    let StoredMessage { message, location, .. } = stored;
    // A send has already redirected its own replies.
    if offers_jobs && !file_name::is_generated(&location.name) {
        match find_worker_for_reply(context, location.mailbox()?, message) {
            Ok(Some(worker)) => return Ok(Admission::Discard(Disposal::Forward(worker))),
            Err(error @ Error::Unclaimed(_)) => return Ok(reject(error.to_string())),
            Err(error @ Error::Store(store::Error::Io { .. })) => return Err(error),
            _ => {}
        }
    }
    // After an outage, the relay can deliver a cancellation before its target.
    if stored.is_relayed(context)
        && board.read_row(stored)?.is_some_and(|row| row.status == Status::Cancelled)
    {
        return Ok(Admission::Discard(Disposal::Withdraw));
    }
    match check_attachments(context, message) {
        Err(error @ Error::Attachment { .. }) => return Ok(reject(error.to_string())),
        result => result?,
    }
    if offers_jobs && is_cancellation_by_assigner(board, stored)? {
        return Ok(Admission::Discard(Disposal::Archive));
    }
    if let Some(claim) = location.claim() {
        let disposal = match board.read_row(stored)?.map(|row| (row.status, row.blocker.clone())) {
            Some((Status::Completed, _)) => Disposal::Archive,
            Some((Status::Cancelled, _)) => Disposal::Withdraw,
            // A handler that has reported a failure is still retried.
            Some((Status::Failed, reason)) if claim.kind != ClaimKind::Backoff => {
                let reason = reason.unwrap_or_else(|| "its worker reported a failure".to_owned());
                Disposal::Fail(FailureCode::ProcessingError, reason)
            }
            _ => return Ok(Admission::Offer),
        };
        return Ok(Admission::Discard(disposal));
    }
    let due = match message.not_before() {
        Ok(due) => due.filter(|due| *due > context.now()),
        Err(error) => return Ok(reject(format!("`not_before` is {error}"))),
    };
    let dependencies = message.depends_on();
    Ok(match due {
        _ if !board.are_completed(&dependencies)? => Admission::Defer(None),
        Some(due) => Admission::Defer(Some(limit_due_time(message, due))),
        None => Admission::Offer,
    })
}

fn reject(reason: String) -> Admission {
    Admission::Discard(Disposal::Fail(FailureCode::InvalidMessage, reason))
}

/// A worker's own `cancelled` is a result like any other.
fn is_cancellation_by_assigner(board: &mut TaskBoard, stored: &StoredMessage) -> Result<bool> {
    let message = &stored.message;
    let Some(task_id) = message.task_id().filter(|_| message.cancels().is_none()) else {
        return Ok(message.is_cancellation());
    };
    let is_assigner = |name: &String| name.eq_ignore_ascii_case(&message.sender());
    Ok(message.is_cancellation()
        && board
            .read_rows(&task_id)?
            .iter()
            .all(|row| row.assigner.as_ref().is_none_or(is_assigner)))
}
