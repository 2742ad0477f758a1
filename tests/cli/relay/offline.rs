//! Relay behavior without a server.

use std::net::TcpListener;

use serde_json::json;

use super::node::Node;
use crate::support::{TestEnv, envelope, wait_until};

fn create_node(settings: &str) -> Node {
    Node::new(&["ann", "cy"], &["bob"], settings)
}

#[test]
fn send_queues_remote_message_in_outbox() {
    let node = create_node("");
    let sent = node
        .run_line("send --as ann --to BOB --key k --json hello")
        .assert_ok()
        .assert_stderr_has("queued for bob");
    assert_eq!(sent.records()[0]["status"], "queued");
    let resent = node.run_line("send --as ann --to bob --key k --json hello").assert_ok();
    assert_eq!(resent.records()[0]["repeated"], true);
    node.write_aged_root_file("ann/outbox/x.json", envelope(1, "by hand").to_string());
    let queued_names = node.list_names("ann/outbox");
    assert_eq!(queued_names.len(), 2);

    for line in ["route", "poll --as cy", "poll --as ann --archive"] {
        let run = node.run_line(line).assert_ok();
        assert_eq!((&*run.stdout, &*run.stderr), ("", ""), "{line}");
    }
    assert_eq!(node.list_names("ann/outbox"), queued_names);
    assert!(!node.path("bob").exists());
}

#[test]
fn broadcast_includes_remote_agents() {
    let node = create_node("");
    node.run_line("send --as ann --to all --create hello").assert_ok();
    node.write_aged_root_file("ann/outbox/note.txt", "@ann → @ALL: by hand");
    assert_eq!(node.poll_texts("cy"), ["by hand", "hello"]);
    assert_eq!(node.relay_status()["waiting"]["bob"]["count"], 2);
    assert!(!node.path("bob").exists());
}

#[test]
fn remote_agent_has_no_local_mailbox() {
    let node = create_node("");
    for line in ["init bob", "poll --as bob", "send --as bob --to ann --create hello"] {
        node.run_line(line).assert_exit(2).assert_stderr_has("bob is a remote agent");
    }
    node.run_line("send --as ann --to bbo hello")
        .assert_exit(3)
        .assert_stderr_has("did you mean bob?");
}

#[test]
fn remote_name_cannot_shadow_mailbox_or_group() {
    Node::new(&["ann"], &["ANN"], "")
        .run_line("status")
        .assert_exit(2)
        .assert_stderr_has("has a mailbox here");
    Node::new(&["ann"], &["all"], "")
        .run_line("status")
        .assert_exit(2)
        .assert_stderr_has("is a group");
}

#[test]
fn status_summarizes_relay_backlog() {
    let node = create_node("");
    node.write_aged_root_file("ann/outbox/x.json", envelope(1, "hello").to_string());
    let run = node
        .run_line("status")
        .assert_ok()
        .assert_stdout_has("relay: not running; 1 waiting for bob");
    assert_eq!(run.assert_stdout_has("fix: agentpost relay").stdout.matches("fix:").count(), 1);
    assert!(
        !TestEnv::with_agents(&["ann"]).run_line("status").assert_ok().stdout.contains("relay")
    );
}

#[test]
fn relay_rejects_invalid_config_before_connecting() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let url = format!("url = 'nats://{address}'");
    for (settings, reason) in [
        (String::new(), "needs a [relay] table with a url"),
        ("url = 'nats://mail.invalid:4222'".to_owned(), "allow_plaintext = true"),
        (format!("url = 'nats://ann:s3cret@{address}'"), "must not contain credentials"),
        (format!("url = 'http://{address}'"), "must be nats://"),
        (format!("{url}\npassword = 's3cret'"), "unknown field `password`"),
        (format!("{url}\ntoken_file = 'missing'"), "cannot read"),
        (format!("{url}\ncert_file = 'config.toml'"), "must be set together"),
        (format!("{url}\ncreds_file = 'config.toml'"), "not in the form of a .creds file"),
    ] {
        let node = create_node(&settings);
        let run = node.run_line("relay").assert_exit(2).assert_stderr_has(reason);
        assert!(!run.stderr.contains("s3cret"), "{run}");
        assert!(!node.path(".relay").exists(), "{settings}");
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "a connection was tried");
}

#[test]
fn relay_is_singleton_and_reconnects_until_terminated() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let node = create_node(&format!("url = 'nats://{}'", listener.local_addr().unwrap()));
    let mut relay = node.start_relay();
    listener.set_nonblocking(true).unwrap();
    for _ in 0..3 {
        wait_until("the relay tries again", || listener.accept().is_ok());
    }
    assert_eq!(node.relay_status()["relay"], "disconnected");
    node.run_line("relay").assert_exit(5).assert_stderr_has("a relay is already running");

    assert_eq!(relay.terminate(), Some(0));
    assert_eq!(
        node.relay_status(),
        json!({ "relay": "stopped", "remote": ["bob"], "waiting": {} })
    );
}

#[test]
fn keyed_resend_after_remote_ack_is_idempotent() {
    let env = TestEnv::with_agents(&["ann"]);
    env.write_root_file("config.toml", "[relay]\nurl = 'nats://127.0.0.1:4222'\nremote = ['bob']");
    let id = env.run_line("send --as ann --to bob hi --key k").assert_ok().stdout;
    // Simulates the relay receiving an acknowledgement.
    std::fs::rename(env.path("ann/outbox"), env.path("ann/sent")).unwrap();
    assert_eq!(env.run_line("send --as ann --to bob hi --key k").assert_ok().stdout, id);
    assert!(env.list_names("ann/outbox").is_empty());
}

#[test]
fn relay_exits_when_its_root_has_moved() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let env = TestEnv::with_agents(&["ann"]);
    let url = format!("nats://{}", listener.local_addr().unwrap());
    env.write_root_file("config.toml", format!("[relay]\nurl = '{url}'\nremote = ['bob']"));
    let mut relay = crate::background::BackgroundProcess::start(env.command_from_line("relay"));
    let _connection = listener.accept().unwrap();
    std::fs::rename(env.path(""), env.directory().join("moved")).unwrap();
    assert_eq!(relay.wait_for_exit(), Some(3));
}
