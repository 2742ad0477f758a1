//! Claims messages so that no other consumer gets them, and records their outcomes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::claim_lookup::{ClaimState, hash_release, read_claim_state};
use super::inbox::Inbox;
use super::maintenance::{LOCK_RETRY_DELAY, MaintenanceTask, dead_letter};
use super::own_report::{OwnReport, read_own_report};
use crate::message::{AgentName, Timestamp};
use crate::post::context::Context;
use crate::post::draft::Draft;
use crate::post::error::Result;
use crate::post::finalize::archive_batch::ArchiveBatch;
use crate::post::finalize::{complete_message, complete_with_result};
use crate::post::handle::format_claim_handle;
use crate::post::scan::load_messages;
use crate::post::send::{SendOptions, render_reply};
use crate::post::stored_message::{StoredMessage, read_location};
use crate::post::warning::Warning;
use crate::store::cache::recent_set::RecentSet;
use crate::store::pack::Pack;
use crate::store::transition::PendingResult;
use crate::store::{
    self, Claim, ClaimKind, ClaimToken, FailureCode, Location, Lock, LockKind, Mailbox, State,
    transition,
};

/// A long backlog is rescanned, so that an urgent message can overtake it, once processing has
/// taken this many times as long as the scan. That keeps the total linear.
const WORK_TO_SCAN_RATIO: u32 = 20;
const MIN_RESCAN_INTERVAL: Duration = Duration::from_millis(50);
/// After a lock timeout, a consumer does not wait for that lock again for this long.
const LOCK_WAIT_SUSPENSION: Duration = Duration::from_mins(1);

/// How long a consumer's claims last.
#[derive(Clone, Copy, Debug)]
pub enum Tenure {
    /// As long as the [`Consumer`] and its process live.
    Process,
    /// This long, even if the process ends.
    Lease(Duration),
}

/// What [`Consumer::take_if`] does with a pending message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimDecision {
    /// Claims it.
    Claim,
    /// Leaves it pending, and goes on to the next.
    Skip,
    /// Leaves it pending, and claims nothing.
    Stop,
}

/// A message that a consumer has claimed. Dropping it leaves the claim to expire.
#[derive(Debug)]
#[must_use]
pub struct ClaimedMessage {
    /// The message, in `claimed/`.
    pub mail: StoredMessage,
    claim: Claim,
    claimed_at: Timestamp,
}

impl ClaimedMessage {
    /// A handle that carries the claim, and is rejected once another worker has claimed the message.
    pub fn handle(&self) -> String {
        format_claim_handle(&self.mail.handle(), self.claim.token)
    }
}

/// One of any number of consumers of a mailbox. Each message goes to one of them.
#[derive(Debug)]
pub struct Consumer<'a> {
    inbox: Inbox<'a>,
    worker: AgentName,
    tenure: Tenure,
    /// Shows that this process is alive. It is taken before the first claim.
    liveness_lock: Option<(ClaimToken, Lock)>,
    archive_batch: ArchiveBatch,
    /// The position of each [`hash_release`] among the releases of claims.
    release_order: HashMap<u64, usize>,
    /// The messages of this scan that this worker has released, which come after all others.
    postponed: BTreeMap<usize, StoredMessage>,
    /// `None` if the next claim needs a new scan.
    scanned_at: Option<Instant>,
    maintained_at: Instant,
    lock_timed_out_at: Option<Instant>,
}

impl<'a> Inbox<'a> {
    /// Consumes this inbox as `worker`, who need not be its owner.
    pub fn consume(mut self, worker: &AgentName, tenure: Tenure) -> Result<Consumer<'a>> {
        // A removed agent cannot report a result, so it may only empty its own inbox.
        let mailbox = match worker == self.mailbox.name() {
            true => self.context.root.mailbox(worker)?,
            false => self.context.root.open_active_mailbox(worker)?,
        };
        let worker = self.consumer.insert(mailbox).name().clone();
        self.context.root.ensure_protected();
        if worker != *self.mailbox.name() && !self.offers_jobs {
            self.offers_jobs = true;
            if !has_sent_own_message(self.context, &self.mailbox)? {
                self.mailbox.mark_as_queue()?;
                self.warnings.push(Warning::MarkedAsQueue(self.mailbox.name().clone()));
            }
        }
        let released = match tenure {
            Tenure::Lease(_) => RecentSet::Released.load(&self.mailbox),
            Tenure::Process => Vec::new(),
        };
        Ok(Consumer {
            release_order: released.into_iter().zip(0..).collect(),
            postponed: BTreeMap::new(),
            inbox: self,
            worker,
            tenure,
            liveness_lock: None,
            archive_batch: ArchiveBatch::default(),
            scanned_at: Some(Instant::now()),
            maintained_at: Instant::now(),
            lock_timed_out_at: None,
        })
    }
}

