//! Detects settings that `setup` can write, but that would not work.

use std::fs;
use std::path::Path;

use agentpost::internal::Worktree;

use super::{Entries, find_mcp_file, list_server_sharers, read_server_arguments, toml};
use crate::app::error::CommandError;
use crate::harness::codex;
use crate::harness::profile::WakeMethod;

/// Fails if the harness would ignore `entries`, or if they would change another harness's server.
pub fn validate_entries(project: &Path, entries: &Entries) -> Result<(), CommandError> {
    let (harness, profile) = (entries.harness, entries.harness.profile());
    if entries.wake && profile.wake_method.is_none() {
        let message = format!("{harness} has no supported way to wake an idle agent");
        return Err(CommandError::usage(message, "remove --wake"));
    }
    if profile.reads_only_top_level_hooks
        && let Some(worktree) = Worktree::find(project).filter(|it| it.top != project)
    {
        let message = format!("{harness} reads hooks only at the top of a git checkout");
        let hint = format!("run `agentpost setup {harness}` in {}", worktree.top.display());
        return Err(CommandError::usage(message, hint));
    }
    // The other harness's hooks and tools would use different names.
    if let Some(other) = list_server_sharers(project, harness).next()
        && let Some(arguments) = read_server_arguments(project, other.profile())
        && arguments != entries.server_arguments()
    {
        let (file, command) = (find_mcp_file(project, other.profile()), arguments.join(" "));
        let message =
            format!("{other} would share this server entry, but {file} has `agentpost {command}`");
        let hint = format!(
            "pass the same --as, --queue and --root, or run `agentpost setup {other} --remove` first"
        );
        return Err(CommandError::usage(message, hint));
    }
    Ok(())
}

/// Returns a message and a hint for each reason why the installed `--wake` cannot work.
pub fn list_wake_problems(project: &Path, entries: &Entries) -> Vec<(String, &'static str)> {
    let profile = entries.harness.profile();
    if !entries.wake || profile.wake_method != Some(WakeMethod::CodexQueue) {
        return Vec::new();
    }
    let read_file = |path: &Path| fs::read_to_string(path).unwrap_or_default();
    let mut problems = Vec::new();
    if let Err(error) = codex::check_queue_command() {
        problems.push((format!("{error:#}"), "put Codex CLI 0.183 or later on PATH"));
    }
    if toml::starts_daemon(&read_file(&project.join(profile.mcp_file))) {
        let message = "this project starts Codex's shared daemon, where hooks have no agent name";
        problems.push((message.into(), "start each agent with `codex --no-daemon`"));
    } else if codex::is_daemon_running() {
        let message = "Codex's shared daemon is running, and hooks have no agent name in it";
        let hint = "run `codex app-server daemon stop`, or start agents with `codex --no-daemon`";
        problems.push((message.into(), hint));
    }
    if let Some(worktree) = Worktree::find(project)
        && let (Some(main), Ok(path)) =
            (worktree.main_checkout(), project.strip_prefix(&worktree.top))
        && !read_file(&main.join(path).join(profile.hooks_file)).contains(" --wake")
    {
        let message = format!("Codex runs the hooks of {}, which have no --wake", main.display());
        problems.push((message, "run `agentpost setup codex --wake` there too"));
    }
    problems
}
