//! The platform-specific calls for Windows, using only the standard library.
//!
//! Windows makes new files inherit the root's permissions, so modes are ignored.

use std::fs::{self, DirEntry, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::metadata::Stat;
use crate::message::Timestamp;

pub type DirHandle = PathBuf;

pub fn open_dir(path: &Path) -> io::Result<DirHandle> {
    fs::metadata(path).map(|_| path.to_owned())
}

pub fn open_in(dir: &DirHandle, name: &str) -> io::Result<File> {
    File::open(dir.join(name))
}

pub fn stat_in(dir: &DirHandle, name: &str) -> io::Result<Stat> {
    fs::symlink_metadata(dir.join(name)).map(Stat::from)
}

pub use open_to_read as open_input;

pub fn read_at(mut file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.read_exact(bytes)
}

/// The standard library has no portable read that leaves the file offset unchanged.
pub fn read_prefix<const N: usize>(_: &File) -> io::Result<Vec<u8>> {
    Err(ErrorKind::Unsupported.into())
}

pub fn open_to_read(path: &Path) -> io::Result<File> {
    File::open(path)
}

/// With read access too: Windows cannot lock a file that is open only for appending.
pub fn open_to_append(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).append(true).open(path)
}

pub fn create(path: &Path, _mode: u32, append: bool) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).append(append).create_new(true).open(path)
}

pub fn create_directory(path: &Path, _mode: u32) -> io::Result<()> {
    fs::create_dir(path)
}

pub fn set_mode(_: &Path, _mode: u32) -> io::Result<()> {
    Ok(())
}

/// Two racing renames can both succeed on Windows, so every move is a link and an unlink.
pub fn rename_no_replace(_: &Path, _: &Path) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

/// Windows caches metadata too, so a directory is flushed like a file.
pub fn sync(path: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(windows)]
    {
        /// Without this flag a directory cannot be opened.
        const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
        std::os::windows::fs::OpenOptionsExt::custom_flags(
            &mut options,
            FILE_FLAG_BACKUP_SEMANTICS,
        );
    }
    options.write(true).open(path)?.sync_all()
}

pub use sync as sync_within_batch;

/// The standard library does not report the result.
pub fn close(_: File) -> io::Result<()> {
    Ok(())
}

/// Whether another process, such as a virus scanner, has the file open or locked.
pub fn is_sharing_violation(error: &io::Error) -> bool {
    const ERROR_SHARING_VIOLATION: i32 = 32;
    const ERROR_LOCK_VIOLATION: i32 = 33;
    matches!(error.raw_os_error(), Some(ERROR_SHARING_VIOLATION | ERROR_LOCK_VIOLATION))
}

pub fn can_sync_filesystem() -> bool {
    false
}

pub fn sync_filesystem(_: &Path) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub fn entry_inode(_: &DirEntry) -> u64 {
    0
}

pub fn inode(_: &Metadata) -> u64 {
    0
}

pub fn mode(_: &Metadata) -> u32 {
    0
}

pub fn ctime(metadata: &Metadata) -> Timestamp {
    metadata.modified().map_or_default(Timestamp::from)
}

pub fn belongs_to_user(_: &Metadata) -> bool {
    true
}
