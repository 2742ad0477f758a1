//! A Bloom filter of 4-grams, which can show that a frame does not contain a text.
//!
//! Packs store these filters, so the hash function must never change.

use crate::format::has_escaped_ascii;

const NGRAM_BYTES: usize = 4;
/// The ASCII case bit of each byte.
const CASE_BITS: u32 = 0x2020_2020;
/// 2^32 divided by the golden ratio, for Fibonacci hashing.
const HASH_MULTIPLIER: u32 = 0x9e37_79b1;

/// Builds a filter of `size` bytes. It is empty if a file contains escaped ASCII.
pub(super) fn build<'a>(files: impl Iterator<Item = &'a [u8]> + Clone, size: usize) -> Vec<u8> {
    if size == 0 || files.clone().any(has_escaped_ascii) {
        return Vec::new();
    }
    let mut filter = vec![0; size];
    for file in files {
        hash_ngrams(file, size).for_each(|bit| filter[bit / 8] |= 1 << (bit % 8));
    }
    filter
}

/// False only if no file of `filter` contains the ASCII `text`, ignoring case.
pub(super) fn may_contain(filter: &[u8], text: &[u8]) -> bool {
    filter.is_empty()
        || hash_ngrams(text, filter.len()).all(|bit| filter[bit / 8] & 1 << (bit % 8) != 0)
}

fn hash_ngrams(text: &[u8], size: usize) -> impl Iterator<Item = usize> {
    text.windows(NGRAM_BYTES).filter_map(<[u8]>::first_chunk).map(move |ngram| {
        let hash = (u32::from_le_bytes(*ngram) | CASE_BITS).wrapping_mul(HASH_MULTIPLIER);
        ((u64::from(hash) * 8 * size as u64) >> u32::BITS) as usize
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_filter(files: &[&str], size: usize) -> Vec<u8> {
        build(files.iter().map(|file| file.as_bytes()), size)
    }

    #[test]
    fn every_substring_matches_ignoring_case() {
        let file = "{\"text\":\"Deadlock in src/Lib.rs [WORK-07]\"}";
        let filter = build_filter(&["another file", file], 64);
        for (start, end) in (0..file.len()).flat_map(|end| (0..end).map(move |start| (start, end)))
        {
            assert!(may_contain(&filter, file[start..=end].to_uppercase().as_bytes()));
        }
        assert!(!may_contain(&filter, b"livelock"));
    }

    #[test]
    fn file_with_escaped_ascii_matches_everything() {
        assert!(may_contain(&build_filter(&["plain", r#""\u0041BCD""#], 64), b"ABCD"));
        assert!(!may_contain(&build_filter(&["plain", r#""\u2014BCD""#], 64), b"ABCD"));
    }

    #[test]
    fn hash_function_is_stable() {
        assert_eq!(build_filter(&["Deadlock"], 8), [0, 0, 0, 4, 0, 34, 32, 16]);
    }
}
