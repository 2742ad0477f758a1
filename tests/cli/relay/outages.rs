//! Bidirectional delivery while relays and servers are killed.

use super::node::{Node, format_url_setting};
use super::server::{MAX_PAYLOAD_SETTING, Server, block_on};
use crate::support::wait_until;

/// Two roots that each have the same number of messages for the other.
struct Exchange {
    local: Node,
    remote: Node,
    count: usize,
    /// The texts that bob has archived so far.
    consumed: Vec<String>,
}

impl Exchange {
    fn new(settings: &str, count: usize) -> Self {
        let (local, remote) = Node::pair(settings);
        local.send_numbered("ann", "bob", count);
        remote.send_numbered("bob", "ann", count);
        Self { local, remote, count, consumed: Vec::new() }
    }

    /// Waits until `tenths`/10 of ann's messages are delivered, and asserts that some remain.
    #[track_caller]
    fn wait_for_progress(&self, tenths: usize) {
        self.wait_while_progressing(|| self.delivered_count() >= self.count * tenths / 10);
        assert!(self.local.count_files("ann/outbox") > 0, "the outage would come too late");
    }

    fn delivered_count(&self) -> usize {
        self.consumed.len() + self.remote.count_files("bob/inbox")
    }

    fn pending_count(&self) -> usize {
        self.local.count_files("ann/outbox") + self.remote.count_files("bob/outbox")
    }

    /// Times out only when no progress is made, since a loaded machine may be slow overall.
    #[track_caller]
    fn wait_while_progressing(&self, is_done: impl Fn() -> bool) {
        while !is_done() {
            let before = self.pending_count();
            wait_until("an outbox shrinks", || is_done() || self.pending_count() < before);
        }
    }

    /// Archives and packs bob's messages, so that later duplicates have no copy in the inbox.
    fn consume(&mut self) {
        let records = self
            .remote
            .run_line("poll --as bob --archive --json --limit all")
            .assert_ok()
            .records();
        let texts = records.iter().map(|record| record["content"]["text"].as_str().unwrap());
        self.consumed.extend(texts.map(str::to_owned));
    }

    fn assert_delivered_once(&self) {
        self.wait_while_progressing(|| self.pending_count() == 0);
        let bob_texts = [self.consumed.clone(), self.remote.poll_texts("bob")].concat();
        for texts in [bob_texts, self.local.poll_texts("ann")] {
            let mut numbers: Vec<usize> = texts.iter().map(|text| text.parse().unwrap()).collect();
            numbers.sort_unstable();
            assert_eq!(numbers.len(), self.count);
            assert!(numbers.into_iter().eq(0..self.count));
        }
    }
}

#[test]
#[ignore = "needs nats-server"]
fn relay_delivers_exactly_once_despite_kills_and_store_loss() {
    let mut server = Server::start(MAX_PAYLOAD_SETTING);
    let mut exchange = Exchange::new(&format_url_setting([&server]), 10_000);
    let (mut local_relay, mut remote_relay) =
        (exchange.local.start_relay(), exchange.remote.start_relay());

    exchange.wait_for_progress(1);
    local_relay.kill();
    local_relay = exchange.local.start_relay();
    exchange.wait_for_progress(3);
    remote_relay.kill();
    exchange.consume();
    remote_relay = exchange.remote.start_relay();
    exchange.wait_for_progress(5);
    server.restart();
    exchange.wait_for_progress(7);
    server.restart_with_empty_store();

    exchange.assert_delivered_once();
    wait_until("sent/ is packed", || exchange.local.count_files("ann/history") > 0);
    assert_eq!([local_relay.terminate(), remote_relay.terminate()], [Some(0); 2]);
}

#[test]
#[ignore = "needs nats-server"]
fn relay_survives_loss_of_cluster_leader() {
    let mut nodes = Server::start_cluster();
    let exchange = Exchange::new(&format!("{}\nreplicas = 3", format_url_setting(&nodes)), 5000);
    let _relays = [exchange.local.start_relay(), exchange.remote.start_relay()];

    exchange.wait_for_progress(1);
    let mut leader = None;
    wait_until("the stream has a leader", || {
        leader = find_stream_leader(&nodes[0]);
        leader.is_some()
    });
    nodes[leader.unwrap()].process.kill();
    assert!(exchange.pending_count() > 0, "the outage came too late");

    exchange.assert_delivered_once();
}

fn find_stream_leader(node: &Server) -> Option<usize> {
    block_on(async {
        let client = async_nats::connect(node.url()).await.ok()?;
        let stream = async_nats::jetstream::new(client).get_stream("agentpost").await.ok()?;
        let cluster = stream.cached_info().cluster.clone()?;
        assert_eq!(cluster.replicas.len(), 2, "the stream is not on every node");
        cluster.leader?.strip_prefix('n')?.parse().ok()
    })
}
