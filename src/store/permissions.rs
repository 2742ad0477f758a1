//! Gives the owner's group access to an existing root.

use std::path::Path;

use super::error::{Result, ignore_not_found};
use super::fs::{self, FileType, Filesystem};

/// Gives the group access to `root`, and recursively to each entry of it that `is_shared` accepts.
pub(super) fn share_root(root: &Path, is_shared: impl Fn(&Path) -> bool) -> Result<()> {
    grant_group_access(root, FileType::Directory)?;
    for entry in fs::list_directory(root)? {
        let path = root.join(&entry.name);
        if is_shared(&path) {
            share_tree(&path, entry.kind)?;
        }
    }
    Ok(())
}

fn share_tree(path: &Path, kind: FileType) -> Result<()> {
    match kind {
        FileType::File => grant_group_access(path, kind),
        FileType::Directory => {
            grant_group_access(path, kind)?;
            let entries = fs::list_directory(path)?;
            entries.iter().try_for_each(|entry| share_tree(&path.join(&entry.name), entry.kind))
        }
        // A symlink could point outside the root.
        _ => Ok(()),
    }
}

fn grant_group_access(path: &Path, kind: FileType) -> Result<()> {
    const GROUP_READ_WRITE: u32 = 0o060;
    let is_shared = |stat: fs::Stat| stat.mode & GROUP_READ_WRITE == GROUP_READ_WRITE;
    match Filesystem::SHARED.set_permissions(path, kind) {
        // Only its owner can change another member's file, which is already shared.
        Err(error) if error.is_permission_denied() && fs::stat(path)?.is_some_and(is_shared) => {
            Ok(())
        }
        // Another process may have moved the file.
        result => ignore_not_found(result).map(drop),
    }
}
