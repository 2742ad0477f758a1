//! Compatibility with the relay of 0.1.0. If a test fails, fix the code, not the fixture.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use async_nats::jetstream::message::PublishMessage;
use futures_util::StreamExt;
use serde::Deserialize;

use super::node::format_url_setting;
use super::server::{Server, block_on};
use crate::background::BackgroundProcess;
use crate::support::{TestEnv, set_modified, wait_until};

/// What two relays published for three messages: `accepted`, which the fixture's root has already
/// received, `queued`, which is in its outbox, and `new`. Each is followed by its ack.
const PUBLICATIONS: &str = include_str!("../../fixtures/format-1-relay/wire.jsonl");

#[derive(Debug, Deserialize, PartialEq)]
struct Publication {
    subject: String,
    headers: BTreeMap<String, String>,
    payload: String,
}

impl From<async_nats::Message> for Publication {
    fn from(message: async_nats::Message) -> Self {
        let headers = message.headers.iter().flat_map(|headers| headers.iter());
        Self {
            subject: message.subject.to_string(),
            headers: headers
                .map(|(name, values)| (name.to_string(), values[0].to_string()))
                .collect(),
            payload: String::from_utf8(message.payload.into()).unwrap(),
        }
    }
}

#[test]
#[ignore = "needs nats-server"]
fn relay_resumes_from_old_state_with_same_wire_format() {
    let publications = PUBLICATIONS.lines().map(|line| serde_json::from_str(line).unwrap());
    let [accepted, accepted_ack, queued, queued_ack, new, new_ack]: [Publication; 6] =
        Vec::from_iter(publications).try_into().unwrap();
    let (server, env) = (Server::start(""), TestEnv::from_fixture("format-1-relay/root"));
    let url = format_url_setting([&server]);
    env.write_root_file("config.toml", format!("[relay]\nremote = ['ann']\n{url}"));
    // Git does not keep the mtime, which is sent as a header.
    let (seconds, nanos) = queued.headers["Agentpost-Written"].split_once('.').unwrap();
    let modified = UNIX_EPOCH + Duration::new(seconds.parse().unwrap(), nanos.parse().unwrap());
    set_modified(&env.path("bob/outbox").join(&env.list_names("bob/outbox")[0]), modified);

    let _relay = block_on(async {
        let client = async_nats::connect(server.url()).await.unwrap();
        let mut subscriber = client.subscribe("agentpost.ann.>").await.unwrap();
        client.flush().await.unwrap();
        let relay = BackgroundProcess::start(env.command(&["relay"]));
        let jetstream = async_nats::jetstream::new(client);
        let exchanges =
            [(vec![], queued), (vec![queued_ack, accepted], accepted_ack), (vec![new], new_ack)];
        for (inputs, expected) in exchanges {
            for Publication { subject, headers, payload } in inputs {
                let mut message = PublishMessage::build().payload(payload.into());
                for (name, value) in headers {
                    message = message.header(name, value);
                }
                jetstream.send_publish(subject, message).await.unwrap().await.unwrap();
            }
            let received = tokio::time::timeout(Duration::from_mins(1), subscriber.next()).await;
            assert_eq!(Publication::from(received.unwrap().unwrap()), expected);
        }
        relay
    });
    wait_until("the outbox empties", || env.list_names("bob/outbox").is_empty());
    assert_eq!(env.poll_texts("bob"), ["new"]);
}
