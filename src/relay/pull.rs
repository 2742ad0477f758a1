//! Pulls the messages for this root's agents from the stream, through one consumer per agent.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use agentpost::internal::ConnectionState;
use agentpost::message::AgentName;
use agentpost::store::Root;
use anyhow::{Result, anyhow};
use async_nats::jetstream::Message;
use async_nats::jetstream::consumer::PullConsumer;
use futures_util::StreamExt;
use tokio::sync::mpsc::{self, Sender, UnboundedSender};
use tokio::time::MissedTickBehavior;

use super::backoff::Backoff;
use super::broker::Broker;
use super::log::format_error_chain;

/// How often the root is checked for new mailboxes.
const LISTING_INTERVAL: Duration = Duration::from_secs(1);
const MAX_BATCH_MESSAGES: usize = 512;
const MAX_BATCH_BYTES: usize = 4 << 20;
/// How long a pull request stays open. Detecting a request that the server lost takes about twice this.
const REQUEST_EXPIRY: Duration = Duration::from_secs(5);

/// Sends pulled messages to `batches`. Calls `on_change` once every consumer has been attempted, and
/// then on each change of state.
///
/// Keeps pulling for an agent whose mailbox is removed, so that its senders receive rejections.
pub async fn pull_all_agents(
    broker: &Broker,
    root: &Root,
    batches: Sender<Vec<Message>>,
    on_change: impl Fn(&ConnectionState),
) -> Result<!> {
    let (health, mut updates) = mpsc::unbounded_channel();
    let (mut agents, mut errors, mut last_state) = (BTreeSet::new(), BTreeMap::new(), None);
    let mut listing = tokio::time::interval(LISTING_INTERVAL);
    listing.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = listing.tick() => {
                for agent in list_agents(root.clone()).await? {
                    if agents.insert(agent.clone()) {
                        let (broker, batches, health) = (broker.clone(), batches.clone(), health.clone());
                        tokio::spawn(Puller { broker, agent, batches, health }.run());
                    }
                }
            }
            Some((agent, error)) = updates.recv() => drop(errors.insert(agent, error)),
        }
        if errors.len() == agents.len() && updates.is_empty() {
            let state = summarize_errors(&errors);
            if last_state.as_ref() != Some(&state) {
                on_change(last_state.insert(state));
            }
        }
    }
}

async fn list_agents(root: Root) -> Result<Vec<AgentName>> {
    // The outbox scan reports a root that cannot be listed.
    let mailboxes = tokio::task::spawn_blocking(move || root.mailboxes().unwrap_or_default());
    Ok(mailboxes.await?.iter().map(|mailbox| mailbox.name().clone()).collect())
}

fn summarize_errors(errors: &BTreeMap<AgentName, Option<String>>) -> ConnectionState {
    let mut failed = errors.iter().filter_map(|(agent, reason)| Some((agent, reason.as_ref()?)));
    let Some((agent, reason)) = failed.next() else { return ConnectionState::Connected };
    let others = match failed.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let reason = format!("cannot pull messages for {agent}{others}: {reason}");
    ConnectionState::Degraded { reason }
}

/// One agent's pull task. Its errors, such as a missing permission, affect no other agent.
struct Puller {
    broker: Broker,
    agent: AgentName,
    batches: Sender<Vec<Message>>,
    /// Takes the agent's current error, or `None` when its consumer works.
    health: UnboundedSender<(AgentName, Option<String>)>,
}

impl Puller {
    async fn run(self) {
        let mut backoff = Backoff::default();
        loop {
            let Err(error) = self.pull_until_error(&mut backoff).await;
            let reason = format_error_chain(&error);
            let warning = format!("cannot pull messages for {}, retrying: {reason}", self.agent);
            self.report_health(Some(reason));
            backoff.warn_and_sleep(warning).await;
        }
    }

    fn report_health(&self, error: Option<String>) {
        // The receiver is dropped only when the connection ends.
        let _ = self.health.send((self.agent.clone(), error));
    }

    async fn pull_until_error(&self, backoff: &mut Backoff) -> Result<!> {
        let mut consumer = self.broker.ensure_consumer(&self.agent).await?;
        self.report_health(None);
        loop {
            if self.pull_batch(&consumer).await? == 0 {
                // An empty batch can also mean that the consumer or the stream was deleted.
                consumer = self.broker.ensure_consumer(&self.agent).await?;
            }
            *backoff = Backoff::default();
        }
    }

    /// Forwards the messages of one pull request as they arrive, and returns their count.
    async fn pull_batch(&self, consumer: &PullConsumer) -> Result<usize> {
        let request = consumer.batch().max_messages(MAX_BATCH_MESSAGES).max_bytes(MAX_BATCH_BYTES);
        let results = request.expires(REQUEST_EXPIRY).messages().await?;
        let mut chunks = results.ready_chunks(MAX_BATCH_MESSAGES);
        let mut count = 0;
        while let Some(chunk) = chunks.next().await {
            let mut messages = Vec::new();
            for result in chunk {
                match result {
                    Ok(message) => messages.push(message),
                    Err(error) if count + messages.len() == 0 => return Err(anyhow!(error)),
                    // A full batch also ends with an error. A real error recurs on the next request.
                    Err(_) => {}
                }
            }
            count += messages.len();
            self.batches.send(messages).await?;
        }
        Ok(count)
    }
}
