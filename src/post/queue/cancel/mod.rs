//! Cancels messages: on their sender's command, or because a message asks for it.
//!
//! One rename into `cancelled/` decides a race with a claim, a release or a completion.

mod request;
mod withdraw;

pub(super) use request::{CancelRequest, apply_requests, find_requests, read_requests};
use withdraw::{Trigger, cancel_message};

use std::collections::BTreeSet;

use crate::message::{AgentName, short_id};
use crate::post::context::Context;
use crate::post::draft::Draft;
use crate::post::error::{Error, Result};
use crate::post::handle::split_claim_handle;
use crate::post::receipt::{CancelResult, Receipt};
use crate::post::scan::{SearchScope, resolve_handle};
use crate::post::send::{OnConflict, SendOptions, SendReport, send_drafts};
use crate::post::stored_message::StoredMessage;
use crate::post::task::{ListingScope, TaskBoard, TaskKey};
use crate::store::State;

/// Cancels the task with the id `target` for each recipient, or else the message with that handle.
pub(crate) fn cancel_messages(
    context: &Context,
    agent: &AgentName,
    target: &str,
    reason: Option<&str>,
) -> Result<Vec<Result<CancelResult>>> {
    context.root.mailbox(agent)?;
    let mut board = TaskBoard::new(context);
    let mut messages = find_assignments(&mut board, target)?;
    match messages.last() {
        Some(latest) => check_sender(latest, agent, target)?,
        None => match find_sent(context, agent, target) {
            Err(Error::UnknownHandle(target)) => return Err(Error::UnknownTarget(target)),
            stored => messages.push(stored?),
        },
    }
    context.root.ensure_protected();
    messages.retain(|stored| agent.matches(&stored.message.sender()));
    let trigger = Trigger { reason, addressee: None };
    Ok(messages.into_iter().map(|it| cancel_message(context, &mut board, it, trigger)).collect())
}

/// Sends `drafts`, and then cancels what they or `options` replace or cancel.
pub(crate) fn send_and_cancel(
    context: &Context,
    drafts: &[Draft],
    options: &SendOptions,
) -> Result<SendReport> {
    let mut board = TaskBoard::new(context);
    let Some(handle) = &options.replaces else {
        let report = send_drafts(context, drafts, options, OnConflict::Reject)?;
        if drafts.iter().any(|it| it.message.cancels_another()) {
            apply_delivered_requests(context, &report.receipts);
        }
        return Ok(report);
    };
    let replaced = find_sent(context, options.from.as_ref().ok_or(Error::NoSender)?, handle)?;
    // The board shows what became of a task only until the new assignment supersedes it.
    board.read_row(&replaced)?;
    let options = SendOptions { replaces: Some(replaced.message.id().into()), ..options.clone() };
    let report = send_drafts(context, drafts, &options, OnConflict::Reject)?;
    let reason = report
        .receipts
        .first()
        .map(|it| format!("replaced by {}, sent to {}", short_id(&it.id), it.recipient));
    let trigger = Trigger { reason: reason.as_deref(), addressee: None };
    let replaced = cancel_message(context, &mut board, replaced, trigger)
        .map_err(|cause| Error::NotReplaced { handle: handle.clone(), cause: cause.into() })?;
    Ok(SendReport { replaced: Some(replaced), ..report })
}

/// Applies the requests that the recipients of `receipts` have. If that fails, their next polls do.
fn apply_delivered_requests(context: &Context, receipts: &[Receipt]) {
    let recipients = BTreeSet::from_iter(receipts.iter().map(|it| &it.recipient));
    let mailboxes = recipients.into_iter().map(|it| context.root.mailbox_unchecked(it.clone()));
    let directories: Vec<_> =
        mailboxes.flat_map(|it| [(it.clone(), State::Inbox), (it, State::Deferred)]).collect();
    let mut board = TaskBoard::new(context);
    let _ = find_requests(context, &mut board, &directories)
        .and_then(|requests| apply_requests(context, &mut board, &requests));
}

/// The recipient's copy of a message that `agent` has sent, or else the sender's.
pub(crate) fn find_sent(
    context: &Context,
    agent: &AgentName,
    handle: &str,
) -> Result<StoredMessage> {
    let mailbox = context.root.mailbox(agent)?;
    let file =
        resolve_handle(context, Some(&mailbox), split_claim_handle(handle).0, SearchScope::Root)?;
    let stored = file.map_err(|unreadable| unreadable.problem)?;
    check_sender(&stored, agent, handle).map(|()| stored)
}

/// The latest assignments of `task_id`, and any earlier ones that could still be offered.
pub(super) fn find_assignments(board: &mut TaskBoard, task_id: &str) -> Result<Vec<StoredMessage>> {
    let mut assignments = Vec::new();
    let keys = [TaskKey::of(task_id)].into_iter().collect();
    for stored in board.read_messages(ListingScope::Root, &keys)? {
        let has_id = stored
            .message
            .assigned_task_id()
            .is_some_and(|id| id.to_lowercase() == task_id.to_lowercase());
        if has_id
            && (State::OPEN.contains(&stored.location.state) || board.read_row(&stored)?.is_some())
        {
            assignments.push(stored);
        }
    }
    Ok(assignments)
}

fn check_sender(stored: &StoredMessage, agent: &AgentName, handle: &str) -> Result<()> {
    match stored.message.sender() {
        sender if agent.matches(&sender) => Ok(()),
        sender => Err(Error::NotSender { handle: handle.to_owned(), sender: sender.into() }),
    }
}
