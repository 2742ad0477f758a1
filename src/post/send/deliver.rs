//! The delivery routine of `send`, `route`, `poll` and the relay.
//!
//! A file is complete and synced in `outbox/`, is linked into `sent/`, and is renamed into the
//! recipient's `inbox/` or other [`Destination`], which is then synced. That rename is the commit point.

use std::collections::VecDeque;

use super::destination::Destination;
use crate::message::Timestamp;
use crate::post::compact::record_arrivals;
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::receipt::{DeliveryStatus, Receipt};
use crate::post::scan::cache_sort_keys;
use crate::post::stored_message::StoredMessage;
use crate::store::cache::arrivals::Arrival;
use crate::store::transition::{self, SyncBatch};
use crate::store::{self, Error, Mailbox, State, TempFile};

/// A batch passes through the outbox in chunks of this size. An ext4 directory never shrinks and
/// every poll lists every outbox, so one large batch would slow all later polls.
const MAX_OUTBOX_FILES: usize = 200;

/// One message for one recipient.
#[derive(Debug)]
pub(crate) struct Delivery {
    pub id: String,
    pub sender: Mailbox,
    pub recipient: Mailbox,
    pub destination: Destination,
    /// The task that it assigns, if any.
    pub task_id: Option<String>,
    pub name: String,
    /// The file's mtime, which orders messages with equal timestamps.
    pub modified: Timestamp,
    pub state: DeliveryState,
    pub is_duplicate: bool,
}

#[derive(Debug)]
pub(crate) enum DeliveryState {
    /// The text that is still to be written.
    Unwritten(String),
    /// The name of the complete file in the outbox.
    Queued(String),
    Delivered,
    /// The index of the same message in the batch.
    DuplicateOf(usize),
}

impl Delivery {
    /// The delivery of `stored` as it is. Its file is `queued_name` in the outbox of `sender`.
    pub fn from_queued_file(
        context: &Context,
        stored: &StoredMessage,
        sender: &Mailbox,
        recipient: Mailbox,
        queued_name: String,
    ) -> Self {
        Self {
            id: stored.message.id().into_owned(),
            sender: sender.clone(),
            recipient,
            destination: Destination::choose(&stored.message, None, context.now()),
            task_id: stored.message.assigned_task_id().map(String::from),
            name: stored.delivery_name(),
            modified: stored.modified,
            state: DeliveryState::Queued(queued_name),
            is_duplicate: false,
        }
    }

    pub fn to_receipt(&self, batch: &[Delivery]) -> Receipt {
        let status = match self.state {
            DeliveryState::DuplicateOf(index) => batch[index].to_receipt(batch).status,
            DeliveryState::Unwritten(_) => DeliveryStatus::NotSent,
            DeliveryState::Queued(_) => DeliveryStatus::Queued,
            DeliveryState::Delivered => DeliveryStatus::Delivered,
        };
        let (sender, recipient) = (self.sender.name().clone(), self.recipient.name().clone());
        let (id, task_id, is_duplicate) =
            (self.id.clone(), self.task_id.clone(), self.is_duplicate);
        Receipt { id, sender, recipient, status, is_duplicate, task_id }
    }
}

/// New files in `sent/`. Recording them can start packing, so the caller releases its locks first.
#[derive(Debug, Default)]
#[must_use]
pub(crate) struct SentRecords(pub Vec<(Mailbox, Arrival)>);

/// The last step of a delivery or an import: syncing directories, updating caches, and packing.
#[derive(Default)]
pub(crate) struct PublishedFiles {
    directories: SyncBatch,
    inbox_files: Vec<(Mailbox, String)>,
    /// The files in `archive/` and `sent/`.
    packable_files: Vec<(State, Mailbox, String)>,
}

impl PublishedFiles {
    /// `name` is `None` if another process moved the file. That process may not have synced yet.
    pub fn add(&mut self, mailbox: &Mailbox, state: State, name: Option<String>) {
        // The directory of an earlier delivery can be missing: git does not keep an empty one.
        if name.is_some() || !matches!(store::stat(&mailbox.directory(state)), Ok(None)) {
            self.directories.add(mailbox.directory(state));
        }
        match (state, name) {
            (State::Inbox, Some(name)) => self.inbox_files.push((mailbox.clone(), name)),
            (State::Archive | State::Sent, Some(name)) => {
                self.packable_files.push((state, mailbox.clone(), name));
            }
            _ => {}
        }
    }

