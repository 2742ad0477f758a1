//! The messages and acks that roots exchange.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::message::{AgentName, Timestamp};

const PERIOD_SECONDS: i64 = 600;

/// A sender and a recipient in different roots.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    /// The sender.
    pub sender: AgentName,
    /// The recipient.
    pub recipient: AgentName,
}

/// A message in transit to another root.
#[derive(Clone, Debug)]
pub struct RelayMessage {
    /// Its sender and recipient. The message must name the same two.
    pub route: Route,
    /// The same for every transmission of this message.
    pub delivery_id: DeliveryId,
    /// The mtime of its file, which orders messages with equal timestamps.
    pub modified: Timestamp,
    /// Whether this is a retransmission after an ack timeout.
    pub is_overdue: bool,
    /// The message, as JSON.
    pub bytes: Vec<u8>,
    /// The part of an attachment that the recipient's root has requested.
    pub chunk: Option<Chunk>,
}

/// Asks for the next bytes of one of a message's attachments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChunkRequest {
    /// The index in the message's `attachments`.
    pub index: usize,
    /// The number of bytes that have arrived.
    pub offset: u64,
}

/// A part of an attachment.
#[derive(Clone, Debug)]
pub struct Chunk {
    /// Where the bytes start.
    pub request: ChunkRequest,
    /// Empty if the sender's root lacks them.
    pub bytes: Vec<u8>,
}

/// The response of the recipient's root to a [`RelayMessage`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeliveryAck {
    /// The message that is acknowledged.
    #[serde(rename = "ticket")]
    pub delivery_id: DeliveryId,
    /// Why it was rejected. Without this and `chunk_request`, it is durably delivered.
    #[serde(rename = "refusal", default, skip_serializing_if = "Option::is_none")]
    pub rejection_reason: Option<String>,
    /// What must arrive before it is delivered.
    #[serde(rename = "chunk", default, skip_serializing_if = "Option::is_none")]
    pub chunk_request: Option<ChunkRequest>,
}

/// Identifies a [`RelayMessage`] for deduplication. Handwritten message ids are not unique.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct DeliveryId {
    /// The 10-minute period of the message's timestamp, which selects a page of the dedup log.
    pub(super) period: u32,
    pub(super) digest: u128,
}

/// The error of parsing a [`DeliveryId`].
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("invalid delivery id: expected PERIOD-DIGEST")]
pub struct ParseDeliveryIdError;

impl DeliveryId {
    /// Derives the id of an outbox file, whose `name` must be unique.
    pub(in crate::post) fn new(name: &str, bytes: &[u8], time: Timestamp) -> Self {
        Self {
            period: (time.to_unix().0 / PERIOD_SECONDS).try_into().unwrap_or_default(),
            digest: xxh3_128_with_seed(bytes, xxh3_64(name.as_bytes())),
        }
    }
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{:032x}", self.period, self.digest)
    }
}

impl FromStr for DeliveryId {
    type Err = ParseDeliveryIdError;

    fn from_str(text: &str) -> Result<Self, ParseDeliveryIdError> {
        let (period, digest) = text.split_once('-').ok_or(ParseDeliveryIdError)?;
        Ok(Self {
            period: period.parse().map_err(|_| ParseDeliveryIdError)?,
            digest: u128::from_str_radix(digest, 16).map_err(|_| ParseDeliveryIdError)?,
        })
    }
}

impl From<DeliveryId> for String {
    fn from(delivery_id: DeliveryId) -> Self {
        delivery_id.to_string()
    }
}

impl TryFrom<String> for DeliveryId {
    type Error = ParseDeliveryIdError;

    fn try_from(text: String) -> Result<Self, ParseDeliveryIdError> {
        text.parse()
    }
}
