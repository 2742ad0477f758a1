//! Finds messages that have moved since a listing saw them. One scan serves for all of them.

use foldhash::{HashMap, HashSet};

use crate::message::AgentName;
use crate::post::context::Context;
use crate::post::scan::{IncrementalScanner, Query, ScanDelta, load_messages};
use crate::post::stored_message::StoredMessage;
use crate::store::Location;
use crate::store::move_log::MAX_PASS_COUNT;

#[derive(Debug)]
pub(crate) struct MovedMessageLookup<'a> {
    context: &'a Context,
    scanner: IncrementalScanner<'a>,
    /// The key and the location of each copy that has been seen, by fingerprint.
    copies: HashMap<u64, Vec<(u64, Location)>>,
    /// The keys of the copies that were present at the last scan.
    present_keys: HashSet<u64>,
}

impl<'a> MovedMessageLookup<'a> {
    pub fn new(context: &'a Context, agent: Option<AgentName>) -> Self {
        let scanner = IncrementalScanner::new(context, Query { agent, ..Query::default() });
        Self { context, scanner, copies: HashMap::default(), present_keys: HashSet::default() }
    }

    /// The message with `fingerprint`, which was at `location`, or else a copy of it.
    pub fn find(&mut self, fingerprint: u64, location: &Location) -> Option<StoredMessage> {
        let is_same_side =
            |other: &&Location| other.state.is_outgoing() == location.state.is_outgoing();
        // The file can move again between a scan and the read that follows it.
        for scan_count in 0..MAX_PASS_COUNT {
            let locations: Vec<&Location> =
                self.get_locations(fingerprint).filter(is_same_side).collect();
            if locations.is_empty() && scan_count > 0 {
                break;
            }
            if let Some(stored) = self.read(fingerprint, locations.into_iter()) {
                return Some(stored);
            }
            self.scan()?;
        }
        self.read(fingerprint, self.get_locations(fingerprint))
    }

    fn scan(&mut self) -> Option<()> {
        let ScanDelta { added, removed, .. } = self.scanner.scan(|stored| stored.location).ok()?;
        for key in removed {
            self.present_keys.remove(&key);
        }
        for copy in added {
            self.present_keys.insert(copy.key);
            self.copies.entry(copy.fingerprint).or_default().push((copy.key, copy.item));
        }
        Some(())
    }

    /// The most recently seen first.
    fn get_locations(&self, fingerprint: u64) -> impl Iterator<Item = &Location> {
        let copies = self.copies.get(&fingerprint).into_iter().flatten().rev();
        copies.filter(|(key, _)| self.present_keys.contains(key)).map(|(_, location)| location)
    }

    fn read<'p>(
        &self,
        fingerprint: u64,
        locations: impl Iterator<Item = &'p Location>,
    ) -> Option<StoredMessage> {
        let mut found = locations.flat_map(|location| load_messages(self.context, [location]));
        found.find(|stored| stored.fingerprint == fingerprint)
    }
}
