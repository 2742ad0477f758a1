//! Parallel iteration that falls back to the calling thread when no thread can be started.

use std::cmp::Ordering;
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, channel};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The minimum file count for parallel reads.
pub(crate) const PARALLEL_THRESHOLD: usize = 128;

/// `None` under a thread limit, where rayon's global pool would panic.
pub(crate) fn get_thread_pool() -> Option<&'static ThreadPool> {
    static POOL: LazyLock<Option<ThreadPool>> =
        LazyLock::new(|| ThreadPoolBuilder::new().build().ok());
    POOL.as_ref()
}

/// Maps on all cores from `min_count` items on; for fewer, starting threads costs more.
pub(crate) fn map_parallel<T: Send, U: Send>(
    items: Vec<T>,
    min_count: usize,
    map: impl Fn(T) -> U + Sync + Send,
) -> Vec<U> {
    match (items.len() >= min_count).then(get_thread_pool).flatten() {
        Some(pool) => pool.install(|| items.into_par_iter().map(map).collect()),
        None => items.into_iter().map(map).collect(),
    }
}

/// Runs `first` and `second` on two cores.
pub(crate) fn join_parallel<A: Send, B: Send>(
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B + Send,
) -> (A, B) {
    match get_thread_pool() {
        Some(pool) => pool.join(first, second),
        None => (first(), second()),
    }
}

/// An unstable sort, on all cores for a long slice.
pub(crate) fn sort_parallel<T: Send>(
    items: &mut [T],
    compare: impl Fn(&T, &T) -> Ordering + Sync + Send,
) {
    match (items.len() >= 16 * PARALLEL_THRESHOLD).then(get_thread_pool).flatten() {
        Some(pool) => pool.install(|| items.par_sort_unstable_by(compare)),
        None => items.sort_unstable_by(compare),
    }
}

/// Maps `items` in parallel and in order, taking one batch at a time to bound memory.
///
/// `size_of` returns the size of an item in bytes.
pub fn map_in_batches<T: Send, U: Send>(
    mut items: impl Iterator<Item = T>,
    size_of: impl Fn(&T) -> usize,
    map: impl Fn(T) -> U + Sync + Send,
) -> impl Iterator<Item = U> {
    const MAX_BATCH_ITEMS: usize = 512;
    const MAX_BATCH_BYTES: usize = 8 << 20;
    let map_next_batch = move || {
        let (mut batch, mut byte_count) = (Vec::new(), 0);
        while byte_count < MAX_BATCH_BYTES
            && batch.len() < MAX_BATCH_ITEMS
            && let Some(item) = items.next()
        {
            byte_count += size_of(&item);
            batch.push(item);
        }
        (!batch.is_empty()).then(|| map_parallel(batch, 2, &map))
    };
    std::iter::from_fn(map_next_batch).flatten()
}

/// Work that runs on the thread pool while the caller continues.
#[derive(Debug)]
pub(crate) struct BackgroundTask<T>(Receiver<T>);

impl<T: Send + 'static> BackgroundTask<T> {
    /// Without a thread pool, it runs `work` before it returns.
    pub fn spawn(work: impl FnOnce() -> T + Send + 'static) -> Self {
        let (sender, receiver) = channel();
        let run = move || drop(sender.send(work()));
        match get_thread_pool() {
            Some(pool) => pool.spawn(run),
            None => run(),
        }
        Self(receiver)
    }

    pub fn join(self) -> T {
        self.0.recv().expect("the pool aborts the process if a task panics")
    }
}
