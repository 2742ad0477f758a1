//! The codec of the logs whose records are `N` little-endian 64-bit words.

use std::path::Path;

use crate::store::error::Result;
use crate::store::mailbox::Mailbox;

pub fn encode<const N: usize>(records: impl IntoIterator<Item = [u64; N]>) -> Vec<u8> {
    records.into_iter().flatten().flat_map(u64::to_le_bytes).collect()
}

/// Ignores a truncated last record.
pub fn decode<const N: usize>(bytes: &[u8]) -> impl ExactSizeIterator<Item = [u64; N]> {
    let (words, _) = bytes.as_chunks();
    words.as_chunks::<N>().0.iter().map(|record| record.map(u64::from_le_bytes))
}

/// Appends without a sync, and returns the number of records that the log then has.
pub fn append<const N: usize>(
    mailbox: &Mailbox,
    path: &Path,
    records: impl IntoIterator<Item = [u64; N]>,
) -> Result<usize> {
    Ok(mailbox.filesystem().append(path, &encode(records))? as usize / size_of::<[u64; N]>())
}
