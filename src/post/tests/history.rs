//! Packing does not change a listing, even one that reads only some packs.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use super::fixture::{Fixture, HOUR, external_json, options_to, parse_name, summarize};
use crate::message::{Content, Message};
use crate::post::{Draft, ListOptions, PruneOptions, Query, Search, StoredMessage};
use crate::store::State;
use crate::store::pack::Pack;

fn get_text(stored: StoredMessage) -> String {
    summarize(&stored.message)
}

fn build_draft(text: &str, time: &str) -> Draft {
    Message::from(Content::Text { text: text.to_owned() }).with("timestamp", time).into()
}

/// Bob's history: a pack of old messages, a pack with one message from the future, and two unpacked.
fn create_history() -> Fixture {
    let fixture = Fixture::new();
    for (texts, is_packed) in [(["1", "2"], true), (["3", "7"], true), (["4", "5"], false)] {
        let build_dated_draft = |text| build_draft(text, &format!("202{text}-01-01T00:00:00.5Z"));
        fixture.post.send(&texts.map(build_dated_draft), &options_to("bob")).unwrap();
        fixture.consume();
        if is_packed {
            fixture.prune(0, None).unwrap();
        }
    }
    fs::remove_dir_all(fixture.root().join("ann/sent")).unwrap();
    fixture
}

fn list_newest(fixture: &Fixture, limit: Option<usize>, since: Option<&str>) -> String {
    let mut options = ListOptions { limit, ..ListOptions::default() };
    options.query.filter.since = since.map(|time| time.parse().unwrap());
    let mut messages = fixture.post.list(&options).unwrap();
    let texts = messages.by_ref().map(get_text).collect();
    assert!(messages.take_warnings().is_empty());
    texts
}

/// Changes a byte in the first frame of a pack.
fn corrupt_pack(pack: &Path) {
    let mut bytes = fs::read(pack).unwrap();
    bytes[40] ^= 0xff;
    fs::write(pack, bytes).unwrap();
}

#[test]
fn newest_messages_are_found_packed_or_unpacked() {
    let fixture = create_history();
    for (limit, expected) in [(1, "7"), (2, "57"), (3, "457"), (4, "3457"), (9, "123457")] {
        assert_eq!(list_newest(&fixture, Some(limit), None), expected);
    }
    assert_eq!(list_newest(&fixture, None, Some("2022-01-01T00:00:00.5Z")), "23457");
    assert_eq!(list_newest(&fixture, None, Some("2026-01-01")), "7");
}

#[test]
fn pack_outside_the_requested_range_is_not_decompressed() {
    let fixture = create_history();
    let oldest = Pack::list(&fixture.mailbox("bob"), State::Archive).unwrap().pop().unwrap();
    corrupt_pack(oldest.path());
    assert!(oldest.read_entries().is_err());
    assert_eq!(list_newest(&fixture, Some(2), None), "57");
    assert_eq!(list_newest(&fixture, None, Some("2023-01-01")), "3457");
}

/// Two hundred messages in one pack of many frames, and its path.
fn create_multi_frame_pack(fixture: &Fixture) -> PathBuf {
    for number in 0..200 {
        let file = external_json(number, "bob", &format!("entry {number:03} of the log"));
        fixture.write(&format!("bob/archive/{number:03}.json"), &file);
    }
    fixture.prune(0, None).unwrap();
    Pack::list(&fixture.mailbox("bob"), State::Archive).unwrap()[0].path().to_owned()
}

fn search_texts(fixture: &Fixture, pattern: &str) -> (Vec<String>, usize) {
    let mut options = ListOptions::default();
    options.query.filter.search = Search::new(pattern).ok();
    let mut messages = fixture.post.list(&options).unwrap();
    (messages.by_ref().map(get_text).collect(), messages.take_warnings().len())
}

