//! Loads sorted messages on demand, since sorting needs all of them and they may not fit in memory.

use std::collections::VecDeque;
use std::convert::identity;
use std::iter::{Zip, zip};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{cmp, vec};

use crate::post::context::Context;
use crate::post::parallel::{BackgroundTask, PARALLEL_THRESHOLD, map_parallel, sort_parallel};
use crate::post::stored_message::{ReadResult, StoredMessage, decode_message, decode_read_result};
use crate::store::pack::PackEntry;
use crate::store::{Dir, FileVersion, Location, MAX_FILE_BYTES};

/// A scan drops the messages that it reads beyond this, and they are read again when needed.
const MAX_RETAINED_BYTES: usize = 24 << 20;
const MAX_BATCH_BYTES: usize = 2 << 20;
/// Small batches reuse their memory. Packed messages are exempt, since each batch decompresses frames.
const MAX_UNPACKED_BATCH_COUNT: usize = 512;
/// With one, the workers would be idle from the end of a batch until the caller takes it.
const PREFETCH_BATCH_COUNT: usize = 2;
/// The memory that a message takes beyond its text.
const OVERHEAD_BYTES: usize = 360;

#[derive(Debug)]
pub(crate) enum LazyMessage {
    Loaded(Box<StoredMessage>),
    Unloaded(Location, FileVersion),
}

impl LazyMessage {
    fn file_size(&self) -> usize {
        match self {
            Self::Loaded(stored) => stored.size as usize,
            Self::Unloaded(_, version) => version.size as usize,
        }
    }

    pub fn location(&self) -> &Location {
        match self {
            Self::Loaded(stored) => &stored.location,
            Self::Unloaded(location, _) => location,
        }
    }
}

/// Counts the bytes of the messages that one scan has read.
#[derive(Debug, Default)]
pub(crate) struct MemoryBudget(AtomicUsize);

impl MemoryBudget {
    /// Keeps `stored` in memory if the budget allows.
    pub fn retain(&self, stored: StoredMessage) -> LazyMessage {
        let size = stored.size as usize + OVERHEAD_BYTES;
        if self.0.fetch_add(size, Ordering::Relaxed) < MAX_RETAINED_BYTES {
            LazyMessage::Loaded(stored.into())
        } else {
            LazyMessage::Unloaded(
                stored.location,
                FileVersion { size: stored.size, modified: stored.modified },
            )
        }
    }
}

/// A file's current contents, or its former location if it has moved.
pub(crate) type LoadResult = Result<ReadResult, Location>;

pub(crate) type Comparator<T> = fn(&(T, LazyMessage), &(T, LazyMessage)) -> cmp::Ordering;

/// Yields messages in order, each with a tag of the caller's.
///
/// Its batches start with one message and double, so taking the first reads only that file. A large
/// batch is read while the caller processes the previous one.
#[derive(Debug)]
pub(crate) struct MessageLoader<'a, T> {
    context: &'a Context,
    loaded: Zip<vec::IntoIter<T>, vec::IntoIter<LoadResult>>,
    next_batches: VecDeque<(Vec<T>, BackgroundTask<Vec<LoadResult>>)>,
    remaining: vec::IntoIter<(T, LazyMessage)>,
    /// Set while `remaining` is not sorted.
    comparator: Option<Comparator<T>>,
    max_batch_count: usize,
}

impl<'a, T: Send> MessageLoader<'a, T> {
    pub fn new(context: &'a Context, messages: Vec<(T, LazyMessage)>) -> Self {
        let (loaded, remaining) = (zip(Vec::new(), Vec::new()), messages.into_iter());
        Self {
            context,
            loaded,
            next_batches: VecDeque::new(),
            remaining,
            comparator: None,
            max_batch_count: 1,
        }
    }

    /// Yields `messages` in the order of `comparator`. Taking only the first needs no sort.
    pub fn new_unsorted(
        context: &'a Context,
        messages: Vec<(T, LazyMessage)>,
        comparator: Comparator<T>,
    ) -> Self {
        Self { comparator: Some(comparator), ..Self::new(context, messages) }
    }

    pub fn len(&self) -> usize {
        let next_count: usize = self.next_batches.iter().map(|(tags, _)| tags.len()).sum();
        self.loaded.len() + next_count + self.remaining.len()
    }

    /// Removes the selected messages that are in no batch yet, and returns their tags in any order.
    pub fn skip_unloaded(&mut self, is_selected: impl Fn(&T) -> bool) -> Vec<T> {
        let mut remaining = Vec::from_iter(std::mem::take(&mut self.remaining));
        let tags =
            remaining.extract_if(.., |(tag, _)| is_selected(tag)).map(|(tag, _)| tag).collect();
        self.remaining = remaining.into_iter();
        tags
    }

    fn take_batch(&mut self) -> (Vec<T>, Vec<LazyMessage>) {
        let remaining = self.remaining.as_mut_slice();
        if let Some(compare) = self.comparator.take_if(|_| self.max_batch_count > 1) {
            sort_parallel(remaining, compare);
        } else if let Some(compare) = self.comparator.filter(|_| !remaining.is_empty()) {
            remaining.select_nth_unstable_by(0, compare);
        }
        let mut bytes = 0;
        let fits = |(_, message): &&(T, LazyMessage)| {
            let has_room = bytes < MAX_BATCH_BYTES;
            bytes += OVERHEAD_BYTES + message.file_size();
            has_room
        };
        let is_packed = remaining.first().is_some_and(|(_, it)| it.location().pack().is_some());
        let limit = if is_packed { usize::MAX } else { MAX_UNPACKED_BATCH_COUNT };
        let count = remaining.iter().take(self.max_batch_count.min(limit)).take_while(fits).count();
        self.max_batch_count = self.max_batch_count.saturating_mul(2);
        self.remaining.by_ref().take(count).unzip()
    }
}

