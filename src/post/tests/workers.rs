//! A consumer tolerates concurrent changes, and its maintenance is bounded.

use std::io::ErrorKind;
use std::time::{Duration, Instant, SystemTime};
use std::{assert_matches, fs};

use super::fixture::{Fixture, HOUR, NONE, external_json, options_to, parse_name, summarize};
use crate::post::{Error, PollOptions, SendOptions, Tenure, Warning};
use crate::store::State::{Archive, Failed, Inbox};
use crate::store::{self, LockKind};

fn send_expired(fixture: &Fixture, count: usize) {
    fixture
        .try_send(&vec!["stale"; count], &SendOptions { ttl: Some(HOUR), ..options_to("bob") })
        .unwrap();
    fixture.advance_clock(2 * HOUR);
}

#[test]
fn plain_poll_reports_expiry_to_the_sender() {
    let fixture = Fixture::new();
    send_expired(&fixture, 1);
    let deny_writes =
        |_, call: &str| call.starts_with("create").then_some(ErrorKind::ReadOnlyFilesystem);
    assert!(
        fixture
            .trace_calls(deny_writes, || fixture.post.poll(&parse_name("bob")))
            .0
            .unwrap()
            .is_empty()
    );
    assert_eq!(fixture.read_texts("bob", Inbox), ["stale"]);
    assert!(fixture.post.poll(&parse_name("bob")).unwrap().is_empty());
    assert_eq!(
        [fixture.read_texts("bob", Failed), fixture.read_texts("ann", Inbox)],
        [["stale"], ["error"]]
    );
}

#[test]
fn maintenance_follows_live_messages_and_stops_at_the_deadline() {
    let fixture = Fixture::new();
    send_expired(&fixture, 20);
    fixture.send("live");
    let mut consumer = fixture.open_consumer("bob", Tenure::Process).unwrap();
    assert_eq!(summarize(&consumer.take().unwrap().unwrap().mail.message), "live");
    assert_eq!(fixture.read_texts("bob", Failed), NONE);
    consumer.inbox().run_maintenance(Some(Instant::now()));
    assert_eq!(fixture.read_texts("bob", Failed).len(), 8);
    for _ in 0..2 {
        consumer.refresh().unwrap();
        consumer.flush().unwrap();
    }
    assert_eq!(fixture.read_texts("ann", Inbox), ["error"; 20]);
}

#[test]
fn busy_sender_lock_defers_an_ack_without_blocking_the_consumer() {
    let fixture = Fixture::new();
    fixture.try_send(&["a", "b"], &SendOptions { ack: true, ..options_to("bob") }).unwrap();
    let lock = fixture.mailbox("bob").lock(LockKind::Sending).unwrap();
    let mut post = fixture.post.clone();
    post.context.lock_timeout = Duration::ZERO;
    let inbox = post.inbox(&parse_name("bob"), PollOptions::default()).unwrap();
    let mut consumer = inbox.consume(&parse_name("bob"), Tenure::Process).unwrap();
    while let Some(claimed) = consumer.take().unwrap() {
        assert!(consumer.complete(&claimed).unwrap());
    }
    assert_matches!(consumer.inbox().take_warnings()[..], [Warning::NotificationDeferred(_)]);
    drop(lock);
    consumer.refresh().unwrap();
    consumer.flush().unwrap();
    assert_eq!(
        [fixture.read_texts("bob", Archive), fixture.read_texts("ann", Inbox)],
        [["a", "b"], ["ack"; 2]]
    );
}

#[test]
fn consumer_restores_its_liveness_lock_after_the_work_directory_is_deleted() {
    let fixture = Fixture::new();
    fixture.try_send(&["a", "b"], &options_to("bob")).unwrap();
    let mut consumer = fixture.open_consumer("bob", Tenure::Process).unwrap();
    let _first = consumer.take().unwrap().unwrap();
    fs::remove_dir_all(fixture.root().join("bob/.work")).unwrap();
    let _second = consumer.take().unwrap().unwrap();
    assert_eq!(fixture.consume(), NONE);
}

#[test]
fn backoff_ends_when_the_clock_is_set_back() {
    let fixture = Fixture::new();
    fixture.send("job");
    let skewed = fixture.post.clone().with_clock(|| (SystemTime::now() + 24 * HOUR).into());
    let inbox = skewed.inbox(&parse_name("bob"), PollOptions::default()).unwrap();
    let mut consumer = inbox.consume(&parse_name("bob"), Tenure::Process).unwrap();
    let claimed = consumer.take().unwrap().unwrap();
    consumer.retry_later(&claimed, "exit 1").unwrap();
    assert_eq!(fixture.consume(), ["job"]);
}

