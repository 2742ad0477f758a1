//! Message delivery between two roots.

use std::fs;

use agentpost::message::MAX_MESSAGE_BYTES;

use super::node::{Node, format_url_setting};
use super::server::{MAX_PAYLOAD_SETTING, Server, block_on};
use crate::background::BackgroundProcess;
use crate::support::{RunOutput, envelope, wait_until};

#[test]
#[ignore = "needs nats-server"]
fn relay_delivers_request_ack_and_reply() {
    let server = Server::start(MAX_PAYLOAD_SETTING);
    let (local, remote) = Node::pair(&format_url_setting([&server]));
    let _relays = [local.start_connected_relay(), remote.start_connected_relay()];

    let send_request = ["send", "--as", "ann", "--to", "bob", "--ack", "--wait", "Ready?"];
    let requester = local.command(&send_request).spawn().unwrap();
    let question = remote.receive("bob");
    let id = question["id"].as_str().unwrap();
    remote
        .run(&["reply", "--as", "bob", id, "Ready."])
        .assert_ok()
        .assert_stderr_has("queued for ann");
    RunOutput::wait_for(requester).assert_ok().assert_stdout_has("@bob → @ann: Ready.");

    let ack = local.receive("ann");
    assert_eq!((&ack["type"], &ack["in_reply_to"]), (&"ack".into(), &id.into()));
    local.wait_until_sent("ann");
    assert_eq!(local.count_files("ann/sent"), 1);
}

#[test]
#[ignore = "needs nats-server"]
fn relay_preserves_priority_expiry_and_broadcast() {
    let server = Server::start(MAX_PAYLOAD_SETTING);
    let (local, remote) = Node::pair(&format_url_setting([&server]));
    let expired = local.run_line("send --as ann --to bob --ttl 1ms late").assert_ok().stdout;
    local.run_line("send --as ann --to all everyone").assert_ok();
    local.run_line("send --as ann --to bob --priority urgent urgent").assert_ok();
    local.write_aged_root_file("ann/outbox/note.txt", "@ann → @bob [NOTE]-: by hand");
    let _relays = [local.start_connected_relay(), remote.start_connected_relay()];
    wait_until("all messages arrive", || remote.count_files("bob/inbox") == 4);

    assert_eq!(remote.poll_texts("bob"), ["urgent", "everyone", "by hand"]);
    remote.run_line("poll --as bob --archive").assert_ok();
    let notification = local.receive("ann");
    assert_eq!(notification["content"]["error_code"], "EXPIRED");
    assert_eq!(notification["in_reply_to"], expired.trim());
}

#[test]
#[ignore = "needs nats-server"]
fn relay_waits_for_new_mailbox_and_rejects_removed_one() {
    let server = Server::start(MAX_PAYLOAD_SETTING);
    let local = Node::new(&["ann"], &["bob", "dee"], &format_url_setting([&server]));
    let remote = Node::new(&["bob"], &["ann"], &format_url_setting([&server]));
    let _relays = [local.start_connected_relay(), remote.start_connected_relay()];

    local.send("ann", "dee", "early");
    remote.run_line("init dee").assert_ok();
    assert_eq!(remote.receive("dee")["content"]["text"], "early");
    local.wait_until_sent("ann");

    fs::remove_dir_all(remote.path("dee")).unwrap();
    local
        .run_line("send --as ann --to dee --wait late")
        .assert_exit(1)
        .assert_stdout_has("no agent named dee");
    assert!(!remote.path("dee").exists());
}

#[test]
#[ignore = "needs nats-server"]
fn relay_reloads_config_and_survives_invalid_config() {
    let server = Server::start(MAX_PAYLOAD_SETTING);
    let local = Node::new(&["ann"], &[], &format_url_setting([&server]));
    let remote = Node::new(&["bob"], &["ann"], &format_url_setting([&server]));
    let [relay, _remote_relay] = [local.start_connected_relay(), remote.start_connected_relay()];

    let config = fs::read_to_string(local.path("config.toml")).unwrap();
    local.write_root_file("config.toml", config.replace("[]", "["));
    relay.wait_for_stderr("keeping the old settings");
    local.write_root_file("config.toml", config.replace("[]", "['bob']"));
    local.send("ann", "bob", "hello");
    assert_eq!(remote.receive("bob")["content"]["text"], "hello");
}

