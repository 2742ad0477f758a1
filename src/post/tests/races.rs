//! Two concurrent processes, interleaved at the critical filesystem call.

use std::io::ErrorKind;
use std::time::Duration;
use std::{assert_matches, fs};

use super::fixture::{
    Fixture, HOUR, MOVE, NONE, external_json, keyed_options_to, options_to, parse_name,
};
use crate::post::{ActionStatus, DeliveryStatus, Error, ListOptions, Tenure};
use crate::store::State::{Archive, Failed, Inbox, Sent};
use crate::store::{Lock, LockKind};

fn is_locked(fixture: &Fixture, agent: &str, kind: LockKind) -> bool {
    Lock::is_held(&fixture.mailbox(agent).lock_path(kind)).unwrap()
}

#[test]
fn send_succeeds_when_a_concurrent_poll_delivers_it() {
    for trigger in [("link", "ann/sent"), (MOVE, "bob/inbox")] {
        let fixture = Fixture::new();
        let poll = |fixture: &Fixture| assert_eq!(fixture.consume(), ["quick"]);
        let sent =
            fixture.interleave(trigger, poll, || fixture.try_send(&["quick"], &options_to("bob")));
        assert_eq!(sent.unwrap().receipts[0].status, DeliveryStatus::Delivered);
        assert_eq!(fixture.consume(), NONE);
        assert_eq!(fixture.read_texts("ann", Sent), ["quick"]);
    }
}

#[test]
fn duplicate_send_syncs_an_inbox_that_another_process_delivered_to() {
    let fixture = Fixture::new();
    let send = || fixture.try_send(&["one"], &keyed_options_to("bob"));
    fixture.kill_at(("sync", "bob/inbox"), send).unwrap_err();
    let (_, calls) = fixture.trace_calls(|_, _| None, || send().unwrap());
    assert!(calls.contains(&"sync bob/inbox".to_owned()), "{calls:#?}");
}

#[test]
fn keyed_send_holds_the_sender_lock_from_lookup_to_delivery() {
    for trigger in [("list", "ann/outbox"), (MOVE, "bob/inbox")] {
        let fixture = Fixture::new();
        let concurrent_action =
            |fixture: &Fixture| assert!(is_locked(fixture, "ann", LockKind::Sending));
        fixture
            .interleave(trigger, concurrent_action, || {
                fixture.try_send(&["one"], &keyed_options_to("bob"))
            })
            .unwrap();
    }
}

#[test]
fn duplicate_send_finds_a_copy_that_is_delivered_during_its_lookup() {
    for trigger in [("list", "ann/outbox"), ("read", "ann/outbox"), ("list", "ann/sent")] {
        let fixture = Fixture::new();
        let send = || fixture.try_send(&["one"], &keyed_options_to("bob"));
        fixture.kill_at(("link", "ann/sent"), send).unwrap_err();
        // What a router does, without the lock that it would wait for.
        let deliver = |fixture: &Fixture| {
            let (root, file) = (fixture.root(), fixture.list_names("ann/outbox").remove(0));
            let queued = root.join("ann/outbox").join(&file);
            fs::create_dir_all(root.join("ann/sent")).unwrap();
            fs::hard_link(&queued, root.join("ann/sent").join(&file)).unwrap();
            fs::rename(&queued, root.join("bob/inbox").join(&file)).unwrap();
        };
        assert!(fixture.interleave(trigger, deliver, send).unwrap().receipts[0].is_duplicate);
        assert_eq!(fixture.read_texts("bob", Inbox), ["one"]);
    }
}

#[test]
fn second_file_with_the_same_name_replaces_nothing() {
    let fixture = Fixture::new();
    for text in ["a", "b"] {
        fixture.write("ann/outbox/x.json", &external_json(1, "cy", text));
        fixture.route();
        fixture.write("bob/inbox/x.json", &external_json(1, "bob", text));
        fixture.consume();
    }
    for (agent, state) in [("cy", Inbox), ("ann", Sent), ("bob", Archive)] {
        assert_eq!(fixture.read_texts(agent, state), ["a", "b"]);
    }
}

