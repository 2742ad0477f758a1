//! The operations that end the work on a message, or extend it.

use std::time::Duration;

use super::lookup::{Authority, apply_action, check_received, wrong_state_error};
use super::result::{ActionResult, ActionStatus};
use crate::message::{AgentName, Message, Status};
use crate::post::attachment::{AttachmentFile, describe_files, store_files};
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::finalize::archive_batch::ArchiveBatch;
use crate::post::finalize::{complete_message, complete_with_result, fail_location};
use crate::post::handle::{format_claim_handle, split_claim_handle};
use crate::post::queue::cancel::{apply_requests, find_assignments, find_requests};
use crate::post::send::{OnConflict, SendOptions, render_reply, send_drafts};
use crate::post::stored_message::{StoredMessage, get_location};
use crate::post::task::{ListingScope, TaskBoard, TaskKey};
use crate::store::transition::{self, PendingResult};
use crate::store::{Claim, ClaimKind, FailureCode, Location, State};

/// The reply to a message that is no assignment, if `done` is given no text.
const DEFAULT_RESULT: &str = "Done";

pub(crate) fn archive_messages(
    context: &Context,
    agent: &AgentName,
    handles: &[&str],
) -> Result<Vec<Result<ActionResult>>> {
    let mut archived = ArchiveBatch::default();
    let results =
        apply_action(context, agent, handles, Authority::Claimant, &mut |handle, file| {
            let location = get_location(file);
            check_received(handle, location)?;
            let message = match location.state {
                State::Archive => return Ok(Some(ActionStatus::AlreadyArchived)),
                // Its sender was sent an error, and must not also get an ack.
                State::Failed => None,
                _ => file.as_ref().ok().map(|stored| &stored.message),
            };
            if !complete_message(context, location, message, &mut archived)? {
                return Ok(None);
            }
            transition::discard_reason(location);
            Ok(Some(ActionStatus::Archived))
        });
    archived.close(context)?;
    results
}

pub(crate) fn fail_messages(
    context: &Context,
    agent: &AgentName,
    handles: &[&str],
    reason: &str,
) -> Result<Vec<Result<ActionResult>>> {
    apply_action(context, agent, handles, Authority::Claimant, &mut |handle, file| {
        let location = get_location(file);
        check_received(handle, location)?;
        match location.state {
            State::Failed => Ok(Some(ActionStatus::AlreadyFailed)),
            State::Archive => Err(wrong_state_error(handle, "is already archived")),
            _ => {
                let is_pending = location.active_claim(context.now()).is_none();
                let code = match file {
                    Ok(stored) if is_pending && stored.is_expired(context.now()) => {
                        FailureCode::Expired
                    }
                    _ => FailureCode::ProcessingError,
                };
                Ok(fail_location(context, location, code, reason, None)?
                    .map(|_| ActionStatus::Failed))
            }
        }
    })
}

/// `done`: sends the result of a message, and archives it. `handle` can also be a task id.
pub(crate) fn finish_message(
    context: &Context,
    agent: &AgentName,
    handle: &str,
    text: Option<&str>,
    attachments: &[AttachmentFile],
) -> Result<ActionResult> {
    let (mut board, mut archived) = (TaskBoard::new(context), ArchiveBatch::default());
    let finish = |board: &mut TaskBoard, archived: &mut ArchiveBatch, handle: &str| {
        let mut results =
            apply_action(context, agent, &[handle], Authority::Worker, &mut |handle, file| {
                let stored = file.as_ref().map_err(|unreadable| unreadable.problem.clone())?;
                let is_done = !apply_cancellations(context, board, agent, stored)?
                    && send_result(
                        context,
                        board,
                        agent,
                        handle,
                        stored,
                        (text, attachments),
                        archived,
                    )?;
                Ok(is_done.then_some(ActionStatus::Done))
            })?;
        results.remove(0)
    };
    let result = match finish(&mut board, &mut archived, handle) {
        Err(unknown @ Error::UnknownHandle(_)) => {
            let is_own = |it: &&StoredMessage| {
                !it.location.state.is_outgoing()
                    && it.location.worker().as_ref().unwrap_or(it.location.agent()) == agent
            };
            let id = find_assignments(&mut board, handle)?
                .iter()
                .rfind(is_own)
                .map(StoredMessage::handle);
            finish(&mut board, &mut archived, &id.ok_or(unknown)?)
        }
        result => result,
    };
    archived.close(context)?;
    result
}

