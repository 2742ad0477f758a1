//! Messaging between two roots, over a simulated transport that loses, duplicates and forges.

use std::fs;
use std::io::ErrorKind;
use std::time::Duration;

use super::fixture::{Fixture, HOUR, MOVE, NONE, external_json, options_to, parse_name};
use crate::format::Format;
use crate::post::remote::{DeliveryAck, OutboundSpool, RelayMessage, Route};
use crate::post::{Post, SendOptions};
use crate::store::{Root, State};

/// A root without the mailbox of `remote`, and with additional `config`.
fn create_root(remote: &str, config: &str) -> Fixture {
    let mut fixture = Fixture::new();
    fs::remove_dir_all(fixture.root().join(remote)).unwrap();
    write_config(&mut fixture, &format!("{config}\n[relay]\nremote = [{remote:?}, 'dee']"));
    fixture
}

fn write_config(fixture: &mut Fixture, config: &str) {
    fixture.write("config.toml", config);
    let clock = fixture.post.clone();
    let post = Post::new(Root::open(fixture.root()).unwrap()).unwrap();
    fixture.post = post.with_clock(move || clock.now());
}

/// The root of ann, and that of bob.
pub fn create_root_pair() -> (Fixture, Fixture) {
    (create_root("bob", ""), create_root("ann", ""))
}

pub fn route_to(recipient: &str) -> Route {
    Route { sender: parse_name("ann"), recipient: parse_name(recipient) }
}

/// Returns every message that can be transmitted now.
pub fn take_all(outbound: &mut OutboundSpool) -> Vec<RelayMessage> {
    assert!(outbound.scan().unwrap().is_empty());
    std::iter::repeat_with(|| outbound.take_batch())
        .take_while(|batch| !batch.is_empty())
        .flatten()
        .collect()
}

/// Receives `messages` with a new spool, as after a restart of the relay.
pub fn receive_messages(destination: &Fixture, messages: &[RelayMessage]) -> Vec<DeliveryAck> {
    destination.post.create_inbound_spool().receive(messages).0.into_iter().flatten().collect()
}

fn send_and_take(source: &Fixture, texts: &[&str]) -> Vec<RelayMessage> {
    source.try_send(texts, &options_to("bob")).unwrap();
    take_all(&mut source.post.create_outbound_spool())
}

#[test]
fn message_stays_in_the_outbox_and_is_retransmitted_until_acked() {
    let (source, destination) = create_root_pair();
    let (mut outbound, mut acks) = (source.post.create_outbound_spool(), Vec::new());
    source.send("hello");
    for _ in 0..3 {
        let messages = take_all(&mut outbound);
        acks.push(receive_messages(&destination, &messages).remove(0));
        assert!(take_all(&mut outbound).is_empty());
        assert_eq!(source.read_texts("ann", State::Outbox), ["hello"]);
        source.advance_clock(Duration::from_secs(30));
    }
    assert_eq!(destination.read_texts("bob", State::Inbox), ["hello"]);

    outbound.apply_acks(&route_to("dee"), &acks);
    assert_eq!(
        source.read_texts("ann", State::Sent),
        NONE,
        "an ack on another route must be ignored"
    );
    outbound.apply_acks(&route_to("bob"), &acks);
    assert_eq!(source.read_texts("ann", State::Sent), ["hello"]);
    assert!(take_all(&mut outbound).is_empty());
}

#[test]
fn ack_is_applied_to_a_message_queued_for_retransmission() {
    let (source, destination) = create_root_pair();
    let mut outbound = source.post.create_outbound_spool();
    source.send("hello");
    let acks = receive_messages(&destination, &take_all(&mut outbound));
    outbound.requeue_unacked();
    outbound.apply_acks(&route_to("bob"), &acks);
    assert_eq!(source.read_texts("ann", State::Sent), ["hello"]);
    assert!(take_all(&mut outbound).is_empty());
}

#[test]
fn duplicate_is_dropped_long_after_the_first_copy_was_deleted() {
    let (source, destination) = create_root_pair();
    let old = send_and_take(&source, &["old"]);
    receive_messages(&destination, &old);
    destination.consume();
    for fixture in [&source, &destination] {
        fixture.advance_clock(1000 * HOUR);
    }
    assert_eq!(destination.prune(0, Some(HOUR)).unwrap().deleted, 1);
    receive_messages(&destination, &send_and_take(&source, &["new"; 1000]));

    assert_eq!(receive_messages(&destination, &old)[0].rejection_reason, None);
    assert_eq!(destination.read_texts("bob", State::Inbox), ["new"; 1000]);
}

#[test]
fn files_that_share_an_id_and_a_name_are_all_delivered() {
    let (source, destination) = create_root_pair();
    let mut outbound = source.post.create_outbound_spool();
    for text in ["first", "second", "second"] {
        source.write("ann/outbox/x.json", &external_json(1, "bob", text));
        receive_messages(&destination, &take_all(&mut outbound));
    }
    // A restart must give each the same delivery id.
    receive_messages(&destination, &take_all(&mut source.post.create_outbound_spool()));
    assert_eq!(destination.read_texts("bob", State::Inbox), ["first", "second", "second"]);
}