#[test]
fn move_onto_a_hard_link_of_the_same_file_removes_the_source() {
    let fixture = Fixture::new();
    let pending = fixture.write("bob/inbox/x.json", &external_json(1, "bob", "a"));
    fs::hard_link(pending, fixture.root().join("bob/archive/x.json")).unwrap();
    assert_eq!(fixture.archive("x.json").unwrap(), ActionStatus::Archived);
    assert_eq!(fixture.list_names("bob/inbox"), NONE);
}

#[test]
fn router_does_not_send_a_new_file_to_the_old_files_recipient() {
    let fixture = Fixture::new();
    fixture.write("ann/outbox/x.json", &external_json(1, "bob", "for bob"));
    let concurrent_action = |fixture: &Fixture| {
        fixture.route();
        fixture.write("ann/outbox/x.json", &external_json(2, "cy", "for cy"));
    };
    fixture.interleave(("open", "sending.lock"), concurrent_action, || fixture.route());
    assert_eq!(fixture.read_texts("bob", Inbox), ["for bob"]);
    assert_eq!(fixture.read_texts("cy", Inbox), ["for cy"]);
}

#[test]
fn consumer_does_not_archive_a_new_file_instead_of_the_one_it_read() {
    let fixture = Fixture::new();
    fixture.write("bob/inbox/x.json", &external_json(1, "bob", "first"));
    let concurrent_action = |fixture: &Fixture| {
        assert_eq!(fixture.consume(), ["first"]);
        fixture.write("bob/inbox/x.json", &external_json(2, "bob", "second"));
    };
    let mut seen =
        fixture.interleave((MOVE, "bob/claimed"), concurrent_action, || fixture.consume());
    seen.extend(fixture.consume());
    assert_eq!(seen, ["second"]);
}

#[test]
fn incomplete_text_file_is_not_routed() {
    let fixture = Fixture::new();
    fixture.write("ann/outbox/x.txt", "@ann → @bob: delete");
    fixture.route();
    fixture.write("ann/outbox/x.txt", "@ann → @bob: delete nothing");
    fixture.recover();
    assert_eq!(fixture.read_texts("bob", Inbox), ["delete nothing"]);
    assert!(fixture.list_names("ann/sent").contains(&"x.txt.orig".to_owned()));
}

#[test]
fn two_routers_fan_out_once() {
    let fixture = Fixture::new();
    fixture.write("ann/outbox/x.json", &external_json(1, "ALL", "hello"));
    fixture.kill_at((MOVE, "cy/inbox"), || fixture.route());
    fixture.interleave(("open", "sending.lock"), Fixture::route, || fixture.route());
    assert_eq!(
        [fixture.read_texts("bob", Inbox), fixture.read_texts("cy", Inbox)],
        [["hello"], ["hello"]]
    );
}

#[test]
fn only_one_of_two_workers_claims_a_pending_or_expired_message() {
    let fixture = Fixture::new();
    fixture.send("job");
    for (attempt, trigger) in [(1, (MOVE, "bob/claimed")), (2, ("open", "moves.log"))] {
        let concurrent_action = move |fixture: &Fixture| {
            assert_eq!(fixture.claim().unwrap().mail.location.attempts(), attempt);
        };
        assert!(fixture.interleave(trigger, concurrent_action, || fixture.claim()).is_none());
        assert!(fixture.claim().is_none(), "expected the new lease to be active");
        fixture.advance_clock(HOUR);
    }
}

