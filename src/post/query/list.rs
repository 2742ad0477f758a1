//! Lists messages in time order, with a bounded number of them in memory.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use foldhash::HashSet;
use strum::VariantArray;
use uuid::Uuid;

use super::moved_message_lookup::MovedMessageLookup;
use super::thread::{Thread, ThreadKeys};
use crate::format::{InputKind, Reader};
use crate::message::Timestamp;
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::handle::{PrefixCollisions, split_claim_handle};
use crate::post::scan::{
    DirectoryScanner, IncrementalScanner, LazyMessage, MemoryBudget, MessageLoader, PackRange,
    Query, ScanEntry, dedup_and_sort,
};
use crate::post::stored_message::{StoredMessage, get_location};
use crate::post::validate::validate_files;
use crate::post::warning::Warning;
use crate::store::move_log::CTIME_GRANULARITY;
use crate::store::{self, Location, State, file_name};

/// Ample for a sender to move its file from the outbox to the inbox.
const DELIVERY_DELAY: Duration = Duration::from_millis(20);

/// What to list.
#[derive(Clone, Debug, Default)]
pub struct ListOptions {
    /// Which of the root's messages.
    pub query: Query,
    /// External files to list instead of the root. The query's filter applies to them.
    pub files: Vec<PathBuf>,
    /// Only one conversation, in any mailbox: a topic, or else the handle of any message in it.
    pub thread: Option<String>,
    /// Only this many of the newest messages.
    pub limit: Option<usize>,
}

/// Yields each message once, oldest first. After [`follow`](Self::follow) it yields the new ones.
#[derive(Debug)]
pub struct MessageIter<'a> {
    context: &'a Context,
    query: Query,
    thread: Option<Thread>,
    start_time: Timestamp,
    scanner: IncrementalScanner<'a>,
    moved_messages: MovedMessageLookup<'a>,
    /// Each message is tagged with its fingerprint.
    messages: MessageLoader<'a, u64>,
    collisions: PrefixCollisions,
    listed_fingerprints: Vec<u64>,
    warnings: Vec<Warning>,
}

struct Candidate {
    /// `None` for a message that the query excludes, and that only connects a thread.
    message: Option<LazyMessage>,
    thread_keys: Option<Box<ThreadKeys>>,
}

pub(crate) fn list_messages<'a>(
    context: &'a Context,
    options: &ListOptions,
) -> Result<MessageIter<'a>> {
    let mut options = options.clone();
    if let Some(agent) = options.query.agent.take_if(|_| options.thread.is_some()) {
        context.root.mailbox(&agent)?;
    }
    let mut topic_options = options.clone();
    topic_options.query.filter.topic = options.thread.clone().or(topic_options.query.filter.topic);
    let by_topic = MessageIter::new(context, &topic_options, None)?;
    let Some(handle) = options.thread.as_ref().filter(|_| by_topic.messages.len() == 0) else {
        return Ok(by_topic);
    };
    let thread = Thread::from_handle(split_claim_handle(handle).0);
    let by_handle = MessageIter::new(context, &options, Some(thread))?;
    // If `thread` matches no handle either, it is a topic with no messages yet.
    let is_handle =
        by_handle.messages.len() > 0 || by_handle.thread.as_ref().is_some_and(Thread::is_found);
    Ok(if is_handle { by_handle } else { by_topic })
}

impl<'a> MessageIter<'a> {
    fn new(context: &'a Context, options: &ListOptions, thread: Option<Thread>) -> Result<Self> {
        let query = options.query.clone();
        // A thread can run through messages that the query excludes.
        let scanned_query = if thread.is_some() { Query::default() } else { query.clone() };
        let mut iter = Self {
            context,
            scanner: IncrementalScanner::new(context, scanned_query),
            moved_messages: MovedMessageLookup::new(context, query.agent.clone()),
            query,
            thread,
            start_time: context.now(),
            messages: MessageLoader::new(context, Vec::new()),
            collisions: PrefixCollisions::default(),
            listed_fingerprints: Vec::new(),
            warnings: Vec::new(),
        };
        iter.scanner.skips_sent_copies = true;
        iter.scanner.tracks_collisions = true;
        let candidates = match &options.files[..] {
            [] => iter.scan_newest(options.limit)?,
            files => iter.read_external_files(files),
        };
        iter.enqueue(candidates, options.limit.unwrap_or(usize::MAX));
        Ok(iter)
    }

