//! Looks up the state of some tasks, at a cost that does not grow with the messages about others.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::fact::TaskKey;
use super::fold::fold_tasks;
use super::index::{IndexedFile, Listing, ListingScope, TaskIndex};
use super::row::{BlockerState, Task};
use crate::post::context::Context;
use crate::post::scan::{ScanEntry, dedup_and_sort};
use crate::post::stored_message::StoredMessage;
use crate::post::task_event::TaskEvent;
use crate::store::Error;
use crate::store::cache::record_log;
use crate::store::move_log::MAX_PASS_COUNT;

const ENDED_CACHE_NAME: &str = "ended.index";

/// A view of the root's tasks. It does no I/O until it is used, and then keeps its answers until
/// [`invalidate`](Self::invalidate).
#[derive(Debug)]
pub(crate) struct TaskBoard<'a> {
    context: &'a Context,
    index: TaskIndex<'a>,
    listing: Option<Arc<Listing>>,
    loaded_keys: HashSet<TaskKey>,
    /// By lower-case id. A blocker that was not loaded with its dependent shows as unknown.
    tasks: HashMap<String, Vec<Task>>,
}

impl<'a> TaskBoard<'a> {
    pub fn new(context: &'a Context) -> Self {
        let (loaded_keys, tasks) = Default::default();
        Self { context, index: TaskIndex::new(context), listing: None, loaded_keys, tasks }
    }

    pub fn invalidate(&mut self) {
        self.listing = None;
        self.unload();
    }

    /// Forgets the tasks that are loaded, but not the listing.
    pub fn unload(&mut self) {
        self.loaded_keys.clear();
        self.tasks.clear();
    }

    /// The files of the whole root.
    pub fn list_root(&mut self) -> Result<Arc<Listing>, Error> {
        let listing = match self.listing.take() {
            Some(listing) => listing,
            None => self.index.list(ListingScope::Root)?.into(),
        };
        Ok(Arc::clone(self.listing.insert(listing)))
    }

    /// A new listing, which is not kept.
    pub fn list(&mut self, scope: ListingScope) -> Result<Listing, Error> {
        self.index.list(scope)
    }

    /// The messages about `keys` in `scope`, each once and oldest first.
    pub fn read_messages(
        &mut self,
        scope: ListingScope,
        keys: &HashSet<TaskKey>,
    ) -> Result<Vec<StoredMessage>, Error> {
        let mut entries = Vec::new();
        for _ in 0..MAX_PASS_COUNT {
            let listing = match scope {
                ListingScope::Root => self.list_root()?,
                _ => self.list(scope)?.into(),
            };
            let (messages, has_moved) = listing.read_messages(self.context, keys)?;
            let to_entry =
                |it: StoredMessage| ScanEntry::new(0, it.sort_key(), &it.location).with_item(it);
            entries = messages.into_iter().map(to_entry).collect();
            if !has_moved {
                break;
            }
            self.listing = None;
        }
        dedup_and_sort(&mut entries);
        Ok(entries.into_iter().map(|entry| entry.item).collect())
    }

    /// Reads the unpacked files of `scope` that `is_selected` accepts.
    pub fn read_files(
        &mut self,
        scope: ListingScope,
        is_selected: impl Fn(&&IndexedFile) -> bool,
    ) -> Result<Vec<StoredMessage>, Error> {
        let mut messages = Vec::new();
        for _ in 0..MAX_PASS_COUNT {
            let has_moved;
            (messages, has_moved) = self.list(scope)?.read_files(self.context, &is_selected)?;
            if !has_moved {
                break;
            }
        }
        Ok(messages)
    }

    /// The rows of the tasks with `keys`, in the order of their first message. They are not kept.
    pub fn read_tasks(&mut self, keys: &HashSet<TaskKey>) -> Result<Vec<Task>, Error> {
        let messages = self.read_messages(ListingScope::Root, keys)?.into_iter();
        let events: Vec<TaskEvent> = messages.filter_map(|stored| TaskEvent::of(&stored)).collect();
        Ok(fold_tasks(&events, self.context.now()))
    }

    /// [`read_tasks`](Self::read_tasks) for the rows that have not ended.
    ///
    /// A task that has ended is not read again while the same packs have all its messages.
    pub fn read_open_tasks(&mut self) -> Result<Vec<Task>, Error> {
        let (listing, root) = (self.list_root()?, self.context.root.root_mailbox());
        let mut digests = listing.digest_tasks();
        let cache = root.read_cache(ENDED_CACHE_NAME);
        let ended: HashSet<u64> = record_log::decode(&cache).map(|[digest]| digest).collect();
        let unknown =
            digests.iter().filter(|(_, digest)| digest.is_none_or(|it| !ended.contains(&it)));
        let keys: HashSet<TaskKey> = unknown.map(|(key, _)| *key).collect();
        let mut rows = self.read_tasks(&keys)?;
        rows.retain(|row| !row.status.has_ended());
        rows.iter().for_each(|row| _ = digests.insert(TaskKey::of(&row.task_id), None));
        // After a move, the rows are of a later listing than the digests.
        if keys.iter().any(|key| digests[key].is_some())
            && Arc::ptr_eq(&listing, &self.list_root()?)
        {
            let records = digests.into_values().flatten().map(|digest| [digest]);
            root.write_cache(ENDED_CACHE_NAME, &record_log::encode(records));
        }
        Ok(rows)
    }

    /// Reads the tasks with `keys` together, which is faster than one at a time.
    pub fn load(&mut self, keys: impl IntoIterator<Item = TaskKey>) -> Result<(), Error> {
        let keys: HashSet<_> =
            keys.into_iter().filter(|key| !self.loaded_keys.contains(key)).collect();
        if keys.is_empty() {
            return Ok(());
        }
        for row in self.read_tasks(&keys)? {
            self.tasks.entry(row.task_id.to_lowercase()).or_default().push(row);
        }
        self.loaded_keys.extend(keys);
        Ok(())
    }

    /// The rows of each task that is loaded.
    pub fn loaded_tasks(&self) -> impl Iterator<Item = &[Task]> {
        self.tasks.values().map(Vec::as_slice)
    }

    /// A row for each recipient of the task; none if its id is unknown.
    pub fn read_rows(&mut self, task_id: &str) -> Result<&[Task], Error> {
        self.load([TaskKey::of(task_id)])?;
        Ok(self.tasks.get(&task_id.to_lowercase()).map_or(&[], Vec::as_slice))
    }

    /// The row of `assignment`. `None` if it is no assignment, or a later one has superseded it.
    pub fn read_row(&mut self, assignment: &StoredMessage) -> Result<Option<&Task>, Error> {
        let Some(task_id) = assignment.message.assigned_task_id() else { return Ok(None) };
        let is_own =
            |row: &&Task| row.assignment.is_some_and(|it| it.fingerprint == assignment.fingerprint);
        Ok(self.read_rows(&task_id)?.iter().find(is_own))
    }

    /// Whether every one of `task_ids` is completed.
    pub fn are_completed(&mut self, task_ids: &[String]) -> Result<bool, Error> {
        self.load(task_ids.iter().map(|id| TaskKey::of(id)))?;
        for task_id in task_ids {
            if BlockerState::of(self.read_rows(task_id)?).is_some() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
