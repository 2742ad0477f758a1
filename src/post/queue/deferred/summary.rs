//! What the last scan of a large `deferred/` concluded, so that a poll need not list it again.
//!
//! It holds only while the directory's ctime and the reports on its dependencies are unchanged.

use foldhash::HashSet;

use crate::message::Timestamp;
use crate::post::parallel::PARALLEL_THRESHOLD;
use crate::post::task::{ListingScope, TaskBoard, TaskKey};
use crate::store::cache::word_map::WordMap;
use crate::store::move_log::CTIME_GRANULARITY;
use crate::store::{Error, Mailbox};

const CACHE_NAME: &str = "deferred.index";

#[derive(Default)]
pub(super) struct Summary {
    pub next_due: Option<Timestamp>,
    pub dependencies: HashSet<TaskKey>,
    /// The digest of the reports that end those dependencies.
    pub digest: u64,
}

impl Summary {
    /// The summary of the directory as it was at `ctime`.
    pub fn load(mailbox: &Mailbox, ctime: Timestamp) -> Option<Self> {
        let cache = WordMap::load(mailbox.clone(), CACHE_NAME);
        let ([due_millis, digest], keys) = cache.get(hash_ctime(ctime))?.split_first_chunk()?;
        Some(Self {
            next_due: (*due_millis > 0).then(|| Timestamp::from_millis(*due_millis as i64)),
            dependencies: keys.iter().copied().map(TaskKey::from_word).collect(),
            digest: *digest,
        })
    }

    /// Whether no message can have become ready.
    pub fn is_current(&self, board: &mut TaskBoard, now: Timestamp) -> Result<bool, Error> {
        Ok(self.next_due.is_none_or(|due| due > now)
            && (self.dependencies.is_empty()
                || board.list(ListingScope::Reports)?.find_endings(&self.dependencies).digest
                    == self.digest))
    }

    /// `ctime` was read at `scan_time`, before the directory's `file_count` files were listed.
    pub fn save(
        &self,
        mailbox: &Mailbox,
        ctime: Timestamp,
        scan_time: Timestamp,
        file_count: usize,
    ) {
        if file_count >= PARALLEL_THRESHOLD && scan_time.duration_since(ctime) > CTIME_GRANULARITY {
            let header = [self.next_due.map_or(0, |due| due.to_millis() as u64), self.digest];
            let words = header.into_iter().chain(self.dependencies.iter().map(|key| key.to_word()));
            WordMap::write_single(
                mailbox,
                CACHE_NAME,
                hash_ctime(ctime),
                &words.collect::<Vec<_>>(),
            );
        }
    }
}

fn hash_ctime(ctime: Timestamp) -> u64 {
    let (seconds, nanos) = ctime.to_unix();
    (seconds as u64) << 30 | u64::from(nanos)
}
