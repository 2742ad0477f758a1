//! Iterates over the pending messages of a mailbox, and waits for more.

mod baseline;
mod urgent;
mod wait;

use std::time::{Duration, Instant};

use super::admission::{Admission, decide_admission};
use super::cancel::{CancelRequest, apply_requests, find_requests};
use super::claim_scan::ClaimScan;
use super::deferred::{DeferredScan, release_deferred};
use crate::post::task::TaskBoard;
use baseline::Baseline;
pub use urgent::Interruption;
pub(crate) use urgent::UrgentWatch;

use super::maintenance::{
    LOCK_RETRY_DELAY, MIN_SLICE_DURATION, MaintenanceTask, run_maintenance_slice,
};
use super::pending::{
    Order, PendingEntry, PendingScan, SkippedFiles, get_comparator, scan_pending,
};
use crate::message::{AgentName, Timestamp};
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::filter::Filter;
use crate::post::handle::PrefixCollisions;
use crate::post::route::route_for_agent;
use crate::post::scan::{FileStatus, MessageLoader};
use crate::post::stored_message::StoredMessage;
use crate::post::warning::{Warning, WarningLog};
use crate::store::cache::order::OrderCache;
use crate::store::{DirectoryWatcher, Entry, Mailbox, State, Waker, transition};

/// A maintenance slice lasts at least this many times as long as a scan, which keeps the total linear.
const SLICE_TO_SCAN_RATIO: u32 = 2;

/// Which pending messages an [`Inbox`] yields, and in which order.
#[derive(Clone, Debug)]
pub struct PollOptions {
    /// Only what matches.
    pub filter: Filter,
    /// By priority, or by time alone.
    pub order: Order,
    /// How often a wait rescans, since file events can be lost.
    pub interval: Duration,
    /// Whose urgent messages end a wait with [`Error::Interrupted`].
    pub interruption: Option<Interruption>,
}

impl Default for PollOptions {
    fn default() -> Self {
        Self {
            filter: Filter::default(),
            order: Order::default(),
            interval: Duration::from_secs(5),
            interruption: None,
        }
    }
}

/// An iterator over one agent's pending messages. It consumes none.
///
/// After [`wait`](Self::wait) or [`refresh`](Self::refresh) it yields those that it has not yet.
/// While it waits, and when it is dropped, it moves expired messages to `failed/`.
#[derive(Debug)]
pub struct Inbox<'a> {
    pub(crate) context: &'a Context,
    pub(crate) mailbox: Mailbox,
    pub(super) options: PollOptions,
    /// The mailbox of the worker that consumes it.
    pub(super) consumer: Option<Mailbox>,
    /// Whether each message is treated as work to do, so that a cancellation is not offered.
    pub(super) offers_jobs: bool,
    /// Whether a wait also ends on a message in any other mailbox.
    pub(super) watches_root: bool,
    pub(super) board: TaskBoard<'a>,
    pub(super) deferred: DeferredScan,
    /// Whether a refresh between two routings may scan only the files that events have named.
    pub(super) is_follower: bool,
    baseline: Option<Baseline>,
    /// Whether the last sleep ended without an event, and no refresh has followed.
    is_idle: bool,
    /// A cancellation stays pending until it has been applied.
    has_unapplied_requests: bool,
    urgent_watch: Option<Box<UrgentWatch<'a>>>,
    pub(super) warnings: WarningLog,
    messages: MessageLoader<'a, PendingEntry>,
    collisions: PrefixCollisions,
    /// The files that were yielded, or that do not match.
    pub(crate) skipped: SkippedFiles,
    pub(super) claims: ClaimScan,
    pub(super) maintenance_tasks: Vec<MaintenanceTask>,
    pub(super) scan_duration: Duration,
    /// When something will change without a file event.
    next_change: Option<Timestamp>,
    /// When the outboxes were last routed, and when they must be again before the interval ends.
    routed_at: Option<Instant>,
    next_routing: Option<Timestamp>,
    /// The value of `routed_at` when the outboxes were last searched for cancellations.
    outboxes_searched_at: Option<Instant>,
    watcher: DirectoryWatcher,
}

