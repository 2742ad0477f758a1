//! The operations: send, route, poll, claim, archive. [`Post`] is the facade that every front end calls.

mod agent;
mod attachment;
mod attachment_error;
mod compact;
mod context;
mod draft;
mod error;
mod filter;
mod finalize;
mod handle;
pub(crate) mod hook_session;
pub(crate) mod import;
pub(crate) mod input_files;
pub(crate) mod parallel;
mod presence;
mod prune;
pub(crate) mod query;
mod question;
pub(crate) mod queue;
mod receipt;
pub(crate) mod remote;
mod reservation;
mod route;
pub(crate) mod scan;
mod search;
pub(crate) mod send;
mod stored_message;
pub(crate) mod task;
pub(crate) mod task_event;
#[cfg(test)]
mod tests;
pub(crate) mod validate;
mod wake_budget;
mod warning;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

pub use attachment::AttachmentFile;
pub use attachment_error::AttachmentError;
pub use draft::Draft;
pub use error::{Error, ErrorKind, Result};
pub use filter::Filter;
use hook_session::HookSession;
use import::{ImportOptions, ImportReport};
use presence::with_presence;
pub use presence::{AgentState, PresenceGuard};
pub use prune::{PruneOptions, PruneReport};
pub use query::briefing::Briefing;
pub use query::list::{ListOptions, MessageIter};
use query::show::MessageDetails;
use query::status::StatusReport;
use query::tasks::TaskWatcher;
pub use question::AnsweredIds;
pub use queue::{
    ActionResult, ActionStatus, ClaimDecision, ClaimedMessage, Consumer, Inbox, Interruption,
    Order, PollOptions, ReplyWaiter, RetryOptions, Tenure,
};
pub use receipt::{CancelResult, CancelStatus, DeliveryStatus, Receipt};
pub use reservation::{RepositoryPath, ReserveOptions};
pub use route::{RoutedFile, Router};
use scan::IncrementalScanner;
pub use scan::Query;
pub use search::Search;
pub use send::{SendOptions, SendReport};
pub use stored_message::{StoredMessage, UnreadableFile};
pub use task::{Blocker, BlockerState, Task};
pub use task_event::reports_failure;
pub use warning::Warning;

pub use crate::store::{AgentProfile, DeadLetterReason, FailureCode, Location, Reservation};

use context::Context;
use remote::{ConnectionState, InboundSpool, OutboundSpool, OutboxWatcher, RelayLock, RelayStatus};

use crate::format::{InputKind, Reader, Schemas};
use crate::message::{AgentName, Attachment, Message, Timestamp};
use crate::store::{LOCK_TIMEOUT, Root, load_schemas};

/// The operations on one root.
#[derive(Clone, Debug)]
pub struct Post {
    context: Context,
}

impl Post {
    /// Works on `root`, with the schemas that its config names and the system's clock.
    pub fn new(root: Root) -> Result<Self> {
        let schemas = root.schemas_directory().as_deref().map(load_schemas).transpose()?;
        let clock = Arc::new(|| SystemTime::now().into());
        let schemas = schemas.map(Arc::new);
        Ok(Self { context: Context { root, schemas, clock, lock_timeout: LOCK_TIMEOUT } })
    }

    /// Takes the time from `clock`.
    #[must_use]
    pub fn with_clock(self, clock: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self { context: Context { clock: Arc::new(clock), ..self.context } }
    }

    /// Enforces these content schemas instead of the config's.
    #[must_use]
    pub fn with_schemas(self, schemas: Schemas) -> Self {
        Self { context: Context { schemas: Some(schemas.into()), ..self.context } }
    }

    /// The root.
    pub fn root(&self) -> &Root {
        &self.context.root
    }

    /// The custom content schemas, if there are any.
    pub fn schemas(&self) -> Option<&Schemas> {
        self.context.schemas.as_deref()
    }

    /// The current time of the clock.
    pub fn now(&self) -> Timestamp {
        self.context.now()
    }

