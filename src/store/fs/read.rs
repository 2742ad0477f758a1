//! Reads files, up to a size limit.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::metadata::Stat;
use super::{parent_directory, platform, run_syscall};
use crate::message::Timestamp;
use crate::store::error::{Error, Operation, Result, ignore_not_found};

/// Every filesystem returns this many bytes in one call, so a shorter read is the whole file.
const SMALL_FILE_BYTES: usize = 4096;

impl From<fs::Metadata> for Stat {
    fn from(metadata: fs::Metadata) -> Self {
        Self {
            kind: metadata.file_type().into(),
            size: metadata.len(),
            mode: platform::mode(&metadata),
            inode: platform::inode(&metadata),
            modified: mtime(&metadata),
            changed: platform::ctime(&metadata),
        }
    }
}

/// The bytes and the mtime of a file.
#[derive(Clone, Debug)]
pub struct FileContents {
    /// The bytes, or `None` if they exceed the limit.
    pub bytes: Option<Vec<u8>>,
    /// The mtime.
    pub modified: Timestamp,
}

/// Follows symlinks. Returns `None` if `path` does not exist.
pub(crate) fn stat(path: &Path) -> Result<Option<Stat>> {
    let metadata = match run_syscall(Operation::Stat, path, || fs::metadata(path)) {
        Err(error) if error.io_kind() == Some(ErrorKind::NotADirectory) => None,
        metadata => ignore_not_found(metadata)?,
    };
    Ok(metadata.map(Stat::from))
}

pub(crate) fn exists(path: &Path) -> bool {
    matches!(stat(path), Ok(Some(_)))
}

/// Whether `path` is a directory that this user owns or can access through its group.
pub(crate) fn belongs_to_user(path: &Path) -> bool {
    fs::metadata(path)
        .is_ok_and(|metadata| metadata.is_dir() && platform::belongs_to_user(&metadata))
}

/// Whether `path` belongs to another user, and is in a directory that anyone can write to.
pub(crate) fn is_foreign_in_public_directory(path: &Path) -> bool {
    fs::metadata(parent_directory(path)).is_ok_and(|it| platform::mode(&it) & 0o002 != 0)
        && !fs::symlink_metadata(path).is_ok_and(|metadata| platform::belongs_to_user(&metadata))
}

/// Whether `path` is a regular file that this user may not read.
pub(crate) fn is_read_denied(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.is_file())
        && platform::open_to_read(path)
            .is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
}

/// An open directory, whose files are opened without following a symlink or blocking on a pipe.
#[derive(Debug)]
pub(crate) struct Dir {
    path: PathBuf,
    handle: Option<platform::DirHandle>,
}

impl Dir {
    /// A missing directory opens as an empty one.
    pub fn open(path: PathBuf) -> Result<Self> {
        let handle =
            ignore_not_found(run_syscall(Operation::Open, &path, || platform::open_dir(&path)))?;
        Ok(Self { path, handle })
    }

    pub fn open_parent(file: &Path) -> Result<Self> {
        Self::open(parent_directory(file).to_owned())
    }

    /// Does not follow a symlink. Returns `None` if `name` is missing.
    pub fn stat(&self, name: &str) -> Result<Option<Stat>> {
        let Some(handle) = &self.handle else { return Ok(None) };
        ignore_not_found(run_syscall(Operation::Stat, &self.path, || {
            platform::stat_in(handle, name)
        }))
    }

    /// Reads a regular file. Returns `None` if it is missing.
    pub fn read(&self, name: &str, max_bytes: usize) -> Result<Option<FileContents>> {
        Ok(self.read_with_ctime(name, max_bytes)?.map(|(contents, _)| contents))
    }

    /// Like [`read`](Self::read), and also returns the file's ctime.
    pub fn read_with_ctime(
        &self,
        name: &str,
        max_bytes: usize,
    ) -> Result<Option<(FileContents, Timestamp)>> {
        self.with_file(name, |file| {
            let metadata = stat_regular_file(&file)?;
            Ok((read_contents(file, &metadata, max_bytes)?, platform::ctime(&metadata)))
        })
    }

    /// Reads a file with no `stat`. Returns `None` on an error, or unless it is small and has `size`.
    pub fn read_with_size(&self, name: &str, size: usize) -> Option<Vec<u8>> {
        let read = |file| Ok(read_if_small(&file, SMALL_FILE_BYTES));
        let bytes = (size < SMALL_FILE_BYTES).then(|| self.with_file(name, read))?.ok()???;
        (bytes.len() == size).then_some(bytes)
    }

    /// Like [`read`](Self::read), but returns `Some(None)` if `accepts` rejects the file's bytes.
    /// Rejecting a small file takes no `stat`.
    pub fn read_if(
        &self,
        name: &str,
        max_bytes: usize,
        accepts: impl Fn(&[u8]) -> bool,
    ) -> Result<Option<Option<FileContents>>> {
        self.with_file(name, |file| {
            let small_file = read_if_small(&file, max_bytes);
            if small_file.as_deref().is_some_and(|bytes| !accepts(bytes)) {
                return Ok(None);
            }
            let metadata = stat_regular_file(&file)?;
            if let Some(bytes) = small_file.filter(|bytes| bytes.len() as u64 == metadata.len()) {
                return Ok(Some(FileContents { bytes: Some(bytes), modified: mtime(&metadata) }));
            }
            let contents = read_contents(file, &metadata, max_bytes)?;
            Ok(contents.bytes.as_deref().is_none_or(&accepts).then_some(contents))
        })
    }

