//! The state of tasks. It is derived from messages by [`fold_tasks`], and never stored.

mod board;
mod fact;
mod fold;
mod index;
mod retention;
mod row;
#[cfg(test)]
mod tests;

pub(crate) use board::TaskBoard;
pub(crate) use fact::{Fact, TaskKey};
pub use fold::fold_tasks;
pub(crate) use fold::{combine_statuses, find_cycle, find_late_statuses};
pub(crate) use index::{IndexedFile, ListingScope};
pub(crate) use retention::Retention;
pub use row::{Blocker, BlockerState, Task};
