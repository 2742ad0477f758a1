//! Advisory file locks, which the system releases when their process exits.
//!
//! The calls are qualified with `FileExt` because `File` has methods of the same names.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use fs2::FileExt;

use super::{Filesystem, run_syscall};
use crate::store::error::{Error, Operation, Result, ignore_not_found};

const MAX_RETRY_DELAY: Duration = Duration::from_millis(10);

/// A lock, held until this value and every clone of its file are dropped.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub(in crate::store) fn acquire(
        filesystem: Filesystem,
        path: &Path,
        timeout: Duration,
    ) -> Result<Self> {
        let file = filesystem.open_or_create(path)?;
        let (start, mut delay) = (Instant::now(), Duration::from_micros(100));
        while !try_lock_file(&file, path, FileExt::try_lock_exclusive)? {
            if start.elapsed() >= timeout {
                return Err(Error::LockTimeout(path.to_owned()));
            }
            std::thread::sleep(delay);
            delay = MAX_RETRY_DELAY.min(delay * 2);
        }
        Ok(Self(file))
    }

    /// Returns `None` if the lock is held.
    pub(in crate::store) fn try_acquire(
        filesystem: Filesystem,
        path: &Path,
    ) -> Result<Option<Self>> {
        let file = filesystem.open_or_create(path)?;
        Ok(try_lock_file(&file, path, FileExt::try_lock_exclusive)?.then_some(Self(file)))
    }

    pub fn is_held(path: &Path) -> Result<bool> {
        let Some(file) = open_existing(path)? else { return Ok(false) };
        Ok(!try_lock_file(&file, path, FileExt::try_lock_shared)?)
    }

    /// A descriptor that keeps the lock held in a child process.
    pub fn try_clone_file(&self) -> io::Result<File> {
        self.0.try_clone()
    }
}

fn open_existing(path: &Path) -> Result<Option<File>> {
    ignore_not_found(run_syscall(Operation::Open, path, || File::open(path)))
}

fn try_lock_file(file: &File, path: &Path, lock: fn(&File) -> io::Result<()>) -> Result<bool> {
    run_syscall(Operation::Lock, path, || match lock(file) {
        Err(error) if error.raw_os_error() == fs2::lock_contended_error().raw_os_error() => {
            Ok(false)
        }
        locked => locked.map(|()| true),
    })
}
