//! The order of the filesystem calls of each write operation, on which crash safety depends.
//!
//! A changed snapshot is a change to the protocol in `docs/storage.md`.

use std::fs;

use regex::Regex;

use super::fixture::{Fixture, HOUR, external_json, keyed_options_to, options_to, parse_name};
use crate::post::remote::Route;
use crate::post::{ImportOptions, Post, SendOptions, Tenure};
use crate::store::Root;

const READ_OPERATIONS: [&str; 4] = ["list ", "open ", "read ", "stat "];
/// Patterns for the random and time-dependent parts of a path, with their placeholders.
const PLACEHOLDERS: [(&str, &str); 8] = [
    (r"[0-9]{14}_[0-9a-f-]{36}", "MESSAGE"),
    (r"[0-9a-f]{32}\.tmp", "RANDOM.tmp"),
    (r"outbox/[0-9a-f.-]{32,}\+", "outbox/DELIVERY+"),
    (r"[0-9a-f]+\.result", "FINGERPRINT.result"),
    (r"accepted/[0-9]+", "accepted/PERIOD"),
    (r"\b[0-9]{13,20}\b", "TIME"),
    (r"\b[0-9a-f]{8}\b", "TOKEN"),
    (r"^move a file to", "move to"),
];

/// Runs `operation`, and compares its calls other than reads with the snapshot `snapshot_name`.
fn assert_calls<T>(fixture: &Fixture, snapshot_name: &str, operation: impl FnOnce() -> T) -> T {
    let (result, mut calls) = fixture.trace_calls(|_, _| None, operation);
    calls.retain(|call| !READ_OPERATIONS.iter().any(|read| call.starts_with(read)));
    for (pattern, placeholder) in PLACEHOLDERS {
        let pattern = Regex::new(pattern).unwrap();
        for call in &mut calls {
            *call = pattern.replace_all(call, placeholder).into_owned();
        }
    }
    insta::with_settings!({ snapshot_path => "snapshots/syscall_order", prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(snapshot_name, calls.join("\n"));
    });
    result
}

fn create_relay_fixture(remote_agent: &str) -> Fixture {
    let mut fixture = Fixture::new();
    fs::remove_dir_all(fixture.root().join(remote_agent)).unwrap();
    fixture.write("config.toml", &format!("[relay]\nremote = [{remote_agent:?}]"));
    fixture.post = Post::new(Root::open(fixture.root()).unwrap()).unwrap();
    fixture
}

#[test]
fn send_keeps_call_order() {
    let fixture = Fixture::new();
    assert_calls(&fixture, "first_send", || fixture.send("one"));
    assert_calls(&fixture, "send", || fixture.send("two"));
    let options =
        SendOptions { to: vec![parse_name("bob"), parse_name("cy")], ..options_to("bob") };
    assert_calls(&fixture, "batch", || fixture.try_send(&["a", "b"], &options).unwrap());
    for snapshot_name in ["keyed_send", "keyed_repeat"] {
        assert_calls(&fixture, snapshot_name, || {
            fixture.try_send(&["c"], &keyed_options_to("bob")).unwrap()
        });
    }
}

#[test]
fn route_keeps_call_order() {
    let fixture = Fixture::new();
    for (snapshot_name, recipient) in [("route", "bob"), ("route_broadcast", "ALL")] {
        fixture.write("ann/outbox/x.json", &external_json(1, recipient, "job"));
        assert_calls(&fixture, snapshot_name, || fixture.route());
    }
}

#[test]
fn claim_keeps_call_order() {
    let fixture = Fixture::new();
    let id = fixture.send("job");
    assert_calls(&fixture, "claim", || drop(fixture.claim()));
    assert_calls(&fixture, "renew", || fixture.post.renew(&parse_name("bob"), &id, HOUR).unwrap());
    assert_calls(&fixture, "retry", || fixture.retry("bob", &id).unwrap());
    assert_calls(&fixture, "release", || {
        let mut consumer = fixture.open_consumer("bob", Tenure::Process).unwrap();
        let claimed = consumer.take().unwrap().unwrap();
        consumer.release(&claimed).unwrap();
    });
    assert_calls(&fixture, "consume", || fixture.consume());
}

