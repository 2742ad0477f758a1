//! Process control on Unix. Each handler leads its own process group, so that terminating it does
//! not affect the background processes of earlier handlers.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, kill_process_group};

use super::script::list_programs;
use super::stream::Stream;

/// Written to a handler's stdin before the record, once its watchdog has its process id.
pub const START_SIGNAL: &str = "\n";
/// How long to wait for the thread that runs [`read_output`] on stderr. Only a blocked stderr takes so long.
pub const STDERR_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an output may stay open after a handler's exit before it is detached.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(50);

const WATCHDOG_SCRIPT: &str = r#"trap '' HUP INT TERM; group=
while read -r line; do group=$line; done; [ -z "$group" ] || kill -9 "-$group""#;
/// Unlike `cat`, `tee` keeps reading after the reader of its stdout has exited.
const FORWARDER_SCRIPT: &str =
    "trap '' HUP PIPE; command -v tee >/dev/null || exit; exec 3<&0; tee /dev/null <&3 &";
const IS_EXECUTABLE_SCRIPT: &str =
    r#"case $0 in */*) [ -f "$0" ] && [ -x "$0" ] ;; *) command -v "$0" ;; esac"#;

/// A shell that kills the current handler's group when its pipe from this process closes.
///
/// It also holds the liveness lock, so no message is redelivered while its handler still runs.
pub struct Watchdog {
    shell: Child,
    lock_inode: Option<u64>,
}

impl Watchdog {
    /// Reuses `idle` if it is running and holds `liveness_lock`.
    pub fn reuse_or_spawn(idle: Option<Self>, liveness_lock: Option<File>) -> io::Result<Self> {
        let lock_inode = liveness_lock.as_ref().map(File::metadata).transpose()?.map(|m| m.ino());
        if let Some(mut idle) = idle
            && idle.lock_inode == lock_inode
            && idle.shell.try_wait()?.is_none()
        {
            return Ok(idle);
        }
        let mut command = build_shell(WATCHDOG_SCRIPT);
        command.stdin(Stdio::piped()).stderr(Stdio::null());
        let shell = command.stdout(liveness_lock.map_or_else(Stdio::null, Stdio::from)).spawn()?;
        Ok(Self { shell, lock_inode })
    }

    /// Sets the handler to kill if this process dies.
    pub fn watch(&self, pid: Option<u32>) {
        let line = pid.map_or_default(|pid| pid.to_string()) + "\n";
        let _ = self.shell.stdin.as_ref().map(|mut pipe| pipe.write_all(line.as_bytes()));
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.shell.wait();
    }
}

/// A command that runs `script` after [`START_SIGNAL`], and so never without a watchdog.
pub fn build_handler(script: &str) -> Command {
    build_shell(&format!("read -r _ || exit; {script}"))
}

fn build_shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]).process_group(0);
    command
}

pub fn terminate(pid: u32) {
    signal_group(pid, Signal::TERM);
}

pub fn kill(pid: u32) {
    signal_group(pid, Signal::KILL);
}

fn signal_group(pid: u32, signal: Signal) {
    let _ = Pid::from_raw(pid as i32).map(|group| kill_process_group(group, signal));
}

/// Passes a handler's `stream` to `consume` until that returns false. `exited` reaches EOF when the
/// handler has exited.
///
/// Returns the pipe if a background process still holds it and it could not be detached.
pub fn read_output(
    stream: Stream,
    mut pipe: PipeReader,
    exited: &PipeReader,
    mut consume: impl FnMut(&[u8]) -> bool,
) -> Option<PipeReader> {
    // As large as a pipe, so that one read gets all that an exited handler has left.
    let (mut buffer, mut deadline) = (vec![0; 64 << 10], None::<Instant>);
    while deadline.is_none_or(|deadline| Instant::now() < deadline) {
        let mut polled = [PollFd::new(&pipe, PollFlags::IN), PollFd::new(exited, PollFlags::IN)];
        let timeout = deadline.and(Timespec::try_from(DRAIN_TIMEOUT).ok());
        let count = if deadline.is_some() { 1 } else { 2 };
        retry_on_intr(|| poll(&mut polled[..count], timeout.as_ref())).ok()?;
        let [is_readable, has_exited] = polled.map(|fd| !fd.revents().is_empty());
        if has_exited {
            deadline = Some(Instant::now() + DRAIN_TIMEOUT);
        }
        if is_readable {
            let Ok(count @ 1..) = pipe.read(&mut buffer) else { return None };
            consume(&buffer[..count]).then_some(())?;
        }
    }
    (!detach(stream, &pipe).unwrap_or(false)).then_some(pipe)
}

/// Passes `pipe` to a forwarder that outlives its writers, which would otherwise get SIGPIPE.
fn detach(stream: Stream, pipe: &PipeReader) -> io::Result<bool> {
    let mut command = build_shell(FORWARDER_SCRIPT);
    if stream == Stream::Stderr {
        command.stdout(clone_shared_pipe()?);
    }
    Ok(command.stdin(pipe.try_clone()?).stderr(Stdio::null()).status()?.success())
}

/// Clones the pipe through which all forwarders write to our stderr. If they inherited stderr
/// itself, a caller that captures it would wait for them.
fn clone_shared_pipe() -> io::Result<PipeWriter> {
    static SHARED_PIPE: Mutex<Option<PipeWriter>> = Mutex::new(None);
    let mut shared = SHARED_PIPE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(writer) = &*shared {
        return writer.try_clone();
    }
    let (reader, writer) = io::pipe()?;
    thread::Builder::new().spawn(|| Stream::Stderr.forward(reader))?;
    shared.insert(writer).try_clone()
}

/// Whether `error` reports a limit on processes, threads, memory or file descriptors.
pub fn is_resource_limit(error: &io::Error) -> bool {
    let errno = Errno::from_io_error(error);
    matches!(errno, Some(Errno::AGAIN | Errno::NOMEM | Errno::MFILE | Errno::NFILE))
}

/// The shell's diagnostic if `script` has a syntax error.
pub fn find_syntax_error(script: &str) -> io::Result<Option<String>> {
    let output = Command::new("/bin/sh").args(["-n", "-c", script]).output()?;
    // A check that was terminated by a signal is inconclusive.
    let has_error = output.status.code().is_some_and(|code| code != 0);
    Ok(has_error.then(|| String::from_utf8_lossy(&output.stderr).trim().to_owned()))
}

/// The first program that `script` names and the shell cannot run.
pub fn find_missing_program(script: &str) -> Option<String> {
    list_programs(script).into_iter().find(|program| {
        let output = Command::new("/bin/sh").args(["-c", IS_EXECUTABLE_SCRIPT, program]).output();
        output.is_ok_and(|output| output.status.code().is_some_and(|code| code != 0))
    })
}
