//! Detects a harness that does not pass on the environment that the agent was started with.
//!
//! A name or a root that is taken from such an environment, or defaulted, can be another agent's.

use std::env;
use std::ffi::OsString;

use super::error::{CommandError, ExitStatus};

pub const ROOT_VARIABLE: &str = "AGENTPOST_ROOT";
pub const AGENT_VARIABLE: &str = "AGENTPOST_AGENT";

/// Reads a variable that the agent was started with, or fails if its value cannot be known.
pub fn read_agent_variable(name: &str) -> Result<Option<OsString>, CommandError> {
    // Cursor leaves `${env:NAME}` unexpanded if NAME is not set.
    let is_set = |value: &OsString| !value.is_empty() && *value != *format!("${{env:{name}}}");
    let value = env::var_os(name).filter(is_set);
    if value.is_some() {
        reject_codex_daemon(name)?;
    } else if is_redacted_by_gemini(name) {
        let message = format!("Gemini CLI removed {name} from this process's environment");
        let hint = "run `agentpost setup gemini` again, and restart Gemini CLI";
        return Err(CommandError::new(ExitStatus::Usage, "foreign-environment", message, hint));
    }
    Ok(value)
}

/// Fails if the agent may have been started with a name that this process cannot see.
pub fn require_own_environment() -> Result<(), CommandError> {
    reject_codex_daemon(AGENT_VARIABLE)
}

/// The daemon runs from a package of its own, whose tools it adds to `PATH`. Unlike the parent
/// process, that is visible inside the sandbox too.
fn reject_codex_daemon(variable_name: &str) -> Result<(), CommandError> {
    let is_daemon = env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|directory| {
        directory.ends_with("codex-path")
            && directory.ancestors().any(|parent| parent.ends_with("packages/app-server-daemon"))
    });
    if !is_daemon {
        return Ok(());
    }
    let message = format!(
        "this Codex session runs in the shared daemon, which hides the session's own {variable_name}"
    );
    let hint = "restart it with `codex --no-daemon`, or run `agentpost setup codex` and \
                `codex app-server daemon stop` first";
    Err(CommandError::new(ExitStatus::Usage, "foreign-environment", message, hint))
}

/// In GitHub Actions, Gemini CLI passes on only the variables that its settings allow.
#[cfg(target_os = "linux")]
fn is_redacted_by_gemini(name: &str) -> bool {
    use std::{fs, iter};
    /// Gemini CLI, and the shells between it and this process.
    const MAX_ANCESTOR_COUNT: usize = 4;

    let is_set = |name| env::var_os(name).is_some();
    if is_set(name) || is_set("GITHUB_SHA") || !(is_set("GEMINI_CLI") || is_set("GEMINI_CWD")) {
        return false;
    }
    let read_parent_id = |id: &u32| {
        let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    let ancestors = iter::successors(Some(std::os::unix::process::parent_id()), read_parent_id);
    ancestors.take(MAX_ANCESTOR_COUNT).any(|id| {
        let environment = fs::read(format!("/proc/{id}/environ")).unwrap_or_default();
        let environment = String::from_utf8_lossy(&environment);
        let get_value = |name: &str| {
            let mut entries = environment.split('\0');
            entries.find_map(|entry| entry.strip_prefix(name)?.strip_prefix('='))
        };
        let has_value = |name| get_value(name).is_some_and(|value| !value.is_empty());
        has_value(name) && (has_value("GITHUB_SHA") || get_value("SURFACE") == Some("Github"))
    })
}

#[cfg(not(target_os = "linux"))]
fn is_redacted_by_gemini(_: &str) -> bool {
    false
}