    /// Waits up to `timeout` for a change, and replaces the remaining messages with the new ones.
    pub fn follow(&mut self, timeout: Duration) -> Result<()> {
        self.scanner.wait(timeout)?;
        // An older pack can only be a rewritten copy of one that existed at the start.
        let range = PackRange::ArrivedSince(self.start_time.saturating_sub(CTIME_GRANULARITY));
        let mut candidates = self.scan(range)?;
        // Each message is listed once, so one that is being delivered should not show as undelivered.
        let mut messages = candidates.iter().filter_map(|entry| entry.item.message.as_ref());
        if messages.any(|message| message.location().state == State::Outbox) {
            thread::sleep(DELIVERY_DELAY);
            candidates.extend(self.scan(range)?);
        }
        self.update_collisions(&candidates)?;
        self.enqueue(candidates, usize::MAX);
        Ok(())
    }

    /// The warnings since the last call.
    pub fn take_warnings(&mut self) -> Vec<Warning> {
        std::mem::take(&mut self.warnings)
    }

    /// Finds every message, or at least the newest `limit`.
    fn scan_newest(&mut self, limit: Option<usize>) -> Result<Vec<ScanEntry<Candidate>>> {
        let (mut candidates, mut since) = (Vec::new(), None);
        if let Some(limit) = limit.filter(|_| self.thread.is_none() && self.scanner.has_packs()) {
            // If the directories have enough, only a pack with a later message can matter.
            candidates = self.scan(PackRange::None)?;
            dedup_and_sort(&mut candidates);
            since = candidates.iter().nth_back(limit.saturating_sub(1)).map(|entry| entry.time);
        }
        candidates.extend(self.scan(PackRange::Since(since))?);
        self.update_collisions(&candidates)?;
        Ok(candidates)
    }

    fn scan(&mut self, range: PackRange) -> Result<Vec<ScanEntry<Candidate>>> {
        let (thread, budget) = (self.thread.as_ref(), MemoryBudget::default());
        let map = |stored: StoredMessage| {
            let is_included = thread.is_none()
                || self.query.includes_state(stored.location.state)
                    && self.query.filter.matches(&stored);
            let thread_keys = thread.map(|thread| thread.get_keys(&stored).into());
            Candidate { message: is_included.then(|| budget.retain(stored)), thread_keys }
        };
        let map_unread: fn(_) -> _ =
            |message| Candidate { message: Some(message), thread_keys: None };
        let delta = self.scanner.scan_range(range, &map, thread.is_none().then_some(map_unread))?;
        self.warnings.extend(delta.warnings);
        Ok(delta.added)
    }

    /// A handle is resolved among pending messages first, so their ids count even if the query
    /// excludes their states.
    fn update_collisions(&mut self, candidates: &[ScanEntry<Candidate>]) -> Result<()> {
        if candidates.is_empty() {
            return Ok(());
        }
        let mut states =
            Vec::from_iter(State::VARIANTS.iter().copied().filter(|it| !it.is_outgoing()));
        // A sender's copy has the id of the recipient's, and would count as a second message.
        let is_needed = self.thread.is_none() && !self.query.includes_state(State::Sent);
        states.retain(|state| is_needed && !self.query.includes_state(*state));
        let mut ids: Vec<Uuid> = Vec::new();
        for mailbox in self.query.list_mailboxes(self.context)? {
            for &state in &states {
                let mut entries = mailbox.list(state).unwrap_or_default();
                entries.retain(|entry| {
                    file_name::parse_uuid(&entry.name).map(|id| ids.push(id)).is_none()
                });
                let scanner = DirectoryScanner::new(self.context, &mailbox, state);
                ids.extend(scanner.scan(entries, |file| file.id)?.into_iter().flatten());
            }
        }
        self.collisions = self.scanner.find_collisions(&ids);
        Ok(())
    }

