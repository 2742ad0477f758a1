//! Finds the outbox messages for remote agents, yields them for transmission and applies their acks.

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashSet;

use super::chunks::{get_max_chunk_bytes, read_chunk};
use super::send_window::{InFlight, QueuedFile, SendWindow};
use super::wire::{DeliveryAck, DeliveryId, RelayMessage, Route};
use crate::format::SourceText;
use crate::message::AgentName;
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::finalize::fail_location;
use crate::post::route::{
    OutboxStager, is_for_remote, read_outbox, route_for_remote_agents, watch_outboxes,
};
use crate::post::scan::load_messages;
use crate::post::send::find_remote_recipient;
use crate::post::stored_message::{StoredMessage, decode_message};
use crate::post::warning::Warning;
use crate::store::cache::arrivals::{Arrival, ArrivalLog};
use crate::store::{
    DirectoryWatcher, FailureCode, FileContents, Location, LockKind, Mailbox, State, file_name,
    transition,
};

/// The limits of one [`OutboundSpool::take_batch`].
const MAX_BATCH_MESSAGES: usize = 256;
const MAX_BATCH_BYTES: usize = 4 << 20;

/// The sending side of a root. It contains the names of queued files, not their contents.
#[derive(Debug)]
pub struct OutboundSpool {
    context: Context,
    outboxes: BTreeMap<AgentName, Outbox>,
}

#[derive(Debug)]
struct Outbox {
    mailbox: Mailbox,
    /// The files that are in a window. The next scan finds a file that is removed from here.
    known_names: HashSet<Box<str>>,
    windows: BTreeMap<AgentName, SendWindow>,
}

/// Watches every outbox for changes.
#[derive(Debug)]
pub struct OutboxWatcher {
    context: Context,
    watcher: DirectoryWatcher,
}

impl OutboxWatcher {
    pub(in crate::post) fn new(context: &Context) -> Self {
        Self { context: context.clone(), watcher: DirectoryWatcher::new() }
    }

    /// Sleeps until an outbox may have changed, or for `timeout`.
    pub fn wait(&mut self, timeout: Duration) {
        // A root that cannot be listed is reported by the scan that follows.
        let _ = watch_outboxes(&self.context, &mut self.watcher);
        self.watcher.sleep(timeout);
    }
}

impl OutboundSpool {
    pub(in crate::post) fn new(context: &Context) -> Self {
        Self { context: context.clone(), outboxes: BTreeMap::new() }
    }

    /// Queues the new messages in the outboxes. Text files and group messages are routed first.
    pub fn scan(&mut self) -> Result<Vec<Warning>> {
        let (mut warnings, mut needs_routing) = (Vec::new(), false);
        for mailbox in self.context.root.list_candidate_mailboxes()? {
            let outbox = self.outboxes.entry(mailbox.name().clone());
            match outbox.or_insert_with(|| Outbox::new(mailbox)).scan(&self.context) {
                Ok(has_unrouted_files) => needs_routing |= has_unrouted_files,
                Err(error) => warnings.push(error.into()),
            }
        }
        if needs_routing {
            // The next scan finds the outbox files that routing writes.
            warnings.extend(route_for_remote_agents(&self.context)?);
        }
        Ok(warnings)
    }

    /// Returns the next messages to transmit, urgent ones first; none while every window is full.
    ///
    /// A message without an ack is returned again after 20 seconds.
    pub fn take_batch(&mut self) -> Vec<RelayMessage> {
        let now = self.context.now();
        self.windows_mut().for_each(|window| window.requeue_timed_out(now));
        let (mut messages, mut byte_count) = (Vec::new(), 0);
        for route in self.list_ready_routes() {
            let Some(outbox) = self.outboxes.get_mut(&route.sender) else { continue };
            while messages.len() < MAX_BATCH_MESSAGES
                && byte_count < MAX_BATCH_BYTES
                && let Some(message) = outbox.take_message(&self.context, &route)
            {
                byte_count += message.bytes.len();
                byte_count += message.chunk.as_ref().map_or(0, |chunk| chunk.bytes.len());
                messages.push(message);
            }
        }
        messages
    }

    /// Lists the routes that can transmit a message, ordered by that message.
    fn list_ready_routes(&self) -> Vec<Route> {
        let mut ready = Vec::new();
        for (sender, outbox) in &self.outboxes {
            for (recipient, window) in &outbox.windows {
                let route = || Route { sender: sender.clone(), recipient: recipient.clone() };
                ready.extend(window.peek_next().map(|file| (file, route())));
            }
        }
        ready.sort();
        ready.into_iter().map(|(_, route)| route).collect()
    }

    /// Requeues every unacknowledged message immediately, since the transport may have lost it.
    pub fn requeue_unacked(&mut self) {
        self.windows_mut().for_each(SendWindow::requeue_all);
    }

    fn windows_mut(&mut self) -> impl Iterator<Item = &mut SendWindow> {
        self.outboxes.values_mut().flat_map(|outbox| outbox.windows.values_mut())
    }

