//! Tracks which pending messages a harness session has been told about. It consumes none.
//!
//! The state is a cache in `.work/`: losing it only repeats an announcement.

mod served_queue;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{mem, thread};

use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::context::Context;
use super::error::Result;
use super::queue::{Inbox, PollOptions};
use super::stored_message::StoredMessage;
use super::task_event::may_wake;
use super::wake_budget::WakeBudget;
use crate::message::AgentName;
use crate::store::cache::order;
use crate::store::{self, LockKind, Mailbox, State};
use served_queue::{Occasion, QueueState};

const STATE_FILE_SUFFIX: &str = ".heard";
const MAX_SESSION_COUNT: usize = 64;
const MAX_SESSION_AGE: Duration = Duration::from_hours(14 * 24);
/// New messages beyond this are only counted.
const MAX_QUOTED_COUNT: usize = 50;
/// Without a limit, two agents that reply to each other might never stop.
const MAX_CONSECUTIVE_BLOCKS: u32 = 3;
/// How often a waiter that may not wake the agent yet checks again.
const PAUSE_INTERVAL: Duration = Duration::from_secs(1);

/// The state of one harness session of an agent. Several processes may use it at once.
#[derive(Debug)]
pub struct HookSession<'a> {
    inboxes: Inboxes<'a>,
    state_file: String,
}

#[derive(Debug)]
struct Inboxes<'a> {
    own: Inbox<'a>,
    /// The queues that the agent serves.
    queues: Vec<Inbox<'a>>,
}

/// The messages that a session has not been told about.
#[derive(Debug, Default)]
pub struct NewMessages {
    /// The first messages, in delivery order.
    pub first: Vec<StoredMessage>,
    /// The total number.
    pub count: usize,
    /// The number of pending jobs in each served queue that has news.
    pub job_counts: Vec<(AgentName, usize)>,
}

impl NewMessages {
    /// Whether there is nothing to report.
    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.job_counts.is_empty()
    }
}

/// It has keys only of pending files, so it is never larger than the inbox.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct SessionState {
    announced: BTreeSet<u64>,
    /// The messages that the agent was told to poll for, without their text.
    counted: BTreeSet<u64>,
    /// The inbox directory's ctime when the keys were recorded.
    #[serde(rename = "as_of")]
    inbox_ctime: Option<(i64, u32)>,
    #[serde(rename = "holds_in_a_row")]
    consecutive_blocks: u32,
    #[serde(default)]
    is_greeted: bool,
    #[serde(default)]
    is_briefing_due: bool,
    #[serde(default)]
    queues: BTreeMap<AgentName, QueueState>,
    /// Identifies the one process that may wake the agent.
    waiter: Option<u64>,
}

impl<'a> HookSession<'a> {
    pub(crate) fn open(
        context: &'a Context,
        agent: &AgentName,
        queues: &[AgentName],
        id: &str,
    ) -> Result<Self> {
        let open_inbox = |name| Inbox::new_unscanned(context, name, PollOptions::default());
        // A missing queue must not hide the agent's own messages.
        let queues = queues.iter().filter(|name| *name != agent).flat_map(open_inbox).collect();
        Ok(Self {
            inboxes: Inboxes { own: open_inbox(agent)?, queues },
            state_file: format!("{:016x}{STATE_FILE_SUFFIX}", xxh3_64(id.as_bytes())),
        })
    }

    /// The messages that no earlier call has returned.
    pub fn announce(&mut self) -> Result<NewMessages> {
        self.update_state(|inboxes, state| {
            let mut first = Vec::new();
            let keys = scan_unannounced(&mut inboxes.own, state, |_, stored| {
                first.push(stored);
                first.len() < MAX_QUOTED_COUNT
            })?;
            state.announced.extend(&keys);
            state.counted.clear();
            let job_counts = inboxes.count_jobs(state, Occasion::Working)?;
            Ok(NewMessages { first, count: keys.len(), job_counts })
        })
    }

    /// Records a prompt from the user, which restores the agent's wake budget.
    pub fn record_user_prompt(&self) {
        self.get_wake_budget().restore();
    }

    /// Records that the agent was told its name. Returns false if that was recorded before.
    pub fn mark_greeted(&mut self) -> Result<bool> {
        self.update_state(|_, state| Ok(!mem::replace(&mut state.is_greeted, true)))
    }

