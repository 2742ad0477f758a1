//! A child process guard, and helpers that fill and inspect a queue.

use std::fs;
use std::process::{Child, Command};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::{RunOutput, TestEnv, wait_until};

pub const EMPTY: [&str; 0] = [];

/// A child process with piped output that is killed on drop.
pub struct ChildGuard(Option<Child>);

impl ChildGuard {
    pub fn start(mut command: Command) -> Self {
        Self(Some(command.spawn().unwrap()))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn signal(&mut self, signal: Signal) {
        kill_process(Pid::from_child(self.child()), signal).unwrap();
    }

    pub fn wait(mut self) -> RunOutput {
        RunOutput::wait_for(self.0.take().unwrap())
    }
}

impl Drop for ChildGuard {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

pub fn create_env() -> TestEnv {
    TestEnv::with_agents(&["ann", "bob", "cy"])
}

pub fn spawn_line(env: &TestEnv, line: &str) -> ChildGuard {
    ChildGuard::start(env.command_from_line(line))
}

/// Runs a `send`, and returns the id.
pub fn run_send(env: &TestEnv, line: &str) -> String {
    env.run_line(line).assert_ok().stdout.trim().to_owned()
}

/// Sends task T-1 from ann to bob with extra `flags`, and returns the id.
pub fn send_assignment(env: &TestEnv, flags: &str) -> String {
    run_send(
        env,
        &format!("send --as ann --to bob --type task_assignment --set task_id=T-1 {flags} Build"),
    )
}

/// JSON Lines for `send --file`, a message for each text.
pub fn build_batch(texts: impl IntoIterator<Item = impl ToString>) -> String {
    let line =
        |text: String| json!({ "type": "text", "content": { "text": text } }).to_string() + "\n";
    texts.into_iter().map(|text| line(text.to_string())).collect()
}

/// Sends the texts "0", "1" and so on from ann to bob.
pub fn fill_inbox(env: &TestEnv, count: usize) {
    let send = ["send", "--as", "ann", "--to", "bob", "--no-sync", "--file", "-"];
    env.run_with_stdin(&send, build_batch(0..count)).assert_ok();
}

/// Runs `poll --claim` with `flags`, and returns the handle.
pub fn claim_one(env: &TestEnv, flags: &str) -> String {
    let records = env.run_line(&format!("poll --claim --json {flags}")).assert_ok().records();
    assert_eq!(records.len(), 1);
    records[0]["delivery"]["handle"].as_str().unwrap().to_owned()
}

/// Asserts that `agent` has exactly one pending message, and returns its record.
#[track_caller]
pub fn poll_single(env: &TestEnv, agent: &str) -> Value {
    let mut records = env.poll(agent);
    assert_eq!(records.len(), 1, "{records:#?}");
    records.remove(0)
}

/// Returns the lines of `file` in the working directory, or none if it is missing.
pub fn read_lines(env: &TestEnv, file: &str) -> Vec<String> {
    let text = fs::read_to_string(env.directory().join(file)).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

/// Waits for a handler to write a process id to the file `pid`.
pub fn wait_for_pid(env: &TestEnv) -> String {
    wait_until("the handler starts", || !read_lines(env, "pid").is_empty());
    read_lines(env, "pid").remove(0)
}

pub fn is_running(pid: &str) -> bool {
    let state = match fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => stat.rsplit(") ").next().unwrap().to_owned(),
        Err(_) if cfg!(target_os = "linux") => String::new(),
        Err(_) => {
            let listed = Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap();
            String::from_utf8(listed.stdout).unwrap()
        }
    };
    // An orphan stays a zombie where nothing reaps it.
    !state.is_empty() && !state.starts_with('Z')
}