#[test]
fn finalization_keeps_call_order() {
    let fixture = Fixture::new();
    let ids = [fixture.send("a"), fixture.send_with_ack("b"), fixture.send("c")];
    assert_calls(&fixture, "archive", || fixture.archive(&ids[0]).unwrap());
    assert_calls(&fixture, "archive_with_ack", || fixture.archive(&ids[1]).unwrap());
    assert_calls(&fixture, "fail", || fixture.fail(&ids[2]).unwrap());
    assert_calls(&fixture, "retry_failed", || fixture.retry("bob", &ids[2]).unwrap());
}

#[test]
fn done_keeps_call_order() {
    let fixture = Fixture::with_queue();
    let handle = fixture.assign_and_claim("T-1");
    for snapshot_name in ["done", "done_repeat"] {
        assert_calls(&fixture, snapshot_name, || fixture.finish_task(&handle).unwrap());
    }
}

#[test]
fn cancel_keeps_call_order() {
    let fixture = Fixture::with_queue();
    fixture.assign_and_claim("T-1");
    fixture.assign("T-2", &[]);
    assert_calls(&fixture, "cancel_claimed", || fixture.cancel_task("T-1").unwrap());
    assert_calls(&fixture, "cancel_pending", || fixture.cancel_task("T-2").unwrap());
}

#[test]
fn deferred_delivery_keeps_call_order() {
    let fixture = Fixture::with_queue();
    let handle = fixture.assign_and_claim("T-1");
    let options = fixture.build_delayed_options(HOUR);
    assert_calls(&fixture, "send_delayed", || fixture.try_assign("T-2", &[], &options).unwrap());
    assert_calls(&fixture, "send_dependent", || fixture.assign("T-3", &["T-1"]));
    fixture.finish_task(&handle).unwrap();
    fixture.advance_clock(2 * HOUR);
    assert_calls(&fixture, "release_deferred", || fixture.poll_task_ids());
}

#[test]
fn packing_keeps_call_order() {
    let fixture = Fixture::new();
    // First, since its arrival time is its ctime, which can lag behind the clock.
    fixture.write("bob/archive/x.json", &external_json(1, "bob", "foreign"));
    let id = fixture.send("old");
    fixture.consume();
    fixture.advance_clock(2 * HOUR);
    fixture.send("new");
    fixture.consume();
    assert_calls(&fixture, "pack", || fixture.prune(0, None).unwrap());
    assert_calls(&fixture, "retry_from_pack", || fixture.retry("bob", &id).unwrap());
    fixture.write("bob/archive/y.json", &external_json(2, "bob", "unpacked"));
    assert_calls(&fixture, "prune", || fixture.prune(0, Some(HOUR)).unwrap());
}

#[test]
fn import_keeps_call_order() {
    let fixture = Fixture::new();
    let states = ["bob/inbox", "bob/archive", "bob/failed", "ann/sent"];
    let write_source = |(number, directory): (u32, &str)| {
        let path = fixture.temp_directory.path().join("old").join(directory).join("x.json");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::create_dir_all(path.parent().unwrap().with_file_name("inbox")).unwrap();
        fs::write(&path, external_json(number, "bob", directory)).unwrap();
        path
    };
    let files: Vec<_> = (1..).zip(states).map(write_source).collect();
    let import = || fixture.post.import(&files, &ImportOptions::default(), |_| ()).unwrap();
    assert_calls(&fixture, "import", import);
}

#[test]
fn relay_keeps_call_order() {
    let (source, destination) = (create_relay_fixture("bob"), create_relay_fixture("ann"));
    assert_calls(&source, "remote_send", || source.send("hello"));
    let mut outbound = source.post.create_outbound_spool();
    outbound.scan().unwrap();
    let messages = outbound.take_batch();
    let mut inbound = destination.post.create_inbound_spool();
    let (acks, _) = assert_calls(&destination, "relay_receive", || inbound.receive(&messages));
    let acks: Vec<_> = acks.into_iter().flatten().collect();
    let route = Route { sender: parse_name("ann"), recipient: parse_name("bob") };
    assert_calls(&source, "relay_settle", || outbound.apply_acks(&route, &acks));
}
