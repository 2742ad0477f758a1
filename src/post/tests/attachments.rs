//! No delivered message lacks its attachments, after any crash, race or lost transmission.

use std::io::ErrorKind;
use std::time::Duration;
use std::{assert_matches, fs};

use super::crashes::fail_each_call;
use super::fixture::{Fixture, HOUR, MOVE, NONE, external_json, options_to, parse_name};
use super::remote::{create_root_pair, receive_messages, route_to, take_all};
use crate::message::Message;
use crate::post::remote::{ChunkRequest, DeliveryAck, OutboundSpool};
use crate::post::{AttachmentError, AttachmentFile, Error, Result, SendOptions, SendReport};
use crate::store::State::{Failed, Inbox, Outbox, Sent};

const BYTES: &[u8] = b"\0\xff\r\nlog";

fn create_file(fixture: &Fixture, name: &str, bytes: &[u8]) -> AttachmentFile {
    let path = fixture.temp_directory.path().join(name);
    fs::write(&path, bytes).unwrap();
    AttachmentFile::open(&path).unwrap()
}

fn send_file(fixture: &Fixture, bytes: &[u8]) -> Result<SendReport> {
    let attachments = vec![create_file(fixture, "a.bin", bytes)];
    fixture.try_send(&["file"], &SendOptions { attachments, ..options_to("bob") })
}

fn read_attachments(fixture: &Fixture, message: &Message) -> Vec<Vec<u8>> {
    let directory = tempfile::tempdir_in(fixture.temp_directory.path()).unwrap();
    let saved = fixture.post.save_attachments(message, directory.path()).unwrap();
    saved.iter().map(|it| fs::read(directory.path().join(it.name())).unwrap()).collect()
}

/// The attachments of all messages in the inbox of `agent`.
fn read_inbox(fixture: &Fixture, agent: &str) -> Vec<Vec<u8>> {
    let messages = fixture.read_messages(agent, Inbox);
    messages.iter().flat_map(|message| read_attachments(fixture, message)).collect()
}

/// Leaves a blob of `BYTES` that is old, and that no message names.
fn create_unused_blob(fixture: &Fixture) {
    fixture.kill_at((MOVE, "ann/outbox"), || send_file(fixture, BYTES)).unwrap_err();
    fixture.advance_clock(2 * HOUR);
    assert_eq!(fixture.post.prune_attachments(true).unwrap(), 1);
}

fn write_outbox_message(fixture: &Fixture) {
    let mut message: serde_json::Value = external_json(1, "bob", "file").parse().unwrap();
    message["attachments"] = serde_json::json!([create_file(fixture, "a.bin", BYTES).attachment()]);
    fixture.write("ann/outbox/x.json", &message.to_string());
}

#[test]
fn interrupted_send_delivers_the_bytes_or_leaves_nothing() {
    let send = |fixture: &Fixture, (): &()| send_file(fixture, BYTES);
    fail_each_call(
        |_| (),
        send,
        |fixture, (), result| {
            let count = usize::from(result.as_ref().err().is_none_or(Error::is_stored));
            fixture.advance_clock(2 * HOUR);
            fixture.post.prune_attachments(false).unwrap();
            fixture.recover();
            assert_eq!(read_inbox(fixture, "bob"), vec![BYTES; count]);
            assert_eq!(fixture.list_names(".attachments").len(), count);
            let work_names = fixture.list_names(".work");
            assert_eq!(work_names.iter().filter(|name| !name.ends_with(".lock")).count(), count);
        },
    );
}

#[test]
fn interrupted_done_keeps_its_attachment_and_is_idempotent() {
    let finish = |fixture: &Fixture, id: &String| {
        fixture.post.done(&parse_name("bob"), id, None, &[create_file(fixture, "a.bin", BYTES)])
    };
    fail_each_call(
        |fixture| fixture.send("question"),
        finish,
        |fixture, id, _| {
            fixture.advance_clock(2 * HOUR);
            fixture.post.prune_attachments(false).unwrap();
            fixture.recover();
            assert_eq!(
                read_inbox(fixture, "ann"),
                vec![BYTES; fixture.read_texts("ann", Inbox).len()]
            );
            finish(fixture, id).unwrap();
            assert_eq!(read_inbox(fixture, "ann"), [BYTES]);
        },
    );
}

#[test]
fn blob_is_synced_before_its_message_is_published() {
    let fixture = Fixture::new();
    let (_, calls) = fixture.trace_calls(|_, _| None, || send_file(&fixture, BYTES).unwrap());
    let find_index = |prefix: &str| calls.iter().position(|call| call.starts_with(prefix)).unwrap();
    let steps =
        ["sync .work/", "replace .attachments/", "sync .attachments", "move a file to ann/"];
    assert!(steps.map(find_index).is_sorted(), "{calls:#?}");
}

