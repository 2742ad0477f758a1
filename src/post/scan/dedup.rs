//! Merges the stored copies of a message: the sender's, the recipient's, and any in a pack.

use foldhash::HashMap;

use crate::message::Timestamp;
use crate::post::parallel::sort_parallel;
use crate::store::cache::order::SortKey;
use crate::store::{Location, State};

/// One stored copy of a message.
#[derive(Clone, Debug)]
pub struct ScanEntry<T> {
    /// Identifies this copy in [`ScanDelta::removed`](super::ScanDelta::removed).
    pub key: u64,
    /// Equal for every copy of the message.
    pub fingerprint: u64,
    pub(crate) time: Timestamp,
    modified: Timestamp,
    source: CopySource,
    /// What the caller mapped the message to.
    pub item: T,
}

/// Ordered from the copy that best shows the message's state to the one that says least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum CopySource {
    Archive,
    Cancelled,
    Failed,
    Claimed,
    Inbox,
    Deferred,
    PackedArchive,
    Outbox,
    Sent,
}

impl ScanEntry<()> {
    pub(crate) fn new(key: u64, sort_key: SortKey, location: &Location) -> Self {
        let source = match location.state {
            State::Archive if location.pack().is_some() => CopySource::PackedArchive,
            State::Archive => CopySource::Archive,
            State::Failed => CopySource::Failed,
            State::Claimed => CopySource::Claimed,
            State::Inbox => CopySource::Inbox,
            State::Deferred => CopySource::Deferred,
            State::Cancelled => CopySource::Cancelled,
            State::Outbox => CopySource::Outbox,
            State::Sent => CopySource::Sent,
        };
        let SortKey { fingerprint, time, version, .. } = sort_key;
        Self { key, fingerprint, time, modified: version.modified, source, item: () }
    }
}

impl<T> ScanEntry<T> {
    pub(crate) fn with_item<U>(&self, item: U) -> ScanEntry<U> {
        let Self { key, fingerprint, time, modified, source, .. } = *self;
        ScanEntry { key, fingerprint, time, modified, source, item }
    }
}

/// Keeps the preferred copy of each message, and sorts the result by time.
pub(crate) fn dedup_and_sort<T: Send>(entries: &mut Vec<ScanEntry<T>>) {
    let get_rank = |entry: &ScanEntry<T>| (entry.fingerprint, entry.source, entry.modified);
    sort_parallel(entries, |a, b| get_rank(a).cmp(&get_rank(b)));
    // Two files in an inbox are two deliveries, even if their bytes are equal.
    entries.dedup_by(|a, b| {
        a.fingerprint == b.fingerprint && [a.source, b.source] != [CopySource::Inbox; 2]
    });
    let get_age = |entry: &ScanEntry<T>| (entry.time, entry.modified, entry.fingerprint);
    sort_parallel(entries, |a, b| get_age(a).cmp(&get_age(b)));
}

/// The copies that an [`IncrementalScanner`](super::IncrementalScanner) has found, and that still exist.
#[derive(Debug)]
pub struct MessageIndex<T>(HashMap<u64, ScanEntry<T>>);

impl<T> Default for MessageIndex<T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<T: Sync> MessageIndex<T> {
    /// Applies the result of one scan, and returns whether anything changed.
    pub fn update(&mut self, added: Vec<ScanEntry<T>>, removed: Vec<u64>) -> bool {
        let has_changed = !removed.is_empty() || !added.is_empty();
        for key in removed {
            self.0.remove(&key);
        }
        self.0.extend(added.into_iter().map(|entry| (entry.key, entry)));
        has_changed
    }

    /// Each message once, oldest first.
    pub fn messages(&self) -> Vec<&ScanEntry<T>> {
        let mut entries = self.0.values().map(|entry| entry.with_item(entry)).collect();
        dedup_and_sort(&mut entries);
        entries.into_iter().map(|entry| entry.item).collect()
    }
}
