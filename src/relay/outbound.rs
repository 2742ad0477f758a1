//! Publishes the messages in the outboxes to the stream.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use agentpost::internal::{DeliveryAck, OutboundSpool, RelayMessage, Route};
use anyhow::Result;
use tracing::{debug, warn};
use uuid::Uuid;

use super::broker::Broker;
use super::log::WarningLog;
use super::spools::Spools;
use super::wire;

/// A scan lists every queued file. Delaying the next scan by this multiple of its duration keeps
/// the total cost of a backlog linear.
const SCAN_DELAY_FACTOR: u32 = 8;
const MAX_SCAN_DELAY: Duration = Duration::from_secs(1);
/// A scan that takes less than this causes no delay.
const FAST_SCAN_DURATION: Duration = Duration::from_millis(2);
/// With smaller chunks, a transfer would take too many round trips.
const MIN_CHUNK_BYTES: usize = 16 << 10;

pub struct Outbound<'a> {
    broker: &'a Broker,
    spools: &'a Spools,
    connection_id: Uuid,
    next_scan: Instant,
    warnings: WarningLog,
    /// The routes whose last message timed out without an ack.
    unresponsive_routes: BTreeSet<Route>,
}

impl<'a> Outbound<'a> {
    /// Publishes the queued messages, including those that an earlier connection published.
    pub async fn start(broker: &'a Broker, spools: &'a Spools) -> Result<Self> {
        let mut outbound = Self {
            broker,
            spools,
            connection_id: Uuid::new_v4(),
            next_scan: Instant::now(),
            warnings: WarningLog::default(),
            unresponsive_routes: BTreeSet::new(),
        };
        spools.outbound.run(OutboundSpool::requeue_unacked).await?;
        outbound.scan_outboxes().await?;
        outbound.publish_pending().await?;
        Ok(outbound)
    }

    pub async fn run(mut self) -> Result<!> {
        let mut is_scan_deferred = false;
        loop {
            let notified = self.spools.wake.notified();
            if is_scan_deferred {
                let _ = tokio::time::timeout_at(self.next_scan.into(), notified).await;
            } else {
                notified.await;
            }
            is_scan_deferred = Instant::now() < self.next_scan;
            if !is_scan_deferred {
                self.scan_outboxes().await?;
            }
            self.publish_pending().await?;
        }
    }

    async fn scan_outboxes(&mut self) -> Result<()> {
        let timed_scan = |spool: &mut OutboundSpool| {
            let start = Instant::now();
            (spool.scan().unwrap_or_else(|error| vec![error.into()]), start.elapsed())
        };
        let (warnings, duration) = self.spools.outbound.run(timed_scan).await?;
        self.warnings.log(warnings);
        let delay = duration.saturating_sub(FAST_SCAN_DURATION) * SCAN_DELAY_FACTOR;
        self.next_scan = Instant::now() + delay.min(MAX_SCAN_DELAY);
        Ok(())
    }

    async fn publish_pending(&mut self) -> Result<()> {
        loop {
            let mut messages = self.spools.outbound.run(OutboundSpool::take_batch).await?;
            if messages.is_empty() {
                return Ok(());
            }
            let max_bytes = self.broker.max_message_bytes();
            let oversized =
                Vec::from_iter(messages.extract_if(.., |it| !fit_payload(it, max_bytes)));
            messages.iter().for_each(|message| self.warn_if_unresponsive(message));
            debug!(count = messages.len(), "publishing");
            let stream = self.broker.stream_name();
            let encode = |message| wire::encode_message(stream, message, self.connection_id);
            self.broker.publish(messages.into_iter().map(encode).collect(), Vec::new()).await?;
            for message in oversized {
                self.reject_oversized(message).await?;
            }
        }
    }

    fn warn_if_unresponsive(&mut self, RelayMessage { route, is_overdue, .. }: &RelayMessage) {
        if !is_overdue {
            self.unresponsive_routes.remove(route);
        } else if self.unresponsive_routes.insert(route.clone()) {
            let Route { sender, recipient } = route;
            warn!(
                "no ack from {recipient} to {sender}; is a relay running on a root that has {recipient}?"
            );
        }
    }

    async fn reject_oversized(&mut self, message: RelayMessage) -> Result<()> {
        let ack = DeliveryAck {
            delivery_id: message.delivery_id,
            rejection_reason: Some(self.broker.describe_size_limit()),
            chunk_request: None,
        };
        let reject = move |spool: &mut OutboundSpool| spool.apply_acks(&message.route, &[ack]);
        self.warnings.log(self.spools.outbound.run(reject).await?);
        Ok(())
    }
}

/// Truncates the chunk of `message` if necessary, and returns whether both fit in `max_bytes`.
fn fit_payload(RelayMessage { bytes, chunk, .. }: &mut RelayMessage, max_bytes: usize) -> bool {
    let Some(free_bytes) = max_bytes.checked_sub(bytes.len()) else { return false };
    chunk.as_mut().is_none_or(|chunk| {
        chunk.bytes.truncate(free_bytes.max(MIN_CHUNK_BYTES));
        chunk.bytes.len() <= free_bytes
    })
}
