//! Why an operation failed, what kind of failure that is, and what to do about it.

use std::io;
use std::path::PathBuf;

use super::attachment_error::AttachmentError;
use super::handle::MIN_PREFIX_LENGTH;
use super::receipt::{DeliveryStatus, Receipt};
use crate::format::Problem;
use crate::message::AgentName;
use crate::store;
use crate::store::{Operation, Reservation};

const MAX_LISTED_CONFLICTS: usize = 3;

/// The result of an operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed operation.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A message breaks its spec. Nothing was sent.
    #[error("the message is invalid: {}", join(.0.iter().filter(|problem| problem.is_error()), "; "))]
    Invalid(Vec<Problem>),
    /// A message's own sender or recipient is not the one asked for. Nothing was sent.
    #[error("the message's {role} is {actual}, not {expected}")]
    AddressMismatch {
        /// `sender` or `recipient`.
        role: &'static str,
        /// What the message says.
        actual: String,
        /// What was asked for.
        expected: String,
    },
    /// Neither the message nor the options name a sender. Nothing was sent.
    #[error("the message has no sender")]
    NoSender,
    /// Neither the message nor the options name a recipient. Nothing was sent.
    #[error("the message has no recipient")]
    NoRecipient,
    /// A group has no member but the sender. Nothing was sent.
    #[error("{0} names nobody but the sender")]
    EmptyGroup(String),
    /// The id or key was used before, for something else. Nothing was sent.
    #[error("this id or key was already used for a different message, {0}")]
    Conflict(String),
    /// The record of an earlier send, which may have used this id or key, is corrupt. Nothing was sent.
    #[error("cannot tell whether this id or key was already used, so nothing is sent: {0}")]
    CorruptSentRecord(String),
    /// Sending stopped partway. The receipts say how far each message got.
    #[error("{cause}; {}", summarize_receipts(receipts))]
    PartialDelivery {
        /// One for each message.
        receipts: Vec<Receipt>,
        /// The first failure.
        cause: store::Error,
    },
    /// No message has this handle.
    #[error("no message has the handle {0:?}")]
    UnknownHandle(String),
    /// No assignment has this task id, and no message this handle.
    #[error("{0:?} is neither an assigned task nor the handle of a message")]
    UnknownTarget(String),
    /// No message that can be read has this handle, but a pack could not be read.
    #[error("no message that can be read has the handle {handle:?}; {damage}")]
    CorruptPack {
        /// The handle as given.
        handle: String,
        /// Which pack, and what is wrong with it.
        damage: String,
    },
    /// Several messages have this handle.
    #[error("the handle {handle:?} matches several messages: {}", join(candidates, ", "))]
    AmbiguousHandle {
        /// The handle as given.
        handle: String,
        /// For each message, a handle of its own and its file.
        candidates: Vec<String>,
    },
    /// The claim that a handle carries has ended.
    #[error("the claim {0} is no longer yours: it has expired, or was released")]
    ClaimLost(String),
    /// The operation does not apply to a message in this state.
    #[error("{handle} {reason}")]
    WrongState {
        /// The handle as given.
        handle: String,
        /// Why the operation does not apply.
        reason: String,
    },
    /// The sender has cancelled the message.
    #[error("{0} was cancelled by its sender")]
    Cancelled(String),
    /// Only its sender can cancel or replace a message. Nothing was sent.
    #[error("{handle} was sent by {sender}, and only its sender can cancel it")]
    NotSender {
        /// The handle or task id as given.
        handle: String,
        /// Who sent it.
        sender: String,
    },
    /// The new message is sent, but the one that it replaces is not cancelled.
    #[error("the message was sent, but {handle} was not cancelled: {cause}")]
    NotReplaced {
        /// The handle as given.
        handle: String,
        /// Why not.
        cause: Box<Self>,
    },
    /// A reply is for the worker of a job that has none. Nothing was sent.
    #[error("no worker has claimed {0}, so this reply would become a job of its own")]
    Unclaimed(String),
    /// Another agent has claimed the message.
    #[error("{handle} is claimed by {worker}")]
    ClaimedByOther {
        /// The handle as given.
        handle: String,
        /// Who has claimed it.
        worker: AgentName,
    },
    /// An urgent message has ended a wait. Nothing was consumed.
    #[error("the wait was interrupted by the urgent message {handle} from {sender}")]
    Interrupted {
        /// The first such message.
        handle: String,
        /// Its sender.
        sender: String,
    },
    /// An attachment cannot be sent or saved. Nothing was sent or saved.
    #[error("the attachment {name} {cause}")]
    Attachment {
        /// Its name or path.
        name: String,
        /// What is wrong with it.
        cause: AttachmentError,
    },
    /// An agent cannot be removed while it has messages to process or to deliver.
    #[error("{agent} still has pending, claimed or undelivered messages: {count}")]
    HasPendingMessages {
        /// The agent.
        agent: AgentName,
        /// How many.
        count: usize,
    },
    /// Other agents have reserved some of the paths. Nothing was reserved.
    #[error("{}{}", join(.0.iter().take(MAX_LISTED_CONFLICTS), "; "), if .0.len() > MAX_LISTED_CONFLICTS { "; and more" } else { "" })]
    Reserved(Vec<Reservation>),
    /// A path cannot be reserved. Nothing was.
    #[error("{} {reason}", path.display())]
    InvalidPath {
        /// The path as given.
        path: PathBuf,
        /// Why not.
        reason: String,
    },
    /// The root has a relay already.
    #[error("a relay is already running on {}", .0.display())]
    RelayRunning(PathBuf),
    /// The root, a mailbox or a file is missing, invalid or inaccessible.
    #[error(transparent)]
    Store(#[from] store::Error),
}

