//! Delivers each message from another root exactly once.
//!
//! A message is written and synced in the outbox of its sender's hidden spool mailbox. Its delivery
//! id is then added to the dedup log, and the normal routine delivers the file. A message whose id
//! is in the log is therefore never written again: it is still in that outbox, or delivered.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::chunks::{TransferState, receive_chunk};
use super::dedup_log::DedupLog;
use super::wire::{DeliveryAck, DeliveryId, RelayMessage, Route};
use crate::format::{Code, SourceText, truncate_chars};
use crate::message::{AgentName, Attachment, MAX_MESSAGE_BYTES, Object};
use crate::post::context::Context;
use crate::post::draft::{Draft, Headers};
use crate::post::error::{Error, Result};
use crate::post::send::{Delivery, SentRecords, deliver_batch, find_worker_for_reply};
use crate::post::stored_message::{StoredMessage, decode_message, parse_source};
use crate::post::warning::Warning;
use crate::store::transition::SyncBatch;
use crate::store::{self, ClaimToken, Location, Mailbox, State, file_name, relay};

const MAX_REJECTION_REASON_CHARS: usize = 500;

/// The receiving side of a root. Only the holder of its [`RelayLock`](super::RelayLock) may use one.
#[derive(Debug)]
pub struct InboundSpool {
    context: Context,
    dedup_log: DedupLog,
}

/// A message that has passed validation.
struct AcceptedMessage {
    delivery_id: DeliveryId,
    delivery: Delivery,
    text: Vec<u8>,
    attachments: Vec<Attachment>,
}

/// The mailboxes of a batch, each looked up once. `Err` says why the route is rejected.
type EndpointCache = BTreeMap<Route, Result<Endpoints, String>>;

struct Endpoints {
    spool_mailbox: Mailbox,
    recipient: Mailbox,
}

impl InboundSpool {
    pub(in crate::post) fn new(context: &Context) -> Self {
        Self { context: context.clone(), dedup_log: DedupLog::default() }
    }

    /// Delivers the new `messages`, with shared syncs, and returns an ack for each of `messages`.
    ///
    /// The ack is `None` after an I/O error; that message is safe to receive again.
    pub fn receive(
        &mut self,
        messages: &[RelayMessage],
    ) -> (Vec<Option<DeliveryAck>>, Vec<Warning>) {
        let error = match self.receive_batch(messages) {
            Ok(acks) => return (acks.into_iter().map(Some).collect(), Vec::new()),
            Err(error) => error,
        };
        let routes: Vec<_> = messages.chunk_by(|a, b| a.route == b.route).collect();
        if routes.len() == 1 {
            return (vec![None; messages.len()], vec![error.into()]);
        }
        // One mailbox that cannot be written must not block the others.
        let (acks, warnings): (Vec<_>, Vec<_>) =
            routes.into_iter().map(|messages| self.receive(messages)).unzip();
        (acks.concat(), warnings.into_iter().flatten().collect())
    }

    fn receive_batch(&mut self, messages: &[RelayMessage]) -> Result<Vec<DeliveryAck>> {
        let (mut routes, mut accepted, mut acks) = (EndpointCache::new(), Vec::new(), Vec::new());
        for message in messages {
            if !routes.contains_key(&message.route) {
                routes.insert(message.route.clone(), self.resolve_endpoints(&message.route)?);
            }
            let endpoints = routes[&message.route].as_ref().map_err(String::clone);
            let state =
                match endpoints.and_then(|endpoints| self.validate_message(message, endpoints)) {
                    Ok(valid) => {
                        let state = self.receive_attachments(message, &valid.attachments)?;
                        accepted.extend(matches!(state, TransferState::Complete).then_some(valid));
                        state
                    }
                    // The config has changed since the first transmission.
                    Err(_) if self.was_delivered(message)? => TransferState::Complete,
                    Err(reason) => TransferState::Failed(reason),
                };
            let (rejection_reason, chunk_request) = match state {
                TransferState::Complete => (None, None),
                TransferState::Incomplete(request) => (None, Some(request)),
                TransferState::Failed(reason) => {
                    (Some(truncate_chars(&reason, MAX_REJECTION_REASON_CHARS)), None)
                }
            };
            let delivery_id = message.delivery_id;
            acks.push(DeliveryAck { delivery_id, rejection_reason, chunk_request });
        }
        self.spool_messages(&accepted)?;
        let mut deliveries: Vec<Delivery> =
            accepted.into_iter().map(|message| message.delivery).collect();
        deliver_batch(&self.context, &mut deliveries, true, &mut SentRecords::default())?;
        Ok(acks)
    }

    fn receive_attachments(
        &mut self,
        message: &RelayMessage,
        attachments: &[Attachment],
    ) -> Result<TransferState> {
        if attachments.is_empty() || self.was_delivered(message)? {
            return Ok(TransferState::Complete);
        }
        receive_chunk(&self.context, message, attachments)
    }

