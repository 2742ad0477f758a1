//! Lets a follower rescan an inbox without listing the many files that its filter has rejected.

use foldhash::HashSet;
use uuid::Uuid;

use crate::post::parallel::PARALLEL_THRESHOLD;
use crate::post::queue::pending::PendingScan;
use crate::post::scan::FileStatus;
use crate::store::watch::MAX_CHANGED_NAMES;
use crate::store::{self, Entry, Mailbox, State};

/// The result of the last full scan, and the changes that events have reported since.
#[derive(Debug)]
pub(super) struct Baseline {
    /// The sorted ids of the files that the scan skipped.
    skipped_ids: Vec<Uuid>,
    /// The names of all other files.
    names: HashSet<String>,
}

impl Baseline {
    /// `None` unless the full `scan` skipped many files, and left few.
    pub fn new(scan: &PendingScan) -> Option<Self> {
        if scan.skipped.len() < PARALLEL_THRESHOLD
            || scan.messages.len() + scan.unavailable.len() > MAX_CHANGED_NAMES
        {
            return None;
        }
        let pending = scan.messages.iter().map(|(_, message)| message.location());
        let locations = pending.chain(scan.unavailable.iter().filter_map(FileStatus::location));
        let mut skipped_ids = scan.skipped_ids.clone();
        skipped_ids.sort_unstable();
        Some(Self { skipped_ids, names: locations.map(|it| it.name.clone()).collect() })
    }

    /// `None` if a full scan is cheaper.
    pub fn add_names(mut self, names: HashSet<String>) -> Option<Self> {
        self.names.extend(names);
        (self.names.len() <= MAX_CHANGED_NAMES).then_some(self)
    }

    /// The files to scan. It forgets the names that no longer exist.
    pub fn find_entries(&mut self, mailbox: &Mailbox) -> Result<Vec<Entry>, store::Error> {
        let entries = mailbox.find_entries(State::Inbox, &self.names)?;
        self.names = entries.iter().map(|entry| entry.name.clone()).collect();
        Ok(entries)
    }

    /// The skipped ids that share their first eight characters with one of `ids`.
    pub fn find_similar_ids(&self, ids: &[Uuid]) -> Vec<Uuid> {
        let get_prefix = |id: &Uuid| id.as_fields().0;
        let find_ids = |prefix| {
            let start = self.skipped_ids.partition_point(|id| get_prefix(id) < prefix);
            self.skipped_ids[start..].iter().take_while(move |id| get_prefix(id) == prefix)
        };
        let prefixes: HashSet<u32> = ids.iter().map(get_prefix).collect();
        prefixes.into_iter().flat_map(find_ids).copied().collect()
    }
}
