//! Problems that do not fail the operation which finds them.

use std::fmt;
use std::path::PathBuf;

use foldhash::HashSet;

use super::error::Error;
use super::stored_message::{DEBOUNCE_INTERVAL, UnreadableFile};
use crate::message::AgentName;

/// A problem that the user should know of, and that blocks no other message.
#[derive(Debug)]
#[non_exhaustive]
pub enum Warning {
    /// A file contains no readable message, and stays where it is.
    Unreadable(Box<UnreadableFile>),
    /// A text file is so new that it may still be being written.
    Incomplete(PathBuf),
    /// A file was moved to `failed/`.
    DeadLettered {
        /// Where it is now.
        path: PathBuf,
        /// Why.
        reason: String,
        /// False for a corrupt file.
        is_message: bool,
    },
    /// A message is finished, but its `ack` or `error` waits for a lock that another process holds.
    NotificationDeferred(Error),
    /// This mailbox has become a queue, because another agent consumes it.
    MarkedAsQueue(AgentName),
    /// Some of the work could not be done.
    Error(Error),
}

impl Warning {
    /// A stable name, for programs.
    pub fn code(&self) -> String {
        match self {
            Self::Unreadable(file) => file.problem.code.to_string(),
            Self::Incomplete(_) => "still-being-written".to_owned(),
            Self::DeadLettered { .. } => "moved-to-failed".to_owned(),
            Self::NotificationDeferred(_) => "notice-deferred".to_owned(),
            Self::MarkedAsQueue(_) => "marked-as-queue".to_owned(),
            Self::Error(error) => error.code().to_owned(),
        }
    }

    /// What to do about it.
    pub fn hint(&self) -> String {
        match self {
            Self::Unreadable(file) => file.problem.hint.clone(),
            Self::Incomplete(_) => "poll again in a few seconds".to_owned(),
            Self::DeadLettered { .. } => "`agentpost retry` makes it pending again".to_owned(),
            Self::NotificationDeferred(_) => "a later `agentpost poll` sends it".to_owned(),
            Self::MarkedAsQueue(name) => format!("deleting {name}/.queue in the root undoes it"),
            Self::Error(error) => error.hint(),
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unreadable(file) => write!(f, "skipped {file}"),
            Self::Incomplete(path) => {
                write!(
                    f,
                    "{} is read once it has been unchanged for {DEBOUNCE_INTERVAL:?}",
                    path.display()
                )
            }
            Self::DeadLettered { path, reason, .. } => {
                write!(f, "gave up on {}: {reason}", path.display())
            }
            Self::NotificationDeferred(error) => {
                write!(f, "an ack or error is sent later: {error}")
            }
            Self::MarkedAsQueue(name) => write!(f, "{name} is now a queue, so `--to all` omits it"),
            Self::Error(error) => error.fmt(f),
        }
    }
}

impl<E: Into<Error>> From<E> for Warning {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

/// Collects warnings, and drops any that it has had before.
#[derive(Debug, Default)]
pub(crate) struct WarningLog {
    seen: HashSet<String>,
    pub pending: Vec<Warning>,
}

impl WarningLog {
    pub fn push(&mut self, warning: Warning) {
        if self.seen.insert(warning.to_string()) {
            self.pending.push(warning);
        }
    }

    pub fn take(&mut self) -> Vec<Warning> {
        std::mem::take(&mut self.pending)
    }
}