impl<'a> Inbox<'a> {
    pub(crate) fn open(
        context: &'a Context,
        agent: &AgentName,
        options: PollOptions,
    ) -> Result<Self> {
        let mut inbox = Self::new_unscanned(context, agent, options)?;
        inbox.refresh()?;
        // A sender's busy lock must not delay other messages, nor make the inbox look empty.
        if inbox.next_routing.is_some() && inbox.messages.len() == 0 {
            inbox.route(context)?.into_iter().for_each(|timeout| inbox.warnings.push(timeout));
            inbox.refresh()?;
        }
        Ok(inbox)
    }

    pub(crate) fn new_unscanned(
        context: &'a Context,
        agent: &AgentName,
        options: PollOptions,
    ) -> Result<Self> {
        let mailbox = context.root.mailbox(agent)?;
        let open_watch = |it| UrgentWatch::open(context, it, options.interval).map(Box::new);
        Ok(Self {
            context,
            urgent_watch: options.interruption.as_ref().map(open_watch).transpose()?,
            offers_jobs: mailbox.is_queue(),
            watches_root: false,
            board: TaskBoard::new(context),
            deferred: DeferredScan::default(),
            is_follower: false,
            baseline: None,
            is_idle: false,
            has_unapplied_requests: false,
            mailbox,
            options,
            consumer: None,
            warnings: WarningLog::default(),
            messages: MessageLoader::new(context, Vec::new()),
            collisions: PrefixCollisions::default(),
            skipped: SkippedFiles::default(),
            claims: ClaimScan::default(),
            maintenance_tasks: Vec::new(),
            scan_duration: Duration::ZERO,
            next_change: None,
            routed_at: None,
            next_routing: None,
            outboxes_searched_at: None,
            watcher: DirectoryWatcher::new(),
        })
    }

    /// Delivers what the outboxes contain for this agent, and scans the pending messages again.
    pub fn refresh(&mut self) -> Result<()> {
        let (context, start) = (self.context, Instant::now());
        self.messages = MessageLoader::new(context, Vec::new());
        if self.next_routing.is_some_and(|time| time <= context.now())
            || self.routed_at.is_none_or(|time| time.elapsed() >= self.options.interval)
        {
            // A missing directory lists as empty, so a follower would otherwise wait for ever.
            context.root.check_exists()?;
            context.root.mailbox(self.mailbox.name())?;
            self.route(&context.with_lock_timeout(MIN_SLICE_DURATION))?;
            self.baseline = None;
        }
        self.board.invalidate();
        self.deferred =
            release_deferred(context, &self.mailbox, &mut self.board, &mut self.warnings)?;
        let changed_names = self.watcher.take_changed_names(&self.mailbox.directory(State::Inbox));
        let mut baseline = self.baseline.take().and_then(|it| it.add_names(changed_names?));
        let entries = baseline.as_mut().map(|it| it.find_entries(&self.mailbox)).transpose()?;
        let mut scan = self.scan_and_cancel(entries)?;
        if let Some(baseline) = &baseline {
            scan.ids.extend(baseline.find_similar_ids(&scan.ids));
        } else {
            self.skipped.clear();
        }
        self.baseline = baseline.or_else(|| self.is_follower.then(|| Baseline::new(&scan))?);
        let comparator = get_comparator(self.options.order);
        self.messages = MessageLoader::new_unsorted(context, scan.messages, comparator);
        self.skipped.extend(scan.skipped);
        scan.ids.append(&mut scan.skipped_ids);
        (self.claims, self.collisions) = (scan.claims, PrefixCollisions::new(scan.ids));
        self.maintenance_tasks =
            self.claims.unfinalized.drain(..).map(MaintenanceTask::Finalize).collect();
        self.maintenance_tasks.append(&mut self.deferred.maintenance_tasks);
        self.next_change =
            self.next_routing.into_iter().chain(self.claims.get_next_change(context.now())).min();
        scan.unavailable.into_iter().for_each(|status| self.handle_unavailable(status));
        self.scan_duration = start.elapsed();
        Ok(())
    }

