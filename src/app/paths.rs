//! The repository paths that a command's arguments name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use agentpost::internal::Worktree;
use agentpost::post::{Error, Post, RepositoryPath};
use agentpost::store::find_root;
use anyhow::{Context as _, Result, ensure};

use super::context::current_directory;

/// Fails for a path outside the repository, and for a pattern that the shell has not expanded.
pub fn resolve_paths(post: &Post, paths: &[PathBuf]) -> Result<Vec<RepositoryPath>> {
    let directory = current_directory()?;
    let resolve = |path: &PathBuf| {
        if path.to_string_lossy().contains(['*', '?']) && !path.exists() {
            let reason = "is a pattern; a directory covers all that it contains".to_owned();
            return Err(Error::InvalidPath { path: path.clone(), reason });
        }
        RepositoryPath::resolve(post.root(), &directory, path)
    };
    Ok(paths.iter().map(resolve).collect::<Result<_, _>>()?)
}

/// Those of `paths` that are in the repository of `directory`. Nobody can have reserved the others.
pub fn resolve_known_paths(
    post: &Post,
    directory: &Path,
    paths: &[PathBuf],
) -> Vec<RepositoryPath> {
    paths.iter().flat_map(|path| RepositoryPath::resolve(post.root(), directory, path)).collect()
}

/// The files that the next commit changes, with both names of a renamed file.
pub struct StagedFiles {
    worktree: PathBuf,
    git_paths: Vec<String>,
}

impl StagedFiles {
    /// `None` outside git.
    pub fn read() -> Result<Option<Self>> {
        let Some(worktree) = Worktree::find(&current_directory()?) else { return Ok(None) };
        let mut git = Command::new("git");
        git.args(["diff", "--cached", "--name-only", "--no-renames", "--no-relative", "-z"]);
        let output = git.output().context("cannot run git")?;
        let diagnostic = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "`git diff --cached` failed: {}",
            diagnostic.lines().next().unwrap_or_default()
        );
        let text = String::from_utf8_lossy(&output.stdout);
        let git_paths = text.split_terminator('\0').map(str::to_owned).collect();
        Ok(Some(Self { worktree: worktree.top, git_paths }))
    }

    pub fn resolve_paths(&self, post: &Post) -> Vec<RepositoryPath> {
        let top = RepositoryPath::find_top(post.root(), &self.worktree);
        self.git_paths.iter().map(|path| top.join(path)).collect()
    }

    /// The roots that a command would discover from the directories of the files.
    pub fn find_roots(&self) -> BTreeSet<PathBuf> {
        let parents = self.git_paths.iter().filter_map(|path| Path::new(path).parent());
        let find_enclosing_root = |parent| {
            let directory = self.worktree.join(parent);
            // A source directory that contains `x/inbox` only resembles a root.
            find_root(&directory).ok().filter(|root| *root != directory)
        };
        BTreeSet::from_iter(parents).into_iter().filter_map(find_enclosing_root).collect()
    }
}
