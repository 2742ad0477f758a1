//! A background process whose output goes to temporary files. It is killed on drop.

use std::fs;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::NamedTempFile;

use crate::support::wait_until;

pub struct BackgroundProcess {
    pub child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl BackgroundProcess {
    pub fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child =
            command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).spawn();
        Self { child: child.unwrap_or_else(|error| panic!("{command:?}: {error}")), stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        read_lossy(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        read_lossy(&self.stderr)
    }

    /// Returns stdout followed by stderr.
    pub fn output(&self) -> String {
        self.stdout() + &self.stderr()
    }

    /// Waits until stdout contains `expected`.
    #[track_caller]
    pub fn wait_for_stdout(&self, expected: &str) {
        wait_until(expected, || self.stdout().contains(expected));
    }

    /// Waits until stderr contains `expected`.
    #[track_caller]
    pub fn wait_for_stderr(&self, expected: &str) {
        wait_until(expected, || self.stderr().contains(expected));
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> Option<i32> {
        wait_until("the command exits", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap().code()
    }

    /// Sends SIGTERM, and returns the exit code.
    #[track_caller]
    pub fn terminate(&mut self) -> Option<i32> {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        self.wait_for_exit()
    }

    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for BackgroundProcess {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- stdout\n{:.4000}--- stderr\n{:.4000}", self.stdout(), self.stderr());
        }
    }
}

/// The process may have written only part of a UTF-8 sequence.
fn read_lossy(file: &NamedTempFile) -> String {
    String::from_utf8_lossy_owned(fs::read(file).unwrap())
}
