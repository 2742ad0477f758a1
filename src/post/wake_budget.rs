//! Limits how often an idle agent is woken. It never limits delivery.
//!
//! Wakes are counted for their recipient, so a loop through any number of agents stops.

use std::time::Duration;

use super::context::Context;
use crate::message::Timestamp;
use crate::store::Mailbox;
use crate::store::cache::recent_set::RecentSet;

const WINDOW: Duration = Duration::from_hours(1);

pub(crate) struct WakeBudget<'a> {
    pub context: &'a Context,
    pub mailbox: &'a Mailbox,
}

impl WakeBudget<'_> {
    pub fn is_spent(&self) -> bool {
        self.context.root.config().max_wakes_per_hour() == 0 || self.spent_until().is_some()
    }

    /// When the next wake is allowed, if that is in the future.
    pub fn spent_until(&self) -> Option<Timestamp> {
        let (now, limit) = (self.context.now(), self.context.root.config().max_wakes_per_hour());
        let times = RecentSet::Wakes.load(self.mailbox).into_iter();
        // A time far in the future is from before the clock was set back.
        let times = times.map(|millis| Timestamp::from_millis(millis as i64));
        let mut times = times.filter(|time| time.duration_since(now) < WINDOW);
        let oldest_counted = times.nth_back(limit.checked_sub(1)?.into())?;
        Some(oldest_counted.saturating_add(WINDOW)).filter(|end| *end > now)
    }

    pub fn spend(&self) {
        RecentSet::Wakes.add(self.mailbox, [self.context.now().to_millis() as u64]);
    }

    pub fn restore(&self) {
        RecentSet::Wakes.clear(self.mailbox);
    }
}