    /// Scans, and applies the cancellations that it finds before any of their targets is offered.
    fn scan_and_cancel(&mut self, entries: Option<Vec<Entry>>) -> Result<PendingScan> {
        let scan_inbox = |it: &Self, claims| {
            let Self { context, mailbox, options, skipped, .. } = it;
            scan_pending(context, mailbox, &options.filter, skipped, entries.clone(), claims)
        };
        let claims = std::mem::take(&mut self.is_idle).then(|| std::mem::take(&mut self.claims));
        let mut scan = scan_inbox(self, claims)?;
        let mut requests = std::mem::take(&mut scan.cancel_requests);
        let own_count = requests.len();
        if self.offers_jobs && !(scan.messages.is_empty() && scan.claims.active_ids.is_empty()) {
            requests.extend(self.find_misdirected_requests()?);
        }
        let result = apply_requests(self.context, &mut self.board, &requests);
        self.has_unapplied_requests = result.is_err();
        match result {
            Ok(false) => return Ok(scan),
            Ok(true) => {}
            Err(Error::Store(error)) if error.is_permission_denied() => {}
            Err(error) if error.is_lock_timeout() => {
                self.warnings.push(Warning::NotificationDeferred(error))
            }
            Err(error) => return Err(error),
        }
        let rescan = scan_inbox(self, None)?;
        // One that has arrived meanwhile is applied by the next refresh.
        if rescan.cancel_requests.len() > own_count {
            self.has_unapplied_requests = true;
            self.waker().wake();
        }
        Ok(rescan)
    }

    /// The cancellations of tasks that are addressed to a worker instead of to its queue.
    fn find_misdirected_requests(&mut self) -> Result<Vec<CancelRequest>> {
        // An outbox can be large, so it is searched only as often as it is routed.
        let is_due = self.outboxes_searched_at != self.routed_at || self.has_unapplied_requests;
        let mailboxes =
            if is_due { self.context.root.list_candidate_mailboxes()? } else { Vec::new() };
        let mut directories = Vec::from_iter(mailboxes.into_iter().map(|it| (it, State::Outbox)));
        let worker = self.consumer.clone().filter(|worker| *worker != self.mailbox);
        directories.extend(worker.map(|worker| (worker, State::Inbox)));
        let mut requests = find_requests(self.context, &mut self.board, &directories)?;
        requests.retain(CancelRequest::is_for_task);
        self.outboxes_searched_at = self.routed_at;
        Ok(requests)
    }

    /// Ends [`wait`](Self::wait) from another thread.
    pub fn waker(&self) -> Waker {
        self.watcher.waker()
    }

    /// Counts the matching messages that are left, with little reading unless there is a filter.
    /// They are yielded after the next refresh.
    pub fn count_remaining(&mut self) -> usize {
        self.drain_keys().len()
    }

    /// The warnings since the last call. None is repeated.
    pub fn take_warnings(&mut self) -> Vec<Warning> {
        self.warnings.take()
    }

    /// Routes the outboxes, and returns the lock timeouts, after which it is tried again soon.
    fn route(&mut self, context: &Context) -> Result<Vec<Warning>> {
        self.routed_at = Some(Instant::now());
        let (mut warnings, debounce_deadline) = route_for_agent(context, self.mailbox.name())?;
        let is_timeout =
            |it: &mut Warning| matches!(it, Warning::Error(it) if it.is_lock_timeout());
        let timeouts: Vec<Warning> = warnings.extract_if(.., is_timeout).collect();
        warnings.into_iter().for_each(|warning| self.warnings.push(warning));
        let retry_time = timeouts.first().map(|_| context.now().saturating_add(LOCK_RETRY_DELAY));
        self.next_routing = debounce_deadline.into_iter().chain(retry_time).min();
        Ok(timeouts)
    }

    /// The next matching message and its file key. A later scan finds it again.
    pub(crate) fn pop(&mut self) -> Option<(u64, StoredMessage)> {
        loop {
            // A file that has moved was most likely claimed by another consumer.
            let (entry, Ok(file)) = self.messages.next()? else { continue };
            if !file.as_ref().is_ok_and(|stored| stored.sort_key() == entry.sort_key) {
                OrderCache::discard(&self.mailbox);
            }
            match FileStatus::classify(self.context, file) {
                FileStatus::Read(mut stored) if !stored.is_expired(self.context.now()) => {
                    if !self.options.filter.matches(&stored) {
                        self.skipped.insert(entry.key, entry.sort_key.expiry);
                    } else if self.admit(&stored) {
                        stored.disambiguate_handle(&self.collisions);
                        return Some((entry.key, stored));
                    }
                }
                status => self.handle_unavailable(status),
            }
        }
    }

