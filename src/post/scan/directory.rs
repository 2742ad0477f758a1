//! Classifies the files of one directory, reading only those that it must.

use std::sync::OnceLock;

use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::message::Timestamp;
use crate::post::context::Context;
use crate::post::parallel::{PARALLEL_THRESHOLD, map_parallel};
use crate::post::search::Prefilter;
use crate::post::stored_message::{
    ReadResult, StoredMessage, UnreadableFile, decode_read_result, get_debounce_deadline,
    read_in_directory,
};
use crate::store::cache::order::{self, OrderCache, OrderRecord};
use crate::store::move_log::CTIME_GRANULARITY;
use crate::store::{
    self, Dir, Entry, FileType, Location, MAX_FILE_BYTES, Mailbox, State, file_name,
};

/// One file of a directory or a pack.
pub(crate) struct ScannedFile {
    /// Changes when the file is renamed or replaced.
    pub key: u64,
    /// Its key in the order cache, if it can have a record there.
    pub cache_key: Option<u64>,
    /// Zero in a pack.
    pub inode: u64,
    /// The message's id, if it is a UUID and is known.
    pub id: Option<Uuid>,
    pub status: FileStatus,
}

pub(crate) enum FileStatus {
    /// The caller has seen this key before.
    Known,
    /// The prefilter ruled it out.
    Rejected,
    /// It was found in the order cache, and was not read.
    Cached(OrderRecord, Location),
    Read(StoredMessage),
    /// It parses, but may still be being written. It counts as complete at the given time.
    Incomplete(StoredMessage, Timestamp),
    /// With a time, its writer may still complete it until then.
    Unreadable(Box<UnreadableFile>, Option<Timestamp>),
}

impl FileStatus {
    pub fn location(&self) -> Option<&Location> {
        match self {
            Self::Known | Self::Rejected => None,
            Self::Cached(_, location) => Some(location),
            Self::Read(stored) | Self::Incomplete(stored, _) => Some(&stored.location),
            Self::Unreadable(file, _) => Some(&file.location),
        }
    }

    pub fn classify(context: &Context, file: ReadResult) -> Self {
        let deadline = get_debounce_deadline(context, file.as_ref().map_err(Box::as_ref));
        match (file, deadline) {
            (Err(unreadable), _) => Self::Unreadable(unreadable, deadline),
            // Only the outbox and the inbox are written by other programs.
            (Ok(stored), Some(deadline)) if stored.location.state <= State::Inbox => {
                Self::Incomplete(stored, deadline)
            }
            (Ok(stored), _) => Self::Read(stored),
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct DirectoryScanner<'a> {
    pub context: &'a Context,
    pub mailbox: &'a Mailbox,
    pub state: State,
    /// Whether the caller has already seen the file with a key.
    pub is_known: &'a (dyn Fn(u64) -> bool + Sync),
    pub prefilter: Option<&'a Prefilter>,
    /// The scanner loads it for a directory of at least [`PARALLEL_THRESHOLD`] files.
    pub cache: Option<&'a OnceLock<OrderCache>>,
}

/// A scan that has listed its directory, and has read no file yet.
pub(crate) struct Listing<'a, T, F> {
    scanner: DirectoryScanner<'a>,
    map: F,
    results: Vec<T>,
    unread: Vec<Entry>,
}

impl<T: Send, F: Fn(ScannedFile) -> T + Sync> Listing<'_, T, F> {
    /// Completes the scan, with the result of [`DirectoryScanner::scan`].
    pub fn read_files(self) -> Result<Vec<T>, store::Error> {
        let Self { scanner, map, mut results, mut unread } = self;
        Entry::sort_by_inode(&mut unread);
        let read_chunk = |entries: &[Entry]| {
            let directory = scanner.mailbox.open_directory(scanner.state)?;
            let now = scanner.context.now();
            let files = entries.iter().filter_map(|entry| scanner.read(&directory, entry, now));
            Ok::<Vec<T>, store::Error>(files.map(&map).collect())
        };
        results.reserve(unread.len());
        for chunk in map_parallel(unread.chunks(PARALLEL_THRESHOLD / 2).collect(), 3, read_chunk) {
            results.extend(chunk?);
        }
        Ok(results)
    }
}

impl<'a> DirectoryScanner<'a> {
    /// A scanner that reads every file.
    pub fn new(context: &'a Context, mailbox: &'a Mailbox, state: State) -> Self {
        Self { context, mailbox, state, is_known: &|_| false, prefilter: None, cache: None }
    }

    /// Maps each of `entries` that has not moved since it was listed, on all cores and in no order.
    pub fn scan<T: Send>(
        &self,
        entries: Vec<Entry>,
        map: impl Fn(ScannedFile) -> T + Sync,
    ) -> Result<Vec<T>, store::Error> {
        self.list_entries(entries, map).read_files()
    }

