//! The platform-specific calls for Unix.

use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use super::metadata::{FileType, Stat};
use crate::message::Timestamp;

pub type DirHandle = OwnedFd;

/// Do not follow a symlink, or block on a pipe, that has replaced a file.
const SAFE_OPEN_FLAGS: OFlags = OFlags::NOFOLLOW.union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);
const GROUP_AND_OTHER_BITS: u32 = 0o077;

pub fn open_dir(path: &Path) -> io::Result<DirHandle> {
    Ok(rustix::fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
}

pub fn open_in(dir: &DirHandle, name: &str) -> io::Result<File> {
    open_without_atime(|flags| {
        rustix::fs::openat(dir, name, SAFE_OPEN_FLAGS | flags, Mode::empty())
    })
}

pub fn stat_in(dir: &DirHandle, name: &str) -> io::Result<Stat> {
    let stat = rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let kind = match rustix::fs::FileType::from_raw_mode(stat.st_mode) {
        rustix::fs::FileType::RegularFile => FileType::File,
        rustix::fs::FileType::Directory => FileType::Directory,
        rustix::fs::FileType::Symlink => FileType::Symlink,
        _ => FileType::Special,
    };
    // The types of the fields differ between platforms.
    Ok(Stat {
        kind,
        size: stat.st_size as _,
        mode: stat.st_mode as _,
        inode: stat.st_ino as _,
        modified: Timestamp::from_unix(stat.st_mtime as _, stat.st_mtime_nsec as _),
        changed: Timestamp::from_unix(stat.st_ctime as _, stat.st_ctime_nsec as _),
    })
}

/// Follows a symlink, and waits for a pipe's writer.
pub fn open_input(path: &Path) -> io::Result<File> {
    open_without_atime(|flags| rustix::fs::open(path, OFlags::CLOEXEC | flags, Mode::empty()))
}

fn open_without_atime(open: impl Fn(OFlags) -> Result<OwnedFd, Errno>) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    {
        use std::sync::atomic::{AtomicBool, Ordering};

        // `O_NOATIME` saves a journal write at a file's first read, but only its owner may use it.
        static IS_DENIED: AtomicBool = AtomicBool::new(false);
        if !IS_DENIED.load(Ordering::Relaxed) {
            match open(OFlags::NOATIME) {
                Err(Errno::PERM) => IS_DENIED.store(true, Ordering::Relaxed),
                opened => return Ok(opened?.into()),
            }
        }
    }
    Ok(open(OFlags::empty())?.into())
}

pub fn read_at(file: &File, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
    file.read_exact_at(bytes, offset)
}

/// Reads up to `N` bytes from offset 0.
pub fn read_prefix<const N: usize>(file: &File) -> io::Result<Vec<u8>> {
    let mut buffer = [MaybeUninit::uninit(); N];
    Ok(rustix::io::pread(file, &mut buffer, 0)?.0.to_vec())
}

pub fn open_to_read(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, SAFE_OPEN_FLAGS, Mode::empty())?.into())
}

pub fn open_to_append(path: &Path) -> io::Result<File> {
    Ok(rustix::fs::open(path, SAFE_OPEN_FLAGS | OFlags::WRONLY | OFlags::APPEND, Mode::empty())?
        .into())
}

pub fn create(path: &Path, mode: u32, append: bool) -> io::Result<File> {
    let file =
        OpenOptions::new().write(true).append(append).create_new(true).mode(mode).open(path)?;
    if mode & GROUP_AND_OTHER_BITS != 0 {
        ignore_unsupported_chmod(file.set_permissions(Permissions::from_mode(mode)))?;
    }
    Ok(file)
}

pub fn create_directory(path: &Path, mode: u32) -> io::Result<()> {
    DirBuilder::new().mode(mode).create(path)?;
    if mode & GROUP_AND_OTHER_BITS == 0 {
        Ok(())
    } else {
        ignore_unsupported_chmod(set_mode(path, mode))
    }
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Some filesystems have a fixed mode, and reject `chmod` even on a new file.
fn ignore_unsupported_chmod(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error)
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) =>
        {
            Ok(())
        }
        result => result,
    }
}

