//! TLS, credentials, and the permissions documented in `docs/relay.md`.

use std::process::Command;

use async_nats::ConnectOptions;
use async_nats::jetstream::message::PublishMessage;

use super::node::{Node, format_url_setting};
use super::server::{Server, block_on};
use crate::background::BackgroundProcess;
use crate::support::{TestEnv, envelope, extract_code_blocks, wait_until};

const MANUAL: &str = include_str!("../../../docs/relay.md");
const NORTH_PASSWORD: &str = "north-s3cret";
const SOUTH_PASSWORD: &str = "south-s3cret";

/// A server with the documented configuration: user north hosts ann, and user south hosts bob.
struct SecureServer {
    server: Server,
    certificates: TestEnv,
}

impl SecureServer {
    fn start() -> Self {
        Self::start_with(extract_code_blocks(MANUAL, "nats")[0], [NORTH_PASSWORD, SOUTH_PASSWORD])
    }

    fn start_with(block: &str, [north, south]: [&str; 2]) -> Self {
        let certificates = create_certificates();
        let settings = block.replace("/etc/nats", certificates.directory().to_str().unwrap());
        let environment = vec![
            ("NORTH_PASSWORD", format!("{north:?}")),
            ("SOUTH_PASSWORD", format!("{south:?}")),
        ];
        Self { server: Server::start_with_environment(&settings, environment), certificates }
    }

    fn create_node(&self, local: &str, remote: &[&str], user: &str, password: &str) -> Node {
        let (url, ca) =
            (format_url_setting([&self.server]), self.certificates.directory().join("ca.pem"));
        let settings =
            format!("{url}\nca_file = {ca:?}\nuser = {user:?}\npassword_file = 'password'");
        let node = Node::new(&[local], remote, &settings.replace("nats://", "tls://"));
        node.write_root_file("password", format!("{password}\n"));
        node
    }

    /// Publishes with the credentials of user north.
    fn publish(&self, subject: &'static str, message: PublishMessage) {
        let options = ConnectOptions::with_user_and_password("north".into(), NORTH_PASSWORD.into())
            .custom_inbox_prefix("_INBOX.north")
            .add_root_certificates(self.certificates.directory().join("ca.pem"));
        block_on(async {
            let client = options.connect(self.server.url()).await.unwrap();
            let jetstream = async_nats::jetstream::new(client);
            jetstream.send_publish(subject, message).await.unwrap().await.unwrap();
        });
    }
}

