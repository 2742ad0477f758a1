//! Each task operation recovers from a kill or a full disk at each of its filesystem calls.

use std::assert_matches;

use super::crashes::fail_each_call;
use super::fixture::{Fixture, HOUR, LEASE, NONE, keyed_options_to, options_to, parse_name};
use crate::message::{Content, Priority, Status};
use crate::post::{
    ActionStatus, CancelStatus, Error, Result, RetryOptions, SendOptions, Tenure, Warning,
};
use crate::store::State::{self, Archive, Cancelled, Claimed, Deferred, Inbox, Sent};

fn count_messages(fixture: &Fixture, agent: &str, state: State) -> usize {
    fixture.read_messages(agent, state).len()
}

fn prepare_claim(fixture: &Fixture) -> String {
    fixture.mark_queue();
    fixture.assign_and_claim("T-1")
}

fn poll_queue<S>(fixture: &Fixture, _: &S) {
    let _ = fixture.post.poll(&parse_name("bob"));
}

#[test]
fn deferred_send_delivers_once_and_never_early() {
    let prepare = |fixture: &Fixture| SendOptions {
        key: Some("once".to_owned()),
        ..fixture.build_delayed_options(9 * HOUR)
    };
    let send = |fixture: &Fixture, options: &SendOptions| fixture.try_send(&["later"], options);
    fail_each_call(prepare, send, |fixture, options, result| {
        fixture.recover();
        assert_eq!(fixture.list_names("bob/inbox"), NONE);
        if result.is_err() {
            send(fixture, options).unwrap();
        }
        assert_eq!(fixture.consume(), NONE);
        assert_eq!(fixture.read_texts("bob", Deferred), ["later"]);
        fixture.advance_clock(9 * HOUR);
        assert_eq!(fixture.consume(), ["later"]);
        assert_eq!(fixture.read_texts("ann", Sent), ["later"]);
    });
}

#[test]
fn send_with_dependencies_delivers_once_and_never_early() {
    let send = |fixture: &Fixture, _: &String| {
        fixture.try_assign("T-2", &["T-1"], &keyed_options_to("bob"))
    };
    fail_each_call(prepare_claim, send, |fixture, handle, result| {
        assert_eq!(fixture.list_names("bob/inbox"), NONE);
        assert_eq!(fixture.poll_task_ids(), NONE);
        if result.is_err() {
            send(fixture, handle).unwrap();
        }
        fixture.finish_task(handle).unwrap();
        fixture.recover();
        assert_eq!(fixture.poll_task_ids(), ["T-2"]);
    });
}

#[test]
fn release_moves_each_ready_message_once_and_no_other() {
    let prepare = |fixture: &Fixture| {
        fixture.finish_task(&prepare_claim(fixture)).unwrap();
        fixture.assign("T-2", &["T-1"]);
        fixture.assign("T-3", &["T-1", "T-2"]);
        fixture.try_assign("T-4", &[], &fixture.build_delayed_options(HOUR)).unwrap();
        fixture.advance_clock(2 * HOUR);
    };
    fail_each_call(prepare, poll_queue, |fixture, (), ()| {
        assert_eq!(fixture.poll_task_ids(), ["T-2", "T-4"]);
        assert_eq!([Inbox, Deferred].map(|state| count_messages(fixture, "bob", state)), [2, 1]);
    });
}

#[test]
fn repeated_done_sends_one_result_and_one_ack() {
    let prepare = |fixture: &Fixture| {
        fixture.mark_queue();
        fixture.try_assign("T-1", &[], &SendOptions { ack: true, ..options_to("bob") }).unwrap();
        fixture.claim_task().unwrap().handle()
    };
    let finish = |fixture: &Fixture, handle: &String| fixture.finish_task(handle);
    fail_each_call(prepare, finish, |fixture, handle, result| {
        assert!(result.is_err() || fixture.read_status("T-1") == Status::Completed);
        assert_eq!(finish(fixture, handle).unwrap(), ActionStatus::Done);
        assert_eq!(fixture.read_status("T-1"), Status::Completed);
        fixture.recover();
        assert_eq!(fixture.read_texts("ann", Inbox), ["ack", "task_status"]);
        assert_eq!(count_messages(fixture, "bob", Archive), 1);
        assert_eq!(fixture.poll_task_ids(), NONE);
    });
}

#[test]
fn repeated_done_of_an_unclaimed_message_sends_one_reply() {
    let finish = |fixture: &Fixture, id: &String| {
        fixture.post.done(&parse_name("bob"), id, Some("answer"), &[])
    };
    fail_each_call(
        |fixture| fixture.send("question"),
        finish,
        |fixture, id, _| {
            finish(fixture, id).unwrap();
            fixture.recover();
            assert_eq!(fixture.read_texts("ann", Inbox), ["answer"]);
            assert_eq!(fixture.read_texts("bob", Archive), ["question"]);
        },
    );
}