/// The broad kind of an [`Error`], which decides the exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A message is invalid, or conflicts with another.
    Invalid,
    /// The request or the settings are wrong.
    Usage,
    /// A root, agent or message does not exist.
    NotFound,
    /// The filesystem failed or is busy. Trying again may help.
    Io,
    /// An urgent message has ended a wait.
    Interrupted,
}

impl Error {
    /// The broad kind.
    pub fn kind(&self) -> ErrorKind {
        self.classify().0
    }

    /// A stable name, for programs.
    pub fn code(&self) -> &'static str {
        self.classify().1
    }

    /// Whether every message of a failed send is stored despite the error, and will arrive.
    pub fn is_stored(&self) -> bool {
        matches!(self, Self::PartialDelivery { receipts, .. } if get_min_status(receipts) > DeliveryStatus::NotSent)
    }

    /// Whether another process held a lock for longer than the timeout.
    pub fn is_lock_timeout(&self) -> bool {
        matches!(
            self,
            Self::Store(store::Error::LockTimeout(_))
                | Self::PartialDelivery { cause: store::Error::LockTimeout(_), .. }
        )
    }

    fn classify(&self) -> (ErrorKind, &'static str) {
        use ErrorKind::{Invalid, Io, NotFound, Usage};
        use store::Error as Store;
        match self {
            Self::Invalid(_) => (Invalid, "invalid-message"),
            Self::AddressMismatch { .. } => (Invalid, "address-mismatch"),
            Self::Attachment { cause, .. } => (Invalid, cause.code()),
            Self::Conflict(_) => (Invalid, "conflict"),
            Self::ClaimLost(_) => (Invalid, "claim-lost"),
            Self::WrongState { .. } | Self::ClaimedByOther { .. } => (Invalid, "wrong-state"),
            Self::Cancelled(_) => (Invalid, "cancelled"),
            Self::NotSender { .. } => (Invalid, "not-sender"),
            Self::NotReplaced { cause, .. } => (cause.kind(), "not-replaced"),
            Self::Unclaimed(_) => (Invalid, "unclaimed"),
            Self::Interrupted { .. } => (ErrorKind::Interrupted, "interrupted"),
            Self::NoSender => (Usage, "no-identity"),
            Self::NoRecipient => (Usage, "no-recipient"),
            Self::AmbiguousHandle { .. } => (Usage, "ambiguous-handle"),
            Self::Store(Store::ReservedName(_)) => (Usage, "reserved-name"),
            Self::Store(Store::AmbiguousRoot(_)) => (Usage, "doubtful-root"),
            Self::Store(Store::RemoteAgent(_)) => (Usage, "remote-agent"),
            Self::Store(Store::Config { .. }) => (Usage, "invalid-config"),
            Self::EmptyGroup(_) => (NotFound, "empty-group"),
            Self::UnknownHandle(_) | Self::UnknownTarget(_) => (NotFound, "unknown-handle"),
            Self::Store(Store::RootNotFound(_) | Store::RootNotDiscovered(_)) => {
                (NotFound, "no-root")
            }
            Self::Store(Store::RetiredAgent(_)) => (NotFound, "removed-agent"),
            Self::HasPendingMessages { .. } => (Invalid, "has-pending-messages"),
            Self::Reserved(_) => (Invalid, "reserved"),
            Self::InvalidPath { .. } => (Usage, "invalid-path"),
            Self::Store(Store::UnknownAgent { .. }) => (NotFound, "unknown-agent"),
            Self::Store(Store::LockTimeout(_)) | Self::RelayRunning(_) => (Io, "busy"),
            Self::Store(Store::Io { .. }) | Self::CorruptPack { .. } => (Io, "io"),
            Self::CorruptSentRecord(_) => (Io, "corrupt-history"),
            Self::PartialDelivery { receipts, .. } => match get_min_status(receipts) {
                DeliveryStatus::NotSent => (Io, "not-sent"),
                DeliveryStatus::Queued => (Io, "queued"),
                DeliveryStatus::Delivered => (Io, "delivered-unsynced"),
            },
        }
    }

    /// What to do about it.
    pub fn hint(&self) -> String {
        use store::Error as Store;
        match self {
            Self::Invalid(problems) => {
                let errors = problems.iter().filter(|problem| problem.is_error());
                let mut hints: Vec<_> = errors.map(|problem| &problem.hint).collect();
                hints.dedup();
                return join(hints, "; ");
            }
            Self::Store(Store::UnknownAgent { name, suggestions: similar_names, .. }) => {
                return unknown_agent_hint(name, similar_names);
            }
            Self::AddressMismatch { .. } => {
                "correct the message, or leave the field out to have it filled in"
            }
            Self::NoSender => "say who you are with --as NAME, or set AGENTPOST_AGENT",
            Self::NoRecipient => "name one with --to NAME",
            Self::EmptyGroup(_) => "add agents with `agentpost init NAME`",
            Self::Attachment { cause, .. } => cause.hint(),
            Self::Conflict(_) => "use a new id or key for new content",
            Self::CorruptSentRecord(_) => {
                "restore that file from a backup; to send anyway, move it out of the root"
            }
            Self::Store(cause) | Self::PartialDelivery { cause, .. }
                if cause.io_kind() == Some(io::ErrorKind::ReadOnlyFilesystem) =>
            {
                "the root is read-only, as in a sandbox: use the agentpost MCP tools, or start the \
                 harness with --add-dir and the root's path"
            }
            Self::UnknownHandle(handle) | Self::CorruptPack { handle, .. }
                if handle.len() < MIN_PREFIX_LENGTH =>
            {
                "the start of an id counts only with 8 or more characters"
            }
            Self::CorruptPack { .. } => {
                "restore the pack from a backup, or move it out of history/"
            }
            Self::UnknownHandle(_) => {
                "use a handle that `poll` printed: an id, 8 or more of its characters, or a file \
                 name. To act on a message in another mailbox, claim it first; to withdraw one that \
                 you sent, use `agentpost cancel`"
            }
            Self::UnknownTarget(_) => "`agentpost tasks` lists task ids, and `agentpost list` handles",
            Self::AmbiguousHandle { .. } => "use one of those handles",
            Self::ClaimLost(_) => {
                "`agentpost show HANDLE` says where the message is now; `agentpost send` still delivers \
                 a result, and `renew` keeps a claim"
            }
            Self::WrongState { .. } => "`agentpost show HANDLE` says where it is",
            Self::ClaimedByOther { .. } => {
                "its sender or the queue's owner can release it with `agentpost retry HANDLE --force`"
            }
            Self::Cancelled(_) => "stop working on it; a result that you gave `done` is still delivered, and `agentpost show HANDLE` gives the reason",
            Self::NotSender { .. } => "ask its sender with `agentpost send`",
            Self::NotReplaced { .. } => "do not send again; run `agentpost cancel HANDLE`",
            Self::Unclaimed(_) => "correct the job with `agentpost send --replaces HANDLE TEXT`",
            Self::Interrupted { .. } => "read it with `agentpost poll`",
            Self::PartialDelivery { receipts, .. } => match get_min_status(receipts) {
                DeliveryStatus::NotSent => {
                    "fix the cause and send again; with --key a repeat delivers nothing twice"
                }
                DeliveryStatus::Queued => {
                    "do not send again: `agentpost route` or the recipient's next poll \
                     delivers it"
                }
                DeliveryStatus::Delivered => "do not send again; check the disk",
            },
            Self::Store(Store::RootNotFound(_) | Store::RootNotDiscovered(_)) => {
                "make one with `agentpost init NAME...`, or name one with --root or AGENTPOST_ROOT"
            }
            Self::Store(Store::AmbiguousRoot(_)) => {
                "add `--root .` if those are mailboxes, or else `--root .agentpost` for a new root"
            }
            Self::Store(Store::RetiredAgent(_)) => "`agentpost init NAME` restores it",
            Self::HasPendingMessages { .. } => {
                "`agentpost list --as NAME` shows them; process or cancel them first"
            }
            Self::Reserved(_) => {
                "ask the holder with `agentpost send`, or wait with `agentpost reserve PATH --wait`"
            }
            Self::InvalidPath { .. } => "name a file or a directory of this repository",
            Self::Store(Store::ReservedName(_)) => "choose another name",
            Self::Store(Store::RemoteAgent(_)) => {
                "act as it in its own root, or take it out of `remote` in config.toml"
            }
            Self::RelayRunning(_) => {
                "one relay serves all the agents of a root; stop that one first"
            }
            Self::Store(Store::Config { .. }) => "correct the file, or the path to it",
            Self::Store(Store::LockTimeout(_)) => {
                "try again, or end the process that holds the lock"
            }
            Self::Store(Store::Io { operation: Operation::Unpack, .. }) => {
                "restore the pack from a backup, or move it out of history/"
            }
            Self::Store(Store::Io { .. }) => "check the path, its permissions and the free space",
        }
        .to_owned()
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Invalid(vec![problem])
    }
}

