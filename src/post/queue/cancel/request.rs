//! Applies the messages that cancel others: those with `cancels` or `replaces`, and a `task_status`
//! of `cancelled`. Another program or another root may have written them.

use foldhash::{HashMap, HashSet};

use super::withdraw::{Trigger, cancel_message};
use crate::message::{Status, Timestamp, short_id};
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::receipt::CancelStatus;
use crate::post::scan::load_messages;
use crate::post::stored_message::{StoredMessage, get_recipient};
use crate::post::task::{Fact, IndexedFile, ListingScope, TaskBoard, TaskKey};
use crate::store::{Mailbox, State, file_name};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Target {
    /// A lower-case id.
    Message(String),
    /// The assignments of this lower-case task id that are not newer than the request.
    Task(String),
}

#[derive(Debug)]
pub(in crate::post::queue) struct CancelRequest {
    target: Target,
    sender: String,
    recipient: String,
    time: Timestamp,
    reason: Option<String>,
    /// A queue that archives the request only after it is fully applied.
    queue: Option<Mailbox>,
}

impl CancelRequest {
    /// A replacement applies at once, and a deferred cancellation when it is due.
    pub fn from_stored(stored: &StoredMessage, now: Timestamp) -> Option<Self> {
        let StoredMessage { message, location, .. } = stored;
        let due = message.not_before().ok().flatten().filter(|_| message.is_cancellation());
        if due.is_some_and(|due| due > now) {
            return None;
        }
        let content = message.content();
        let reason = content.get_str("details").or_else(|| message.text()).map(String::from);
        let (target, reason) = match (message.cancels(), message.replaces()) {
            (Some(id), _) => (Target::Message(id.to_lowercase()), reason),
            (_, Some(old_id)) => (
                Target::Message(old_id.to_lowercase()),
                Some(format!("replaced by {}", short_id(&message.id()))),
            ),
            _ if message.is_cancellation() => {
                (Target::Task(message.task_id()?.to_lowercase()), reason)
            }
            _ => return None,
        };
        let queue = location.mailbox().ok().filter(|it| message.is_cancellation() && it.is_queue());
        Some(Self {
            target,
            sender: message.sender().into(),
            recipient: get_recipient(location, message).into(),
            time: stored.precise_time().max(due.unwrap_or_default()),
            reason,
            queue: queue.cloned(),
        })
    }

    /// Whether it names a task, and so can be addressed to someone other than the task's recipient.
    pub fn is_for_task(&self) -> bool {
        matches!(self.target, Target::Task(_))
    }

    /// Whether it is for `stored`, which its target names.
    fn applies_to(&self, stored: &StoredMessage, board: &mut TaskBoard) -> Result<bool> {
        match self.target {
            _ if !self.sender.eq_ignore_ascii_case(&stored.message.sender()) => Ok(false),
            Target::Message(_) => Ok(true),
            Target::Task(_) if stored.precise_time() > self.time => Ok(false),
            // It may be for only one of several recipients.
            Target::Task(_) => {
                Ok(board.read_row(stored)?.is_none_or(|row| row.status == Status::Cancelled))
            }
        }
    }
}

/// The requests in these `directories`.
pub(in crate::post::queue) fn find_requests(
    context: &Context,
    board: &mut TaskBoard,
    directories: &[(Mailbox, State)],
) -> Result<Vec<CancelRequest>> {
    let listing = board.list(ListingScope::Directories(directories))?;
    Ok(read_requests(context, listing.files()))
}

/// The requests among `files`.
pub(in crate::post::queue) fn read_requests<'a>(
    context: &Context,
    files: impl Iterator<Item = &'a IndexedFile>,
) -> Vec<CancelRequest> {
    let files = files.filter(|file| file.facts().any(|fact| fact == Fact::Cancels));
    let messages = load_messages(context, files.map(|file| &file.location));
    messages.iter().filter_map(|it| CancelRequest::from_stored(it, context.now())).collect()
}

/// Cancels the open messages that `requests` name, and returns whether any has moved.
pub(in crate::post::queue) fn apply_requests(
    context: &Context,
    board: &mut TaskBoard,
    requests: &[CancelRequest],
) -> Result<bool> {
    if requests.is_empty() {
        return Ok(false);
    }
    let mut by_target: HashMap<&Target, Vec<&CancelRequest>> = HashMap::default();
    let (mut task_keys, mut file_ids, mut queues) =
        (HashSet::default(), HashSet::default(), Vec::new());
    for request in requests {
        match &request.target {
            Target::Message(id) => _ = file_ids.insert(file_name::sanitize_id(id).into_owned()),
            Target::Task(id) => _ = task_keys.insert(TaskKey::of(id)),
        }
        by_target.entry(&request.target).or_default().push(request);
        queues.extend(request.queue.clone().map(|queue| (queue, State::Cancelled)));
    }
    queues.dedup();
    let could_match = |file: &&IndexedFile| {
        let id = file_name::parse_id(file.location.file_name());
        !file_ids.is_empty() && id.is_none_or(|id| file_ids.contains(&id.to_lowercase()))
            || file.facts().any(|it| matches!(it, Fact::Assigns(key) if task_keys.contains(&key)))
    };
    // A crash can have left a withdrawn message without its notification.
    let withdrawn = board.list(ListingScope::Directories(&queues))?;
    let mut candidates = board.read_files(ListingScope::Open, could_match)?;
    // A listing misses a file that a concurrent `retry` moves backward, and the next one finds it.
    let found: HashSet<u64> = candidates.iter().map(|it| it.fingerprint).collect();
    let relisted = board.read_files(ListingScope::Open, could_match)?;
    candidates.extend(relisted.into_iter().filter(|it| !found.contains(&it.fingerprint)));
    candidates.extend(load_messages(
        context,
        withdrawn.files().filter(could_match).map(|it| &it.location),
    ));

    board.load(
        candidates.iter().filter_map(|it| it.message.assigned_task_id()).map(|id| TaskKey::of(&id)),
    )?;
    let (mut has_moved, mut result) = (false, Ok(()));
    for stored in candidates {
        let task = stored.message.assigned_task_id().map(|id| Target::Task(id.to_lowercase()));
        let targets = [Some(Target::Message(stored.message.id().to_lowercase())), task];
        for request in targets.iter().flatten().filter_map(|it| by_target.get(it)).flatten() {
            if request.applies_to(&stored, board)? {
                let trigger = Trigger {
                    reason: request.reason.as_deref(),
                    addressee: Some(&request.recipient),
                };
                let was_open = stored.location.state != State::Cancelled;
                // A notification that fails must not leave the other messages on offer.
                let cancelled = cancel_message(context, board, stored, trigger);
                let is_unchanged = |status| {
                    matches!(status, CancelStatus::Requested | CancelStatus::AlreadyProcessed)
                };
                has_moved |=
                    was_open && !cancelled.as_ref().is_ok_and(|it| is_unchanged(it.status));
                result = result.and(cancelled.map(drop));
                break;
            }
        }
    }
    result.map(|()| has_moved)
}
