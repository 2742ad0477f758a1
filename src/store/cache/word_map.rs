//! A cached map from a 64-bit key to a list of 64-bit words.
//!
//! A record is `[key][count][count words][XXH3 of all that]`. New records are appended.

use std::sync::Arc;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::record_log;
use crate::store::mailbox::Mailbox;

const WORD_BYTES: usize = size_of::<u64>();
/// A smaller map is not worth compacting.
const MIN_COMPACTION_COUNT: usize = 4096;

#[derive(Debug)]
pub(crate) struct WordMap {
    mailbox: Mailbox,
    file_name: &'static str,
    entries: HashMap<u64, Arc<[u64]>>,
    /// The records that are not in the file yet.
    unsaved: Vec<u8>,
    saved_count: usize,
}

impl WordMap {
    pub fn load(mailbox: Mailbox, file_name: &'static str) -> Self {
        let bytes = mailbox.read_cache(file_name);
        let mut remaining = bytes.as_slice();
        let records: Vec<_> = std::iter::from_fn(|| decode_record(&mut remaining)).collect();
        let entries = HashMap::from_iter(records);
        let saved_count = entries.len();
        let map = Self { mailbox, file_name, entries, unsaved: Vec::new(), saved_count };
        // No record after a corrupt one could be read.
        if !remaining.is_empty() {
            map.rewrite();
        }
        map
    }

    /// Replaces the file with a map of one entry.
    pub fn write_single(mailbox: &Mailbox, file_name: &str, key: u64, words: &[u64]) {
        mailbox.write_cache(file_name, &encode_record(key, words));
    }

    pub fn get(&self, key: u64) -> Option<&Arc<[u64]>> {
        self.entries.get(&key)
    }

    pub fn insert(&mut self, key: u64, words: Arc<[u64]>) {
        self.unsaved.extend(encode_record(key, &words));
        self.entries.insert(key, words);
    }

    /// Appends the new records. Each time that their count doubles, it keeps only those that
    /// `list_live_keys` returns.
    pub fn save(&mut self, list_live_keys: impl FnOnce() -> Vec<u64>) {
        let (records, count) = (std::mem::take(&mut self.unsaved), self.entries.len());
        if count >= MIN_COMPACTION_COUNT && count.ilog2() > self.saved_count.max(1).ilog2() {
            let live =
                list_live_keys().into_iter().filter_map(|key| self.entries.remove_entry(&key));
            self.entries = live.collect();
            self.rewrite();
        } else if !records.is_empty() {
            let _ =
                self.mailbox.filesystem().append(&self.mailbox.work_path(self.file_name), &records);
        }
        self.saved_count = self.entries.len();
    }

    fn rewrite(&self) {
        let records = self.entries.iter().flat_map(|(key, words)| encode_record(*key, words));
        self.mailbox.write_cache(self.file_name, &records.collect::<Vec<u8>>());
    }
}

fn encode_record(key: u64, words: &[u64]) -> Vec<u8> {
    let header = [key, words.len() as u64];
    let mut record = record_log::encode(header.iter().chain(words).map(|word| [*word]));
    record.extend(xxh3_64(&record).to_le_bytes());
    record
}

/// Takes one record off the front of `bytes`. `None` at the end, or at a corrupt record.
fn decode_record(bytes: &mut &[u8]) -> Option<(u64, Arc<[u64]>)> {
    let [key, count] = record_log::decode(bytes).next()?;
    let size = usize::try_from(count).ok()?.checked_add(2)?.checked_mul(WORD_BYTES)?;
    let (checked, rest) = bytes.split_at_checked(size)?;
    let (checksum, rest) = rest.split_first_chunk()?;
    if xxh3_64(checked) != u64::from_le_bytes(*checksum) {
        return None;
    }
    *bytes = rest;
    let (words, _) = checked[2 * WORD_BYTES..].as_chunks();
    Some((key, words.iter().copied().map(u64::from_le_bytes).collect()))
}