fn unknown_agent_hint(name: &AgentName, similar_names: &[AgentName]) -> String {
    let create = format!("`agentpost init {name}` creates it");
    if *name == AgentName::unknown() {
        "that name marks a message without a sender; reply with `send --to NAME`".to_owned()
    } else if similar_names.is_empty() {
        create
    } else {
        format!("did you mean {}? If not, {create}", join(similar_names, " or "))
    }
}

fn get_min_status(receipts: &[Receipt]) -> DeliveryStatus {
    receipts.iter().map(|receipt| receipt.status).min().unwrap_or(DeliveryStatus::NotSent)
}

fn summarize_receipts(receipts: &[Receipt]) -> String {
    let count = |status| receipts.iter().filter(|receipt| receipt.status == status).count();
    match (get_min_status(receipts), receipts.len()) {
        (DeliveryStatus::Delivered, _) => {
            "delivered, but it may not survive a power loss".to_owned()
        }
        (DeliveryStatus::Queued, 1) => "the message is queued in the outbox".to_owned(),
        (DeliveryStatus::NotSent, 0 | 1) => "the message is not sent".to_owned(),
        _ => {
            let states =
                [DeliveryStatus::Delivered, DeliveryStatus::Queued, DeliveryStatus::NotSent];
            let reached = states.into_iter().filter(|state| count(*state) > 0);
            join(reached.map(|state| format!("{} {state}", count(state))), ", ")
        }
    }
}

pub(crate) fn join<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

impl AttachmentError {
    pub(super) fn with_name(self, name: impl ToString) -> Error {
        Error::Attachment { name: name.to_string(), cause: self }
    }
}