    /// Opens `name` for `read`. Returns `None` if it is missing.
    fn with_file<T>(&self, name: &str, read: impl Fn(File) -> io::Result<T>) -> Result<Option<T>> {
        let Some(handle) = &self.handle else { return Ok(None) };
        let read =
            run_syscall(Operation::Read, &self.path, || read(platform::open_in(handle, name)?));
        ignore_not_found(read).map_err(|error| match error {
            Error::Io { operation, path, cause } => {
                Error::Io { operation, path: path.join(name), cause }
            }
            other => other,
        })
    }
}

/// A regular file that is open for reading ranges.
pub(crate) struct OpenFile {
    path: PathBuf,
    file: File,
    pub size: u64,
}

impl OpenFile {
    /// Returns `None` if the file is missing.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        ignore_not_found(run_syscall(Operation::Read, path, || {
            let file = platform::open_to_read(path)?;
            Ok(Self { path: path.to_owned(), size: stat_regular_file(&file)?.len(), file })
        }))
    }

    pub fn read(&self, range: Range<usize>) -> Result<Vec<u8>> {
        run_syscall(Operation::Read, &self.path, || {
            let mut bytes = vec![0; range.len()];
            platform::read_at(&self.file, range.start as u64, &mut bytes).map(|()| bytes)
        })
    }
}

/// Reads a path that a user supplied, which may be a symlink or a pipe.
pub fn read_input(path: &Path, max_bytes: usize) -> Result<FileContents> {
    run_syscall(Operation::Read, path, || {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        read_contents(file, &metadata, max_bytes)
    })
}

/// The bytes of [`read_input`], with no `stat` of a small file.
pub(crate) fn read_input_bytes(path: &Path, max_bytes: usize) -> Result<Option<Vec<u8>>> {
    run_syscall(Operation::Read, path, || {
        let file = platform::open_input(path)?;
        if let Some(bytes) = read_if_small(&file, max_bytes) {
            return Ok(Some(bytes));
        }
        let metadata = file.metadata()?;
        Ok(read_contents(file, &metadata, max_bytes)?.bytes)
    })
}

/// Reads a stream to its end. Returns `None` as soon as it exceeds `max_bytes`.
pub fn read_stream(stream: impl Read, max_bytes: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    stream.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= max_bytes).then_some(bytes))
}

fn stat_regular_file(file: &File) -> io::Result<fs::Metadata> {
    let metadata = file.metadata()?;
    if metadata.is_file() {
        Ok(metadata)
    } else {
        Err(io::Error::other("it is not a regular file"))
    }
}

/// Leaves the file offset unchanged, and returns `None` for a pipe without consuming from it.
fn read_if_small(file: &File, max_bytes: usize) -> Option<Vec<u8>> {
    let bytes = platform::read_prefix::<SMALL_FILE_BYTES>(file).ok()?;
    (bytes.len() < SMALL_FILE_BYTES.min(max_bytes)).then_some(bytes)
}

fn read_contents(
    mut file: File,
    metadata: &fs::Metadata,
    max_bytes: usize,
) -> io::Result<FileContents> {
    let (size, modified) = (metadata.len(), mtime(metadata));
    if size > max_bytes as u64 {
        return Ok(FileContents { bytes: None, modified });
    }
    // Requesting one extra byte detects the end of the file without a second call.
    let mut bytes = vec![0; size as usize + 1];
    let count = file.read(&mut bytes)?;
    bytes.truncate(count);
    let bytes =
        if count as u64 == size { Some(bytes) } else { read_stream(bytes.chain(file), max_bytes)? };
    Ok(FileContents { bytes, modified })
}

fn mtime(metadata: &fs::Metadata) -> Timestamp {
    metadata.modified().map_or_default(Timestamp::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_without_stat_return_whole_files_within_the_limit() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("file");
        let handle = Dir::open_parent(&path).unwrap();
        for size in [1, SMALL_FILE_BYTES - 1, SMALL_FILE_BYTES, SMALL_FILE_BYTES + 1] {
            let expected = vec![b'x'; size];
            fs::write(&path, &expected).unwrap();
            assert_eq!(read_input_bytes(&path, size).unwrap().unwrap(), expected);
            assert_eq!(read_input_bytes(&path, size - 1).unwrap(), None);
            let accepted = handle.read_if("file", size, |bytes| bytes == expected).unwrap();
            assert_eq!(accepted.flatten().unwrap().bytes.unwrap(), expected);
            assert!(matches!(handle.read_if("file", size, |_| false), Ok(Some(None))));
            assert!(handle.read_with_size("file", size).is_none_or(|bytes| bytes == expected));
            assert_eq!(handle.read_with_size("file", size - 1), None);
        }
    }
}
