//! The issues that `status` reports.

use std::path::PathBuf;

use crate::message::{AgentName, Timestamp};
use crate::post::task::Blocker;
use crate::store::State;

/// A condition that needs a user's action.
#[derive(Clone, Debug)]
pub struct HealthIssue {
    /// The owner of the mailbox.
    pub agent: AgentName,
    /// The file or directory.
    pub path: PathBuf,
    /// What it is.
    pub kind: HealthIssueKind,
}

/// The kinds of [`HealthIssue`].
#[derive(Clone, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub enum HealthIssueKind {
    /// An unprocessed file contains no readable message.
    #[strum(serialize = "broken-file")]
    UnreadableFile {
        /// Its state.
        state: State,
        /// What is wrong with it.
        reason: String,
        /// Whether its contents are invalid, so that `route` or a consumer moves it to `failed/`.
        is_corrupt: bool,
    },
    /// This user may not read an unprocessed file.
    #[strum(serialize = "closed-file")]
    PermissionDenied,
    /// Only `import` can read this file, which may contain a list of messages. It is in this state's
    /// directory, or in none.
    NeedsImport(Option<State>),
    /// An outbox file contains several valid messages, where delivery takes one from a file.
    UnsentBatch,
    /// A claim has expired or lost its process, and nobody has claimed the message since.
    #[strum(serialize = "lapsed-claim")]
    ExpiredClaim {
        /// The message.
        handle: String,
        /// Who had it.
        owner: AgentName,
    },
    /// A message expired, and no consumer has moved it to `failed/`.
    Expired,
    /// Deferred tasks depend on one that will not be completed without somebody's action.
    #[strum(serialize = "blocked-task")]
    BlockedTasks {
        /// That dependency.
        blocker: Blocker,
        /// The first of the deferred tasks.
        task_id: String,
        /// Their number.
        count: usize,
    },
    /// These deferred tasks depend on each other. The last id repeats the first.
    DependencyCycle(Vec<String>),
    /// The agent was woken so often that it is not woken again until this time, or a user's prompt.
    WakeBudgetSpent(Timestamp),
    /// A message is in an outbox, and nothing is delivering it.
    #[strum(serialize = "stuck-in-outbox")]
    Undelivered,
    /// A message is where no poll reads. It seems to be for this agent.
    #[strum(serialize = "stray")]
    MisplacedMessage(AgentName),
    /// The mailbox's name differs only by `-` and `_` from this one's, which was active more recently.
    #[strum(serialize = "near-twin")]
    SimilarName(AgentName),
}
