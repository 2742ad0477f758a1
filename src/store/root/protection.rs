//! Protects a root from `git clean -fdx`, which deletes ignored files but skips nested repositories.
//!
//! The root gets a stub repository, and so does each mailbox, because git descends into a root that
//! contains a tracked file.

use std::path::{Path, PathBuf};

use super::{ATTACHMENT_DIRECTORY, DEFAULT_NAME, Root};
use crate::store::error::Result;
use crate::store::fs::{Stat, exists};
use crate::store::git::stub::{
    MARKER_TEXT, create_stub, has_stub, is_repository, stat_marker, write_marker,
};
use crate::store::git::{GITIGNORE, Worktree};

impl Root {
    /// Keeps `git clean -fdx` from deleting a default or git-ignored root in a git worktree.
    ///
    /// It skips a root that is a repository or has tracked messages, and ignores all errors.
    pub fn protect_from_git_clean(&self) {
        if self.path().ends_with(DEFAULT_NAME) || self.has_generated_gitignore() {
            let _ =
                self.find_worktree().map(|(worktree, path)| self.create_stubs(&worktree, &path));
        }
    }

    /// Protects a default root before a write. One `stat` if the root's entries are unchanged.
    pub(crate) fn ensure_protected(&self) {
        self.protection_check.call_once(|| {
            let is_current = |marker: Stat| marker.modified >= self.modified;
            if self.path().ends_with(DEFAULT_NAME)
                && !stat_marker(self.path()).is_some_and(is_current)
            {
                self.protect_from_git_clean();
            }
        });
    }

    /// Extends the root's protection, if it has any, to a new `directory` in it.
    pub(super) fn protect_directory(&self, directory: &Path) {
        if stat_marker(self.path()).is_some_and(|marker| marker.size > 0)
            && !is_repository(self.path())
        {
            let _ = create_stub(self.filesystem(), directory);
        }
    }

    /// The enclosing worktree, and the root's path in it as git writes it.
    fn find_worktree(&self) -> Option<(Worktree, String)> {
        // Most roots outside a repository end here, without the cost of resolving links.
        Worktree::find(std::path::absolute(self.path()).ok()?.parent()?)?;
        let path = self.path().canonicalize().ok().filter(|path| !is_repository(path))?;
        let worktree = Worktree::find(path.parent()?)?;
        let parts = path.strip_prefix(&worktree.top).ok()?.iter().map(|part| part.to_str());
        let relative_path = parts.collect::<Option<Vec<_>>>()?.join("/");
        Some((worktree, relative_path))
    }

    fn create_stubs(&self, worktree: &Worktree, relative_path: &str) -> Result<()> {
        let (mailboxes, gitignore) = (self.mailboxes()?, self.path().join(GITIGNORE));
        let directories = mailboxes.iter().map(|mailbox| mailbox.path().to_owned());
        let hidden_directories = [self.relay_directory(), self.path().join(ATTACHMENT_DIRECTORY)];
        let mut unprotected: Vec<PathBuf> = directories.chain(hidden_directories).collect();
        unprotected.retain(|path| exists(path) && !has_stub(path) && !is_repository(path));
        // A sandbox can make the repository read-only. That must not cost an index read each time.
        let is_writable = worktree.append_to_exclude_file("").is_ok();
        if !is_writable && unprotected.is_empty() && exists(&gitignore) {
            return Ok(());
        }

        let tracked = worktree.list_tracked_names(&format!("{relative_path}/"));
        if mailboxes.iter().any(|mailbox| tracked.contains(mailbox.name().as_str())) {
            return write_marker(self.filesystem(), self.path(), b"");
        }
        // `git add -A` fails on a stub that is not ignored, and `git add` on an ignored directory.
        let needs_stub = is_writable && tracked.is_empty() && !worktree.reincludes(relative_path);
        if is_writable {
            worktree.add_exclude_pattern(relative_path, if needs_stub { "/" } else { "/*" })?;
        }
        if !needs_stub && !exists(&gitignore) {
            // Not the text that `init` writes, which would also decide the root's format.
            self.filesystem().write_new(&gitignore, b"/*\n", None)?;
        }
        for directory in &unprotected {
            // Another user's private mailbox must not leave the others unprotected.
            let _ = create_stub(self.filesystem(), directory);
        }
        match (needs_stub, is_writable) {
            (true, _) => create_stub(self.filesystem(), self.path()),
            (false, true) => write_marker(self.filesystem(), self.path(), MARKER_TEXT),
            (false, false) => Ok(()),
        }
    }
}
