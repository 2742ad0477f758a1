//! `poll --exec`: runs a command for each message, and finalizes the message by its exit status.

mod handler;
mod outcome;
#[cfg_attr(unix, path = "process_group_unix.rs")]
#[cfg_attr(not(unix), path = "process_group_windows.rs")]
mod process_group;
#[cfg(unix)]
mod script;
mod stream;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::num::NonZeroUsize;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use agentpost::internal::ClaimState;
use agentpost::message::AgentName;
use agentpost::post::{
    AgentState, ClaimDecision, ClaimedMessage, Consumer, Post, PresenceGuard, StoredMessage,
};
use anyhow::{Context, Result};

use crate::app::duration::parse_positive_duration;
use crate::app::error::CommandError;
use crate::app::signals;
use crate::app::stop_condition::StopCondition;
use crate::output::console::Console;
use crate::output::table::format_cell;
use crate::output::tasks::abbreviate_list;
use handler::HandlerResult;
use process_group::Watchdog;

/// The time between SIGTERM and SIGKILL.
const TERMINATION_GRACE_PERIOD: Duration = Duration::from_secs(2);
/// The delay before retrying a step that hit a resource limit.
const RETRY_DELAY: Duration = Duration::from_millis(500);

/// A handler that runs for longer than this is watched for a cancellation. A shorter one costs no scan.
const CANCELLATION_CHECK_DELAY: Duration = Duration::from_millis(100);
/// Without `--follow`, a message that is due later than this is left for a later poll.
const MAX_DEFERRED_WAIT: Duration = Duration::from_mins(5);

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "Consuming")]
pub struct ExecArgs {
    /// Run COMMAND in the shell for each message, with its record on stdin.
    /// Exit 0 archives it, 65 fails it at once, anything else retries
    #[arg(long = "exec", id = "exec", value_name = "COMMAND", group = "consuming")]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub command: Option<String>,
    /// Maximum number of concurrent commands
    #[arg(long, value_name = "N", default_value = "1", requires = "exec")]
    jobs: NonZeroUsize,
    /// Terminate a command that runs longer, and count a failed attempt
    #[arg(long, value_name = "DURATION", value_parser = parse_positive_duration, requires = "exec")]
    exec_timeout: Option<Duration>,
    /// Reply with the result: a task_status for a task, otherwise the command's output
    #[arg(long, requires = "exec")]
    reply: bool,
}

enum Event {
    Finished(u32, HandlerResult),
    Signal,
}

/// A running handler.
struct Job {
    claimed: ClaimedMessage,
    watchdog: Watchdog,
    pid: u32,
    /// When to call `escalate_signal` next.
    deadline: Option<Instant>,
    phase: Phase,
    /// Why it was signaled, if it was for a reason of its own.
    stop_cause: Option<StopCause>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum StopCause {
    Timeout,
    Cancellation,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Running,
    Terminating,
    Killed,
}

impl Job {
    /// Sends SIGTERM on the first call, and SIGKILL on the next.
    fn escalate_signal(&mut self) {
        if self.phase == Phase::Running {
            process_group::terminate(self.pid);
            self.phase = Phase::Terminating;
        } else {
            process_group::kill(self.pid);
            self.phase = Phase::Killed;
        }
        self.deadline = Some(Instant::now() + TERMINATION_GRACE_PERIOD);
    }
}

struct Pool<'a, 'p> {
    post: &'a Post,
    agent: &'a AgentName,
    args: &'a ExecArgs,
    script: &'a str,
    stop: StopCondition,
    console: &'a mut Console,
    jobs: Vec<Job>,
    idle_watchdogs: Vec<Watchdog>,
    /// Held from the first handler until the pool has none left to start.
    presence: Option<PresenceGuard>,
    /// The end of the backoff after a resource limit. Cleared when a handler exits.
    resume_at: Option<Instant>,
    /// Declared after `jobs`, so that the handlers are dropped before their claims are.
    consumer: Consumer<'p>,
    /// Whether no handler has started or ended since the last scan.
    is_scan_fresh: bool,
    sender: Sender<Event>,
    events: Receiver<Event>,
    /// The number of messages that were archived or failed.
    finalized_count: usize,
    /// Messages that await a retry by this pool. Keyed by fingerprint, since a handle can change.
    retrying: BTreeSet<u64>,
    /// The subset of `retrying` that handlers released, and when a follower may reclaim each.
    released: BTreeMap<u64, Instant>,
    /// The first signal. It is set on another thread, so that a retry loop sees it.
    signal: Arc<OnceLock<i32>>,
}

/// Runs handlers until `stop` is met, and returns the number of processed messages.
pub fn run(
    post: &Post,
    agent: &AgentName,
    consumer: Consumer,
    args: &ExecArgs,
    stop: StopCondition,
    console: &mut Console,
) -> Result<usize> {
    let (sender, events) = channel();
    let mut pool = Pool {
        post,
        agent,
        args,
        script: args.command.as_deref().unwrap_or_default(),
        stop,
        console,
        jobs: Vec::new(),
        idle_watchdogs: Vec::new(),
        presence: None,
        resume_at: None,
        consumer,
        is_scan_fresh: false,
        sender,
        events,
        finalized_count: 0,
        retrying: BTreeSet::new(),
        released: BTreeMap::new(),
        signal: Arc::default(),
    };
    while let Err(error) = pool.prepare()? {
        pool.back_off(error)?;
        if pool.is_past_deadline() {
            return Ok(0);
        }
        std::thread::sleep(RETRY_DELAY);
    }

    let loop_result = pool.run_event_loop();
    let stop_result = pool.stop_all();
    let (processed_count, signal) = (pool.processed_count(), pool.signal.get().copied());
    drop(pool);
    loop_result.and(stop_result)?;
    if let Some(signal) = signal {
        signals::reraise(signal);
    }
    Ok(processed_count)
}

impl Pool<'_, '_> {
    fn create_event_sender(&mut self) -> impl Fn(Event) + Send + use<> {
        let (sender, waker) = (self.sender.clone(), self.consumer.inbox().waker());
        move |event| {
            // Sending fails only after the pool has been dropped.
            let _ = sender.send(event);
            waker.wake();
        }
    }

