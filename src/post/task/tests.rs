//! The state machine, on events that are built in memory.

use foldhash::HashMap;

use super::{BlockerState, Task, combine_statuses, find_cycle, fold_tasks};
use crate::message::Status::{self, Cancelled, Completed, Failed, InProgress, Pending};
use crate::message::Timestamp;
use crate::post::task_event::{
    Assignment, FailureSource, IdHash, ParticipantId, StatusUpdate, TaskChange, TaskEvent,
};
use crate::store::State;

/// An event about T-1 at `time`, in milliseconds, that answers the message `parent_id`.
fn build_event(
    time: i64,
    parties: [&str; 2],
    parent_id: Option<&str>,
    change: TaskChange,
) -> TaskEvent {
    TaskEvent {
        task_id: "T-1".to_owned(),
        sender: parties[0].to_owned(),
        parties: parties.map(ParticipantId::from_name),
        time: Timestamp::from_millis(time),
        is_deferred: false,
        parent_ids: [parent_id.map(IdHash::of); 2],
        change,
    }
}

/// An assignment from ann with the message id `id`, whose file is in `state`.
fn build_assignment(time: i64, id: &str, recipient: &str, state: State) -> TaskEvent {
    let assignment = Assignment {
        id: IdHash::of(id),
        fingerprint: 0,
        timestamp: Timestamp::from_millis(time),
        state,
        to: recipient.to_owned(),
        worker: None,
        description: None,
        deadline: None,
        expiry: None,
        claim: None,
        not_before: None,
        depends_on: Vec::new(),
        replaces: None,
    };
    build_event(time, ["ann", recipient], None, TaskChange::Assigned(assignment.into()))
}

fn build_report(time: i64, sender: &str, parent_id: Option<&str>, status: Status) -> TaskEvent {
    let details = Some("Merged".to_owned());
    let update = StatusUpdate { status: Some(status), details, ..StatusUpdate::default() };
    build_event(time, [sender, "ann"], parent_id, TaskChange::Reported(update))
}

/// A cancellation from ann, which is of the message `target_id` if that is given.
fn build_cancellation(time: i64, recipient: &str, target_id: Option<&str>) -> TaskEvent {
    let (reason, is_targeted) = (Some("obsolete".to_owned()), target_id.is_some());
    build_event(time, ["ann", recipient], target_id, TaskChange::Cancelled { reason, is_targeted })
}

fn fold_events(events: &[TaskEvent]) -> Vec<Task> {
    fold_tasks(events, Timestamp::from_millis(1000))
}

fn fold_statuses(events: &[TaskEvent]) -> Vec<Status> {
    fold_events(events).iter().map(|row| row.status).collect()
}

fn build_two_copies() -> Vec<TaskEvent> {
    vec![
        build_assignment(1, "a", "bob", State::Inbox),
        build_assignment(1, "b", "cy", State::Inbox),
    ]
}

#[test]
fn task_with_several_recipients_ends_when_every_row_has() {
    let mut events = build_two_copies();
    let owners = Vec::from_iter(fold_events(&events).into_iter().map(|row| row.owner));
    assert_eq!(owners, ["bob", "cy"]);
    let steps = [
        (build_report(2, "cy", Some("b"), Completed), [Pending, Completed], Pending),
        (build_report(3, "bob", None, InProgress), [InProgress, Completed], InProgress),
        (build_report(4, "dee", None, Failed), [InProgress, Completed], InProgress),
        (build_report(5, "bob", None, Failed), [Failed, Completed], Failed),
        (build_report(6, "bob", Some("a"), Completed), [Completed, Completed], Completed),
    ];
    for (event, expected_rows, expected) in steps {
        events.push(event);
        assert_eq!(fold_statuses(&events), expected_rows);
        let rows = fold_events(&events);
        assert_eq!(combine_statuses(&rows), Some(expected));
        assert_eq!(BlockerState::of(&rows).is_none(), expected == Completed);
    }
}

#[test]
fn cancellation_applies_to_its_target_or_its_recipient_or_else_all_rows() {
    for (recipient, target_id, expected) in [
        ("dee", Some("b"), [Pending, Cancelled]),
        ("bob", None, [Cancelled, Pending]),
        ("dee", None, [Cancelled, Cancelled]),
        ("bob", Some("other"), [Pending, Pending]),
    ] {
        let mut events = build_two_copies();
        events.push(build_cancellation(2, recipient, target_id));
        assert_eq!(fold_statuses(&events), expected, "to {recipient}, of {target_id:?}");
    }
}

#[test]
fn cancelled_is_final_and_keeps_a_late_result() {
    for (status, expected) in [
        (Pending, None),
        (InProgress, None),
        (Completed, Some("completed: Merged")),
        (Failed, Some("failed: Merged")),
    ] {
        let rows = fold_events(&[
            build_assignment(1, "a", "bob", State::Archive),
            build_cancellation(2, "bob", None),
            build_report(3, "bob", Some("a"), status),
        ]);
        assert_eq!((rows[0].status, rows[0].late_result.as_deref()), (Cancelled, expected));
        assert_eq!(rows[0].blocker.as_deref(), Some("obsolete"));
        assert_eq!(BlockerState::of(&rows), Some(BlockerState::Cancelled));
    }
}