    /// [`list`](Self::list) for `entries` alone.
    pub fn list_entries<T, F: Fn(ScannedFile) -> T>(
        self,
        entries: Vec<Entry>,
        map: F,
    ) -> Listing<'a, T, F> {
        let (results, unread) = self.map_without_reading(&mut entries.into_iter(), &map);
        Listing { scanner: self, map, results, unread }
    }

    /// Starts a scan of every file. Those that need no read are mapped during the listing.
    pub fn list<T: Send, F: Fn(ScannedFile) -> T + Sync>(
        self,
        map: F,
    ) -> Result<Listing<'a, T, F>, store::Error> {
        let (results, unread) =
            self.mailbox.stream(self.state, |entries| self.map_without_reading(entries, &map))?;
        Ok(Listing { scanner: self, map, results, unread })
    }

    /// Returns the results of `map`, and the entries that must be read.
    fn map_without_reading<T>(
        &self,
        entries: &mut dyn Iterator<Item = Entry>,
        map: impl Fn(ScannedFile) -> T,
    ) -> (Vec<T>, Vec<Entry>) {
        let first_entries: Vec<Entry> = entries.take(PARALLEL_THRESHOLD).collect();
        let cache = self.cache.filter(|_| first_entries.len() == PARALLEL_THRESHOLD);
        let cache = cache.map(|cell| cell.get_or_init(|| OrderCache::load(self.mailbox)));
        let mut results = Vec::with_capacity(cache.map_or(0, OrderCache::len));
        let (mut unread, now) = (Vec::new(), self.context.now());
        for entry in first_entries.into_iter().chain(entries) {
            match self.find_without_reading(entry, cache, now) {
                Ok(file) => results.push(map(file)),
                Err(entry) => unread.push(entry),
            }
        }
        (results, unread)
    }

    /// Classifies a file without reading it, or returns `entry` if that is not possible.
    fn find_without_reading(
        &self,
        entry: Entry,
        cache: Option<&OrderCache>,
        now: Timestamp,
    ) -> Result<ScannedFile, Entry> {
        let (key, inode) = (order::file_key(&entry), entry.inode);
        let id @ Some(_) = file_name::parse_uuid(&entry.name) else { return Err(entry) };
        let status = if (self.is_known)(key) {
            FileStatus::Known
        } else if let Some(record) = cache.and_then(|cache| find_unexpired(cache, key, now)) {
            FileStatus::Cached(record, Location::new(self.mailbox, self.state, entry.name))
        } else {
            return Err(entry);
        };
        Ok(ScannedFile { key, cache_key: Some(key), inode, id, status })
    }

    /// The cache key of a file whose name can be reused. It must be taken before the file is read.
    fn read_version_key(&self, directory: &Dir, entry: &Entry, now: Timestamp) -> Option<u64> {
        let stat =
            file_name::parse_uuid(&entry.name).is_none().then(|| directory.stat(&entry.name))?;
        let stat =
            stat.ok()?.filter(|stat| now.duration_since(stat.changed) > CTIME_GRANULARITY)?;
        Some(order::compute_version_key(&entry.name, &stat))
    }

    fn read(&self, directory: &Dir, entry: &Entry, now: Timestamp) -> Option<ScannedFile> {
        let (mut key, inode) = (order::file_key(entry), entry.inode);
        let get_location = || Location::new(self.mailbox, self.state, entry.name.as_str());
        let cache = self.cache.and_then(OnceLock::get);
        let mut cache_key = cache.and_then(|_| self.read_version_key(directory, entry, now));
        if let Some(record) = cache_key.and_then(|key| find_unexpired(cache?, key, now)) {
            let OrderRecord { sort_key, id, .. } = record;
            let key = add_version(key, sort_key.fingerprint, sort_key.version.modified);
            let status = match (self.is_known)(key) {
                true => FileStatus::Known,
                false => FileStatus::Cached(record, get_location()),
            };
            return Some(ScannedFile { key, cache_key, inode, id, status });
        }
        // Another program may not yet have written the text that the prefilter looks for.
        let is_complete = self.state > State::Inbox || file_name::is_generated(&entry.name);
        let file = match self.prefilter.filter(|_| is_complete && entry.kind == FileType::File) {
            Some(prefilter) => {
                let may_match = |bytes: &[u8]| prefilter.may_match_bytes(bytes);
                let contents = directory.read_if(&entry.name, MAX_FILE_BYTES, may_match);
                let Some(contents) = contents.transpose()?.transpose() else {
                    let id = file_name::parse_uuid(get_location().file_name());
                    return Some(ScannedFile {
                        key,
                        cache_key,
                        inode,
                        id,
                        status: FileStatus::Rejected,
                    });
                };
                decode_read_result(self.context, get_location(), contents.as_ref())
            }
            None => read_in_directory(self.context, directory, get_location(), entry.kind)?,
        };
        let id = file.as_ref().ok().and_then(StoredMessage::uuid);
        match &file {
            Ok(stored) if stored.is_cacheable() => cache_key = Some(key),
            Ok(stored) => key = add_version(key, stored.fingerprint, stored.modified),
            Err(_) => {}
        }
        let is_known = file.is_ok() && (self.is_known)(key);
        let status =
            if is_known { FileStatus::Known } else { FileStatus::classify(self.context, file) };
        Some(ScannedFile { key, cache_key, inode, id, status })
    }
}

/// The cache has the expiry only to the second.
fn find_unexpired(cache: &OrderCache, key: u64, now: Timestamp) -> Option<OrderRecord> {
    cache.get(key).filter(|record| i64::from(record.sort_key.expiry) > now.to_unix().0)
}

/// The key of a file whose name can be written again, even onto the same inode.
fn add_version(key: u64, fingerprint: u64, modified: Timestamp) -> u64 {
    let (seconds, nanos) = modified.to_unix();
    let version = [fingerprint, seconds as u64, nanos.into()];
    xxh3_64_with_seed(version.map(u64::to_le_bytes).as_flattened(), key)
}
