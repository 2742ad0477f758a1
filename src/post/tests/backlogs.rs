//! Backlogs large enough to use caches, threads and prefetching, none of which may change a result.

use std::fs;
use std::io::ErrorKind;
use std::time::{Duration, UNIX_EPOCH};

use super::fixture::{Fixture, HOUR, external_json, options_to, parse_name, summarize};
use crate::message::{Content, Message, Priority};
use crate::post::{
    Draft, Inbox, ListOptions, Order, PollOptions, Search, SendOptions, StoredMessage,
};
use crate::store::cache::order::OrderCache;

/// Large enough that messages are loaded in several batches.
const LARGE_BACKLOG_COUNT: usize = 3000;
/// Enough for the order cache to be used.
const CACHED_COUNT: usize = 256;
const CACHE_PATH: &str = "bob/.work/inbox.v4.order";

fn is_urgent(number: usize) -> bool {
    number % 7 == 3
}

/// Bob has the texts `0`, `1`, … in his inbox, and some are urgent.
fn create_backlog(count: usize) -> Fixture {
    let draft = |number: usize| {
        let priority = if is_urgent(number) { Priority::Urgent } else { Priority::Normal };
        let message = Message::from(Content::Text { text: number.to_string() });
        Draft::from(message.with("priority", priority.as_str()))
    };
    let fixture = Fixture::new();
    fixture.post.send(&(0..count).map(draft).collect::<Vec<_>>(), &options_to("bob")).unwrap();
    fixture
}

fn texts_by_priority(count: usize) -> Vec<String> {
    let (urgent, normal): (Vec<_>, Vec<_>) = (0..count).partition(|number| is_urgent(*number));
    urgent.iter().chain(&normal).map(usize::to_string).collect()
}

fn get_text(stored: StoredMessage) -> String {
    summarize(&stored.message)
}

fn open_inbox(fixture: &Fixture, order: Order) -> Inbox<'_> {
    fixture.post.inbox(&parse_name("bob"), PollOptions { order, ..PollOptions::default() }).unwrap()
}

fn poll_texts(fixture: &Fixture) -> impl Iterator<Item = String> {
    open_inbox(fixture, Order::Priority).map(get_text)
}

fn list_texts(fixture: &Fixture) -> Vec<String> {
    fixture.post.list(&ListOptions::default()).unwrap().map(get_text).collect()
}

#[test]
fn order_is_the_same_with_and_without_the_cache() {
    let fixture = create_backlog(LARGE_BACKLOG_COUNT);
    let by_time: Vec<_> = (0..LARGE_BACKLOG_COUNT).map(|number| number.to_string()).collect();
    for (order, expected) in
        [(Order::Priority, &texts_by_priority(LARGE_BACKLOG_COUNT)), (Order::Time, &by_time)]
    {
        OrderCache::discard(&fixture.mailbox("bob"));
        for _ in ["without", "with"] {
            assert_eq!(&open_inbox(&fixture, order).map(get_text).collect::<Vec<_>>(), expected);
            assert_eq!(OrderCache::load(&fixture.mailbox("bob")).len(), LARGE_BACKLOG_COUNT);
        }
    }
    assert_eq!(list_texts(&fixture), by_time);
}

#[test]
fn next_message_of_a_backlog_takes_one_read_and_the_rest_are_counted() {
    let fixture = create_backlog(CACHED_COUNT - 1);
    fixture.send("single");
    let take_one = || {
        let mut inbox = open_inbox(&fixture, Order::Priority);
        (inbox.next().map(get_text), inbox.count_remaining())
    };
    let (claimed, calls) = fixture.trace_calls(|_, _| None, take_one);
    assert_eq!(claimed, (Some("3".to_owned()), CACHED_COUNT - 1));
    assert_eq!(calls.iter().filter(|call| *call == "read bob/inbox").count(), 1, "{calls:#?}");
}

