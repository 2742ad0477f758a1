//! Reads the paths in a git index; see gitformat-index(5).

use std::collections::BTreeSet;
use std::path::Path;

use crate::store::fs;

const MAX_INDEX_BYTES: usize = 1 << 30;
const HEADER_BYTES: usize = 12;
const STAT_BYTES: usize = 40;
/// SHA-1 and SHA-256. The index does not say which it uses.
const HASH_BYTES: [usize; 2] = [20, 32];
const EXTENDED_FLAG: u16 = 0x4000;
const PATH_LENGTH_MASK: u16 = 0xfff;

pub(super) fn list_tracked_names(git_directory: &Path, prefix: &str) -> BTreeSet<String> {
    let mut entries = fs::list_directory(git_directory).unwrap_or_default();
    // A split index keeps most entries in a shared file.
    entries.retain(|entry| entry.name == "index" || entry.name.starts_with("sharedindex."));
    let read_names = |entry: &fs::Entry| {
        let index = fs::read_input(&git_directory.join(&entry.name), MAX_INDEX_BYTES).ok()?;
        let bytes = index.bytes?;
        HASH_BYTES.into_iter().find_map(|hash_bytes| parse_names(&bytes, hash_bytes, prefix))
    };
    entries.iter().filter_map(read_names).flatten().collect()
}

/// `None` if `index` is malformed for this `hash_bytes`.
fn parse_names(index: &[u8], hash_bytes: usize, prefix: &str) -> Option<BTreeSet<String>> {
    let read_u32 = |offset| Some(u32::from_be_bytes(*index.get(offset..)?.first_chunk()?));
    let (is_compressed, entry_count) = (read_u32(4)? == 4, read_u32(8)?);
    let (mut names, mut path, mut offset) = (BTreeSet::new(), Vec::new(), HEADER_BYTES);
    for _ in 0..entry_count {
        let start = offset;
        offset += STAT_BYTES + hash_bytes;
        let flags = u16::from_be_bytes(*index.get(offset..)?.first_chunk()?);
        offset += if flags & EXTENDED_FLAG == 0 { 2 } else { 4 };
        let removed = if is_compressed { read_varint(index, &mut offset)? } else { path.len() };
        path.truncate(path.len().checked_sub(removed)?);
        let suffix = index.get(offset..)?.split(|byte| *byte == 0).next()?;
        path.extend(suffix);
        offset += suffix.len() + 1;
        if !is_compressed {
            offset = start + (offset - start).next_multiple_of(8);
        }
        if usize::from(flags & PATH_LENGTH_MASK) != path.len().min(PATH_LENGTH_MASK.into()) {
            return None;
        }
        if let Some(rest) = path.strip_prefix(prefix.as_bytes()) {
            names.insert(String::from_utf8_lossy(rest.split(|byte| *byte == b'/').next()?).into());
        }
    }
    Some(names)
}

fn read_varint(bytes: &[u8], offset: &mut usize) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.get(*offset)?;
        *offset += 1;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
