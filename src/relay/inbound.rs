//! Delivers pulled messages to the inboxes and publishes their acks, and applies pulled acks.
//!
//! A [`DeliveryAck`] goes from one root to another. An [`Acker`] only removes a NATS message from
//! the stream.

use std::collections::BTreeMap;

use agentpost::internal::{DeliveryAck, InboundSpool, OutboundSpool, RelayMessage, Route};
use anyhow::{Result, bail};
use async_nats::jetstream::Message;
use async_nats::jetstream::message::Acker;
use tokio::sync::mpsc::Receiver;
use tracing::{debug, warn};

use super::broker::{Broker, acknowledge};
use super::log::WarningLog;
use super::spools::Spools;
use super::wire::{self, InboundMessage};

/// This many acks fit in one NATS message, even if all are rejections.
const MAX_ACKS_PER_MESSAGE: usize = 256;

pub struct Inbound<'a> {
    broker: &'a Broker,
    spools: &'a Spools,
    warnings: WarningLog,
}

impl<'a> Inbound<'a> {
    pub fn new(broker: &'a Broker, spools: &'a Spools) -> Self {
        Self { broker, spools, warnings: WarningLog::default() }
    }

    /// Merges the batches that arrive during disk I/O, so that they share their syncs.
    pub async fn run(mut self, mut receiver: Receiver<Vec<Message>>) -> Result<!> {
        let mut batches = Vec::new();
        while receiver.recv_many(&mut batches, receiver.max_capacity()).await > 0 {
            self.handle_batch(batches.drain(..).flatten()).await?;
        }
        bail!("all pull tasks have exited")
    }

    async fn handle_batch(&mut self, batch: impl Iterator<Item = Message>) -> Result<()> {
        let (mut messages, mut ackers) = (Vec::new(), Vec::new());
        for (message, acker) in batch.map(Message::split) {
            match wire::decode(&message) {
                Some(InboundMessage::Message(message)) => {
                    messages.push(message);
                    ackers.push(acker);
                    continue;
                }
                Some(InboundMessage::Acks(route, acks)) => self.apply_acks(route, acks).await?,
                None => warn!("dropped a malformed message on {:?}", message.subject.as_str()),
            }
            acknowledge(&acker).await;
        }
        if messages.is_empty() { Ok(()) } else { self.deliver_messages(messages, ackers).await }
    }

    async fn apply_acks(&mut self, route: Route, acks: Vec<DeliveryAck>) -> Result<()> {
        debug!(count = acks.len(), "acks from {} to {}", route.recipient, route.sender);
        let sender = route.sender.clone();
        let apply = move |spool: &mut OutboundSpool| spool.apply_acks(&route, &acks);
        self.warnings.log(self.spools.outbound.run(apply).await?);
        self.spools.compactor.schedule(&sender);
        // The send window has free capacity again.
        self.spools.wake.notify_one();
        Ok(())
    }

    async fn deliver_messages(
        &mut self,
        messages: Vec<RelayMessage>,
        ackers: Vec<Acker>,
    ) -> Result<()> {
        debug!(count = messages.len(), "delivering");
        let routes: Vec<Route> = messages.iter().map(|message| message.route.clone()).collect();
        let receive = move |spool: &mut InboundSpool| spool.receive(&messages);
        let (acks, warnings) = self.spools.inbound.run(receive).await?;
        self.warnings.log(warnings);
        let mut by_route: BTreeMap<Route, (Vec<DeliveryAck>, Vec<Acker>)> = BTreeMap::new();
        for ((route, ack), acker) in routes.into_iter().zip(acks).zip(ackers) {
            // A message without an ack stays in the stream, and the server redelivers it.
            let Some(ack) = ack else { continue };
            if let Some(reason) = &ack.rejection_reason {
                warn!(
                    "rejected a message from {} to {}: {reason:?}",
                    route.sender, route.recipient
                );
            }
            by_route.entry(route).or_default().extend([(ack, acker)]);
        }
        for (route, (acks, ackers)) in by_route {
            let encode = |acks| wire::encode_acks(self.broker.stream_name(), &route, acks);
            // Messages are removed from the stream only after their acks are stored in it.
            self.broker
                .publish(acks.chunks(MAX_ACKS_PER_MESSAGE).map(encode).collect(), ackers)
                .await?;
        }
        Ok(())
    }
}
