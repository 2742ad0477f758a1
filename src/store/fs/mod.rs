//! Wraps the filesystem calls, with retries, fault injection and the platform differences.
//!
//! Only [`replace`] overwrites a file.

#[cfg(test)]
pub(crate) mod fault_injection;
mod list;
mod lock;
mod metadata;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "portable.rs")]
mod platform;
mod read;
mod remove;
mod temp_file;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

pub(crate) use list::{Entry, list_directory, list_first_files, stream_directory};
pub(crate) use lock::Lock;
pub use metadata::FileType;
pub(crate) use metadata::{FileVersion, Stat};
pub(crate) use read::{
    Dir, OpenFile, belongs_to_user, exists, is_foreign_in_public_directory, is_read_denied,
    read_input_bytes, stat,
};
pub use read::{FileContents, read_input, read_stream};
pub(crate) use remove::{discard, remove, remove_all};
pub(crate) use temp_file::TempFile;

use super::claim::is_reusable_name;
use super::error::{Error, Operation, Result, ignore_not_found};
use super::file_name::{self, ClaimToken};
use crate::message::Timestamp;

/// With more files than this, one sync of the whole filesystem is faster than a sync of each.
/// It also waits for other programs' writes, so it is kept for bulk work.
const MAX_INDIVIDUAL_SYNCS: usize = 16;
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_millis(5), Duration::from_millis(25), Duration::from_millis(125)];

/// Runs `syscall`, and retries a transient error with backoff. A sync is never retried.
fn run_syscall<T>(
    operation: Operation,
    path: &Path,
    mut syscall: impl FnMut() -> io::Result<T>,
) -> Result<T> {
    let mut delays = RETRY_DELAYS.into_iter();
    loop {
        #[cfg(test)]
        let result = fault_injection::run_hook(operation.into(), path).and_then(|()| syscall());
        #[cfg(not(test))]
        let result = syscall();
        match result {
            Ok(value) => return Ok(value),
            // After a failed sync the kernel drops the dirty pages, so a retry would falsely
            // succeed.
            Err(cause) => {
                match delays
                    .next()
                    .filter(|_| operation != Operation::Sync && is_transient_error(&cause))
                {
                    Some(delay) => thread::sleep(delay),
                    None => return Err(Error::Io { operation, path: path.to_owned(), cause }),
                }
            }
        }
    }
}

fn is_transient_error(error: &io::Error) -> bool {
    use ErrorKind::{Interrupted, ResourceBusy, StaleNetworkFileHandle, TimedOut, WouldBlock};
    platform::is_sharing_violation(error)
        || matches!(
            error.kind(),
            Interrupted | WouldBlock | ResourceBusy | StaleNetworkFileHandle | TimedOut
        )
}

/// The result of a rename or a link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub(crate) enum RenameResult {
    Renamed,
    /// Another process moved the source first.
    SourceMissing,
    /// The target exists, and nothing was changed.
    TargetExists,
}

/// Creates files and directories with the permissions of one root, regardless of the umask.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Filesystem {
    mode: u32,
}

impl Filesystem {
    pub const PRIVATE: Self = Self { mode: 0o700 };
    /// With set-group-id, so that new files belong to the root's group.
    pub const SHARED: Self = Self { mode: 0o2770 };

    pub fn from_stat(root: &Stat) -> Self {
        Self { mode: root.mode & 0o2777 | 0o700 }
    }

    fn file_mode(self) -> u32 {
        self.mode & 0o666
    }

    /// Durably creates a directory whose parent exists. Returns whether it was missing.
    pub fn create_directory(self, path: &Path) -> Result<bool> {
        match run_syscall(Operation::Create, path, || platform::create_directory(path, self.mode)) {
            Err(error) if error.io_kind() == Some(ErrorKind::AlreadyExists) => Ok(false),
            Err(error) => Err(error),
            // Hidden directories need not be durable.
            Ok(()) if is_hidden(path) => Ok(true),
            Ok(()) => sync(parent_directory(path)).map(|()| true),
        }
    }

