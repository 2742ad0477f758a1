//! Identifies and monitors the harness process that has started this hook.

use std::env;

use super::profile::Harness;

/// `claude -p` does not exit while a hook runs, and has no user to approve a shell command.
pub fn is_headless_claude(harness: Harness) -> bool {
    harness == Harness::Claude
        && match env::var("CLAUDE_CODE_SESSION_ATTENDED") {
            Ok(attended) => attended == "0",
            Err(_) => env::var("CLAUDE_CODE_ENTRYPOINT").is_ok_and(|name| name.starts_with("sdk-")),
        }
}

pub fn get_harness_process_id(harness: Harness) -> Option<i32> {
    match harness {
        // The parent process is the shell that runs the hook.
        Harness::Claude => env::var("CLAUDE_PID").ok()?.parse().ok(),
        #[cfg(unix)]
        _ => std::os::unix::process::parent_id().try_into().ok(),
        #[cfg(not(unix))]
        _ => None,
    }
}

/// Returns a predicate for whether the harness is still running. A shell between the harness and
/// this process outlives a killed harness, so it also checks `process_id` and the reader of stdout.
#[cfg(unix)]
pub fn watch_harness(process_id: Option<i32>) -> impl Fn() -> bool {
    use rustix::process::{Pid, getppid, test_kill_process};
    let (parent, process) = (getppid(), process_id.filter(|id| *id > 0).and_then(Pid::from_raw));
    move || {
        getppid() == parent
            && process.is_none_or(|id| test_kill_process(id) != Err(rustix::io::Errno::SRCH))
            && !is_stdout_closed()
    }
}

#[cfg(not(unix))]
pub fn watch_harness(_: Option<i32>) -> impl Fn() -> bool {
    || true
}

#[cfg(unix)]
fn is_stdout_closed() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let stdout = std::io::stdout();
    let mut descriptors = [PollFd::new(&stdout, PollFlags::OUT)];
    poll(&mut descriptors, Some(&Timespec::default())).is_ok()
        && descriptors[0].revents().intersects(PollFlags::ERR | PollFlags::HUP)
}
