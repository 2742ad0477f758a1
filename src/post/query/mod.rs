//! Read-only views of a root: `list`, `show`, `status` and `tasks`.

mod blocked_tasks;
pub(crate) mod briefing;
pub(crate) mod health;
pub(crate) mod list;
mod misplaced;
mod moved_message_lookup;
pub(crate) mod show;
pub(crate) mod status;
pub(crate) mod tasks;
pub(crate) mod thread;
