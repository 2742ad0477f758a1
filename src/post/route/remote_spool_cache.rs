//! A cache of the outbox files that wait for the relay, so that a poll need not read them again.

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

use crate::message::AgentName;
use crate::post::error::join;
use crate::store::cache::record_log;
use crate::store::{Entry, Mailbox, file_name};

const CACHE_FILE: &str = "outbox.parked";
/// Reading fewer files than this costs less than the cache does.
const MIN_CACHED_FILE_COUNT: usize = 32;

/// The files of one outbox that are spooled for the relay, as of one routing pass.
pub(super) struct RemoteSpoolCache {
    /// A hash of the remote agents, so that changing them invalidates every key.
    salt: u64,
    keys: Vec<u64>,
    cached_count: usize,
}

impl RemoteSpoolCache {
    /// Loads the cache of `mailbox`, and removes the files that it lists from `entries`.
    pub fn remove_cached(
        mailbox: &Mailbox,
        remote: &[AgentName],
        entries: &mut Vec<Entry>,
    ) -> Self {
        let salt = xxh3_64(join(remote, ",").as_bytes());
        let mut cache = Self { salt, keys: Vec::new(), cached_count: 0 };
        if !remote.is_empty() && entries.len() >= MIN_CACHED_FILE_COUNT {
            let bytes = mailbox.read_cache(CACHE_FILE);
            let cached_keys: HashSet<u64> = record_log::decode(&bytes).map(|[key]| key).collect();
            let removed =
                entries.extract_if(.., |entry| cached_keys.contains(&hash_name(salt, &entry.name)));
            cache.keys.extend(removed.map(|entry| hash_name(salt, &entry.name)));
            cache.cached_count = cache.keys.len();
        }
        cache
    }

    pub fn add(&mut self, name: &str) {
        // Another file can reuse a non-unique name before the next pass.
        if file_name::is_unique(name) {
            self.keys.push(hash_name(self.salt, name));
        }
    }

    pub fn save(self, mailbox: &Mailbox) {
        if self.keys.len() - self.cached_count >= MIN_CACHED_FILE_COUNT {
            let bytes = record_log::encode(self.keys.into_iter().map(|key| [key]));
            mailbox.write_cache(CACHE_FILE, &bytes);
        }
    }
}

fn hash_name(salt: u64, name: &str) -> u64 {
    xxh3_64(name.as_bytes()) ^ salt
}