#[test]
fn kill_or_error_at_any_call_of_receive_delivers_exactly_once() {
    let messages = send_and_take(&create_root("bob", ""), &["one", "two"]);
    let reference = create_root("ann", "");
    let (_, calls) = reference.trace_calls(|_, _| None, || receive_messages(&reference, &messages));
    for (step, is_killed) in (0..calls.len()).flat_map(|step| [(step, true), (step, false)]) {
        let destination = create_root("ann", "");
        let mut inbound = destination.post.create_inbound_spool();
        let inject_error = move |call, _: &str| {
            (call == step || is_killed && call > step).then_some(ErrorKind::StorageFull)
        };
        let ((acks, _), _) = destination.trace_calls(inject_error, || inbound.receive(&messages));
        let mut seen = destination.consume();
        assert!(acks.iter().flatten().count() <= seen.len(), "{}", calls[step]);
        if is_killed {
            inbound = destination.post.create_inbound_spool();
        }
        let acks = inbound.receive(&messages).0;
        assert!(acks.iter().all(|ack| ack.as_ref().unwrap().rejection_reason.is_none()));
        seen.extend(destination.consume());
        seen.sort();
        assert_eq!(seen, ["one", "two"], "{}", calls[step]);
    }
}

#[test]
fn kill_loses_no_message_without_noreplace_rename() {
    let messages = send_and_take(&create_root("bob", ""), &["hello"]);
    let fail_rename = |call: &str| call.starts_with(MOVE).then_some(ErrorKind::Unsupported);
    let reference = create_root("ann", "");
    let (_, calls) = reference
        .trace_calls(move |_, call| fail_rename(call), || receive_messages(&reference, &messages));
    for (step, last) in calls.iter().enumerate() {
        let destination = create_root("ann", "");
        let inject_kill = move |count, call: &str| {
            (count >= step).then_some(ErrorKind::Other).or(fail_rename(call))
        };
        destination.trace_calls(inject_kill, || receive_messages(&destination, &messages));
        receive_messages(&destination, &messages);
        assert_ne!(destination.list_names("bob/inbox"), NONE, "{last}");
    }
}

#[test]
fn receive_syncs_the_file_then_the_dedup_log_then_the_inbox() {
    let (source, destination) = create_root_pair();
    let messages = send_and_take(&source, &["hello"]);
    let (_, calls) =
        destination.trace_calls(|_, _| None, || receive_messages(&destination, &messages));
    let steps = [
        "sync .relay/ann/outbox/",
        "write .relay/ann/accepted/",
        "sync .relay/ann/accepted/",
        "move a file to bob/inbox/",
        "sync bob/inbox",
    ];
    let order = steps.map(|step| calls.iter().position(|call| call.starts_with(step)).unwrap());
    assert!(order.is_sorted(), "{calls:#?}");
}

#[test]
fn truncated_dedup_log_record_hides_no_later_record() {
    let (source, destination) = create_root_pair();
    let messages = send_and_take(&source, &["one", "two"]);
    receive_messages(&destination, &messages[..1]);
    let page = destination
        .root()
        .join(".relay/ann/accepted")
        .join(&destination.list_names(".relay/ann/accepted")[0]);
    fs::write(&page, [fs::read(&page).unwrap(), vec![7; 5]].concat()).unwrap();
    for _ in 0..2 {
        receive_messages(&destination, &messages);
    }
    assert_eq!(destination.read_texts("bob", State::Inbox), ["one", "two"]);
}

#[test]
fn rejection_fails_the_message_and_notifies_its_sender() {
    let (source, destination) = create_root_pair();
    let mut outbound = source.post.create_outbound_spool();
    let id = source.send("hello");
    fs::remove_dir_all(destination.root().join("bob")).unwrap();
    let acks = receive_messages(&destination, &take_all(&mut outbound));
    outbound.apply_acks(&route_to("bob"), &acks);
    assert_eq!(source.read_texts("ann", State::Failed), ["hello"]);
    assert_eq!(source.read_messages("ann", State::Inbox)[0].in_reply_to().unwrap(), id);

    destination.post.root().create_mailbox(&parse_name("bob")).unwrap();
    source.retry("ann", &id).unwrap();
    let messages = take_all(&mut outbound);
    assert_eq!(receive_messages(&destination, &messages)[0].rejection_reason, None);
    assert_eq!(destination.read_texts("bob", State::Inbox), ["hello"]);

    fs::remove_dir_all(destination.root().join("bob")).unwrap();
    assert_eq!(
        receive_messages(&destination, &messages)[0].rejection_reason,
        None,
        "it was delivered"
    );
}

