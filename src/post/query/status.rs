//! Counts each agent's messages, and finds health issues. It reads only unprocessed messages.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::blocked_tasks::{Dependent, find_blocked_tasks};
use super::health::{HealthIssue, HealthIssueKind};
use super::misplaced::find_misplaced_messages;
use crate::format::{Code, InputKind, SourceText, find_importable_messages};
use crate::message::{AgentName, Priority, Timestamp};
use crate::post::context::Context;
use crate::post::draft::Draft;
use crate::post::error::Result;
use crate::post::presence::{AgentState, Presence};
use crate::post::reservation::list_reservations;
use crate::post::scan::{Query, run_query};
use crate::post::send::{Destination, find_remote_recipient};
use crate::post::stored_message::{
    DEBOUNCE_INTERVAL, StoredMessage, UnreadableFile, get_debounce_deadline,
};
use crate::post::wake_budget::WakeBudget;
use crate::post::warning::Warning;
use crate::store::{self, AgentProfile, Claim, ClaimKind, Mailbox, Reservation, State};

/// One agent's row.
#[derive(Clone, Debug, Serialize)]
pub struct AgentStatus {
    /// The agent.
    pub agent: AgentName,
    /// Whether its mailbox is a queue.
    pub queue: bool,
    /// Pending messages, including those that wait for another attempt.
    pub waiting: usize,
    /// Those of them that are urgent.
    pub urgent: usize,
    /// The time of the oldest of them.
    pub oldest: Option<Timestamp>,
    /// Messages that wait for their due time or their dependencies.
    pub deferred: usize,
    /// How many messages each worker has claimed.
    pub claimed: BTreeMap<AgentName, usize>,
    /// Files in `failed/`.
    pub failed: usize,
    /// Messages in `outbox/`.
    pub undelivered: usize,
    /// When it last ran a command that acts under its name.
    pub last_seen: Option<Timestamp>,
    /// What it is doing. A queue has no state.
    pub state: Option<AgentState>,
    /// How it describes itself.
    #[serde(flatten)]
    pub profile: AgentProfile,
    /// The task id or handle of each message that it has claimed, in any mailbox.
    pub claims: Vec<String>,
    /// The paths that it has reserved.
    pub reservations: Vec<String>,
}

/// The state of a whole root.
#[derive(Debug)]
pub struct StatusReport {
    /// A row for each agent, by name.
    pub agents: Vec<AgentStatus>,
    /// What is wrong.
    pub issues: Vec<HealthIssue>,
    /// What could not be read.
    pub warnings: Vec<Warning>,
}

/// What one unprocessed message counts as.
enum MessageCategory {
    Pending(Priority, Timestamp),
    Deferred(Option<Box<Dependent>>),
    /// With its task id or its handle.
    Claimed(AgentName, String),
    Undelivered,
    Uncounted,
}

pub(crate) fn collect_status(context: &Context) -> Result<StatusReport> {
    let query = Query { states: State::OPEN.into(), ..Query::default() };
    let result = run_query(context, &query, |stored| {
        (stored.location.agent().clone(), classify_message(context, &stored))
    })?;
    let mailboxes = context.root.mailboxes()?;
    let (mut warnings, mut issues, mut dependents) = (Vec::new(), Vec::new(), Vec::new());
    let mut rows: BTreeMap<AgentName, AgentStatus> = mailboxes
        .iter()
        .map(|mailbox| (mailbox.name().clone(), create_row(context, mailbox, &mut warnings)))
        .collect();
    for (agent, (category, issue)) in result.items {
        if let Some(row) = rows.get_mut(&agent) {
            row.count(&category);
        }
        issues.extend(issue.map(|issue| *issue));
        match category {
            MessageCategory::Deferred(Some(dependent)) => dependents.push(*dependent),
            MessageCategory::Claimed(worker, name) => {
                rows.get_mut(&worker).into_iter().for_each(|row| row.claims.push(name.clone()));
            }
            _ => {}
        }
    }
    let reservations =
        list_reservations(context).map_err(|error| warnings.push(error.into())).unwrap_or_default();
    for Reservation { holder, path, .. } in reservations {
        rows.get_mut(&holder).into_iter().for_each(|row| row.reservations.push(path.clone()));
    }
    issues.extend(find_blocked_tasks(context, &dependents)?);
    for warning in result.warnings {
        match warning {
            Warning::Unreadable(file) if get_debounce_deadline(context, Err(&file)).is_some() => {
                warnings.push(Warning::Incomplete(file.location.path()));
            }
            Warning::Unreadable(file) => issues.push(diagnose_unreadable_file(context, *file)),
            other => warnings.push(other),
        }
    }
    let mut agents: Vec<AgentStatus> = rows.into_values().collect();
    // A removed agent is shown only if a message has reached it all the same.
    agents.retain(|row| {
        row.waiting + row.deferred > 0
            || !context.root.mailbox_unchecked(row.agent.clone()).is_retired()
    });
    issues.extend(find_misplaced_messages(context, &mailboxes)?);
    issues.extend(find_similar_names(context, &agents));
    issues.extend(mailboxes.iter().filter_map(|mailbox| {
        let kind = HealthIssueKind::WakeBudgetSpent(WakeBudget { context, mailbox }.spent_until()?);
        Some(HealthIssue { agent: mailbox.name().clone(), path: mailbox.path().to_owned(), kind })
    }));
    issues.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(StatusReport { agents, issues, warnings })
}