    /// A reader that enforces this root's content schemas.
    pub fn reader(&self, input_kind: InputKind) -> Reader<'_> {
        self.context.reader(input_kind)
    }

    /// Validates every draft, then delivers each to each of its recipients.
    ///
    /// A message for a remote agent stays queued in the outbox, for the relay.
    ///
    /// Once this returns `Ok`, the messages survive any crash. After [`Error::PartialDelivery`] the
    /// receipts say how far each got; after any other error nothing was sent.
    pub fn send(&self, drafts: &[Draft], options: &SendOptions) -> Result<SendReport> {
        queue::cancel::send_and_cancel(&self.context, drafts, options)
    }

    /// Cancels the task with the id `target`, or else the message with that handle, as its sender.
    /// Check the result for each recipient.
    pub fn cancel(
        &self,
        agent: &AgentName,
        target: &str,
        reason: Option<&str>,
    ) -> Result<Vec<Result<CancelResult>>> {
        queue::cancel::cancel_messages(&self.context, agent, target, reason)
    }

    /// Sends the result of a message and archives it, as one step that is safe to repeat. The result
    /// is a `completed` status for an assignment, and otherwise a reply.
    ///
    /// After [`Error::Cancelled`], the result has still been delivered.
    pub fn done(
        &self,
        agent: &AgentName,
        handle: &str,
        text: Option<&str>,
        attachments: &[AttachmentFile],
    ) -> Result<ActionResult> {
        queue::actions::finish_message(&self.context, agent, handle, text, attachments)
    }

    /// Verifies the attachments of `message`, and copies them into `directory` under their names.
    ///
    /// It overwrites no file, and after an error it has saved none. A file that is already there with
    /// the same bytes counts as saved.
    pub fn save_attachments(&self, message: &Message, directory: &Path) -> Result<Vec<Attachment>> {
        attachment::save_attachments(&self.context, message, directory)
    }

    /// The state of the task with `task_id` for each of its recipients; none if it is unknown.
    pub fn read_task(&self, task_id: &str) -> Result<Vec<Task>> {
        query::tasks::read_task(&self.context, task_id)
    }

    /// The message that `handle` identifies among those that `agent` has sent, at its recipient.
    pub fn find_sent(&self, agent: &AgentName, handle: &str) -> Result<StoredMessage> {
        queue::cancel::find_sent(&self.context, agent, handle)
    }

    /// Sends `reply`, and then archives the message with the handle `archived_handle`, if given.
    ///
    /// Returns the result of each step. Nothing is archived unless the reply was sent.
    pub fn send_reply(
        &self,
        agent: &AgentName,
        reply: Draft,
        options: &SendOptions,
        archived_handle: Option<&str>,
    ) -> (Result<SendReport>, Result<Option<ActionResult>>) {
        let sent = self.send(&[reply], options);
        let archive = |handle| self.archive(agent, &[handle])?.remove(0);
        let archived = archived_handle.filter(|_| sent.is_ok()).map(archive).transpose();
        (sent, archived)
    }

    /// Prepares to wait for the replies to what `sender` has just sent.
    pub fn await_replies(&self, sender: &AgentName, receipts: &[Receipt]) -> ReplyWaiter<'_> {
        ReplyWaiter::new(&self.context, sender, receipts)
    }

    /// Prepares to route every outbox. With `dry_run`, a pass only reports what it would do.
    pub fn create_router(&self, dry_run: bool) -> Router<'_> {
        route::create_router(&self.context, dry_run)
    }

    /// The pending messages of `agent`, in order. It consumes none, and skips unreadable files.
    pub fn poll(&self, agent: &AgentName) -> Result<Vec<StoredMessage>> {
        Ok(self.inbox(agent, PollOptions::default())?.collect())
    }

    /// The number of messages that [`poll`](Self::poll) would return, with little reading.
    pub fn count_pending(&self, agent: &AgentName) -> Result<usize> {
        let mut inbox = self.inbox(agent, PollOptions::default())?;
        let count = inbox.count_remaining();
        inbox.skip_maintenance();
        Ok(count)
    }

    /// Opens the inbox of `agent`, to iterate over it, wait on it or consume it.
    pub fn inbox(&self, agent: &AgentName, options: PollOptions) -> Result<Inbox<'_>> {
        Inbox::open(&self.context, agent, options)
    }

    /// Lists messages from every state and from the packed history.
    pub fn list(&self, options: &ListOptions) -> Result<MessageIter<'_>> {
        query::list::list_messages(&self.context, options)
    }

    /// The message that `handle` identifies among those that `agent` has received, claimed or sent.
    ///
    /// If the handle carries a claim, that must still be valid.
    pub fn find_own(&self, agent: &AgentName, handle: &str) -> Result<StoredMessage> {
        queue::actions::find_own(&self.context, agent, handle)
    }

    /// The direct replies to `stored`, oldest first.
    pub fn find_replies(&self, stored: &StoredMessage) -> Result<Vec<StoredMessage>> {
        query::show::find_replies(&self.context, stored)
    }

    /// Archives messages, and sends any `ack` that they request. Check the result of each handle.
    pub fn archive(
        &self,
        agent: &AgentName,
        handles: &[&str],
    ) -> Result<Vec<Result<ActionResult>>> {
        queue::actions::archive_messages(&self.context, agent, handles)
    }

    /// Moves messages to `failed/`, and sends `reason` to their senders.
    pub fn fail(
        &self,
        agent: &AgentName,
        handles: &[&str],
        reason: &str,
    ) -> Result<Vec<Result<ActionResult>>> {
        queue::actions::fail_messages(&self.context, agent, handles, reason)
    }

    /// Makes claimed, failed or archived messages pending again, with their attempts at zero.
    /// A message that failed in the outbox returns there.
    pub fn retry(
        &self,
        agent: &AgentName,
        handles: &[&str],
        options: RetryOptions,
    ) -> Result<Vec<Result<ActionResult>>> {
        queue::actions::retry_messages(&self.context, agent, handles, options)
    }

    /// [`retry`](Self::retry) for every failed message that `agent` has received, sent or worked on.
    pub fn retry_failed(
        &self,
        agent: &AgentName,
        options: RetryOptions,
    ) -> Result<Vec<Result<ActionResult>>> {
        queue::actions::retry_failed(&self.context, agent, options)
    }

    /// Makes the lease on a claimed message end `lease` from now.
    pub fn renew(&self, agent: &AgentName, handle: &str, lease: Duration) -> Result<ActionResult> {
        queue::actions::renew_lease(&self.context, agent, handle, lease)
    }

    /// Packs old messages, deletes them if requested, and cleans up after crashes.
    pub fn prune(&self, agent: &AgentName, options: &PruneOptions) -> Result<PruneReport> {
        prune::prune_mailbox(&self.context, agent, options)
    }

    /// Deletes the attachments that no message names and that were not used in the last hour, and
    /// returns their count. It fails, and deletes none, unless every message can be read.
    pub fn prune_attachments(&self, dry_run: bool) -> Result<usize> {
        prune::prune_attachments(&self.context, dry_run)
    }
}