/// `ca.pem`, and `server.pem` with `server.key` for 127.0.0.1.
fn create_certificates() -> TestEnv {
    let directory = TestEnv::empty();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let authority = "-subj /CN=authority -keyout ca.key -out ca.pem";
    let server = "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    for subject in [authority, server] {
        let mut openssl = Command::new("openssl");
        openssl.args(request.split(' ')).args(subject.split_whitespace());
        let output = openssl.current_dir(directory.directory()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }
    directory
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn documented_permissions_allow_delivery_and_reject_forged_sender() {
    let secure = SecureServer::start();
    let north = secure.create_node("ann", &["bob"], "north", NORTH_PASSWORD);
    let south = secure.create_node("bob", &["ann", "cy"], "south", SOUTH_PASSWORD);
    let relays = [north.start_connected_relay(), south.start_connected_relay()];
    north.send("ann", "bob", "genuine");
    north.wait_until_sent("ann");
    assert!(relays.iter().all(|relay| !relay.output().contains("WARN")));

    // User north may neither publish as cy nor consume cy's messages.
    let forger = secure.create_node("cy", &["bob"], "north", NORTH_PASSWORD);
    forger.send("cy", "bob", "forged");
    let forger_relay = forger.start_relay();
    forger_relay.wait_for_stderr("Permissions Violation for Publish to \"agentpost.bob.cy.mail\"");
    forger_relay.wait_for_stderr("cannot pull messages for cy");
    wait_until("the relay is degraded", || forger.relay_status()["relay"] == "degraded");

    // A payload with sender cy on ann's subject is rejected too.
    let mut forged = envelope(1, "forged");
    forged["sender"] = "cy".into();
    let message = PublishMessage::build().payload(forged.to_string().into());
    let message = message.header("Agentpost-Ticket", "1-1").header("Agentpost-Written", "1.0");
    secure.publish("agentpost.bob.ann.mail", message);
    relays[1].wait_for_stderr("rejected a message from ann to bob");
    secure.publish("agentpost.bob.ann.mail", PublishMessage::build().payload("noise".into()));
    relays[1].wait_for_stderr("dropped a malformed message");

    assert_eq!(south.poll_texts("bob"), ["genuine"]);
    assert_eq!(forger.count_files("cy/outbox"), 1);
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn wrong_password_is_not_logged_and_environment_overrides_it() {
    let secure = SecureServer::start();
    let north = secure.create_node("ann", &["bob"], "north", "wrong-s3cret");
    let start = |password| {
        let mut command = north.command(&["relay", "--verbose"]);
        command.env("AGENTPOST_NATS_PASSWORD", password);
        BackgroundProcess::start(command)
    };
    for (password, outcome) in [("", "authorization violation"), (NORTH_PASSWORD, "connected to")] {
        let relay = start(password);
        relay.wait_for_stderr(outcome);
        let output = relay.output() + &north.relay_status().to_string();
        assert!(!output.contains("s3cret"), "{output}");
    }
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn relay_authenticates_with_client_certificate_and_token() {
    let certificates = create_certificates();
    let file = |name| certificates.directory().join(name);
    let (ca, certificate, key) = (file("ca.pem"), file("server.pem"), file("server.key"));
    // The client and the server share one certificate.
    let files = format!("ca_file = {ca:?}\ncert_file = {certificate:?}\nkey_file = {key:?}\n");
    let server = Server::start(&format!(
        "tls {{\n{files}verify: true }}\nauthorization {{ token: s3cret }}"
    ));
    let node = Node::new(
        &["ann"],
        &["bob"],
        &format!("{}\n{files}token_file = 'token'", format_url_setting([&server])),
    );
    node.write_root_file("token", "s3cret\n");
    node.start_relay().wait_for_stderr("connected to NATS");
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn relay_rejects_untrusted_server_certificate() {
    let mut secure = SecureServer::start();
    secure.certificates = create_certificates();
    let north = secure.create_node("ann", &["bob"], "north", NORTH_PASSWORD);
    let relay = north.start_relay();
    relay.wait_for_stderr("invalid peer certificate");
    assert_eq!(north.relay_status()["relay"], "disconnected");
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn documented_config_allows_dotted_user_numeric_password_and_both_ack_subjects() {
    let mut block = extract_code_blocks(MANUAL, "nats")[0].replace("north", "north.example");
    if Server::read_version() >= [2, 15] {
        block += "feature_flags { js_ack_fc_v2: true }";
    }
    let secure = SecureServer::start_with(&block, ["1234567", "3e5a77"]);
    let north = secure.create_node("ann", &["bob"], "north.example", "1234567");
    let south = secure.create_node("bob", &["ann"], "south", "3e5a77");
    let _relays = [north.start_connected_relay(), south.start_connected_relay()];
    north.send("ann", "bob", "hello");
    north.wait_until_sent("ann");
    assert_eq!(south.poll_texts("bob"), ["hello"]);
    let options = ConnectOptions::with_user_and_password("south".into(), "3e5a77".into())
        .custom_inbox_prefix("_INBOX.south")
        .add_root_certificates(secure.certificates.directory().join("ca.pem"));
    wait_until("the server accepts every ack", || {
        secure.server.fetch_stream_info(options.clone()).state.messages == 0
    });
}

#[test]
#[ignore = "needs nats-server and openssl"]
fn largest_attachment_survives_killed_relays_and_a_wiped_server() {
    let mut secure = SecureServer::start();
    let north = secure.create_node("ann", &["bob"], "north", NORTH_PASSWORD);
    let south = secure.create_node("bob", &["ann"], "south", SOUTH_PASSWORD);
    let mut bytes = vec![0; 64 << 20];
    for (index, block) in bytes.chunks_mut(4096).enumerate() {
        block[..size_of::<usize>()].copy_from_slice(&index.to_le_bytes());
    }
    north.write("large.bin", &bytes);
    let id = north.run_line("send --as ann --to bob --attach large.bin").assert_ok().stdout;
    let wait_for_mebibytes = |count: u64| {
        let get_size =
            |name: &String| south.path(".work").join(name).metadata().map_or(0, |it| it.len());
        let has_arrived = || south.list_names(".work").iter().any(|it| get_size(it) >= count << 20);
        wait_until("a part of the attachment arrives", has_arrived);
    };

    let (mut north_relay, mut south_relay) = (north.start_relay(), south.start_relay());
    wait_for_mebibytes(2);
    south_relay.kill();
    assert!(south.poll("bob").is_empty());
    secure.server.restart_with_empty_store();
    let south_relay = south.start_relay();
    wait_for_mebibytes(20);
    north_relay.kill();
    assert!(south.poll("bob").is_empty());
    let north_relay = north.start_relay();

    north.wait_until_sent("ann");
    assert_eq!(south.poll("bob").len(), 1);
    south.run(&["show", id.trim(), "--save", "out"]).assert_ok();
    assert!(std::fs::read(south.directory().join("out/large.bin")).unwrap() == bytes);
    assert!([north_relay, south_relay].iter().all(|relay| !relay.output().contains("Violation")));
}
