//! Folds assignments, statuses, errors and reports into the state of each task.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::row::{Blocker, BlockerState, Task};
use crate::message::{Status, Timestamp};
use crate::post::task_event::{Assignment, IdHash, ParticipantId, TaskChange, TaskEvent};
use crate::store::State;

/// Folds `events`, which are in time order, into tasks in the order of their first event. The rows
/// of one task are adjacent.
pub fn fold_tasks<'a>(
    events: impl IntoIterator<Item = &'a TaskEvent>,
    now: Timestamp,
) -> Vec<Task> {
    let (mut positions, mut ordered) = (HashMap::default(), Vec::new());
    for event in events.into_iter().filter(|it| !it.is_deferred || it.time <= now) {
        let next_position = positions.len();
        ordered
            .push((*positions.entry(event.task_id.to_lowercase()).or_insert(next_position), event));
    }
    ordered.sort_by_key(|(position, _)| *position);

    let (mut tasks, mut ranges) = (Vec::new(), Vec::<Range<usize>>::new());
    for group in ordered.chunk_by(|a, b| a.0 == b.0) {
        let start = tasks.len();
        tasks.extend(fold_rows(group.iter().map(|(_, event)| *event).collect(), now, |_, _| {}));
        ranges.push(start..tasks.len());
    }
    for index in 0..tasks.len() {
        let find_blocker = |task_id: &String| {
            let range = positions.get(&task_id.to_lowercase()).map(|it| ranges[*it].clone());
            let state = BlockerState::of(&tasks[range.unwrap_or_default()])?;
            Some(Blocker { task_id: task_id.clone(), state })
        };
        if tasks[index].is_unstarted() {
            tasks[index].waits_for =
                tasks[index].depends_on.iter().filter_map(find_blocker).collect();
        }
    }
    tasks
}

/// The status of a task as a whole, which ends when all its `rows` have. `None` without rows.
pub(crate) fn combine_statuses(rows: &[Task]) -> Option<Status> {
    use Status::{Cancelled, Completed, Failed, InProgress, Pending};
    let by_precedence = [InProgress, Pending, Failed, Cancelled, Completed];
    by_precedence.into_iter().find(|status| rows.iter().any(|row| row.status == *status))
}

/// The ids on a cycle that one of `start_ids` leads to, the last of which repeats the first. The
/// keys of `dependencies` are lower-case task ids.
pub(crate) fn find_cycle<'a>(
    dependencies: &'a HashMap<String, Vec<String>>,
    start_ids: &'a [String],
) -> Option<Vec<&'a String>> {
    let (mut visited, mut on_path) = (HashSet::default(), HashSet::default());
    for start_id in start_ids {
        // Each id on the current path, with the index of its next dependency.
        let mut path = vec![(start_id, 0)];
        while let Some((id, index)) = path.pop() {
            let key = id.to_lowercase();
            if index == 0 && on_path.contains(&key) {
                let ids = path.iter().map(|(id, _)| *id);
                let rest = ids.skip_while(|other| other.to_lowercase() != key).skip(1);
                return Some([id].into_iter().chain(rest).chain([id]).collect());
            }
            let is_unfinished = index > 0 || visited.insert(key.clone());
            match dependencies.get(&key).and_then(|ids| ids.get(index)).filter(|_| is_unfinished) {
                Some(next_id) => {
                    on_path.insert(key);
                    path.extend([(id, index + 1), (next_id, 0)]);
                }
                None => _ = on_path.remove(&key),
            }
        }
    }
    None
}

/// The rows of one task id.
#[derive(Default)]
struct TaskRows {
    /// One for each recipient of the latest assignment.
    rows: Vec<Task>,
    superseded_ids: HashSet<IdHash>,
    /// Those of them that were cancelled.
    cancelled_ids: HashSet<IdHash>,
    /// The owners of those.
    cancelled_owners: Vec<ParticipantId>,
    /// The messages that have a reply which ends a task.
    answered_ids: HashSet<IdHash>,
}

/// Returns each status among the `events` of one task that contradicts its earlier end, with the
/// event that ended it.
pub(crate) fn find_late_statuses(events: Vec<&TaskEvent>) -> Vec<[&TaskEvent; 2]> {
    let (mut late, mut end) = (Vec::new(), None::<(&TaskEvent, Vec<Status>)>);
    fold_rows(events, Timestamp::default(), |event, rows| {
        if let (Some((ending, statuses)), TaskChange::Reported(update)) = (&end, &event.change) {
            let is_new = update.status.is_some_and(|status| !statuses.contains(&status));
            late.extend((is_new && event.time > ending.time).then_some([event, *ending]));
            if event.time > ending.time {
                return;
            }
        }
        let statuses = || rows.iter().map(|row| row.status).collect();
        end = (combine_statuses(rows).is_some_and(Status::has_ended))
            .then(|| end.take().unwrap_or_else(|| (event, statuses())));
    });
    late
}

/// Calls `observe` with each event, and the rows after it.
fn fold_rows<'a>(
    mut events: Vec<&'a TaskEvent>,
    now: Timestamp,
    mut observe: impl FnMut(&'a TaskEvent, &[Task]),
) -> Vec<Task> {
    // A reply follows its assignment, even if the clock of its sender is slow.
    let assignments = events.iter().filter_map(|event| match &event.change {
        TaskChange::Assigned(assignment) => Some((assignment.id, event.time)),
        _ => None,
    });
    let assignment_times: HashMap<IdHash, Timestamp> = assignments.collect();
    events.sort_by_key(|event| {
        let parent_time = event.parent_ids[0].and_then(|id| assignment_times.get(&id).copied());
        let is_reply = !matches!(event.change, TaskChange::Assigned(_));
        (Some(event.time).max(parent_time), is_reply && parent_time >= Some(event.time))
    });

    let is_ending = |event: &&&TaskEvent| match &event.change {
        TaskChange::Reported(update) => update.status.is_some_and(Status::has_ended),
        _ => false,
    };
    let answered_ids = events.iter().filter(is_ending).filter_map(|it| it.parent_ids[0]).collect();
    let mut task = TaskRows { answered_ids, ..TaskRows::default() };
    for event in events {
        match &event.change {
            TaskChange::Assigned(assignment) => task.assign(event, assignment, now),
            _ => task.report(event),
        }
        observe(event, &task.rows);
    }
    task.rows.iter_mut().for_each(|row| row.finish(now));
    task.rows
}