#[test]
fn directory_and_file_contents_override_the_cache() {
    let fixture = create_backlog(CACHED_COUNT);
    let stored = fixture.post.poll(&parse_name("bob")).unwrap();
    let edit = |index: usize, old: &str, new: &str| {
        let path = stored[index].location.path();
        fs::write(&path, fs::read_to_string(&path).unwrap().replace(old, new)).unwrap();
    };
    fs::remove_file(stored[0].location.path()).unwrap();
    edit(1, r#""10""#, r#""XY""#);
    edit(2, r#""17""#, r#""a longer text""#);
    edit(3, "{", "?");
    fixture.send("new");
    let mut inbox = open_inbox(&fixture, Order::Priority);
    let texts: Vec<_> = inbox.by_ref().map(get_text).collect();
    assert_eq!(texts[..3], ["XY", "a longer text", "31"]);
    assert_eq!((texts.len(), texts.last().unwrap().as_str()), (CACHED_COUNT - 1, "new"));
    assert_eq!(inbox.take_warnings().len(), 1);

    // A priority that is changed in place is noticed when the file is read.
    edit(1, "urgent", "normal");
    assert!(poll_texts(&fixture).any(|text| text == "XY"));
    assert_eq!(poll_texts(&fixture).next().unwrap(), "a longer text");
}

#[test]
fn cache_of_a_small_inbox_stays_small() {
    let fixture = Fixture::new();
    for _ in 0..25 {
        fixture.try_send(&["job"; 100], &options_to("bob")).unwrap();
        assert!((100..1024).contains(&OrderCache::load(&fixture.mailbox("bob")).len()));
        fs::remove_dir_all(fixture.root().join("bob/inbox")).unwrap();
    }
}

#[test]
fn corrupt_cache_hides_no_message() {
    let fixture = create_backlog(CACHED_COUNT);
    drop(poll_texts(&fixture));
    let valid = fs::read(fixture.root().join(CACHE_PATH)).unwrap();
    let (reversed, noise) = (valid.rchunks(64).flatten().copied().collect(), vec![0xff; 4001]);
    for corrupt in [valid[..valid.len() / 2 + 1].to_vec(), valid[1..].to_vec(), reversed, noise] {
        fs::write(fixture.root().join(CACHE_PATH), corrupt).unwrap();
        assert_eq!(poll_texts(&fixture).collect::<Vec<_>>(), texts_by_priority(CACHED_COUNT));
    }
}

#[test]
fn message_that_expires_after_prefetch_is_not_returned() {
    let fixture = Fixture::new();
    fixture
        .try_send(&["brief"; 600], &SendOptions { ttl: Some(HOUR), ..options_to("bob") })
        .unwrap();
    let mut inbox = open_inbox(&fixture, Order::Priority);
    assert_eq!(inbox.by_ref().take(200).count(), 200);
    fixture.advance_clock(HOUR + Duration::from_secs(1));
    assert!(inbox.next().is_none());
}

#[test]
fn list_finds_messages_that_are_packed_during_its_scan() {
    for trigger in [("list", "bob/archive"), ("read", "bob/archive")] {
        let fixture = create_backlog(3);
        fixture.consume();
        fs::remove_dir_all(fixture.root().join("ann/sent")).unwrap();
        let pack = |fixture: &Fixture| assert_eq!(fixture.prune(0, None).unwrap().packed, 3);
        assert_eq!(fixture.interleave(trigger, pack, || list_texts(&fixture)), ["0", "1", "2"]);
    }
}

#[test]
fn history_too_large_for_memory_is_read_again_from_its_packs() {
    let fixture = Fixture::new();
    let texts: Vec<_> = (0..400).map(|number| format!("{number:03} ").repeat(17_000)).collect();
    fixture
        .try_send(&texts.iter().map(String::as_str).collect::<Vec<_>>(), &options_to("bob"))
        .unwrap();
    let (inbox, archive) = (fixture.root().join("bob/inbox"), fixture.root().join("bob/archive"));
    fs::rename(&inbox, archive).unwrap();
    fs::remove_dir_all(fixture.root().join("ann/sent")).unwrap();
    fixture.prune(0, None).unwrap();
    assert!(list_texts(&fixture) == texts);
}

/// The standard name of the message that [`external_json`] makes for `number`, in bob's inbox.
fn inbox_path(number: u32) -> String {
    format!("bob/inbox/20260301080000_{number:08x}-51aa-4c07-8d3e-6b0f92e7a410.json")
}

#[test]
fn files_modified_after_the_cache_was_written_can_be_claimed() {
    let fixture = create_backlog(200);
    for number in 0..200 {
        fixture.write(&inbox_path(number), &external_json(number, "bob", "external"));
    }
    for stored in fixture.post.poll(&parse_name("bob")).unwrap() {
        let file = fs::File::options().write(true).open(stored.location.path()).unwrap();
        file.set_modified(UNIX_EPOCH + HOUR).unwrap();
    }
    assert_eq!(OrderCache::load(&fixture.mailbox("bob")).len(), 400);
    assert_eq!(fixture.consume().len(), 400);
}

#[test]
fn list_finds_concurrently_consumed_messages_with_one_more_scan() {
    let fixture = create_backlog(200);
    drop(poll_texts(&fixture));
    let messages = fixture.post.list(&ListOptions::default()).unwrap().map(get_text);
    fixture.consume();
    fixture.prune(50, None).unwrap();
    let (texts, calls) = fixture.trace_calls(|_, _| None, || messages.collect::<Vec<_>>());
    assert!(texts.into_iter().eq((0..200).map(|number| number.to_string())));
    // One scan, of two passes since the directories have just changed.
    assert_eq!(calls.iter().filter(|call| *call == "list bob/archive").count(), 2);
}

#[test]
fn list_does_not_rescan_for_each_concurrently_deleted_message() {
    let fixture = create_backlog(200);
    drop(poll_texts(&fixture));
    let messages = fixture.post.list(&ListOptions::default()).unwrap().map(get_text);
    for directory in ["bob/inbox", "ann/sent"] {
        fs::rename(
            fixture.root().join(directory),
            fixture.temp_directory.path().join(&directory[..3]),
        )
        .unwrap();
    }
    fixture.advance_clock(HOUR);
    let (count, calls) = fixture.trace_calls(|_, _| None, || messages.count());
    assert_eq!(count, 0);
    assert_eq!(calls.iter().filter(|call| *call == "list bob/archive").count(), 1);
}

#[test]
fn search_with_follow_finds_a_file_that_was_incomplete_at_first() {
    let (fixture, complete) = (Fixture::new(), external_json(1, "bob", "the needle"));
    fixture.write(&inbox_path(1), &complete[..20]);
    let mut options = ListOptions::default();
    options.query.filter.search = Some(Search::new("needle").unwrap());
    let mut messages = fixture.post.list(&options).unwrap();
    assert!(messages.next().is_none());
    fixture.write(&inbox_path(1), &complete);
    messages.follow(Duration::ZERO).unwrap();
    assert_eq!(messages.map(get_text).collect::<Vec<_>>(), ["the needle"]);
}

#[test]
fn inbox_that_cannot_be_opened_after_the_scan_reports_warnings() {
    let fixture = create_backlog(200);
    drop(poll_texts(&fixture));
    let mut inbox = open_inbox(&fixture, Order::Priority);
    let inject_error =
        |_, call: &str| (call == "open bob/inbox").then_some(ErrorKind::PermissionDenied);
    assert_eq!(fixture.trace_calls(inject_error, || inbox.next().map(get_text)).0, None);
    assert_eq!(inbox.take_warnings().len(), 200);
}
