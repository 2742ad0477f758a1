//! Encodes messages and acks as NATS messages, on the subjects `<stream>.<to>.<from>.<kind>`.
//!
//! A server does not identify a publisher, but its permissions can restrict who may use a subject.

use agentpost::internal::{Chunk, ChunkRequest, DeliveryAck, RelayMessage, Route};
use agentpost::message::{AgentName, Timestamp};
use async_nats::Message;
use async_nats::jetstream::message::PublishMessage;
use uuid::Uuid;

const MESSAGE_KIND: &str = "mail";
const ACKS_KIND: &str = "answers";
const DELIVERY_ID_HEADER: &str = "Agentpost-Ticket";
const MODIFIED_HEADER: &str = "Agentpost-Written";
/// `<index> <offset> <length>` of a chunk, which follows the message in the payload.
const CHUNK_HEADER: &str = "Agentpost-Chunk";
/// An upper bound on the size of a message's headers.
pub const MAX_HEADER_BYTES: usize = 512;

/// A decoded NATS message.
pub enum InboundMessage {
    Message(RelayMessage),
    /// The route is that of the acknowledged messages, so the acks travel in its reverse direction.
    Acks(Route, Vec<DeliveryAck>),
}

/// A NATS message and its subject.
pub struct Publication {
    pub subject: String,
    pub message: PublishMessage,
}

/// A retransmission gets a NATS message id, so that the server deduplicates it and copies do not
/// accumulate for an offline agent. The id includes `connection_id`, because the server may have
/// lost its messages since the previous connection.
pub fn encode_message(stream: &str, message: RelayMessage, connection_id: Uuid) -> Publication {
    let RelayMessage { route, delivery_id, modified, is_overdue, mut bytes, chunk } = message;
    let chunk_header = chunk.map(|Chunk { request, bytes: chunk_bytes }| {
        bytes.extend(&chunk_bytes);
        format!("{} {} {}", request.index, request.offset, chunk_bytes.len())
    });
    let (seconds, nanos) = modified.to_unix();
    let mut message = PublishMessage::build()
        .payload(bytes.into())
        .header(DELIVERY_ID_HEADER, delivery_id.to_string())
        .header(MODIFIED_HEADER, format!("{seconds}.{nanos:09}"));
    if is_overdue {
        let position = chunk_header.as_deref().unwrap_or_default().replace(' ', "-");
        message =
            message.message_id(format!("{}-{delivery_id}-{position}", connection_id.simple()));
    }
    if let Some(chunk_header) = chunk_header {
        message = message.header(CHUNK_HEADER, chunk_header);
    }
    let subject = format_subject(stream, &route.recipient, &route.sender, MESSAGE_KIND);
    Publication { subject, message }
}

pub fn encode_acks(stream: &str, route: &Route, acks: &[DeliveryAck]) -> Publication {
    let payload = serde_json::to_vec(acks).unwrap_or_default();
    let subject = format_subject(stream, &route.sender, &route.recipient, ACKS_KIND);
    Publication { subject, message: PublishMessage::build().payload(payload.into()) }
}

fn format_subject(stream: &str, to: &AgentName, from: &AgentName, kind: &str) -> String {
    format!("{stream}.{}.{}.{kind}", to_subject_token(to), to_subject_token(from))
}

/// Subjects are case-sensitive, and agent names are not.
pub fn to_subject_token(agent: &AgentName) -> String {
    agent.as_str().to_ascii_lowercase()
}

/// Returns `None` if the subject, headers or payload of `message` are malformed.
pub fn decode(message: &Message) -> Option<InboundMessage> {
    let [_, to, from, kind] = message.subject.split('.').collect::<Vec<_>>()[..] else {
        return None;
    };
    let (to, from) = (parse_agent(to)?, parse_agent(from)?);
    let header = |name| Some(message.headers.as_ref()?.get(name)?.as_str());
    let mut bytes = message.payload.to_vec();
    let chunk = match header(CHUNK_HEADER) {
        Some(text) => Some(split_chunk(text, &mut bytes)?),
        None => None,
    };
    match kind {
        MESSAGE_KIND => Some(InboundMessage::Message(RelayMessage {
            route: Route { sender: from, recipient: to },
            delivery_id: header(DELIVERY_ID_HEADER)?.parse().ok()?,
            modified: parse_timestamp(header(MODIFIED_HEADER)?)?,
            is_overdue: false,
            bytes,
            chunk,
        })),
        ACKS_KIND => {
            let acks = serde_json::from_slice(&message.payload).ok()?;
            Some(InboundMessage::Acks(Route { sender: to, recipient: from }, acks))
        }
        _ => None,
    }
}

/// Removes the chunk that `header` describes from the end of `payload`.
fn split_chunk(header: &str, payload: &mut Vec<u8>) -> Option<Chunk> {
    let [index, offset, length] = header.split(' ').collect::<Vec<_>>()[..] else { return None };
    let request = ChunkRequest { index: index.parse().ok()?, offset: offset.parse().ok()? };
    let start = payload.len().checked_sub(length.parse().ok()?)?;
    Some(Chunk { request, bytes: payload.split_off(start) })
}

/// Accepts only lowercase, so that another spelling cannot bypass a permission that denies a name.
fn parse_agent(token: &str) -> Option<AgentName> {
    token.parse().ok().filter(|agent| to_subject_token(agent) == token)
}

fn parse_timestamp(text: &str) -> Option<Timestamp> {
    let (seconds, nanos) = text.split_once('.')?;
    Some(Timestamp::from_unix(seconds.parse().ok()?, nanos.parse().ok()?))
}