#[test]
fn complete_with_reply_sends_the_reply_of_exactly_one_attempt() {
    let run_attempt = |fixture: &Fixture, text: &str| -> Result<bool> {
        let mut worker = fixture.open_worker(Tenure::Process)?;
        let Some(claimed) = worker.take()? else { return Ok(false) };
        let reply = claimed.mail.reply(Content::Text { text: text.to_owned() });
        worker.complete_with_reply(&claimed, reply)
    };
    let prepare = |fixture: &Fixture| {
        fixture.mark_queue();
        fixture.send("job");
    };
    fail_each_call(
        prepare,
        |fixture, ()| run_attempt(fixture, "first"),
        |fixture, (), result| {
            let is_redelivered = run_attempt(fixture, "second").unwrap();
            assert!(!(is_redelivered && matches!(result, Ok(true))));
            fixture.recover();
            let expected = if is_redelivered { "second" } else { "first" };
            assert_eq!(fixture.read_texts("ann", Inbox), [expected]);
            assert_eq!(fixture.read_texts("bob", Archive), ["job"]);
        },
    );
}

/// Cancels T-1, and expects one notification in `agent`'s mailbox.
fn check_cancel(prepare: fn(&Fixture), expected: CancelStatus, agent: &str) {
    let cancel = |fixture: &Fixture, (): &()| fixture.cancel_task("T-1");
    fail_each_call(prepare, cancel, |fixture, (), result| {
        match result {
            Ok(status) => assert_eq!(status, expected),
            Err(_) => {
                let status = cancel(fixture, &()).unwrap();
                assert!([expected, CancelStatus::AlreadyCancelled].contains(&status), "{status:?}");
            }
        }
        fixture.recover();
        assert_eq!(count_messages(fixture, "bob", Cancelled), 1);
        assert_eq!(fixture.read_reported_statuses("ann", Sent), ["cancelled"]);
        let state =
            if agent == "bob" && fixture.mailbox(agent).is_queue() { Archive } else { Inbox };
        assert_eq!(fixture.read_reported_statuses(agent, state), ["cancelled"]);
        let task = fixture.post.read_task("T-1").unwrap().remove(0);
        assert_eq!((task.status, task.blocker.as_deref()), (Status::Cancelled, Some("obsolete")));
    });
}

#[test]
fn cancel_of_a_pending_message_notifies_its_recipient_once() {
    check_cancel(|fixture| drop(fixture.assign("T-1", &[])), CancelStatus::Withdrawn, "bob");
}

#[test]
fn cancel_of_a_deferred_message_records_its_reason_once() {
    let prepare = |fixture: &Fixture| {
        fixture.mark_queue();
        fixture.try_assign("T-1", &[], &fixture.build_delayed_options(HOUR)).unwrap();
    };
    check_cancel(prepare, CancelStatus::Withdrawn, "bob");
}

#[test]
fn cancel_of_a_claimed_message_notifies_its_worker_once() {
    check_cancel(|fixture| drop(prepare_claim(fixture)), CancelStatus::Revoked, "cy");
}

#[test]
fn repeated_cancel_syncs_the_rename_of_a_killed_process() {
    let fixture = Fixture::with_queue();
    fixture.assign("T-1", &[]);
    fixture.kill_at(("sync", "bob/cancelled"), || fixture.cancel_task("T-1")).unwrap_err();
    let (_, calls) = fixture.trace_calls(|_, _| None, || fixture.cancel_task("T-1").unwrap());
    assert!(calls.contains(&"sync bob/cancelled".to_owned()), "{calls:#?}");
}

#[test]
fn repeated_done_after_cancel_sends_one_late_result() {
    let prepare = |fixture: &Fixture| {
        let handle = prepare_claim(fixture);
        fixture.cancel_task("T-1").unwrap();
        handle
    };
    let finish = |fixture: &Fixture, handle: &String| fixture.finish_task(handle);
    fail_each_call(prepare, finish, |fixture, handle, result| {
        result.unwrap_err();
        assert_matches!(finish(fixture, handle), Err(Error::Cancelled(_)));
        assert_eq!(fixture.read_reported_statuses("ann", Inbox), ["completed"]);
        assert_eq!(fixture.read_status("T-1"), Status::Cancelled);
    });
}

