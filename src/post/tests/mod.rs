//! Tests that kill, fail and interleave operations between their filesystem calls.

mod attachments;
mod backlogs;
mod crashes;
mod deferred_summary;
mod filesystems;
mod fixture;
mod growth;
mod history;
mod idempotency;
mod maintenance;
mod model;
mod races;
mod remote;
mod scans;
mod stable_names;
mod syscall_order;
mod task_crashes;
mod task_fixture;
mod task_history;
mod task_model;
mod task_races;
mod workers;
