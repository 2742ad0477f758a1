//! An idempotency key lasts until `prune` deletes its message, and derived ids are reproducible.

use std::path::PathBuf;
use std::time::{Duration, UNIX_EPOCH};
use std::{assert_matches, fs};

use super::fixture::{Fixture, HOUR, external_json, keyed_options_to, options_to, parse_name};
use crate::post::{Error, PruneOptions, Result, SendOptions};
use crate::store::State::{Inbox, Sent};
use crate::store::pack::Pack;

const CACHE_PATH: &str = "ann/.work/sent.keys";

fn pack_sent(fixture: &Fixture) {
    fixture
        .post
        .prune(&parse_name("ann"), &PruneOptions { keep: 0, ..PruneOptions::default() })
        .unwrap();
}

fn send_and_detect_duplicate(fixture: &Fixture, key: &str) -> Result<bool> {
    let options = SendOptions { key: Some(key.to_owned()), ..options_to("bob") };
    Ok(fixture.try_send(&["payment"], &options)?.receipts[0].is_duplicate)
}

fn get_oldest_pack(fixture: &Fixture) -> PathBuf {
    Pack::list(&fixture.mailbox("ann"), Sent).unwrap().pop().unwrap().path().to_owned()
}

#[test]
fn key_survives_a_long_history_and_any_state_of_its_cache() {
    let fixture = Fixture::new();
    assert!(!send_and_detect_duplicate(&fixture, "first").unwrap());
    fixture.try_send(&["other"; 2500], &options_to("cy")).unwrap();
    assert!(send_and_detect_duplicate(&fixture, "first").unwrap());
    let cache = fs::read(fixture.root().join(CACHE_PATH)).unwrap();
    let flip_bits = cache.iter().enumerate().map(|(index, byte)| byte ^ u8::from(index > 11));
    for corrupt in [Vec::new(), cache[..cache.len() / 2].to_vec(), flip_bits.collect()] {
        fs::write(fixture.root().join(CACHE_PATH), corrupt).unwrap();
        assert!(send_and_detect_duplicate(&fixture, "first").unwrap());
    }
    assert_eq!(fixture.read_texts("bob", Inbox), ["payment"]);
}

#[test]
fn new_key_reads_no_pack_once_the_cache_exists() {
    let fixture = Fixture::new();
    send_and_detect_duplicate(&fixture, "first").unwrap();
    pack_sent(&fixture);
    send_and_detect_duplicate(&fixture, "second").unwrap();
    let (result, calls) =
        fixture.trace_calls(|_, _| None, || send_and_detect_duplicate(&fixture, "third"));
    assert!(!result.unwrap());
    assert!(!calls.iter().any(|call| call.ends_with(".tar.zst")), "{calls:#?}");
}

#[test]
fn corrupt_frame_blocks_only_the_keys_in_it() {
    let fixture = Fixture::new();
    send_and_detect_duplicate(&fixture, "first").unwrap();
    pack_sent(&fixture);
    let mut bytes = fs::read(get_oldest_pack(&fixture)).unwrap();
    bytes[40] ^= 0xff;
    fs::write(get_oldest_pack(&fixture), bytes).unwrap();
    assert_matches!(send_and_detect_duplicate(&fixture, "first"), Err(Error::CorruptSentRecord(_)));
    assert!(!send_and_detect_duplicate(&fixture, "second").unwrap());
    assert_eq!(fixture.read_texts("bob", Inbox).len(), 2);
}

#[test]
fn unreadable_pack_blocks_keyed_sends_but_not_acks() {
    let fixture = Fixture::new();
    send_and_detect_duplicate(&fixture, "first").unwrap();
    pack_sent(&fixture);
    fs::write(get_oldest_pack(&fixture), "truncated").unwrap();
    assert_matches!(
        send_and_detect_duplicate(&fixture, "second"),
        Err(Error::CorruptSentRecord(_))
    );
    let options = SendOptions { from: Some(parse_name("cy")), ack: true, ..options_to("ann") };
    let id = fixture.try_send(&["job"], &options).unwrap().receipts.remove(0).id;
    fixture.post.archive(&parse_name("ann"), &[&id]).unwrap().remove(0).unwrap();
    assert_eq!(fixture.read_texts("cy", Inbox), ["ack"]);
}

