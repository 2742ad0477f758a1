//! The number of filesystem calls does not grow with unrelated files, and no shortcut changes a result.

use std::fs;
use std::time::{Duration, Instant};

use super::fixture::{Fixture, HOUR, NONE, external_json, options_to, parse_name, summarize};
use crate::message::{Content, Status, TaskStatus};
use crate::post::query::tasks::TaskSelection;
use crate::post::{Consumer, Filter, PollOptions, SendOptions, Tenure, Warning};
use crate::store::{Root, State};

/// Enough for the order cache to be used.
const BACKLOG_COUNT: u32 = 200;
/// Only a failing test waits this long.
const TIMEOUT: Duration = Duration::from_secs(30);

fn count_calls<T>(fixture: &Fixture, prefix: &str, operation: impl FnOnce() -> T) -> (T, usize) {
    let (result, calls) = fixture.trace_calls(|_, _| None, operation);
    (result, calls.iter().filter(|call| call.starts_with(prefix)).count())
}

fn open_consumer(fixture: &Fixture, options: PollOptions) -> Consumer<'_> {
    let inbox = fixture.post.inbox(&parse_name("bob"), options).unwrap();
    inbox.consume(&parse_name("bob"), Tenure::Process).unwrap()
}

/// Each of the returned consumers has claimed one of bob's messages.
fn create_holders(fixture: &Fixture, count: usize) -> Vec<Consumer<'_>> {
    fixture.try_send(&vec!["job"; count], &options_to("bob")).unwrap();
    let create_holder = |_| {
        let mut holder = open_consumer(fixture, PollOptions::default());
        drop(holder.take().unwrap().unwrap());
        holder
    };
    (0..count).map(create_holder).collect()
}

/// Waits until `consumer` has claimed a message, and returns its text and its handle.
fn wait_for_claim(consumer: &mut Consumer) -> (String, String) {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(claimed) = consumer.take().unwrap() {
            assert!(consumer.complete(&claimed).unwrap());
            return (summarize(&claimed.mail.message), claimed.mail.handle());
        }
        assert!(consumer.wait(Some(deadline)).unwrap() && Instant::now() < deadline);
    }
}

