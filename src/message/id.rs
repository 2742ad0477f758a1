//! Generated message ids: version 4 UUIDs whose last two bytes are a checksum of the others.
//!
//! The checksum distinguishes them from hand-written ids, which repeat and share long prefixes.
//! Only a generated id is assumed to be unique in its first eight characters, or as a file name.

use uuid::{Builder, Uuid};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

/// The bytes shared by all ids with the same idempotency key.
const KEY_BYTES: std::ops::Range<usize> = 8..14;
const CHECKSUM_OFFSET: usize = 14;
pub(crate) const SHORT_LENGTH: usize = 8;

pub(crate) fn generate() -> Uuid {
    add_checksum(Uuid::new_v4().into_bytes())
}

/// Derives an id deterministically from `parts`.
pub(crate) fn derive(parts: &[&str]) -> Uuid {
    add_checksum(hash_parts(parts))
}

/// Derives the id of one message of an idempotent send. [`key_hash`] depends only on `key`.
pub(crate) fn derive_keyed(key: &[&str], message: &[&str]) -> Uuid {
    let mut bytes = hash_parts(&[key, message].concat());
    bytes[KEY_BYTES].copy_from_slice(&hash_parts(key)[KEY_BYTES]);
    add_checksum(bytes)
}

/// Returns the hash of the idempotency key, if `id` is generated.
pub(crate) fn key_hash(id: Uuid) -> Option<[u8; 6]> {
    id.as_bytes()[KEY_BYTES].try_into().ok().filter(|_| is_generated(id))
}

/// Parses the hyphenated form, the only one that the formats allow.
pub(crate) fn parse(text: &str) -> Option<Uuid> {
    Uuid::try_parse(text).ok().filter(|_| text.len() == uuid::fmt::Hyphenated::LENGTH)
}

pub(crate) fn is_generated(id: Uuid) -> bool {
    add_checksum(id.into_bytes()) == id
}

/// Abbreviates a generated id to eight characters. Any other id is returned whole.
pub fn short_id(id: &str) -> &str {
    if parse(id).is_some_and(is_generated) { &id[..SHORT_LENGTH] } else { id }
}

fn hash_parts(parts: &[&str]) -> [u8; 16] {
    xxh3_128(parts.join("\0").as_bytes()).to_be_bytes()
}

fn add_checksum(bytes: [u8; 16]) -> Uuid {
    let mut bytes = Builder::from_random_bytes(bytes).into_uuid().into_bytes();
    let checksum = xxh3_64(&bytes[..CHECKSUM_OFFSET]) as u16;
    bytes[CHECKSUM_OFFSET..].copy_from_slice(&checksum.to_be_bytes());
    Uuid::from_bytes(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_generated_ids_are_abbreviated() {
        let generated = generate();
        assert_eq!(generated.get_version_num(), 4);
        assert_eq!(short_id(&generated.to_string()).len(), 8);
        assert_eq!(short_id("11111111-2222-4333-8444-555555555555").len(), 36);
    }

    #[test]
    fn ids_with_same_idempotency_key_share_key_hash() {
        let first = derive_keyed(&["ann", "k"], &["0"]);
        let second = derive_keyed(&["ann", "k"], &["1"]);
        assert_ne!(first, second);
        assert_eq!(key_hash(first).unwrap(), key_hash(second).unwrap());
        assert_ne!(key_hash(first), key_hash(derive_keyed(&["ann", "other"], &["0"])));
    }
}
