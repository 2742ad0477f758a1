//! The ignore patterns of a worktree.

use std::path::PathBuf;

use globset::Glob;

use super::{GITIGNORE, Worktree};
use crate::store::config::read_text;
use crate::store::error::Result;
use crate::store::fs::{self, Filesystem};

impl Worktree {
    fn exclude_file(&self) -> PathBuf {
        self.common_directory.join("info").join("exclude")
    }

    pub(in crate::store) fn append_to_exclude_file(&self, text: &str) -> Result<()> {
        let filesystem = fs::stat(&self.common_directory)?
            .as_ref()
            .map_or(Filesystem::PRIVATE, Filesystem::from_stat);
        filesystem.append(&self.exclude_file(), text.as_bytes()).map(drop)
    }

    /// Adds a pattern for `relative_path`, followed by `suffix`, unless `info/exclude` has it.
    pub(in crate::store) fn add_exclude_pattern(
        &self,
        relative_path: &str,
        suffix: &str,
    ) -> Result<()> {
        let escape = |path: String, special: char| path.replace(special, &format!("\\{special}"));
        let escaped = ['\\', '*', '?', '['].into_iter().fold(relative_path.to_owned(), escape);
        let (pattern, text) = (format!("/{escaped}{suffix}"), read_text(&self.exclude_file())?);
        if text.lines().any(|line| line == pattern) {
            return Ok(());
        }
        let separator = if text.is_empty() || text.ends_with('\n') { "" } else { "\n" };
        self.append_to_exclude_file(&format!("{separator}{pattern}\n"))
    }

    /// Whether a negated pattern of the top `.gitignore`, which overrides `info/exclude`, matches.
    pub(in crate::store) fn reincludes(&self, relative_path: &str) -> bool {
        let text = read_text(&self.top.join(GITIGNORE)).unwrap_or_default();
        let patterns = text.lines().filter_map(|line| line.trim_end().strip_prefix('!'));
        patterns
            .filter_map(|pattern| Glob::new(&format!("**/{}", pattern.trim_matches('/'))).ok())
            .any(|glob| glob.compile_matcher().is_match(relative_path))
    }
}