impl<T: Send> Iterator for MessageLoader<'_, T> {
    type Item = (T, LoadResult);

    fn next(&mut self) -> Option<Self::Item> {
        if self.loaded.len() == 0 {
            self.loaded = match self.next_batches.pop_front() {
                Some((tags, task)) => zip(tags, task.join()),
                None => {
                    let (tags, messages) = self.take_batch();
                    zip(tags, load_batch(self.context, messages))
                }
            };
            while self.max_batch_count > PARALLEL_THRESHOLD
                && self.remaining.len() > 0
                && self.next_batches.len() < PREFETCH_BATCH_COUNT
            {
                let (context, (tags, messages)) = (self.context.clone(), self.take_batch());
                let task = BackgroundTask::spawn(move || load_batch(&context, messages));
                self.next_batches.push_back((tags, task));
            }
        }
        self.loaded.next()
    }
}

/// A file to load, and the element of the results that receives it.
struct LoadRequest<'a> {
    location: Location,
    /// As of the scan, if there was one.
    version: Option<FileVersion>,
    result: &'a mut Option<LoadResult>,
}

fn load_batch(context: &Context, messages: Vec<LazyMessage>) -> Vec<LoadResult> {
    let mut results: Vec<Option<LoadResult>> = messages.iter().map(|_| None).collect();
    let mut requests = Vec::with_capacity(messages.len());
    for (message, result) in zip(messages, &mut results) {
        match message {
            LazyMessage::Loaded(stored) => *result = Some(Ok(Ok(*stored))),
            LazyMessage::Unloaded(location, version) => {
                requests.push(LoadRequest { location, version: Some(version), result });
            }
        }
    }
    load_files(context, requests);
    // Unlike `flatten`, `map_while` reuses the allocation.
    results.into_iter().map_while(identity).collect()
}

/// The messages at `locations`, in that order, except those that have moved or are unreadable.
pub(crate) fn load_messages<'a>(
    context: &Context,
    locations: impl IntoIterator<Item = &'a Location>,
) -> Vec<StoredMessage> {
    let locations: Vec<Location> = locations.into_iter().cloned().collect();
    let mut results: Vec<Option<LoadResult>> = locations.iter().map(|_| None).collect();
    let to_request = |(location, result)| LoadRequest { location, version: None, result };
    load_files(context, zip(locations, &mut results).map(to_request).collect());
    results.into_iter().filter_map(|result| result?.ok()?.ok()).collect()
}

/// Sets the result of every request, on all cores.
fn load_files(context: &Context, mut requests: Vec<LoadRequest>) {
    // Grouping opens each directory, and decompresses each frame, once for many files.
    let compare =
        |a: &LoadRequest, b: &LoadRequest| a.location.source_key().cmp(&b.location.source_key());
    requests.sort_by(compare);
    let groups = requests.chunk_by(|a, b| compare(a, b).is_eq());
    let lengths: Vec<usize> =
        groups.flat_map(|group| group.chunks(PARALLEL_THRESHOLD / 2)).map(<[_]>::len).collect();
    let mut requests = requests.into_iter();
    let chunks = lengths.into_iter().map(|length| requests.by_ref().take(length).collect());
    map_parallel(chunks.collect(), 3, |chunk| load_chunk(context, chunk));
}

/// Loads `requests`, which are all in one directory or one frame.
fn load_chunk(context: &Context, requests: Vec<LoadRequest>) {
    let first = requests[0].location.clone();
    // Each location is moved, since cloning it on all cores contends for one reference count.
    let load_each = |load: &dyn Fn(Location, Option<FileVersion>) -> LoadResult| {
        for LoadRequest { location, version, result } in requests {
            *result = Some(load(location, version));
        }
    };
    let error = match first.frame_position() {
        Some((frame, _)) => match frame.read_entries() {
            Ok(entries) => {
                return load_each(&|location, _| load_entry(context, &entries, location));
            }
            Err(error) => error,
        },
        None => match first.mailbox().and_then(|mailbox| mailbox.open_directory(first.state)) {
            Ok(directory) => {
                return load_each(&|location, version| {
                    load_file(context, &directory, location, version)
                });
            }
            Err(error) => error,
        },
    };
    load_each(&|location, _| Ok(decode_read_result(context, location, Err(&error))));
}

fn load_entry(context: &Context, entries: &[PackEntry], location: Location) -> LoadResult {
    match location.frame_position().and_then(|(_, index)| entries.get(index)) {
        Some(entry) => Ok(decode_message(context, location, Some(&entry.bytes), entry.modified)),
        None => Err(location),
    }
}

fn load_file(
    context: &Context,
    directory: &Dir,
    mut location: Location,
    version: Option<FileVersion>,
) -> LoadResult {
    if let Some(FileVersion { size, modified }) = version
        && let Some(bytes) = directory.read_with_size(&location.name, size as usize)
    {
        // Only a valid JSON message can keep the scan's mtime. For any other file, the mtime
        // decides whether it is complete, or replaces its timestamp.
        location = match decode_message(context, location, Some(&bytes), modified) {
            Ok(stored) if !stored.is_flawed() && !stored.may_be_incomplete() => {
                return Ok(Ok(stored));
            }
            Ok(stored) => stored.location,
            Err(unreadable) => unreadable.location,
        };
    }
    match directory.read(&location.name, MAX_FILE_BYTES).transpose() {
        Some(contents) => Ok(decode_read_result(context, location, contents.as_ref())),
        None => Err(location),
    }
}
