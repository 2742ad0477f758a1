//! Runs the commands of a soak test, and kills each after a random lifetime.

use std::fs::File;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};
use std::{env, thread};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::support::ChildGuard;
use crate::support::{BINARY, TestEnv};

/// Each thread has its own.
pub struct RandomKiller<'a> {
    env: &'a TestEnv,
    name: &'a str,
    seed: u64,
    kill_count: &'a AtomicUsize,
    pub run_count: u64,
    /// Adapts to the machine's speed, so that some commands finish and some are killed.
    max_lifetime: Duration,
}

impl<'a> RandomKiller<'a> {
    pub fn new(env: &'a TestEnv, name: &'a str, seed: u64, kill_count: &'a AtomicUsize) -> Self {
        Self { env, name, seed, kill_count, run_count: 0, max_lifetime: Duration::from_millis(40) }
    }

    /// Runs `line` until it exits or its lifetime ends, and appends its stdout to the file `output`.
    /// Returns its exit code, or `None` if it was killed.
    pub fn run(&mut self, line: &str, output: &str) -> Option<i32> {
        self.run_count += 1;
        let random =
            xxh3_64_with_seed(format!("{} {}", self.name, self.run_count).as_bytes(), self.seed);
        let deadline = Instant::now() + self.max_lifetime.mul_f64((random % 1000) as f64 / 1000.0);

        let mut command = build_command(self.env, line);
        let append =
            |name| File::options().create(true).append(true).open(self.env.directory().join(name));
        command.stdout(append(output).unwrap()).stderr(append("stderr").unwrap());
        let mut child = ChildGuard::start(command);
        while Instant::now() < deadline {
            if let Some(status) = child.child().try_wait().unwrap() {
                self.max_lifetime = self.max_lifetime.mul_f64(0.95);
                return Some(status.code().expect("the command was terminated by a signal"));
            }
            thread::sleep(Duration::from_millis(1));
        }
        self.max_lifetime = self.max_lifetime.mul_f64(1.1).min(Duration::from_secs(10));
        self.kill_count.fetch_add(1, SeqCst);
        None
    }
}

/// Builds a command for the binary in `SOAK_BINARY`, or else the one under test.
pub fn build_command(env: &TestEnv, line: &str) -> Command {
    let mut command = env.external_command(env::var_os("SOAK_BINARY").unwrap_or(BINARY.into()));
    command.args(shlex::split(line).unwrap());
    command
}

pub fn read_setting(name: &str, default: usize) -> usize {
    env::var(name).map_or(default, |text| text.parse().unwrap())
}