    /// Records whether the agent has yet to get its briefing, and returns the previous value.
    pub fn set_briefing_due(&mut self, is_due: bool) -> Result<bool> {
        self.update_state(|_, state| Ok(mem::replace(&mut state.is_briefing_due, is_due)))
    }

    /// Makes every pending message new and the briefing due, as after a restart.
    pub fn reset(&mut self) -> Result<()> {
        self.update_state(|_, state| {
            *state = SessionState {
                waiter: state.waiter,
                is_briefing_due: true,
                ..SessionState::default()
            };
            Ok(())
        })
    }

    /// The counts of what should block the agent from stopping. A message blocks it once at most,
    /// and after a few consecutive blocks the result is empty.
    pub fn block_stop(&mut self) -> Result<NewMessages> {
        self.update_state(|inboxes, state| {
            let news = match state.consecutive_blocks < MAX_CONSECUTIVE_BLOCKS {
                true => inboxes.count_news(state, Occasion::Stopping)?,
                false => NewMessages::default(),
            };
            state.consecutive_blocks =
                if news.is_empty() { 0 } else { state.consecutive_blocks + 1 };
            Ok(news)
        })
    }

    /// Records that the agent stops without being blocked.
    pub fn allow_stop(&mut self) -> Result<()> {
        self.update_state(|_, state| {
            state.consecutive_blocks = 0;
            Ok(())
        })
    }

    /// Waits until the agent should be woken within `period`, and charges that to its budget. The
    /// result is empty after `period`, once `should_continue` is false, or when a later wait or
    /// [`cancel_wait`](Self::cancel_wait) has one of the same `owner_ids`.
    pub fn wait(
        &mut self,
        owner_ids: &[String],
        period: Range<Instant>,
        should_continue: impl Fn() -> bool,
    ) -> Result<NewMessages> {
        let waiter = Some(Uuid::new_v4().as_u64_pair().1);
        let owners = self.set_waiter(owner_ids, waiter)?;
        let is_current = || owners.iter().all(|owner| owner.load_state().waiter == waiter);
        while should_continue() && is_current() && Instant::now() < period.end {
            if Instant::now() < period.start || self.get_wake_budget().is_spent() {
                thread::sleep(PAUSE_INTERVAL);
                continue;
            }
            let news =
                self.update_state(|inboxes, state| inboxes.count_news(state, Occasion::Idle))?;
            if !news.is_empty() {
                self.get_wake_budget().spend();
                return Ok(news);
            }
            self.inboxes.own.sleep_beside(&mut self.inboxes.queues, Some(period.end))?;
        }
        Ok(NewMessages::default())
    }

    /// Ends every [`wait`](Self::wait) that has one of `owner_ids`.
    pub fn cancel_wait(&self, owner_ids: &[String]) -> Result<()> {
        self.set_waiter(owner_ids, None).map(drop)
    }

    /// Makes what a wake or a blocked stop has counted new again, since the agent was not told.
    pub fn discard_notification(&mut self) -> Result<()> {
        self.update_state(|_, state| {
            state.counted.clear();
            state.queues.clear();
            Ok(())
        })
    }

    /// Records `waiter` in the state of each owner, and returns those states.
    fn set_waiter(&self, owner_ids: &[String], waiter: Option<u64>) -> Result<Vec<Self>> {
        let Inbox { context, mailbox, .. } = &self.inboxes.own;
        let open_owner = |id: &String| Self::open(context, mailbox.name(), &[], id);
        let mut owners = owner_ids.iter().map(open_owner).collect::<Result<Vec<_>>>()?;
        for owner in &mut owners {
            owner.update_state(|_, state| {
                state.waiter = waiter;
                Ok(())
            })?;
        }
        Ok(owners)
    }

