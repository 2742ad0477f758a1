//! The state machine of one task for one recipient.

use serde::Serialize;

use crate::message::{AgentName, Status, Timestamp};
use crate::post::task_event::{
    Assignment, FailureSource, IdHash, ParticipantId, StatusUpdate, TaskChange, TaskEvent,
};
use crate::store::dead_letter::EXPIRED_REASON;
use crate::store::{ClaimKind, State};

/// The state of one task for one of its recipients.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Task {
    /// Its id.
    pub task_id: String,
    /// The last agent to report on it, or else its worker or its assignee.
    pub owner: String,
    /// Who assigned it, if the assignment is known.
    pub assigner: Option<String>,
    /// One of the five statuses.
    pub status: Status,
    /// 0 to 100.
    pub progress: Option<u8>,
    /// What blocks it, or why it failed or was cancelled.
    pub blocker: Option<String>,
    /// What is to be done.
    pub description: Option<String>,
    /// The latest details.
    pub details: Option<String>,
    /// When it is due.
    pub deadline: Option<Timestamp>,
    /// Whether the deadline has passed while it is still open.
    pub overdue: bool,
    /// The time of the last message about it.
    pub updated: Timestamp,
    /// The ids of the tasks that it depends on.
    pub depends_on: Vec<String>,
    /// Those of them that keep it deferred.
    pub waits_for: Vec<Blocker>,
    /// The future time until which it is deferred.
    pub not_before: Option<Timestamp>,
    /// Whether its assignment was archived, and its worker has reported no outcome.
    pub archived_without_result: bool,
    /// The last result that was reported after it was cancelled.
    pub late_result: Option<String>,
    /// Everyone who has sent or received a message about it.
    #[serde(skip)]
    pub(super) parties: Vec<ParticipantId>,
    #[serde(skip)]
    pub(crate) assignment: Option<AssignmentKeys>,
    /// Whether its assignment has expired, and only its assigner has reported since.
    #[serde(skip)]
    is_abandoned: bool,
    /// The status and the owner that follow from the location of its assignment.
    #[serde(skip)]
    initial: (Status, String),
    /// Whether a status was reported since it was assigned or requeued.
    #[serde(skip)]
    pub(crate) has_reports: bool,
}

/// Identifies the assignment of a [`Task`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct AssignmentKeys {
    pub id: IdHash,
    pub fingerprint: u64,
    pub state: State,
    pub recipient: ParticipantId,
    pub time: Timestamp,
    pub has_worker: bool,
}

/// A dependency that is not completed.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Blocker {
    /// Its id.
    pub task_id: String,
    /// Why it is not.
    pub state: BlockerState,
}

/// Why a dependency is not completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum BlockerState {
    /// It is pending or in progress.
    Open,
    /// It has failed.
    Failed,
    /// It was cancelled.
    Cancelled,
    /// Its assignment was archived, and its worker has reported no outcome.
    #[strum(to_string = "archived without a result")]
    ArchivedWithoutResult,
    /// No message mentions its id.
    Unknown,
}

impl BlockerState {
    /// The state of the task with these `rows`, or `None` if it is completed.
    pub(crate) fn of(rows: &[Task]) -> Option<Self> {
        let has_status = |status| rows.iter().any(|row| row.status == status);
        match rows {
            [] => Some(Self::Unknown),
            _ if has_status(Status::Failed) => Some(Self::Failed),
            _ if has_status(Status::Cancelled) => Some(Self::Cancelled),
            _ if rows.iter().any(|row| row.archived_without_result) => {
                Some(Self::ArchivedWithoutResult)
            }
            _ => rows.iter().any(|row| row.status != Status::Completed).then_some(Self::Open),
        }
    }
}

