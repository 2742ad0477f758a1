//! Converts an imported message into a valid file for one mailbox, and writes it.

use std::time::Duration;

use super::dedup::ContentHash;
use super::options::ImportOptions;
use super::recipients::ResolvedMessage;
use crate::format::{Defaults, Format, InputKind, Position, Problem, convert_for_delivery};
use crate::message::{Message, Timestamp, id};
use crate::post::context::Context;
use crate::post::draft::append_newline;
use crate::post::error::Result;
use crate::post::parallel::{PARALLEL_THRESHOLD, map_parallel};
use crate::post::send::PublishedFiles;
use crate::store::{
    Claim, ClaimKind, ClaimToken, DeadLetterReason, Mailbox, State, file_name, transition,
};

/// A message as it is to be stored.
pub(super) struct PreparedMessage {
    pub mailbox: Mailbox,
    pub content_hash: ContentHash,
    pub is_repaired: bool,
    state: State,
    failure: Option<Box<DeadLetterReason>>,
    name: String,
    text: String,
    modified: Timestamp,
}

impl PreparedMessage {
    /// Fails if no valid message results: it is too large, or violates a custom schema.
    pub fn new(
        resolved: &ResolvedMessage,
        mailbox: Mailbox,
        context: &Context,
        options: &ImportOptions,
    ) -> Result<Self, Problem> {
        let extracted = &resolved.extracted;
        let message = rewrite_addresses(resolved, &mailbox, options);
        let source_format = match extracted.format {
            format if format.is_json() => format,
            // Replies refer to the id in a front matter, and an envelope allows only a UUID.
            _ if !message.id().is_empty() && id::parse(&message.id()).is_none() => Format::Mailbox,
            _ => Format::Envelope,
        };
        let configured = context.root.resolve_format(mailbox.name());
        let target_format = configured.filter(|_| !resolved.is_outgoing).unwrap_or(source_format);
        let text = if extracted.is_valid
            && target_format == extracted.format
            && message == extracted.message
        {
            extracted.text.clone()
        } else {
            let defaults = build_defaults(resolved, &mailbox);
            append_newline(
                convert_for_delivery(
                    &extracted.text,
                    extracted.format,
                    &message,
                    target_format,
                    &defaults,
                )?
                .text,
            )?
        };

        let parsed = context.reader(InputKind::Json).read(text.as_str().into());
        if let Some(problem) = parsed.problems.into_iter().find(Problem::is_error) {
            return Err(problem);
        }
        let stored = parsed.message.unwrap_or_default();
        let mut name =
            file_name::for_message(stored.timestamp().unwrap_or(resolved.modified), &stored.id());
        if resolved.state == State::Claimed {
            // Its worker is in another root, so the next attempt can begin at once.
            let (kind, token, owner) =
                (ClaimKind::Backoff, ClaimToken::random(), mailbox.name().clone());
            let claim =
                Claim { kind, token, deadline: context.now(), attempts: resolved.attempts, owner };
            name = claim.format_file_name(&name);
        } else if let (State::Deferred, Some(due)) = (resolved.state, resolved.due_time) {
            name = file_name::add_due_prefix(&name, due);
        } else if let (State::Archive | State::Failed | State::Cancelled, Some(worker)) =
            (resolved.state, &resolved.worker)
        {
            let worker = options.find_renamed_agent(worker.as_str()).unwrap_or(worker);
            name = file_name::add_worker_prefix(&name, worker);
        }
        Ok(Self {
            mailbox,
            content_hash: ContentHash::new(&stored, extracted.message.timestamp().is_some()),
            is_repaired: !extracted.is_valid,
            state: resolved.state,
            failure: resolved.failure.clone(),
            name,
            text,
            modified: resolved.modified,
        })
    }
}

/// Applies the renamed agents, and reduces a list of recipients to the owner of `mailbox`.
fn rewrite_addresses(
    resolved: &ResolvedMessage,
    mailbox: &Mailbox,
    options: &ImportOptions,
) -> Message {
    let (original, mut message) = (&resolved.extracted.message, resolved.extracted.message.clone());
    if let Some(sender) = options.find_renamed_agent(&original.sender()) {
        message.set("sender", sender.as_str());
    }
    if resolved.extracted.format == Format::Legacy && !original.id().is_empty() {
        // It keeps its thread, even if the recipient's format requires another id.
        message.set_if_missing("thread_id", || original.thread_id().into_owned());
    }
    let recipient = original.recipient();
    let mailbox_owner = (recipient.contains(',') && !resolved.is_outgoing).then(|| mailbox.name());
    if let Some(recipient) = mailbox_owner.or(options.find_renamed_agent(&recipient)) {
        message.set("recipient", recipient.as_str());
    }
    message
}

fn build_defaults(resolved: &ResolvedMessage, mailbox: &Mailbox) -> Defaults {
    let mut seed = mailbox.name().as_str().to_lowercase();
    // Equal messages without a timestamp are distinguished by their source position.
    if resolved.extracted.message.timestamp().is_none() {
        let real_path = resolved.path.canonicalize().unwrap_or_default();
        let file = real_path.file_name().unwrap_or_default().display();
        let Position { line, column } = resolved.extracted.start;
        seed = format!("{seed} {file}:{line}:{column}");
    }
    let recipient = (!resolved.is_outgoing).then(|| mailbox.name().clone());
    Defaults { seed, time: resolved.modified, sender: resolved.sender.clone(), recipient }
}

/// Writes `messages` durably. `first_index` is the number of earlier messages in this import.
pub(super) fn write_messages(
    context: &Context,
    messages: &[PreparedMessage],
    first_index: usize,
) -> Result<()> {
    let write_temp_file = |(message, index): (&PreparedMessage, u64)| {
        // A nanosecond apart, so that the messages of one source file keep their order.
        let modified = message.modified.saturating_add(Duration::from_nanos(index));
        message.mailbox.write_temp_file(message.text.as_bytes(), Some(modified))
    };
    let indexed = messages.iter().zip(first_index as u64..).collect();
    let results = map_parallel(indexed, 16 * PARALLEL_THRESHOLD, write_temp_file);
    let temp_files: Vec<_> = results.into_iter().collect::<Result<_, _>>()?;
    transition::sync_temp_files(&temp_files)?;

    let mut published = PublishedFiles::default();
    for (PreparedMessage { mailbox, state, failure, name, .. }, file) in
        messages.iter().zip(temp_files)
    {
        let name = match failure {
            Some(reason) => &transition::publish_reason(mailbox, name, reason)?,
            None => name,
        };
        let name = transition::publish_file(file, mailbox, *state, name)?;
        published.add(mailbox, *state, Some(name));
    }
    Ok(published.finish(context, true)?)
}
