//! The last zstd frame of a pack, which other tools skip. It lets a reader skip the frames that
//! cannot match. `docs/storage.md` describes its layout.

use std::ops::Range;

use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

const MAGIC: [u8; 4] = 0x184d_2a5c_u32.to_le_bytes();
/// The magic number, and the size of the rest.
const HEADER_BYTES: usize = 8;
/// The time, the size of the whole index, and its checksum.
pub(super) const FOOTER_BYTES: usize = 20;
const CHECKSUM_BYTES: usize = 8;

/// Builds an index, frame by frame.
#[derive(Default)]
pub(super) struct IndexWriter(Vec<u8>);

impl IndexWriter {
    pub fn add(&mut self, frame_size: usize, ids: &[Uuid], filter: &[u8]) {
        let sizes = [frame_size, ids.len(), filter.len()];
        self.0.extend(sizes.into_iter().flat_map(|size| (size as u32).to_le_bytes()));
        self.0.extend(ids.iter().flat_map(|id| id.into_bytes()));
        self.0.extend(filter);
    }

    /// Every message in the pack predates the Unix second `time_bound`.
    pub fn finish(self, time_bound: i64) -> Vec<u8> {
        let rest = (self.0.len() + FOOTER_BYTES) as u32;
        let (rest, whole) = (rest.to_le_bytes(), (rest + HEADER_BYTES as u32).to_le_bytes());
        let mut index = [&MAGIC, &rest, &*self.0, &time_bound.to_le_bytes(), &whole].concat();
        index.extend(xxh3_64(&index).to_le_bytes());
        index
    }
}

pub(super) struct Index {
    bytes: Vec<u8>,
    pub frames: Vec<FrameIndexEntry>,
    /// Every message in the pack predates this Unix second.
    pub time_bound: i64,
}

pub(super) struct FrameIndexEntry {
    /// The frame's byte range in the pack.
    pub range: Range<usize>,
    ids: Option<Range<usize>>,
    filter: Range<usize>,
}

impl Index {
    /// The index of a pack that has none: a single frame that matches every query.
    pub fn single_frame(pack_size: usize) -> Self {
        let whole = FrameIndexEntry { range: 0..pack_size, ids: None, filter: 0..0 };
        Self { bytes: Vec::new(), frames: vec![whole], time_bound: i64::MAX }
    }

    /// Reads the size of the index from the last bytes of a pack.
    pub fn parse_size(footer: &[u8]) -> Option<usize> {
        let size = footer.split_last_chunk::<CHECKSUM_BYTES>()?.0.last_chunk()?;
        Some(u32::from_le_bytes(*size) as usize)
    }

    /// Returns `None` unless `bytes` are a valid index of the rest of the pack.
    pub fn parse(bytes: Vec<u8>, pack_size: usize) -> Option<Self> {
        let (checked, checksum) = bytes.split_last_chunk()?;
        if !bytes.starts_with(&MAGIC) || xxh3_64(checked) != u64::from_le_bytes(*checksum) {
            return None;
        }
        let (body, footer) = bytes.split_last_chunk::<FOOTER_BYTES>()?;
        let time_bound = i64::from_le_bytes(*footer.first_chunk()?);
        let (mut frames, mut index_offset, mut pack_offset) = (Vec::new(), HEADER_BYTES, 0);
        while index_offset < body.len() {
            let mut number = || {
                let number = body.get(advance(&mut index_offset, 4))?.first_chunk()?;
                Some(u32::from_le_bytes(*number) as usize).filter(|number| *number <= pack_size)
            };
            let (frame_size, entry_count, filter_size) = (number()?, number()?, number()?);
            frames.push(FrameIndexEntry {
                range: advance(&mut pack_offset, frame_size),
                ids: Some(advance(&mut index_offset, entry_count * size_of::<Uuid>())),
                filter: advance(&mut index_offset, filter_size),
            });
        }
        let is_consistent = index_offset == body.len() && pack_offset == pack_size - bytes.len();
        is_consistent.then_some(Self { bytes, frames, time_bound })
    }

    /// The id in the name of each file of a frame, or nil where it has none.
    pub fn ids(&self, frame: &FrameIndexEntry) -> Option<&[uuid::Bytes]> {
        Some(self.bytes[frame.ids.clone()?].as_chunks().0)
    }

    pub fn filter(&self, frame: &FrameIndexEntry) -> &[u8] {
        &self.bytes[frame.filter.clone()]
    }
}

/// Returns the range of `size` bytes at `position`, and advances `position` past it.
fn advance(position: &mut usize, size: usize) -> Range<usize> {
    let start = *position;
    *position = start.saturating_add(size);
    start..*position
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_index() -> Vec<u8> {
        let mut writer = IndexWriter::default();
        writer.add(70, &[Uuid::from_u128(1), Uuid::nil()], b"abc");
        writer.add(30, &[Uuid::from_u128(2)], b"");
        writer.finish(400)
    }

    #[test]
    fn index_round_trips() {
        let size = build_index().len();
        assert_eq!(Index::parse_size(&build_index()[size - FOOTER_BYTES..]), Some(size));
        let index = Index::parse(build_index(), 100 + size).unwrap();
        let summary = |frame: &FrameIndexEntry| {
            (frame.range.clone(), index.ids(frame).unwrap().len(), index.filter(frame).to_vec())
        };
        let frames: Vec<_> = index.frames.iter().map(summary).collect();
        assert_eq!(frames, [(0..70, 2, b"abc".to_vec()), (70..100, 1, Vec::new())]);
        assert_eq!(index.time_bound, 400);
    }

    #[test]
    fn index_is_rejected_after_bit_flip_or_size_change() {
        let size = build_index().len();
        for offset in 0..size {
            let mut bytes = build_index();
            bytes[offset] ^= 1;
            assert!(Index::parse(bytes, 100 + size).is_none(), "{offset}");
        }
        assert!(Index::parse(build_index(), 101 + size).is_none());
    }
}
