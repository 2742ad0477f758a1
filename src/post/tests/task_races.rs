//! Two concurrent task operations, with each running before every filesystem call of the other.

use std::assert_matches;
use std::fmt::Debug;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::fixture::{AGENTS, Fixture, HOUR, MOVE, NONE, options_to};
use crate::message::Status;
use crate::post::{ActionStatus, CancelStatus, Error, RetryOptions};
use crate::store::State::{Archive, Cancelled, Claimed, Deferred, Inbox};
use crate::store::fault_injection::intercept;
use crate::store::{Lock, LockKind};

/// Its second parameter is the handle or id that the test has prepared.
type Operation<T> = fn(&Fixture, &str) -> T;

/// Runs `outer`, with `inner` before its call number `call_index`, or else after its last. While
/// `outer` has a lock, `inner` is postponed. Also returns whether `inner` ran during `outer`.
fn interleave_at<A, B: Send + 'static>(
    fixture: &Fixture,
    handle: &str,
    call_index: usize,
    outer: Operation<A>,
    inner: Operation<B>,
) -> (A, B, bool) {
    let (call_count, inner_result) = (AtomicUsize::new(0), Arc::new(Mutex::new(None)));
    let (shared, shared_handle, slot) = (fixture.clone(), handle.to_owned(), inner_result.clone());
    let hook = intercept(fixture.root(), move |action, _| {
        // A `stat` changes nothing. The mutex is locked during the calls that this hook causes.
        if action != "stat"
            && let Ok(mut result) = slot.try_lock()
            && result.is_none()
            && call_count.fetch_add(1, SeqCst) >= call_index
            && !is_any_lock_held(&shared)
        {
            *result = Some(inner(&shared, &shared_handle));
        }
        Ok(())
    });
    let outer_result = outer(fixture, handle);
    drop(hook);
    let inner_result = inner_result.lock().unwrap().take();
    let is_interleaved = inner_result.is_some();
    (outer_result, inner_result.unwrap_or_else(|| inner(fixture, handle)), is_interleaved)
}

/// Whether an operation could block on a lock of the one that it interrupts.
fn is_any_lock_held(fixture: &Fixture) -> bool {
    let sending = AGENTS.map(|agent| fixture.mailbox(agent).lock_path(LockKind::Sending));
    is_planning_lock_held(fixture) || sending.iter().any(|path| Lock::is_held(path).unwrap())
}

fn is_planning_lock_held(fixture: &Fixture) -> bool {
    Lock::is_held(&fixture.post.root().root_mailbox().lock_path(LockKind::Planning)).unwrap()
}

/// Checks every interleaving in which one of the two operations is atomic, on a new queue for each.
/// Returns the distinct results of `check`, sorted.
fn race_in_both_orders<A: Debug + Send + 'static, B: Debug + Send + 'static, C: Ord>(
    prepare: fn(&Fixture) -> String,
    first: Operation<A>,
    second: Operation<B>,
    check: impl Fn(&Fixture, A, B) -> C,
) -> Vec<C> {
    let mut outcomes = Vec::new();
    for is_first_outer in [true, false] {
        for call_index in 0.. {
            let fixture = Fixture::with_queue();
            let handle = prepare(&fixture);
            let (first_result, second_result, is_interleaved) = if is_first_outer {
                interleave_at(&fixture, &handle, call_index, first, second)
            } else {
                let results = interleave_at(&fixture, &handle, call_index, second, first);
                (results.1, results.0, results.2)
            };
            // Shown only if the check fails.
            println!("{is_first_outer}, call {call_index}: {first_result:?}, {second_result:?}");
            outcomes.push(check(&fixture, first_result, second_result));
            if !is_interleaved {
                assert!(call_index > 0, "expected at least 1 interleaving");
                break;
            }
        }
    }
    outcomes.sort();
    outcomes.dedup();
    outcomes
}

fn cancel_task(fixture: &Fixture, _: &str) -> CancelStatus {
    fixture.cancel_task("T-1").unwrap()
}

fn poll_queue(fixture: &Fixture, _: &str) -> Vec<String> {
    fixture.poll_task_ids()
}

fn prepare_claim(fixture: &Fixture) -> String {
    fixture.assign_and_claim("T-1")
}

fn prepare_due_task(fixture: &Fixture) -> String {
    let sent = fixture.try_assign("T-1", &[], &fixture.build_delayed_options(HOUR));
    fixture.advance_clock(2 * HOUR);
    sent.unwrap().receipts.remove(0).id
}