#[test]
fn watchers_fail_when_the_root_has_moved() {
    let fixture = Fixture::new();
    let options = PollOptions { interval: Duration::ZERO, ..PollOptions::default() };
    let mut inbox = fixture.post.inbox(&parse_name("bob"), options).unwrap();
    inbox.refresh().unwrap();
    fs::rename(fixture.root(), fixture.temp_directory.path().join("moved")).unwrap();
    for result in [
        inbox.refresh(),
        fixture.post.create_router(false).wait(Duration::ZERO),
        fixture.post.watch_tasks(None).wait(Duration::ZERO),
    ] {
        assert_matches!(result, Err(Error::Store(store::Error::RootNotFound(_))));
    }
}

#[test]
fn packing_failure_does_not_abort_routing() {
    let fixture = Fixture::new();
    fixture.try_send(&["filler"; 1999], &options_to("cy")).unwrap();
    fixture.write("ann/history", "");
    fixture.write("ann/outbox/a.json", &external_json(1, "bob", "routed"));
    fixture.write("ann/outbox/b.json", &external_json(2, "nobody", "rejected"));
    fixture.route();
    assert_eq!(fixture.list_names("ann/outbox"), NONE);
    assert_eq!(fixture.list_names("ann/inbox").len(), 1);
    assert_eq!(fixture.read_texts("bob", Inbox), ["routed"]);
}

#[test]
fn automatic_packing_is_bounded_for_a_large_archive() {
    let fixture = Fixture::new();
    for number in 0..4000 {
        fixture.write(&format!("bob/archive/{number}.json"), &external_json(number, "bob", "old"));
    }
    fixture.try_send(&["job"; 250], &options_to("bob")).unwrap();
    fixture.consume();
    assert_eq!(fixture.list_names("bob/archive").len(), 2000);
}

#[test]
fn prune_respects_fractions_of_a_second() {
    let fixture = Fixture::new();
    let id = fixture.send("job");
    let start = fixture.post.now();
    let post_at = |millis| {
        fixture.post.clone().with_clock(move || start.saturating_add(Duration::from_millis(millis)))
    };
    post_at(0).archive(&parse_name("bob"), &[&id]).unwrap();
    let delete_older_than = Some(Duration::from_millis(999));
    let options = crate::post::PruneOptions { delete_older_than, ..Default::default() };
    let deleted = [998, 1000]
        .map(|millis| post_at(millis).prune(&parse_name("bob"), &options).unwrap().deleted);
    assert_eq!(deleted, [0, 1]);
}

#[test]
fn follower_expires_a_message_that_it_has_already_yielded() {
    let fixture = Fixture::new();
    fixture.try_send(&["brief"], &SendOptions { ttl: Some(HOUR), ..options_to("bob") }).unwrap();
    let mut inbox = fixture.post.inbox(&parse_name("bob"), PollOptions::default()).unwrap();
    assert_eq!(inbox.by_ref().count(), 1);
    fixture.advance_clock(2 * HOUR);
    inbox.refresh().unwrap();
    drop(inbox);
    assert_eq!(fixture.read_texts("bob", Failed), ["brief"]);
    assert_eq!(fixture.read_texts("ann", Inbox), ["error"]);
}

#[test]
fn busy_lock_of_a_sender_hides_no_delivered_message() {
    let fixture = Fixture::new();
    fixture.send("delivered");
    fixture.write("ann/outbox/1.json", &external_json(1, "bob", "queued"));
    let _lock = fixture.mailbox("ann").lock(LockKind::Sending).unwrap();
    let mut inbox = fixture.post.inbox(&parse_name("bob"), PollOptions::default()).unwrap();
    assert_eq!(Vec::from_iter(inbox.by_ref().map(|it| summarize(&it.message))), ["delivered"]);
    assert!(inbox.take_warnings().is_empty());
}

#[test]
fn idle_consumer_does_not_recreate_its_work_directory() {
    let fixture = Fixture::new();
    fixture.send("job");
    let mut consumer = fixture.open_consumer("bob", Tenure::Process).unwrap();
    let claimed = consumer.take().unwrap().unwrap();
    consumer.complete(&claimed).unwrap();
    consumer.flush().unwrap();
    fs::remove_dir_all(fixture.root().join("bob/.work")).unwrap();
    consumer.refresh().unwrap();
    assert!(!fixture.root().join("bob/.work").exists());
}
