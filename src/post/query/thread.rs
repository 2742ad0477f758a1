//! Finds a thread: the messages that are linked by `in_reply_to` and `thread_id`.

use foldhash::HashSet;
use xxhash_rust::xxh3::xxh3_64;

use crate::message::is_name_char;
use crate::post::handle::matches_id;
use crate::post::stored_message::StoredMessage;

/// What links a message to others. It is small enough to keep for every message of a root.
#[derive(Clone, Copy, Debug)]
pub struct ThreadKeys {
    /// Hashes of its own id, of the one it answers, and of its thread's.
    ids: [Option<u64>; 3],
    /// Whether it is the message that was asked for.
    is_start: bool,
}

impl ThreadKeys {
    /// The keys of `stored`.
    pub fn of(stored: &StoredMessage) -> Self {
        // An unfilled placeholder such as `{{uuid()}}` would link unrelated messages.
        let is_id =
            |id: &str| !id.is_empty() && id.chars().all(|c| is_name_char(c) || "./:".contains(c));
        let hash = |id: &str| is_id(id).then(|| xxh3_64(id.to_ascii_lowercase().as_bytes()));
        let message = &stored.message;
        let ids = [Some(message.id()), message.in_reply_to(), Some(message.thread_id())];
        Self { ids: ids.map(|id| hash(&id?)), is_start: false }
    }

    fn ids(&self) -> impl Iterator<Item = u64> {
        self.ids.into_iter().flatten()
    }
}

/// The ids of one thread that are known so far.
#[derive(Debug)]
pub struct Thread {
    handle: Option<String>,
    ids: HashSet<u64>,
}

impl Thread {
    /// The thread of the message with these keys.
    pub fn of(start: &ThreadKeys) -> Self {
        Self { handle: None, ids: start.ids().collect() }
    }

    /// The thread of the message that `handle` identifies, which [`get_keys`](Self::get_keys) detects.
    pub(crate) fn from_handle(handle: &str) -> Self {
        Self { handle: Some(handle.to_owned()), ids: HashSet::default() }
    }

    /// Whether any of its messages was found.
    pub(crate) fn is_found(&self) -> bool {
        !self.ids.is_empty()
    }

    pub(crate) fn get_keys(&self, stored: &StoredMessage) -> ThreadKeys {
        let is_start = self.handle.as_deref().is_some_and(|handle| {
            matches_id(handle, &stored.message.id())
                || handle == stored.fingerprint_text()
                || handle == stored.location.file_name()
        });
        ThreadKeys { is_start, ..ThreadKeys::of(stored) }
    }

    /// Adds each of `messages` that is linked to the thread, directly or indirectly.
    pub fn extend<'a>(&mut self, messages: impl Iterator<Item = &'a ThreadKeys>) {
        let (mut by_id, mut stack) = (Vec::new(), Vec::new());
        for keys in messages {
            if self.contains(keys) {
                stack.push(keys);
            } else {
                by_id.extend(keys.ids().map(|id| (id, keys)));
            }
        }
        by_id.sort_unstable_by_key(|(id, _)| *id);
        while let Some(keys) = stack.pop() {
            for id in keys.ids().filter(|id| self.ids.insert(*id)) {
                let candidates = &by_id[by_id.partition_point(|(other, _)| *other < id)..];
                let linked = candidates.iter().take_while(|(other, _)| *other == id);
                stack.extend(linked.map(|(_, keys)| keys));
            }
        }
    }

    /// Whether the message with these keys belongs to it.
    pub fn contains(&self, keys: &ThreadKeys) -> bool {
        keys.is_start || keys.ids().any(|id| self.ids.contains(&id))
    }
}
