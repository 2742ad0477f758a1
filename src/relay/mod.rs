//! The relay: transfers a root's messages and acks through NATS JetStream.
//!
//! The library's `post::remote` prevents loss and duplicates, so this module can handle any failure
//! by dropping its state and reconnecting.

mod backoff;
mod broker;
mod compactor;
mod connection;
mod credentials;
mod inbound;
pub mod log;
mod outbound;
mod pull;
mod reload;
mod settings;
mod spools;
mod wire;

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use agentpost::internal::RelayLock;
use agentpost::post::Post;
use anyhow::{Context, Result};
use tokio::sync::Notify;
use tracing::info;

use connection::Connection;
use reload::ConfigLoader;

/// How often the outboxes are scanned in the absence of file events.
const SCAN_INTERVAL: Duration = Duration::from_secs(2);

pub struct Relay {
    connection: Connection,
    config_loader: ConfigLoader,
    lock: RelayLock,
    stop: Arc<Notify>,
}

impl Relay {
    /// Validates the settings and acquires the root's relay lock. Does not connect yet.
    pub fn new(post: &Post) -> Result<Self> {
        let wake = Arc::default();
        let mut config_loader = ConfigLoader::new(post.root(), &wake);
        let (connection, lock) = (config_loader.load()?, post.acquire_relay_lock()?);
        watch_outboxes(post, wake)?;
        Ok(Self { connection, config_loader, lock, stop: Arc::default() })
    }

    /// A function that makes [`run`](Self::run) return once the current disk I/O has finished.
    pub fn stop_callback(&self) -> impl Fn() + Send + use<> {
        let stop = Arc::clone(&self.stop);
        move || stop.notify_one()
    }

    pub fn run(mut self) -> Result<()> {
        loop {
            // One runtime per connection, so that dropping it cancels all of that connection's tasks.
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.context("cannot start the async runtime")?;
            if runtime.block_on(self.run_connection())?.is_break() {
                drop(runtime);
                info!("stopped");
                return Ok(());
            }
        }
    }

    async fn run_connection(&mut self) -> Result<ControlFlow<()>> {
        tokio::select! {
            biased;
            () = self.stop.notified() => return Ok(ControlFlow::Break(())),
            connection = self.config_loader.wait_for_change() => self.connection = connection?,
            () = self.connection.run_once(&self.lock) => {}
        }
        Ok(ControlFlow::Continue(()))
    }
}

fn watch_outboxes(post: &Post, wake: Arc<Notify>) -> Result<()> {
    let mut watcher = post.create_outbox_watcher();
    let watch = move || {
        loop {
            watcher.wait(SCAN_INTERVAL);
            wake.notify_one();
        }
    };
    std::thread::Builder::new().spawn(watch).map(drop).context("cannot watch the outboxes")
}
