//! Whether an agent is live, and when it last acted.
//!
//! A process shows its state by holding a lock, which the system releases when it dies. A hook ends
//! at once, so it leaves a record instead.

use std::time::Duration;

use serde::Serialize;

use super::context::Context;
use crate::message::{AgentName, Timestamp};
use crate::store::cache::recent_set::RecentSet;
use crate::store::{self, Lock, LockKind, Mailbox};

/// How long a hook shows that its harness is running, if no lock does.
const HOOK_LIFETIME: Duration = Duration::from_mins(15);
/// Further processes of one agent in one state hold no lock.
const MAX_LOCK_COUNT: usize = 256;

/// The low bits of a presence record. The others are its time in Unix milliseconds.
const FLAG_BITS: u32 = 2;
const WORKING_FLAG: u64 = 1;
/// A lock was held at the time, so the record says nothing once no lock is.
const LOCKED_FLAG: u64 = 2;

/// What an agent is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum AgentState {
    /// A handler of it runs, or its harness is in a turn.
    Working,
    /// It waits for a message, a reply, a task or a reservation.
    Waiting,
    /// Its harness runs, and is between turns.
    Idle,
    /// Nothing shows that it is live.
    Offline,
}

/// Shows an agent in one state until it is dropped, or its process ends.
#[derive(Debug)]
#[must_use]
pub struct PresenceGuard {
    _lock: Option<Lock>,
}

/// Presence is advisory, so no error here fails the agent's command.
pub(crate) struct Presence<'a> {
    pub context: &'a Context,
    pub mailbox: &'a Mailbox,
}

impl Presence<'_> {
    pub fn hold(&self, state: AgentState) -> PresenceGuard {
        let try_lock = |index| self.mailbox.try_lock(LockKind::Presence(state.into(), index));
        let lock = (0..MAX_LOCK_COUNT).map(try_lock).map_while(Result::ok).flatten().next();
        if self.read_last_record().is_none() {
            self.add_record(LOCKED_FLAG);
        }
        PresenceGuard { _lock: lock }
    }

    /// Records that a hook has run, during a turn or else at its end.
    pub fn record_hook(&self, is_working: bool) {
        let locked_flag = if self.is_held(AgentState::Idle) { LOCKED_FLAG } else { 0 };
        self.add_record(locked_flag | if is_working { WORKING_FLAG } else { 0 });
    }

    pub fn record_activity(&self) {
        RecentSet::Activity.add(self.mailbox, [self.context.now().to_millis() as u64]);
    }

    pub fn read_last_activity(&self) -> Option<Timestamp> {
        RecentSet::Activity.load(self.mailbox).pop().map(|it| Timestamp::from_millis(it as i64))
    }

    /// `None` if the agent has never been live.
    pub fn read_state(&self) -> Option<AgentState> {
        let record = self.read_last_record()?;
        let age =
            self.context.now().duration_since(Timestamp::from_millis((record >> FLAG_BITS) as i64));
        let is_live =
            || self.is_held(AgentState::Idle) || record & LOCKED_FLAG == 0 && age < HOOK_LIFETIME;
        Some(
            match [AgentState::Working, AgentState::Waiting]
                .into_iter()
                .find(|it| self.is_held(*it))
            {
                Some(state) => state,
                None if !is_live() => AgentState::Offline,
                // A turn that the user interrupts ends without a hook.
                None if record & WORKING_FLAG != 0 && age < HOOK_LIFETIME => AgentState::Working,
                None => AgentState::Idle,
            },
        )
    }

    fn is_held(&self, state: AgentState) -> bool {
        let paths = (0..MAX_LOCK_COUNT)
            .map(|index| self.mailbox.lock_path(LockKind::Presence(state.into(), index)));
        let mut paths = paths.take_while(|path| matches!(store::stat(path), Ok(Some(_))));
        paths.any(|path| Lock::is_held(&path).unwrap_or(false))
    }

    fn read_last_record(&self) -> Option<u64> {
        RecentSet::Presence.load(self.mailbox).pop()
    }

    fn add_record(&self, flags: u64) {
        RecentSet::Presence
            .add(self.mailbox, [(self.context.now().to_millis() as u64) << FLAG_BITS | flags]);
    }
}

/// Runs `action` for `agent`, if it has a mailbox.
pub(crate) fn with_presence<T>(
    context: &Context,
    agent: &AgentName,
    action: impl FnOnce(Presence) -> T,
) -> Option<T> {
    Some(action(Presence { context, mailbox: &context.root.mailbox(agent).ok()? }))
}
