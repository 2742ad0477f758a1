//! `agentpost.toml`: the settings that a project commits. A root's `config.toml` overrides them.

use std::path::{self, Component, Path, PathBuf};

use super::config::{CONFIG_FILE, Config};
use super::error::{Error, Result};
use super::fs;
use super::git::Worktree;
use crate::format::Code;

const PROJECT_FILE: &str = "agentpost.toml";

/// Finds the nearest `agentpost.toml` in or above `directory`, within its git worktree.
pub fn find_project_file(directory: &Path) -> Option<PathBuf> {
    let candidates = directory.ancestors().map(|ancestor| ancestor.join(PROJECT_FILE));
    let file = candidates.into_iter().find(|file| fs::exists(file))?;
    let is_in_worktree = Worktree::find(directory).is_none_or(|it| file.starts_with(it.top));
    (is_in_worktree && !fs::is_foreign_in_public_directory(&file)).then_some(file)
}

/// Finds the `agentpost.toml` that applies to `root`. It does not depend on the working directory,
/// so that all users of a root have the same settings.
pub fn find_project_file_of_root(root: &Path) -> Option<PathBuf> {
    let has_parent_component = root.components().any(|it| it == Component::ParentDir);
    let root =
        if has_parent_component { root.canonicalize() } else { path::absolute(root) }.ok()?;
    // A root can be a repository of its own, inside the project's.
    Some(root.join(PROJECT_FILE))
        .filter(|file| fs::exists(file))
        .or_else(|| find_project_file(root.parent()?))
}

/// Reads the `config.toml` of `root`, with the settings of `project_file` as its defaults.
pub fn load_settings(project_file: Option<&Path>, root: Option<&Path>) -> Result<Config> {
    let config = root.map(|root| Config::read(&root.join(CONFIG_FILE))).transpose()?;
    let config = config.unwrap_or_default();
    let Some(path) = project_file else { return Ok(config) };
    let to_error = |reason| Error::Config { path: path.to_owned(), reason };
    let mut defaults = Config::read(path)?;
    if defaults.relay.is_some() {
        return Err(to_error(format!(
            "[relay] is read only from the root's {CONFIG_FILE}, so that a repository cannot \
             redirect messages; move it there"
        )));
    }
    let patterns = defaults.ignore.iter().flat_map(|globs| &globs.patterns);
    if let Some(code) = patterns.into_iter().find(|pattern| pattern.parse::<Code>().is_ok()) {
        return Err(to_error(format!(
            "`ignore` lists file names; to ignore the problem {code}, move it below [validate]"
        )));
    }
    let directory = path.with_file_name("");
    defaults.schemas = defaults.schemas.map(|schemas| directory.join(schemas));
    defaults.project_directory = Some(directory);
    config.with_defaults(defaults).map_err(to_error)
}