#[test]
fn send_accepts_an_appended_file_and_rejects_a_rewritten_one() {
    let fixture = Fixture::new();
    let attachments = vec![create_file(&fixture, "a.bin", b"first")];
    let options = SendOptions { attachments, ..options_to("bob") };
    create_file(&fixture, "a.bin", b"other");
    let result = fixture.try_send(&["file"], &options);
    assert_matches!(result, Err(Error::Attachment { cause: AttachmentError::Corrupt, .. }));
    create_file(&fixture, "a.bin", b"first and second");
    fixture.try_send(&["file"], &options).unwrap();
    assert_eq!(read_inbox(&fixture, "bob"), [b"first"]);
}

#[test]
fn interrupted_save_leaves_only_complete_files() {
    let prepare = |fixture: &Fixture| {
        let attachments = ["a", "b"].map(|name| create_file(fixture, name, BYTES)).into();
        fixture.try_send(&["two"], &SendOptions { attachments, ..options_to("bob") }).unwrap();
        fixture.read_messages("bob", Inbox).remove(0)
    };
    // Inside the root, so that its calls are intercepted.
    let save = |fixture: &Fixture, message: &Message| {
        fixture.post.save_attachments(message, &fixture.root().join(".saved"))
    };
    fail_each_call(prepare, save, |fixture, message, result| {
        let names = fixture.list_names(".saved");
        if let Err(Error::Store(error)) = result
            && error.io_kind() == Some(ErrorKind::StorageFull)
        {
            assert_eq!(names, NONE);
        }
        for name in names.iter().filter(|name| !name.starts_with('.')) {
            assert_eq!(fs::read(fixture.root().join(".saved").join(name)).unwrap(), BYTES);
        }
        assert_eq!(save(fixture, message).unwrap().len(), 2);
    });
}

#[test]
fn prune_deletes_a_blob_only_with_its_last_message() {
    let fixture = Fixture::new();
    send_file(&fixture, BYTES).unwrap();
    fixture.consume();
    let prune = |agent, delete_older_than| {
        let options = crate::post::PruneOptions { keep: 0, delete_older_than, dry_run: false };
        fixture.advance_clock(2 * HOUR);
        fixture.post.prune(&parse_name(agent), &options).unwrap();
        fixture.post.prune_attachments(false).unwrap()
    };
    assert_eq!([prune("ann", None), prune("bob", None), prune("bob", Some(HOUR))], [0, 0, 0]);
    assert_eq!(fixture.list_names("ann/sent"), NONE);
    assert_eq!(read_attachments(&fixture, &fixture.read_messages("ann", Sent)[0]), [BYTES]);
    assert_eq!(prune("ann", Some(HOUR)), 1);
    assert_eq!(fixture.list_names(".attachments"), NONE);
}

#[test]
fn interrupted_prune_keeps_a_named_blob() {
    let prepare = |fixture: &Fixture| {
        send_file(fixture, BYTES).unwrap();
        fs::remove_dir_all(fixture.root().join("ann/sent")).unwrap();
        fixture.advance_clock(2 * HOUR);
    };
    let prune = |fixture: &Fixture, (): &()| fixture.post.prune_attachments(false);
    fail_each_call(prepare, prune, |fixture, (), _| {
        assert_eq!(read_inbox(fixture, "bob"), [BYTES])
    });
}

#[test]
fn prune_keeps_a_blob_that_is_named_after_its_scan() {
    let publishers: [fn(&Fixture); 2] = [
        |fixture| drop(send_file(fixture, BYTES).unwrap()),
        |fixture| {
            write_outbox_message(fixture);
            fixture.route();
        },
    ];
    for publish in publishers {
        let fixture = Fixture::new();
        create_unused_blob(&fixture);
        let prune = || fixture.post.prune_attachments(false).unwrap();
        assert_eq!(fixture.interleave(("lock", "attachments.lock"), publish, prune), 0);
        assert_eq!(read_inbox(&fixture, "bob"), [BYTES]);
    }
}

#[test]
fn send_keeps_its_blob_through_a_concurrent_prune() {
    for trigger in [("lock", "attachments.lock"), ("sync", ".attachments"), (MOVE, "ann/outbox")] {
        let fixture = Fixture::new();
        create_unused_blob(&fixture);
        let prune = |fixture: &Fixture| assert!(fixture.post.prune_attachments(false).is_ok());
        fixture.interleave(trigger, prune, || send_file(&fixture, BYTES)).unwrap();
        assert_eq!(read_inbox(&fixture, "bob"), [BYTES]);
    }
}

