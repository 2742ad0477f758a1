//! Message ages, retry backoff, and call counts that must stay linear.

use std::io::ErrorKind;
use std::time::{Duration, SystemTime};
use std::{assert_matches, fs};

use super::fixture::{
    Fixture, HOUR, MOVE, NONE, external_json, keyed_options_to, options_to, parse_name,
};
use crate::post::{Error, PollOptions, PruneOptions, SendOptions, Tenure};
use crate::store::State::{Archive, Failed, Inbox};

#[test]
fn age_is_measured_from_the_archive_time() {
    let fixture = Fixture::new();
    fixture.send("slow");
    fixture.advance_clock(100 * HOUR);
    fixture.consume();
    assert_eq!(fixture.prune(0, Some(HOUR)).unwrap().deleted, 0);
    fixture.advance_clock(2 * HOUR);
    assert_eq!(fixture.prune(0, Some(HOUR)).unwrap().deleted, 1);
    assert_eq!(fixture.read_texts("bob", Archive), NONE);
}

#[test]
fn age_restarts_when_a_retried_message_is_archived_manually() {
    let fixture = Fixture::new();
    let (id, bob) = (fixture.send("twice"), parse_name("bob"));
    let earlier = fixture.post.clone().with_clock(|| (SystemTime::now() - HOUR).into());
    earlier.archive(&bob, &[&id]).unwrap().remove(0).unwrap();
    earlier.retry(&bob, &[&id], Default::default()).unwrap().remove(0).unwrap();
    let (mailbox, file) = (fixture.mailbox("bob"), fixture.list_names("bob/inbox").remove(0));
    fs::rename(mailbox.file_path(Inbox, &file), mailbox.file_path(Archive, &file)).unwrap();
    assert_eq!(fixture.prune(1000, Some(HOUR / 2)).unwrap().deleted, 0);
    fixture.advance_clock(HOUR);
    assert_eq!(fixture.prune(1000, Some(HOUR / 2)).unwrap().deleted, 1);
}

#[test]
fn idempotency_key_survives_packing() {
    let fixture = Fixture::new();
    fixture.try_send(&["one"], &keyed_options_to("bob")).unwrap();
    fixture
        .post
        .prune(&parse_name("ann"), &PruneOptions { keep: 0, ..PruneOptions::default() })
        .unwrap();
    assert!(fixture.try_send(&["one"], &keyed_options_to("bob")).unwrap().receipts[0].is_duplicate);
    assert_matches!(fixture.try_send(&["two"], &keyed_options_to("bob")), Err(Error::Conflict(_)));
}

#[test]
fn retry_backoff_doubles_and_then_expires() {
    let fixture = Fixture::new();
    fixture.send("flaky");
    for seconds in [1, 2] {
        let mut consumer = fixture.open_consumer("bob", Tenure::Process).unwrap();
        let claimed = consumer.take().unwrap().unwrap();
        assert_eq!(consumer.retry_later(&claimed, "no").unwrap(), Duration::from_secs(seconds));
        assert!(consumer.has_retries());
        fixture.advance_clock(Duration::from_secs(seconds));
    }
    assert_eq!(fixture.claim().unwrap().mail.location.attempts(), 3);
}

#[test]
fn expired_message_fails_once_and_cannot_be_retried() {
    let fixture = Fixture::new();
    let sent = fixture
        .try_send(&["stale"], &SendOptions { ttl: Some(HOUR), ..options_to("bob") })
        .unwrap();
    fixture.advance_clock(2 * HOUR);
    assert_eq!(fixture.consume(), NONE);
    assert_matches!(fixture.retry("bob", &sent.receipts[0].id), Err(Error::WrongState { .. }));
    assert_eq!(fixture.read_texts("bob", Failed), ["stale"]);
    assert_eq!(fixture.read_texts("ann", Inbox), ["error"]);
}