#[test]
fn truncated_record_is_reported_as_corrupt() {
    let fixture = Fixture::new();
    send_and_detect_duplicate(&fixture, "first").unwrap();
    fixture.write(&format!("ann/sent/{}", fixture.list_names("ann/sent")[0]), "");
    assert_matches!(send_and_detect_duplicate(&fixture, "first"), Err(Error::CorruptSentRecord(_)));
}

#[test]
fn durable_duplicate_send_syncs_the_file_in_any_state() {
    for directory in ["bob/inbox/", "bob/claimed/"] {
        let fixture = Fixture::new();
        fixture
            .try_send(&["one"], &SendOptions { no_sync: true, ..keyed_options_to("bob") })
            .unwrap();
        pack_sent(&fixture);
        let _claim = directory.contains("claimed").then(|| fixture.claim());
        let (_, calls) = fixture
            .trace_calls(|_, _| None, || fixture.try_send(&["one"], &keyed_options_to("bob")));
        let expected = format!("sync {directory}{}", fixture.list_names(directory)[0]);
        assert!(calls.contains(&expected), "{calls:#?}");
    }
}

fn write_old_file(fixture: &Fixture, path: &str, text: &str) {
    let file = fs::File::open(fixture.write(path, text)).unwrap();
    file.set_modified(UNIX_EPOCH + HOUR + Duration::from_millis(5)).unwrap();
}

#[test]
fn restored_root_derives_the_same_ids_and_an_identical_later_file_gets_new_ones() {
    let fixture = Fixture::new();
    for count in 1..=3 {
        write_old_file(&fixture, "ann/outbox/x.txt", "@ann → @bob: ping\n");
        let restored = fixture.copy_root();
        fixture.route();
        restored.route();
        let get_names = |fixture: &Fixture| {
            fixture.list_names("bob/inbox").into_iter().collect::<std::collections::BTreeSet<_>>()
        };
        assert_eq!(get_names(&fixture), get_names(&restored));
        assert_eq!(fixture.read_texts("bob", Inbox).len(), count);
        pack_sent(&fixture);
    }
}

#[test]
fn restored_root_derives_the_same_delivery_id_and_an_identical_later_file_gets_a_new_one() {
    let fixture = Fixture::new();
    fixture.write("config.toml", "[relay]\nremote = ['zed']");
    let (fixture, mut delivery_ids) = (fixture.copy_root(), Vec::new());
    for _ in 0..3 {
        write_old_file(&fixture, "ann/outbox/x.json", &external_json(1, "zed", "ping"));
        let [original, restored] = [fixture.clone(), fixture.copy_root()].map(|fixture| {
            let mut outbound = fixture.post.create_outbound_spool();
            outbound.scan().unwrap();
            let message = outbound.take_batch().remove(0);
            let ack = crate::post::remote::DeliveryAck {
                chunk_request: None,
                delivery_id: message.delivery_id,
                rejection_reason: None,
            };
            assert!(outbound.apply_acks(&message.route, &[ack]).is_empty());
            message.delivery_id
        });
        assert_eq!(original, restored);
        assert!(!delivery_ids.contains(&original));
        delivery_ids.push(original);
    }
}

#[test]
fn each_header_of_the_outbox_owner_starts_a_message() {
    let fixture = Fixture::new();
    let text =
        "@ann → @bob: one\n@cy → @ann: quoted\n  @ann → @cy: indented\n@ann → @cy [B]!: two\n";
    write_old_file(&fixture, "ann/outbox/x.txt", text);
    assert_eq!(fixture.post.poll(&parse_name("cy")).unwrap().len(), 1);
    assert_eq!(fixture.read_texts("cy", Inbox), ["two"]);
    assert_eq!(
        fixture.read_texts("bob", Inbox),
        ["one\n@cy → @ann: quoted\n  @ann → @cy: indented"]
    );
}

#[test]
fn malformed_later_header_does_not_reach_the_previous_recipient() {
    let fixture = Fixture::new();
    write_old_file(&fixture, "ann/outbox/x.txt", "@ann → @bob: one\n@ann → @cy [B two\n");
    fixture.route();
    assert_eq!(fixture.read_texts("bob", Inbox), ["one"]);
    assert_eq!(fixture.read_texts("cy", Inbox), ["@ann → @cy [B two"]);
}
