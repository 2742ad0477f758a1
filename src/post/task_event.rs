//! What an assignment, a status, an error or a report says about its task.

use xxhash_rust::xxh3::xxh3_64;

use super::stored_message::{StoredMessage, get_recipient, hash_agent_name};
use crate::format::parse_ack_state;
use crate::message::{AgentName, Json, Kind, Message, Object, Priority, Status, Timestamp};
use crate::store::dead_letter::parse_notification_reason;
use crate::store::{Claim, FailureCode, State};

/// What one message says about a task.
#[derive(Clone, Debug)]
pub struct TaskEvent {
    pub(crate) task_id: String,
    pub(crate) sender: String,
    /// The sender and the recipient.
    pub(crate) parties: [ParticipantId; 2],
    pub(crate) time: Timestamp,
    /// Whether `time` is the due time of a deferred report, which has no effect before then.
    pub(crate) is_deferred: bool,
    /// The message that it cancels or answers, and the first of its thread.
    pub(crate) parent_ids: [Option<IdHash>; 2],
    pub(crate) change: TaskChange,
}

/// The hash of a message's id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct IdHash(u64);

impl IdHash {
    pub fn of(id: &str) -> Self {
        Self(xxh3_64(id.to_ascii_lowercase().as_bytes()))
    }
}

/// The case-insensitive hash of a sender's or a recipient's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ParticipantId(u64);

