//! Scans every directory and pack of a query. A later scan reads only what has changed.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use strum::VariantArray;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::dedup::ScanEntry;
use super::directory::{DirectoryScanner, FileStatus, ScannedFile};
use super::loader::LazyMessage;
use super::pack::{Unvisited, scan_pack};
use crate::message::{AgentName, Timestamp};
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::filter::Filter;
use crate::post::handle::PrefixCollisions;
use crate::post::parallel::{join_parallel, map_parallel};
use crate::post::search::Prefilter;
use crate::post::stored_message::StoredMessage;
use crate::post::warning::{Warning, WarningLog};
use crate::store::cache::order::OrderRecord;
use crate::store::move_log::{CTIME_GRANULARITY, MoveTracker};
use crate::store::pack::Pack;
use crate::store::{self, DirectoryWatcher, Location, Mailbox, State, Waker};

const MIN_PARALLEL_MAILBOX_COUNT: usize = 16;

/// Selects messages from all of a root.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// Only what this agent has received, claimed or sent.
    pub agent: Option<AgentName>,
    /// Only these states; all, if empty. `archive` and `sent` include their packs.
    pub states: Vec<State>,
    /// Only what matches.
    pub filter: Filter,
}

impl Query {
    pub(crate) fn includes_state(&self, state: State) -> bool {
        self.states.is_empty() || self.states.contains(&state)
    }

    pub(crate) fn list_mailboxes(&self, context: &Context) -> Result<Vec<Mailbox>, store::Error> {
        match &self.agent {
            Some(agent) => Ok(vec![context.root.mailbox(agent)?]),
            None => context.root.mailboxes(),
        }
    }
}

/// What has changed since the previous scan.
#[derive(Debug)]
pub struct ScanDelta<T> {
    /// The new matching copies, in no order. A file that has moved is new at its new location.
    pub added: Vec<ScanEntry<T>>,
    /// The keys of files that have moved or were deleted.
    pub removed: Vec<u64>,
    /// What could not be read. No warning is repeated.
    pub warnings: Vec<Warning>,
}

/// Which packs a scan reads.
#[derive(Clone, Copy, Debug)]
pub(crate) enum PackRange {
    None,
    /// Those with a message from this time on, or all.
    Since(Option<Timestamp>),
    /// Those with a file that arrived from this time on.
    ArrivedSince(Timestamp),
}

/// A query that can be run repeatedly.
#[derive(Debug)]
pub struct IncrementalScanner<'a> {
    context: &'a Context,
    query: Query,
    states: Vec<State>,
    prefilter: Prefilter,
    /// By the path of a directory or a pack.
    snapshots: HashMap<PathBuf, Snapshot>,
    /// Every UUID that was seen, by its message's fingerprint or, if that is unknown, its file's key.
    ids: HashMap<u64, Uuid>,
    /// By pack. It stays empty unless `tracks_collisions` is set.
    rejected_pack_ids: Vec<Vec<Uuid>>,
    pub(crate) tracks_collisions: bool,
    /// The keys of files that are gone, and that no [`ScanDelta`] has reported yet.
    removed_keys: HashSet<u64>,
    /// Omits a sender's copy of a message that was found elsewhere. That suits only a caller who
    /// ignores [`ScanDelta::removed`], since the other copy can be deleted first.
    pub(crate) skips_sent_copies: bool,
    warnings: WarningLog,
    has_incomplete_file: bool,
    watcher: DirectoryWatcher,
}

/// The files of a directory or a pack at its last scan.
#[derive(Debug, Default)]
struct Snapshot {
    /// The directory's ctime, if any change to a file would change that too.
    ctime: Option<Timestamp>,
    keys: Vec<u64>,
}