/// Three chunks, each with other bytes.
fn generate_large_bytes() -> Vec<u8> {
    (0..300_000_u32).flat_map(u32::to_le_bytes).collect()
}

/// Transmits each ready message `copy_count` times, and returns the number of ready messages.
fn exchange_once(outbound: &mut OutboundSpool, destination: &Fixture, copy_count: usize) -> usize {
    let messages = take_all(outbound);
    for _ in 0..copy_count {
        outbound.apply_acks(&route_to("bob"), &receive_messages(destination, &messages));
    }
    messages.len()
}

#[test]
fn remote_message_is_delivered_once_after_its_last_chunk() {
    let ((source, destination), bytes) = (create_root_pair(), generate_large_bytes());
    send_file(&source, &bytes).unwrap();
    let mut outbound = source.post.create_outbound_spool();
    // The request for the first chunk, then a lost, a duplicated and a plain transmission.
    for copy_count in [1, 0, 2, 1] {
        assert_eq!(exchange_once(&mut outbound, &destination, copy_count), 1);
        assert_eq!(destination.read_texts("bob", Inbox), NONE);
        source.advance_clock(Duration::from_secs(30));
    }
    // A restarted sender resumes at the last chunk.
    let mut outbound = source.post.create_outbound_spool();
    assert_eq!([1, 2, 1].map(|count| exchange_once(&mut outbound, &destination, count)), [1, 1, 0]);
    assert!(read_inbox(&destination, "bob") == [bytes]);
    assert_eq!(source.read_texts("ann", Sent), ["file"]);
}

#[test]
fn interrupted_remote_delivery_has_its_bytes() {
    let (source, _) = create_root_pair();
    send_file(&source, BYTES).unwrap();
    let mut outbound = source.post.create_outbound_spool();
    exchange_once(&mut outbound, &create_root_pair().1, 1);
    let messages = take_all(&mut outbound);
    for is_killed in [true, false] {
        for failing_index in 0.. {
            let (_, destination) = create_root_pair();
            let inject_error = move |index, _: &str| {
                (index == failing_index || is_killed && index > failing_index)
                    .then_some(ErrorKind::StorageFull)
            };
            let receive = || receive_messages(&destination, &messages);
            let (acks, calls) = destination.trace_calls(inject_error, receive);
            assert!(read_inbox(&destination, "bob").len() >= acks.len());
            destination.advance_clock(2 * HOUR);
            destination.post.prune_attachments(false).unwrap();
            assert_eq!(receive()[0].rejection_reason, None);
            assert_eq!(read_inbox(&destination, "bob"), [BYTES]);
            if calls.len() <= failing_index {
                break;
            }
        }
    }
}

#[test]
fn remote_message_with_a_missing_or_corrupt_blob_is_rejected() {
    for (replacement, expected) in [(None, "is not in the root"), (Some("1234567"), "SHA-256")] {
        let (source, destination) = create_root_pair();
        send_file(&source, BYTES).unwrap();
        let blob = source.root().join(".attachments").join(&source.list_names(".attachments")[0]);
        fs::remove_file(&blob).unwrap();
        replacement.into_iter().for_each(|text| fs::write(&blob, text).unwrap());
        let mut outbound = source.post.create_outbound_spool();
        while exchange_once(&mut outbound, &destination, 1) > 0 {}
        assert_eq!(source.read_texts("ann", Failed), ["file"]);
        assert!(source.read_messages("ann", Inbox)[0].content().to_json().contains(expected));
        assert_eq!(destination.read_texts("bob", Inbox), NONE);
        assert_eq!(destination.list_names(".attachments"), NONE);
    }
}

#[test]
fn request_outside_the_message_gets_no_chunk_and_settles_nothing() {
    let (source, _) = create_root_pair();
    send_file(&source, BYTES).unwrap();
    let mut outbound = source.post.create_outbound_spool();
    let delivery_id = take_all(&mut outbound)[0].delivery_id;
    let chunk_request = Some(ChunkRequest { index: 1, offset: u64::MAX });
    let acks = [DeliveryAck { delivery_id, rejection_reason: None, chunk_request }];
    outbound.apply_acks(&route_to("bob"), &acks);
    assert!(take_all(&mut outbound)[0].chunk.is_none());
    outbound.apply_acks(&route_to("bob"), &acks);
    assert!(take_all(&mut outbound).is_empty());
    assert_eq!(source.read_texts("ann", Outbox), ["file"]);
}
