//! The errors of the store.

use std::io;
use std::path::{Path, PathBuf};

use crate::message::AgentName;

/// A filesystem operation. It displays as the verb of an error message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
#[expect(missing_docs, reason = "each variant is named after its operation")]
#[non_exhaustive]
pub enum Operation {
    Create,
    Find,
    Link,
    List,
    Lock,
    #[strum(to_string = "move a file to")]
    Move,
    #[strum(to_string = "move a file, with neither a no-replace rename nor a hard link, to")]
    MoveByLink,
    Open,
    Pack,
    Read,
    Remove,
    Replace,
    #[strum(to_string = "set the permissions of")]
    SetPermissions,
    Stage,
    Stat,
    Sync,
    Unpack,
    #[strum(to_string = "use as a root")]
    UseAsRoot,
    Write,
}

/// A failure of the store.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A filesystem call failed.
    #[error("cannot {operation} {}: {cause}", path.display())]
    Io {
        /// The operation that failed.
        operation: Operation,
        /// The path that it was applied to.
        path: PathBuf,
        /// The operating system's error.
        cause: io::Error,
    },
    /// Another process held a lock for longer than the timeout.
    #[error("timed out waiting for the lock {}", .0.display())]
    LockTimeout(PathBuf),
    /// The named root does not exist.
    #[error("there is no mailbox root at {}", .0.display())]
    RootNotFound(PathBuf),
    /// No root was found in or above this directory.
    #[error("no mailbox root was found in or above {}", .0.display())]
    RootNotDiscovered(PathBuf),
    /// This directory contains a mailbox, but mostly other directories.
    #[error("{} could be a root, since one of its directories has an inbox/ or an outbox/", .0.display())]
    AmbiguousRoot(PathBuf),
    /// The root has no such mailbox.
    #[error("there is no agent named {name} in {}", root.display())]
    UnknownAgent {
        /// The requested name.
        name: AgentName,
        /// The path of the root.
        root: PathBuf,
        /// Similar names that exist.
        suggestions: Vec<AgentName>,
    },
    /// The name is that of a group, so no mailbox can have it.
    #[error("{0} is a group, not an agent")]
    ReservedName(AgentName),
    /// The agent's mailbox is in another root.
    #[error("{0} is a remote agent, whose mailbox is in another root")]
    RemoteAgent(AgentName),
    /// The agent was removed with `agent remove`.
    #[error("the agent {0} was removed")]
    RetiredAgent(AgentName),
    /// `config.toml`, or a file that it names, is invalid.
    #[error("{}: {reason}", path.display())]
    Config {
        /// The file.
        path: PathBuf,
        /// Why it is invalid.
        reason: String,
    },
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn not_found(path: &Path) -> Self {
        Self::Io {
            operation: Operation::Find,
            path: path.to_owned(),
            cause: io::ErrorKind::NotFound.into(),
        }
    }

    pub(crate) fn io_kind(&self) -> Option<io::ErrorKind> {
        match self {
            Self::Io { cause, .. } => Some(cause.kind()),
            _ => None,
        }
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.io_kind() == Some(io::ErrorKind::NotFound)
    }

    /// Whether access was denied, or the filesystem is read-only.
    pub(crate) fn is_permission_denied(&self) -> bool {
        use io::ErrorKind::{PermissionDenied, ReadOnlyFilesystem};
        matches!(self.io_kind(), Some(PermissionDenied | ReadOnlyFilesystem))
    }
}

/// Maps a missing file to `None`, since other processes move files concurrently.
pub(crate) fn ignore_not_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}