/// The state of one scan, which can take several passes.
struct Scan<'m, T> {
    mailboxes: Vec<Mailbox>,
    /// The mailboxes whose `claimed/` is scanned: all, since an agent can work on any.
    queues: Vec<Mailbox>,
    pack_range: PackRange,
    map: &'m (dyn Fn(StoredMessage) -> T + Sync),
    /// For a caller that reads the file later anyway.
    map_unread: Option<fn(LazyMessage) -> T>,
    /// The key and the inode of each file visited outside `sent/`. The sender's copy is a hard link
    /// of the same name, so it has the same key.
    visited_keys: HashSet<u64>,
    visited_inodes: Vec<u64>,
}

/// What one file contributes to a scan.
struct FileResult<T> {
    file_key: u64,
    inode: u64,
    /// An item of [`IncrementalScanner::ids`].
    id: Option<(u64, Uuid)>,
    outcome: Result<Option<ScanEntry<T>>, Box<Warning>>,
}

/// The result for one directory or pack.
struct SourceScan<T> {
    ctime: Option<Timestamp>,
    files: Vec<FileResult<T>>,
    unvisited: Unvisited,
}

/// A source's path, and its result unless it is unchanged.
type SourceResult<T> = (PathBuf, Result<Option<SourceScan<T>>, store::Error>);

impl<'a> IncrementalScanner<'a> {
    pub(crate) fn new(context: &'a Context, query: Query) -> Self {
        Self {
            context,
            states: State::VARIANTS
                .iter()
                .copied()
                .filter(|it| query.includes_state(*it))
                .collect(),
            prefilter: query.filter.build_prefilter(),
            query,
            snapshots: HashMap::default(),
            ids: HashMap::default(),
            rejected_pack_ids: Vec::new(),
            tracks_collisions: false,
            removed_keys: HashSet::default(),
            skips_sent_copies: false,
            warnings: WarningLog::default(),
            has_incomplete_file: false,
            watcher: DirectoryWatcher::new(),
        }
    }

    /// Maps each new match, on all cores.
    ///
    /// It finds every message that exists throughout the call, however that moves meanwhile.
    pub fn scan<T: Send>(
        &mut self,
        map: impl Fn(StoredMessage) -> T + Sync,
    ) -> Result<ScanDelta<T>> {
        self.scan_range(PackRange::Since(None), &map, None)
    }

    /// [`scan`](Self::scan), with `map_unread` for files that the order cache describes.
    pub(crate) fn scan_range<T: Send>(
        &mut self,
        pack_range: PackRange,
        map: &(dyn Fn(StoredMessage) -> T + Sync),
        map_unread: Option<fn(LazyMessage) -> T>,
    ) -> Result<ScanDelta<T>> {
        let mailboxes = self.query.list_mailboxes(self.context)?;
        let mut queues = mailboxes.clone();
        if self.query.agent.is_some() && self.query.includes_state(State::Claimed) {
            let others = self.context.root.list_candidate_mailboxes()?.into_iter();
            let is_readable = |other: &Mailbox| {
                matches!(store::stat(&other.directory(State::Claimed)), Ok(Some(_)))
            };
            queues.extend(others.filter(|other| !mailboxes.contains(other) && is_readable(other)));
        }
        let mut scan = Scan {
            mailboxes,
            queues,
            pack_range,
            map,
            map_unread: map_unread.filter(|_| self.query.filter.is_empty()),
            visited_keys: HashSet::default(),
            visited_inodes: Vec::new(),
        };
        let mut tracker = MoveTracker::new(&scan.queues, &self.states, self.context.now());
        self.has_incomplete_file = false;
        let mut added = self.run_pass(&mut scan);
        // A message whose file moves during a later pass may not be found again until the next scan.
        let mut removed = Vec::from_iter(self.removed_keys.iter().copied());
        while tracker.needs_another_pass(&scan.visited_inodes) {
            let newer = self.run_pass(&mut scan);
            let keys: HashSet<u64> = newer.iter().map(|entry| entry.key).collect();
            let moved: HashSet<u64> = newer.iter().map(|entry| entry.fingerprint).collect();
            let is_stale = |key| self.removed_keys.contains(&key) || keys.contains(&key);
            added.retain(|entry| !(moved.contains(&entry.fingerprint) && is_stale(entry.key)));
            removed.retain(|key| !keys.contains(key));
            added.extend(newer);
        }
        removed.retain(|key| self.removed_keys.remove(key));
        Ok(ScanDelta { added, removed, warnings: self.warnings.take() })
    }

