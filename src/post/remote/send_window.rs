//! Flow control for the messages from one sender to one remote agent.
//!
//! Each route has its own window, so an offline recipient blocks no other.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use foldhash::HashMap;

use super::wire::{ChunkRequest, DeliveryId};
use crate::message::{Priority, Timestamp};
use crate::post::stored_message::StoredMessage;

/// A message without an ack is retransmitted after this time.
const ACK_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_IN_FLIGHT_MESSAGES: usize = 1024;
const MAX_IN_FLIGHT_BYTES: usize = 8 << 20;

/// An outbox file. The order of the fields defines the sending order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct QueuedFile {
    priority: Reverse<Priority>,
    time: Timestamp,
    modified: Timestamp,
    pub name: Box<str>,
}

/// A file that awaits its ack.
#[derive(Debug)]
pub(super) struct InFlight {
    pub file: QueuedFile,
    /// Its name in `sent/`.
    pub sent_name: String,
    pub byte_count: usize,
    pub sent_at: Timestamp,
    /// The chunk that accompanies each transmission.
    pub chunk_request: Option<ChunkRequest>,
}

#[derive(Debug, Default)]
pub(super) struct SendWindow {
    queue: BTreeSet<QueuedFile>,
    in_flight: HashMap<DeliveryId, InFlight>,
    bytes_in_flight: usize,
    /// The files to retransmit, and whether each is overdue. They stay in flight, so a late ack counts.
    retransmissions: BTreeMap<QueuedFile, (DeliveryId, bool)>,
}

impl SendWindow {
    pub fn enqueue_message(&mut self, stored: &StoredMessage) {
        self.queue.insert(QueuedFile {
            priority: Reverse(stored.message.priority()),
            time: stored.time,
            modified: stored.modified,
            name: stored.location.name.as_str().into(),
        });
    }

    /// The next file: a retransmission, or else a new one if the window has capacity.
    pub fn peek_next(&self) -> Option<&QueuedFile> {
        let has_capacity = self.in_flight.len() < MAX_IN_FLIGHT_MESSAGES
            && self.bytes_in_flight < MAX_IN_FLIGHT_BYTES;
        self.retransmissions.keys().next().or(self.queue.first().filter(|_| has_capacity))
    }

    /// Removes the next file, and returns it with whether it is overdue, and its requested chunk.
    pub fn pop_next(&mut self) -> Option<(QueuedFile, bool, Option<ChunkRequest>)> {
        if let Some((file, (delivery_id, is_overdue))) = self.retransmissions.pop_first() {
            let chunk_request = self.remove_in_flight(delivery_id).and_then(|it| it.chunk_request);
            return Some((file, is_overdue, chunk_request));
        }
        self.peek_next()?;
        Some((self.queue.pop_first()?, false, None))
    }

    /// Requeues a message with the chunk of `request`. A repeated request waits for the timeout, since
    /// answering each would duplicate every later chunk too.
    pub fn requeue_with_chunk(&mut self, delivery_id: DeliveryId, request: ChunkRequest) {
        if let Some(in_flight) = self.in_flight.get_mut(&delivery_id)
            && in_flight.chunk_request.replace(request) != Some(request)
        {
            self.retransmissions.insert(in_flight.file.clone(), (delivery_id, false));
        }
    }

    pub fn mark_in_flight(&mut self, delivery_id: DeliveryId, in_flight: InFlight) {
        self.bytes_in_flight += in_flight.byte_count;
        self.in_flight.insert(delivery_id, in_flight);
    }

    pub fn remove_in_flight(&mut self, delivery_id: DeliveryId) -> Option<InFlight> {
        let in_flight = self.in_flight.remove(&delivery_id)?;
        self.bytes_in_flight -= in_flight.byte_count;
        self.retransmissions.remove(&in_flight.file);
        Some(in_flight)
    }

    /// Requeues the files whose ack has timed out, also if the clock was set back.
    pub fn requeue_timed_out(&mut self, now: Timestamp) {
        let has_timed_out = |sent_at: Timestamp| {
            now.duration_since(sent_at).max(sent_at.duration_since(now)) >= ACK_TIMEOUT
        };
        for (delivery_id, in_flight) in
            self.in_flight.iter().filter(|(_, in_flight)| has_timed_out(in_flight.sent_at))
        {
            self.retransmissions.entry(in_flight.file.clone()).or_insert((*delivery_id, true));
        }
    }

    pub fn requeue_all(&mut self) {
        for (delivery_id, in_flight) in &self.in_flight {
            self.retransmissions.insert(in_flight.file.clone(), (*delivery_id, false));
        }
    }
}
