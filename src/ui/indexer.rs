//! Maintains a summary row for every message of the root. Bodies stay on disk.

use std::sync::Arc;
use std::time::Duration;

use agentpost::format::describe;
use agentpost::internal::{
    IncrementalScanner, MessageIndex, ScanDelta, ScanEntry, TaskEvent, ThreadKeys, Waker,
    fold_tasks,
};
use agentpost::message::{AgentName, Priority, Timestamp};
use agentpost::post::{Filter, Location, Post, Query, Search, StoredMessage, Task, Warning};
use agentpost::store::State;
use anyhow::Result;
use foldhash::HashSet;

use crate::output::escape::escape;
use crate::output::table::format_cell;

/// `sender`, `recipient` and `subject` are escaped for a terminal.
pub struct Summary {
    pub location: Location,
    pub time: Timestamp,
    pub is_urgent: bool,
    pub sender: Box<str>,
    pub recipient: Box<str>,
    pub subject: Box<str>,
    /// In lower case.
    pub topic: Option<Box<str>>,
    pub thread_keys: ThreadKeys,
    task: Option<Box<TaskEvent>>,
}

pub type Row = ScanEntry<Arc<Summary>>;

impl Summary {
    fn new(stored: StoredMessage) -> Arc<Self> {
        let message = &stored.message;
        let topic = message.topic().map_or_default(|topic| format!("[{topic}] "));
        Arc::new(Self {
            time: stored.time,
            is_urgent: message.priority() == Priority::Urgent,
            sender: format_cell(&message.sender()).into(),
            recipient: format_cell(&message.recipient()).into(),
            subject: format_cell(&(topic + describe(message).trim_start())).into(),
            topic: message.topic().map(|topic| topic.to_ascii_lowercase().into()),
            thread_keys: ThreadKeys::of(&stored),
            task: TaskEvent::of(&stored).map(Box::new),
            location: stored.location,
        })
    }

    pub fn involves(&self, agent: &AgentName) -> bool {
        self.location.agent() == agent || agent.matches(&self.sender)
    }
}

/// A filter on the message list.
#[derive(Clone, PartialEq, Eq)]
pub enum Lookup {
    Text(String),
    Task(String),
}

impl Lookup {
    fn to_filter(&self) -> Result<Filter> {
        Ok(match self {
            Self::Text(text) => Filter { search: Some(Search::new(text)?), ..Filter::default() },
            Self::Task(id) => Filter { task: Some(id.clone()), ..Filter::default() },
        })
    }
}

/// The indexed state of the root after one scan.
#[derive(Default)]
pub struct Snapshot {
    /// Every message, newest first.
    pub rows: Arc<[Row]>,
    pub lookup: Option<Lookup>,
    /// The fingerprints of the messages that match `lookup`.
    pub matches: Option<HashSet<u64>>,
    pub tasks: Vec<Task>,
    /// Errors for the processed messages and packs that could not be read.
    pub unreadable: Vec<String>,
}

pub struct Indexer<'a> {
    post: &'a Post,
    scanner: IncrementalScanner<'a>,
    index: MessageIndex<Arc<Summary>>,
    lookup: Option<Lookup>,
    /// The scanner for `lookup`, and the fingerprints that it has matched.
    lookup_scanner: Option<(IncrementalScanner<'a>, HashSet<u64>)>,
    unreadable: Vec<String>,
    is_published: bool,
}

impl<'a> Indexer<'a> {
    pub fn new(post: &'a Post) -> Self {
        Self {
            post,
            scanner: post.create_scanner(Query::default()),
            index: MessageIndex::default(),
            lookup: None,
            lookup_scanner: None,
            unreadable: Vec::new(),
            is_published: false,
        }
    }

    pub fn set_lookup(&mut self, lookup: Option<Lookup>) -> Result<()> {
        let filter = lookup.as_ref().map(Lookup::to_filter).transpose()?;
        let scanner =
            filter.map(|filter| self.post.create_scanner(Query { filter, ..Query::default() }));
        self.lookup_scanner = scanner.map(|scanner| (scanner, HashSet::default()));
        (self.lookup, self.is_published) = (lookup, false);
        Ok(())
    }

    /// Returns `None` if nothing has changed since the last snapshot.
    pub fn scan(&mut self) -> Result<Option<Snapshot>> {
        let ScanDelta { added, removed, warnings } = self.scanner.scan(Summary::new)?;
        let mut has_changed = self.index.update(added, removed) || !warnings.is_empty();
        let permanent = warnings.iter().filter(|warning| !is_reported_by_status(warning));
        self.unreadable.extend(permanent.map(|warning| escape(&warning.to_string()).into_owned()));
        if let Some((scanner, matches)) = &mut self.lookup_scanner {
            let added = scanner.scan(drop)?.added;
            has_changed |= !added.is_empty();
            matches.extend(added.iter().map(|entry| entry.fingerprint));
        }
        let was_published = std::mem::replace(&mut self.is_published, true);
        Ok((has_changed || !was_published).then(|| self.build_snapshot()))
    }

    pub fn wait(&mut self, timeout: Duration) -> Result<()> {
        Ok(self.scanner.wait(timeout)?)
    }

    pub fn waker(&self) -> Waker {
        self.scanner.waker()
    }

    fn build_snapshot(&self) -> Snapshot {
        let rows = self.index.messages();
        let events = rows.iter().filter_map(|row| row.item.task.as_deref());
        Snapshot {
            lookup: self.lookup.clone(),
            matches: self.lookup_scanner.as_ref().map(|(_, matches)| matches.clone()),
            tasks: fold_tasks(events, self.post.now()),
            rows: rows.into_iter().rev().cloned().collect(),
            unreadable: self.unreadable.clone(),
        }
    }
}

/// `status` reports unprocessed files itself, and only while they exist.
fn is_reported_by_status(warning: &Warning) -> bool {
    match warning {
        Warning::Unreadable(file) => {
            matches!(
                file.location.state(),
                State::Outbox | State::Deferred | State::Inbox | State::Claimed
            )
        }
        other => matches!(other, Warning::Incomplete(_)),
    }
}
