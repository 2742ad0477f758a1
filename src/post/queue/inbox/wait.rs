//! Sleeps until the pending messages of an inbox may have changed.

use std::time::{Duration, Instant};

use super::Inbox;
use crate::message::Timestamp;
use crate::post::error::Result;
use crate::store::watch::HAS_CLOSE_EVENTS;
use crate::store::{DirectoryWatcher, State};

/// Where a report on a task can first appear.
const REPORT_STATES: [State; 3] = [State::Outbox, State::Inbox, State::Archive];

impl Inbox<'_> {
    /// Sleeps until a message may have arrived, and [refreshes](Self::refresh).
    ///
    /// Returns false, without doing either, once `deadline` has passed.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Result<bool> {
        let is_in_time = self.sleep(deadline)?;
        if is_in_time {
            self.refresh()?;
        }
        Ok(is_in_time)
    }

    /// Fails if an urgent message has arrived for the agent in the options' `interruption`.
    pub fn check_interruption(&mut self) -> Result<()> {
        let Some(watch) = &mut self.urgent_watch else { return Ok(()) };
        let is_own = watch.inbox.mailbox == self.mailbox;
        watch.check(|stored| is_own && self.options.filter.matches(stored))
    }

    /// Makes later waits ignore urgent messages.
    pub fn disable_interruption(&mut self) {
        self.urgent_watch = None;
    }

    /// [`wait`](Self::wait) without the refresh.
    pub(crate) fn sleep(&mut self, deadline: Option<Instant>) -> Result<bool> {
        self.sleep_beside(&mut [], deadline)
    }

    /// [`sleep`](Self::sleep), which a change to any of `others` ends too.
    pub(crate) fn sleep_beside(
        &mut self,
        others: &mut [Self],
        deadline: Option<Instant>,
    ) -> Result<bool> {
        self.check_interruption()?;
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            return Ok(false);
        }
        self.run_maintenance(deadline);
        let mut watcher = std::mem::take(&mut self.watcher);
        let inboxes =
            others.iter().chain([&*self]).chain(self.urgent_watch.as_ref().map(|it| &it.inbox));
        let next_change = inboxes.filter_map(|inbox| inbox.add_watches(&mut watcher)).min();
        self.watcher = watcher;

        let timeout = deadline.map_or(Duration::MAX, |time| time - Instant::now());
        let until_change =
            next_change.map_or(Duration::MAX, |it| it.duration_since(self.context.now()));
        let elapsed = self.routed_at.map_or(Duration::ZERO, |time| time.elapsed());
        let until_routing = self.options.interval.saturating_sub(elapsed);
        let is_woken = self.watcher.sleep(timeout.min(until_change).min(until_routing));
        if !is_woken && timeout <= until_change {
            // The last scan before the deadline includes the outboxes.
            self.schedule_routing();
        }
        self.is_idle = !is_woken && timeout > until_change.min(until_routing);
        let urgent_inbox = self.urgent_watch.as_mut().map(|watch| &mut watch.inbox);
        others.iter_mut().chain(urgent_inbox).for_each(|inbox| inbox.is_idle = self.is_idle);
        Ok(true)
    }

    /// Sleeps until a claimed message may have been cancelled. Unlike [`sleep`](Self::sleep), it
    /// ignores what only makes more messages pending.
    pub(in crate::post::queue) fn sleep_until_cancellation(&mut self, deadline: Option<Instant>) {
        self.watcher.add(self.mailbox.path());
        for state in [State::Inbox, State::Cancelled] {
            self.watcher.add(&self.mailbox.directory(state));
        }
        if let Some(worker) = &self.consumer {
            self.watcher.add(&worker.directory(State::Inbox));
        }
        let timeout = deadline.map_or(Duration::MAX, |time| time - Instant::now());
        self.is_idle = !self.watcher.sleep(timeout.min(self.options.interval));
    }

    /// Makes the next refresh deliver what the outboxes contain.
    pub(in crate::post::queue) fn schedule_routing(&mut self) {
        self.routed_at = None;
    }

    /// Watches what can make a message pending, and returns when that happens without a file event.
    pub(super) fn add_watches(&self, watcher: &mut DirectoryWatcher) -> Option<Timestamp> {
        // The mailbox itself reports the directories that it does not have yet.
        watcher.add(self.mailbox.path());
        for state in [State::Inbox, State::Deferred, State::Cancelled] {
            watcher.add(&self.mailbox.directory(state));
        }
        if HAS_CLOSE_EVENTS && !self.claims.holders.is_empty() {
            watcher.add(&self.mailbox.work_directory());
        }
        if self.watches_root || self.deferred.has_dependents {
            watcher.add(self.context.root.path());
            for mailbox in self.context.root.list_candidate_mailboxes().unwrap_or_default() {
                REPORT_STATES.iter().for_each(|state| watcher.add(&mailbox.directory(*state)));
            }
        }
        self.next_change.into_iter().chain(self.deferred.next_due).min()
    }
}
