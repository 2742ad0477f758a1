//! A file that readers do not see until it is complete.

use std::path::{Path, PathBuf};

use super::{Filesystem, RenameResult, discard, replace, sync};
use crate::message::Timestamp;
use crate::store::error::Result;

/// A written file, which is removed on drop unless it was moved or kept.
#[derive(Debug)]
pub(crate) struct TempFile {
    filesystem: Filesystem,
    path: PathBuf,
    remove_on_drop: bool,
}

impl TempFile {
    pub(in crate::store) fn write(
        filesystem: Filesystem,
        path: PathBuf,
        bytes: &[u8],
        modified: Option<Timestamp>,
    ) -> Result<Self> {
        filesystem.write_new(&path, bytes, modified)?;
        Ok(Self { filesystem, path, remove_on_drop: true })
    }

    pub(in crate::store) fn sync(self) -> Result<Self> {
        sync(&self.path).map(|()| self)
    }

    pub(in crate::store) fn keep(mut self) {
        self.remove_on_drop = false;
    }

    /// Passes the path to `move_file`, which must move the file or fail.
    pub(in crate::store) fn move_with<T>(
        self,
        move_file: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        move_file(&self.path).inspect(|_| self.keep())
    }

    /// Moves the file unless `target` exists.
    pub(in crate::store) fn rename(mut self, target: &Path) -> Result<RenameResult> {
        let result = self.filesystem.rename(&self.path, target)?;
        self.remove_on_drop = result != RenameResult::Renamed;
        Ok(result)
    }

    pub(in crate::store) fn replace(self, target: &Path) -> Result<()> {
        self.move_with(|path| replace(path, target))
    }
}

impl AsRef<Path> for TempFile {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

impl Drop for TempFile {
    fn drop(&mut self) {
        if self.remove_on_drop {
            discard(&self.path);
        }
    }
}
