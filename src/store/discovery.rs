//! Finds the root of a working directory.

use std::path::{Path, PathBuf};

use super::error::{Error, Result};
use super::fs;
use super::git::Worktree;
use super::git::stub::has_stub;
use super::root::{DEFAULT_NAME, contains_mailboxes, is_unambiguous_root};

/// Finds the nearest `.agentpost/` in or above `directory` that belongs to this user or one of its
/// groups. It falls back to the one in the main git worktree, then to `directory` itself if that
/// contains mailboxes.
pub fn find_root(directory: &Path) -> Result<PathBuf> {
    directory
        .ancestors()
        .find_map(|directory| resolve_checkout(directory, find_root_in(directory)?))
        .or_else(|| find_root_in(&find_main_worktree(directory)?))
        .or_else(|| contains_mailboxes(directory).then(|| directory.to_owned()))
        .ok_or_else(|| Error::RootNotDiscovered(directory.to_owned()))
}

fn find_root_in(directory: &Path) -> Option<PathBuf> {
    Some(directory.join(DEFAULT_NAME)).filter(|root| fs::belongs_to_user(root))
}

/// `root`, or its counterpart in the main worktree if it is only a checkout of tracked settings.
fn resolve_checkout(parent: &Path, root: PathBuf) -> Option<PathBuf> {
    match Worktree::find(parent) {
        Some(worktree)
            if worktree.main_worktree_path() != worktree.top
                && !has_stub(&root)
                && !contains_mailboxes(&root) =>
        {
            find_root_in(
                &worktree.main_worktree_path().join(parent.strip_prefix(&worktree.top).ok()?),
            )
        }
        _ => Some(root),
    }
}

/// Finds the root to create or extend from `directory`. A new root goes into the main worktree,
/// where every worktree of the repository finds it.
pub fn find_root_for_creation(directory: &Path) -> Result<PathBuf> {
    match find_root(directory) {
        // A project with a `templates/inbox` must not be mistaken for a root.
        Ok(root) if root == directory && !is_unambiguous_root(directory) => {
            Err(Error::AmbiguousRoot(root))
        }
        Ok(root) => Ok(root),
        Err(_) => Ok(find_main_worktree(directory)
            .unwrap_or_else(|| directory.to_owned())
            .join(DEFAULT_NAME)),
    }
}

fn find_main_worktree(directory: &Path) -> Option<PathBuf> {
    Some(Worktree::find(directory)?.main_worktree_path().to_owned())
}