    pub fn finish(self, context: &Context, sync: bool) -> Result<(), Error> {
        let result = if sync { self.directories.sync() } else { Ok(()) };
        cache_sort_keys(context, self.inbox_files);
        for state in [State::Sent, State::Archive] {
            let files = self.packable_files.iter().filter(|file| file.0 == state);
            let arrivals = files.map(|(_, mailbox, name)| {
                (mailbox.clone(), Arrival::new(name, context.now(), None))
            });
            record_arrivals(context, state, arrivals.collect());
        }
        result
    }
}

/// Advances each delivery as far as possible, with shared syncs, and returns the first error.
///
/// The `state` of each delivery is accurate even after an error.
pub(crate) fn deliver_batch(
    context: &Context,
    deliveries: &mut [Delivery],
    sync: bool,
    sent_records: &mut SentRecords,
) -> Result<(), Error> {
    let (mut temp_files, mut first_error) = match write_temp_files(deliveries, sync) {
        Ok(temp_files) => (VecDeque::from(temp_files), None),
        Err(error) => (VecDeque::new(), Some(error)),
    };
    let mut published = PublishedFiles::default();
    for chunk in deliveries.chunks_mut(MAX_OUTBOX_FILES) {
        if let Err(error) = enqueue_files(chunk, &mut temp_files) {
            first_error.get_or_insert(error);
            temp_files.clear();
        }
        for delivery in chunk {
            let name =
                commit_delivery(delivery, context.now(), sent_records).unwrap_or_else(|error| {
                    first_error.get_or_insert(error);
                    None
                });
            match delivery.state {
                DeliveryState::Queued(_) => published.add(&delivery.sender, State::Outbox, None),
                DeliveryState::Delivered if !delivery.recipient.is_remote() => {
                    published.add(&delivery.recipient, delivery.destination.state(), name);
                }
                _ => {}
            }
        }
    }
    let result = published.finish(context, sync);
    first_error.map_or(result, Err)
}

/// Writes a temporary file for each unwritten delivery, in order.
fn write_temp_files(deliveries: &[Delivery], sync: bool) -> Result<Vec<TempFile>, Error> {
    let mut temp_files = Vec::new();
    for Delivery { sender, modified, state, .. } in deliveries {
        if let DeliveryState::Unwritten(text) = state {
            temp_files.push(sender.write_temp_file(text.as_bytes(), Some(*modified))?);
        }
    }
    if sync {
        transition::sync_temp_files(&temp_files)?;
    }
    Ok(temp_files)
}

/// Moves the file of each unwritten delivery into its outbox, until `temp_files` is empty.
fn enqueue_files(
    deliveries: &mut [Delivery],
    temp_files: &mut VecDeque<TempFile>,
) -> Result<(), Error> {
    for Delivery { sender, name, state, .. } in deliveries {
        if let DeliveryState::Unwritten(_) = state
            && let Some(file) = temp_files.pop_front()
        {
            *state =
                DeliveryState::Queued(transition::publish_file(file, sender, State::Outbox, name)?);
        }
    }
    Ok(())
}

/// Moves a queued file to its destination, and returns its name there. If the file is missing, another
/// process has delivered it.
fn commit_delivery(
    delivery: &mut Delivery,
    now: Timestamp,
    sent_records: &mut SentRecords,
) -> Result<Option<String>, Error> {
    let Delivery { sender, recipient, destination, name, state, .. } = delivery;
    let DeliveryState::Queued(outbox_name) = state else { return Ok(None) };
    if recipient.is_remote() {
        return Ok(None);
    }
    // The `sent/` of a remote sender is in its own root.
    if !sender.is_remote()
        && let Some(sent_name) = transition::link_into_sent(sender, outbox_name, name)?
    {
        sent_records.0.push((sender.clone(), Arrival::new(&sent_name, now, None)));
    }
    let source = sender.file_path(State::Outbox, outbox_name);
    let (target_state, name) = (destination.state(), destination.format_file_name(name));
    let delivered_name = transition::move_file(&source, recipient, target_state, &name)?;
    if delivered_name.is_none() && store::stat(&source)?.is_some() {
        return Err(Error::not_found(&recipient.directory(target_state)));
    }
    *state = DeliveryState::Delivered;
    Ok(delivered_name)
}