#[test]
fn search_decompresses_only_the_frames_that_can_match() {
    let fixture = Fixture::new();
    corrupt_pack(&create_multi_frame_pack(&fixture));
    assert_eq!(
        search_texts(&fixture, "ENTRY 199 OF"),
        (vec!["entry 199 of the log".to_owned()], 0)
    );
    assert_eq!(
        search_texts(&fixture, "entry 000").1,
        1,
        "expected a warning for the corrupt frame"
    );
}

#[test]
fn corrupt_frame_hides_no_other_frame() {
    let fixture = Fixture::new();
    corrupt_pack(&create_multi_frame_pack(&fixture));
    let (matches, warnings) = search_texts(&fixture, "of the log");
    assert_eq!((matches.len(), warnings), (200 - 16, 1));
}

#[test]
fn message_that_only_its_sender_has_is_listed_with_packs() {
    let fixture = Fixture::new();
    let pack_sent = PruneOptions { keep: 0, ..PruneOptions::default() };
    for (texts, is_sent_packed) in [(["1", "2"], true), (["3", "4"], false)] {
        fixture.try_send(&texts, &options_to("bob")).unwrap();
        let lost = fixture.post.poll(&parse_name("bob")).unwrap().remove(0);
        fs::remove_file(lost.location.path()).unwrap();
        fixture.consume();
        fixture.prune(0, None).unwrap();
        if is_sent_packed {
            fixture.post.prune(&parse_name("ann"), &pack_sent).unwrap();
        }
    }
    fs::create_dir(fixture.root().join("cy/sent")).unwrap();
    fixture.write("cy/sent/by-hand.json", &external_json(1, "bob", "0").replace("2026", "2001"));
    assert_eq!(list_newest(&fixture, None, None), "01234");
}

#[test]
fn search_finds_packed_text_in_any_encoding() {
    let plain = external_json(1000, "bob", "Lock/step café");
    let utf16 = [0xfeff].into_iter().chain(plain.encode_utf16()).flat_map(u16::to_le_bytes);
    let escapes = [("L", "\\u004C"), ("k/", "k\\/"), ("é", "\\u00e9"), ("é", "é")];
    let escaped = escapes.map(|(text, escape)| plain.replace(text, escape).into_bytes());
    for file in escaped.into_iter().chain([utf16.collect()]) {
        let fixture = Fixture::new();
        fs::write(fixture.write("bob/archive/odd.json", ""), file).unwrap();
        create_multi_frame_pack(&fixture);
        for pattern in ["lock/STEP", "k/s", "CAFÉ", "step caf"] {
            assert_eq!(
                search_texts(&fixture, pattern),
                (vec!["Lock/step café".to_owned()], 0),
                "{pattern}"
            );
        }
    }
}

#[test]
fn messages_with_equal_timestamps_keep_their_order_when_packed() {
    let (fixture, texts) = (Fixture::new(), ["1", "2", "3", "4", "5", "6", "7", "8"]);
    fixture
        .post
        .send(&texts.map(|text| build_draft(text, "2026-01-01T10:00:00Z")), &options_to("bob"))
        .unwrap();
    fixture.consume();
    fixture.prune(0, None).unwrap();
    assert_eq!(list_newest(&fixture, None, None), texts.concat());
}

#[test]
fn file_without_a_timestamp_keeps_its_mtime_through_a_pack() {
    let (fixture, modified) = (Fixture::new(), UNIX_EPOCH + HOUR + Duration::from_millis(1500));
    let path = fixture.write("bob/archive/a.txt", "[DONE] T-1 - finished");
    fs::File::options().write(true).open(path).unwrap().set_modified(modified).unwrap();
    fixture.prune(0, None).unwrap();
    fixture.retry("bob", "a.txt").unwrap();
    assert_eq!(fixture.post.poll(&parse_name("bob")).unwrap()[0].time, modified.into());
}

