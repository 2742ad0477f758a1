//! Decides which mailbox and which of its directories a message is delivered into.

use crate::message::{Message, Timestamp, short_id};
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::scan::find_received;
use crate::store::{Mailbox, State, file_name};

/// The directory of the recipient that a message is delivered into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    Inbox,
    /// With its due time, unless it has dependencies.
    Deferred(Option<Timestamp>),
    Archive,
}

impl Destination {
    /// `not_before` overrides the message's own field.
    pub fn choose(message: &Message, not_before: Option<Timestamp>, now: Timestamp) -> Self {
        match not_before.or(message.not_before().ok().flatten()) {
            _ if message.is_record_only() => Self::Archive,
            // A poll of the recipient checks them, so one that completes meanwhile is not missed.
            _ if !message.depends_on().is_empty() => Self::Deferred(None),
            // A poll reads a file without a due time in its name, and so applies `replaces` at once.
            Some(due) if due > now && message.replaces().is_some() => Self::Deferred(None),
            Some(due) if due > now => Self::Deferred(Some(limit_due_time(message, due))),
            _ => Self::Inbox,
        }
    }

    pub fn state(self) -> State {
        match self {
            Self::Inbox => State::Inbox,
            Self::Deferred(_) => State::Deferred,
            Self::Archive => State::Archive,
        }
    }

    pub(super) fn format_file_name(self, name: &str) -> String {
        match self {
            Self::Deferred(Some(due)) => file_name::add_due_prefix(name, due),
            _ => name.to_owned(),
        }
    }
}

/// A message that expires before `due` must be looked at then, so that its sender is notified.
pub(crate) fn limit_due_time(message: &Message, due: Timestamp) -> Timestamp {
    message.expires_at().map_or(due, |expiry| expiry.min(due))
}

/// The worker that gets `message` in place of `mailbox`, if it is a reply to a job of that queue.
pub(crate) fn find_worker_for_reply(
    context: &Context,
    mailbox: &Mailbox,
    message: &Message,
) -> Result<Option<Mailbox>> {
    let Some(parent_id) = message.in_reply_to() else { return Ok(None) };
    let is_for_queue = message.assigned_task_id().is_some()
        || message.cancels_another()
        || message.is_record_only();
    if is_for_queue || mailbox.is_remote() || !mailbox.is_queue() {
        return Ok(None);
    }
    let Some(job) = find_received(context, mailbox, &parent_id)? else { return Ok(None) };
    match job.location.worker() {
        Some(worker) if worker == *mailbox.name() => Ok(None),
        Some(worker) => Ok(Some(context.root.mailbox(&worker)?)),
        None if State::OPEN.contains(&job.location.state) && !message.is_automatic() => {
            Err(Error::Unclaimed(short_id(&parent_id).to_owned()))
        }
        None => Ok(None),
    }
}
