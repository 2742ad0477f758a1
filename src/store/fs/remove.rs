//! Removes files.

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use super::run_syscall;
use crate::store::error::{Operation, Result, ignore_not_found};

/// The threads wait for the device, so there are more of them than cores.
const MAX_THREAD_COUNT: usize = 24;
const MIN_FILES_PER_THREAD: usize = 40;

/// Removes a file, and returns whether it existed.
pub(crate) fn remove(path: &Path) -> Result<bool> {
    Ok(ignore_not_found(run_syscall(Operation::Remove, path, || fs::remove_file(path)))?.is_some())
}

/// Removes a file that is no longer needed, and ignores errors.
pub(crate) fn discard(path: &Path) {
    let _ = remove(path);
}

/// Removes `paths`, and returns how many of them existed.
///
/// It uses threads because, on a filesystem mounted with `discard`, each unlink waits for the device.
pub(crate) fn remove_all(paths: &[PathBuf]) -> Result<usize> {
    let next_index = AtomicUsize::new(0);
    let remove_remaining = || -> Result<usize> {
        std::iter::from_fn(|| paths.get(next_index.fetch_add(1, Ordering::Relaxed)))
            .map(|path| remove(path).map(usize::from))
            .sum()
    };
    thread::scope(|scope| {
        let thread_count = MAX_THREAD_COUNT.min(paths.len() / MIN_FILES_PER_THREAD);
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, remove_remaining).ok();
        let threads: Vec<_> = (0..thread_count).map_while(spawn).collect();
        // This thread takes part, since there may be no others.
        let own_result = remove_remaining();
        let results = threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        results.chain([own_result]).sum()
    })
}
