//! Lists directories and packs, and reads the messages in them. It moves no file.
//!
//! `poll`, `route` and every query use [`DirectoryScanner`].

mod dedup;
mod directory;
mod incremental;
mod loader;
mod one_shot;
mod pack;
mod resolve;
mod sort_key;

pub use dedup::{MessageIndex, ScanEntry};
pub use incremental::{IncrementalScanner, Query, ScanDelta};

pub(crate) use dedup::dedup_and_sort;
pub(crate) use directory::{DirectoryScanner, FileStatus, ScannedFile};
pub(crate) use incremental::PackRange;
pub(crate) use loader::{Comparator, LazyMessage, MemoryBudget, MessageLoader, load_messages};
pub(crate) use one_shot::run_query;
pub(crate) use resolve::{
    SearchScope, find_received, matches_handle, resolve_handle, resolve_handles,
};
pub(crate) use sort_key::cache_sort_keys;
