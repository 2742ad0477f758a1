//! The relay under one version of the settings: connects, and transfers messages until a failure.

use std::sync::Arc;

use agentpost::internal::{ConnectionState, RelayLock};
use agentpost::post::Post;
use anyhow::Result;
use tokio::sync::{Notify, mpsc};
use tracing::warn;

use super::backoff::Backoff;
use super::broker::Broker;
use super::inbound::Inbound;
use super::log::format_error_chain;
use super::outbound::Outbound;
use super::pull::pull_all_agents;
use super::settings::Settings;
use super::spools::Spools;

/// The number of pulled batches that may wait for the disk.
const MAX_QUEUED_BATCHES: usize = 8;

pub struct Connection {
    post: Post,
    settings: Arc<Settings>,
    spools: Spools,
    backoff: Backoff,
}

impl Connection {
    pub fn new(post: Post, wake: &Arc<Notify>) -> Result<Self> {
        let settings = Arc::new(Settings::load(post.root())?);
        Ok(Self { settings, spools: Spools::new(&post, wake)?, backoff: Backoff::default(), post })
    }

    /// Connects, runs until the connection fails, and sleeps for the backoff delay.
    pub async fn run_once(&mut self, lock: &RelayLock) {
        let Err(error) = self.connect_and_transfer(lock).await;
        let reason = format_error_chain(&error);
        let warning = format!("not connected, retrying: {reason}");
        report_state(lock, &ConnectionState::Disconnected { reason });
        self.backoff.warn_and_sleep(warning).await;
    }

    async fn connect_and_transfer(&mut self, lock: &RelayLock) -> Result<!> {
        let (broker, disconnection) = Broker::connect(&self.settings).await?;
        tokio::select! {
            failure = disconnection => failure,
            failure = self.transfer_messages(&broker, lock) => failure,
        }
    }

    async fn transfer_messages(&mut self, broker: &Broker, lock: &RelayLock) -> Result<!> {
        broker.ensure_stream().await?;
        self.backoff = Backoff::default();
        broker.log_connection();
        // This must precede the first pull, because an ack is ignored unless its message is in flight.
        let outbound = Outbound::start(broker, &self.spools).await?;
        let (sender, batches) = mpsc::channel(MAX_QUEUED_BATCHES);
        let on_change = |state: &ConnectionState| report_state(lock, state);
        tokio::select! {
            failure = outbound.run() => failure,
            failure = Inbound::new(broker, &self.spools).run(batches) => failure,
            failure = pull_all_agents(broker, self.post.root(), sender, on_change) => failure,
        }
    }
}

fn report_state(lock: &RelayLock, state: &ConnectionState) {
    if let Err(error) = lock.write_state(state) {
        warn!("cannot record the connection state for `status`: {error}");
    }
}
