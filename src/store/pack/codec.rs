//! The bytes of a pack: one tar archive, compressed as a run of zstd frames.
//!
//! Each entry keeps its file's name, bytes and modification time, and has the time of its arrival
//! as its `ctime`. A frame ends between two entries, so that it can be read alone. The last frame
//! is the [index](super::index).

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, Cursor, ErrorKind, Read};

use uuid::Uuid;
use zstd::bulk::Compressor;
use zstd::zstd_safe::{self, DCtx, ResetDirective};

use super::bloom;
use super::index::IndexWriter;
use crate::message::Timestamp;
use crate::store::{MAX_FILE_BYTES, file_name};

/// A pack is closed once its files exceed this size.
pub(crate) const TARGET_PACK_BYTES: usize = 16 << 20;
/// No pack that agentpost writes decompresses to more, so a larger one is rejected.
pub(super) const MAX_PACK_BYTES: usize = 2 * TARGET_PACK_BYTES;
/// A frame is closed at this size. Larger frames compress better; smaller ones let a search skip
/// more.
const TARGET_FRAME_BYTES: usize = 16 << 10;
const COMPRESSION_LEVEL: i32 = 1;
/// The ratio of a frame's compressed size to its Bloom filter's. Both grow with the text's entropy.
const FRAME_TO_FILTER_RATIO: usize = 3;
const TAR_BLOCK_BYTES: usize = 512;

/// A file with its contents, to be written to a pack or read from one.
#[derive(Clone, Debug)]
pub(crate) struct PackEntry {
    pub name: String,
    pub bytes: Vec<u8>,
    pub modified: Timestamp,
    pub arrived: Timestamp,
}

/// An entry borrowed from a decompressed frame. A search skips most, so the header is parsed
/// lazily.
#[derive(Clone, Copy)]
pub(crate) struct PackEntryRef<'a> {
    pub bytes: &'a [u8],
    /// The index in the frame, since names can repeat.
    pub index: u32,
    header: &'a tar::Header,
    path: &'a [u8],
    pub(super) indexed_id: Option<Uuid>,
}

impl<'a> PackEntryRef<'a> {
    pub fn name(&self) -> Cow<'a, str> {
        let path = &self.path[..memchr::memchr(0, self.path).unwrap_or(self.path.len())];
        let name = &path[memchr::memrchr(b'/', path).map_or(0, |slash| slash + 1)..];
        encoding_rs::UTF_8.decode_without_bom_handling(name).0
    }

    /// The id in the name, if that is a standard name.
    pub fn id(&self) -> Option<Uuid> {
        self.indexed_id.or_else(|| file_name::parse_uuid(&self.name()))
    }

    pub fn modified(&self) -> Timestamp {
        let nanos = self.header.as_gnu().and_then(|gnu| gnu.pad.first_chunk().copied());
        let seconds = self.header.mtime().unwrap_or_default();
        Timestamp::from_unix(seconds as i64, nanos.map_or(0, u32::from_le_bytes))
    }

    pub fn to_entry(self) -> PackEntry {
        let modified = self.modified();
        let arrived = self.header.as_gnu().and_then(|gnu| gnu.ctime().ok());
        let (name, bytes) = (self.name().into_owned(), self.bytes.to_vec());
        PackEntry { name, bytes, modified, arrived: arrived.map_or(modified, from_seconds) }
    }
}

fn from_seconds(seconds: u64) -> Timestamp {
    Timestamp::from_unix(seconds as i64, 0)
}

fn to_seconds(time: Timestamp) -> u64 {
    time.to_unix().0.max(0) as u64
}

/// Encodes `entries` under `directory/`. No message in them is later than `latest_time`.
pub(super) fn compress(
    directory: &str,
    entries: &[PackEntry],
    latest_time: Timestamp,
) -> io::Result<Vec<u8>> {
    let (mut archive, mut pack) = (tar::Builder::new(Vec::new()), Vec::new());
    let (mut index, mut first_position) = (IndexWriter::default(), 0);
    let mut compressor = Compressor::new(COMPRESSION_LEVEL)?;
    compressor.include_checksum(true)?;
    for (position, entry) in entries.iter().enumerate() {
        archive.append_data(
            &mut build_header(entry),
            format!("{directory}/{}", entry.name),
            &*entry.bytes,
        )?;
        if position + 1 == entries.len() {
            archive.finish()?;
        } else if archive.get_ref().len() < TARGET_FRAME_BYTES {
            continue;
        }
        let (frame, frame_position) =
            (compressor.compress(archive.get_ref())?, entries[first_position..=position].iter());
        let id = |entry: &PackEntry| file_name::parse_uuid(&entry.name).unwrap_or_default();
        let ids: Vec<Uuid> = frame_position.clone().map(id).collect();
        let filter = bloom::build(
            frame_position.map(|entry| &*entry.bytes),
            frame.len() / FRAME_TO_FILTER_RATIO,
        );
        index.add(frame.len(), &ids, &filter);
        pack.extend(frame);
        archive.get_mut().clear();
        first_position = position + 1;
    }
    pack.extend(index.finish(latest_time.to_unix().0 + 1));
    Ok(pack)
}