#[test]
fn forged_and_malformed_messages_are_rejected() {
    let (source, destination) = create_root_pair();
    let valid = send_and_take(&source, &["hello"]).remove(0);
    let json_from =
        |sender: &str| external_json(1, "bob", "x").replace("\"ann\"", &format!("{sender:?}"));
    for (sender, text, reason) in [
        ("dee", json_from("ann"), "sender is \"ann\""),
        ("cy", json_from("cy"), "does not list cy"),
        ("ann", external_json(1, "../cy", "x"), "recipient is \"../cy\""),
        ("ann", "@ann → @bob: text".to_owned(), "JSON"),
        ("ann", external_json(1, "bob", &"x".repeat(1 << 20)), "1048576"),
    ] {
        let route = Route { sender: parse_name(sender), recipient: parse_name("bob") };
        let message = RelayMessage { route, bytes: text.into_bytes(), ..valid.clone() };
        let rejection_reason =
            receive_messages(&destination, &[message]).remove(0).rejection_reason.unwrap();
        assert!(rejection_reason.replace(',', "").contains(reason), "{rejection_reason}");
    }
    assert_eq!(destination.list_names("bob/inbox"), NONE);
}

#[test]
fn id_cannot_escape_the_inbox_directory() {
    let (source, destination) = create_root_pair();
    let text = external_json(1, "bob", "hello").replace("00000001-", "/../../../");
    source.write("ann/outbox/x.json", &text);
    receive_messages(&destination, &take_all(&mut source.post.create_outbound_spool()));
    assert_eq!(destination.read_texts("bob", State::Inbox), ["hello"]);
}

#[test]
fn formats_and_schemas_of_the_receiving_root_apply() {
    let (source, mut destination) = create_root_pair();
    fs::create_dir(destination.root().join("types")).unwrap();
    destination.write("types/order.json", r#"{"required": ["amount"]}"#);
    write_config(
        &mut destination,
        "schemas = 'types'\nagents.bob.format = 'mailbox'\nrelay.remote = ['ann']",
    );
    source.write("ann/outbox/x.json", &external_json(1, "bob", "x").replacen("text", "order", 1));

    let acks = receive_messages(&destination, &send_and_take(&source, &["hello"]));
    assert!(acks[0].rejection_reason.as_ref().unwrap().contains("amount"));
    let stored = destination.post.poll(&parse_name("bob")).unwrap();
    assert_eq!(stored.iter().map(|stored| stored.format).collect::<Vec<_>>(), [Format::Mailbox]);
}

#[test]
fn offline_agent_fills_only_its_own_window_and_urgent_messages_go_first() {
    let source = create_root("bob", "");
    let mut outbound = source.post.create_outbound_spool();
    source
        .try_send(&["queued"; 1100], &SendOptions { no_sync: true, ..options_to("bob") })
        .unwrap();
    let urgent = external_json(1, "bob", "first").replace("2026-", "2999-").replacen(
        '{',
        r#"{"priority":"urgent","#,
        1,
    );
    source.write("ann/outbox/x.json", &urgent);
    let messages = take_all(&mut outbound);
    assert_eq!((messages.len(), &messages[0].bytes[..]), (1024, urgent.as_bytes()));

    source.try_send(&["hello"], &options_to("dee")).unwrap();
    assert_eq!(take_all(&mut outbound).len(), 1);
    outbound.apply_acks(
        &route_to("bob"),
        &[DeliveryAck {
            delivery_id: messages[0].delivery_id,
            rejection_reason: None,
            chunk_request: None,
        }],
    );
    assert_eq!(take_all(&mut outbound).len(), 1);
}

#[test]
fn acked_messages_are_compacted_one_pack_per_call() {
    let source = create_root("bob", "");
    let mut outbound = source.post.create_outbound_spool();
    source.try_send(&["hello"; 3001], &options_to("bob")).unwrap();
    for _ in 0..3 {
        let build_ack = |message: &RelayMessage| DeliveryAck {
            chunk_request: None,
            delivery_id: message.delivery_id,
            rejection_reason: None,
        };
        let acks: Vec<_> = take_all(&mut outbound).iter().map(build_ack).collect();
        outbound.apply_acks(&route_to("bob"), &acks);
    }
    let step = || {
        (
            source.post.compact_sent_batch(&parse_name("ann")).unwrap(),
            source.list_names("ann/sent").len(),
        )
    };
    assert_eq!([step(), step(), step()], [(true, 2001), (true, 1001), (false, 1001)]);
    assert_eq!(source.read_messages("ann", State::Sent).len(), 3001);
}

#[test]
fn poll_reads_spooled_messages_once_and_again_when_their_recipient_becomes_local() {
    let mut source = create_root("bob", "");
    source.try_send(&["hello"; 100], &options_to("bob")).unwrap();
    let poll = || source.post.poll(&parse_name("cy"));
    poll().unwrap();
    let (_, calls) = source.trace_calls(|_, _| None, poll);
    assert!(!calls.contains(&"read ann/outbox".to_owned()), "{calls:#?}");

    write_config(&mut source, "relay.remote = ['dee']");
    source.post.root().create_mailbox(&parse_name("bob")).unwrap();
    assert_eq!(source.post.poll(&parse_name("bob")).unwrap().len(), 100);
}