    /// Checks the command's syntax and registers the signal handler. The inner error may be
    /// transient.
    fn prepare(&mut self) -> Result<io::Result<()>> {
        match process_group::find_syntax_error(self.script) {
            Ok(Some(diagnostic)) => {
                let message = format!("the command has a syntax error: {diagnostic}");
                Err(CommandError::usage(message, "fix the command; all messages are still pending")
                    .into())
            }
            Ok(None) => {
                let (notify, first_signal) = (self.create_event_sender(), Arc::clone(&self.signal));
                Ok(signals::on_termination(move |signal| {
                    first_signal.get_or_init(|| signal);
                    notify(Event::Signal);
                }))
            }
            Err(error) => Ok(Err(error)),
        }
    }

    /// Delays the next handler if `error` is a recoverable resource limit, and fails otherwise.
    fn back_off(&mut self, error: io::Error) -> Result<()> {
        if !process_group::is_resource_limit(&error) || !self.stop.follow && self.jobs.is_empty() {
            return Err(error).context("cannot start the command");
        }
        if self.resume_at.replace(Instant::now() + RETRY_DELAY).is_none() && self.jobs.is_empty() {
            let message = format!("cannot start the command, and will retry: {error}");
            self.console.warn("resource-limit", message, "");
        }
        Ok(())
    }

    fn is_past_deadline(&self) -> bool {
        self.stop.follow && self.stop.deadline.is_some_and(|time| time <= Instant::now())
    }

    fn run_event_loop(&mut self) -> Result<()> {
        while self.signal.get().is_none() {
            if self.stop.follow {
                self.expire_release_delays();
            }
            let can_start_more = self.finalized_count + self.jobs.len() < self.stop.limit
                && !self.is_past_deadline();
            if !can_start_more || self.jobs.len() == self.args.jobs.get() {
                if self.jobs.is_empty() {
                    break;
                }
                self.wait_for_jobs()?;
            } else if let Some(time) = self.resume_at.filter(|time| *time > Instant::now()) {
                self.wait_for_event(Some(time))?;
            } else if let Some(claimed) = self.claim_next()? {
                self.start_job(claimed)?;
                self.is_scan_fresh = false;
            } else if !self.is_scan_fresh {
                self.consumer.refresh()?;
                self.is_scan_fresh = true;
            } else if !self.wait_for_work()? {
                self.report_deferred()?;
                break;
            }
            while let Ok(event) = self.events.try_recv() {
                self.handle_event(event)?;
            }
            self.stop_cancelled_jobs();
            self.enforce_deadlines()?;
            self.console.report_warnings(self.consumer.inbox().take_warnings());
        }
        Ok(())
    }

    fn processed_count(&self) -> usize {
        self.finalized_count + self.released.len()
    }

    /// Whether the number of started messages has reached `--limit`.
    fn is_at_limit(&self) -> bool {
        self.finalized_count + self.jobs.len() + self.retrying.len() >= self.stop.limit
    }

