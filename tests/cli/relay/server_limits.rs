//! Servers and accounts that limit streams and consumers.

use async_nats::ConnectOptions;

use super::node::{Node, format_url_setting};
use super::server::Server;
use crate::support::wait_until;

fn start_with_account_limits(limits: &str) -> Server {
    let account = format!("jetstream: {{ {limits} }}, users: [{{ user: team, password: s3cret }}]");
    Server::start(&format!("accounts {{ TEAM: {{ {account} }} }}\nno_auth_user: team"))
}

#[test]
#[ignore = "needs nats-server"]
fn stream_sets_max_bytes_when_account_requires_it() {
    for (limits, setting, expected) in [
        ("max_file: 100MB", "", 64 << 20),
        ("max_file: 2GB, disk_max_stream_bytes: 40MB", "", 32 << 20),
        ("max_file: 100MB", "max_bytes = 5000000", 5_000_000),
    ] {
        let server = start_with_account_limits(&format!("max_bytes_required: true, {limits}"));
        let (local, remote) = Node::pair(&format!("{}\n{setting}", format_url_setting([&server])));
        let _relays = [local.start_connected_relay(), remote.start_connected_relay()];
        local.send("ann", "bob", "hello");
        assert_eq!(remote.receive("bob")["content"]["text"], "hello");
        assert_eq!(server.fetch_stream_info(ConnectOptions::new()).config.max_bytes, expected);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn stream_sets_consumer_limit() {
    let server = Server::start("");
    let node = Node::new(&["ann"], &["bob"], &format_url_setting([&server]));
    let _relay = node.start_connected_relay();
    assert_eq!(server.fetch_stream_info(ConnectOptions::new()).config.max_consumers, 1_000_000);
}

#[test]
#[ignore = "needs nats-server"]
fn status_reports_agent_without_consumer() {
    let server = start_with_account_limits("max_consumers: 1");
    let node = Node::new(&["ann"], &["bob"], &format_url_setting([&server]));
    let _relay = node.start_connected_relay();
    node.run_line("init cy").assert_ok();
    wait_until("the relay is degraded", || node.relay_status()["relay"] == "degraded");
    node.run_line("status")
        .assert_stdout_has("relay: degraded (cannot pull messages for cy")
        .assert_stdout_has("consumers limit");
}

#[test]
#[ignore = "needs nats-server"]
fn attachment_chunks_fit_a_small_max_payload() {
    let server = Server::start("max_payload: 64KB");
    let (local, remote) = Node::pair(&format_url_setting([&server]));
    let _relays = [local.start_connected_relay(), remote.start_connected_relay()];
    let numbers: String = (0..50_000).map(|number| format!("{number}\n")).collect();
    let files = [("numbers", numbers.as_str()), ("empty", ""), ("short", "x")];
    files.iter().for_each(|(name, text)| drop(local.write(name, text)));
    let line = "send --as ann --to bob --attach numbers --attach empty --attach short";
    local.run_line(line).assert_ok();
    let id = remote.receive("bob")["id"].take();
    remote.run(&["show", id.as_str().unwrap(), "--save", "."]).assert_ok();
    for (name, text) in files {
        assert!(std::fs::read_to_string(remote.directory().join(name)).unwrap() == text, "{name}");
    }
}