#[test]
fn withdrawn_assignment_is_cancelled_without_a_notification() {
    let assignment = build_assignment(1, "a", "bob", State::Cancelled);
    assert_eq!(fold_statuses(&[assignment, build_report(2, "bob", None, Completed)]), [Cancelled]);
}

#[test]
fn later_cancellation_does_not_undo_completion() {
    let events = [
        build_assignment(1, "a", "bob", State::Archive),
        build_report(2, "bob", Some("a"), Completed),
        build_cancellation(3, "bob", Some("a")),
    ];
    assert_eq!(fold_statuses(&events), [Completed]);
}

#[test]
fn reassignment_replaces_all_rows() {
    let mut events = build_two_copies();
    events.extend([
        build_cancellation(2, "dee", None),
        build_assignment(3, "c", "dee", State::Inbox),
    ]);
    let rows = fold_events(&events);
    assert_eq!(rows.len(), 1);
    assert_eq!((rows[0].status, &*rows[0].owner, &rows[0].blocker), (Pending, "dee", &None));
}

#[test]
fn result_of_an_earlier_assignment_counts_only_if_neither_is_cancelled_or_open() {
    for (earlier_state, later_state, expected) in [
        (State::Cancelled, State::Archive, Pending),
        (State::Archive, State::Inbox, Pending),
        (State::Archive, State::Archive, Completed),
    ] {
        let events = [
            build_assignment(1, "a", "bob", earlier_state),
            build_assignment(2, "b", "bob", later_state),
            build_report(3, "bob", Some("a"), Completed),
        ];
        assert_eq!(fold_statuses(&events), [expected], "{earlier_state:?}, {later_state:?}");
    }
}

#[test]
fn reply_with_an_earlier_timestamp_follows_its_assignment() {
    let reply = build_report(1, "bob", Some("a"), Completed);
    assert_eq!(
        fold_statuses(&[reply, build_assignment(2, "a", "bob", State::Archive)]),
        [Completed]
    );
}

#[test]
fn failure_notification_is_ignored_after_a_retry() {
    for (state, expected) in [(State::Failed, Failed), (State::Inbox, Pending)] {
        let failure = TaskChange::Failed { reason: None, source: FailureSource::Queue };
        let notification = build_event(2, ["bob", "ann"], Some("a"), failure);
        assert_eq!(
            fold_statuses(&[build_assignment(1, "a", "bob", state), notification]),
            [expected]
        );
    }
}

#[test]
fn dependent_lists_each_dependency_that_is_not_completed() {
    for (state, expected) in [
        (State::Inbox, BlockerState::Open),
        (State::Failed, BlockerState::Failed),
        (State::Cancelled, BlockerState::Cancelled),
        (State::Archive, BlockerState::ArchivedWithoutResult),
    ] {
        let mut dependent = build_assignment(3, "b", "bob", State::Deferred);
        dependent.task_id = "T-2".to_owned();
        if let TaskChange::Assigned(assignment) = &mut dependent.change {
            assignment.depends_on = ["t-1", "T-0", "T-9"].map(String::from).into();
        }
        let completed =
            TaskEvent { task_id: "T-0".into(), ..build_report(2, "cy", None, Completed) };
        let rows = fold_events(&[build_assignment(1, "a", "bob", state), completed, dependent]);
        let blockers = Vec::from_iter(rows[2].waits_for.iter().map(|it| (&*it.task_id, it.state)));
        assert_eq!(blockers, [("t-1", expected), ("T-9", BlockerState::Unknown)]);
    }
}

#[test]
fn find_cycle_ignores_case_and_omits_the_path_to_the_cycle() {
    let edges = [("a", "B"), ("b", "c"), ("c", "b")];
    let dependencies = edges.map(|(id, next)| (id.to_owned(), vec![next.to_owned()]));
    let (dependencies, start_ids) = (HashMap::from_iter(dependencies), ["A".to_owned()]);
    assert_eq!(find_cycle(&dependencies, &start_ids).unwrap(), ["b", "c", "b"]);
}

#[test]
fn find_cycle_is_correct_for_every_graph_of_three_tasks() {
    for edge_bits in 0..1 << 9 {
        let has_edge = |from: usize, to: usize| edge_bits >> (3 * from + to) & 1 == 1;
        let list_successors = |from| (0..3).filter(move |to| has_edge(from, *to));
        let dependencies = (0..3)
            .map(|id| (id.to_string(), list_successors(id).map(|it| it.to_string()).collect()))
            .collect();
        // A walk of 3 edges repeats a task.
        let walk_ends = list_successors(0).flat_map(list_successors).flat_map(list_successors);
        let start_ids = ["0".to_owned()];
        let cycle = find_cycle(&dependencies, &start_ids);
        assert_eq!(cycle.is_some(), walk_ends.count() > 0, "{dependencies:?}");
        if let Some(cycle) = cycle {
            assert!(cycle.len() > 1 && cycle.first() == cycle.last(), "{cycle:?}");
            assert!(cycle.windows(2).all(|pair| dependencies[pair[0]].contains(pair[1])));
        }
    }
}

#[test]
fn find_cycle_visits_each_task_of_a_long_dense_chain_once() {
    let list_successors = |id: usize| vec![(id + 1).to_string(), (id + 2).to_string()];
    let dependencies = (0..20_000).map(|id| (id.to_string(), list_successors(id))).collect();
    assert_eq!(find_cycle(&dependencies, &["0".to_owned()]), None);
}
