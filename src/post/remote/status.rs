//! The lock, connection state and backlog of a root's relay.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::message::{AgentName, Timestamp};
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::route::read_outbox;
use crate::post::send::find_remote_recipient;

use crate::store::{Lock, Root, State, relay};

/// `status` holds the lock briefly, which must not be mistaken for a second relay.
const MAX_LOCK_ATTEMPTS: usize = 20;
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(10);

/// The connection state of a root's relay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "relay", rename_all = "kebab-case")]
pub enum ConnectionState {
    /// No relay runs.
    Stopped,
    /// A relay runs, and is trying to connect.
    Disconnected {
        /// Why the last attempt failed.
        reason: String,
    },
    /// A relay is connected, but cannot receive the messages of some agents.
    Degraded {
        /// Which agents, and why.
        reason: String,
    },
    /// A relay runs, and is connected.
    Connected,
}

/// The messages that are queued for one remote agent.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct RemoteBacklog {
    /// The number of messages.
    pub count: usize,
    /// When the oldest was written.
    pub oldest: Timestamp,
}

/// The status of a root's relay.
#[derive(Clone, Debug, Serialize)]
pub struct RelayStatus {
    /// Whether it runs and is connected.
    #[serde(flatten)]
    pub connection: ConnectionState,
    /// The agents of other roots.
    pub remote: Vec<AgentName>,
    /// The unacknowledged messages, by recipient.
    pub waiting: BTreeMap<AgentName, RemoteBacklog>,
}

/// The exclusive lock of a root's relay. It is released on drop or when the process exits.
#[derive(Debug)]
pub struct RelayLock {
    root: Root,
    _lock: Lock,
}

impl RelayLock {
    /// Fails if another relay is running on the root.
    pub(in crate::post) fn acquire(context: &Context) -> Result<Self> {
        for _ in 0..MAX_LOCK_ATTEMPTS {
            if let Some(lock) = relay::try_lock(&context.root)? {
                return Ok(Self { root: context.root.clone(), _lock: lock });
            }
            std::thread::sleep(LOCK_RETRY_DELAY);
        }
        Err(Error::RelayRunning(context.root.path().to_owned()))
    }

    /// Records `connection` for other processes to read.
    pub fn write_state(&self, connection: &ConnectionState) -> Result<()> {
        Ok(relay::write_state(&self.root, &serde_json::to_vec(connection).unwrap_or_default())?)
    }
}

/// Returns `None` if no relay is configured.
pub(in crate::post) fn read_relay_status(context: &Context) -> Result<Option<RelayStatus>> {
    if context.root.config().relay.is_none() {
        return Ok(None);
    }
    let mut waiting: BTreeMap<AgentName, RemoteBacklog> = BTreeMap::new();
    for mailbox in context.root.list_candidate_mailboxes()? {
        // An outbox that cannot be read is reported with its agent.
        let entries = mailbox.list(State::Outbox).unwrap_or_default();
        for stored in read_outbox(context, &mailbox, entries)?.flatten() {
            let Some(recipient) = find_remote_recipient(context, &stored) else { continue };
            let empty = RemoteBacklog { count: 0, oldest: stored.modified };
            let backlog = waiting.entry(recipient.clone()).or_insert(empty);
            backlog.count += 1;
            backlog.oldest = backlog.oldest.min(stored.modified);
        }
    }
    let remote = context.root.config().remote().to_vec();
    Ok(Some(RelayStatus { connection: read_relay_connection(context)?, remote, waiting }))
}

pub(in crate::post) fn read_relay_connection(context: &Context) -> Result<ConnectionState> {
    if !relay::is_running(&context.root)? {
        return Ok(ConnectionState::Stopped);
    }
    let connection =
        relay::read_state(&context.root).and_then(|bytes| serde_json::from_slice(&bytes).ok());
    Ok(connection.unwrap_or(ConnectionState::Disconnected { reason: "it is starting".to_owned() }))
}