/// Working beside other agents.
impl Post {
    /// Shows `agent` in `state` for as long as the result lives. `None` if it has no mailbox.
    pub fn hold_presence(&self, agent: &AgentName, state: AgentState) -> Option<PresenceGuard> {
        with_presence(&self.context, agent, |presence| presence.hold(state))
    }

    /// What `agent` is doing. `None` if it has never been live.
    pub fn read_presence(&self, agent: &AgentName) -> Option<AgentState> {
        with_presence(&self.context, agent, |presence| presence.read_state())?
    }

    /// Records that `agent` acts now. No other method does.
    pub fn record_activity(&self, agent: &AgentName) {
        with_presence(&self.context, agent, |presence| presence.record_activity());
    }

    /// Sets the fields of the agent's profile that `changes` has. An empty text clears one.
    pub fn update_profile(&self, agent: &AgentName, changes: AgentProfile) -> Result<AgentProfile> {
        agent::update_profile(&self.context, agent, changes)
    }

    /// Retires a mailbox that has no pending message. Its history stays readable.
    pub fn remove_agent(&self, agent: &AgentName) -> Result<()> {
        agent::remove_agent(&self.context, agent)
    }

    /// What `agent` needs in order to resume its work.
    pub fn collect_briefing(&self, agent: &AgentName) -> Result<Briefing> {
        query::briefing::collect_briefing(&self.context, agent)
    }

    /// The value for [`Filter::unanswered`], from the messages of `agent` or of everyone.
    pub fn find_answered(
        &self,
        agent: Option<&AgentName>,
        since: Option<Timestamp>,
    ) -> Result<AnsweredIds> {
        query::briefing::find_answered(&self.context, agent, since)
    }

    /// Reserves or renews all of `paths`, or fails with [`Error::Reserved`] and reserves none.
    pub fn reserve(
        &self,
        agent: &AgentName,
        paths: &[RepositoryPath],
        options: &ReserveOptions,
    ) -> Result<Vec<Reservation>> {
        reservation::reserve_paths(&self.context, agent, paths, options)
    }

    /// [`reserve`](Self::reserve), which waits until `deadline` while there is a conflict.
    pub fn wait_and_reserve(
        &self,
        agent: &AgentName,
        paths: &[RepositoryPath],
        options: &ReserveOptions,
        deadline: Option<Instant>,
        interruption: Option<&Interruption>,
    ) -> Result<Vec<Reservation>> {
        reservation::wait_and_reserve(&self.context, agent, paths, options, deadline, interruption)
    }