    fn resolve_endpoints(
        &self,
        Route { sender, recipient }: &Route,
    ) -> Result<Result<Endpoints, String>> {
        let root = &self.context.root;
        if !root.is_remote(sender) {
            return Ok(Err(format!("the root of {recipient} does not list {sender} as remote")));
        }
        let recipient = match root.open_active_mailbox(recipient) {
            Ok(mailbox) => mailbox,
            Err(error @ store::Error::Io { .. }) => return Err(error.into()),
            Err(_) => return Ok(Err(format!("there is no agent named {recipient} in that root"))),
        };
        root.ensure_protected();
        let spool_mailbox = relay::create_spool(root, sender)?;
        Ok(Ok(Endpoints { spool_mailbox, recipient }))
    }

    fn validate_message(
        &self,
        message: &RelayMessage,
        endpoints: &Endpoints,
    ) -> Result<AcceptedMessage, String> {
        let queued = queued_name(message.delivery_id);
        let location = Location::new(&endpoints.spool_mailbox, State::Outbox, queued.as_str());
        let bytes = Some(&message.bytes[..]).filter(|bytes| bytes.len() <= MAX_MESSAGE_BYTES);
        let stored = decode_message(&self.context, location, bytes, message.modified);
        let stored = stored.map_err(|unreadable| unreadable.problem.to_string())?;
        check_address("sender", &stored.message.sender(), &message.route.sender)?;
        check_address("recipient", &stored.message.recipient(), &message.route.recipient)?;
        // Other flaws are delivered and marked, as they are within a root.
        if let Some(problem) =
            stored.problems.iter().find(|problem| problem.code == Code::SchemaViolation)
        {
            return Err(problem.to_string());
        }
        let Endpoints { spool_mailbox, recipient } = endpoints;
        let recipient = match find_worker_for_reply(&self.context, recipient, &stored.message) {
            Err(error @ Error::Unclaimed(_)) => return Err(error.to_string()),
            // After an I/O error, a poll of the queue forwards it.
            worker => worker.ok().flatten().unwrap_or_else(|| recipient.clone()),
        };
        let delivery =
            Delivery::from_queued_file(&self.context, &stored, spool_mailbox, recipient, queued);
        let text =
            self.convert_for_recipient(message, &stored).map_err(|error| error.to_string())?;
        let attachments = stored.message.attachments().unwrap_or_default();
        Ok(AcceptedMessage { delivery_id: message.delivery_id, delivery, text, attachments })
    }

    /// Returns the bytes of `message`, converted if the recipient is configured for another format.
    fn convert_for_recipient(
        &self,
        message: &RelayMessage,
        stored: &StoredMessage,
    ) -> Result<Vec<u8>> {
        let Route { sender, recipient } = &message.route;
        let expected_format = self.context.root.resolve_format(recipient);
        let Some(format) = expected_format.filter(|format| *format != stored.format) else {
            return Ok(message.bytes.clone());
        };
        let source = SourceText::decode(&message.bytes);
        let parsed = parse_source(&self.context, stored.location.file_name(), Some(&source));
        let (id, extra_fields) = (&stored.message.id(), &Object::new());
        let headers = Headers { id, time: stored.time, sender, recipient, extra_fields };
        let draft = Draft::from_parsed(&source.text, parsed);
        Ok(draft.render(&self.context, &headers, format)?.0.into_bytes())
    }

    fn was_delivered(&mut self, message: &RelayMessage) -> Result<bool> {
        let spool_mailbox = self.context.root.spool_mailbox(&message.route.sender);
        Ok(self.context.root.is_remote(&message.route.sender)
            && self.dedup_log.contains(&spool_mailbox, message.delivery_id)?
            && store::stat(&queued_path(&spool_mailbox, message.delivery_id))?.is_none())
    }

    /// Writes the new `messages` durably, and only then adds them to the dedup log.
    fn spool_messages(&mut self, messages: &[AcceptedMessage]) -> Result<()> {
        let mut syncs = SyncBatch::default();
        for AcceptedMessage { delivery_id, delivery, text, .. } in messages {
            let spool_mailbox = &delivery.sender;
            if !self.dedup_log.contains(spool_mailbox, *delivery_id)? {
                let path = queued_path(spool_mailbox, *delivery_id);
                relay::write_spool_file(spool_mailbox, &path, text, delivery.modified)?;
                syncs.add(path);
                syncs.add(spool_mailbox.directory(State::Outbox));
            }
        }
        syncs.sync()?;
        let delivery_ids =
            messages.iter().map(|message| (&message.delivery.sender, message.delivery_id));
        Ok(self.dedup_log.record_ids(&delivery_ids.collect::<Vec<_>>())?)
    }
}

fn check_address(role: &str, actual: &str, expected: &AgentName) -> Result<(), String> {
    if expected.matches(actual) {
        Ok(())
    } else {
        Err(format!("the message's {role} is {actual:?}, but the route's {role} is {expected}"))
    }
}

/// It has the form of a staged name, so that no move stages the file again.
fn queued_name(delivery_id: DeliveryId) -> String {
    file_name::add_staging_suffix(&format!("{delivery_id}.json"), ClaimToken(0))
}

fn queued_path(spool_mailbox: &Mailbox, delivery_id: DeliveryId) -> PathBuf {
    spool_mailbox.file_path(State::Outbox, &queued_name(delivery_id))
}
