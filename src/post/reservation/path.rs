//! Resolves what a user typed to a path of a repository, so that every spelling of a file is equal.

use std::path::{Component, Path, PathBuf};

use icu_normalizer::ComposingNormalizerBorrowed;

use crate::post::error::{Error, Result};
use crate::store::git::Worktree;
use crate::store::{Reservation, Root};

const TOP: &str = ".";
/// Links can form a cycle.
const MAX_DANGLING_LINK_COUNT: usize = 40;

/// A file or a directory of a repository. It need not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RepositoryPath {
    pub(super) path: String,
    pub(super) worktree: PathBuf,
    pub(super) repository: PathBuf,
}

impl RepositoryPath {
    /// Resolves `path` from `directory`, following `..` and symbolic links.
    ///
    /// Outside git, the directory that contains `root` counts as the repository.
    pub fn resolve(root: &Root, directory: &Path, path: &Path) -> Result<Self> {
        let invalid =
            |reason: &str| Error::InvalidPath { path: path.to_owned(), reason: reason.to_owned() };
        if path.as_os_str().is_empty() {
            return Err(Error::InvalidPath { path: "the path".into(), reason: "is empty".into() });
        }
        let (project, real_path) =
            (Self::find_top(root, directory), resolve_links(&directory.join(path)));
        // The innermost worktree decides, so that the result is the same from inside a submodule.
        let nearest = Self::find_worktree_top(&real_path).filter(|it| {
            it.repository == project.repository || real_path.starts_with(&project.worktree)
        });
        let top = nearest.unwrap_or(project);
        let outside = || invalid(&format!("is outside {}", top.worktree.display()));
        let relative_path = real_path.strip_prefix(&top.worktree).map_err(|_| outside())?;
        let parts: Option<Vec<&str>> = relative_path.iter().map(|part| part.to_str()).collect();
        Ok(top.join(&parts.ok_or_else(|| invalid("is not valid UTF-8"))?.join("/")))
    }

    /// The top of the worktree that contains `directory`.
    pub fn find_top(root: &Root, directory: &Path) -> Self {
        Self::find_worktree_top(&resolve_links(directory)).unwrap_or_else(|| {
            let top = resolve_links(&directory.join(root.path()).join(".."));
            Self { path: TOP.to_owned(), worktree: top.clone(), repository: top }
        })
    }

    /// The path in this worktree that git calls `git_path`.
    #[must_use]
    pub fn join(&self, git_path: &str) -> Self {
        let path = if git_path.is_empty() { TOP } else { git_path };
        Self { path: ComposingNormalizerBorrowed::new_nfc().normalize(path).into(), ..self.clone() }
    }

    /// Whether `reservation` was made in the same worktree.
    pub fn shares_worktree(&self, reservation: &Reservation) -> bool {
        self.worktree == reservation.worktree
    }

    fn find_worktree_top(real_path: &Path) -> Option<Self> {
        let worktree = Worktree::find(real_path)?;
        let repository = resolve_links(worktree.main_worktree_path());
        Some(Self { path: TOP.to_owned(), worktree: worktree.top, repository })
    }

    /// Whether this is the path of `reservation`, or a directory above it.
    pub(super) fn contains(&self, reservation: &Reservation) -> bool {
        self.repository == reservation.repository && is_within(&reservation.path, &self.path)
    }

    pub(super) fn overlaps(&self, reservation: &Reservation) -> bool {
        self.repository == reservation.repository && self.overlaps_path(&reservation.path)
    }

    pub(super) fn overlaps_path(&self, other: &str) -> bool {
        is_within(&self.path, other) || is_within(other, &self.path)
    }
}

fn is_within(path: &str, directory: &str) -> bool {
    // The usual filesystems of these systems ignore case.
    let is_equal = |it: &str| {
        it == directory
            || cfg!(any(target_os = "macos", windows)) && it.eq_ignore_ascii_case(directory)
    };
    let parts = path.split_at_checked(directory.len());
    directory == TOP
        || parts.is_some_and(|(start, rest)| {
            (rest.is_empty() || rest.starts_with('/')) && is_equal(start)
        })
}

/// Like `canonicalize`, for a path whose last components may not exist.
fn resolve_links(path: &Path) -> PathBuf {
    resolve_dangling_links(path, &mut { MAX_DANGLING_LINK_COUNT })
}

/// A write through a dangling link creates its target, so the link names that.
fn resolve_dangling_links(path: &Path, remaining_count: &mut usize) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| {
        let mut resolved = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => _ = resolved.pop(),
                _ => resolved.push(component),
            }
            if let Ok(real_path) = resolved.canonicalize() {
                resolved = real_path;
            } else if *remaining_count > 0
                && let Ok(target) = resolved.read_link()
            {
                *remaining_count -= 1;
                resolved.pop();
                resolved = resolve_dangling_links(&resolved.join(target), remaining_count);
            }
        }
        resolved
    })
}
