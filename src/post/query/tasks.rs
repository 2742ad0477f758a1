//! Follows the state of every task in a root.

use std::time::Duration;

use crate::message::{Kind, Timestamp};
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::filter::Filter;
use crate::post::queue::{Interruption, UrgentWatch};
use crate::post::scan::{IncrementalScanner, MessageIndex, Query, ScanDelta};
use crate::post::task::{Blocker, BlockerState, Task, TaskBoard, TaskKey, fold_tasks};
use crate::post::task_event::TaskEvent;
use crate::post::warning::Warning;

/// The tasks that a caller needs. A [`TaskWatcher`] may return others too.
#[derive(Clone, Debug)]
pub enum TaskSelection {
    /// Every task.
    All,
    /// The rows that have not ended.
    Open,
    /// The tasks with these ids.
    Ids(Vec<String>),
}

/// Reads the tasks of a root repeatedly. A later call reads only the messages that have changed.
#[derive(Debug)]
pub struct TaskWatcher<'a> {
    context: &'a Context,
    scanner: IncrementalScanner<'a>,
    /// Boxed, because a scan moves its results between vectors with spare capacity.
    events: MessageIndex<Option<Box<TaskEvent>>>,
    max_text_chars: usize,
    since: Option<Timestamp>,
    selection: TaskSelection,
    board: TaskBoard<'a>,
    urgent_watch: Option<UrgentWatch<'a>>,
}

impl<'a> TaskWatcher<'a> {
    pub(crate) fn new(context: &'a Context, since: Option<Timestamp>) -> Self {
        let kinds = [Kind::TaskAssignment, Kind::TaskStatus, Kind::Error, Kind::Report];
        let kinds = kinds.map(|kind| kind.to_string()).into();
        let query =
            Query { filter: Filter { kinds, since, ..Filter::default() }, ..Query::default() };
        let scanner = IncrementalScanner::new(context, query);
        Self {
            context,
            scanner,
            events: MessageIndex::default(),
            max_text_chars: usize::MAX,
            since,
            selection: TaskSelection::All,
            board: TaskBoard::new(context),
            urgent_watch: None,
        }
    }

    /// Makes [`wait`](Self::wait) fail on an urgent message. Outboxes are routed at `interval`.
    pub fn enable_interruption(
        &mut self,
        interruption: &Interruption,
        interval: Duration,
    ) -> Result<()> {
        self.urgent_watch = Some(UrgentWatch::open(self.context, interruption, interval)?);
        Ok(())
    }

    /// Keeps only the first `max_text_chars` characters of descriptions and details, to save memory.
    #[must_use]
    pub fn with_max_text_chars(self, max_text_chars: usize) -> Self {
        Self { max_text_chars, ..self }
    }

    /// Lets the task index rule out the messages about other tasks.
    #[must_use]
    pub fn with_selection(self, selection: TaskSelection) -> Self {
        Self { selection, ..self }
    }

    /// The current tasks, and what could not be read.
    pub fn read_tasks(&mut self) -> Result<(Vec<Task>, Vec<Warning>)> {
        self.board.invalidate();
        // After an error, the scan reads all that it can and reports the rest.
        if let Ok(Some(tasks)) = self.read_selection() {
            return Ok((tasks, Vec::new()));
        }
        let ScanDelta { added, removed, warnings } = self.scanner.scan(|stored| {
            let mut event = TaskEvent::of(&stored)?;
            event.truncate_text(self.max_text_chars);
            Some(Box::new(event))
        })?;
        self.events.update(added, removed);
        let events = self.events.messages().into_iter().filter_map(|entry| entry.item.as_deref());
        let mut tasks = fold_tasks(events, self.context.now());
        // A dependency can be older than the first message that was read.
        if self.since.is_some() {
            update_blockers(&mut self.board, &mut tasks)?;
        }
        Ok((tasks, warnings))
    }

    /// `None` if every message must be scanned.
    fn read_selection(&mut self) -> Result<Option<Vec<Task>>> {
        let board = &mut self.board;
        let mut tasks = match &self.selection {
            TaskSelection::All => return Ok(None),
            _ if self.since.is_some() || board.list_root()?.has_unreadable => return Ok(None),
            TaskSelection::Open => board.read_open_tasks()?,
            TaskSelection::Ids(ids) => {
                board.read_tasks(&ids.iter().map(|id| TaskKey::of(id)).collect())?
            }
        };
        update_blockers(board, &mut tasks).map(|()| Some(tasks))
    }

    /// Sleeps until a task may have changed, or for `timeout`.
    pub fn wait(&mut self, mut timeout: Duration) -> Result<()> {
        if let Some(watch) = &mut self.urgent_watch {
            watch.check(|_| false)?;
            let delay = watch.next_change().map(|time| time.duration_since(self.context.now()));
            timeout = timeout.min(delay.unwrap_or(timeout));
        }
        self.scanner.wait(timeout)
    }
}

pub(crate) fn read_task(context: &Context, task_id: &str) -> Result<Vec<Task>> {
    let mut board = TaskBoard::new(context);
    let mut rows = board.read_rows(task_id)?.to_vec();
    update_blockers(&mut board, &mut rows).map(|()| rows)
}

/// Corrects the blockers of `tasks`, which were folded without all their dependencies.
pub(super) fn update_blockers(board: &mut TaskBoard, tasks: &mut [Task]) -> Result<()> {
    board.load(tasks.iter().flat_map(|task| &task.waits_for).map(|it| TaskKey::of(&it.task_id)))?;
    for task in tasks {
        for blocker in std::mem::take(&mut task.waits_for) {
            let state = BlockerState::of(board.read_rows(&blocker.task_id)?);
            task.waits_for.extend(state.map(|state| Blocker { state, ..blocker }));
        }
    }
    Ok(())
}