#[test]
fn one_consumer_acks_two_files_with_the_same_name() {
    let fixture = Fixture::new();
    let mut consumer = fixture.open_consumer("bob", Tenure::Process).unwrap();
    for number in [1, 2] {
        let text =
            external_json(number, "bob", "job").replacen('{', r#"{"ack_requested":true,"#, 1);
        fixture.write("bob/inbox/x.json", &text);
        consumer.refresh().unwrap();
        let claimed = consumer.take().unwrap().unwrap();
        consumer.complete(&claimed).unwrap();
    }
    assert_eq!(fixture.read_texts("ann", Inbox), ["ack", "ack"]);
}

#[test]
fn send_lists_no_directory_and_consume_makes_few_calls_per_message() {
    let fixture = Fixture::new();
    fixture.try_send(&["job"; 200], &options_to("bob")).unwrap();
    let (_, calls) = fixture.trace_calls(|_, _| None, || fixture.send("job"));
    assert!(!calls.iter().any(|call| call.starts_with("list")), "{calls:#?}");

    let (seen, mut calls) = fixture.trace_calls(|_, _| None, || fixture.consume());
    // How often a backlog is scanned again depends on the machine's load.
    calls.retain(|call| {
        ["move", "sync", "write", "create"].iter().any(|action| call.starts_with(action))
    });
    assert_eq!(seen.len(), 201);
    assert!(calls.len() < 2 * seen.len() + 15, "{} calls", calls.len());
}

#[test]
fn backlog_is_archived_even_if_packing_fails() {
    let (fixture, texts) = (Fixture::new(), ["job"; 2300]);
    fixture.try_send(&texts, &options_to("bob")).unwrap();
    let disk_full = |_, call: &str| call.contains("bob/history").then_some(ErrorKind::StorageFull);
    assert_eq!(fixture.trace_calls(disk_full, || fixture.consume()).0, texts);
    assert_eq!(fixture.list_names("bob/archive").len(), texts.len());
    let log = fs::read_to_string(fixture.root().join("bob/errors.log")).unwrap();
    assert!(log.contains("PACKING_ERROR"));
    assert_eq!(fixture.prune(1000, None).unwrap().packed, 1300);
}

#[test]
fn age_restarts_when_a_message_is_archived_again_while_a_consumer_stalls() {
    // With the larger backlog the consumer packs the file itself.
    for backlog in [5, 2300] {
        let fixture = Fixture::new();
        let id = fixture.send("twice");
        fixture.try_send(&vec!["job"; backlog], &options_to("bob")).unwrap();
        let hour_ago = || (SystemTime::now() - HOUR).into();
        let (stalled, bob) = (fixture.post.clone().with_clock(hour_ago), parse_name("bob"));
        let inbox = stalled.inbox(&bob, PollOptions::default()).unwrap();
        let mut consumer = inbox.consume(&bob, Tenure::Process).unwrap();
        while let Some(claimed) = consumer.take().unwrap() {
            consumer.complete(&claimed).unwrap();
            if claimed.mail.message.id() == id {
                fixture.retry("bob", &id).unwrap();
                fixture.archive(&id).unwrap();
            }
        }
        consumer.flush().unwrap();
        assert!(fixture.prune(0, Some(HOUR / 2)).unwrap().deleted > 0);
        assert!(fixture.read_texts("bob", Archive).contains(&"twice".to_owned()), "{backlog}");
    }
}

#[test]
fn consumer_releases_packing_lock_after_each_pack() {
    let fixture = Fixture::new();
    fixture.try_send(&vec!["job"; 4000], &options_to("bob")).unwrap();
    let (consumed, calls) = fixture.trace_calls(|_, _| None, || fixture.consume());
    assert_eq!(consumed.len(), 4000);
    let classify = |call: &String| match call.strip_prefix(MOVE) {
        Some(path) if path.ends_with(".tar.zst") => Some("pack"),
        _ => (call == "lock bob/.work/packing.lock").then_some("lock"),
    };
    let mut steps: Vec<_> = calls.iter().filter_map(classify).collect();
    steps.dedup();
    assert_eq!(steps, ["lock", "pack"].repeat(3));
}