    /// Makes released messages claimable again once their delay has elapsed.
    fn expire_release_delays(&mut self) {
        let expired = self.released.extract_if(.., |_, time| *time <= Instant::now());
        if expired.count() > 0 {
            self.is_scan_fresh = false;
        }
    }

    /// At the limit, claims only retries of messages that were already started.
    fn claim_next(&mut self) -> Result<Option<ClaimedMessage>> {
        let is_at_limit = self.is_at_limit();
        let decide = |StoredMessage { fingerprint, .. }: &StoredMessage| {
            // A handler can release its message and keep running.
            let is_excluded = self.released.contains_key(fingerprint)
                || self.jobs.iter().any(|job| job.claimed.mail.fingerprint == *fingerprint);
            let is_allowed = !is_at_limit || self.retrying.contains(fingerprint);
            if is_allowed && !is_excluded { ClaimDecision::Claim } else { ClaimDecision::Skip }
        };
        let claimed = self.consumer.take_if(decide)?;
        if let Some(claimed) = &claimed {
            self.retrying.remove(&claimed.mail.fingerprint);
        }
        Ok(claimed)
    }

    /// Waits for a message, a handler's exit or a deadline. Returns false if the poll is over.
    fn wait_for_work(&mut self) -> Result<bool> {
        self.consumer.flush()?;
        self.presence.take_if(|_| self.jobs.is_empty());
        let release_deadline = self.released.values().copied().min().filter(|_| self.stop.follow);
        let has_work = !self.jobs.is_empty()
            || release_deadline.is_some()
            || self.consumer.has_retries()
            || self.has_due_soon()?;
        let poll_deadline = self.stop.deadline.filter(|_| self.stop.follow || !has_work);
        let deadline =
            [self.next_deadline(), release_deadline, poll_deadline].into_iter().flatten().min();
        let waits_for_messages = self.stop.follow || self.stop.wait && self.processed_count() == 0;
        if !has_work && (!waits_for_messages || self.is_at_limit()) {
            return Ok(false);
        }
        self.is_scan_fresh = self.consumer.wait(deadline)?;
        Ok(self.is_scan_fresh || has_work)
    }

    /// Whether a deferred message that this poll may start becomes due without outside help.
    fn has_due_soon(&self) -> Result<bool> {
        // Until its first message, `--wait` is bounded by its own timeout.
        if self.stop.should_wait(self.processed_count()) || self.is_at_limit() {
            return Ok(false);
        }
        let end = self.post.now().saturating_add(MAX_DEFERRED_WAIT);
        let messages = self.consumer.list_deferred(Some(end))?;
        Ok(messages.iter().any(|stored| !self.released.contains_key(&stored.fingerprint)))
    }

    fn report_deferred(&mut self) -> Result<()> {
        let messages = self.consumer.list_deferred(None)?;
        if !messages.is_empty() {
            let names = messages.iter().map(|it| {
                it.message.assigned_task_id().map_or_else(|| it.handle(), |id| format_cell(&id))
            });
            let names = abbreviate_list(names);
            self.console.note(
                "deferred",
                format!("still deferred: {names}; `agentpost tasks` and `agentpost show` say why"),
            );
        }
        Ok(())
    }

    /// Waits for a handler's exit, a deadline or a cancellation, while no handler can be started.
    fn wait_for_jobs(&mut self) -> Result<()> {
        let job_count = self.jobs.len();
        self.wait_for_event(Some(Instant::now() + CANCELLATION_CHECK_DELAY))?;
        if self.jobs.len() == job_count
            && self.signal.get().is_none()
            && !self.stop_cancelled_jobs()
        {
            self.consumer.wait_for_cancellation(self.next_deadline())?;
        }
        Ok(())
    }

    /// Terminates the handlers whose messages were cancelled, and returns whether there was one.
    fn stop_cancelled_jobs(&mut self) -> bool {
        let mut has_cancelled = false;
        for job in self.jobs.iter_mut().filter(|job| job.phase == Phase::Running) {
            if self
                .consumer
                .read_claim_state(&job.claimed)
                .is_ok_and(|it| it == ClaimState::Cancelled)
            {
                (job.stop_cause, has_cancelled) = (Some(StopCause::Cancellation), true);
                job.escalate_signal();
            }
        }
        has_cancelled
    }

