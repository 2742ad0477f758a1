//! Ends a wait for something else when an agent has an urgent message.

use std::time::Duration;

use foldhash::HashSet;

use super::{Inbox, PollOptions};
use crate::message::{AgentName, Priority, Timestamp};
use crate::post::context::Context;
use crate::post::error::{Error, Result};
use crate::post::filter::Filter;
use crate::post::stored_message::StoredMessage;
use crate::store::cache::recent_set::RecentSet;

/// Whose urgent messages end a wait.
///
/// A message that was pending before the wait began ends it too, unless it has ended an earlier one.
#[derive(Clone, Debug)]
pub struct Interruption {
    /// The agent that waits.
    pub agent: AgentName,
    /// The id of a message that the agent is known to have read.
    pub ignored_id: Option<String>,
}

impl From<AgentName> for Interruption {
    fn from(agent: AgentName) -> Self {
        Self { agent, ignored_id: None }
    }
}

#[derive(Debug)]
pub(crate) struct UrgentWatch<'a> {
    pub(super) inbox: Inbox<'a>,
    ignored_id: Option<String>,
    /// Loaded once, so that a new message interrupts all of the agent's concurrent waits.
    reported: HashSet<u64>,
}

impl<'a> UrgentWatch<'a> {
    pub fn open(
        context: &'a Context,
        interruption: &Interruption,
        interval: Duration,
    ) -> Result<Self> {
        let filter = Filter { min_priority: Some(Priority::Urgent), ..Filter::default() };
        let options = PollOptions { filter, interval, ..PollOptions::default() };
        let inbox = Inbox::new_unscanned(context, &interruption.agent, options)?;
        let reported = RecentSet::Interrupted.load(&inbox.mailbox).into_iter().collect();
        Ok(Self { inbox, ignored_id: interruption.ignored_id.clone(), reported })
    }

    /// Fails if there is a new urgent message for which `is_awaited` is false.
    pub fn check(&mut self, is_awaited: impl Fn(&StoredMessage) -> bool) -> Result<()> {
        self.inbox.refresh()?;
        let is_new = |stored: &StoredMessage| {
            !self.reported.contains(&stored.fingerprint)
                && self.ignored_id.as_deref() != Some(&stored.message.id())
                && !is_awaited(stored)
        };
        let messages: Vec<StoredMessage> = self.inbox.by_ref().filter(is_new).collect();
        self.inbox.skip_maintenance();
        let Some(first) = messages.first() else { return Ok(()) };
        RecentSet::Interrupted.add(&self.inbox.mailbox, messages.iter().map(|it| it.fingerprint));
        Err(Error::Interrupted { handle: first.handle(), sender: first.message.sender().into() })
    }

    /// When a message becomes pending without a file event.
    pub fn next_change(&self) -> Option<Timestamp> {
        self.inbox.next_change.into_iter().chain(self.inbox.deferred.next_due).min()
    }
}
