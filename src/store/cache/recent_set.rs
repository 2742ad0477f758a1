//! A bounded list of the latest 64-bit values that were added to it.

use super::record_log;
use crate::store::mailbox::Mailbox;

/// The older half is dropped beyond this.
const MAX_HASH_COUNT: usize = 8192;

/// Losing one repeats a notification or changes an order, and loses no message.
#[derive(Clone, Copy, Debug)]
pub(crate) enum RecentSet {
    /// The messages that a worker has released, which it claims last.
    Released,
    /// The urgent messages that have interrupted a wait.
    Interrupted,
    /// The failed dependencies that were reported.
    Blocked,
    /// The times at which the agent was woken since the user's last prompt, in Unix milliseconds.
    Wakes,
    /// The times of the agent's own commands, in Unix milliseconds.
    Activity,
    /// The times at which the agent was seen to be live, and how.
    Presence,
    /// The agent's expired reservations that it was told about.
    Expiries,
}

impl RecentSet {
    /// Oldest first.
    pub fn load(self, mailbox: &Mailbox) -> Vec<u64> {
        record_log::decode::<1>(&mailbox.read_cache(self.file_name())).flatten().collect()
    }

    pub fn add(self, mailbox: &Mailbox, hashes: impl IntoIterator<Item = u64>) {
        let (path, records) =
            (mailbox.work_path(self.file_name()), hashes.into_iter().map(|it| [it]));
        if record_log::append(mailbox, &path, records).is_ok_and(|count| count > MAX_HASH_COUNT) {
            let hashes = self.load(mailbox);
            let latest = hashes[hashes.len() / 2..].iter().map(|hash| [*hash]);
            mailbox.write_cache(self.file_name(), &record_log::encode(latest));
        }
    }

    pub fn clear(self, mailbox: &Mailbox) {
        mailbox.discard_cache(self.file_name());
    }

    fn file_name(self) -> &'static str {
        match self {
            Self::Released => "released.log",
            Self::Interrupted => "interrupted.log",
            Self::Blocked => "blocked.log",
            Self::Wakes => "wakes.log",
            Self::Activity => "activity.log",
            Self::Presence => "presence.log",
            Self::Expiries => "expiries.log",
        }
    }
}
