//! The hidden files that describe a mailbox: whether it is a queue or retired, and its agent's profile.

use serde::{Deserialize, Serialize};

use super::{MAX_FILE_BYTES, Mailbox};
use crate::store::error::Result;
use crate::store::fs::{self, Dir};

const QUEUE_MARKER: &str = ".queue";
const RETIRED_MARKER: &str = ".retired";
const PROFILE_FILE: &str = ".profile";

/// How an agent describes itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentProfile {
    /// What it is for.
    pub role: Option<String>,
    /// What it is doing.
    pub note: Option<String>,
}

impl Mailbox {
    /// Whether it is a queue: a mailbox that workers share, and that nobody reads as their own.
    pub fn is_queue(&self) -> bool {
        self.0.config.agents.get(self.name()).is_some_and(|agent| agent.queue)
            || fs::exists(&self.path().join(QUEUE_MARKER))
    }

    /// Durably makes it a queue.
    pub fn mark_as_queue(&self) -> Result<()> {
        self.set_marker(QUEUE_MARKER, true)
    }

    /// Whether it sends and receives no more messages.
    pub fn is_retired(&self) -> bool {
        fs::exists(&self.path().join(RETIRED_MARKER))
    }

    pub(crate) fn set_retired(&self, is_retired: bool) -> Result<()> {
        self.set_marker(RETIRED_MARKER, is_retired)
    }

    /// An unreadable profile is empty.
    pub fn read_profile(&self) -> AgentProfile {
        let file =
            Dir::open(self.path().to_owned()).and_then(|it| it.read(PROFILE_FILE, MAX_FILE_BYTES));
        let bytes = file.ok().flatten().and_then(|file| file.bytes).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub(crate) fn write_profile(&self, profile: &AgentProfile) -> Result<()> {
        let file = self.write_temp_file(&serde_json::to_vec(profile).unwrap_or_default(), None)?;
        file.sync()?.replace(&self.path().join(PROFILE_FILE))?;
        fs::sync(self.path())
    }

    fn set_marker(&self, name: &str, is_present: bool) -> Result<()> {
        let path = self.path().join(name);
        match is_present {
            true => _ = self.filesystem().append(&path, b"")?,
            false => _ = fs::remove(&path)?,
        }
        fs::sync(self.path())
    }
}