#[test]
#[ignore = "needs nats-server"]
fn relay_does_not_accumulate_copies_for_offline_agent() {
    let server = Server::start(MAX_PAYLOAD_SETTING);
    let (local, remote) = Node::pair(&format_url_setting([&server]));
    let relay = BackgroundProcess::start(local.command(&["relay", "--verbose"]));
    local.send("ann", "bob", "hello");
    for count in 1..=3 {
        wait_until("the message is republished", || {
            relay.output().matches("publishing").count() >= count
        });
    }
    // The server handles one connection's messages in order, so this one comes after the third.
    local.send("ann", "bob", "last");
    wait_until("the last message is stored", || read_stream_payloads(&server).contains("last"));
    assert_eq!(read_stream_payloads(&server).matches("hello").count(), 2);
    assert!(relay.output().contains("no ack from bob to ann"));

    let _remote_relay = remote.start_connected_relay();
    local.wait_until_sent("ann");
    assert_eq!(remote.poll_texts("bob"), ["hello", "last"]);
}

/// Concatenates all payloads of a stream from which no message has been consumed.
fn read_stream_payloads(server: &Server) -> String {
    block_on(async {
        let client = async_nats::connect(server.url()).await.unwrap();
        let stream = async_nats::jetstream::new(client).get_stream("agentpost").await.unwrap();
        let mut texts = String::new();
        for sequence in 1..=stream.cached_info().state.last_sequence {
            let message = stream.get_raw_message(sequence).await.unwrap();
            texts += str::from_utf8(&message.payload).unwrap();
        }
        texts
    })
}

#[test]
#[ignore = "needs nats-server"]
fn relay_delivers_max_size_message_or_reports_max_payload() {
    let padding = MAX_MESSAGE_BYTES - envelope(1, "").to_string().len();
    let message = envelope(1, &"x".repeat(padding)).to_string();

    let server = Server::start(MAX_PAYLOAD_SETTING);
    let (local, remote) = Node::pair(&format_url_setting([&server]));
    let relays = [local.start_connected_relay(), remote.start_connected_relay()];
    // Exceeds both the pull batch size and the send window.
    for copy in 0..10 {
        local.write_root_file(&format!("ann/outbox/{copy}.json"), &message);
    }
    local.wait_until_sent("ann");
    assert_eq!(remote.count_files("bob/inbox"), 10);
    let file = remote.path("bob/inbox").join(&remote.list_names("bob/inbox")[0]);
    assert!(fs::read_to_string(file).unwrap() == message);
    assert!(relays.iter().all(|relay| !relay.output().contains("WARN")));

    let small = Server::start("");
    let (local, _) = Node::pair(&format_url_setting([&small]));
    let relay = local.start_connected_relay();
    relay.wait_for_stderr("max_payload: 2MB");
    local.write_root_file("ann/outbox/large.json", &message);
    assert!(local.receive("ann")["content"]["message"].as_str().unwrap().contains("max_payload"));
}

#[test]
#[ignore = "needs nats-server"]
fn relay_recreates_deleted_stream() {
    let server = Server::start(MAX_PAYLOAD_SETTING);
    let (local, remote) = Node::pair(&format_url_setting([&server]));
    let _relays = [local.start_connected_relay(), remote.start_connected_relay()];
    block_on(async {
        let client = async_nats::connect(server.url()).await.unwrap();
        async_nats::jetstream::new(client).delete_stream("agentpost").await.unwrap();
    });
    local.send("ann", "bob", "hello");
    local.wait_until_sent("ann");
    assert_eq!(remote.poll_texts("bob"), ["hello"]);
}
