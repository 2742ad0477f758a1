//! Classifies the files of one pack, decompressing only the frames that can match.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use uuid::Uuid;

use super::directory::{FileStatus, ScannedFile};
use crate::message::Timestamp;
use crate::post::context::Context;
use crate::post::search::Prefilter;
use crate::post::stored_message::{StoredMessage, compute_fingerprint, decode_pack_entry};
use crate::store::pack::Pack;
use crate::store::{self, FileType, State};

/// What [`scan_pack`] did not visit.
#[derive(Default)]
pub(super) struct Unvisited {
    /// The ids of the rejected files. A printed handle must not match these either.
    pub ids: Vec<Uuid>,
    /// One for each corrupt frame.
    pub errors: Vec<store::Error>,
}

/// Visits each file of `pack` that the prefilter does not reject.
///
/// If every message of the pack is older than `since`, all are rejected. A sender's copy may be
/// omitted if `is_found` returns true for its fingerprint. Ids are returned only with `needs_ids`.
pub(super) fn scan_pack(
    context: &Context,
    pack: &Pack,
    prefilter: &Prefilter,
    since: Option<Timestamp>,
    needs_ids: bool,
    is_found: impl Fn(u64) -> bool,
    mut visit: impl FnMut(ScannedFile),
) -> Result<Unvisited, store::Error> {
    let (mut key, mut unvisited) = (0, Unvisited::default());
    let Some(open_pack) = pack.open()? else { return Ok(unvisited) };
    let is_too_old = since.is_some_and(|since| open_pack.is_older_than(since));
    let is_sent_copy = |bytes: &[u8]| {
        pack.state == State::Sent && guess_sent_fingerprint(bytes).is_some_and(&is_found)
    };
    for frame in open_pack.frames() {
        if is_too_old || !prefilter.may_match_frame(&frame) {
            if needs_ids {
                unvisited.ids.extend(frame.ids().filter(|id| !id.is_nil()));
            }
            continue;
        }
        let result = frame.for_each_entry(|frame, entry| {
            if !prefilter.may_match_bytes(entry.bytes) {
                unvisited.ids.extend(entry.id().filter(|_| needs_ids));
            } else if !is_sent_copy(entry.bytes)
                && pack.mailbox.is_message_candidate(pack.state, &entry.name(), FileType::File)
            {
                let file = decode_pack_entry(context, frame, &entry);
                let id = file.as_ref().ok().and_then(StoredMessage::uuid);
                key += 1;
                visit(ScannedFile {
                    key,
                    cache_key: None,
                    inode: 0,
                    id,
                    status: FileStatus::classify(context, file),
                });
            }
        });
        unvisited.errors.extend(result.err());
    }
    Ok(unvisited)
}

/// The fingerprint of a sender's copy, without parsing it. Even if the recipient is the wrong one,
/// the result matches only a message with the same bytes.
fn guess_sent_fingerprint(bytes: &[u8]) -> Option<u64> {
    static KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""recipient":""#));
    let value = &bytes[KEY.find(bytes)? + KEY.needle().len()..];
    let recipient = str::from_utf8(&value[..memchr::memchr(b'"', value)?]).ok()?;
    Some(compute_fingerprint(bytes, recipient))
}
