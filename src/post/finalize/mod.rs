//! Moves a message to `archive/` or `failed/`, and notifies its sender.
//!
//! If a notification is due, the file is first renamed to record the outcome. Then the notification
//! is sent with an idempotency key, and the file is moved. Any process can finalize such a claim.

pub(crate) mod archive_batch;

use std::path::PathBuf;

use crate::format::truncate_chars;
use crate::message::{AgentName, Content, ErrorNotification, Message, Object, short_id};
use crate::post::context::Context;
use crate::post::draft::Draft;
use crate::post::error::{Error, ErrorKind, Result};
use crate::post::send::{OnConflict, SendOptions, send_drafts, send_prepared_reply};
use crate::post::stored_message::{StoredMessage, read_location};
use crate::store::cache::arrivals::Arrival;
use crate::store::dead_letter::{self, MAX_REASON_CHARS};
use crate::store::transition::PendingResult;
use crate::store::{
    self, ClaimKind, ClaimToken, DeadLetterReason, FailureCode, Location, State, file_name,
    transition,
};
use archive_batch::ArchiveBatch;

const MAX_SUBJECT_CHARS: usize = 100;

/// Archives the file at `location`, and sends an `ack` if `message` requests one.
///
/// Returns false if another process moved the file first.
pub(crate) fn complete_message(
    context: &Context,
    location: &Location,
    message: Option<&Message>,
    batch: &mut ArchiveBatch,
) -> Result<bool> {
    if !message.is_some_and(requests_ack) {
        return move_to_archive(context, location, batch);
    }
    complete_with_result(context, location, None, batch)
}

/// [`complete_message`], which also sends `result` if and only if it returns true.
pub(crate) fn complete_with_result(
    context: &Context,
    location: &Location,
    result: Option<PendingResult>,
    batch: &mut ArchiveBatch,
) -> Result<bool> {
    let on_conflict = choose_on_conflict(context, location);
    let Some(completing) = transition::begin_completion(location, result)? else {
        return Ok(false);
    };
    finalize_claim(context, &completing, on_conflict, batch)?;
    Ok(true)
}

/// Call it before recording the outcome of `location`: until then, nobody can send its notification.
fn choose_on_conflict(context: &Context, location: &Location) -> OnConflict {
    if location.is_finalizing() { OnConflict::Send } else { OnConflict::SendNew(context.now()) }
}

fn requests_ack(message: &Message) -> bool {
    message.ack_requested() && !message.is_automatic()
}

/// Moves the file at `location` to `failed/`, and sends an `error` to its sender.
///
/// Returns its path in `failed/`, or `None` if another process moved it first.
pub(crate) fn fail_location(
    context: &Context,
    location: &Location,
    code: FailureCode,
    reason: &str,
    output: Option<&str>,
) -> Result<Option<PathBuf>> {
    let reason = DeadLetterReason {
        code,
        reason: truncate_chars(reason, MAX_REASON_CHARS),
        time: context.now().format_rfc3339(),
        attempts: location.attempts(),
        undelivered: location.state == State::Outbox,
        output: output.map(str::to_owned),
    };
    let on_conflict = choose_on_conflict(context, location);
    let Some(failing) = transition::begin_failure(location, &reason)? else { return Ok(None) };
    let path = finalize_claim(context, &failing, on_conflict, &mut ArchiveBatch::default())?;
    Ok(path.or(Some(location.mailbox()?.file_path(State::Failed, &failing.format_final_name()))))
}

/// Applies the outcome in the name of `location`. Returns the new path if that is in `failed/`.
fn finalize_claim(
    context: &Context,
    location: &Location,
    on_conflict: OnConflict,
    batch: &mut ArchiveBatch,
) -> Result<Option<PathBuf>> {
    let Some(claim) = location.claim() else { return Ok(None) };
    let Some(result) = read_location(context, location.clone())? else { return Ok(None) };
    if claim.kind == ClaimKind::Failing {
        return finalize_failure(context, location, result.as_ref().ok(), claim.token, on_conflict);
    }
    if let Ok(stored) = &result {
        let result_name = file_name::for_result(claim.token, stored.fingerprint);
        send_prepared_reply(context, location.mailbox()?, &result_name)?;
        if requests_ack(&stored.message) {
            let ack = stored.reply(Message::from(Content::Ack {}).with("automatic", true));
            send_claim_notification(context, location, ack, claim.token, on_conflict)?;
        }
    }
    move_to_archive(context, location, batch).map(|_| None)
}

pub(crate) fn finalize_claim_and_sync(context: &Context, location: &Location) -> Result<()> {
    let mut batch = ArchiveBatch::default();
    finalize_claim(context, location, OnConflict::Send, &mut batch)?;
    batch.close(context)
}