    fn read_external_files(&mut self, paths: &[PathBuf]) -> Vec<ScanEntry<Candidate>> {
        let reader = Reader { lines: true, ..self.context.reader(InputKind::AnyMessage) };
        let files = validate_files(
            &reader,
            paths,
            |_| false,
            |path, checked| {
                let modified =
                    store::stat(path).ok().flatten().map_or_default(|stat| stat.modified);
                let bytes = checked.span.text.as_bytes();
                StoredMessage::new(Location::external(path), checked.parsed, bytes, modified)
            },
        );
        let (mut candidates, mut ids) = (Vec::new(), Vec::new());
        for (key, file) in (0..).zip(files.into_iter().flatten()) {
            match file {
                Ok(mut stored) => {
                    // A nanosecond apart, so that the messages of one file keep their order.
                    stored.modified = stored.modified.saturating_add(Duration::from_nanos(key));
                    ids.extend(stored.uuid());
                    let entry = ScanEntry::new(key, stored.sort_key(), &stored.location);
                    let thread_keys = self.thread.as_ref().map(|it| it.get_keys(&stored).into());
                    let is_included = self.query.filter.matches(&stored);
                    let message = is_included.then(|| LazyMessage::Loaded(stored.into()));
                    candidates.push(entry.with_item(Candidate { message, thread_keys }));
                }
                Err(unreadable) => self.warnings.push(Warning::Unreadable(unreadable)),
            }
        }
        self.collisions = PrefixCollisions::new(ids);
        candidates
    }

    fn enqueue(&mut self, mut candidates: Vec<ScanEntry<Candidate>>, limit: usize) {
        if !self.listed_fingerprints.is_empty() {
            let mut unlisted: HashSet<u64> = candidates.iter().map(|it| it.fingerprint).collect();
            self.listed_fingerprints.iter().for_each(|listed| _ = unlisted.remove(listed));
            candidates.retain(|entry| unlisted.contains(&entry.fingerprint));
        }
        if let Some(thread) = &mut self.thread {
            thread.extend(candidates.iter().filter_map(|entry| entry.item.thread_keys.as_deref()));
            candidates.retain(|entry| {
                entry.item.thread_keys.as_ref().is_some_and(|it| thread.contains(it))
            });
        }
        candidates.retain(|entry| entry.item.message.is_some());
        dedup_and_sort(&mut candidates);
        self.listed_fingerprints.extend(candidates.iter().map(|entry| entry.fingerprint));
        let skipped_count = candidates.len().saturating_sub(limit);
        let newest = candidates.into_iter().skip(skipped_count);
        let messages = newest.filter_map(|entry| Some((entry.fingerprint, entry.item.message?)));
        self.messages = MessageLoader::new(self.context, messages.collect());
    }
}

impl Iterator for MessageIter<'_> {
    type Item = StoredMessage;

    fn next(&mut self) -> Option<StoredMessage> {
        loop {
            let file = match self.messages.next()? {
                (fingerprint, Ok(Ok(stored))) if stored.fingerprint == fingerprint => {
                    Some(Ok(stored))
                }
                // The file was edited, or it has moved and another has taken its name.
                (fingerprint, Ok(file)) => Some(
                    self.moved_messages.find(fingerprint, get_location(&file)).map_or(file, Ok),
                ),
                (fingerprint, Err(location)) => {
                    self.moved_messages.find(fingerprint, &location).map(Ok)
                }
            };
            match file {
                Some(Ok(mut stored)) => {
                    stored.disambiguate_handle(&self.collisions);
                    return Some(stored);
                }
                Some(Err(unreadable)) => self.warnings.push(Warning::Unreadable(unreadable)),
                None => {}
            }
        }
    }
}