    fn get_wake_budget(&self) -> WakeBudget<'_> {
        WakeBudget { context: self.inboxes.own.context, mailbox: &self.inboxes.own.mailbox }
    }

    /// Applies `change` atomically. If it changes nothing, there is no lock and no write.
    fn update_state<T>(
        &mut self,
        change: impl Fn(&mut Inboxes, &mut SessionState) -> Result<T>,
    ) -> Result<T> {
        let initial = self.load_state();
        let mut state = initial.clone();
        let mut result = change(&mut self.inboxes, &mut state)?;
        if state == initial {
            return Ok(result);
        }
        let mailbox = self.inboxes.own.mailbox.clone();
        let _lock = mailbox.lock(LockKind::Announcing)?;
        let latest = self.load_state();
        if latest != initial {
            state = latest;
            result = change(&mut self.inboxes, &mut state)?;
        }
        mailbox.write_cache(&self.state_file, &serde_json::to_vec(&state).unwrap_or_default());
        if initial == SessionState::default() {
            self.delete_old_sessions();
        }
        Ok(result)
    }

    fn load_state(&self) -> SessionState {
        serde_json::from_slice(&self.inboxes.own.mailbox.read_cache(&self.state_file))
            .unwrap_or_default()
    }

    fn delete_old_sessions(&self) {
        let (mailbox, now) = (&self.inboxes.own.mailbox, self.inboxes.own.context.now());
        let entries = store::list_directory(&mailbox.work_directory()).unwrap_or_default();
        let mut others: Vec<_> = entries
            .iter()
            .filter(|entry| {
                entry.name.ends_with(STATE_FILE_SUFFIX) && entry.name != self.state_file
            })
            .filter_map(|entry| {
                Some((store::stat(&mailbox.work_path(&entry.name)).ok()??.modified, &entry.name))
            })
            .collect();
        others.sort_by_key(|(modified, _)| Reverse(*modified));
        for (index, (modified, name)) in others.into_iter().enumerate() {
            if index + 1 >= MAX_SESSION_COUNT || now.duration_since(modified) > MAX_SESSION_AGE {
                mailbox.discard_cache(name);
            }
        }
    }
}

impl Inboxes<'_> {
    /// Counts what the agent has not been told about, and records that it now has.
    fn count_news(&mut self, state: &mut SessionState, occasion: Occasion) -> Result<NewMessages> {
        let (counted, mut is_due) = (state.counted.clone(), occasion != Occasion::Idle);
        let keys = scan_unannounced(&mut self.own, state, |key, stored| {
            is_due |= !counted.contains(&key) && may_wake(&stored.message);
            !is_due
        })?;
        let mut count = 0;
        if is_due {
            count = keys.difference(&state.counted).count();
            state.counted = keys;
        }
        Ok(NewMessages { first: Vec::new(), count, job_counts: self.count_jobs(state, occasion)? })
    }

    fn count_jobs(
        &mut self,
        state: &mut SessionState,
        occasion: Occasion,
    ) -> Result<Vec<(AgentName, usize)>> {
        let mut job_counts = Vec::new();
        for queue in &mut self.queues {
            let queue_state = state.queues.entry(queue.mailbox.name().clone()).or_default();
            let count = queue_state.count_jobs(queue, self.own.mailbox.name(), occasion)?;
            job_counts.extend((count > 0).then(|| (queue.mailbox.name().clone(), count)));
        }
        Ok(job_counts)
    }
}

/// The keys of the unannounced messages. `visit` gets each in order, until it returns false.
fn scan_unannounced(
    inbox: &mut Inbox,
    state: &mut SessionState,
    mut visit: impl FnMut(u64, StoredMessage) -> bool,
) -> Result<BTreeSet<u64>> {
    remove_requeued_keys(&inbox.mailbox, state)?;
    inbox.skipped = state.announced.iter().map(|key| (*key, u32::MAX)).collect();
    inbox.refresh()?;
    state.announced.retain(|key| inbox.skipped.contains_key(key));
    let mut keys = BTreeSet::new();
    while let Some((key, stored)) = inbox.pop() {
        keys.insert(key);
        if !visit(key, stored) {
            break;
        }
    }
    keys.extend(inbox.drain_keys());
    let has_keys = !(keys.is_empty() && state.announced.is_empty());
    state.inbox_ctime =
        if has_keys { read_ctime(&inbox.mailbox.directory(State::Inbox))? } else { None };
    Ok(keys)
}

/// A message that has left the inbox and returned has its old key, but must be announced again.
fn remove_requeued_keys(mailbox: &Mailbox, state: &mut SessionState) -> Result<()> {
    let previous = state.inbox_ctime;
    if previous.is_none() || previous == read_ctime(&mailbox.directory(State::Inbox))? {
        return Ok(());
    }
    for entry in mailbox.list(State::Inbox)? {
        let key = order::file_key(&entry);
        let is_known = state.announced.contains(&key) || state.counted.contains(&key);
        if is_known && read_ctime(&mailbox.file_path(State::Inbox, &entry.name))? > previous {
            state.announced.remove(&key);
            state.counted.remove(&key);
        }
    }
    Ok(())
}

fn read_ctime(path: &Path) -> Result<Option<(i64, u32)>> {
    Ok(store::stat(path)?.map(|stat| stat.changed.to_unix()))
}