impl Task {
    /// Whether it is still open at `now`, with its deadline passed.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        !self.status.has_ended() && self.deadline.is_some_and(|deadline| deadline < now)
    }

    /// Whether `agent` owns it, or has sent or received a message about it.
    pub fn involves(&self, agent: &AgentName) -> bool {
        agent.matches(&self.owner)
            || self.parties.contains(&ParticipantId::from_name(agent.as_str()))
    }

    /// Whether `party` is its recipient or its owner.
    pub(super) fn is_assigned_to(&self, party: ParticipantId) -> bool {
        self.assignment.is_some_and(|keys| keys.recipient == party)
            || ParticipantId::from_name(&self.owner) == party
    }

    /// Whether its assignment can still be offered, or is claimed.
    pub(super) fn has_open_assignment(&self) -> bool {
        self.assignment.is_some_and(|keys| State::OPEN.contains(&keys.state))
    }

    /// Whether it is pending, and no worker has its assignment yet.
    pub(super) fn is_unstarted(&self) -> bool {
        let is_waiting = |state| state < State::Claimed || state == State::Sent;
        self.status == Status::Pending && self.assignment.is_some_and(|it| is_waiting(it.state))
    }

    /// Until its worker reports, the assignment's state decides the task's status.
    pub(super) fn start(event: &TaskEvent, assignment: &Assignment, now: Timestamp) -> Self {
        let Assignment { id, fingerprint, state, .. } = *assignment;
        let claim = assignment.claim.as_ref();
        let claim = claim.filter(|claim| claim.kind == ClaimKind::Process || claim.deadline > now);
        let worker = claim.map(|claim| &claim.owner).or(assignment.worker.as_ref());
        let (recipient, time) = (event.parties[1], assignment.timestamp);
        let status = match state {
            State::Failed => Status::Failed,
            State::Cancelled => Status::Cancelled,
            _ if claim.is_some() => Status::InProgress,
            _ => Status::Pending,
        };
        let owner = worker.map_or_else(|| assignment.to.clone(), AgentName::to_string);
        let has_worker = worker.is_some();
        Self {
            task_id: event.task_id.clone(),
            initial: (status, owner.clone()),
            status,
            owner,
            assigner: Some(event.sender.clone()),
            description: assignment.description.clone(),
            deadline: assignment.deadline,
            depends_on: assignment.depends_on.clone(),
            not_before: assignment.not_before,
            assignment: Some(AssignmentKeys {
                id,
                fingerprint,
                state,
                recipient,
                time,
                has_worker,
            }),
            is_abandoned: claim.is_none() && assignment.expiry.is_some_and(|expiry| expiry <= now),
            ..Self::default()
        }
    }

    pub(super) fn apply(&mut self, event: &TaskEvent) {
        let TaskEvent { sender, change, .. } = event;
        // The progress that `completed` implied is cleared when the status changes.
        let previous_progress = self.progress.filter(|_| self.status != Status::Completed);
        self.is_abandoned &= self.is_assigner(sender);
        match change {
            TaskChange::Assigned(_) => {}
            TaskChange::Cancelled { .. } if self.status == Status::Completed => {}
            TaskChange::Cancelled { reason, .. } => {
                let earlier_reason =
                    self.blocker.take().filter(|_| self.status == Status::Cancelled);
                (self.status, self.blocker) =
                    (Status::Cancelled, earlier_reason.or(reason.clone()));
            }
            TaskChange::Reported(StatusUpdate { status: Some(status), details, .. })
                if self.status == Status::Cancelled && status.has_ended() =>
            {
                let details = details.as_ref().map_or_default(|details| format!(": {details}"));
                self.late_result = Some(format!("{status}{details}"));
            }
            _ if self.status == Status::Cancelled => {}
            TaskChange::Failed { source, .. } if self.survives_failure(*source) => {}
            TaskChange::Failed { reason, source } => {
                if *source == FailureSource::Worker {
                    self.set_owner(sender);
                }
                // The first failure reason is kept.
                if self.status != Status::Failed || self.blocker.is_none() {
                    self.blocker = reason.clone();
                }
                (self.status, self.progress) = (Status::Failed, previous_progress);
            }
            TaskChange::Requeued => {
                (self.status, self.owner) = self.initial.clone();
                (self.progress, self.blocker, self.details) = (None, None, None);
                self.has_reports = false;
            }
            TaskChange::Accepted => self.set_owner(sender),
            TaskChange::Commented(summary) => {
                self.details = Some(summary.clone());
                self.blocker.take_if(|_| !self.status.has_ended());
            }
            TaskChange::Reported(StatusUpdate { status, progress, blocker, details }) => {
                self.set_owner(sender);
                self.has_reports = true;
                self.status = status.unwrap_or(self.status);
                let is_completed = self.status == Status::Completed;
                self.progress =
                    if is_completed { Some(100) } else { progress.or(previous_progress) };
                self.blocker = blocker.clone();
                self.details = details.clone().or(self.details.take());
            }
        }
        for party in event.parties {
            if !self.parties.contains(&party) {
                self.parties.push(party);
            }
        }
        self.updated = event.time;
    }

    /// Derives what depends on the time, and on the absence of further events.
    pub(super) fn finish(&mut self, now: Timestamp) {
        if self.is_abandoned && self.status == Status::Pending {
            (self.status, self.blocker) = (Status::Failed, Some(EXPIRED_REASON.to_owned()));
        }
        self.overdue = self.is_overdue(now);
        self.not_before = self.not_before.filter(|time| *time > now && self.is_unstarted());
        let archived = self.assignment.filter(|keys| keys.state == State::Archive);
        self.archived_without_result = archived.is_some_and(|keys| match self.status {
            Status::Pending => true,
            // Its worker has ended the claim after a progress report.
            Status::InProgress => keys.has_worker && self.blocker.is_none(),
            _ => false,
        });
    }

    /// Whether the status is kept although the assignment failed, which happens when the worker
    /// read it with a plain poll.
    fn survives_failure(&self, source: FailureSource) -> bool {
        match source {
            FailureSource::Worker => false,
            FailureSource::Queue => self.status == Status::Completed,
            FailureSource::Expiry => matches!(self.status, Status::InProgress | Status::Completed),
        }
    }

    /// The agent that reports on a task owns it, unless that is its assigner.
    fn set_owner(&mut self, sender: &str) {
        if !self.is_assigner(sender) {
            self.owner = sender.to_owned();
        }
    }

    pub(super) fn is_assigner(&self, name: &str) -> bool {
        self.assigner.as_ref().is_some_and(|assigner| assigner.eq_ignore_ascii_case(name))
    }
}