    /// Moves delivered messages to `sent/`, and rejected ones to `failed/` with an `error` to the sender.
    ///
    /// An ack is ignored unless its message is in flight on `route`. This does not compact `sent/`;
    /// [`Post::compact_sent_batch`](crate::post::Post::compact_sent_batch) does.
    pub fn apply_acks(&mut self, route: &Route, acks: &[DeliveryAck]) -> Vec<Warning> {
        let Some(outbox) = self.outboxes.get_mut(&route.sender) else { return Vec::new() };
        let Some(window) = outbox.windows.get_mut(&route.recipient) else { return Vec::new() };
        let (context, mailbox) = (&self.context, &outbox.mailbox);
        let (mut arrivals, mut warnings) = (Vec::new(), Vec::new());
        for DeliveryAck { delivery_id, rejection_reason, chunk_request } in acks {
            if let Some(request) = chunk_request {
                window.requeue_with_chunk(*delivery_id, *request);
                continue;
            }
            let Some(InFlight { file, sent_name, .. }) = window.remove_in_flight(*delivery_id)
            else {
                continue;
            };
            outbox.known_names.remove(&file.name);
            let location = Location::new(mailbox, State::Outbox, file.name);
            if let Some(reason) = rejection_reason {
                warnings.extend(dead_letter_file(context, &location, &route.recipient, reason));
                continue;
            }
            // No sync: if a power loss undoes the move, the remote root drops the duplicate.
            match transition::move_file(&location.path(), mailbox, State::Sent, &sent_name) {
                Ok(name) => {
                    arrivals.extend(name.map(|name| Arrival::new(&name, context.now(), None)))
                }
                Err(error) => warnings.push(error.into()),
            }
        }
        ArrivalLog::append(mailbox, State::Sent, &arrivals);
        warnings
    }
}

fn dead_letter_file(
    context: &Context,
    location: &Location,
    recipient: &AgentName,
    reason: &str,
) -> Option<Warning> {
    let reason = format!("it cannot be delivered to {recipient}: {reason}");
    match fail_location(context, location, FailureCode::InvalidMessage, &reason, None) {
        Ok(path) => path.map(|path| Warning::DeadLettered { path, reason, is_message: true }),
        Err(error) => Some(error.into()),
    }
}

impl Outbox {
    fn new(mailbox: Mailbox) -> Self {
        Self { mailbox, known_names: HashSet::default(), windows: BTreeMap::new() }
    }

    /// Adds new messages to their windows. Returns whether another file needs routing first.
    fn scan(&mut self, context: &Context) -> Result<bool> {
        let mut entries = self.mailbox.list(State::Outbox)?;
        entries.retain(|entry| !self.known_names.contains(entry.name.as_str()));
        let (mut external_files, mut needs_routing) = (Vec::new(), false);
        let mailbox = self.mailbox.clone();
        for stored in read_outbox(context, &mailbox, entries)?.flatten() {
            match find_remote_recipient(context, &stored) {
                Some(recipient) if file_name::is_generated(&stored.location.name) => {
                    self.enqueue_message(recipient, &stored)
                }
                Some(_) => external_files.push(stored.location),
                None => needs_routing |= is_for_remote(context, &stored),
            }
        }
        let in_outbox = |name| Location::new(&mailbox, State::Outbox, name);
        let staged: Vec<Location> =
            self.stage_files(context, &external_files)?.into_iter().map(in_outbox).collect();
        for stored in staged.iter().flat_map(|location| load_messages(context, [location])) {
            if let Some(recipient) = find_remote_recipient(context, &stored) {
                self.enqueue_message(recipient, &stored);
            }
        }
        Ok(needs_routing)
    }

    /// Renames `files` to unique names, durably, because a delivery id depends on the name.
    fn stage_files(&self, context: &Context, files: &[Location]) -> Result<Vec<String>> {
        if files.is_empty() {
            return Ok(Vec::new());
        }
        let _lock = self.mailbox.lock(LockKind::Sending)?;
        let (stager, mut staged) = (OutboxStager::load(&self.mailbox)?, Vec::new());
        for stored in files.iter().flat_map(|location| load_messages(context, [location])) {
            staged.extend(stager.stage_file(&stored)?);
        }
        transition::sync_directory(&self.mailbox, State::Outbox)?;
        Ok(staged)
    }

    fn enqueue_message(&mut self, recipient: &AgentName, stored: &StoredMessage) {
        self.known_names.insert(stored.location.name.as_str().into());
        self.windows.entry(recipient.clone()).or_default().enqueue_message(stored);
    }

    fn take_message(&mut self, context: &Context, route: &Route) -> Option<RelayMessage> {
        let window = self.windows.get_mut(&route.recipient)?;
        loop {
            let (file, is_overdue, chunk_request) = window.pop_next()?;
            let Some((message, stored)) = read_relay_message(context, &self.mailbox, route, &file)
            else {
                self.known_names.remove(&file.name);
                continue;
            };
            let chunk = chunk_request.and_then(|it| read_chunk(context, &stored.message, it));
            let byte_count = message.bytes.len() + get_max_chunk_bytes(&stored.message);
            let (sent_name, sent_at) = (stored.delivery_name(), context.now());
            let in_flight = InFlight { file, sent_name, byte_count, sent_at, chunk_request };
            window.mark_in_flight(message.delivery_id, in_flight);
            return Some(RelayMessage { is_overdue, chunk, ..message });
        }
    }
}

/// Returns the message in `file`, encoded and parsed, or `None` if it is no longer for `route`.
fn read_relay_message(
    context: &Context,
    mailbox: &Mailbox,
    route: &Route,
    file: &QueuedFile,
) -> Option<(RelayMessage, StoredMessage)> {
    let FileContents { bytes, modified } = mailbox.read_file(State::Outbox, &file.name).ok()??;
    let (bytes, location) = (bytes?, Location::new(mailbox, State::Outbox, file.name.clone()));
    let stored = decode_message(context, location, Some(&bytes), modified).ok()?;
    find_remote_recipient(context, &stored).filter(|recipient| **recipient == route.recipient)?;
    let message = RelayMessage {
        route: route.clone(),
        delivery_id: DeliveryId::new(&file.name, &bytes, stored.time),
        modified,
        is_overdue: false,
        bytes: SourceText::decode(&bytes).text.into_owned().into_bytes(),
        chunk: None,
    };
    Some((message, stored))
}
