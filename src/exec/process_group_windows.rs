//! Process control on Windows. There is no watchdog, so a handler outlives a killed worker.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::windows::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use super::stream::Stream;

pub const START_SIGNAL: &str = "";
/// A background process can keep the handler's stderr open indefinitely.
pub const STDERR_TIMEOUT: Duration = Duration::from_millis(50);

pub struct Watchdog;

impl Watchdog {
    pub fn reuse_or_spawn(_idle: Option<Self>, _liveness_lock: Option<File>) -> io::Result<Self> {
        Ok(Self)
    }

    pub fn watch(&self, _pid: Option<u32>) {}
}

pub fn build_handler(script: &str) -> Command {
    let mut command = Command::new("cmd");
    command.arg("/C").raw_arg(script);
    command
}

pub fn terminate(pid: u32) {
    let _ = Command::new("taskkill").args(["/T", "/F", "/PID", &pid.to_string()]).output();
}

/// A no-op: [`terminate`] is already forceful, and the process id may have been reused.
pub fn kill(_pid: u32) {}

/// Reads to EOF, since a pipe cannot be polled.
pub fn read_output(
    _stream: Stream,
    mut pipe: PipeReader,
    _exited: &PipeReader,
    mut consume: impl FnMut(&[u8]) -> bool,
) -> Option<PipeReader> {
    let mut buffer = [0; 8192];
    while let Ok(count @ 1..) = pipe.read(&mut buffer) {
        consume(&buffer[..count]).then_some(())?;
    }
    None
}

pub fn is_resource_limit(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::OutOfMemory
}

/// `cmd` has no syntax check.
pub fn find_syntax_error(_script: &str) -> io::Result<Option<String>> {
    Ok(None)
}

pub fn find_missing_program(_script: &str) -> Option<String> {
    None
}