impl ParticipantId {
    pub fn from_name(name: &str) -> Self {
        Self(hash_agent_name(name))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    pub id: IdHash,
    pub fingerprint: u64,
    /// As written, and so equal for the copies of one assignment.
    pub timestamp: Timestamp,
    pub state: State,
    pub to: String,
    pub worker: Option<AgentName>,
    pub description: Option<String>,
    pub deadline: Option<Timestamp>,
    /// When it expires, if it is pending.
    pub expiry: Option<Timestamp>,
    pub claim: Option<Claim>,
    pub not_before: Option<Timestamp>,
    pub depends_on: Vec<String>,
    pub replaces: Option<IdHash>,
}

#[derive(Clone, Debug)]
pub(crate) enum TaskChange {
    Assigned(Box<Assignment>),
    /// The sender owns the task. The status is unchanged.
    Accepted,
    Reported(StatusUpdate),
    /// `retry` has made the assignment pending again, so the earlier reports no longer hold.
    Requeued,
    /// A `[STATUS]` report, whose identifier need not be a task at all.
    Commented(String),
    Cancelled {
        reason: Option<String>,
        /// Whether it names one message, and so has no effect on any other assignment.
        is_targeted: bool,
    },
    /// An automatic notification that the message which it answers has failed.
    Failed {
        reason: Option<String>,
        source: FailureSource,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FailureSource {
    Worker,
    Queue,
    /// The queue, because the message expired.
    Expiry,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct StatusUpdate {
    pub status: Option<Status>,
    pub progress: Option<u8>,
    pub blocker: Option<String>,
    pub details: Option<String>,
}

impl TaskEvent {
    /// What `stored` says about a task, if anything. Invalid fields are ignored.
    pub fn of(stored: &StoredMessage) -> Option<Self> {
        let StoredMessage { message, location, .. } = stored;
        let mut event = Self::parse(message, stored.time)?;
        event.parties[1] = ParticipantId::from_name(&get_recipient(location, message));
        if !event.is_deferred {
            event.time = stored.precise_time();
        }
        if let TaskChange::Assigned(assignment) = &mut event.change {
            assignment.fingerprint = stored.fingerprint;
            assignment.state = location.state;
            assignment.worker = location.worker().filter(|_| location.state != State::Claimed);
            assignment.not_before = assignment.not_before.max(location.due_time());
            assignment.expiry =
                message.expires_at().filter(|_| State::OPEN.contains(&location.state));
            // A lease expires with no change to its file, so `fold_tasks` checks the deadline.
            assignment.claim = location.active_claim(Timestamp::default());
        }
        Some(event)
    }

    /// Like [`of`](Self::of), for a message that was sent at `time` and is in no root.
    pub(crate) fn parse(message: &Message, time: Timestamp) -> Option<Self> {
        let kind = message.known_kind().filter(|kind| !matches!(kind, Kind::Text | Kind::Ack))?;
        let content = message.content();
        let change = match kind {
            Kind::TaskAssignment => {
                TaskChange::Assigned(parse_assignment(message, &content, time).into())
            }
            Kind::TaskStatus => parse_status(message, &content),
            Kind::Error if message.is_automatic() => TaskChange::Failed {
                reason: get_string(&content, "message")
                    .map(|text| parse_notification_reason(&text).to_owned()),
                source: match get_string(&content, "error_code")
                    == Some(FailureCode::Expired.to_string())
                {
                    true => FailureSource::Expiry,
                    false => FailureSource::Queue,
                },
            },
            Kind::Error => TaskChange::Reported(StatusUpdate {
                status: Some(Status::Failed),
                blocker: get_string(&content, "message"),
                ..StatusUpdate::default()
            }),
            Kind::Report => parse_report(&content)?,
            Kind::Text | Kind::Ack => return None,
        };
        let is_report = !matches!(change, TaskChange::Assigned(_));
        let due = message.not_before().ok().flatten().filter(|it| is_report && *it > time);
        Some(Self {
            task_id: message.task_id()?.into(),
            sender: message.sender().into(),
            parties: [message.sender(), message.recipient()]
                .map(|name| ParticipantId::from_name(&name)),
            time: due.unwrap_or(time),
            is_deferred: due.is_some(),
            parent_ids: [
                message.cancels().or_else(|| message.in_reply_to()),
                Some(message.thread_id()),
            ]
            .map(|id| id.map(|id| IdHash::of(&id))),
            change,
        })
    }

    /// Shortens the description or the details to `max_chars`, not counting leading white space.
    pub(crate) fn truncate_text(&mut self, max_chars: usize) {
        let long_text = match &mut self.change {
            TaskChange::Assigned(assignment) => assignment.description.as_mut(),
            TaskChange::Reported(update) => update.details.as_mut(),
            TaskChange::Commented(summary) => Some(summary),
            TaskChange::Cancelled { reason, .. } => reason.as_mut(),
            TaskChange::Accepted | TaskChange::Requeued | TaskChange::Failed { .. } => None,
        };
        if let Some(long_text) = long_text
            && let Some((end, _)) = long_text.trim_start().char_indices().nth(max_chars)
        {
            *long_text = long_text.trim_start()[..end].to_owned();
        }
    }
}

fn get_string(object: &Object, key: &str) -> Option<String> {
    object.get_str(key).map(String::from)
}

fn parse_assignment(message: &Message, content: &Object, timestamp: Timestamp) -> Assignment {
    Assignment {
        id: IdHash::of(&message.id()),
        fingerprint: 0,
        timestamp,
        state: State::Sent,
        worker: None,
        not_before: message.not_before().ok().flatten(),
        depends_on: message.depends_on(),
        replaces: message.replaces().map(|id| IdHash::of(&id)),
        to: message.recipient().into(),
        description: get_string(content, "description")
            .or_else(|| message.subject().map(String::from)),
        deadline: get_string(content, "deadline")
            .and_then(|deadline| Timestamp::parse_range_end(&deadline).ok()),
        expiry: None,
        claim: None,
    }
}

fn parse_status(message: &Message, content: &Object) -> TaskChange {
    let status = get_string(content, "status").and_then(|status| status.parse().ok());
    let (details, has_failed) = (get_string(content, "details"), status == Some(Status::Failed));
    if status == Some(Status::Cancelled) {
        return TaskChange::Cancelled { reason: details, is_targeted: message.cancels().is_some() };
    }
    match status.filter(|_| message.is_automatic() && message.in_reply_to().is_some()) {
        Some(Status::Failed) => {
            return TaskChange::Failed { reason: details, source: FailureSource::Worker };
        }
        Some(Status::Pending) => return TaskChange::Requeued,
        _ => {}
    }
    let progress = content.get("progress").and_then(Json::as_f64);
    TaskChange::Reported(StatusUpdate {
        status,
        progress: progress.map(|percent| percent.clamp(0.0, 100.0) as u8),
        blocker: details.clone().filter(|_| has_failed),
        details,
    })
}

fn parse_report(content: &Object) -> Option<TaskChange> {
    let summary = get_string(content, "summary")?;
    let fields = content.get("fields").and_then(Json::as_object).unwrap_or_default();
    let get_cause = |key| Some(get_string(&fields, key).unwrap_or_else(|| summary.clone()));
    let (status, blocker) =
        match (get_string(content, "tag")?.to_uppercase().as_str(), parse_ack_state(&summary)) {
            ("ACK", Some("RECEIVED" | "QUEUED")) => return Some(TaskChange::Accepted),
            ("ACK", Some("REJECTED")) | ("FAILED", _) => (Status::Failed, get_cause("Blocker")),
            ("BLOCKED", _) => (Status::InProgress, get_cause("Waiting on")),
            ("DONE", _) => (Status::Completed, None),
            ("STATUS", _) => return Some(TaskChange::Commented(summary)),
            _ => return None,
        };
    Some(TaskChange::Reported(StatusUpdate {
        status: Some(status),
        progress: None,
        blocker,
        details: Some(summary),
    }))
}

/// Whether `message` only acknowledges that another has arrived.
pub(crate) fn is_ack(message: &Message) -> bool {
    match message.known_kind() {
        Some(Kind::Report) => {
            matches!(parse_report(&message.content()), Some(TaskChange::Accepted))
        }
        kind => kind == Some(Kind::Ack),
    }
}

/// Whether `message` is worth waking an idle agent for.
pub(crate) fn may_wake(message: &Message) -> bool {
    message.priority() >= Priority::Normal && !is_ack(message)
}

/// Whether `message` reports a failure, a cancellation or a rejection.
pub fn reports_failure(message: &Message) -> bool {
    let change = match message.known_kind() {
        Some(Kind::TaskStatus) => Some(parse_status(message, &message.content())),
        Some(Kind::Report) => parse_report(&message.content()),
        kind => return kind == Some(Kind::Error),
    };
    matches!(
        change,
        Some(
            TaskChange::Failed { .. }
                | TaskChange::Cancelled { .. }
                | TaskChange::Reported(StatusUpdate { status: Some(Status::Failed), .. })
        )
    )
}

/// Whether `message` reports on a task that continues, and asks for nothing.
pub(crate) fn is_progress_report(stored: &StoredMessage) -> bool {
    TaskEvent::of(stored).is_some_and(|event| match event.change {
        TaskChange::Reported(StatusUpdate { status, blocker, .. }) => {
            blocker.is_none() && !status.is_some_and(Status::has_ended)
        }
        TaskChange::Accepted | TaskChange::Commented(_) => true,
        _ => false,
    })
}
