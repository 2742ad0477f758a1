//! The condition that ends a poll.

use std::time::Instant;

#[derive(Clone, Copy, Debug)]
pub struct StopCondition {
    pub limit: usize,
    pub follow: bool,
    /// Whether to wait until `deadline` if no message matches.
    pub wait: bool,
    pub deadline: Option<Instant>,
}

impl StopCondition {
    /// Whether a poll that has processed `message_count` messages waits for more.
    pub fn should_wait(&self, message_count: usize) -> bool {
        message_count < self.limit && (self.follow || self.wait && message_count == 0)
    }
}
