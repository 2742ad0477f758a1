//! The root's side of the relay. Its disk I/O runs off the thread that serves the connection.

use std::sync::{Arc, Mutex, PoisonError};

use agentpost::internal::{InboundSpool, OutboundSpool};
use agentpost::post::Post;
use anyhow::Result;
use tokio::sync::Notify;

use super::compactor::CompactionThread;

/// The state that outlives a reconnection.
pub struct Spools {
    pub outbound: BlockingHandle<OutboundSpool>,
    pub inbound: BlockingHandle<InboundSpool>,
    pub compactor: CompactionThread,
    /// Notified when `outbound` may have messages to publish.
    pub wake: Arc<Notify>,
}

impl Spools {
    pub fn new(post: &Post, wake: &Arc<Notify>) -> Result<Self> {
        Ok(Self {
            outbound: BlockingHandle(Arc::new(Mutex::new(post.create_outbound_spool()))),
            inbound: BlockingHandle(Arc::new(Mutex::new(post.create_inbound_spool()))),
            compactor: CompactionThread::start(post.clone())?,
            wake: Arc::clone(wake),
        })
    }
}

/// A value whose methods block.
pub struct BlockingHandle<T>(Arc<Mutex<T>>);

impl<T: Send + 'static> BlockingHandle<T> {
    /// Runs `job` on the blocking pool. Once started, it completes even if this future is dropped.
    pub async fn run<R: Send + 'static>(
        &self,
        job: impl FnOnce(&mut T) -> R + Send + 'static,
    ) -> Result<R> {
        let value = Arc::clone(&self.0);
        let job = move || job(&mut value.lock().unwrap_or_else(PoisonError::into_inner));
        Ok(tokio::task::spawn_blocking(job).await?)
    }
}
