//! Compacts `sent/` on a separate thread, because unlinking files can be slower than relaying them.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use agentpost::message::AgentName;
use agentpost::post::Post;
use anyhow::{Context, Result};
use tracing::warn;

/// Lets other processes acquire the sender's lock between two batches.
const BATCH_DELAY: Duration = Duration::from_millis(200);

/// The thread exits after this is dropped. Interrupting a compaction loses no message.
pub struct CompactionThread(Sender<AgentName>);

impl CompactionThread {
    pub fn start(post: Post) -> Result<Self> {
        let (sender, requests) = mpsc::channel();
        let run = move || {
            let mut pending = BTreeSet::new();
            while let Some(agent) = pending.pop_first().or_else(|| requests.recv().ok()) {
                pending.insert(agent);
                pending.extend(requests.try_iter());
                pending.retain(|agent| compact_batch(&post, agent));
                thread::sleep(BATCH_DELAY);
            }
        };
        thread::Builder::new().spawn(run).context("cannot start the compaction thread")?;
        Ok(Self(sender))
    }

    /// Schedules a compaction of the `sent/` directory of `agent`.
    pub fn schedule(&self, agent: &AgentName) {
        let _ = self.0.send(agent.clone());
    }
}

/// Returns whether more files may need compaction.
fn compact_batch(post: &Post, agent: &AgentName) -> bool {
    post.compact_sent_batch(agent).unwrap_or_else(|error| {
        warn!("cannot compact sent/ of {agent}: {error}");
        false
    })
}