    /// Returns whether `stored` may be offered. If not, it is deferred or left to maintenance.
    fn admit(&mut self, stored: &StoredMessage) -> bool {
        let result = match decide_admission(self.context, &mut self.board, stored, self.offers_jobs)
        {
            Ok(Admission::Offer) => return true,
            Ok(Admission::Defer(due)) => {
                self.deferred.add(due);
                transition::defer_file(&stored.location, due).map(drop).map_err(Error::from)
            }
            Ok(Admission::Discard(_))
                if self.has_unapplied_requests && stored.message.cancels_another() =>
            {
                Ok(())
            }
            Ok(Admission::Discard(disposal)) => {
                self.maintenance_tasks
                    .push(MaintenanceTask::Discard(stored.location.clone(), disposal));
                Ok(())
            }
            Err(error) => Err(error),
        };
        match result {
            Err(Error::Store(error)) if error.is_permission_denied() => {}
            result => result.unwrap_or_else(|error| self.warnings.push(error.into())),
        }
        false
    }

    /// The keys of the messages that [`count_remaining`](Self::count_remaining) counts.
    pub(crate) fn drain_keys(&mut self) -> Vec<u64> {
        let has_filter = !self.options.filter.is_empty();
        let unread = self.messages.skip_unloaded(|entry| entry.is_unconditional && !has_filter);
        let mut keys: Vec<u64> = unread.into_iter().map(|entry| entry.key).collect();
        keys.extend(std::iter::from_fn(|| self.pop()).map(|(key, _)| key));
        keys
    }

    fn handle_unavailable(&mut self, status: FileStatus) {
        match status {
            FileStatus::Read(expired) => {
                self.maintenance_tasks.push(MaintenanceTask::FailExpired(expired.location));
            }
            FileStatus::Incomplete(stored, deadline) => {
                self.schedule_rescan(deadline);
                self.warnings.push(Warning::Incomplete(stored.location.path()));
            }
            FileStatus::Unreadable(file, deadline) => {
                if let Some(deadline) = deadline {
                    self.schedule_rescan(deadline);
                } else if file.is_corrupt() {
                    self.maintenance_tasks.push(MaintenanceTask::FailCorrupt(file.clone()));
                }
                self.warnings.push(Warning::Unreadable(file));
            }
            FileStatus::Known | FileStatus::Rejected | FileStatus::Cached(..) => {}
        }
    }

    pub(super) fn schedule_rescan(&mut self, time: Timestamp) {
        self.next_change = self.next_change.into_iter().chain([time]).min();
    }

    /// Leaves the tasks that the last scan found to a poll of this inbox.
    pub(crate) fn skip_maintenance(&mut self) {
        self.maintenance_tasks.clear();
    }

    /// Runs one slice of the tasks that the last scan found.
    pub(crate) fn run_maintenance(&mut self, deadline: Option<Instant>) {
        let tasks = std::mem::take(&mut self.maintenance_tasks);
        // A caller that only waits for a reply leaves other messages alone.
        if !self.options.filter.reply_to.is_empty() {
            return;
        }
        let end = Instant::now() + MIN_SLICE_DURATION.max(self.scan_duration * SLICE_TO_SCAN_RATIO);
        let (context, end) = (self.context, deadline.map_or(end, |deadline| deadline.min(end)));
        let delay =
            run_maintenance_slice(context, tasks, end, self.consumer.is_some(), &mut self.warnings);
        delay.into_iter().for_each(|it| self.schedule_rescan(context.now().saturating_add(it)));
    }
}

impl Iterator for Inbox<'_> {
    type Item = StoredMessage;

    fn next(&mut self) -> Option<StoredMessage> {
        let (key, stored) = self.pop()?;
        self.skipped.insert(key, stored.sort_key().expiry);
        Some(stored)
    }
}

/// A one-shot poll has printed its messages by now.
impl Drop for Inbox<'_> {
    fn drop(&mut self) {
        self.run_maintenance(None);
    }
}