/// T-1 is deferred, and its only dependency is completed.
fn prepare_unblocked_task(fixture: &Fixture) -> String {
    fixture.finish_task(&fixture.assign_and_claim("T-0")).unwrap();
    fixture.archive_replies();
    fixture.assign("T-1", &["T-0"])
}

fn assert_cancelled(fixture: &Fixture) {
    let states = [Deferred, Inbox, Claimed, Cancelled];
    assert_eq!(states.map(|state| fixture.read_messages("bob", state).len()), [0, 0, 0, 1]);
    assert_eq!(fixture.read_status("T-1"), Status::Cancelled);
}

/// The worker either gets no claim, or is notified that its claim is revoked.
fn check_cancel_against_claim(prepare: fn(&Fixture) -> String) {
    let claim = |fixture: &Fixture, _: &str| fixture.claim_task().is_some();
    let outcomes =
        race_in_both_orders(prepare, cancel_task, claim, |fixture, status, is_claimed| {
            assert_cancelled(fixture);
            let notifications = fixture.read_reported_statuses("cy", Inbox);
            match status {
                CancelStatus::Withdrawn => assert!(!is_claimed && notifications.is_empty()),
                CancelStatus::Revoked => assert_eq!(notifications, ["cancelled"]),
                _ => panic!("unexpected status {status:?}"),
            }
            is_claimed
        });
    assert_eq!(outcomes, [false, true]);
}

#[test]
fn cancel_against_claim_has_one_winner() {
    check_cancel_against_claim(|fixture| fixture.assign("T-1", &[]));
}

#[test]
fn cancel_against_release_of_a_due_task_has_one_winner() {
    check_cancel_against_claim(prepare_due_task);
}

#[test]
fn cancel_against_release_of_an_unblocked_task_has_one_winner() {
    check_cancel_against_claim(prepare_unblocked_task);
}

#[test]
fn cancel_against_done_has_one_winner_and_one_result() {
    let outcomes = race_in_both_orders(
        prepare_claim,
        cancel_task,
        Fixture::finish_task,
        |fixture, status, result| {
            assert_eq!(fixture.read_reported_statuses("ann", Inbox), ["completed"]);
            if status == CancelStatus::Revoked {
                assert_matches!(result, Err(Error::Cancelled(_)));
                assert_cancelled(fixture);
            } else {
                assert_eq!(status, CancelStatus::AlreadyProcessed);
                assert_matches!(result, Ok(ActionStatus::Done));
                assert_eq!(fixture.read_status("T-1"), Status::Completed);
                assert_eq!(fixture.read_messages("bob", Archive).len(), 1);
                assert_eq!(fixture.list_names("cy/inbox"), NONE);
            }
            result.is_ok()
        },
    );
    assert_eq!(outcomes, [false, true]);
}

#[test]
fn cancel_against_retry_leaves_the_task_cancelled() {
    let retry =
        |fixture: &Fixture, handle: &str| fixture.retry_task("cy", handle, RetryOptions::default());
    let outcomes =
        race_in_both_orders(prepare_claim, cancel_task, retry, |fixture, status, result| {
            assert_cancelled(fixture);
            assert_matches!(
                (status, &result),
                (CancelStatus::Revoked, Err(Error::Cancelled(_)))
                    | (CancelStatus::Withdrawn, Ok(ActionStatus::Requeued))
            );
            result.is_ok()
        });
    assert_eq!(outcomes, [false, true]);
}

#[test]
fn hand_written_cancellation_against_retry_leaves_the_task_cancelled() {
    let prepare = |fixture: &Fixture| {
        let handle = prepare_claim(fixture);
        fixture.write_cancellation();
        handle
    };
    let retry =
        |fixture: &Fixture, handle: &str| fixture.retry_task("cy", handle, RetryOptions::default());
    race_in_both_orders(prepare, poll_queue, retry, |fixture, offered, result| {
        assert_eq!(offered, NONE);
        assert_matches!(result, Ok(ActionStatus::Requeued) | Err(Error::Cancelled(_)));
        assert_cancelled(fixture);
    });
}

#[test]
fn concurrent_done_sends_one_result() {
    let finish = |fixture: &Fixture, handle: &str| fixture.finish_task(handle).unwrap();
    race_in_both_orders(prepare_claim, finish, finish, |fixture, _, _| {
        fixture.recover();
        assert_eq!(fixture.read_reported_statuses("ann", Inbox), ["completed"]);
    });
}