    /// Creates a root and its ancestors. Returns whether it was missing.
    pub fn create_root(self, path: &Path) -> Result<bool> {
        run_syscall(Operation::Create, parent_directory(path), || {
            fs::create_dir_all(parent_directory(path))
        })?;
        let created = self.create_directory(path)?;
        if created && is_hidden(path) {
            sync(parent_directory(path))?;
        }
        Ok(created)
    }

    pub fn set_permissions(self, path: &Path, kind: FileType) -> Result<()> {
        let mode = if kind == FileType::Directory { self.mode } else { self.file_mode() };
        run_syscall(Operation::SetPermissions, path, || platform::set_mode(path, mode))
    }

    /// Runs `create`, and retries once after creating the parent of `path` if that was missing.
    fn retry_with_parent<T>(self, path: &Path, mut create: impl FnMut() -> Result<T>) -> Result<T> {
        match create() {
            Err(error) if error.is_not_found() => {
                self.create_directory(parent_directory(path)).and_then(|_| create())
            }
            result => result,
        }
    }

    fn create(self, path: &Path, append: bool) -> Result<File> {
        self.retry_with_parent(path, || {
            run_syscall(Operation::Create, path, || {
                platform::create(path, self.file_mode(), append)
            })
        })
    }

    /// Opens a file that several users append to or lock.
    fn open_or_create(self, path: &Path) -> Result<File> {
        let open = || run_syscall(Operation::Open, path, || platform::open_to_append(path));
        match ignore_not_found(open())?.map_or_else(|| self.create(path, true), Ok) {
            Err(error) if error.io_kind() == Some(ErrorKind::AlreadyExists) => open(),
            result => result,
        }
    }

    /// Writes a new file without a sync. An error removes it; a crash can leave it incomplete.
    pub fn write_new(self, path: &Path, bytes: &[u8], modified: Option<Timestamp>) -> Result<()> {
        let mut file = self.create(path, false)?;
        let mut unwritten = Some(bytes);
        let write_result = run_syscall(Operation::Write, path, || {
            // A retry after a partial write would duplicate bytes.
            file.write_all(unwritten.take().ok_or(ErrorKind::WriteZero)?)?;
            modified.map_or(Ok(()), |time| file.set_modified(time.into()))
        });
        // NFS reports a full disk or quota only here, and no later descriptor sees that error.
        let close = |()| {
            platform::close(file).map_err(|cause| Error::Io {
                operation: Operation::Write,
                path: path.to_owned(),
                cause,
            })
        };
        write_result.and_then(close).inspect_err(|_| discard(path))
    }

    /// Appends without a sync, and returns the new size.
    pub fn append(self, path: &Path, bytes: &[u8]) -> Result<u64> {
        let mut file = self.open_or_create(path)?;
        run_syscall(Operation::Write, path, || {
            file.write_all(bytes).and_then(|()| Ok(file.metadata()?.len()))
        })
    }

    /// Moves a file unless `to` exists. Of several processes that move one file, one succeeds.
    pub fn rename(self, from: &Path, to: &Path) -> Result<RenameResult> {
        to_rename_result(self.retry_with_parent(to, || {
            match run_syscall(Operation::Move, to, || platform::rename_no_replace(from, to)) {
                Err(error) if error.io_kind() == Some(ErrorKind::Unsupported) => {
                    emulate_rename(from, to)
                }
                result => result,
            }
        }))
    }

    /// Creates a hard link unless `to` exists. If linking fails, copies through a temporary file.
    pub fn link(
        self,
        from: &Path,
        to: &Path,
        generate_temp_path: impl FnOnce() -> PathBuf,
    ) -> Result<RenameResult> {
        to_rename_result(
            self.retry_with_parent(to, || {
                run_syscall(Operation::Link, to, || fs::hard_link(from, to))
            }),
        )
        .or_else(|_| {
            let Some(bytes) =
                ignore_not_found(run_syscall(Operation::Read, from, || fs::read(from)))?
            else {
                return Ok(RenameResult::SourceMissing);
            };
            TempFile::write(self, generate_temp_path(), &bytes, None)?.sync()?.rename(to)
        })
    }
}