/// Returns false if the file has moved.
fn send_result(
    context: &Context,
    board: &mut TaskBoard,
    agent: &AgentName,
    handle: &str,
    stored: &StoredMessage,
    (text, attachments): (Option<&str>, &[AttachmentFile]),
    archived: &mut ArchiveBatch,
) -> Result<bool> {
    let StoredMessage { location, fingerprint, .. } = stored;
    let is_task = stored.message.assigned_task_id().is_some();
    let text = text.filter(|text| !text.trim().is_empty()).or((!is_task).then_some(DEFAULT_RESULT));
    let reply = stored.build_result(&context.root, text, false).ok_or(Error::NoRecipient)?;
    // A repeat derives the same id, and so finds the first result in `sent/`.
    let files = (!attachments.is_empty()).then(|| describe_files(attachments).to_string());
    let key =
        format!("done {fingerprint} {}{}", text.unwrap_or_default(), files.unwrap_or_default());
    let build_options = |key| SendOptions {
        from: Some(agent.clone()),
        key,
        attachments: attachments.to_vec(),
        ..SendOptions::default()
    };
    match location.state {
        State::Inbox | State::Claimed => {
            // A task can be completed again after `retry`, so the board recognises its repeats.
            let text = &render_reply(context, reply, &build_options((!is_task).then_some(key)))?;
            store_files(context, attachments)?;
            let result = PendingResult { fingerprint: *fingerprint, text };
            complete_with_result(context, location, Some(result), archived)
        }
        State::Archive | State::Cancelled => {
            let row = board.read_row(stored)?.map(|row| (row.status, row.updated));
            if matches!(row, Some((Status::Completed, _)))
                && let Some(result) = find_equal_result(board, &reply.message, attachments)?
            {
                // The process that sent it may have been killed before its sync.
                transition::sync_published(&result)?;
                return Ok(true);
            }
            let is_cancelled = matches!(row, Some((Status::Cancelled, _)));
            let version = row.filter(|_| !is_cancelled).map_or_default(|it| it.1.to_string());
            send_drafts(context, &[reply], &build_options(Some(key + &version)), OnConflict::Send)?;
            check_received(handle, location)?;
            if is_cancelled { Err(Error::Cancelled(handle.to_owned())) } else { Ok(true) }
        }
        State::Deferred => Err(wrong_state_error(handle, "is deferred")),
        State::Failed => {
            Err(wrong_state_error(handle, "has failed; `retry` makes it pending again"))
        }
        State::Outbox | State::Sent => Err(Error::UnknownHandle(handle.to_owned())),
    }
}

/// The file of the last completion of `result`'s task, if it has the same content and `files`.
fn find_equal_result(
    board: &mut TaskBoard,
    result: &Message,
    files: &[AttachmentFile],
) -> Result<Option<Location>> {
    let keys = result.task_id().iter().map(|id| TaskKey::of(id)).collect();
    let mut messages = board.read_messages(ListingScope::Root, &keys)?;
    messages.retain(|it| it.message.in_reply_to() == result.in_reply_to());
    let is_equal = |it: &StoredMessage| {
        it.message.content() == result.content()
            && it.message.attachments().is_ok_and(|attachments| {
                attachments.iter().eq(files.iter().map(AttachmentFile::attachment))
            })
    };
    Ok(messages.pop().filter(is_equal).map(|it| it.location))
}

/// Applies the cancellations of `stored` that no poll has found yet. Returns whether a file moved.
fn apply_cancellations(
    context: &Context,
    board: &mut TaskBoard,
    agent: &AgentName,
    stored: &StoredMessage,
) -> Result<bool> {
    if !matches!(stored.location.state, State::Inbox | State::Claimed) {
        return Ok(false);
    }
    let sender = stored.message.sender().parse().ok().map(|it| context.root.mailbox_unchecked(it));
    let mut directories = Vec::from_iter(sender.map(|sender| (sender, State::Outbox)));
    directories.extend(
        [stored.location.mailbox()?.clone(), context.root.mailbox(agent)?]
            .map(|it| (it, State::Inbox)),
    );
    directories.dedup();
    let requests = find_requests(context, board, &directories)?;
    apply_requests(context, board, &requests)
}

pub(crate) fn renew_lease(
    context: &Context,
    agent: &AgentName,
    handle: &str,
    lease: Duration,
) -> Result<ActionResult> {
    let (deadline, mut renewed) = (context.now().saturating_add(lease), handle.to_owned());
    let mut board = TaskBoard::new(context);
    let mut results =
        apply_action(context, agent, &[handle], Authority::Worker, &mut |handle, file| {
            let location = get_location(file);
            check_received(handle, location)?;
            let claim = location
                .claim()
                .filter(|claim| claim.kind == ClaimKind::Lease && claim.owner == *agent);
            let claim = claim.ok_or_else(|| wrong_state_error(handle, "is not leased to you"))?;
            if let Ok(stored) = file
                && apply_cancellations(context, &mut board, agent, stored)?
            {
                return Ok(None);
            }
            renewed = format_claim_handle(split_claim_handle(handle).0, claim.token);
            Ok(transition::claim_file(location, &Claim { deadline, ..claim })?
                .map(|_| ActionStatus::Renewed))
        })?;
    results.remove(0).map(|result| ActionResult {
        handle: renewed,
        until: Some(deadline),
        ..result
    })
}
