//! Runs the binary in a temporary directory with an empty environment.

use std::ffi::OsStr;
use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use tempfile::TempDir;
use walkdir::WalkDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_agentpost");

pub struct TestEnv {
    directory: TempDir,
}

impl TestEnv {
    /// Creates a temporary directory without a root.
    pub fn empty() -> Self {
        Self { directory: TempDir::new().unwrap() }
    }

    /// Creates a root with a mailbox for each of `agents`.
    pub fn with_agents(agents: &[&str]) -> Self {
        let env = Self::empty();
        env.run(&[&["init"], agents].concat()).assert_ok();
        env
    }

    /// Creates a root that is a copy of `tests/fixtures/<name>`.
    pub fn from_fixture(name: &str) -> Self {
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
        let env = Self::empty();
        for entry in WalkDir::new(&fixture).into_iter().map(Result::unwrap) {
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(&fixture).unwrap().to_str().unwrap();
                env.write_aged_root_file(name, fs::read(entry.path()).unwrap());
            }
        }
        env
    }

    /// The working directory of every command.
    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    /// A path inside the root, such as `bob/inbox`.
    pub fn path(&self, relative_path: &str) -> PathBuf {
        self.directory().join(".agentpost").join(relative_path)
    }

    /// Builds a command for `program` with the working directory and environment of `agentpost`.
    pub fn external_command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let binaries = Path::new(BINARY).parent().unwrap().display();
        command.current_dir(self.directory()).env_clear();
        command.env("PATH", format!("{binaries}:/usr/bin:/bin")).env("HOME", self.directory());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.external_command(BINARY);
        command.args(args);
        command
    }

    /// Builds an `agentpost` command from `line`, split by shell quoting rules.
    pub fn command_from_line(&self, line: &str) -> Command {
        let mut command = self.external_command(BINARY);
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn run(&self, args: &[&str]) -> RunOutput {
        RunOutput::wait_for(self.command(args).spawn().unwrap())
    }

    /// Runs `agentpost` with `line` split by shell quoting rules.
    pub fn run_line(&self, line: &str) -> RunOutput {
        RunOutput::wait_for(self.command_from_line(line).spawn().unwrap())
    }

    pub fn run_with_stdin(&self, args: &[&str], input: impl AsRef<[u8]>) -> RunOutput {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref().to_vec());
        // The command may exit before it has read all of the input.
        std::thread::spawn(move || stdin.write_all(&input));
        RunOutput::wait_for(child)
    }

    /// Sends a text message and returns its id.
    pub fn send(&self, from: &str, to: &str, text: &str) -> String {
        self.run(&["send", "--as", from, "--to", to, "--", text])
            .assert_ok()
            .stdout
            .trim()
            .to_owned()
    }

    /// Returns the JSON records of `agent`'s pending messages.
    pub fn poll(&self, agent: &str) -> Vec<Value> {
        self.run(&["poll", "--as", agent, "--json"]).assert_ok().records()
    }

    /// Returns the texts of `agent`'s pending messages.
    pub fn poll_texts(&self, agent: &str) -> Vec<String> {
        let text =
            |record: &Value| record["content"]["text"].as_str().unwrap_or_default().to_owned();
        self.poll(agent).iter().map(text).collect()
    }

    /// Writes a file inside the root, as an external program would.
    pub fn write_root_file(&self, relative_path: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        self.write(&format!(".agentpost/{relative_path}"), bytes)
    }

    /// Writes a file inside the root with an mtime older than the debounce interval.
    pub fn write_aged_root_file(&self, relative_path: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.write_root_file(relative_path, bytes);
        set_modified(&path, SystemTime::now() - Duration::from_mins(1));
        path
    }

    /// Writes a file inside the root with a future mtime, so that it stays debounced in a slow run.
    pub fn write_fresh_root_file(&self, relative_path: &str, bytes: impl AsRef<[u8]>) {
        set_modified(
            &self.write_root_file(relative_path, bytes),
            SystemTime::now() + Duration::from_secs(4),
        );
    }

    /// Writes a file in the working directory.
    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.directory().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    /// Returns the sorted file names in a directory of the root, or none if it is missing.
    pub fn list_names(&self, relative_path: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(relative_path)).into_iter().flatten();
        let mut names: Vec<String> =
            entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into()).collect();
        names.sort();
        names
    }

    /// Asserts that a directory of the root has exactly one file, and returns its text.
    #[track_caller]
    pub fn read_single_file(&self, relative_path: &str) -> String {
        let names = self.list_names(relative_path);
        assert_eq!(names.len(), 1, "{relative_path} contains {names:?}");
        fs::read_to_string(self.path(relative_path).join(&names[0])).unwrap()
    }
}

/// The result of a finished command. `Display` prints every field, for snapshots and failures.
pub struct RunOutput {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl RunOutput {
    pub fn wait_for(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn assert_ok(self) -> Self {
        self.assert_exit(0)
    }

    #[track_caller]
    pub fn assert_exit(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn assert_stdout_has(self, expected: &str) -> Self {
        assert!(self.stdout.contains(expected), "{expected:?} is not on stdout:\n{self}");
        self
    }

    #[track_caller]
    pub fn assert_stderr_has(self, expected: &str) -> Self {
        assert!(self.stderr.contains(expected), "{expected:?} is not on stderr:\n{self}");
        self
    }

    /// Parses stdout as JSON Lines.
    pub fn records(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

impl fmt::Display for RunOutput {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let code = self.code.map_or("by a signal".to_owned(), |code| code.to_string());
        write!(f, "exit {code}\n--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr)
    }
}

/// A valid text message from ann to bob, with its id and timestamp derived from `number`.
pub fn envelope(number: u32, text: &str) -> Value {
    json!({
        "type": "text",
        "id": format!("{number:08x}-7d1c-4b52-9a60-3e8f5c2d1b00"),
        "timestamp": format!("2026-05-04T{:02}:{:02}:{:02}Z", number / 3600 % 24, number / 60 % 60, number % 60),
        "sender": "ann",
        "recipient": "bob",
        "version": "1.0.0",
        "content": { "text": text },
    })
}

/// Returns `base` with the fields of `overrides` added or replaced.
pub fn merge_fields(mut base: Value, overrides: Value) -> Value {
    base.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    base
}

/// Returns every path under `directory`, sorted.
pub fn list_tree(directory: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(directory).sort_by_file_name().into_iter();
    entries.map(|entry| entry.unwrap().into_path()).collect()
}

pub fn set_modified(path: &Path, time: SystemTime) {
    File::options().write(true).open(path).unwrap().set_modified(time).unwrap();
}

pub fn create_fifo(path: &Path) {
    assert!(Command::new("mkfifo").arg(path).status().unwrap().success());
}

/// Returns the contents of each fenced code block tagged `language`.
pub fn extract_code_blocks<'a>(markdown: &'a str, language: &str) -> Vec<&'a str> {
    let blocks = markdown.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// Polls until `condition` is true. The timeout only keeps a failing test from hanging.
#[track_caller]
pub fn wait_until(description: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_mins(1), "timed out waiting until {description}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