#[test]
fn two_workers_release_and_claim_a_deferred_task_once() {
    let claim = |fixture: &Fixture, _: &str| fixture.claim_task().is_some();
    for prepare in [prepare_due_task, prepare_unblocked_task] {
        race_in_both_orders(prepare, claim, claim, |fixture, first, second| {
            assert_ne!(first, second);
            let states = [Deferred, Inbox, Claimed];
            assert_eq!(states.map(|state| fixture.read_messages("bob", state).len()), [0, 0, 1]);
        });
    }
}

#[test]
fn dependency_that_completes_during_the_send_releases_its_dependent() {
    let send = |fixture: &Fixture, _: &str| {
        fixture.try_assign("T-2", &["T-1"], &options_to("bob")).unwrap().warnings
    };
    let finish = |fixture: &Fixture, handle: &str| fixture.finish_task(handle).unwrap();
    race_in_both_orders(prepare_claim, send, finish, |fixture, warnings, _| {
        assert!(warnings.is_empty(), "{warnings:?}");
        assert_eq!(fixture.poll_task_ids(), ["T-2"]);
    });
    // The calls under the planning lock, which `done` and a poll do not take.
    for trigger in [("list", "bob/claimed"), (MOVE, "ann/outbox"), (MOVE, "bob/deferred")] {
        let fixture = Fixture::with_queue();
        let handle = prepare_claim(&fixture);
        let finish_and_poll = move |fixture: &Fixture| {
            finish(fixture, &handle);
            fixture.poll_task_ids();
        };
        assert!(fixture.interleave(trigger, finish_and_poll, || send(&fixture, "")).is_empty());
        assert_eq!(fixture.poll_task_ids(), ["T-2"]);
    }
}

#[test]
fn packing_a_completed_dependency_does_not_hide_it() {
    let pack = |fixture: &Fixture, _: &str| fixture.pack_history();
    race_in_both_orders(prepare_unblocked_task, poll_queue, pack, |fixture, offered, ()| {
        assert_eq!(offered, ["T-1"]);
        assert_eq!(fixture.list_names("bob/archive"), NONE);
        assert_eq!(fixture.read_status("T-0"), Status::Completed);
    });
}

#[test]
fn pruning_keeps_a_dependency_whose_dependent_is_moving() {
    for path_part in ["bob/deferred", "bob/inbox", "bob/claimed", "bob/archive"] {
        let fixture = Fixture::with_queue();
        prepare_unblocked_task(&fixture);
        let release = |fixture: &Fixture| assert_eq!(fixture.poll_task_ids(), ["T-1"]);
        fixture.interleave(("list", path_part), release, || fixture.delete_history());
        assert_eq!(fixture.read_status("T-0"), Status::Completed);
        assert_eq!(fixture.poll_task_ids(), ["T-1"]);
    }
    let delete = |fixture: &Fixture, _: &str| fixture.delete_history();
    race_in_both_orders(prepare_unblocked_task, poll_queue, delete, |fixture, offered, ()| {
        assert_eq!(offered, ["T-1"]);
        assert_eq!(fixture.poll_task_ids(), ["T-1"]);
    });
}

#[test]
fn pruning_keeps_a_dependency_whose_dependent_is_retried() {
    for path_part in ["bob/inbox", "bob/claimed", "bob/archive"] {
        let fixture = Fixture::with_queue();
        prepare_unblocked_task(&fixture);
        let handle = fixture.claim_task().unwrap().handle();
        let retry = move |fixture: &Fixture| {
            fixture.retry_task("cy", &handle, RetryOptions::default()).unwrap();
        };
        fixture.interleave(("list", path_part), retry, || fixture.delete_history());
        assert_eq!(fixture.read_status("T-0"), Status::Completed);
        assert_eq!(fixture.read_messages("bob", Archive).len(), 1);
        assert_eq!(fixture.read_reported_statuses("ann", Archive), ["completed"]);
        assert_eq!(fixture.poll_task_ids(), ["T-1"]);
    }
}

#[test]
fn send_with_dependencies_and_deletion_exclude_each_other() {
    let fixture = Fixture::with_queue();
    fixture.finish_task(&prepare_claim(&fixture)).unwrap();
    let assert_locked = |fixture: &Fixture| assert!(is_planning_lock_held(fixture));
    for trigger in [("list", "bob/archive"), (MOVE, "bob/deferred")] {
        fixture.interleave(trigger, assert_locked, || fixture.assign("T-2", &["T-1"]));
    }
    for trigger in [("list", "bob/deferred"), ("remove", "bob/archive")] {
        fixture.write("bob/archive/old.json", "{}");
        fixture.advance_clock(HOUR);
        fixture
            .interleave(trigger, assert_locked, || fixture.prune(9, Some(Duration::ZERO)))
            .unwrap();
    }
}