#[test]
fn follow_with_a_limit_reports_an_old_message_packed_between_scans() {
    let fixture = create_history();
    let options = ListOptions { limit: Some(1), ..ListOptions::default() };
    let mut messages = fixture.post.list(&options).unwrap();
    assert_eq!(messages.by_ref().map(get_text).collect::<String>(), "7");
    fixture.retry("bob", &fixture.list_names("bob/archive")[0]).unwrap();
    fixture.retry("bob", &fixture.list_names("bob/archive")[0]).unwrap();
    fixture.write("bob/archive/old.json", &external_json(1, "bob", "old").replace("2026", "2001"));
    assert_eq!(fixture.prune(0, None).unwrap().packed, 1);
    messages.follow(Duration::ZERO).unwrap();
    assert_eq!(messages.map(get_text).collect::<String>(), "old");
}

#[test]
fn follow_with_a_limit_does_not_report_a_rewritten_pack_as_new() {
    let fixture = Fixture::new();
    for text in ["deleted", "kept"] {
        fixture
            .post
            .send(&[build_draft(text, "2001-01-01T00:00:00Z")], &options_to("bob"))
            .unwrap();
        fixture.consume();
        fixture.advance_clock(2 * HOUR);
    }
    fixture.prune(0, None).unwrap();
    fixture.send("newest");
    fs::remove_dir_all(fixture.root().join("ann/sent")).unwrap();
    let options = ListOptions { limit: Some(1), ..ListOptions::default() };
    let mut messages = fixture.post.list(&options).unwrap();
    assert_eq!(messages.by_ref().map(get_text).collect::<String>(), "newest");
    assert_eq!(fixture.prune(0, Some(3 * HOUR)).unwrap().deleted, 1);
    messages.follow(Duration::ZERO).unwrap();
    assert_eq!(messages.count(), 0);
}

#[test]
fn earliest_of_identical_files_without_a_timestamp_is_listed_packed_or_unpacked() {
    let fixture = Fixture::new();
    for hours in [3, 1, 4, 2] {
        let path = fixture.write(&format!("bob/archive/{hours}.txt"), "[DONE] T-1 - finished");
        let file = fs::File::options().write(true).open(path).unwrap();
        file.set_modified(UNIX_EPOCH + hours * HOUR).unwrap();
    }
    for _ in ["unpacked", "packed"] {
        let times = fixture.post.list(&ListOptions::default()).unwrap().map(|stored| stored.time);
        assert_eq!(times.collect::<Vec<_>>(), [(UNIX_EPOCH + HOUR).into()]);
        fixture.prune(0, None).unwrap();
    }
}

#[test]
fn handle_is_unambiguous_among_messages_that_the_query_excludes() {
    let fixture = Fixture::new();
    for (year, body) in [("2001", "old"), ("2026", "the new one")] {
        let file =
            format!("bob/archive/{year}0301080000_00000001-51aa-4c07-8d3e-6b0f92e7a410.json");
        fixture.write(&file, &external_json(1, "bob", body).replace("2026", year));
        fixture.prune(0, None).unwrap();
    }
    let (mut by_time, mut by_text) = (Query::default(), Query::default());
    by_time.filter.since = Some("2020-01-01".parse().unwrap());
    by_text.filter.search = Search::new("the new one").ok();
    for query in [by_time, by_text] {
        let options = ListOptions { query, ..ListOptions::default() };
        let handle = fixture.post.list(&options).unwrap().next().unwrap().handle();
        assert_eq!(
            get_text(fixture.post.find_own(&parse_name("bob"), &handle).unwrap()),
            "the new one"
        );
    }
}

#[test]
fn thread_is_traced_through_messages_that_the_query_excludes() {
    let fixture = Fixture::new();
    let question = fixture.send("question");
    fixture.consume();
    let reply =
        Message::from(Content::Text { text: "reply".into() }).with("in_reply_to", &question);
    fixture.post.send(&[reply.into()], &options_to("cy")).unwrap();
    fixture.send("unrelated");
    let (mut by_recipient, mut by_state) = (Query::default(), Query::default());
    by_recipient.filter.to.push(parse_name("cy"));
    by_state.states.push(State::Inbox);
    for query in [by_recipient, by_state] {
        let options = ListOptions { query, thread: Some(question.clone()), ..Default::default() };
        assert_eq!(fixture.post.list(&options).unwrap().map(get_text).collect::<String>(), "reply");
    }
}
