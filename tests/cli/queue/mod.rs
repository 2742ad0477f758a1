//! The work queue, with real processes.

mod claims;
mod consume;
mod handlers;
mod idempotency;
mod plan_soak;
mod random_killer;
mod replies;
mod retention;
mod soak;
pub mod support;
