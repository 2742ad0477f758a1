//! Checks a call of an edit tool against the reservations.

use std::path::PathBuf;

use agentpost::message::AgentName;
use agentpost::post::{Post, RepositoryPath};
use agentpost::store::Reservation;
use anyhow::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::app::paths::resolve_known_paths;

/// The headers that name a file in the format of `apply_patch`. No line of a hunk starts with `*`.
const PATCH_HEADERS: [&str; 4] =
    ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];

/// The arguments of the edit tools of all harnesses.
#[derive(Default, Deserialize)]
struct EditArguments {
    #[serde(alias = "filePath", alias = "notebook_path")]
    file_path: Option<PathBuf>,
    path: Option<PathBuf>,
    #[serde(alias = "command", alias = "input", alias = "patchText")]
    patch: Option<String>,
}

/// The paths that an edit with `tool_input` changes, as the model wrote them.
pub fn parse_edited_paths(tool_input: &RawValue) -> Vec<PathBuf> {
    // Copilot CLI passes a patch as a string.
    let parse_patch = |_| EditArguments {
        patch: serde_json::from_str(tool_input.get()).ok(),
        ..EditArguments::default()
    };
    let EditArguments { file_path, path, patch } =
        serde_json::from_str(tool_input.get()).unwrap_or_else(parse_patch);
    let patched_paths = patch.iter().flat_map(|text| text.lines()).filter_map(|line| {
        PATCH_HEADERS.iter().find_map(|header| Some(line.strip_prefix(header)?.trim().into()))
    });
    let paths = file_path.into_iter().chain(path).chain(patched_paths);
    // An empty path would resolve to the working directory, and so to all reservations in it.
    paths.filter(|path| !path.as_os_str().is_empty()).collect()
}

/// The reservations of other agents on the paths of one edit.
pub struct EditConflicts {
    pub paths: Vec<RepositoryPath>,
    pub same_worktree: Vec<Reservation>,
    pub other_worktrees: Vec<Reservation>,
}

impl EditConflicts {
    /// Ignores each of `paths` that is in the repository of none of `directories`.
    pub fn find(
        post: &Post,
        agent: &AgentName,
        directories: &[PathBuf],
        paths: &[PathBuf],
    ) -> Result<Self> {
        let resolve = |directory: &PathBuf| resolve_known_paths(post, directory, paths);
        let paths: Vec<_> = directories.iter().flat_map(resolve).collect();
        let (mut same_worktree, mut other_worktrees) = (Vec::new(), Vec::new());
        // One patch can change files in several worktrees.
        for path in &paths {
            for reservation in post.find_conflicts(Some(agent), std::slice::from_ref(path))? {
                let conflicts = match path.shares_worktree(&reservation) {
                    true => &mut same_worktree,
                    false => &mut other_worktrees,
                };
                if !conflicts.contains(&reservation) {
                    conflicts.push(reservation);
                }
            }
        }
        Ok(Self { paths, same_worktree, other_worktrees })
    }
}