impl TaskRows {
    /// A copy of the latest assignment adds a row, and a correction replaces the row that it names.
    /// Any other assignment replaces all rows.
    fn assign(&mut self, event: &TaskEvent, assignment: &Assignment, now: Timestamp) {
        if self.is_withdrawn_duplicate(assignment) {
            self.cancelled_ids.insert(assignment.id);
            return;
        }
        let mut row = Task::start(event, assignment, now);
        row.task_id = self.rows.first().map_or(row.task_id, |first| first.task_id.clone());
        let has_recipient =
            |other: &Task| other.assignment.is_some_and(|it| it.recipient == event.parties[1]);
        let is_replaced =
            |other: &Task| other.assignment.is_some_and(|it| Some(it.id) == assignment.replaces);
        let is_copy = |other: &Task| {
            other.is_assigner(&event.sender)
                && !has_recipient(other)
                && other.assignment.is_some_and(|keys| keys.time == assignment.timestamp)
        };
        let replaces_all = !self.rows.iter().any(|other| is_copy(other) || is_replaced(other));
        for previous in
            self.rows.extract_if(.., |it| replaces_all || has_recipient(it) || is_replaced(it))
        {
            let id = previous.assignment.map(|keys| keys.id);
            self.superseded_ids.extend(id);
            if previous.status == Status::Cancelled || is_replaced(&previous) {
                self.cancelled_ids.extend(id);
                self.cancelled_owners.push(ParticipantId::from_name(&previous.owner));
            }
            // Otherwise an unrelated agent has reused the id for another task.
            if !previous.status.has_ended() || previous.parties.contains(&event.parties[0]) {
                row.parties.extend(previous.parties);
            }
        }
        self.cancelled_ids.extend(assignment.replaces);
        row.apply(event);
        self.rows.push(row);
    }

    /// Whether `assignment` was withdrawn while an earlier one of the same task went on.
    fn is_withdrawn_duplicate(&self, assignment: &Assignment) -> bool {
        let continues = |row: &Task| {
            !row.status.has_ended()
                && row.assignment.is_some_and(|it| it.time < assignment.timestamp)
                && (row.has_open_assignment()
                    || row.assignment.is_some_and(|it| self.answered_ids.contains(&it.id)))
        };
        assignment.state == State::Cancelled
            && assignment.replaces.is_none()
            && self.rows.iter().any(continues)
    }

    fn report(&mut self, event: &TaskEvent) {
        let has_id = |row: &Task, id| row.assignment.is_some_and(|keys| Some(keys.id) == id);
        let [parent_id, thread_id] = event.parent_ids;
        let parent_index = self.rows.iter().position(|row| has_id(row, parent_id));
        match (&event.change, parent_index) {
            // A notification from before a retry is outdated. One about another message, such as a
            // late question, says nothing of the task.
            (TaskChange::Failed { .. }, Some(index)) if self.rows[index].has_open_assignment() => {}
            (TaskChange::Failed { .. } | TaskChange::Requeued, None) => {}
            (_, Some(index)) => self.rows[index].apply(event),
            (TaskChange::Cancelled { is_targeted: true, .. }, None) => {
                self.cancelled_ids.extend(parent_id);
            }
            (TaskChange::Commented(_), None) if self.rows.is_empty() => {}
            _ if self.rows.is_empty() => {
                let mut row = Task::default();
                (row.task_id, row.owner) = (event.task_id.clone(), event.sender.clone());
                row.apply(event);
                self.rows.push(row);
            }
            _ => match self.rows.iter().position(|row| has_id(row, thread_id)) {
                Some(index) => self.rows[index].apply(event),
                None if self.is_outdated(event) => {}
                None => self.report_by_party(event),
            },
        }
    }

    /// Whether `event` answers an earlier assignment that was cancelled, or one whose successor has
    /// yet to be processed.
    fn is_outdated(&self, event: &TaskEvent) -> bool {
        event.parent_ids.iter().flatten().any(|id| {
            self.cancelled_ids.contains(id)
                || self.superseded_ids.contains(id)
                    && self.rows.iter().any(Task::has_open_assignment)
        })
    }

    /// Applies an event that is linked to no assignment to the rows of its sender or its recipient.
    fn report_by_party(&mut self, event: &TaskEvent) {
        let is_from_assigner = self.rows[0].is_assigner(&event.sender);
        let party = event.parties[usize::from(is_from_assigner)];
        let has_own_row = self.rows.iter().any(|row| row.is_assigned_to(party));
        // Anyone else may have taken the task over, but cannot withdraw it from its recipient.
        let is_from_substitute = self.rows.len() == 1
            && !self.cancelled_owners.contains(&party)
            && !(matches!(event.change, TaskChange::Cancelled { .. })
                && self.rows[0].has_open_assignment());
        let applies_to_all = !has_own_row && (is_from_assigner || is_from_substitute);
        let rows = self.rows.iter_mut().filter(|row| applies_to_all || row.is_assigned_to(party));
        rows.for_each(|row| row.apply(event));
    }
}