#[test]
fn expired_claim_cannot_act_on_the_next_claim() {
    let fixture = Fixture::new();
    fixture.send("job");
    let expired_handle = fixture.claim().unwrap().handle();
    fixture.advance_clock(HOUR);
    let current_handle = fixture.claim().unwrap().handle();
    let errors = [
        fixture.retry("bob", &expired_handle).err(),
        fixture.archive(&expired_handle).err(),
        fixture.fail(&expired_handle).err(),
        fixture.post.renew(&parse_name("bob"), &expired_handle, HOUR).err(),
        fixture.post.find_own(&parse_name("bob"), &expired_handle).err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(Error::ClaimLost(_)))), "{errors:?}");
    assert_eq!(fixture.archive(&current_handle).unwrap(), ActionStatus::Archived);
    assert_matches!(fixture.archive(&expired_handle), Err(Error::ClaimLost(_)));

    fixture.prune(0, None).unwrap();
    fixture.retry("bob", &expired_handle).unwrap_err();
    assert_eq!(fixture.consume(), NONE);
}

#[test]
fn consumer_holds_its_liveness_lock_before_its_first_claim() {
    let fixture = Fixture::new();
    fixture.send("job");
    let concurrent_action = |fixture: &Fixture| {
        let lock_name =
            fixture.list_names("bob/.work").into_iter().find(|name| name.ends_with(".holder"));
        assert!(Lock::is_held(&fixture.mailbox("bob").work_path(&lock_name.unwrap())).unwrap());
    };
    let mut consumer = fixture.open_consumer("bob", Tenure::Process).unwrap();
    let _claimed = fixture
        .interleave((MOVE, "bob/claimed"), concurrent_action, || consumer.take().unwrap().unwrap());
    assert_eq!(fixture.consume(), NONE);
    drop(consumer);
    assert_eq!(fixture.consume(), ["job"]);
}

#[test]
fn pending_archive_cannot_be_changed_to_a_failure() {
    let fixture = Fixture::new();
    let id = fixture.send_with_ack("job");
    fixture.kill_at((MOVE, "bob/outbox"), || fixture.archive(&id)).unwrap_err();
    assert_matches!(fixture.fail(&id), Err(Error::WrongState { .. }));
    assert_eq!(fixture.read_texts("ann", Inbox), ["ack"]);
}

#[test]
fn two_processes_that_finalize_one_failure_send_one_notification() {
    for trigger in [("stat", "bob/failed"), ("open", "sending.lock"), (MOVE, "bob/failed")] {
        let fixture = Fixture::new();
        let id = fixture.send("job");
        let concurrent_action = |fixture: &Fixture| assert_eq!(fixture.consume(), NONE);
        fixture.interleave(trigger, concurrent_action, || fixture.fail(&id)).unwrap();
        assert_eq!(fixture.read_texts("ann", Inbox), ["error"]);
        assert_eq!(fixture.list_names("bob/failed").len(), 2);
        let log = fs::read_to_string(fixture.root().join("bob/errors.log")).unwrap();
        assert_eq!(log.lines().count(), 1, "{log}");
    }
}

#[test]
fn undeliverable_notification_does_not_block_archive_or_fail() {
    let fixture = Fixture::new();
    let ids = [fixture.send_with_ack("a"), fixture.send_with_ack("b")];
    let deny_access = |_, call: &str| call.contains(" ann/").then_some(ErrorKind::PermissionDenied);
    assert_eq!(
        fixture.trace_calls(deny_access, || fixture.archive(&ids[0])).0.unwrap(),
        ActionStatus::Archived
    );
    fs::remove_dir_all(fixture.root().join("ann")).unwrap();
    assert_eq!(fixture.fail(&ids[1]).unwrap(), ActionStatus::Failed);
    assert_eq!(fixture.read_texts("bob", Failed), ["b"]);
}