    /// Sleeps until a file may have changed, or for `timeout`.
    pub fn wait(&mut self, timeout: Duration) -> Result<()> {
        self.context.root.check_exists()?;
        self.watcher.add(self.context.root.path());
        for mailbox in self.query.list_mailboxes(self.context)? {
            // The mailbox itself reports the directories that it does not have yet.
            self.watcher.add(mailbox.path());
            self.states.iter().for_each(|state| self.watcher.add(&mailbox.directory(*state)));
        }
        let recheck_delay = self.has_incomplete_file.then_some(Duration::from_secs(1));
        self.watcher.sleep(recheck_delay.map_or(timeout, |delay| delay.min(timeout)));
        Ok(())
    }

    /// Ends [`wait`](Self::wait) from another thread.
    pub fn waker(&self) -> Waker {
        self.watcher.waker()
    }

    pub(crate) fn has_packs(&self) -> bool {
        let mailboxes = self.query.list_mailboxes(self.context).unwrap_or_default();
        let has_pack = |mailbox, state| Pack::list(mailbox, state).is_ok_and(|it| !it.is_empty());
        mailboxes.iter().any(|it| has_pack(it, State::Archive) || has_pack(it, State::Sent))
    }

    /// The collisions of the messages that were read with any id that was seen, or in `other_ids`.
    pub(crate) fn find_collisions(&self, other_ids: &[Uuid]) -> PrefixCollisions {
        let read_ids = self.ids.values().filter(|_| !self.rejected_pack_ids.is_empty());
        let prefixes: HashSet<u32> = read_ids.map(|id| id.as_fields().0).collect();
        let rejected = self.rejected_pack_ids.iter().flatten();
        let rejected = rejected.filter(|id| prefixes.contains(&id.as_fields().0));
        PrefixCollisions::new(self.ids.values().chain(rejected).chain(other_ids).copied().collect())
    }

    /// Visits each source once, in the order in which messages move, so that a file that moves
    /// forward is found later on.
    fn run_pass<T: Send>(&mut self, scan: &mut Scan<T>) -> Vec<ScanEntry<T>> {
        let (mut added, mut visited_paths) = (Vec::new(), HashSet::default());
        for state in self.states.clone() {
            for (path, result) in self.scan_state(scan, state) {
                match result {
                    Ok(Some(source)) => self.apply(&path, state, source, scan, &mut added),
                    Ok(None) => {}
                    Err(error) => self.warnings.push(error.into()),
                }
                visited_paths.insert(path);
            }
        }
        let deleted = self.snapshots.extract_if(|path, _| !visited_paths.contains(path));
        self.removed_keys.extend(deleted.flat_map(|(_, snapshot)| snapshot.keys));
        added
    }

    fn scan_state<T: Send>(&self, scan: &Scan<T>, state: State) -> Vec<SourceResult<T>> {
        let scan_directory = |mailbox: &Mailbox| {
            (mailbox.directory(state), self.scan_directory(scan, mailbox, state))
        };
        let scan_directories = || {
            let mailboxes = if state == State::Claimed { &scan.queues } else { &scan.mailboxes };
            map_parallel(mailboxes.iter().collect(), MIN_PARALLEL_MAILBOX_COUNT, scan_directory)
        };
        // Listing a directory uses one core, so the others read the packs that exist already.
        let (mut results, prefetched) = match self.list_packs(scan, state, &mut Vec::new()) {
            packs if packs.len() < 2 => (scan_directories(), Vec::new()),
            packs => join_parallel(scan_directories, || self.scan_packs(scan, state, packs)),
        };
        let mut prefetched: HashMap<_, _> = prefetched.into_iter().collect();
        // This listing comes second: a file enters its pack before it leaves its directory.
        let mut packs = self.list_packs(scan, state, &mut results);
        packs.retain(|pack| {
            prefetched.remove_entry(pack.path()).map(|it| results.push(it)).is_none()
        });
        results.extend(self.scan_packs(scan, state, packs));
        results
    }

