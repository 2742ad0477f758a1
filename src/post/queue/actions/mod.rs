//! The operations that take handles: archive, fail, done, retry and renew.

mod complete;
mod lookup;
mod result;
mod retry;

pub(crate) use complete::{archive_messages, fail_messages, finish_message, renew_lease};
pub(crate) use lookup::find_own;
pub use result::{ActionResult, ActionStatus};
pub use retry::RetryOptions;
pub(crate) use retry::{retry_failed, retry_messages};
