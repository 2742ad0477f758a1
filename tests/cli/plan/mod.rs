//! Queues, tasks, cancellation, deferred messages and interruptible waits.

mod board;
mod cancel;
mod consistency;
mod deferred;
mod dependencies;
mod external;
mod import;
mod invalid_input;
mod queues;
pub mod support;
mod waits;
