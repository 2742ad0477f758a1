//! A scan finds every message that exists throughout it, and distinguishes messages that share an id.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::fixture::{Fixture, HOUR, external_json, options_to, parse_name, summarize};
use crate::message::{Content, Message};
use crate::post::{ActionStatus, ListOptions, PruneOptions, SendOptions};
use crate::store::State::{self, Claimed, Failed, Inbox};
use crate::store::fault_injection::intercept;

fn list_states(fixture: &Fixture) -> Vec<(String, State)> {
    let messages = fixture.post.list(&ListOptions::default()).unwrap();
    messages.map(|stored| (summarize(&stored.message), stored.location.state())).collect()
}

/// Runs `scan` while the one message moves out of each directory just before that is listed or read,
/// `move_count` times.
fn scan_during_moves<T>(
    move_count: usize,
    action: &'static str,
    scan: impl Fn(&Fixture, &str) -> T,
) -> T {
    let fixture = Fixture::new();
    let id = fixture.send("job");
    let (worker, handle) = (fixture.clone(), id.clone());
    let (remaining, is_moving) = (Arc::new(AtomicUsize::new(move_count)), AtomicBool::new(false));
    let counter = Arc::clone(&remaining);
    let _hook = intercept(fixture.root(), move |called, path| {
        let state = [Inbox, Claimed]
            .into_iter()
            .find(|state| path == worker.mailbox("bob").directory(*state));
        if called == action && counter.load(SeqCst) > 0 && !is_moving.swap(true, SeqCst) {
            if let Some(state) =
                state.filter(|state| !worker.list_names(&format!("bob/{state}")).is_empty())
            {
                counter.fetch_sub(1, SeqCst);
                match state {
                    Inbox => assert!(worker.claim().is_some()),
                    _ => assert_eq!(worker.retry("bob", &handle).unwrap(), ActionStatus::Requeued),
                }
            }
            is_moving.store(false, SeqCst);
        }
        Ok(())
    });
    let result = scan(&fixture, &id);
    assert!(remaining.load(SeqCst) < move_count, "the message never moved");
    result
}

#[test]
fn list_and_show_find_a_message_that_moves_during_several_passes() {
    for (move_count, action) in (1..12).flat_map(|count| [(count, "list"), (count, "read")]) {
        let listed = scan_during_moves(move_count, action, |fixture, _| list_states(fixture));
        let shown = scan_during_moves(move_count, action, |fixture, id| {
            fixture.post.show(None, id).unwrap()
        });
        assert!(matches!(listed[..], [(_, Inbox | Claimed)]), "{move_count} {action}: {listed:?}");
        assert!(matches!(shown.location().state(), Inbox | Claimed), "{move_count} {action}");
    }
}

#[test]
fn readers_take_no_exclusive_or_blocking_lock() {
    let fixture = Fixture::new();
    let id = fixture.send("job");
    fixture.post.renew(&parse_name("bob"), &fixture.claim().unwrap().handle(), HOUR).unwrap();
    let read =
        || (fixture.post.show(None, "deadbeef").is_err(), fixture.post.show(None, &id).is_ok());
    let (results, calls) =
        fixture.trace_calls(|_, _| None, || (read(), list_states(&fixture).len()));
    assert_eq!(results, ((true, true), 1));
    assert!(!calls.iter().any(|call| call.starts_with("lock")), "{calls:#?}");
}

fn send_with_id(fixture: &Fixture, sender: &str, id: &str, text: &str) {
    let message = Message::from(Content::Text { text: text.to_owned() }).with("id", id);
    let options = SendOptions { from: Some(parse_name(sender)), ..options_to("bob") };
    fixture.post.send(&[message.into()], &options).unwrap();
}

#[test]
fn message_with_a_copied_id_is_listed_even_if_only_its_sender_has_it() {
    let fixture = Fixture::new();
    let id = fixture.send("original");
    fixture.consume();
    send_with_id(&fixture, "cy", &id, "copy");
    let expected = |state| [("original".to_owned(), State::Archive), ("copy".to_owned(), state)];
    assert_eq!(list_states(&fixture), expected(Inbox));
    fs::remove_file(fixture.post.poll(&parse_name("bob")).unwrap()[0].location.path()).unwrap();
    assert_eq!(list_states(&fixture), expected(State::Sent));
    fixture
        .post
        .prune(&parse_name("cy"), &PruneOptions { keep: 0, ..PruneOptions::default() })
        .unwrap();
    assert_eq!(list_states(&fixture), expected(State::Sent));
}

#[test]
fn claim_handle_stays_valid_when_another_message_copies_its_id() {
    let fixture = Fixture::new();
    let id = fixture.send("original");
    let handle = fixture.claim().unwrap().handle();
    send_with_id(&fixture, "cy", &id, "copy");
    assert_eq!(fixture.archive(&handle).unwrap(), ActionStatus::Archived);
    assert_eq!(fixture.read_texts("bob", Inbox), ["copy"]);
}

#[test]
fn watched_task_stays_listed_when_only_its_senders_copy_remains() {
    let fixture = Fixture::new();
    let task = crate::message::TaskAssignment {
        task_id: "T-1".into(),
        description: "work".into(),
        ..Default::default()
    };
    fixture.post.send(&[Content::TaskAssignment(task).into()], &options_to("bob")).unwrap();
    let mut watcher = fixture.post.watch_tasks(None);
    assert_eq!(watcher.read_tasks().unwrap().0.len(), 1);
    fs::remove_file(fixture.post.poll(&parse_name("bob")).unwrap()[0].location.path()).unwrap();
    for _ in 0..3 {
        assert_eq!(watcher.read_tasks().unwrap().0.len(), 1);
    }
}

#[test]
fn reason_file_neither_replaces_nor_hides_a_message() {
    for order in [["x.reason", "x"], ["x", "x.reason"]] {
        let fixture = Fixture::new();
        for (number, file) in (1..).zip(order) {
            fixture.write(&format!("bob/inbox/{file}"), &external_json(number, "bob", file));
            fixture.fail(file).unwrap();
        }
        assert_eq!(fixture.read_texts("bob", Failed), ["x", "x.reason"]);
    }
}

#[test]
fn failed_message_that_is_already_named_like_a_reason_file_is_kept() {
    let fixture = Fixture::new();
    fs::create_dir(fixture.root().join("bob/failed")).unwrap();
    fixture.write("bob/failed/x.reason", &external_json(1, "bob", "earlier"));
    fixture.write("bob/failed/x.reason.reason", "{}");
    fixture.write("bob/inbox/x", &external_json(2, "bob", "later"));
    fixture.fail("x").unwrap();
    assert_eq!(fixture.read_texts("bob", Failed), ["earlier", "later"]);
}

#[test]
fn handle_in_a_listing_of_one_state_resolves_to_its_own_message() {
    let (fixture, bob) = (Fixture::new(), parse_name("bob"));
    fixture.write("bob/archive/old.json", &external_json(1, "bob", "archived"));
    fixture.write("bob/inbox/new.json", &external_json(1, "bob", "pending"));
    let mut options = ListOptions::default();
    options.query.states = vec![State::Archive];
    let handle = fixture.post.list(&options).unwrap().next().unwrap().handle();
    assert_eq!(summarize(&fixture.post.find_own(&bob, &handle).unwrap().message), "archived");
}