    fn start_job(&mut self, claimed: ClaimedMessage) -> Result<()> {
        // The wait is over, and an error would now stop the handlers.
        self.consumer.inbox().disable_interruption();
        self.post.record_activity(self.agent);
        if self.presence.is_none() {
            self.presence = self.post.hold_presence(self.agent, AgentState::Working);
        }
        let notify = self.create_event_sender();
        let spawn_handler = || {
            let watchdog = Watchdog::reuse_or_spawn(
                self.idle_watchdogs.pop(),
                self.consumer.clone_liveness_lock()?,
            )?;
            let on_exit = move |pid, result| notify(Event::Finished(pid, result));
            let Self { script, post, agent, args, .. } = self;
            let pid =
                handler::start(script, &watchdog, post, agent, &claimed, args.reply, on_exit)?;
            io::Result::Ok((watchdog, pid))
        };
        match spawn_handler() {
            Ok((watchdog, pid)) => {
                let deadline =
                    self.args.exec_timeout.and_then(|timeout| Instant::now().checked_add(timeout));
                let (phase, stop_cause) = (Phase::Running, None);
                self.jobs.push(Job { claimed, watchdog, pid, deadline, phase, stop_cause });
                Ok(())
            }
            Err(error) => self.release_and_back_off(&claimed, error),
        }
    }

    /// Releases a message whose handler could not run, without counting the attempt.
    fn release_and_back_off(&mut self, claimed: &ClaimedMessage, error: io::Error) -> Result<()> {
        self.consumer.release(claimed)?;
        self.back_off(error)
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.jobs.iter().filter_map(|job| job.deadline).min()
    }

    fn wait_for_event(&mut self, deadline: Option<Instant>) -> Result<()> {
        let deadline = self.next_deadline().into_iter().chain(deadline).min();
        let timeout = deadline.map_or(Duration::MAX, |time| time.duration_since(Instant::now()));
        self.events.recv_timeout(timeout).map_or(Ok(()), |event| self.handle_event(event))
    }

    fn handle_event(&mut self, event: Event) -> Result<()> {
        let Event::Finished(pid, result) = event else { return Ok(()) };
        let index = self.jobs.iter().position(|job| job.pid == pid);
        index.map_or(Ok(()), |index| self.finish_job(index, Some(result)))
    }

    /// Finalizes a job's message. The exit status of a handler that was signaled is ignored.
    fn finish_job(&mut self, index: usize, result: Option<HandlerResult>) -> Result<()> {
        let Job { claimed, watchdog, pid, phase, stop_cause, .. } = self.jobs.swap_remove(index);
        self.is_scan_fresh = false;
        if phase != Phase::Running || result.is_none() {
            // The handler's descendants must not run concurrently with the next attempt.
            process_group::kill(pid);
        }
        watchdog.watch(None);
        self.idle_watchdogs.push(watchdog);
        match (result, stop_cause) {
            (Some(result), _) if phase == Phase::Running => self.finalize(&claimed, result),
            (result, Some(StopCause::Timeout)) => {
                let timeout =
                    humantime::format_duration(self.args.exec_timeout.unwrap_or_default());
                let failure =
                    HandlerResult::failure(format!("the handler timed out after {timeout}"));
                self.finalize(
                    &claimed,
                    HandlerResult { tail: result.and_then(|it| it.tail), ..failure },
                )
            }
            (_, Some(StopCause::Cancellation)) => {
                self.accept_cancellation(&claimed.mail);
                Ok(())
            }
            _ => Ok(self.consumer.release(&claimed)?),
        }
    }

    fn enforce_deadlines(&mut self) -> Result<()> {
        let is_due = |job: &Job| job.deadline.is_some_and(|time| time <= Instant::now());
        while let Some(index) = self.jobs.iter().position(is_due) {
            let job = &mut self.jobs[index];
            if job.phase == Phase::Killed {
                // A process that has left the group can keep the handler's output open indefinitely.
                self.finish_job(index, None)?;
            } else {
                if job.phase == Phase::Running {
                    job.stop_cause = Some(StopCause::Timeout);
                }
                job.escalate_signal();
            }
        }
        Ok(())
    }

    /// Terminates the running handlers, and releases their messages without counting the attempt.
    fn stop_all(&mut self) -> Result<()> {
        self.jobs
            .iter_mut()
            .filter(|job| job.phase == Phase::Running)
            .for_each(Job::escalate_signal);
        let mut result = Ok(());
        // A failure to release one message must not leave the others claimed.
        while !self.jobs.is_empty() {
            result = result.and(self.wait_for_event(None)).and(self.enforce_deadlines());
        }
        self.idle_watchdogs.clear();
        self.console.report_warnings(self.consumer.inbox().take_warnings());
        result.and(self.consumer.flush().map_err(Into::into))
    }
}
