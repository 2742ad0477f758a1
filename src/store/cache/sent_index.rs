//! Which packs of `sent/` can contain a given id or idempotency key.
//!
//! A pack never changes, so the key hashes of its files are computed once and cached. A cache record
//! is `[hash of the pack's name: u64][count: u32][count key hashes: u32][XXH3 of all that: u64]`,
//! little-endian. A missing or corrupt record is rebuilt from the pack.

use std::io::ErrorKind;

use foldhash::HashMap;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use crate::message::id;
use crate::store::error::{Error, Result};
use crate::store::file_name;
use crate::store::mailbox::{Mailbox, State};
use crate::store::pack::Pack;

const CACHE_NAME: &str = "sent.keys";

/// Equal for all ids of one idempotency key. Unrelated ids collide once in 2^32.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct KeyHash(u32);

impl KeyHash {
    /// `file_id` is an id as a file name contains it.
    pub fn from_file_id(file_id: &str) -> Self {
        let hash_text = || Self(xxh3_64(file_id.to_ascii_lowercase().as_bytes()) as u32);
        id::parse(file_id).map_or_else(hash_text, Self::from_uuid)
    }

    pub fn from_file_name(name: &str) -> Option<Self> {
        file_name::parse_id(name).map(Self::from_file_id)
    }

    pub fn from_uuid(id: Uuid) -> Self {
        let hash = id::key_hash(id).map_or_else(|| xxh3_64(id.as_bytes()), |key| xxh3_64(&key));
        Self(hash as u32)
    }
}

/// A pack of `sent/`, with the key hash of each file whose name contains an id.
pub(crate) struct IndexedPack {
    pub pack: Pack,
    pub key_hashes: Vec<KeyHash>,
    /// Set if the pack is corrupt, so that `key_hashes` may be incomplete.
    pub error: Option<Error>,
}

/// Indexes every pack of the sender's `sent/`. The caller holds the sender's lock.
pub(crate) fn load_sent_index(sender: &Mailbox) -> Result<Vec<IndexedPack>> {
    let packs = match Pack::list(sender, State::Sent) {
        // Nothing can have been packed there.
        Err(error) if error.io_kind() == Some(ErrorKind::NotADirectory) => Vec::new(),
        packs => packs?,
    };
    if packs.is_empty() {
        return Ok(Vec::new());
    }
    let cache_bytes = sender.read_cache(CACHE_NAME);
    let mut remaining = cache_bytes.as_slice();
    let mut cached: HashMap<u64, Vec<KeyHash>> =
        std::iter::from_fn(|| decode_record(&mut remaining)).collect();
    let mut has_new_record = false;
    let index_pack = |pack: Pack| match cached.remove(&hash_pack_name(&pack)) {
        Some(key_hashes) => IndexedPack { pack, key_hashes, error: None },
        None => {
            let mut key_hashes = Vec::new();
            let error = read_key_hashes(&pack, &mut key_hashes).err();
            has_new_record |= error.is_none();
            IndexedPack { pack, key_hashes, error }
        }
    };
    let index: Vec<IndexedPack> = packs.into_iter().map(index_pack).collect();
    if has_new_record || !cached.is_empty() {
        let complete = index.iter().filter(|indexed| indexed.error.is_none());
        sender.write_cache(CACHE_NAME, &complete.map(encode_record).collect::<Vec<_>>().concat());
    }
    Ok(index)
}

/// Decompresses only the frames whose ids the pack's own index does not list.
fn read_key_hashes(pack: &Pack, key_hashes: &mut Vec<KeyHash>) -> Result<()> {
    let mut result = Ok(());
    for frame in pack.open()?.iter().flat_map(|open| open.frames()) {
        if frame.may_contain_id(|_| false) {
            result = result.and(frame.for_each_entry(|_, file| {
                key_hashes.extend(KeyHash::from_file_name(&file.name()))
            }));
        } else {
            key_hashes.extend(frame.ids().map(KeyHash::from_uuid));
        }
    }
    result
}

fn hash_pack_name(pack: &Pack) -> u64 {
    xxh3_64(pack.path().file_name().unwrap_or_default().as_encoded_bytes())
}

fn encode_record(IndexedPack { pack, key_hashes, .. }: &IndexedPack) -> Vec<u8> {
    let mut record = hash_pack_name(pack).to_le_bytes().to_vec();
    record.extend((key_hashes.len() as u32).to_le_bytes());
    record.extend(key_hashes.iter().flat_map(|hash| hash.0.to_le_bytes()));
    record.extend(xxh3_64(&record).to_le_bytes());
    record
}

/// Takes one record off the front of `bytes`. `None` at the end, or at a corrupt record.
fn decode_record(bytes: &mut &[u8]) -> Option<(u64, Vec<KeyHash>)> {
    let (name_hash, rest) = bytes.split_first_chunk()?;
    let (count, rest) = rest.split_first_chunk()?;
    let size = (u32::from_le_bytes(*count) as usize).checked_mul(size_of::<u32>())?;
    let (key_hashes, rest) = rest.split_at_checked(size)?;
    let checked = &bytes[..bytes.len() - rest.len()];
    let (checksum, rest) = rest.split_first_chunk()?;
    *bytes = rest;
    let key_hashes = key_hashes.as_chunks().0.iter().map(|hash| KeyHash(u32::from_le_bytes(*hash)));
    (xxh3_64(checked) == u64::from_le_bytes(*checksum))
        .then(|| (u64::from_le_bytes(*name_hash), key_hashes.collect()))
}
