//! The git repository around a root, read from its files.

mod exclude;
mod index;
pub(super) mod stub;

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use stub::{GIT, has_stub};

use super::config::read_text;
use super::fs::{self, FileType};

pub(super) const GITIGNORE: &str = ".gitignore";

/// A git worktree, main or linked.
#[derive(Debug)]
pub struct Worktree {
    /// The top directory.
    pub top: PathBuf,
    /// Contains this worktree's index.
    git_directory: PathBuf,
    /// Shared by all worktrees. It differs from `git_directory` in a linked worktree.
    common_directory: PathBuf,
}

impl Worktree {
    /// The innermost worktree that contains `directory`.
    pub fn find(directory: &Path) -> Option<Self> {
        directory.ancestors().find_map(Self::open)
    }

    /// The first component after `prefix` of each tracked path that starts with it.
    pub fn list_tracked_names(&self, prefix: &str) -> BTreeSet<String> {
        index::list_tracked_names(&self.git_directory, prefix)
    }

    fn open(top: &Path) -> Option<Self> {
        let dot_git = top.join(GIT);
        let (git_directory, common_directory) = match fs::stat(&dot_git).ok()??.kind {
            FileType::File => {
                let git_directory = read_link_file(top, GIT, "gitdir:").unwrap_or(dot_git);
                let common_directory = read_link_file(&git_directory, "commondir", "");
                (git_directory.clone(), common_directory.unwrap_or(git_directory))
            }
            // A sandbox leaves an empty `.git` in each writable directory, which git ignores too.
            _ if has_stub(top) || fs::stat(&dot_git.join("HEAD")).ok()?.is_none() => return None,
            _ => (dot_git.clone(), dot_git),
        };
        Some(Self { top: top.to_owned(), git_directory, common_directory })
    }

    /// The top directory of the main worktree, if this is a linked worktree of a non-bare repository.
    pub fn main_checkout(&self) -> Option<&Path> {
        Some(self.main_worktree_path())
            .filter(|top| *top != self.top && *top != self.common_directory)
    }

    /// The top directory of the repository's main worktree.
    pub fn main_worktree_path(&self) -> &Path {
        let common = &self.common_directory;
        match common.parent() {
            _ if *common == self.git_directory => &self.top,
            Some(parent) if common.ends_with(GIT) => parent,
            // A bare repository has no main worktree, but is itself common to all the others.
            _ => common,
        }
    }
}

/// The path after `prefix` in the file `name`, resolved against `directory`.
fn read_link_file(directory: &Path, name: &str, prefix: &str) -> Option<PathBuf> {
    let text = read_text(&directory.join(name)).ok()?;
    let mut resolved = PathBuf::new();
    for component in directory.join(text.strip_prefix(prefix)?.trim()).components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    Some(resolved)
}