fn build_header(entry: &PackEntry) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_size(entry.bytes.len() as u64);
    header.set_mode(0o600);
    header.set_mtime(to_seconds(entry.modified));
    if let Some(gnu) = header.as_gnu_mut() {
        gnu.set_ctime(to_seconds(entry.arrived));
        // The nanoseconds order messages with equal timestamps, and tar has no field for them.
        gnu.pad[..4].copy_from_slice(&entry.modified.to_unix().1.to_le_bytes());
    }
    header
}

/// Visits each entry in `frames`, and returns whether the tar archive ends there.
///
/// The decompressed size is deducted from `remaining_bytes`. Entries before a corrupt frame are
/// still visited.
pub(super) fn decode_frames(
    mut frames: &[u8],
    remaining_bytes: &Cell<usize>,
    visit: impl FnMut(PackEntryRef),
) -> io::Result<bool> {
    thread_local! {
        /// Reused, since allocating them costs more than decompressing a frame.
        static BUFFERS: Cell<Option<(DCtx<'static>, Vec<u8>)>> = const { Cell::new(None) };
    }
    let ((mut context, mut archive), mut error) = (BUFFERS.take().unwrap_or_default(), None);
    archive.clear();
    while !frames.is_empty() && error.is_none() {
        let valid = archive.len();
        error = decompress_frame(&mut frames, &mut context, &mut archive, remaining_bytes).err();
        if error.is_some() {
            archive.truncate(valid);
        }
    }
    let result = visit_entries(&archive, visit);
    BUFFERS.set(Some((context, archive)));
    // Only the optional index follows the end of the archive, so an error there is ignored.
    let is_complete = matches!(result, Ok(true));
    error
        .filter(|error| !is_complete || error.kind() == ErrorKind::FileTooLarge)
        .map_or(result, Err)
}

/// Removes the first of `frames`, and appends its contents to `archive`. A corrupt frame also
/// counts against `remaining_bytes`.
fn decompress_frame(
    frames: &mut &[u8],
    context: &mut DCtx<'static>,
    archive: &mut Vec<u8>,
    remaining_bytes: &Cell<usize>,
) -> io::Result<()> {
    let describe = |code| io::Error::other(zstd_safe::get_error_name(code));
    let frame;
    (frame, *frames) =
        frames.split_at(zstd_safe::find_frame_compressed_size(frames).map_err(describe)?);
    let (start, max_bytes) = (archive.len(), remaining_bytes.get());
    match zstd_safe::get_frame_content_size(frame) {
        Ok(Some(size)) if size <= max_bytes as u64 => {
            remaining_bytes.set(max_bytes - size as usize);
            archive.reserve(size as usize);
            let mut end = Cursor::new(archive);
            end.set_position(start as u64);
            context.decompress(&mut end, frame).map(drop).map_err(describe)
        }
        // A pack that was recreated with `tar` does not state its size.
        Ok(None) if max_bytes > 0 => {
            context.reset(ResetDirective::SessionOnly).map_err(describe)?;
            let read = zstd::Decoder::with_context(frame, context)
                .take(max_bytes as u64 + 1)
                .read_to_end(archive);
            remaining_bytes.set(max_bytes.saturating_sub(archive.len() - start));
            if read? <= max_bytes { Ok(()) } else { Err(too_large_error()) }
        }
        _ => Err(too_large_error()),
    }
}

/// Visits the entries in a part of a tar archive, and returns whether the archive ends there.
///
/// The reader of the `tar` crate copies and checksums each header, which costs more than the search
/// itself, and zstd has already verified the bytes.
fn visit_entries(mut archive: &[u8], mut visit: impl FnMut(PackEntryRef)) -> io::Result<bool> {
    let (mut index, mut long_name) = (0, None);
    while !archive.is_empty() {
        let (block, rest) =
            archive.split_at_checked(TAR_BLOCK_BYTES).ok_or_else(truncated_error)?;
        if block[0] == 0 {
            return Ok(true);
        }
        let header = tar::Header::from_byte_slice(block);
        let size = header.entry_size()?.min(usize::MAX as u64) as usize;
        let bytes =
            rest.get(..size).filter(|_| size <= MAX_FILE_BYTES).ok_or_else(truncated_error)?;
        archive = rest.get(size.next_multiple_of(TAR_BLOCK_BYTES)..).ok_or_else(truncated_error)?;
        if header.entry_type().is_gnu_longname() {
            long_name = Some(bytes);
            continue;
        }
        let path = long_name.take().unwrap_or(&header.as_old().name);
        if header.entry_type().is_file() {
            visit(PackEntryRef { bytes, index, header, path, indexed_id: None });
            index += 1;
        }
    }
    Ok(false)
}

pub(super) fn truncated_error() -> io::Error {
    io::Error::other("the archive is truncated, or an entry exceeds the size limit")
}

pub(super) fn too_large_error() -> io::Error {
    let reason = format!("its size is more than the limit of {MAX_PACK_BYTES} bytes");
    io::Error::new(ErrorKind::FileTooLarge, reason)
}