fn move_to_archive(
    context: &Context,
    location: &Location,
    batch: &mut ArchiveBatch,
) -> Result<bool> {
    let mailbox = location.mailbox()?;
    let name = transition::move_file(
        &location.path(),
        mailbox,
        State::Archive,
        &location.format_final_name(),
    )?;
    let Some(name) = name else { return Ok(false) };
    let token = location.claim().map(|claim| claim.token);
    batch.push(mailbox, Arrival::new(&name, context.now(), token));
    Ok(true)
}

fn finalize_failure(
    context: &Context,
    location: &Location,
    stored: Option<&StoredMessage>,
    token: ClaimToken,
    on_conflict: OnConflict,
) -> Result<Option<PathBuf>> {
    let mailbox = location.mailbox()?;
    let name = dead_letter::find_free_name(mailbox, &location.format_final_name(), token)?;
    let reason = match dead_letter::read_reason(&dead_letter::pending_reason_path(mailbox, token))?
    {
        None => dead_letter::read_reason(&dead_letter::reason_path(mailbox, &name))?,
        reason => reason,
    };
    let reason = match reason {
        Some(reason) => reason,
        // Another process has finalized the claim since it was read.
        None if store::stat(&location.path())?.is_none() => return Ok(None),
        None => DeadLetterReason {
            reason: "the reason file is missing".to_owned(),
            ..DeadLetterReason::default()
        },
    };
    if let Some(notification) = build_error_notification(location, stored, &reason) {
        send_claim_notification(context, location, notification, token, on_conflict)?;
    }
    let Some(name) = transition::finish_failure(location, token, &name)? else { return Ok(None) };
    context.log_error(mailbox, &reason.code.to_string(), &name, &reason.reason);
    Ok(Some(mailbox.file_path(State::Failed, &name)))
}

/// Sends `notification` as the worker, and once, however many processes finalize the same claim.
fn send_claim_notification(
    context: &Context,
    location: &Location,
    notification: Draft,
    token: ClaimToken,
    on_conflict: OnConflict,
) -> Result<()> {
    // A process has one token, and can claim several messages with a name such as `x.json`.
    let parent_id = notification.message().in_reply_to().unwrap_or_default();
    let key = format!("notice {token} {} {parent_id}", location.file_name());
    let sender = match location.worker().filter(|worker| worker != location.agent()) {
        Some(worker) => match context.root.mailbox(&worker) {
            Err(error @ store::Error::Io { .. }) => return Err(error.into()),
            mailbox => mailbox.map_or_else(|_| location.agent().clone(), |_| worker),
        },
        None => location.agent().clone(),
    };
    send_notification(context, location, sender, notification, key, on_conflict)
}

/// Sends a notification about the file at `location`. It fails only if a later call could succeed;
/// any other error is logged.
pub(crate) fn send_notification(
    context: &Context,
    location: &Location,
    sender: AgentName,
    notification: Draft,
    key: String,
    on_conflict: OnConflict,
) -> Result<()> {
    let options = SendOptions { from: Some(sender), key: Some(key), ..SendOptions::default() };
    match send_drafts(context, &[notification], &options, on_conflict) {
        // After a conflict, another process has sent its own version.
        Ok(_) | Err(Error::Conflict(_)) => {}
        Err(error) if error.is_stored() => {}
        Err(error) if is_transient(&error) => return Err(error),
        Err(error) => {
            let (name, reason) = (location.file_name(), error.to_string());
            context.log_error(location.mailbox()?, "UNDELIVERABLE_NOTICE", name, &reason);
        }
    }
    Ok(())
}

/// Whether a later send could succeed. A permission error is permanent.
fn is_transient(error: &Error) -> bool {
    error.kind() == ErrorKind::Io
        && !matches!(error, Error::Store(cause) if cause.is_permission_denied())
}

/// Returns `None` if the sender is unknown or the failed message was automatic.
fn build_error_notification(
    location: &Location,
    stored: Option<&StoredMessage>,
    reason: &DeadLetterReason,
) -> Option<Draft> {
    let subject = match stored {
        Some(stored) if !reason.undelivered => short_id(&stored.message.id()).to_owned(),
        // The writer of an outbox file identifies it by its file name.
        _ => location.file_name().to_owned(),
    };
    let subject = truncate_chars(&subject, MAX_SUBJECT_CHARS);
    let content = Content::Error(ErrorNotification {
        error_code: reason.code.to_string(),
        message: dead_letter::format_notification_text(&subject, &reason.reason),
        context: reason.output.as_ref().map(|output| Object::new().with("output", output)),
    });
    let mut message = Message::from(content).with("automatic", true);
    if reason.undelivered {
        // The file came from this mailbox, whichever sender it names.
        message.set("recipient", location.agent().as_str());
    }
    match stored {
        Some(stored) => (!stored.message.is_automatic()).then(|| stored.reply(message)),
        None => reason.undelivered.then(|| message.into()),
    }
}