/// Renames over an existing file. It is never used on a message.
pub(crate) fn replace(from: &Path, to: &Path) -> Result<()> {
    run_syscall(Operation::Replace, to, || fs::rename(from, to))
}

/// Emulates a no-replace rename.
///
/// A reusable name is first staged. Otherwise the unlink could remove a new file that took the name
/// after the link.
fn emulate_rename(from: &Path, to: &Path) -> Result<()> {
    let name =
        from.file_name().and_then(|name| name.to_str()).filter(|name| is_reusable_name(name));
    let Some(staged) = name
        .map(|name| from.with_file_name(file_name::add_staging_suffix(name, ClaimToken::random())))
    else {
        return link_and_unlink(from, to);
    };
    run_syscall(Operation::Stage, from, || fs::rename(from, &staged))?;
    // If the rollback fails too, the file stays visible under its staged name.
    link_and_unlink(&staged, to).inspect_err(|_| drop(link_and_unlink(&staged, from)))
}

/// A crash between the two calls leaves both names.
fn link_and_unlink(from: &Path, to: &Path) -> Result<()> {
    run_syscall(Operation::MoveByLink, to, || fs::hard_link(from, to))?;
    let mut attempt_count = 0;
    let removed = run_syscall(Operation::Remove, from, || {
        attempt_count += 1;
        fs::remove_file(from)
    });
    let Err(error) = removed else { return Ok(()) };
    // On a network filesystem, an unlink can fail yet take effect, leaving `to` as the only name.
    let lost_race = error.is_not_found() && attempt_count == 1;
    if !lost_race && stat(from)?.is_none() {
        return Ok(());
    }
    // The process that unlinks the source owns the file; any other removes its link.
    discard(to);
    Err(error)
}

fn to_rename_result(result: Result<()>) -> Result<RenameResult> {
    match result.as_ref().err().and_then(Error::io_kind) {
        Some(ErrorKind::NotFound) => Ok(RenameResult::SourceMissing),
        Some(ErrorKind::AlreadyExists) => Ok(RenameResult::TargetExists),
        _ => result.map(|()| RenameResult::Renamed),
    }
}

/// Makes a file's contents, or a directory's entries, durable.
pub(crate) fn sync(path: &Path) -> Result<()> {
    run_syscall(Operation::Sync, path, || platform::sync(path))
}

/// [`sync`] for many paths on one filesystem.
pub(crate) fn sync_all<P: AsRef<Path>>(paths: &[P]) -> Result<()> {
    let Some((last, others)) = paths.split_last() else { return Ok(()) };
    if paths.len() > MAX_INDIVIDUAL_SYNCS && platform::can_sync_filesystem() {
        let path = paths[0].as_ref();
        return run_syscall(Operation::Sync, path, || platform::sync_filesystem(path));
    }
    for path in others.iter().map(AsRef::as_ref) {
        run_syscall(Operation::Sync, path, || platform::sync_within_batch(path))?;
    }
    sync(last.as_ref())
}

/// [`sync_all`] for files that may not exist, or that another process may be moving.
pub(crate) fn sync_existing(paths: &[PathBuf]) -> Result<()> {
    let mut existing: Vec<&PathBuf> = Vec::new();
    for path in paths {
        existing.extend(stat(path)?.map(|_| path));
    }
    match ignore_not_found(sync_all(&existing))? {
        Some(()) => Ok(()),
        None => existing.iter().try_for_each(|path| ignore_not_found(sync(path)).map(drop)),
    }
}

fn parent_directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.is_empty()).unwrap_or(Path::new("."))
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