#[test]
fn compaction_keeps_a_new_file_that_reuses_a_packed_name() {
    for trigger in [(MOVE, "bob/history"), (MOVE, "bob/archive"), ("remove", "bob/archive")] {
        let fixture = Fixture::new();
        fixture.write("bob/archive/x.json", &external_json(1, "bob", "old"));
        let concurrent_action = |fixture: &Fixture| {
            assert!(is_locked(fixture, "bob", LockKind::Packing));
            fixture.write("bob/archive/x.json", &external_json(2, "bob", "new"));
        };
        fixture.interleave(trigger, concurrent_action, || fixture.prune(0, None)).unwrap();
        assert_eq!(fixture.read_texts("bob", Archive), ["new", "old"], "{trigger:?}");
    }
}

#[test]
fn file_is_packed_before_a_rename_can_hide_it_from_a_listing() {
    let fixture = Fixture::new();
    fixture.write("bob/archive/x.json", &external_json(1, "bob", "external"));
    assert!(fixture.kill_at((MOVE, "bob/archive"), || fixture.prune(0, None)).is_err());
    let rename = |fixture: &Fixture| {
        let file = |name| fixture.mailbox("bob").file_path(Archive, name);
        fs::rename(file("x.json"), file("x+staged-0a1b2c3d.json")).unwrap();
    };
    let list = || fixture.post.list(&ListOptions::default()).unwrap().count();
    assert_eq!(fixture.interleave(("read", "bob/archive"), rename, list), 1);
}

#[test]
fn concurrent_compactions_without_mutual_exclusion_lose_no_message() {
    let fixture = Fixture::new();
    let id = fixture.send("job");
    fixture.consume();
    let concurrent_action = |fixture: &Fixture| {
        fs::remove_file(fixture.mailbox("bob").lock_path(LockKind::Packing)).unwrap();
        assert_eq!(fixture.prune(0, None).unwrap().packed, 1);
    };
    fixture
        .interleave((MOVE, "bob/history"), concurrent_action, || fixture.prune(0, None))
        .unwrap();
    assert_eq!(fixture.list_names("bob/history").len(), 2);
    assert_eq!(fixture.archive(&id).unwrap(), ActionStatus::AlreadyArchived);
}

#[test]
fn handle_lookup_finds_a_message_that_moves_forwards_or_backwards() {
    let fixture = Fixture::new();
    let id = fixture.send("job");
    let find = || fixture.post.find_own(&parse_name("bob"), &id).unwrap().location.state();
    let forwards = |fixture: &Fixture| assert_eq!(fixture.consume(), ["job"]);
    assert_eq!(fixture.interleave(("read", "bob/inbox"), forwards, find), Archive);
    let handle = id.clone();
    let backwards = move |fixture: &Fixture| assert!(fixture.retry("bob", &handle).is_ok());
    assert_eq!(fixture.interleave(("list", "bob/archive"), backwards, find), Inbox);
}

#[test]
fn killed_consumer_counts_an_attempt_only_for_its_claimed_message() {
    let fixture = Fixture::new();
    fixture.try_send(&["poison", "b", "c"], &options_to("bob")).unwrap();
    for _ in 0..3 {
        fixture
            .kill_at((MOVE, "bob/archive"), || fixture.consume_into(&mut Vec::new()))
            .unwrap_err();
    }
    assert_eq!(fixture.consume(), ["b", "c"]);
    assert_eq!(fixture.read_texts("bob", Failed), ["poison"]);
}

#[test]
fn follow_does_not_list_a_message_in_transit_as_undelivered() {
    let fixture = Fixture::new();
    let mut messages = fixture.post.list(&ListOptions::default()).unwrap();
    let queued = fixture.write("ann/outbox/x.json", &external_json(1, "bob", "in transit"));
    let deliver = move |fixture: &Fixture| {
        fs::rename(queued, fixture.mailbox("bob").file_path(Inbox, "x.json")).unwrap()
    };
    fixture.interleave(("stat", "ann/sent"), deliver, || messages.follow(Duration::ZERO)).unwrap();
    assert_eq!(messages.map(|stored| stored.location.state()).collect::<Vec<_>>(), [Inbox]);
}
