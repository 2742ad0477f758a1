//! The delivery ids that a root has accepted: 16 bytes each, in `.relay/<sender>/accepted/<period>`.
//!
//! A duplicate can arrive at any later time, so no id is ever removed. An id selects its page, so
//! the cost of a lookup does not grow with the age of the log.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::wire::DeliveryId;
use crate::post::error::Result;
use crate::store::relay::{self, DedupPage};
use crate::store::{Error, Mailbox};

/// If either limit is exceeded, the pages that the last batch did not use are evicted.
const MAX_CACHED_PAGES: usize = 256;
const MAX_CACHED_IDS: usize = 200_000;

#[derive(Debug, Default)]
pub(super) struct DedupLog {
    pages: HashMap<PathBuf, DedupPage>,
}

impl DedupLog {
    pub fn contains(&mut self, sender: &Mailbox, delivery_id: DeliveryId) -> Result<bool, Error> {
        Ok(self.load_page(&page_path(sender, delivery_id))?.contains(delivery_id.digest))
    }

    /// Adds `delivery_ids` to the log, durably.
    pub fn record_ids(&mut self, delivery_ids: &[(&Mailbox, DeliveryId)]) -> Result<(), Error> {
        let mut by_page: BTreeMap<PathBuf, (&Mailbox, Vec<u128>)> = BTreeMap::new();
        for &(sender, delivery_id) in delivery_ids {
            let page = by_page.entry(page_path(sender, delivery_id));
            page.or_insert((sender, Vec::new())).1.push(delivery_id.digest);
        }
        for (path, (sender, digests)) in &by_page {
            let result = self.load_page(path).and_then(|page| page.append(sender, digests));
            // After a failure, the cache may differ from the file.
            result.inspect_err(|_| self.pages.clear())?;
        }
        let cached_id_count: usize = self.pages.values().map(DedupPage::digest_count).sum();
        if cached_id_count > MAX_CACHED_IDS || self.pages.len() > MAX_CACHED_PAGES {
            self.pages.retain(|path, _| by_page.contains_key(path));
        }
        // Even with nothing added: the process that wrote them may have died before its sync.
        relay::sync_dedup_pages(by_page.keys())
    }

    fn load_page(&mut self, path: &Path) -> Result<&mut DedupPage, Error> {
        Ok(match self.pages.entry(path.to_owned()) {
            Entry::Occupied(cached) => cached.into_mut(),
            Entry::Vacant(missing) => missing.insert(DedupPage::load(path)?),
        })
    }
}

fn page_path(sender: &Mailbox, delivery_id: DeliveryId) -> PathBuf {
    relay::dedup_directory(sender).join(delivery_id.period.to_string())
}
