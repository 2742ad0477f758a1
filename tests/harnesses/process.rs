//! Runs programs, and waits for conditions.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

const TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs `command`, asserts that it succeeds, and returns its stdout.
#[track_caller]
pub fn run_command(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} ended with {}: {stderr}", output.status);
    String::from_utf8(output.stdout).unwrap()
}

/// Calls `poll` until it returns a value, and panics after `TIMEOUT`.
#[track_caller]
pub fn wait_for<T>(description: &str, mut poll: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        if let Some(value) = poll() {
            return value;
        }
        assert!(Instant::now() < deadline, "timed out after {TIMEOUT:?} waiting for {description}");
        thread::sleep(POLL_INTERVAL);
    }
}

#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    wait_for(description, || condition().then_some(()));
}

/// Returns the ids of the test's `agentpost` processes that have `argument`.
pub fn find_agentpost_processes(argument: &str) -> Vec<u32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let process_ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let is_match = |id: &u32| {
        let command_line = fs::read_to_string(format!("/proc/{id}/cmdline")).unwrap_or_default();
        let mut words = command_line.split('\0');
        words.next().is_some_and(|program| program.ends_with("agentpost"))
            && words.any(|word| word == argument)
    };
    process_ids.filter(is_match).collect()
}
