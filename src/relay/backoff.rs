//! Exponential backoff between failed attempts.

use std::time::Duration;

use super::log::WarningLog;

const MIN_DELAY: Duration = Duration::from_millis(100);
const MAX_DELAY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Backoff {
    delay: Duration,
    warnings: WarningLog,
}

impl Backoff {
    /// Logs `warning` unless the previous attempt failed with the same one, then sleeps.
    pub async fn warn_and_sleep(&mut self, warning: String) {
        self.warnings.log([warning]);
        self.delay = (2 * self.delay).clamp(MIN_DELAY, MAX_DELAY);
        tokio::time::sleep(self.delay).await;
    }
}
