//! The properties of a file, in the same form on every platform.

use std::fs;

use crate::message::Timestamp;

/// The type of a directory entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum FileType {
    /// A regular file, the only type that can be a message.
    #[strum(to_string = "a file")]
    File,
    /// A directory.
    #[strum(to_string = "a directory")]
    Directory,
    /// A symbolic link.
    #[strum(to_string = "a symbolic link")]
    Symlink,
    /// A pipe, a socket or a device.
    #[strum(to_string = "a pipe, socket or device")]
    Special,
    /// Any entry whose name is not valid UTF-8.
    #[strum(to_string = "named in an encoding other than UTF-8")]
    NonUtf8Name,
}

impl From<fs::FileType> for FileType {
    fn from(kind: fs::FileType) -> Self {
        if kind.is_file() {
            Self::File
        } else if kind.is_dir() {
            Self::Directory
        } else if kind.is_symlink() {
            Self::Symlink
        } else {
            Self::Special
        }
    }
}

/// The size and mtime of a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileVersion {
    pub size: u32,
    pub modified: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stat {
    pub kind: FileType,
    pub size: u64,
    pub mode: u32,
    /// As in an [`Entry`](super::Entry).
    pub inode: u64,
    pub modified: Timestamp,
    /// The ctime: the time of the last write, rename or link.
    pub changed: Timestamp,
}
