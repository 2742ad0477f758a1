//! Decides when an agent is told that a queue which it serves has jobs.
//!
//! Jobs are only counted: an agent that read one without claiming it could duplicate another's work.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::message::AgentName;
use crate::post::error::Result;
use crate::post::queue::Inbox;
use crate::post::task_event::may_wake;

/// What the agent is doing when a hook runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Occasion {
    Working,
    Stopping,
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
enum JobClass {
    /// The agent has sent it. A lead can share its workers' settings.
    Own,
    Quiet,
    Waking,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct QueueState {
    /// The class and the expiry of each pending file, by key, so that each is read once.
    jobs: BTreeMap<u64, (JobClass, u32)>,
    /// The jobs that were pending when the agent was last told.
    reported: BTreeSet<u64>,
}

impl QueueState {
    /// The number of pending jobs, or 0 if the agent need not be told.
    pub fn count_jobs(
        &mut self,
        queue: &mut Inbox,
        agent: &AgentName,
        occasion: Occasion,
    ) -> Result<usize> {
        queue.skipped = self.jobs.iter().map(|(key, (_, expiry))| (*key, *expiry)).collect();
        queue.refresh()?;
        self.jobs.retain(|key, _| queue.skipped.contains_key(key));
        while let Some((key, stored)) = queue.pop() {
            let class = match &stored.message {
                message if agent.matches(&message.sender()) => JobClass::Own,
                message if may_wake(message) => JobClass::Waking,
                _ => JobClass::Quiet,
            };
            self.jobs.insert(key, (class, stored.sort_key().expiry));
        }

        let offered = self.jobs.iter().filter(|(_, (class, _))| *class != JobClass::Own);
        let pending: BTreeSet<u64> = offered.map(|(key, _)| *key).collect();
        // An agent that has finished one job is reminded of the others before it rests.
        let has_news = match occasion {
            Occasion::Working => !pending.is_subset(&self.reported),
            Occasion::Stopping => pending != self.reported,
            Occasion::Idle => {
                pending != self.reported && self.jobs.values().any(|it| it.0 == JobClass::Waking)
            }
        };
        if has_news || pending.is_empty() {
            self.reported = pending;
        }
        Ok(if has_news { self.reported.len() } else { 0 })
    }
}