#[cfg(any(target_os = "linux", target_os = "android", target_vendor = "apple"))]
pub fn rename_no_replace(from: &Path, to: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    renameat_with(CWD, from, CWD, to, RenameFlags::NOREPLACE).map_err(|errno| match errno {
        Errno::INVAL | Errno::NOSYS | Errno::NOTSUP => ErrorKind::Unsupported.into(),
        other => other.into(),
    })
}

#[cfg(not(any(target_os = "linux", target_os = "android", target_vendor = "apple")))]
pub fn rename_no_replace(_: &Path, _: &Path) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub fn sync(path: &Path) -> io::Result<()> {
    let file = File::open(path)?;
    match file.sync_all() {
        // On macOS `sync_all` asks for a full flush, which network volumes refuse.
        Err(error) if Errno::from_io_error(&error) == Some(Errno::NOTSUP) => {
            Ok(rustix::fs::fsync(&file)?)
        }
        // Some filesystems cannot sync a directory.
        Err(error) if error.kind() == ErrorKind::InvalidInput && path.is_dir() => Ok(()),
        synced => synced,
    }
}

/// [`sync`] for a path that another `sync` follows. On macOS that one flushes the drive's cache.
pub fn sync_within_batch(path: &Path) -> io::Result<()> {
    if cfg!(target_vendor = "apple") {
        Ok(rustix::fs::fsync(File::open(path)?)?)
    } else {
        sync(path)
    }
}

pub fn close(file: File) -> io::Result<()> {
    Ok(nix::unistd::close(file)?)
}

pub fn is_sharing_violation(_: &io::Error) -> bool {
    false
}

pub fn can_sync_filesystem() -> bool {
    cfg!(target_os = "linux")
        && reports_syncfs_errors(&rustix::system::uname().release().to_string_lossy())
}

/// Before Linux 5.8, `syncfs` returned success after a failed write.
fn reports_syncfs_errors(kernel_release: &str) -> bool {
    let numbers = kernel_release.split(['.', '-']).map_while(|number| number.parse::<u32>().ok());
    numbers.ge([5, 8])
}

#[cfg(target_os = "linux")]
pub fn sync_filesystem(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(path)?)?)
}

#[cfg(not(target_os = "linux"))]
pub fn sync_filesystem(_: &Path) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

pub fn entry_inode(entry: &fs::DirEntry) -> u64 {
    std::os::unix::fs::DirEntryExt::ino(entry)
}

pub fn inode(metadata: &Metadata) -> u64 {
    metadata.ino()
}

pub fn mode(metadata: &Metadata) -> u32 {
    metadata.mode()
}

pub fn ctime(metadata: &Metadata) -> Timestamp {
    Timestamp::from_unix(metadata.ctime(), metadata.ctime_nsec() as u32)
}

pub fn belongs_to_user(metadata: &Metadata) -> bool {
    use rustix::process::{getegid, geteuid, getgroups};
    let in_group = || {
        let mut groups = getgroups().unwrap_or_default().into_iter().chain([getegid()]);
        groups.any(|group| group.as_raw() == metadata.gid())
    };
    metadata.uid() == geteuid().as_raw() || metadata.mode() & 0o070 != 0 && in_group()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn syncfs_is_trusted_from_linux_5_8_on() {
        let releases = ["4.19.0-27-amd64", "5.7.19", "unknown", "5.8.0", "5.15.0-91", "6.1-rc1"];
        assert_eq!(releases.map(reports_syncfs_errors), [false, false, false, true, true, true]);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn sync_accepts_only_a_directory_that_cannot_be_synced() {
        sync(Path::new("/proc")).unwrap();
        assert_eq!(sync(Path::new("/proc/version")).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
}
