//! Makes claimed, failed or archived messages pending again.

use std::time::Duration;

use super::lookup::{
    Authority, apply_action, check_received, has_authority, has_token, wrong_state_error,
};
use super::result::{ActionResult, ActionStatus};
use crate::message::{AgentName, Content, Message, Priority, Status, Timestamp, short_id};
use crate::post::context::Context;
use crate::post::error::Result;
use crate::post::finalize::send_notification;
use crate::post::handle::split_claim_handle;
use crate::post::queue::claim_lookup::hash_release;
use crate::post::send::{Destination, OnConflict};
use crate::post::stored_message::{ReadResult, StoredMessage, get_location, read_location};
use crate::post::task::TaskBoard;
use crate::store::cache::arrivals::{Arrival, ArrivalLog};
use crate::store::cache::recent_set::RecentSet;
use crate::store::transition::{self, SyncBatch};
use crate::store::{Claim, ClaimKind, Location, State};

/// The options of `retry`.
#[derive(Clone, Copy, Debug, Default)]
pub struct RetryOptions {
    /// Defers the messages for this long.
    pub delay: Option<Duration>,
    /// Lets a message's sender, or the owner of its mailbox, release another agent's claim.
    pub force: bool,
}

struct Retry<'a> {
    context: &'a Context,
    agent: &'a AgentName,
    due: Option<Timestamp>,
    force: bool,
    syncs: SyncBatch,
    board: TaskBoard<'a>,
}

pub(crate) fn retry_messages(
    context: &Context,
    agent: &AgentName,
    handles: &[&str],
    options: RetryOptions,
) -> Result<Vec<Result<ActionResult>>> {
    let mut retry = Retry::new(context, agent, options);
    let (authority, handles) = match options.force {
        true => (
            Authority::Forced,
            &handles.iter().map(|it| split_claim_handle(it).0).collect::<Vec<_>>()[..],
        ),
        false => (Authority::Sender, handles),
    };
    let results = apply_action(context, agent, handles, authority, &mut |handle, file| {
        // Releasing a claim must not undo finished work.
        if (has_token(handle) || options.force) && get_location(file).state == State::Archive {
            return Err(wrong_state_error(handle, "is already archived, so its claim has ended"));
        }
        retry.requeue(handle, file)
    })?;
    retry.finish(results)
}

/// Retries every failed message that `agent` has received, sent or worked on.
pub(crate) fn retry_failed(
    context: &Context,
    agent: &AgentName,
    options: RetryOptions,
) -> Result<Vec<Result<ActionResult>>> {
    let (own_mailbox, mut retry) =
        (context.root.mailbox(agent)?, Retry::new(context, agent, options));
    let mut retry_file = |location: Location| {
        let Some(file) = read_location(context, location.clone())? else { return Ok(None) };
        // Another agent's outbox can have a file that names this agent as its sender.
        let is_foreign = || {
            location.agent() != agent && location.read_failure().is_some_and(|it| it.undelivered)
        };
        if !has_authority(&file, agent, Authority::Sender) || is_foreign() {
            return Ok(None);
        }
        let handle = file.as_ref().map_or(location.name, StoredMessage::handle);
        Ok(retry.requeue(&handle, &file)?.map(|status| ActionResult::new(handle, status)))
    };
    let mut results = Vec::new();
    for mailbox in context.root.mailboxes()? {
        let entries = match mailbox.list(State::Failed) {
            Err(error) if error.is_permission_denied() && mailbox != own_mailbox => continue,
            entries => entries?,
        };
        let locations =
            entries.into_iter().map(|it| Location::new(&mailbox, State::Failed, it.name));
        results.extend(locations.filter_map(|location| retry_file(location).transpose()));
    }
    retry.finish(results)
}

impl<'a> Retry<'a> {
    fn new(context: &'a Context, agent: &'a AgentName, options: RetryOptions) -> Self {
        let due = options.delay.map(|delay| context.now().saturating_add(delay));
        let (syncs, board) = (SyncBatch::default(), TaskBoard::new(context));
        Self { context, agent, due, force: options.force, syncs, board }
    }

    fn finish(self, mut results: Vec<Result<ActionResult>>) -> Result<Vec<Result<ActionResult>>> {
        self.syncs.sync()?;
        let deferred =
            results.iter_mut().flatten().filter(|it| it.status == ActionStatus::Deferred);
        deferred.for_each(|result| result.until = self.due);
        Ok(results)
    }

