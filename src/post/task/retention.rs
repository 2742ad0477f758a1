//! Decides which old messages the open tasks still need.

use foldhash::{HashMap, HashSet};

use super::board::TaskBoard;
use super::fact::{Fact, TaskKey};
use super::index::ListingScope;
use super::row::Task;
use crate::message::{Status, Timestamp};
use crate::post::context::Context;
use crate::post::stored_message::ReadResult;
use crate::store::{Error, State};

/// Bounds the number of messages in memory.
const TASKS_PER_LOAD: usize = 50_000;

pub(crate) struct Retention {
    /// What has arrived since this time is kept.
    pub cutoff: Timestamp,
    /// The open tasks, and the dependencies of open and failed tasks.
    needed_keys: HashSet<TaskKey>,
}

impl Retention {
    pub fn load(context: &Context, cutoff: Timestamp) -> Result<Self, Error> {
        let mut board = TaskBoard::new(context);
        let listing = board.list_root()?;
        let mut copy_counts: HashMap<TaskKey, usize> = HashMap::default();
        for fact in listing.facts() {
            if let Some(key) = fact.subject() {
                *copy_counts.entry(key).or_default() += usize::from(fact == Fact::Assigns(key));
            }
        }
        // A listing misses a file that a concurrent `retry` moves backward, and the next one finds it.
        let relisted = board.list(ListingScope::Root)?;
        let mut needed_keys = HashSet::default();
        for file in listing.files().chain(relisted.files()) {
            let state = file.location.state;
            // `retry` can make a failed task pending, and then its dependencies are checked again.
            if State::OPEN.contains(&state) || state == State::Failed {
                needed_keys.extend(file.dependencies());
            }
        }
        for keys in Vec::from_iter(copy_counts.keys().copied()).chunks(TASKS_PER_LOAD) {
            board.unload();
            board.load(keys.iter().copied())?;
            for rows in board.loaded_tasks() {
                let key = TaskKey::of(&rows[0].task_id);
                let has_both_copies =
                    copy_counts.get(&key).is_some_and(|count| *count > rows.len());
                if rows.iter().any(|row| is_open(context, row, has_both_copies)) {
                    needed_keys.insert(key);
                    needed_keys.extend(rows[0].depends_on.iter().map(|id| TaskKey::of(id)));
                }
            }
        }
        Ok(Self { cutoff, needed_keys })
    }

    /// Whether the file that `read` returns must be kept, whatever its age.
    pub fn is_needed(
        &self,
        read: impl FnOnce() -> Result<Option<ReadResult>, Error>,
    ) -> Result<bool, Error> {
        if self.needed_keys.is_empty() {
            return Ok(false);
        }
        Ok(read()?.and_then(Result::ok).is_some_and(|stored| {
            stored.message.task_id().is_some_and(|id| self.needed_keys.contains(&TaskKey::of(&id)))
        }))
    }
}

/// Mailboxes are pruned one at a time, so a task can seem pending only because its result is gone.
/// Then one of the two copies of its assignment is gone too.
fn is_open(context: &Context, row: &Task, has_both_copies: bool) -> bool {
    let is_remote = || row.owner.parse().is_ok_and(|owner| context.root.is_remote(&owner));
    row.has_open_assignment()
        || match row.status {
            Status::InProgress => true,
            Status::Pending => has_both_copies || row.assignment.is_none() || is_remote(),
            Status::Completed | Status::Failed | Status::Cancelled => false,
        }
}