    fn scan_directory<T: Send>(
        &self,
        scan: &Scan<T>,
        mailbox: &Mailbox,
        state: State,
    ) -> Result<Option<SourceScan<T>>, store::Error> {
        let path = mailbox.directory(state);
        let (previous, ctime) =
            (self.snapshots.get(&path), store::stat(&path)?.map(|it| it.changed));
        if ctime.is_some() && previous.is_some_and(|snapshot| snapshot.ctime == ctime) {
            return Ok(None);
        }
        let (seed, now) = (hash_path(&path), self.context.now());
        let known_keys: HashSet<u64> = previous.iter().flat_map(|it| &it.keys).copied().collect();
        let is_known = |key| {
            known_keys.contains(&(key ^ seed))
                || state == State::Sent && scan.visited_keys.contains(&key)
        };
        let cache = (state == State::Inbox && scan.map_unread.is_some() && known_keys.is_empty())
            .then(OnceLock::new);
        let scanner = DirectoryScanner {
            is_known: &is_known,
            prefilter: Some(&self.prefilter),
            cache: cache.as_ref(),
            ..DirectoryScanner::new(self.context, mailbox, state)
        };
        let evaluate = |file| self.evaluate(scan, state, seed, file);
        let files = match self.query.agent.as_ref().filter(|agent| *agent != mailbox.name()) {
            _ if ctime.is_none() => Vec::new(),
            Some(agent) => {
                let mut entries = mailbox.list(state)?;
                entries.retain(|it| {
                    Location::new(mailbox, state, &it.name).worker().as_ref() == Some(agent)
                });
                scanner.scan(entries, evaluate)?
            }
            None => scanner.list(evaluate)?.read_files()?,
        };
        Ok(Some(SourceScan {
            ctime: ctime.filter(|ctime| now.duration_since(*ctime) > CTIME_GRANULARITY),
            files,
            unvisited: Unvisited::default(),
        }))
    }

    /// Returns the packs to read, and adds the known ones and any errors to `results`.
    fn list_packs<T>(
        &self,
        scan: &Scan<T>,
        state: State,
        results: &mut Vec<SourceResult<T>>,
    ) -> Vec<Pack> {
        let min_arrival = match scan.pack_range {
            _ if !matches!(state, State::Archive | State::Sent) => return Vec::new(),
            PackRange::None => return Vec::new(),
            PackRange::Since(_) => None,
            PackRange::ArrivedSince(time) => Some(time),
        };
        let mut packs = Vec::new();
        for mailbox in &scan.mailboxes {
            match Pack::list(mailbox, state) {
                Ok(listed) => packs.extend(listed),
                Err(error) => results.push((mailbox.path().to_owned(), Err(error))),
            }
        }
        packs.retain(|pack| !min_arrival.is_some_and(|time| pack.arrived_before(time)));
        // A pack never changes, so it is read once at most.
        let known = packs.extract_if(.., |pack| self.snapshots.contains_key(pack.path()));
        results.extend(known.map(|pack| (pack.path().to_owned(), Ok(None))));
        packs
    }

    fn scan_packs<T: Send>(
        &self,
        scan: &Scan<T>,
        state: State,
        packs: Vec<Pack>,
    ) -> Vec<SourceResult<T>> {
        let since = match scan.pack_range {
            PackRange::Since(since) => since.max(self.query.filter.since),
            PackRange::None | PackRange::ArrivedSince(_) => self.query.filter.since,
        };
        let is_found = |fingerprint| self.skips_sent_copies && self.ids.contains_key(&fingerprint);
        let needs_ids = self.tracks_collisions && !state.is_outgoing();
        map_parallel(packs, 2, |pack| {
            let (seed, mut files) = (hash_path(pack.path()), Vec::new());
            let visit = |file| files.push(self.evaluate(scan, state, seed, file));
            let result =
                scan_pack(self.context, &pack, &self.prefilter, since, needs_ids, is_found, visit);
            let source = |unvisited| Some(SourceScan { ctime: None, files, unvisited });
            (pack.path().to_owned(), result.map(source))
        })
    }

