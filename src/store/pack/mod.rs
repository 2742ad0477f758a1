//! Packs: old `archive/` and `sent/` files in `history/<state>-<time>-<token>.tar.zst`.
//!
//! A pack is immutable.

mod bloom;
mod codec;
mod index;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use uuid::Uuid;

use codec::MAX_PACK_BYTES;
pub(crate) use codec::{PackEntry, PackEntryRef, TARGET_PACK_BYTES};
use index::{FOOTER_BYTES, FrameIndexEntry, Index};

use super::error::{Error, Operation, Result};
use super::file_name::{self, ClaimToken, PACK_SUFFIX};
use super::fs::{self, OpenFile};
use super::mailbox::{Mailbox, State};
use crate::message::Timestamp;

#[derive(Clone, Debug)]
pub(crate) struct Pack {
    pub mailbox: Mailbox,
    pub state: State,
    path: Arc<Path>,
}

/// A pack whose index has been read.
pub(crate) struct OpenPack<'a> {
    pack: &'a Pack,
    file: OpenFile,
    index: Index,
    /// The remaining limit on decompressed bytes.
    remaining_bytes: Cell<usize>,
}

/// A frame of an open pack, not yet read.
pub(crate) struct OpenFrame<'a> {
    open: &'a OpenPack<'a>,
    index_entry: &'a FrameIndexEntry,
}

/// A zstd frame, which can be read without the rest of its pack.
#[derive(Debug)]
pub(crate) struct Frame {
    pub pack: Pack,
    range: Range<usize>,
}

impl Pack {
    /// Lists the packs of one state, newest first.
    pub fn list(mailbox: &Mailbox, state: State) -> Result<Vec<Self>> {
        let mut names = mailbox.list_pack_names(state)?;
        names.sort_by(|a, b| b.cmp(a));
        let paths = names.into_iter().map(|name| mailbox.history_directory().join(name).into());
        Ok(paths.map(|path| Self { mailbox: mailbox.clone(), state, path }).collect())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the pack's name shows that all its files arrived before `time`.
    pub fn arrived_before(&self, time: Timestamp) -> bool {
        let name = self.path.file_name().and_then(|name| name.to_str());
        // Digit strings of equal length sort as their times do.
        name.and_then(file_name::parse_pack_time)
            .is_some_and(|digits| *digits < *file_name::format_pack_time(time))
    }

    pub fn remove(&self) -> Result<()> {
        fs::remove(&self.path).map(drop)
    }

    /// Returns `None` if the pack has been removed.
    pub fn open(&self) -> Result<Option<OpenPack<'_>>> {
        let Some(file) = OpenFile::open(&self.path)? else { return Ok(None) };
        let size = usize::try_from(file.size).ok().filter(|size| *size <= MAX_PACK_BYTES);
        let size = size.ok_or_else(|| self.unpack_error(codec::too_large_error()))?;
        let read_tail = |count: usize| file.read(size - count.min(size)..size);
        let index = Index::parse_size(&read_tail(FOOTER_BYTES)?).map(read_tail).transpose()?;
        // Without a valid index, the pack is read as a single frame.
        let index = index.and_then(|index| Index::parse(index, size));
        let index = index.unwrap_or_else(|| Index::single_frame(size));
        Ok(Some(OpenPack { pack: self, file, index, remaining_bytes: MAX_PACK_BYTES.into() }))
    }

    /// Reads all entries in arrival order. A removed pack has none.
    pub fn read_entries(&self) -> Result<Vec<PackEntry>> {
        let mut entries = Vec::new();
        for frame in self.open()?.iter().flat_map(OpenPack::frames) {
            frame.for_each_entry(|_, entry| entries.push(entry.to_entry()))?;
        }
        Ok(entries)
    }

    fn unpack_error(&self, cause: io::Error) -> Error {
        Error::Io { operation: Operation::Unpack, path: self.path.to_path_buf(), cause }
    }
}

impl OpenPack<'_> {
    /// Whether the index shows that all messages predate `time`.
    pub fn is_older_than(&self, time: Timestamp) -> bool {
        self.index.time_bound <= time.to_unix().0
    }

    /// The frames, in arrival order.
    pub fn frames(&self) -> impl Iterator<Item = OpenFrame<'_>> {
        self.index.frames.iter().map(|index_entry| OpenFrame { open: self, index_entry })
    }
}

impl OpenFrame<'_> {
    /// The id in each entry's name, or nil if it has none. Empty if the pack has no index.
    pub fn ids(&self) -> impl Iterator<Item = Uuid> {
        self.open
            .index
            .ids(self.index_entry)
            .unwrap_or_default()
            .iter()
            .copied()
            .map(Uuid::from_bytes)
    }

    /// False only if every entry has an id, and none matches.
    pub fn may_contain_id(&self, matches: impl Fn(Uuid) -> bool) -> bool {
        self.open.index.ids(self.index_entry).is_none()
            || self.ids().any(|id| id.is_nil() || matches(id))
    }

    /// False only if no entry contains the ASCII `text`, ignoring case.
    pub fn may_contain_text(&self, text: &[u8]) -> bool {
        bloom::may_contain(self.open.index.filter(self.index_entry), text)
    }

    /// Visits each entry, with the frame from which it can be read again.
    pub fn for_each_entry(&self, mut visit: impl FnMut(&Arc<Frame>, PackEntryRef)) -> Result<()> {
        let OpenPack { pack, file, index, remaining_bytes } = self.open;
        let frame =
            Arc::new(Frame { pack: Pack::clone(pack), range: self.index_entry.range.clone() });
        let mut ids = self.ids();
        let result =
            codec::decode_frames(&file.read(frame.range.clone())?, remaining_bytes, |mut entry| {
                entry.indexed_id = ids.next().filter(|id| !id.is_nil());
                visit(&frame, entry);
            });
        let ends_archive = result.map_err(|cause| pack.unpack_error(cause))?;
        let is_last = index.frames.last().is_some_and(|last| last.range == frame.range);
        if is_last && !ends_archive {
            return Err(pack.unpack_error(codec::truncated_error()));
        }
        Ok(())
    }
}

impl Frame {
    /// Reads the entries, each at its [`index`](PackEntryRef::index). A removed pack has none.
    pub fn read_entries(&self) -> Result<Vec<PackEntry>> {
        let mut entries = Vec::new();
        if let Some(pack) = OpenFile::open(&self.pack.path)? {
            let bytes = pack.read(self.range.clone())?;
            let keep = |entry: PackEntryRef| entries.push(entry.to_entry());
            let result = codec::decode_frames(&bytes, &MAX_PACK_BYTES.into(), keep);
            // The scan that found these entries has already reported any corruption after them.
            if entries.is_empty() {
                result.map_err(|cause| self.pack.unpack_error(cause))?;
            }
        }
        Ok(entries)
    }
}

/// Returns the path and the bytes of a new pack. `latest_time` is the time of its latest message.
pub(super) fn encode_pack(
    mailbox: &Mailbox,
    state: State,
    entries: &[PackEntry],
    latest_time: Timestamp,
) -> Result<(PathBuf, Vec<u8>)> {
    let bytes = codec::compress(state.as_str(), entries, latest_time).map_err(|cause| {
        Error::Io { operation: Operation::Pack, path: mailbox.directory(state), cause }
    })?;
    let last_arrival = entries.iter().map(|entry| entry.arrived).max().unwrap_or_default();
    let (time, token) = (file_name::format_pack_time(last_arrival), ClaimToken::random());
    Ok((mailbox.history_directory().join(format!("{state}-{time}-{token}{PACK_SUFFIX}")), bytes))
}