    /// Returns `None` if the file has moved.
    fn requeue(&mut self, handle: &str, file: &ReadResult) -> Result<Option<ActionStatus>> {
        let (location, stored, now) = (get_location(file), file.as_ref().ok(), self.context.now());
        check_received(handle, location)?;
        let claim = location.active_claim(now);
        // If it were requeued, two workers would process it at once.
        if claim.as_ref().is_some_and(|it| it.kind == ClaimKind::Process)
            && !has_token(handle)
            && !self.force
        {
            return Err(wrong_state_error(handle, "is claimed by a running process"));
        }
        let expires_before = |time| stored.is_some_and(|stored| stored.is_expired(time));
        match location.state {
            State::Inbox if self.due.is_none() => return Ok(Some(ActionStatus::AlreadyPending)),
            // It would only fail again, and its sender would get another error.
            State::Failed | State::Archive if expires_before(now) => {
                return Err(wrong_state_error(handle, "has expired, so it must be sent again"));
            }
            _ if self.due.is_some_and(expires_before) => {
                return Err(wrong_state_error(handle, "would expire before the end of the delay"));
            }
            State::Archive => {
                let departure = Arrival::new_tombstone(&location.name, now);
                ArrivalLog::append(location.mailbox()?, State::Archive, &[departure]);
            }
            _ => {}
        }

        // Before the move, which removes the claim that a repeat after a crash would need.
        if let Some((stored, claim)) = stored.zip(location.claim()) {
            self.notify_worker(stored, &claim)?;
        }
        let row = stored.map(|stored| self.board.read_row(stored)).transpose()?.flatten();
        let last_report_time = row.filter(|row| row.has_reports).map(|row| row.updated);
        let is_undelivered =
            location.try_read_failure()?.is_some_and(|failure| failure.undelivered);
        // A deferred message still waits for what its own fields say.
        let own_destination = stored.filter(|_| location.state == State::Deferred);
        let own_destination = own_destination.map(|it| Destination::choose(&it.message, None, now));
        let (state, name) = match (self.due, own_destination) {
            _ if is_undelivered => {
                (State::Outbox, transition::requeue_file(location, State::Outbox)?)
            }
            (None, Some(Destination::Deferred(_))) if location.due_time().is_none() => {
                return Ok(Some(ActionStatus::Deferred));
            }
            (None, Some(Destination::Deferred(_))) => {
                (State::Deferred, transition::defer_file(location, None)?)
            }
            (Some(due), _) => (State::Deferred, transition::defer_file(location, Some(due))?),
            (None, _) => (State::Inbox, transition::requeue_file(location, State::Inbox)?),
        };
        if name.is_none() {
            return Ok(None);
        }
        self.syncs.add(location.mailbox()?.directory(state));
        transition::discard_reason(location);
        if let Some((stored, time)) = stored.zip(last_report_time) {
            self.record_requeue(stored, time.max(now))?;
        }
        let is_own_claim = location.claim().is_some_and(|claim| claim.owner == *self.agent);
        if let Some(stored) = stored.filter(|_| is_own_claim) {
            RecentSet::Released.add(location.mailbox()?, [hash_release(stored, self.agent)]);
        }
        Ok(Some(if state == State::Deferred {
            ActionStatus::Deferred
        } else {
            ActionStatus::Requeued
        }))
    }

    /// Makes the board ignore what was reported on the task of `stored` before `time`.
    fn record_requeue(&self, stored: &StoredMessage, time: Timestamp) -> Result<()> {
        let record = stored.build_status_record(&self.context.root, Status::Pending, None);
        let Some(mut record) = record else { return Ok(()) };
        record.message.set("timestamp", time.saturating_add(Duration::from_micros(1)).to_string());
        let (sender, key) = (self.agent.clone(), format!("retry {} {time}", stored.fingerprint));
        send_notification(self.context, &stored.location, sender, record, key, OnConflict::Send)
    }

    /// Notifies the owner of `claim` if another agent is releasing it by force.
    fn notify_worker(&self, stored: &StoredMessage, claim: &Claim) -> Result<()> {
        let StoredMessage { message, location, .. } = stored;
        if claim.owner == *self.agent || !self.force || claim.kind == ClaimKind::Backoff {
            return Ok(());
        }
        let text =
            format!("Your claim on {} is released; stop working on it", short_id(&message.id()));
        let notification = Message::from(Content::Text { text })
            .with("recipient", claim.owner.as_str())
            .with("priority", Priority::Urgent.as_str())
            .with("automatic", true);
        let (sender, key) =
            (self.agent.clone(), format!("release {} {}", claim.token, stored.fingerprint));
        send_notification(
            self.context,
            location,
            sender,
            stored.reply(notification),
            key,
            OnConflict::Send,
        )
    }
}