    /// Applies the filter to one file. `seed` makes the keys of its source unique.
    fn evaluate<T>(
        &self,
        scan: &Scan<T>,
        state: State,
        seed: u64,
        ScannedFile { key: file_key, inode, id, status, .. }: ScannedFile,
    ) -> FileResult<T> {
        let key = file_key ^ seed;
        let is_sent_copy = |stored: &StoredMessage| {
            self.skips_sent_copies
                && state == State::Sent
                && self.ids.contains_key(&stored.fingerprint)
        };
        let (identity, outcome) = match status {
            FileStatus::Known => (None, Ok(None)),
            // An unread sender's copy would count as a second message with the same id.
            FileStatus::Rejected => ((!state.is_outgoing()).then_some(key), Ok(None)),
            FileStatus::Cached(OrderRecord { sort_key, .. }, location) => {
                let entry = ScanEntry::new(key, sort_key, &location);
                let unread = LazyMessage::Unloaded(location, sort_key.version);
                let entry = scan.map_unread.map(|map| entry.with_item(map(unread)));
                (Some(sort_key.fingerprint), Ok(entry))
            }
            FileStatus::Read(stored) if is_sent_copy(&stored) => (None, Ok(None)),
            FileStatus::Read(stored) if self.query.filter.matches(&stored) => {
                let entry = ScanEntry::new(key, stored.sort_key(), &stored.location);
                (Some(stored.fingerprint), Ok(Some(entry.with_item((scan.map)(stored)))))
            }
            FileStatus::Read(stored) => (Some(stored.fingerprint), Ok(None)),
            FileStatus::Incomplete(stored, _) => {
                (None, Err(Warning::Incomplete(stored.location.path()).into()))
            }
            FileStatus::Unreadable(file, _) => (None, Err(Warning::Unreadable(file).into())),
        };
        FileResult { file_key, inode, id: identity.zip(id), outcome }
    }

    /// Replaces the snapshot of the source at `path`, and moves its matches to `added`.
    fn apply<T>(
        &mut self,
        path: &Path,
        state: State,
        SourceScan { ctime, files, unvisited }: SourceScan<T>,
        scan: &mut Scan<T>,
        added: &mut Vec<ScanEntry<T>>,
    ) {
        unvisited.errors.into_iter().for_each(|error| self.warnings.push(error.into()));
        self.rejected_pack_ids.extend(Some(unvisited.ids).filter(|ids| !ids.is_empty()));
        self.removed_keys.extend(self.snapshots.remove(path).unwrap_or_default().keys);
        let (seed, mut snapshot) = (hash_path(path), Snapshot { ctime, keys: Vec::new() });
        self.ids.extend(files.iter().filter_map(|file| file.id));
        for FileResult { file_key, inode, outcome, .. } in files {
            if state != State::Sent && inode != 0 {
                scan.visited_inodes.push(inode);
                scan.visited_keys.extend(self.skips_sent_copies.then_some(file_key));
            }
            match outcome {
                Ok(entry) => {
                    self.removed_keys.remove(&(file_key ^ seed));
                    snapshot.keys.push(file_key ^ seed);
                    added.extend(entry);
                }
                Err(warning) => {
                    // The file may be completed in place, which leaves the directory's ctime alone.
                    snapshot.ctime = None;
                    self.has_incomplete_file |= matches!(*warning, Warning::Incomplete(_));
                    self.warnings.push(*warning);
                }
            }
        }
        self.snapshots.insert(path.to_owned(), snapshot);
    }
}

fn hash_path(path: &Path) -> u64 {
    xxh3_64(path.as_os_str().as_encoded_bytes())
}