#[test]
fn idle_rescan_probes_a_bounded_number_of_locks() {
    let fixture = Fixture::new();
    let _holders = create_holders(&fixture, 20);
    fixture.advance_clock(HOUR);
    let interval = Duration::from_millis(10);
    let mut idle = open_consumer(&fixture, PollOptions { interval, ..PollOptions::default() });
    let counts = (0..5).map(|_| count_calls(&fixture, "lock", || idle.wait(None).unwrap()).1);
    let counts = Vec::from_iter(counts);
    assert_eq!((counts[0], counts[4]), (20, 8), "{counts:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn closing_a_liveness_lock_wakes_an_idle_consumer() {
    let fixture = Fixture::new();
    let holder = create_holders(&fixture, 1).remove(0);
    let lock = holder.clone_liveness_lock().unwrap();
    // A killed holder leaves its lock file.
    let deny_removal =
        |_, call: &str| call.ends_with(".holder").then_some(std::io::ErrorKind::Other);
    fixture.trace_calls(deny_removal, || drop(holder));
    let mut idle =
        open_consumer(&fixture, PollOptions { interval: HOUR, ..PollOptions::default() });
    // The first wait adds the watches, and the second ends with the delayed probe.
    for _ in 0..2 {
        idle.wait(None).unwrap();
    }
    let deadline = Some(Instant::now() + Duration::from_millis(700));
    let wait = || std::iter::from_fn(|| idle.wait(deadline).unwrap().then_some(())).count();
    assert_eq!(count_calls(&fixture, "lock", wait).1, 1);
    assert!(idle.take().unwrap().is_none());
    std::thread::spawn(|| {
        std::thread::sleep(Duration::from_millis(200));
        drop(lock);
    });
    assert_eq!(wait_for_claim(&mut idle).0, "job");
}

#[test]
fn count_reads_only_the_messages_that_can_be_withheld() {
    let fixture = Fixture::new();
    let due = format!(r#"{{"not_before":"{}","#, fixture.post.now().saturating_add(9 * HOUR));
    for number in 0..BACKLOG_COUNT {
        let text = external_json(number, "bob", "job");
        let text = if number == 7 { text.replacen('{', &due, 1) } else { text };
        fixture.write(&format!("bob/inbox/{number}.json"), &text);
    }
    fixture.advance_clock(HOUR);
    drop(fixture.post.inbox(&parse_name("bob"), PollOptions::default()).unwrap());
    let count = || fixture.post.count_pending(&parse_name("bob")).unwrap();
    assert_eq!(count_calls(&fixture, "read bob/inbox", count), (BACKLOG_COUNT as usize - 1, 1));
}

#[test]
fn file_with_a_reusable_name_is_cached_until_it_is_rewritten() {
    let fixture = Fixture::new();
    let write_message = |number: u32, priority: &str| {
        let field = format!(r#"{{"priority":"{priority}","#);
        let text = external_json(number % 199, "bob", &number.to_string()).replacen('{', &field, 1);
        let path = fixture.write(&format!("bob/inbox/{number:03}.json"), &text);
        fs::File::options()
            .write(true)
            .open(path)
            .unwrap()
            .set_modified(std::time::UNIX_EPOCH)
            .unwrap();
    };
    (0..BACKLOG_COUNT).for_each(|number| write_message(number, "normal"));
    let read_next = || {
        let mut inbox = fixture.post.inbox(&parse_name("bob"), PollOptions::default()).unwrap();
        inbox.next().map(|stored| (summarize(&stored.message), stored.handle())).unwrap()
    };
    // The first and the last message share an id, so the handle is a fingerprint.
    let expected = read_next();
    assert_eq!((&*expected.0, expected.1.len()), ("0", 12));
    fixture.advance_clock(HOUR);
    read_next();
    assert_eq!(count_calls(&fixture, "read bob/inbox", read_next), (expected, 1));

    // Only the ctime changes, and its granularity is a few milliseconds.
    std::thread::sleep(Duration::from_millis(50));
    write_message(150, "urgent");
    assert_eq!(read_next().0, "150");
}

#[test]
fn cached_front_matter_keeps_its_priority() {
    let fixture = Fixture::new();
    fixture.try_send(&["job"; BACKLOG_COUNT as usize], &options_to("bob")).unwrap();
    for number in 0..BACKLOG_COUNT {
        fixture.write(
            &format!("bob/inbox/{number}.md"),
            &format!("---\nfrom: ann\nid: {number}\npriority: high\n---\nfirst"),
        );
    }
    fixture.advance_clock(HOUR);
    let read_next = || {
        let mut inbox = fixture.post.inbox(&parse_name("bob"), PollOptions::default()).unwrap();
        summarize(&inbox.next().unwrap().message)
    };
    assert_eq!(read_next(), "first");
    let (text, read_count) = count_calls(&fixture, "read bob/inbox", read_next);
    assert!(text == "first" && read_count < 10, "{text} after {read_count} reads");
}

#[cfg(target_os = "linux")]
#[test]
fn filtered_follower_does_not_list_its_backlog_for_each_message() {
    let fixture = Fixture::new();
    let format_json = |number, text| external_json(number, "bob", text);
    for number in 0..BACKLOG_COUNT {
        let text = format_json(number, "other").replace(r#""ann""#, r#""cy""#);
        fixture.write(&format!("bob/inbox/{number}.json"), &text);
    }
    let filter = Filter { from: vec![parse_name("ann")], ..Filter::default() };
    let options = PollOptions { filter, interval: HOUR, ..PollOptions::default() };
    let mut follower = open_consumer(&fixture, options).with_follow(true);
    // The first claim creates directories, and each new watch causes a listing.
    for _ in 0..2 {
        fixture.send("first");
        assert_eq!(wait_for_claim(&mut follower).0, "first");
    }
    let receive_messages = || {
        fixture.send("sent");
        assert_eq!(wait_for_claim(&mut follower).0, "sent");
        fixture.write("bob/inbox/5.json", &format_json(6, "replaced"));
        let (text, handle) = wait_for_claim(&mut follower);
        // A rejected message has the same id.
        assert_eq!((&*text, handle.len()), ("replaced", 12));
    };
    assert_eq!(count_calls(&fixture, "list bob/inbox", receive_messages).1, 0);
}

#[test]
fn ack_is_sent_once_without_listing_the_outbox() {
    let mut fixture = Fixture::new();
    fixture.write("config.toml", "[relay]\nremote = ['far']\n");
    fixture.post.context.root = Root::open(fixture.root()).unwrap();
    let mut consumer = fixture.open_consumer("bob", Tenure::Process).unwrap();
    let mut claim_request = |number| {
        let text = external_json(number, "bob", "job")
            .replace(r#""ann""#, r#""far","ack_requested":true"#);
        fixture.write(&format!("bob/inbox/{number}.json"), &text);
        consumer.refresh().unwrap();
        consumer.take().unwrap().unwrap()
    };
    let (first, second) = (claim_request(1), claim_request(2));
    let (is_archived, count) =
        count_calls(&fixture, "list bob/outbox", || consumer.complete(&first));
    assert_eq!((is_archived.unwrap(), count), (true, 0));

    // Another process queues the ack first, under the name of a later second.
    let finalize = |fixture: &Fixture| {
        fixture.advance_clock(Duration::from_secs(2));
        fixture.post.poll(&parse_name("bob")).unwrap();
        assert_eq!(fixture.list_names("bob/claimed"), NONE);
    };
    fixture.interleave(("open", "sending.lock"), finalize, || consumer.complete(&second)).unwrap();
    assert_eq!(fixture.read_texts("bob", State::Outbox), ["ack"; 2]);
}

fn read_selection(fixture: &Fixture, selection: TaskSelection) -> (Vec<String>, Vec<Warning>) {
    let (tasks, warnings) =
        fixture.post.watch_tasks(None).with_selection(selection).read_tasks().unwrap();
    (tasks.into_iter().map(|task| task.task_id).collect(), warnings)
}

#[test]
fn open_tasks_are_found_without_reading_those_that_have_ended() {
    let fixture = Fixture::with_queue();
    let read_open = || read_selection(&fixture, TaskSelection::Open).0;
    for task_id in ["T-1", "T-2"] {
        fixture.finish_task(&fixture.assign_and_claim(task_id)).unwrap();
    }
    fixture.archive_replies();
    fixture.pack_history();
    assert_eq!(read_open(), NONE);
    assert_eq!(count_calls(&fixture, "read bob/history", read_open), (Vec::new(), 0));

    let status = TaskStatus {
        task_id: "T-2".to_owned(),
        status: Status::InProgress,
        ..TaskStatus::default()
    };
    let options = SendOptions { from: Some(parse_name("cy")), ..options_to("ann") };
    fixture.post.send(&[Content::TaskStatus(status).into()], &options).unwrap();
    assert_eq!(read_open(), ["T-2"]);
    fixture.archive_replies();
    fixture.pack_history();
    assert_eq!([read_open(), read_open()], [["T-2"]; 2]);
}

#[test]
fn task_selection_reports_unreadable_files() {
    let fixture = Fixture::with_queue();
    for task_id in ["T-1", "T-2"] {
        fixture.assign(task_id, &[]);
    }
    let selection = TaskSelection::Ids(vec!["t-2".to_owned()]);
    assert_eq!(read_selection(&fixture, selection.clone()).0, ["T-2"]);
    fixture.write("bob/inbox/corrupt.json", "{");
    assert_eq!(read_selection(&fixture, selection).1.len(), 1);
}
