//! Caches the sort key of each inbox file, so that finding the next message reads only that file.
//!
//! Delivery appends to the cache, and a poll rewrites it when it is stale. It never decides which
//! messages are pending or what they contain.

use foldhash::HashMap;
use strum::VariantArray;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::record_log;
use crate::message::{Priority, Timestamp};
use crate::store::fs::{Entry, FileVersion, Stat};
use crate::store::mailbox::{Mailbox, State};

const CACHE_NAME: &str = "inbox.v4.order";
const WORD_COUNT: usize = 8;
/// The flags share a byte with the priority.
const PRIORITY_MASK: u8 = 0x0f;
const FLAGS: [u8; 3] = [0x10, 0x20, 0x40];
/// A smaller cache is not worth compacting.
const MIN_COMPACTION_RECORDS: usize = 1024;

/// The properties of a message that determine its position in the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SortKey {
    pub priority: Priority,
    pub time: Timestamp,
    /// The file's mtime orders messages with equal timestamps.
    pub version: FileVersion,
    /// Whole seconds since 1970, rounded down; `u32::MAX` for never.
    pub expiry: u32,
    /// The message's identity, so that a listing can merge its copies without reading it.
    pub fingerprint: u64,
}

/// What a scan needs to know of a file that it does not read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OrderRecord {
    pub sort_key: SortKey,
    /// The message's id, if it is a UUID.
    pub id: Option<Uuid>,
    pub is_text: bool,
    /// Whether it can be counted without being read.
    pub is_unconditional: bool,
}

/// Identifies a file until it is renamed or replaced, if its name contains its message's id.
pub(crate) fn file_key(entry: &Entry) -> u64 {
    xxh3_64_with_seed(entry.name.as_bytes(), entry.inode)
}

/// Identifies the contents of a file with any name, once its ctime is too old to be assigned again.
pub(crate) fn compute_version_key(name: &str, stat: &Stat) -> u64 {
    let (seconds, nanos) = stat.changed.to_unix();
    let words = [stat.inode, stat.size, seconds as u64, nanos.into()].map(u64::to_le_bytes);
    xxh3_64_with_seed(words.as_flattened(), xxh3_64_with_seed(name.as_bytes(), 0))
}

/// The records of one inbox, by [`file_key`] or [`compute_version_key`].
#[derive(Debug)]
pub(crate) struct OrderCache {
    bytes: Vec<u8>,
    /// The index of each key's last record. A table of decoded records would be four times as large.
    indices: HashMap<u64, usize>,
}

impl OrderCache {
    pub fn load(mailbox: &Mailbox) -> Self {
        let bytes = mailbox.read_cache(CACHE_NAME);
        let keys = record_log::decode::<WORD_COUNT>(&bytes).map(|[key, ..]| key);
        let indices = keys.enumerate().map(|(index, key)| (key, index)).collect();
        Self { bytes, indices }
    }

    pub fn len(&self) -> usize {
        self.indices.len()
    }

    pub fn get(&self, key: u64) -> Option<OrderRecord> {
        let offset = self.indices.get(&key)? * size_of::<[u64; WORD_COUNT]>();
        decode(record_log::decode(&self.bytes[offset..]).next()?)
    }

    pub fn discard(mailbox: &Mailbox) {
        mailbox.discard_cache(CACHE_NAME);
    }

    pub fn save(mailbox: &Mailbox, records: impl Iterator<Item = (u64, OrderRecord)>) {
        mailbox.write_cache(CACHE_NAME, &record_log::encode(records.map(encode)));
    }

    /// Appends records. A poll of a small inbox never rewrites the cache, so it is compacted here
    /// each time that its record count doubles.
    pub fn add(mailbox: &Mailbox, records: impl Iterator<Item = (u64, OrderRecord)>) {
        let records: Vec<_> = records.map(encode).collect();
        let added_count = records.len();
        if added_count == 0 {
            return;
        }
        let Ok(count) = record_log::append(mailbox, &mailbox.work_path(CACHE_NAME), records) else {
            return;
        };
        let previous_count = count.saturating_sub(added_count);
        if previous_count > 0
            && count >= MIN_COMPACTION_RECORDS
            && count.ilog2() > previous_count.ilog2()
        {
            Self::remove_stale_records(mailbox);
        }
    }

    fn remove_stale_records(mailbox: &Mailbox) {
        let cache = Self::load(mailbox);
        let Ok(entries) = mailbox.list(State::Inbox) else { return };
        if cache.len() > 2 * entries.len() {
            Self::save(
                mailbox,
                entries.iter().map(file_key).filter_map(|key| Some((key, cache.get(key)?))),
            );
        }
    }
}

/// The words are: the key; the seconds of each time; the nanoseconds of both; the expiry, size,
/// flags and priority; the fingerprint; the halves of the id.
fn encode((key, record): (u64, OrderRecord)) -> [u64; WORD_COUNT] {
    let OrderRecord { sort_key, id, is_text, is_unconditional } = record;
    let SortKey { priority, time, version, expiry, fingerprint } = sort_key;
    let join_halves = |high: u32, low: u32| u64::from(high) << u32::BITS | u64::from(low);
    let ((time, time_nanos), (modified, modified_nanos)) =
        (time.to_unix(), version.modified.to_unix());
    let flags = [id.is_some(), is_text, is_unconditional].into_iter().zip(FLAGS);
    let low_byte =
        flags.fold(priority as u8, |byte, (is_set, flag)| byte | (flag * u8::from(is_set)));
    let rest = join_halves(expiry, version.size << u8::BITS | u32::from(low_byte));
    let (id_high, id_low) = id.unwrap_or_default().as_u64_pair();
    let nanos = join_halves(time_nanos, modified_nanos);
    [key, time as u64, modified as u64, nanos, rest, fingerprint, id_high, id_low]
}

fn decode(record: [u64; WORD_COUNT]) -> Option<OrderRecord> {
    let split_halves = |word: u64| ((word >> u32::BITS) as u32, word as u32);
    let [_, time, modified, nanos, rest, fingerprint, id_high, id_low] = record;
    let ((time_nanos, modified_nanos), (expiry, size_and_priority)) =
        (split_halves(nanos), split_halves(rest));
    let modified = Timestamp::from_unix(modified as i64, modified_nanos);
    let sort_key = SortKey {
        priority: *Priority::VARIANTS.get(usize::from(size_and_priority as u8 & PRIORITY_MASK))?,
        time: Timestamp::from_unix(time as i64, time_nanos),
        version: FileVersion { size: size_and_priority >> u8::BITS, modified },
        expiry,
        fingerprint,
    };
    let [has_id, is_text, is_unconditional] = FLAGS.map(|flag| size_and_priority as u8 & flag != 0);
    let id = has_id.then(|| Uuid::from_u64_pair(id_high, id_low));
    Some(OrderRecord { sort_key, id, is_text, is_unconditional })
}