fn diagnose_unreadable_file(context: &Context, file: UnreadableFile) -> HealthIssue {
    let (is_corrupt, UnreadableFile { location, problem, .. }) = (file.is_corrupt(), file);
    let may_be_importable = matches!(problem.code, Code::NotAMessage | Code::InvalidJson);
    let bytes = may_be_importable.then(|| location.read_bytes().ok().flatten()).flatten();
    let source = bytes.as_deref().map(SourceText::decode);
    let kind = match source.filter(|source| find_importable_messages(source).next().is_some()) {
        Some(source) if location.state == State::Outbox && can_send(context, &source) => {
            HealthIssueKind::UnsentBatch
        }
        Some(_) => HealthIssueKind::NeedsImport(Some(location.state)),
        None if problem.code == Code::UnreadableFile && store::is_read_denied(&location.path()) => {
            HealthIssueKind::PermissionDenied
        }
        None => HealthIssueKind::UnreadableFile {
            state: location.state,
            reason: problem.message,
            is_corrupt,
        },
    };
    HealthIssue { agent: location.agent().clone(), path: location.path(), kind }
}

fn can_send(context: &Context, source: &SourceText) -> bool {
    let reader = context.reader(InputKind::Unknown);
    reader.split(source).into_iter().all(|piece| Draft::read(&reader, piece).is_ok())
}

fn classify_message(
    context: &Context,
    stored: &StoredMessage,
) -> (MessageCategory, Option<Box<HealthIssue>>) {
    let (location, now) = (&stored.location, context.now());
    let issue = |kind| {
        Some(Box::new(HealthIssue { agent: location.agent().clone(), path: location.path(), kind }))
    };
    let waiting = MessageCategory::Pending(stored.message.priority(), stored.time);
    if let Some(claim) = location.active_claim(now) {
        let name = stored.message.assigned_task_id().map_or_else(|| stored.handle(), String::from);
        return (MessageCategory::Claimed(claim.owner, name), None);
    }
    match location.claim() {
        None if location.state == State::Outbox => {
            // A message for a remote agent is reported in the relay's status.
            let is_stalled = now.duration_since(stored.modified) > DEBOUNCE_INTERVAL
                && find_remote_recipient(context, stored).is_none();
            (
                MessageCategory::Undelivered,
                issue(HealthIssueKind::Undelivered).filter(|_| is_stalled),
            )
        }
        Some(Claim { kind: ClaimKind::Completing | ClaimKind::Failing, .. }) => {
            (MessageCategory::Uncounted, None)
        }
        _ if stored.is_expired(now) => {
            (MessageCategory::Uncounted, issue(HealthIssueKind::Expired))
        }
        Some(Claim { kind: ClaimKind::Lease | ClaimKind::Process, owner, .. }) => {
            (waiting, issue(HealthIssueKind::ExpiredClaim { handle: stored.handle(), owner }))
        }
        None => match Destination::choose(&stored.message, location.due_time(), now) {
            // It has been released.
            Destination::Deferred(None) if location.state == State::Inbox => (waiting, None),
            Destination::Deferred(_) => {
                let (location, depends_on) = (location.clone(), stored.message.depends_on());
                let task_id = stored.message.assigned_task_id().filter(|_| !depends_on.is_empty());
                let dependent =
                    task_id.map(|id| Dependent { location, task_id: id.into(), depends_on }.into());
                (MessageCategory::Deferred(dependent), None)
            }
            Destination::Inbox | Destination::Archive => (waiting, None),
        },
        _ => (waiting, None),
    }
}

/// Among names that differ only by `-` and `_`, all but the most recently active.
fn find_similar_names(context: &Context, agents: &[AgentStatus]) -> Vec<HealthIssue> {
    let mut agents: Vec<&AgentStatus> = agents.iter().collect();
    agents.sort_by_key(|row| Reverse(row.last_seen));
    let (mut active_names, mut issues) = (BTreeMap::new(), Vec::new());
    for AgentStatus { agent, .. } in agents {
        let active_name = *active_names.entry(agent.normalize()).or_insert(agent);
        if active_name != agent {
            issues.push(HealthIssue {
                agent: agent.clone(),
                path: context.root.path().join(agent.as_str()),
                kind: HealthIssueKind::SimilarName(active_name.clone()),
            });
        }
    }
    issues
}

fn create_row(context: &Context, mailbox: &Mailbox, warnings: &mut Vec<Warning>) -> AgentStatus {
    let (presence, queue) = (Presence { context, mailbox }, mailbox.is_queue());
    let failed = mailbox
        .list(State::Failed)
        .map_err(|error| warnings.push(error.into()))
        .map_or(0, |entries| entries.len());
    AgentStatus {
        agent: mailbox.name().clone(),
        queue,
        waiting: 0,
        deferred: 0,
        urgent: 0,
        oldest: None,
        claimed: BTreeMap::new(),
        failed,
        undelivered: 0,
        last_seen: presence.read_last_activity(),
        state: (!queue).then(|| presence.read_state().unwrap_or(AgentState::Offline)),
        profile: mailbox.read_profile(),
        claims: Vec::new(),
        reservations: Vec::new(),
    }
}

impl AgentStatus {
    fn count(&mut self, category: &MessageCategory) {
        match category {
            MessageCategory::Pending(priority, time) => {
                self.waiting += 1;
                self.urgent += usize::from(*priority == Priority::Urgent);
                self.oldest = Some(self.oldest.map_or(*time, |oldest| oldest.min(*time)));
            }
            MessageCategory::Claimed(owner, _) => {
                *self.claimed.entry(owner.clone()).or_default() += 1
            }
            MessageCategory::Deferred(_) => self.deferred += 1,
            MessageCategory::Undelivered => self.undelivered += 1,
            MessageCategory::Uncounted => {}
        }
    }
}