    /// Ends the reservations of `agent` at or below `paths`, or all of them, and returns them.
    pub fn release(
        &self,
        agent: &AgentName,
        paths: Option<&[RepositoryPath]>,
    ) -> Result<Vec<Reservation>> {
        reservation::release_paths(&self.context, agent, paths)
    }

    /// The reservations that have not ended, by path.
    pub fn list_reservations(&self) -> Result<Vec<Reservation>> {
        reservation::list_reservations(&self.context)
    }

    /// The reservations on `paths` of everyone but `agent`.
    pub fn find_conflicts(
        &self,
        agent: Option<&AgentName>,
        paths: &[RepositoryPath],
    ) -> Result<Vec<Reservation>> {
        reservation::find_conflicts(&self.context, agent, paths)
    }
}

/// The operations whose types are in `internal`. Any release may change them.
#[doc(hidden)]
impl Post {
    /// The file that `handle` identifies anywhere in the root. The mailbox of `agent` comes first.
    pub fn show(&self, agent: Option<&AgentName>, handle: &str) -> Result<MessageDetails> {
        query::show::show_message(&self.context, agent, handle)
    }

    /// Every agent's counts, and every health issue.
    pub fn collect_status(&self) -> Result<StatusReport> {
        query::status::collect_status(&self.context)
    }

    /// Prepares to read the tasks in all messages from the time `since` on.
    pub fn watch_tasks(&self, since: Option<Timestamp>) -> TaskWatcher<'_> {
        TaskWatcher::new(&self.context, since)
    }

    /// Prepares to run `query` repeatedly. The first scan finds every match.
    pub fn create_scanner(&self, query: Query) -> IncrementalScanner<'_> {
        IncrementalScanner::new(&self.context, query)
    }

    /// The messages at `locations`, except those that have moved.
    pub fn load_messages<'a>(
        &self,
        locations: impl IntoIterator<Item = &'a Location>,
    ) -> Vec<StoredMessage> {
        scan::load_messages(&self.context, locations)
    }

    /// Imports the messages in `files`, and calls `progress` with the number of files done.
    ///
    /// Importing a message again adds nothing, so a failed import can be repeated.
    pub fn import(
        &self,
        files: &[PathBuf],
        options: &ImportOptions,
        progress: impl FnMut(usize),
    ) -> Result<ImportReport> {
        import::import_files(&self.context, files, options, progress)
    }

    /// The session of `agent` that its harness calls `id`. The agent also serves `queues`.
    pub fn open_session(
        &self,
        agent: &AgentName,
        queues: &[AgentName],
        id: &str,
    ) -> Result<HookSession<'_>> {
        HookSession::open(&self.context, agent, queues, id)
    }

    /// Writes one pack of an agent's `sent/` if that is due, and returns whether more may be.
    ///
    /// The sender's lock is held only for that one pack, however large the backlog is.
    pub fn compact_sent_batch(&self, agent: &AgentName) -> Result<bool> {
        compact::compact_sent_batch(&self.context, agent)
    }

    /// Records that a hook of `agent` has run, during a turn or else at its end.
    pub fn record_hook(&self, agent: &AgentName, is_working: bool) {
        with_presence(&self.context, agent, |presence| presence.record_hook(is_working));
    }

    /// The expired reservations of `agent` on `paths` that no earlier call has returned.
    pub fn take_expired_reservations(
        &self,
        agent: &AgentName,
        paths: &[RepositoryPath],
    ) -> Result<Vec<Reservation>> {
        reservation::take_expired(&self.context, agent, paths)
    }

    /// Prepares to receive messages from other roots.
    pub fn create_inbound_spool(&self) -> InboundSpool {
        InboundSpool::new(&self.context)
    }

    /// Prepares to send messages to other roots.
    pub fn create_outbound_spool(&self) -> OutboundSpool {
        OutboundSpool::new(&self.context)
    }

    /// Prepares to watch every outbox.
    pub fn create_outbox_watcher(&self) -> OutboxWatcher {
        OutboxWatcher::new(&self.context)
    }

    /// Becomes this root's relay, unless it has one.
    pub fn acquire_relay_lock(&self) -> Result<RelayLock> {
        RelayLock::acquire(&self.context)
    }

    /// The relay's status, or `None` if no relay is configured.
    pub fn read_relay_status(&self) -> Result<Option<RelayStatus>> {
        remote::read_relay_status(&self.context)
    }

    /// Whether a relay runs and is connected.
    pub fn read_relay_connection(&self) -> Result<ConnectionState> {
        remote::read_relay_connection(&self.context)
    }
}
