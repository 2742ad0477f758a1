//! The files of a root: layout, write protocols, locks, caches and packs.
//!
//! Only this module changes files in a root. `docs/storage.md` describes the format.

pub(crate) mod blobs;
pub(crate) mod cache;
pub(crate) mod claim;
pub(crate) mod config;
pub(crate) mod dead_letter;
mod discovery;
mod error;
pub(crate) mod file_name;
mod fs;
pub(crate) mod git;
mod location;
mod mailbox;
pub(crate) mod move_log;
pub(crate) mod pack;
mod permissions;
pub(crate) mod project;
pub(crate) mod relay;
pub(crate) mod reservation;
pub(crate) mod root;
mod schemas;
pub(crate) mod transition;
pub(crate) mod watch;

pub(crate) use claim::{Claim, ClaimKind};
pub use dead_letter::{DeadLetterReason, FailureCode};
pub use discovery::{find_root, find_root_for_creation};
pub use error::{Error, Operation};
pub(crate) use file_name::{ClaimToken, ORIGINAL_SUFFIX, REASON_SUFFIX, RESULT_SUFFIX};
#[cfg(test)]
pub(crate) use fs::fault_injection;
pub(crate) use fs::{
    Dir, Entry, FileContents, FileType, FileVersion, Lock, Stat, TempFile, is_read_denied,
    list_directory, read_input, read_input_bytes, stat,
};
pub use location::Location;
pub use mailbox::{AgentProfile, Mailbox, State};
pub(crate) use mailbox::{HOLDER_SUFFIX, LOCK_TIMEOUT, LockKind, MAX_FILE_BYTES};
pub use reservation::Reservation;
pub use root::{Access, Root};
pub use schemas::load_schemas;
pub(crate) use watch::{DirectoryWatcher, Waker};

/// The part of the private `fs` module that the binary uses, to read a user's files.
pub(crate) mod input {
    pub use super::fs::{FileContents, FileType, read_input, read_stream};
}