/// The cancellation of T-1 is applied and not offered, and cy gets `expected_notifications`.
fn check_hand_written_cancellation(prepare: fn(&Fixture), expected_notifications: &[&str]) {
    let prepare = |fixture: &Fixture| {
        prepare(fixture);
        fixture.write_cancellation();
    };
    let claim = |fixture: &Fixture, (): &()| -> Result<_> {
        let mut worker = fixture.open_worker(LEASE)?;
        Ok(worker.take()?.map(|claimed| (claimed.mail, worker.inbox().take_warnings())))
    };
    fail_each_call(prepare, claim, |fixture, (), result| {
        let mut expected_notifications = expected_notifications;
        // A file that cannot be read does not stop the queue. The next scan revokes the claim.
        if let Ok(Some((stored, warnings))) = result {
            assert_eq!(stored.message.assigned_task_id().unwrap(), "T-1");
            assert_matches!(warnings[..], [Warning::Unreadable(_)]);
            expected_notifications = &["cancelled"];
        }
        assert_matches!(fixture.claim_task(), None);
        fixture.recover();
        let counts = [Inbox, Claimed, Cancelled].map(|state| count_messages(fixture, "bob", state));
        assert_eq!(counts, [0, 0, 1]);
        assert_eq!(fixture.read_reported_statuses("bob", Archive), ["cancelled"]);
        assert_eq!(fixture.read_reported_statuses("cy", Inbox), expected_notifications);
    });
}

#[test]
fn hand_written_cancellation_withdraws_a_pending_task() {
    let prepare = |fixture: &Fixture| {
        fixture.mark_queue();
        fixture.assign("T-1", &[]);
    };
    check_hand_written_cancellation(prepare, &NONE);
}

#[test]
fn hand_written_cancellation_notifies_the_worker_once() {
    check_hand_written_cancellation(|fixture| drop(prepare_claim(fixture)), &["cancelled"]);
}

#[test]
fn replacement_leaves_exactly_one_version_on_offer() {
    let prepare = |fixture: &Fixture| {
        fixture.mark_queue();
        SendOptions { replaces: Some(fixture.send("old")), ..keyed_options_to("bob") }
    };
    let replace = |fixture: &Fixture, options: &SendOptions| fixture.try_send(&["new"], options);
    fail_each_call(prepare, replace, |fixture, options, result| {
        let offered = fixture.post.poll(&parse_name("bob")).unwrap();
        assert_eq!(offered.len(), 1, "{offered:?}");
        if result.is_err() {
            replace(fixture, options).unwrap();
        }
        fixture.recover();
        assert_eq!(fixture.read_texts("bob", Cancelled), ["old"]);
        assert_eq!(fixture.consume(), ["new"]);
    });
}

#[test]
fn retry_with_delay_defers_one_message() {
    let options = RetryOptions { delay: Some(9 * HOUR), force: false };
    let retry = |fixture: &Fixture, handle: &String| fixture.retry_task("cy", handle, options);
    fail_each_call(prepare_claim, retry, |fixture, handle, result| {
        if result.is_err() && fixture.list_names("bob/deferred").is_empty() {
            retry(fixture, handle).unwrap();
        }
        fixture.recover();
        assert_eq!(fixture.poll_task_ids(), NONE);
        fixture.advance_clock(9 * HOUR);
        assert_eq!(fixture.poll_task_ids(), ["T-1"]);
    });
}

#[test]
fn forced_retry_notifies_the_worker_once() {
    let options = RetryOptions { delay: None, force: true };
    let retry = |fixture: &Fixture, handle: &String| fixture.retry_task("ann", handle, options);
    fail_each_call(prepare_claim, retry, |fixture, handle, result| {
        if result.is_err() && fixture.list_names("bob/inbox").is_empty() {
            retry(fixture, handle).unwrap();
        }
        assert_eq!(count_messages(fixture, "bob", Inbox), 1);
        fixture.recover();
        let notifications = fixture.read_messages("cy", Inbox);
        let priorities = Vec::from_iter(notifications.iter().map(|message| message.priority()));
        assert_eq!(priorities, [Priority::Urgent]);
    });
}

#[test]
fn failed_dependency_is_reported_once() {
    let prepare = |fixture: &Fixture| {
        let handle = prepare_claim(fixture);
        fixture.assign("T-2", &["T-1"]);
        fixture.assign("T-3", &["T-1"]);
        fixture.fail_task(&handle);
    };
    fail_each_call(prepare, poll_queue, |fixture, (), ()| {
        assert_eq!(fixture.poll_task_ids(), NONE);
        fixture.recover();
        let messages = fixture.read_messages("ann", Inbox);
        let mut codes: Vec<String> =
            messages.iter().map(|it| it.content().get_str("error_code").unwrap().into()).collect();
        codes.sort();
        assert_eq!(codes, ["DEPENDENCY_FAILED", "PROCESSING_ERROR"]);
    });
}

#[test]
fn first_worker_marks_the_queue_before_it_claims() {
    let claim = |fixture: &Fixture, _: &String| fixture.open_worker(LEASE)?.take();
    fail_each_call(
        |fixture| fixture.assign("T-1", &[]),
        claim,
        |fixture, _, _| {
            assert!(
                fixture.mailbox("bob").is_queue() || count_messages(fixture, "bob", Inbox) == 1
            );
            fixture.recover();
            assert!(fixture.claim_task().is_some());
            assert!(fixture.mailbox("bob").is_queue());
        },
    );
}
