//! Installs and removes the hooks, the MCP server and the skill in a project's settings.

mod checks;
mod entries;
mod file_edit;
mod json;
mod plugin;
mod toml;

use std::fs;
use std::path::Path;

use agentpost::internal::Worktree;
use anyhow::Result;
use clap::ValueEnum;

pub use checks::{list_wake_problems, validate_entries};
pub use entries::{Entries, Program};
pub use file_edit::{EditStatus, FileEdit};

use super::profile::{Harness, HookSchema, Profile, ServerSchema};

/// The key of our MCP server.
const NAME: &str = "agentpost";
const SKILL: &str = include_str!("SKILL.md");
/// A skill or a plugin without this text belongs to the user, and is never modified.
const GENERATED_FILE_MARKER: &str = "`agentpost setup` rewrites this file";

/// Returns the edits that install `entries`, or that uninstall for `None`. Writes nothing, so one
/// file that cannot be parsed leaves all of them unchanged.
pub fn plan_edits(
    project: &Path,
    harness: Harness,
    entries: Option<&Entries>,
) -> Result<Vec<FileEdit>> {
    let profile = harness.profile();
    let arguments = read_server_arguments(project, profile).unwrap_or_default();
    let is_our_root = |path: &str| {
        let is_previous_root = arguments.windows(2).any(|pair| pair == ["--root", path]);
        is_previous_root || (entries.is_none() && Path::new(path).ends_with(".agentpost"))
    };
    let edit_hooks = |text: &str| {
        if profile.hook_schema == HookSchema::Plugin {
            return Ok(plugin::edit_plugin(text, entries));
        }
        let text = json::edit_hooks(text, profile, entries)?;
        json::edit_lists(&text, profile, entries, is_our_root)
    };
    let must_keep_server = entries.is_none() && list_server_sharers(project, harness).count() > 0;
    let edit_server = |text: &str| match profile.server_schema {
        _ if must_keep_server => Ok(text.to_owned()),
        ServerSchema::Toml => toml::edit_server(text, entries, is_our_root),
        schema => json::edit_server(text, schema, entries),
    };
    let hooks = FileEdit::open(project, profile.hooks_file)?.modify(edit_hooks)?;
    let mcp_file = find_mcp_file(project, profile);
    let mut edits = if mcp_file == profile.hooks_file {
        vec![hooks.modify(edit_server)?]
    } else {
        vec![hooks, FileEdit::open(project, mcp_file)?.modify(edit_server)?]
    };
    edits.push(plan_skill(project, harness, entries.is_some())?);

    let (Some(shared), Some(worktree)) = (&profile.shared_hooks, Worktree::find(project)) else {
        return Ok(edits);
    };
    match (worktree.main_checkout(), entries) {
        _ if shared.is_top_level && project != worktree.top => {}
        (None, _) if shared.file != profile.hooks_file => {
            edits.push(FileEdit::open(project, shared.file)?.modify(edit_hooks)?);
        }
        // Other worktrees use these hooks too, so they have no name and are not removed from here.
        (Some(main), Some(entries)) => {
            let directory = main.join(project.strip_prefix(&worktree.top)?);
            let mut file = FileEdit::open(&directory, shared.file)?;
            if !has_hooks(&directory, shared.file, profile) {
                let entries = Entries {
                    default_name: None,
                    queues: Vec::new(),
                    root: None,
                    ..entries.clone()
                };
                file = file.modify(|text| json::edit_hooks(text, profile, Some(&entries)))?;
            }
            edits.push(file);
        }
        _ => {}
    }
    Ok(edits)
}

/// The arguments of our MCP server in the settings of `directory`, if they have that server.
pub fn read_server_arguments(directory: &Path, profile: &Profile) -> Option<Vec<String>> {
    let text = fs::read_to_string(directory.join(find_mcp_file(directory, profile))).ok()?;
    let text = text.trim_start_matches('\u{feff}');
    let server = match profile.server_schema {
        ServerSchema::Toml => toml::parse_server(text)?,
        schema => json::parse_server(text, schema)?,
    };
    let arguments = match profile.server_schema {
        ServerSchema::CommandArray => server.get("command")?.as_array()?.get(1..)?,
        _ => server.get("args")?.as_array()?,
    };
    arguments.iter().map(|word| word.as_str().map(str::to_owned)).collect()
}

/// Creating `mcp_file` would hide the user's servers in the fallback file.
fn find_mcp_file(project: &Path, profile: &Profile) -> &'static str {
    let exists = |file: &str| project.join(file).exists();
    let fallback = profile.fallback_mcp_file.filter(|file| exists(file));
    fallback.filter(|_| !exists(profile.mcp_file)).unwrap_or(profile.mcp_file)
}

/// The other harnesses that are set up in `project`, and would read the server entry of `harness`.
fn list_server_sharers(project: &Path, harness: Harness) -> impl Iterator<Item = Harness> {
    let file = find_mcp_file(project, harness.profile());
    list_other_harnesses(project, harness).filter(move |other| other.profile().mcp_file == file)
}

/// The harnesses except `harness` that are set up in `project`.
fn list_other_harnesses(project: &Path, harness: Harness) -> impl Iterator<Item = Harness> {
    Harness::value_variants().iter().copied().filter(move |other| {
        *other != harness && has_hooks(project, other.profile().hooks_file, other.profile())
    })
}

fn plan_skill(project: &Path, harness: Harness, should_install: bool) -> Result<FileEdit> {
    FileEdit::open(project, harness.profile().skill_file)?.modify(|text| {
        let is_ours = text.is_empty() || text.contains(GENERATED_FILE_MARKER);
        Ok(if is_ours && should_install {
            SKILL.to_owned()
        } else if is_ours && !is_skill_shared(project, harness) {
            String::new()
        } else {
            text.to_owned()
        })
    })
}

/// Whether another harness that is set up here reads the same skill file, perhaps through a link.
fn is_skill_shared(project: &Path, harness: Harness) -> bool {
    let resolve_skill =
        |harness: Harness| project.join(harness.profile().skill_file).canonicalize().ok();
    list_other_harnesses(project, harness)
        .any(|other| resolve_skill(other) == resolve_skill(harness))
}

fn has_hooks(project: &Path, file: &'static str, profile: &Profile) -> bool {
    let remove_hooks = |text: &str| match profile.hook_schema {
        HookSchema::Plugin => Ok(plugin::edit_plugin(text, None)),
        _ => json::edit_hooks(text, profile, None),
    };
    let removal = FileEdit::open(project, file).and_then(|file| file.modify(remove_hooks));
    removal.is_ok_and(|removal| removal.status() != EditStatus::Unchanged)
}
