//! A root's side of messaging between machines. The caller provides the transport.
//!
//! A message for a remote agent stays in its sender's outbox, and [`OutboundSpool`] yields it as a
//! [`RelayMessage`] repeatedly until a [`DeliveryAck`] arrives. In the recipient's root,
//! [`InboundSpool`] delivers each message once and returns that ack. The transport may therefore
//! lose, duplicate and reorder both messages and acks.

mod chunks;
mod dedup_log;
mod inbound;
mod outbound;
mod send_window;
mod status;
mod wire;

pub use inbound::InboundSpool;
pub use outbound::{OutboundSpool, OutboxWatcher};
pub use status::{ConnectionState, RelayLock, RelayStatus, RemoteBacklog};
pub(super) use status::{read_relay_connection, read_relay_status};
pub use wire::{
    Chunk, ChunkRequest, DeliveryAck, DeliveryId, ParseDeliveryIdError, RelayMessage, Route,
};