/// Whether anything but notifications was sent under the mailbox's name, as an agent would.
fn has_sent_own_message(context: &Context, mailbox: &Mailbox) -> Result<bool> {
    for state in [State::Outbox, State::Sent] {
        for entry in mailbox.list(state)? {
            let file = read_location(context, Location::new(mailbox, state, entry.name))?;
            if file.is_some_and(|file| !file.is_ok_and(|stored| stored.message.is_automatic())) {
                return Ok(true);
            }
        }
    }
    Ok(!Pack::list(mailbox, State::Sent)?.is_empty())
}

impl<'a> Consumer<'a> {
    /// Treats each message as work to do, as in a queue: a cancellation is applied and not offered.
    #[must_use]
    pub fn with_jobs_only(mut self) -> Self {
        self.inbox.offers_jobs = true;
        self
    }

    /// With `is_follower`, a refresh may leave a message that has only just arrived to the next
    /// [`wait`](Self::wait). It then need not list the messages that the filter has rejected.
    #[must_use]
    pub fn with_follow(mut self, is_follower: bool) -> Self {
        self.inbox.is_follower = is_follower;
        self
    }

    /// The underlying inbox, for its warnings, its count and its waker.
    pub fn inbox(&mut self) -> &mut Inbox<'a> {
        &mut self.inbox
    }

    /// Scans the pending messages again.
    pub fn refresh(&mut self) -> Result<()> {
        // A backlog that never ends must not postpone maintenance for ever.
        if self.maintained_at.elapsed() >= self.inbox.options.interval {
            self.run_maintenance();
        }
        // An idle consumer creates no file, since its root may be being deleted.
        if self.has_lost_liveness_lock()? && !self.inbox.mailbox.list(State::Claimed)?.is_empty() {
            self.acquire_liveness_lock()?;
        }
        self.inbox.refresh()?;
        self.postponed.clear();
        self.scanned_at = Some(Instant::now());
        Ok(())
    }

    /// [`Inbox::wait`] for a consumer.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Result<bool> {
        let is_in_time = self.inbox.sleep(deadline)?;
        if is_in_time {
            self.refresh()?;
        }
        Ok(is_in_time)
    }

    /// Sleeps until a claimed message may have been cancelled, or until `deadline`, and refreshes.
    pub fn wait_for_cancellation(&mut self, deadline: Option<Instant>) -> Result<()> {
        self.inbox.sleep_until_cancellation(deadline);
        self.refresh()
    }

    /// Claims the next pending message, if there is one.
    pub fn take(&mut self) -> Result<Option<ClaimedMessage>> {
        self.take_if(|_| ClaimDecision::Claim)
    }

    /// [`take`](Self::take), with `decide` called on each message before it is claimed.
    pub fn take_if(
        &mut self,
        mut decide: impl FnMut(&StoredMessage) -> ClaimDecision,
    ) -> Result<Option<ClaimedMessage>> {
        let interval = MIN_RESCAN_INTERVAL.max(self.inbox.scan_duration * WORK_TO_SCAN_RATIO);
        if self.scanned_at.is_none_or(|time| time.elapsed() >= interval) {
            self.refresh()?;
        }
        while let Some(stored) = self.pop() {
            if stored.location.attempts() >= self.max_attempts() {
                self.inbox.maintenance_tasks.push(MaintenanceTask::FailAbandoned(stored.location));
                continue;
            }
            match decide(&stored) {
                ClaimDecision::Claim => {
                    if let Some(claimed) = self.claim(stored)? {
                        return Ok(Some(claimed));
                    }
                }
                ClaimDecision::Skip => {}
                ClaimDecision::Stop => break,
            }
        }
        Ok(None)
    }

    /// Archives a message. Returns false if its claim has passed to another worker, or has ended.
    pub fn complete(&mut self, claimed: &ClaimedMessage) -> Result<bool> {
        let StoredMessage { location, message, .. } = &claimed.mail;
        let context = self.get_finalizing_context();
        let result = complete_message(&context, location, Some(message), &mut self.archive_batch);
        self.finish_completion(result)
    }

    /// [`complete`](Self::complete), which also sends `reply` if and only if it returns true.
    pub fn complete_with_reply(&mut self, claimed: &ClaimedMessage, reply: Draft) -> Result<bool> {
        let (context, stored) = (self.get_finalizing_context(), &claimed.mail);
        let options = SendOptions { from: Some(self.worker.clone()), ..SendOptions::default() };
        let text = &render_reply(&context, reply, &options)?;
        let reply = Some(PendingResult { fingerprint: stored.fingerprint, text });
        let result =
            complete_with_result(&context, &stored.location, reply, &mut self.archive_batch);
        self.finish_completion(result)
    }

    /// What the worker has itself reported on the task of `claimed` since it was claimed.
    pub fn read_own_report(&mut self, claimed: &ClaimedMessage) -> Result<OwnReport> {
        let ClaimedMessage { mail, claimed_at, .. } = claimed;
        read_own_report(self.inbox.context, &mut self.inbox.board, mail, &self.worker, *claimed_at)
    }

    fn finish_completion(&mut self, result: Result<bool>) -> Result<bool> {
        let was_claimed = self.defer_on_lock_timeout(result)?.unwrap_or(true);
        self.archive_batch.flush_if_full(self.inbox.context)?;
        Ok(was_claimed)
    }

    /// Moves a message to `failed/`, and sends `reason` and any `output` of its handler to its sender.
    pub fn fail(
        &mut self,
        claimed: &ClaimedMessage,
        code: FailureCode,
        reason: &str,
        output: Option<&str>,
    ) -> Result<()> {
        let (context, location) = (self.get_finalizing_context(), &claimed.mail.location);
        let result =
            dead_letter(&context, location, code, reason.into(), output, &mut self.inbox.warnings);
        self.defer_on_lock_timeout(result).map(drop)
    }

    /// Makes a message pending again, without counting the attempt.
    pub fn release(&mut self, ClaimedMessage { mail, claim, .. }: &ClaimedMessage) -> Result<()> {
        Ok(transition::release_claim(&mail.location, claim)?)
    }

    /// Records a failed attempt, and returns the delay before the next.
    pub fn retry_later(&mut self, claimed: &ClaimedMessage, reason: &str) -> Result<Duration> {
        let (context, location) = (self.inbox.context, &claimed.mail.location);
        let delay = claimed.claim.compute_backoff();
        let deadline = context.now().saturating_add(delay);
        let claim = Claim { kind: ClaimKind::Backoff, deadline, ..claimed.claim.clone() };
        self.inbox.claims.backoffs.extend(transition::claim_file(location, &claim)?);
        self.inbox.schedule_rescan(deadline);
        context.log_error(location.mailbox()?, "ATTEMPT_FAILED", location.file_name(), reason);
        Ok(delay)
    }

    /// Whether a failure of this attempt would be the last allowed.
    pub fn is_last_attempt(&self, claimed: &ClaimedMessage) -> bool {
        claimed.claim.attempts >= self.max_attempts()
    }

    /// Whether any matching message is waiting for another attempt.
    pub fn has_retries(&self) -> bool {
        let Inbox { context, options, claims, .. } = &self.inbox;
        let mut messages = claims.backoffs.iter().flat_map(|it| load_messages(context, [it]));
        messages.any(|stored| options.filter.matches(&stored))
    }

    /// The matching messages that are deferred. With `due_before`, only those that time alone
    /// releases by then.
    pub fn list_deferred(&self, due_before: Option<Timestamp>) -> Result<Vec<StoredMessage>> {
        let Inbox { context, mailbox, options, .. } = &self.inbox;
        let entries = mailbox.list(State::Deferred)?.into_iter();
        let mut locations: Vec<_> =
            entries.map(|it| Location::new(mailbox, State::Deferred, it.name)).collect();
        locations
            .retain(|it| due_before.is_none_or(|end| it.due_time().is_some_and(|due| due <= end)));
        let mut messages = load_messages(context, &locations);
        messages.retain(|stored| options.filter.matches(stored));
        messages.sort_by_key(|stored| stored.time);
        Ok(messages)
    }

    /// What another process, such as a handler, has done with a claimed message.
    pub fn read_claim_state(&self, claimed: &ClaimedMessage) -> Result<ClaimState> {
        read_claim_state(self.inbox.context, &claimed.mail, &claimed.claim, claimed.claimed_at)
    }

    /// A file that keeps this consumer's claims active for as long as any process has it open.
    pub fn clone_liveness_lock(&self) -> io::Result<Option<File>> {
        self.liveness_lock.as_ref().map(|(_, lock)| lock.try_clone_file()).transpose()
    }

    /// Syncs what was archived, packs what is due, and runs one slice of maintenance.
    pub fn flush(&mut self) -> Result<()> {
        self.run_maintenance();
        self.archive_batch.close(self.inbox.context)
    }

    fn pop(&mut self) -> Option<StoredMessage> {
        while let Some((_, stored)) = self.inbox.pop() {
            let hash =
                (!self.release_order.is_empty()).then(|| hash_release(&stored, &self.worker));
            match hash.and_then(|hash| self.release_order.get(&hash)) {
                Some(position) => _ = self.postponed.insert(*position, stored),
                None => return Some(stored),
            }
        }
        self.postponed.pop_first().map(|(_, stored)| stored)
    }

    fn claim(&mut self, stored: StoredMessage) -> Result<Option<ClaimedMessage>> {
        let now = self.inbox.context.now();
        let (kind, token, deadline) = match self.tenure {
            Tenure::Lease(lease) => {
                (ClaimKind::Lease, ClaimToken::random(), now.saturating_add(lease))
            }
            Tenure::Process => {
                (ClaimKind::Process, self.acquire_liveness_lock()?, Timestamp::default())
            }
        };
        let (attempts, owner) = (stored.location.attempts() + 1, self.worker.clone());
        let claim = Claim { kind, token, deadline, attempts, owner };
        let Some(location) = transition::claim_file(&stored.location, &claim)? else {
            return Ok(None);
        };
        // Another file may have taken the name between the read and the claim.
        let actual = read_location(self.inbox.context, location.clone())?.and_then(Result::ok);
        let is_unchanged = actual.is_some_and(|actual| {
            actual.fingerprint == stored.fingerprint
                && (!actual.may_be_incomplete() || actual.modified == stored.modified)
        });
        let mail = StoredMessage { location, ..stored };
        let claimed = ClaimedMessage { mail, claim, claimed_at: now };
        if !is_unchanged {
            self.scanned_at = None;
            self.release(&claimed)?;
            self.inbox.waker().wake();
        }
        Ok(is_unchanged.then_some(claimed))
    }

    /// Whether the lock file was deleted, so that other consumers see this one as dead.
    fn has_lost_liveness_lock(&self) -> Result<bool> {
        let Some((token, _)) = self.liveness_lock else { return Ok(false) };
        Ok(store::stat(&self.inbox.mailbox.lock_path(LockKind::Liveness(token)))?.is_none())
    }

    fn acquire_liveness_lock(&mut self) -> Result<ClaimToken> {
        let token =
            self.liveness_lock.as_ref().map_or_else(ClaimToken::random, |(token, _)| *token);
        if self.liveness_lock.is_none() || self.has_lost_liveness_lock()? {
            self.liveness_lock = Some((token, self.inbox.mailbox.lock(LockKind::Liveness(token))?));
        }
        Ok(token)
    }

    fn get_finalizing_context(&self) -> Context {
        match self.lock_timed_out_at.filter(|time| time.elapsed() < LOCK_WAIT_SUSPENSION) {
            Some(_) => self.inbox.context.with_lock_timeout(Duration::ZERO),
            None => self.inbox.context.clone(),
        }
    }

    /// An outcome is recorded before its notification is sent. If the sender's lock stays busy, the
    /// notification is left to maintenance.
    fn defer_on_lock_timeout<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.is_lock_timeout() => {
                self.lock_timed_out_at = Some(Instant::now());
                self.inbox
                    .schedule_rescan(self.inbox.context.now().saturating_add(LOCK_RETRY_DELAY));
                self.inbox.warnings.push(Warning::NotificationDeferred(error));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn max_attempts(&self) -> u32 {
        self.inbox.context.root.config().max_attempts()
    }

    fn run_maintenance(&mut self) {
        self.inbox.run_maintenance(None);
        self.maintained_at = Instant::now();
    }
}

impl Drop for Consumer<'_> {
    fn drop(&mut self) {
        // A caller that needs the error flushes first. At worst, a message is delivered again.
        let _ = self.flush();
        if let Some((token, _lock)) = self.liveness_lock.take() {
            self.inbox.mailbox.discard_lock_file(LockKind::Liveness(token));
        }
    }
}
