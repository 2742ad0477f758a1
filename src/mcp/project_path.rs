//! Confines the files that tools read and write to the project.
//!
//! A harness runs the server outside its sandbox, so without this a tool call would bypass that.

use std::path::{Component, Path, PathBuf};

use agentpost::post::{AttachmentFile, Post};
use anyhow::Result;

use crate::app::context::current_directory;
use crate::app::error::{CommandError, ExitStatus};

/// Resolves `path`, which need not exist, against the server's working directory.
///
/// Hidden files and the root are excluded, since they contain secrets, hooks and settings.
pub fn resolve_project_path(post: &Post, path: &Path) -> Result<PathBuf> {
    let project = current_directory()?.canonicalize()?;
    let reject = |reason: &str| {
        let message = format!("the path {} is not allowed: {reason}", path.display());
        let hint = "use a path inside the project, or run the agentpost command in a shell";
        Err(CommandError::new(ExitStatus::Usage, "outside-project", message, hint).into())
    };
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    if project.parent().is_none() || home.is_some_and(|home| home.starts_with(&project)) {
        return reject("the server's working directory is not a project");
    }
    let joined = project.join(path);
    // A dangling symlink counts as existing, so that it fails to resolve.
    let existing = joined.ancestors().find(|it| it.symlink_metadata().is_ok()).unwrap_or(&project);
    let Ok(mut resolved) = existing.canonicalize() else {
        return reject("it cannot be resolved");
    };
    resolved.extend(joined.strip_prefix(existing)?);
    let Ok(relative) = resolved.strip_prefix(&project) else {
        return reject(&format!("it is outside {}", project.display()));
    };
    let is_visible = |part| matches!(part, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b"."));
    if !relative.components().all(is_visible) {
        return reject("a component starts with a dot");
    }
    if resolved.starts_with(post.root().path().canonicalize()?) {
        return reject("it is inside the mailbox root");
    }
    Ok(resolved)
}

pub fn open_project_files(post: &Post, paths: &[String]) -> Result<Vec<AttachmentFile>> {
    let open =
        |path: &String| Ok(AttachmentFile::open(&resolve_project_path(post, path.as_ref())?)?);
    paths.iter().map(open).collect()
}
