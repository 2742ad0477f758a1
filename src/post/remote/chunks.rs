//! Transfers attachments in chunks, which the recipient's root requests one at a time.
//!
//! That root answers a message whose attachments it lacks with a [`ChunkRequest`]. The sender then
//! transmits the message again, with that [`Chunk`]. The only state is the size of the partial file,
//! so retransmission recovers from any loss, and a root can request only what was sent to it.

use super::wire::{Chunk, ChunkRequest, RelayMessage};
use crate::message::{Attachment, Message};
use crate::post::attachment_error::AttachmentError;
use crate::post::context::Context;
use crate::post::error::Result;
use crate::store::blobs::{self, PartialBlob};

/// It fits in a NATS server's default `max_payload`, with the message.
const MAX_CHUNK_BYTES: u64 = 512 << 10;

/// What the recipient's root has of a message's attachments.
pub(super) enum TransferState {
    Complete,
    Incomplete(ChunkRequest),
    /// With the reason.
    Failed(String),
}

/// The size of the largest chunk that can accompany `message`.
pub(super) fn get_max_chunk_bytes(message: &Message) -> usize {
    let largest = message.attachments().unwrap_or_default().iter().map(Attachment::size).max();
    largest.unwrap_or(0).min(MAX_CHUNK_BYTES) as usize
}

/// Returns `None` unless `message` names the requested attachment. After an I/O error too, since a
/// retransmission reads it again.
pub(super) fn read_chunk(
    context: &Context,
    message: &Message,
    request: ChunkRequest,
) -> Option<Chunk> {
    let attachment = message.attachments().ok()?.into_iter().nth(request.index)?;
    let bytes = blobs::read_chunk(&context.root, &attachment, request.offset, MAX_CHUNK_BYTES);
    Some(Chunk { request, bytes: bytes.ok()? })
}

/// Stores the chunk of `message`, if it is the next one. Complete `attachments` are durable.
pub(super) fn receive_chunk(
    context: &Context,
    message: &RelayMessage,
    attachments: &[Attachment],
) -> Result<TransferState> {
    let root = &context.root;
    for (index, attachment) in attachments.iter().enumerate() {
        let fail = |cause: AttachmentError| {
            Ok(TransferState::Failed(cause.with_name(attachment.name()).to_string()))
        };
        blobs::pin(root, attachment, context.now())?;
        if blobs::has_size(&blobs::get_path(root.path(), attachment), attachment)? {
            continue;
        }
        let mut partial = PartialBlob::open(root, &message.route.sender, attachment)?;
        let expected = ChunkRequest { index, offset: partial.size };
        match message.chunk.as_ref().filter(|chunk| chunk.request == expected) {
            Some(chunk) if chunk.bytes.is_empty() => return fail(AttachmentError::Missing),
            Some(chunk) => partial.append(&chunk.bytes)?,
            None => {}
        }
        if partial.size < attachment.size() {
            return Ok(TransferState::Incomplete(ChunkRequest { index, offset: partial.size }));
        }
        if !partial.finish()? {
            return fail(AttachmentError::Corrupt);
        }
    }
    attachments.iter().try_for_each(|attachment| blobs::sync(root, attachment))?;
    Ok(TransferState::Complete)
}
