//! Reads an inbox, claims its messages, and acts on them by handle.

pub(crate) mod actions;
mod admission;
mod blocked;
pub(crate) mod cancel;
mod claim_lookup;
mod claim_scan;
mod consumer;
mod deferred;
mod inbox;
mod maintenance;
mod own_report;
mod pending;
mod request_reply;

pub use actions::{ActionResult, ActionStatus, RetryOptions};
pub use claim_lookup::ClaimState;
pub use consumer::{ClaimDecision, ClaimedMessage, Consumer, Tenure};
pub(crate) use inbox::UrgentWatch;
pub use inbox::{Inbox, Interruption, PollOptions};
pub use own_report::OwnReport;
pub use pending::Order;
pub use request_reply::ReplyWaiter;
