//! Runs the `codex` program.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Submits `prompt` to the thread `thread_id`. Codex reads its queue about every 10 seconds.
pub fn queue_prompt(thread_id: &str, prompt: &str) -> Result<()> {
    run_codex(&["queue", "--thread", thread_id, "--message", prompt]).map(drop)
}

/// Fails if `codex` is not installed, or has no `queue` command.
pub fn check_queue_command() -> Result<()> {
    // Earlier versions read `queue` as a prompt, and print the general help.
    let help = run_codex(&["queue", "--help"])?;
    ensure!(help.contains("--thread"), "`codex` has no `queue --thread` command");
    Ok(())
}

pub fn is_daemon_running() -> bool {
    run_codex(&["app-server", "daemon", "version"]).is_ok()
}

/// Returns the program's stdout.
fn run_codex(arguments: &[&str]) -> Result<String> {
    let name = arguments.first().unwrap_or(&"");
    let output = Command::new("codex").args(arguments).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run `codex {name}`"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "`codex {name}` failed ({}): {}",
        output.status,
        stderr.trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
